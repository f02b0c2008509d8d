"""What the sessions of a W&B run logged, as one trial's rows, and all else that they say of it."""

from __future__ import annotations

import copy
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from skelly.folder.record import Status
from skelly.importers.runs import SourceMedia, SourceRow, SourceRun
from skelly.importers.tools.wandb.code import with_code
from skelly.importers.tools.wandb.media import RunMedia, media_row
from skelly.importers.tools.wandb.messages import seconds
from skelly.importers.tools.wandb.namesakes import changed
from skelly.importers.tools.wandb.session import Session
from skelly.interop.wandb import naming
from skelly.interop.wandb.axes import Axes, iteration_of
from skelly.interop.wandb.rewinding import Curves, Rewind

_GOALS = {1: "minimize", 2: "maximize"}
_STDERR = 0
_CTRL_C = 255
_TRACEBACK = "Traceback (most recent call last):"
_TRACEBACK_PIECES = 500
_PLAIN = frozenset({float, int, bool, str})

# An iteration, a Unix time, and values as W&B stored them.
_Logged = tuple[int, float | None, dict[str, Any]]


def rows(sessions: Sequence[Session], run: SourceRun) -> Iterator[SourceRow | SourceMedia]:
    """Yield the rows of a run's sessions, oldest first, and then fill in the rest of `run`."""
    reading, after, time = _Reading(), 0, None
    for iteration, time, values in _lasting(sessions, reading):
        if _PLAIN.issuperset(map(type, values.values())):
            after = iteration + 1
            yield iteration, time, values
            continue
        for row in stored_rows(iteration, time, values, reading.media):
            after = after if isinstance(row, SourceMedia) else iteration + 1
            yield row
    yield from stored_rows(after, time, reading.summary_row(), reading.media)
    reading.describe(run)


def _lasting(sessions: Sequence[Session], reading: _Reading) -> Iterator[_Logged]:
    """Yield the rows that no later session went back on."""
    rewinds = _rewinds(sessions)
    superseded_until = 0  # The number of the session that went back to an earlier row.
    for number, session in enumerate(sessions):
        ahead = [rewind for rewind in rewinds if rewind.session > number]
        for iteration, time, values in reading.logged(session):
            if ahead and number >= superseded_until:
                axes = reading.axes.step_metrics_of(values).values()
                met = [x for x in ahead if x.step_metric in axes and x.to.iteration <= iteration]
                if met and all(x.to.iteration == iteration for x in met):
                    # W&B makes one row of a step's values, and does not keep their order.
                    spared = {k: v for k, v in values.items() if all(x.to.spared([k]) for x in met)}
                    yield from [(iteration, time, spared)] if spared else ()
                superseded_until = max((rewind.session for rewind in met), default=0)
            if number < superseded_until:
                reading.left_out["rows that a resumed run went back on"] += 1
            else:
                yield iteration, time, values


def stored_rows(
    iteration: int, time: float | None, values: dict[str, Any], media: RunMedia
) -> Iterator[SourceRow | SourceMedia]:
    """Yield the row of numbers and text, and then one for each name's media."""
    stored = {k: x if type(x) in _PLAIN else media.stored(k, x) for k, x in values.items()}
    if plain := {name: value for name, value in stored.items() if type(value) in _PLAIN}:
        yield iteration, time, plain
    for name, value in stored.items():
        if value is not None and name not in plain:
            yield media_row(iteration, time, name, value)


class _Rewind(NamedTuple):
    """A session went back to an iteration, as a step metric or else W&B's own step counts them."""

    session: int
    step_metric: str | None
    to: Rewind


def _rewinds(sessions: Sequence[Session]) -> list[_Rewind]:
    """Find the sessions that went back. Processes that ran side by side did not."""
    reading, rewinds = _Reading(), []
    curves = Curves(reading.axes)
    latest: dict[str, int] = {}
    wandering: set[str] = set()  # Their steps go back within a session, and so say nothing.
    for number, session in enumerate(sessions if len(sessions) > 1 else ()):
        is_after = reading.logged_until <= session.started_at
        earlier, found = copy.deepcopy(curves, {id(reading.axes): reading.axes}), None
        latest.clear()
        for iteration, _, values in reading.logged(session):
            found = found or earlier.hear(values, iteration)
            curves.see(iteration, values)
            wandering.update(x for x in values if iteration < latest.get(x, iteration))
            latest.update(dict.fromkeys(values, iteration))
        if found and is_after and found.name not in wandering:
            rewinds.append(_Rewind(number, reading.axes.definition(found.name).step_metric, found))
    return rewinds


