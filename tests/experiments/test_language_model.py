"""The language model's forks, alone and on real ranks with FSDP2."""

import subprocess
import sys

import pandas as pd
import pytest
import torch

import skelly

from ..docs.manual import ROOT

SCRIPT = "language_model/train.py"
SMALL = "--steps 8 --warmup_steps 2 --decay_steps 4 --save_every 4 --width 16 --context 8"
DECAYED = "--decay linear --lr 0.01"


def rows(trial):
    proj = skelly.Project("proj")
    frame = proj.metrics(["train_loss", "val_loss", "lr", "grad_norm/blocks.1.mix.weight"])
    own = frame[(frame.trial_id == proj.trial(trial).id) & (frame.iteration > 3)]
    return own.filter(regex=r"iteration|loss|norm/|^lr").reset_index(drop=True)


def weights(trial):
    return skelly.load_checkpoint(skelly.Project("proj").trial(trial).checkpoints[-1])["model"]


def test_a_forked_decay_is_the_run_that_always_had_it(experiment):
    assert experiment(SCRIPT, f"{SMALL} --name trunk") == 0
    assert experiment(SCRIPT, "--fork trunk@3 --decay linear --name fork") == 0
    assert experiment(SCRIPT, f"{SMALL} --decay linear --name whole") == 0
    pd.testing.assert_frame_equal(rows("fork"), rows("whole"), check_exact=True)
    torch.testing.assert_close(weights("fork"), weights("whole"), rtol=0, atol=0)
    assert rows("fork")["lr"].dropna().tolist() == pytest.approx([5e-3, 3.75e-3, 2.5e-3, 1.25e-3])


@pytest.mark.system
def test_two_ranks_train_and_fork_as_one_process_does(experiment, offline):
    def torchrun(flags):
        launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", "--master-port=29500"]
        words = [*offline, "env", "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1", sys.executable]
        words += ["-m", "torch.distributed.run", *launch, ROOT / "experiments" / SCRIPT]
        subprocess.run([*words, *flags.split()], check=True, timeout=600)

    torchrun(f"{SMALL} --dropout 0 --name sharded")
    torchrun(f"--fork sharded@3 {DECAYED} --name two")
    assert experiment(SCRIPT, f"--fork sharded@3 {DECAYED} --name one") == 0
    assert experiment(SCRIPT, f"{SMALL} --dropout 0 --name plain") == 0
    proj = skelly.Project("proj")
    assert proj.trials().status.tolist() == ["completed"] * 4
    assert proj.trial("two").checkpoints[-1].path.is_dir()
    assert rows("two")["lr"][0] == 0.01
    for first, second in [("sharded", "plain"), ("two", "one")]:
        pd.testing.assert_frame_equal(rows(first), rows(second), rtol=1e-3)
    torch.testing.assert_close(weights("two")["head.1.weight"], weights("one")["head.1.weight"])
