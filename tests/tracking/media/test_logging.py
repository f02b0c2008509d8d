"""Media as the values of a row."""

import hashlib
import json
import os
import signal
import threading

import numpy as np
import PIL.Image
import pytest

import skelly
from skelly.base import files
from skelly.tracking import current
from skelly.tracking.media import value
from skelly.tracking.recorder import Observer


def image(level=0, caption=None):
    return skelly.Image(np.full((2, 2), level, "uint8"), caption)


def iterations(rows, name):
    return [row["iteration"] for row in rows if name in row["values"] | row.get("media", {})]


def test_media_goes_alone_in_lists_under_nested_keys_and_in_cells(journal):
    table = skelly.Table([{"seen": image(2), "also": [image(1), skelly.Histogram([1])]}])
    with skelly.trial("proj") as trial:
        trial.metric(
            {"val": {"samples": (image(1, "a"), image(2, "b")), "loss": 0.5, "wrong": []}},
            again=image(1),
            sound=skelly.Audio([0.0], 8_000),
            film=skelly.Video(np.zeros((2, 5, 5))),
            spread=skelly.Histogram([1, 2]),
            table=table,
        )
    (row,) = journal(trial.dir)
    assert row["values"] == {"val.loss": 0.5}
    assert {name: [item["kind"] for item in items] for name, items in row["media"].items()} == {
        "val.samples": ["image", "image"],
        "again": ["image"],
        "sound": ["audio"],
        "film": ["video"],
        "spread": ["histogram"],
        "table": ["table"],
    }
    kept = {path.name: path.read_bytes() for path in (trial.dir / "media").iterdir()}
    assert len(kept) == 5
    assert all(name.startswith(hashlib.sha256(x).hexdigest()[:32]) for name, x in kept.items())
    cells = json.loads(kept[row["media"]["table"][0]["file"]])
    assert cells["seen"]["$media"]["file"] == row["media"]["val.samples"][1]["file"]


@pytest.mark.parametrize(
    ("calls", "losses", "samples"),
    [
        ("LS LS LS", [0, 1, 2], [0, 1, 2]),
        ("SL SL SL", [0, 1, 2], [0, 1, 2]),
        ("LLLS LLLS", [0, 1, 2, 3, 4, 5], [2, 5]),
        ("S S S", [], [0, 1, 2]),
        ("L S S S L", [0, 1], [0, 0, 0]),
        ("LSS LSS LSS LSS", [0, 1, 2, 3], [0, 0, 1, 1, 2, 2, 3, 3]),
        ("B B S L", [0, 1, 2], [0, 1, 1]),
        ("L 9 L", [0, 1], [9]),
        ("L E L", [0, 1], []),
    ],
)
def test_a_row_of_only_media_leaves_the_numbers_count_alone(journal, calls, losses, samples):
    rows = {"L": {"loss": 1.0}, "S": {"sample": image()}, "E": {"sample": []}}
    rows |= {"B": rows["L"] | rows["S"], "9": rows["S"] | {"iteration": 9}}
    with skelly.trial("proj") as trial:
        for call in calls.replace(" ", ""):
            skelly.metric(**rows[call])
    written = journal(trial.dir)
    assert (iterations(written, "loss"), iterations(written, "sample")) == (losses, samples)


@pytest.mark.parametrize("with_numbers", [True, False])
def test_a_resume_counts_on_as_if_nothing_had_happened(journal, with_numbers):
    def steps(count):
        for _ in range(count):
            if with_numbers:
                skelly.metric(loss=1.0)
            skelly.metric(sample=image())
            skelly.metric(iteration=1_000, far=image())

    with pytest.raises(KeyboardInterrupt), skelly.trial("proj") as trial:
        steps(2)
        skelly.save_checkpoint({}, iteration=1)
        raise KeyboardInterrupt
    with skelly.trial("proj", resume=trial.dir):
        skelly.restore_checkpoint({})
        steps(2)
    assert iterations(journal(trial.dir), "sample") == [0, 1, 2, 3]
    assert iterations(journal(trial.dir), "loss") == [0, 1, 2, 3] * with_numbers


def loop(stop, *, order, every, is_numbered, resume=None):
    """Each sample's caption is the step whose numbers it belongs to."""
    with skelly.trial("proj", resume=resume) as trial:
        start = skelly.restore_checkpoint({})
        if order == "opening":
            skelly.metric(sample=image(caption="before the loop"))
        for step in range(start, stop):
            if order == "before" and step % every == 0:
                skelly.metric(sample=image(caption=step))
            skelly.metric(loss=1.0, iteration=step if is_numbered else None)
            if order != "before" and step % every == 0:
                skelly.metric(sample=image(caption=step))
        skelly.save_checkpoint({}, iteration=stop - 1)
    return trial.dir