class _Reading:
    """One pass over a run's sessions.

    Attributes:
        last: The last value of each name.
        logged_until: The time of the latest row.
    """

    def __init__(self) -> None:
        self.axes = Axes()
        self.last: dict[str, Any] = {}
        self.logged_until = 0.0
        self.left_out = Counter[str]()
        self.media = RunMedia(self.left_out)
        self._config: dict[str, Any] = {}
        self._changed: dict[str, None] = {}  # The settings that a later session gave other values.
        self._summary: dict[str, Any] = {}
        self._runs: list[Any] = []  # Each session's last record of the run.
        self._provenance: dict[str, Any] = {}
        self._next_step = 0
        self._latest = 0.0
        self.ending = _Ending()

    def logged(self, session: Session) -> Iterator[_Logged]:
        """Yield a session's rows, and take in its other records."""
        self.media.enter(session.folder, session)
        self.ending = ending = _Ending()
        self._runs.append(session.run)
        about, config = session.folder.metadata(), copy.deepcopy(self._config)
        # Offline, W&B counts from 0 again in a resumed run, unless the script gives the steps.
        shift = self._next_step if self.logged_until <= session.started_at else 0
        is_first, has_boards = True, False
        for kind, record in session.records():
            if kind == "history":
                row = session.row(record)
                if (
                    type(step := row.get("_step")) is not int
                ):  # Shared runs are counted by W&B's site.
                    step = self._next_step - shift
                shift, is_first = 0 if is_first and step else shift, False
                yield from self._placed(row, step + shift, has_boards)
            elif kind == "summary":
                session.apply(record, self._summary)
            elif kind in ("config", "run"):
                session.apply(record.config if kind == "run" else record, self._config)
                self._runs[-1] = record if kind == "run" else self._runs[-1]
            elif kind == "metric":
                self._define(record)
            elif kind == "telemetry":
                shift = 0 if record.features.gives_steps else shift
            elif kind == "tensorboard":
                has_boards = True
            elif kind == "environment":
                about |= {field.name: value for field, value in record.ListFields()}
            elif kind == "artifact" and record.type == "run_table":
                self.media.see_artifact(record)
            elif kind == "files":
                for file in record.files:
                    self.media.see_file(file.path)
            elif kind in ("artifact", "alert"):
                self.left_out[f"{kind}s"] += 1
            else:
                ending.see(kind, record)
        self._changed |= dict.fromkeys(changed(config, self._config))
        self._close(session, about)

    def _placed(self, row: dict[str, Any], step: int, has_boards: bool) -> list[_Logged]:
        time: Any = row.get("_timestamp")
        if type(time) not in (int, float) or not 0 < time < 2**35:
            time = None
        elif time > self.logged_until:
            self.logged_until = time
        self._next_step = step + 1
        values = dict(naming.flat_items(row))
        if self.axes.reached:
            self._drop_copies(values)
        self.last.update(values)
        for key in self._summary.keys() & row.keys():
            _forget(self._summary, key, row[key])
        if has_boards:
            steps = (x for name, x in values.items() if name.rpartition("/")[2] == "global_step")
            step = next((x for x in map(iteration_of, steps) if x is not None), step)
        return [(iteration, time, part) for iteration, part in self.axes.rows(step, values)]

    def _drop_copies(self, values: dict[str, Any]) -> None:
        """W&B repeats a step metric beside any name that its pattern fits, even in vain."""
        axes = self.axes
        for pattern, (step, _, _) in axes.definitions.items():
            if step and step in values and values[step] == self.last.get(step):
                others = [name for name in values if not axes.is_step_metric(name)]
                is_used = any(axes.definition(name).step_metric == step for name in others)
                if not is_used and any(fnmatchcase(name, pattern) for name in others):
                    del values[step]

    def _define(self, metric: Any) -> None:
        if not metric.is_from_glob:
            self.axes.define(
                naming.metric_name(metric.name or metric.glob),
                naming.metric_name(metric.step_metric) or None,
                [field.name for field, _ in metric.summary.ListFields()],
                _GOALS.get(metric.goal),
                overwrite=metric.control.overwrite,
            )

    def _close(self, session: Session, about: dict[str, Any]) -> None:
        ending = self.ending
        self._latest = max(self._latest, session.started_at + ending.elapsed_s, ending.seen_at)
        if session.file.is_torn:
            self.left_out[f"unfinished records at the end of {session.path}"] = 1
        if ending.code is None:  # Older releases record the summary only at the end.
            added = naming.flat_items(session.folder.summary())
            known = self.last.keys() | dict(naming.flat_items(self._summary)).keys()
            self._summary |= {name: value for name, value in added if name not in known}
        git = {"remote": session.run.git.remote, "commit": session.run.git.commit}
        found = provenance_in(about | {"host": session.run.host, "git": git})
        session.cpu_count = found.get("cpu_count", 0)
        self._provenance = self._provenance or with_code(found, session.folder)
        self.left_out["saved files, such as checkpoints and code"] += session.folder.count_saved()

    def summary_row(self) -> dict[str, Any]:
        """Return what the script put in the summary itself."""
        return naming.summary_row(dict(naming.flat_items(self._summary)), self.last)

    def describe(self, run: SourceRun) -> None:
        """Fill in a run. Where sessions disagree, the later one holds."""

        def latest(field: str) -> Any:
            return next(filter(None, (getattr(each, field) for each in self._runs[::-1])), None)

        tags = [tag for each in self._runs for tag in each.tags]
        tags += [f"sweep={sweep}"] if (sweep := latest("sweep")) else []
        numbers = (name for name, value in self.last.items() if type(value) in (int, float))
        run.name = latest("name") or latest("id")
        run.tags = naming.tags_of(latest("project"), latest("group"), latest("job_type"), tags)
        run.notes = [each.notes for each in self._runs if each.notes]
        if names := ", ".join(self._changed):
            run.notes.append(f"Resumed with other values of {names}. Its parameters are the last.")
        run.params = {k: x for k, x in self._config.items() if k != "_wandb"} | run.params
        run.monitors = self.axes.monitors(numbers)
        run.status, run.error = self.ending.outcome()
        run.ended_at = max(self._latest, self.logged_until)
        run.provenance = self._provenance
        run.left_out |= +self.left_out


