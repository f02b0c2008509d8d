"""The queue for tensors on an accelerator, driven by CPU tensors and a stand-in for CUDA events."""

import math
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


def test_each_name_s_first_non_finite_value_is_announced_once_written(events, tmp_path):
    path, heard = tmp_path / "metrics.jsonl", []
    rows = rows_module.RowWriter(path)
    rows.on_non_finite = lambda *found: heard.append((*found, path.read_text().count("\n")))
    for values in ({"a": 1.0, "b": 1.0}, {"a": 1.0, "b": -math.inf}, {"b": math.nan}):
        rows.log(values, None, {})
    rows.log({"a": torch.tensor(math.inf), "text": '{"$float":"nan"}'}, 7, {})
    assert heard == [("b", -math.inf, 1, 2)]
    rows.close()
    assert heard[1:] == [("a", math.inf, 7, 4)]
