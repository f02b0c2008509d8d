"""Letting a setting that the script has changed win over the one in a checkpoint.

A checkpoint's learning rate says nothing of what the script asked for, since schedules move it. So
each checkpoint also records its optimizers and schedules as the script built them, and a setting
has changed if the script now builds it otherwise. See docs/guides/checkpoints.md.
"""

from __future__ import annotations

import copy
import json
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

import torch
from torch.optim import lr_scheduler

from skelly.base.messages import say, warn
from skelly.base.text import brief, first_few
from skelly.base.values import same
from skelly.errors import SkellyError

_Place = tuple[Any, ...]  # The keys and indices that lead to something in a checkpoint's dict.
_Group = dict[str, Any]
# Each parameter that has changed since the checkpoint, with its old and new value.
Changes = Mapping[str, tuple[Any, Any]]

_MARK = "_skelly_built"
_UNKNOWN: Any = object()
_NOT_SETTINGS = ("params", "param_names")
# What schedules add to a group, and then leave alone.
_BOUNDS = ("initial_lr", "max_lr", "min_lr", "base_momentum", "max_momentum")
# What torch's schedules change as they go.
_POSITION = frozenset(
    ("last_epoch", "_step_count", "_last_lr", "T_cur", "T_i", "best", "num_bad_epochs")
) | {"cooldown_counter"}
# Torch makes these buffers only at a first step: the setting, its buffer, and one of that shape.
_BUFFERS = (
    ("amsgrad", "max_exp_avg_sq", "exp_avg_sq"),
    ("centered", "grad_avg", "square_avg"),
    ("momentum", "momentum_buffer", "square_avg"),
)
_SOUNDS_LIKE_SETTING = re.compile(
    r"(?i)(^|[._-])(lr|learning_?rate|wd|weight_?decay|momentum|betas?\d?|eps|sched\w*)($|[._-])"
)


class _Built(NamedTuple):
    """An optimizer as it was first seen.

    Attributes:
        schedules: The state of each one that drives it, by its place.
        is_late: Whether that was at a save, by when training may have changed it.
    """

    groups: list[_Group]
    schedules: dict[_Place, Any]
    is_late: bool


