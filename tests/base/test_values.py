import json

from hypothesis import given
from hypothesis import strategies as st

from skelly.base.values import decode, encode, same

scalars = st.floats() | st.integers(-(2**999), 2**999) | st.booleans() | st.text() | st.none()
plain = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


@given(plain)
def test_encoding_is_strict_json_and_comes_back_the_same(value):
    text = json.dumps(encode(value), allow_nan=False)
    assert repr(decode(json.loads(text))) == repr(value)


def test_the_text_nan_is_not_the_float():
    assert decode(encode("nan")) == "nan"
    assert encode(float("nan")) == {"$float": "nan"}


def test_sameness():
    assert same(float("nan"), float("nan"))
    assert same(1, 1.0)
    assert not same(1, True)
    assert not same(1, "1")
