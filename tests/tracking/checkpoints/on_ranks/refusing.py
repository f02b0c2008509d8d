"""What cannot be saved whole is refused on every rank, and then the ranks go on together."""

import argparse
import ctypes
import os
import random
import subprocess
import time
from pathlib import Path

import launching
import numpy
import torch
from launching import alone, assert_same, launch, own_rank, refusal, warnings_of_skelly
from models import build, mesh, step
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor, Partial, Shard, distribute_tensor

import skelly
from skelly.tracking.checkpoints.sharded import meeting

_NEW_MOUNT_NAMESPACE = 0x20000


def save(state, iteration=0, **options):
    return skelly.save_checkpoint(state, iteration=iteration, **options)


def leftovers(project="proj"):
    distributed.barrier()
    found = sorted(path.name for path in Path(project).glob("trials/*/checkpoints/*"))
    distributed.barrier()
    return found


def refuse_each():
    rank, good, fsdp1 = own_rank(), build("fsdp2"), build("fsdp1")
    zero = build("zero")
    step(good), step(fsdp1), step(zero)
    weights = distribute_tensor(torch.arange(4.0), mesh(), [Shard(0)])
    own_layer = torch.nn.Linear(2, 2)  # Seeded by rank, as a hand-made split would differ.
    stage = init_device_mesh("cpu", (2, 1), mesh_dim_names=("stage", "shard"))["shard"]
    of_deepspeed = torch.nn.Linear(2, 2)
    of_deepspeed.weight.ds_id = 0
    unsupported = [
        {"w": DTensor.from_local(torch.ones(2), mesh(), [Partial()])},
        {"w": weights, "layer": own_layer},
        {"w": DTensor.from_local(torch.full([2], float(rank)), stage, [Shard(0)])},
        good | ({"w": weights} if rank else {}),
        good | {"w": weights if rank else weights.to_local()},
        {"optimizer": fsdp1["optimizer"]},
        {"model": fsdp1["model"].module},
        {"model": fsdp1["model"].state_dict(), "optimizer": fsdp1["optimizer"].state_dict()},
        {"optimizer": zero["optimizer"].optim},
        {"optimizer": zero["optimizer"].optim.state_dict()},
        {"model": of_deepspeed},
        {"optimizer": {"zero_stage": 2, "partition_count": [2]}},
    ]
    with skelly.trial("proj"):
        for number, state in enumerate(unsupported):
            assert refusal(save, state) == "unsupported", number
        for background in (False, True):
            assert refusal(save, good, monitor="loss", background=background) == "unknown_name"
            odd = {"args": argparse.Namespace() if rank else 0}
            assert refusal(save, good | odd, background=background) == "invalid"
        assert refusal(save, good, keep_last=rank) == "invalid"
        assert refusal(save, good, rank) == "conflict"
        assert refusal(save, good, background=bool(rank)) == "conflict"
        assert refusal(save, good | ({} if rank else fsdp1)) == "conflict"
        assert leftovers() == []
        save(good)
        assert leftovers() == ["000000.ckpt"]
        wrong = {"model": {"0.weight": distribute_tensor(torch.ones(4, 4), mesh(), [Shard(0)])}}
        assert refusal(skelly.restore_checkpoint, wrong) == "changed"
        assert (
            refusal(skelly.restore_checkpoint, good | ({"ema": 0} if rank else {}))
            == "unknown_name"
        )
        assert skelly.restore_checkpoint(good) == 1


def state_that_is_not_whole():
    launch(2, refuse_each)


def save_on_rank_zero_alone():
    meeting._FIRST_WAIT_S = 1
    state = build("fsdp2")
    with skelly.trial("proj"):
        if own_rank() == 0:
            assert refusal(save, state) == "conflict"
        step(state)  # The process group still works.
        time.sleep(2 * own_rank())
        assert refusal(save, state, 1) == "conflict"
        assert leftovers() == []
        save(state, 1)
        time.sleep(2 * own_rank())  # Now that it is known to come, it is waited for.
        save(state, 2)
        assert leftovers() == ["000001.ckpt", "000002.ckpt"]


