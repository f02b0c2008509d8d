"""Which trial a swept command makes, what it records, and when its point counts as done."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from leftovers import living

import skelly
from skelly.folder.launch import Launch
from skelly.folder.record import Attempt, Record
from skelly.folder.swept_values import reconcile

BLOCK = """
import os, subprocess, sys, time, skelly
x = sys.argv[1]
"""


def recorded(text, value, own, flags=("lr",), name="lr"):
    record = Record.new(Attempt.new(1, None))
    command = {"values": {name: value}, "texts": {name: text}, "flags": {name: flags}}
    record.launch, record.params, record.given_params = Launch({"command": command}), {**own}, own
    reconcile(record, list(own))
    return record.params, bool(record.launch.command.contradictions)


@pytest.mark.parametrize(
    ("text", "agreeing", "other"),
    [
        ("1e-3", [0.001, "1e-3", 0.0010000000474974513], [0.01, "1e-2", None, True]),
        ("false", [False, "False"], [True]),
        ("007", [7, "007"], [70, "7"]),
        ("null", [None], [0]),
        ("[64, 1e-3]", [[64, 0.001], "[64, 1e-3]"], [[64], [64, 0.01]]),
        ("data/a", ["/home/data/a"], ["/home/data/b", "metadata/a"]),
        ("adam", ["Optimizer.ADAM"], ["nadam", "adamw"]),
        ("12345678", [12345678], [12345679]),
    ],
)
def test_a_value_agrees_as_any_parser_may_have_read_it(text, agreeing, other):
    for value in (*agreeing, *other):
        assert recorded(text, text, {"lr": value}) == ({"lr": value}, value in other)


def test_a_value_is_recorded_once_and_under_the_scripts_name():
    assert recorded("0.1", 0.1, {"optim.lr": 0.1}, ["optim.lr"]) == ({"optim.lr": 0.1}, False)
    assert recorded("0.1", 0.1, {"dropout": 0.1}) == ({"dropout": 0.1, "lr": 0.1}, False)
    assert recorded("0.1", 0.1, {"learning_rate": 1}, ["learning-rate"])[1]
    scaled = recorded("0.1", 0.1, {"lr": 0.8}, name="base_lr")
    assert scaled == ({"lr": 0.8, "base_lr": 0.1}, False)
    for flag, params in (("t.seed", {"t.seed": 2}), ("random_state", {"seed": 2})):
        assert recorded("2", 2, {flag: 2}, [flag], "seed") == (params, False)
    assert recorded("2", 2, {"seed": 42}, ["seed"], "seed")[1]


@pytest.mark.system
def test_seeds_group_under_names_that_only_the_results_reveal(script, sweep, made, skelly_says):
    script(f"""{BLOCK}
with skelly.trial("own", params={{"eta": float(x), "rs": int(sys.argv[2]), "layers": 1}}):
    skelly.metric(val_loss=float(x) + int(sys.argv[2]) / 100)
""")
    flags = "--grid lr=1e-3,1 --seeds 2 --jobs 2"
    sweep(flags, "train.py {lr} {seed}")
    wanted = [{"eta": lr, "layers": 1, "seed": seed} for lr in (0.001, 1) for seed in (1, 2)]
    assert sorted((t.params for t in made()), key=lambda p: (p["eta"], p["seed"])) == wanted
    assert skelly.Project("proj").summary("val_loss")["n"].tolist() == [2, 2]
    assert not Path("own").exists()
    plan = sweep("--grid lr=1e-3,2 --seeds 1 --dry_run", "train.py {lr} {seed}").out
    assert [line.split()[0] for line in plan.splitlines()] == ["done", "new", "Plan"]


def test_a_command_that_opens_no_trial_ends_the_sweep_at_its_first_point(skelly_says):
    said = skelly_says("sweep", "--grid", "x=a,b", "--", "touch", "{x}", code=1).err
    assert "skelly wandb" in said and Path("a").exists() and not Path("b").exists()


@pytest.mark.system
def test_a_point_is_done_only_if_both_its_trial_and_its_command_succeed(script, sweep, made):
    script(f"""{BLOCK}
if x == "early":
    raise ImportError("no such module")
if x == "detached" and len(sys.argv) == 2:
    subprocess.Popen([sys.executable, *sys.argv, "child"], start_new_session=True)
    while not os.path.exists("begun"):
        time.sleep(0.02)
    sys.exit()
is_mended = os.path.exists("mended")
for turn in range(1 + (x == "several" and not is_mended)):
    try:
        with skelly.trial(params={{"x": "other" if x == "ignored" and not is_mended else x}}):
            skelly.metric(loss=1.0)
            assert x != "swallowed" or is_mended, "swallowed"
            while x == "ignored" and not is_mended:
                time.sleep(0.02)
            while x == "detached":
                open("begun", "w").close()
                time.sleep(0.02)
    except Exception:
        pass
