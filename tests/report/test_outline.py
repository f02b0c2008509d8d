import math
from array import array

from hypothesis import given
from hypothesis import strategies as st

from skelly.postprocess.findings import outline
from skelly.report.terminal.table import sparkline


def drawn(batches, width, unicode=True):
    return sparkline(outline(batches, width), unicode)


def test_spans_the_whole_height():
    assert drawn([range(8)], 8) == "▁▂▃▄▅▆▇█"
    assert drawn([range(800, 0, -1)], 8) == "█▇▆▅▄▃▂▁"
    assert drawn([range(5)], 8, unicode=False) == "_.-~^"


def test_a_constant_is_flat_despite_rounding():
    assert drawn([[0.1] * 37], 10) == "▄" * 10


def test_marks_what_is_not_finite_and_skips_text():
    assert drawn([[0, math.nan, "skipped", 1, math.inf, 10**400]], 8) == "▁!█!!"


def test_joins_batches_of_any_type_and_survives_the_largest_floats():
    assert drawn([array("q", [0, 1, 2]), [3, "text"], array("d", [4, 5, 6, 7])], 8) == "▁▂▃▄▅▆▇█"
    assert drawn([array("d", [-1.7e308] * 3 + [1.7e308] * 3)], 2) == "▁█"


@given(st.lists(st.floats() | st.integers()), st.integers(1, 12))
def test_draws_any_numbers(values, width):
    assert len(drawn([values], width)) == min(width, len(values))
