"""The stored form of media."""

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skelly.base.values import value_key
from skelly.folder import media
from skelly.folder.kinds import Kind, copy_order, kind_of
from skelly.folder.trial_dir import TrialDir

FINITE = st.floats(-1e300, 1e300)
CELLS = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**80), 2**80) | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


@pytest.fixture
def trial(tmp_path):
    return TrialDir(tmp_path)


def test_a_file_is_named_by_its_content_and_copied_before_the_journals(trial):
    name = media.store(trial, b"abc", ".PNG")
    assert name == "ba7816bf8f01cfea414140de5dae2223.png" == media.store(trial, b"abc", ".png")
    assert [path.name for path in trial.media.iterdir()] == [name]
    assert kind_of(f"media/{name}") is Kind.MEDIA
    assert kind_of("media/mine.png") is Kind.OTHER
    assert copy_order(f"media/{name}") < copy_order("metrics.jsonl")


def test_a_file_that_a_power_cut_emptied_is_written_again(trial):
    path = trial.media / media.store(trial, b"abc", ".png")
    path.write_bytes(b"")
    assert not media.is_intact(path)
    media.store(trial, b"abc", ".png")
    assert media.is_intact(path)


def test_a_table_reads_back_exactly(trial):
    @settings(max_examples=40)
    @given(st.lists(st.tuples(CELLS, CELLS), max_size=3))
    def check(rows):
        file = media.store(trial, media.table_bytes(["a", "b"], rows), media.TABLE_SUFFIX)
        item = media.Item(kind="table", file=file, columns=["a", "b"], rows=len(rows))
        assert media.is_item(item)
        found = [list(row.values()) for row in media.read_table(trial, item)]
        assert value_key(found) == value_key(list(map(list, rows)))

    check()


@settings(max_examples=60)
@given(FINITE, FINITE, st.integers(1, 70))
def test_a_histograms_edges_read_back_to_the_bit(one, other, bins):
    edges = np.linspace(*sorted((one, other)), bins + 1).tolist()
    item = orjson.loads(orjson.dumps(media.histogram([1] * bins, edges)))
    assert media.is_item(item)
    assert media.edges_of(item) == edges


def test_only_equal_bins_are_stored_by_their_ends():
    assert media.histogram([1] * 64, np.linspace(-0.3, 0.7, 65))["edges"] == [-0.3, 0.7]
    assert media.edges_of(media.histogram([1, 1], [0, 1, 10])) == [0, 1, 10]
