"""The queue for tensors on an accelerator, driven by CPU tensors and a stand-in for CUDA events."""

import types

import pytest
import torch

import skelly
from skelly.tracking import rows as rows_module


class Event:
    done = False

    def query(self):
        return self.done

    def synchronize(self):
        self.done = True


@pytest.fixture
def events(monkeypatch):
    recorded = []
    stream = types.SimpleNamespace(record_event=lambda: recorded.append(Event()) or recorded[-1])
    monkeypatch.setattr(rows_module, "_ASYNCHRONOUS_DEVICES", ("cpu",))
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(torch.cpu, "current_stream", lambda device: stream)
    return recorded


def written():
    frame = skelly.Project("proj").metrics()
    return frame["x"].tolist() if len(frame) else []


def test_rows_wait_in_order_until_the_value_exists(events, eventually):
    with skelly.trial("proj"):
        skelly.metric(x=0.0)
        skelly.metric(x=torch.tensor(1.0))
        skelly.metric(x=2.0)
        assert written() == [0.0]
        events[0].done = True
        eventually(lambda: written() == [0.0, 1.0, 2.0])
        skelly.metric(x=torch.tensor(3.0))
    assert written() == [0.0, 1.0, 2.0, 3.0]


def test_a_checkpoint_waits_for_its_monitored_value(events):
    with skelly.trial("proj"):
        skelly.metric(iteration=0, loss=torch.tensor(0.5))
        path = skelly.save_checkpoint({"w": 1}, iteration=0, monitor="loss")
        assert skelly.Project("proj").best("loss").checkpoint == path


def test_a_bad_tensor_raises_at_the_call(events):
    with skelly.trial("proj"), pytest.raises(skelly.SkellyError, match=r"'x' has shape \(2,\)"):
        skelly.metric(x=torch.zeros(2))
