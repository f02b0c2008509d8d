"""A file that is saved while the process runs may no longer hold the code that it runs."""

import pytest

import skelly

PRELUDE = """
import importlib, pathlib, time, skelly

def edit(name, old="0.25", new="0.75 "):
    time.sleep(0.1)
    path = pathlib.Path(name)
    path.write_text(path.read_text().replace(f"SCORE = {old}", f"SCORE = {new}"))

def run(score):
    with skelly.trial("proj", {"lr": 0.1}):
        skelly.metric(val_acc=score())
"""


@pytest.fixture
def ran(script, python):
    """Run a script, and return its trials, whether it warned, and the verdict's caveats."""

    def run(body, *before):
        script("SCORE = 0.25", "model.py")
        done = python(*before, script(f"{PRELUDE}\n{body}"), env={"PYTHONDONTWRITEBYTECODE": ""})
        assert done.returncode == 0, done.stderr
        project = skelly.Project("proj")
        kinds = [caveat["kind"] for caveat in project.verdict()["caveats"]]
        return project.trials(), "was saved" in done.stderr, kinds

    return run


@pytest.mark.parametrize(
    "body",
    [
        "import model; edit('model.py'); run(lambda: model.SCORE)",
        "SCORE = 0.25; edit('train.py'); run(lambda: SCORE)",
        "def late():\n    edit('model.py')\n    import model\n    return model.SCORE\nrun(late)",
    ],
)
def test_an_edit_that_may_not_be_what_ran_is_a_warning_and_a_caveat(ran, body):
    _, has_warned, kinds = ran(body)
    assert (has_warned, kinds) == (True, ["changed_code"])


def test_later_trials_of_a_loop_keep_the_code_that_is_loaded(ran):
    body = "import model\nSCORE = 0.25\nrun(lambda: model.SCORE)\n"
    trials, has_warned, kinds = ran(body + "edit('model.py'); edit('train.py'); run(lambda: SCORE)")
    assert (trials["code"].nunique(), has_warned, kinds) == (1, False, [])


def test_a_module_that_is_loaded_after_its_edit_is_the_new_code(ran):
    body = "import model\nrun(lambda: model.SCORE)\nedit('model.py'); importlib.reload(model)\n"
    trials, has_warned, kinds = ran(body + "run(lambda: model.SCORE)")
    assert (trials["code"].nunique(), has_warned, kinds) == (2, False, ["code"])


def test_skelly_run_keeps_the_script_that_it_read(ran):
    body = "SCORE = 0.25; edit('train.py'); run(lambda: SCORE)"
    _, has_warned, kinds = ran(body, "-m", "skelly", "run")
    assert (has_warned, kinds) == (False, [])
    assert body in (skelly.Project().trial("last").dir / "source/train.py").read_text()


def test_a_file_from_a_clock_that_is_ahead_is_no_edit(ran):
    ahead = "import model, os\nos.utime('model.py', (time.time() + 3600,) * 2)\n"
    _, has_warned, kinds = ran(ahead + "run(lambda: model.SCORE)")
    assert (has_warned, kinds) == (False, [])
