"""Checking a trial's checkpoints against the hashes in their records."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from skelly.folder import checkpoint_records
from skelly.folder.checkpoint_records import CheckpointRecord
from skelly.folder.history import History
from skelly.folder.names import BEST_CHECKPOINT
from skelly.folder.record import DONE, Record, Status
from skelly.folder.trial_dir import TrialDir
from skelly.upkeep.findings import Finding


def sort_out_records(trial_dir: Path) -> tuple[list[CheckpointRecord], list[Finding]]:
    """Return the sound records, oldest first, and a finding for each of the others."""
    records, findings = [], []
    for path in sorted(checkpoint_records.record_files(TrialDir(trial_dir))):
        try:
            records.append(checkpoint_records.parse_record(path))
        except FileNotFoundError:  # Pruned since the listing.
            continue
        except (OSError, TypeError, ValueError) as error:
            problem = f"It is damaged ({error}), so its checkpoint is not listed or resumed from."
            fix = "Restore it from a copy, or delete it; the checkpoint's own file stays."
            findings.append(Finding("damaged_record", path, problem, fix))
    return sorted(records, key=lambda record: record.order), findings


def check_checkpoints(
    trial_dir: Path, status: Status, records: list[CheckpointRecord]
) -> Iterator[Finding]:
    """Report checkpoints that are missing or no longer what was saved."""
    for index, record in enumerate(records):
        # A script may save over a file of its own, and then registers it again.
        if record.registered and (
            status == "running" or any(map(record.overlaps, records[index + 1 :]))
        ):
            continue
        path, record_file = record.home(TrialDir(trial_dir)), record.file
        if record.matches(path, thorough=True) or not (trial_dir / record_file).exists():
            continue
        kind, fault = ("missing_checkpoint", "is missing")
        if path.exists():
            kind, fault = "changed_checkpoint", "does not have the SHA-256 it was saved with"
        copy = BEST_CHECKPOINT if record.locate(TrialDir(trial_dir), thorough=True) else "a copy"
        yield Finding(
            kind,
            path,
            f"The checkpoint of iteration {record.iteration} {fault}.",
            f"Restore it from {copy}, or delete the trial's {record_file} to forget it.",
            # It was stopped between saving over its own file and registering that.
            is_damage=not (record.registered and path.exists() and status not in DONE),
        )


def check_best(
    trial_dir: Path, trial: Record, status: Status, records: list[CheckpointRecord]
) -> Iterator[Finding]:
    """Report a `best.ckpt` that is not the best checkpoint by the trial's monitor."""
    if status == "running" or not trial.monitors:
        return
    history = History.of(TrialDir(trial_dir), trial)
    current = checkpoint_records.in_history(records, history)
    monitor, mode = next(iter(trial.monitors.items()))
    best = checkpoint_records.best_record(current, monitor, mode)
    link = trial_dir / BEST_CHECKPOINT
    if best is None or any(record.path == BEST_CHECKPOINT for record in current):
        return
    source = best.home(TrialDir(trial_dir))
    if link.exists() and source.exists() and link.samefile(source):
        return
    sha256 = checkpoint_records.digest(link) if link.exists() else None
    if sha256 == best.sha256:
        return
    held = next((r for r in records if r.monitor and r.sha256 == sha256), None)
    found = "It is missing" if not link.exists() else "It holds no recorded checkpoint"
    if held:
        found = f"It holds iteration {held.iteration}"
    # The link is the last step of a save and of a restore, so a kill can leave it a step behind.
    was_due = best == current[-1] or current[-1].attempt != history.attempt
    is_behind = status != "completed" and was_due and (held is not None or not link.exists())
    yield Finding(
        "wrong_best",
        link,
        f"{found}, but the best {monitor} is at iteration {best.iteration}."
        + (" The trial stopped just before updating it." if is_behind else ""),
        f"Delete it (it may be a hard link, so do not write over it), then copy {best.path} to its "
        "name. Reports do not depend on it.",
        is_damage=not is_behind,
    )
