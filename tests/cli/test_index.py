import contextlib
import os
import sqlite3
import sys
from pathlib import Path

from skelly.cli import progress


def sql(statement):
    with contextlib.closing(sqlite3.connect("proj/skelly.db")) as database, database:
        return database.execute(statement).fetchall()


def test_replaces_a_damaged_database(command, record):
    record([0.25, 0.5])
    Path("proj/skelly.db").write_bytes(b"not a database" * 100)
    assert command("index").out == "proj/skelly.db is up to date: 1 trial, 2 rows.\n"
    assert sql("SELECT value FROM metrics WHERE name = 'val_acc'") == [(0.25,), (0.5,)]


def test_rebuild_trusts_only_the_directories(command, record):
    record([0.5], name="true")
    command("index")
    sql("UPDATE trials SET name = 'edited'")
    command("index", "--rebuild")
    assert sql("SELECT name FROM trials") == [("true",)]


def test_leaves_a_folder_that_is_no_project_alone(command):
    os.mkdir("photos")
    assert command("index", "photos").code == 1
    assert os.listdir("photos") == []


def test_long_work_shows_a_bar_on_a_terminal_only(command, record, monkeypatch):
    from skelly.index import index

    record([0.5])
    record([0.6])
    ingest_some = index.Index._ingest_some
    monkeypatch.setattr(
        index.Index, "_ingest_some", lambda self, db, stale: ingest_some(self, db, [stale[0]])
    )
    monkeypatch.setattr(progress, "_QUIET_S", -1)
    assert command("index", "--rebuild").err == ""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Indexing trials" in command("index", "--rebuild").err
