"""Checking that a trial's journals hold every row that they should."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from skelly.folder.checkpoint_records import CheckpointRecord
from skelly.folder.journal import Journal, parse_line, read_lines
from skelly.folder.names import TRIAL_FILE
from skelly.folder.record import Record, Status
from skelly.folder.trial_dir import TrialDir
from skelly.upkeep.findings import Finding

_BATCH_BYTES = 2**20
_MAX_LISTED_LINES = 20


def check_journals(
    trial_dir: Path, trial: Record, status: Status, records: list[CheckpointRecord]
) -> Iterator[Finding]:
    """Report gaps, damaged lines, and journals shorter than they once were."""
    for attempt in trial.attempts:
        if attempt.lost_rows:
            yield Finding(
                "lost_rows",
                trial_dir / TRIAL_FILE,
                f"Attempt {attempt.number} logged {attempt.lost_rows:,} row(s) that could "
                "not be written.",
                "Those rows are gone and the rest are sound. Run the trial again if you need them.",
            )
    statuses = {attempt.number: attempt.status for attempt in trial.attempts}
    statuses[trial.latest.number] = status
    promised = _promised_lines(trial, records)
    present = TrialDir(trial_dir).journals()
    for journal in sorted({*present, *promised}):
        path = trial_dir / journal.name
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
    trial: Record, records: list[CheckpointRecord]
) -> dict[Journal, tuple[int, str]]:
    """Return the most lines that each journal is known to have had, and when."""
    witnesses = [(r.lines, f"the checkpoint of iteration {r.iteration}") for r in records]
    witnesses += [
        (attempt.kept["lines"], f"the resume that began attempt {attempt.number}")
        for attempt in trial.attempts
        if attempt.kept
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
