"""Checking a whole project. It only reads, so it works on a read-only one."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from skelly.base import files
from skelly.base.text import first_few
from skelly.errors import SkellyError
from skelly.folder.checkpoints import best_link
from skelly.folder.checkpoints.records import (
    CheckpointRecord,
    in_history,
    is_linked,
    sort_out_records,
)
from skelly.folder.corrections import Corrections
from skelly.folder.history import RowHistory
from skelly.folder.journal import Journal, parse_line, read_lines
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import DONE, Record, Status, UnreadableTrial
from skelly.folder.trial_dir import TrialDir
from skelly.index import database
from skelly.index.index import OnProgress
from skelly.index.inspection import examine
from skelly.upkeep import leftovers, media_files

_BATCH_BYTES = 2**20
_MAX_LISTED_LINES = 20
_MEDIA_FAULTS = {
    "missing": (
        "It was logged as {name!r} at iteration {iteration}, and is missing.",
        "Restore it from a copy, as `skelly sync` does. The trial's numbers do not depend on it.",
    ),
    "changed": (
        "It was logged as {name!r} at iteration {iteration}, and has since been changed or made a "
        "link.",
        "Delete it, then restore it from a copy, as `skelly sync` does.",
    ),
    "damaged": (
        "The row of iteration {iteration} lists media that are damaged or of an unknown kind, and "
        "so left out.",
        "Restore the file from a copy, or upgrade skelly if a later release wrote it.",
    ),
}


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong, and what to do about it.

    Attributes:
        kind: A fixed word for programs; docs/guides/upkeep.md lists them.
        is_damage: False for what loses nothing, such as the traces of a kill.
        lines: The first few line numbers concerned, from 1.
    """

    kind: str
    path: Path
    problem: str
    fix: str
    is_damage: bool = True
    lines: tuple[int, ...] = ()


@dataclass
class Checkup:
    """How much was looked at, and what was found."""

    trials: int = 0
    checkpoints: int = 0
    findings: list[Finding] = field(default_factory=list)

    @property
    def damage(self) -> list[Finding]:
        """The findings that are more than notes."""
        return [finding for finding in self.findings if finding.is_damage]


def check_project(folder: files.StrPath, on_progress: OnProgress = lambda *_: None) -> Checkup:
    """Read every journal and hash every checkpoint and file of media."""
    project = ProjectDir(folder)
    try:
        trial_ids = project.trial_ids()
    except OSError as error:
        raise SkellyError(f"Cannot list {error.filename}: {error.strerror}.", kind="io") from None
    checkup = Checkup(trials=len(trial_ids))
    for done, trial_id in enumerate(trial_ids):
        on_progress(done, len(trial_ids))
        trial = project.trial(trial_id)
        found: list[Finding] = []
        try:
            found.extend(_check_trial(trial, checkup))
        except UnreadableTrial as error:
            fix = f"Until then it is left out of every result. `skelly rm {trial_id}` deletes it."
            problem, _, advice = str(error).replace(f"{trial}{os.sep}", "").rpartition(". ")
            if not problem:
                problem, advice = advice.rstrip("."), "Restore it, or mend its permissions."
            path = trial.record_file
            found.append(Finding("unreadable_trial", path, f"{problem}.", f"{advice} {fix}"))
        except OSError as error:
            path = Path(error.filename or trial)
            problem = f"It cannot be read: {error.strerror}."
            found.append(Finding("unreadable", path, problem, "Mend its permissions."))
        if trial.path.exists():  # Else it was removed meanwhile.
            checkup.findings += found
    checkup.findings += _check_database(project.database)
    checkup.findings += map(_leftover, leftovers.of_project(project))
    return checkup


def _check_trial(trial: TrialDir, checkup: Checkup) -> Iterator[Finding]:
    record, status = trial.read_with_status()
    records, damaged = sort_out_records(trial)
    checkup.checkpoints += len(records)
    corrections = RowHistory.of(trial, record).corrections if trial.corrections() else None
    yield from _check_journals(trial, record, status, records, corrections)
    for path, error in corrections.damaged.items() if corrections else ():
        problem = f"It is damaged ({error}), so the values that it replaced count again."
        fix = "Restore it from a copy, or delete it and replace the values again."
        yield Finding("damaged_correction", path, problem, fix)
    for path in sorted(damaged):
        problem = (
            f"It is damaged ({damaged[path]}), so its checkpoint is not listed or resumed from."
        )
        fix = "Restore it from a copy, or delete it; the checkpoint's own file stays."
        yield Finding("damaged_record", path, problem, fix)
    yield from _check_checkpoints(trial, status, records)
    if not damaged and not (corrections and corrections.damaged):
        # Without all of those files, which is best cannot be told.
        yield from _check_best(trial, record, status, records)
    yield from _check_media(trial, record)
    yield from map(_leftover, leftovers.of_trial(trial, record, status, records))


