"""`check`, `gc` and `rm` on a trial with media."""

from pathlib import Path

import numpy as np
import orjson
import pytest

import skelly
from skelly.cli.main import main
from skelly.folder import media
from skelly.folder.trial_dir import TrialDir
from skelly.upkeep import leftovers
from skelly.upkeep.checking import check_project


def image(shade):
    return skelly.Image(np.full((2, 2), shade, np.uint8))


@pytest.fixture
def trial():
    with skelly.trial("proj") as opened:
        for step in range(3):
            skelly.metric(iteration=step, loss=1.0, sample=image(step))
        skelly.metric(iteration=2, rollouts=skelly.Table([{"shot": image(9)}]))
    return TrialDir(opened.dir)


@pytest.fixture
def settled(monkeypatch):
    monkeypatch.setattr(leftovers, "STALE_AFTER_S", -60)


def paths(name):
    return list(map(Path, skelly.Project("proj").media(name)["path"]))


def findings():
    return [(each.kind, each.path) for each in check_project("proj").findings]


def test_missing_and_changed_files_are_found_once_for_each_kind(trial):
    assert findings() == []
    first, *others = paths("sample")
    first.write_bytes(first.read_bytes()[::-1])
    for path in others:
        path.unlink()
    assert findings() == [("changed_media", first), ("missing_media", others[0])]
    assert main(["check", "proj"]) == 1


def test_a_tables_cells_are_checked(trial):
    (cell := Path(skelly.Project("proj").table("rollouts")["shot"][0])).unlink()
    assert findings() == [("missing_media", cell)]


def test_a_reference_that_leads_elsewhere_is_damage(trial):
    journal = trial.path / "metrics.jsonl"
    journal.write_text(journal.read_text().replace('"file":"', '"file":"../', 1))
    assert findings() == [("damaged_media", journal)]


def test_gc_takes_only_a_file_whose_row_was_never_written(trial, request):
    with skelly.reopen(trial.path, replace=["sample"]):
        skelly.metric(iteration=0, sample=image(50))
    (trial.media / f"{'a' * 32}.png").write_bytes(b"The script's own.")
    journal = trial.path / "metrics.jsonl"
    journal.write_text(journal.read_text().replace('{"iteration":1', "{damaged", 1))
    kept = set(trial.media.iterdir())
    orphan = trial.media / media.store(trial, b"killed before its row", ".png")
    assert main(["gc", "proj", "--yes"]) == 0
    assert orphan.exists()
    request.getfixturevalue("settled")
    assert ("leftover", orphan) in findings()
    assert main(["gc", "proj", "--yes"]) == 0
    assert set(trial.media.iterdir()) == kept


@pytest.mark.parametrize("lost", ["metrics.jsonl", "media/*.jsonl"])
def test_gc_spares_what_a_lost_file_may_name(trial, settled, lost):
    next(trial.path.glob(lost)).unlink()
    kept = set(trial.media.iterdir())
    assert main(["gc", "proj", "--yes"]) == 0
    assert set(trial.media.iterdir()) == kept


def test_rm_counts_the_files_and_forgets_the_media(trial, capsys, sql):
    size = sum(path.stat().st_size for path in trial.path.rglob("*") if path.is_file())
    capsys.readouterr()
    assert main(["rm", "proj", "last", "--yes", "--format", "json"]) == 0
    assert orjson.loads(capsys.readouterr().out)["bytes"] == size
    for table in ("_media", "_media_series", "_media_lines"):
        assert sql(f"SELECT count(*) FROM {table}") == [(0,)]
