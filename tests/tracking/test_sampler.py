import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

import skelly
from skelly.folder.machine_use import read_samples
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import background, gauges

BUSY_CHILD = "held = b'x' * 100_000_000; print(flush=True)\nwhile True: pass"


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(background, "_FIRST_SAMPLE_S", 0.01)
    monkeypatch.setattr(background, "_FIRST_WINDOW_S", 0.01)


def test_a_running_trial_is_sampled(hurried, eventually):
    with skelly.trial("proj") as trial:
        samples = eventually(lambda: read_samples(TrialDir(trial.dir)))
    assert samples["memory_mb"][0] > 5 and samples["cpu_percent"][0] >= 0
    assert 0 <= samples["time"][0] <= skelly.Project("proj").trial("last").duration_s + 0.1


def test_nothing_is_imported_before_the_first_turn(python):
    code = """
import sys, skelly, skelly.tracking.background
skelly.tracking.background._FIRST_SAMPLE_S = 600
with skelly.trial("proj") as trial:
    skelly.metric(loss=1)
print({"psutil", "pynvml"} & set(sys.modules), list(trial.dir.glob("machine*")))
"""
    assert python("-c", code).stdout.splitlines()[-1] == "set() []"


@pytest.mark.parametrize(("switch", "is_on"), [("0", False), ("Off", False), ("1", True)])
def test_the_switch(monkeypatch, switch, is_on):
    monkeypatch.setenv("SKELLY_MACHINE_USE", switch)
    before = set(threading.enumerate())
    with skelly.trial("proj"):
        names = [thread.name for thread in set(threading.enumerate()) - before]
    assert ("skelly-sampler" in names) == is_on


def test_a_fault_costs_one_warning(hurried, monkeypatch, eventually, capsys):
    calls = []

    def fail(self):
        calls.append(self)
        raise RuntimeError("no /proc")

    monkeypatch.setattr(gauges.Gauges, "read", fail)
    with skelly.trial("proj"):
        eventually(lambda: len(calls) > 2)
    assert skelly.Project("proj").trial("last").status == "completed"
    assert capsys.readouterr().err.count("no /proc") == 1


def test_a_month_stays_small_and_a_costly_sample_is_rare():
    age_s, count = 0.0, 0
    while age_s < 30 * 86_400:
        age_s, count = age_s + background.sample_interval_s(age_s, 0), count + 1
    assert 6_000 < count < 6_500
    assert background.sample_interval_s(10, cost_s=1) == 200


def test_children_count():
    meter = gauges.Gauges()
    with subprocess.Popen([sys.executable, "-c", BUSY_CHILD], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            family = meter._family()
            (member,) = [process for process in family if process.pid == child.pid]
            assert gauges._cpu_seconds([member]) > 0
            assert gauges._memory_bytes([member]) > 1e8
            assert meter.read()["memory_mb"] > 100
        finally:
            child.kill()


class NVMLError(Exception):
    pass


def fake_nvml(*devices, models="AAAA", slices=None):
    """Each device is its utilisation and its processes' memory by id; None is one that is lost.

    `slices` are MIG devices by UUID, which have no utilisation.
    """
    by_handle = dict(enumerate(devices)) | (slices or {})

    def found(value):
        if value is None:
            raise NVMLError
        return value

    def processes(handle):
        users = found(by_handle[handle])[1].items()
        return [SimpleNamespace(pid=pid, usedGpuMemory=size) for pid, size in users]

    return SimpleNamespace(
        NVMLError=NVMLError,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: len(devices),
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetHandleByUUID=lambda uuid: found(uuid if uuid in by_handle else None),
        nvmlDeviceGetUUID=lambda handle: f"GPU-a{handle}ffe",
        nvmlDeviceGetName=models.__getitem__,
        nvmlDeviceGetComputeRunningProcesses=processes,
        nvmlDeviceGetUtilizationRates=lambda gpu: SimpleNamespace(gpu=found(by_handle[gpu][0])),
    )


@pytest.mark.parametrize(
    ("devices", "has_cuda", "expected"),
    [
        ([(80, {"us": 2e6, -1: 9e9}), (40, {"us": 1e6}), (5, {-1: 1e6}), None], True, (60, 3)),
        ([(80, {"us": None})], True, (80, None)),
        ([(80, {-1: 2e6})], False, (None, None)),
        ([(80, {-1: 2e6}), (0, {})], True, (80, 2)),
    ],
    ids=["shared", "no memory figure", "someone else's", "container"],
)
def test_gpu_use_is_the_trials_own(monkeypatch, devices, has_cuda, expected):
    devices = [
        device and (device[0], {os.getpid() if p == "us" else p: n for p, n in device[1].items()})
        for device in devices
    ]
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gauges, "pynvml", fake_nvml(*devices))
    monkeypatch.setattr(gauges, "_has_started_cuda", lambda: has_cuda)
    sample = gauges.Gauges().read()
    assert (sample.get("gpu_percent"), sample.get("gpu_memory_mb")) == expected


@pytest.mark.parametrize(
    ("visible", "models", "order", "expected"),
    [
        ("1", "AAA", "", (20, 2)),
        ("2, 0", "AAA", "", (25, 5)),
        ("1,-1,2", "AAA", "", (20, 2)),
        ("1,7,2", "AAA", "", (20, 2)),
        ("", "AAA", "", (None, None)),
        ("GPU-a2ffe", "AAB", "", (40, 4)),
        ("GPU-a0,GPU-a1", "AAA", "", (15, 3)),
        ("GPU-a", "AAA", "", (None, None)),
        ("MIG-b1", "AAA", "", (None, 0.5)),
        ("MIG-gone", "AAA", "", (None, None)),
        ("1", "AAB", "", (None, None)),
        ("1", "AAB", "PCI_BUS_ID", (20, 2)),
    ],
)
def test_in_a_container_only_the_visible_gpus_count(monkeypatch, visible, models, order, expected):
    devices = [(10 * size, {-size: size * 1e6}) for size in (1, 2, 4)]
    nvml = fake_nvml(*devices, models=models, slices={"MIG-b1": (None, {-1: 5e5})})
    monkeypatch.setattr(gauges, "pynvml", nvml)
    monkeypatch.setattr(gauges, "_has_started_cuda", lambda: True)
    meter = gauges.Gauges()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)  # Scripts set it themselves.
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    sample = meter.read()
    assert (sample.get("gpu_percent"), sample.get("gpu_memory_mb")) == expected


@pytest.mark.gpu
def test_a_real_driver_reports_the_memory_that_the_trial_takes():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available() or torch.version.hip or gauges.pynvml is None:
        pytest.skip("needs an NVIDIA GPU and the `gpu` extra")
    torch.zeros(1, device="cuda")
    torch.cuda.empty_cache()
    meter = gauges.Gauges()
    before = meter.read()["gpu_memory_mb"]
    held = torch.zeros(10**9, dtype=torch.uint8, device="cuda")
    assert meter.read()["gpu_memory_mb"] - before == pytest.approx(held.nbytes / 1e6, rel=0.2)
