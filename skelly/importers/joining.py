"""Bringing a run in once and with its config, in however many files its tool wrote it."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from skelly.base.messages import warn
from skelly.base.text import counted, first_few, storable
from skelly.base.values import decode
from skelly.folder.journal import rows_after
from skelly.folder.trial_dir import TrialDir
from skelly.importers import config_files
from skelly.importers.copies.backups import Backups
from skelly.importers.copies.matching import RunCopy, grouped
from skelly.importers.copies.merging import merged
from skelly.importers.discovery import Found, discover
from skelly.importers.evidence import agreement
from skelly.importers.ledger import Earlier, Ledger, note_of
from skelly.importers.runs import (
    ImportRequest,
    Skipped,
    SourceMedia,
    SourceRow,
    SourceRun,
    file_stamps,
)
from skelly.importers.tools import history, huggingface
from skelly.importers.tools.lightning import versions as lightning
from skelly.importers.tools.mlflow import stores as mlflow
from skelly.importers.tools.tensorboard import event_folders as tensorboard

# Which copy leads, after a tracker's own. Events come last, as they hold 32-bit floats.
_LEADS = (huggingface.TOOL, lightning.TOOL, history.TOOL, tensorboard.TOOL)
# Copying a folder gives its files new times, but not this far apart.
_CONFIG_LAG_S = 3600
_BACKUP = "another folder has the very same files"


def once_each(requests: Sequence[ImportRequest], ledger: Ledger) -> Iterator[Found | Path]:
    """Yield what `discover` finds under the sources, with the copies of each run joined."""
    found: dict[tuple[object, ...], RunCopy] = {}
    unknown: list[Path] = []
    backups = Backups()
    followed = {x for trial in ledger for x in (trial.note.origin, *(trial.note.copies or ()))}
    for request in requests:
        for item in discover(request):
            if isinstance(item, Path):
                unknown.append(item)
            elif isinstance(item, Skipped) or item[0] == mlflow.TOOL:
                yield item
            elif item[1].part:  # A file of many runs is open only while it is searched.
                copy = RunCopy(*item)
                is_backup = backups.original_of(copy) and _origin(copy) not in followed
                yield Skipped(str(copy.run.origin), _BACKUP) if is_backup else item
            else:
                copy = RunCopy(*item)
                copy.configs = _configs(copy, request)
                found.setdefault((copy.tool, _origin(copy), copy.run.own_id), copy)
    configs = {path for copy in found.values() for path in copy.configs}
    twins = []
    for key, copy in sorted(found.items(), key=lambda item: _origin(item[1]) not in followed):
        if backups.original_of(copy):
            trial = None if copy.run.own_id else ledger.latest(note_of(copy.tool, copy.run))
            if not (trial and trial.note.origin == _origin(copy)):
                yield Skipped(str(found.pop(key).run.origin), _BACKUP)
            else:
                twins.append(str(copy.run.origin))
    if twins:
        warn(f"Each of these is a second trial of the very same files: {first_few(twins, 3)}.")
    uses = Counter(key for copy in found.values() for key in _keys(copy))
    whole = []
    for copy in found.values():
        if any(uses[key] > 1 for key in _keys(copy)) or _has_pieces_elsewhere(copy, ledger):
            yield copy.tool, copy.run
        else:
            whole.append(copy)
    joiner = _Joiner(whole, ledger, requests[0].flags)
    yield from joiner.runs()
    if unsure := sorted(str(copy.run.origin) for copy in joiner.unsure if not copy.is_stored):
        warn(
            f"Did not join {first_few(unsure, 4)}: their scores fit several runs equally well, so "
            "a run may now be two trials. Put each run's files in a folder of its own, or import "
            "only one format."
        )
    if doubles := joiner.doubles:
        words = ["skelly", "rm", str(doubles[0].path.parents[1]), *(trial.id for trial in doubles)]
        warn(
            f"An earlier import made a second trial of {counted(len(doubles), 'run')}, going by "
            f"the scores. The first now has the values of both. If you agree: {shlex.join(words)}"
        )
    yield from (path for path in unknown if path.resolve() not in configs)


def _keys(copy: RunCopy) -> set[tuple[str, str]]:
    """Pieces of a run share an id, and runs of one folder an origin. Neither can be joined."""
    return {(copy.tool, key) for key in (_origin(copy), copy.run.own_id) if key}


def _has_pieces_elsewhere(copy: RunCopy, ledger: Ledger) -> bool:
    run = copy.run
    known = ledger.latest(note_of(copy.tool, run))
    return bool(run.rejoin and known and run.rejoin(known.note.mark) is not run)


def _configs(copy: RunCopy, request: ImportRequest) -> list[Path]:
    """Trackers keep their own. Hugging Face's `config.json` is the model's, and not the run's."""
    if copy.tool not in _LEADS:
        return []
    source = request.source.resolve()
    if source.is_file() and not copy.run.origin.is_dir():
        alike = (x for x in source.parent.glob(f"*{source.suffix}") if x != source)
        if copy.tool == history.TOOL and any(x.name not in history.CONFIG_NAMES for x in alike):
            return []  # It may be that of a history that was not asked for.
    found = config_files.configs_for(copy.home, source)
    if copy.tool == huggingface.TOOL:
        return [path for path in found if config_files.folder_of(path) != path.parent]
    return [x for x in found if copy.tool != lightning.TOOL or x != copy.home / lightning.HPARAMS]