def a_rank_that_stays_away():
    launch(2, save_on_rank_zero_alone)


def limit_files_to(size):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def fill_the_disk():
    state = {"w": distribute_tensor(torch.rand(100_000), mesh(), [Shard(0)])}

    def end_with_a_failed_save():
        with skelly.trial("proj"):
            limit_files_to(100_000 if own_rank() else -1)
            assert refusal(save, state) == "io"
            save(state, background=True)
            assert refusal(save, state, 1) == "io"
            assert leftovers() == []
            limit_files_to(-1)
            save(state, 2)
            limit_files_to(100_000 if own_rank() else -1)
            save(state, 3, background=True)

    assert refusal(end_with_a_failed_save) == "io"
    assert leftovers() == ["000002.ckpt"]


def a_full_disk_on_rank_one():
    launch(2, fill_the_disk)
    assert alone(lambda: skelly.Project("proj").trials()["status"].tolist()) == ["failed"]


def save_on_separate_disks():
    state = build("fsdp2")
    if own_rank():
        assert ctypes.CDLL(None).unshare(_NEW_MOUNT_NAMESPACE) == 0
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", os.path.abspath("disk")], check=True)
    with skelly.trial("disk/proj"):
        assert refusal(save, state) == "unsupported"
        assert leftovers("disk/proj") == []


def no_shared_disk():
    os.mkdir("disk")
    launch(2, save_on_separate_disks)


def save_consolidated():
    state, paths = build("zero"), []
    with skelly.trial("proj"):
        for iteration, callers in enumerate(([0], [0, 1], [0, 1])):
            step(state, alike=True)
            if iteration < 2:  # After that, what rank 0 has gathered is out of date.
                state["optimizer"].consolidate_state_dict()
            if own_rank() in callers:
                paths.append(save(state, iteration))
    return paths


def save_momentum():
    """SGD counts no steps that would date what was gathered."""
    state = build("ddp")
    zero = ZeroRedundancyOptimizer(state["model"].parameters(), torch.optim.SGD, lr=1, momentum=0.9)
    state |= {"optimizer": zero, "scheduler": torch.optim.lr_scheduler.ExponentialLR(zero, 0.9)}
    step(state), zero.consolidate_state_dict(), step(state)
    with skelly.trial("momentum"):
        assert save(state).is_dir()
        zero.consolidate_state_dict(), step(state)
        assert save(state, 1).is_dir()
        zero.consolidate_state_dict()
        assert own_rank() or save(state, 2).is_file()


def zero_that_the_script_has_gathered():
    launch(2, save_momentum)
    paths = launch(2, save_consolidated)[0]
    assert [path.is_dir() for path in paths] == [False, False, True]
    for steps, path in enumerate(paths, start=1):
        states = alone(skelly.load_checkpoint, path)["optimizer"]["state"]
        assert [each["step"] for each in states.values()] == [steps] * 6


