"""One summary line and one row for each epoch, over all of its passes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from time import monotonic
from typing import TYPE_CHECKING, Any, SupportsFloat

from skelly.base.extras import require
from skelly.base.text import brief, duration_text, printable
from skelly.base.values import unwrapped
from skelly.errors import SkellyError, suggest
from skelly.training.checks import require_count
from skelly.training.progress import describe
from skelly.training.ranks import is_first_rank

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class History:
    """Gathers the passes that get it as `history=`, until `end_epoch`.

    Args:
        epochs: How many epochs there will be, to show "Epoch 3/10".
        show: Takes each summary line, on rank 0. By default it is printed.

    Attributes:
        rows: A dict for each finished epoch, with "epoch", "train_loss", "val_loss" and so on.
    """

    def __init__(self, epochs: int | None = None, *, show: Callable[[str], object] | None = None):
        if epochs is not None:
            require_count("epochs", epochs, minimum=0)
        self.rows: list[dict[str, float]] = []
        self._epochs = epochs
        self._show = show or (lambda line: print(line, flush=True))
        self._passes: set[str] = set()
        self._values: dict[str, float] = {}
        self._started: float | None = None

    def end_epoch(self, **extra: SupportsFloat) -> dict[str, float]:
        """Show the epoch's line, with any `extra` numbers such as `lr=`, and return its row."""
        given = {name: unwrapped(value) for name, value in extra.items()}
        values = self._values | {name: float(v) for name, v in given.items() if v is not None}
        head = self._title()
        if self._started is not None:
            head += f" {duration_text(monotonic() - self._started)}"
        self.rows.append({"epoch": len(self.rows) + 1, **values})
        self._start_afresh()
        if is_first_rank():
            self._show(printable(f"{head} - {describe(values)}" if values else head))
        return dict(self.rows[-1])

    def __getitem__(self, name: str) -> list[float]:
        """Return a value for each epoch, with NaN where the epoch has none."""
        if name not in (known := self._names()):
            raise SkellyError(
                f"The history has no {brief(name)}. {suggest(str(name), known)}",
                kind="unknown_name",
            )
        return [row.get(name, float("nan")) for row in self.rows]

    def plot(self) -> Figure:
        """Return a matplotlib figure with a chart for each metric and a line for each pass."""
        figures = require("matplotlib.figure", purpose="History.plot()")
        charts: dict[str, list[str]] = {}
        for name in self._names()[1:]:
            prefixes = [f"{label}_" for label in self._passes if name.startswith(f"{label}_")]
            title = name.removeprefix(max(prefixes, key=len, default=""))
            charts.setdefault(title, []).append(name)
        if not charts:
            raise SkellyError(
                "The history is empty. Give it to pass_epoch, then call end_epoch().",
                kind="no_result",
            )
        figure: Figure = figures.Figure(figsize=(4.5 * len(charts), 3.5), layout="constrained")
        for place, (title, names) in enumerate(charts.items(), 1):
            axes = figure.add_subplot(1, len(charts), place, title=title, xlabel="epoch")
            for name in names:
                points = [(row["epoch"], row[name]) for row in self.rows if name in row]
                axes.plot(*zip(*points, strict=True), marker=".", label=name)
            axes.locator_params(axis="x", integer=True)
            axes.legend()
        return figure

    def state_dict(self) -> dict[str, Any]:
        """Return the finished epochs, for a checkpoint."""
        return {"rows": [dict(row) for row in self.rows], "passes": sorted(self._passes)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a checkpoint's epochs."""
        self.rows = [dict(row) for row in state["rows"]]
        self._passes = set(state["passes"])
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._values, self._started = {}, None

    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def _title(self) -> str:
        return f"Epoch {len(self.rows) + 1}" + (f"/{self._epochs}" if self._epochs else "")

    def _begin_pass(self, name: str) -> str:
        """Return the label of the pass's progress line."""
        if f"{name}_loss" in self._values:
            raise SkellyError(
                f"{self._title()} already has a pass named {name!r}. Call history.end_epoch() "
                "after each epoch, or give this pass another name=.",
                kind="conflict",
            )
        if self._started is None:
            self._started = monotonic()
        return f"{self._title()} {name}"

    def _end_pass(self, name: str, means: Mapping[str, float]) -> None:
        self._passes.add(name)
        self._values.update({f"{name}_{key}": mean for key, mean in means.items()})
