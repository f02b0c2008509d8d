"""A trial's provenance in a few lines. `--format json` has all of it."""

from __future__ import annotations

import shlex
from typing import Any

from skelly.postprocess.stored_trial import StoredTrial
from skelly.report.terminal.screen import Line, Screen
from skelly.report.wording import counted

_MAIN_PACKAGES = ("torch", "jax", "tensorflow", "lightning", "transformers", "numpy")
_MAX_COMMAND_WORDS = 30
_MAX_ITEM_WIDTH = 60


def provenance_lines(screen: Screen, trial: StoredTrial) -> list[Line]:
    """Say how the first attempt was started, with which code, and where."""
    facts = trial.provenance
    imported = _part(facts, "imported", dict)
    fields = {
        "imported": ([str(imported[key]) for key in ("tool", "source") if key in imported], "  "),
        "command": (_command(facts), " "),
        "code": ([*_git(_part(facts, "git", dict)), *_source(_part(facts, "source", dict))], "  "),
        "machine": (_machine(facts), "  "),
        "software": (_software(facts), "  "),
    }
    lines = []
    for label, (items, gap) in fields.items():
        if items:
            spans = [[screen.span(screen.cut(item, _MAX_ITEM_WIDTH))] for item in items]
            lines += screen.field(label, spans, gap)
    return lines


def _part(facts: dict[str, Any], key: str, kind: type) -> Any:
    """Return an empty value for a key that is missing, as in older trials, or of another type."""
    return facts[key] if isinstance(facts.get(key), kind) else kind()


def _command(facts: dict[str, Any]) -> list[str]:
    words = [shlex.quote(str(word)) for word in _part(facts, "command", list)]
    return words[:_MAX_COMMAND_WORDS] + ["..."] * (len(words) > _MAX_COMMAND_WORDS)


def _git(git: dict[str, Any]) -> list[str]:
    if not git:
        return []
    commit, branch = _part(git, "commit", str)[:10] or "no commit", _part(git, "branch", str)
    state = " with uncommitted changes" if git.get("dirty") else ""
    if git.get("dirty") is None:
        state = " (changes unknown)"
    return [f"{commit} on {branch}{state}" if branch else f"{commit}{state}"]


def _source(source: dict[str, Any]) -> list[str]:
    files, skipped = _part(source, "files", dict), _part(source, "skipped", dict)
    kept = [f"{counted(len(files), 'file')} in source/"] if files else []
    return kept + ["some files not kept"] * bool(skipped)


def _machine(facts: dict[str, Any]) -> list[str]:
    gpus, cpus = list(map(str, _part(facts, "gpus", list))), _part(facts, "cpu_count", int)
    cards = [f"{gpus.count(name)} x {name}" for name in dict.fromkeys(gpus)]
    return list(filter(None, [_part(facts, "host", str), cpus and counted(cpus, "CPU"), *cards]))


def _software(facts: dict[str, Any]) -> list[str]:
    packages = _part(facts, "packages", dict)
    versions = {"python": facts.get("python")} | {n: packages.get(n) for n in _MAIN_PACKAGES}
    return [f"{name} {version}" for name, version in versions.items() if version]
