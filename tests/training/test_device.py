"""A step must not wait for the device. Reading a meta tensor raises, as does CUDA's debug mode."""

import contextlib

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.optim.lr_scheduler import ExponentialLR

import skelly
from skelly.optimizers import LARS
from skelly.training import (
    Accuracy,
    BatchTimer,
    DataWait,
    Mean,
    RunningAverage,
    TopKAccuracy,
    accuracy,
    pass_epoch,
)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def run_everything(device, watched=contextlib.nullcontext, training=True, **options):
    model = nn.Sequential(nn.Conv2d(1, 3, 2), nn.BatchNorm2d(3), nn.Flatten()).to(device)
    batch = torch.randn(10, 1, 2, 2, device=device), torch.randint(3, (10,), device=device)
    optimizer = LARS(model.parameters(), lr=1)

    def loader():
        with watched():
            yield from [batch] * 3

    metrics = {"acc": Accuracy(), "top": TopKAccuracy(2), "fn": accuracy}
    return pass_epoch(
        model.train(training),
        cross_entropy,
        loader(),
        optimizer,
        ExponentialLR(optimizer, 0.5),
        {**metrics, "rate": BatchTimer(), "wait": DataWait()},
        schedule_per="batch",
        max_grad_norm=1,
        progress=False,
        **options,
    )


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("max_chunk", [None, 4])
def test_only_the_end_of_a_pass_reads_from_the_device(training, max_chunk):
    rows = []
    with pytest.raises(RuntimeError, match="meta"):
        run_everything(
            "meta",
            training=training,
            max_chunk=max_chunk,
            name="x",
            on_step=lambda values, iteration: rows.append(values),
        )
    assert len(rows) == 3
    assert all(rows[-1][f"x_{name}"].is_meta for name in ("loss", "acc", "top", "fn"))


def update_every_meter(device):
    scores = torch.ones(4, 3, device=device)
    meters = [Mean(), RunningAverage(), Accuracy("binary"), Accuracy("multilabel")]
    for _ in range(2):
        for meter in meters:
            meter.update(*((scores, scores) if isinstance(meter, Accuracy) else (scores.mean(), 4)))
    return meters


def test_only_compute_reads_a_meter():
    for meter in update_every_meter("meta"):
        with pytest.raises(RuntimeError, match="meta"):
            meter.compute()


def test_the_arithmetic_for_devices_gives_what_the_hosts_does(monkeypatch):
    def results():
        torch.manual_seed(0)
        loss, scores = run_everything("cpu", max_chunk=4)
        meters = [meter.compute() for meter in update_every_meter("cpu")]
        return [loss, scores["acc"], scores["top"], scores["fn"], *meters]

    expected = results()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert results() == pytest.approx(expected)


@contextlib.contextmanager
def waiting_forbidden():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("amp", [False, "bfloat16"])
def test_logged_steps_never_wait_for_the_gpu(amp, sql):
    with skelly.trial("proj"):
        run_everything("cuda", waiting_forbidden, amp=amp, max_chunk=4, on_step=skelly.metric)
    assert sql("SELECT count(*) FROM metrics") == [(3 * 6,)]


@pytest.mark.gpu
@needs_gpu
def test_meters_and_logging_a_tensor_never_wait_for_the_gpu():
    loss = torch.full((), 0.5, device="cuda")
    with skelly.trial("proj"), waiting_forbidden():
        meters = update_every_meter("cuda")
        skelly.metric(loss=loss)
        with pytest.raises(RuntimeError, match="synchroniz"):
            loss.item()
    assert [meter.compute() for meter in meters] == pytest.approx([1] * 4)
    assert skelly.df_from_proj("proj")["loss"].tolist() == [0.5]
