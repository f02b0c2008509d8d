"""Making a run a trial, or adding to the trial that it already is. Either happens whole or not."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from skelly.base import files, secrets
from skelly.base.params import flatten_params
from skelly.base.text import storable
from skelly.base.values import encode
from skelly.errors import BadFile, SkellyError
from skelly.folder import media
from skelly.folder.history import RowHistory
from skelly.folder.journal import Journal, count_lines, is_valid_time
from skelly.folder.labels import give_tags, label
from skelly.folder.launch import Launch
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import Attempt, Kept, Record, new_trial_id, seconds, timestamp
from skelly.folder.trial_dir import TrialDir
from skelly.importers.asides import provenance_of, write_asides
from skelly.importers.ledger import Earlier, Ledger, Note, name_of, note_of
from skelly.importers.rows import Relation, WrittenRows, compare, put_new_lines_last, write_rows
from skelly.importers.runs import Skipped, SourceRun
from skelly.importers.summaries import RunEnd, Sighting, trial_of
from skelly.tracking.correcting.block import carry_over

Change = Literal["new", "updated", "unchanged"]

# Without an id to say otherwise, rows like these are another run's.
_STRANGERS = (Relation.SHORTER, Relation.OTHER)


class Arrival(NamedTuple):
    """What became of a run. `rows` is how many the project gained."""

    change: Change
    trial_id: str
    rows: int = 0


class Writer:
    """Brings runs into one project, which the caller has locked."""

    def __init__(self, project: ProjectDir, flags: str, on_rows: Callable[[int], None]) -> None:
        self._project = project
        self.ledger = Ledger(project)
        self._flags, self._on_rows = flags, on_rows
        self._starts: dict[float, int] = {}

    def whole(self, tool: str, run: SourceRun) -> SourceRun | Skipped:
        """Return a run together with any pieces of it that were imported from elsewhere."""
        while run.rejoin and (known := self.ledger.latest(note_of(tool, run))):
            rejoined = run.rejoin(known.note.mark)
            if isinstance(rejoined, Skipped) or rejoined.own_id == run.own_id:
                return rejoined
            run = rejoined  # Its id was another run's, so it has taken a longer one.
        return run

    def bring(self, tool: str, run: SourceRun) -> Arrival | Skipped:
        """Import a run. Raises `BadFile` for its faults, and OSError for the project's."""
        note = note_of(tool, run, self._flags)
        known = self.ledger.latest(note)
        if known and known.note.stamp == note.stamp and self._flags in ("", known.note.flags):
            return Arrival("unchanged", known.dir.id)
        draft = TrialDir(files.aside(self._project.trials / "import"))
        draft.path.mkdir()
        try:
            outcome = self._bring_changed(run, note, known, draft)
        finally:
            files.remove(draft.path)
        if isinstance(outcome, Arrival):
            self.ledger.learn(self._project.trial(outcome.trial_id))
        return outcome

    def _bring_changed(
        self, run: SourceRun, note: Note, known: Earlier | None, draft: TrialDir
    ) -> Arrival | Skipped:
        journal = draft.journal(Journal(1))
        clock = known.started_at if known else self._start_of(run)
        written = write_rows(run, journal, clock, self._on_rows)
        mark = run.mark and storable(run.mark)
        note = note._replace(mark=mark, opening=written.opening, rows=written.rows)
        note = note._replace(name=name_of(run))
        earlier, relation = self._match(run, note, known, journal, written)
        if earlier and earlier.was_resumed and relation is Relation.SAME:
            return Arrival("unchanged", earlier.dir.id)
        if why := _reason_to_skip(run, written, earlier, relation):
            return Skipped(run.name or str(run.origin), why)
        if earlier is not known:
            clock = earlier.started_at if earlier else self._start_of(run)
            if written.first_time is None:
                written = write_rows(run, journal, clock, self._on_rows)
        media.sync(draft, stored := media.present_in(draft))
        files.sync(journal)
        if earlier:
            _move_media(stored, draft, earlier.dir)
            return _update(earlier, relation, run, note, journal, written)
        started_at = _valid(run.started_at) or written.first_time or clock
        record = Record.new(Attempt.new(1, None))
        record.started_at = timestamp(self._in_order(started_at))
        record.id = new_trial_id(record.started_at)
        record.name = note.name
        _describe(record, run, note, written)
        _mark_activity(draft, run, written)
        write_asides(run, draft, started_at)
        draft.write(record)
        draft.path.rename(self._project.trial(record.id))
        return Arrival("new", record.id, written.rows)

    def _match(
        self, run: SourceRun, note: Note, known: Earlier | None, journal: Path, written: WrittenRows
    ) -> tuple[Earlier | None, Relation]:
        """Find the trial that this run is. A file that another run overwrote is a new one."""
        timed = written.first_time is not None
        is_reread = bool(known and known.note.stamp == note.stamp)
        if note.is_summary and known and (run.own_id or is_reread):
            return known, _summary_relation(known, note, journal, timed)
        if note.is_summary or (run.own_id and not known):
            began = _valid(run.started_at) or written.first_time
            if held := trial_of(Sighting(note, _params(run), began, journal), self.ledger):
                return held, _summary_relation(held, note, journal, timed)
            if known and known.note.is_summary:
                return None, Relation.OTHER
        if known:
            relation = _relation(known, journal, timed)
            is_marked = note.mark and note.mark == known.note.mark
            if run.own_id or is_marked or run.is_known or is_reread or relation not in _STRANGERS:
                has_shrunk = is_reread and relation is Relation.SHORTER and not run.is_known
                return known, Relation.OTHER if has_shrunk else relation
        for other in self.ledger.alike(note) if written.rows and not run.own_id else ():
            has_moved = not os.path.exists(other.note.origin)
            is_namesake = Path(other.note.origin).name == run.origin.name
            if (has_moved or is_namesake) and other.dir.read().params in ({}, _params(run)):
                relation = _relation(other, journal, timed)
                if relation is Relation.SAME or (has_moved and relation not in _STRANGERS):
                    return other, relation
        return None, Relation.OTHER

    def _start_of(self, run: SourceRun) -> float:
        return _valid(run.started_at) or _valid(run.origin.stat().st_mtime) or 0.0

    def _in_order(self, started_at: float) -> float:
        """Keep runs that start at the same moment in the order that they were found."""
        started_at = round(started_at, 6)  # Or a microsecond more could round to the same one.
        self._starts[started_at] = twins = self._starts.get(started_at, -1) + 1
        return started_at + twins * 1e-6


