"""Kill real processes inside each phase, and count: `python killer.py KILLS SEED FOLDER [sharded]`.

Importing torch takes seconds, so every victim and every inquest is a fork of this process.
"""

import collections
import contextlib
import ctypes
import gc
import importlib
import json
import os
import random
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path

import psutil
import torch
from inquest import examine
from ledger import Aim, Ledger
from victims import PHASES, SHARDED_PHASES, train

import skelly

_TIMEOUT_S = 120
_MAX_TRIES_PER_KILL = 20


def fork(work):
    pid = os.fork()
    if pid:
        return pid
    try:
        signal.alarm(_TIMEOUT_S)
        work()
    except BaseException:  # noqa: BLE001 - a fork must never return into its parent's code
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def wait(pid, *allowed):
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in allowed, f"a process ended with {code}"
    return code


def wait_for_orphan(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.005)


class Scene:
    """One phase, set up once and copied for each kill."""

    def __init__(self, phase, folder):
        self.project, self._template = folder / "proj", folder / "template"
        self.phase, self._has_peer = phase.partition(",")[0], phase in SHARDED_PHASES
        prepare, self._work = (PHASES | SHARDED_PHASES)[phase]
        self._prepared, self.ledger = Ledger.shared(), Ledger.shared()
        shutil.rmtree(self._template, ignore_errors=True)
        if prepare:
            wait(fork(lambda: prepare(Aim(self._prepared), self._template)), 0, -signal.SIGKILL)

    def run(self, *, step=None, visit=None, delay_s=None):
        """Run the work, and say whether SIGKILL ended it inside the phase."""
        shutil.rmtree(self.project, ignore_errors=True)
        if self._template.exists():
            shutil.copytree(self._template, self.project)
        ctypes.pointer(self.ledger)[0] = self._prepared
        entered, announce = os.pipe()
        aim = Aim(self.ledger, self.phase, announce, visit, step)
        pid = fork(lambda: self._work(aim, self.project))
        os.close(announce)
        if visit and os.read(entered, 1):
            time.sleep(delay_s)
            os.kill(pid, signal.SIGKILL)
        is_killed = wait(pid, 0, -signal.SIGKILL) != 0
        if self._has_peer:
            wait_for_orphan(self.ledger.peer_pid)
            assert self.ledger.peer_stopped, "the other rank hung or crashed"
        os.close(entered)
        return is_killed and self.ledger.inside

    def examine(self):
        """Return the kinds of trace that the kill left."""
        traces = self.project.with_name("traces.json")
        arguments = self.ledger, self.project, self.phase == "migration"
        wait(fork(lambda: traces.write_text(json.dumps(examine(*arguments)))), 0)
        return json.loads(traces.read_text())


def kill_in(phase, kills, rng, folder):
    """Kill until enough have landed in the phase. Those that miss it are examined too."""
    scene = Scene(phase, folder)
    scene.run(step=0)
    steps, visits = scene.ledger.steps, scene.ledger.visits
    scene.run()  # Counting calls slows them.
    visit_s = scene.ledger.seconds / scene.ledger.visits
    counts = collections.Counter()
    for _ in range(kills * _MAX_TRIES_PER_KILL):
        landed = counts["by clock"] + counts["at a call"]
        if landed == kills:
            break
        fraction = rng.random()
        if landed % 2:
            visit, part = divmod(fraction * visits, 1)
            how, moment = "by clock", {"visit": 1 + int(visit), "delay_s": part * visit_s}
        else:
            how, moment = "at a call", {"step": 1 + int(fraction * steps)}
        print(f"{phase}: {moment}", file=sys.stderr, flush=True)
        is_hit = scene.run(**moment)
        counts[how if is_hit else "missed"] += 1
        counts.update(f"left {kind}" for kind in scene.examine())
    return counts


def main(kills, seed, folder, phases):
    torch.set_num_threads(1)
    # Whatever is imported on first use would otherwise be most of each phase.
    train(Aim(Ledger()), folder / "warm-up")
    torch.load(next(folder.glob("warm-up/trials/*/best.ckpt")), weights_only=True)
    skelly.Project(folder / "warm-up").metrics()
    if phases is SHARDED_PHASES:
        importlib.import_module("skelly.tracking.checkpoints.sharded_save")
        importlib.import_module("torch._dynamo")
    gc.freeze()
    each = kills // len(phases)
    counts = {p: kill_in(p, each, random.Random(f"{seed} {p}"), folder) for p in phases}
    print(json.dumps(counts, indent=2))


if __name__ == "__main__":
    chosen = SHARDED_PHASES if sys.argv[4:] == ["sharded"] else PHASES
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]).absolute(), chosen)
