"""Work that a trial hands to a thread or a process logs to that trial, or raises."""

import asyncio
import queue
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import skelly


def logged_by_name(project="proj"):
    found = skelly.Project(project)
    frame = found.metrics()
    return {found.trial(key).name: rows["x"].tolist() for key, rows in frame.groupby("trial_id")}


def try_logging(value):
    try:
        skelly.metric(x=value)
    except skelly.SkellyError as error:
        return str(error)
    return None


class Straggler:
    """A thread that logs when told to."""

    def __init__(self):
        self._values, self._outcomes = queue.SimpleQueue(), queue.SimpleQueue()
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self):
        self._outcomes.put(try_logging(self._values.get()))

    def log(self, value):
        self._values.put(value)
        return self._outcomes.get(timeout=60)


def test_a_thread_of_an_ended_trial_is_refused_by_name():
    with skelly.trial("proj", name="a") as a:
        thread = Straggler()
    with skelly.trial("proj", name="b"):
        assert a.id in (thread.log("a") or "")
        skelly.metric(x="b")
    assert logged_by_name() == {"b": ["b"]}


def test_a_thread_stays_with_its_trial_while_another_is_nested_in_it():
    with skelly.trial("proj", name="a"):
        of_outer = Straggler()
        with skelly.trial("proj", name="b"):
            of_inner = Straggler()
            assert of_outer.log("a") is None
        assert of_inner.log("b") is not None
    assert logged_by_name() == {"a": ["a"]}


def test_a_thread_from_before_any_trial_logs_to_the_innermost():
    thread = Straggler()
    with skelly.trial("proj", name="a"), skelly.trial("proj", name="b"):
        assert thread.log("b") is None
    assert logged_by_name() == {"b": ["b"]}


def test_trials_side_by_side_keep_their_threads_and_programs():
    stranger, together = Straggler(), threading.Barrier(3, timeout=60)

    def run(name):
        with skelly.trial("proj", name=name):
            together.wait()
            Straggler().log(name)
            subprocess.run([sys.executable, "-c", f"import skelly; skelly.metric(x={name!r})"])
            together.wait()

    with ThreadPoolExecutor(2) as pool:
        done = pool.map(run, "ab")
        together.wait()
        refusal = stranger.log("either")
        together.wait()
        list(done)
    assert logged_by_name() == {"a": ["a", "a"], "b": ["b", "b"]}
    assert "Several trials" in refusal


def test_a_thread_pool_logs_for_the_trial_that_gave_the_task():
    go = threading.Event()
    with ThreadPoolExecutor(1) as executor:
        with skelly.trial("proj", name="a") as a:
            pool = ThreadPool(1)
            executor.submit(skelly.metric, x="a").result()
            late = executor.submit(lambda: go.wait(60) and try_logging("late"))
            late_too = pool.apply_async(lambda: go.wait(60) and try_logging("late"))
        with skelly.trial("proj", name="b"):
            late.add_done_callback(lambda _: skelly.metric(x="b"))
            go.set()
            executor.submit(skelly.metric, x="b").result()
            pool.apply_async(func=str, args=["b"], callback=try_logging).wait()
            list(pool.imap(try_logging, "b"))
        with skelly.reopen(a.dir):
            executor.submit(skelly.metric, x="a").result()
    pool.close()
    pool.join()
    assert logged_by_name() == {"a": ["a"] * 2, "b": ["b"] * 4}
    assert late.result() and late_too.get()


def test_a_pools_worker_keeps_the_trial_that_its_initializer_started():
    own = skelly.trial("proj", name="worker")
    with skelly.trial("proj", name="outer"), ThreadPoolExecutor(1, initializer=own.start) as pool:
        pool.submit(skelly.metric, x="worker").result()
        own.finish()
        pool.submit(skelly.metric, x="outer").result()
    assert logged_by_name() == {"worker": ["worker"], "outer": ["outer"]}