class _Driven:
    """An optimizer in the script's dict, with the schedules there that drive it."""

    def __init__(self, place: _Place, optimizer: Any, schedules: dict[_Place, Any], late: bool):
        self.place, self.optimizer, self.schedules = place, optimizer, schedules
        self.name = _name(place)
        if _MARK not in vars(optimizer):
            groups = [_settings(group) for group in optimizer.param_groups]
            states = {at: each.state_dict() for at, each in schedules.items()}
            vars(optimizer)[_MARK] = _Built(*copy.deepcopy((groups, states)), late)
        self.built: _Built = vars(optimizer)[_MARK]
        self.defaults: _Group = _plain(getattr(optimizer, "defaults", {}))

    def description(self) -> dict[str, Any]:
        """Return as much as is known of how the script built it, as JSON."""
        groups, is_late = _plain(self.built.groups), self.built.is_late
        if is_late:
            groups = [
                {k: v for k, v in group.items() if k in _BOUNDS or self._is_default(k, v)}
                for group in groups
            ]
        schedules = {
            _name(at): {"class": type(each).__name__, "settings": _fixed(_plain(built))}
            for at, each in self.schedules.items()
            if (built := self.built.schedules.get(at)) is not None
            if not is_late or type(each).__module__ == lr_scheduler.__name__
        }
        kind = type(self.optimizer).__name__
        return {"class": kind, "defaults": self.defaults, "groups": groups, "schedules": schedules}

    def _is_default(self, key: str, value: Any) -> bool:
        return key in self.defaults and same(self.defaults[key], _plain(value))

    def amend(self, saved: Any, first: Mapping[str, Any], changes: Changes) -> None:
        """Put the changed settings into what was saved, and say what they are."""
        own = _at(saved, self.place)
        groups = own.get("param_groups") if isinstance(own, Mapping) else None
        if self.built.is_late or not groups or len(groups) != len(self.optimizer.param_groups):
            return  # If it does not fit, loading says so.
        self._refuse_other_kind(groups[0], first)
        rates, told = [_plain(group.get("lr")) for group in groups], []
        earlier = [*first.get("groups", ()), *[{}] * len(groups)]
        for group, now, then in zip(groups, self.built.groups, earlier, strict=False):
            told += self._amend_group(group, now, then, first.get("defaults", {}), changes)
        told += self._amend_schedules(
            saved, groups, first.get("schedules", {}), changes, bool(told)
        )
        _add_buffers(own)
        if not same(rates, new := [_plain(group.get("lr")) for group in groups]):
            now, then = next(pair for pair in zip(new, rates, strict=True) if not same(*pair))
            if f"lr is {_shown(now)}, not {_shown(then)}" not in told:
                told.append(f"its rate at this step is {_shown(now)}, not {_shown(then)}")
        if told:
            say(f"{self.name!r} goes on with new settings: {'; '.join(dict.fromkeys(told))}")

    def _refuse_other_kind(self, saved: _Group, first: Mapping[str, Any]) -> None:
        old, new = first.get("class"), type(self.optimizer).__name__
        if old not in (None, new) and self.defaults.keys() - saved.keys():
            raise SkellyError(
                f"{self.name!r} is now {new}, and the checkpoint holds the state of {old}. To "
                "start the new optimizer afresh, leave it out of the dict that you restore.",
                kind="changed",
            )

    def _amend_group(
        self, saved: _Group, now: _Group, then: _Group, defaults: _Group, changes: Changes
    ) -> list[str]:
        """Change one group's settings, and describe the changes."""
        now, told = dict(now), []
        for key in _cycled(now):
            del now[key]
        if "lr" in now:
            now["lr"] = now.pop("initial_lr", now["lr"])
        for key, value in now.items():
            new, held = _plain(value), _plain(_peak(saved, key))
            if key not in saved:  # A new schedule's, or a newer torch's.
                if key in _BOUNDS:
                    saved[key] = value
                continue
            old = self._first_value(key, new, held, then, defaults, changes)
            if old is _UNKNOWN:
                if not same(held, new) and (changes or key != "lr" or "initial_lr" in saved):
                    self._warn_of_doubt(key, new, saved[key])
            elif not same(old, new):
                if key != "lr":
                    saved[key] = value
                elif not _rescale(saved, value, old):
                    self._warn_of_doubt(key, new, saved[key])
                    continue
                told.append(f"{key} is {_shown(new)}, not {_shown(old)}")
        return told

    def _first_value(
        self, key: str, new: Any, held: Any, then: _Group, defaults: _Group, changes: Changes
    ) -> Any:
        if (value := _peak(then, key)) is not _UNKNOWN:
            return value
        if key in defaults and self._is_default(key, new):
            return defaults[key]
        # With no record of the build, a parameter may yet have gone from the one to the other.
        is_traced = any(same(list(change), [held, new]) for change in changes.values())
        return held if is_traced else _UNKNOWN

    def _warn_of_doubt(self, key: str, new: Any, held: Any) -> None:
        warn(
            f"{self.name!r} was built with {key}={_shown(new)} and goes on with the checkpoint's "
            f"{_shown(_plain(held))}, as skelly cannot tell whether the script or its schedule "
            "changed that. To change it, set it in param_groups after restore_checkpoint."
        )

    def _amend_schedules(
        self,
        saved: Any,
        groups: list[_Group],
        first: Mapping[str, Any],
        changes: Changes,
        has_changed: bool,
    ) -> list[str]:
        told = []
        for place, schedule in self.schedules.items():
            name, held, built = _name(place), _at(saved, place), self.built.schedules.get(place)
            if not isinstance(held, MutableMapping) or not isinstance(built, Mapping):
                continue
            now, then = _fixed(_plain(built)), first.get(name, {})
            old, kind = then.get("settings", {}), type(schedule).__name__
            is_other = then.get("class", kind) != kind
            changed = [k for k in now if k in old and not same(now[k], old[k])]
            if is_other:
                told.append(f"{name!r} is now {kind}, not {then['class']}")
            elif shown := [k for k in changed if k != "base_lrs"]:
                told.append(f"{name!r} has another {first_few([k.strip('_') for k in shown])}")
            # A function's state is in its closure, which no record holds.
            may_differ = bool(changes) and "lr_lambdas" in json.dumps(now)
            can_replay = len(self.schedules) == 1 and _can_replay(schedule, held)
            if can_replay and (has_changed or is_other or changed or may_differ):
                self._replay(schedule, built, held, groups)
            elif is_other:
                warn(f"{name!r} starts afresh, as a {kind} has no use for the place of another.")
                held.clear()
                held.update(copy.deepcopy(built))
            else:
                held.update((k, built[k]) for k in changed if same(_plain(held.get(k)), old[k]))
                if has_changed and "_last_lr" in held:
                    held["_last_lr"] = [group["lr"] for group in groups]
                if changes and not then:
                    self._warn_of_schedule(name, now, _fixed(_plain(held)))
        return told

    def _warn_of_schedule(self, name: str, now: _Group, held: _Group) -> None:
        if keys := [k for k in now if k in held and k != "base_lrs" and not same(now[k], held[k])]:
            warn(
                f"{name!r} goes on with the checkpoint's {first_few(keys)}, as skelly cannot tell "
                "whether the script changed that. To change it, set it after restore_checkpoint."
            )

    def _replay(
        self, schedule: Any, built: Any, held: MutableMapping[str, Any], groups: list[_Group]
    ) -> None:
        """Step a schedule as it is built now to the saved place, and save that instead."""
        live = self.optimizer.param_groups
        for group, settings in zip(live, copy.deepcopy(self.built.groups), strict=False):
            group.update(settings)
        schedule.load_state_dict(copy.deepcopy(built))
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", r".*optimizer\.step\(\)")
                for _ in range(int(_steps(held) - _steps(built))):
                    schedule.step()
        except ValueError as error:
            raise SkellyError(
                f"The schedule of {self.name!r} ends before step {_steps(held):,}, where the "
                f"checkpoint is: {error}. Give it more steps, or go on from an earlier checkpoint.",
                kind="changed",
            ) from None
        for saved, group in zip(groups, live, strict=True):
            moved = group.keys() & {"lr", *_BOUNDS, *_cycled(group)}
            saved.update((key, copy.deepcopy(group[key])) for key in moved)
        held.clear()
        held.update(copy.deepcopy(schedule.state_dict()))


