import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skelly.postprocess.curves import Curve
from skelly.postprocess.plots import Chart
from skelly.report.terminal.plot import chart_lines
from skelly.report.terminal.screen import Screen


def draw(*series, log=False):
    screen = Screen()
    screen.width, screen.unicode = 60, True
    curves = [Curve(np.arange(len(y), dtype=float), np.array(y, float)) for y in series]
    lines = chart_lines(screen, Chart("loss", curves), 13, "iteration", log)
    return ["".join(segment.text for segment in line) for line in lines]


def inside(lines):
    start = lines[-2].index("└") + 1
    return [line[start:] for line in lines[1:-2]]


def test_one_spike_in_100_000_points_reaches_the_top():
    values = np.zeros(100_000)
    values[77_777] = 1
    lines = draw(values)
    top, width = inside(lines)[0], len(lines[-2].partition("└")[2])
    assert len(top.strip()) == 1
    assert len(top) == pytest.approx(0.78 * width, abs=1)


def test_nan_breaks_the_line():
    assert " " * 20 in "".join(inside(draw([1, 1, np.nan, 1, 1]))).strip()
    assert " " not in "".join(inside(draw([1, 1, 1, 1, 1]))).strip()


def test_identical_curves_can_be_told_apart_without_colour():
    assert {"1", "2", "3"} <= set("".join(inside(draw(*[range(20)] * 3))))


def test_a_single_point_is_drawn_beside_its_value():
    (row,) = (line for line in draw([0.25]) if "┤" in line)
    assert row.split() == ["0.25", "┤", "1"]


def test_a_log_axis_makes_decay_straight():
    labels = {
        float(line.split()[0]): row
        for row, line in enumerate(draw([1000, 100, 10, 1], log=True))
        if "┤" in line
    }
    assert labels == {1000: 1, 100: 4, 10: 7, 1: 10}


@settings(max_examples=60)
@given(st.lists(st.floats(-1e150, 1e150) | st.just(np.nan), max_size=6), st.booleans())
def test_any_values_fit_the_screen(values, log):
    lines = draw(values, log=log)
    assert len(lines) == 13 or lines[1].strip() == "No values to draw."
    assert max(map(len, lines)) <= 60
