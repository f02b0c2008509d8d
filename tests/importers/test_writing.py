"""What every import does, whatever the tool, shown on runs made here."""

import math
import os
import shutil
from pathlib import Path

import pytest

import skelly
from skelly.cli.main import main
from skelly.errors import BadFile
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Attempt
from skelly.importers.runs import Skipped, SourceRun
from skelly.importers.writing import Writer
from skelly.upkeep import editing

NOON = 1_700_000_000.0
ROWS = [(step, NOON + step, {"loss": 1 / (step + 1)}) for step in range(4)]


def run_of(rows, path="logs/run.dat", **fields):
    origin = Path(path).absolute()
    origin.parent.mkdir(parents=True, exist_ok=True)
    origin.touch()
    return SourceRun(origin, repr([rows, fields]), lambda: iter(rows), **fields)


def bring(*runs, flags=""):
    Path("proj/trials").mkdir(parents=True, exist_ok=True)
    writer = Writer(ProjectDir("proj"), flags, lambda _: None)
    outcomes = [writer.bring("tool", run) for run in runs]
    return outcomes[0] if len(runs) == 1 else outcomes


def losses():
    return skelly.Project("proj").metrics()["loss"].tolist()


def timeless(rows):
    return [(step, None, values) for step, _, values in rows]


def test_times_status_and_labels_are_kept():
    fields = {"name": "a", "tags": ["x"], "params": {"opt": {"lr": 0.1}}, "error": "Boom"}
    bring(run_of(ROWS, status="failed", started_at=NOON - 10, **fields))
    project = skelly.Project("proj")
    trial, (row,) = project.trial("a"), project.trials().to_dict("records")
    assert (trial.status, trial.error, trial.params) == ("failed", "Boom", {"opt.lr": 0.1})
    assert (row["started_at"].timestamp(), row["duration_s"]) == (NOON - 10, 13)
    assert [t.timestamp() for t in project.metrics()["logged_at"]] == [t for _, t, _ in ROWS]
    assert trial.provenance["imported"]["source"] == str(Path("logs/run.dat").resolve())


def test_awkward_values_and_reserved_names_come_back():
    values = {"nan": math.nan, "inf": -math.inf, "wide": 2**63, "text": "null", "iteration": 7}
    bring(run_of([(0, NOON, values)]))
    (row,) = skelly.Project("proj").metrics().to_dict("records")
    assert math.isnan(row["nan"])
    assert (row["inf"], row["wide"], row["text"]) == (-math.inf, 2**63, "null")
    assert (row["iteration"], row["source.iteration"]) == (0, 7)


def test_a_secret_parameter_is_in_no_file():
    bring(run_of(ROWS, params={"api_key": "sk-4f9a8b7c6d5e4f3a2b1c"}))
    assert skelly.Project("proj").trial("last").params == {"api_key": "***"}
    assert not any(b"4f9a8b" in f.read_bytes() for f in Path("proj").rglob("*") if f.is_file())


def test_a_secret_in_a_name_is_masked_as_in_any_trials_name():
    name = "lr=0.1 password=hunter2hunter2"
    imported = bring(run_of(ROWS, name=name))
    with skelly.trial("proj", name=name) as own:
        pass
    project = skelly.Project("proj")
    assert project.trial(imported.trial_id).name == project.trial(own.id).name != name


def test_an_unchanged_run_is_not_read_again():
    first = bring(run_of(ROWS))
    again = run_of(ROWS)
    again.rows = None
    assert bring(again) == ("unchanged", first.trial_id, 0)


@pytest.mark.parametrize("rows", [ROWS, timeless(ROWS)])
def test_a_run_that_grew_gains_only_its_new_rows(rows):
    first = bring(run_of(rows[:2], status="running"))
    assert losses() == [1, 1 / 2]
    assert bring(run_of(rows)) == ("updated", first.trial_id, 2)
    assert losses() == [1, 1 / 2, 1 / 3, 1 / 4]
    assert skelly.Project("proj").trial("last").status == "completed"


def test_a_last_row_that_gained_a_value_is_not_doubled():
    first = bring(run_of(ROWS[:1]))
    assert losses() == [1]
    assert bring(run_of([(0, NOON, {"loss": 1.0, "acc": 0.5}), ROWS[1]]))[:2] == (
        "updated",
        first.trial_id,
    )
    assert losses() == [1, 1 / 2]
    assert next(Path("proj/trials").glob("*/metrics.jsonl")).read_bytes() == b""
    assert main(["check", "proj"]) == 0


def test_a_rewritten_history_replaces_the_old_but_not_what_was_added_here():
    bring(run_of(ROWS, own_id="7"))
    with skelly.reopen(skelly.Project("proj").trial("last").dir):
        skelly.metric(iteration=9, test_acc=0.5)
    bring(run_of([ROWS[0], (1, NOON + 9, {"loss": 0.75})], own_id="7"))
    project = skelly.Project("proj")
    assert project.metrics()["loss"].dropna().tolist() == [1, 0.75]
    assert project.best("test_acc").value == 0.5
    assert project.trials()["duration_s"].tolist() == [9]