def note_as_built(state: Mapping[str, Any]) -> None:
    """Remember the optimizers as they are, before any is restored or trained."""
    _optimizers_in(state, late=False)


def describe(state: Mapping[str, Any]) -> str:
    """Return what a checkpoint records of how its optimizers were built."""
    return json.dumps({each.name: each.description() for each in _optimizers_in(state, late=True)})


def amend(
    state: Mapping[str, Any], saved: Mapping[str, Any], described: str | None, changes: Changes
) -> None:
    """Change a checkpoint's contents, before they are loaded, by what the script has changed.

    Args:
        described: What `describe` gave when it was saved. Older checkpoints have none.
    """
    first = json.loads(described or "{}")
    optimizers = _optimizers_in(state, late=False)
    for each in optimizers:
        each.amend(saved, first.get(each.name, {}), changes)
    seen = {each.place for each in optimizers}
    held = (at for at, _ in _walk({k: saved.get(k) for k in state}, _is_optimizer_state))
    if any(place not in seen for place in held):
        warn_if_unseen(changes)


def warn_if_unseen(changes: Changes) -> None:
    """Warn where the script loads an optimizer's state itself, out of skelly's sight."""
    if names := [name for name in changes if _SOUNDS_LIKE_SETTING.search(name)]:
        warn(
            f"{first_few(names)} has changed, but the script loads this checkpoint itself, which "
            "may put the old value back. Set the new one after loading, or give restore_checkpoint "
            "the optimizer and its schedule in a dict."
        )


