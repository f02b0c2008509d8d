import pytest

import skelly


def test_a_file_saved_over_just_before_a_stop_is_no_damage(cli):
    with pytest.raises(KeyboardInterrupt), skelly.trial("proj") as trial:
        (trial.dir / "last.txt").write_text("0")
        skelly.save_checkpoint("last.txt", iteration=0)
        (trial.dir / "last.txt").write_text("1")
        raise KeyboardInterrupt
    done = cli("check")
    assert (done.returncode, "last.txt" in done.stdout) == (0, True)
