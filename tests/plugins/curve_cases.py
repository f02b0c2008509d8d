"""Curves that `skelly plot`, the server and a report file's JavaScript must all draw alike."""

import contextlib
import json
import math
from pathlib import Path
from typing import NamedTuple

import skelly

NAN = math.nan


class Case(NamedTuple):
    """Each seed's rows, and the points to draw by ascending x: (x, y) or (x, y, deviation).

    `numbers` are the seeds, if some repeat. `failed` has the places of trials that raise.
    `later` has rows for `reopen`, and `doubts` what the chart must say.
    """

    seeds: list[list[dict]]
    points: list[tuple]
    x: str = "iteration"
    smooth: float = 0
    numbers: tuple = ()
    failed: tuple = ()
    later: tuple = ()
    doubts: tuple = ()


def rows(iterations, **columns):
    """None stands for a value that a row lacks."""
    cells = zip(iterations, *columns.values(), strict=True)
    named = (zip(["iteration", *columns], row, strict=True) for row in cells)
    return [{name: value for name, value in row if value is not None} for row in named]


def epochs(step, *ends, start=None, before=(), lengths=(5, 5, 5)):
    """Rows from functions of the epoch: one at its start, one for each step, and some at its end.

    A row is at the iteration of the last step, unless it names one.
    """
    found, done = [{"iteration": 0} | row for row in before], 0
    for epoch, length in enumerate(lengths):
        found += [{"iteration": done} | start(epoch)] if start else []
        found += [{"iteration": done + at} | step(epoch) for at in range(length)]
        done += length
        found += [{"iteration": done - 1} | end(epoch) for end in ends]
    return found


def loss(e):
    return {"loss": 10 - e}


def other(e):
    return {"other": 0}


def epoch(e):
    return {"epoch": e}


def both(*parts):
    return lambda e: {name: value for part in parts for name, value in part(e).items()}


def next_step(e):
    return {"iteration": 5 * e + 5}


