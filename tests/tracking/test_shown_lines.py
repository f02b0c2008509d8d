import pytest
from hypothesis import given
from hypothesis import strategies as st

from skelly.tracking.console import ShownLines


def shown(*writes):
    screen = ShownLines()
    return "".join(map(screen.feed, writes)) + screen.finish()


@pytest.mark.parametrize(
    ("writes", "expected"),
    [
        (["a", "b\n\nc\r\n", "\td"], "ab\n\nc\n\td\n"),
        (["\r 10%", "\r 50%", "\r100%", "\n"], "100%\n"),
        (["50%\r"], "50%\n"),
        (["1/3", "\b\b\b", "2/3\n"], "2/3\n"),
        (["\x1b[31mred\x1b", "[0m \x1b]8;;url\x1b\\link\x1b]8;;\x07\x07\n"], "red link\n"),
        (["old", "\r\x1b[K", "\n"], "\n"),
        (["a0\nb0", *(f"\r\x1b[2K\x1b[1A\x1b[2Ka{i}\nb{i}" for i in (1, 2, 3))], "a0\na3\nb3\n"),
    ],
)
def test_the_log_holds_what_the_terminal_showed(writes, expected):
    assert shown(*writes) == expected


def test_a_finished_line_is_handed_over_at_once_and_an_endless_one_is_cut():
    assert ShownLines().feed("done\nnot yet") == "done\n"
    assert ShownLines().feed("x" * 70_000) == "x" * 70_000 + "\n"


@given(st.lists(st.text(st.sampled_from("ab \r\n\b\x1b[]12AK\x07\x9b"))))
def test_no_control_character_reaches_the_log(writes):
    assert shown(*writes).replace("\n", "").isprintable()
