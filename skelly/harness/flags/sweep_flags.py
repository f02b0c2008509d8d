"""The flags that `skelly sweep` adds. Each sets the field of `sweep.Options` named by its dest."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from skelly.base.text import brief
from skelly.harness.flags.parser import FlagParser
from skelly.harness.flags.spelling import not_empty

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PRUNERS = ("median", "halving")
_MAX_NUMBER = 1e9
_text = not_empty("it is empty")


def _expected(what: str, text: str) -> argparse.ArgumentTypeError:
    return argparse.ArgumentTypeError(f"expected {what}, not {brief(text)}")


def _count(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch(r"\d{1,9}", text.strip()) or int(text) < least:
            raise _expected(f"a whole number, {least} or more", text)
        return int(text)

    return read


def _gpus(text: str) -> float:
    if not re.fullmatch(r"\d{1,4}(\.0*)?|0?\.\d+", text.strip()):
        raise _expected("a whole number, or a fraction below 1 such as 0.25", text)
    return float(text)


def _gigabytes(text: str) -> float:
    found = re.fullmatch(r"(\d*\.?\d+) ?(?:g|gb|gib)?", text.strip().lower())
    if found is None or not 0 < float(found[1]) < _MAX_NUMBER:
        raise _expected("a number of gigabytes, such as 16", text)
    return float(found[1])


def seconds(text: str) -> float:
    """Read `90s`, `30m`, `1h30m`, `2d` or `H:MM:SS`. A bare number could mean any of them."""
    plain, part = text.strip().lower(), r"(\d*\.\d+|\d+) ?([smhd]) ?"
    total = 0.0
    if clock := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", plain):
        total = float(clock[1]) * 3600 + float(clock[2]) * 60 + float(clock[3])
    elif re.fullmatch(f"({part})+", plain):
        total = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, plain))
    if not 0 < total < _MAX_NUMBER:
        raise _expected("a time such as 90s, 30m, 2h or 1:30:00", text)
    return total


def _minutes(text: str) -> int:
    return math.ceil(seconds(text) / 60)


def _pair(text: str) -> str:
    if not re.match(r"[^=\s]+ *=", text.strip()):
        raise _expected("a name, '=' and its value", text)
    return text.strip()


def _flag(read: Callable[[str], Any], metavar: str, about: str, **more: Any) -> dict[str, Any]:
    return {"type": read, "metavar": metavar, "help": about, **more}


def _one_of(choices: Sequence[str], about: str, **more: Any) -> dict[str, Any]:
    return {"type": str.lower, "choices": choices, "help": about, **more}


# `--remote` is not here, because every script has it.
FLAGS: dict[str, dict[str, Any]] = {
    "grid": _flag(_pair, "NAME=A,B", "values to try for a flag; may be repeated", action="append"),
    "seeds": _flag(_count(1), "N", "run each point with seeds 1 to N"),
    "samples": _flag(_count(1), "N", "how many draws to make from the config's ranges"),
    "search": _one_of(("random", "tpe"), "how to draw them (default: random)"),
    "prune": _one_of(_PRUNERS, "stop weak trials early; alone, median", nargs="?", const="median"),
    "metric": _flag(_text, "NAME", "the metric that trials are compared by"),
    "mode": _one_of(("min", "max"), "which end of that metric is best"),
    "backend": _one_of(("local", "ray", "slurm"), "where trials run (default: local)"),
    "jobs": _flag(_count(1), "N", "how many trials run at a time"),
    "gpus_per_trial": _flag(_gpus, "X", "GPUs for each trial; 0.5 puts two trials on one"),
    "cpus_per_trial": _flag(_count(1), "N", "CPU threads for each trial"),
    "retries": _flag(_count(0), "N", "how often to resume a trial that fails (default: 0)"),
    "time_limit": _flag(seconds, "TIME", "stop a trial after this long", dest="time_limit_s"),
    "ray_address": _flag(_text, "ADDRESS", "the Ray cluster to join (default: a new local one)"),
    "slurm_partition": _flag(_text, "NAME", "the partition to submit to"),
    "slurm_time": _flag(_minutes, "TIME", "each job's allocation", dest="slurm_time_min"),
    "slurm_memory": _flag(_gigabytes, "GB", "each job's memory", dest="slurm_memory_gb"),
    "slurm_option": _flag(
        _pair, "KEY=VALUE", "for sbatch; may be repeated", action="append", dest="slurm_options"
    ),
    "dry_run": {"action": "store_true", "help": "print the plan, and run nothing"},
    "format": _one_of(("table", "json"), "how --dry_run prints the plan (default: table)"),
}


def prune_spelt_out(parser: FlagParser, words: list[str]) -> list[str]:
    """Keep a bare `--prune` from taking the script's positional argument for its value."""
    return [
        f"{word}=median"
        if parser.spelling_of(word) in ("--prune", "--skelly-prune")
        and following.lower() not in _PRUNERS
        else word
        for word, following in zip(words, [*words[1:], ""], strict=False)
    ]
