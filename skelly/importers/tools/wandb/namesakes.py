"""Telling a resumed run from another that was only given the same id. Offline, W&B does not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from skelly.base.metric_names import is_score, words
from skelly.base.params import flatten_params
from skelly.base.values import same
from skelly.errors import SkellyError
from skelly.importers.tools.wandb.session import Session
from skelly.interop.wandb import naming

_COUNTERS = frozenset({"epoch", "step", "iter", "iteration"})
# One run may be given longer to train, and each of its processes has a rank.
_NO_SIGN = _COUNTERS | {"epochs", "steps", "iters", "iterations", "timesteps", "rank", "gpu"}


class _Opening(NamedTuple):
    """A session's config when it first logged, and that row's step, names and counters."""

    config: dict[str, Any]
    row: tuple[object, dict[str, Any]] | None

    @classmethod
    def of(cls, session: Session) -> _Opening:
        config: dict[str, Any] = {}
        for kind, record in session.records():
            if kind in ("config", "run"):
                session.apply(record.config if kind == "run" else record, config)
            elif kind == "history":
                row = session.row(record)
                values = {x: v if _is_counter(x) else None for x, v in naming.flat_items(row)}
                return cls(config, (row.get("_step"), values))
        return cls(config, None)

    def begins_anew(self, earlier: _Opening) -> bool:
        if self.row is None or self.row != earlier.row:
            return False
        return any(not words(name) & _NO_SIGN for name in changed(earlier.config, self.config))


def _is_counter(name: str) -> bool:
    return bool(words(name) & _COUNTERS) and not is_score(name) and "time" not in words(name)


def changed(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> list[str]:
    """Return the settings to which two configs give different values."""
    try:
        old, new = (naming.lasting(flatten_params(x)) for x in (earlier, later))
    except SkellyError:  # The writer reports it.
        return []
    names = (name for name in new if name in old and not name.startswith("_wandb"))
    return [name for name in names if not same(old[name], new[name])]


def separate_runs(sessions: Sequence[Session]) -> list[list[Session]]:
    """Split one id's sessions, oldest first, where one begins again with other settings."""
    if len(sessions) == 1:
        return [list(sessions)]
    runs: list[tuple[_Opening, list[Session]]] = []
    for session in sessions:
        opening = _Opening.of(session)
        if runs and not opening.begins_anew(runs[-1][0]):
            runs[-1][1].append(session)
        else:
            runs.append((opening, [session]))
    return [own for _, own in runs]
