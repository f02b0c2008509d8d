"""`wandb.config`: the script's own objects to read back, and the trial's parameters."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from skelly.base import secrets
from skelly.base.messages import only_warning
from skelly.base.params import objects
from skelly.base.text import brief
from skelly.base.values import decode, encode, same
from skelly.errors import BadFile, SkellyError
from skelly.folder.identity import RANK_PARAM
from skelly.folder.record import Record
from skelly.interop.wandb import naming
from skelly.interop.wandb.errors import ConfigError, UsageError
from skelly.tracking.recorder import Recorder

_DEFAULTS_FILE = "config-defaults.yaml"


class Config:
    """A run's settings, by attribute or by key. Changing one needs `allow_val_change`.

    Args:
        restored: Values read from a trial, which the script may give again in any form.
        on_change: Hears of the entries that are new or changed.
    """

    _items: dict[str, Any]
    _loose: set[str]
    _may_change: bool
    _on_change: Callable[[dict[str, Any]], None] | None

    def __init__(
        self,
        items: Mapping[str, Any] | None = None,
        restored: Mapping[str, Any] | None = None,
        on_change: Callable[[dict[str, Any]], None] | None = None,
        may_change: bool = False,
    ) -> None:
        items, restored = items or {}, restored or {}
        vars(self).update(_items={**restored, **items}, _loose=restored.keys() - items.keys())
        vars(self).update(_on_change=on_change, _may_change=may_change)

    def update(self, d: Any = None, allow_val_change: bool | None = None, **named: Any) -> None:
        """Add the entries of a dict, a Namespace, a dataclass or any config object."""
        given = entries_of(d) | named
        changed = {k: v for k, v in given.items() if k not in self or not is_same(self[k], v)}
        for key in () if allow_val_change or self._may_change else changed:
            if key in self._items and key not in self._loose:
                shown = (secrets.masked_params({key: v})[key] for v in (self[key], given[key]))
                raise ConfigError(
                    "wandb.config has {!r} as {}, and is now given {}. If you mean that, call "
                    "config.update(..., allow_val_change=True).".format(key, *map(brief, shown))
                )
        # One that was changed in place looks the same as itself.
        changed |= {k: v for k, v in given.items() if self._items.get(k) is v and _can_change(v)}
        self._items.update(given)
        self._loose.difference_update(given)
        if changed and self._on_change is not None:
            self._on_change(changed)

    def setdefaults(self, d: Any) -> None:
        """Add the entries that it lacks."""
        self.update({key: value for key, value in entries_of(d).items() if key not in self})

    def setdefault(self, key: str, default: Any = None) -> Any:
        """Add one entry if it lacks that, and return its value."""
        self.setdefaults({key: default})
        return self[key]

    def persist(self) -> None:
        """Record the values as they are now, after a change in place."""
        self.update(self._items)

    def get(self, key: str, default: Any = None) -> Any:
        """Return an entry, or `default`."""
        return self._items.get(key, default)

    def keys(self) -> list[str]:
        """List the keys, without those that begin with `_`."""
        return [key for key in self._items if not key.startswith("_")]

    def values(self) -> list[Any]:
        """List the values of `keys`."""
        return [self._items[key] for key in self]

    def items(self) -> list[tuple[str, Any]]:
        """List `keys` with their values."""
        return [(key, self._items[key]) for key in self]

    def as_dict(self) -> dict[str, Any]:
        """Return the entries as a dict."""
        return dict(self.items())

    _as_dict = as_dict

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    __setattr__ = __setitem__

    def __getattr__(self, key: str) -> Any:
        try:
            return vars(self)["_items"][key]
        except KeyError:
            raise AttributeError(f"wandb.config has no {key!r}") from None

    def __contains__(self, key: object) -> bool:
        return key in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __reduce__(self) -> tuple[Any, ...]:
        return Config, (self._items,)  # A copy writes to no trial.

    def __repr__(self) -> str:
        return repr(self.as_dict())


def entries_of(config: Any) -> dict[str, Any]:
    """Return the top level of whatever holds a config, with its values as they are."""
    if config is None:
        return {}
    if isinstance(config, Config):
        return dict(config._items)
    if isinstance(config, str | os.PathLike):
        return _read(Path(config))
    fields = objects.container_fields(config)
    if fields is None and (found := objects.config_fields(config, with_state=True)) is not None:
        fields = objects.guarded(config, found)
    if fields is None:
        raise UsageError(
            "A config must be a dict, a YAML file's path, or an object with fields such as a "
            f"Namespace or a dataclass, not {brief(config)}."
        )
    return dict(objects.readable_items(fields))


def starting_entries(
    config: Any, paths: Iterable[str], only: Iterable[str] | None, without: Iterable[str] | None
) -> dict[str, Any]:
    """Return a new run's config: W&B's file of defaults, any other files, and what `init` got."""
    found: dict[str, Any] = {}
    for path in [*filter(os.path.isfile, [_DEFAULTS_FILE]), *paths]:
        found |= _read(Path(path))
    given = entries_of(config)
    wanted = set(given if only is None else only).difference(without or ())
    return found | {key: value for key, value in given.items() if key in wanted}


def _read(path: Path) -> dict[str, Any]:
    """In W&B's own files each entry is a section, with its `value` and maybe a `desc`."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        loaded = YAML(typ="safe", pure=True).load(path.read_bytes()) or {}
    except (OSError, YAMLError) as error:
        raise BadFile.at(path, f"it cannot be read as a config: {error}") from None
    if not isinstance(loaded, dict):
        raise BadFile.at(path, "a config must have lines such as `lr: 0.1`.")
    return {
        str(key): entry["value"] if _is_described(entry) else entry
        for key, entry in loaded.items()
        if key != "wandb_version"
    }