def test_a_trial_finished_by_another_thread_gives_way_to_the_outer_one():
    with skelly.trial("proj", name="outer"), ThreadPoolExecutor(1) as pool:
        pool.submit(skelly.trial("proj").start().finish).result()
        skelly.metric(x="outer")
    assert logged_by_name() == {"outer": ["outer"]}


def test_asyncio_tasks_stay_with_the_trial_that_made_them():
    async def log(value):
        return try_logging(value)

    async def run(name):
        with skelly.trial("proj", name=name):
            await asyncio.create_task(log(name))
            await asyncio.get_running_loop().run_in_executor(None, try_logging, name)

    async def main():
        await asyncio.gather(run("a"), run("b"))
        with skelly.trial("proj", name="c"):
            late = asyncio.create_task(log("c"))
        with skelly.trial("proj", name="d"):
            return await late

    refusal = asyncio.run(main())
    assert logged_by_name() == {"a": ["a", "a"], "b": ["b", "b"]}
    assert "has ended" in refusal


async def started(name):
    return skelly.trial("proj", name=name).start()


def test_a_thread_logs_to_the_trial_that_it_started_last_in_whichever_task():
    async def log(value):
        skelly.metric(x=value)

    skelly.trial("proj", name="a").start()
    for name in "bc":
        trial = asyncio.run(started(name))
        asyncio.run(log(name))
        skelly.metric(x=name)
        assert Straggler().log(name) is None
    trial.finish()
    assert "No trial is running" in try_logging("none")
    assert logged_by_name() == {"b": ["b"] * 3, "c": ["c"] * 3}


def test_a_trial_started_in_a_task_comes_before_the_block_around_it():
    with skelly.trial("proj", name="outer"):
        trial = asyncio.run(started("inner"))
        skelly.metric(x="inner")
        with skelly.trial("proj", name="block"):
            skelly.metric(x="block")
        trial.finish()
        skelly.metric(x="outer")
    assert logged_by_name() == {name: [name] for name in ("outer", "inner", "block")}


METHODS = ["fork", "spawn", "forkserver"]

PREAMBLE = """
import multiprocessing, os, sys, time, skelly
from concurrent.futures import ProcessPoolExecutor

def log(value):
    try:
        skelly.metric(x=value)
    except skelly.SkellyError:
        return "refused"

def log_later(value):
    while not os.path.exists("go"):
        time.sleep(0.01)
    return log(value)

def serve(tasks, results):
    for value in iter(tasks.get, None):
        results.put(log(value))

def answer(pipe):
    for value in iter(pipe.recv, None):
        pipe.send(log(value))

class Logging(list):
    def __getitem__(self, index):
        skelly.metric(x=skelly.trial_dir().name)
        return index

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
"""


@pytest.fixture
def program(python, script):
    def run(main, method):
        done = python(script(PREAMBLE + main), method)
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run


@pytest.mark.parametrize("method", METHODS)
def test_process_pools_log_for_the_trial_that_gave_the_task(program, method):
    main = """
    early = context.Pool(1)
    with skelly.trial("proj", name="a") as a:
        during = ProcessPoolExecutor(1, context)
        early.map(log, "a")
        during.submit(log, "a").result()
        late = [early.apply_async(log_later, "a").get, during.submit(log_later, "a").result]
    def both(value):
        return [early.apply(log, [value]), *during.map(log, [value])]
    with skelly.trial("proj", name="b"):
        open("go", "w").close()
        both("b")
        with skelly.reopen(a.dir):
            both("a")
    with skelly.trial("other", name="c"):
        both("c")
    assert both("none") == ["refused"] * 2
    early.terminate()
    """
    program(main, method)
    assert logged_by_name() == {"a": ["a"] * 6, "b": ["b"] * 2}
    assert logged_by_name("other") == {"c": ["c"] * 2}


