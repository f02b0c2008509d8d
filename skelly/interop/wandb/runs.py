"""`Run`, which `wandb.init` returns."""

from __future__ import annotations

import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from types import TracebackType
from typing import Any, NamedTuple

from skelly.base.messages import only_warning, warn
from skelly.base.text import brief
from skelly.base.values import iteration_number
from skelly.errors import SkellyError
from skelly.folder import notes
from skelly.folder.journal import Journal
from skelly.folder.labels import label, relabel
from skelly.folder.trial_dir import TrialDir
from skelly.interop.wandb import naming
from skelly.interop.wandb.axes import Axes
from skelly.interop.wandb.calls import RunCalls
from skelly.interop.wandb.errors import UsageError
from skelly.interop.wandb.recording.configs import Config, is_same, record_config, restored_from
from skelly.interop.wandb.recording.history import History
from skelly.interop.wandb.recording.opening import Opened, guest_of
from skelly.interop.wandb.recording.resuming import EarlierRows
from skelly.interop.wandb.recording.summaries import Summary
from skelly.interop.wandb.run_settings import Settings
from skelly.interop.wandb.unknown import Unknown, is_probe, needing_servers
from skelly.tracking import ranks, runtime

_FROM_A_TRIAL = "Load the file from its trial: skelly.Project('proj').best().checkpoint, for one."
_CTRL_C = 255  # The exit code by which W&B's users say so.

# The runs that are open in this process, oldest first.
active: list[Run] = []


class Metric(NamedTuple):
    """What `define_metric` returns, and takes as a `step_metric`."""

    name: str
    step_metric: str | None = None


