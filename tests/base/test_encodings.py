"""Bytes become the text that was saved, however short or odd it is."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skelly.base.encodings import decoded

MARKED = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
UNMARKED = ["utf-16-le", "utf-16-be"]
# Left to choose, the library reads each as another text, in one encoding or more.
SHORT = ["1,0.5,±\r\n", "40,0.5,ß\r\n", "1,0.5,€\n", "name: “q”\n", "1,0.5,°C\r\n", "name: ß\n"]
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), max_size=40)
seeded = settings(derandomize=True, max_examples=200, deadline=None)


@pytest.mark.parametrize("encoding", [*MARKED, *UNMARKED, "cp1252"])
@pytest.mark.parametrize("text", SHORT)
def test_a_short_line_is_not_garbled(text, encoding):
    read = decoded(text.encode(encoding))
    assert (read.text, read.is_guess) == (text, encoding == "cp1252")


@seeded
@given(TEXT, st.sampled_from(MARKED))
def test_any_text_comes_back_from_unicode(text, encoding):
    read = decoded(text.encode(encoding))
    assert (read.text, read.is_guess) == (text, False)


@seeded
@given(TEXT, st.sampled_from(UNMARKED))
def test_any_value_comes_back_from_utf_16_without_a_mark(value, encoding):
    assert decoded(f"a: {value}".encode(encoding)).text == f"a: {value}"


@seeded
@given(st.text(st.characters(codec="cp1252", exclude_characters="\0"), max_size=40))
def test_any_value_comes_back_from_windows_1252(value):
    assert decoded(f"café: {value}".encode("cp1252")) == (f"café: {value}", "cp1252")


def test_a_file_that_speaks_of_an_encoding_is_not_taken_at_its_word():
    text = "encoding: cp1252\nname: café\n"
    assert decoded(text.encode()).text == text


def test_a_mark_that_an_editor_left_on_windows_1252_is_dropped():
    assert decoded(b"\xef\xbb\xbfa: caf\xe9") == ("a: café", "cp1252")


@pytest.mark.parametrize(
    "data", [b"\x89PNG\x00\x81", b"3,1,\x81\n", b"3,1,\x81\r\n", "a: 1".encode("utf-16")[:-1]]
)
def test_what_is_no_text_has_no_reading(data):
    assert decoded(data) is None


def test_the_library_is_not_imported_until_there_are_bytes_to_read():
    code = "import sys, skelly.base.encodings; sys.exit('charset_normalizer' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
