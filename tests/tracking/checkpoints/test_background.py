import argparse
import hashlib
import os
import signal
import threading

import pytest
import torch

import skelly
from skelly.folder.checkpoints.records import read_records
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.checkpoints import hashed_file, torch_files

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


class Disk:
    """Holds each write until it is released, then lets it through or fails it."""

    def __init__(self):
        self.released, self.is_full = threading.Event(), False

    def release_soon(self):
        threading.Timer(0.1, self.released.set).start()


@pytest.fixture
def disk(monkeypatch):
    held, write = Disk(), torch_files.write

    def slow(values, path):
        assert held.released.wait(60)
        if held.is_full:
            path.write_bytes(b"half")
            raise OSError(28, "No space left on device")
        return write(values, path)

    monkeypatch.setattr(torch_files, "write", slow)
    yield held
    held.released.set()


def save(state, iteration=0, **options):
    return skelly.save_checkpoint(state, iteration=iteration, background=True, **options)


def listed():
    return [each.iteration for each in skelly.Project("proj").trial("last").checkpoints]


def varied():
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3))
    model[1].weight = model[0].weight
    large = torch.rand(1_300_000)  # Enough to be hashed by a thread.
    tensors = [large, large[5:11].view(2, 3).T, torch.ones(2).bfloat16(), torch.tensor(True)]
    tensors += [torch.ones(0), torch.nn.Parameter(torch.ones(1))]
    return {"model": model, "tensors": tensors, "plain": {"seen": [1]}}


def test_it_writes_the_very_file_that_an_ordinary_save_would(disk):
    state = varied()
    with skelly.trial("proj") as trial:
        disk.released.set()
        ordinary = skelly.save_checkpoint(state, iteration=0)
        for _ in range(2):  # The second time, into the memory of the first.
            disk.released.clear()
            path = save(state)
            assert not path.exists()
            before = state["tensors"][0].clone()
            state["tensors"][0] += 1
            state["plain"]["seen"].append(2)
            disk.release_soon()
            skelly.restore_checkpoint(state)
            assert torch.equal(state["tensors"][0], before) and state["plain"]["seen"] == [1]
    first, *others = read_records(TrialDir(trial.dir))
    assert first.sha256 == hashlib.sha256(ordinary.read_bytes()).hexdigest()
    assert all(each.matches(trial.dir / each.path, thorough=True) for each in others)
    expected, loaded = torch.load(ordinary, weights_only=True), torch.load(path, weights_only=True)
    torch.testing.assert_close(loaded["tensors"], expected["tensors"], rtol=0, atol=0)
    assert list(map(type, loaded["tensors"])) == list(map(type, expected["tensors"]))
    assert loaded["model"]._metadata == expected["model"]._metadata
    assert loaded["model"]["0.weight"].data_ptr() == loaded["model"]["1.weight"].data_ptr()
    assert abs(path.stat().st_size - ordinary.stat().st_size) < 1000


def test_it_counts_once_whole_and_belongs_to_the_rows_at_the_call(disk, capsys):
    with skelly.trial("proj"):
        skelly.metric(iteration=0, acc=0.5)
        path = save({"w": torch.zeros(1)}, monitor="acc")
        for iteration in range(1, 5):
            skelly.metric(iteration=iteration, acc=0.1)
        assert listed() == []
        disk.release_soon()
    assert (listed(), skelly.Project("proj").best("acc").checkpoint) == ([0], path)
    assert "warning" not in capsys.readouterr().err
    with skelly.trial("proj", resume="last"):
        assert skelly.restore_checkpoint({"w": 0}) == 1
    assert skelly.Project("proj").metrics()["acc"].tolist() == [0.5]


def test_best_and_keep_last_follow_saves_in_order():
    weights = torch.zeros(1000)
    with skelly.trial("proj") as trial:
        for iteration, acc in enumerate([0.1, 0.9, 0.2, 0.3, 0.4]):
            skelly.metric(iteration=iteration, acc=acc)
            save({"w": weights.fill_(iteration)}, iteration, monitor="acc", keep_last=2)
    assert listed() == [1, 3, 4]
    assert skelly.load_checkpoint(trial.dir / "best.ckpt")["w"].eq(1).all()


@pytest.mark.parametrize(
    ("state", "options", "kind"),
    [
        ({"args": argparse.Namespace()}, {}, "invalid"),
        ({"lock": threading.Lock()}, {}, "invalid"),
        ({}, {"monitor": "loss"}, "unknown_name"),
        ({}, {"background": "yes"}, "invalid"),
    ],
)
def test_a_mistake_is_raised_by_the_call_itself(state, options, kind):
    with skelly.trial("proj"), pytest.raises(skelly.SkellyError) as raised:
        skelly.save_checkpoint(state, iteration=0, **{"background": True} | options)
    assert (raised.value.kind, listed()) == (kind, [])


@pytest.mark.parametrize(
    "call",
    [
        lambda: save({}, 1),
        lambda: skelly.save_checkpoint({}, iteration=1),
        lambda: skelly.restore_checkpoint({}),
    ],
)
def test_the_next_call_raises_a_failure_once(disk, call):
    with skelly.trial("proj") as trial:
        disk.is_full = True
        save({})
        disk.release_soon()
        with pytest.raises(skelly.SkellyError) as raised:
            call()
        assert (raised.value.kind, list(trial.dir.glob("checkpoints/*"))) == ("io", [])
        disk.is_full = False
        save({}, 2)
    assert (listed(), skelly.Project("proj").trial("last").status) == ([2], "completed")


