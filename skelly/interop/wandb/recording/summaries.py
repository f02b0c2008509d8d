"""`wandb.summary`: each metric's last value, and what the script has set by hand."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping
from typing import Any

from skelly.base.messages import only_warning
from skelly.base.values import MAX_NESTING, decode
from skelly.folder.history import RowHistory
from skelly.folder.journal import media_in, parse_line
from skelly.folder.trial_dir import TrialDir
from skelly.index.cursor import Cursor
from skelly.interop.wandb import naming
from skelly.interop.wandb.recording.entries import as_held, entries, stored
from skelly.interop.wandb.recording.history import History


class _Course:
    """What one metric's values come to."""

    def __init__(self, first: Any) -> None:
        self.first = self.last = first
        self.min, self.max, self._sum, self._count = math.inf, -math.inf, 0.0, 0

    def add(self, value: Any) -> None:
        self.last = value
        if not isinstance(value, str) and value == value:
            self.min, self.max = min(self.min, value), max(self.max, value)
            self._sum, self._count = self._sum + value, self._count + 1

    @property
    def mean(self) -> float:
        return self._sum / self._count if self._count else math.nan


def _told(change: Callable[..., Any]) -> Callable[..., Any]:
    def changing(part: _Part, /, *args: Any, **kwargs: Any) -> Any:
        found = change(part, *args, **kwargs)
        part.watch_values()
        part.on_change()
        return found

    return changing


class _Part(dict[Any, Any]):
    """A copy of a dict in a summary, which tells of each change to it or to a dict inside it."""

    def __init__(self, values: Mapping[Any, Any], on_change: Callable[[], None], depth: int = 0):
        super().__init__(values)
        self.on_change, self._depth = on_change, depth
        self.watch_values()

    def watch_values(self) -> None:
        for key, value in self.items() if self._depth < MAX_NESTING else ():
            if isinstance(value, dict) and getattr(value, "on_change", None) is not self.on_change:
                dict.__setitem__(self, key, _Part(value, self.on_change, self._depth + 1))

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


for _name in ("__setitem__", "__delitem__", "__ior__", "update", "pop", "popitem", "clear"):
    setattr(_Part, _name, _told(getattr(dict, _name)))


