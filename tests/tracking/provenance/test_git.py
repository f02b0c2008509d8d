import os
import shutil
import subprocess
import threading
from pathlib import Path

import psutil
import pytest

import skelly
from skelly.folder.project_dir import ProjectDir
from skelly.tracking.provenance import capture, git

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def run_git(*words):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *who, *words], text=True).strip()


def one_trial():
    with skelly.trial("proj") as trial:
        skelly.metric(loss=1.0)
    return skelly.Project("proj").trial(trial.id)


@pytest.fixture
def commit(script, monkeypatch):
    """Make the test's folder a repository with one commit, and return that."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    script("lr = 1\n", "settings.txt")
    script("A=1\n", ".env")
    run_git("init", "-q", "-b", "main")
    run_git("add", ".")
    run_git("commit", "-qm", "first")
    return run_git("rev-parse", "HEAD")


@pytest.fixture
def fake_git(script, monkeypatch, tmp_path):
    def install(body):
        script(f"#!/bin/sh\n{body}\n", "fake/git").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'fake'}{os.pathsep}{os.environ['PATH']}")

    return install


def test_a_clean_tree_has_no_diff_and_the_remote_no_credentials(commit):
    run_git("remote", "add", "origin", "https://me:word@example.invalid/a.git")
    trial = one_trial()
    remote = "https://***@example.invalid/a.git"
    expected = {"commit": commit, "branch": "main", "remote": remote, "dirty": False}
    assert trial.provenance["git"] == expected
    assert not (trial.dir / "uncommitted.diff").exists()


def test_the_diff_applies_and_the_repository_is_untouched(commit):
    Path("settings.txt").write_bytes(b"lr = \xe9\r\n")
    os.utime(".env", (1, 1))  # Gives git a reason to refresh its index.
    before = {file: file.stat().st_mtime_ns for file in [Path(".git"), *Path(".git").rglob("*")]}
    trial = one_trial()
    assert {file: file.stat().st_mtime_ns for file in before} == before
    assert trial.provenance["git"]["dirty"] is True
    run_git("apply", "--reverse", str(trial.dir / "uncommitted.diff"))
    assert Path("settings.txt").read_text() == "lr = 1\n"


def test_the_diff_is_masked(commit):
    Path("settings.txt").write_text(f"hf_{'aB3' * 12}\n")
    assert "\n+***\n" in (one_trial().dir / "uncommitted.diff").read_text()


def test_the_switch_turns_the_diff_off(commit, monkeypatch):
    monkeypatch.setenv("SKELLY_SNAPSHOT", "off")
    Path("settings.txt").write_text("lr = 2\n")
    trial = one_trial()
    assert trial.provenance["git"]["dirty"] is True
    assert not (trial.dir / "uncommitted.diff").exists()


def test_an_untracked_script_makes_the_tree_dirty(commit, script, traced):
    path = script("import skelly\nwith skelly.trial('proj'): pass", "new/train.py")
    assert traced(path).provenance["git"]["dirty"] is True


def test_a_worktree_and_a_detached_head_are_known(commit, tmp_path):
    run_git("worktree", "add", "-q", "-b", "topic/x", "linked")
    run_git("pack-refs", "--all")
    run_git("checkout", "-q", "--detach")
    trees = [
        git.WorkingTree(str(top), ProjectDir("proj"), threading.Event())
        for top in (tmp_path, tmp_path / "linked")
    ]
    heads = [tree.head() for tree in trees]
    assert [(h["commit"], h["branch"]) for h in heads] == [(commit, None), (commit, "topic/x")]


def test_a_repository_with_no_commit(capfd):
    run_git("init", "-q", "-b", "main")
    expected = {"commit": None, "branch": "main", "remote": None, "dirty": False}
    assert one_trial().provenance["git"] == expected
    assert capfd.readouterr().err == ""


def test_git_is_not_run_outside_a_repository(fake_git, tmp_path):
    fake_git(f"touch {tmp_path}/ran")
    assert one_trial().provenance["git"] is None
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (None, "cannot be run"),
        ("sleep 600", "took too long"),
        ("echo 'fatal: bad config line 1' >&2; exit 128", "bad config"),
    ],
)
def test_a_failing_git_costs_one_warning(commit, fake_git, monkeypatch, capfd, body, cause):
    if body is None:
        monkeypatch.setenv("PATH", os.devnull)
    else:
        fake_git(body)
    monkeypatch.setattr(capture, "_WAIT_AT_END_S", 1.0)
    for trial in (one_trial(), one_trial()):
        assert trial.status == "completed"
        assert trial.provenance["git"] == dict.fromkeys(["commit", "branch", "remote", "dirty"])
    assert capfd.readouterr().err.count(cause) == 1


@pytest.mark.parametrize("cause", ["dubious ownership", "took too long"])
def test_the_commit_is_recorded_where_git_does_not_list_the_changes(
    commit, fake_git, monkeypatch, capfd, cause
):
    if cause == "dubious ownership":
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    else:
        fake_git(f'case "$*" in *" status "*) sleep 600;; esac; exec {shutil.which("git")} "$@"')
    monkeypatch.setattr(capture, "_WAIT_AT_END_S", 1.0)
    expected = {"commit": commit, "branch": "main", "remote": None, "dirty": None}
    assert [one_trial().provenance["git"] for _ in range(2)] == [expected, expected]
    assert capfd.readouterr().err.count(cause) == 1


def test_a_running_trial_has_its_commit_while_git_looks_for_changes(
    commit, fake_git, eventually, monkeypatch
):
    fake_git(f'case "$*" in *" status "*) sleep 600;; esac; exec {shutil.which("git")} "$@"')
    monkeypatch.setattr(capture, "_WAIT_AT_END_S", 0.1)
    with skelly.trial("proj") as trial:
        eventually(lambda: commit in (trial.dir / "trial.json").read_text())


def test_a_git_that_prints_without_end_is_stopped_with_all_that_it_started(fake_git, eventually):
    fake_git("sleep 600 & echo $$ $!; while :; do echo more and more; done")
    output = git.run([], 1000, threading.Event())
    assert len(output) > 1000
    own, started = map(int, output.split()[:2])
    assert not psutil.pid_exists(own)

    def has_ended():
        try:
            return psutil.Process(started).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(has_ended)
