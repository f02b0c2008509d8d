from pathlib import Path

import pytest

from skelly.dashboard.confinement import own_trials
from skelly.folder.project_dir import ProjectDir


@pytest.mark.parametrize(
    ("name", "is_shown"),
    [
        ("trial.json", False),
        ("metrics.jsonl", False),
        ("machine.2.jsonl", False),
        ("vocabulary.json", True),  # The script's own, which no page reads.
    ],
)
def test_a_link_out_hides_a_trial_only_if_a_page_would_read_it(logged, name, is_shown):
    trial = logged("loss", [1])
    Path("outside").write_text("{}")
    (trial.dir / name).unlink(missing_ok=True)
    (trial.dir / name).symlink_to(Path("outside").resolve())
    assert (trial.id in own_trials(ProjectDir("proj"))) == is_shown
