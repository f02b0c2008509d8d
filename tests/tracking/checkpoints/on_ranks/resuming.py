"""A sharded checkpoint restores exactly, on any number of ranks."""

import os
import signal
import time
from pathlib import Path

import launching
import torch
from launching import alone, assert_same, launch, own_rank, refusal, warnings_of_skelly
from models import build, step
from torch import distributed
from torch.distributed.checkpoint import format_utils
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

import skelly
from skelly.tracking import current
from skelly.tracking.checkpoints import hashed_file

STEPS = 5


def die_while_writing():
    write = hashed_file.HashedFile.write

    def write_until_killed(file, data):
        if file.tell() > 2000:
            os.kill(os.getpid(), signal.SIGKILL)
        return write(file, data)

    hashed_file.HashedFile.write = write_until_killed


def train(project, kind, *, victim=None, background=False, keep_last=2, **options):
    state, losses = build(kind), {}
    with skelly.trial(project, **options):
        for iteration in range(skelly.restore_checkpoint(state), STEPS):
            losses[iteration] = step(state)
            skelly.metric(iteration=iteration, loss=losses[iteration])
            is_fatal = victim is not None and iteration == 3
            saving = {"monitor": "loss", "keep_last": keep_last, "background": background}
            if not is_fatal:
                last = skelly.save_checkpoint(state, iteration=iteration, **saving)
                continue
            current.target().finish_saves()
            if own_rank() == victim:
                die_while_writing()
            return refusal(save_and_wait, state, iteration, saving)
    return losses, last


def save_and_wait(state, iteration, options):
    skelly.save_checkpoint(state, iteration=iteration, **options)
    skelly.save_checkpoint(state, iteration=iteration, **options)


def results(project, path):
    opened = skelly.Project(project)
    return opened.metrics()["loss"].tolist(), skelly.load_checkpoint(path)


def killed_in_mid_save():
    unbroken = launch(2, train, "unbroken", "fsdp2")
    expected = alone(results, "unbroken", unbroken[0][1])
    for victim, background in ((1, False), (0, False), (1, True), (0, True)):
        project = f"proj-{victim}-{background}"
        options = {"background": background}
        ended = launch(2, train, project, "fsdp2", victim=victim, killed=[victim], **options)
        assert ended[1 - victim] == "external", ended
        resumed = launch(2, train, project, "fsdp2", resume="last", **options)
        for (losses, _), (all_losses, _) in zip(resumed, unbroken, strict=True):
            assert losses == {3: all_losses[3], 4: all_losses[4]}
        assert_same(alone(results, project, resumed[0][1]), expected)
    for size, kind in ((0, "whole"), (1, "fsdp2"), (3, "fsdp2")):
        saved_again = launch(size, restore_and_save, "unbroken", kind)[0]
        assert_same(alone(skelly.load_checkpoint, saved_again), expected[1])


def restore_and_save(project, kind):
    state = build(kind, seed=9)
    with skelly.trial(project, resume="last"):
        iteration = skelly.restore_checkpoint(state) - 1
        return skelly.save_checkpoint(state, iteration=iteration)


def be_preempted():
    write = hashed_file.HashedFile.write
    hashed_file.HashedFile.write = lambda *args: time.sleep(0.001) or write(*args)
    with skelly.trial("proj"):
        skelly.save_checkpoint(build("fsdp2"), iteration=3, background=True)
        signal.raise_signal(signal.SIGTERM)


def preempted_in_a_background_save():
    launch(2, be_preempted, killed=[0, 1], by=signal.SIGTERM)
    assert launch(2, first_iteration, "proj") == [4, 4]


def train_alike(project, kind, until, **options):
    """Every rank has the same batch, so any number of them train as one process does."""
    state = build(kind, seed=9 * bool(options))
    with skelly.trial(project, **options):
        first = skelly.restore_checkpoint(state)
        if not first:  # Saving must not give a fresh optimizer a first step.
            skelly.save_checkpoint(state, iteration=0)
        for _ in range(max(first, 1), until):
            step(state, alike=True)
        return skelly.save_checkpoint(state, iteration=until - 1)


