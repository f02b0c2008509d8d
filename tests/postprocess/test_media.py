"""Media are read back as they were logged, and change no answer about numbers."""

import contextlib
import math
import os
import shutil
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
import PIL.Image
import pytest

import skelly
from skelly.cli.main import main
from skelly.errors import SkellyError
from skelly.index import cursor, rewinding
from skelly.index.index import Index
from skelly.postprocess.media import Media
from skelly.postprocess.view import View


@pytest.fixture(autouse=True)
def in_the_projects_own_database(monkeypatch):
    """A reader that fails to write `skelly.db` would start afresh elsewhere, and hide the fault."""
    monkeypatch.setattr(Index, "_explain", lambda _, error: pytest.fail(str(error)))


@pytest.fixture
def marking_each_line(monkeypatch):
    for name in ("_BYTES_PER_MARK", "_BYTES_PER_NAME"):
        monkeypatch.setattr(rewinding, name, 1)
    for name in ("_BATCH_BYTES", "_MIN_CHUNK_BYTES", "_MAX_STRETCH"):
        monkeypatch.setattr(cursor, name, 1)


def image(shade, caption=None):
    return skelly.Image(np.full((2, 3), shade, np.uint8), caption=caption or str(shade))


def shades(name="sample", project="proj", **options):
    frame = skelly.Project(project).media(name, **options)
    found = [PIL.Image.open(path).getpixel((0, 0)) for path in frame["path"]]
    return list(zip(frame["iteration"], found, strict=True))


def ask(question):
    return View.read(skelly.Project("proj").index, lambda view: question(Media(view)))


def save(iteration, **options):
    (path := skelly.trial_dir() / f"weights-{iteration}-{os.urandom(2).hex()}").write_text(
        str(iteration)
    )
    skelly.save_checkpoint(path, iteration=iteration, **options)


def assert_equals_a_rebuilt_index():
    project = skelly.Project("proj")
    before = project.media(), project.metrics(), ask(Media.names)
    project.index.refresh(rebuild=True)
    pd.testing.assert_frame_equal(before[0], project.media())
    pd.testing.assert_frame_equal(before[1], project.metrics())
    assert before[2] == ask(Media.names)


def test_every_kind_is_listed_and_stays_out_of_the_numbers(sql):
    with skelly.trial("proj") as trial:
        skelly.metric(iteration=1, loss=0.5, sample=[image(1), image(2)], said="hello")
        skelly.metric(iteration=9, tone=skelly.Audio(np.zeros(8), 8000))
        skelly.metric(iteration=9, film=skelly.Video(np.zeros((2, 4, 4, 3), np.uint8)))
        skelly.metric(iteration=9, w=skelly.Histogram([1, 2]), t=skelly.Table([{"a": 1}]))
    project = skelly.Project("proj")
    frame = project.media()
    assert list(frame) == ["trial_id", "iteration", "name", "kind", "path", "caption"]
    assert list(frame["kind"]) == ["image", "image", "audio", "video", "histogram", "table"]
    assert list(frame["iteration"]) == [1, 1, 9, 9, 9, 9]
    assert list(frame["caption"].dropna()) == ["1", "2"]
    assert list(frame["path"].isna()) == [False] * 4 + [True, False]
    assert {Path(path).parent for path in frame["path"].dropna()} == {trial.dir / "media"}
    assert project.metrics()[["iteration", "loss", "said"]].values.tolist() == [[1, 0.5, "hello"]]
    assert sql("SELECT DISTINCT name FROM metrics ORDER BY 1") == [("loss",), ("said",)]
    assert sql("SELECT row_count FROM trials") == [(1,)]
    assert project.index.read(lambda reader: reader.lengths()) == {trial.id: 1}


def test_a_project_without_media_gives_an_empty_frame_of_the_same_types(logged):
    logged("loss", [1.0])
    empty = skelly.Project("proj").media()
    with skelly.trial("proj"):
        skelly.metric(sample=image(1))
    assert (len(empty), list(empty.dtypes)) == (0, list(skelly.Project("proj").media().dtypes))


