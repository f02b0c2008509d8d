import contextlib
import io

import pytest

from skelly.training import progress, progress_bar


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def show(monkeypatch):
    """Run a pass whose batches take `seconds` each, and return what reached the stream."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")

    def run(stream, messages, seconds):
        now = 0
        monkeypatch.setattr(progress, "monotonic", lambda: now)
        with contextlib.redirect_stdout(stream):
            for index, message in enumerate(messages):
                progress_bar(index, len(messages), message)
                now += seconds
        return stream.getvalue()

    return run


def test_a_log_gets_one_plain_line_for_a_short_pass(show):
    written = show(io.StringIO(), ["a", "b", "c\x1b[2J"], seconds=1)
    assert written == "3/3 [================] 2.0s - c\\x1b[2J\n"


def test_a_log_gets_a_line_every_half_minute_in_a_long_pass(show):
    lines = show(io.StringIO(), ["x"] * 100, seconds=1).split("\n")
    assert [line.split("/")[0].strip() for line in lines] == ["31", "61", "91", "100", ""]


def test_a_terminal_redraws_one_line_that_fits_and_leaves_no_remains(show):
    written = show(Terminal(), ["long " * 20, "short", "end"], seconds=1)
    first, second, last = written.split("\r")
    assert len(first) == len(second) == 59
    assert second.rstrip() == "2/3 [==========>.....] ETA 0.5s - short"
    assert last.rstrip() == "3/3 [================] 2.0s - end"
    assert written.count("\n") == 1


def test_a_terminal_is_not_redrawn_for_every_quick_batch(show):
    assert show(Terminal(), ["x"] * 1024, seconds=1 / 1024).count("\r") == 4


def test_a_notebook_redraws_one_line_at_full_width(show):
    notebook = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    written = show(notebook, ["long " * 20, "short", "end"], seconds=1)
    assert (written.count("\r"), written.count("\n"), written.count("long")) == (2, 1, 20)
