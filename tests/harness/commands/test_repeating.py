"""`skelly rerun` and `skelly compare --run` on the trials of commands."""

import json
import shutil
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.system

TRAIN = """
import argparse, os, random, skelly
from lib import model

parser = argparse.ArgumentParser()
for flag in ("--lr", "--output_dir", "--api_key"):
    parser.add_argument(flag)
parser.add_argument("--seed", type=int)
args = parser.parse_args()
assert len(args.api_key or "") in (0, 15) and open("../data").read() == "rows"
with skelly.trial(params=args, seed=args.seed, name="run"):
    skelly.metric(val_acc=random.random() + model.GAIN * (1 + random.random() / 50))
    os.makedirs(args.output_dir, exist_ok=True)
    with open(f"{args.output_dir}/seed", "w") as file:
        file.write(str(args.seed))
"""
FOR_WANDB = """
import argparse, random, wandb, model

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
random.seed((args := parser.parse_args()).seed)
wandb.init(project="demo", config=args, id=f"run{model.GAIN}", resume="allow")
wandb.log({"val_acc": random.random() + model.GAIN * (1 + random.random() / 50)})
"""


@pytest.fixture
def code(script, tmp_path, monkeypatch):
    script("rows", "data")
    script(TRAIN, "code/lib/train.py")
    script("", "code/lib/__init__.py")
    script(TRAIN, "code/train.py")
    script(f'{sys.executable} train.py "$@"', "code/run.sh")
    monkeypatch.chdir(tmp_path / "code")
    return lambda gain: script(f"GAIN = {gain}", "code/lib/model.py")


@pytest.mark.parametrize("start", [(sys.executable, "-m", "lib.train"), ("sh", "run.sh")])
def test_each_side_runs_its_own_code_and_keeps_its_outputs(code, skelly_says, made, start):
    for gain in (0, 0.125):
        code(gain)
        words = [*start, "--lr", "{lr}", "--seed", "1", "--output_dir", "out"]
        skelly_says("sweep", "--grid", "lr=007", "--fresh_code", "--", *words)
    code(-5)
    ids = [trial.id for trial in made()]
    found = json.loads(skelly_says("compare", *ids, "--run", "--jobs", 2, "--format", "json").out)
    assert (found["outcome"], found["n"], found["caveats"]) == ("better", 3, [])
    assert len({trial.params["output_dir"] for trial in made()[2:]}) == 4
    for trial in made():
        assert Path(trial.params["output_dir"], "seed").read_text() == str(trial.params["seed"])
        assert (trial.params["lr"], trial.name) == ("007", "run" if trial.id in ids else None)
    skelly_says("rerun", made()[-1].id)


def test_a_rerun_takes_its_secret_again_and_further_flags(code, sweep, skelly_says, made):
    code(0)
    words = "train.py --lr {lr} --seed {seed} --output_dir out --api_key sesame-4711-abc"
    sweep("--grid lr=1 --seeds 1", words)
    assert "done" in sweep("--grid lr=1 --seeds 1 --dry_run", words).out
    shutil.rmtree("lib")
    (first,) = made()
    assert "--api_key" in skelly_says("rerun", first.id, code=2).err
    skelly_says("rerun", first.id, "--api_key", "sesame-4711-abc", "--lr", "2")
    assert [(t.status, t.params["lr"]) for t in made()] == [("completed", x) for x in "12"]
    stored = [file.read_bytes() for file in Path("proj").rglob("*.json")]
    assert stored and not any(b"sesame" in each for each in stored)


def test_a_command_that_reaches_for_todays_code_is_not_repeated(code, script, skelly_says, made):
    code(0)
    script(f'{sys.executable} {Path.cwd()}/train.py "$@"', "code/run.sh")
    words = ["sh", "run.sh", "--seed", "{seed}", "--output_dir", "out"]
    skelly_says("sweep", "--seeds", 1, "--", *words)
    assert "saved code" in skelly_says("rerun", "last", code=1).err and len(made()) == 1


def test_a_command_with_no_way_to_give_a_seed_is_refused(script, sweep, skelly_says, made):
    script("import skelly\nwith skelly.trial(seed=1):\n    skelly.metric(val_acc=1)")
    sweep("--grid x=1,2", "train.py {x}")
    ids = [trial.id for trial in made()]
    assert "{seed}" in skelly_says("compare", *ids, "--run", code=1).err and len(made()) == 2


def test_a_plain_run_under_the_stand_in_is_repeated_under_it(script, cli, skelly_says, made):
    script(FOR_WANDB)
    for gain in (0, 0.125):
        script(f"GAIN = {gain}", "model.py")
        assert cli("wandb", "--", sys.executable, "train.py", "--seed", 1).returncode == 0
    Path("model.py").unlink()
    ids = [trial.id for trial in made()]
    found = json.loads(skelly_says("compare", *ids, "--run", "--jobs", 2, "--format", "json").out)
    assert (found["outcome"], found["n"]) == ("better", 3)
    skelly_says("rerun", ids[0])
    assert [len(trial.attempts) for trial in made()] == [1] * 7


def test_what_a_repeat_writes_is_kept_and_what_goes_meanwhile_stays_gone(script, skelly_says):
    script("""
        import os, shutil, skelly

        with skelly.trial():
            skelly.metric(loss=1)
        if os.path.exists("old"):
            shutil.rmtree(os.path.realpath("old"))
            open("new", "w").close()
    """)
    skelly_says("sweep", "--", sys.executable, "-m", "train")
    Path("old").mkdir()
    skelly_says("rerun", "last")
    assert Path("new").is_file() and not Path("old").is_symlink()


