"""An index built live, batch by batch, equals one rebuilt from the finished journals."""

import tempfile
from unittest import mock

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import skelly
from skelly.folder.journal import encode_row
from skelly.index import cursor

JOURNALS = ["metrics.jsonl", "metrics.1.a.jsonl", "metrics.1.b.jsonl"]

values = st.floats() | st.integers(-(2**65), 2**65) | st.booleans() | st.just("text")
writes = st.tuples(
    st.sampled_from(JOURNALS),
    st.integers(0, 6),
    st.dictionaries(st.sampled_from("xy"), values),
    st.sampled_from(["whole", "whole", "then read", "read halfway"]),
)


def contents(project):
    def query(reader):
        statement = "SELECT row, iteration, name, value, logged_at FROM metrics ORDER BY row, name"
        return repr(reader.connection.execute(statement).fetchall())

    return project.metrics(), project.trials(), project.index.read(query)


@settings(max_examples=50)
@given(st.lists(writes, max_size=25), st.integers(1, 400))
def test_a_rebuilt_index_equals_a_live_one(writes, batch_bytes):
    small = mock.patch.multiple(
        cursor, _BATCH_BYTES=batch_bytes, _MIN_CHUNK_BYTES=1, _MAX_STRETCH=1
    )
    clocks, order = dict.fromkeys(JOURNALS, 0), []
    with tempfile.TemporaryDirectory() as folder:
        with small, skelly.trial(folder) as trial:
            project = skelly.Project(folder)
            for number, (journal, second, row, timing) in enumerate(writes):
                clocks[journal] = max(clocks[journal], second)
                order.append((clocks[journal], JOURNALS.index(journal), number))
                line = encode_row(number, float(second), row)
                with open(trial.dir / journal, "ab", buffering=0) as file:
                    file.write(line[:9])
                    if timing == "read halfway":
                        project.index.refresh()
                    file.write(line[9:])
                if timing == "then read":
                    project.index.refresh()
        live = contents(project)
        project.index.refresh(rebuild=True)
        rebuilt = contents(project)
    assert live[0]["iteration"].tolist() == [number for *_, number in sorted(order)]
    pd.testing.assert_frame_equal(live[0], rebuilt[0], check_exact=True)
    pd.testing.assert_frame_equal(live[1], rebuilt[1], check_exact=True)
    assert live[2] == rebuilt[2]
