"""MLflow's file store: `mlruns/<experiment>/<run>/`."""

from __future__ import annotations

import codecs
import heapq
import re
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from skelly.base.text import brief
from skelly.errors import BadFile
from skelly.importers.result_files import files_under, note_torn_line
from skelly.importers.runs import Skipped, SourceRun, file_stamps
from skelly.importers.tools.mlflow.stored_run import NAME_TAG, PARENT_TAG, StoredPoint, StoredRun

META = "meta.yaml"

_RUN_ID = re.compile(r"[0-9a-f]{32}")
_BUFFER_BYTES = 1 << 20  # Shared among a run's metric files.
_MIN_BUFFER_BYTES = 512
_MAX_LINE_BYTES = 10_000


def is_run(folder: Path) -> bool:
    """Recognise a run's folder, even one whose `meta.yaml` is empty."""
    if _RUN_ID.fullmatch(folder.name) and (folder / "metrics").is_dir():
        return (folder / META).is_file()
    return _meta_has(folder, b"artifact_uri:")


def is_experiment(folder: Path) -> bool:
    """Recognise an experiment's folder, even one that holds only artifacts."""
    if _meta_has(folder, b"artifact_location:"):
        return True
    if not (folder.name.isdigit() and folder.is_dir()):
        return False
    return any(is_run(child) or _holds_only_artifacts(child) for child in folder.iterdir())


def read_experiment(folder: Path) -> Iterator[SourceRun | Skipped]:
    """Yield an experiment's runs."""
    experiment = _meta_or_nothing(folder)
    artifact_only = 0
    for child in sorted(folder.iterdir()):
        if _holds_only_artifacts(child):
            artifact_only += 1
        elif _RUN_ID.fullmatch(child.name) or is_run(child):
            yield _attempt(child, experiment)
    if artifact_only:
        why = "its runs are in MLflow's database, usually mlflow.db, and only their artifacts here"
        yield Skipped(f"part of {folder}", why)


def read_run(folder: Path) -> Iterator[SourceRun | Skipped]:
    """Yield the run in this folder."""
    yield _attempt(folder, _meta_or_nothing(folder.parent))


def read_trash(root: Path) -> Iterator[Skipped]:
    """Name the deleted experiments."""
    for meta in sorted(root.glob(f".trash/*/{META}")):
        name = _meta_or_nothing(meta.parent).get("name", meta.parent.name)
        yield Skipped(f"experiment {name}", "it was deleted in MLflow")


def _holds_only_artifacts(folder: Path) -> bool:
    if not (_RUN_ID.fullmatch(folder.name) and folder.is_dir()):
        return False
    return [child.name for child in folder.glob("[!.]*")] == ["artifacts"]


def _attempt(folder: Path, experiment: dict[str, str]) -> SourceRun | Skipped:
    try:
        return _run(folder, experiment)
    except (OSError, BadFile) as error:
        return Skipped.failure(folder, error)


def _run(folder: Path, experiment: dict[str, str]) -> SourceRun | Skipped:
    meta = _meta(folder)
    if "deleted" in (meta.get("lifecycle_stage"), experiment.get("lifecycle_stage")):
        return Skipped(f"run {_name(folder)}", "it was deleted in MLflow")
    if "start_time" not in meta:
        raise BadFile(f"{folder / META} has no start_time. Restore it from a copy.")
    tags = _texts(folder / "tags")
    parent = tags.get(PARENT_TAG, "")
    stored = StoredRun(
        id=meta.get("run_id") or meta.get("run_uuid") or folder.name,
        name=meta.get("run_name") or meta.get("name"),
        experiment=experiment.get("name"),
        parent=_name(folder.parent / parent) if _RUN_ID.fullmatch(parent) else None,
        status=meta.get("status", ""),
        start_time=_milliseconds(meta["start_time"]),
        end_time=_milliseconds(meta.get("end_time", "")),
        params=_texts(folder / "params"),
        tags=tags,
    )
    files = files_under(folder / "metrics")

    def points(left_out: dict[str, int]) -> Iterator[StoredPoint]:
        buffer_bytes = max(_MIN_BUFFER_BYTES, _BUFFER_BYTES // max(1, len(files)))
        histories = [_history(key, path, buffer_bytes, left_out) for key, path in files.items()]
        for time_ms, step, _, key, value in heapq.merge(*histories):
            yield time_ms, step, key, value

    return stored.to_run(folder, file_stamps(files.values()), [folder / "artifacts"], points)


def _history(
    key: str, path: Path, buffer_bytes: int, left_out: dict[str, int]
) -> Iterator[tuple[int, int, int, str, float]]:
    """Yield one metric's points, in a form that sorts them among other metrics' as logged."""
    previous, repeat = None, 0
    for number, line in enumerate(_lines(path, buffer_bytes), 1):
        fields = line.removeprefix(codecs.BOM_UTF8).split()
        if not fields:
            continue
        is_ended = line.endswith((b"\n", b"\r"))
        try:
            time_ms, value = int(fields[0]), float(fields[1])
            step = int(fields[2]) if len(fields) > 2 else 0
        except (IndexError, ValueError):
            if is_ended or len(line) >= _MAX_LINE_BYTES:
                raise BadFile(
                    f"Line {number} of {path} is {brief(line.decode(errors='replace').strip())}, "
                    "where MLflow writes a time, a value and a step. Mend or remove that line."
                ) from None
            note_torn_line(left_out, path)
            return
        # A number that lost digits still parses, but then the step is missing or goes back.
        if not is_ended and (len(fields) < 3 or (previous and step < previous[1])):
            note_torn_line(left_out, path)
            return
        repeat = repeat + 1 if previous == (time_ms, step) else 0
        previous = (time_ms, step)
        yield time_ms, step, repeat, key, value


def _lines(path: Path, buffer_bytes: int) -> Iterator[bytes]:
    """Stream lines without holding the file open: a run can have more metrics than may be."""
    offset = 0
    while True:
        with path.open("rb") as file:
            file.seek(offset)
            block = file.read(buffer_bytes) + file.readline(_MAX_LINE_BYTES)
        offset += len(block)
        yield from block.splitlines(keepends=True)
        if len(block) < buffer_bytes or not block.endswith((b"\n", b"\r")):
            return


def _name(folder: Path) -> str:
    meta = _meta_or_nothing(folder)
    name = meta.get("run_name") or meta.get("name") or _texts(folder / "tags").get(NAME_TAG)
    return name or folder.name


def _texts(folder: Path) -> dict[str, str]:
    files = files_under(folder).items()
    return {key: path.read_bytes().decode("utf-8-sig", "replace") for key, path in files}


def _milliseconds(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


def _meta_has(folder: Path, key: bytes) -> bool:
    try:
        with (folder / META).open("rb") as file:
            head = file.read(_MAX_LINE_BYTES)
    except OSError:
        return False
    return key in head and b"experiment_id:" in head


def _meta(folder: Path) -> dict[str, str]:
    """Read every field as text, so that an id such as 12e345 stays what it is."""
    path = folder / META
    try:
        meta = YAML(typ="base", pure=True).load(path.read_bytes())
    except (OSError, RecursionError, YAMLError):
        meta = None
    if not isinstance(meta, dict):
        raise BadFile(f"{path} is missing, empty or damaged. Restore it from a copy.")
    return {key: text for key, text in meta.items() if isinstance(text, str) and text != "null"}


def _meta_or_nothing(folder: Path) -> dict[str, str]:
    try:
        return _meta(folder)
    except BadFile:
        return {}
