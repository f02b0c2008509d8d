"""An FSDP2 run that is resumed goes on exactly. Takes a back end, and a number of ranks."""

import os
import sys
from pathlib import Path

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import skelly

STEPS = 4


def train(device, project, until, *, background, **options):
    torch.manual_seed(len(options))
    model = nn.Sequential(nn.Linear(65, 65), nn.Dropout(0.2), nn.Linear(65, 1)).to(device)
    mesh = init_device_mesh(device.type, (distributed.get_world_size(),))
    fully_shard(model[0], mesh=mesh)
    fully_shard(model, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters())
    torch.manual_seed(10 * len(options) + distributed.get_rank())
    state, losses = {"model": model, "optimizer": optimizer}, []
    with skelly.trial(project, **options):
        for iteration in range(skelly.restore_checkpoint(state), until):
            loss = model(torch.randn(4, 65, device=device)).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            skelly.metric(iteration=iteration, loss=loss)
            path = skelly.save_checkpoint(state, iteration=iteration, background=background)
            losses.append(loss.item())
        weights = {name: value.full_tensor().cpu() for name, value in model.state_dict().items()}
        optimizer.step()  # It must not reach a save that is still under way.
    distributed.barrier()
    assert path.is_dir()
    torch.testing.assert_close(dict(skelly.load_checkpoint(path)["model"]), weights, rtol=0, atol=0)
    return losses


def on_rank(rank, backend, size):
    device = torch.device("cuda", rank) if backend == "nccl" else torch.device("cpu")
    if backend == "nccl":
        torch.cuda.set_device(device)
    place = Path("rendezvous").resolve().as_uri()
    distributed.init_process_group(backend, place, rank=rank, world_size=size)
    unbroken = train(device, "unbroken", STEPS, background=False)
    for background in (False, True):
        project = f"background-{background}"
        begun = train(device, project, 2, background=background)
        resumed = train(device, project, STEPS, background=background, resume="last")
        assert begun + resumed == unbroken, (begun, resumed, unbroken)
    distributed.destroy_process_group()
    print("passed:", rank, flush=True)


if __name__ == "__main__":
    backend, size = sys.argv[1], int(sys.argv[2])
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    method = "spawn" if backend == "nccl" else "fork"  # A fork saves importing torch again.
    torch.multiprocessing.start_processes(on_rank, (backend, size), size, start_method=method)
