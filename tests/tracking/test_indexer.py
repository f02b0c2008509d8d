"""When the thread beside a trial indexes, and how often that gives up the GIL."""

import sqlite3
import types

import pytest

import skelly
from skelly.folder.journal import encode_row
from skelly.folder.trial_dir import TrialDir
from skelly.index.ingest import ingest
from skelly.tracking import background

WIDE = {f"layer{number}/norm": number / 7 for number in range(2_000)}


def append(trial, rows):
    with open(trial.dir / "metrics.jsonl", "ab") as journal:
        journal.writelines(encode_row(0, 1.0, row) for row in rows)


@pytest.mark.parametrize(
    ("rows", "takes_s", "expected"),
    [
        ([{"x": 1.0}], 0.01, [0, 0, 3, 3]),
        ([WIDE] * 50, 0.1, [50, 50, 150, 150]),
        ([WIDE] * 50, 0.4, [50, 100, 150, 200]),
    ],
)
def test_a_batch_starts_early_if_it_will_take_long(
    rows, takes_s, expected, logged, sql, monkeypatch
):
    trial, seen = logged("x", []), []
    clock = types.SimpleNamespace(monotonic=lambda: 0.0, sleep=lambda _: None)
    monkeypatch.setattr(background, "time", clock)
    indexer = background.Indexer(TrialDir(trial.dir))
    for now in (0.41, 0.82, 1.23, 1.64):
        append(trial, rows)
        clock.monotonic = iter([now, now + takes_s]).__next__
        indexer._keep_up()
        seen += sql("SELECT row_count FROM trials")[0]
    assert seen == expected


def test_a_second_of_wide_rows_takes_one_batch_of_few_statements(logged):
    trial, statements = logged("x", []), []
    append(trial, [WIDE] * 100)
    connection = sqlite3.connect("proj/skelly.db")
    connection.set_trace_callback(lambda statement: statements.append(statement[:30]))
    assert not ingest(connection, TrialDir(trial.dir))
    connection.commit()
    connection.close()
    assert len(statements) < 60
    assert skelly.Project("proj").metrics("layer7/norm")["layer7/norm"].tolist() == [1.0] * 100
