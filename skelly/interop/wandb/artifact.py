"""`wandb.Artifact`: a named set of files, and how its versions lie in a trial.

Files are copied when they are added, since a script may delete them before it logs the artifact.
The copy is made inside the open trial, so that logging it is a rename however large it is.
"""

from __future__ import annotations

import contextlib
import filecmp
import json
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import IO, Any
from urllib.parse import urlsplit

from skelly.base import files, secrets
from skelly.base.messages import warn
from skelly.base.text import brief
from skelly.errors import SkellyError
from skelly.folder.checkpoints.records import files_in
from skelly.folder.trial_dir import TrialDir
from skelly.interop.wandb.media import Media, or_left_out, plain
from skelly.interop.wandb.unknown import Incomplete, needing_servers
from skelly.tracking import current
from skelly.tracking.recorder import Recorder

_LARGE_BYTES = 2**30


class Artifact(Incomplete):
    """Files to keep under a name. One of the type "model" is a checkpoint.

    A missing file or a name that leaves the artifact raises, as it does with W&B.

    Attributes:
        version: "v0", "v1" and so on, once it is logged.
    """

    download = checkout = file = get = get_entry = get_path = staticmethod(
        needing_servers("Reading an artifact back", "`skelly show` lists its files in its trial.")
    )

    def __init__(
        self,
        name: str,
        type: str = "unspecified",
        description: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self.name, self.type, self.description = name, type, description
        self.metadata = dict(metadata or {})
        self.aliases: list[str] = []
        self.tags: list[str] = []
        self.version: str | None = None
        self.ttl = self.url = None
        self.id = os.urandom(8).hex()
        self._references: dict[str, str] = {}
        self._draft: Path | None = None
        self._is_whole = True
        self._is_folder = False
        self._path: Path | None = None
        self._checkpoint: str | None = None

    def add_file(
        self, local_path: files.StrPath, name: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        """Copy a file into it."""
        if not (source := Path(local_path)).is_file():
            raise ValueError(f"{source} is not a file. Write it before add_file().")
        with self._writing(name or source.name) as target:
            shutil.copyfile(source, target)

    def add_dir(
        self, local_path: files.StrPath, name: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        """Copy a folder's files into it, under `name` if that is given."""
        if not os.path.isdir(local_path):
            raise ValueError(f"{local_path} is not a folder. Write it before add_dir().")
        self._is_folder = True
        for file in list(files_under(Path(local_path))):
            self.add_file(file, os.path.join(name or "", file.relative_to(local_path)))

    @contextlib.contextmanager
    def new_file(
        self, name: str, mode: str = "w", encoding: str | None = None, *args: Any, **kwargs: Any
    ) -> Iterator[IO[Any]]:
        """Yield a file of it to write."""
        self._is_folder = True
        with self._writing(name) as path, open(path, mode.replace("x", "w"), -1, encoding) as file:
            yield file

    def add(self, obj: Any, name: str, *args: Any, **kwargs: Any) -> None:
        """Add a table or other media, as the file that a row would have for it."""
        with or_left_out(f"{name!r} of the artifact {self.name!r}"):
            if not isinstance(obj, Media):
                raise SkellyError(f"add() takes a table or media, not {brief(obj)}.")
            for file, content in _files_of(obj, name).items():
                with self._writing(file) as target:
                    target.write_bytes(content)

    def __setitem__(self, name: str, item: Any) -> None:
        self.add(item, name)

    def add_reference(self, uri: Any, name: str | None = None, *args: Any, **kwargs: Any) -> None:
        """Note where some data is. It is neither read nor copied."""
        address = secrets.scrub(str(uri))
        self._references[name or urlsplit(address).path.lstrip("/") or address] = address

    def remove(self, item: str) -> None:
        """Take a file or a reference out again."""
        if self._references.pop(item, None) is None:
            files.remove(self._place(item))

    def wait(self, timeout: Any = None) -> Artifact:
        """Return at once: an artifact is on the disk when `log_artifact` returns."""
        return self

    def is_draft(self) -> bool:
        """Say whether it has yet to be logged."""
        return self.version is None

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Log it in the open run. If it is logged, record its aliases and metadata as they are."""
        if self._path is not None:
            self._describe(self._path)
        elif (log := _open_runs_log()) is not None:
            log(self)
        else:
            warn(f"The artifact {self.name!r} is not kept: no run is open. Call wandb.init().")

    def link(self, *args: Any, **kwargs: Any) -> None:
        """Warn: there is no registry to link it to."""
        warn("skelly has no registry, so artifacts are kept in their trials and not linked.")

    def _place(self, name: str) -> Path:
        parts = PureWindowsPath(name).parts
        if not parts or PureWindowsPath(name).anchor or ".." in parts:
            raise ValueError(f"{name!r} does not stay inside the artifact. Use a relative name.")
        if self._draft is None:
            self._draft = _draft_for(self)
        path = self._draft.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    @contextlib.contextmanager
    def _writing(self, name: str) -> Iterator[Path]:
        if self.version is not None:
            raise ValueError(f"The artifact {self.name!r} is logged already. Make a new one.")
        target = Path(os.devnull)
        with self._or_given_up():
            target = self._place(name) if self._is_whole else target
        with self._or_given_up():
            yield target

    @contextlib.contextmanager
    def _or_given_up(self) -> Iterator[None]:
        """A full disk must not end training, nor leave part of a model to pass for all of it."""
        try:
            yield
        except OSError as error:
            warn(f"The artifact {self.name!r} is not kept, and training goes on: {error}")
            self._is_whole = False
            self._discard_draft()

    def _discard_draft(self) -> None:
        if self._draft is not None:
            shutil.rmtree(self._draft, ignore_errors=True)

    def _contents(self) -> Path | None:
        """Return its one file, or the folder of several, or None if it has none."""
        found = list(files_in(self._draft).values()) if self._draft and self._draft.exists() else []
        if len(found) == 1 and not self._is_folder:
            return found[0]
        return self._draft if found else None

    def _keep(self, trial: TrialDir, checkpoint: str | None) -> None:
        """Make it the next version of its name. Files that no checkpoint has taken move there."""
        folder = trial.artifacts / re.sub(r"[^\w.-]|^\.", "_", self.name)
        folder.mkdir(parents=True, exist_ok=True)
        taken = (re.fullmatch(r"v(\d+)\.json", name) for name in os.listdir(folder))
        number = max((int(match[1]) + 1 for match in taken if match), default=0)
        if self._draft is not None and self._contents() is not None and checkpoint is None:
            if number and _has_same_files(self._draft, folder / f"v{number - 1}"):
                number -= 1
            else:
                _move(self._draft, folder / f"v{number}", self.name)
        self._discard_draft()
        self.version, self._checkpoint = f"v{number}", checkpoint
        self._path = folder / f"v{number}.json"
        self._describe(self._path)

    def _describe(self, path: Path) -> None:
        facts = {name: getattr(self, name) for name in ("name", "type", "description", "metadata")}
        facts |= {"aliases": self.aliases, "tags": self.tags, "references": self._references}
        facts["checkpoint"] = self._checkpoint
        with or_left_out(f"The metadata of the artifact {self.name!r}"):
            # NaN and the infinities become text, as strict JSON has no such numbers.
            text = json.dumps(facts, default=plain, skipkeys=True)
            masked = secrets.masked_params(json.loads(text, parse_constant=str))
            with files.replacing(path) as draft:
                draft.write_text(json.dumps(masked, indent=2) + "\n")


def files_under(folder: Path, skips: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """Yield a folder's files, without skelly's drafts. Links are followed, but not in a circle."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [
            name
            for name in sorted(folders)
            if not files.is_from_aside(name)
            and not (_leads_back(inner := Path(parent, name)) or skips(inner))
        ]
        yield from (file for name in sorted(names) if (file := Path(parent, name)).is_file())


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and any(map(folder.samefile, folder.absolute().parents))


def _draft_for(artifact: Artifact) -> Path:
    trials = [found.trial for found in current.candidates() if isinstance(found, Recorder)]
    parent = trials[-1].path if trials else Path(tempfile.gettempdir())
    (draft := parent / files.draft_name()).mkdir()
    weakref.finalize(artifact, _remove_draft, draft, os.getpid())
    return draft


def _remove_draft(draft: Path, owner: int) -> None:
    if os.getpid() == owner:  # A data loader's worker has a copy of every object.
        shutil.rmtree(draft, ignore_errors=True)


def _open_runs_log() -> Any:
    return getattr(getattr(sys.modules[__package__], "run", None), "log_artifact", None)


def _files_of(media: Media, name: str) -> dict[str, bytes]:
    from skelly.folder.media import name_for

    found: dict[str, bytes] = {}

    def keep(content: bytes, suffix: str) -> str:
        found[file := name_for(content, suffix)] = content
        return file

    if (value := media.stored()) is None or isinstance(value, str):
        return {} if value is None else {f"{name}.html": value.encode()}
    item: Mapping[str, Any] = value.item(keep)
    if (own := item.get("file")) is None:
        return {f"{name}.json": json.dumps(item).encode()}
    beside = {os.path.join(os.path.dirname(name), f): c for f, c in found.items() if f != own}
    return beside | {name + Path(own).suffix: found[own]}


def _has_same_files(one: Path, other: Path) -> bool:
    ours, theirs = files_in(one), files_in(other)
    return ours.keys() == theirs.keys() and all(
        filecmp.cmp(ours[name], theirs[name], shallow=False) for name in ours
    )


def _move(draft: Path, target: Path, name: str) -> None:
    parts = files_in(draft).values()
    if (size := sum(file.stat().st_size for file in parts)) > _LARGE_BYTES:
        warn(
            f"The artifact {name!r} takes {size / 2**30:.1f} GiB in each trial that logs it. "
            "add_reference() notes where data is, and copies nothing.",
            key=f"large artifact: {name}",
        )
    with files.replacing(target) as whole:
        shutil.move(draft, whole)
        for file in files_in(whole).values():
            files.sync(file)
