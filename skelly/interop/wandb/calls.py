"""A run's calls beside `log`: watching models, alerts, files and artifacts."""

from __future__ import annotations

import datetime
import enum
import glob as globbing
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skelly.base import files
from skelly.base.extras import needing_torch
from skelly.base.messages import only_warning
from skelly.base.signatures import signature_of
from skelly.errors import SkellyError
from skelly.folder.project_dir import ProjectDir
from skelly.interop.wandb.artifact import Artifact, files_under
from skelly.tracking.recorder import Recorder

if TYPE_CHECKING:
    from skelly.interop.wandb.models.keeper import ModelKeeper
    from skelly.interop.wandb.saving import SavedFiles

_WATCHED = {
    "gradients": ("gradients",),
    "parameters": ("weights",),
    "all": ("weights", "gradients"),
}
_MODEL_TYPES = ("model", "checkpoint")
_CODE = (".py", "requirements.txt", "Dockerfile")


class AlertLevel(enum.Enum):
    """How grave an alert is."""

    INFO = "INFO"
    WARN = "WARN"
    ERROR = "ERROR"


class RunCalls:
    """What cannot be recorded is warned of, and training goes on. A disabled run does nothing."""

    _recorder: Recorder | None
    id: str
    config: Any
    _dir: str | None = None
    _saved: SavedFiles | None = None
    _models: ModelKeeper | None = None
    _quiet_until: dict[str, float] | None = None

    @property
    def step(self) -> int:
        """W&B's step, which a run that has a history overrides."""
        return 0

    def _finish_files(self) -> None:
        """Do what had to wait for the run's end."""
        with only_warning():
            if self._recorder is not None:
                self._dir = str(self._recorder.trial.artifacts)
            if self._saved is not None:
                self._saved.finish()
            if self._models is not None:
                self._models.look_again(self.step)

    @property
    def dir(self) -> str:
        """The trial's `artifacts/`, so that whatever a script writes there is kept."""
        if self._recorder is not None:
            self._dir = str(self._recorder.trial.artifacts)
            os.makedirs(self._dir, exist_ok=True)
        return self._dir or tempfile.gettempdir()

    def watch(
        self,
        models: Any,
        criterion: Any = None,
        log: str | None = "gradients",
        log_freq: int = 1000,
        idx: int | None = None,
        log_graph: bool = False,
    ) -> None:
        """Log norms and histograms of "gradients", "parameters" or "all", as `watch_gradients`."""
        with only_warning():
            if (recorder := self._recorder) is not None and log is not None:
                with needing_torch("wandb.watch"):
                    from skelly.tracking.gradients import watch

                if log not in _WATCHED:
                    raise SkellyError(f"log must be one of {', '.join(_WATCHED)}, not {log!r}.")
                for model in _several(models):
                    watch(model, log_freq, _WATCHED[log], recorder)

    def unwatch(self, models: Any = None) -> None:
        """Stop watching some models, or all."""
        with only_warning():
            if (recorder := self._recorder) is not None and recorder.watcher is not None:
                from skelly.tracking.gradients import unwatch

                unwatch(None if models is None else _several(models), recorder)

    def alert(
        self,
        title: str,
        text: str = "",
        level: AlertLevel | str | None = None,
        wait_duration: float | datetime.timedelta | None = None,
    ) -> None:
        """Raise an alert, unless one with its title came within that one's `wait_duration`."""
        self._quiet_until = quiet_until = self._quiet_until or {}
        if self._recorder is None or time.monotonic() < quiet_until.get(title := str(title), 0):
            return
        if isinstance(wait_duration, datetime.timedelta):
            wait_duration = wait_duration.total_seconds()
        quiet_until[title] = time.monotonic() + (wait_duration or 0)
        name = str(getattr(level, "value", level) or "info").lower()
        with only_warning():
            self._recorder.alerts.alert(title, str(text), name)

    def save(
        self,
        glob_str: files.StrPath | bytes | None = None,
        base_path: files.StrPath | None = None,
        policy: str = "live",
        glob: bool = True,
    ) -> list[str]:
        """Copy the files that a pattern matches into the trial, and return the copies.

        Args:
            base_path: What their names are counted from. By default the working folder, or for a
                pattern outside it, the folder above the files'.
            policy: "now" copies once. "live" follows changes, and "end" copies again at the end.
        """
        with only_warning():
            if (recorder := self._recorder) is not None and glob_str is not None:
                from skelly.interop.wandb.saving import POLICIES, SavedFiles

                if policy not in POLICIES:
                    raise SkellyError(f"policy must be one of {', '.join(POLICIES)}: {policy!r}.")
                pattern, base = _anchored(os.fsdecode(glob_str), base_path, is_glob=glob)
                self._saved = self._saved or SavedFiles(recorder.trial)
                return list(map(str, self._saved.save(pattern, base, policy)))
        return []

    def log_code(
        self,
        root: files.StrPath | None = ".",
        name: str | None = None,
        include_fn: Callable[..., bool] = lambda path: path.endswith(_CODE),
        exclude_fn: Callable[..., bool] = lambda path: False,
    ) -> Artifact | None:
        """Keep the source files under `root`, but for environments and projects, as an artifact."""
        artifact, top = Artifact(name or "source", "code"), files.absolute(root or ".")
        with only_warning():
            if self._recorder is None:
                return None
            for file in files_under(top, _is_not_source):
                if _asked(include_fn, file, top) and not _asked(exclude_fn, file, top):
                    artifact.add_file(file, file.relative_to(top).as_posix())
        return self.log_artifact(artifact)

    def log_artifact(
        self,
        artifact_or_path: Artifact | files.StrPath,
        name: str | None = None,
        type: str | None = None,
        aliases: Iterable[str] | str | None = None,
        tags: Iterable[str] | None = None,
    ) -> Artifact:
        """Keep an artifact, a file or a folder. A model becomes a checkpoint."""
        artifact = artifact_or_path
        if not isinstance(artifact, Artifact):
            artifact = self._artifact_of(os.fspath(artifact), name, type or "unspecified")
        added = ["latest", *([aliases] if isinstance(aliases, str) else aliases or ())]
        artifact.aliases = list(dict.fromkeys([*artifact.aliases, *added]))
        artifact.tags = list(dict.fromkeys([*artifact.tags, *(tags or ())]))
        with only_warning():
            if not artifact.is_draft():
                artifact.save()
            elif (recorder := self._recorder) is not None and artifact._is_whole:
                artifact._keep(recorder.trial, self._as_checkpoint(artifact, recorder))
        return artifact

    def _artifact_of(self, path: str, name: str | None, kind: str) -> Artifact:
        artifact = Artifact(name or f"run-{self.id}-{files.absolute(path).name}", kind)
        if "://" in path:
            artifact.add_reference(path)
        elif self._recorder is not None:
            (artifact.add_dir if os.path.isdir(path) else artifact.add_file)(path)
        return artifact

    def _as_checkpoint(self, artifact: Artifact, recorder: Recorder) -> str | None:
        # Transformers begins with a "model" that is only a description of its layers.
        is_model = artifact.type in _MODEL_TYPES and not artifact.metadata.get("initial_model")
        if not is_model or (contents := artifact._contents()) is None:
            return None
        from skelly.interop.wandb.models.keeper import ModelKeeper

        if self._models is None or self._models.recorder is not recorder:
            self._models = ModelKeeper(recorder)
        return self._models.keep(contents, artifact.metadata, self.config, self.step)

    def log_model(
        self, path: files.StrPath, name: str | None = None, aliases: Iterable[str] | None = None
    ) -> None:
        """Keep a file or folder as a checkpoint. Nothing says which row it scored."""
        self.log_artifact(path, name, "model", aliases)

    def link_artifact(self, artifact: Artifact, *args: Any, **kwargs: Any) -> None:
        """Keep an artifact, and warn that there is no registry."""
        self.log_artifact(artifact).link()

    def link_model(
        self,
        path: files.StrPath,
        registered_model_name: str,
        name: str | None = None,
        aliases: Iterable[str] | None = None,
    ) -> None:
        """Keep a model, and warn that there is no registry."""
        self.log_artifact(path, name or registered_model_name, "model", aliases).link()


