"""Sweeps of real Hydra, real torchrun and scripts for W&B."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from leftovers import living

import skelly

pytestmark = pytest.mark.system

HYDRA = """
import os, random, hydra, skelly, model
from omegaconf import OmegaConf

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(config):
    assert "outputs" in os.getcwd()
    random.seed(config.trainer.seed)
    with skelly.trial("proj", params=OmegaConf.to_container(config, resolve=True)):
        skelly.metric(val_acc=random.random() + model.GAIN * (1 + random.random() / 50))

main()
"""
RANKS = """
import os, sys, time, torch, torch.distributed as dist, skelly

loss = float(sys.argv[1])
open(f"{os.getpid()}.pid", "w").close()
dist.init_process_group("gloo")
with skelly.trial("own", params={"port": os.environ["MASTER_PORT"]}):
    while len([name for name in os.listdir() if name.endswith(".pid")]) < 4:
        time.sleep(0.05)  # Both points are running now.
    for step in range(10):
        dist.all_reduce(torch.ones(1))
        skelly.metric(val_loss=loss)
    while loss > 1:
        dist.all_reduce(torch.ones(1))
        skelly.metric(val_loss=loss)
        if dist.get_rank() == 0:
            (skelly.trial_dir() / "stop").touch()
        time.sleep(0.05)
dist.destroy_process_group()
"""
FOR_WANDB = """
import os, sys, time, wandb

loss = float(sys.argv[1])
wandb.init(project="demo", resume="must" if loss == 3 else None)
wandb.config.update({"optim": {"lr": loss}})
try:
    for step in range(10):
        wandb.log({"val_loss": loss})
        if loss == 2 and step == 4 and not os.path.exists("mended"):
            raise ValueError
        while loss > 5 and step == 4:
            wandb.log({"other": 1})
            time.sleep(0.02)
finally:
    wandb.finish()
"""
RUN_PER_RANK = """
import os, subprocess, sys, time, wandb
from skelly.tracking import assignment

if "RANK" not in os.environ:
    variables = [os.environ | {"RANK": rank, "WORLD_SIZE": "2"} for rank in "10"]
    ranks = [subprocess.Popen([sys.executable, *sys.argv], env=each) for each in variables]
    sys.exit(max(rank.wait() for rank in ranks))
assignment._RANK_0_START_S = 600 if "all" in sys.argv[1] or os.path.exists("mended") else 0
while sys.argv[1] == "late01" and os.environ["RANK"] == "0" and not os.path.exists("begun"):
    time.sleep(0.02)
if os.environ["RANK"] in sys.argv[1]:
    run = wandb.init(group="job")
    open("begun", "w").close()
    wandb.config.update({"epochs": 1})
    wandb.log({"rank": int(os.environ["RANK"])})
    run.summary["done"] = 1
    wandb.finish()
