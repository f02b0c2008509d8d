import os
import shutil
import subprocess
from pathlib import Path

import pytest

import skelly
from skelly.tracking.provenance import git, patches

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def run_git(*words):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *who, *words], check=True)


@pytest.fixture
def restored(monkeypatch):
    """Commit files, change them, run a trial, and apply its diff to the commit."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)

    def restore(changes):
        run_git("init", "-q", "-b", "main")
        for name, (before, _) in changes.items():
            Path(name).write_bytes(before)
        run_git("add", ".")
        run_git("commit", "-qm", "first")
        for name, (_, after) in changes.items():
            Path(name).unlink()
            if after is not None:
                Path(name).write_bytes(after)
        with skelly.trial("proj") as trial:
            pass
        diff = trial.dir / "uncommitted.diff"
        run_git("checkout", "-q", ".")
        run_git("apply", str(diff))
        now = {name: Path(name).read_bytes() if Path(name).exists() else None for name in changes}
        applied = {name for name, (_, after) in changes.items() if now[name] == after}
        assert all(now[name] == changes[name][0] for name in changes.keys() - applied)
        return applied, diff.read_text(encoding="utf-8")

    return restore


SMALL = (b"lr: 1\n", b"lr: 2\n")


def named(diff):
    return [line.rpartition(": ")[2] for line in diff.splitlines() if line.startswith("# skelly")]


def test_a_large_notebook_does_not_crowd_out_a_config(restored):
    notebook = (b"{}\n", b"a line of output\n" * 100_000)
    applied, diff = restored({"analysis.ipynb": notebook, "config.yaml": SMALL})
    assert (applied, named(diff)) == ({"config.yaml"}, ["analysis.ipynb"])


@pytest.mark.parametrize("read_at_once", [10**7, 3000])
def test_the_largest_changes_go_first(restored, monkeypatch, read_at_once):
    monkeypatch.setattr(patches, "MAX_DIFF_BYTES", 2500)
    monkeypatch.setattr(patches, "_MAX_READ_BYTES", read_at_once)
    changes = {
        "a b.csv": (b"row\n" * 5000, None),
        "b*.txt": (b"", b"row\n" * 300),
        "b1.txt": (b"", b"row\n" * 200),
        "gone.txt": (b"old\n", None),
        "long.txt": (b"row\n" * 5000, b"row\n" * 5000 + b"diff --git a/x b/x\n"),
        "é.yaml": SMALL,
    }
    applied, diff = restored(changes)
    assert applied == {"b1.txt", "gone.txt", "long.txt", "é.yaml"}
    assert named(diff) == ["a b.csv", "b*.txt"]


def test_a_large_file_that_git_cannot_finish_costs_only_itself(restored, monkeypatch):
    def impatient(words, *rest, run=git.run):
        if ":(literal)a.csv" in words:
            raise git.GitFailed("it took too long")
        return run(words, *rest)

    monkeypatch.setattr(git, "run", impatient)
    applied, diff = restored({"a.csv": (b"", b"row\n" * 300_000), "c.yaml": SMALL})
    assert (applied, named(diff)) == ({"c.yaml"}, ["a.csv"])


def test_binary_files_and_files_of_secrets_are_named_and_the_rest_applies(restored):
    changes = {".env": (b"A=1\n", b"A=shapeless\n"), "a.png": (b"\0a", b"\0b"), "c.yaml": SMALL}
    applied, diff = restored(changes)
    assert (applied, named(diff)) == ({"c.yaml"}, [".env", "a.png"])
    assert "shapeless" not in diff


def test_a_change_beside_a_masked_secret_can_be_read_and_the_rest_applies(restored):
    token = b"hf_" + b"aB3" * 12 + b"\n"
    applied, diff = restored({"a.yaml": (token + b"n: 1\n", token + b"n: 2\n"), "c.yaml": SMALL})
    assert (applied, named(diff)) == ({"c.yaml"}, ["a.yaml"])
    assert "# +n: 2\n" in diff
    assert "aB3" not in diff
