"""Numbers of other libraries are numbers, and their markers for a missing value never are."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import skelly
from skelly.interop.tensorboard import SummaryWriter

HALVES = [
    Decimal("0.5"),
    Fraction(1, 2),
    np.array([Fraction(1, 2)]),
    np.ma.array([0.5], mask=[False]),
    np.longdouble(0.5),
    pd.Series([0.5], index=["a"], dtype="Float64"),
    pd.Series([Decimal("0.5")]),
    pa.scalar(0.5),
    pa.scalar(Decimal("0.5")),
]
MISSING = [
    np.ma.masked,
    np.ma.array([0.0], mask=[True]),
    np.ma.array(0, mask=True),
    np.ma.masked_invalid([math.nan, math.nan]).mean(),
    np.datetime64("NaT", "ns"),
    np.timedelta64("NaT", "ns"),
    np.array([None]),
    pd.NA,
    pd.NaT,
    pd.Series([None], dtype="Float64"),
    pd.Series([None], dtype="Int64"),
    pd.Series([None], dtype="float64[pyarrow]"),
    pd.Series([pd.NaT]),
    pa.scalar(None, pa.float64()),
    pa.NA,
]


def losses():
    return skelly.Project("proj").metrics("loss")[["iteration", "loss"]].values.tolist()


def test_every_real_number_is_logged(logged):
    logged("loss", HALVES)
    assert losses() == [[at, 0.5] for at in range(len(HALVES))]


def test_a_decimal_that_diverged_stays_so(logged):
    logged("loss", map(Decimal, ["NaN", "sNaN", "Infinity", "-Infinity"]))
    assert [repr(loss) for _, loss in losses()] == ["nan", "nan", "inf", "-inf"]


def test_what_is_missing_is_left_out_and_cannot_win():
    with skelly.trial():
        skelly.metric(loss=0.5)
        for marker in MISSING:
            skelly.metric(loss=marker, val={"loss": marker}, kept=1)
    project = skelly.Project("proj")
    assert losses() == [[0, 0.5]] and project.best("loss").value == 0.5
    assert project.metrics()["kept"].count() == len(MISSING)
    assert "val.loss" not in project.metrics()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (Decimal("1e999"), "too large"),
        (Fraction(10**400), "too large"),
        (1j, "is a complex"),
        (np.timedelta64(3, "ns"), "is a timedelta64"),
        (pa.scalar(3, pa.duration("s")), "is a timedelta"),
        (np.ma.array([1, 2], mask=True), "has shape"),
    ],
)
def test_what_is_no_float_is_refused_by_name(value, cause):
    with skelly.trial(), pytest.raises(skelly.SkellyError, match=f"'loss'.*{cause}"):
        skelly.metric(loss=value)


def test_an_iteration_is_any_whole_number_and_nothing_else():
    whole = [Decimal("3.0"), Fraction(8, 2), pa.scalar(5), Decimal(2**53 + 1)]
    wrong = [Fraction(10**20 + 1, 10**20), Decimal("sNaN"), Decimal("1e999999"), *MISSING]
    with skelly.trial():
        for iteration in whole:
            skelly.metric(loss=1, iteration=iteration)
        for iteration in [*wrong, np.datetime64(3, "ns")]:
            with pytest.raises(skelly.SkellyError, match="iteration must be a whole number"):
                skelly.metric(loss=1, iteration=iteration)
    assert losses() == [[3, 1], [4, 1], [5, 1], [2**53 + 1, 1]]


def test_a_logger_reads_them_alike(capsys):
    with SummaryWriter() as writer:
        for value in [*MISSING, *HALVES]:
            writer.add_scalar("loss", value, Decimal("7.5"))
        assert capsys.readouterr().err == ""
        writer.add_scalar("loss", 0.1, np.ma.masked)
    assert losses() == [[7, 0.5]] * len(HALVES)
    assert "iteration must be a whole number" in capsys.readouterr().err


def test_meters_do_not_count_what_is_missing():
    from skelly.training import AverageMeter, History, Mean, RunningAverage

    mean, running, meter = Mean(), RunningAverage(), AverageMeter()
    for value in [*MISSING, *HALVES, *MISSING]:
        for each in (mean, running, meter):
            each.update(value)
    assert [mean.compute(), running.compute(), meter.avg, meter.val] == pytest.approx([0.5] * 4)
    assert meter.count == len(HALVES)
    rows = [History(show=str).end_epoch(lr=value) for value in [*MISSING, *HALVES]]
    assert [row.get("lr") for row in rows] == [None] * len(MISSING) + [0.5] * len(HALVES)


def test_a_pass_averages_the_batches_that_have_a_score():
    import torch

    from skelly.training import pass_epoch

    class Undefined:
        reset = update = lambda *_: None
        compute = lambda _: pd.NA  # noqa: E731

    given = iter([np.ma.masked, Fraction(1, 2), pd.NA])
    batches = [(torch.ones(2, 1), torch.ones(2, 1))] * 3
    metrics = {"auc": lambda output, target: next(given), "other": Undefined()}
    model = torch.nn.Linear(1, 1).eval()
    _, scores = pass_epoch(model, torch.nn.MSELoss(), batches, batch_metrics=metrics)
    assert scores["auc"] == 0.5 and math.isnan(scores["other"])


def test_a_batch_has_no_score_if_one_of_its_chunks_has_none():
    import torch

    from skelly.training import pass_epoch

    given = iter([0.5, pd.NA, 0.25, 0.25])
    batches = [(torch.ones(2, 1), torch.ones(2, 1))] * 2
    model = torch.nn.Linear(1, 1)
    with SummaryWriter() as writer:
        pass_epoch(
            model,
            torch.nn.MSELoss(),
            batches,
            torch.optim.SGD(model.parameters()),
            batch_metrics={"auc": lambda output, target: next(given)},
            max_chunk=1,
            log_interval=1,
            writer=writer,
        )
    assert skelly.Project("proj").metrics()["train_batch/auc"].dropna().tolist() == [0.25]