def test_names_iterations_and_items_include_text():
    with skelly.trial("proj") as first:
        for iteration in (5, 2, 5):
            skelly.metric(iteration=iteration, sample=image(iteration), said=f"at {iteration}")
        skelly.metric(iteration=6, said=1.5, flag=True, gap=math.nan)
    with skelly.trial("proj") as second:
        skelly.metric(iteration=7, sample=skelly.Histogram([1.0]))
    assert ask(Media.names) == [("said", "text"), ("sample", "histogram"), ("sample", "image")]
    assert ask(lambda media: media.iterations("said", "text")) == {first.id: [2, 5]}
    assert ask(lambda media: media.iterations("sample", "image")) == {first.id: [2, 5]}
    assert ask(lambda media: media.iterations("sample", "histogram")) == {second.id: [7]}
    assert len(ask(lambda media: media.at(first.id, "sample", "image", 5))) == 2
    assert ask(lambda media: media.at(first.id, "said", "text", 6)) == []
    texts = ask(lambda media: list(media.history(first.id, "said", "text")))
    assert [each.item["text"] for each in texts] == ["at 2", "at 5", "at 5"]
    narrowed = View.read(skelly.Project("proj").index, lambda v: Media(v.only([second.id])).names())
    assert narrowed == [("sample", "histogram")]


def test_tables_join_over_iterations_with_exact_cells():
    with skelly.trial("proj", name="a") as trial:
        first = [{"iteration": 7, "score": math.nan, "id": 2**70, "shot": image(3)}]
        skelly.metric(iteration=0, rollouts=skelly.Table(first))
        skelly.metric(iteration=1, rollouts=skelly.Table([], columns=["unused"]))
        later = [{"score": -math.inf, "answer": "a\u2028b\r\n"}, {"score": 1.5, "answer": "NaN"}]
        skelly.metric(iteration=2, rollouts=skelly.Table(later))
    with skelly.trial("proj", name="b"):
        skelly.metric(loss=1)
    frame = skelly.Project("proj").table("rollouts")
    names = ["trial_id", "iteration", "table.iteration", "score", "id", "shot", "unused", "answer"]
    assert list(frame) == names
    assert (set(frame["trial_id"]), list(frame["iteration"])) == ({trial.id}, [0, 2, 2])
    assert frame["table.iteration"].tolist() == [7, pd.NA, pd.NA]
    assert repr(frame["score"].tolist()) == "[nan, -inf, 1.5]"
    assert frame["id"][0] == 2**70
    assert frame["answer"].tolist()[1:] == ["a\u2028b\r\n", "NaN"]
    assert PIL.Image.open(frame["shot"][0]).getpixel((0, 0)) == 3
    assert skelly.Project("proj").table("rollouts", trials="b").shape == (0, 2)


def test_a_histograms_bins_are_numpys_and_add_up():
    values = np.random.default_rng(0).normal(size=100)
    with skelly.trial("proj"):
        skelly.metric(iteration=0, w=skelly.Histogram(values, bins=7))
        skelly.metric(iteration=1, w=skelly.Histogram([math.nan, math.nan, math.inf]))
    frame = skelly.Project("proj").table("w")
    counts, edges = np.histogram(values, 7)
    assert list(frame) == ["trial_id", "iteration", "left", "right", "count"]
    np.testing.assert_array_equal(frame.iloc[:7, 2:], np.c_[edges[:-1], edges[1:], counts])
    np.testing.assert_array_equal(frame.iloc[7:, 2:], [[np.inf, np.inf, 1], [np.nan, np.nan, 2]])


def test_several_tables_at_an_iteration_are_told_apart():
    with skelly.trial("proj"):
        skelly.metric(iteration=0, t=[skelly.Table([{"item": n}]) for n in "xy"])
    frame = skelly.Project("proj").table("t")
    assert frame[["item", "table.item"]].values.tolist() == [[0, "x"], [1, "y"]]


@pytest.mark.parametrize(
    ("method", "name", "hint"),
    [
        ("media", "sampel", "'sample'"),
        ("media", "loss", "metrics()"),
        ("table", "rolouts", "'rollouts'"),
        ("table", "sample", "media()"),
        ("metrics", "sample", "media()"),
    ],
)
def test_an_unknown_name_gets_a_hint(method, name, hint):
    with skelly.trial("proj"):
        skelly.metric(loss=1, sample=image(1), rollouts=skelly.Table([{"a": 1}]))
    with pytest.raises(SkellyError) as raised:
        getattr(skelly.Project("proj"), method)(name)
    assert raised.value.kind == "unknown_name"
    assert hint.strip("'") in str(raised.value).partition(". ")[2]


@pytest.mark.parametrize("marks", [False, True])
def test_a_resume_supersedes_media_like_any_row(request, marks):
    if marks:
        request.getfixturevalue("marking_each_line")
    with skelly.trial("proj") as trial:
        for step in range(4):
            skelly.metric(iteration=step, loss=1.0)
            if step == 1:
                save(step)
            skelly.metric(iteration=step, sample=image(step))
        skelly.metric(iteration=3, late=image(9), said="abandoned")
    assert len(ask(Media.names)) == 3
    with skelly.trial("proj", resume=trial.id):
        assert skelly.restore_checkpoint(lambda path: None) == 2
        skelly.metric(iteration=2, sample=image(20))
    assert shades() == [(0, 0), (1, 1), (2, 20)]
    assert ask(Media.names) == [("sample", "image")]
    assert_equals_a_rebuilt_index()


