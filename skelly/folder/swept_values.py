"""A swept command's values among the parameters that its script records under names of its own."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Collection
from typing import Any

from skelly.base.secrets import has_mask
from skelly.base.text import brief
from skelly.base.values import decode, same
from skelly.folder.identity import ParamTable, is_output
from skelly.folder.record import Record

SEED = "seed"

_SPELLINGS = {
    True: ("true", "yes", "on", "1", "t", "y"),
    False: ("false", "no", "off", "0", "f", "n"),
    None: ("null", "none", "~", ""),
}


def reconcile(record: Record, fresh: Collection[str]) -> None:
    """Have each of the point's values among the parameters once, and note any contradiction.

    Args:
        fresh: The parameters that the script has just recorded.
    """
    command = record.launch.command
    for name in command.values:
        if name in command.holders:
            continue
        flags = command.flags.get(name, ())
        wanted = [_plain(each) for each in (*flags, name)]
        named = [p for each in wanted for p in fresh if _plain(p) == each and not is_output(p)]
        if holder := next((p for p in named if holds(record, p, name)), None):
            hold(record, name, holder, is_own=name in fresh)
            continue
        # A value that is meant to be changed, as a base rate is scaled, has a name of its own.
        if other := next((p for p in named if _is_name_for(name, p)), None):
            said = f"{other}={brief(decode(record.params[other]))}"
            command.contradictions = {**command.contradictions, name: said}
        record.params.setdefault(name, command.values[name])
    for name in command.seed_names:
        record.params.pop(name, None)
    record.params.update(command.label)


def hold(record: Record, name: str, holder: str, *, is_own: bool = False) -> None:
    """Let one of the script's parameters stand for a placeholder.

    Args:
        is_own: Whether the script has a parameter of the placeholder's name as well.
    """
    command = record.launch.command
    command.holders = {**command.holders, name: holder}
    if command.contradictions:
        command.contradictions = {k: v for k, v in command.contradictions.items() if k != name}
    if name == SEED and holder not in ParamTable([record.params]).seeds:
        fold_seed(record, holder)
    elif name == SEED:
        record.params[holder] = command.values[SEED]  # The script may have kept it as text.
    is_added = name != holder and not is_own and name not in (record.given_params or ())
    if is_added and holder not in command.seed_names:
        record.params.pop(name, None)


def fold_seed(record: Record, name: str) -> None:
    """Record as `seed` what the script calls otherwise, or each seed would be a configuration."""
    command = record.launch.command
    command.seed_names = list(dict.fromkeys([*command.seed_names, name]))
    record.params.pop(name, None)
    if command.holders.get(SEED, name) in command.seed_names:
        taken = not same(record.params.get(SEED, command.values[SEED]), command.values[SEED])
        record.params["skelly_seed" if taken else SEED] = command.values[SEED]


def holds(record: Record, param: str, name: str, *, surely: bool = False) -> bool:
    """Say whether a parameter has a placeholder's value, as some parser may have read it.

    Args:
        surely: Whether to say no where that cannot be known.
    """
    command = record.launch.command
    if param not in record.params:
        return False
    recorded, text = decode(record.params[param]), command.texts[name]
    # What Hydra makes of `${...}` cannot be known.
    if has_mask([recorded, text]) or ("${" in text and recorded != text):
        return not surely
    return same(record.params[param], command.values[name]) or _reads_as(text, recorded)


def _reads_as(text: str, value: Any) -> bool:
    bare = text.strip().strip("'\"").casefold()
    if value is None or isinstance(value, bool):
        return bare in _SPELLINGS[value]
    if isinstance(value, int | float):
        with contextlib.suppress(ValueError):
            if isinstance(value, int) and bare.lstrip("+-").isdecimal():
                return int(bare) == value
            # It may have been through a 32-bit float.
            return bare == str(value) or math.isclose(float(bare), value, rel_tol=1e-6)
        with contextlib.suppress(ValueError):
            return int(bare, 0) == value
        return False
    if isinstance(value, list):
        items = re.findall(r"[^][(),\s]+", text)
        flat = re.findall(r"[^][(),\s]+", json.dumps(value, ensure_ascii=False))
        return len(items) == len(flat) and all(map(_is_item, items, flat))
    # A path may have been made absolute, and a choice an enum's member.
    own, bare = str(value).strip().strip("'\"").casefold().rstrip("/"), bare.rstrip("/")
    ending = re.sub(r"^(~|\.\.?)(/\.\.)*/", "", bare)
    return own == bare or own.endswith((f"/{ending}", f".{ending}"))


def _is_item(text: str, stored: str) -> bool:
    try:
        return _reads_as(text, json.loads(stored))
    except ValueError:  # A part of a text with spaces, or of a mapping.
        return _reads_as(text, stored)


def _plain(name: str) -> str:
    return name.replace("-", "_").casefold()


def _is_name_for(name: str, param: str) -> bool:
    """Say whether a placeholder is called as the parameter is, as `lr` is for `learning_rate`."""
    last = _plain(param).rpartition(".")[2]
    initials = "".join(word[:1] for word in last.split("_"))
    return name == SEED or _plain(name) in (_plain(param), last, initials)
