"""The process of one added trial: its template's script, run from a copy with another seed.

Any other trial that the script makes on the way goes to a scratch project.
"""

from __future__ import annotations

import atexit
import dataclasses
import importlib
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from skelly.base import settings
from skelly.base.messages import print_error
from skelly.base.params import flatten_params
from skelly.base.secrets import masked_params
from skelly.base.text import brief, first_few, storable
from skelly.errors import SkellyError
from skelly.folder.earlier_forms import Given
from skelly.folder.launch import Launch
from skelly.folder.project_dir import ProjectDir
from skelly.harness import failures
from skelly.harness.flags.harness_flags import is_seed
from skelly.harness.invocation import hand_over
from skelly.harness.plan import TrialPlan
from skelly.harness.replay import blocks
from skelly.harness.saved_source import script_words
from skelly.harness.settling.template import COMMAND, TrialTemplate, seeds_of
from skelly.tracking import block_launch, current, runtime
from skelly.tracking.lifecycle import Trial

_THIS_MODULE = "skelly.harness.settling.job"
ARGUMENTS = ("-m", _THIS_MODULE)


@dataclasses.dataclass(frozen=True)
class Order:
    """What the driver asks of a job.

    Attributes:
        seeds: Every seed that the trial is to record.
        task: The value of `per`, if the template has another.
        written: The template's, which only the driver's machine can tell.
        flags: For the script, which give its secrets again.
        is_check: Whether to stop where the trial would start.
    """

    like: str
    seeds: dict[str, Any]
    task: dict[str, Any]
    ignored: list[str]
    written: list[str]
    flags: list[str]
    fresh: bool
    is_check: bool = False

    def payload(self, template: TrialTemplate) -> dict[str, Any]:
        """Return this for a back end, with what it must know to run the job on another machine."""
        recorded = template.recorded
        reads = (recorded.trial.record_file, template.source.folder)
        return {
            "order": json.dumps(dataclasses.asdict(self)),
            "dataroot": storable(str(recorded.params.get("dataroot") or "")),
            "reads": [path.relative_to(recorded.project).as_posix() for path in reads],
        }


