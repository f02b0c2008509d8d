"""Running a trial's source snapshot again, in a process of its own, as a new trial.

`run_again` starts that process, and `main` is what it runs. The script runs from the top, so that
whatever it sets up is there. The first time it hands the recorded function to skelly, the recorded
trial runs instead, and then the process ends. For a `with` block, see `replay.blocks`.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base import settings
from skelly.base.messages import print_error, warn
from skelly.base.secrets import MASK
from skelly.errors import SkellyError, UsageError
from skelly.folder.record import UnreadableTrial
from skelly.folder.trial_dir import TrialDir
from skelly.harness import failures, scripts
from skelly.harness.decorator import Experiment
from skelly.harness.flags.spelling import canonical
from skelly.harness.invocation import Rerun, hand_over
from skelly.harness.replay import blocks
from skelly.harness.replay.recorded import Recorded

_THIS_MODULE = "skelly.harness.rerun"
# With these, the new process would take itself for part of another trial or launch.
_NOT_INHERITED = (settings.TRIAL, "RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE")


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
    source = _snapshot_of(recorded)
    recorded.warn_before_rerun()
    project = recorded.project
    earlier = set(project.trial_ids())
    with tempfile.TemporaryDirectory(prefix="skelly-rerun-") as scratch:
        # A copy, because Python and the script both write beside the source.
        copy = Path(scratch).resolve() / "code"
        copy.mkdir()
        for name, sha256 in source.get("files", {}).items():
            _copy_file(trial.source(), copy, name, sha256)
        folder = _working_folder(recorded, source, copy)
        command = [sys.executable, "-m", _THIS_MODULE, str(trial), str(copy), *flags]
        environment = {k: v for k, v in os.environ.items() if k not in _NOT_INHERITED}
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


def _snapshot_of(recorded: Recorded) -> dict[str, Any]:
    """Return the description of the trial's source, or refuse a trial that cannot run again."""
    launch = recorded.launch
    source: dict[str, Any] = recorded.record.provenance.get("source") or {}
    refusal = f"Trial {recorded.trial.id} cannot be rerun:"
    if not launch.script and not launch.module:
        raise SkellyError(
            f"{refusal} it came from a notebook, a prompt or `python -c`, whose code is not kept. "
            "Put that code in a script and run it once.",
            kind="not_repeatable",
        )
    script = source.get("script")
    if not script and launch.module:
        return {}  # An installed package's, such as the built-in classifier.
    if script not in source.get("files", {}):
        cause = source.get("skipped", {}).get(script, "no snapshot of it was taken")
        raise SkellyError(
            f"{refusal} it has no copy of {launch.origin_text()} ({cause}). Run the script itself, "
            "with the parameters that `skelly show` lists.",
            kind="not_repeatable",
        )
    return source


def _copy_file(snapshot: Path, copy: Path, name: str, sha256: str) -> None:
    target = Path(os.path.normpath(copy / name))
    try:
        content = (snapshot / name).read_bytes() if target.is_relative_to(copy) else None
    except OSError:
        content = None
    if content is None:
        raise SkellyError(
            f"{snapshot} has no readable {name!r}. Restore the trial from a copy.", kind="damaged"
        )
    if hashlib.sha256(content).hexdigest() != sha256:
        warn(f"{snapshot / name} has been edited since the trial ran. It is run as it is now.")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)


def _working_folder(recorded: Recorded, source: dict[str, Any], copy: Path) -> Path:
    """Choose where to run, so that paths from there, and from the script, still reach the data."""
    cwd = recorded.launch.start_dir or recorded.record.provenance.get("cwd")
    folder = Path(cwd) if cwd and os.path.isdir(cwd) else Path.cwd()
    if cwd and folder != Path(cwd):
        warn(f"The trial ran in {cwd}, which is gone, so relative paths now start from {folder}.")
    if root := source.get("root"):
        if cwd and not os.path.isdir(root):
            root = folder / os.path.relpath(root, cwd)
        _link_data(Path(root), copy)
    return folder


