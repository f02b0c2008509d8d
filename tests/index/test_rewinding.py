"""A resume takes back abandoned rows without indexing the others again."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skelly
from skelly.index import cursor, rewinding
from skelly.index.index import Index
from skelly.index.queries import Reader
from skelly.index.series import Summary

values = st.floats() | st.integers(-(2**65), 2**65) | st.booleans() | st.just("text")
rows = st.lists(st.dictionaries(st.sampled_from("xyz"), values), max_size=15)


def contents(project):
    """Everything indexed, however it happens to be cut into blocks."""
    with closing(sqlite3.connect(Path(project, "skelly.db"))) as db:
        found = [db.execute("SELECT * FROM metrics ORDER BY row, name").fetchall()]
        found += db.execute("SELECT row, iteration FROM _rows ORDER BY row")
        for (text,) in db.execute("SELECT summary FROM _series ORDER BY id"):
            (summary,) = Summary.from_json(text)
            blocks = Reader(db).blocks(summary.id)
            found += [pair for b in blocks for pair in zip(b.rows(), b.values(), strict=True)]
            found += [item for item in vars(summary).items() if not item[0].startswith("tail")]
    return repr(found)


def save(trial, iteration):
    (trial.dir / "weights").write_text("weights")
    skelly.save_checkpoint("weights", iteration=iteration)


def often_marked(batch_bytes):
    batches = mock.patch.multiple(
        cursor, _BATCH_BYTES=batch_bytes, _MIN_CHUNK_BYTES=1, _MAX_STRETCH=1
    )
    return batches, mock.patch.multiple(rewinding, _BYTES_PER_MARK=100, _BYTES_PER_NAME=0)


@settings(max_examples=20)
@given(rows, rows, rows, st.integers(1, 300))
def test_a_rewound_index_equals_a_rebuilt_one(kept, abandoned, later, batch_bytes):
    batches, marks = often_marked(batch_bytes)
    with tempfile.TemporaryDirectory() as project, batches, marks:
        with skelly.trial(project) as trial:
            for row in kept:
                skelly.metric(row)
            save(trial, len(kept) - 1)
            for row in abandoned:
                skelly.metric(row)
        with skelly.trial(project, resume=trial.id):
            skelly.restore_checkpoint(lambda path: None)
            for row in later:
                skelly.metric(row)
        rewound = contents(project)
        Index(Path(project)).refresh(rebuild=True)
        assert rewound == contents(project)


@pytest.mark.parametrize("names", [1, 300])
def test_only_rows_near_the_checkpoint_are_read_again(names, sql):
    batches, marks = often_marked(200 + 40 * names)
    with batches, marks:
        with skelly.trial("proj") as trial:
            for iteration in range(100):
                skelly.metric({f"x{number}": 1.0 for number in range(names)})
                if iteration == 90:
                    save(trial, iteration)
        with (
            mock.patch.object(cursor, "parse_lines", wraps=cursor.parse_lines) as parse,
            skelly.trial("proj", resume=trial.id),
        ):
            skelly.restore_checkpoint(lambda path: None)
    assert sum(len(call.args[0]) for call in parse.call_args_list) < 30
    assert sql("SELECT count(*), max(iteration) FROM metrics") == [(91 * names, 90)]


def test_an_edited_journal_is_read_from_its_start(sql):
    batches, marks = often_marked(200)
    with batches, marks:
        with skelly.trial("proj") as trial:
            for _ in range(20):
                skelly.metric(x=1)
        journal = trial.dir / "metrics.jsonl"
        journal.write_bytes(journal.read_bytes().replace(b'"x":1', b'"x":7', 1))
        Index(trial.project_dir).refresh()
    assert sql("SELECT sum(value) FROM metrics") == [(26,)]
