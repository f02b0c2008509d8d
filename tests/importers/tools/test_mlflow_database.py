import contextlib
import math
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from skelly.importers.tools.mlflow import database as mlflow_database

START = 1_700_000_000_000
RUN = "a" * 32
OLD_SCHEMA = """
CREATE TABLE experiments (experiment_id INTEGER PRIMARY KEY, name, lifecycle_stage);
CREATE TABLE runs (run_uuid PRIMARY KEY, experiment_id, status, start_time, end_time,
    lifecycle_stage);
CREATE TABLE params (key, value, run_uuid, PRIMARY KEY (key, run_uuid));
CREATE TABLE tags (key, value, run_uuid, PRIMARY KEY (key, run_uuid));
CREATE TABLE metrics (key, value FLOAT, timestamp, run_uuid);
INSERT INTO experiments VALUES (0, 'Default', 'active'), (1, 'vision', 'active'),
    (2, 'scrapped', 'deleted');
"""
UPGRADE = """
ALTER TABLE runs ADD name;
ALTER TABLE metrics ADD step DEFAULT 0;
ALTER TABLE metrics ADD is_nan DEFAULT 0;
CREATE INDEX index_metrics_run_uuid ON metrics (run_uuid);
CREATE INDEX index_params_run_uuid ON params (run_uuid);
CREATE INDEX index_tags_run_uuid ON tags (run_uuid);
"""


class Store:
    def __init__(self, path, schema):
        path.parent.mkdir()
        self.path = path
        self.connection = sqlite3.connect(path, isolation_level=None, timeout=0)
        self.execute = self.connection.execute
        self.execute("PRAGMA synchronous = OFF")
        self.connection.executescript(schema)

    def run(self, name="first", run=RUN, status="FINISHED", experiment=1, stage="active", tags=()):
        self.execute(
            "INSERT INTO runs (run_uuid, experiment_id, status, start_time, end_time, "
            "lifecycle_stage) VALUES (?, ?, ?, ?, ?, ?)",
            [run, experiment, status, START, START + 9_000, stage],
        )
        self.execute("INSERT INTO params VALUES ('lr', '1e-05', ?)", [run])
        for key, value in {"mlflow.runName": name, **dict(tags)}.items():
            self.execute("INSERT INTO tags VALUES (?, ?, ?)", [key, value, run])

    def log(self, key, value, step=0, after_ms=0, is_nan=False):
        point = [key, value, START + after_ms, RUN, step, is_nan]
        self.execute("INSERT INTO metrics VALUES (?, ?, ?, ?, ?, ?)", point)


@pytest.fixture
def store():
    store = Store(Path("what? #1 100%/runs.sqlite3"), OLD_SCHEMA + UPGRADE)
    store.run()
    with contextlib.closing(store.connection):
        yield store


def test_a_steps_values_share_a_row_until_a_name_repeats_or_logging_pauses(
    store, imported, trials_of, rows_of, monkeypatch
):
    monkeypatch.setattr(mlflow_database, "_POINTS_PER_QUERY", 3)
    for point in [("z", 1), ("a", 2, 0, 5), ("z", 3, 0, 9), ("z", 4, 7, 9), ("late", 5, 7, 5_000)]:
        store.log(*point)
    store.log("z", 6, step=2, after_ms=5_000)
    assert rows_of(trials_of(imported(store.path))["first"]) == [
        (0, START / 1000, {"z": 1, "a": 2}),
        (0, (START + 9) / 1000, {"z": 3}),
        (7, (START + 9) / 1000, {"z": 4}),
        (7, START / 1000 + 5, {"late": 5}),
        (2, START / 1000 + 5, {"z": 6}),
    ]


def test_values_that_sql_cannot_hold_come_back(store, imported, trials_of, rows_of):
    store.log("nan", 0, is_nan=True)
    store.log("up", sys.float_info.max)
    store.log("down", -sys.float_info.max)
    [(_, _, values)] = rows_of(trials_of(imported(store.path))["first"])
    assert math.isnan(values.pop("nan"))
    assert values == {"up": math.inf, "down": -math.inf}


def test_statuses_tags_parents_and_deleted_runs(store, imported, trials_of):
    tags = {"mlflow.parentRunId": RUN, "mlflow.user": "me", "team": "blue", "best": None}
    store.run("child", "b" * 32, "KILLED", tags={**tags, "essay": "word " * 100})
    store.run("crashed", "c" * 32, "FAILED", experiment=0)
    store.run("abandoned", "d" * 32, "RUNNING")
    store.run("regretted", "e" * 32, stage="deleted")
    store.run("scrapped too", "f" * 32, experiment=2)
    done = imported(store.path)
    trials = trials_of(done)
    assert {name: (trial.status, trial.tags) for name, trial in trials.items()} == {
        "first": ("completed", ["vision"]),
        "child": ("interrupted", ["vision", "best", "team=blue", "parent=first"]),
        "crashed": ("failed", []),
        "abandoned": ("dead", ["vision"]),
    }
    assert trials["first"].params == {"lr": 1e-5}
    assert trials["first"].duration_s == pytest.approx(9)
    assert all(text in done.out for text in ("regretted", "scrapped too", "deleted", "tags over"))


