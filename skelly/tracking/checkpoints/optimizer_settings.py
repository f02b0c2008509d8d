"""Letting a setting that the script has changed win over the one in a checkpoint.

A setting has changed if the script builds it otherwise than when the checkpoint was saved. See
docs/guides/forks.md.
"""

from __future__ import annotations

import copy
import json
import math
import warnings
from collections.abc import Mapping, MutableMapping, Set
from typing import Any

import torch
from torch.optim import lr_scheduler

from skelly.base.messages import say, warn
from skelly.base.text import brief, first_few
from skelly.base.values import same
from skelly.errors import SkellyError
from skelly.tracking.checkpoints.as_built import (
    BOUNDS,
    Driven,
    Group,
    fixed,
    optimizers_in,
    plain,
    stateful_in,
)
from skelly.tracking.checkpoints.state import optimizers, trees
from skelly.tracking.param_changes import Changes, is_change, warn_if_unseen

_UNKNOWN: Any = object()
# Torch makes these buffers only at a first step: the setting, its buffer, and one of that shape.
_BUFFERS = (
    ("amsgrad", "max_exp_avg_sq", "exp_avg_sq"),
    ("centered", "grad_avg", "square_avg"),
    ("momentum", "momentum_buffer", "square_avg"),
)


class _Amender:
    """Changes what a checkpoint holds of one optimizer and its schedules."""

    def __init__(self, driven: Driven) -> None:
        self.place, self.name, self.optimizer = driven.place, driven.name, driven.optimizer
        self.schedules, self.built = driven.schedules, driven.built
        self.defaults, self._is_default = driven.defaults, driven.is_default
        self._has_new_rates = False

    def amend(
        self, saved: Any, first: Mapping[str, Any], changes: Changes, added: Set[str]
    ) -> None:
        """Put the changed settings into what was saved, and say what they are."""
        own = trees.at(saved, self.place)
        groups = own.get("param_groups") if isinstance(own, Mapping) else None
        if not groups or len(groups) != len(self.optimizer.param_groups):
            return  # If it does not fit, loading says so.
        if self.built.is_late:
            warn_if_unseen(changes)
            return
        self._refuse_other_kind(groups[0], first)
        self._take_values_set_since(groups, changes)
        rates = self._saved_rates = [plain(group.get("lr")) for group in groups]
        restart = self._why_restart(first, added)
        told = [restart] if restart else []
        earlier: list[Group] = [*first.get("groups", ()), *[{}] * len(groups)]
        for group, now, then in zip(groups, self.built.groups, earlier, strict=False):
            if restart:
                now = _restarted(group, now)
            told += self._amend_group(group, now, then, first.get("defaults", {}), changes)
        if not restart:
            told += self._amend_schedules(saved, groups, first.get("schedules", {}), changes)
        _add_buffers(own)
        if not same(rates, new := [plain(group.get("lr")) for group in groups]):
            now, then = next(pair for pair in zip(new, rates, strict=True) if not same(*pair))
            if f"lr is {_shown(now)}, not {_shown(then)}" not in told:
                told.append(f"its rate at this step is {_shown(now)}, not {_shown(then)}")
        if told:
            say(f"{self.name!r} goes on with new settings: {'; '.join(dict.fromkeys(told))}")

    def _why_restart(self, first: Mapping[str, Any], added: Set[str]) -> str | None:
        """Say so if the schedule that led to the saved rate is gone or replaced."""
        if self.schedules and all(key in added for key, *_ in self.schedules):
            return f"{first_few([repr(key) for key, *_ in self.schedules])} starts here"
        if self.schedules or first.get("is_late", True) or "initial_lr" in self.built.groups[0]:
            return None
        had_one = first["schedules"] or "initial_lr" in first["groups"][0]
        return "it has no schedule now" if had_one else None

    def _refuse_other_kind(self, saved: Group, first: Mapping[str, Any]) -> None:
        old, new = first.get("class"), type(self.optimizer).__name__
        if old not in (None, new) and self.defaults.keys() - saved.keys():
            raise SkellyError(
                f"{self.name!r} is now {new}, and the checkpoint holds the state of {old}. To "
                "start the new optimizer afresh, give it another key in a fork.",
                kind="changed",
            )

    def _take_values_set_since(self, groups: list[Group], changes: Changes) -> None:
        """An optimizer that served an earlier trial is changed by hand, and not built again."""
        for built, live, saved in zip(
            self.built.groups, self.optimizer.param_groups, groups, strict=False
        ):
            for key in built.keys() & live.keys() & saved.keys():
                new = plain(live[key])
                is_given = any(same(new, value) for _, value in changes.values())
                if is_given and new not in plain([built[key], _peak(built, key)]):
                    if self.schedules:
                        self._warn_of_doubt(key, new, saved[key])
                    else:
                        built[key] = copy.deepcopy(live[key])

    def _amend_group(
        self, saved: Group, now: Group, then: Group, defaults: Group, changes: Changes
    ) -> list[str]:
        """Change one group's settings, and describe the changes."""
        now, told = dict(now), []
        for key in _cycled(now):
            del now[key]
        if "lr" in now:
            now["lr"] = now.pop("initial_lr", now["lr"])
        for key, value in now.items():
            new, held = plain(value), plain(_peak(saved, key))
            if key not in saved:  # A new schedule's, or a newer torch's.
                if key in BOUNDS:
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
                self._has_new_rates |= key in ("lr", *BOUNDS)
                told.append(f"{key} is {_shown(new)}, not {_shown(old)}")
        return told

    def _first_value(
        self, key: str, new: Any, held: Any, then: Group, defaults: Group, changes: Changes
    ) -> Any:
        if (value := _peak(then, key)) is not _UNKNOWN:
            return value
        if key in defaults and self._is_default(key, new):
            return defaults[key]
        # With no record of the build, a parameter may yet have gone from the one to the other.
        return held if is_change(changes, held, new) else _UNKNOWN

    def _warn_of_doubt(self, key: str, new: Any, held: Any) -> None:
        warn(
            f"{self.name!r} was built with {key}={_shown(new)} and goes on with the checkpoint's "
            f"{_shown(plain(held))}, as skelly cannot tell whether the script or its schedule "
            "changed that. To change it, set it in param_groups after restore_checkpoint."
        )

    def _amend_schedules(
        self,
        saved: Any,
        groups: list[Group],
        first: Mapping[str, Any],
        changes: Changes,
    ) -> list[str]:
        told = []
        for place, schedule in self.schedules.items():
            name, held = trees.name_of(place), trees.at(saved, place)
            built = self.built.schedules.get(place)
            if not isinstance(held, MutableMapping) or not isinstance(built, Mapping):
                continue
            now, then = fixed(plain(built)), first.get(name, {})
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
            is_new = self._has_new_rates or changed or may_differ
            if can_replay and (is_other or (is_new and not self._was_steered(schedule, held, old))):
                self._replay(schedule, built, held, groups)
            elif is_other:
                warn(f"{name!r} starts afresh, as a {kind} has no use for the place of another.")
                held.clear()
                held.update(copy.deepcopy(built))
            else:
                for key in changed:
                    if same(plain(held.get(key)), old[key]):
                        held[key] = built[key]
                    elif key == "base_lrs" and all(old[key]):
                        rates = zip(held[key], built[key], old[key], strict=True)
                        held[key] = [rate * new / first for rate, new, first in rates]
                if self._has_new_rates and "_last_lr" in held:
                    held["_last_lr"] = [group["lr"] for group in groups]
                if changes and not then:
                    self._warn_of_schedule(name, now, fixed(plain(held)))
        return told

    def _was_steered(self, schedule: Any, held: Mapping[str, Any], first: Group) -> bool:
        """Say whether training moved the rate off its schedule, which a replay would undo."""
        settings = fixed(plain(held))
        if not all(same(settings[key], first[key]) for key in first.keys() & settings.keys()):
            return True
        if not hasattr(schedule, "_get_closed_form_lr"):  # Those that have none recompute the rate.
            return False
        earlier = copy.copy(schedule)
        vars(earlier).update(held)
        pairs = zip(plain(earlier._get_closed_form_lr()), self._saved_rates, strict=False)
        return not all(math.isclose(due, rate, rel_tol=1e-4, abs_tol=1e-12) for due, rate in pairs)

    def _warn_of_schedule(self, name: str, now: Group, held: Group) -> None:
        if keys := [k for k in now if k in held and k != "base_lrs" and not same(now[k], held[k])]:
            warn(
                f"{name!r} goes on with the checkpoint's {first_few(keys)}, as skelly cannot tell "
                "whether the script changed that. To change it, set it after restore_checkpoint."
            )

    def _replay(
        self, schedule: Any, built: Any, held: MutableMapping[str, Any], groups: list[Group]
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
            moved = group.keys() & {"lr", *BOUNDS, *_cycled(group)}
            saved.update((key, copy.deepcopy(group[key])) for key in moved)
        held.clear()
        held.update(copy.deepcopy(schedule.state_dict()))


def add_newcomers(state: Mapping[str, Any], saved: dict[str, Any]) -> set[str]:
    """Let a fork's own optimizers and schedules start as they are built, and return their keys."""
    parents = set(saved)
    for each in optimizers_in(state, late=False):
        is_torchs = isinstance(each.optimizer, torch.optim.Optimizer)
        if is_torchs and len(each.place) == 1 and each.place[0] not in saved:
            saved[each.place[0]] = torch.optim.Optimizer.state_dict(each.optimizer)
            say(f"{each.name!r} starts afresh, as the parent had none by that name")
        for (key, *inner), built in each.built.schedules.items():
            if not inner and key not in saved:
                saved[key] = copy.deepcopy(built)
    return saved.keys() - parents


def amend(
    state: Mapping[str, Any],
    saved: Mapping[str, Any],
    described: str | None,
    changes: Changes,
    added: Set[str],
) -> None:
    """Change a checkpoint's contents, before they are loaded, by what the script has changed.

    Args:
        described: What `describe` gave when it was saved. Older checkpoints have none.
        added: What `add_newcomers` returned.
    """
    first = json.loads(described or "{}")
    driven = optimizers_in(state, late=False)
    for each in driven:
        _Amender(each).amend(saved, first.get(each.name, {}), changes, added)
    recorded = {
        name for each in first.values() if not each["is_late"] for name in each["schedules"]
    }
    for key in saved.keys() - state.keys() - recorded if driven else ():
        if trees.is_dict(saved[key]) and {"last_epoch", "base_lrs"} <= saved[key].keys():
            warn(
                f"The checkpoint's schedule {key!r} is not restored, so the optimizer goes on at "
                "its saved rate, and a schedule that is built now starts over. Put it in the dict "
                "before restore_checkpoint."
            )
    if not changes:
        return
    objects = stateful_in(state)
    for place, each in objects.items():
        if any(_holds(each, one.optimizer) for one in driven):
            _take_parameters(trees.name_of(place), each, trees.at(saved, place), changes)
    with_objects = {place[0] for place in objects}
    if _has_optimizer_state([saved[key] for key in state if key not in with_objects]):
        warn_if_unseen(changes)


def _holds(holder: Any, optimizer: Any) -> bool:
    return any(value is optimizer for value in getattr(holder, "__dict__", {}).values())


def _take_parameters(name: str, schedule: Any, held: Any, changes: Changes) -> None:
    """In a schedule of any kind, keep each attribute that is a changed parameter's new value."""
    numbers = {k: v for k, v in vars(schedule).items() if type(v) in (int, float, str)}
    for key, value in fixed(numbers).items() if trees.is_dict(held) else ():
        # Counters start at 0 or 1, and pass through many values.
        is_telling = key in held and repr(value) not in ("0", "1")
        if is_telling and is_change(changes, old := plain(held[key]), value):
            held[key] = value
            say(f"{name!r} goes on with {key}={_shown(value)}, not {_shown(old)}")


def _has_optimizer_state(tree: Any) -> bool:
    if optimizers.is_state_dict(tree):
        return True
    items = tree.values() if trees.is_dict(tree) else tree if trees.is_sequence(tree) else ()
    return any(map(_has_optimizer_state, items))


def _restarted(saved: Group, built: Group) -> Group:
    """Put back as built all that schedules move, and return the other settings."""
    moved = {"lr", *BOUNDS, *_cycled(saved), *_cycled(built)}
    for key in moved:
        saved.pop(key, None)
    saved.update((key, copy.deepcopy(built[key])) for key in moved & built.keys())
    return {key: value for key, value in built.items() if key not in moved}


def _cycled(group: Group) -> list[str]:
    """Name the settings besides the rate that a group's schedule moves."""
    return [key for key in ("momentum", "betas") if key in group and "max_momentum" in group]


def _peak(group: Group, key: str) -> Any:
    """Return a setting, and for the rate the one that its schedule started from."""
    return group.get("initial_lr" if key == "lr" and "initial_lr" in group else key, _UNKNOWN)


def _rescale(saved: Group, new: Any, old: Any) -> bool:
    """Move a rate in proportion, wherever a schedule has taken it. Say if that was possible."""
    rates = {key: plain(saved[key]) for key in ("lr", "initial_lr") if key in saved}
    are_numbers = all(isinstance(x, int | float) for x in (old, plain(new), *rates.values()))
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


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"({', '.join(map(_shown, value))})"
    return f"{value:.6g}" if isinstance(value, float) else brief(value)
