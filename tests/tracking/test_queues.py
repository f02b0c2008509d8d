"""A thread that takes work from a queue logs for the trial that put it there."""

import contextlib
import queue
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import skelly


def logged():
    frame = skelly.df_from_proj("proj")
    return sorted(zip(frame["trial"], frame["x"], strict=True))


def trial(name):
    return skelly.trial("proj", {"trial": name})


class Logger:
    """A thread that logs each item, and keeps what refusals it meets."""

    def __init__(self, items, before=lambda: None):
        self.items, self.refusals, self._before = items, [], before
        self._done = threading.Semaphore(0)
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self):
        for item in iter(self.items.get, None):
            self._before()
            try:
                skelly.metric(x=item)
            except skelly.SkellyError as error:
                self.refusals.append(str(error))
            self._done.release()

    def wait(self):
        assert self._done.acquire(timeout=60)

    def log(self, item):
        self.items.put(item)
        self.wait()


def in_a_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def own_kind():
    class Boxing(queue.Queue):
        def _put(self, item):
            super()._put([item])

        def _get(self):
            return self.queue.popleft()[0]

    return Boxing()


@pytest.mark.parametrize("kind", [queue.Queue, queue.LifoQueue, queue.PriorityQueue, own_kind])
def test_a_thread_begun_in_the_first_trial_serves_the_later_ones(kind):
    with trial("a"):
        logger = Logger(kind())
        logger.log(1)
    with trial("b"):
        logger.log(1)
        with trial("c"):
            logger.log(2)
        logger.log(3)
    assert (logger.refusals, logged()) == ([], [("a", 1), ("b", 1), ("b", 3), ("c", 2)])


def test_a_thread_that_waits_since_before_the_first_trial_is_followed(python):
    code = """
import queue, threading, skelly
class Own(queue.Queue):
    def _get(self):
        return self.queue.pop()
items = Own()
def drain():
    for item in iter(items.get, None):
        skelly.metric(x=item)
        items.task_done()
threading.Thread(target=drain, daemon=True).start()
with skelly.trial("proj", {"trial": "a"}):
    items.put(1)
    with skelly.trial("proj", {"trial": "b"}):
        items.join()
"""
    assert python("-c", code).returncode == 0
    assert logged() == [("a", 1)]


def test_a_thread_stays_with_its_own_open_trial_when_a_nested_one_sends_to_it(capsys):
    with trial("outer"):
        logger = Logger(queue.Queue())
        logger.log(1)
        assert capsys.readouterr().err == ""
        with trial("inner"):
            logger.log(2)
            logger.log(3)
    assert logged() == [("outer", 1), ("outer", 2), ("outer", 3)]
    assert capsys.readouterr().err.count("t.metric") == 1


def test_trials_side_by_side_share_a_logger():
    loggers, together = [], threading.Barrier(2, timeout=60)

    def run(name):
        with trial(name):
            if together.wait():
                loggers.append(Logger(queue.Queue()))
            together.wait()
            loggers[0].log(name)
            together.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, "ab"))
    assert logged() == [("a", "a"), ("b", "b")]


@pytest.mark.parametrize("kind", [queue.Queue, queue.LifoQueue, queue.PriorityQueue])
def test_what_an_ended_trial_left_in_the_queue_is_refused(kind):
    items = kind()
    with trial("a") as a:
        items.put(2)
    with trial("b"):
        items.put(1)
        logger = Logger(items)
        logger.wait()
        logger.wait()
    (refusal,) = logger.refusals
    assert (a.id in refusal, "join()" in refusal, logged()) == (True, True, [("b", 1)])


@pytest.mark.parametrize("resource", [None, "gpu"])
def test_a_borrowed_resource_takes_no_thread_to_another_trial(resource):
    free = queue.LifoQueue()

    def borrow():
        free.put(free.get() or "connection")

    with trial("a"):
        free.put(resource)
        logger = Logger(queue.Queue(), before=borrow)
    with trial("b"):
        logger.log(1)
        with trial("c"):
            borrow()
            logger.log(2)
        logger.log(3)
    assert (logger.refusals, logged()) == ([], [("b", 1), ("b", 3), ("c", 2)])


def test_batches_from_an_earlier_trial_leave_their_reader_where_it_is():
    batches = queue.Queue()
    with trial("a"):
        batches.put(1)
        batches.put(2)
    with trial("b"):
        skelly.metric(x=batches.get())
        in_a_thread(lambda: skelly.metric(x=batches.get()))
    assert logged() == [("b", 1), ("b", 2)]


def test_a_thread_with_a_trial_of_its_own_keeps_it():
    items = queue.Queue()

    def run():
        with trial("own"):
            skelly.metric(x=items.get())

    with trial("a"):
        items.put(1)
        in_a_thread(run)
    assert logged() == [("own", 1)]


def test_items_are_neither_changed_nor_kept_nor_remembered_once_dropped():
    items, item = queue.Queue(1), {1}
    with trial("a"):
        logger = Logger(queue.Queue())
        items.put(item)
        assert items.queue[0] is item
        alive, item = weakref.ref(item), None
        items.queue.clear()
        assert alive() is None
        items.put(1)
        with contextlib.suppress(queue.Full):
            items.put_nowait(1)
        items.queue.clear()
    with trial("b"):
        items.put(1)
        logger._before = items.get
        logger.log(1)
    assert logged() == [("b", 1)]


def test_a_simple_queues_reader_is_told_what_to_use():
    with trial("a"):
        logger = Logger(queue.SimpleQueue())
    with trial("b"):
        logger.log(1)
    (refusal,) = logger.refusals
    assert "queue.Queue" in refusal and "before the first trial" in refusal
