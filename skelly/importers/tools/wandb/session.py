"""One process's stretch of a W&B run: a `.wandb` file, and the folder that it lies in."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.errors import BadFile
from skelly.importers.result_files import files_under, json_object
from skelly.importers.runs import file_stamps
from skelly.importers.tools.wandb.framing import RecordFile
from skelly.importers.tools.wandb.messages import record_type, seconds
from skelly.tracking.console import ShownLines

SUMMARY = "wandb-summary.json"
HISTORY = "wandb-history.jsonl"  # Only releases before 0.10 have it, with no `files/`.

_OWN_FILES = re.compile(
    r"media/|wandb-|.*tfevents|(config\.yaml|output\.log|requirements\.txt|conda-environment\.yaml)$"
)
# Summary records with these nested keys only repeat a row, or the time. Each row has both.
_ECHO, _CLOCK = b"\x12\x05_step", b"\x12\x06_wandb\x12\x07runtime"
_TABLE_PATH = re.compile(r'"(media/[^"]*\.table\.json)"')
_MB_PER_MIB = 2**20 / 1e6


class RunFolder:
    """The files that W&B keeps beside a run's records. Nothing outside the folder is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = path if (path / HISTORY).exists() else path / "files"
        # Where W&B puts the media in tables' cells, if `WANDB_DATA_DIR` is the folder of the runs.
        self.staging = path.parent / "artifacts" / "staging"

    def file(self, name: str) -> Path | None:
        """Return one of `files/`, if it is there and no link leads out of the folder."""
        path = self.files / name
        return path if path.is_file() and files.is_inside(path, self.path) else None

    def metadata(self) -> dict[str, Any]:
        """Return what W&B noted of the machine and the command."""
        return self._spare("wandb-metadata.json")

    def summary(self) -> dict[str, Any]:
        """Return the summary as W&B last wrote it out."""
        return self._spare(SUMMARY)

    def _spare(self, name: str) -> dict[str, Any]:
        """W&B rewrites these in place, so a live or killed run may have half of one."""
        if path := self.file(name):
            with contextlib.suppress(BadFile):
                return json_object(path)
        return {}

    def count_saved(self) -> int:
        """Count the files that the script put here, such as checkpoints."""
        if not files.is_inside(self.files, self.path):
            return 0
        return sum(not _OWN_FILES.match(name) for name in files_under(self.files))

    def console(self) -> Iterator[str]:
        """Yield the lines of its copy of the console."""
        if (path := self.file("output.log")) and path.stat().st_size:
            with open(path, encoding="utf-8-sig", errors="replace", newline="") as log:
                yield from iter(lambda: log.read(2**16), "")


class Session:
    """A `.wandb` file, as it was when this object was made.

    Attributes:
        run: Its first record of the run, or None if W&B had not yet written one.
        started_at: Unix time. It tells the sessions of a run apart, wherever they are copied.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = RunFolder(path.parent)
        self.file = RecordFile(path)
        self.run: Any = next((record for kind, record in self.records() if kind == "run"), None)
        self.started_at = seconds(self.run.start) if self.run else 0.0
        self.cpu_count = 0

    @property
    def stamp(self) -> str:
        """Text that changes when the file does, or when media that were missing arrive."""
        media = sorted(self.folder.files.glob("media/*"))
        return f"{self.file.size} {file_stamps([self.path, self.folder.staging, *media])}"

    def records(self) -> Iterator[tuple[str, Any]]:
        """Yield the kind and content of each record that skelly has a use for."""
        from google.protobuf.message import DecodeError

        parse = record_type().FromString
        try:
            for data in self.file.records():
                record = parse(data)
                kind = record.WhichOneof("kind")
                if kind and not (kind == "summary" and (_CLOCK in data or _ECHO in data)):
                    yield kind, getattr(record, kind)
        except DecodeError:
            raise self._foreign() from None

    @functools.cached_property
    def files_without_rows(self) -> Counter[str]:
        """How many times more each table's file was saved than a row names it."""
        counts = Counter[str]()
        for kind, record in self.records():
            if kind == "files":
                counts.update(x.path for x in record.files if x.path.endswith(".table.json"))
            elif kind == "history":
                counts.subtract(_TABLE_PATH.findall("".join(x.value_json for x in record.items)))
        return counts

    def row(self, history: Any) -> dict[str, Any]:
        """Return a history record's values, nested as they were logged."""
        items = history.items[:]
        values = self._parsed([item.value_json or _typed_json(item) for item in items])
        row: dict[str, Any] = {}
        for item, value in zip(items, values, strict=True):
            keys = item.nested_key
            if len(keys) > 1:
                _holder(row, keys[:-1])[keys[-1]] = value
            else:
                row[keys[0] if keys else item.key] = value
        return row

    def apply(self, changes: Any, nested: dict[str, Any]) -> None:
        """Make the changes of a config or summary record."""
        values = self._parsed([item.value_json or "null" for item in changes.update])
        for item, value in zip(changes.update, values, strict=True):
            *parents, key = item.nested_key or [item.key]
            _holder(nested, parents)[key] = value
        for item in changes.remove:
            *parents, key = item.nested_key or [item.key]
            _holder(nested, parents).pop(key, None)

    def console(self) -> Iterator[str]:
        """Yield whole lines. Each stream is followed apart, or a progress bar would spoil them."""
        streams = defaultdict[int, ShownLines](ShownLines)
        for kind, record in self.records():
            if kind in ("output_raw", "output"):
                yield streams[record.stream].feed(record.line.decode(errors="replace"))
            elif kind == "output_logger":
                yield record.line.decode(errors="replace").rstrip("\n") + "\n"
        yield from (shown.finish() for shown in streams.values())
        if not streams:
            yield from self.folder.console()

    def machine_use(self) -> Iterator[dict[str, float]]:
        """Yield the samples of its process. W&B's share of the CPU is that of all cores."""
        for stats in (record for kind, record in self.records() if kind == "stats"):
            values = self._parsed([item.value_json or "null" for item in stats.items])
            pairs = zip((item.key for item in stats.items), values, strict=True)
            read = {key: x for key, x in pairs if type(x) in (int, float) and 0 <= x < 2**53}
            gpus = [x for k, x in read.items() if k.startswith("gpu.process.") and k[-4:] == ".gpu"]
            sample = {"gpu_percent": sum(gpus) / len(gpus)} if gpus else {}
            if "cpu" in read and self.cpu_count:
                sample["cpu_percent"] = read["cpu"] * self.cpu_count
            if "proc.memory.rssMB" in read:
                sample["memory_mb"] = read["proc.memory.rssMB"] * _MB_PER_MIB
            if sample:
                yield {"time": seconds(stats.time), **sample}

    def _parsed(self, texts: list[str]) -> list[Any]:
        """One call for all is quickest. Python's parser reads a bare NaN, and any integer."""
        try:
            values: list[Any] = json.loads(f"[{','.join(texts)}]")
        except (RecursionError, ValueError):
            raise self._foreign() from None
        if len(values) != len(texts):
            raise self._foreign()
        return values

    def _foreign(self) -> BadFile:
        return BadFile(
            f"{self.path} holds a record in a form that skelly does not know. If a new release of "
            "W&B wrote it, upgrade skelly; otherwise move it away."
        )


def _typed_json(item: Any) -> str:
    kind = item.WhichOneof("kind")
    return str(item.json) if kind == "json" else json.dumps(kind and getattr(item, kind))


def _holder(nested: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    for key in keys:
        if type(nested.get(key)) is not dict:
            nested[key] = {}
        nested = nested[key]
    return nested
