import hashlib
import io
import json
import math
import os
import shutil
import time
import tracemalloc
from pathlib import Path

import PIL.Image
import pytest
import wandb_files as w
from wandb_files import START, write_session

from skelly.cli.main import main
from skelly.folder import media
from skelly.folder.machine_use import read_samples
from skelly.folder.notes import read_notes
from skelly.folder.record import seconds

LATER = START + 1000


def losses(steps, start=START, base=0):
    return [w.row(step, {"loss": base + step}, start) for step in steps]


def changes(account):
    return [(trial.change, trial.rows) for trial in account.trials]


def png(red):
    PIL.Image.new("RGB", (3, 2), (red, 0, 0)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def image(path, **more):
    return {"_type": "image-file", "path": path, **more}


def test_a_run_comes_in_with_all_that_it_holds(imported, cli, held):
    token = "hf_" + "aB3x" * 9
    labels = {"group": "g", "job_type": "train", "commit": "c0ffee" * 6 + "abcd"}
    labels["remote"] = "https://me:hunter2hunter2@example.org/repo.git"
    config = {"lr": 0.1, "opt": {"name": "sgd"}, "_wandb": {"cli": "x"}, "hf_token": token}
    records = [
        w.run("abc", config=config, name="first", tags=["a"], **labels),
        w.environment("train.py", "--api-key", token, cores=4),
        w.metric("val/*", "epoch", summary="max"),
        w.printed("10%\r", "stderr"),
        w.printed(f"using {token}\n"),
        w.printed("\x1b[1m100%\x1b[0m\n", "stderr"),
        w.stats(START + 2, {"cpu": 50, "proc.memory.rssMB": 1000, "gpu.process.0.gpu": 80}),
        w.row(0, {"loss": 2.5, "n": {"a": 2**70}, "none": None, "list": [1, 2]}, nested=False),
        w.row(5, {"loss": math.inf, "epoch": 1, "val/acc": 0.5, "n": {"a": "NaN"}}),
        w.config({"opt": {"eps": 1}}, nested=True),
        w.run("abc", name="calm-sun-1", tags=["a", "b"], notes="why", **labels),
        w.ended(),
    ]
    write_session(records, files={"config.yaml": "lr:\n  value: 9", "wandb-summary.json": "{}"})
    Path("wandb/latest-run").symlink_to("offline-run-20231114_000000-abc")
    Path("wandb/debug.log").write_text("step,loss\n1,2\n")
    done = imported("wandb")
    assert (done.code, done.out.splitlines()[0]) == (0, "W&B: 1 new trial, 3 rows added.")
    assert len(done.out.splitlines()) == 2
    trial = held()["calm-sun-1"]
    assert trial.curve("loss") == [(0, 2.5), (5, math.inf)]
    assert trial.curve("n.a") == [(0, 2**70), (5, "NaN")]
    assert trial.curve("val/acc") == [(1, 0.5)]
    assert trial.curve("list") == [(0, "[1, 2]")]
    assert trial.params.keys() == {"lr", "opt.name", "opt.eps", "hf_token"}
    assert trial.record.tags == ["a", "b", "project=p", "group=g", "job_type=train"]
    assert (trial.record.status, trial.record.monitors) == ("completed", {"val/acc": "max"})
    assert done.project.trials()["duration_s"][0] == 6
    assert trial.record.provenance["git"]["commit"] == labels["commit"]
    assert trial.dir.log().read_text().splitlines()[1:] == ["100%"]
    assert [note.text for note in read_notes(trial.dir)] == ["why"]
    use = {"time": [2], "cpu_percent": [200], "memory_mb": [1048.6], "gpu_percent": [80]}
    assert read_samples(trial.dir) == use
    stored = b"".join(x.read_bytes() for x in Path("proj").rglob("*") if x.is_file())
    assert token.encode() not in stored and b"hunter2" not in stored


@pytest.mark.parametrize("source", ["", "wandb/latest-run", "FOLDER", "FILE", "loose"])
def test_any_way_to_name_a_resumed_run_gives_all_of_it(source, bring, held):
    write_session([w.run("abc"), *losses([0, 1])], under="in/wandb")
    file = write_session([w.run("abc", LATER), *losses([2], LATER)], number=1, under="in/wandb")
    Path("in/wandb/latest-run").symlink_to(file.parent.name)
    if source == "loose":
        for number, path in enumerate(list(Path("in/wandb").glob("off*/*.wandb"))):
            Path(f"in/loose/{number}").mkdir(parents=True)
            path.rename(Path(f"in/loose/{number}", path.name))
    account = bring({"FOLDER": file.parent, "FILE": file}.get(source, f"in/{source}"))
    assert changes(account) == [("new", 3)] and not account.skipped + account.unrecognised
    assert held()["abc"].curve("loss") == [(0, 0), (1, 1), (2, 2)]


def test_how_each_run_ended(bring, held):
    now = int(time.time()) + 3600
    crash = [
        w.printed("Traceback (most recent call last):\n", "stderr"),
        w.printed("Oops\n", "err"),
    ]
    endings = {
        "completed": [w.ended(0)],
        "failed": [*crash, w.ended(1)],
        "stopped": [w.ended(255)],
        "preempted": [w.PREEMPTING, w.ended(1)],
        "dead": [],
        "running": [w.stats(now, {"cpu": 1})],
    }
    for name, ending in endings.items():
        write_session([w.run(name), *losses([0]), *ending], name)
    bring()
    interrupted = dict.fromkeys(["stopped", "preempted"], "interrupted")
    statuses = {name: trial.dir.status() for name, trial in held().items()}
    assert statuses == {name: name for name in endings} | interrupted
    assert held()["failed"].record.latest.error.endswith("\nOops\n")


@pytest.mark.parametrize("is_old", [False, True])
def test_the_summary_adds_only_what_the_script_put_there(is_old, bring, held):
    last = {"loss": 1, "acc": 0.25, "late": 4, "_step": 1}
    records = [w.run("abc"), w.row(0, {"loss": 3, "acc": 0.5})]
    if is_old:
        whole = last | {"loss": {"min": 1}, "acc": 0.5, "test": {"f1": 0.7}, "_wandb": {"a": 1}}
        records += [w.row(1, last), w.summary(whole)]
    else:
        records += [w.summary({"late": 9, "gone": 1, "test": {"f1": 0.7}})]
        records += [w.summary(last | {"loss": [0]}, nested=True), w.row(1, last)]
        records += [w.summary({"acc": 0.5}, removed=["gone"])]
    write_session([*records, w.ended()])
    bring()
    assert held()["abc"].rows[2:] == [(2, {"summary/acc": 0.5, "test.f1": 0.7})]


def test_a_resume_replaces_what_it_did_again(bring, held):
    first = [w.run("abc", config={"a": 1, "b": 1}, name="n"), w.GIVES_STEPS, *losses(range(4))]
    write_session([*first, w.row(4, {"val_acc": 1}), w.printed("one\n")])
    second = [w.run("abc", LATER, {"b": 2}, None), w.GIVES_STEPS, *losses([2, 3], LATER, 10)]
    write_session([*second, w.printed("two\n"), w.ended()], number=1)
    evaluation = [
        w.run("abc", LATER + 99),
        w.GIVES_STEPS,
        w.row(0, {"test": 1, "val_acc": 2}, LATER + 99),
    ]
    write_session([*evaluation, w.ended()], number=2)
    assert sum(bring().left_out.values()) == 3
    trial = held()["n"]
    assert trial.curve("loss") == [(0, 0), (1, 1), (2, 12), (3, 13)]
    assert (trial.curve("val_acc"), trial.curve("test")) == ([(0, 2)], [(0, 1)])
    assert (trial.params, trial.record.status) == ({"a": 1, "b": 2}, "completed")
    assert trial.dir.log().read_text() == "one\ntwo\n"


@pytest.mark.parametrize(
    "step_metric, epochs, curve",
    [
        (None, ([1, 2, 3], [3, 4]), [(0, 0), (1, 0), (2, 0), (3, 1), (4, 1)]),
        ("epoch", ([1, 2, 3], [3, 4]), [(1, 0), (2, 0), (3, 1), (4, 1)]),
        ("epoch", ([1, 2, 1], [1, 2]), [(1, 0), (2, 0), (1, 0), (1, 1), (2, 1)]),
    ],
)
def test_an_offline_resume_counts_on_or_follows_its_axis(step_metric, epochs, curve, bring, held):
    for number, start in enumerate([START, LATER]):
        values = ({"loss": number, "epoch": epoch} for epoch in epochs[number])
        rows = (w.row(at, each, start) for at, each in enumerate(values))
        write_session([w.run("abc", start), w.metric("*", step_metric), *rows], number=number)
    bring()
    assert held()["abc"].curve("loss") == curve


def test_each_of_several_resumes_goes_back_on_its_own_account(bring, held):
    for number, steps in enumerate([range(6), range(2, 5), range(4, 6), range(6, 7)]):
        start = START + 100 * number
        records = [w.run("abc", start), w.GIVES_STEPS, *losses(steps, start, 10 * number)]
        write_session(records, number=number)
    bring()
    assert [loss for _, loss in held()["abc"].curve("loss")] == [0, 1, 12, 13, 24, 25, 36]


def test_processes_that_share_a_run_replace_nothing(bring, held):
    for rank in (0, 1):
        write_session([w.run("abc", START + rank), *losses([0, 1], base=rank * 10)], number=rank)
    bring()
    assert sorted(held()["abc"].curve("loss")) == [(0, 0), (0, 10), (1, 1), (1, 11)]


def test_importing_again_adds_only_what_is_new(bring, held, contents):
    records = [w.run("abc", notes="once"), *losses([0, 1]), w.printed("a\n")]
    write_session(records)
    assert changes(bring()) == [("new", 2)]
    before = contents("wandb"), contents("proj/trials")[next(Path("proj").rglob("trial.json"))]
    assert changes(bring()) == [("unchanged", 0)]
    assert before[0] == contents("wandb") and before[1] in contents("proj/trials").values()
    write_session([*records, *losses([2]), w.printed("b\n"), w.ended()])
    assert changes(bring()) == [("updated", 1)]
    shutil.copytree("wandb", "backup/wandb")
    assert changes(bring("wandb", "backup")) == [("unchanged", 0)]
    write_session([w.run("abc", LATER), *losses([3], LATER)], number=1)
    assert changes(bring()) == [("updated", 1)]
    assert changes(bring("backup")) == [("unchanged", 0)]
    trial = held()["abc"]
    assert trial.curve("loss") == [(step, step) for step in range(4)]
    assert (trial.dir.log().read_text(), len(read_notes(trial.dir))) == ("a\nb\n", 1)


def test_sessions_in_several_trees_are_one_trial(bring, held):
    for number, under in enumerate(["outputs/b/wandb", "outputs/a/wandb"]):
        start = START + 100 * number
        write_session([w.run("abc", start), *losses([number], start)], number=number, under=under)
    assert changes(bring("outputs")) == [("new", 2)]
    assert changes(bring("outputs")) == [("unchanged", 0)]
    assert held()["abc"].curve("loss") == [(0, 0), (1, 1)]
    assert seconds(held()["abc"].record.started_at) == START


def test_rows_with_no_step_and_typed_values_are_read(bring, held):
    typed = [(5, 5), (4, 1), (7, "x"), (8, '{"a": 1}')]  # -3 is 5 as a signed integer.
    rows = (w.message((2, w.message((1, w.message((2, "v"), field))))) for field in typed)
    write_session([w.run("abc"), *rows])
    bring()
    assert held()["abc"].rows == list(enumerate([{"v": -3}, {"v": True}, {"v": "x"}, {"v.a": 1}]))


def test_deleting_an_imported_session_takes_nothing_from_its_trial(bring, held):
    first = write_session([w.run("abc"), *losses([0])])
    write_session([w.run("abc", LATER), *losses([1], LATER)], number=1)
    bring()
    shutil.rmtree(first.parent)
    assert len(bring().skipped) == 1
    write_session([w.run("abc", LATER + 99, name="on"), *losses([2], LATER + 99)], number=2)
    assert changes(bring()) == [("new", 1)]
    assert changes(bring()) == [("unchanged", 0)]
    assert {name: len(trial.rows) for name, trial in held().items()} == {"abc": 2, "on": 1}


def test_one_id_in_two_projects_is_two_runs(bring, held):
    for number, name in enumerate("ab"):
        start = START + 100 * number
        records = [w.run("base", start, project=name, name=name), *losses([0], start, number)]
        write_session(records, "base", number)
    assert changes(bring()) == [("new", 1)] * 2
    assert changes(bring()) == [("unchanged", 0)] * 2
    assert {name: x.curve("loss") for name, x in held().items()} == {"a": [(0, 0)], "b": [(0, 1)]}


def test_a_cut_record_keeps_the_rest_and_damage_is_an_error(bring, held):
    cut, damaged = (write_session([w.run(x), *losses(range(9))], x) for x in ("cut", "damaged"))
    cut.write_bytes(cut.read_bytes()[:-5])
    content = damaged.read_bytes()
    damaged.write_bytes(content[:400] + b"\xff" + content[401:])
    write_session([w.run("foreign"), b"\x12\xff"], "foreign")
    write_session([], "empty")
    account = bring()
    assert {name: len(trial.rows) for name, trial in held().items()} == {"cut": 8}
    assert [str(cut) in what for what in account.left_out] == [True]
    reported = {x.what.rpartition("-")[2]: x.is_failure for x in account.skipped}
    assert reported == {"damaged": True, "foreign": True, "empty": False}


def test_media_come_in_or_are_counted(bring, held):
    table = {"columns": ["x", "x"], "data": [[1, math.inf]]}
    files = {"media/a.png": png(1), "media/b.png": png(2), "media/t.json": json.dumps(table)}
    files |= {"media/bad.png": b"?", "media/h.html": "<b>x</b>", "model.pt": b""}
    values = {
        "one": image("media\\a.png", caption="cat", sha256=hashlib.sha256(png(1)).hexdigest()),
        "many": {"_type": "images/separated", "filenames": ["media/b.png"], "captions": ["dog"]},
        "grad": {"_type": "histogram", "values": [1, 2], "packedBins": {"min": 1, "size": 2}},
        "table": {"_type": "table-file", "path": "media/t.json"},
        "page": {"_type": "html-file", "path": "media/h.html"},
        "missing": image("media/gone.png"),
        "changed": image("media/a.png", sha256="0"),
        "unsound": [image("media/bad.png"), image(5), {"_type": "histogram"}, {"_type": []}],
        "mesh": {"_type": "object3D-file"},
    }
    write_session([w.run("abc"), w.row(7, values), w.ended()], files=files)
    assert sum(bring().left_out.values()) == 8
    trial = held()["abc"]
    items = {name: item for (_, name), (item,) in trial.media.items()}
    assert items.keys() == {"one", "many", "grad", "table"}
    shown = [
        (media.path_of(trial.dir, items[x]["file"]).read_bytes(), items[x]["caption"])
        for x in ("one", "many")
    ]
    assert shown == [(png(1), "cat"), (png(2), "dog")]
    assert (items["grad"]["counts"], media.edges_of(items["grad"])) == ([1, 2], [1, 3, 5])
    assert media.read_table(trial.dir, items["table"]) == [{"x": 1, "x.1": math.inf}]
    assert trial.rows == [(7, {"page": "<b>x</b>"})]


@pytest.mark.parametrize("link", [{"artifact_path": "wandb-client-artifact://k1/t.table.json"}, {}])
def test_a_tables_images_arrive_once_they_are_beside_the_runs(link, bring, held, write):
    staged = {"t.table.json": "one", "media/a.png": "two"}
    outside = Path("data/artifacts/staging").absolute()
    write(outside, {"one": json.dumps({"data": [[None, [image("media/a.png", caption="c")]]]})})
    (outside / "two").write_bytes(png(1))
    path = "media/t.table.json"
    records = [w.table_artifact("k1", {x: str(outside / name) for x, name in staged.items()})]
    records += [w.saved(path), w.row(0, {"t": {"_type": "table-file", "path": path, **link}})]
    table = json.dumps({"columns": ["x", "im"], "data": [[math.inf, ["Image"]]]})
    write_session([w.run("abc"), *records], files={path: table})

    def cells():
        trial = held()["abc"]
        return media.read_table(trial.dir, trial.media[0, "t"][0])[0]

    assert sum(bring().left_out.values()) == 1
    assert cells() == {"x": math.inf, "im": ["Image"]}
    shutil.copytree(outside.parent, "wandb/artifacts")
    assert not +bring().left_out
    item = media.item_in(cells()["im"][0])
    assert media.path_of(held()["abc"].dir, item["file"]).read_bytes() == png(1)
    assert (item["caption"], cells()["x"]) == ("c", math.inf)


@pytest.mark.parametrize("rows, captions", [(2, ["a", "b"]), (1, [None])])
def test_tables_that_share_a_file_get_their_own_images_or_none(rows, captions, bring, held, write):
    path, records = "media/t.table.json", [w.run("abc")]
    for name in "ab":
        cell = image("media/a.png", caption=name)
        staging = write("wandb/artifacts/staging", {name: json.dumps({"data": [[cell]]})})
        records += [
            w.table_artifact(name, {"t.table.json": name, "media/a.png": "p"}),
            w.saved(path),
        ]
    (staging / "p").write_bytes(png(1))
    records += [w.row(at, {"t": {"_type": "table-file", "path": path}}) for at in range(rows)]
    write_session(records, files={path: '{"columns": ["im"], "data": [["Image"]]}'})
    assert sum(bring().left_out.values()) == 2 - rows
    trial = held()["abc"]
    cells = [media.read_table(trial.dir, item)[0]["im"] for (item,) in trial.media.values()]
    assert [(media.item_in(cell) or {}).get("caption") for cell in cells] == captions


def test_nothing_outside_a_runs_folder_is_read(bring, held, capsys):
    Path("private").mkdir()
    Path("private/a.png").write_bytes(png(9))
    Path("private/text").write_text('{"private": 1}')
    paths = ["../../../private/a.png", os.path.abspath("private/a.png"), "link.png", "dir/a.png"]
    values = {f"im{at}": image(path) for at, path in enumerate(paths)}
    values["page"] = {"_type": "html-file", "path": "../../../private/text"}
    files = write_session([w.run("abc"), w.row(0, values | {"loss": 1})]).parent / "files"
    links = {"link.png": "a.png", "dir": "", "output.log": "text", "wandb-summary.json": "text"}
    for name, target in links.items():
        (files / name).symlink_to(Path("private", target).absolute())
    linked = write_session([w.run("linked"), *losses([0])], "linked")
    linked.symlink_to(linked.rename("private/run").absolute())
    account = bring()
    assert account.left_out["media whose paths lead outside their folder"] == 5
    assert [skip.is_failure for skip in account.skipped] == [True]
    assert "private/a.png" in capsys.readouterr().err
    (trial,) = held().values()
    assert (trial.rows, trial.media, trial.dir.log().exists()) == ([(0, {"loss": 1})], {}, False)


def test_values_from_tensorboard_keep_their_own_steps(bring, held):
    rows = (w.row(at, {"a/loss": at, "a/global_step": 10 * at}) for at in range(2))
    files = {"a/events.out.tfevents.1.host": b"never read", "progress.csv": "step,loss\n1,2\n"}
    write_session([w.run("abc"), w.SYNCS_TENSORBOARD, *rows], files=files)
    account = bring()
    assert not account.skipped + account.unrecognised
    assert [trial.curve("a/loss") for trial in held().values()] == [[(0, 0), (10, 1)]]


@pytest.mark.parametrize("step", ["9", "9.0"])
def test_a_run_with_no_records_gives_its_config_and_summary(step, bring, held):
    files = {
        "config.yaml": "wandb_version: 1\nlr:\n  desc: null\n  value: 0.1\n_wandb:\n  value: 1\n",
        "wandb-summary.json": '{"loss": Infinity, "_step": 9, "_wandb": {"runtime": 3}}',
        "output.log": "hello\n",
    }
    files["wandb-summary.json"] = files["wandb-summary.json"].replace("9", step)
    write_session([], "gone", files=files).unlink()
    whole = write_session([w.run("whole"), *losses([0, 1]), w.ended()], "whole", files=files)
    assert sum(bring().left_out.values()) == 1
    gone = held()["gone"]
    assert (gone.params, gone.rows) == ({"lr": 0.1}, [(9, {"loss": math.inf})])
    assert gone.dir.log().read_text() == "hello\n"
    whole.unlink()
    assert [skip.what for skip in bring().skipped] == ["whole"]
    assert held()["whole"].curve("loss") == [(0, 0), (1, 1)]


def test_a_history_replaces_an_exported_summary_and_never_the_reverse(bring, held, write):
    header = "Name,State,Created,Runtime,ID,loss\n"
    write(".", {"runs.csv": header + "abc,finished,2024-01-31T12:00:00Z,5,abc,7\n"})
    write_session([w.run("abc"), *losses([0, 1])])
    for source in ("runs.csv", "wandb", "runs.csv"):
        bring(source)
    assert [trial.curve("loss") for trial in held().values()] == [[(0, 0), (1, 1)]]


def test_the_stand_in_resumes_an_imported_run(bring, held, python):
    write_session([w.run("abc"), *losses([0, 1]), w.ended(1)])
    bring()
    code = "import skelly.interop.wandb as w; w.init(id='abc', resume='must'); w.log({'loss': 7})"
    assert python("-c", code).returncode == 0
    assert changes(bring()) == [("unchanged", 0)]
    assert [trial.curve("loss") for trial in held().values()] == [[(0, 0), (1, 1), (2, 7)]]


def test_memory_does_not_grow_with_the_run(bring):
    peaks = []
    for count in (10, 400, 1200):  # The first loads the modules.
        rows = (x for at in range(count) for x in (w.row(at, {"a": at}), w.printed(f"{at}\n")))
        write_session([w.run(str(count)), *rows], str(count), under=str(count))
        shutil.rmtree("proj", ignore_errors=True)
        tracemalloc.start()
        try:
            assert bring(str(count)).rows == count
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[2] < peaks[1] + 100_000


@pytest.mark.parametrize("trees", [("wandb", "wandb"), ("a/wandb", "b/wandb"), ("b/w", "a/w")])
def test_runs_that_begin_anew_under_one_id_with_other_settings_stay_apart(
    trees, bring, held, capsys
):
    for number, (lr, under) in enumerate(zip((0.1, 0.5), trees, strict=True)):
        start = START + 100 * number
        records = [w.run("abc", start, name=f"lr{lr}"), w.config({"lr": lr})]
        write_session([*records, *losses([0, 1], start, lr)], number=number, under=f"in/{under}")
    assert changes(bring("in")) == [("new", 2)] * 2
    assert "abc" in capsys.readouterr().err
    assert changes(bring("in")) == [("unchanged", 0)] * 2
    assert {name: (x.params, x.curve("loss")) for name, x in held().items()} == {
        f"lr{lr}": ({"lr": lr}, [(0, lr), (1, lr + 1)]) for lr in (0.1, 0.5)
    }


@pytest.mark.parametrize("name, epoch", [("max_epochs", 0), ("lr", 2)])
def test_a_run_that_goes_on_with_other_settings_says_so(name, epoch, bring, held):
    for number, start in enumerate([START, LATER]):
        row = w.row(0, {"loss": 1, "epoch": epoch * number}, start)
        write_session([w.run("abc", start, {name: number}), row], number=number)
    assert changes(bring()) == [("new", 2)]
    assert [name in note.text for note in read_notes(held()["abc"].dir)] == [True]


def test_an_evaluation_at_earlier_steps_replaces_nothing(bring, held):
    rows = (w.row(at, {"train/loss": at, "val/acc": at}) for at in range(6))
    write_session([w.run("abc"), w.GIVES_STEPS, *rows, w.ended()])
    rows = (w.row(at, {"val/acc": 9, "test/acc": 1}, LATER) for at in (2, 4))
    write_session([w.run("abc", LATER), w.GIVES_STEPS, *rows, w.ended()], number=1)
    assert changes(bring()) == [("new", 8)]


def test_a_resume_keeps_the_validation_of_the_weights_that_it_starts_from(bring, held):
    rows = [w.row(2, {"loss": 2, "val_acc": 0.5}), w.row(3, {"loss": 3, "val_acc": 0.7})]
    write_session([w.run("abc"), w.GIVES_STEPS, *losses([0, 1]), *rows])
    write_session([w.run("abc", LATER), w.GIVES_STEPS, *losses([2, 3], LATER, 10)], number=1)
    bring()
    trial = held()["abc"]
    assert trial.curve("loss") == [(0, 0), (1, 1), (2, 12), (3, 13)]
    assert trial.curve("val_acc") == [(2, 0.5)]


def test_a_trial_follows_its_runs_name_until_it_is_given_one(bring, held):
    for count, name in enumerate(["draft", "final", "again"], 1):
        write_session([w.run("abc", name=name), *losses(range(count))])
        bring()
        if name == "final":
            with held()["final"].dir.updating() as record:
                record.name = "mine"
    assert list(held()) == ["mine"]


def test_importing_a_run_as_it_grows_is_not_shown_as_a_resume(bring, held, capsys):
    for count in (1, 2):
        write_session([w.run("abc"), *losses(range(count)), w.summary({"best": count})])
        bring()
    assert len(held()["abc"].record.attempts) == 2
    assert main(["show", "abc", "--project", "proj"]) == 0
    assert "attempts" not in capsys.readouterr().out