class Summary(MutableMapping[str, Any]):
    """Read by key or by attribute. What is set is stored as one row, which points to no weights.

    The history's part is read from the journal when it is asked for, so `log` pays nothing for it.
    """

    _history: History | None
    _given: dict[str, Any]
    _deleted: set[str]
    _stored: dict[str, dict[str, Any]]
    _courses: dict[str, _Course]
    _cursor: Cursor
    _version: object
    _is_final: bool

    def __init__(self, history: History | None = None) -> None:
        vars(self).update(_history=history, _given={}, _stored={}, _courses={})
        vars(self).update(_deleted=set(), _cursor=Cursor(), _version=None, _is_final=False)
        if history is not None:
            history.on_names = self._yield_to

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    __setattr__ = __setitem__

    def update(self, given: Any = (), /, **named: Any) -> None:
        """Set several values."""
        values = dict(given, **named)
        for key, value in values.items():
            on_change = functools.partial(self._store, [key])
            self._given[key] = _Part(value, on_change) if isinstance(value, dict) else value
        self._deleted.difference_update(values)
        self._store(values)

    def _store(self, keys: Collection[str]) -> None:
        if (history := self._history) is not None and not self._is_final:
            with history.lock:
                for key in filter(self._given.__contains__, keys):
                    row = entries({key: self._given[key]})
                    self._stored[key] = stored(row, history.recorder.rows)
                history.forget_shapes()
                self._write()

    def __delitem__(self, key: str) -> None:
        """A logged value leaves the summary until it is logged again, and stays in the history."""
        names = [name for name in self if name == key or str(name).startswith(f"{key}.")]
        if not names:
            raise KeyError(key)
        self._deleted.update(names)
        for name in names:
            self._given.pop(name, None)
            self._stored.pop(name, None)
        self._store(())

    def __getitem__(self, key: str) -> Any:
        if key in (found := self._as_dict()):
            return found[key]
        if key == "_runtime" and self._history is not None:
            trial = self._history.recorder.trial
            record = trial.read()
            since = 0 if record.latest.ended_at else time.time() - trial.last_active(record)
            return trial.duration_s(record) + max(since, 0)
        start = f"{key}."
        inner = {k.removeprefix(start): v for k, v in found.items() if k.startswith(start)}
        if not inner:
            raise KeyError(key)

        def on_change() -> None:
            for name in inner.keys() - part.keys():
                self.pop(start + name, None)
            self.update({f"{start}{k}": v for k, v in part.items() if inner.get(k) is not v})

        part = _Part(inner, on_change)
        return part

    def __getattr__(self, key: str) -> Any:
        if key.startswith("__") or key not in self:
            raise AttributeError(f"wandb.summary has no {key!r}")
        return self[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._as_dict())

    def __len__(self) -> int:
        return len(self._as_dict())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self._as_dict(),)

    def __repr__(self) -> str:
        return repr(self._as_dict())

    def _as_dict(self) -> dict[str, Any]:
        if (history := self._history) is None:
            return dict(self._given)
        with history.lock:
            found = self._last_values(history)
            for name, course in self._courses.items() if history.axes.definitions else ():
                wanted = history.axes.definition(name).summaries
                if asked := [w for w in wanted if w in ("min", "max", "mean", "last", "first")]:
                    found[name] = {word: getattr(course, word) for word in asked}
            if found:
                found["_step"] = history.step - (not history.is_open)
            return {k: v for k, v in found.items() if k not in self._deleted} | self._given

    def _last_values(self, history: History) -> dict[str, Any]:
        rows = history.recorder.rows
        rows.flush(wait=False)
        # `dict(summary)` asks once for each name.
        version = rows.path.exists() and rows.path.stat().st_size, int(time.monotonic())
        if version != self._version:
            vars(self)["_version"] = version
            with only_warning():
                self._catch_up(history.recorder.trial, history.prefix)
        last = {name: course.last for name, course in self._courses.items()}
        for row in rows.held.rows:
            last |= {name.removeprefix(history.prefix): v for name, v in row.values.items()}
        return last

    def _catch_up(self, trial: TrialDir, prefix: str) -> None:
        whole, has_more = RowHistory.of(trial), True
        logged = {journal: n for journal, n in whole.journals.items() if not journal.is_summary}
        history = whole._replace(journals=logged)
        if not self._cursor.still_holds(trial, history):
            vars(self).update(_cursor=Cursor(), _courses={})
        while has_more:
            rows, has_more = self._cursor.read(trial, history, closed=False)
            for name, value in (pair for row in rows for pair in row["values"].items()):
                if name.startswith(prefix):
                    name, value = name.removeprefix(prefix), decode(value)
                    if name not in self._courses:
                        self._courses[name] = _Course(value)
                    self._courses[name].add(value)

    def _yield_to(self, names: Collection[str]) -> None:
        """A value that is logged takes the place of one that was set."""
        self._deleted.difference_update(names)
        if replaced := self._given.keys() & names:
            for name in replaced:
                del self._given[name]
                self._stored.pop(name, None)
            self._write()

    def _write(self) -> None:
        if (history := self._history) is None or self._is_final:
            return
        flat = {name: value for each in self._stored.values() for name, value in each.items()}
        row = naming.summary_row(flat, self._last_values(history))
        rows = history.recorder.rows
        after = rows.held.rows[-1].iteration + 1 if rows.held.rows else rows.next_iteration
        with only_warning():
            rows.held.summarise(as_held(after, {history.prefix + n: v for n, v in row.items()}))

    def _take_over(self) -> None:
        """Go on with an earlier attempt's summary, which this one's then supersedes."""
        assert self._history is not None
        recorder = self._history.recorder
        history, trial = RowHistory.of(recorder.trial), recorder.trial
        earlier = [j for j in history.journals if j.is_summary and j.attempt < history.attempt]
        for row in filter(None, (parse_line(trial.journal(j).read_bytes()) for j in earlier)):
            for name, value in (decode(row["values"]) | media_in(row)).items():
                key = name.removeprefix(naming.SUMMARY_PREFIX)
                self._given[key], self._stored[key] = value, {key: value}
        if earlier:
            self._write()
            with trial.updating() as record:
                for journal in earlier:
                    if kept := record.attempt(history.attempt).kept:
                        del kept["lines"][journal.name]

    def _finish(self) -> None:
        """Move the row to the end of the history. What is set later stays in memory."""
        if self._stored:
            self._write()
        vars(self)["_is_final"] = True