def _check_journals(
    trial: TrialDir,
    record: Record,
    status: Status,
    records: list[CheckpointRecord],
    corrections: Corrections | None,
) -> Iterator[Finding]:
    """Report gaps, damaged lines, and journals shorter than they once were."""
    for attempt in record.attempts:
        if attempt.lost_rows:
            yield Finding(
                "lost_rows",
                trial.record_file,
                f"Attempt {attempt.number} logged {attempt.lost_rows:,} row(s) that could "
                "not be written.",
                "Those rows are gone and the rest are sound. Run the trial again if you need them.",
            )
    statuses = {attempt.number: attempt.status for attempt in record.attempts}
    statuses[record.latest.number] = status
    promised = _promised_lines(record, records, corrections)
    present = trial.journals()
    for journal in sorted({*present, *promised}):
        path = trial.journal(journal)
        count, witness = promised.get(journal, (0, ""))
        if journal not in present:
            yield Finding("missing_journal", path, "It is missing.", "Restore it from a copy.")
            continue
        try:
            total, damaged, is_torn = _scan(path)
        except OSError as error:
            problem = f"It cannot be read: {error.strerror}."
            yield Finding("unreadable", path, problem, "Mend its permissions, or restore it.")
            continue
        if damaged:
            yield _damaged_lines(path, damaged)
        writer_status = statuses.get(journal.attempt)
        if is_torn and writer_status != "running":
            # How a child process or a `reopen` ended is not recorded.
            was_killed = writer_status == "dead" or bool(journal.writer)
            yield _torn_line(path, total + 1, was_killed=was_killed)
        if total < count:
            problem = f"It has {total:,} whole line(s), but had {count:,} at {witness}."
            yield Finding("short_journal", path, problem, "Restore it from a copy.")


def _promised_lines(
    record: Record, records: list[CheckpointRecord], corrections: Corrections | None
) -> dict[Journal, tuple[int, str]]:
    """Return the most lines that each journal is known to have had, and when."""
    witnesses = [(r.lines, f"the checkpoint of iteration {r.iteration}") for r in records]
    witnesses += [
        (attempt.kept["lines"], f"the resume that began attempt {attempt.number}")
        for attempt in record.attempts
        if attempt.kept
    ]
    witnesses += [
        ({edit.journal: edit.line}, f"the correction of {entry.name}")
        for made in ((corrections.entries, corrections.media_entries) if corrections else ())
        for entry in made.values()
        for edit in entry.edits
    ]
    promised = {Journal(1): (0, "")}  # A trial's folder is made with its first journal in it.
    for lines, witness in witnesses:
        for name, count in lines.items():
            if (journal := Journal.from_name(name)) and count > promised.get(journal, (0, ""))[0]:
                promised[journal] = count, witness
    return promised


def _scan(path: Path) -> tuple[int, list[int], bool]:
    """Return the number of whole lines, the damaged ones, and whether a torn one follows them."""
    # What a running trial adds meanwhile is not chased.
    size = path.stat().st_size
    offset = total = 0
    damaged: list[int] = []
    while offset < size and (lines := read_lines(path, offset, _BATCH_BYTES, closed=True)):
        for line in lines:
            offset += len(line)
            is_sound = line.isspace() or parse_line(line) is not None
            if not is_sound and offset >= size and not line.endswith(b"\n"):
                return total, damaged, True
            total += 1
            if not is_sound:
                damaged.append(total)
    return total, damaged, False


def _damaged_lines(path: Path, numbers: list[int]) -> Finding:
    listed = tuple(numbers[:_MAX_LISTED_LINES])
    more = f" and {len(numbers) - len(listed):,} more" if len(numbers) > len(listed) else ""
    return Finding(
        "damaged_lines",
        path,
        f"Not a row, and so left out: line {', '.join(map(str, listed))}{more}.",
        "Restore the file from a copy, or mend or empty each such line. Do not delete one: "
        "checkpoints and resumes count lines.",
        lines=listed,
    )


def _torn_line(path: Path, number: int, *, was_killed: bool) -> Finding:
    if was_killed:
        problem = f"Line {number} is unfinished: its metric() call never returned."
        fix = "None is needed; readers leave it out."
    else:
        problem = f"Line {number} is cut short, so the end of the journal may be lost."
        fix = "Restore the file from a copy, or empty that line."
    return Finding("torn_line", path, problem, fix, is_damage=not was_killed, lines=(number,))