def test_a_long_trial_of_nothing_but_media_is_indexed(marking_each_line, sql):
    with skelly.trial("proj"):
        for step in range(3):
            skelly.metric(iteration=step, sample=image(step))
    assert shades() == [(0, 0), (1, 1), (2, 2)]
    assert sql("SELECT count(*) > 0 FROM _marks") == [(1,)]
    assert skelly.Project("proj").metrics().empty


def train(project, *, monitor, extra):
    """Log `extra` wherever it might disturb the link between rows and checkpoints."""

    def epochs(first, last):
        for epoch in range(first, last):
            extra(epoch)
            skelly.metric(iteration=epoch, val_loss=abs(epoch - 3.0))
            extra(epoch)
            save(epoch, **({"monitor": "val_loss"} if monitor else {}))
            extra(epoch)
            skelly.metric(iteration=epoch, test_loss=epoch / 10)

    with skelly.trial(project) as trial:
        epochs(0, 2)
    with skelly.trial(project, resume=trial.id):
        epochs(skelly.restore_checkpoint(lambda path: None), 6)
    opened = skelly.Project(project)
    bests = [opened.best(name) for name in ("val_loss", "test_loss")]
    rows = opened.metrics().drop(columns=["trial_id", "logged_at"]).to_csv()
    return rows, [(b.iteration, b.checkpoint and b.checkpoint.read_text()) for b in bests]


@pytest.mark.parametrize("monitor", [False, True])
@pytest.mark.parametrize("steps_per_epoch", [1, 1000])
def test_rows_of_only_media_change_neither_rows_nor_checkpoints(monitor, steps_per_epoch, capsys):
    def extra(epoch):
        for _ in range(8):
            skelly.metric(iteration=epoch * steps_per_epoch, w=skelly.Histogram([epoch], bins=1))

    plain = train("plain", monitor=monitor, extra=lambda epoch: None)
    assert plain[1][0] == (3, "3")
    assert train("proj", monitor=monitor, extra=extra) == plain
    assert "counted differently" not in capsys.readouterr().err


def test_media_between_saves_raise_no_doubt_about_their_numbers(capsys):
    with skelly.trial("proj"):
        skelly.metric(iteration=0, loss=1.0)
        for step in (10, 20):
            skelly.metric(iteration=step, sample=image(step))
            save(step)
    assert capsys.readouterr().err.count("warning") == 0


def test_reopen_adds_media_and_replace_puts_them_in_place_of_others():
    with skelly.trial("proj") as trial:
        skelly.metric(iteration=1, loss=1.0, sample=[image(1), image(2)], other=image(7))
        skelly.metric(iteration=2, sample=image(3))
        skelly.metric(iteration=2, sample=image(4))
        skelly.metric(iteration=3, loss=3.0, sample=image(5))
    with skelly.reopen(trial.dir):
        skelly.metric(iteration=1, sample=image(6))
    assert shades() == [(1, 1), (1, 2), (2, 3), (2, 4), (3, 5), (1, 6)]
    with contextlib.suppress(KeyError), skelly.reopen(trial.dir, replace=["sample"]):
        skelly.metric(iteration=3, sample=image(99))
        raise KeyError
    with skelly.reopen(trial.dir, replace=["sample", "loss"]):
        for iteration in (0, 1, 2, 4):
            skelly.metric(iteration=iteration, sample=image(10 + iteration), loss=0.5)
    assert sorted(shades()) == [(0, 10), (1, 11), (2, 12), (3, 5), (4, 14)]
    assert shades("other") == [(1, 7)]
    rows = skelly.Project("proj").metrics()[["iteration", "loss"]].values.tolist()
    assert rows == [[0, 0.5], [1, 0.5], [2, 0.5], [3, 3.0], [4, 0.5]]
    assert_equals_a_rebuilt_index()
    assert main(["check", "proj"]) == 0


def test_a_fork_lists_only_its_own_media():
    with skelly.trial("proj", name="base"):
        skelly.metric(iteration=0, loss=1.0, sample=image(1))
        save(0)
    with skelly.trial("proj", fork="base", name="fork"):
        skelly.metric(iteration=skelly.restore_checkpoint(lambda path: None), sample=image(2))
    assert (shades(trials="base"), shades(trials="fork")) == ([(0, 1)], [(1, 2)])


