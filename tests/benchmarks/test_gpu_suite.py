"""`make test-gpu` leaves nothing out, and never passes for having run nothing."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "benchmarks"
suite = SimpleNamespace(**runpy.run_path(str(FOLDER / "gpu_suite.py")))


def test_it_has_every_benchmark_that_can_use_a_gpu():
    able = [file for file in FOLDER.glob("*.py") if re.search(r"\bcuda\b", file.read_text("utf-8"))]
    listed = {Path(step.words[0]).name for step in suite.BENCHMARKS}
    assert {file.name for file in able} == listed | {"gpu_suite.py"}


def test_a_step_that_fails_or_hangs_fails_it_and_the_rest_still_run(capfd):
    codes = [
        "import time; time.sleep(60)",
        "raise SystemExit(3)",
        "import sys; print(sys.argv[-1] * 2)",
    ]
    steps = [suite.Step("step", ["-S", "-c", code], ("cpu",)) for code in codes]
    assert not suite.run_all(steps[:1], on_gpu=True, limit_s=0.2)
    assert not suite.run_all(steps[1:], on_gpu=True)
    assert suite.run_all(steps[2:], on_gpu=False)
    printed = capfd.readouterr().out
    assert all(text in printed for text in ("OUT OF TIME", "status 3", "-c-c", "cpucpu"))


@pytest.mark.system
def test_without_a_gpu_it_says_so_and_fails(python):
    done = python(FOLDER / "gpu_suite.py", env={"CUDA_VISIBLE_DEVICES": "-1"})
    assert (done.returncode, done.stdout) == (2, "") and "No GPU" in done.stderr