def _move_media(names: set[str], draft: TrialDir, trial: TrialDir) -> None:
    if new := names - media.present_in(trial):
        trial.media.mkdir(exist_ok=True)
        for name in new:
            os.replace(draft.media / name, trial.media / name)
        files.sync(trial.media)


def _reason_to_skip(
    run: SourceRun, written: WrittenRows, earlier: Earlier | None, relation: Relation
) -> str | None:
    if not (written.rows or written.media or run.params or run.error):
        return "it has no metrics and no parameters"
    if earlier and relation is Relation.SHORTER:
        if run.is_summary:  # With no trial's id in it, a table's rows are reported together.
            return "the project already holds a later summary or the whole history"
        return f"trial {earlier.dir.id} already holds all of it, and more"
    if earlier and earlier.was_resumed:
        return f"it changed, but its trial {earlier.dir.id} has since been resumed here"
    return None


def _relation(earlier: Earlier, journal: Path, timed: bool) -> Relation:
    if not earlier.journal.exists():
        return Relation.FULLER
    return compare(earlier.journal, journal, timed=timed)


def _summary_relation(earlier: Earlier, note: Note, journal: Path, timed: bool) -> Relation:
    """A summary replaces neither a history nor a later summary."""
    if note.is_summary and not earlier.note.is_summary and earlier.note.own_id:
        if earlier.note.mark:
            return Relation.SHORTER
    elif note.is_summary and earlier.note.origin != note.origin:
        old, new = RunEnd.of(earlier.journal), RunEnd.of(journal)
        if (new.iteration, timed and new.time) < (old.iteration, timed and old.time):
            return Relation.SHORTER
    return _relation(earlier, journal, timed)


