import os

import pytest

import skelly
from skelly.tracking.lifecycle import Trial
from skelly.tracking.resuming import TrialBusy

from .contract import Contract, assert_each_completed_once, ends


class TestLocal(Contract):
    @pytest.fixture
    def backend_flags(self):
        return []

    def test_two_drivers_at_once_run_each_point_once(self, start):
        drivers = [start("--grid", "x=0,1,2,3,4,5") for _ in range(2)]
        assert [driver.wait(120) for driver in drivers] == [0, 0]
        assert_each_completed_once(range(6))
        assert ends() == list(range(6))


def test_a_trial_that_completes_while_a_second_job_starts_is_not_run_again(monkeypatch):
    with skelly.trial("proj") as first:
        pass
    monkeypatch.setattr(Trial, "_done", lambda *_: None)  # It was still running at the first look.
    with pytest.raises(TrialBusy), Trial("proj", reserved_id=first.id):
        pass
    assert len(skelly.Project("proj").trial(first.id).attempts) == 1


SHARES = """
    import os, pathlib, time, skelly
    @skelly.experiment
    def train(x: int = 0, together: int = 1):
        skelly.metric(gpus=os.environ["CUDA_VISIBLE_DEVICES"], threads=os.getenv("OMP_NUM_THREADS"))
        pathlib.Path(f"{x}.here").touch()
        while len(list(pathlib.Path().glob("*.here"))) < together:
            time.sleep(0.02)
"""


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["4", "7"]),
        (["--gpus_per_trial", "0.5"], ["4", "4", "7", "7"]),
        (["--gpus_per_trial", "2"], ["4,7"]),
        (["--gpus_per_trial", "0", "--jobs", "2"], ["", ""]),
    ],
)
def test_gpus_and_cores_are_shared_out(cli, script, monkeypatch, flags, expected):
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    count = len(expected)
    grid = ["--grid", f"x={','.join(map(str, range(count)))}", "--together", count]
    done = cli("sweep", script(SHARES), *grid, *flags, env={"CUDA_VISIBLE_DEVICES": "4,7"})
    assert done.returncode == 0, done.stderr
    rows = skelly.Project("proj").metrics()
    assert sorted(rows["gpus"]) == expected
    if count > 1:
        assert all(1 <= int(n) <= max(1, os.cpu_count() // count) for n in rows["threads"])


def test_more_gpus_than_the_machine_has_are_refused(cli, script):
    flags = ["--grid", "x=1", "--gpus_per_trial", "1"]
    done = cli("sweep", script(SHARES), *flags, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, "0 GPU(s)" in done.stderr, os.path.exists("proj")) == (2, True, False)


def test_postprocess_runs_though_a_parameter_differs_in_each_process(script, cli):
    path = script("""
        import os, skelly

        skelly.supply_args(lambda parser: parser.add_argument("--out", default=f"{os.getpid()}"))
        skelly.supply_postprocess(lambda project: print("postprocess", len(project.trials())))
        skelly.execute(lambda args: skelly.metric(loss=1))
    """)
    swept = cli("sweep", path, "--seeds", 1)
    assert (swept.returncode, swept.stdout) == (0, "postprocess 1\n"), swept.stderr
