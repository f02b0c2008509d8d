import shutil
from pathlib import Path

import pytest

from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.trial_diff import source_diff


def with_source(trial, files):
    shutil.rmtree(trial.dir / "source", ignore_errors=True)
    for name, content in files.items():
        path = trial.dir / "source" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return trial.dir


@pytest.fixture
def pair(record):
    first = record([0.1, 0.5], {"lr": 0.1, "wd": 0, "cap": None}, name="a")
    second = record([0.1, float("nan"), 0.7], {"lr": 0.2, "wd": 0}, name="b")
    for trial, version in ((first, "1.0"), (second, "2.0")):
        with_source(trial, {"t.py": f"x = {version}\n".encode(), "same.py": b"pass\n"})
        with TrialDir(trial.dir).updating() as stored:
            stored.provenance |= {"packages": {"lib": version, "kept": "1"}, "python": version}
    return first, second


def test_only_what_differs(command, pair):
    document = command("diff", "a", "b", "--format", "json").json()
    assert document["params"] == {"lr": {"a": 0.1, "b": 0.2}, "cap": {"a": None}}
    assert document["packages"] == {"lib": {"a": "1.0", "b": "2.0"}}
    assert document["environment"] == {"python": {"a": "1.0", "b": "2.0"}}
    assert document["source"] == "--- a/t.py\n+++ b/t.py\n@@ -1 +1 @@\n-x = 1.0\n+x = 2.0\n"
    score = document["metrics"]["val_acc"]
    assert (score["iteration"], score["a"]["last"], score["b"]["max"]) == (1, 0.5, 0.7)
    shown = command("diff", "proj", pair[0].dir, "last")
    assert "lr 0.1 0.2" in shown.prose and "val_acc 1 0.5 0.7" in shown.prose
    assert "+x = 2.0" in shown.lines and "wd" not in shown.prose.split()


def test_a_trial_equals_itself(command, pair):
    same = "The same in both: parameters, metrics, packages, environment, source."
    assert command("diff", "a", "a").prose.endswith(same)


def test_a_missing_copy_is_not_a_deletion(command, pair):
    with_source(pair[1], {})
    assert command("diff", "a", "b", "--format", "json").json()["source"] is None
    assert "The source is not compared" in command("diff", "a", "b").prose
    assert source_diff(*(TrialDir(t.dir) for t in pair)).endswith(" kept no copy of its source.\n")


def test_text_is_inert_and_fits(command, record):
    nasty = "\x1b[2J[red]\u202e"
    first, second = record([1], {nasty: nasty * 40}, metric=nasty), record([2], name=nasty)
    with_source(first, {"t.py": nasty.encode() + b"\xff"})
    with_source(second, {"\x1b\n.py": b"new"})
    shown = command("diff", first.id, second.id)
    assert shown.code == 0 and "[red]" in shown.out
    assert all(line.isprintable() and len(line) <= 80 for line in shown.lines)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a"], "Name two trials"),
        (["proj", "a"], "Name two trials"),
        (["proj", "a", "b", "a"], "got 4 arguments"),
        (["a", "no-such"], "no-such"),
    ],
)
def test_bad_arguments(command, pair, words, message):
    done = command("diff", *words)
    assert done.code != 0 and message in done.err


def test_line_endings_and_links_are_no_difference(pair):
    first = with_source(pair[0], {"t.py": b"a\nb\n"})
    second = with_source(pair[1], {"t.py": b"\xef\xbb\xbfa\r\nb"})
    outside = Path("outside").absolute()
    outside.mkdir()
    (outside / "private.py").write_text("private")
    (second / "source/file.py").symlink_to(outside / "private.py")
    (second / "source/folder").symlink_to(outside)
    assert source_diff(TrialDir(first), TrialDir(second)) == ""
    shutil.rmtree(second / "source")
    (second / "source").symlink_to(outside)
    assert "kept no copy" in source_diff(TrialDir(first), TrialDir(second))


def test_limits_are_stated(pair):
    first = with_source(pair[0], {"long.py": b"1\n" * 10_001})
    second = with_source(pair[1], {"wide.py": (b"x" * 999 + b"\n") * 300})
    text = source_diff(TrialDir(first), TrialDir(second))
    assert text.startswith("long.py differs") and "--- /dev/null\n+++ b/wide.py\n" in text
    assert len(text) < 200_100 and text.endswith("cut here, at 200,000 characters.\n")


def test_edits_that_a_trial_was_resumed_on_are_shown(command, python, script):
    code = "import skelly\nwith skelly.trial(name={!r}, resume={!r}):\n    skelly.metric(loss={})\n"
    for name, resume, loss in [("a", None, 1), ("a", "a", 2)]:
        python(script(code.format(name, resume, loss)))
    assert list(command("diff", "a", "a", "--format", "json").json()["resumed"]) == ["a", "b"]
    shown = command("diff", "a", "a")
    assert "+    skelly.metric(loss=2)" in shown.lines
    assert not shown.prose.endswith("environment, source.")
