from __future__ import annotations

from collections.abc import Callable

from skelly.dashboard.query import Query
from skelly.postprocess.findings import Question
from skelly.postprocess.view import View
from skelly.report.documents import Document

ANSWERS: dict[str, Callable[[View, Query], Document]] = {}


def snapshot(view: View, question: Question, room: int) -> Document:
    return {}
