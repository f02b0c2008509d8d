import csv
import io
import math
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import skelly

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


def is_free(project="proj"):
    connection = sqlite3.connect(f"{project}/skelly.db", timeout=0)
    try:
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError:
        return False
    finally:
        connection.close()
    return True


def test_a_table_has_every_digit_and_inert_text(command, record):
    record([0.1 + 0.2, math.nan], name="\x1b[2J损")
    query = (
        "SELECT t.name, value FROM metrics m JOIN trials t USING (trial_id) WHERE m.name LIKE 'v%'"
    )
    assert command("sql", "proj", query).lines == [
        "name                     value",
        "─" * 30,
        "\\x1b[2J损  0.30000000000000004",
        "\\x1b[2J损                 NULL",
    ]


def test_json_and_csv(command, record):
    record([0.5])
    query = "SELECT 1e999 a, NULL a, x'00ff' \"a:1\", '=1' \"@b\", -1.5 c, 9007199254740993 d;"
    assert command("sql", query, "--format", "json").json() == [
        {"a": {"$float": "inf"}, "a:2": None, "a:1": "00ff", "@b": "=1", "c": -1.5, "d": 2**53 + 1}
    ]
    assert list(csv.reader(command("sql", query, "--format", "csv").lines)) == [
        ["a", "a", "a:1", "'@b", "c", "d"],
        ["inf", "", "00ff", "'=1", "-1.5", "9007199254740993"],
    ]
    assert command("sql", "SELECT 1 WHERE 0", "--format", "json").json() == []
    many = command("sql", f"{ENDLESS} SELECT i FROM n LIMIT 10001", "--format", "json").json()
    assert many == [{"i": i} for i in range(1, 10002)]


@pytest.mark.parametrize("shared", ["0", "1"])
def test_it_sees_a_trial_that_was_copied_in(command, record, monkeypatch, shared):
    record([0.5])
    other = record([0.7], project="other", tags=["x"])
    shutil.copytree(other.dir, f"proj/trials/{other.id}")
    monkeypatch.setenv("SKELLY_SHARED_FS", shared)
    query = "SELECT trial_id FROM trials, json_each(tags) WHERE value = 'x'"
    assert command("sql", query, "--format", "json").json() == [{"trial_id": other.id}]


def test_an_empty_project_has_the_tables(command):
    Path("proj").mkdir()
    assert "logged_at" in command("sql", "PRAGMA table_info(metrics)").out
    assert os.listdir("proj") == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_query_on_standard_input(command, record, monkeypatch, encoding):
    record([0.5])
    query = f"-- {'long ' * 100}\r\nSELECT 'é' AS e;\r\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(query.encode(encoding))))
    assert command("sql", "-", "--format", "json").json() == [{"e": "é"}]


@pytest.mark.parametrize(
    ("data", "problem"), [("SELECT 'é'".encode("cp1252"), "UTF-8"), (b"", "asks for nothing")]
)
def test_standard_input_that_is_no_query(command, record, monkeypatch, data, problem):
    record([0.5])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    result = command("sql", "-")
    assert result.code and problem in result.err


WRITES = [
    "DELETE FROM trials",
    "DELETE FROM metrics",
    "INSERT INTO params VALUES ('a', 'b', 1) RETURNING name",
    "WITH x AS (SELECT 1) UPDATE trials SET name = 'a'",
    "UPDATE sqlite_master SET name = 'a'",
    "DROP TABLE params",
    "CREATE TEMP TABLE mine (a)",
    "ATTACH 'new.db' AS new",
    "VACUUM INTO 'new.db'",
    "PRAGMA query_only = OFF",
    "PRAGMA user_version = 3",
    "COMMIT",
]
MISTAKES = {
    "SELECT * FROM trails": "Did you mean 'trials'",
    "SELECT t.stats FROM trials t": "Did you mean 'status'",
    "SELECT lr FROM trials": "FROM params WHERE name = 'lr'",
    "SELECT val_acc FROM metrics": "FROM metrics WHERE name = 'val_acc'",
    "SELECT nope(1)": "no such function: nope",
    "SELECT json('{')": "malformed JSON",
    "SELEKT 1": "metrics(trial_id, row, iteration, name, value, logged_at)",
    "SELECT ?": "bindings",
    "SELECT '\udcff'": "The query failed",
    "SELECT 1; DROP TABLE params": "one at a time",
    "/* nothing */": "asks for nothing",
}


@pytest.mark.parametrize("shared", ["0", "1"])
def test_a_write_or_a_mistake_is_explained_and_changes_nothing(
    command, record, monkeypatch, shared
):
    record([0.5], {"lr": 0.1})
    monkeypatch.setenv("SKELLY_SHARED_FS", shared)
    command("ls")

    def files():
        folders = Path(), Path(os.environ["SKELLY_CACHE_DIR"])
        found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
        # Any read may note a listing, once the filesystem's clock has ticked.
        kept = (path for path in found if not path.name.endswith("-listings.json"))
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in kept}

    before = files()
    for query, message in (dict.fromkeys(WRITES, "may only read") | MISTAKES).items():
        result = command("sql", query)
        assert (result.code, result.out) == (1, ""), query
        assert message in result.err, query
        assert "damaged" not in result.err
    assert files() == before


def test_damage_that_only_the_query_meets_is_worked_around(command, record, sql):
    record([0.5])
    command("index")
    ((page,),) = sql("SELECT rootpage FROM sqlite_master WHERE name = '_values'")
    ((size,),) = sql("PRAGMA page_size")
    with open("proj/skelly.db", "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    result = command("sql", "SELECT value FROM metrics WHERE name = 'val_acc'", "--format", "json")
    assert result.json() == [{"value": 0.5}]
    assert "damaged" in result.err


def test_ctrl_c_stops_a_long_query(record, eventually):
    record([0.5])
    skelly.Project().trials()
    words = [sys.executable, "-m", "skelly", "sql", f"{ENDLESS} SELECT count(*) FROM n"]
    with subprocess.Popen(
        words,
        stderr=subprocess.PIPE,
        # A suite that a shell runs in the background inherits an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            eventually(lambda: not is_free())
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
        assert process.stderr.read() == b"skelly: interrupted\n"


def test_the_database_is_free_while_a_pager_waits(record):
    record([0.5])
    words = [sys.executable, "-m", "skelly", "sql", f"{ENDLESS} SELECT i FROM n LIMIT 50000"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"i"
        assert is_free()
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (141, b"")