def _check_checkpoints(
    trial: TrialDir, status: Status, records: list[CheckpointRecord]
) -> Iterator[Finding]:
    """Report checkpoints that are missing or no longer what was saved."""
    for index, record in enumerate(records):
        # A script may save over a file of its own, and then registers it again.
        if record.registered and (
            status == "running" or any(map(record.overlaps, records[index + 1 :]))
        ):
            continue
        path = record.home(trial)
        if record.matches(path, thorough=True) or not (trial.path / record.file).exists():
            continue
        kind, fault = ("missing_checkpoint", "is missing")
        if path.exists():
            kind, fault = "changed_checkpoint", "does not have the SHA-256 it was saved with"
            if faulty := record.faulty_files(path, thorough=True):
                fault = f"has lost or changed {first_few(faulty, 3)}"
        copy = trial.best_checkpoint.name if record.locate(trial, thorough=True) else "a copy"
        yield Finding(
            kind,
            path,
            f"The checkpoint of iteration {record.iteration} {fault}.",
            f"Restore it from {copy}, or delete the trial's {record.file} to forget it.",
            # It was stopped between saving over its own file and registering that.
            is_damage=not (record.registered and path.exists() and status not in DONE),
        )


def _check_best(
    trial: TrialDir, record: Record, status: Status, records: list[CheckpointRecord]
) -> Iterator[Finding]:
    """Report a `best.ckpt` that is not the best checkpoint by the trial's monitor."""
    if status == "running" or not record.monitors:
        return
    history = RowHistory.of(trial, record)
    current = in_history(records, history)
    best, link = best_link.due(trial, current, record.monitors), trial.best_checkpoint
    if best is None:
        return
    source = best.home(trial)
    if is_linked(link, source) or best.matches(link, thorough=True):
        return
    held = next((r for r in records if r.monitor and r.matches(link, thorough=True)), None)
    found = "It is missing" if not link.exists() else "It holds no recorded checkpoint"
    if held:
        found = f"It holds iteration {held.iteration}"
    # The link is the last step of a save and of a restore, so a kill can leave it a step behind.
    was_due = best == current[-1] or current[-1].attempt != history.attempt
    is_behind = status != "completed" and was_due and (held is not None or not link.exists())
    yield Finding(
        "wrong_best",
        link,
        f"{found}, but the best {best.monitor} is at iteration {best.iteration}."
        + (" The trial stopped just before updating it." if is_behind else ""),
        f"Delete it (it may be a hard link, so do not write over it), then copy "
        f"{source.relative_to(trial).as_posix()} to its name. Reports do not depend on it.",
        is_damage=not is_behind,
    )


def _check_media(trial: TrialDir, record: Record) -> Iterator[Finding]:
    """Report each kind of fault once, since a lost folder may have held thousands of files."""
    found = defaultdict(list)
    for fault in media_files.faults(trial, RowHistory.of(trial, record)):
        found[fault.kind].append(fault)
    for kind, (first, *others) in found.items():
        what, fix = _MEDIA_FAULTS[kind]
        problem = what.format(name=first.name, iteration=first.iteration)
        if others:
            listed = first_few(list(dict.fromkeys(str(each.iteration) for each in others)), 5)
            problem += f" The same is true of {len(others):,} more, at iteration {listed}."
        yield Finding(f"{kind}_media", first.path, problem, fix)


def _check_database(path: Path) -> Iterator[Finding]:
    """Report a corrupt database. One that is missing, older or behind is mended by any reader."""
    if not path.exists():
        return
    try:
        examine(path)
    except (OSError, database.DatabaseError) as error:
        if database.is_damage(error):
            fix = "`skelly index` makes a new one from the trial folders; no result is lost."
            yield Finding("damaged_database", path, f"It is damaged ({error}).", fix)
            return
        cause, fix = str(error), "Check again once it is readable and no program holds it."
        if isinstance(error, database.OtherRevision):
            fix = "Upgrade skelly."
        elif "readonly" in cause:
            cause, fix = "a killed write has yet to be undone", "`skelly index` undoes it."
        problem = f"It was not checked: {cause}."
        yield Finding("unchecked_database", path, problem, fix, is_damage=False)


def _leftover(path: Path) -> Finding:
    problem = "It was left by a write that was killed."
    return Finding("leftover", path, problem, "`skelly gc` deletes it.", is_damage=False)
