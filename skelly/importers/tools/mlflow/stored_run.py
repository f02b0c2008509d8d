"""What a run means in MLflow, whichever store it is read from."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from skelly.folder.record import Status
from skelly.importers.literals import parameter_from_text
from skelly.importers.result_files import count_files
from skelly.importers.runs import SourceMedia, SourceRow, SourceRun, joined_rows

# A time in milliseconds, a step, a metric's name and its value.
StoredPoint = tuple[int | None, int, str, float]

PARENT_TAG = "mlflow.parentRunId"
NAME_TAG = "mlflow.runName"

# Folders hold the number and databases the word. Any other run has not ended.
_ENDINGS: dict[str, Status] = {
    "3": "completed",
    "FINISHED": "completed",
    "4": "failed",
    "FAILED": "failed",
    "5": "interrupted",
    "KILLED": "interrupted",
}
_SAME_ROW_GAP_S = 1
_FIRST_LIKELY_MS = 10**11  # In 1973.
_MAX_TAG_CHARS = 200


@dataclass(frozen=True)
class StoredRun:
    """A run's fields as MLflow keeps them, with times in milliseconds."""

    id: str
    name: str | None
    experiment: str | None
    parent: str | None
    status: str
    start_time: int | None
    end_time: int | None
    params: dict[str, str]
    tags: dict[str, str]

    def to_run(
        self,
        origin: Path,
        extent: object,
        artifacts: list[Path],
        points: Callable[[dict[str, int]], Iterable[StoredPoint]],
    ) -> SourceRun:
        """Translate the run.

        Args:
            extent: Changes whenever its points do.
            artifacts: The folders that may hold its artifacts.
            points: Streams its values, and counts what it leaves out.
        """
        tags = self._tags()
        short_tags = [tag for tag in tags if len(tag) <= _MAX_TAG_CHARS]

        def rows() -> Iterator[SourceRow | SourceMedia]:
            run.left_out[f"tags over {_MAX_TAG_CHARS} characters"] = len(tags) - len(short_tags)
            if self.tags.get("mlflow.note.content"):
                run.left_out["descriptions"] = 1
            run.left_out["artifacts"] = sum(map(count_files, artifacts))
            found = points(run.left_out)
            timed = ((_seconds(ms) or 0.0, step, name, value) for ms, step, name, value in found)
            return joined_rows(timed, _SAME_ROW_GAP_S)

        run = SourceRun(
            origin=origin,
            stamp=hashlib.sha256(ascii((self, extent)).encode()).hexdigest(),
            rows=rows,
            own_id=self.id,
            part=self.id,
            name=self.name or self.tags.get(NAME_TAG) or self.id,
            params={key: parameter_from_text(text) for key, text in self.params.items()},
            tags=short_tags,
            status=_ENDINGS.get(self.status, "running"),
            started_at=_seconds(self.start_time),
            ended_at=_seconds(self.end_time),
        )
        return run

    def _tags(self) -> list[str]:
        own = {key: value for key, value in self.tags.items() if not key.startswith("mlflow.")}
        tags = [f"{key}={value}" if value else key for key, value in sorted(own.items())]
        if self.experiment and self.experiment != "Default":
            tags.insert(0, self.experiment)
        if parent := self.parent or self.tags.get(PARENT_TAG):
            tags.append(f"parent={parent}")
        return tags


def _seconds(time: int | None) -> float | None:
    """Convert milliseconds. Scripts that pass their own time often give seconds instead."""
    if not time:
        return None
    return time / 1000 if time >= _FIRST_LIKELY_MS else time