def test_an_older_copy_of_a_store_takes_nothing_away():
    bring(run_of(ROWS, own_id="7"))
    skipped = bring(run_of(ROWS[:2], "backup/run.dat", own_id="7"))
    assert isinstance(skipped, Skipped) and skelly.Project("proj").trial("last").id in skipped.why
    assert len(losses()) == 4


def test_a_file_that_another_run_overwrote_is_another_trial():
    other = [(0, None, {"loss": 5.0})]
    assert bring(run_of(timeless(ROWS))).change == "new"
    assert bring(run_of(other)).change == "new"
    assert bring(run_of(other)).change == "unchanged"
    assert sorted(losses()) == [1 / 4, 1 / 3, 1 / 2, 1, 5]


def test_reading_again_with_other_flags_corrects_the_trial():
    first = bring(run_of(ROWS))
    corrected = run_of(ROWS)
    corrected.rows = lambda: [(0, None, {"loss": 3.0})]
    assert bring(corrected, flags="step='epoch'")[:2] == ("updated", first.trial_id)
    assert bring(run_of(ROWS)).change == "unchanged"
    assert losses() == [3]


@pytest.mark.parametrize("rows", [ROWS, timeless(ROWS)])
def test_a_source_that_was_copied_or_moved_is_recognised(rows):
    first = bring(run_of(rows[:3]))
    assert bring(run_of(rows[:3], "copy/run.dat")) == ("unchanged", first.trial_id, 0)
    shutil.rmtree("logs")
    assert bring(run_of(rows, "moved/run.dat")) == ("updated", first.trial_id, 1)
    assert len(losses()) == 4


def test_equal_runs_of_one_import_stay_apart_and_in_order():
    runs = [run_of(timeless(ROWS), f"{n}/run.dat", name=f"n{n}") for n in range(12)]
    for run in runs:
        os.utime(run.origin, (NOON, NOON))
    bring(*runs)
    assert skelly.Project("proj").trials()["name"].tolist() == [run.name for run in runs]


def test_runs_that_start_between_two_microseconds_get_starts_in_their_order():
    starts = [NOON + k + k * 2**-22 for k in range(21) for _ in "ab"]  # Each step of a float.
    bring(*(run_of(ROWS, part=str(n), started_at=start) for n, start in enumerate(starts)))
    assert skelly.Project("proj").trials()["started_at"].nunique() == len(starts)


def test_a_run_that_breaks_off_leaves_nothing():
    def rows():
        yield ROWS[0]
        raise BadFile("cut")

    run = run_of(ROWS)
    run.rows = rows
    with pytest.raises(BadFile):
        bring(run)
    assert os.listdir("proj/trials") == []


def test_a_run_left_running_long_ago_is_dead():
    bring(run_of(ROWS, status="running"))
    (row,) = skelly.Project("proj").trials().to_dict("records")
    assert (row["status"], row["duration_s"]) == ("dead", 3)


def test_names_and_tags_given_here_survive_an_update(cli):
    bring(run_of(ROWS[:2], name="old", tags=["theirs"]))
    assert cli("tag", "proj", "last", "--add", "mine", "--name", "keeper").returncode == 0
    bring(run_of(ROWS, name="old", tags=["theirs"]))
    assert skelly.Project("proj").trial("keeper").tags == ["theirs", "mine"]
    assert cli("check", "proj").returncode == 0


def test_a_mark_tells_a_restarted_run_from_another_in_its_place():
    restarted = [ROWS[0], (1, NOON + 9, {"loss": 0.75})]
    assert bring(run_of(ROWS, mark="first")).change == "new"
    assert bring(run_of(restarted, mark="first")).change == "updated"
    assert bring(run_of(ROWS[2:], mark="second")).change == "new"
    assert sorted(losses()) == [1 / 4, 1 / 3, 0.75, 1]


def test_a_run_with_nothing_in_it_is_skipped():
    assert isinstance(bring(run_of([])), Skipped)
    assert os.listdir("proj/trials") == []


def test_a_trial_that_was_resumed_here_is_not_overwritten():
    first = bring(run_of(ROWS[:2]))
    with ProjectDir("proj").trial(first.trial_id).updating() as record:
        record.add_attempt(Attempt.new(2, None))
    assert "resumed" in bring(run_of(ROWS)).why
    assert losses() == [1, 1 / 2]


def test_values_that_json_cannot_hold_are_kept_as_text():
    bring(run_of([(0, NOON, {"huge": 10**400, "file": "caf\udce9"})]))
    (row,) = skelly.Project("proj").metrics().to_dict("records")
    assert (row["huge"], row["file"]) == (str(10**400), "caf\\udce9")


def test_a_tag_that_was_removed_does_not_come_back_when_the_run_grows():
    def tagged(rows, tags):
        run = run_of(rows)
        run.tags = tags
        return run

    bring(tagged(ROWS[:1], ["old"]))
    editing.relabel(skelly.Project("proj"), ["last"], None, remove=["old"])
    bring(tagged(ROWS, ["old", "new"]))
    assert skelly.Project("proj").trial("last").tags == ["new"]
