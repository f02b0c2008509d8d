"""Recording one attempt's provenance: most at its start, and the rest as it becomes known."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from skelly.base import files, secrets, settings, stand_in
from skelly.base.messages import warn
from skelly.base.text import first_few, storable
from skelly.base.values import encode
from skelly.folder.launch import Launch
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import runtime
from skelly.tracking.provenance import git, machine, modules
from skelly.tracking.provenance.layout import CodeLayout
from skelly.tracking.provenance.source import SourceCopy, rescrub, scrubbed

_REFRESH_INTERVAL_S = 2.0
_WAIT_AT_END_S = 2.0
_MAX_NAMED_CHANGES = 5

_FindInputs = Callable[[list[str]], list[str]]


class Provenance:
    """One attempt's provenance. Past the constructor, a failure costs only a warning.

    Args:
        of_command: In a swept command, lists the shell scripts and configs, given the code.
    """

    def __init__(
        self, launch: Launch, seed: int | None, of_command: _FindInputs | None = None
    ) -> None:
        self._keeps_code = settings.is_on(settings.SNAPSHOT)
        self._of_command = of_command
        self._facts: dict[str, Any] = {}
        self._layout: CodeLayout | None = None
        self._copy: SourceCopy | None = None
        self._repository: str | None = None
        self._lock = threading.RLock()
        self._stopping, self._cancelled = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._watch, name="skelly-provenance", daemon=True)
        with _only_warning():
            self._survey(launch, seed)
        # A new trial's record starts with this: everything that needs no file written.
        self.published = self._document()
        self._secrets_known = secrets.known()

    def begin(self, trial: TrialDir, record: Record) -> None:
        """Copy the source before any of the trial's code runs, and start asking git."""
        self._trial, self._number = trial, record.latest.number
        self._is_resumed = len(record.attempts) > 1
        self._diff = trial.diff(self._number)
        if self._is_resumed:
            self.published = {}
        with self._lock:  # Git names the commit meanwhile, and its answer waits for the copy.
            with _only_warning():
                self._thread.start()
            with _only_warning():
                if self._layout is not None and self._keeps_code:
                    folder, is_swept = trial.source(self._number), self._of_command is not None
                    # A config that is edited between runs by hand may well hold their seed.
                    self._copy = SourceCopy(self._layout, folder, counts_inputs=is_swept)
                    self._copy.take(modules.imported().own)
                    self._facts["source"] |= self._copy.described()
                self._publish()
                if self._is_resumed:
                    _warn_of_changes(record, self._facts["source"]["files"])

    def refresh(self) -> None:
        """Record packages and modules imported since, and mask secrets learnt since."""
        # With a limit, because a signal handler may be the one waiting.
        if not self._lock.acquire(timeout=_WAIT_AT_END_S):
            return
        with _only_warning(), contextlib.ExitStack() as cleanup:
            cleanup.callback(self._lock.release)
            found = modules.imported()
            self._facts |= {"packages": found.packages, "gpus": machine.gpu_names()}
            if self._copy is not None:
                self._copy.take_late(found.own)
                if (known := secrets.known()) != self._secrets_known:
                    self._secrets_known = known
                    self._copy.scrub_again()
                    if self._diff.exists():
                        rescrub(self._diff)
                self._facts["source"] |= self._copy.described()
            self._publish()

    def finish(self) -> None:
        """Give git a moment to answer, then record what is known."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(_WAIT_AT_END_S)
            self._cancelled.set()
            self._thread.join(_WAIT_AT_END_S)
        self.refresh()

    def _survey(self, launch: Launch, seed: int | None) -> None:
        self._facts |= machine.describe_process(seed)
        found = modules.imported()
        self._facts["packages"] = found.packages
        self._layout = layout = CodeLayout(launch.script, found.own)
        if layout.script and self._keeps_code and (self._of_command or stand_in.is_on()):
            code = [layout.script, *filter(layout.holds, found.own.values())]
            layout.take_in(_inputs(launch, code, self._of_command))
        self._repository = git.find_repository(os.path.dirname(layout.script or "") or layout.root)
        self._facts["git"] = self._repository and dict.fromkeys(git.FACTS)
        script = layout.script and layout.name_of(layout.script)
        skipped = {script: f"{settings.SNAPSHOT} is off"} if script and not self._keeps_code else {}
        root = runtime.original_path(layout.root)
        self._facts["source"] = {"root": root, "script": script, "files": {}, "skipped": skipped}

    def _watch(self) -> None:
        with _only_warning():
            self._ask_git()
        while not self._stopping.wait(_REFRESH_INTERVAL_S):
            self.refresh()

    def _ask_git(self) -> None:
        if self._repository is None or self._layout is None:
            return
        tree = git.WorkingTree(self._repository, ProjectDir.of(self._trial), self._cancelled)
        with contextlib.suppress(git.GitFailed):
            # The commit comes first and alone, since the rest is slow in a large repository.
            with _unless_failed_before(tree, "The commit and uncommitted changes"):
                self._learn(tree.head())
            with _unless_failed_before(tree, "Uncommitted changes"):
                copied = self._facts["source"]["files"]
                used = [os.path.join(self._layout.root, name) for name in copied]
                status = tree.status([*used, self._layout.script or ""])
                self._learn(status)
                if self._keeps_code and status["dirty"] and status["commit"]:
                    self._keep_diff(tree)

    def _learn(self, from_git: dict[str, Any]) -> None:
        with self._lock:
            self._facts["git"] |= from_git
            if not self._stopping.is_set():  # Else `finish` is waiting to do so.
                self._publish()

    def _keep_diff(self, tree: git.WorkingTree) -> None:
        with runtime.no_fork:
            from skelly.tracking.provenance import patches

        if patch := patches.diff(tree):
            with self._lock, files.replacing(self._diff) as draft:
                draft.write_bytes(scrubbed(patch))

    def _document(self) -> dict[str, Any]:
        document: dict[str, Any] = encode(_storable(self._facts))
        return document

    def _publish(self) -> None:
        document = self._document()
        if document != self.published:
            with self._trial.updating() as record:
                holder = record.attempt(self._number) if self._is_resumed else record
                holder.provenance = document
            self.published = document


def _inputs(launch: Launch, code: list[str], of_command: _FindInputs | None) -> list[str]:
    with runtime.no_fork:
        from skelly.tracking.provenance import inputs

    if of_command is not None:
        return of_command(code)
    return inputs.named_by(sys.argv[1:], code, launch.start_dir or os.getcwd())


@contextlib.contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - no trial is worth losing for its provenance
        warn(f"The trial's provenance is incomplete: {error}", key="provenance")


@contextlib.contextmanager
def _unless_failed_before(tree: git.WorkingTree, subject: str) -> Iterator[None]:
    """Warn if git fails in the block, and from then on fail at once in its place."""
    if (tree.top, subject) in runtime.unanswered:
        raise git.GitFailed
    try:
        yield
    except git.GitFailed as error:
        runtime.unanswered.add((tree.top, subject))
        warn(f"{subject} in {tree.top} are not recorded. From git: {error}.")
        raise


def _storable(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {storable(name): _storable(item, key or name) for name, item in value.items()}
    if isinstance(value, list):
        return [_storable(item, key) for item in value]
    if isinstance(value, str) and key in ("command", "environment", "git"):
        value = secrets.scrub(value)
    return storable(value) if isinstance(value, str) else value


def _warn_of_changes(record: Record, files: dict[str, str]) -> None:
    recorded = [record.provenance, *(attempt.provenance for attempt in record.attempts[:-1])]
    earlier = [facts.get("source", {}).get("files") for facts in recorded if facts]
    before: dict[str, str] = next(filter(None, reversed(earlier)), {})
    # By content, since another way of launching the same code may give it another root.
    unchanged = set(before.values())
    changed = [name for name, digest in files.items() if digest not in unchanged]
    if before and changed:
        warn(
            f"The source has changed since trial {record.id} last ran: "
            f"{first_few(changed, _MAX_NAMED_CHANGES)}. "
            "It goes on with the new code; both versions are kept in its folder.",
            key=f"source of {record.id}",  # `resume="auto"` may have said so already.
        )
