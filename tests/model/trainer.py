"""Real training processes that do as they are told. Each is a fork, so that torch loads once."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from multiprocessing.connection import Client, Listener
from pathlib import Path

import psutil

import skelly

# How a script keeps its weights: through skelly, in a file for each save, or always in one place.
STYLES = ["dict", "new file", "same file", "same folder"]


def stamp(weights):
    """Return the text that stands for some weights, which can be found in any file's bytes."""
    return f"<weights {weights}>"


class Script:
    def start(self, project, style, resume):
        self.style = style
        self.trial = skelly.trial(project, resume=resume).start()
        return self.trial.id

    def restore(self):
        loaded = []
        with contextlib.suppress(skelly.SkellyError):
            return skelly.restore_checkpoint(loaded.append), loaded
        return None

    def write(self, weights):
        if self.style == "dict":
            return {"weights": stamp(weights)}
        path = self.trial.dir / (f"{weights}.pt" if self.style == "new file" else "last.pt")
        if self.style == "same folder":
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
        (path / f"{weights}.pt" if path.is_dir() else path).write_text(stamp(weights))
        return path

    def step(self, iteration, weights, score, save):
        skelly.metric(iteration=iteration, weights=weights, acc=score)
        if save is not None:
            skelly.save_checkpoint(self.write(weights), iteration=iteration, **save)

    def finish(self):
        self.trial.finish()


class Trainer:
    """One process, whose `Script` is called through a socket."""

    def __init__(self, connection):
        self._connection = connection
        self._process = psutil.Process(connection.recv())

    def call(self, method, *arguments):
        self._connection.send((method, arguments))
        return self._connection.recv()

    def kill(self):
        self._process.kill()
        while self._process.is_running():
            time.sleep(0.001)
        self._connection.close()


@contextlib.contextmanager
def trainers(*preloaded):
    """Yield a function that starts a `Trainer`."""
    with Listener(family="AF_UNIX") as listener:
        command = [sys.executable, Path(__file__), listener.address, *preloaded]
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as parent:

            def start():
                parent.stdin.write(b"\n")
                return Trainer(listener.accept())

            yield start


def _serve(address):
    script, connection = Script(), Client(address)
    connection.send(os.getpid())
    while True:
        method, arguments = connection.recv()
        connection.send(getattr(script, method)(*arguments))


if __name__ == "__main__":
    for module in ("skelly.tracking.api", "skelly.tracking.checkpoints.saving", *sys.argv[2:]):
        __import__(module)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # A killed child is gone at once.
    for _ in sys.stdin:
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            _serve(sys.argv[1])
