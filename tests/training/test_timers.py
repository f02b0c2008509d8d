import pytest
import torch
from torch import nn
from torch.nn.functional import mse_loss

from skelly.training import BatchTimer, DataWait, pass_epoch, timers


def test_timers_divide_total_work_by_total_time_whatever_the_chunks(monkeypatch):
    now = [0]
    monkeypatch.setattr(timers, "perf_counter", lambda: now[0])

    def loader():
        for size in (4, 2):
            now[0] += 1
            yield torch.ones(size), torch.ones(size)

    def loss_fn(output, target):
        now[0] += len(target)
        return mse_loss(output, target)

    metrics = {
        "samples/s": BatchTimer(),
        "batches/s": BatchTimer(per_sample=False),
        "s/sample": BatchTimer(rate=False),
        "s/batch": BatchTimer(rate=False, per_sample=False),
        "wait": DataWait(),
    }
    now[0], steps = 100, []
    _, scores = pass_epoch(
        nn.Identity().eval(),
        loss_fn,
        loader(),
        batch_metrics=metrics,
        max_chunk=3,
        on_step=lambda values, iteration: steps.append(values["val_s/batch"]),
    )
    assert list(scores.values()) == pytest.approx([6 / 8, 2 / 8, 8 / 6, 8 / 2, 2 / 8])
    assert steps == [5, 3]

    timer = BatchTimer()
    now[0] += 2
    assert timer.update(torch.ones(6, 2), torch.ones(6)) == timer.compute() == 3