@pytest.mark.parametrize("how", ["block", "finish", "reopen", "another error"])
def test_the_end_raises_a_failure(disk, how, capsys):
    disk.is_full = True
    trial = skelly.trial("proj").start()
    if how == "reopen":
        trial.finish()
    with pytest.raises(KeyError if how == "another error" else skelly.SkellyError):
        if how == "finish":
            save({}), disk.release_soon(), trial.finish()
        with skelly.reopen(trial.dir) if how == "reopen" else skelly.trial("proj"):
            save({}), disk.release_soon()
            if how == "another error":
                raise KeyError
    assert "No space left" in capsys.readouterr().err
    expected = "completed" if how == "reopen" else "failed"
    assert skelly.Project("proj").trial("last").status == expected
    trial.finish()


def test_a_handler_can_wait_while_it_interrupts_the_holder_of_the_trials_lock(disk):
    def save_again(*_):
        skelly.save_checkpoint({"w": 1}, iteration=1)

    previous = signal.signal(signal.SIGUSR1, save_again)
    try:
        with skelly.trial("proj") as trial:
            save({"w": 0})
            with TrialDir(trial.dir).locked():
                disk.release_soon()
                signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert listed() == [0, 1]


def test_a_name_that_was_taken_meanwhile_is_not_overwritten(disk, capsys):
    with skelly.trial("proj"):
        path = save({"w": 0})
        path.parent.mkdir(exist_ok=True)
        path.write_text("another's")
        disk.release_soon()
    assert path.read_text() == "another's" and "000000-2.ckpt" in capsys.readouterr().err
    assert listed() == [0]


ENDINGS = """
    import os, signal, sys, threading, time, torch, skelly
    from skelly.tracking.checkpoints.hashed_file import HashedFile

    write, has_begun = HashedFile.write, threading.Event()

    def slow(file, data):
        has_begun.set()
        time.sleep(0.01)
        return write(file, data)

    HashedFile.write = slow
    skelly.trial("proj").start()
    skelly.save_checkpoint({"w": torch.ones(5)}, iteration=0, background=True)
    has_begun.wait()
    if sys.argv[1] == "signal":
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)
    elif sys.argv[1] == "fork":
        if pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0
        else:  # It neither waits for its parent's save, nor spoils it as it exits.
            skelly.save_checkpoint({"w": torch.ones(5)}, iteration=1, background=True)
    """


@pytest.mark.system
@pytest.mark.parametrize("how", ["signal", "exit", "fork"])
def test_a_process_that_ends_finishes_its_save(python, script, assert_fork_warning, how):
    done = python(script(ENDINGS), how)
    assert done.returncode == (-signal.SIGTERM if how == "signal" else 0), done.stderr
    trial = skelly.Project("proj").trial("last")
    assert (trial.status, sorted(listed())) == ("interrupted", [0, 1] if how == "fork" else [0])
    for record in read_records(TrialDir(trial.dir)):
        assert skelly.load_checkpoint(record.locate(TrialDir(trial.dir), thorough=True))["w"].all()
    if how == "fork":
        assert_fork_warning()


CHILDREN = """
    import multiprocessing, resource, subprocess, sys, skelly

    def child():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        skelly.save_checkpoint({"w": "x" * 10**6}, iteration=0, background=True)

    if sys.argv[1:]:
        child()
    elif __name__ == "__main__":
        with skelly.trial("proj"):
            print(subprocess.run([sys.executable, __file__, "child"]).returncode)
        for method in ("fork", "forkserver"):
            with skelly.trial("proj"):
                process = multiprocessing.get_context(method).Process(target=child)
                process.start(), process.join()
                print(process.exitcode, flush=True)
    """


@pytest.mark.system
def test_a_child_whose_save_fails_exits_with_an_error_and_alerts(python, script):
    done = python(script(CHILDREN))
    assert done.stdout.split() == ["1"] * 3, done.stderr
    project = skelly.Project("proj")
    for trial in map(project.trial, os.listdir("proj/trials")):
        assert ([alert.level for alert in trial.alerts], list(trial.checkpoints)) == (["error"], [])


@pytest.mark.parametrize("sizes", [[], [1], [2**22], [2**22 - 1, 2, 2**23 + 5], [70_001] * 200])
def test_a_files_hash_is_that_of_its_bytes(tmp_path, sizes):
    pieces = [os.urandom(size) for size in sizes]
    with hashed_file.writing(tmp_path / "file") as file:
        assert list(map(file.write, pieces)) == sizes
    assert (tmp_path / "file").read_bytes() == b"".join(pieces)
    assert file.sha256 == hashlib.sha256(b"".join(pieces)).hexdigest()


@pytest.mark.gpu
@needs_gpu
def test_a_copy_from_the_gpu_has_the_work_queued_before_it_and_none_after():
    weights, busy = torch.zeros(2**22, device="cuda"), torch.rand(4096, 4096, device="cuda")
    with skelly.trial("proj"):
        paths = []
        for iteration in range(3):
            for _ in range(20):
                busy @ busy
            paths.append(save({"w": weights.fill_(iteration)}, iteration))
            weights.fill_(-1)
    for iteration, path in enumerate(paths):
        assert skelly.load_checkpoint(path)["w"].eq(iteration).all()