def every_kind_on_every_number_of_ranks():
    expected = alone(skelly.load_checkpoint, alone(train_alike, "alone", "whole", 9))
    for kind in ("fsdp2", "fsdp1", "fsdp1, recomputing", "fsdp1 with its own parameters", "zero"):
        path = launch(2, train_alike, kind, kind, 3)[0]
        assert path.is_dir()
        launch(3, train_alike, kind, kind, 5, resume="last")
        assert alone(train_alike, kind, "whole", 7, resume="last").is_file()
        found = alone(
            skelly.load_checkpoint, launch(2, train_alike, kind, kind, 9, resume="last")[0]
        )
        assert found["optimizer"]["param_groups"] == expected["optimizer"]["param_groups"], kind
        torch.testing.assert_close(found["model"], expected["model"])
        torch.testing.assert_close(found["optimizer"]["state"], expected["optimizer"]["state"])


def train_on_state_dicts(project, kind, until, by_name, **options):
    live = build(kind, seed=9 * bool(options))
    model, optimizer = live["model"], live["optimizer"]

    def taken():
        if by_name:
            return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))
        return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}

    with skelly.trial(project, **options):
        state = taken() if options else {}
        if first := skelly.restore_checkpoint(state):
            if by_name:
                own = {"model_state_dict": state["model"], "optim_state_dict": state["optimizer"]}
                set_state_dict(model, optimizer, **own)
            else:
                model.load_state_dict(state["model"])
                optimizer.load_state_dict(state["optimizer"])
        for _ in range(first, until):
            step(live, alike=True)
        path = skelly.save_checkpoint(taken(), iteration=until - 1, background=True)
        step(live, alike=True)  # It must not reach the copy.
        if distributed.is_initialized():
            distributed.barrier()
            distributed.destroy_process_group()  # As scripts do, with the save still under way.
    return path


def state_dicts_that_the_script_took():
    expected = alone(
        skelly.load_checkpoint, alone(train_on_state_dicts, "alone", "whole", 4, False)
    )
    for kind, by_name in (("fsdp2", False), ("fsdp2", True), ("fsdp1", True)):
        project = f"{kind}-{by_name}"
        launch(2, train_on_state_dicts, project, kind, 2, by_name)
        path = launch(3, train_on_state_dicts, project, kind, 4, by_name, resume="last")[0]
        torch.testing.assert_close(alone(skelly.load_checkpoint, path)["model"], expected["model"])


def grid(whole):
    """Lay a tensor out over four ranks in several ways."""
    ranks = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replica", "shard"))
    return {
        "blocks": distribute_tensor(whole.clone(), ranks, [Shard(0), Shard(1)]),
        "hybrid": distribute_tensor(whole.clone(), ranks, [Replicate(), Shard(0)]),
        "by replica": [distribute_tensor(whole.bfloat16(), ranks["shard"], [Shard(1)])],
    }


def own_values(rank):
    return {
        "loader": {"position": 10 * rank, "seen": [torch.ones(2)] * rank, rank: "only here"},
        "statistics": torch.full([3], float(rank)),
        "generator": torch.Generator().manual_seed(rank),
        "alike": {0: (1.5, None, "text"), "empty": {}, "none": torch.ones(0), "a.b": torch.ones(1)},
    }


def save_values():
    state = grid(torch.arange(15.0).view(3, 5)) | own_values(own_rank())
    with skelly.trial("proj"):
        return skelly.save_checkpoint(state, iteration=0)


def restore_values():
    state = grid(torch.zeros(3, 5)) | own_values(7)
    blocks = state["blocks"]
    with skelly.trial("proj", resume="last"), warnings_of_skelly() as warned:
        skelly.restore_checkpoint(state)
    assert not warned and state["blocks"] is blocks
    for tensor in (blocks, state["hybrid"], *state["by replica"]):
        assert tensor.full_tensor().tolist() == torch.arange(15.0).view(3, 5).tolist()
    expected = own_values(own_rank())
    assert_same(state.pop("generator").get_state(), expected.pop("generator").get_state())
    assert_same({key: state[key] for key in expected}, expected)