@pytest.mark.parametrize("method", METHODS)
def test_a_process_follows_its_queue_and_is_refused_where_nothing_says_whose_work_it_does(
    program, method
):
    main = """
    tasks, results, (near, far) = context.Queue(), context.SimpleQueue(), context.Pipe()
    def by_queue(value):
        tasks.put(value)
        return results.get()
    def by_pipe(value):
        near.send(value)
        return near.recv()
    with skelly.trial("proj", name="a"):
        context.Process(target=serve, args=[tasks, results], daemon=True).start()
        context.Process(target=answer, args=[far], daemon=True).start()
        assert by_queue("a") is None
    assert by_pipe("a") is None
    with skelly.trial("other", name="b"):
        assert (by_queue("b"), by_pipe("b")) == (None, "refused")
        fresh = context.Process(target=log, args="b")
        fresh.start()
        fresh.join()
    """
    program(main, method)
    assert (logged_by_name(), logged_by_name("other")) == ({"a": ["a"] * 2}, {"b": ["b"] * 2})


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_process_follows_a_managers_queue(program, method):
    main = """
    manager = context.Manager()
    tasks, results = manager.Queue(), manager.Queue()
    with skelly.trial("proj", name="a"):
        context.Process(target=serve, args=[tasks, results], daemon=True).start()
        tasks.put("a")
        assert results.get() is None
    with skelly.trial("proj", name="b"):
        tasks.put_nowait("b")
        assert results.get() is None
        results.put([1])
        assert results.get() == [1]
        tasks.put(None)
    """
    program(main, method)
    assert logged_by_name() == {"a": ["a"], "b": ["b"]}


@pytest.mark.parametrize("method", METHODS)
def test_a_process_stays_with_its_own_open_trial_when_a_nested_one_sends_to_it(program, method):
    main = """
    tasks, results = context.Queue(), context.Queue()
    def by_queue(value):
        tasks.put(value)
        assert results.get() is None
    with skelly.trial("proj", name="a"):
        context.Process(target=serve, args=[tasks, results], daemon=True).start()
        with skelly.trial("proj", name="b"):
            by_queue("a")
    with skelly.trial("proj", name="c"):
        by_queue("c")
        with skelly.trial("proj", name="d"):
            by_queue("d")
    """
    assert program(main, method).count("t.metric") == 1
    assert logged_by_name() == {name: [name] for name in "acd"}


def test_a_worker_of_many_trials_keeps_few_files_open_and_its_output_is_logged(program):
    main = """
    import psutil
    with skelly.trial("proj"):
        pool = context.Pool(1)
    counts = []
    for number in range(40):
        with skelly.trial("proj") as trial:
            pool.apply(print, [f"task {number}"])
            assert pool.apply(log, [number]) is None
            assert (trial.dir / "log.txt").read_text() == f"task {number}\\n"
        counts.append(psutil.Process(pool.apply(os.getpid)).num_fds())
    assert counts[-1] == counts[-5], counts
    """
    program(main, "fork")
    assert skelly.Project("proj").metrics()["x"].tolist() == list(range(40))


def test_joblibs_reused_workers_follow_the_trial(program):
    main = """
    from joblib import Parallel, delayed
    for name in "ab":
        with skelly.trial(f"proj-{name}", name=name):
            Parallel(2, batch_size=1)(delayed(skelly.metric)(x=name) for _ in range(9))
    """
    program(main, "spawn")
    assert [logged_by_name(f"proj-{name}") for name in "ab"] == [{"a": ["a"] * 9}, {"b": ["b"] * 9}]


@pytest.mark.system
def test_a_data_loaders_persistent_workers_follow_the_trial(program):
    pytest.importorskip("torch")
    main = """
    from torch.utils.data import DataLoader
    options = dict(num_workers=1, persistent_workers=True, multiprocessing_context=context)
    loader = DataLoader(Logging(range(3)), **options)
    with skelly.trial("proj", name="a") as a:
        list(loader)
    with skelly.trial("proj", name="b"):
        list(loader)
    with skelly.reopen(a.dir):
        list(loader)
    """
    program(main, "fork")
    a, b = (skelly.Project("proj").trial(name).id for name in "ab")
    assert logged_by_name() == {"a": [a] * 6, "b": [b] * 3}