def _update(
    earlier: Earlier,
    relation: Relation,
    run: SourceRun,
    note: Note,
    journal: Path,
    written: WrittenRows,
) -> Arrival:
    """Place the journal, then the record: a kill between them is mended by the next import."""
    history, started_at = RowHistory.of(earlier.dir), earlier.dir.read().started_at
    began = _valid(run.started_at) or written.first_time
    # It may have gained its rows' true times, or a session that came before the others.
    if (run.is_known or run.rejoin) and began and began < earlier.started_at - 1:
        started_at = timestamp(began)
    write_asides(run, earlier.dir, seconds(started_at))
    if relation is Relation.LONGER:
        put_new_lines_last(earlier.journal, journal)
    with earlier.dir.updating() as record:
        before = (record.status, record.params, record.tags, record.name)
        if relation in (Relation.FULLER, Relation.OTHER):
            _supersede(earlier, record)
        note = note._replace(attempt=record.latest.number)
        if earlier.note.own_id and not note.own_id and note.is_summary:
            note = note._replace(own_id=earlier.note.own_id, mark=None)
        if relation is not Relation.SAME:
            os.replace(journal, earlier.dir.journal(Journal(note.attempt)))
        elif note.origin != earlier.note.origin and os.path.exists(earlier.note.origin):
            note = note if run.own_id else earlier.note  # A copy: go on following the original.
        if note.name not in (None, note.own_id) and record.name == earlier.note.name:
            record.name = note.name
        record.started_at = started_at
        _describe(record, run, note, written)
        _mark_activity(earlier.dir, run, written)
        after = (record.status, record.params, record.tags, record.name)
    if history.corrections and relation in (Relation.FULLER, Relation.OTHER):
        carry_over(earlier.dir, history)
    if relation is Relation.FULLER:
        earlier.journal.write_bytes(b"")  # Every value of it is in the new journal.
    change: Change = "unchanged" if relation is Relation.SAME and before == after else "updated"
    return Arrival(change, earlier.dir.id, max(0, written.rows - earlier.note.rows))


def _supersede(earlier: Earlier, record: Record) -> None:
    """Start an attempt that replaces the imported rows, and keeps those added by `reopen`."""
    reopened = [j for j in RowHistory.of(earlier.dir, record).journals if j.is_reopened]
    old = record.latest
    old.status, old.ended_at = "interrupted", old.started_at
    attempt = Attempt.new(old.number + 1, None)
    lines = {j.name: count_lines(earlier.dir.journal(j))[0] for j in reopened}
    attempt.kept = Kept(lines=lines, checkpoints=[])
    record.add_attempt(attempt)


def _describe(record: Record, run: SourceRun, note: Note, written: WrittenRows) -> None:
    """Fill in what the source says. A name or tags given in skelly stay."""
    started_at = seconds(record.started_at)
    ended_at = timestamp(max(started_at, _valid(run.ended_at) or written.latest_time))
    attempt = record.latest
    attempt.started_at = record.started_at
    record.status = attempt.status = run.status
    record.ended_at = attempt.ended_at = None if run.status == "running" else ended_at
    record.params = _params(run)
    attempt.error = run.error and storable(secrets.scrub(run.error))
    give_tags(record, (label(tag) for tag in run.tags if tag))
    record.monitors = record.monitors | run.monitors
    record.launch = Launch({"imported": note._asdict()})
    record.provenance.update(provenance_of(run))
    record.provenance["imported"] = {"tool": note.tool, "source": note.origin, "id": note.own_id}


def _params(run: SourceRun) -> dict[str, Any]:
    try:
        encoded: dict[str, Any] = encode(secrets.masked_params(flatten_params(run.params)))
    except SkellyError as error:
        raise BadFile(f"Cannot keep the parameters of {run.origin}. {error}") from None
    return encoded


def _mark_activity(trial_dir: TrialDir, run: SourceRun, written: WrittenRows) -> None:
    """Let readers tell, as for any trial, whether a run that says it is running is dead."""
    if run.status == "running":
        trial_dir.beat(at=max(written.latest_time, _valid(run.ended_at) or 0))
    else:
        trial_dir.clear_signs_of_life()


def _valid(time: float | None) -> float | None:
    return time if time is not None and is_valid_time(time) else None
