"""One trial with everything about it decided, and running it: where harness flags take effect."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

from skelly.base.messages import say, warn
from skelly.base.text import printable
from skelly.errors import SkellyError
from skelly.folder.earlier_forms import Given
from skelly.folder.launch import Launch
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.harness.flags.harness_flags import DEFAULT_SEED, is_seed
from skelly.harness.replay.recorded import Recorded
from skelly.harness.replay.value_types import describe
from skelly.tracking import resuming
from skelly.tracking.lifecycle import Trial

if TYPE_CHECKING:
    from skelly.tracking.forking import ForkPoint


class TrialPlan(NamedTuple):
    """A call and how to record it. Making a plan runs nothing and writes nothing."""

    call: Callable[[], Any]
    params: dict[str, Any]
    seed: int
    project: ProjectDir
    launch: Launch
    name: str | None = None
    tags: Sequence[str] = ()
    resume: Recorded | Literal["auto"] | None = None
    allow_changes: bool = False
    profile: Literal["cprofile", "torch"] | None = None
    remote: str | None = None
    reserved_id: str | None = None
    fresh_code: bool = False
    fork: ForkPoint | None = None

    def recorded_params(self) -> dict[str, Any]:
        """Return the parameters with the seed among them."""
        params = {**self.params}
        recorded = params.setdefault("seed", self.seed)
        if not is_seed(recorded) or recorded != self.seed:
            params["skelly_seed"] = self.seed
        return params

    def refuse_changes(self, remedy: str) -> None:
        """Raise if this resumes a trial with other parameters, and nobody asked for that."""
        if isinstance(self.resume, Recorded) and not self.allow_changes:
            changed = resuming.changes(self.resume.record, Given.of(self.recorded_params()))
            resuming.refuse_changes(self.resume.trial.id, changed, remedy)

    def trial(self) -> Trial:
        """Return the trial, not yet started."""
        resume = self.resume.trial if isinstance(self.resume, Recorded) else self.resume
        return Trial(
            self.project,
            self.recorded_params(),
            name=self.name,
            tags=self.tags,
            seed=self.seed,
            resume=None if self.reserved_id else resume,
            reserved_id=self.reserved_id,
            allow_changes=self.allow_changes,
            fresh_code=self.fresh_code,
            fork=self.fork,
            launch=self.full_launch(),
        )

    def full_launch(self) -> Launch:
        """Return the launch, with the types that the parameters lose when they are stored."""
        types = {name: kind for name, value in self.params.items() if (kind := describe(value))}
        return self.launch.updated(types=types) if types else self.launch


def choose_seed(given: int | None, own: Any) -> int:
    """Return the harness's seed if given, else the script's own if it is one, else the default."""
    if given is not None:
        return given
    return int(own) if is_seed(own) else DEFAULT_SEED


def run_in(trial: Trial, plan: TrialPlan) -> Any:
    """Make the call inside the trial, saying where that is as it starts and as it ends."""
    place = None
    try:
        with _pushing(trial, plan.remote), trial:
            if plan.resume == "auto" and trial.already_completed:
                if trial.is_owner:
                    say(f"nothing to do: {_short_path(trial.dir)} has completed this work")
                return None
            if trial.is_owner:
                place = TrialDir(trial.dir)
                shown = _short_path(trial.dir)
                say(_beginning(place, plan, shown))
            if plan.profile is None or place is None:
                return plan.call()
            from skelly.base.profiling import profile

            with profile(plan.profile, place.profile(plan.profile)):
                return plan.call()
    finally:
        if place is not None:
            say(f"{_status(place)} {shown}")


def run_and_exit(plan: TrialPlan) -> NoReturn:
    """Run the one trial that this process was started for, and skip the rest of the script."""
    run_in(plan.trial(), plan)
    raise SystemExit(0)


def _pushing(trial: Trial, url: str | None) -> contextlib.AbstractContextManager[object]:
    if url is None or not trial.is_owner:
        return contextlib.nullcontext()
    from skelly.remote.pushing import check_remote, pushing

    def trial_ids() -> list[str]:
        try:
            return [trial.id] if trial.is_owner else []  # It may have joined a process group.
        except SkellyError:  # It has not started yet, or could not.
            return []

    check_remote(url)
    return pushing(trial.project_dir, url, trial_ids=trial_ids)


def _beginning(trial: TrialDir, plan: TrialPlan, place: str) -> str:
    """Note a resumed attempt's flags, which later resumes read again; return what to say of it."""
    if plan.resume is None or (attempt := trial.read().latest).number == 1:
        return f"started {place}" + (f", a fork of {plan.fork}" if plan.fork else "")
    try:
        with trial.updating() as record:
            record.latest.launch = plan.full_launch().replayed_part().masked().encoded()
    except OSError as error:
        warn(f"Cannot record this attempt's flags in {trial}: {error.strerror}.")
    changed = printable(", ".join(attempt.changed_params))
    return f"resumed {place}, attempt {attempt.number}{changed and f', with new {changed}'}"


def _status(trial: TrialDir) -> str:
    try:
        status = trial.read().status
    except (SkellyError, OSError):
        return "ended"
    return "ended" if status == "running" else status  # The end could not be recorded.


def _short_path(path: Path) -> str:
    here = os.getcwd()
    return printable(str(path.relative_to(here) if path.is_relative_to(here) else path))
