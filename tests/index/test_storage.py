"""Whatever is logged, and wherever batches end, records, blocks and summaries give it back."""

import math
import random

import pytest

import skelly
from skelly.folder.journal import encode_row
from skelly.index import batch, cursor, database, records, series
from skelly.index.arrays import read_curve, rows_of_any

NAMES = [f"m{number}" for number in range(20)]
AWKWARD = [math.nan, math.inf, -math.inf, -0.0, 5e-324, 1.0, 0, 2**63 - 1, -(2**63), 2**63]
AWKWARD += [True, False, "", "007", "nul\0", "损失"]


def random_rows(rng):
    """Loops log a few lists of names, in spells, and now and then something else."""
    kinds = [rng.random, lambda: rng.randrange(-9, 9), lambda: rng.choice(AWKWARD)]
    kinds.append(
        lambda: rng.choice([1, -1]) * 2 ** rng.choice([0, 15, 15, 31]) + rng.randint(-1, 0)
    )
    draw = {name: rng.choice(kinds) for name in NAMES}
    lists = [rng.sample(NAMES, rng.choice([0, 1, 2, 8, 9, 20])) for _ in range(3)]
    for _ in range(12):
        names = rng.choice([*lists, rng.sample(NAMES, 3)])
        for _ in range(rng.choice([1, 1, 2, 9])):
            yield {name: (draw[name] if rng.random() < 0.98 else kinds[2])() for name in names}


def in_sql(value):
    if type(value) is int and value >= 2**63:
        return str(value)
    return None if value != value else int(value) if type(value) is bool else value


def check_series(reader, trial_id, name, logged):
    key, rows = reader.series_id(trial_id, name), list(logged)
    assert repr(list(reader.numbered(key))) == repr(list(logged.items()))
    assert reader.length(key) == len(rows)
    assert rows_of_any(reader, [key]).tolist() == rows
    assert read_curve(reader, trial_id, name)[0].tolist() == [10 * row for row in rows]
    assert reader.iterations_from_end(name) == {trial_id: 10 * rows[-1]}
    middle = rows[len(rows) // 2]
    assert repr(reader.value_by(key, 10 * middle + 9)) == repr((10 * middle, logged[middle]))

    numbers = {row: v for row, v in logged.items() if type(v) is not str and v == v}
    summary = reader.summaries(name)[trial_id]
    assert summary.numbers == len(numbers)
    for extreme, pick in ((summary.low, min), (summary.high, max)):
        row = pick(numbers, key=numbers.get, default=None)
        assert extreme == (None if row is None else (numbers[row], row, 10 * row))


@pytest.mark.parametrize("seed", range(25))
def test_the_index_equals_a_plain_list_of_rows(seed, logged, sql, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(series, "_FULL_BLOCK", rng.choice([1, 6, 256]))
    monkeypatch.setattr(database, "_MOST_VARIABLES", rng.choice([11, 999]))
    monkeypatch.setattr(batch, "_WIDE", rng.choice([2, 32]))
    monkeypatch.setattr(cursor, "_PIECE_LINES", rng.choice([3, 256]))
    monkeypatch.setattr(records, "_ROWS_PER_PART", rng.choice([3, 2_000]))
    monkeypatch.setattr(series, "_FEW_OBJECTS", rng.choice([0, 4_096]))
    monkeypatch.setattr(batch, "_PLACES_PER_NAME", rng.choice([0, 1, 4]))
    trial, project, rows = logged("x", []), skelly.Project("proj"), list(random_rows(rng))
    chance = rng.choice([0, 0.1, 0.4])
    with open(trial.dir / "metrics.jsonl", "ab", buffering=0) as journal:
        for number, row in enumerate(rows):
            journal.write(encode_row(10 * number, number + 0.5, row))
            if rng.random() < chance:
                project.index.refresh()
    names = list(dict.fromkeys(name for row in rows for name in row))

    def check(reader):
        assert list(reader.trial_summaries(trial.id)) == names != []
        for name in names:
            logged = {number: row[name] for number, row in enumerate(rows) if name in row}
            check_series(reader, trial.id, name, logged)

    project.index.read(check)
    expected = [
        (trial.id, number, 10 * number, name, in_sql(row[name]), number + 0.5)
        for number, row in enumerate(rows)
        for name in sorted(row)
    ]
    assert repr(sql("SELECT * FROM metrics ORDER BY row, name")) == repr(expected)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM metrics WHERE name = 'm7'",
        "SELECT * FROM metrics WHERE trial_id = 'x'",
        "SELECT * FROM metrics a JOIN metrics b USING (trial_id, row) "
        "WHERE a.name = 'm1' AND b.name = 'm9'",
    ],
)
def test_usual_queries_scan_no_table(query, logged, sql):
    logged("x", [1])
    plan = [step for *_, step in sql(f"EXPLAIN QUERY PLAN {query}")]
    assert plan
    assert all(step.startswith("SEARCH") for step in plan), plan
    assert any("series=? AND row=?" in step for step in plan) == ("JOIN" in query)
