"""Which GPUs a sweep finds, on a made-up driver's listing."""

import pytest

from skelly.sweep.backends import gpus


@pytest.fixture(autouse=True)
def three_amd_gpus(tmp_path, monkeypatch):
    """A processor and four GPUs, of which a container was given three."""
    for node, (units, minor) in enumerate([(0, 0), *((440, 128 + n) for n in range(4))]):
        (tmp_path / str(node)).mkdir()
        facts = f"cpu_cores_count 0\nsimd_count {units}\ndrm_render_minor {minor}\n"
        (tmp_path / str(node) / "properties").write_text(facts)
    for minor in (128, 129, 131):
        (tmp_path / f"renderD{minor}").touch()
    monkeypatch.setattr(gpus, "_AMD_NODES", tmp_path)
    monkeypatch.setattr(gpus, "_RENDER_DEVICES", tmp_path)
    monkeypatch.setattr(gpus, "_nvidia_gpus", list)
    for maker in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{maker}_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ["0", "1", "2"]),
        ({"ROCR": "1,2"}, ["0", "1"]),
        ({"ROCR": "GPU-f980f88ef31631a2"}, ["0"]),
        ({"ROCR": "1,2", "HIP": "1"}, ["1"]),
        ({"HIP": "2,0", "CUDA": "1"}, ["2", "0"]),
        ({"CUDA": "1,-1,2"}, ["1"]),
        ({"ROCR": ""}, []),
    ],
)
def test_amd_gpus_are_named_as_hip_numbers_them(monkeypatch, variables, expected):
    for maker, value in variables.items():
        monkeypatch.setenv(f"{maker}_VISIBLE_DEVICES", value)
    assert gpus.visible_gpus().names == expected


def test_a_job_is_shown_its_own_or_none():
    showing = gpus.visible_gpus().showing
    assert showing(["2", "0"]) == {"HIP_VISIBLE_DEVICES": "2,0", "CUDA_VISIBLE_DEVICES": "2,0"}
    assert set(showing([]).values()) == {"-1"}


def test_nvidias_cards_come_before_a_processors_gpu_and_rocms_variables(monkeypatch):
    monkeypatch.setattr(gpus, "_nvidia_gpus", lambda: ["0", "1"])
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0")
    names, showing = gpus.visible_gpus()
    assert (names, showing(["1"])) == (["0", "1"], {"CUDA_VISIBLE_DEVICES": "1"})
