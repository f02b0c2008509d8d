"""The panels of images, sound, video, text, tables and histograms."""

from __future__ import annotations

from collections.abc import Callable

from skelly.dashboard.answers.media import heat_maps, steps, tables
from skelly.dashboard.answers.media.report_file import snapshot as snapshot
from skelly.dashboard.query import Query
from skelly.postprocess.view import View
from skelly.report.documents import Document

ANSWERS: dict[str, Callable[[View, Query], Document]] = {
    "media_names": steps.media_names,
    "media_trials": steps.media_trials,
    "media_steps": steps.media_steps,
    "media_at": steps.media_at,
    "media_strip": steps.media_strip,
    "media_table": tables.media_table,
    "media_heat": heat_maps.media_heat,
}
