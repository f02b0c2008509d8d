"""The files in which a trial's use of CPU, memory and GPU is sampled. They are not journals."""

from __future__ import annotations

import codecs
import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from skelly.base import files
from skelly.folder.kinds import Kind, kind_of
from skelly.folder.trial_dir import TrialDir

_COLUMNS = ("time", "cpu_percent", "memory_mb", "gpu_percent", "gpu_memory_mb")


def append_sample(trial: TrialDir, attempt: int, sample: Mapping[str, float]) -> None:
    """Add a line to an attempt's file."""
    with _path(trial, attempt).open("ab") as stream:
        stream.write(_line(sample))


def replace_samples(trial: TrialDir, samples: Iterable[Mapping[str, float]]) -> None:
    """Write the first attempt's file anew, if there is any sample."""
    lines = map(_line, samples)
    if first := next(lines, None):
        with files.replacing(_path(trial, 1)) as draft, draft.open("wb") as stream:
            stream.write(first)
            stream.writelines(lines)


def _path(trial: TrialDir, attempt: int) -> Path:
    return trial.path / ("machine.jsonl" if attempt == 1 else f"machine.{attempt}.jsonl")


def _line(sample: Mapping[str, float]) -> bytes:
    return orjson.dumps({column: round(value, 1) for column, value in sample.items()}) + b"\n"


def read_samples(trial: TrialDir) -> dict[str, list[Any]]:
    """Return every attempt's samples as columns of one length, by time; `{}` if there are none.

    `time` is in seconds since the trial's start. A column that no sample has is left out, and
    holds None where only some lack it.
    """
    samples = sorted(_samples(trial), key=lambda sample: sample["time"])
    return {
        column: [sample.get(column) for sample in samples]
        for column in _COLUMNS
        if any(column in sample for sample in samples)
    }


def _samples(trial: TrialDir) -> Iterator[dict[str, float]]:
    for line in _lines(trial):
        try:
            found = orjson.loads(line)
        except orjson.JSONDecodeError:
            continue
        if isinstance(found, dict):
            sample = {name: value for name, value in found.items() if type(value) in (int, float)}
            if "time" in sample:
                yield sample


def _lines(trial: TrialDir) -> list[bytes]:
    lines = []
    with contextlib.suppress(OSError), os.scandir(trial) as entries:
        for entry in entries:
            if kind_of(entry.name) is Kind.MACHINE_USE and entry.is_file(follow_symlinks=False):
                with contextlib.suppress(OSError):
                    lines += Path(entry).read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()
    return lines
