"""Two real processes, joined by gloo on loopback, beside one that sees all the samples."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import copy, datetime, sys
import torch
from torch import distributed, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.functional import cross_entropy
from skelly.training import Accuracy, History, TopKAccuracy, accuracy, pass_epoch, progress

rank = int(sys.argv[1])
distributed.init_process_group(
    "gloo", sys.argv[2], datetime.timedelta(seconds=90), world_size=2, rank=rank
)
progress._LOG_EVERY_S = 0  # A collective in the progress line would now hang.
torch.manual_seed(0)
whole = [(torch.randn(size, 4), torch.randint(3, (size,))) for size in (10, 7, 1, 6)]
cuts = (8, 3, 1, 0)  # Uneven shares, and one empty batch on each rank.
mine = [[part.tensor_split([cut])[rank] for part in batch] for batch, cut in zip(whole, cuts)]


class Foreign:
    def reset(self):
        self.values = []

    def update(self, output, target):
        self.values += output[:, 0].tolist()

    def compute(self):
        return sum(self.values) / len(self.values)


def run(model, batches, **options):
    metrics = {"acc": Accuracy(), "top": TopKAccuracy(2), "fn": accuracy, "own": Foreign()}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.9)
    options = {"batch_metrics": metrics, "max_grad_norm": 0.6, **options}
    return pass_epoch(model, cross_entropy, batches, optimizer, **options)


def check(name, first, second):
    torch.testing.assert_close(first, second, rtol=1e-4, atol=1e-6)
    print("passed:", name, file=sys.stderr)


def count_exchange(state, bucket):
    exchanges.append(1)
    return allreduce_hook(state, bucket)


for max_chunk in (None, 3):
    alone = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))
    shared, exchanges = nn.parallel.DistributedDataParallel(copy.deepcopy(alone)), []
    shared.register_comm_hook(None, count_exchange)
    check(f"means {max_chunk}", run(shared, mine, max_chunk=max_chunk), run(alone, whole))
    check(f"weights {max_chunk}", shared.module.state_dict(), alone.state_dict())
    check(f"one exchange a batch {max_chunk}", len(exchanges), len(whole))

expected = run(alone.eval(), whole)
check("uneven evaluation", run(shared.eval(), whole[1:] if rank else whole[:1]), expected)
check("idle rank", run(shared, whole if rank else []), expected)
if rank == 0:
    run(shared.module, whole)

normed = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)))
run(normed, [whole[rank]] * 2, max_chunk=8)
saved = [copy.deepcopy(normed.module)]
distributed.broadcast_object_list(saved)
history = History()
scored = run(normed.eval(), whole[rank::2], history=history)
check("rank 0's buffers", scored, run(saved[0].eval(), whole))
history.end_epoch()

metric = Accuracy()
for inputs, target in mine:
    metric.update(alone(inputs), target)
check("own loop", metric.compute(over_ranks=True), expected[1]["acc"])
distributed.barrier()
distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="names the loopback interface")
@pytest.mark.system
def test_two_ranks_equal_one_process(script, tmp_path):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    env = {**os.environ, "GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    program, meeting = script(PROGRAM), (tmp_path / "meeting").as_uri()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    ranks = [
        subprocess.Popen([sys.executable, program, rank, meeting], env=env, **pipes)
        for rank in "01"
    ]
    try:
        (first, first_log), (second, second_log) = (rank.communicate(timeout=200) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert [rank.returncode for rank in ranks] == [0, 0], first_log + second_log
    assert first_log.count("passed:") == second_log.count("passed:") == 10
    assert "train 4/4" in first
    assert "Epoch 1" in first
    assert "loss" not in second
