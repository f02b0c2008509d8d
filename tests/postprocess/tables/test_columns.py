import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from skelly.postprocess.tables.columns import assembled, exact_array, repeated

KINDS = [
    st.floats(),
    st.integers(-9, 9),
    st.sampled_from([2**53, 2**53 + 1, -(2**63), 2**70]),
    st.booleans(),
    st.text(max_size=3),
]
# One or two kinds to a column, or nearly every one would be mixed.
CELLS = st.lists(st.sampled_from(KINDS), min_size=1, max_size=2).flatmap(
    lambda kinds: st.lists(st.one_of(st.none(), *kinds), max_size=8)
)


def described(array):
    series = pd.Series(array)
    return str(series.dtype), [repr(value) for value in series.tolist()]


def as_stored(values):
    types = set(map(type, values))
    is_packed = types == {float} or (types == {int} and 2**70 not in values)
    return np.array(values, None if is_packed else object)


@given(CELLS.filter(lambda cells: set(cells) - {None}), st.integers(1, 3))
def test_a_column_is_the_same_wherever_its_blocks_were_cut(cells, size):
    places = [at for at, cell in enumerate(cells) if cell is not None]
    cuts = [places[at : at + size] for at in range(0, len(places), size)]
    pieces = [(np.array(cut), as_stored([cells[at] for at in cut])) for cut in cuts]
    assert described(assembled(lambda: pieces, len(cells))) == described(exact_array(cells))


@given(CELLS, st.data())
def test_repeating_keeps_the_type_and_the_values(cells, data):
    counts = [data.draw(st.integers(0, 3)) for _ in cells]
    expected = pd.Series(exact_array(cells)).repeat(counts)
    assert described(repeated(cells, counts)) == described(expected)
