import json
import shutil
from pathlib import Path

import pytest

LOOP = """
    import os, random, tempfile, time
    import skelly

    random.seed(0)
    for lr in os.environ["RATES"].split():
        params = {"lr": float(lr), **FRESH}
        with skelly.trial("proj", params):
            skelly.metric(loss=float(lr) + NOISE)
            print("ran", lr)
"""
HYDRA = """
    import pathlib
    import hydra
    from hydra.utils import to_absolute_path
    import skelly

    @hydra.main(version_base=None, config_path=".", config_name="absent")
    def main(cfg):
        data = float(pathlib.Path(to_absolute_path("data.txt")).read_text())
        with skelly.trial(to_absolute_path("proj"), params=cfg):
            skelly.metric(loss=data * cfg.lr + sum(cfg.layers) + cfg.job + cfg.head_lr)
            print("ran", cfg.lr)

    main()
"""
CONFIG = """
    lr: 0.1
    head_lr: 1
    layers: [1]
    api_key: ""
    job: ${oc.select:number,0}
    out: ${hydra:runtime.output_dir}
    started: ${now:%H-%M-%S.%f}
"""


def records():
    return [json.loads(p.read_text()) for p in sorted(Path("proj").glob("trials/*/trial.json"))]


@pytest.fixture
def rerun(cli):
    """Rerun one trial, expect one new trial that matches, and return the blocks that ran."""

    def run(index, *flags, **options):
        before = records()
        done = cli("rerun", before[index]["id"], *flags, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "The metrics match" in done.stdout
        *old, new = records()
        assert old == before
        assert new["params"]["lr"] == before[index]["params"]["lr"]
        return [line[4:] for line in done.stdout.splitlines() if line.startswith("ran ")]

    return run


@pytest.fixture
def loop(script, python, monkeypatch):
    def run(rates, fresh='{"out": tempfile.mkdtemp(dir="."), "at": time.time()}', noise="0"):
        monkeypatch.setenv("RATES", rates)
        assert not python(script(LOOP.replace("FRESH", fresh).replace("NOISE", noise))).stderr

    return run


def test_a_block_is_found_though_it_holds_a_time_and_a_fresh_folder(loop, rerun, sql):
    loop("1 2 3")
    assert rerun(0) == ["1"]
    assert rerun(1) == ["1", "2"]
    assert sql("select count(*) from trials") == [(5,)]


def test_blocks_with_the_same_parameters_are_told_apart_by_their_place(loop, rerun):
    loop("1 1 1", fresh="{}", noise="random.random()")
    assert rerun(1) == ["1", "1"]


def test_a_block_is_found_when_the_loop_has_another_order(loop, rerun):
    loop("1 2 3 4")
    assert rerun(0, env={"RATES": "2 3 1"}) == ["2", "3", "1"]


def test_a_trial_that_does_not_record_its_place_is_found_by_its_parameters(loop, rerun):
    loop("1 2 3 4")
    shutil.rmtree(min(Path("proj/trials").iterdir()))
    for file in Path("proj").glob("trials/*/trial.json"):
        record = json.loads(file.read_text())
        record["launch"].pop("block", None)
        file.write_text(json.dumps(record))
    rerun(1)


def test_a_script_that_fails_before_the_block_is_compared_with_nothing(loop, cli):
    loop("1 2 3")
    done = cli("rerun", "last", env={"RATES": "1 oops 3"})
    assert done.returncode == 1
    assert "before it reached" in done.stderr
    assert "The metrics" not in done.stdout


def test_an_earlier_trial_that_the_rerun_names_is_kept(script, python, cli):
    source = """
        import skelly
        with skelly.trial("proj", {"stage": 1}) as first:
            skelly.metric(loss=1)
        with skelly.trial("proj", {"stage": 2, "weights": first.dir / "best.ckpt"}):
            skelly.metric(loss=2)
        """
    python(script(source))
    assert cli("rerun", "last").returncode == 0
    assert [each["params"]["stage"] for each in records()] == [1, 2, 1, 2]


@pytest.fixture
def hydra(script, python):
    def run(*words, config=""):
        script(CONFIG + config, "conf.yaml")
        Path("data.txt").write_text("3")
        done = python(script(HYDRA), "-cn", "conf", *words)
        assert done.returncode == 0, done.stderr

    return run


@pytest.mark.system
@pytest.mark.parametrize("chdir", ["false", "true"])
def test_one_job_of_a_hydra_multirun_runs_alone(hydra, rerun, chdir):
    swept = ["lr=1,2", "layers=[1,2],[4]", "head_lr=${lr}", "+number=${hydra:job.num}"]
    hydra("-m", *swept, f"hydra.job.chdir={chdir}")
    assert [rerun(index) for index in (0, 3, -1)] == [["1"], ["2"], ["2"]]


@pytest.mark.system
def test_a_multirun_that_the_config_asks_for_and_a_secret(hydra, rerun):
    sweep = "    hydra: {mode: MULTIRUN, sweeper: {params: {lr: '1,2,3'}}}"
    hydra("api_key=k3y-0f-mine", config=sweep)
    assert rerun(1, "--", "api_key=k3y-0f-mine") == ["2"]
    assert "k3y" not in json.dumps(records())


@pytest.mark.system
def test_a_single_hydra_run_in_a_folder_of_its_own(hydra, rerun):
    hydra("lr=2", "hydra.job.chdir=true")
    assert rerun(0) == ["2"]