class _Job:
    def __init__(self, project: ProjectDir, trial_id: str, order: Order, scratch: Path) -> None:
        self._project, self._trial, self._order = project, project.trial(trial_id), order
        self._template = TrialTemplate(project.trial(order.like), order.ignored, order.written)
        self._recorded = self._template.recorded
        self._scratch, self._copy = scratch, scratch / "code"
        self._block: Trial | None = None
        self._seed = next(filter(is_seed, reversed(order.seeds.values())))

    def run(self) -> None:
        """Run the script, until it has made the trial."""
        template, recorded = self._template, self._recorded
        if self._trial.exists() and self._trial.read().is_done:
            return
        os.chdir(template.source.copy_to(self._copy))
        outputs = self._outputs()
        seeds = {name: value for name, value in self._order.seeds.items() if is_seed(value)}
        values = seeds | self._order.task | outputs
        argv, flags = script_words(recorded, self._order.flags, COMMAND)
        argv = template.command_line(argv, values)
        self._record_instead(values)
        if recorded.launch.has_flags:
            flags = ["--skelly-seed", str(recorded.seed), *flags]
        elif recorded.launch.function:
            recorded.launch.script_argv = template.command_line(recorded.script_argv(), values)
        runtime.original_path, runtime.block_hook = self._original_path, self._open_block
        hand_over(replan=self._replan)
        try:
            template.source.run(self._copy, argv, flags)
        except SystemExit as end:
            # Hydra catches a refusal, and exits after a last line of its own.
            if end.code and isinstance(end.__context__, SkellyError):
                raise end.__context__ from None
            raise
        if self._block is None:
            raise SkellyError("The script ended without starting the trial.", kind="not_repeatable")

    def _outputs(self) -> dict[str, str]:
        template = self._template
        within = str(self._scratch) if self._order.is_check else None
        outputs = template.own_outputs(f"seed{self._seed}-{self._trial.id[-6:]}", within)
        if self._trial.exists():
            earlier = self._trial.read().starting_params()
            outputs = {name: earlier.get(name, value) for name, value in outputs.items()}
        for folder in template.folders_to_make(outputs):
            os.makedirs(folder, exist_ok=True)
        return outputs

    def _record_instead(self, values: dict[str, Any]) -> None:
        """Have the replay take these for what the template was started with."""
        recorded = self._recorded
        recorded.params.pop("skelly_seed", None)
        started = {*recorded.params, "seed", "skelly_seed"}
        recorded.params |= {name: value for name, value in values.items() if name in started}
        recorded.checked = [name for name in recorded.checked if name not in values]

    def _original_path(self, path: str) -> str:
        root = self._template.source.root
        return path.replace(str(self._copy), root) if root else path

    def _marked(self, launch: Launch) -> Launch:
        marked = launch.updated(compare={"like": self._order.like, "fresh": self._order.fresh})
        marked.raw.pop("rerun_of", None)
        if not self._template.source.script:
            marked.take_origin(self._recorded.launch)
        return marked

    def _replan(self, plan: TrialPlan) -> TrialPlan:
        if plan.launch.rerun_of is None:
            return plan._replace(project=self._elsewhere(), resume=None, remote=None)
        self._require_same(self._changes(plan.recorded_params()))
        return plan._replace(
            launch=self._marked(plan.launch),
            name=None,
            tags=(),
            resume="auto",
            reserved_id=self._trial.id,
            remote=None,
        )

    def _elsewhere(self) -> ProjectDir:
        if self._order.is_check:  # It would have to sit through that trial.
            raise SystemExit(0)
        return ProjectDir(self._scratch / "others")

    def _open_block(self, project: object, params: Any, **options: Any) -> Trial:
        is_open = self._block is not None and current.is_open(self._block._target)
        if self._block is not None and not is_open:
            raise SystemExit(0)  # The rest of a loop's trials were not asked for.
        launch, place = self._recorded.launch, blocks.blocks_so_far() + 1
        if not is_open and not launch.function and place >= (launch.block or 0):
            # A logger, which reserves an id, starts its trial when the seed has long been used.
            if "reserved_id" in options and not any(map(self._template.can_set, self._order.seeds)):
                raise self._fixed_seed("seed")
            given = self._as_recorded(params)
            unseeded = {k: v for k, v in self._changes(given).items() if not seeds_of({k: v})}
            if launch.block or not unseeded:
                return self._added_block(params, options)
        options["resume"] = None
        return Trial(self._elsewhere(), params, **options)

    def _added_block(self, params: Any, options: dict[str, Any]) -> Trial:
        wanted = self._recorded.params
        if not any(name in self._order.seeds for name in ("seed", "skelly_seed")):
            wanted.pop("seed", None)
        params, seed = blocks.reseeded(params, options.get("seed"), wanted)
        given = self._as_recorded(params)
        if seed is not None:
            given = {"seed": seed} | given
        if "reserved_id" in options:
            params, seed = given, None
        elif given != {"seed": seed} | flatten_params(params):
            params = given
        self._require_same(self._changes(given))
        launch = self._marked(block_launch.next_block())
        self._block = Trial(
            self._project, params, seed=seed, launch=launch, reserved_id=self._trial.id
        )
        return self._block

    def _as_recorded(self, params: object) -> dict[str, Any]:
        """A path that the script works out from its own place leads into the copy."""
        flat = flatten_params(params).items()
        return {k: self._original_path(v) if isinstance(v, str) else v for k, v in flat}

    def _changes(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return the values that are not as wanted, and the output folders that are not new."""
        given = Given(masked_params(flatten_params(params)), params)
        wanted = given.restate(self._recorded.params).params
        changed = blocks.changed_params(given.masked, wanted)
        folders = self._template.folders().items()
        reused = {name: old for name, old in folders if given.masked.get(name) == old}
        return {k: v for k, v in changed.items() if not self._template.is_free(k)} | reused

    def _require_same(self, changes: dict[str, Any]) -> None:
        for name, value in changes.items():
            if name in self._template.folders():
                raise self._template.in_use(name, value)
        if seeds := seeds_of(changes):
            raise self._fixed_seed(next(iter(seeds)))
        if changes:
            old = self._recorded.params
            texts = [f"{k}={brief(v)} in place of {brief(old.get(k))}" for k, v in changes.items()]
            raise SkellyError(
                f"The saved script now starts its trial with {first_few(texts)}. Restore the file "
                "or variable that it reads this from, or add "
                f"--ignore {','.join(changes)} if that makes no difference.",
                kind="changed",
            )
        if self._order.is_check:
            raise SystemExit(0)

    def _fixed_seed(self, name: str) -> SkellyError:
        return SkellyError(
            f"The script chooses its own {name}, and takes no --{name} flag that changes it. Add "
            "that flag, or leave the seeding to skelly.trial(seed=...), and run each side once "
            "more.",
            kind="not_repeatable",
        )


def main() -> int:
    """Run the job that the environment describes, and return the exit status."""
    job = json.loads(os.environ.pop(settings.SWEEP_JOB))
    # Without a copy, its code would be unknown.
    for name in (*settings.NOT_INHERITED, settings.SNAPSHOT):
        os.environ.pop(name, None)
    if sys.path[0] == os.getcwd():  # Put there by `python -m`.
        del sys.path[0]
    scratch = Path(tempfile.mkdtemp(prefix="skelly-compare-")).resolve()
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)  # After a trial that ends at exit.
    order = Order(**json.loads(job["payload"]["order"]))
    try:
        with failures.shown_as_the_scripts():
            _Job(ProjectDir(job["project"]), job["trial_id"], order, scratch).run()
    except SkellyError as error:
        print_error(" ".join(str(error).splitlines()))  # The driver shows the last line.
        return 1
    return 0


if __name__ == "__main__":
    # The script will take this module's place as `__main__`.
    sys.exit(importlib.import_module(_THIS_MODULE).main())
