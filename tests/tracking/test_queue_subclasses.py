"""Following a trial through a `queue.Queue` leaves unusual queues and their uses working."""

import collections
import copy
import queue
from concurrent.futures import Future
from threading import Thread

import pytest

import skelly


@pytest.fixture
def on_one_thread():
    """Call functions on a thread that is started now, by a channel that carries no trial."""
    calls = queue.SimpleQueue()

    def serve():
        for function, result in iter(calls.get, None):
            try:
                result.set_result(function())
            except skelly.SkellyError as error:
                result.set_exception(error)

    def call(function):
        calls.put((function, result := Future()))
        return result.result(timeout=60)

    Thread(target=serve, daemon=True).start()
    yield call
    calls.put(None)


def test_a_subclass_keeps_its_own_arguments_and_can_be_copied():
    class Jobs(queue.Queue):
        def _put(self, item, first=False):
            (self.queue.appendleft if first else self.queue.append)(item)

        def __getstate__(self):
            locks = ("mutex", "not_empty", "not_full", "all_tasks_done")
            return {key: value for key, value in vars(self).items() if key not in locks}

    with skelly.trial("proj"):
        jobs = Jobs()
        jobs.put("later")
        jobs._put("urgent", first=True)
        assert list(copy.deepcopy(jobs).queue) == ["urgent", "later"]


def test_a_queue_that_drops_old_items_is_still_followed(on_one_thread):
    class Latest(queue.Queue):
        def _init(self, maxsize):
            self.queue = collections.deque(maxlen=3)

    latest, scores = Latest(), [float(score) for score in range(5)]
    for _ in range(2):
        with skelly.trial("proj") as trial:
            for score in scores:
                latest.put(score)
            for _ in range(3):
                on_one_thread(lambda: skelly.metric(score=latest.get()))
        frame = skelly.Project("proj").metrics()
        assert frame[frame["trial_id"] == trial.id]["score"].tolist() == scores[2:]


def test_a_watcher_that_borrows_from_an_earlier_trials_pool_stays_free(on_one_thread):
    pool = queue.Queue()

    def watch():
        connection = pool.get()
        skelly.metric(load=1)
        pool.put(connection)

    for number in range(2):
        with skelly.trial("proj"):
            if number == 0:
                pool.put(object())
            on_one_thread(watch)
    assert skelly.Project("proj").metrics()["trial_id"].nunique() == 2
