"""Real ranks, joined by gloo on loopback. Importing torch takes seconds, so each is a fork."""

import contextlib
import datetime
import io
import itertools
import os
import pickle
import signal
import socket
import sys
import tempfile
import time
import traceback
from pathlib import Path

import torch
import torch._dynamo  # An optimizer's first step would import it in every rank.
import torch.distributed.checkpoint.state_dict
from torch import distributed

import skelly
import skelly.tracking.checkpoints.saves
import skelly.tracking.checkpoints.sharded_save
import skelly.tracking.resuming

_LIMIT_S = 150
_ports = itertools.count(29600)


def launch(size, work, *args, killed=(), by=signal.SIGKILL, **options):
    """Run `work` on each rank, or alone if `size` is 0, and return what each returned.

    Args:
        killed: The ranks that are to end, by the signal `by`.
    """
    port = next(_ports)
    with tempfile.TemporaryDirectory() as folder:
        results = [Path(folder, str(rank)) for rank in range(size or 1)]
        pids = []
        for rank, result in enumerate(results):
            if pid := os.fork():
                pids.append(pid)
                continue
            try:
                signal.alarm(_LIMIT_S)
                _join(rank, size, port)
                result.write_bytes(pickle.dumps(work(*args, **options)))
                if distributed.is_initialized() and not killed:
                    distributed.barrier()
            except BaseException:  # noqa: BLE001 - a fork must never return into its parent's code
                print(f"Rank {rank}: {traceback.format_exc()}", file=sys.stderr, flush=True)
                os._exit(1)
            os._exit(0)
        codes = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]
        assert codes == [-by * (rank in killed) for rank in range(size or 1)], codes
        return [pickle.loads(each.read_bytes()) if each.exists() else None for each in results]


def alone(work, *args, **options):
    return launch(0, work, *args, **options)[0]


def _join(rank, size, port):
    if size:
        launcher = {"RANK": rank, "WORLD_SIZE": size, "MASTER_PORT": port}
        os.environ |= {name: str(value) for name, value in launcher.items()}
        os.environ |= {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
        while rank and not _is_listening(port):  # torch would try again only after a second.
            time.sleep(0.01)
        distributed.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def own_rank():
    return distributed.get_rank() if distributed.is_initialized() else 0


def refusal(call, *args, **options):
    """Return the kind of error that a call must raise."""
    try:
        call(*args, **options)
    except skelly.SkellyError as error:
        return error.kind
    raise AssertionError("nothing was raised")


@contextlib.contextmanager
def warnings_of_skelly():
    """Yield a list that gets skelly's warnings when the block ends."""
    found = []
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        yield found
    found += [line for line in printed.getvalue().splitlines() if line.startswith("skelly: warn")]


def assert_same(first, second, place="the state"):
    """Compare nested values bit for bit, with their types."""
    if isinstance(first, dict):
        assert first.keys() == second.keys(), (place, first.keys(), second.keys())
        for key in first:
            assert_same(first[key], second[key], f"{place}.{key}")
        return
    assert type(first) is type(second), (place, first, second)
    if isinstance(first, list | tuple):
        for index, pair in enumerate(zip(first, second, strict=True)):
            assert_same(*pair, f"{place}.{index}")
    elif isinstance(first, torch.Tensor):
        assert first.dtype == second.dtype and torch.equal(first, second), (place, first, second)
    else:
        assert first == second, (place, first, second)


def main(scenes):
    """Run the scenes that the command line names, or all, each in a folder of its own."""
    torch.set_num_threads(1)
    top = Path.cwd()
    for scene in scenes:
        if scene.__name__ in (sys.argv[1:] or [scene.__name__]):
            (top / scene.__name__).mkdir()
            os.chdir(top / scene.__name__)
            scene()
            print("passed:", scene.__name__, flush=True)