class _Joiner:
    """Decides what becomes of the runs that one command found.

    Attributes:
        unsure: Sources that were not joined, since they fit several others.
        doubles: Trials that repeat another. They are the user's to delete, as they may have notes.
    """

    def __init__(self, copies: list[RunCopy], ledger: Ledger, flags: str) -> None:
        self._copies, self._ledger, self._flags = copies, ledger, flags
        self.unsure: set[RunCopy] = set()
        self.doubles: list[TrialDir] = []
        self._refused: set[Path] = set()
        self._stamps = {copy: _stamp(copy) for copy in copies}
        self._is_mixed = len({copy.form for copy in copies}) > 1
        self._by_trial: defaultdict[str, list[RunCopy]] = defaultdict(list)
        holders = {
            origin: earlier
            for earlier in sorted(ledger, key=lambda earlier: earlier.note.at)
            for origin in earlier.note.copies or ()
        }
        for copy in copies:
            copy.trial = holders.get(_origin(copy)) or self._own_trial(copy)
            if copy.trial:
                self._by_trial[copy.trial.dir.id].append(copy)

    def runs(self) -> Iterator[Found]:
        settled = {
            trial_id: copies
            for trial_id, copies in self._by_trial.items()
            if all(map(self._is_unchanged, copies))
        }
        fresh = [x for x in self._copies if not (x.trial and x.trial.dir.id in settled)]
        groups = []
        for group in grouped(fresh + self._stored(fresh), self.unsure):
            stored = [copy.trial for copy in group if copy.is_stored and copy.trial]
            sources = [copy for copy in group if not copy.is_stored]
            # A new copy of a run that has not changed is joined to its sources, if they are here.
            woken = [x for trial in stored if sources for x in settled.pop(trial.dir.id, ())]
            is_new = not woken and not any(map(self._own_trial, sources))
            if sources and stored and is_new and not any(_outlasts(x, stored[0]) for x in sources):
                yield from (_already_here(copy, stored[0]) for copy in sources)
            elif sources:
                groups += grouped(woken + sources, self.unsure) if woken else [sources]
        for copies in settled.values():
            assert copies[0].trial
            yield _as_it_was(copies[0].trial, copies)
            self._note_doubles(copies[0].trial, copies)
        owners = Counter(
            folder
            for group in (*groups, *settled.values())
            for folder in {x for copy in group for x in (copy.home, *copy.home.parents)}
        )
        for group in groups:
            yield from self._run(group, owners)

    def _own_trial(self, copy: RunCopy) -> Earlier | None:
        return self._ledger.latest(note_of(copy.tool, copy.run))

    def _is_unchanged(self, copy: RunCopy) -> bool:
        if not copy.trial or self._flags not in ("", copy.trial.note.flags):
            return False
        return (copy.trial.note.copies or {}).get(_origin(copy)) == self._stamps[copy]

    def _stored(self, fresh: list[RunCopy]) -> list[RunCopy]:
        """Return the trials that a source with none of its own may repeat."""
        own = [self._own_trial(copy) for copy in fresh]
        taken = {trial.dir for trial in own if trial}
        new = {copy.form for copy, trial in zip(fresh, own, strict=True) if not trial}
        trials = [*self._ledger, *self._ledger.stood_in] if new else []
        stored = (_copy_of(trial) for trial in trials if trial.dir not in taken)
        return [copy for copy in stored if new != {copy.form}]

    def _run(self, group: list[RunCopy], owners: Counter[Path]) -> Iterator[Found]:
        lead, *others = group = sorted(group, key=self._precedence)
        known = self._own_trial(lead)
        had = (known and known.note.copies) or {}
        # Among other formats, a run alone is noted too, so as not to be compared again.
        if not (others or lead.configs or had or (self._is_mixed and not lead.run.rejoin)):
            yield lead.tool, lead.run
            return
        run = functools.reduce(merged, (copy.run for copy in group))
        named = [x for x in group if x.run.own_id] + [x for x in others if _is_folder_of(x, lead)]
        run.name = (named or group)[0].run.name
        is_same = bool(known and _holds(known, lead))
        if not run.own_id:
            # The config may since have been edited or overwritten for a later run.
            earlier = decode(known.dir.read().params) if known and is_same else {}
            configs = []
            for path in dict.fromkeys(path for copy in group for path in copy.configs):
                if earlier and had:
                    if _contradicts(path, earlier):
                        yield Skipped(
                            str(path), "its run keeps the parameters it was imported with"
                        )
                elif not (why := self._doubt(path, group, owners)):
                    configs.append(path)
                elif path not in self._refused and lead.opening is not None:
                    self._refused.add(path)
                    yield Skipped(str(path), why)
            run = _with_configs(run, configs, {} if configs else earlier)
        # Its rows may then differ from its trial's in ways that would make it another run.
        run.is_known = is_same and bool(others or len(had) > 1 or self._flags)
        run.copies = {_origin(copy): self._stamps[copy] for copy in group}
        run.stamp = _joint_stamp(run.copies)
        yield lead.tool, run
        if (trial := self._own_trial(lead)) and trial.note.copies == run.copies:
            self._note_doubles(trial, others)

    def _note_doubles(self, trial: Earlier, copies: list[RunCopy]) -> None:
        """Find the second trial that an earlier import made of a run."""
        for copy in copies:
            double = self._own_trial(copy)
            if double and double.dir != trial.dir and _holds(double, _copy_of(trial)):
                self.doubles.append(double.dir)

    def _precedence(self, copy: RunCopy) -> tuple[object, ...]:
        """A run that has a trial stays with it."""
        rank = _LEADS.index(copy.tool) if copy.tool in _LEADS else -1
        trial = self._own_trial(copy)
        has_led = bool(trial and len(trial.note.copies or ()) > 1)
        return not has_led, not trial, rank, copy.form

    def _doubt(self, config: Path, group: list[RunCopy], owners: Counter[Path]) -> str | None:
        """Say why a config may not be this run's."""
        if not self._is_alone_in(config_files.folder_of(config), group, owners):
            return "it lies beside several runs, so none is given it"
        ended = max((time for copy in group for _, _, time in copy.files), default=math.inf)
        if config.stat().st_mtime > ended + _CONFIG_LAG_S:
            return (
                "it was changed over an hour after the history beside it, so it may be a later "
                "run's. If it is not, `touch` that history and import again"
            )
        return None

    def _is_alone_in(self, folder: Path, group: list[RunCopy], owners: Counter[Path]) -> bool:
        """Say whether a folder's config can be no other run's. A damaged file is no rival."""
        if owners[folder] < 2:
            return True
        is_home = any(copy.home == folder for copy in group)
        rivals = (
            copy
            for copy in self._copies
            if copy not in group
            and (copy.home == folder if is_home else copy.home.is_relative_to(folder))
        )
        return not any(copy.opening is not None for copy in rivals)


