"""Trials that end by an exception which no block of theirs sees, or which is not a failure."""

import contextlib
import gc
import sys
import weakref

import optuna
import pytest

import skelly


def endings():
    project = skelly.Project("proj")
    trials = [project.trial(each) for each in project.trials()["trial_id"]]
    return [(each.status, (each.error or " ").splitlines()[-1].strip()) for each in trials]


UNFINISHED = ("interrupted", "The process exited before finish() was called.")
CRASHED = ("failed", "ZeroDivisionError: division by zero")


@pytest.mark.parametrize("style", ["block", "call", "start"])
def test_a_trial_that_optuna_prunes_is_pruned(style):
    def work(number):
        if number == 0:
            raise optuna.TrialPruned
        return 1.0

    def objective(trial):
        if style == "call":
            return skelly.experiment(work)(trial.number)
        if style == "block":
            with skelly.trial("proj"):
                return work(trial.number)
        started = skelly.trial("proj").start()
        result = work(trial.number)
        started.finish()
        return result

    study = optuna.create_study()
    study.optimize(objective, n_trials=2, gc_after_trial=True)
    assert [trial.state.name for trial in study.trials] == ["PRUNED", "COMPLETE"]
    assert endings() == [("pruned", ""), ("completed", "")]


@pytest.mark.parametrize(
    ("body", "ending"),
    [
        ("1 / 0", CRASHED),
        ("raise KeyboardInterrupt", ("interrupted", "Stopped by Ctrl-C.")),
        ("sys.exit(0)", UNFINISHED),
        ("pass", UNFINISHED),
    ],
)
def test_a_launcher_that_catches_the_crash_and_exits_does_not_hide_it(python, body, ending):
    code = f"""
import sys, skelly
def main():
    skelly.trial("proj").start()
    try:
        int("an error that is handled")
    except ValueError as error:
        global kept
        kept = error
    {body}
try:
    main()
except (Exception, KeyboardInterrupt):
    sys.exit(1)
"""
    python("-c", code)
    assert endings() == [ending]


def test_skelly_run_does_not_hide_the_crash(cli, script):
    source = """
        import skelly
        if __name__ == "__main__":
            skelly.trial("proj").start()
            1 / 0
            skelly.execute(print)
        """
    assert cli("run", script(source)).returncode == 1
    assert endings() == [CRASHED]


def test_finish_in_a_finally_clause_sees_the_crash():
    def run(divisor):
        trial = skelly.trial("proj").start()
        try:
            1 / divisor
        finally:
            trial.finish()

    try:
        run(0)
    except ZeroDivisionError:
        run(1)
    assert endings() == [CRASHED, ("completed", "")]


def test_finish_after_a_handled_exception_completes():
    trial = skelly.trial("proj").start()
    try:
        raise StopIteration
    except StopIteration:
        with contextlib.nullcontext():
            trial.finish()
    assert endings() == [("completed", "")]


WAYS_TO_FINISH = """
import asyncio, atexit, contextlib, sys, skelly
t = skelly.trial("proj").start()

class Wrapper:
    def __enter__(self): pass
    def __exit__(self, *details): t.finish()
    async def __aenter__(self): pass
    async def __aexit__(self, *details): t.finish()

class Forgiving(Wrapper):
    def __exit__(self, kind, *details):
        t.finish()
        return kind is StopIteration

@contextlib.contextmanager
def forgiving():
    try: yield
    except StopIteration: pass
    finally: t.finish()

async def in_a_task():
    async with Wrapper(): 1 / 0
"""
CRASHES_THAT_GO_ON = [
    "with Wrapper(): 1 / 0",
    "with forgiving(): 1 / 0",
    "with contextlib.ExitStack() as stack: stack.callback(t.finish); 1 / 0",
    "try: 1 / 0\nexcept Exception: t.finish(); raise",
    "try: 1 / 0\nexcept Exception as error:\n if t: t.finish()\n raise OSError from error",
]


@pytest.mark.parametrize("code", CRASHES_THAT_GO_ON)
def test_finish_sees_a_crash_that_is_on_its_way_to_the_caller(code):
    with pytest.raises((ZeroDivisionError, OSError)):
        exec(WAYS_TO_FINISH + code, {})
    assert endings() == [CRASHED]


@pytest.mark.parametrize(
    "code",
    [
        "atexit.register(t.finish); 1 / 0",
        "atexit.register(t.finish)\ntry: 1 / 0\nexcept Exception: sys.exit(1)",
        "with Forgiving(): 1 / 0",
        "asyncio.run(in_a_task())",
        "try: 1 / 0\nexcept Exception:\n t.finish()\n if t: raise",
    ],
)
def test_a_crash_that_ends_the_process_is_not_hidden_by_finish(python, sql, code):
    assert python("-c", WAYS_TO_FINISH + code).returncode == 1
    assert sql("SELECT status FROM trials") == [("failed",)]
    assert endings() == [CRASHED]


@pytest.mark.parametrize(
    "code",
    [
        "with Forgiving(): raise StopIteration",
        "with forgiving(): raise StopIteration",
        "with contextlib.ExitStack() as stack:\n stack.callback(t.finish)\n"
        " stack.enter_context(contextlib.suppress(Exception)); 1 / 0",
        "try: 1 / 0\nexcept Exception:\n t.finish()\n if not t: raise",
        "try: 1 / 0\nexcept Exception: t.finish(); raise SystemExit(0)",
    ],
)
def test_finish_completes_a_trial_whose_error_is_handled(code):
    with contextlib.suppress(SystemExit):
        exec(WAYS_TO_FINISH + code, {})
    assert endings() == [("completed", "")]


@pytest.mark.parametrize(
    "code",
    [
        "try: int('x')\nexcept Exception: t.finish()\n1 / 0",
        "t.finish()\ntry: 1 / 0\nexcept Exception: skelly.trial('proj').start().finish(); raise",
    ],
)
def test_a_crash_outside_the_trial_leaves_it_completed(python, code):
    assert python("-c", WAYS_TO_FINISH + code).returncode == 1
    assert set(endings()) == {("completed", "")}


def test_exit_is_as_it_was_after_the_trial():
    before = sys.exit
    skelly.trial("proj").start().finish()
    assert sys.exit is before


HYDRA = """
    import hydra, skelly

    @hydra.main(version_base=None)
    def main(cfg):
        skelly.trial("proj").start()
        1 / cfg.divisor

    main()
"""


@pytest.mark.system
def test_a_crash_under_hydra_is_a_failure(python, script):
    assert python(script(HYDRA), "+divisor=0").returncode == 1
    assert endings() == [CRASHED]
    assert "1 / cfg.divisor" in skelly.Project("proj").trial("last").error


@pytest.mark.system
def test_each_job_of_a_hydra_multirun_keeps_its_own_crash(python, script):
    python(script(HYDRA), "--multirun", "+divisor=0,text,1")
    first, second, third = endings()
    assert (first, third) == (CRASHED, UNFINISHED)
    assert second[0] == "failed" and second[1].startswith("TypeError")


def test_start_keeps_nothing_of_the_function_that_called_it_alive():
    def set_up():
        data = set()
        return skelly.trial("proj").start(), weakref.ref(data)

    gc.disable()
    try:
        trial, data = set_up()
        assert data() is None
    finally:
        gc.enable()
    trial.finish()
