import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import skelly


def rows(name="x"):
    return skelly.Project("proj").metrics(name)[name].tolist()


def succeed(done):
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr
    return done


def test_threads_share_the_trial_and_its_iterations():
    with skelly.trial("proj"), ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda value: skelly.metric(x=value), range(4000)))
    frame = skelly.Project("proj").metrics()
    assert frame["iteration"].tolist() == sorted(frame["x"]) == list(range(4000))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_log_to_the_parents_trial_in_order(python, script, method):
    source = f"""
        import multiprocessing, skelly
        def work(handle):
            skelly.metric(x=1)
            handle.metric(x=2)
            assert skelly.trial_dir() == handle.dir
        if __name__ == "__main__":
            with skelly.trial("proj") as trial:
                skelly.metric(x=0)
                child = multiprocessing.get_context("{method}").Process(target=work, args=[trial])
                child.start()
                child.join()
                assert child.exitcode == 0
                assert skelly.Project("proj").trial("last").status == "running"
                skelly.metric(x=3)
        """
    succeed(python(script(source)))
    assert rows() == [0, 1, 2, 3]
    assert len(list(skelly.Project("proj").trial("last").dir.glob("metrics*.jsonl"))) == 2


def test_forks_that_leave_the_block_close_nothing_while_the_parent_indexes(
    python, script, sql, assert_fork_warning
):
    source = """
        import gc, os, sys, time, skelly
        with skelly.trial("proj"):
            for child in range(40):
                for _ in range(1000):
                    skelly.metric(filler=1.0)
                if os.fork() == 0:
                    skelly.metric(x=child)
                    gc.collect()
                    sys.exit(child % 2)
                os.wait()
            assert skelly.Project("proj").trial("last").status == "running"
        """
    succeed(python(script(source)))
    assert_fork_warning()
    assert sql("PRAGMA integrity_check") == [("ok",)]
    assert sql("SELECT status, row_count FROM trials") == [("completed", 40_040)]
    assert rows() == list(range(40))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_that_outlives_a_trial_follows_its_parent(python, script, method):
    source = f"""
        import multiprocessing, skelly
        def work(value):
            skelly.metric(x=value)
        if __name__ == "__main__":
            with skelly.trial("proj", dict(value=1)):
                pool = multiprocessing.get_context("{method}").Pool(1)
                pool.apply(work, [1])
            with skelly.trial("proj", dict(value=2)):
                pool.apply(work, [2])
            pool.terminate()
        """
    succeed(python(script(source)))
    assert skelly.df_from_proj("proj")[["value", "x"]].values.tolist() == [[1, 1], [2, 2]]


def test_data_loader_workers_log_without_doubling():
    from torch.utils.data import DataLoader

    class Logging(list):
        def __getitem__(self, index):
            skelly.metric(x=index)
            return index

    with skelly.trial("proj"):
        for _ in range(2):
            list(DataLoader(Logging(range(20)), num_workers=2, multiprocessing_context="fork"))
    assert sorted(rows()) == sorted([*range(20)] * 2)


RANKS = """
    import os, sys, skelly
    rank = int(os.environ["RANK"])
    for turn in range(2):
        with skelly.trial("proj", dict(turn=turn)):
            skelly.metric(x=rank)
            (skelly.trial_dir() / f"rank{rank}").touch()
"""


def assert_a_trial_per_turn(count):
    project = skelly.Project("proj")
    assert rows() == [0] * count
    for trial_id in project.trials("status == 'completed'")["trial_id"]:
        assert sorted(p.name for p in project.trial(trial_id).dir.glob("rank*")) == [
            "rank0",
            "rank1",
        ]


def test_ranks_share_one_trial_and_a_second_launch_gets_another(script):
    path = script(RANKS)
    launch = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    for _ in range(2):
        ranks = [
            subprocess.Popen([sys.executable, path], env=os.environ | launch | {"RANK": rank})
            for rank in "10"
        ]
        assert [rank.wait(60) for rank in ranks] == [0, 0]
    assert_a_trial_per_turn(4)


@pytest.mark.system
def test_torchrun_makes_one_trial(script, offline):
    # torchrun's store listens on every interface, so it gets a network with only loopback.
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [*offline, sys.executable, "-m", "torch.distributed.run", *options, script(RANKS)]
    subprocess.run(command, check=True, timeout=300)
    assert_a_trial_per_turn(2)


def test_other_ranks_restore_what_rank_zero_does_and_record_nothing(python, script):
    path = script("""
        import skelly
        with skelly.trial("proj", resume="last"):
            state = {"w": 0}
            print(skelly.restore_checkpoint(state), state["w"], flush=True)
            skelly.metric(iteration=5, x=1)
            skelly.save_checkpoint({"w": 9}, iteration=5)
        """)
    with skelly.trial("proj"):
        skelly.save_checkpoint({"w": 7}, iteration=4)
    with ThreadPoolExecutor(2) as pool:
        done = pool.map(lambda rank: python(path, env={"WORLD_SIZE": "2", "RANK": rank}), "10")
    second, first = done
    assert [second.stdout, succeed(first).stdout] == ["5 7\n"] * 2
    # One process saved it, so it has no generators of rank 1.
    assert (second.returncode, second.stderr.count("warning")) == (0, 1)
    assert rows() == [1]
    assert len(skelly.Project("proj").trial("last").checkpoints) == 2


def test_32_writers_on_a_missing_folder_beside_a_looping_reader(script, sql, capsys):
    path = script("""
        import sys, time, skelly
        trial = skelly.trial("proj", {"writer": int(sys.argv[1])})
        print("ready", flush=True)
        sys.stdin.read()
        with trial:
            for step in range(300):
                skelly.metric(loss=float(step))
                time.sleep(0.005)
        """)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    writers = [subprocess.Popen([sys.executable, path, str(n)], **pipes) for n in range(32)]
    assert all(writer.stdout.readline() == b"ready\n" for writer in writers)
    finished = threading.Event()

    def read():
        sizes = []
        while not finished.wait(0.05):
            if os.path.isdir("proj"):
                sizes.append(len(skelly.df_from_proj("proj")))
        return sizes

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        try:
            for writer in writers:
                writer.stdin.close()
            outcomes = [(writer.stderr.read(), writer.wait(120)) for writer in writers]
            counted = sql("SELECT count(*), count(DISTINCT trial_id) FROM metrics")
        finally:
            finished.set()
    assert outcomes == [(b"", 0)] * 32
    assert counted == [(32 * 300, 32)]
    assert reader.result() == sorted(reader.result()) != []
    assert capsys.readouterr().err == ""
