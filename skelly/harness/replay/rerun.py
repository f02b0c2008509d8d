"""Running a trial's source snapshot again, in a process of its own, as a new trial."""

from __future__ import annotations

import contextlib
import hashlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skelly.errors import SkellyError, warn
from skelly.folder.names import SOURCE, TRIALS
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import UnreadableTrial
from skelly.folder.trial_dir import TrialDir
from skelly.harness.replay import blocks
from skelly.harness.replay.recorded import Recorded, origin_text

# With these, the new process would take itself for part of another trial or launch.
_NOT_INHERITED = ("SKELLY_TRIAL", "RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE")


class Outcome(NamedTuple):
    """The new trial, if the script got as far as starting it, and the process's exit status.

    Attributes:
        others: The trials of the script's other blocks, which the new one does not refer to.
    """

    trial_dir: Path | None
    exit_status: int
    others: Sequence[Path] = ()


def run_again(trial_dir: Path, flags: Sequence[str] = ()) -> Outcome:
    """Run a trial again in its project, with any `flags` laid over its parameters."""
    recorded = Recorded(trial_dir)
    source = _snapshot_of(recorded)
    recorded.warn_before_rerun()
    project = trial_dir.parents[1]
    earlier = set(ProjectDir(project).trial_ids())
    with tempfile.TemporaryDirectory(prefix="skelly-rerun-") as scratch:
        # A copy, because Python and the script both write beside the source.
        copy = Path(scratch).resolve() / "source"
        copy.mkdir()
        for name in source.get("files", {}):
            _copy_file(trial_dir / SOURCE, copy, name, source["files"][name])
        folder = _working_folder(recorded, source, copy)
        module = "skelly.harness.replay.rerun_process"
        command = [sys.executable, "-m", module, str(trial_dir), str(copy), *flags]
        environment = {k: v for k, v in os.environ.items() if k not in _NOT_INHERITED}
        with subprocess.Popen(command, cwd=folder, env=environment) as child:
            _wait(child)
    new = [
        project / TRIALS / each for each in ProjectDir(project).trial_ids() if each not in earlier
    ]
    made = [each for each in new if _adopt(each, recorded, child.pid, copy)]
    found = [blocks.Block.read(each, recorded) for each in made]
    if not found or (child.returncode and blocks.stop_short(found)):
        return Outcome(None, child.returncode, made)
    if "function" in recorded.launch:
        alike = (each.dir for each in found if not each.changed)
        return Outcome(next(alike, made[-1]), child.returncode)
    chosen = blocks.closest(found).dir
    params = str(TrialDir(chosen).read().params)
    others = [each for each in made if each != chosen and each.name not in params]
    return Outcome(chosen, child.returncode, others)


def _snapshot_of(recorded: Recorded) -> dict[str, Any]:
    """Return the description of the trial's source, or refuse a trial that cannot run again."""
    launch = recorded.launch
    source: dict[str, Any] = recorded.record.provenance.get("source") or {}
    refusal = f"Trial {recorded.dir.name} cannot be rerun:"
    if not launch.get("script") and not launch.get("module"):
        raise SkellyError(
            f"{refusal} it came from a notebook, a prompt or `python -c`, whose code is not kept. "
            "Put that code in a script and run it once."
        )
    script = source.get("script")
    if not script and launch.get("module"):
        return {}  # An installed package's, such as the built-in classifier.
    if script not in source.get("files", {}):
        cause = source.get("skipped", {}).get(script, "no snapshot of it was taken")
        raise SkellyError(
            f"{refusal} it has no copy of {origin_text(launch)} ({cause}). Run the script itself, "
            "with the parameters that `skelly show` lists."
        )
    return source


def _copy_file(snapshot: Path, copy: Path, name: str, sha256: str) -> None:
    target = Path(os.path.normpath(copy / name))
    try:
        content = (snapshot / name).read_bytes() if target.is_relative_to(copy) else None
    except OSError:
        content = None
    if content is None:
        raise SkellyError(f"{snapshot} has no readable {name!r}. Restore the trial from a copy.")
    if hashlib.sha256(content).hexdigest() != sha256:
        warn(f"{snapshot / name} has been edited since the trial ran. It is run as it is now.")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)


def _working_folder(recorded: Recorded, source: dict[str, Any], copy: Path) -> Path:
    """Choose where to run, so that paths from there, and from the script, still reach the data."""
    cwd = recorded.launch.get("start_dir") or recorded.record.provenance.get("cwd")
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


def _adopt(trial_dir: Path, recorded: Recorded, pid: int, copy: Path) -> bool:
    """If the child made this trial, point its record at the script rather than at the copy."""
    try:
        process = TrialDir(trial_dir).read().attempts[0].process
    except UnreadableTrial:
        return False
    if process is None or process["pid"] != pid:
        return False
    with TrialDir(trial_dir).updating() as record:
        launch = record.launch.raw
        launch |= {key: recorded.launch.get(key) for key in ("script", "module") if key in launch}
        launch["rerun_of"] = recorded.dir.name
        old, new = (each.provenance.get("source") for each in (recorded.record, record))
        if old and new and Path(new["root"]).is_relative_to(copy):
            new["root"] = str(old["root"] / Path(new["root"]).relative_to(copy))
    return True