@pytest.mark.parametrize("order", ["before", "after", "opening"])
@pytest.mark.parametrize("is_numbered", [True, False])
@pytest.mark.parametrize(("every", "stops"), [(1, [4]), (1, [1, 2, 5]), (3, [7]), (3, [5, 6, 10])])
def test_a_sample_gets_the_iteration_of_its_own_step(capsys, order, is_numbered, every, stops):
    resume = None
    for stop in stops:
        resume = loop(stop, order=order, every=every, is_numbered=is_numbered, resume=resume)
    found = skelly.Project("proj").media().query("caption != 'before the loop'")
    steps = list(range(0, stops[-1], every))
    assert found["iteration"].tolist() == found["caption"].map(int).tolist() == steps
    assert "iteration=" not in capsys.readouterr().err


@pytest.mark.parametrize("calls", ["LSSS", "SSL SSL", "S0 S5 S9"])
def test_a_doubtful_iteration_is_warned_of_once(capsys, calls):
    with skelly.trial("proj"):
        for call in calls.replace(" ", ""):
            row = {"sample": image()} if call == "S" else {"loss": 1.0}
            skelly.metric(row, iteration=int(call) if call.isdigit() else None)
    assert capsys.readouterr().err.count("iteration=") == 1


def test_a_resume_keeps_the_media_that_followed_the_save():
    for resume, epochs in [(None, [0, 1]), ("last", [2])]:
        with skelly.trial("proj", resume=resume):
            skelly.restore_checkpoint({})
            for epoch in epochs:
                skelly.metric(iteration=epoch * 10 + 9, loss=1.0)
                skelly.save_checkpoint({}, iteration=epoch * 10 + 9)
                skelly.metric(iteration=epoch, weights=skelly.Histogram([1]))
                skelly.metric(sample=image())
            skelly.metric(iteration=99, ahead=image())
    found = skelly.Project("proj").media().groupby("name")["iteration"].agg(list)
    assert found.to_dict() == {"weights": [0, 1, 2], "sample": [9, 19, 29], "ahead": [99]}


def test_an_empty_list_is_warned_of_unless_the_name_has_held_media(capsys):
    with skelly.trial("proj"):
        skelly.metric(mistakes=[image()])
        for _ in range(2):
            skelly.metric(mistakes=[], val_acc=[])
    warned = capsys.readouterr().err
    assert (warned.count("'val_acc'"), warned.count("'mistakes'")) == (1, 0)


def test_a_value_is_encoded_once(monkeypatch):
    calls, item = [], skelly.Table.item
    monkeypatch.setattr(skelly.Table, "item", lambda *given: calls.append(1) or item(*given))
    with skelly.trial("proj"):
        skelly.metric(table=skelly.Table([[1]]))
    assert len(calls) == 1


def test_media_between_a_score_and_its_save_leaves_the_checkpoint_and_alerts_alone(capsys):
    with skelly.trial("proj") as trial:
        for epoch, loss in enumerate([3.0, 1.0, 2.0]):
            skelly.metric(val_loss=loss)
            skelly.metric(
                iteration=500 * (epoch + 1), sample=image(), loss=skelly.Histogram([np.nan])
            )
            skelly.save_checkpoint({"epoch": epoch}, iteration=epoch)
        skelly.alert("Look")
    project = skelly.Project("proj")
    assert skelly.load_checkpoint(project.best("val_loss").checkpoint)["epoch"] == 1
    assert [(a.title, a.iteration) for a in project.trial(trial.id).alerts] == [("Look", 2)]
    assert project.metrics()["iteration"].tolist() == [0, 1, 2]
    assert "counted differently" not in capsys.readouterr().err


def test_reopen_adds_and_replaces_media():
    with skelly.trial("proj") as trial:
        skelly.metric(iteration=4, loss=1.0, sample=image(1, "old"))
    with skelly.reopen(trial.dir):
        skelly.metric(test=image(2, "added"))
    with skelly.reopen(trial.dir, replace="sample"):
        skelly.metric(iteration=4, sample=image(3, "new"))
    found = skelly.Project("proj").media()
    assert sorted(zip(found["iteration"], found["caption"], strict=True)) == [
        (4, "added"),
        (4, "new"),
    ]


@pytest.mark.parametrize(
    ("bad", "kind"),
    [
        (lambda: [image(), "text"], "invalid"),
        (lambda: [image(), skelly.Histogram([1])], "invalid"),
        (lambda: skelly.Table([["x" * 5_000]]), "too_large"),
        (lambda: image(caption="x" * 2**24), "too_large"),
        (lambda: np.zeros((2, 2)), "invalid"),
    ],
)
def test_a_bad_row_names_its_metric_and_writes_nothing(journal, monkeypatch, bad, kind):
    monkeypatch.setattr(value, "MAX_FILE_BYTES", 1_000)
    with skelly.trial("proj") as trial:
        with pytest.raises(skelly.SkellyError, match="'bad'") as refusal:
            skelly.metric(loss=1.0, good=image(), bad=bad())
        assert refusal.value.kind == kind and not (trial.dir / "media").exists()
        skelly.metric(loss=2.0, good=image())
    assert [(row["iteration"], row["values"]) for row in journal(trial.dir)] == [(0, {"loss": 2.0})]


