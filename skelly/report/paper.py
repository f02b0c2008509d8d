"""A study as CSV, Markdown or LaTeX, in which no name or value can act as markup."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable

from skelly.base.text import printable
from skelly.postprocess.catalog import column_names
from skelly.postprocess.statistics.summary import COLUMNS, Study
from skelly.postprocess.statistics.verdict import Verdict
from skelly.postprocess.tables.spreadsheet import csv_cell
from skelly.report.terminal.configurations import count_columns, number_texts
from skelly.report.terminal.listing import param_columns
from skelly.report.terminal.table import Column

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
    """Return the sentences that belong with a table."""
    return [printable(text) for text in (verdict.sentence, verdict.left_out) if text]


def csv_table(verdict: Verdict, top: int | None) -> str:
    """Return the columns of `Project.summary`, with every digit."""
    study, output = verdict.study, io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(map(csv_cell, [*column_names(study.by, COLUMNS, "param.").values(), *COLUMNS]))
    for each in study.configurations[:top]:
        writer.writerow(
            map(csv_cell, [*map(each.params.get, study.by), *each.statistics().values()])
        )
    return output.getvalue()


def markdown_table(verdict: Verdict, top: int | None) -> str:
    """Return a pipe table, then the verdict."""
    table = _columns(verdict.study, top, _markdown, " ± ".join, "**{}**".format)
    header, *rows = _rows(table)
    rule = ["---:" if column.right else ":---" for column in table]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    # The label keeps a name from starting the line, where `#` or `-` would be markup.
    return "\n".join([*lines, "", f"Verdict: {_markdown(' '.join(notes(verdict)))}", ""])


def _markdown(text: str) -> str:
    return printable(text).translate(_MARKDOWN)


def latex_table(verdict: Verdict, top: int | None) -> str:
    """Return a booktabs `tabular`, with the verdict in comments."""
    table = _columns(verdict.study, top, _latex, _latex_score, r"{{\boldmath\textbf{{{}}}}}".format)
    header, *rows = (" & ".join(row) + r" \\" for row in _rows(table))
    alignment = "".join("r" if column.right else "l" for column in table)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        *(f"% {_latex(note)}" for note in notes(verdict)),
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
    study: Study,
    top: int | None,
    escape: Callable[[str], str],
    score: Callable[[list[str]], str],
    bold: Callable[[str], str],
) -> list[Column]:
    """Return the table with its cells marked up. All that tie for the lead are bold."""
    shown = study.configurations[:top]
    text = number_texts(shown)
    scores = []
    for each in shown:
        numbers = [text[x] for x in (each.scores.mean, each.scores.std) if x is not None]
        cell = score(numbers) if numbers else "-"
        scores.append(bold(cell) if numbers and each.merit == shown[0].merit else cell)
    return [
        *(
            Column(escape(column.header), list(map(escape, column.cells)), column.right)
            for column in param_columns(study.by, [each.params for each in shown])
        ),
        Column(escape(str(study.criterion)), scores, right=True),
        *count_columns(shown),
    ]


def _rows(table: list[Column]) -> list[tuple[str, ...]]:
    return list(zip(*([column.header, *column.cells] for column in table), strict=True))


WRITERS = {"csv": csv_table, "markdown": markdown_table, "latex": latex_table}
