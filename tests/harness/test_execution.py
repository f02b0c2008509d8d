import sys
from pathlib import Path

import pytest

import skelly

SCRIPT = """
import sys
import skelly

def add_args(parser):
    parser.add_argument("--lr", type=float, default=0.1)

def train(args):
    skelly.metric(loss=1.0)
    skelly.metric(loss=1 / args.lr if args.lr >= 0 else object())

skelly.supply_args(add_args)
skelly.supply_postprocess((lambda proj: print("postprocess")) if "0" in sys.argv else None)
skelly.execute(train)
print(sorted({"click", "numpy", "pandas", "ruamel.yaml", "sqlalchemy", "torch"} & set(sys.modules)))
"""


def add_args(parser):
    parser.add_argument("--lr", type=float, default=0.1)


def test_a_script_is_recorded_and_loads_nothing_heavy(script, python, trials):
    path = script(SCRIPT)
    Path("c.json").write_text('{"lr": 2}')
    done = python("train.py", "--config", "c.json")
    (trial,) = trials()
    (place,) = Path("proj/trials").iterdir()
    assert done.stdout == "[]\n"
    assert done.stderr == f"skelly: started {place}\nskelly: completed {place}\n"
    assert trial["params"] == {"lr": 2.0, "seed": 1, "dataroot": "./data"}
    assert trial["launch"] == {
        "script": str(path),
        "module": None,
        "function": "train",
        "style": "argparse",
        "argv": ["--config", "c.json"],
        "config": {"lr": 2},
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lrr", "1"], "Did you mean '--lr'"),
        (["--config", "c.yaml"], "lr: grid_search needs a list"),
    ],
)
def test_bad_input_is_one_message_and_no_trial(script, python, flags, message):
    Path("c.yaml").write_text("lr: {grid_search: 1e-3}")
    done = python(script(SCRIPT), *flags)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, message in line) == (2, True)
    assert not Path("proj").exists()


def test_an_exception_shows_only_the_users_frames(script, python, trials):
    done = python(script(SCRIPT), "--lr", "0")
    frames = [line for line in done.stderr.splitlines() if line.startswith("  File")]
    assert (done.returncode, done.stdout, trials()[0]["status"]) == (1, "", "failed")
    assert [frame.rpartition(" in ")[2] for frame in frames] == ["<module>", "train"]
    assert "ZeroDivisionError" in done.stderr


def test_a_skelly_error_in_the_trial_is_a_message_with_the_line(script, python):
    done = python(script(SCRIPT), "--lr", "-1")
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert done.stderr.endswith("(train.py, line 10)\n")


def test_postprocess_follows_the_trial_and_the_saved_frame():
    seen = []

    def postprocess(proj):
        seen.append((list(proj.trials()["status"]), Path("proj/project.parquet").exists()))

    skelly.supply_postprocess(postprocess, save_proj=True)
    skelly.execute(lambda args: skelly.metric(loss=1.0), [])
    assert seen == [(["completed"], True)]


@pytest.mark.parametrize(("code", "runs"), [(0, 1), (3, 0)])
def test_postprocess_after_sys_exit(code, runs):
    seen = []
    skelly.supply_postprocess(seen.append)
    with pytest.raises(SystemExit) as stop:
        skelly.execute(lambda args: sys.exit(code), [])
    assert (stop.value.code, len(seen)) == (code, runs)


def test_the_trials_own_function_may_supply_the_postprocess_stage():
    seen = []

    def train(args):
        skelly.supply_postprocess(lambda project: seen.append(args.seed))

    skelly.execute(train, ["--seed", "7"])
    assert seen == [7]


def test_a_notebook_executes_twice_and_gets_exceptions(monkeypatch, trials):
    monkeypatch.setattr(sys, "argv", ["/env/ipykernel_launcher.py", "-f", "kernel-1.json"])
    monkeypatch.delattr(sys.modules["__main__"], "__file__", raising=False)
    skelly.supply_args(add_args)
    assert skelly.execute(lambda args: args.lr) == 0.1
    assert skelly.execute(lambda args: args.lr, ["--lr", 2]) == 2.0
    with pytest.raises(skelly.SkellyError, match="unknown flag"):
        skelly.execute(lambda args: None, ["--rate", "1"])
    assert [trial["launch"]["script"] for trial in trials()] == [None, None]


@pytest.mark.parametrize(
    ("function", "argv", "message"),
    [(lambda: None, [], "one argument"), (None, [], "takes a function"), (print, "--a 1", "list")],
)
def test_misuse_of_execute(capsys, function, argv, message):
    with pytest.raises(SystemExit):
        skelly.execute(function, argv)
    assert message in capsys.readouterr().err
