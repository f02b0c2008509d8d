import importlib.metadata
import os
import platform
import sys

import skelly
from skelly.tracking.provenance import machine


def test_the_process_and_the_packages_imported_by_the_end_are_recorded(script, traced, cli):
    path = script("import skelly\nwith skelly.trial('proj', seed=3): import PIL, ruamel.yaml")
    trial = traced(path, "a b", env={"OMP_NUM_THREADS": "3", "UNRELATED": "1"})
    facts = trial.provenance
    assert facts["command"] == [sys.executable, str(path), "a b"]
    assert (facts["cwd"], facts["seed"], facts["skelly"]) == (os.getcwd(), 3, skelly.__version__)
    assert (facts["python"], facts["host"]) == (platform.python_version(), platform.node())
    assert facts["environment"]["OMP_NUM_THREADS"] == "3"
    assert "UNRELATED" not in facts["environment"]
    for name in ("orjson", "pillow", "ruamel-yaml"):
        assert facts["packages"][name] == importlib.metadata.version(name)
    assert "torch" not in facts["packages"]
    shown = cli("show", "proj", "last").stdout
    assert all(text in shown for text in ("'a b'", "1 file in source/", facts["python"]))


def test_a_running_trial_records_late_imports(script, python):
    path = script("""
        import os, time, skelly
        with skelly.trial("proj") as t:
            import click
            while '"click"' not in (t.dir / "trial.json").read_text():
                time.sleep(0.05)
            os._exit(0)
    """)
    python(path, timeout=60)
    assert "click" in skelly.Project("proj").trial("last").provenance["packages"]


def test_nothing_slow_is_imported_and_lazy_modules_stay_asleep(script, python):
    script("print('woken')", "sleeper.py")
    os.mkdir(".git")
    path = script("""
        import importlib.util, sys, skelly
        spec = importlib.util.find_spec("sleeper")
        sys.modules["sleeper"] = importlib.util.module_from_spec(spec)
        importlib.util.LazyLoader(spec.loader).exec_module(sys.modules["sleeper"])
        before = set(sys.modules)
        with skelly.trial("proj"):
            pass
        print({"importlib.metadata", "tempfile"} & set(sys.modules) - before)
    """)
    assert python(path).stdout == "set()\n"


def test_gpus_are_named_from_the_drivers_listing(script, monkeypatch, tmp_path):
    for card in ("0000:3b:00.0", "0000:5e:00.0"):
        script("Model: \t\t Some GPU 80GB\nIRQ:   \t\t 94\n", f"gpus/{card}/information")
    monkeypatch.setattr(machine, "_NVIDIA_GPUS", tmp_path / "gpus")
    assert machine.gpu_names() == ["Some GPU 80GB"] * 2


def test_a_deleted_working_folder_does_not_cost_the_trial(tmp_path):
    os.mkdir("gone")
    os.chdir("gone")
    os.rmdir(tmp_path / "gone")
    with skelly.trial(tmp_path / "proj"):
        skelly.metric(loss=1.0)
    trial = skelly.Project(tmp_path / "proj").trial("last")
    assert (trial.status, trial.provenance["cwd"]) == ("completed", None)
