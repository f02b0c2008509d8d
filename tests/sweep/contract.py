"""What every back end promises. A back end's test file subclasses `Contract`.

The subclass gives the fixture `backend_flags`, and may give `launcher`: words to put in front of
the command, such as those that enter a network namespace.
"""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import webhooks
from leftovers import living

import skelly

SCRIPT = """
import os, time
from pathlib import Path
import skelly

def add_args(parser):
    parser.add_argument("--x", type=int, default=0)
    parser.add_argument("--code", default="")
    parser.add_argument("--trouble", default="")
    parser.add_argument("--outside")

def train(args):
    outside = Path(args.outside)
    start = skelly.restore_checkpoint(lambda path: None)
    for step in range(start, 3):
        skelly.metric(iteration=step, loss=args.x + 1 / (step + 1))
        (skelly.trial_dir() / f"weights{step}").write_text(f"{args.x} {step}")
        skelly.save_checkpoint(f"weights{step}", iteration=step, monitor="loss", keep_last=1)
        if step == 1 and args.x == 1:
            if args.trouble == "raise" and not (outside / "mended").exists():
                raise ValueError("x is [bold]one")
            if args.trouble == "die":
                os.kill(os.getpid(), 9)
            while args.trouble == "hang" and not (outside / "released").exists():
                time.sleep(0.05)
            while args.trouble == "diverge":
                skelly.metric(loss=99.0)
                time.sleep(0.05)
    (outside / "webhook").write_text(os.environ.get("SKELLY_ALERT_URL", ""))
    with open(outside / "ends", "a") as ends:
        ends.write(f"{args.x}\\n")

if __name__ == "__main__":
    skelly.supply_args(add_args)
    skelly.supply_postprocess(lambda proj: print("postprocess", len(proj.trials())))
    skelly.execute(train)
"""
COMPARED = """
import random, skelly, model

@skelly.experiment
def train():
    skelly.metric(val_acc=random.random() + model.GAIN * (1 + random.random() / 50))
"""

LAUNCHER = """
import subprocess, sys

# As torchrun's ranks do, it has a session of its own.
sys.exit(subprocess.call([sys.executable, "logged.py", *sys.argv[1:]], start_new_session=True))
"""
LOGGED = """
import json, os, random, sys, time
from pathlib import Path
import skelly, model

given = dict(word.split("=", 1) for word in sys.argv[1:])
x, outside = int(given["x"]), Path(given["outside"])
(outside / f"{os.getpid()}.pid").touch()
with skelly.trial("own", params={"x": x, "text": given.get("text")}, seed=int(given["seed"])):
    start = skelly.restore_checkpoint(lambda path: None)
    for step in range(start, 3):
        skelly.metric(iteration=step, start=start, val_acc=random.random() + model.GAIN)
        (skelly.trial_dir() / f"weights{step}").write_text("")
        skelly.save_checkpoint(f"weights{step}", iteration=step, keep_last=1)
        while step == x == 1 and not (outside / "released").exists():
            if (outside / "diverging").exists():
                skelly.metric(loss=99.0)
            time.sleep(0.05)
"""
FOR_WANDB = """
import random, hydra, wandb, model

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(config):
    random.seed(config.seed)
    wandb.init(id="shared", resume="allow", config={"trainer": {"seed": config.seed}})
    gain = (model.GAIN + config.gain) / 2
    wandb.log({"val_acc": random.random() + gain * (1 + random.random() / 50)})

main()
"""


def trials():
    return skelly.Project("proj").trials().sort_values("x")


def ends():
    return sorted(map(int, Path("ends").read_text().split()))


def assert_each_completed_once(xs):
    assert trials()[["x", "status"]].values.tolist() == [[x, "completed"] for x in xs]
    assert trials()["loss.min"].tolist() == [x + 1 / 3 for x in xs]
    assert len(skelly.Project("proj").metrics()) == 3 * len(xs)


def is_hanging():
    if not Path("proj/trials").is_dir():
        return False
    project = skelly.Project("proj")
    return any(
        trial.params["x"] == 1 and [c.iteration for c in trial.checkpoints] == [1]
        for trial in map(project.trial, project.trials()["trial_id"])
    )


