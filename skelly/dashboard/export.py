"""The report as one HTML file, kept small enough to mail."""

from __future__ import annotations

import base64
import contextlib
from pathlib import Path

import numpy as np

from skelly.base import files
from skelly.dashboard import data
from skelly.dashboard.confinement import confined
from skelly.dashboard.page import build_page
from skelly.errors import SkellyError
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.curves import TIME, excerpt
from skelly.postprocess.project import Project
from skelly.postprocess.view import View
from skelly.report.documents import Document

_DATA_BYTES = 9_000_000
_CURVE_POINTS = 300_000
_MAX_POINTS, _MIN_POINTS = 2_000, 12
_LEADERS = 10
_MAX_VERDICTS = 12
_LOG_BYTES = 20_000
_MAX_IMAGE_BYTES = 500_000
_FLOAT32_RANGE = (1e-30, 1e30)


def write_html(
    project: Project,
    path: files.StrPath,
    metric: str | None = None,
    mode: str | None = None,
    where: str | None = None,
) -> Path:
    """Write the report and return its path. The best trials get the most room."""
    target = files.absolute(path)
    if target.is_dir():
        raise SkellyError(f"{target} is a folder. Name a file, such as {target / 'report.html'}.")
    document, trials = View.read(
        project.index, lambda view: _gather(confined(view).where(where), metric, mode)
    )
    details = _Details(_DATA_BYTES - len(data.to_json(document)))
    document["details"] = details.of(trials)
    try:
        with files.replacing(target) as draft:
            draft.write_bytes(build_page(data.to_json(document)).encode())
    except OSError as error:
        raise SkellyError(f"Cannot write {target}: {error.strerror}.", kind="io") from None
    return target


def _gather(view: View, metric: str | None, mode: str | None) -> tuple[Document, list[TrialDir]]:
    if metric is not None:  # A metric that was asked for must exist, and have a direction.
        view.choose_mode(view.choose_metric(metric)[0], mode)
    overview: Document = {**data.overview(view, metric, mode), "live": False}
    ids = [trial.id for trial in view.trials]
    directed = [(each["name"], each["mode"]) for each in overview["metrics"] if each["mode"]]
    if overview["mode"]:
        ranking = view.rank(overview["metric"], overview["mode"])
        ids = [entry.trial.id for entry in ranking.entries]
    verdicts = {
        name: data.verdict(view, name, direction) for name, direction in directed[:_MAX_VERDICTS]
    }
    logged = {trial["trial_id"]: [*trial["stats"], TIME] for trial in overview["trials"]}
    curves = _curves(view, [(trial_id, name) for trial_id in ids for name in logged[trial_id]])
    document = {"overview": overview, "verdicts": verdicts, "curves": curves}
    return document, list(map(view.project.trial, ids))


def _curves(view: View, wanted: list[tuple[str, str]]) -> dict[str, Document]:
    """Share the points out. What a short curve leaves unused goes to those after it."""
    leaders = list(dict.fromkeys(trial_id for trial_id, _ in wanted))[:_LEADERS]
    leader_share = _CURVE_POINTS // 4 // max(1, sum(key in leaders for key, _ in wanted))
    curves: dict[str, Document] = {}
    left = _CURVE_POINTS
    for done, (trial_id, name) in enumerate(wanted):
        if left <= 0:
            break
        share = max(left // (len(wanted) - done), leader_share if trial_id in leaders else 0)
        if curve := excerpt(view.branch(trial_id), name, min(max(share, _MIN_POINTS), _MAX_POINTS)):
            left -= len(curve["x"]) + 4  # Its id and keys take about as much room as four points.
            if curve["total"] > len(curve["x"]):
                curve["y"] = _shortened(curve["y"])
            curves.setdefault(name, {})[trial_id] = curve
    return curves


def _shortened(values: np.ndarray) -> np.ndarray:
    """Drop the digits that no chart shows, unless the values are out of float32's range."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    fits = ((sizes > _FLOAT32_RANGE[0]) & (sizes < _FLOAT32_RANGE[1])).all()
    return values.astype(np.float32) if fits else values


class _Details:
    """Trials' pages, until the room is used up. Images may take half of it."""

    def __init__(self, room: int) -> None:
        self._room, self._image_room = room, room // 2

    def of(self, trial_dirs: list[TrialDir]) -> Document:
        details = {}
        for trial_dir in trial_dirs:
            with contextlib.suppress(OSError, SkellyError):  # Deleted since the overview.
                found = data.detail(trial_dir, self._embed, _LOG_BYTES)
                # Each "<" becomes six characters in the page.
                self._room -= len(text := data.to_json(found)) + 5 * text.count(b"<")
                if self._room < 0:
                    break
                details[trial_dir.id] = found
        return details

    def _embed(self, file: Path) -> tuple[str | None, None]:
        kind, size = data.IMAGE_TYPES.get(file.suffix.lower()), file.stat().st_size
        if kind is None or size > min(_MAX_IMAGE_BYTES, self._image_room):
            return None, None
        address = f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"
        self._image_room -= len(address)
        return address, None
