"""A script's own signal handlers: which of their trials were cut short, and which were not."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
from signal import signal as imported_early

import pytest

import skelly

STOPPING = ["SIGTERM", "SIGINT", "SIGHUP", "SIGXCPU", "SIGUSR1", "SIGUSR2", "SIGQUIT"]
UNRELATED = ["SIGALRM", "SIGCHLD", "SIGWINCH"]


@pytest.fixture(autouse=True)
def handlers_put_back():
    numbers = [getattr(signal, name) for name in STOPPING + UNRELATED]
    before = {number: signal.getsignal(number) for number in numbers}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


def last():
    return skelly.Project("proj").trial("last")


def save(epoch):
    file = skelly.trial_dir() / "weights.txt"
    file.write_text(str(epoch))
    skelly.save_checkpoint(file, iteration=epoch, keep_last=1)


def train(number, stop, *, at=4, epochs=12, steps=1, saves=True, validates=True):
    """Get the signal as an epoch begins, and look at `stop` as each one ends."""
    for epoch in range(epochs):
        for step in range(steps):
            skelly.metric(iteration=epoch, loss=1.0)
            if (epoch, step) == (at, 0):
                signal.raise_signal(number)
        if validates:
            skelly.metric(iteration=epoch, val_loss=1.0)
        if saves:
            save(epoch)
        if stop:
            return


@pytest.mark.parametrize("name", STOPPING)
@pytest.mark.parametrize("exits", [False, True])
def test_a_handler_installed_in_the_trial_leaves_it_resumable(name, exits, as_a_new_process):
    number, stop = getattr(signal, name), []
    with contextlib.suppress(SystemExit), skelly.trial("proj", resume="auto") as first:
        imported_early(number, lambda *_: sys.exit(0) if exits else stop.append(1))
        train(number, stop)
    assert (last().status, last().error) == ("interrupted", f"Stopped by {name}.")
    as_a_new_process()
    with skelly.trial("proj", resume="auto") as second:
        assert skelly.restore_checkpoint(lambda path: None) == (4 if exits else 5)
    assert (second.id, last().status) == (first.id, "completed")


@pytest.mark.parametrize(
    "loop",
    [
        {},
        {"at": 0, "steps": 50, "validates": False},
        {"at": 1, "steps": 50, "saves": False},
        {"steps": 50, "saves": False, "validates": False},
    ],
)
def test_a_warning_signal_handled_since_before_the_trial_interrupts(loop):
    stop = []
    signal.signal(signal.SIGUSR1, lambda *_: stop.append(1))
    with skelly.trial("proj"):
        train(signal.SIGUSR1, stop, **loop)
    assert last().status == "interrupted"


def test_a_handler_that_saves_and_lets_the_epoch_end_interrupts():
    stop = []
    with skelly.trial("proj"):
        signal.signal(signal.SIGUSR1, lambda *_: (save(2), stop.append(1)))
        train(signal.SIGUSR1, stop, at=2, steps=50, saves=False, validates=False)
    assert last().status == "interrupted"


@pytest.mark.parametrize("loop", [{}, {"saves": False}, {"saves": False, "validates": False}])
@pytest.mark.parametrize("dump", [print, save])
def test_a_signal_that_only_dumps_state_leaves_the_trial_completed(loop, dump, capsys):
    with skelly.trial("proj"):
        signal.signal(signal.SIGUSR1, lambda *_: dump(4))
        train(signal.SIGUSR1, [], **loop)
    assert last().status == "completed"
    assert "SIGUSR1" in capsys.readouterr().err


def test_a_crash_after_a_dump_keeps_its_traceback():
    with pytest.raises(ValueError), skelly.trial("proj"):
        signal.signal(signal.SIGUSR1, lambda *_: None)
        signal.raise_signal(signal.SIGUSR1)
        raise ValueError("boom")
    assert (last().status, "ValueError: boom" in last().error) == ("failed", True)


@pytest.mark.parametrize("name", UNRELATED)
def test_other_signals_interrupt_nothing(name):
    seen = []
    with skelly.trial("proj"):
        signal.signal(getattr(signal, name), lambda *_: seen.append(1))
        signal.raise_signal(getattr(signal, name))
    assert (seen, last().status) == ([1], "completed")


@pytest.mark.parametrize("loop_comes_first", [False, True])
def test_an_asyncio_handler_runs_and_interrupts(loop_comes_first):
    def trial_if(wanted):
        return skelly.trial("proj") if wanted else contextlib.nullcontext()

    async def main():
        stop = asyncio.Event()
        with trial_if(loop_comes_first):
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
            os.kill(os.getpid(), signal.SIGTERM)
            await asyncio.wait_for(stop.wait(), 60)

    with trial_if(not loop_comes_first):
        asyncio.run(main())
    assert last().status == "interrupted"


def test_the_script_sees_its_own_handler_and_keeps_its_wakeup_socket():
    def handler(number, frame):
        pass

    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        previous = signal.set_wakeup_fd(writer.fileno())
        with skelly.trial("proj"):
            signal.signal(signal.SIGUSR1, handler)
            assert signal.getsignal(signal.SIGUSR1) is handler
            assert signal.signal(signal.SIGUSR1, handler) is handler
            signal.raise_signal(signal.SIGUSR1)
        assert signal.set_wakeup_fd(previous) == writer.fileno()
        assert reader.recv(9) == bytes([signal.SIGUSR1])
    assert signal.getsignal(signal.SIGUSR1) is handler


@pytest.mark.parametrize("name", ["SIGHUP", "SIGUSR1"])
@pytest.mark.parametrize("at", [0, 10, 11])
def test_a_handler_that_only_prints_stops_nothing(name, at, capsys):
    with skelly.trial("proj") as trial:
        signal.signal(getattr(signal, name), lambda *_: print(f"at {trial}", file=sys.stdout))
        train(getattr(signal, name), [], at=at, saves=False)
    assert (last().status, capsys.readouterr().err) == ("completed", "")


def test_a_hangup_that_reloads_settings_is_guessed_to_have_stopped_nothing(capsys):
    settings = {}
    with skelly.trial("proj"):
        signal.signal(signal.SIGHUP, lambda *_: settings.update(lr=1))
        train(signal.SIGHUP, [], at=2, saves=False)
    assert (last().status, capsys.readouterr().err.count("SIGHUP")) == ("completed", 1)


@pytest.mark.parametrize("saves", [False, True])
def test_finishing_an_epoch_of_many_steps_is_winding_down(saves, capsys):
    stop = []
    with skelly.trial("proj"):
        signal.signal(signal.SIGUSR1, lambda *_: stop.append(1))
        for step in range(60):
            skelly.metric(iteration=step, loss=1.0)
            if step == 41:
                signal.raise_signal(signal.SIGUSR1)
            if saves and step % 5 == 4:
                save(step)
    assert (last().status, capsys.readouterr().err.count("SIGUSR1")) == ("interrupted", 1)


@pytest.mark.parametrize("saves", [False, True])
def test_the_warning_of_a_guess_says_how_to_complete_the_trial(saves, capsys, as_a_new_process):
    dumps = []
    with skelly.trial("proj", {"lr": 1}, seed=1):
        signal.signal(signal.SIGUSR1, lambda *_: dumps.append(1))
        train(signal.SIGUSR1, [], at=11, saves=saves)
    assert last().status == "interrupted"
    before = skelly.Project("proj").metrics()
    as_a_new_process()
    exec(capsys.readouterr().err.split("`")[1])
    assert (last().status, len(last().checkpoints)) == ("completed", int(saves))
    assert skelly.Project("proj").metrics().equals(before)


def statuses():
    return skelly.Project("proj").trials()["status"].tolist()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1", "SIGINT"])
def test_a_stop_flag_that_stays_set_completes_no_later_trial(name):
    number, stop = getattr(signal, name), []
    signal.signal(number, lambda *_: stop.append(1))
    for _ in range(3):
        with skelly.trial("proj"):
            train(number, stop, steps=5)
    assert statuses() == ["interrupted"] * 3
    assert name in last().error


def test_an_order_to_terminate_is_heard_between_trials():
    def handler(number, frame):
        pass

    signal.signal(signal.SIGTERM, handler)
    with skelly.trial("proj"):
        pass
    assert signal.getsignal(signal.SIGTERM) is handler
    signal.raise_signal(signal.SIGTERM)
    with skelly.trial("proj"):
        pass
    with pytest.raises(ValueError), skelly.trial("proj"):
        raise ValueError
    assert statuses() == ["completed", "interrupted", "failed"]


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGINT"])
def test_a_signal_that_skips_one_trial_leaves_the_next_ones_completed(name):
    number, stop = getattr(signal, name), []
    signal.signal(number, lambda *_: stop.append(1))
    for at, epochs in [(4, 12), (None, 12), (None, 1)]:
        stop.clear()
        with skelly.trial("proj"):
            train(number, stop, at=at, epochs=epochs, saves=False)
    assert statuses() == ["interrupted", "completed", "completed"]


@pytest.mark.parametrize("has_handler", [False, True])
def test_new_work_after_ctrl_c_at_a_prompt_completes(has_handler, monkeypatch):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    stop = []
    handler = (lambda *_: stop.append(1)) if has_handler else signal.default_int_handler
    signal.signal(signal.SIGINT, handler)
    with contextlib.suppress(KeyboardInterrupt), skelly.trial("proj"):
        train(signal.SIGINT, stop, saves=False)
    with skelly.trial("proj"):
        pass
    assert statuses() == ["interrupted", "completed"]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1"])
def test_a_handler_that_sends_the_signal_again_dies_of_it(python, name):
    code = f"""
import signal, skelly
def handler(number, frame):
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
with skelly.trial("proj"):
    signal.signal(signal.{name}, handler)
    signal.raise_signal(signal.{name})
"""
    assert python("-c", code).returncode == -getattr(signal, name)
    assert last().status == "interrupted"


@pytest.mark.parametrize(("method", "status"), [("report", "completed"), ("stop", "interrupted")])
def test_a_method_is_judged_as_a_function_is(method, status):
    class Trainer:
        def report(self, *_):
            print("still training")

        def stop(self, *_):
            print("stopping")
            self.is_stopping = True

    with skelly.trial("proj"):
        signal.signal(signal.SIGUSR1, getattr(Trainer(), method))
        train(signal.SIGUSR1, [], at=10, saves=False)
    assert last().status == status