def _is_described(entry: object) -> bool:
    return isinstance(entry, dict) and "value" in entry and entry.keys() <= {"value", "desc"}


def is_same(first: Any, second: Any) -> bool:
    """Say whether two entries would be stored alike."""
    try:
        return first is second or same(*(naming.params_of({"it": v}) for v in (first, second)))
    except SkellyError:
        return False


def _can_change(value: object) -> bool:
    return not isinstance(value, str | int | float | None)


def params_of(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config's parameters. An entry that cannot be one is left out, with a warning."""
    try:
        return naming.params_of(entries)
    except SkellyError:
        found: dict[str, Any] = {}
        for key, value in entries.items():
            with only_warning():
                found |= naming.params_of({key: value})
        return found


def restored_from(record: Record) -> dict[str, Any]:
    """Put a trial's parameters together again as a config. Secrets are not there to be had."""
    dotted = record.wandb.get("dotted", ())
    config: dict[str, Any] = {}
    for name, value in decode(record.params).items():
        if name == RANK_PARAM or secrets.has_mask(value):
            continue
        top = next((key for key in dotted if _lies_under(name, [key])), name.partition(".")[0])
        path: list[str] = [top, *name[len(top) :].split(".")[1:]]
        *sections, last = path
        place: Any = config
        for section in sections:
            place = place.setdefault(section, {}) if isinstance(place, dict) else None
        if isinstance(place, dict):
            place[last] = value
    return config


def record_config(recorder: Recorder, entries: Mapping[str, Any]) -> None:
    """Store entries as parameters. In a trial that is not the run's own, its parameters win."""
    flat, record = params_of(entries), recorder.trial.read()
    masked, stored = secrets.masked_params(flat), decode(record.params)
    attempt, is_own = recorder.journal.attempt, record.wandb.get("owns")
    fixed = set() if is_own else set(record.starting_params())
    if attempt > 1:  # Where it resumed from must not part a trial from its other seeds.
        fixed.update(filter(naming.tells_where_to_resume, masked))
    changed = {
        name: value
        for name, value in masked.items()
        if name not in fixed and not (name in stored and same(stored[name], value))
    }
    gone = [name for name in stored if name not in masked and _lies_under(name, entries)]
    dotted = {key for key in entries if "." in key}.difference(record.wandb.get("dotted", ()))
    if dotted or (is_own and (gone or (changed and attempt > 1))):
        with recorder.trial.updating() as record:
            if dotted:
                known = record.wandb.get("dotted", ())
                record.wandb = {**record.wandb, "dotted": [*known, *sorted(dotted)]}
            for name in gone if is_own else ():
                del record.params[name]
            for name in changed.keys() & stored.keys() if is_own and attempt > 1 else ():
                first = {"from": encode(stored[name])}
                change = record.attempt(attempt).changed_params.setdefault(name, first)
                change["to"] = encode(changed[name])
    if changed:
        recorder.add_params({name: flat[name] for name in changed}, changed)


def _lies_under(name: str, keys: Iterable[str]) -> bool:
    return any(name == key or name.startswith(f"{key}.") for key in keys)
