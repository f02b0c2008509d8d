import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import skelly


@pytest.mark.parametrize("height", [8, 16, 24, 50])
def test_a_piped_frame_fits_and_puts_running_trials_first(command, record, monkeypatch, height):
    monkeypatch.setenv("LINES", str(height))
    for number in range(8):
        record([0.1, 0.2 + number / 10], name=f"done{number}")
    with skelly.trial("proj", name="busy"):
        result = command("watch")
    assert "busy" in result.lines[3]
    assert "done7" in result.lines[4]
    assert len(result.lines) <= height
    assert max(map(len, result.lines)) <= 80
    assert ("val_acc by iteration" in result.lines) == (height > 8)
    assert "\x1b" not in result.out


def test_it_says_what_it_is_waiting_for(command):
    Path("proj").mkdir()
    assert command("watch").prose == "Waiting for the first trial in proj."
    with skelly.trial("proj"):
        assert "Waiting for the first metric." in command("watch", "--metric", "loss").prose
    assert "Waiting for a trial where" in command("watch", "--where", "status == 'failed'").prose


@pytest.fixture
def terminal(eventually, request):
    """Run `skelly watch --metric val_acc` on an empty project, in a terminal of its own."""
    termios = pytest.importorskip("termios")
    if getattr(request, "param", None) != "no project":
        Path("proj").mkdir()
    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    modes = termios.tcgetattr(theirs)

    def resize(columns):
        import fcntl
        import struct

        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))

    def shows(text):
        seen = bytearray()

        def has_come():
            while select.select([ours], [], [], 0)[0]:
                seen.extend(os.read(ours, 65536))
            return text.encode() in seen

        return eventually(has_come, 30)

    resize(60)
    environment = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES", "NO_COLOR")}
    process = subprocess.Popen(
        [sys.executable, "-m", "skelly", "watch", "--metric", "val_acc"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=environment | {"TERM": "xterm", "PYTHONUTF8": "1"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    yield SimpleNamespace(
        process=process,
        shows=shows,
        resize=resize,
        press=lambda keys: os.write(ours, keys),
        is_restored=lambda: termios.tcgetattr(theirs) == modes,
    )
    process.kill()
    process.wait()
    os.close(ours)
    os.close(theirs)


LEAVES_THE_SCREEN = "\x1b[?1049l"


def test_it_follows_the_project_and_the_window_until_q(terminal, logged):
    terminal.shows("Waiting")
    logged("other", [1.0])
    terminal.shows("\x1b[H\x1b[31mNo")  # From the top left, in red: no trial has val_acc yet.
    logged("val_acc", [0.25, 0.875])
    terminal.shows("0.875")
    terminal.resize(170)
    terminal.shows(" " * 120)  # Each line is padded to the width.
    terminal.press(b"q")
    terminal.shows(LEAVES_THE_SCREEN)
    assert terminal.process.wait(30) == 0
    assert terminal.is_restored()


@pytest.mark.parametrize("terminal", ["no project"], indirect=True)
def test_a_terminal_waits_for_the_project_and_a_pipe_does_not(terminal, command, logged):
    terminal.shows("Waiting for it.")
    assert "There is no project" in command("watch").err
    assert not Path("proj").exists()
    logged("val_acc", [0.875])
    terminal.shows("0.875")


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 0), (signal.SIGTERM, 143)])
def test_a_signal_restores_the_terminal(terminal, number, code):
    terminal.shows("Waiting")
    assert not terminal.is_restored()
    terminal.process.send_signal(number)
    terminal.shows(LEAVES_THE_SCREEN)
    assert terminal.process.wait(30) == code
    assert terminal.is_restored()


@pytest.mark.parametrize("height", [16, 40])
def test_it_warns_of_iterations_that_go_back(command, monkeypatch, height):
    monkeypatch.setenv("LINES", str(height))
    with skelly.trial("proj"):
        for step in [0, 1, 2] * 2:
            skelly.metric(iteration=step, loss=1.0)
    result = command("watch")
    assert "--x time" in result.prose
    assert "loss by iteration" in result.lines
    assert len(result.lines) <= height
