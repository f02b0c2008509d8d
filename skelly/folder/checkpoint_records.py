"""The earlier name of `checkpoints.records`."""

from skelly.folder.checkpoints.records import (
    CheckpointRecord,
    current_records,
    in_history,
    read_records,
    record_files,
)

__all__ = ["CheckpointRecord", "current_records", "in_history", "read_records", "record_files"]
