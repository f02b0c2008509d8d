"""The current folder, packed for nodes that cannot see it."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from skelly.base import files
from skelly.errors import SkellyError, UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.sweep.work import Job

MAX_BYTES = 100_000_000
MAX_FILES = 20_000
IGNORE_FILE = ".rayignore"

_NEVER = (".git", "__pycache__", ".*_cache", "node_modules")
_MARKS_OF_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


class Shipment(NamedTuple):
    """Files with their modes, and links to folders, by their paths within `origin`."""

    origin: Path
    files: dict[str, tuple[int, bytes]]
    links: dict[str, str]

    def unpack(self, root: Path, dataroot: Path) -> Path:
        """Make a copy under `root`, from which a relative path to the data leads to the data."""
        # The whole path is kept, so that `../data` too has a place under `root`.
        folder, stand_in = (root.joinpath(*path.parts[1:]) for path in (self.origin, dataroot))
        folder.mkdir(parents=True)
        for name, (mode, data) in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
            (folder / name).chmod(mode)
        for name, target in self.links.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(target)
        # Where the node has no such folder, a download goes to the copy and ends with it.
        if dataroot.is_dir() and not os.path.lexists(stand_in):
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            stand_in.symlink_to(dataroot)
        return folder


def dataroot_of(job: Job) -> Path:
    """Return the job's data folder: the one that its payload or flags name, or the default."""
    given = "data"
    for word, following in zip(job.arguments, (*job.arguments[1:], ""), strict=True):
        flag, _, value = word.partition("=")
        if flag == "--dataroot":
            given = value or following
    return files.absolute(job.payload.get("dataroot") or given)


def project_files(job: Job, project: ProjectDir) -> dict[str, bytes]:
    """Read what a job reads of the project besides its own trial, by paths within the project."""
    tops = [project.path / name for name in job.payload.get("reads", ())]
    paths = (path for top in tops for path in (top, *top.rglob("*")) if path.is_file())
    return {path.relative_to(project).as_posix(): path.read_bytes() for path in paths}


def pack(origin: Path, project: ProjectDir, dataroots: Collection[Path]) -> Shipment:
    """Read a folder, except its projects, data, environments and what `.rayignore` lists."""
    shipment, sizes = Shipment(origin, {}, {}), {}
    total = 0
    left_out = {path.resolve() for path in (project.path, project.trials, *dataroots)}
    ours = (project.sweeps.name, f"{project.database.name}*")
    try:
        for path in _walk(origin, origin, left_out, [*_NEVER, *ours, *_ignored(origin)]):
            name = path.relative_to(origin).as_posix()
            if path.is_dir():
                shipment.links[name] = str(path.resolve())
                continue
            sizes[name] = path.stat().st_size
            total += sizes[name]
            if total > MAX_BYTES or len(sizes) > MAX_FILES:
                raise _too_big(origin, sizes, by_size=total > MAX_BYTES)
        for name in sizes:
            with contextlib.suppress(FileNotFoundError):
                path = origin / name
                shipment.files[name] = (path.stat().st_mode & 0o777, path.read_bytes())
    except OSError as error:
        raise SkellyError(
            f"Cannot send {error.filename} to Ray's nodes: {error.strerror}. "
            f"If trials do not need it, list it in {origin / IGNORE_FILE}.",
            kind="io",
        ) from None
    return shipment


def _ignored(origin: Path) -> list[str]:
    try:
        lines = (origin / IGNORE_FILE).read_text("utf-8-sig", errors="replace").splitlines()
    except FileNotFoundError:
        return []
    return [line.strip().rstrip("/") for line in lines if not line.startswith("#")]


def _walk(folder: Path, origin: Path, left_out: set[Path], patterns: list[str]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        inside = path.relative_to(origin).as_posix()
        if any(
            fnmatchcase(name, p) for p in patterns for name in (path.name, inside, f"/{inside}")
        ):
            continue
        if not path.is_dir():
            if path.is_file():
                yield path
        elif path.is_symlink():
            yield path
        elif path.resolve() not in left_out and not _holds_no_code(path):
            yield from _walk(path, origin, left_out, patterns)


def _holds_no_code(folder: Path) -> bool:
    project = ProjectDir(folder)
    marks = (project.database, project.sweeps, *(folder / mark for mark in _MARKS_OF_ENVIRONMENT))
    return any(mark.exists() for mark in marks)


def _too_big(origin: Path, sizes: dict[str, int], *, by_size: bool) -> UsageError:
    weights: Counter[str] = Counter()
    for name, size in sizes.items():
        weights[name.partition("/")[0]] += size if by_size else 1
    limit = f"{MAX_BYTES // 10**6} MB" if by_size else f"{MAX_FILES:,} files"
    return UsageError(
        f"{origin} is sent to Ray's nodes, and holds over {limit}, above all in "
        f"{weights.most_common(1)[0][0]!r}. List what trials do not need in "
        f"{IGNORE_FILE} there, a pattern a line, or name the data folder with --dataroot.",
        kind="too_large",
    )
