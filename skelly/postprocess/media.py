"""Reading media, and text, by name, trial and iteration."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skelly.errors import SkellyError, suggest
from skelly.folder import media as stored
from skelly.folder.media import Item
from skelly.index.media import TEXT, MediaReader

if TYPE_CHECKING:
    from skelly.postprocess.view import View


class Name(NamedTuple):
    """A name with one of its kinds: `text`, or one of `skelly.folder.media.KINDS`."""

    name: str
    kind: str


class Logged(NamedTuple):
    """One item, with where it was logged. That of a text is `{"kind": "text", "text": ...}`."""

    trial_id: str
    iteration: int
    logged_at: float
    name: str
    item: Any


class Total(NamedTuple):
    """How many items a trial has of a name, and the highest iteration of any."""

    name: str
    kind: str
    items: int
    last_iteration: int


class Media:
    """The media and the text metrics of a view's trials, as far as their rows count."""

    def __init__(self, view: View) -> None:
        self._view, self._reader = view, view.reader
        self._index = MediaReader(view.reader.connection)

    def names(self) -> list[Name]:
        """Return each name that some trial logged, once for each kind that it had, sorted."""
        ids = {trial.id for trial in self._view.trials}
        return list(map(Name._make, self._index.names(ids)))

    def having(self, name: str, kind: str) -> list[str]:
        """Return the ids of the trials that logged a name as this kind."""
        return [trial.id for trial in self._view.trials if self._index.has(trial.id, name, kind)]

    def check_names(self, names: Collection[str], kinds: Collection[str] = stored.KINDS) -> None:
        """Raise for a name that no trial of the project logged as one of these kinds."""
        logged = Media(self._view.whole).names() if names else []
        known = {each.name for each in logged if each.kind in kinds}
        for name in names:
            if name in known:
                continue
            if other := next((e.kind for e in logged if e.name == name and e.kind != TEXT), None):
                hint = f"Its kind is {other}, which Project.media() lists."
            elif name in self._view.metric_names:
                hint = "It is a metric, which Project.metrics() gives."
            else:
                hint = suggest(name, sorted(known))
            what = "media" if len(kinds) == len(stored.KINDS) else f"a {' or a '.join(kinds)}"
            raise SkellyError(f"No trial logged {what} named {name!r}. {hint}", kind="unknown_name")

    def iterations(self, name: str, kind: str) -> dict[str, list[int]]:
        """Return the distinct iterations of a name, ascending, for each trial that has any."""
        found = {trial.id: self._iterations(trial.id, name, kind) for trial in self._view.trials}
        return {trial_id: iterations for trial_id, iterations in found.items() if iterations}

    def at(self, trial_id: str, name: str, kind: str, iteration: int) -> list[Logged]:
        """Return what a trial logged at exactly one iteration, in order, of all rows there."""
        if kind != TEXT:
            return list(self._items(trial_id, name, kind, iteration))
        series = self._reader.series_id(trial_id, name)
        times = self._reader.rows_at(trial_id, iteration)
        values = {} if series is None else self._reader.values_in(series, list(times))
        return [
            Logged(trial_id, iteration, times[row], name, {"kind": TEXT, "text": value})
            for row, value in values.items()
            if isinstance(value, str)
        ]

    def history(self, trial_id: str, name: str, kind: str) -> Iterator[Logged]:
        """Yield all that a trial logged of a name, by iteration and then in the order logged."""
        if kind != TEXT:
            yield from self._items(trial_id, name, kind)
            return
        texts = self._texts(trial_id, name)
        axes = (self._reader.look_up(trial_id, a, list(texts)) for a in ("iteration", "logged_at"))
        found = zip(*axes, texts.values(), strict=True)
        for iteration, logged_at, text in sorted(found, key=lambda each: each[0]):
            yield Logged(trial_id, int(iteration), logged_at, name, {"kind": TEXT, "text": text})

    def of_trial(self, trial_id: str, names: Collection[str] | None = None) -> Iterator[Logged]:
        """Yield a trial's media, without text, in the order logged."""
        return (Logged(trial_id, *found) for found in self._index.in_order(trial_id, names))

    def totals(self, trial_id: str) -> list[Total]:
        """Return how much a trial has of each name, without text, in the order first logged."""
        return list(map(Total._make, self._index.totals(trial_id)))

    def path(self, trial_id: str, item: Item) -> Path:
        """Return an item's file. It raises if that is missing, or a link."""
        return stored.path_of(self._view.project.trial(trial_id), item["file"])

    def table_rows(self, trial_id: str, item: Item) -> list[dict[str, Any]]:
        """Return a table's rows. It raises if its file is missing or has changed."""
        return stored.read_table(self._view.project.trial(trial_id), item)

    def _iterations(self, trial_id: str, name: str, kind: str) -> list[int]:
        if kind != TEXT:
            return self._index.iterations(trial_id, name, kind)
        rows = list(self._texts(trial_id, name))
        return sorted(set(map(int, self._reader.look_up(trial_id, "iteration", rows))))

    def _items(
        self, trial_id: str, name: str, kind: str, iteration: int | None = None
    ) -> Iterator[Logged]:
        for at, time, item in self._index.items(trial_id, name, kind, iteration):
            yield Logged(trial_id, at, time, name, item)

    def _texts(self, trial_id: str, name: str) -> dict[int, str]:
        if not self._index.has(trial_id, name, TEXT):
            return {}
        series = self._reader.series_id(trial_id, name)
        values = () if series is None else self._reader.numbered(series)
        return {row: value for row, value in values if isinstance(value, str)}