CONFIGURED = """
import json, os, random, sys, wandb

random.seed(int(sys.argv[2]))
with open("hp.json") as file:
    gain = json.load(file)["gain"] + float(os.environ.get("AUG", 0))
wandb.init()
wandb.log({"val_acc": random.random() + gain * (1 + random.random() / 50)})
with open("results.json", "w") as file:
    json.dump(random.random(), file)
"""


@pytest.mark.parametrize("edited", ["jobs/run.sh", "hp.json"])
def test_a_shell_script_or_a_config_counts_as_code_and_each_side_has_its_own(
    script, skelly_says, made, edited
):
    script(CONFIGURED, "src/train.py")
    python = f"{sys.executable} -m skelly wandb -- {sys.executable}"
    texts = {
        "jobs/run.sh": f'#!/bin/sh\nAUG=%s {python} src/train.py "$@"',
        "hp.json": '{"gain": %s}',
    }
    for name, text in texts.items():
        script(text % 0, name)
    Path("jobs/run.sh").chmod(0o755)
    words = ["--seeds", 1, "--", "jobs/run.sh", "--seed", "{seed}"]
    skelly_says("sweep", *words)
    assert "has changed" not in skelly_says("sweep", "--fresh_code", *words).err
    script(texts[edited] % 0.125, edited)
    assert edited in skelly_says("sweep", *words).err
    skelly_says("sweep", "--fresh_code", *words)
    ids = [trial.id for trial in made()]
    found = json.loads(skelly_says("compare", *ids, "--run", "--jobs", 2, "--format", "json").out)
    assert (found["outcome"], found["n"], found["caveats"]) == ("better", 3, [])
    assert found["difference"] == pytest.approx(0.125, rel=0.02)


@pytest.mark.parametrize(
    ("line", "said"),
    [("cat {here}/a.yaml", "absolute path"), ("export API_KEY=sesame-4711-abc", "lacks a secret")],
)
def test_an_edited_file_whose_copy_cannot_stand_in_is_refused(
    script, skelly_says, made, line, said
):
    script("import skelly\nwith skelly.trial():\n    skelly.metric(loss=1)")
    text = f"{line.format(here=Path.cwd())}\n{sys.executable} train.py\n"
    script(text, "run.sh")
    script("a: 1", "a.yaml")
    skelly_says("sweep", "--", "sh", "run.sh")
    skelly_says("rerun", "last")
    assert not any(b"sesame" in f.read_bytes() for f in Path("proj").rglob("*") if f.is_file())
    script(f"{text}true", "run.sh")
    script("a: 2", "a.yaml")
    assert said in skelly_says("rerun", "last", code=1).err and len(made()) == 2


def test_a_plain_run_is_not_repeated_on_todays_config(script, cli, skelly_says, made):
    script(CONFIGURED.replace("init()", "init(config={'gain': gain})"))
    for gain in (0, 1):
        script(f'{{"gain": {gain}}}', "hp.json")
        assert cli("wandb", "--", sys.executable, "train.py", "--seed", 1).returncode == 0
    ids = [trial.id for trial in made()]
    assert "hp.json has changed" in skelly_says("compare", *ids, "--run", code=1).err
    assert len(made()) == 2


@pytest.mark.parametrize(("flags", "added"), [(["--seed", 1], 2), ([], 1)])
def test_a_seed_that_the_script_does_not_record_is_not_run_again(
    script, cli, skelly_says, made, flags, added
):
    script(FOR_WANDB.replace("config=args, ", "").replace("type=int", "type=int, default=2"))
    for gain in (0, 0.125):
        script(f"GAIN = {gain}", "model.py")
        assert cli("wandb", "--", sys.executable, "train.py", *flags).returncode == 0
    skelly_says("compare", *(t.id for t in made()), "--run", "--jobs", 2, "--max_seeds", 3)
    assert sorted(trial.params["seed"] for trial in made()[2:]) == [added, added, 3, 3]


def test_run_resumes_a_function_under_the_stand_in_if_it_ran_so(script, cli, made):
    script("""
        import os, skelly, wandb

        @skelly.experiment
        def train():
            wandb.init()
            wandb.log({"loss": 1})
            assert os.path.exists("mended")
    """)
    assert cli("wandb", "--", sys.executable, "-m", "skelly", "run", "train.py").returncode == 1
    Path("mended").touch()
    done = cli("run", "--resume", "last")
    assert done.returncode == 0, done.stderr
    assert [(trial.status, len(trial.attempts)) for trial in made()] == [("completed", 2)]


def test_run_says_how_to_resume_a_wandb_run(script, cli, skelly_says, made, monkeypatch):
    script("import os, wandb\nwandb.init()\nassert os.path.exists('mended')")
    assert cli("wandb", "--", sys.executable, "train.py").returncode == 1
    Path("mended").touch()
    for word in skelly_says("run", "--resume", "last", code=2).err.split():
        if word.startswith("WANDB_"):
            monkeypatch.setenv(*word.split("="))
    assert cli("wandb", "--", sys.executable, "train.py").returncode == 0
    assert [(trial.status, len(trial.attempts)) for trial in made()] == [("completed", 2)]
