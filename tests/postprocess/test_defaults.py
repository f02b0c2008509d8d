import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import skelly
from skelly.cli.main import main
from skelly.dashboard.answers.verdict import verdict
from skelly.dashboard.query import Query
from skelly.postprocess.defaults import MAX_BYTES, Defaults, read_defaults
from skelly.postprocess.view import View

FILE = Path("proj/skelly.toml")
TEXT = """# Für alle
metric = "cost"
at = "last:2"
ignore = ["host"]
per = "task"

[direction]
cost = "min"
val.gain = "MAX"
"""


@pytest.fixture
def project():
    for number, (task, algo) in enumerate((task, algo) for task in "xy" for algo in "ab"):
        with skelly.trial("proj", {"task": task, "algo": algo, "host": number}, seed=1):
            for cost in (9, 4 - number, 6 - number):
                skelly.metric(cost=cost, val_acc=number % 3)
    FILE.write_text(TEXT, encoding="utf-8")
    return skelly.Project("proj")


def test_every_reader_follows_the_file(project, capsys):
    assert project.summary()[["task", "algo", "mean"]].values.tolist() == [
        ["x", "b", 4],
        ["x", "a", 5],
        ["y", "b", 2],
        ["y", "a", 3],
    ]
    assert (project.best().metric, project.best().value) == ("cost", 1)
    assert project.trial("best").params["host"] == 3
    assert main(["report", "--format", "json"]) == 0
    printed = json.loads(capsys.readouterr().out)["summary"]
    page = View.read(project.index, lambda view: verdict(view, Query({})))["summary"]
    assert printed == project.verdict()
    assert all(printed[key] == page[key] for key in ("sentence", "at", "per", "by"))
    assert (printed["at"], printed["per"], printed["by"]) == ("last:2", "task", ["algo"])


def test_arguments_beat_it(project):
    frame = project.summary("cost", at="last", mode="max", per="", ignore=[])
    assert frame[["host", "mean"]].values.tolist() == [[0, 6], [1, 5], [2, 4], [3, 3]]
    assert project.best("val_acc").value == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\r\n", "\r", "\n\n"])
def test_it_reads_alike_however_it_was_saved(encoding, ending):
    file = Path("skelly.toml")
    file.write_bytes(TEXT.replace("metric", "Metric").replace("\n", ending).encode(encoding))
    directions = {"cost": "min", "val.gain": "max"}
    assert read_defaults(file) == Defaults("cost", "last:2", None, ["host"], "task", directions)


@pytest.mark.parametrize(
    ("text", "kind", "named"),
    [
        ("metric = cost", "bad_file", "line 1"),
        ("metrik = 'cost'", "bad_file", "Did you mean 'metric'"),
        ("metric = 3", "bad_file", "metric is 3"),
        ("by = [1]", "bad_file", "by is [1]"),
        ("direction = 'min'", "bad_file", "[direction]"),
        ("[direction]\ncost = 'low'", "bad_file", "'low'"),
        ("[direction]\nmetric = 'cost'", "bad_file", "above [direction]"),
        ("at = 'last'\nAT = 'best'", "bad_file", "twice"),
        ("#" * MAX_BYTES + "\n", "too_large", "100,000"),
        ("metric = 'cots'", "unknown_name", "'cots'"),
        ("by = 'algo,lr'", "unknown_name", "'lr'"),
        ("ignore = 'hots'", "unknown_name", "'hots'"),
        ("per = 'env'", "unknown_name", "'env'"),
        ("at = 'last:x'", "invalid", "last:x"),
        ("at = 'frist'", "unknown_name", "'frist'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_is_named_with_the_cause(project, capsys, text, kind, named):
    FILE.write_text(text)
    with pytest.raises(skelly.SkellyError) as raised:
        project.summary()
    assert raised.value.kind == kind
    assert main(["report"]) == 1
    printed = capsys.readouterr().err
    assert named in printed and FILE.name in printed
    assert len(project.trials()) == 4


def test_the_file_alone_is_an_empty_project():
    FILE.parent.mkdir()
    FILE.write_text(TEXT, encoding="utf-8")
    assert main(["report"]) == 0


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.binary() | st.lists(st.sampled_from(TEXT.split(" "))).map(lambda w: " ".join(w).encode()))
def test_any_bytes_give_defaults_or_a_message(content):
    Path("skelly.toml").write_bytes(content)
    try:
        assert isinstance(read_defaults(Path("skelly.toml")), Defaults)
    except skelly.SkellyError as error:
        assert "skelly.toml" in str(error)


@pytest.mark.parametrize(
    ("text", "status", "kept"),
    [
        ("metric = 'cost'\n[direction]\ncost = 'min'", 0, [0, 3]),
        ("metric = 'test_acc'\nat = 'val_acc'", 0, [1, 2, 3]),
        ("metric = cost", 1, [0, 1, 2, 3]),
        ("metric = 'cots'", 1, [0, 1, 2, 3]),
        ("metric = 'cost'", 1, [0, 1, 2, 3]),
    ],
)
def test_gc_keeps_what_the_file_ranks_by_and_deletes_nothing_if_it_is_broken(text, status, kept):
    with skelly.trial("proj") as trial:
        for step in range(4):
            skelly.metric(
                iteration=step, cost=step, val_acc=int(step == 1), test_acc=int(step == 2)
            )
            (trial.dir / f"{step}.bin").write_text(str(step))
            skelly.save_checkpoint(trial.dir / f"{step}.bin", iteration=step)
    FILE.write_text(text)
    assert main(["gc", "--yes"]) == status
    assert [each.iteration for each in skelly.Project().trial("last").checkpoints] == kept
