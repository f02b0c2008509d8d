"""The process that `skelly rerun` starts: python -m THIS TRIAL_DIR SOURCE_COPY [FLAGS]..."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from skelly.errors import SkellyError, UsageError, print_error
from skelly.harness import failures, scripts
from skelly.harness.decorator import Experiment
from skelly.harness.flags.script_flags import fill_secrets
from skelly.harness.replay import blocks, rerunning
from skelly.harness.replay.recorded import Recorded, origin_text


def main(trial_dir: str, copy: str, *flags: str) -> int:
    """Run a trial again from a copy of its source, and return the exit status."""
    try:
        with failures.shown_as_the_scripts():
            _rerun(Recorded(Path(trial_dir)), Path(copy), list(flags))
    except SkellyError as error:
        print_error(str(error))
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _rerun(recorded: Recorded, copy: Path, flags: list[str]) -> None:
    launch, source = recorded.launch, recorded.record.provenance.get("source") or {}
    _prefer_copy(source.get("root"), copy)
    argv = list(launch.get("job_argv") or recorded.script_argv())
    has_harness = launch.get("style") in ("argparse", "decorator")
    if not has_harness:
        argv, flags = fill_secrets(argv, flags)
    if "function" in launch:
        rerunning.expect(rerunning.Rerun(recorded, flags))
    else:
        argv += flags
        blocks.redirect(recorded)
    script = str(copy / source["script"]) if source.get("script") else ""
    names: dict[str, Any] = {}
    if module := launch.get("module"):
        if not script and importlib.util.find_spec(module.partition(".")[0]) is None:
            raise SkellyError(f"The trial ran {module}, which is not installed here.")
        # The copy's root lies higher up if it took in a neighbour, such as ../lib.
        sys.path.insert(0, str(Path(script).parents[module.count(".")] if script else copy))
        names = scripts.run_module(module, argv)
    elif has_harness:
        scripts.run_script(scripts.target_of(launch, script), argv)
    else:
        names = scripts.run_whole(script, argv)
    if "function" in launch:
        # Still here, so the script no longer makes the call by itself.
        if Experiment.of(function := names.get(launch["function"])) and callable(function):
            function()
        raise SkellyError(f"The script ended without calling {origin_text(launch)}.")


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


if __name__ == "__main__":
    # The script will take this module's place as `__main__`.
    from skelly.harness.replay import rerun_process

    sys.exit(rerun_process.main(*sys.argv[1:]))