class Run(RunCalls):
    """One W&B run, written as a trial. A disabled run keeps its config and summary in memory."""

    entity: str
    # There is no page to link to, as when W&B is offline.
    url = project_url = sweep_url = sweep_id = None
    offline = False

    use_artifact = staticmethod(needing_servers("use_artifact", _FROM_A_TRIAL))
    use_model = staticmethod(needing_servers("use_model", _FROM_A_TRIAL))
    restore = staticmethod(needing_servers("restore", _FROM_A_TRIAL))

    def __init__(
        self,
        settings: Settings,
        opened: Opened,
        config: Mapping[str, Any],
        on_end: Callable[[Run], None] | None = None,
    ) -> None:
        self.settings = self._settings = Settings(**vars(settings))
        self.settings.update(run_id=opened.id, mode=settings.mode or "online")
        self.id, self.start_time, self.disabled = opened.id, time.time(), opened.recorder is None
        self.project, self.entity = settings.project or "uncategorized", settings.entity or ""
        self.group, self.job_type = settings.run_group or "", settings.run_job_type or ""
        self._name: str | None = settings.run_name
        self._notes: str | None = None
        self._tags = tuple(naming.tags_of(tags=settings.run_tags))
        self._recorder, self._link, self._prefix = opened.recorder, opened.link, opened.prefix
        self._on_end, self._pid, self._is_finished = on_end, os.getpid(), False
        self._started_in = self._pid
        self._attach_id = str(opened.recorder.trial) if opened.recorder else None
        self._axes = Axes()
        self._history: History | None = None
        self.resumed = opened.has_earlier_rows and settings.resume not in (None, "never")
        restored = self._begin(opened) if opened.recorder else {}
        may_change = bool(settings.allow_val_change)
        self.config = Config(config, restored, self._record_config, may_change)
        self._summary = Summary(self._history)
        if opened.has_earlier_rows:
            self._summary._take_over()
        self.starting_step = self.step
        active.append(self)

    def _begin(self, opened: Opened) -> dict[str, Any]:
        """Take up what the trial knows of the run, and return its config."""
        recorder = opened.recorder
        assert recorder is not None
        record, earlier = recorder.trial.read(), None
        for name, *definition in record.wandb.get("metrics", ()):
            self._axes.define(name, *definition)
        if opened.has_earlier_rows:
            earlier = EarlierRows(recorder, self._axes)
            self._axes.reached |= earlier.reached
        self._history = History(recorder, self._axes, opened.prefix, earlier)
        if earlier is None:
            has_past = recorder.journal != Journal(1) or record.fork is not None
            self._history.counts_on = has_past and not opened.prefix
        elif not self.resumed:  # A sweep has started the script again.
            self._history.step = 0
        elif self._link is not None:
            self._tags = tuple(naming.own_tags(record.tags))
        self._name = self._name or record.name
        recorder.last_words.append(self._wind_up)
        return restored_from(record) if self.resumed or self._link is None else {}

    def _start(self, entries: Mapping[str, Any]) -> None:
        """Record what `init` was given, and see to the run's end where `atexit` is not called."""
        self.notes = self.settings.run_notes
        self._record_config(entries)
        if self._link is not None and ranks.parent_process() is not None:
            from multiprocessing.util import Finalize

            Finalize(None, lambda: self._end(_end_of_child()), exitpriority=0)

    @property
    def _is_of_this_process(self) -> bool:
        return self._started_in == os.getpid()

    def _differs_from(self, asked: Settings, entries: Mapping[str, Any]) -> bool:
        """Say whether a further call of `init` plainly asks for another run."""
        is_renamed = self._name and asked.run_name not in (None, self._name)
        return bool(is_renamed or asked.run_id not in (None, self.id)) or any(
            key in self.config and not is_same(self.config[key], value)
            for key, value in entries.items()
        )

    def log(
        self,
        data: Mapping[str, Any],
        step: int | None = None,
        commit: bool | None = None,
        sync: bool | None = None,
    ) -> None:
        """Add values to the row of the present step, or of `step`. They then survive a kill.

        Args:
            commit: Whether this ends the row. By default it does, unless `step` is given.
        """
        if type(data) is not dict and not isinstance(data, Mapping):
            raise UsageError(f"wandb.log takes a dict, as in {{'loss': 0.5}}, not {brief(data)}.")
        if step is not None and type(step) is not int:
            step = _whole_step(step)
        if self._is_finished:
            raise UsageError(
                f"The run {self.id} has finished. To log more, call wandb.init(id={self.id!r}, "
                "resume='must').",
                kind="outside_trial",
            )
        if self._history is None:
            self._summary.update(data)
        elif self._pid == os.getpid():
            self._history.log(data, step, commit)
            if self._models is not None:
                self._models.hear(data, self._history.step)
        else:
            self._after_fork().log(data, step, commit)

    def _after_fork(self) -> History:
        """The parent keeps its open row, and a thread of its own may have held the lock."""
        assert self._history is not None
        step = self._history.step
        self._history = History(self._history.recorder, self._axes, self._prefix)
        self._history.step, self._pid, self._link = step, os.getpid(), None
        self._summary = Summary(self._history)
        return self._history

    def _log_at(self, values: Mapping[str, Any], iteration: int) -> None:
        """Log a row at an iteration, whatever W&B's step is."""
        if self._history is not None and not self._is_finished:
            history = self._history if self._pid == os.getpid() else self._after_fork()
            history.log_at(values, iteration)

    def define_metric(
        self,
        name: str,
        step_metric: str | Metric | None = None,
        step_sync: bool | None = None,
        hidden: bool | None = None,
        summary: str | None = None,
        goal: str | None = None,
        overwrite: bool | None = None,
        **others: Any,
    ) -> Metric:
        """Say which metric gives another its iteration, and by `summary` which way is better.

        Args:
            name: A metric, or the start of several names and then `*`.
        """
        step_name = step_metric.name if isinstance(step_metric, Metric) else step_metric
        if not isinstance(name, str) or not name or "*" in name[:-1]:
            raise UsageError(f"define_metric takes a name, which may end in *, not {brief(name)}.")
        if not isinstance(step_name, str | None) or not isinstance(summary, str | None):
            raise UsageError(f"The step_metric and the summary of {name!r} must be text.")
        before = dict(self._axes.definitions)
        stored_step = step_name and naming.metric_name(step_name)
        with self._history.lock if self._history else only_warning():
            self._axes.define(
                naming.metric_name(name), stored_step, summary, goal, overwrite=bool(overwrite)
            )
            if self._history and self._recorder and self._axes.definitions != before:
                self._history.redefine()
                self._store(metrics=[[key, *said] for key, said in self._axes.definitions.items()])
        return Metric(name, step_name)

    @property
    def step(self) -> int:
        """W&B's step: that of the row which is open, or else of the next."""
        return self._history.step if self._history else 0

    _step = step

    @property
    def summary(self) -> Summary:
        """Each metric's last value, and those set by hand."""
        return self._summary

    @summary.setter
    def summary(self, values: Mapping[str, Any]) -> None:
        self._summary.update(values)

    @property
    def name(self) -> str:
        """The trial's name, or for want of one, the run's id."""
        return self._name or self.id

    @name.setter
    def name(self, name: str) -> None:
        self._name = name
        self._relabel(name=label(name or ""))

    @property
    def tags(self) -> tuple[str, ...]:
        """The run's own tags."""
        return self._tags

    @tags.setter
    def tags(self, tags: Iterable[str]) -> None:
        before, self._tags = self._tags, tuple(naming.tags_of(tags=tags))
        gone = [label(tag) for tag in before if tag not in self._tags]
        self._relabel(add=map(label, self._tags), remove=gone)

    @property
    def notes(self) -> str | None:
        """The run's notes. Each text that it is given becomes a note of the trial."""
        return self._notes

    @notes.setter
    def notes(self, text: str | None) -> None:
        self._notes = text
        if text and (trial := self._own_trial()) is not None:
            with only_warning():
                checked = notes.checked_text(text)
                if checked not in (note.text for note in notes.read_notes(trial)):
                    notes.add_note(trial, checked)

    @property
    def path(self) -> str:
        """The entity, the project and the id, joined by `/`."""
        return "/".join(filter(None, (self.entity, self.project, self.id)))

    def project_name(self) -> str:
        """Return W&B's project."""
        return str(self.project)

    def get_url(self) -> None:
        """Return None, as W&B does when it is offline."""

    get_project_url = get_sweep_url = get_url

    def mark_preempting(self) -> None:
        """Do nothing. The signal that stops the job marks its trial as interrupted."""

    def _label(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing. Libraries call it to tell W&B that they are in use."""

    def _own_trial(self) -> TrialDir | None:
        return self._recorder.trial if self._recorder and not self._prefix else None

    def _relabel(self, **changes: Any) -> None:
        if (trial := self._own_trial()) is not None:
            with only_warning(), trial.updating() as record:
                relabel(record, **changes)

    def _store(self, **keys: Any) -> None:
        if (trial := self._own_trial()) is not None:
            with only_warning(), trial.updating() as record:
                record.wandb = {**record.wandb, **keys}

    def _record_config(self, entries: Mapping[str, Any]) -> None:
        if self._recorder is not None and not self._prefix:
            with only_warning():
                record_config(self._recorder, entries)

    def finish(self, exit_code: int | None = None, quiet: bool | None = None) -> None:
        """End the run, as failed if `exit_code` is not 0. A joined trial is left to its owner."""
        error = KeyboardInterrupt() if exit_code == _CTRL_C else SystemExit(exit_code)
        self._end(None if exit_code is None else error)

    join = finish

    def __enter__(self) -> Run:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        frames: TracebackType | None,
    ) -> None:
        self._end(error or SystemExit(0))

    def _end(self, error: BaseException | None) -> None:
        """With no error, one that is passing through the caller decides."""
        recorder, link = self._recorder, self._link
        if recorder is not None and self._wind_up in recorder.last_words:
            recorder.last_words.remove(self._wind_up)
        self._wind_up()
        if link is not None and self._pid == os.getpid():
            self._link = None
            link.finish() if error is None else link.end(error)
        elif recorder is not None and recorder.journal.writer:
            recorder.leave()

    def _wind_up(self) -> None:
        """Write what is left. The trial calls this too, however it ends."""
        if self._is_finished:
            return
        if (history := self._history) is not None and self._pid == os.getpid():
            history.finish()
            self._summary._finish()
            if not history.recorder.journal.writer:
                self._store(ended=[history.recorder.journal.attempt, history.step])
            self._finish_files()
        self._is_finished, self._recorder = True, None
        if self in active:
            active.remove(self)
        if self._on_end is not None:
            self._on_end(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or is_probe():
            raise AttributeError(f"'Run' object has no attribute {name!r}")
        return Unknown(f"run.{name}")

    def __copy__(self) -> Run:
        return self

    def __deepcopy__(self, memo: object) -> Run:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        config = {key: value for key, value in self.config.items() if _can_pickle(value)}
        said = {name: getattr(self.settings, name) for name in ("project", "entity")}
        said |= {"run_group": self.group, "run_job_type": self.job_type, "run_tags": self.tags}
        place = None if self._is_finished else self._attach_id
        return attached, (place, self.id, said, config, self.step)

    def __repr__(self) -> str:
        return f"<wandb run {self.id} in {self._attach_id or 'no trial'}>"


def attached(
    place: str | None,
    run_id: str | None = None,
    said: Mapping[str, Any] | None = None,
    config: Mapping[str, Any] | None = None,
    step: int | None = None,
) -> Run:
    """Return the run that has a trial: this process's own, or else a guest that writes to it."""
    for run in active:
        if run._attach_id == place and run_id in (None, run.id):
            return run
    trial, recorder = TrialDir(place or ""), None
    if place is not None and trial.exists():
        record = trial.read()
        run_id, said = run_id or record.wandb.get("id"), said or record.wandb
        recorder = guest_of(trial, record.latest.number)
    settings = Settings(**(said or {}))
    run = Run(settings, Opened(recorder, run_id or ""), config or {})
    if recorder is None:
        run._wind_up()
        run._is_finished = False
        if place is not None:
            warn(f"The W&B run {run_id} has no trial at {place}, so what it logs is not recorded.")
    elif run._history is not None and step is not None:
        run._history.step, run._history.counts_on = step, False
    return run


def _end_of_child() -> BaseException:
    """Return what a child of `multiprocessing` ends by. Newer Pythons leave only its exit code."""
    frames = {frame.f_code.co_name: frame for frame, _ in traceback.walk_stack(sys._getframe())}
    if "_bootstrap" in frames:
        return sys.exc_info()[1] or SystemExit(0)
    launcher = frames.get("_launch") or frames.get("main")
    return SystemExit(launcher.f_locals.get("code") if launcher else runtime.exit_status)


def _can_pickle(value: object) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def _whole_step(step: object) -> int:
    try:
        return iteration_number(step)
    except SkellyError:
        raise UsageError(
            f"wandb.log takes a whole number as its step, not {brief(step)}. To count by a "
            "fraction, log it as a value and name it in define_metric."
        ) from None