def _several(models: Any) -> list[Any]:
    return list(models) if isinstance(models, list | tuple) else [models]


def _anchored(given: str, base_path: files.StrPath | None, *, is_glob: bool) -> tuple[str, Path]:
    """Return a pattern that a change of folder does not move, and where names are counted from."""
    if "://" in given:
        raise SkellyError(f"wandb.save takes local files, not {given}.")
    path, here = files.absolute(given), Path.cwd()
    if base_path is not None:
        base = files.absolute(base_path)
    elif os.path.isabs(given):
        base = path.parent.parent
    else:
        base = here if here in path.parents else path.parent
    while base_path is None and is_glob and not base.is_dir() and globbing.has_magic(str(base)):
        base = base.parent
    if base not in path.parents:
        raise SkellyError(f"wandb.save was given {given}, which is not under {base}.")
    # A name such as `loss[0].png` means itself, if there is such a file.
    if not is_glob or path.exists():
        return globbing.escape(str(path)), base
    return os.path.join(globbing.escape(str(base)), path.relative_to(base)), base


def _is_not_source(folder: Path) -> bool:
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    is_cache = folder.name.startswith(".") or folder.name in ("wandb", "node_modules")
    return is_environment or is_cache or ProjectDir(folder).holds_trials()


def _asked(question: Callable[..., bool], file: Path, root: Path) -> bool:
    """A filter takes a path, or a path and the root."""
    takes_root = len(signature_of(question).parameters) == 2
    return question(str(file), str(root)) if takes_root else question(str(file))
