"""How much slower a training loop is when it logs every step.

The machine's speed wanders by far more than the effect. So twin processes, one of them tracked,
run the same steps on the same core in turns of 10 ms, each frozen, threads and all, during the
other's turn. A twin's time is the sum of its turns, from its first step until it has closed its
trial. The tracked twin's timers run on while it is frozen, so its periodic work comes twice as
often per step as it would alone, and part of a wait for the disk can pass unseen.
"""

import os
import select
import signal
import statistics
import sys
import time
import traceback

from workload import rows_of, serve

TURN_S = 0.01
STEP_S = 0.001


def make_step(batch_size: int):
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
    layers = torch.nn.Linear(128, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10)
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    inputs, labels = torch.randn(batch_size, 128), torch.randint(10, (batch_size,))

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    return step


def step_of_about_1_ms():
    batch_size = 64
    for _ in range(5):
        step, spent = make_step(batch_size), []
        for _ in range(100):
            start = time.thread_time()
            step()
            spent.append(time.thread_time() - start)
        batch_size = max(1, round(batch_size * STEP_S / statistics.median(spent)))
    return step


class Twin:
    """A forked copy of this process that stops just before its first step."""

    def __init__(self, step, rows: list[dict[str, float]], trial: int | None) -> None:
        self.wall_s = 0.0
        self.cpu_s: float | None = None
        self._done, tell_done = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                os.setpgid(0, 0)
                os.write(tell_done, str(self._train(step, rows, trial)).encode())
            except Exception:  # noqa: BLE001 - reported here, and the parent gets no answer
                traceback.print_exc()
            finally:
                os._exit(0)
        os.close(tell_done)
        if not os.WIFSTOPPED(os.waitpid(self._pid, os.WUNTRACED)[1]):
            sys.exit(1)

    @staticmethod
    def _train(step, rows: list[dict[str, float]], trial: int | None) -> float:
        """Return the CPU time of all threads, from the first step on."""
        began = []

        def loop(log) -> None:
            # Only this thread is pinned: those that the tracker has started may use any core.
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
            os.killpg(0, signal.SIGSTOP)
            began.append(time.process_time())
            for number, row in enumerate(rows):
                step()
                if log:
                    log(number, row)

        if trial is None:
            loop(None)
        else:
            import adapter

            adapter.run("proj", trial, loop)
        return time.process_time() - began[0]

    def take_turn(self) -> None:
        start = time.perf_counter()
        os.killpg(self._pid, signal.SIGCONT)
        is_done = bool(select.select([self._done], [], [], TURN_S)[0])
        if not is_done:
            os.killpg(self._pid, signal.SIGSTOP)
        self.wall_s += time.perf_counter() - start
        if is_done:
            os.waitpid(self._pid, 0)
            self.cpu_s = float(os.read(self._done, 64) or sys.exit(1))


def race(pairs: int, steps: int, torch_folder: str) -> list[dict[str, list[float]]]:
    """Return each pair's wall and CPU seconds: the tracked twin's, then the bare one's."""
    sys.path.append(torch_folder)
    step = step_of_about_1_ms()
    results = []
    for trial in range(pairs):
        rows = rows_of(trial, steps)
        twins = Twin(step, rows, trial), Twin(step, rows, None)
        while running := [twin for twin in twins if twin.cpu_s is None]:
            for twin in running:
                twin.take_turn()
        results.append({"wall": [t.wall_s for t in twins], "cpu": [t.cpu_s for t in twins]})
    return results


if __name__ == "__main__":
    serve(race)
