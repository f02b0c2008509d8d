"""What a sync does with a project's `skelly.toml`."""

import json
from pathlib import Path

import pytest

from skelly.cli.main import main

TEXT = b'metric = "loss"\n'


@pytest.fixture
def outcome(logged, capsys):
    """Sync, and return what became of the file and whether there was a warning of it."""
    logged("loss", [1.0])

    def run(*words):
        capsys.readouterr()
        assert main(["sync", *words, "--format", "json"]) == 0
        out, err = capsys.readouterr()
        warnings = [line for line in err.splitlines() if "warning" in line]
        return json.loads(out)["defaults"], any("skelly.toml" in line for line in warnings)

    return run


def test_it_is_copied_where_there_is_none_and_never_overwritten(outcome, remote, sync):
    ours, theirs = Path("proj/skelly.toml"), Path("other/skelly.toml")
    assert outcome("proj", remote) == (None, False)
    ours.write_bytes(TEXT)
    printed = sync("proj", remote, "--dry_run")
    assert "Would copy skelly.toml" in printed and "nothing to copy" not in printed
    assert outcome("proj", remote) == outcome(remote, "other") == ("copied", False)
    assert theirs.read_bytes() == TEXT
    theirs.write_bytes(TEXT.replace(b"\n", b"\r\n"))
    assert outcome("other", remote) == ("same", False)
    theirs.write_bytes(b"")
    assert outcome(remote, "other", "--dry_run") == ("differs", True)
    assert outcome("other", remote) == ("differs", True)
    assert outcome("proj", remote) == ("same", False)
    assert outcome("proj", "other") == ("differs", True)
    assert theirs.read_bytes() == b""


def test_a_dry_run_makes_no_project(outcome):
    Path("proj/skelly.toml").write_bytes(TEXT)
    assert outcome("proj", "other", "--dry_run") == ("copied", False)
    assert not Path("other").exists()


@pytest.mark.parametrize("link", ["../elsewhere.toml", "missing.toml"])
def test_a_link_in_the_target_is_neither_followed_nor_replaced(outcome, link):
    Path("proj/skelly.toml").write_bytes(TEXT)
    Path("other").mkdir()
    Path("other/skelly.toml").symlink_to(link)
    assert outcome("proj", "other") == ("skipped", True)
    assert Path("other/skelly.toml").is_symlink() and not Path("other", link).exists()
    assert len(list(Path("other/trials").iterdir())) == 1


def test_a_link_out_of_the_source_is_not_read(outcome):
    Path("elsewhere.toml").write_bytes(TEXT)
    Path("proj/skelly.toml").symlink_to("../elsewhere.toml")
    assert outcome("proj", "other") == ("skipped", True)
    assert not Path("other/skelly.toml").exists()
