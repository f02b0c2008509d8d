import random

import pytest

import skelly
from skelly.index import cursor


@pytest.mark.parametrize("order", ["ascending", "shuffled", "few", "small"])
def test_the_rows_and_values_of_an_iteration(order, monkeypatch):
    monkeypatch.setattr(cursor, "_BATCH_BYTES", 2**14)
    rng = random.Random(0)
    # Packed side by side, these contain each other's bytes.
    choices = [0, 1, 256, 257, 2**16, 2**56, -1, -256]
    logged = choices[:4] if order == "small" else choices
    iterations = rng.choices(logged, k=100 if order == "few" else 1500)
    iterations = sorted(iterations) if order == "ascending" else iterations
    with skelly.trial("proj") as trial:
        for row, iteration in enumerate(iterations):
            skelly.metric({"x": row} if row % 3 else {"y": 0}, iteration=iteration)

    def check(reader):
        series = reader.series_ids(trial.id)["x"]
        for wanted in [*choices, 7]:
            rows = [row for row, iteration in enumerate(iterations) if iteration == wanted]
            assert list(reader.rows_at(trial.id, wanted)) == rows
            assert list(reader.values_in(series, rows).items()) == [(r, r) for r in rows if r % 3]

    skelly.Project().index.read(check)
