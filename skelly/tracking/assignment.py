"""The trial that a swept command is to make, whichever of its processes opens one, and however."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import orjson

from skelly.base import files, settings
from skelly.errors import SkellyError
from skelly.folder.launch import Launch
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import ranks, runtime
from skelly.tracking.provenance import modules

_POLL_S = 0.02
_RANK_0_START_S = 30.0
LATE_RANK_0 = (
    "Rank 0 started its W&B run long after another rank, whose run had become the point's by then. "
    'Put a barrier before wandb.init, or give it mode="disabled" on the other ranks.'
)
_SEVERAL = (
    "The command opened more than one trial, and a point is one. Make what tells them apart, such "
    "as the fold, an axis of the sweep."
)


class AssignedTrial(NamedTuple):
    """What a command's job tells the processes of the command, through their environment.

    Attributes:
        launch: What the trial's launch is to have besides its own.
        notes: A folder in which those processes tell each other, and the job, what they have done.
        copy: Where the command runs from a copy: that folder, and the one that it stands for.
        saved: Where it repeats a trial, the folder whose present code must not run.
    """

    trial: TrialDir
    launch: Mapping[str, Any]
    notes: Path
    copy: tuple[str, str] | None = None
    saved: str | None = None

    @classmethod
    def current(cls) -> AssignedTrial | None:
        """Return the assignment of the command that this process is part of, if it is swept."""
        if not (text := os.environ.get(settings.ASSIGNMENT)):
            return None
        try:
            trial, launch, notes, copy, saved = orjson.loads(text)
            return cls(TrialDir(trial), launch, Path(notes), copy and tuple(copy), saved)
        except (TypeError, ValueError):
            raise SkellyError(
                f"${settings.ASSIGNMENT} has a value that skelly did not set. Unset it.",
                kind="setting",
            ) from None

    def variables(self) -> dict[str, str]:
        """Return what the command's environment needs."""
        fields = [str(self.trial), self.launch, str(self.notes), self.copy, self.saved]
        text = orjson.dumps(fields).decode()
        return {settings.ASSIGNMENT: text, settings.PROJECT: str(self.project)}

    @property
    def project(self) -> ProjectDir:
        """The sweep's project, which beats any that the script names."""
        return ProjectDir.of(self.trial)

    @property
    def is_taken(self) -> bool:
        """Whether a process of this run of the command has opened the trial."""
        return self._claim.exists()

    @property
    def _claim(self) -> Path:
        # torchrun may start its ranks again after a failure, and they then resume the trial.
        return self.notes / f"taken-{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}"

    @property
    def is_a_repeat(self) -> bool:
        """Whether the trial repeats another, whose name it must not make ambiguous."""
        return "sweep" not in self.launch

    def is_for_this_task(self) -> bool:
        """A task of `mp.spawn` or `srun` starts a trial of its own until it learns its rank."""
        return ranks.is_distributed() or bool(runtime.kept_apart) or not ranks.task_number()

    def resumed(self, resume: files.StrPath | None) -> files.StrPath | None:
        """Return what is left of a script's `resume`, now that the sweep chooses the trial."""
        if resume is None or resume == "auto":
            return None
        if os.path.basename(os.path.normpath(resume)) != self.trial.id:
            self._refuse(
                f"The command resumes the trial {os.fspath(resume)!r}, and each point has a trial "
                "of its own. Leave that out: running a sweep again resumes whatever is unfinished."
            )
        return self.trial.path

    def take(self, launch: Launch, asked_id: str | None, *, may_go_on: bool) -> bool:
        """Claim the trial, and say whether this is its first opening. Raise for a second trial.

        Args:
            asked_id: The id that a logger had reserved for it.
        """
        if self.copy is not None:
            runtime.original_path = self.original_path
        self._refuse_present_code(launch)
        try:
            self._claim.touch(exist_ok=False)
            (self.notes / f"for-{asked_id}").touch()
        except FileExistsError:
            if not may_go_on:
                self._refuse(_SEVERAL)
            return False
        except FileNotFoundError:  # The command has started this process on another machine.
            return not may_go_on
        return True

    def opened_as(self, reserved: Path) -> Path:
        """Return where a logger's trial is, once a copy of it in any process has opened that."""
        return self.trial.path if (self.notes / f"for-{reserved.name}").exists() else reserved

    def describe(self, record: Record) -> None:
        """Make a new trial's record the point's."""
        from skelly.folder.swept_values import reconcile

        record.launch = record.launch.updated(**self.launch)
        record.given_params = dict(record.params)
        reconcile(record, list(record.params))

    def original_path(self, path: str) -> str:
        """Return what a path in the command's copy stands for."""
        return path.replace(*self.copy) if self.copy else path

    def inputs(self, code: list[str]) -> list[str]:
        """List the shell scripts and configs that the command names, or these files of its code."""
        from skelly.tracking.provenance import inputs

        def saved_twin(path: str) -> str | None:
            """Saved source has links to the files that are only today's."""
            twin = self._in_copy(path)
            return twin if os.path.realpath(twin) == twin else None

        command = Launch(dict(self.launch)).command
        words = inputs.without_seeded([*command.argv, *sys.argv[1:]], command.words)
        folder = self._in_copy(command.folder)
        return inputs.named_by(words, code, folder, saved_twin if self.saved else str)

    def _in_copy(self, path: str) -> str:
        if self.copy is None or Path(path).is_relative_to(self.copy[0]):
            return path
        original = self.copy[1] or os.sep
        is_copied = Path(path).is_relative_to(original)
        return str(self.copy[0] / Path(path).relative_to(original)) if is_copied else path

    def as_original(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return parameters without the copy in any path that the script has worked out."""
        return {k: self.original_path(v) if isinstance(v, str) else v for k, v in params.items()}

    def note_begun(self, trial: TrialDir, attempt: int) -> None:
        """Tell the job of an attempt. Another trial is one too many, unless it is set aside."""
        name = f"attempt-{attempt}" if trial.id == self.trial.id else f"other-{trial.id}"
        with contextlib.suppress(OSError):
            (self.notes / name).touch()

    def has_begun(self, attempt: int) -> bool:
        """Say whether this run of the command began an attempt, and no other job did."""
        return (self.notes / f"attempt-{attempt}").exists()

    def left_to_another_rank(self, rank: int) -> int | None:
        """Return the attempt of another rank's run that is the point's, if there is one.

        A script for W&B may start a run on every rank, or on any one. Rank 0's has first claim.
        """
        first, own = Path(f"{self._claim}-run"), Path(f"{self._claim}-run-{rank}")
        if not self.notes.exists():  # On another machine.
            return 1 if rank else None
        _wait_until(lambda: not rank or first.exists(), _RANK_0_START_S)
        with contextlib.suppress(FileExistsError):
            first.touch(exist_ok=False)
            own.touch()
        if own.exists():
            return None
        if not rank:
            self._refuse(LATE_RANK_0)
        begun = _wait_until(lambda: list(self.notes.glob("attempt-*")), _RANK_0_START_S)
        return max((int(note.name.partition("-")[2]) for note in begun), default=1)

    def refusal(self) -> str | None:
        """For the job: return why the command was refused a trial, if it was."""
        with contextlib.suppress(FileNotFoundError):
            return (self.notes / "refusal").read_text(encoding="utf-8")
        return None

    def other_trials(self) -> str | None:
        """For the job, at the end: return a refusal if the command's tasks made a trial each."""
        others = (note.name.removeprefix("other-") for note in self.notes.glob("other-*"))
        return _SEVERAL if any(self.project.trial(each).exists() for each in others) else None

    def _refuse_present_code(self, launch: Launch) -> None:
        if self.saved is None or self.copy is None:
            return
        for file in filter(None, (launch.script, *modules.imported().own.values())):
            path = Path(file).resolve()
            is_present = path.is_relative_to(self.saved) and not modules.is_installed(str(path))
            if is_present and not path.is_relative_to(self.copy[0]):
                self._refuse(
                    f"The command runs today's {path}, and not the trial's saved code. Let it "
                    "reach its code by relative paths, and sweep it once more."
                )

    def _refuse(self, reason: str) -> NoReturn:
        # The script may catch the error, and a launcher prints its own after it.
        with contextlib.suppress(OSError), files.replacing(self.notes / "refusal") as draft:
            draft.write_text(reason, encoding="utf-8", errors="replace")
        raise SkellyError(reason, kind="conflict")


def _wait_until(condition: Callable[[], Any], timeout_s: float) -> Any:
    deadline = time.monotonic() + timeout_s
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    return found
