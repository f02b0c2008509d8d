import io
import json
import sqlite3

import pyarrow.parquet
from hypothesis import given
from hypothesis import strategies as st

import skelly
from skelly.base.values import decode, same
from skelly.exporters.formats import write_table
from skelly.exporters.tables import ExportTable, rows_table


def test_the_database_is_free_while_the_output_waits():
    with skelly.trial("proj"):
        skelly.metric(loss=0.5)

    class Output(io.BytesIO):
        def write(self, data):
            other = sqlite3.connect("proj/skelly.db", timeout=0)
            other.execute("BEGIN EXCLUSIVE")
            other.close()
            return super().write(data)

    table = rows_table(skelly.Project().index, None, ())
    assert write_table(table, "csv", Output(), lambda *_: None) == 1


LEAVES = st.one_of(
    st.booleans(), st.integers(-(2**70), 2**70), st.floats(), st.sampled_from(["", "a", 1, 0.5])
)
PARAMS = st.one_of(LEAVES, st.lists(LEAVES | st.lists(LEAVES, max_size=2), max_size=2))


@given(st.lists(st.none() | PARAMS, max_size=4))
def test_parquet_takes_any_mix_of_values(values):
    times = ["2025-01-01T00:00:00.000001+00:00"] * len(values)
    batch = {"trial_id": ["t"] * len(values), "at": times, "value": values}
    halves = [{name: v[part] for name, v in batch.items()} for part in (slice(2), slice(2, None))]
    table = ExportTable(list(batch), "at", 1, 0, lambda: ((0, half) for half in halves), None)
    output = io.BytesIO()
    assert write_table(table, "parquet", output, lambda *_: None) == len(values)
    read = pyarrow.parquet.read_table(output)["value"].to_pylist()
    for value, found in zip(values, read, strict=True):
        if isinstance(found, str) and not isinstance(value, str):
            is_list = isinstance(value, list)
            assert same(decode(json.loads(found)), value) if is_list else found == str(value)
        else:
            assert same(found, value)
