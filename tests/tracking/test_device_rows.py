"""The queue for tensors on an accelerator, driven by CPU tensors and a stand-in for a stream."""

import math
import threading
import time
import weakref

import pytest
import torch

import skelly
from skelly.tracking import rows as rows_module


class Stream:
    """Holds copies back until it is run, and notes the thread of all that would call CUDA."""

    def __init__(self):
        self.copies, self.callers = [], []
        self.is_capturing = self.has_failed = False

    def call(self):
        self.callers.append(threading.current_thread().name)

    def freed_by_a_call(self, resource):
        self.call()
        weakref.finalize(resource, self.call)
        return resource

    def copy(self, tensor, device, *, non_blocking):
        buffer = torch.full_like(tensor, 77)
        self.copies.append((buffer.numpy(), tensor.numpy().copy()))
        return self.freed_by_a_call(buffer.view_as(buffer))

    def run(self):
        for buffer, value in self.copies:
            buffer[...] = value

    def record_event(self):
        return self.freed_by_a_call(Event(self))


class Event:
    def __init__(self, stream):
        self.stream = stream

    def query(self):
        self.stream.call()
        if self.stream.has_failed:
            raise RuntimeError("an illegal memory access")
        return all((buffer == value).all() for buffer, value in self.stream.copies)

    def synchronize(self):
        self.query()
        self.stream.run()


@pytest.fixture
def stream(monkeypatch):
    stream = Stream()
    monkeypatch.setattr(rows_module, "_ASYNCHRONOUS_DEVICES", ("cpu",))
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(torch.Tensor, "to", lambda *given, **named: stream.copy(*given, **named))
    monkeypatch.setattr(torch.cpu, "current_stream", lambda device: stream)
    monkeypatch.setattr(
        torch.cpu, "is_current_stream_capturing", lambda: stream.is_capturing, raising=False
    )
    return stream


def written():
    frame = skelly.Project("proj").metrics()
    return frame["x"].tolist() if len(frame) else []


def test_rows_wait_in_order_until_the_value_exists(stream, eventually):
    with skelly.trial("proj"):
        skelly.metric(x=0.0)
        skelly.metric(x=torch.tensor(1.0))
        skelly.metric(x=2.0)
        assert written() == [0.0]
        stream.run()
        eventually(lambda: written() == [0.0, 1.0, 2.0])
        skelly.metric(x=torch.tensor(3.0))
    assert written() == [0.0, 1.0, 2.0, 3.0]


def test_rows_are_written_during_a_capture_with_no_call_to_the_device(stream, eventually):
    with skelly.trial("proj"):
        skelly.metric(x=torch.tensor(1.0))
        stream.is_capturing = True
        stream.callers.clear()
        skelly.metric(x=2.0)
        with pytest.raises(skelly.SkellyError, match="'x'") as refusal:
            skelly.metric(x=torch.tensor(3.0))
        assert refusal.value.kind == "conflict"
        stream.run()
        eventually(lambda: written() == [1.0, 2.0])
        assert stream.callers == []
        stream.is_capturing = False
    assert set(stream.callers) == {"MainThread"}


def test_a_failed_device_holds_later_rows_back_only_briefly(stream, monkeypatch, capsys):
    monkeypatch.setattr(rows_module, "_OVERDUE_S", -1)
    with skelly.trial("proj"):
        skelly.metric(x=torch.tensor(1.0))
        stream.has_failed = True
        skelly.metric(x=2.0)
        assert written() == [2.0]
    assert "illegal memory access" in capsys.readouterr().err


def test_the_last_thread_does_not_wait_for_ever_for_a_failed_device(stream, monkeypatch, tmp_path):
    rows = rows_module.RowWriter(tmp_path / "metrics.jsonl")
    others = set(threading.enumerate())
    rows.log({"x": torch.tensor(1.0)}, 0, {})
    (drain,) = set(threading.enumerate()) - others
    stream.has_failed = True
    monkeypatch.setattr(threading.main_thread(), "is_alive", lambda: False)
    drain.join(30)
    assert rows.lost_rows == 1
    rows.close()


@pytest.mark.gpu
def test_logging_does_not_break_the_capture_of_a_graph():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    value, graph = torch.zeros((), device="cuda"), torch.cuda.CUDAGraph()
    value.add_(0)  # Loading a kernel would wait for the device.
    with skelly.trial("proj") as trial:
        torch.cuda._sleep(10**9)  # So that the row is still waiting when the capture begins.
        skelly.metric(x=value.add_(1))
        # Unlike torch.cuda.graph, this does not first wait for the device.
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin()
            value.add_(1)
            skelly.metric(x=0.0)
            time.sleep(3)
            lines = (trial.dir / "metrics.jsonl").read_text().count("\n")
            graph.capture_end()
        graph.replay()
        skelly.metric(x=value)
    assert lines == 2
    assert written() == [1.0, 0.0, 2.0]


def test_a_checkpoint_waits_for_its_monitored_value(stream):
    with skelly.trial("proj"):
        skelly.metric(iteration=0, loss=torch.tensor(0.5))
        path = skelly.save_checkpoint({"w": 1}, iteration=0, monitor="loss")
        assert skelly.Project("proj").best("loss").checkpoint == path


def test_a_bad_tensor_raises_at_the_call(stream):
    with skelly.trial("proj"), pytest.raises(skelly.SkellyError, match=r"'x' has shape \(2,\)"):
        skelly.metric(x=torch.zeros(2))


def test_each_name_s_first_non_finite_value_is_announced_once_written(stream, tmp_path):
    path, heard = tmp_path / "metrics.jsonl", []
    rows = rows_module.RowWriter(path)
    rows.on_non_finite = lambda *found: heard.append((*found, path.read_text().count("\n")))
    for values in ({"a": 1.0, "b": 1.0}, {"a": 1.0, "b": -math.inf}, {"b": math.nan}):
        rows.log(values, None, {})
    rows.log({"a": torch.tensor(math.inf), "text": '{"$float":"nan"}'}, 7, {})
    assert heard == [("b", -math.inf, 1, 2)]
    rows.close()
    assert heard[1:] == [("a", math.inf, 7, 4)]


def test_gradients_wait_with_their_row_and_media_waits_for_nothing(stream, eventually):
    model = torch.nn.Linear(1, 1, bias=False)
    model.weight.grad = torch.full((1, 1), 3.0)
    with skelly.trial("proj") as trial:
        skelly.watch_gradients(model, every=1)
        optimizer = torch.optim.SGD(model.parameters())
        optimizer.step()
        skelly.metric(x=1.0)
        assert written() == []
        stream.run()
        eventually(lambda: written() == [1.0])
        optimizer.step()
        skelly.metric(x=torch.tensor(2.0), spread=skelly.Histogram([1]))
        assert b"spread" in (trial.dir / "metrics.jsonl").read_bytes()
    assert skelly.Project("proj").metrics()["gradient_norms/weight"].tolist() == [3, 3]
    assert set(stream.callers) == {"MainThread"}