def _contradicts(config: Path, params: dict[str, Any]) -> bool:
    stored = RunCopy(history.TOOL, SourceRun(config, "", list), [config]).settings()
    return any(name not in params or str(params[name]) != str(x) for name, x in stored.items())


def _is_folder_of(copy: RunCopy, table: RunCopy) -> bool:
    """A run is better named after its folder than after the `results.csv` in there."""
    return table.tool == history.TOOL and copy.run.origin.resolve() == table.home


def _origin(copy: RunCopy) -> str:
    return storable(str(copy.run.origin.resolve()))


def _stamp(copy: RunCopy) -> str:
    text = storable(copy.run.stamp + file_stamps(copy.configs))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _joint_stamp(copies: dict[str, str]) -> str:
    return " ".join(sorted(copies.values()))


def _copy_of(trial: Earlier) -> RunCopy:
    """Stand a trial in for the source that it came from, which may be gone."""
    note = trial.note

    def rows() -> Iterator[SourceRow]:
        run.params = decode(trial.dir.read().params)
        for row in filter(None, rows_after(trial.journal, 0)):
            yield row["iteration"], row["logged_at"], decode(row["values"])

    stamp = _joint_stamp(note.copies or {})
    run = SourceRun(
        Path(note.origin or trial.dir.path), stamp, rows, note.own_id, note.part, note.mark
    )
    return RunCopy(note.tool, run, trial=trial, is_stored=True)