def _optimizers_in(state: Mapping[str, Any], *, late: bool) -> list[_Driven]:
    objects = dict(_walk(state, lambda value: hasattr(value, "load_state_dict")))
    # Accelerate wraps both, and its schedule steps several times or not at all.
    inner = {at: getattr(each, "scheduler", each) for at, each in objects.items()}
    found = []
    for place, optimizer in objects.items():
        if isinstance(groups := getattr(optimizer, "param_groups", None), list):
            schedules = {
                at: each
                for at, each in inner.items()
                if not hasattr(each, "param_groups")
                if getattr(getattr(each, "optimizer", None), "param_groups", None) is groups
            }
            found.append(_Driven(place, optimizer, schedules, late))
    return found


def _walk(
    value: Any, is_wanted: Callable[[Any], bool], place: _Place = ()
) -> Iterator[tuple[_Place, Any]]:
    if place and is_wanted(value):
        yield place, value
    elif isinstance(value, Mapping) or type(value) in (list, tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if not isinstance(item, int | float | str):
                yield from _walk(item, is_wanted, (*place, key))


def _is_optimizer_state(value: Any) -> bool:
    return isinstance(value, Mapping) and "param_groups" in value


def _at(saved: Any, place: _Place) -> Any:
    try:
        for key in place:
            saved = saved[key]
    except (LookupError, TypeError):
        return None
    return saved


def _name(place: _Place) -> str:
    return ".".join(map(str, place))


def _settings(group: _Group) -> _Group:
    return {key: value for key, value in group.items() if key not in _NOT_SETTINGS}


def _cycled(group: _Group) -> list[str]:
    """Name the settings besides the rate that a group's schedule moves."""
    return [key for key in ("momentum", "betas") if key in group and "max_momentum" in group]


def _peak(group: _Group, key: str) -> Any:
    """Return a setting, and for the rate the one that its schedule started from."""
    return group.get("initial_lr" if key == "lr" and "initial_lr" in group else key, _UNKNOWN)


def _rescale(saved: _Group, new: Any, old: Any) -> bool:
    """Move a rate in proportion, wherever a schedule has taken it. Say if that was possible."""
    rates = {key: _plain(saved[key]) for key in ("lr", "initial_lr") if key in saved}
    are_numbers = all(isinstance(x, int | float) for x in (old, _plain(new), *rates.values()))
    if not (are_numbers and old) and any(rate != old for rate in rates.values()):
        return False
    for key, rate in rates.items():
        saved[key] = copy.deepcopy(new) if rate == old else new * (rate / old)
    return True


def _add_buffers(saved: Mapping[str, Any]) -> None:
    for group in saved["param_groups"]:
        for setting, buffer, like in (each for each in _BUFFERS if group.get(each[0])):
            for state in filter(None, map(saved.get("state", {}).get, group["params"])):
                if like in state and buffer not in state:
                    start = torch.clone if setting == "amsgrad" else torch.zeros_like
                    state[buffer] = start(state[like])


def _can_replay(schedule: Any, held: Mapping[str, Any]) -> bool:
    """Say whether stepping a schedule again, with no scores, leads to the same rates."""
    step = getattr(type(schedule), "step", None)
    is_torchs = getattr(step, "__module__", "") == lr_scheduler.__name__
    needs_scores = isinstance(schedule, lr_scheduler.ReduceLROnPlateau)
    return is_torchs and not needs_scores and _steps(held) >= 0


def _steps(state: Mapping[str, Any]) -> float:
    """Return a schedule's place. A chain has none but that of its links."""
    links = state.get("_schedulers") or [{}]
    return float(state.get("last_epoch", links[0].get("last_epoch", -1)))


def _fixed(value: Any) -> Any:
    """Leave out of a schedule's plain state what only tells its place."""
    if isinstance(value, dict):
        return {key: _fixed(item) for key, item in value.items() if key not in _POSITION}
    return list(map(_fixed, value)) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if hasattr(value, "tolist"):
        return value.tolist()
    is_plain = isinstance(value, int | float | str | None)
    return value if is_plain else type(value).__name__


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"({', '.join(map(_shown, value))})"
    return f"{value:.6g}" if isinstance(value, float) else brief(value)
