"""Sharded checkpoints as they lie on disk, written without torch or ranks."""

import hashlib
from pathlib import Path

import skelly
from skelly.folder.checkpoints import best_link, records, retention
from skelly.folder.journal import count_lines, rows_backwards
from skelly.folder.trial_dir import TrialDir


def save_shards(loss, iteration, *, ranks=2, keep_last=None, tag=""):
    """Log a loss, with a checkpoint each of whose files holds it. With no ranks, it is one file."""
    skelly.metric(loss=loss, iteration=iteration)
    trial = TrialDir(skelly.trial_dir())
    path, content = trial.checkpoint(iteration), f"{tag}{loss:.3f}".encode()
    names = [".metadata", *(f"__{rank}_0.distcp" for rank in range(ranks))] if ranks else [""]
    for name in names:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    with trial.updating() as stored:
        stored.monitors["loss"] = "min"
    fields = records.fingerprint(path, dict.fromkeys(names, hashlib.sha256(content).hexdigest()))
    record = records.CheckpointRecord(
        attempt=stored.latest.number,
        number=iteration + 1,
        iteration=iteration,
        path=path.relative_to(trial).as_posix(),
        registered=False,
        lines={each.name: count_lines(trial.journal(each))[0] for each in trial.journals()},
        monitor="loss",
        value=loss,
        logged_at=next(rows_backwards(trial.journal(trial.journals()[-1]), None))["logged_at"],
        **fields,
    )
    with record.writing(trial):
        pass
    current = records.current_records(trial)
    best_link.point_at(trial, best_link.due(trial, current, stored.monitors))
    if keep_last:
        doomed = retention.beyond_last(trial, current, stored.monitors, keep_last)
        retention.delete(trial, doomed, current)
    return path


def contents(path):
    """Return what a file holds, or what each file in a folder does."""
    return {name: file.read_text() for name, file in records.files_in(Path(path)).items()}


def holding(loss, ranks=2, tag=""):
    """Return the `contents` of a whole checkpoint."""
    names = [".metadata", *(f"__{rank}_0.distcp" for rank in range(ranks))] if ranks else ["."]
    return dict.fromkeys(names, f"{tag}{loss:.3f}")
