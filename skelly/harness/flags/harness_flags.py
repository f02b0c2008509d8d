"""The flags that the harness adds to every script.

A new one needs an entry in `FLAGS`. Its value is then in `Parsed.harness`, `Program.plan` copies it
to a field of the `TrialPlan`, and it takes effect in `harness/plan.py`.
"""

from __future__ import annotations

import argparse
from typing import Any

from skelly.base.text import brief
from skelly.harness.flags.spelling import not_empty

DEFAULT_SEED = 1
DEFAULT_DATAROOT = "./data"
# Scripts are older than these options, so one that uses such a name in any way keeps it.
NEWER = ("fresh_code", "fork")


def is_seed(value: object) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, bool) and value.__index__() >= 0


def _seed(text: str) -> int:
    if not text.strip().removeprefix("+").isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, not {brief(text)}")
    return int(text)


_path = not_empty("the path is empty")

FLAGS: dict[str, dict[str, Any]] = {
    "project": {
        "metavar": "DIR",
        "type": _path,
        "help": "where trials are kept (default: $SKELLY_PROJECT, else ./proj)",
    },
    "seed": {
        "metavar": "N",
        "type": _seed,
        "help": f"seed for random, numpy and torch (default: {DEFAULT_SEED})",
    },
    "dataroot": {
        "metavar": "DIR",
        "type": _path,
        "help": f"where data sets are kept (default: {DEFAULT_DATAROOT})",
    },
    "config": {"metavar": "FILE", "help": "YAML, JSON or TOML file with values for any flag"},
    "name": {"metavar": "TEXT", "help": "a name for the trial"},
    "tag": {"metavar": "TEXT", "action": "append", "help": "a tag for the trial; may be repeated"},
    "resume": {
        "metavar": "TRIAL",
        "type": not_empty("no trial is named"),
        "help": "go on with a trial, with its recorded parameters; `auto` looks for one that has "
        "these parameters",
    },
    "fork": {
        "metavar": "TRIAL[@ITERATION]",
        "type": not_empty("no trial is named"),
        "help": "start a new trial from a trial's parameters and checkpoint, by default its last",
    },
    "allow_changes": {
        "action": "store_true",
        "help": "let --resume change parameters, such as the number of epochs",
    },
    "fresh_code": {
        "action": "store_true",
        "help": "in a sweep or with --resume auto, count only trials of the present code",
    },
    "remote": {
        "metavar": "URL",
        "type": _path,
        "help": "push trials to this remote project while they run, such as s3://bucket/path",
    },
    "profile": {
        "choices": ["cprofile", "torch"],
        "type": str.lower,
        "help": "leave run.prof, or a Chrome trace of the first steps, in the trial",
    },
}