def _forget(summary: dict[str, Any], key: str, logged: Any) -> None:
    """A logged value takes the place of what the summary had under its name."""
    if type(logged) is type(inner := summary[key]) is dict and "_type" not in logged | inner:
        for part in inner.keys() & logged.keys():
            _forget(inner, part, logged[part])
    else:
        del summary[key]


class _Ending:
    """How a session ended, and when it was last heard from."""

    def __init__(self) -> None:
        self.code: int | None = None
        self.elapsed_s = self.seen_at = 0.0
        self._is_preempted = False
        self._errors = deque[bytes](maxlen=_TRACEBACK_PIECES)

    def see(self, kind: str, record: Any) -> None:
        if kind == "exit":
            self.code, self.elapsed_s = record.code, record.elapsed_ms / 1000
        elif kind == "preempting":
            self._is_preempted = True
        elif kind != "output_logger":
            self.seen_at = max(self.seen_at, seconds(record.time))
            if kind != "stats" and record.stream == _STDERR and record.line:
                self._errors.append(record.line)

    def outcome(self) -> tuple[Status, str | None]:
        """With no record of its exit it is running, until readers find it silent for too long."""
        if self.code == 0:
            return "completed", None
        if self._is_preempted or self.code == _CTRL_C:
            return "interrupted", None
        if self.code is None:
            return "running", None
        _, heading, rest = b"".join(self._errors).decode(errors="replace").rpartition(_TRACEBACK)
        return "failed", heading + rest if heading else f"It exited with code {self.code}."


def provenance_in(about: dict[str, Any]) -> dict[str, Any]:
    """Return a trial's provenance from W&B's metadata, which has these keys in all its forms."""

    def text(holder: Any, key: str) -> str | None:
        value = holder.get(key) if isinstance(holder, dict) else None
        return value if isinstance(value, str) and value else None

    found: dict[str, Any] = {"host": text(about, "host"), "platform": text(about, "os")}
    found["python"] = (text(about, "python") or "").rpartition(" ")[2]
    if type(count := about.get("cpu_count_logical")) is int:
        found["cpu_count"] = count
    if (program := text(about, "program")) and isinstance(args := about.get("args", []), Sequence):
        script = program.split(" ", 1) if program.startswith("-m ") else [program]
        found["command"] = [text(about, "executable") or "python", *script, *map(str, args)]
    if commit := text(about.get("git"), "commit"):
        remote = text(about["git"], "remote")
        found["git"] = {"commit": commit, "branch": None, "remote": remote, "dirty": None}
    return {key: value for key, value in found.items() if value}