def _link_data(original: Path, copy: Path) -> None:
    """Show the script what lies beside it, such as data, but none of today's loose modules."""
    with contextlib.suppress(OSError):  # The folder is gone, or links are not allowed.
        for entry in original.iterdir():
            twin = copy / entry.name
            if twin.is_dir():
                _link_data(entry, twin)
            elif entry.suffix != ".py" and entry.name not in (".git", "__pycache__"):
                with contextlib.suppress(FileExistsError):
                    twin.symlink_to(entry)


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
    try:
        with failures.shown_as_the_scripts():
            _rerun(Recorded(TrialDir(trial_dir)), Path(copy), list(flags))
    except SkellyError as error:
        print_error(str(error))
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _rerun(recorded: Recorded, copy: Path, flags: list[str]) -> None:
    launch, source = recorded.launch, recorded.record.provenance.get("source") or {}
    _prefer_copy(source.get("root"), copy)
    argv = list(launch.job_argv or recorded.script_argv())
    if not launch.has_flags:
        argv, flags = _fill_secrets(argv, flags)
    if launch.function:
        hand_over(rerun=Rerun(recorded, flags))
    else:
        argv += flags
        blocks.redirect(recorded)
    script = str(copy / source["script"]) if source.get("script") else ""
    names: dict[str, Any] = {}
    if module := launch.module:
        if not script and importlib.util.find_spec(module.partition(".")[0]) is None:
            raise SkellyError(
                f"The trial ran {module}, which is not installed here.", kind="not_repeatable"
            )
        # The copy's root lies higher up if it took in a neighbour, such as ../lib.
        sys.path.insert(0, str(Path(script).parents[module.count(".")] if script else copy))
        names = scripts.run_module(module, argv)
    elif launch.has_flags:
        scripts.run_script(scripts.target_of(launch, script), argv)
    else:
        names = scripts.run_whole(script, argv)
    if launch.function:
        # Still here, so the script no longer makes the call by itself.
        if Experiment.of(function := names.get(launch.function)) and callable(function):
            function()
        raise SkellyError(
            f"The script ended without calling {launch.origin_text()}.", kind="not_repeatable"
        )


def _prefer_copy(root: str | None, copy: Path) -> None:
    """Put the copy ahead of the working tree, wherever $PYTHONPATH or an install points into it."""
    if sys.path[0] == os.getcwd():  # Put there by `python -m`.
        del sys.path[0]
    inside = [Path(entry).relative_to(root) for entry in sys.path if root and _under(entry, root)]
    twins = (copy / place for place in inside)
    # A link leads back out of the copy, to a virtual environment for one.
    sys.path[:0] = [str(twin) for twin in twins if twin.is_dir() and _under(twin.resolve(), copy)]


def _under(path: str | Path, folder: str | Path) -> bool:
    return Path(path).is_relative_to(folder)


def _fill_secrets(recorded: Sequence[str], extra: Sequence[str]) -> tuple[list[str], list[str]]:
    """Put masked values back into words that the script parses; also return the unused extras."""
    words, unused = list(recorded), list(extra)
    for index, word in enumerate(recorded):
        if MASK not in word:
            continue
        before = recorded[index - 1] if index else ""
        name, equals, _ = word.partition("=")
        is_joined = bool(equals) and MASK not in name and "/" not in name
        flag = name if is_joined else before if before.startswith("-") else None
        value = _take(flag, unused)
        if value is None:
            shown = f"{flag}=VALUE" if is_joined else f"{flag} VALUE" if flag else "-- VALUE"
            raise UsageError(
                f"The script's argument {flag or word!r} held a secret, which is never recorded. "
                f"Give it again: skelly rerun TRIAL {'' if shown[0] == '-' else '-- '}{shown}",
                kind="not_repeatable",
            )
        words[index] = f"{flag}={value}" if is_joined else value
    return words, unused


def _take(flag: str | None, words: list[str]) -> str | None:
    """Remove a flag from these words and return its value; with no flag, a leading positional."""
    if flag is None:
        return words.pop(0) if words and not words[0].startswith("-") else None
    for index, word in enumerate(words):
        name, equals, value = word.partition("=")
        if canonical(name) == canonical(flag) and (equals or index + 1 < len(words)):
            del words[index]
            return value if equals else words.pop(index)
    return None


if __name__ == "__main__":
    # The script will take this module's place as `__main__`.
    sys.exit(importlib.import_module(_THIS_MODULE).main(*sys.argv[1:]))
