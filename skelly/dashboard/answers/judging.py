"""Which trials count, and which are better: the filter, the verdict and the comparison."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace

from skelly.base.text import counted
from skelly.dashboard.answers import comparison, difference, filtering, verdict
from skelly.dashboard.query import Query
from skelly.errors import SkellyError
from skelly.postprocess.findings import Question
from skelly.postprocess.view import View
from skelly.report.documents import Document

ANSWERS: dict[str, Callable[[View, Query], Document]] = {
    "remarks": filtering.remarks,
    "verdict": verdict.verdict,
    "comparison": comparison.comparison,
    "difference": difference.difference,
    "statistics": difference.statistics,
    "partings": difference.partings,
}


def snapshot(view: View, question: Question, room: int) -> Document:
    """Return what fits of each, beginning with the file's own question and its best trials."""
    with contextlib.suppress(SkellyError):  # The verdict says why there is none.
        question = replace(question, metric=view.criterion(question).metric)
    table = filtering.stored_table(view, question, room * 2 // 5)
    setups = difference.stored_setups(view, question, room // 5)
    verdicts = verdict.stored_verdicts(view, question, room // 4)
    columns = {name for name, _ in table["columns"]}
    absent = sum(f"{name}.last" not in columns for name in view.metric_names)
    undiffed = len(view.trials) - len(setups["trials"])
    left_out = {
        f"{counted(absent, 'metric')} for filters and comparisons": absent,
        f"the packages and code of {counted(undiffed, 'trial')}": undiffed,
    }
    return {
        "table": table,
        "verdicts": verdicts,
        "comparisons": comparison.stored_comparisons(view, question, verdicts[0], room // 8),
        "setups": setups,
        "left_out": [text for text, count in left_out.items() if count],
    }