"""


def test_hydra_keeps_its_own_braces_and_its_trials_can_be_repeated(
    script, sweep, made, skelly_says
):
    script(HYDRA, "app.py")
    script("optim: {lr: 1}\ntrainer: {seed: 0}\ntitle: none\n", "conf/config.yaml")
    words = "app.py optim.lr={lr} trainer.seed={seed} hydra.job.chdir=true title='{title}'"
    words += " +head={lr:${optim.lr},width:3}"
    for gain in (0, 0.125):
        script(f"GAIN = {gain}", "model.py")
        sweep(["--grid", "lr=1e-3", "--grid", "title=a b", "--seeds", "1", "--fresh_code"], words)
    wanted = {"optim.lr": 0.001, "trainer.seed": 1, "title": "a b"}
    assert [t.params for t in made()] == [wanted | {"head.lr": 0.001, "head.width": 3}] * 2
    ids = [trial.id for trial in made()]
    found = json.loads(skelly_says("compare", *ids, "--run", "--jobs", 2, "--format", "json").out)
    assert (found["outcome"], found["n"], found["caveats"]) == ("better", 3, [])
    assert "lrr" in sweep("--grid lr=1", "app.py optim.lrr={lr}", code=1).err


def test_torchrun_runs_two_points_at_once_and_pruning_stops_every_rank(
    script, sweep, made, eventually
):
    script(RANKS)
    launcher = "-m torch.distributed.run --nproc_per_node 2 --master_addr 127.0.0.1"
    sweep("--grid loss=1,9 --jobs 2", f"{launcher} train.py {{loss}}")
    assert sorted((t.params["loss"], t.status) for t in made()) == [(1, "completed"), (9, "pruned")]
    assert len({trial.params["port"] for trial in made()}) == 2
    assert len(list(Path().glob("*.pid"))) == 4
    eventually(lambda: not living())


def test_torchrun_is_stopped_resumed_and_repeated_with_its_ranks(
    script, sweep, made, skelly_says, eventually
):
    script("""
        import os, time, skelly

        with skelly.trial():
            skelly.metric(ranks=int(os.environ["WORLD_SIZE"]))
            open(f"{os.getpid()}.pid", "w").close()
            while not os.path.exists("released"):
                time.sleep(0.05)
    """)
    words = "-m torch.distributed.run --nproc_per_node 2 --master_addr 127.0.0.1 train.py {seed}"
    command = [sys.executable, "-m", "skelly", "sweep", "--seeds", "1", "--", sys.executable]
    with subprocess.Popen([*command, *words.split()]) as driver:
        try:
            eventually(lambda: len(list(Path().glob("*.pid"))) == 2, 120)
        finally:
            driver.terminate()
    eventually(lambda: not living())
    assert [trial.status for trial in made()] == ["interrupted"]
    Path("released").touch()
    sweep("--seeds 1", words)
    Path("train.py").unlink()
    skelly_says("rerun", "last")
    assert [len(trial.attempts) for trial in made()] == [2, 1]
    assert skelly.Project("proj").metrics()["ranks"].tolist() == [2, 2]


def test_points_that_share_a_wandb_id_stay_apart_and_are_pruned_and_resumed(
    script, sweep, made, monkeypatch
):
    script(FOR_WANDB)
    monkeypatch.setenv("WANDB_RUN_ID", "shared")
    flags = "--grid lr=1,2,3,4,9 --prune --metric val_loss"
    words = ("-m skelly wandb --project own --", sys.executable, "train.py", "{lr}")
    sweep("--grid lr=1,2,3,4 --jobs 2", *words, code=1)
    Path("mended").touch()
    sweep(flags, *words)
    found = {t.params["optim.lr"]: (t.status, len(t.attempts), len(t.params)) for t in made()}
    done = ("completed", 1, 1)
    assert found == {1: done, 2: ("completed", 2, 1), 3: done, 4: done, 9: ("pruned", 1, 1)}
    rows = skelly.Project("proj").metrics()
    assert rows[rows["val_loss"] == 2]["iteration"].tolist() == list(range(10))


def test_of_the_ranks_that_start_a_wandb_run_the_first_is_the_point(script, sweep, made):
    script(RUN_PER_RANK)
    words = ("-m skelly wandb --", sys.executable, "train.py", "{ranks}")
    sweep("--grid ranks=all01,last1 --jobs 2", *words)
    table = skelly.Project("proj").trials().sort_values("ranks")
    assert table[["ranks", "rank.last", "status"]].values.tolist() == [
        ["all01", 0, "completed"],
        ["last1", 1, "completed"],
    ]


def test_a_rank_0_that_comes_too_late_fails_the_point_which_then_starts_anew(script, sweep, made):
    script(RUN_PER_RANK)
    words = ("-m skelly wandb --", sys.executable, "train.py", "{ranks}")
    assert "barrier" in sweep("--grid ranks=late01", *words, code=1).err
    Path("mended").touch()
    sweep("--grid ranks=late01", *words)
    found = [(trial.status, trial.params.get("wandb_rank")) for trial in made()]
    assert found == [("failed", 1), ("completed", None)]


def test_a_plain_run_under_the_stand_in_keeps_hydras_configs(script, cli, made, skelly_says):
    script(
        """
        import os, random, hydra, wandb

        @hydra.main(version_base=None, config_path="../conf", config_name="config")
        def main(config):
            random.seed(config.seed)
            wandb.init(config=dict(config))
            wandb.log({"val_acc": random.random() + config.gain * (1 + random.random() / 50)})

        main()
        """,
        "src/app.py",
    )
    for gain in ("0", "${oc.decode:${oc.env:GAIN}}"):
        script(f"seed: 1\ngain: {gain}", "conf/config.yaml")
        words = ["env", "GAIN=0.125", sys.executable, "src/app.py"]
        assert cli("wandb", "--", *words).returncode == 0
    compare = ["compare", *(trial.id for trial in made()), "--run", "--jobs", 2]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GAIN", "5")
        assert "gain=5 in place of" in skelly_says(*compare, code=1).err
        patch.setenv("GAIN", "0.125")
        found = json.loads(skelly_says(*compare, "--format", "json").out)
    assert (found["outcome"], found["n"]) == ("better", 3)
    assert len(set(skelly.Project("proj").trials()["code"])) == 1