sys.exit(3 * (x == "after" and not is_mended))
""")
    flags = "--jobs 2 --grid x=after,swallowed,several,ignored"
    said = sweep(f"{flags},detached,early", "train.py {x}", code=1).err
    for cause in ("status 3", "AssertionError", "more than one", "'other'", "no such module"):
        assert cause in said
    assert [trial.status for trial in made()] == ["failed"] * 5
    Path("mended").touch()
    sweep(flags, "train.py {x}")
    attempts = {t.params["x"]: len(t.attempts) for t in made() if t.status == "completed"}
    assert attempts == {"after": 2, "swallowed": 2, "several": 2, "ignored": 1}


@pytest.mark.system
def test_every_way_to_open_a_trial_makes_the_point(script, sweep, made):
    script(f"""{BLOCK}
@skelly.experiment(project="own")
def train(kind="execute"):
    skelly.metric(loss=1.0)

if x == "call":
    train(x)
elif x == "execute":
    skelly.supply_postprocess(lambda project: project.best("loss"))
    skelly.execute(train, ["--name", "same"])
elif x == "start":
    trial = skelly.trial("own", resume="auto").start()
    trial.update_params({{"kind": "a default"}})
    trial.update_params({{"kind": x}})
    trial.metric(loss=1.0)
    trial.finish()
else:
    from skelly.interop.tensorboard import SummaryWriter
    SummaryWriter("logs").add_scalar("loss", 1.0, 0)
""")
    kinds = ["call", "execute", "start", "writer"]
    sweep(f"--jobs 2 --grid kind={','.join(kinds)}", "train.py {kind}")
    assert sorted((t.params["kind"], t.status) for t in made()) == [(k, "completed") for k in kinds]
    assert not Path("own").exists()


@pytest.mark.system
def test_two_commands_are_neither_one_point_nor_seeds_of_one_configuration(script, sweep, made):
    script(f"{BLOCK}\nwith skelly.trial():\n    skelly.metric(val_loss=len(sys.argv[-1]))")
    for optimizer in ("sgd", "adam"):
        sweep("--grid lr=1 --seeds 1", "train.py {lr} {seed} --epochs 3 --opt", optimizer)
    assert [trial.params["command"] for trial in made()] == ["--opt sgd", "--opt adam"]
    assert skelly.Project("proj").summary("val_loss")["n"].tolist() == [1, 1]


@pytest.mark.system
def test_a_search_goes_on_and_an_edit_counts_only_with_fresh_code(script, sweep, made):
    source = f"{BLOCK}\nwith skelly.trial():\n    skelly.metric(val_loss=float(x))"
    script(source)
    Path("space.yaml").write_text("lr: {uniform: [0, 1]}")
    flags = "--config space.yaml --jobs 2 --metric val_loss"
    sweep(f"{flags} --samples 2", "train.py {lr}")
    sweep(f"{flags} --samples 11 --search tpe", "train.py {lr}")
    table = skelly.Project("proj").trials()
    assert table["lr"].nunique() == len(table) == 11 and table["lr"].equals(table["val_loss.last"])

    def plan(more=""):
        words = f"{flags} --samples 2 --dry_run --format json {more}"
        found = json.loads(sweep(words, "train.py {lr}").out)
        return {point["state"] for point in found["points"]}, found["changed_files"]

    script(f"{source}  # A comment.")
    assert plan() == plan("--fresh_code") == ({"done"}, [])
    script(f"{source}\nEDITED = True")
    assert (plan(), plan("--fresh_code")) == (({"done"}, ["train.py"]), ({"new"}, []))


@pytest.mark.system
def test_a_second_ctrl_c_kills_processes_that_will_not_stop(script, eventually):
    script("""
        import os, signal, subprocess, sys, time

        signal.signal(signal.SIGTERM, lambda *_: open("told", "w").close())
        if len(sys.argv) == 2:
            subprocess.Popen([sys.executable, *sys.argv, "child"], start_new_session=True)
        open(f"{os.getpid()}.pid", "w").close()
        while True:
            time.sleep(1)
    """)
    words = ["-m", "skelly", "sweep", "--grid", "x=1", "--", sys.executable, "train.py", "{x}"]
    with subprocess.Popen(
        [sys.executable, *words], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as driver:
        eventually(lambda: len(list(Path().glob("*.pid"))) == 2)
        driver.send_signal(signal.SIGINT)
        eventually(Path("told").exists)
        driver.send_signal(signal.SIGINT)
    eventually(lambda: not living())


@pytest.mark.system
def test_each_command_gets_its_gpus(script, sweep, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7,8,9")
    script(f"{BLOCK}\nwith skelly.trial(params={{'on': os.environ['CUDA_VISIBLE_DEVICES']}}): pass")
    sweep("--grid x=1,2 --gpus_per_trial 2", "train.py {x}")
    assert sorted(skelly.Project("proj").trials()["on"]) == ["4,7", "8,9"]


@pytest.mark.system
def test_a_number_spelt_anew_is_the_same_point_and_a_best_that_failed_says_so(script, sweep, made):
    script(f"{BLOCK}\nwith skelly.trial():\n    skelly.metric(val_loss=1)\n    1 / 0")
    for text in ("1e-5", "0.00001"):
        assert "which failed" in sweep(f"--grid lr={text}", "train.py --lr={lr}", code=1).err
    assert len(made()) == 1
