"""`wandb.plot`: each chart's data as a table, with the columns that W&B gives it."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec

from skelly.interop.wandb.media import Chart, or_left_out
from skelly.interop.wandb.table import Table

_Arguments = ParamSpec("_Arguments")
_DECIMALS = 3


def plot_table(vega_spec_name: str, data_table: Table, *args: Any, **kwargs: Any) -> Chart:
    """Keep a custom chart's table."""
    return Chart(data_table if isinstance(data_table, Table) else Table(data=data_table))


def line(table: Table, *args: Any, **kwargs: Any) -> Chart:
    """Keep the table of a chart that only draws its columns."""
    return plot_table("", table)


bar = histogram = scatter = line


def _chart(tabulate: Callable[_Arguments, Table]) -> Callable[_Arguments, Chart]:
    @functools.wraps(tabulate)
    def chart(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Chart:
        with or_left_out(f"A wandb.plot.{tabulate.__name__}"):
            return Chart(tabulate(*args, **kwargs))
        return Chart(None)

    return chart


@_chart
def line_series(xs: Any, ys: Any, keys: Any = None, *args: Any, **kwargs: Any) -> Table:
    """Keep several lines, which share their x values or each have their own."""
    xs, ys = _as_list(xs), _as_list(ys)
    is_shared = not xs or not isinstance(xs[0], list)
    names = [f"line_{at}" for at in range(len(ys))] if keys is None else keys
    lines = zip(names, [xs] * len(ys) if is_shared else xs, ys, strict=True)
    rows = [[x, name, y] for name, *points in lines for x, y in zip(*points, strict=False)]
    return Table(["step", "lineKey", "lineVal"], rows)


def _as_list(values: Any) -> Any:
    if hasattr(values, "tolist"):
        return values.tolist()
    is_several = isinstance(values, list | tuple | range | Iterator)
    return [_as_list(each) for each in values] if is_several else values


@_chart
def confusion_matrix(
    probs: Any = None,
    y_true: Any = None,
    preds: Any = None,
    class_names: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Table:
    """Count each pair of a true and a predicted class."""
    truth = _as_list(y_true)
    guesses = _as_list(preds) if probs is None else [p.index(max(p)) for p in _as_list(probs)]
    seen = sorted({*truth, *guesses})
    if class_names is None:
        names = {label: f"Class_{at}" for at, label in enumerate(seen, 1)}
    else:
        names = dict(enumerate(_as_list(class_names)))
    if unnamed := [label for label in seen if label not in names]:
        raise ValueError(f"The class {unnamed[0]!r} is no index of class_names.")
    counts = Counter(zip(truth, guesses, strict=True))
    rows = [[names[a], names[p], float(counts[a, p])] for a, p in itertools.product(names, names)]
    return Table(["Actual", "Predicted", "nPredictions"], rows)


@_chart
def roc_curve(
    y_true: Any = None,
    y_probas: Any = None,
    labels: Any = None,
    classes_to_plot: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Table:
    """Keep the corners of each class's curve of true against false positives."""
    import numpy as np

    rows = []
    for name, hits, misses in _counts(y_true, y_probas, labels, classes_to_plot):
        is_corner = np.ones(len(hits), bool)
        is_corner[1:-1] = np.diff([hits, misses], 2).any(axis=0)
        rates = [np.r_[0, n[is_corner] / (n[-1] or np.nan)] for n in (misses, hits)]
        rows += [[name, *point] for point in np.round(rates, _DECIMALS).T.tolist()]
    return Table(["class", "fpr", "tpr"], rows)


@_chart
def pr_curve(
    y_true: Any = None,
    y_probas: Any = None,
    labels: Any = None,
    classes_to_plot: Any = None,
    interp_size: int = 21,
    *args: Any,
    **kwargs: Any,
) -> Table:
    """Keep each class's best precision at evenly spaced recalls, or at any higher one."""
    import numpy as np

    rows = []
    for name, hits, misses in _counts(y_true, y_probas, labels, classes_to_plot):
        precisions, recalls = np.r_[1, hits / (hits + misses)], np.r_[0, hits / hits[-1]]
        for recall in np.linspace(0, 1, interp_size)[::-1]:
            point = precisions[recalls >= recall].max(), recall
            rows.append([name, *np.round(point, _DECIMALS).tolist()])
    return Table(["class", "precision", "recall"], rows)


def _counts(y_true: Any, y_probas: Any, labels: Any, chosen: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Yield each class's name, and its true and false positives as the threshold falls."""
    import numpy as np

    truth, scores = np.array(_as_list(y_true)), np.array(_as_list(y_probas), float)
    classes = np.unique(truth).tolist()
    # A class that the sample lacks still has its column.
    is_index = all(isinstance(each, int) and 0 <= each < scores.shape[1] for each in classes)
    if len(truth) != len(scores) or not (is_index or len(classes) == scores.shape[1]):
        raise ValueError(
            f"y_probas has the shape {scores.shape}, for {len(truth):,} examples of "
            f"{len(classes):,} classes."
        )
    for place, label in enumerate(classes):
        if chosen is None or label in chosen:
            column = scores[:, int(label) if is_index else place]
            order = np.argsort(-column)
            ends = np.flatnonzero(np.r_[np.diff(column[order]), 1])
            hits = np.cumsum(truth[order] == label)[ends]
            is_named = labels is not None and isinstance(label, int)
            yield labels[label] if is_named else label, hits, ends + 1 - hits