def test_a_secret_among_the_tags_is_masked(store, imported, trials_of):
    store.run("leaky", "b" * 32, tags={"db_password": "hunter2hunter2"})
    assert trials_of(imported(store.path))["leaky"].tags == ["vision", "db_password=***"]


def test_artifacts_beside_the_database_are_counted_and_not_imported(
    store, imported, trials_of, write, contents
):
    folder = write(store.path.parent, {f"mlruns/1/{RUN}/artifacts/log.csv": "epoch,loss\n0,1.5\n"})
    before = contents(folder)
    done = imported(folder)
    assert list(trials_of(done)) == ["first"]
    assert "artifacts (1)" in done.out
    assert contents(folder) == before
    alone = imported(folder / "mlruns")
    assert "mlflow.db" in alone.out + alone.err


def test_a_store_from_before_steps_names_and_indexes(imported, trials_of, rows_of, contents):
    store = Store(Path("old/mlflow.db"), OLD_SCHEMA)
    with contextlib.closing(store.connection):
        store.run()
        store.execute("INSERT INTO metrics VALUES ('loss', 0.5, ?, ?)", [START, RUN])
    before = contents("old")
    assert rows_of(trials_of(imported("old"))["first"]) == [(0, START / 1000, {"loss": 0.5})]
    assert contents("old") == before


@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
def test_a_live_store_is_followed_and_untouched(
    mode, store, imported, trials_of, rows_of, contents
):
    store.execute(f"PRAGMA journal_mode = {mode}")
    store.execute("UPDATE runs SET status = 'RUNNING'")
    store.log("loss", 0.5)
    before = contents(store.path.parent)
    first = trials_of(imported(store.path.parent))["first"]
    assert contents(store.path.parent) == before
    store.log("acc", 0.1)
    store.log("loss", 0.25, step=1)
    store.execute("UPDATE runs SET status = 'FINISHED'")
    for _ in range(2):
        grown = trials_of(imported(store.path.parent))["first"]
        assert (grown.id, grown.status) == (first.id, "completed")
        assert [row[2] for row in rows_of(grown)] == [{"loss": 0.5, "acc": 0.1}, {"loss": 0.25}]


def test_a_killed_writers_journal_is_rolled_back_elsewhere(
    store, imported, trials_of, rows_of, contents
):
    store.log("loss", 0.5)
    store.execute("PRAGMA cache_size = 1")
    store.execute("BEGIN")
    for step in range(2_000):
        store.log("never committed", 1.0, step)
    shutil.copytree(store.path.parent, "killed")
    before = contents("killed")
    assert Path("killed/runs.sqlite3-journal") in before
    assert [row[2] for row in rows_of(trials_of(imported("killed"))["first"])] == [{"loss": 0.5}]
    assert contents("killed") == before


@pytest.mark.system
@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
def test_a_store_on_a_read_only_disk(mode, store, private_mounts):
    store.execute(f"PRAGMA journal_mode = {mode}")
    store.log("loss", 0.5)
    store.connection.close()
    mount = 'mount --bind -o ro "$0" "$0" && ! touch "$0/x" && exec "$@" "$0"'
    importing = [sys.executable, "-m", "skelly", "import", "--project", "proj"]
    command = [*private_mounts, "sh", "-c", mount, store.path.parent, *importing]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert "1 new trial, 1 row" in done.stdout


@pytest.mark.parametrize("size", [0, 10, 17, 4096, -4096, -100])
def test_a_truncated_store_is_named(size, store, imported):
    store.log("loss", 0.5)
    data = store.path.read_bytes()
    Path("mlflow.db").write_bytes(data[:size])
    done = imported("mlflow.db")
    assert done.code == 1
    assert "mlflow.db as an MLflow store" in " ".join((done.out + done.err).split())
    assert not os.path.exists("proj")


def test_another_programs_database_fails_only_when_asked_for(store, imported, trials_of):
    other = store.path.with_name("optuna.db")
    with contextlib.closing(sqlite3.connect(other)) as connection:
        connection.execute("CREATE TABLE studies (name)")
    assert list(trials_of(imported(other.parent))) == ["first"]
    done = imported(other)
    assert done.code == 1
    assert "not MLflow's" in done.out + done.err
