"""The work that gets killed. Every value follows from its position, so it can be checked."""

import contextlib
import os
import signal
import sqlite3

import torch

import skelly
from skelly.index import database, migration
from skelly.tracking import background

SCORES = [0.2, 0.5, 0.4, 0.7, 0.1, 0.3, 0.6]
ROWS_PER_ITERATION = 40
KEEP_LAST = 2
WEIGHTS = 50_000


def text_of(n):
    """Some rows span many pages, so that a kill can tear their write."""
    return chr(97 + n % 26) * (100_000 if n % ROWS_PER_ITERATION == 7 else 3)


def train(aim, project, *, resume=None, die_at_row=None):
    ledger = aim.ledger
    model = torch.nn.Module()
    model.register_buffer("weights", torch.full([WEIGHTS], -1.0))
    state = {"model": model}
    trial = skelly.trial(project, params={"lr": 0.1}, resume=resume)
    ledger.resuming, ledger.finished = bool(resume), False
    with aim.during("resume" if resume else "start"):
        trial.start()
        ledger.started = True
        first = skelly.restore_checkpoint(state)
        ledger.rows, ledger.resuming = first * ROWS_PER_ITERATION, False
    assert first >= ledger.saves, "a checkpoint that had returned was not restored"
    assert model.weights.eq(first - 1).all()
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
        model.weights.fill_(iteration)
        with aim.during("checkpoint"):
            skelly.save_checkpoint(
                state, iteration=iteration, monitor="val_acc", keep_last=KEEP_LAST
            )
        ledger.saves = iteration + 1
    with aim.during("exit"):
        trial.finish()
    ledger.finished = True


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
    "writer's index": (None, train_while_indexing),
    "reader's rebuild": (die_midway, rebuild),
    "exit": (None, train),
    "resume": (die_midway, resume),
    "migration": (leave_an_older_database, migrate),
}
