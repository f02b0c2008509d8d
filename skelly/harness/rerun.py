"""Running a trial's source snapshot again, in a process of its own, as a new trial.

`run_again` starts that process, and `main` is what it runs. The script runs from the top, so that
whatever it sets up is there. The first time it hands the recorded function to skelly, the recorded
trial runs instead, and then the process ends. For a `with` block, see `replay.blocks`.
"""

from __future__ import annotations

import importlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from skelly.base.messages import print_error
from skelly.base.settings import NOT_INHERITED
from skelly.errors import SkellyError, UsageError
from skelly.folder.record import UnreadableTrial, new_trial_id, timestamp
from skelly.folder.trial_dir import TrialDir
from skelly.harness import failures
from skelly.harness.replay import blocks
from skelly.harness.replay.recorded import Recorded
from skelly.harness.saved_source import SavedSource, script_words
from skelly.tracking import runtime

_THIS_MODULE = "skelly.harness.rerun"
_PROMPT = "skelly rerun TRIAL"


class RerunResult(NamedTuple):
    """The new trial, if the script got as far as starting it, and the process's exit status.

    Attributes:
        others: The trials of the script's other blocks, which the new one does not refer to.
    """

    trial: TrialDir | None
    exit_status: int
    others: Sequence[TrialDir] = ()


def run_again(trial: TrialDir, flags: Sequence[str] = ()) -> RerunResult:
    """Run a trial again in its project, with any `flags` laid over its parameters."""
    recorded = Recorded(trial)
    source = SavedSource(recorded)
    recorded.warn_before_rerun()
    project = recorded.project
    if recorded.launch.command:
        return _run_command_again(recorded, flags)
    earlier = set(project.trial_ids())
    with tempfile.TemporaryDirectory(prefix="skelly-rerun-") as scratch:
        # A copy, because Python and the script both write beside the source.
        copy = Path(scratch).resolve() / "code"
        folder = source.copy_to(copy)
        command = [sys.executable, "-m", _THIS_MODULE, str(trial), str(copy), *flags]
        environment = {k: v for k, v in os.environ.items() if k not in NOT_INHERITED}
        with subprocess.Popen(command, cwd=folder, env=environment) as child:
            _wait(child)
    new = [project.trial(each) for each in project.trial_ids() if each not in earlier]
    made = [each for each in new if _adopt(each, recorded, child.pid, copy)]
    found = [blocks.NewBlock.read(each, recorded) for each in made]
    if not found or (child.returncode and blocks.stop_short(found)):
        return RerunResult(None, child.returncode, made)
    if recorded.launch.function:
        alike = (each.trial for each in found if not each.changed)
        return RerunResult(next(alike, made[-1]), child.returncode)
    chosen = blocks.closest(found).trial
    params = str(chosen.read().params)
    others = [each for each in made if each != chosen and each.id not in params]
    return RerunResult(chosen, child.returncode, others)


def _run_command_again(recorded: Recorded, flags: Sequence[str]) -> RerunResult:
    from skelly.harness.commands import job, repeating

    old = recorded.launch.command
    command = repeating.command_of(recorded, old.words, {})
    command.argv = old.argv
    order = repeating.order_for(recorded, 1, command, flags, _PROMPT, rerun_of=recorded.trial.id)
    trial = recorded.project.trial(new_trial_id(timestamp()))
    if (reason := job.run(order, trial)) is not None:
        print_error(f"The rerun did not finish: {reason.rstrip('.')}.")
    return RerunResult(trial if trial.exists() else None, int(reason is not None))


def _wait(child: subprocess.Popen[bytes]) -> None:
    """Let the trial end in its own way: pass SIGTERM on, and outlast a Ctrl-C that both get."""
    handlers = {signal.SIGTERM: lambda *_: child.terminate(), signal.SIGINT: lambda *_: None}
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        child.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _adopt(trial: TrialDir, recorded: Recorded, pid: int, copy: Path) -> bool:
    """If the child made this trial, point its record at the script rather than at the copy."""
    try:
        process = trial.read().attempts[0].process
    except UnreadableTrial:
        return False
    if process is None or process["pid"] != pid:
        return False
    with trial.updating() as record:
        record.launch.take_origin(recorded.launch)
        record.launch.rerun_of = recorded.trial.id
        old, new = (each.provenance.get("source") for each in (recorded.record, record))
        if old and new and Path(new["root"]).is_relative_to(copy):
            new["root"] = str(old["root"] / Path(new["root"]).relative_to(copy))
    return True


def main(trial_dir: str, copy: str, *flags: str) -> int:
    """In the new process, run a trial from a copy of its source, and return the exit status."""
    runtime.rerun_arguments[:] = ["-m", _THIS_MODULE, trial_dir, copy, *flags]
    try:
        with failures.shown_as_the_scripts():
            _rerun(Recorded(TrialDir(trial_dir)), Path(copy), list(flags))
    except SkellyError as error:
        print_error(str(error))
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _rerun(recorded: Recorded, copy: Path, flags: list[str]) -> None:
    argv, flags = script_words(recorded, flags, _PROMPT)
    if not recorded.launch.function:
        blocks.redirect(recorded)
    if sys.path[0] == os.getcwd():  # Put there by `python -m`.
        del sys.path[0]
    SavedSource(recorded).run(copy, argv, flags)


if __name__ == "__main__":
    # The script will take this module's place as `__main__`.
    sys.exit(importlib.import_module(_THIS_MODULE).main(*sys.argv[1:]))