def restore_on_more_ranks():
    state = {"generator": torch.Generator().manual_seed(own_rank())}
    with skelly.trial("proj", resume="last"), warnings_of_skelly() as warned:
        skelly.restore_checkpoint(state)
    return state["generator"].initial_seed(), len(warned)


def load_values(path):
    with warnings_of_skelly() as warned:
        loaded = skelly.load_checkpoint(path)
    assert len(warned) == 1 and "loader.position" in warned[0]
    whole = torch.arange(15.0).view(3, 5)
    assert_same([loaded["blocks"], loaded["by replica"]], [whole, [whole.bfloat16()]])
    assert_same([loaded["statistics"], loaded["alike"]], [torch.zeros(3), own_values(0)["alike"]])
    # torch's own tools read it too.
    format_utils.dcp_to_torch_save(path, "converted.pt")
    assert_same(torch.load("converted.pt", weights_only=True)["hybrid"], whole)


def each_ranks_own_values():
    path = launch(4, save_values)[0]
    launch(4, restore_values)
    alone(load_values, path)
    *known, (seed, warned) = launch(5, restore_on_more_ranks)
    assert (known, seed > 4, warned) == ([(rank, 0) for rank in range(4)], True, 1)


def fork_with(lr, **options):
    state = build("fsdp2", seed=9, lr=lr)
    with skelly.trial("proj", {"lr": lr}, **options):
        first = skelly.restore_checkpoint(state)
        step(state)
        return first, state["optimizer"].param_groups[0]["lr"], torch.rand(1).item()


def a_fork_with_another_rate():
    launch(2, train, "proj", "fsdp2", params={"lr": 0.05}, name="base")
    slower, alike = launch(2, fork_with, 0.01, fork="base"), launch(2, fork_with, 0.05, fork="base")
    for (first, lr, drawn), (_, old_lr, drawn_too) in zip(slower, alike, strict=True):
        assert (first, round(old_lr / lr, 9), drawn) == (STEPS, 5, drawn_too)
    assert slower[0][2] != slower[1][2]


def keep_up():
    from skelly.cli.main import main

    project = skelly.Project("proj")
    trial, best = project.trial("last"), project.best("loss")
    assert {each.iteration for each in trial.checkpoints} == {best.iteration, *range(STEPS)[-3:]}
    weights = skelly.load_checkpoint(best.checkpoint)
    assert weights["scheduler"]["last_epoch"] == best.iteration + 1
    assert_same(skelly.load_checkpoint(trial.dir / "best.ckpt"), weights)
    assert not trial.saved_by_hand
    for words in (("check", "proj"), ("sync", "proj", "copy"), ("check", "copy")):
        assert main(words) == 0, words
    assert_same(skelly.load_checkpoint(skelly.Project("copy").best("loss").checkpoint), weights)
    assert main(["gc", "proj", "--yes"]) == 0
    left = {each.iteration for each in skelly.Project("proj").trial("last").checkpoints}
    assert left == {best.iteration, STEPS - 1} and len(
        list(trial.dir.glob("checkpoints/*"))
    ) == len(left)
    assert_same(skelly.load_checkpoint(trial.dir / "best.ckpt"), weights)
    shard = next(Path("copy").glob(f"trials/*/checkpoints/*{STEPS - 1}.ckpt/__1_0.distcp"))
    shard.write_bytes(shard.read_bytes()[::-1])
    assert main(["check", "copy"]) != 0
    assert refusal(skelly.load_checkpoint, shard.parent) == "damaged"


def first_iteration(project):
    with skelly.trial(project, resume="last"):
        return skelly.restore_checkpoint(build("fsdp2"))


def upkeep():
    launch(2, train, "proj", "fsdp2", keep_last=3)
    alone(keep_up)
    assert launch(2, first_iteration, "proj") == [STEPS] * 2
    assert launch(2, first_iteration, "copy") == [STEPS - 1] * 2


SCENES = [
    killed_in_mid_save,
    preempted_in_a_background_save,
    every_kind_on_every_number_of_ranks,
    state_dicts_that_the_script_took,
    each_ranks_own_values,
    a_fork_with_another_rate,
    upkeep,
]

if __name__ == "__main__":
    launching.main(SCENES)