def test_outside_a_trial_nothing_is_written():
    with skelly.trial("proj") as trial:
        pass
    for log in (skelly.metric, trial.metric):
        with pytest.raises(skelly.SkellyError) as refusal:
            log(sample=image())
        assert refusal.value.kind == "outside_trial"
    assert not (trial.dir / "media").exists()


def test_a_disk_fault_costs_the_media_and_is_counted(journal, capsys):
    with skelly.trial("proj") as trial:
        (trial.dir / "media").touch()
        skelly.metric(loss=1.0, sample=image())
        (trial.dir / "media").unlink()
        skelly.metric(loss=2.0, sample=image())
    rows = journal(trial.dir)
    assert (iterations(rows, "loss"), iterations(rows, "sample")) == ([0, 1], [1])
    assert "'sample'" in capsys.readouterr().err
    assert json.loads((trial.dir / "trial.json").read_bytes())["attempts"][0]["lost_rows"] == 1


def test_files_are_synced_before_the_journal(monkeypatch):
    with skelly.trial("proj") as trial:
        synced, rows = [], current.target().rows
        monkeypatch.setattr(files, "sync", lambda path: synced.append(path.suffix))
        monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(descriptor))
        trial.metric(sample=image())
        rows.sync()
        assert synced.index(".png") < synced.index(rows.open())


def test_other_threads_log_while_one_encodes(journal):
    class Slow(skelly.Histogram):
        def item(self, keep):
            other = threading.Thread(target=trial.metric, kwargs={"loss": 1.0})
            other.start()
            other.join(30)
            assert not other.is_alive()
            return super().item(keep)

    with skelly.trial("proj") as trial:
        skelly.metric(slow=Slow([1]))
    assert "slow" in journal(trial.dir)[-1]["media"]


def test_another_rank_encodes_nothing(monkeypatch):
    monkeypatch.setattr(PIL.Image.Image, "save", lambda *_, **__: pytest.fail("It was encoded."))
    with skelly.trial("proj") as trial:
        current.push(observer := Observer.of(current.target().trial, 1))
        skelly.metric(a=image(), b=skelly.Video(np.zeros((2, 5, 5))), c=skelly.Table([[image()]]))
        current.pop(observer)
    assert not (trial.dir / "media").exists()


@pytest.mark.system
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_log_media_and_send_it_back(python, script, journal, tmp_path, method):
    source = f"""
        import multiprocessing, skelly

        def work(level):
            skelly.metric(iteration=level, there=skelly.Image([[level]]))
            return skelly.Table([[skelly.Image([[level + 10]])]])

        if __name__ == "__main__":
            with skelly.trial("proj"), multiprocessing.get_context({method!r}).Pool(2) as pool:
                skelly.metric(here=pool.map(work, range(3)))
    """
    assert python(script(source)).returncode == 0
    (trial_dir,) = tmp_path.glob("proj/trials/*")
    assert sorted(iterations(journal(trial_dir), "there")) == [0, 1, 2]
    assert len(list(trial_dir.glob("media/*"))) == 9


@pytest.mark.system
@pytest.mark.parametrize("delay_s", [0.05, 0.13, 0.21])
def test_a_kill_loses_no_row_that_returned_and_leaves_none_without_its_file(
    python, script, journal, tmp_path, delay_s
):
    source = f"""
        import itertools, os, signal, threading, numpy, skelly

        with skelly.trial("proj"):
            for step in itertools.count():
                noise = numpy.random.default_rng(step).integers(256, size=(64, 64), dtype="uint8")
                skelly.metric(sample=skelly.Image(noise))
                print(step, flush=True)
                if step == 0:
                    threading.Timer({delay_s}, os.kill, (os.getpid(), signal.SIGKILL)).start()
    """
    done = python(script(source))
    assert done.returncode == -signal.SIGKILL
    (trial_dir,) = tmp_path.glob("proj/trials/*")
    rows = journal(trial_dir)
    assert len(rows) > int(done.stdout.split()[-1])
    for step, row in enumerate(rows):
        noise = np.random.default_rng(step).integers(256, size=(64, 64), dtype="uint8")
        with PIL.Image.open(trial_dir / "media" / row["media"]["sample"][0]["file"]) as found:
            assert row["iteration"] == step and np.array_equal(found, noise)