def save_stages():
    rank, layer = own_rank(), torch.nn.Linear(2, 2)
    torch.nn.init.constant_(layer.weight, rank)
    stage = {f"stage{rank}": layer}

    def in_turn(project, order, state, saves=1):
        try:
            with skelly.trial(project):
                for _ in range(order.index(rank)):
                    distributed.barrier()
                try:
                    for iteration in range(saves):
                        save(state, iteration)
                finally:
                    for _ in range(2 - order.index(rank)):
                        distributed.barrier()
        except skelly.SkellyError as error:
            return error.kind

    assert in_turn("late", [1, 0], stage) == "unsupported"
    assert leftovers("late") == []
    assert in_turn("early", [0, 1], {f"stage{rank}": layer.state_dict()}) == "unsupported"
    assert in_turn("one key", [1, 0], {"stage": layer}) is None

    whole = build("ddp") | {"loader": torch.rand(2 + rank, 2), "seen": [torch.ones(1)] * rank}
    with skelly.trial("whole"):
        for iteration in range(2):
            step(whole)
            for turn in (1, 0):  # Rank 0 also saves less, alone, while the other has gone ahead.
                if rank == turn == 0:
                    save({"layer": layer}, iteration)
                if rank == turn:
                    save(whole, iteration)
                distributed.barrier()

    stage["marker"] = distribute_tensor(torch.zeros(2), mesh(), [Shard(0)])
    with skelly.trial("sharded"):
        assert {"stage0", "stage1"} < skelly.load_checkpoint(save(stage)).keys()
        torch.nn.init.constant_(layer.weight, 7)
        assert skelly.restore_checkpoint(stage) == 1 and layer.weight.eq(rank).all()


def levels_of_alerts(project):
    return {alert.level for alert in skelly.Project(project).trial("last").alerts}


def pipeline_stages():
    launch(2, save_stages)
    assert [alone(levels_of_alerts, each) for each in ("one key", "whole")] == [{"error"}, set()]


def run_once_more():
    with skelly.trial("proj", resume="auto") as trial:
        state = build("fsdp2")
        skelly.restore_checkpoint(state)
        save({"w": 1}), save(state, 1)
        distributed.barrier()
        return sorted(path.relative_to(trial.dir) for path in trial.dir.glob("*/*"))


def work_that_is_done():
    assert launch(2, run_once_more)[1] == launch(2, run_once_more)[1]


def draws(state):
    own = torch.rand(1, generator=state["generator"]).item()
    return random.random(), numpy.random.rand(), torch.rand(1).item(), own


def train_whole(project, until, *, savers=(0, 1), apart=1, **options):
    state, drawn = build("ddp") | {"generator": torch.Generator()}, []
    for seed in (random.seed, numpy.random.seed, torch.manual_seed, state["generator"].manual_seed):
        seed(5 + apart * own_rank())
    with skelly.trial(project, **options), warnings_of_skelly() as warned:
        for iteration in range(skelly.restore_checkpoint(state), until):
            for _ in range(2):  # Two saves of one iteration.
                drawn.append((step(state), *draws(state)))
                if own_rank() in savers:
                    assert not save(state, iteration, keep_last=1).is_dir()
    return drawn, len(warned)


def each_ranks_generators_beside_one_file():
    unbroken = launch(2, train_whole, "unbroken", 4)
    launch(2, train_whole, "proj", 2)
    assert_same(launch(2, train_whole, "proj", 4, resume="last"), [(d[4:], 0) for d, _ in unbroken])
    assert [path.name for path in Path("proj").glob("trials/*/records/gen*")] == ["generators-2-3"]

    launch(2, train_whole, "first", 2, savers=[0])
    (first, quiet), (second, warned) = launch(2, train_whole, "first", 3, savers=[0], resume="last")
    assert (quiet, warned) == (0, 1) and first[0] == unbroken[0][0][4]
    for library in (1, 2, 3, 4):  # Neither rank 0's, nor those of its own first epochs again.
        assert second[0][library] not in [each[library] for each in first + unbroken[1][0]]

    options = {"savers": [0], "apart": 0}
    launch(2, train_whole, "alike", 2, **options)
    (first, _), (second, warned) = launch(2, train_whole, "alike", 3, resume="last", **options)
    assert (first, warned) == (second, 1)


SCENES = [
    state_that_is_not_whole,
    a_rank_that_stays_away,
    a_full_disk_on_rank_one,
    no_shared_disk,
    zero_that_the_script_has_gathered,
    pipeline_stages,
    work_that_is_done,
    each_ranks_generators_beside_one_file,
]

if __name__ == "__main__":
    launching.main(SCENES)