def _holds(trial: Earlier, copy: RunCopy) -> bool:
    found = agreement(_copy_of(trial).sample(), copy.sample())
    return bool(found and found.digits)


def _outlasts(copy: RunCopy, trial: Earlier) -> bool:
    """Say whether a source goes on after a trial's end, as a run forked from it does."""
    own, other = _copy_of(trial).sample(), copy.sample()
    found = agreement(own, other)
    return not found or any(
        len(other.curves[name].by_step) > len(own.curves[repeated].by_step) + 1
        for name, repeated in found.repeats.items()
    )


def _as_it_was(trial: Earlier, copies: list[RunCopy]) -> Found:
    """Return what the writer will find unchanged, whichever of a run's copies were asked for."""
    stored = _copy_of(trial)
    lead = next((copy for copy in copies if _origin(copy) == str(stored.run.origin)), copies[0])
    return stored.tool, dataclasses.replace(stored.run, name=lead.run.name)


def _already_here(copy: RunCopy, trial: Earlier) -> Skipped:
    source = f"came from {trial.note.origin}" if trial.note.origin else "skelly tracked"
    return Skipped(
        str(copy.run.origin), f"it has the values of trial {trial.dir.id}, which {source}"
    )


def _with_configs(source: SourceRun, configs: list[Path], earlier: dict[str, Any]) -> SourceRun:
    """A history's own parameters come before those of a config."""

    def rows() -> Iterator[SourceRow | SourceMedia]:
        yield from source.rows()
        vars(run).update({name: x for name, x in vars(source).items() if name not in own})
        run.left_out = dict(source.left_out)
        params = dict(earlier)
        for path in reversed(configs):
            params |= config_files.read_config(path, run.left_out)
        run.params = params | source.params

    own = ("rows", "stamp", "copies", "is_known", "config_files")
    run = dataclasses.replace(source, rows=rows, config_files=configs)
    return run