class Contract:
    @pytest.fixture
    def launcher(self):
        return []

    @pytest.fixture
    def start(self, script, launcher, backend_flags, tmp_path):
        script(SCRIPT)
        started = []

        def start(*flags, command=()):
            own = [*backend_flags, "--jobs", "2", *flags]
            words = [*own, "--", *command] if command else ["train.py", "--outside", tmp_path, *own]
            started.append(
                subprocess.Popen(
                    [*launcher, sys.executable, "-m", "skelly", "sweep", *words],
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                    # A shell ignores Ctrl-C in its background jobs, and children inherit that.
                    preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                )
            )
            return started[-1]

        yield start
        (tmp_path / "released").touch()
        for driver in started:
            driver.terminate()
            driver.wait(120)
            driver.stdout.close()

    @pytest.fixture
    def sweep(self, start):
        def sweep(*flags, status=0, command=()):
            driver = start(*flags, command=command)
            output = driver.communicate(timeout=300)[0]
            assert driver.returncode == status, output
            return output

        return sweep

    def test_a_grid_runs_once_and_a_second_run_adds_only_what_is_new(self, sweep):
        output = sweep("--grid", "x=0,2", "--code", "007")
        assert output.count("postprocess 2") == 1
        assert_each_completed_once([0, 2])
        best = skelly.Project("proj").best()
        assert (best.checkpoint.read_text(), best.params["code"]) == ("0 2", "007")
        assert (best.trial_dir / "best.ckpt").read_text() == "0 2"
        sweep("--grid", "x=0,2,3", "--code", "007")
        assert_each_completed_once([0, 2, 3])
        assert ends() == [0, 2, 3]

    def test_forks_go_on_from_their_parent_even_once_it_is_gone(self, sweep, python, tmp_path):
        assert python("train.py", "--outside", tmp_path, "--code", "007").returncode == 0
        parent = skelly.Project("proj").trial("last")
        sweep("--fork", f"{parent.id}@2", "--grid", "x=2")
        shutil.rmtree(parent.dir)
        sweep("--fork", f"{parent.id}@2", "--grid", "x=2,3")
        forks = list(map(skelly.Project("proj").trial, trials().trial_id))
        assert [(t.parent, t.params["code"]) for t in forks] == [((parent.id, 2), "007")] * 2
        assert ends() == [0, 2, 3]

    def test_one_failure_is_explained_stops_no_other_and_resumes_later(self, sweep):
        flags = ["--grid", "x=1,2", "--trouble", "raise"]
        assert "ValueError: x is [bold]one" in sweep(*flags, status=1)
        assert trials()["status"].tolist() == ["failed", "completed"]
        Path("mended").touch()
        sweep(*flags)
        assert_each_completed_once([1, 2])
        assert ends() == [1, 2]

    def test_a_retry_resumes_a_killed_trial(self, sweep):
        assert "SIGKILL" in sweep("--grid", "x=1", "--trouble", "die", "--retries", "1")
        assert_each_completed_once([1])

    def test_the_time_limit_interrupts(self, sweep):
        flags = ["--grid", "x=1", "--trouble", "hang", "--time_limit", "5s"]
        assert "time limit" in sweep(*flags, status=1)
        assert trials()["status"].tolist() == ["interrupted"]

    def test_a_stop_file_prunes(self, start, eventually):
        driver = start("--grid", "x=1", "--trouble", "diverge")
        eventually(is_hanging, 120)
        (skelly.Project("proj").trial("last").dir / "stop").touch()
        assert driver.wait(120) == 0
        assert trials()["status"].tolist() == ["pruned"]

    def test_ctrl_c_stops_every_child_and_leaves_it_resumable(self, start, sweep, eventually):
        flags = ["--grid", "x=1", "--trouble", "hang"]
        driver = start(*flags)
        eventually(is_hanging, 120)
        driver.send_signal(signal.SIGINT)
        assert driver.wait(120) in (130, -signal.SIGINT)
        assert "Traceback" not in driver.stdout.read()
        eventually(lambda: trials()["status"].tolist() == ["interrupted"], 30)
        sweep(*flags)
        assert_each_completed_once([1])

    def test_after_kill_9_of_the_driver_the_same_command_finishes(self, start, eventually):
        flags = ["--grid", "x=0,1,2,3", "--trouble", "hang"]
        first = start(*flags)
        eventually(is_hanging, 120)
        first.kill()
        first.wait()
        second = start(*flags)
        eventually(lambda: (trials()["status"] == "completed").sum() >= 3, 120)
        Path("released").touch()
        assert second.wait(120) == 0, second.stdout.read()
        assert_each_completed_once([0, 1, 2, 3])

    def test_compare_runs_each_side_from_its_saved_source(self, script, cli, backend_flags):
        script(COMPARED)
        for gain, flags in ((0, ["--name", "base"]), (0.125, [])):
            script(f"GAIN = {gain}", "model.py")
            assert cli("run", "train.py", *flags).returncode == 0
        Path("train.py").unlink()
        Path("model.py").unlink()
        words = ["compare", "base", "last", "--run", "--jobs", "2", "--format", "json"]
        done = cli(*words, *backend_flags)
        assert done.returncode == 0, done.stderr
        found = json.loads(done.stdout)
        assert (found["outcome"], found["n"], found["caveats"]) == ("better", 3, [])
        table = skelly.Project("proj").trials()
        assert table.groupby("code")["seed"].apply(sorted).tolist() == [[1, 2, 3]] * 2

    def test_a_job_has_the_webhook_and_no_file_does(self, sweep, monkeypatch):
        with webhooks.serving(monkeypatch) as webhook:
            output = sweep("--grid", "x=0")
        assert Path("webhook").read_text() == webhook.url
        stored = [file.read_bytes() for file in Path("proj").rglob("*") if file.is_file()]
        assert stored and not any(webhooks.KEY.encode() in each for each in stored)
        assert webhooks.KEY not in output

    @pytest.fixture
    def command(self, script, tmp_path):
        for source, name in ((LAUNCHER, "launch.py"), (LOGGED, "logged.py")):
            script(source, name)
        script("GAIN = 0", "model.py")
        return [sys.executable, "launch.py", f"outside={tmp_path}", "x={x}", "seed={seed}"]

    @pytest.mark.system
    def test_a_command_stops_whole_and_then_does_only_what_is_missing(
        self, start, sweep, command, script, eventually
    ):
        text = "a b 'c' $HOME {x}"
        flags = ["--grid", "x=0,1", "--grid", f"text={text}", "--seeds", "1"]
        command += ["text={text}"]
        driver = start(*flags, command=command)
        eventually(lambda: is_hanging() and "completed" in trials()["status"].tolist(), 120)
        driver.send_signal(signal.SIGINT)
        assert driver.wait(120) in (130, -signal.SIGINT)
        eventually(lambda: trials()["status"].tolist() == ["completed", "interrupted"], 30)
        eventually(lambda: not living(), 30)
        script("GAIN = 1", "model.py")
        assert "model.py" in sweep(*flags, command=command)
        found = trials()[["x", "text", "seed", "status", "start.last"]].values.tolist()
        assert found == [[0, text, 1, "completed", 0], [1, text, 1, "completed", 2]]
        assert len(list(Path().glob("*.pid"))) == 3 and not Path("own").exists()

    @pytest.mark.system
    def test_a_command_is_pruned(self, start, command, eventually):
        driver = start("--grid", "x=1", "--seeds", "1", command=command)
        eventually(is_hanging, 120)
        Path("diverging").touch()
        (skelly.Project("proj").trial("last").dir / "stop").touch()
        assert driver.wait(120) == 0
        assert trials()["status"].tolist() == ["pruned"]
        eventually(lambda: not living(), 30)

    @pytest.mark.system
    def test_compare_repeats_a_command_under_the_stand_in(self, script, cli, backend_flags):
        script(FOR_WANDB)
        ids = []
        for gain in (0, 0.125):
            script(f"GAIN = {gain}", "model.py")
            script(f"seed: 0\ngain: {gain}", "conf/config.yaml")
            sweep = ["-m", "skelly", "sweep", *backend_flags, "--seeds", "1", "--fresh_code"]
            words = [sys.executable, *sweep, "--", sys.executable, "train.py", "seed={seed}"]
            done = cli("wandb", "--", *words)
            assert done.returncode == 0, done.stderr
            ids.append(skelly.Project("proj").trial("last").id)
        Path("train.py").unlink()
        Path("model.py").unlink()
        flags = ["--run", "--jobs", "2", "--max_seeds", "2", "--format", "json", *backend_flags]
        done = cli("compare", *ids, *flags)
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["difference"] == pytest.approx(0.125, rel=0.02)
        table = skelly.Project("proj").trials()
        assert table.groupby("code")["trainer.seed"].apply(sorted).tolist() == [[1, 2]] * 2
