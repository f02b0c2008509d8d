import json
from pathlib import Path

import pytest

STYLE_A = """
import skelly

def train(args):
    print("train", args.lr, args.rest)

def evaluate(args):
    print("evaluate", args.lr, args.rest)

def add_args(parser):
    parser.add_argument("--lr", type=float, default=0.1, help="how fast")
    parser.add_argument("rest", nargs="*")

if __name__ == "__main__":
    skelly.supply_args(add_args)
    skelly.execute(train)
"""
DECORATED = """
from __future__ import annotations
import skelly

@skelly.experiment
def train(lr: float = 0.1):
    print("train", 1 / lr)
"""
SECOND = """
@skelly.experiment
def evaluate(lr: float = 0.1):
    print("evaluate", lr)
"""
MAIN = '\nif __name__ == "__main__":\n    '


def trials():
    return [json.loads(path.read_text()) for path in Path("proj").glob("trials/*/trial.json")]


@pytest.mark.parametrize(
    ("source", "target", "output"),
    [
        (STYLE_A, "train.py", "train 2.0 []"),
        (STYLE_A, "train.py:evaluate", "evaluate 2.0 []"),
        (DECORATED, "train.py", "train 0.5"),
        (DECORATED + MAIN + "train(lr=5)", "train.py", "train 0.5"),
        (DECORATED + MAIN + "print('main'); skelly.execute(train)", "train.py", "main\ntrain 0.5"),
        (DECORATED + SECOND, "train.py:evaluate", "evaluate 2.0"),
        (DECORATED + SECOND + MAIN + "skelly.execute(train)", "train.py:evaluate", "evaluate 2.0"),
        ("import skelly\nwith skelly.trial():\n    print('block')", "train.py", "block"),
    ],
    ids=range(8),
)
def test_each_kind_of_script_is_one_trial(script, cli, source, target, output):
    script(source)
    done = cli("run", target, "--lr", "2")
    assert (done.returncode, done.stdout) == (0, output + "\n"), done.stderr
    assert [trial["status"] for trial in trials()] == ["completed"]


def test_every_argument_is_the_scripts(script, cli):
    path = script(STYLE_A)
    assert cli("run", path, "--", "--help").stdout == "train 0.1 ['--help']\n"
    assert trials()[0]["launch"]["script"] == str(path)
    shown = cli("run", path, "--help").stdout
    assert all(text in shown for text in ("usage: train.py", "how fast", "--project"))
    assert len(trials()) == 1


def test_siblings_and_spawned_children(script, cli):
    script("FACTOR = 3", "code/sibling.py")
    path = script(
        """
        import dataclasses, multiprocessing
        import sibling, skelly

        @dataclasses.dataclass
        class Box:
            value: int

        def triple(box):
            return Box(box.value * sibling.FACTOR)

        @skelly.experiment
        def train(n: int = 1):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(triple, [Box(n)]))
        """,
        "code/train.py",
    )
    done = cli("run", path, "--n", "2")
    assert (done.stdout, len(trials())) == ("[Box(value=6)]\n", 1), done.stderr


@pytest.mark.parametrize(
    ("source", "target", "code", "message"),
    [
        ("", "trian.py", 2, "no script 'trian.py'. Did you mean 'train.py'?"),
        ("", ".", 2, "cannot be read"),
        ("x = 1", "train.py", 2, "nothing for skelly to run"),
        ("def f(:", "train.py", 1, "does not import: SyntaxError"),
        ("\nimport absent", "train.py", 1, "No module named 'absent' (train.py, line 2)"),
        (DECORATED + SECOND, "train.py", 2, "several experiments: train, evaluate"),
        (DECORATED, "train.py:trian", 2, "Did you mean 'train'?"),
    ],
    ids=range(7),
)
def test_a_script_that_cannot_run_gets_one_message(script, cli, source, target, code, message):
    script(source)
    done = cli("run", target)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, message in line) == (code, True), line
    assert not Path("proj").exists()


def test_an_exception_shows_only_the_users_frames(script, cli):
    done = cli("run", script(DECORATED), "--lr", "0")
    (frame,) = [line for line in done.stderr.splitlines() if line.startswith("  File")]
    assert frame.endswith("line 7, in train")
    assert (done.returncode, trials()[0]["status"]) == (1, "failed")


def test_flags_before_the_script(cli):
    done = cli("run", "--lr", "1", "train.py")
    assert (done.returncode, "goes before its flags" in done.stderr) == (2, True)


def test_without_a_script_the_flags_are_the_classifiers(cli):
    shown = cli("run", "--help").stdout
    assert all(text in shown for text in ("[SCRIPT[:FUNCTION]]", "--arch", "--project"))
