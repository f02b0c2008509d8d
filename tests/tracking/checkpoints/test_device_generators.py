"""The generators of accelerators. Without one, torch's own lazy start runs on stand-ins."""

import pytest
import torch

import skelly

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=["cuda", "xpu"])
def device(request, monkeypatch):
    """Return torch's module for a device that has a CPU's generator, and a way to stop it."""
    kind = getattr(torch, request.param)
    for name in ("init", "getDeviceCount"):
        monkeypatch.setattr(torch._C, f"_{request.param}_{name}", lambda: 1, raising=False)
    stand_ins = {"is_available": lambda: True, "device_count": lambda: 1}
    stand_ins |= {"_is_compiled": lambda: True, "_cudart": object()}
    monkeypatch.setattr(kind.random, "device_count", lambda: 1)  # The real one keeps its answer.
    for name, value in stand_ins.items():
        monkeypatch.setattr(kind, name, value, raising=False)

    def as_in_a_new_process():
        monkeypatch.setattr(kind, "_initialized", False)
        monkeypatch.setattr(kind, "_queued_calls", [])
        monkeypatch.setattr(kind, "_lazy_seed_tracker", type(kind._lazy_seed_tracker)())
        monkeypatch.setattr(kind, "_tls", type(kind._tls)())
        monkeypatch.setattr(kind, "default_generators", (torch.Generator(),))

    as_in_a_new_process()
    return kind, as_in_a_new_process


def test_a_restore_before_the_device_starts_outlasts_the_queued_seed(device):
    kind, as_in_a_new_process = device

    def draw():
        kind.init()
        return torch.rand(1, generator=kind.default_generators[0]).item()

    with skelly.trial("proj", seed=1):
        first = draw()
        skelly.save_checkpoint({}, iteration=0)
        second = draw()
    as_in_a_new_process()
    with skelly.trial("proj", seed=1, resume="last"):
        skelly.restore_checkpoint({})
        assert draw() == second != first


def test_the_generator_of_mps_is_saved(monkeypatch):
    generator = torch.Generator()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "_default_mps_generator", generator)
    with skelly.trial("proj"):
        skelly.save_checkpoint({}, iteration=0)
        expected = torch.rand(1, generator=generator)
        skelly.restore_checkpoint({})
        assert torch.rand(1, generator=generator) == expected


@pytest.mark.gpu
@needs_gpu
def test_a_restore_before_cuda_starts(python, script):
    path = script("""
        import torch, skelly
        with skelly.trial("proj", seed=1, resume="auto"):
            assert not torch.cuda.is_initialized()
            if not skelly.restore_checkpoint({}):
                torch.rand(1, device="cuda")
                skelly.save_checkpoint({}, iteration=0)
            print(torch.rand(1, device="cuda").item())
            raise KeyboardInterrupt
        """)
    assert float(python(path).stdout) == float(python(path).stdout)
