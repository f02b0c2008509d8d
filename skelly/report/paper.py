"""A study as CSV, Markdown or LaTeX, in which no name or value can act as markup."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Sequence

from skelly.base.text import printable
from skelly.postprocess.statistics.verdict import Verdict
from skelly.postprocess.tables.spreadsheet import csv_cell
from skelly.postprocess.tables.summary_table import summary_table
from skelly.report.terminal.configurations import (
    count_columns,
    estimate_text,
    key_columns,
    score_cells,
)
from skelly.report.terminal.table import Column
from skelly.report.wording import value_text

_BOLD = "In each column, the best score is bold, and so is any that cannot be told from it."
_MARKDOWN = {ord(c): f"\\{c}" for c in "\\`*_[]|~$"} | {
    ord("&"): "&amp;",
    ord("<"): "&lt;",
    ord(">"): "&gt;",
}
_LATEX = {ord(c): f"\\{c}" for c in "&%$#_{}"} | {
    ord("\\"): r"\textbackslash{}",
    ord("~"): r"\textasciitilde{}",
    ord("^"): r"\textasciicircum{}",
    ord("<"): r"\textless{}",
    ord(">"): r"\textgreater{}",
    ord("|"): r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    ord("["): "{[}",
    ord("*"): "{*}",
}


def notes(verdict: Verdict) -> list[str]:
    """Return the sentences that belong with a table: each task's verdict, then that of all."""
    grouping = verdict.study.grouping
    tasks = [
        f"With {grouping.text(grouping.per, value)}: {task.sentence}"
        for value, task in verdict.parts
        if grouping.per
    ]
    return [printable(text) for text in (*tasks, verdict.sentence, verdict.left_out) if text]


def csv_table(verdicts: Sequence[Verdict], top: int | None) -> str:
    """Return the columns of `Project.summary`, with every digit."""
    table, output = summary_table(verdicts, top), io.StringIO()
    rows = [table.columns, *(row.cells for row in table.rows)]
    csv.writer(output, lineterminator="\n").writerows(map(csv_cell, row) for row in rows)
    return output.getvalue()


def markdown_table(verdicts: Sequence[Verdict], top: int | None) -> str:
    """Return a pipe table, then the verdict."""
    table = _columns(verdicts, top, _markdown, " ± ".join, "**{}**".format)
    header, *rows = _rows(table)
    rule = ["---:" if column.right else ":---" for column in table]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    # The label keeps a name from starting the line, where `#` or `-` would be markup.
    verdict = _markdown(" ".join([*notes(verdicts[0]), _BOLD]))
    return "\n".join([*lines, "", f"Verdict: {verdict}", ""])


def _markdown(text: str) -> str:
    return printable(text).translate(_MARKDOWN)


def latex_table(verdicts: Sequence[Verdict], top: int | None) -> str:
    """Return a booktabs `tabular`, with the verdict in comments."""
    table = _columns(verdicts, top, _latex, _latex_score, r"{{\boldmath\textbf{{{}}}}}".format)
    header, *rows = (" & ".join(row) + r" \\" for row in _rows(table))
    alignment = "".join("r" if column.right else "l" for column in table)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        *(f"% {_latex(note)}" for note in [*notes(verdicts[0]), _BOLD]),
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join([*lines, ""])


def _latex(text: str) -> str:
    return printable(text).translate(_LATEX)


def _latex_score(numbers: list[str]) -> str:
    typeset = [re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", number) for number in numbers]
    return "$" + r" \pm ".join(typeset) + "$"


def _columns(
    verdicts: Sequence[Verdict],
    top: int | None,
    escape: Callable[[str], str],
    score: Callable[[list[str]], str],
    bold: Callable[[str], str],
) -> list[Column]:
    """Return the table with its cells marked up: a column of scores for each metric and task."""
    first = verdicts[0]
    study, per = first.study, first.study.grouping.per
    shown = study.configurations[:top]
    columns = [
        Column(escape(column.header), list(map(escape, column.cells)), column.right)
        for column in key_columns(study, shown)
    ]
    for verdict in verdicts:
        for value, task in verdict.parts:
            title = f"{value_text(value)}: {task.study.criterion}" if per else task.study.criterion
            cells = []
            for each, numbers in zip(shown, score_cells(task, shown), strict=True):
                own = task.study.by_key.get(each.key)
                cell = score(numbers) if numbers else "-"
                cell = bold(cell) if own in task.tied else cell
                # Otherwise the column `n` would speak for a mean of fewer seeds.
                is_counted = own and own.runs and (per or own.scores.n != each.scores.n)
                cells.append(f"{cell} (n={own.scores.n})" if own and is_counted else cell)
            columns.append(Column(escape(str(title)), cells, right=True))
    if not per:
        return columns + count_columns(shown)
    overall = [estimate_text(row["iqm"]) for row in first.document(top)["configurations"]]
    cells = [bold(c) if each in first.tied else c for each, c in zip(shown, overall, strict=True)]
    return [*columns, Column("scaled IQM", cells, right=True), *count_columns(shown)[1:]]


def _rows(table: list[Column]) -> list[tuple[str, ...]]:
    return list(zip(*([column.header, *column.cells] for column in table), strict=True))


WRITERS = {"csv": csv_table, "markdown": markdown_table, "latex": latex_table}
