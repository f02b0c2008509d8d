import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skelly.base.text import duration_text
from skelly.report.wording import distinct_texts, path_text, score_texts, value_text


def test_text_cannot_pass_for_another_type():
    values = [math.nan, "NaN", -math.inf, 7, "007", True, "True", "", "vgg", [1, "a"], 1e-5]
    expected = "NaN 'NaN' -inf 7 '007' True 'True' '' vgg [1, \"a\"] 1e-05"
    assert " ".join(map(value_text, values)) == expected


def test_scores_line_up():
    assert score_texts([0.972222, 0.9, math.inf]) == ["0.9722", "0.9000", "inf"]
    assert score_texts([0.5, 1e-9]) == ["0.5", "1e-09"]
    assert score_texts([12345.678, 2**60]) == ["12345.7", str(2**60)]


@given(st.lists(st.floats(allow_nan=False), unique=True))
def test_different_numbers_look_different(values):
    assert len(set(distinct_texts(values))) == len(values)
    assert len(set(score_texts(values))) == len(values)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.04, "0.0s"), (59.97, "1m00s"), (3599.8, "1h00m"), (200_000, "2d07h"), (None, "")],
)
def test_durations(seconds, text):
    assert duration_text(seconds) == text


def test_a_path_is_relative_only_when_that_is_shorter(tmp_path):
    assert path_text(tmp_path / "a" / "b") == "a/b"
    assert path_text(tmp_path.parents[-1] / "a") == "/a"
