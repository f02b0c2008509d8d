import pytest
from hypothesis import given
from hypothesis import strategies as st

from skelly.importers.literals import parameter_from_text

plain = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)


@given(plain | st.lists(plain, max_size=4))
def test_what_python_printed_comes_back(value):
    assert repr(parameter_from_text(str(value))) == repr(value)


@given(st.text() | st.text("019-+.e_[], ", max_size=6))
def test_any_text_stays_as_it_is_or_becomes_the_value_that_it_spells(text):
    value = parameter_from_text(text)
    if isinstance(value, float):
        assert repr(value) == repr(float(text))
    elif isinstance(value, str):
        assert value == text
    else:
        assert repr(value).lower().replace(" ", "") == text.lower().replace(" ", "").replace(
            '"', "'"
        )


@pytest.mark.parametrize(
    "text",
    ["007", "1.10", "12e3456", "1e5", "1_000", " 1", "+1", "١٢", "3.8.1", "[a]", "(1)", "[1.10]"],
)
def test_what_may_be_a_label_stays_text(text):
    assert parameter_from_text(text) == text


@pytest.mark.parametrize(("text", "value"), [("1e-3", 0.001), ("3E-4", 0.0003), ("true", True)])
def test_what_people_type_is_converted(text, value):
    assert parameter_from_text(text) == value