def test_several_writers_interleave_by_time():
    with skelly.trial("proj") as trial:
        for shade in (1, 3):
            skelly.metric(iteration=shade, sample=image(shade))
    first, second = map(orjson.loads, (trial.dir / "metrics.jsonl").read_bytes().splitlines())
    assert shades() == [(1, 1), (3, 3)]
    between = first | {"iteration": 2, "logged_at": (first["logged_at"] + second["logged_at"]) / 2}
    (trial.dir / "metrics.1.pid1-ab.jsonl").write_bytes(orjson.dumps(between) + b"\n")
    assert shades() == [(1, 1), (2, 1), (3, 3)]


def test_a_moved_project_resolves_its_files():
    with skelly.trial("proj"):
        skelly.metric(iteration=0, sample=image(8))
    shades()
    shutil.move("proj", "elsewhere")
    assert shades(project="elsewhere") == [(0, 8)]


@pytest.mark.parametrize(
    "media",
    [
        {"x": [{"kind": "image", "file": name}]}
        for name in ("../trial.json", "/outside.png", f"{'0' * 32}.png/../../log.txt", None, 3)
    ]
    + [
        {"x": [{"kind": "hologram", "file": f"{'0' * 32}.png"}]},
        {"x": [{"kind": ["image"]}]},
        {"x": [{"kind": "histogram", "counts": [1, 2, 3], "edges": [0, 1, 2]}]},
        {"x": [{"kind": "table", "file": f"{'0' * 32}.jsonl", "columns": [1], "rows": 1}]},
        {"x": "text"},
        [],
    ],
)
def test_an_unsound_item_is_left_out_with_a_warning(media, capsys):
    with skelly.trial("proj") as trial:
        skelly.metric(iteration=0, sample=image(1))
    row = {"iteration": 1, "logged_at": 2e9, "values": {"loss": 1.0}, "media": media}
    with open(trial.dir / "metrics.jsonl", "ab") as journal:
        journal.write(orjson.dumps(row) + b"\n")
    assert list(skelly.Project("proj").media()["name"]) == ["sample"]
    assert list(skelly.Project("proj").metrics()["loss"]) == [1.0]
    assert "1 damaged or unknown item" in capsys.readouterr().err


@pytest.mark.parametrize("fault", ["missing", "link", "folder is a link"])
def test_a_file_that_is_not_in_the_trial_gets_no_path(fault, capsys):
    with skelly.trial("proj") as trial:
        skelly.metric(sample=image(1), t=skelly.Table([{"a": 1}]))
    folder = trial.dir / "media"
    outside = Path(shutil.move(folder, "outside")).absolute()
    if fault == "link":
        shutil.copytree(outside, folder, copy_function=os.symlink)
    elif fault != "missing":
        folder.symlink_to(outside)
    assert list(skelly.Project("proj").media()["path"].isna()) == [True, True]
    assert "lacks 2 files" in capsys.readouterr().err
    with pytest.raises(SkellyError) as raised:
        skelly.Project("proj").table("t")
    assert raised.value.kind == ("io" if fault == "missing" else "damaged")


@pytest.mark.parametrize(
    ("change", "is_read"),
    [
        (lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n").rstrip(), True),
        (lambda data: data.replace(b"2", b"3"), False),
        (lambda data: data.splitlines()[0], False),
        (lambda data: b"", False),
    ],
)
def test_a_table_whose_content_changed_is_never_read(change, is_read, capsys):
    with skelly.trial("proj"):
        skelly.metric(iteration=0, t=skelly.Table([{"a": 1}, {"a": 2}]))
        skelly.metric(iteration=1, t=skelly.Table([{"a": 5}]))
    path = Path(skelly.Project("proj").media()["path"][0])
    path.write_bytes(change(path.read_bytes()))
    assert list(skelly.Project("proj").table("t")["a"]) == ([1, 2, 5] if is_read else [5])
    assert (path.name in capsys.readouterr().err) is not is_read


def test_show_counts_the_media(capsys):
    with skelly.trial("proj"):
        skelly.metric(iteration=4, sample=[image(1), image(2)])
    capsys.readouterr()
    assert main(["show", "proj", "last", "--format", "json"]) == 0
    (total,) = orjson.loads(capsys.readouterr().out)["media"]
    assert total == {"name": "sample", "kind": "image", "items": 2, "last_iteration": 4}
    assert main(["show", "proj", "last"]) == 0
    assert ["sample", "image", "2", "4"] in map(str.split, capsys.readouterr().out.splitlines())