BY_EPOCH = [(0, 10), (1, 9), (2, 8)]
RESTARTS = [0, 1, 2, 0, 1]
EPOCHS = [0, 0, None, 1, 1, None, 2, 2, None]
MIXED = [0, 10, 0, 20, 30, 1, 40, 50, 2]
CURVES = {
    "gaps": Case(
        [rows(range(5), loss=[1, NAN, math.inf, "text", 1e150])],
        [(0, 1), (1, NAN), (2, NAN), (3, NAN), (4, 1e150)],
    ),
    "smoothing starts at the first value and passes over gaps": Case(
        [rows(range(3), loss=[3, NAN, 6])], [(0, 3), (1, NAN), (2, 5)], smooth=0.5
    ),
    "a row that was logged late takes its place before smoothing": Case(
        [rows([0, 2, 1], loss=[3, 11, 6])], [(0, 3), (1, 5), (2, 59 / 7)], smooth=0.5
    ),
    "time starts at the first row": Case(
        [rows([0, 5, 9], loss=[None, 2, 1], other=[0, 0, 0])], [(1, 2), (2, 1)], x="time"
    ),
    "rows of one iteration keep their own times": Case(
        [rows([0, 0, 1], loss=[3, 2, 1])], [(0, 3), (1, 2), (2, 1)], x="time"
    ),
    "an axis holds until it is logged again, and nothing comes before it": Case(
        [rows(range(5), loss=[9, 8, 7, 6, 5], seen=[None, 10, None, 30, None])],
        [(10, 7.5), (30, 5.5)],
        x="seen",
        doubts=("early",),
    ),
    "a row's own value of an axis comes first": Case(
        [rows([0, 0, 0, 1], loss=[None, 2, None, 1], seen=[5, 10, 15, 20])],
        [(10, 2), (20, 1)],
        x="seen",
    ),
    "validation in rows of its own belongs to the epoch before it": Case(
        [rows(range(9), loss=[None, None, 9, None, None, 8, None, None, 7], epoch=EPOCHS)],
        [(0, 9), (1, 8), (2, 7)],
        x="epoch",
    ),
    "validation may count its iterations in epochs": Case(
        [rows(MIXED, loss=[None, None, 9, None, None, 8, None, None, 7], epoch=EPOCHS)],
        [(0, 9), (1, 8), (2, 7)],
        x="epoch",
    ),
    "validation that counts in epochs keeps its own times": Case(
        [rows(MIXED, loss=[None, None, 9, None, None, 8, None, None, 7], epoch=EPOCHS)],
        [(2, 9), (5, 8), (8, 7)],
        x="time",
    ),
    "an axis may turn back": Case(
        [rows(range(3), loss=[3, 2, 1], lr=[0.1, 0.4, 0.2])],
        [(0.1, 3), (0.2, 1), (0.4, 2)],
        x="lr",
        doubts=("turns",),
    ),
    "an epoch that only validation logs counts the steps before it": Case(
        [epochs(loss, both(other, epoch))], BY_EPOCH, x="epoch"
    ),
    "so it does if it has the next step's iteration": Case(
        [epochs(loss, both(epoch, next_step))], BY_EPOCH, x="epoch"
    ),
    "steps have no epoch until it has ended": Case(
        [epochs(loss, epoch)[:-3]], BY_EPOCH[:2], x="epoch"
    ),
    "an epoch that is logged right after validation is its epoch": Case(
        [epochs(other, loss, epoch)], BY_EPOCH, x="epoch"
    ),
    "so it is with one row for each epoch": Case(
        [epochs(loss, epoch, lengths=(1, 1, 1))], BY_EPOCH, x="epoch"
    ),
    "validation right after an epoch's end is of that epoch": Case(
        [epochs(other, epoch, loss)], BY_EPOCH, x="epoch"
    ),
    "an epoch at its start counts the steps after it": Case(
        [epochs(loss, other, start=epoch, before=[other(0)])], BY_EPOCH, x="epoch"
    ),
    "validation before training does not make an epoch's start its end": Case(
        [epochs(other, both(loss, next_step), start=epoch, before=[loss(-1)])[:-1]],
        BY_EPOCH[:2],
        x="epoch",
    ),
    "validation before training, and at the next step's iteration, shifts nothing": Case(
        [epochs(epoch, both(loss, next_step), before=[loss(-1)])[:-1]], BY_EPOCH[:2], x="epoch"
    ),
    "nor does it with one row for each epoch": Case(
        [epochs(epoch, loss, before=[loss(-1)], lengths=(1, 1, 1))[:-1]], BY_EPOCH[:2], x="epoch"
    ),
    "steps before epochs of unlike lengths leave it in doubt": Case(
        [epochs(loss, epoch, lengths=(2, 9, 5))], [(0, 9), (1, 8)], x="epoch", doubts=("early",)
    ),
    "so does an epoch that no step follows": Case(
        [epochs(loss, epoch, before=[epoch(-1)])],
        [(-1, 10), (0, 9), (1, 8)],
        x="epoch",
        doubts=("early",),
    ),
    "an epoch that reopen logged moves no row of training": Case(
        [epochs(epoch, lambda e: loss(e) | {"iteration": e})],
        BY_EPOCH,
        x="epoch",
        later=({"iteration": 14, "other": 0, "epoch": 2},),
    ),
    "only the values that reopen logged go by iteration": Case(
        [epochs(epoch, lambda e: loss(e) | {"iteration": e})[:-1]],
        BY_EPOCH,
        x="epoch",
        later=({"iteration": 12, "loss": 8},),
    ),
    "they too belong to the epoch that ends after them": Case(
        [[*epochs(other, loss, epoch)[:-2], {"iteration": 14, "epoch": 2}]],
        BY_EPOCH,
        x="epoch",
        later=({"iteration": 12, "loss": 8},),
    ),
    "an axis that only reopen logged goes by iteration": Case(
        [epochs(loss)],
        BY_EPOCH,
        x="epoch",
        later=tuple({"iteration": 5 * e, "epoch": e} for e in range(3)),
    ),
    "seeds whose epochs start again alike are averaged in the order logged": Case(
        [
            rows(range(5), loss=[9, 8, 7, 2, 1], epoch=RESTARTS),
            rows(range(4), loss=[11, 10, 9, 4], epoch=RESTARTS[:4]),
        ],
        [(0, 10, 2**0.5), (0, 3, 2**0.5), (1, 9, 2**0.5), (2, 8, 2**0.5)],
        x="epoch",
        doubts=("turns",),
    ),
    "other passes are averaged, and that is said": Case(
        [
            rows(range(3), loss=[9, 8, 1], epoch=[0, 1, 0]),
            rows(range(3), loss=[7, 10, 1], epoch=[0, 1, 2]),
        ],
        [(0, 6, 2**0.5), (1, 9, 2**0.5)],
        x="epoch",
        doubts=("passes",),
    ),
    "iterations that go back over each other are averaged, and that is said": Case(
        [rows([0, 1, 0, 1], loss=[8 + seed, 6 + seed, 4 + seed, 2 + seed]) for seed in (-1, 1)],
        [(0, 6, 2**0.5), (1, 4, 2**0.5)],
        doubts=("folded",),
    ),
    "the steps of an epoch are one point, or one gap": Case(
        [rows(range(7), loss=[1, 3, 4, 5, 9, 2, NAN], epoch=[1, 1, 2, 2, 2, 3, 3])],
        [(1, 2), (2, 6), (3, NAN)],
        x="epoch",
    ),
    "iterations may start again in each epoch": Case(
        [rows([0, 1, 0, 1], loss=[8, 6, 4, 2], epoch=[1, 1, 2, 2])], [(1, 7), (2, 3)], x="epoch"
    ),
    "smoothing runs forward in time along an axis that falls": Case(
        [rows(range(2), loss=[3, 6], lr=[0.2, 0.1])], [(0.1, 5), (0.2, 3)], x="lr", smooth=0.5
    ),
    "seeds are interpolated, and a mean ends with the first of them": Case(
        [rows([0, 2, 4], loss=[0, 2, 4]), rows([0, 1, 3], loss=[2, 3, 5])],
        [(0, 1, 2**0.5), (1, 2, 2**0.5), (2, 3, 2**0.5), (3, 4, 2**0.5)],
    ),
    "flat seeds that start and end apart have a flat mean": Case(
        [rows([start, 100 - start], loss=[level] * 2) for start, level in enumerate([1, 4, 7])],
        [(2, 4, 3), (98, 4, 3)],
    ),
    "a mean breaks where one seed does": Case(
        [rows(range(3), loss=[1, NAN, 1]), rows(range(3), loss=[3, 3, 3])],
        [(0, 2, 2**0.5), (1, NAN, NAN), (2, 2, 2**0.5)],
    ),
    "seeds that failed or diverged are left out": Case(
        [rows(range(len(loss)), loss=loss) for loss in ([1, 1], [3, 3], [9], [9, NAN])],
        [(0, 2, 2**0.5), (1, 2, 2**0.5)],
        failed=(2,),
    ),
    "with no better, each seed's longest trial counts": Case(
        [rows(range(len(loss)), loss=loss) for loss in ([9], [1, 1], [3, 3, 3])],
        [(0, 2, 2**0.5), (1, 2, 2**0.5)],
        numbers=(1, 1, 2),
        failed=(0, 1, 2),
    ),
    "repeats of a seed count once": Case(
        [rows([0], loss=[loss]) for loss in (0, 2, 3)], [(0, 2, 2**0.5)], numbers=(1, 1, 2)
    ),
    "a seed with two values at an iteration counts once": Case(
        [rows([0, 0], loss=[1, 3]), rows([0], loss=[4]), rows([0], loss=[6])], [(0, 4, 2)]
    ),
    "seeds are smoothed, then pooled, then averaged": Case(
        [rows(range(2), loss=loss, epoch=[1, 1]) for loss in ([3, 6], [6, 12])],
        [(1, 6, 8**0.5)],
        x="epoch",
        smooth=0.5,
    ),
}


def record(case):
    """Record a case's trials in ./proj, with their rows a second apart."""
    for place, logged in enumerate(case.seeds):
        seed = case.numbers[place] if case.numbers else place
        with contextlib.suppress(MemoryError), skelly.trial("proj", {"seed": seed}) as trial:
            for row in logged:
                skelly.metric(**row)
            if place in case.failed:
                raise MemoryError
        if case.later:
            with skelly.reopen(trial.dir) as later:
                for row in case.later:
                    later.metric(**row)
        journal = trial.dir / "metrics.jsonl"
        stored = enumerate(map(json.loads, journal.read_text().splitlines()), start=10**9)
        journal.write_text(
            "".join(json.dumps(row | {"logged_at": at}) + "\n" for at, row in stored)
        )
    for database in Path("proj").glob("skelly.db*"):
        database.unlink()
    return skelly.Project("proj")
