"""Caveats about trials whose scripts were written for another tool, and so tell skelly less."""

from __future__ import annotations

import itertools
import shlex
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from skelly.base.command_words import settings_in
from skelly.base.text import brief, counted, first_few
from skelly.folder.identity import MACHINE_PARAMS, RANK_PARAM, is_output
from skelly.index.queries import TrialEntry
from skelly.postprocess.grouping import Grouping
from skelly.postprocess.statistics.caveats import Caveat
from skelly.postprocess.statistics.summary import Study

# Each command takes a read of its trial's record, so only the leading trials' are compared.
_MAX_COMMANDS = 200


def of_study(study: Study, *, may_block: bool = True) -> Iterator[Caveat]:
    """Note what such trials may have hidden from the grouping and from their scores.

    Args:
        may_block: Whether a ranking across W&B projects is unfair, and not what was asked for.
    """
    yield from _projects(study, may_block)
    yield from _ranks(study)
    yield from _run_names(study.grouping)
    room = _MAX_COMMANDS
    for each in (each for each in study.scored if len(each.trials) > 1):
        if study.grouping.pooled or room < 2:
            break
        if found := list(commands(each.trials[:room], study.grouping)):
            yield from found
            break
        room -= len(each.trials)
    if again := [reading.trial for reading in study.used if reading.is_measured_again]:
        yield Caveat(
            "measured_again",
            f"{first_few([trial.name or trial.id for trial in again], 3)} logged several values "
            f"of {study.criterion.metric} for one step or epoch, as after a resume or in an "
            "evaluation on other data. All of them count, so the best or the last may not be the "
            "one that you mean.",
        )


def _projects(study: Study, may_block: bool) -> Iterator[Caveat]:
    grouping, column = study.grouping, study.grouping.wandb.project
    if column not in grouping.labelled:
        return
    found = dict.fromkeys(study.values(each).get(column) for each in study.scored)
    if len(found) > 1:
        names = first_few([brief(name, 30) if name else "none" for name in found])
        yield Caveat(
            "projects",
            f"The trials are of different W&B projects ({names}), whose scores may not be "
            f"comparable. Pass --per {column} to compare within each, or --ignore {column} if "
            "they are one task.",
            blocks=may_block and len(found.keys() - {None}) > 1,
        )


def _ranks(study: Study) -> Iterator[Caveat]:
    if RANK_PARAM not in study.grouping.by:
        return
    if 0 < (count := sum(RANK_PARAM in r.trial.params for r in study.used)) < len(study.used):
        yield Caveat(
            "ranks",
            f"The configurations include {counted(count, 'trial')} of other ranks than 0, which "
            f"are no rivals of it. To leave them out, pass --where '{RANK_PARAM} == None'.",
        )


def _run_names(grouping: Grouping) -> Iterator[Caveat]:
    """Text that comes with only one seed may name the run. `optimizer` may too, so none is sure."""
    trials, maker = grouping.trials, grouping.versions.maker
    seeds = [grouping.places[trial.id].seed for trial in trials]

    def has_several_seeds(columns: Sequence[str]) -> bool:
        found: dict[Hashable, set[Hashable]] = defaultdict(set)
        for key, seed in zip(grouping.table.keys(columns), seeds, strict=True):
            found[key].add(seed)
        return any(len(each) > 1 for each in found.values())

    def is_text(name: str) -> bool:
        return all(isinstance(t.params.get(name), str) and maker(t) != "native" for t in trials)

    names = [name for name in grouping.by if is_text(name) and not has_several_seeds([name])]
    # Without recorded seeds, any setting that was tried once looks the same.
    if not names or any(isinstance(seed, str) for seed in seeds):
        return
    if has_several_seeds([name for name in grouping.by if name not in names]):
        yield Caveat(
            "run_names",
            f"Each seed has its own {first_few(names)}, so none are averaged. If that only names "
            f"the run, pass --ignore {','.join(names)}.",
        )


def commands(trials: Sequence[TrialEntry], grouping: Grouping) -> Iterator[Caveat]:
    """Note the words, of W&B runs that count as the same, that differ and are in no config."""
    versions = grouping.versions
    own = (t for t in trials if versions.maker(t) == "wandb" and not t.circumstances.added)
    found = [(t, _settings(words)) for t in own if (words := versions.command(t))]
    differing = {
        text: None
        for trial, settings in found
        for text, (name, value) in settings.items()
        if not all(text in others for _, others in found) and not _is_known(trial, name, value)
    }
    if differing:
        yield Caveat(
            "commands",
            "Runs that count as one configuration were started with different words, which their "
            f"configs do not hold: {first_few([brief(each, 40) for each in differing])}. If those "
            "matter, put them in the config, or tell the runs apart with --by config,name or tags.",
        )


def _settings(command: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Return the name and the value of each setting after the script, by its text."""
    return {
        shlex.join(words): (key.replace("-", "_").rpartition(".")[2], value)
        for key, words, value in itertools.islice(settings_in(command[1:]), 1, None)
    }


def _is_known(trial: TrialEntry, name: str, value: str) -> bool:
    """Say whether a setting is a parameter, or only says where to run, write or resume."""
    if name == "seed" or name in MACHINE_PARAMS or is_output(name) or "resume" in name.split("_"):
        return True
    params = trial.params.items()
    return value == trial.name or any(
        k.rpartition(".")[2] == name or str(v) == value for k, v in params
    )
