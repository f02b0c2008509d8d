"""`skelly compare`: the two sides, the answer, and its caveats."""

from __future__ import annotations

from typing import TYPE_CHECKING

from skelly.report.terminal.configurations import caveat_lines
from skelly.report.terminal.screen import Line, Screen

if TYPE_CHECKING:
    from skelly.postprocess.comparing import Comparison, Sides

_STYLES = {"better": "bold green", "worse": "bold red", "same": "bold", "undecided": "bold yellow"}


def comparison_lines(screen: Screen, sides: Sides, found: Comparison) -> list[Line]:
    """Lay out a comparison."""
    grouping, lines = sides.grouping, []
    for name, side in (("A", sides.a), ("B", sides.b)):
        columns = [
            *found.differs["parameters"],
            *[grouping.labels.code] * bool(found.differs["files"]),
        ]
        values = grouping.values(side.trial, columns)
        about = [
            side.trial.name or side.trial.id,
            *(grouping.text(*pair) for pair in values.items()),
        ]
        lines += screen.flow(
            [[screen.span(text)] for text in about], ", ", [screen.span(f"{name}: ", "bold")]
        )
    better = "lower" if found.mode == "min" else "higher"
    lines += [
        *screen.prose(f"On {found.metric} at {found.at}, where {better} is better:", "dim"),
        [],
    ]
    for value, task in found.tasks:
        lines += screen.prose(f"{grouping.text(grouping.per or '', value)}: B is {task.sentence}.")
    lines += screen.prose(
        f"{'Overall, ' * bool(found.tasks)}B is {found.sentence}.", _STYLES[found.outcome]
    )
    lines += caveat_lines(screen, found.caveats)
    return lines
