"""A project in a local folder, as one end of a sync."""

from __future__ import annotations

import contextlib
import errno
import filecmp
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from skelly.base import files
from skelly.base.messages import warn
from skelly.errors import SkellyError
from skelly.folder.checkpoints.best_link import follow_corrections, share_weights
from skelly.folder.checkpoints.pinning import Pinned, pinning
from skelly.folder.checkpoints.records import CheckpointRecord, link_or_copy
from skelly.folder.kinds import Kind, kind_of, places_of
from skelly.folder.listing import listed_files
from skelly.folder.names import TRIAL_FILE
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.remote.side import File, TrialCopy, is_synced


class Disk:
    """A project folder, which is created by the first trial that it receives."""

    def __init__(self, path: files.StrPath) -> None:
        self.project = ProjectDir(path)

    def __str__(self) -> str:
        return str(self.project)

    def trial_ids(self) -> list[str]:
        """List the trials."""
        try:
            if (trial := TrialDir(self.project.path)).exists():
                raise SkellyError(
                    f"{self} is one trial. Its project is {ProjectDir.of(trial)}.",
                    kind="no_project",
                )
            return self.project.trial_ids()
        except OSError as error:
            raise SkellyError(
                f"Cannot use {self} as a project: {error.strerror}.", kind="io"
            ) from None

    def trial(self, trial_id: str) -> DiskTrial:
        """Return its copy of a trial."""
        return DiskTrial(ProjectDir(self.project.path.resolve()), trial_id)

    def read_defaults(self) -> bytes | None:
        """Return its `skelly.toml`, if it has one."""
        try:
            return _inside(self.project.defaults, self.project).read_bytes()
        except FileNotFoundError:
            return None

    def create_defaults(self, text: bytes) -> None:
        """Write `skelly.toml`, unless something has taken that name."""
        path = self.project.defaults
        self.project.trials.mkdir(parents=True, exist_ok=True)
        with files.replacing(path) as draft:
            draft.write_bytes(text)
            if os.path.lexists(path):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))


