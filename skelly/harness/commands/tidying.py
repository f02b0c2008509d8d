"""What only several trials of swept commands can show, and what each trial then records."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping

from skelly.base.command_words import settings_in
from skelly.base.messages import warn
from skelly.base.text import first_few
from skelly.base.values import value_key
from skelly.folder import swept_values
from skelly.folder.circumstances import latest_described, source_key, source_of
from skelly.folder.identity import ParamTable, is_output
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Record, UnreadableTrial
from skelly.folder.swept_values import SEED
from skelly.harness.commands import placeholders
from skelly.harness.flags.spelling import canonical

_Records = Mapping[str, Record]
_Edit = Callable[[Record], None]


def tidy(project: ProjectDir) -> None:
    """Show each axis once, let seeds group, and keep different commands from being averaged."""
    records = {key: each for key, each in project.records().items() if each.launch.command}

    def edit(keys: Iterable[str], change: _Edit) -> None:
        for key in keys:
            changed = Record.parse(records[key].encode(), key)
            change(changed)
            if changed != records[key]:
                with contextlib.suppress(UnreadableTrial), project.trial(key).updating() as record:
                    change(record)
                records[key] = changed

    axes = defaultdict(list)
    for key, record in records.items():
        command = record.launch.command
        flags = placeholders.flags_of(command.words)
        for name in command.values:
            axes[name, record.launch.script, tuple(flags.get(name, ()))].append(key)
    for (name, *_), keys in axes.items():
        for param in _echoes([records[key] for key in keys], name):
            edit(keys, _holding(name, param))
    for keys, label in _labels(records):
        edit(keys, label)
    _warn_if_seeds_split(records.values())


def _point_without(record: Record, name: str) -> Hashable:
    command = record.launch.command
    return value_key([list(command.words), {**command.texts, name: None}])


def _echoes(records: list[Record], name: str) -> list[str]:
    """List the script's parameters that have an axis's value in all of these trials."""
    done = [each for each in records if each.is_done]
    # Only trials that differ in nothing else show that a parameter follows this axis.
    texts = defaultdict(set)
    for record in done:
        texts[_point_without(record, name)].add(record.launch.command.texts[name])
    is_sampled = any("draw" in (each.launch.sweep or {}) for each in done) and name != SEED
    if not any(len(each) > 1 for each in texts.values()) and not (is_sampled and len(done) > 2):
        return []
    if len({value_key(each.launch.command.values[name]) for each in done}) < 2:
        return []
    commands = [each.launch.command for each in done]
    taken = {p for each in commands for p in each.values}
    taken |= {p for each in commands for axis, p in each.holders.items() if axis != name}
    return [
        param
        for param in dict.fromkeys(p for each in done for p in each.params)
        if param not in taken and not is_output(param) and param != "skelly_seed"
        if all(
            (param in each.launch.command.seed_names and name == SEED)
            or swept_values.holds(each, param, name, surely=True)
            for each in done
        )
    ]


def _holding(name: str, param: str) -> _Edit:
    def change(record: Record) -> None:
        command = record.launch.command
        if not swept_values.holds(record, param, name, surely=True):
            return
        if name not in command.holders and name not in command.contradictions:
            swept_values.hold(record, name, param)
        elif name == SEED and param not in ParamTable([record.params]).seeds:
            swept_values.fold_seed(record, param)

    return change


def _warn_if_seeds_split(records: Iterable[Record]) -> None:
    points = defaultdict(list)
    for record in (each for each in records if each.is_done):
        code = source_key(source_of(record, latest_described(record)))
        points[_point_without(record, SEED), code].append(record.params)
    tables = [ParamTable(params) for params in points.values()]
    names = {n: None for t in tables for n in t.varying if n not in t.incidental(t.varying)}
    if names:
        warn(
            f"The seeds of one point differ in {first_few(list(names))}, so reports take each for "
            f"a configuration. If that makes no difference, give them --ignore {','.join(names)}."
        )


def _labels(records: _Records) -> list[tuple[list[str], _Edit]]:
    """Return labels for the trials of commands that only unrecorded words tell apart."""
    own = {key: _unrecorded(record) for key, record in records.items()}
    rivals: dict[frozenset[str], set[frozenset[str]]] = defaultdict(set)
    by_configuration = defaultdict(set)
    for key in (key for key in records if records[key].is_done):
        by_configuration[_configuration(records[key])].add(frozenset(own[key]))
    for alike in by_configuration.values():
        for each in alike if len(alike) > 1 else ():
            rivals[each] |= alike
    if not rivals:
        return []
    shared = frozenset.intersection(*rivals)
    found = []
    for words in rivals:
        keys = [key for key in records if frozenset(own[key]) == words]
        found.append((keys, _labelling(" ".join(w for w in own[keys[0]] if w not in shared))))
    if any(not records[key].launch.command.label for keys, _ in found for key in keys):
        warn(
            "Two commands gave trials with the same parameters. So that those are not taken for "
            "seeds of one configuration, the words that differ are recorded as the parameter "
            "`command`. If they make no difference, give reports --ignore command."
        )
    return found


def _labelling(text: str) -> _Edit:
    def change(record: Record) -> None:
        command = record.launch.command
        name = next(iter(command.label), "skelly_" * ("command" in record.params) + "command")
        command.label, record.params[name] = {name: text}, text

    return change


def _configuration(record: Record) -> Hashable:
    """Two scripts are told apart by their code, where that is kept."""
    table = ParamTable([record.params])
    skipped = {*table.seeds, *table.incidental(table.names), *record.launch.command.label}
    params = {name: value for name, value in record.params.items() if name not in skipped}
    has_code = (record.provenance.get("source") or {}).get("files")
    return value_key(params), record.launch.script if has_code else None


def _unrecorded(record: Record) -> list[str]:
    """List the parts of a trial's command of which its parameters say nothing."""
    command = record.launch.command
    names = {canonical(name) for name in (*record.params, *command.seed_names)} - {*command.label}
    found = []
    for key, words, value in settings_in(command.words[_program(record) :]):
        is_axis = value in (f"{{{name}}}" for name in command.holders)
        if not is_axis and canonical(key) not in names and not is_output(canonical(key)):
            found.append(shlex.join(words))
    return found


def _program(record: Record) -> int:
    """Return where a command goes on after `skelly wandb -- python`, which changes no result."""
    words = list(record.launch.command.words)
    start = words.index("--") + 1 if "--" in words and "wandb" in words[: words.index("--")] else 0
    return start + os.path.basename([*words, ""][start]).startswith("python")
