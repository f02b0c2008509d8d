"""Following a release's manual, and noting the results in a form that is the same everywhere."""

import datetime
import json
import math
import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pandas as pd

import skelly

from . import shell
from .manual import read_examples

TRIAL_ID = re.compile(r"\d{8}-\d{6}-\d{6}-[a-z0-9]{6}")
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)")
MEASURED = {"logged_at", "duration_s", "bytes"}
FOR_PEOPLE = {"error", "sentence", "problem", "fix", "reason"}
# Keys that describe the machine, or come from a statistical method that may be improved.
LEFT_OUT = {"provenance", "process", "launch", "packages", "environment", "p_value", "importance"}

READERS = {"report", "ls", "show", "diff", "sql", "check", "eval"}
EDITORS = {"tag", "rm", "gc", "sync", "import"}


def load_examples(release):
    """Return a release's examples by name, and the patterns of those that cannot be run."""
    names = runpy.run_path(str(release / "examples.py"))
    examples = {name: each for name, each in names.items() if hasattr(each, "needs")}
    return examples, names["NOT_RUN"]


def follow(release, name):
    """Run one example in the current folder. Return its results, and the blocks that it took."""
    examples, not_run = load_examples(release)
    walk = Walkthrough(release, not_run)
    examples[name](walk)
    return walk.results, walk.taken


class Walkthrough:
    def __init__(self, release, not_run):
        self.results, self.taken = {}, set()
        self._release, self._not_run = release, not_run
        self._blocks = read_examples(release / "manual.txt")
        self._numbers, self._trials = {}, {}

    def blocks(self, page, language):
        self.taken.add((page, language))
        return self._blocks[page, language]

    def lines(self, page):
        """Return the command lines of a page that can be run, without pipes and comments."""
        text = "".join(self.blocks(page, "sh")).replace("\\\n", " ")
        lines = [re.split(r" +[#|] | > \w+\.\w+$", line)[0] for line in text.splitlines()]
        return [" ".join(line.split()) for line in lines if self.can_run(line)]

    def can_run(self, line):
        return not any(re.search(pattern, line) for pattern in self._not_run)

    def set_up(self, **rates):
        """Make the folder that the pages assume: `train.py`, and a trial for each name and rate."""
        shutil.copy(self._release / "train.py", ".")
        for name, lr in rates.items():
            line = f"python train.py --name {name} --lr {lr} --tag draft"
            assert self.status(line, here=True) == 0
        self._changes()

    def note(self, label, value):
        label = self._plain(label)
        while label in self.results:
            label += " (again)"
        self.results[label] = self._plain(value)

    def command(self, line, *, here=False, **variables):
        """Run a command line, and note its status, its JSON and what it did to the trials."""
        words = shlex.split(line)
        name = words[1] if words[0] == "skelly" else None
        is_plan = name == "sweep" and "--dry_run" in words
        as_json = (name in READERS | EDITORS or is_plan) and not {"--html", "latex"} & set(words)
        extra = " --yes" * (name in ("rm", "gc")) + " --format json" * as_json
        done = (shell.run_here if here else shell.run)(line + extra, **variables)
        result = {"status": done.status}
        if name in READERS:
            result["status as written"] = shell.run(line).status
        if as_json and done.stdout:
            result["json"] = json.loads(done.stdout)
        if name == "sync":  # A trial may gain files, and they may be sent in another order.
            for trial in result["json"]["trials"]:
                paths = sorted(file["path"] for file in trial["files"])
                trial["files"] = {path: True for path in paths if path.endswith((".bin", "jsonl"))}
        if name == "import":
            result["json"]["trials"].sort(key=lambda trial: trial["name"])
        if name not in READERS:
            result["changes"] = self._changes()
        self.note(line, result)
        return done

    def status(self, line, *, here=False, **variables):
        """Run a command line, noting nothing."""
        return (shell.run_here if here else shell.run)(line, **variables).status

    def document(self, line):
        return shell.document(line)

    def python(self, label, source, names=None):
        """Run Python source in this process, and note what it did to the trials."""
        names = {"skelly": skelly} if names is None else names
        exec(source, names)
        self.note_changes(label)
        return names

    def note_changes(self, label):
        self.note(label, self._changes())

    def _changes(self):
        """List the trials of `proj` that differ from when this was last asked."""
        before, self._trials = self._trials, {}
        if Path("proj/trials").is_dir():
            project = skelly.Project("proj")
            found = {each: describe(project, each) for each in project.trials()["trial_id"]}
            # A sweep may start its trials in any order.
            for each in sorted(found, key=lambda each: _identity(found[each])):
                self._trials[each] = self._plain(found[each])
        gone = [{"removed": each} for each in before if each not in self._trials]
        return gone + [now for each, now in self._trials.items() if now != before.get(each)]

    def _plain(self, value, key=None):
        if isinstance(value, pd.DataFrame):
            value = {column: list(value[column]) for column in value}
        if isinstance(value, dict):
            return {k: self._plain(v, k) for k, v in value.items() if k not in LEFT_OUT}
        if isinstance(value, list | tuple):
            return [self._plain(item, key) for item in value]
        if isinstance(value, datetime.datetime):
            return f"<a time, {value.utcoffset()} from UTC>"
        if hasattr(value, "item"):
            value = value.item()
        if value is None or value is pd.NA:
            return None
        if isinstance(value, str) and ISO_TIME.fullmatch(value):
            return "<an ISO time in UTC>"
        if key in FOR_PEOPLE and isinstance(value, str):
            return "<text>"
        if key in MEASURED and type(value) in (int, float):
            return "<a number>"
        if isinstance(value, float):
            return float(f"{value:.9g}") if math.isfinite(value) else f"<{value}>"
        if isinstance(value, str | os.PathLike):
            text = os.fspath(value).replace(str(Path.cwd()), "<here>")
            return TRIAL_ID.sub(self._number, text)
        assert isinstance(value, int), f"{key} has no plain form: {value!r}"
        return value

    def _number(self, match):
        return f"<trial {self._numbers.setdefault(match[0], len(self._numbers) + 1)}>"


def _identity(trial):
    return str(trial["labels"]["name"]), str(sorted(trial["params"].items()))


def describe(project, reference):
    """Return what a user can read of one trial."""
    trial = project.trial(reference)
    rows = project.metrics(trials=trial.id).drop(columns=["trial_id", "logged_at"])
    return {
        "id": trial.id,
        "labels": {"name": trial.name, "tags": trial.tags, "status": trial.status},
        "attempts": [attempt["status"] for attempt in trial.attempts],
        "params": trial.params,
        "rows": rows.astype(object).where(rows.notna(), None).dropna(axis="columns", how="all"),
        "checkpoints": [checkpoint.iteration for checkpoint in trial.checkpoints],
        "artifacts": [path.name for path in trial.artifacts],
    }