class DiskTrial:
    """A trial's directory. Nothing is read or written through a link that leaves the project."""

    def __init__(self, project: ProjectDir, trial_id: str) -> None:
        self._project = project
        self._pinned = Pinned()
        self._listed: dict[str, File] = {}
        self._has_copy_of_best = False
        self._drafts: dict[str, Path] = {}
        self._home = self._dir = self._inside(project.trial(trial_id).path)
        if not self._home.exists():
            # Readers never see half a trial, and the fixed name lets an interrupted copy go on.
            self._dir = self._inside(self._home.with_name(f".tmp-sync-{trial_id}"))

    def _inside(self, path: Path) -> Path:
        return _inside(path, self._project)

    def files(self) -> dict[str, File]:
        found = {}
        for name, entry in listed_files(self._dir, lambda folder: not folder.startswith(".")):
            if is_synced(name) and (file := self._measure(entry)):
                found[name] = file
        found = {name: file for name, file in found.items() if not self._pinned.governs(name)}
        for name, (_, status) in self._pinned.stand_ins.items():
            found |= {name: File(status.st_size, status.st_mtime_ns)} if is_synced(name) else {}
        self._listed = found
        return dict(found)

    def _measure(self, path: Path | os.DirEntry[str]) -> File | None:
        try:
            status = (self._inside(Path(path)) if path.is_symlink() else path).stat()
        except FileNotFoundError:  # Pruned since the listing.
            return None
        except SkellyError as error:
            warn(str(error))
            return None
        if not stat.S_ISREG(status.st_mode):
            warn(f"{Path(path)} is not a plain file or folder, so it is not copied.")
            return None
        return File(status.st_size, status.st_mtime_ns)

    def read(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        # A trial that is still hidden has no record, even if a kill came just before its rename.
        path = self._inside(self._home / name) if name == TRIAL_FILE else self._path(name)
        with path.open("rb") as stream:
            stream.seek(start)
            return stream.read(-1 if end is None else end - start)

    def fetch(self, name: str, path: Path) -> None:
        shutil.copyfile(self._path(name), path)

    def _path(self, name: str) -> Path:
        stand_in = self._pinned.stand_ins.get(name)
        return stand_in.path if stand_in else self._inside(self._dir / name)

    @contextlib.contextmanager
    def pinning(self, sent: Collection[str]) -> Iterator[None]:
        with pinning(TrialDir(self._dir), sent) as self._pinned:
            yield

    def remove(self, name: str) -> None:
        self._inside(self._dir / name).unlink(missing_ok=True)

    def store(self, name: str, fill: Callable[[Path], object], modified_ns: int | None) -> None:
        self._has_copy_of_best |= kind_of(name) is Kind.BEST_CHECKPOINT
        self._put(name, fill, modified_ns)

    def _put(self, name: str, fill: Callable[[Path], object], modified_ns: int | None) -> None:
        path = self._destination(name)
        if path.is_dir():
            raise SkellyError(
                f"{path} is a folder here but a file in the source. Rename one.", kind="diverged"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(path) as draft:
            fill(draft)
            if modified_ns is not None:
                os.utime(draft, ns=(modified_ns, modified_ns))

    def _destination(self, name: str) -> Path:
        for place in filter(self._drafts.__contains__, places_of(name)):
            return Path(f"{self._drafts[place]}{name.removeprefix(place)}")
        return self._inside(self._dir / name)

    def are_twins(self, name: str, other: str) -> bool:
        paths = {each: self._path(each) for each in (name, other)}
        try:
            first, second = paths.values()
            is_same = first.samefile(second) or filecmp.cmp(first, second, shallow=False)
        except FileNotFoundError:
            return False
        # A script may have written over its file since that was listed, and copied.
        return is_same and all(self._measure(p) == self._listed[n] for n, p in paths.items())

    def store_twin(self, name: str, twin: str, modified_ns: int | None, *, may_link: bool) -> bool:
        source = self._inside(self._dir / twin)
        self._put(name, lambda draft: link_or_copy(source, draft, may_link=may_link), None)
        if modified_ns is not None:
            self.set_time(name, modified_ns)
        return True

    def holds(self, record: CheckpointRecord, place: str) -> bool:
        return record.matches(self._inside(self._dir / place))

    def store_from(
        self, name: str, holder: TrialCopy, twin: str, modified_ns: int | None, *, may_link: bool
    ) -> bool:
        assert isinstance(holder, DiskTrial)
        source = holder._path(twin)

        def fill(draft: Path) -> None:
            link_or_copy(source, draft, may_link=may_link)
            if self._measure(source) != holder._listed[twin]:
                raise FileNotFoundError(source)

        try:
            self._put(name, fill, None)  # A link's time is the other trial's too, and stays.
        except FileNotFoundError:  # A trial that runs here has pruned it, or written over it.
            return False
        return True

    @contextlib.contextmanager
    def replacing(self, place: str, outdated: Collection[str]) -> Iterator[None]:
        path = self._inside(self._dir / place)
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(path) as self._drafts[place]:
            try:
                for name in self._listed.keys() - outdated:
                    if name.startswith(f"{place}/"):
                        (kept := self._destination(name)).parent.mkdir(parents=True, exist_ok=True)
                        link_or_copy(self._path(name), kept, may_link=True)
                yield
            finally:
                del self._drafts[place]

    def set_time(self, name: str, modified_ns: int) -> None:
        with contextlib.suppress(PermissionError):  # Only its owner may, and it merely saves time.
            os.utime(self._destination(name), ns=(modified_ns, modified_ns))

    @contextlib.contextmanager
    def receiving(self) -> Iterator[None]:
        self._dir.mkdir(parents=True, exist_ok=True)
        yield
        if self._dir != self._home:
            self._dir = self._dir.rename(self._home)
        # With corrections from both sides, neither side's `best.ckpt` need be right.
        if (trial := TrialDir(self._dir)).exists() and trial.corrections():
            follow_corrections(trial)
        if self._has_copy_of_best:
            share_weights(trial)

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return TrialDir(self._dir).locked()


def _inside(path: Path, project: ProjectDir) -> Path:
    if not files.is_inside(path, project):
        raise SkellyError(
            f"{path} leads out of the project by a link, which a sync does not follow.",
            kind="unsupported",
        )
    return path
