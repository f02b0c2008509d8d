"""The work that gets killed. Every value follows from its position, so it can be checked."""

import contextlib
import functools
import os
import signal
import sqlite3
import traceback

import torch
from ledger import Aim, Ledger

import skelly
from skelly.index import database, migration
from skelly.tracking import background, current
from skelly.tracking.checkpoints.pending import PendingSave
from skelly.tracking.ranks import rank as own_rank

SCORES = [0.2, 0.5, 0.4, 0.7, 0.1, 0.3, 0.6]
ROWS_PER_ITERATION = 40
KEEP_LAST = 2
WEIGHTS = 50_000


def text_of(n):
    """Some rows span many pages, so that a kill can tear their write."""
    return chr(97 + n % 26) * (100_000 if n % ROWS_PER_ITERATION == 7 else 3)


def train(aim, project, *, resume=None, die_at_row=None, background=False, split=None):
    """`split` returns the tensor to save, and this rank's part of it."""
    ledger = aim.ledger if own_rank() == 0 else Ledger()
    whole = torch.full([WEIGHTS], -1.0)
    whole, weights = split(whole) if split else (whole, whole)
    model = torch.nn.Module()
    model.register_buffer("weights", whole)
    state = {"model": model}
    trial = skelly.trial(project, params={"lr": 0.1}, resume=resume)
    ledger.resuming, ledger.finished, ledger.failed = bool(resume), False, False
    with aim.during("resume" if resume else "start"):
        trial.start()
        ledger.started = True
        first = skelly.restore_checkpoint(state)
        ledger.rows, ledger.resuming = first * ROWS_PER_ITERATION, False
    assert first >= ledger.saves, "a checkpoint that had returned was not restored"
    assert weights.eq(first - 1).all()
    for iteration in range(first, len(SCORES)):
        for n in range(iteration * ROWS_PER_ITERATION, (iteration + 1) * ROWS_PER_ITERATION):
            if n == die_at_row:
                os.kill(os.getpid(), signal.SIGKILL)
            row = {"n": n, "text": text_of(n)}
            if (n + 1) % ROWS_PER_ITERATION == 0:
                row["val_acc"] = SCORES[iteration]
            with aim.during("metric"):
                skelly.metric(row, iteration=iteration)
            ledger.rows = n + 1
        weights.fill_(iteration)
        if background:
            current.target().finish_saves()  # The next save would, but the ledger must know when.
            ledger.saves = iteration
        with aim.during("checkpoint"):
            options = {"monitor": "val_acc", "keep_last": KEEP_LAST, "background": background}
            skelly.save_checkpoint(state, iteration=iteration, **options)
        weights.fill_(-1.0)
        ledger.saves = iteration + (not background)
    with aim.during("exit"):
        try:
            trial.finish()
        except skelly.SkellyError:
            ledger.failed = True
            raise
    ledger.saves = len(SCORES)
    ledger.finished = True


def train_in_background(aim, project, **options):
    run = PendingSave._run

    def marked(*args):
        with aim.during("background save"):
            run(*args)

    PendingSave._run = marked
    train(aim, project, background=True, **options)


def train_on_two_ranks(victim, work, aim, project):
    """This process is the victim. Its peer must notice the kill, and stop with an error."""
    store = project.with_name("store")
    store.unlink(missing_ok=True)
    if os.fork():
        work(aim, project, split=_join(victim, store))
        return
    signal.alarm(60)
    aim.ledger.peer_pid = os.getpid()
    try:
        with contextlib.suppress(skelly.SkellyError):
            work(Aim(aim.ledger), project, split=_join(1 - victim, store))
        aim.ledger.peer_stopped = True
    except BaseException:  # noqa: BLE001 - a fork must never return into its parent's code
        traceback.print_exc()
    os._exit(0)


def _join(rank, store):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import Shard, distribute_tensor

    os.environ |= {"RANK": str(rank), "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    torch.distributed.init_process_group("gloo", store.as_uri(), rank=rank, world_size=2)

    def split(whole):
        sharded = distribute_tensor(whole, init_device_mesh("cpu", (2,)), [Shard(0)])
        return sharded, sharded.to_local()

    return split


def train_while_indexing(aim, project):
    assert background._INDEX_INTERVAL_S > 0
    background._INDEX_INTERVAL_S = 0.005  # Or this short trial would end before the first batch.
    _mark_writes(aim, "writer's index")
    train(aim, project)


def rebuild(aim, project):
    _mark_writes(aim, "reader's rebuild")
    skelly.Project(project).index.refresh(rebuild=True)


def _mark_writes(aim, phase):
    transaction = database.transaction

    @contextlib.contextmanager
    def marked(path, *, write):
        with aim.during(write and phase), transaction(path, write=write) as connection:
            yield connection

    database.transaction = marked


def resume(aim, project):
    train(aim, project, resume="last")


def migrate(aim, project):
    migration.upgrade = aim.during("migration")(migration.upgrade)
    skelly.Project(project).trials()


def die_midway(aim, project):
    train(aim, project, die_at_row=4 * ROWS_PER_ITERATION + 11)


def leave_an_older_database(aim, project):
    train(aim, project)
    (project / "skelly.db").unlink()
    with contextlib.closing(sqlite3.connect(project / "skelly.db")) as connection:
        connection.executescript(
            "CREATE TABLE alembic_version (version_num TEXT);"
            "CREATE TABLE notes AS SELECT 'mine' AS note;"
        )


# What happens first, if anything, and then the work that is killed.
PHASES = {
    "start": (None, train),
    "metric": (None, train),
    "checkpoint": (None, train),
    "background save": (None, train_in_background),
    "writer's index": (None, train_while_indexing),
    "reader's rebuild": (die_midway, rebuild),
    "exit": (None, train),
    "resume": (die_midway, resume),
    "migration": (leave_an_older_database, migrate),
}
# The same for sharded saves, by the phase and the rank that is killed.
SHARDED_PHASES = {
    f"{phase}, rank {victim}": (None, functools.partial(train_on_two_ranks, victim, work))
    for phase, work in (("checkpoint", train), ("background save", train_in_background))
    for victim in (0, 1)
}
