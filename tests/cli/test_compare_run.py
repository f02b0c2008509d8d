"""`skelly compare --run`, on local processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import skelly

MODEL = """
import random
GAIN = {gain}

def score(rng=random):
    return rng.random() + GAIN * (1 + rng.random() / 50)
"""
ARGPARSE = """
import skelly, model

def add_args(parser):
    parser.add_argument("--lr", type=float, default=0.1)
    {flags}

def train(args):
    {body}
    skelly.metric(val_acc=model.score())

skelly.supply_args(add_args)
skelly.execute(train)
"""
PLAIN = ARGPARSE.format(flags="", body="")
STYLES = {
    "decorator": """
        import random, dataclasses, skelly, model
        @dataclasses.dataclass
        class Train:
            seed: int = 7
        @dataclasses.dataclass
        class Config:
            lr: float = 0.1
            train: Train = dataclasses.field(default_factory=Train)
        @skelly.experiment
        def main(config: Config):
            skelly.metric(val_acc=model.score(random.Random(config.train.seed)))
        skelly.execute(main)
        """,
    "call": """
        import skelly, model
        @skelly.experiment(project="other")
        def prepare():
            pass
        @skelly.experiment
        def main(lr):
            skelly.metric(val_acc=model.score())
        prepare()
        main(0.3, seed=5)
        """,
    "block": """
        import os, skelly, model
        params = {"lr": 0.3, "data": os.path.dirname(os.path.abspath(__file__))}
        with skelly.trial(params=params, seed=0, name="mine", tags=["paper"]):
            skelly.metric(val_acc=model.score())
        """,
    "unseeded block": """
        import skelly, model
        with skelly.trial(params={"lr": 0.3}):
            skelly.metric(val_acc=model.score())
        """,
    "bare block": """
        import skelly, model
        with skelly.trial():
            skelly.metric(val_acc=model.score())
        """,
    "block with flags": """
        import argparse, random, skelly, model
        parser = argparse.ArgumentParser()
        parser.add_argument("--seed", type=int, default=3)
        args = parser.parse_args()
        rng = random.Random(args.seed)
        with skelly.trial(params=args):
            skelly.metric(val_acc=model.score(rng))
        """,
}


def records():
    paths = Path("proj/trials").glob("[!.]*/trial.json")  # A hidden folder is about to be renamed.
    return [json.loads(path.read_text()) for path in sorted(paths)]


def added():
    return [record for record in records() if "compare" in record["launch"]]


def seeds():
    return sorted(record["params"]["seed"] for record in added())


@pytest.fixture
def sides(script, python):
    """Run a script before and after an edit to its model, and return the two trials' ids."""

    def run(source=PLAIN, *flags, gains=(0, 0.1), edit="", env=None):
        ids = []
        script(source)
        for gain, extra in zip(gains, ("", edit), strict=True):
            script(MODEL.format(gain=gain) + extra, "model.py")
            python("-B", "train.py", *flags, env=env)
            ids.append(records()[-1]["id"])
        return ids

    return run


@pytest.fixture
def settle(command):
    def run(*words, code=0):
        done = command("compare", "--run", "--format", "json", *words)
        assert done.code == code, done.err
        return done

    return run


def test_an_edit_is_settled_from_saved_source_and_then_nothing_starts(script, cli, command):
    script(PLAIN)
    script("lr: 0.3", "config.yaml")
    for gain, flags in ((0, ["--name", "base"]), (0.125, ["--tag", "new"])):
        script(MODEL.format(gain=gain), "model.py")
        assert cli("run", "train.py", "--config", "config.yaml", *flags).returncode == 0
    for name in ("train.py", "model.py", "config.yaml"):
        os.remove(name)

    planned = command("compare", "base", "last", "--run", "--dry_run")
    assert "38 runs" in planned.err and not added()
    done = command("compare", "base", "last", "--run", "--expect", "better")
    assert (done.code, "B is better by 0.1" in done.prose) == (0, True), done.err
    assert seeds() == [2, 2, 3, 3] and len(records()) == 6
    for record in added():
        assert (record["name"], record["tags"], record["params"]["lr"]) == (None, [], 0.3)
        assert record["launch"]["script"] == os.path.abspath("train.py")
        assert record["provenance"]["source"]["root"] == os.getcwd()
    assert skelly.Project().trials()["code"].value_counts().tolist() == [3, 3]
    assert command("compare", "base", "last", "--run").out == done.out
    assert command("compare", "base", "last").out == done.out
    assert len(records()) == 6
    assert cli("rerun", added()[0]["id"]).returncode == 0


@pytest.mark.parametrize("style", STYLES)
def test_every_style_gets_other_seeds_and_an_added_trial_can_be_rerun(sides, settle, cli, style):
    ids = sides(STYLES[style], gains=(0, 100))
    found = settle(*ids, "--jobs", 2).json()
    assert (found["outcome"], found["differs"]["files"]) == ("better", ["model.py"])
    assert len(records()) == 2 * found["n"] and len(added()) == 2 * found["n"] - 2
    assert skelly.Project().trials()["val_acc.last"].nunique() == len(records())
    assert {(record["name"], *record["tags"]) for record in added()} == {(None,)}
    assert len(list(Path("other").glob("trials/*"))) == (2 if style == "call" else 0)
    again = cli("rerun", added()[0]["id"])
    assert again.returncode == 0, again.stdout + again.stderr


def test_lone_seeds_are_filled_in_first_and_the_limit_holds(sides, settle, python):
    ids = sides(edit="def score(): return random.random() * 0 + random.random()")
    python("-B", "train.py", "--seed", 40)
    done = settle(*ids, "--max_seeds", 3, "--expect", "better", code=3)
    assert (done.json()["outcome"], done.json()["n"]) == ("undecided", 3)
    assert [record["params"]["seed"] for record in added()] == [40, 2, 2]
    assert "--max_seeds" in done.err
    settle(*ids, "--max_seeds", 3)
    assert len(added()) == 3


def test_the_order_in_which_jobs_end_does_not_change_the_answer(sides, settle, command):
    # Seed 2 ends only after seed 3, so a look at what has ended would be out of order.
    body = "import glob, time\n    " + "\n    ".join(
        [
            "while args.seed == 2 and len(glob.glob('ended-3-*')) < 2: time.sleep(0.02)",
            "open(f'ended-{args.seed}-{model.GAIN}', 'w').close()",
        ]
    )
    ids = sides(ARGPARSE.format(flags="", body=body))
    found = settle(*ids, "--jobs", 4).json()
    assert (found["outcome"], seeds()) == ("better", [2, 2, 3, 3, 4, 4])
    assert {record["status"] for record in records()} == {"completed"}
    assert command("compare", *ids, "--format", "json").json() == found


def test_a_selected_side_is_judged_on_seeds_that_nothing_has_used(sides, settle, logged):
    first, _ = sides()
    logged("val_acc", [0.0], params={"lr": 9}, seed=3)
    found = settle(first, "best", "--jobs", 2).json()
    assert (found["outcome"], found["n"], seeds()) == ("better", 3, [2, 2, 4, 4, 5, 5])
    assert all(record["launch"]["compare"]["fresh"] for record in added())
    assert settle(first, "best").json() == found and len(added()) == 6


def test_every_task_gets_each_seed_even_one_that_a_side_lacks(sides, settle, python):
    ids = sides(ARGPARSE.format(flags="parser.add_argument('--env', default='a')", body=""))
    python("-B", "train.py", "--env", "b")
    found = settle(*ids, "--per", "env", "--max_seeds", 2, "--jobs", 2).json()
    assert [(task["task"], task["n"]) for task in found["tasks"]] == [("a", 2), ("b", 2)]
    assert len(records()) == 8


@pytest.mark.parametrize(
    "edit",
    [
        "def score(): return float('nan')",
        "def score(): raise ValueError('no')",
        "def score(): return 5 + random.Random(0).random()",
    ],
)
def test_it_gives_up_on_a_side_that_diverges_raises_or_ignores_its_seed(sides, settle, edit):
    found = settle(*sides(edit=edit), "--jobs", 2).json()
    assert found["outcome"] == "undecided" and len(added()) <= 6
    blocking = [caveat["kind"] for caveat in found["caveats"] if caveat["blocks"]]
    assert blocking == ["constant" if "Random" in edit else "diverged"]


OUTPUT = ARGPARSE.format(
    flags="parser.add_argument('--out_dir', default='out'); parser.add_argument('--ckpt')",
    body="open(args.ckpt or f'{args.out_dir}/weights', 'a').write(str(args.seed))",
)


@pytest.mark.parametrize("inner", [False, True])
def test_each_added_trial_writes_to_a_folder_of_its_own(sides, settle, inner):
    os.mkdir("out")
    ids = sides(OUTPUT, *["--ckpt", "out/weights"] * inner)
    if inner:
        assert "--ignore ckpt" in settle(*ids, code=1).err and not added()
    settle(*ids, "--max_seeds", 2, *["--ignore", "ckpt"] * inner)
    assert Path("out/weights").read_text() == "11"
    folders = {record["params"]["out_dir"] for record in added()}
    assert [Path(folder, "weights").read_text() for folder in folders] == ["2", "2"]


@pytest.mark.parametrize(("name", "path"), [("save_dir", "kept"), ("ckpt_path", "kept/m.pt")])
def test_any_other_path_that_a_side_wrote_is_safe_too(sides, settle, name, path):
    os.mkdir("kept")
    Path("start.pt").touch()
    flags = f"parser.add_argument('--{name}'); parser.add_argument('--init_ckpt')"
    file = "args.save_dir + '/m.pt'" if name == "save_dir" else "args.ckpt_path"
    source = ARGPARSE.format(flags=flags, body=f"open({file}, 'w').write(str(args.seed))")
    ids = sides(source, f"--{name}", path, "--init_ckpt", "start.pt")
    assert f"--ignore {name}" in settle(*ids, code=1).err and not added()
    settle(*ids, "--max_seeds", 2, "--ignore", f"{name},init_ckpt")
    assert Path("kept/m.pt").read_text() == "1"
    assert len({record["params"][name] for record in added()}) == 2
    assert {record["params"]["init_ckpt"] for record in added()} == {"start.pt"}


def test_a_side_whose_score_was_corrected_is_not_run_from_its_faulty_source(sides, settle):
    ids = sides()
    with skelly.reopen(Path("proj/trials", ids[0]), replace=["val_acc"]):
        skelly.metric(iteration=0, val_acc=0.1)
    assert "corrected" in settle(*ids, code=1).err and not added()


def test_one_score_that_ties_is_checked_on_more_seeds(sides, settle):
    found = settle(*sides(gains=(0, 0), edit="UNUSED = 1")).json()
    assert (found["outcome"], found["n"], found["caveats"]) == ("same", 3, [])


BLOCK = """
import os, skelly, model
with skelly.trial(params={params}):
    skelly.metric(val_acc=model.score())
"""


@pytest.mark.parametrize(
    ("params", "word"),
    [
        ("{'out_dir': 'out'}, seed=1", "--out_dir"),
        ("{'train': {'seed': 4}}", "--train.seed"),
        ("{'seed': 4}", "--seed"),
        ("{'lr': os.environ.get('RATE')}, seed=1", "--ignore lr"),
    ],
)
def test_a_block_that_cannot_be_repeated_starts_nothing(sides, settle, params, word):
    done = settle(*sides(BLOCK.format(params=params), env={"RATE": "3"}), code=1)
    assert word in done.err and not done.out and len(records()) == 2


@pytest.mark.parametrize(
    "harm", ["imported", "notebook", "uncopied", "edited", "lost", "ranks", "process group"]
)
def test_a_side_that_cannot_run_again_starts_nothing_on_either(sides, settle, harm):
    ids = sides()
    folder, record = Path("proj/trials", ids[1]), records()[1]
    record["params"]["lr"] = 0.5
    if harm == "imported":
        record["launch"] = {"imported": {"tool": "wandb"}}
    elif harm == "notebook":
        record["launch"]["script"] = None
    elif harm == "uncopied":
        record["provenance"]["source"]["files"] = {}
    elif harm == "ranks":
        record["provenance"]["environment"]["WORLD_SIZE"] = "4"
    elif harm == "process group":
        record["attempts"][-1]["ranks"] = 2
    elif harm == "edited":
        next(folder.rglob("model.py")).write_text("GAIN = 3")
    else:
        next(folder.rglob("model.py")).unlink()
    (folder / "trial.json").write_text(json.dumps(record))
    assert "Cannot add seeds to B" in settle(*ids, code=1).err and len(records()) == 2


def test_a_secret_is_given_again_and_never_stored(sides, settle):
    secret = "hunter2-hunter2"
    body = f"assert len(args.api_key) == {len(secret)}"
    source = ARGPARSE.format(flags="parser.add_argument('--api_key')", body=body)
    ids = sides(source, "--api_key", secret)
    assert "--run -- " in settle(*ids, code=1).err and not added()
    settle(*ids, "--max_seeds", 2, "--", "--api_key", secret)
    assert [record["status"] for record in added()] == ["completed"] * 2
    stored = [path.read_bytes() for path in Path("proj").rglob("*") if path.is_file()]
    assert stored and not any(secret.encode() in content for content in stored)


def test_it_stops_when_an_added_trial_is_not_of_its_side(sides, settle):
    source = """
        import random, skelly, model
        with skelly.trial(seed=1) as trial:
            trial.update_params({"width": random.random()})
            skelly.metric(val_acc=model.score())
        """
    ids = sides(source)
    for _ in range(2):
        assert "--ignore width" in settle(*ids, code=1).err and len(added()) == 1
    assert settle(*ids, "--ignore", "width").json()["outcome"] == "better"
    assert seeds() == [2, 2, 3, 3]


def test_a_script_that_puts_the_working_tree_on_its_path_gets_the_saved_modules(sides, settle):
    found = settle(*sides(f"import sys; sys.path.insert(0, '.')\n{PLAIN}")).json()
    assert (found["outcome"], found["n"]) == ("better", 3)


def test_it_stops_when_an_added_trial_was_finished_on_other_code(sides, settle, cli):
    body = "import os\n    if args.seed == 2 and not os.path.exists('go'): os.abort()"
    ids = sides(ARGPARSE.format(flags="", body=body))
    settle(*ids, code=1)
    Path("go").touch()
    Path("model.py").write_text(MODEL.format(gain=0.75))
    (of_a,) = added()
    assert cli("run", "--resume", of_a["id"]).returncode == 0
    assert "code differs in model.py" in settle(*ids, code=1).err and len(added()) == 1


def test_a_resumed_side_runs_from_its_latest_source(script, python, settle):
    script(PLAIN)
    for source, flags in (
        (MODEL.format(gain=0), ["--name", "a"]),
        ("def score(): raise ValueError", ["--name", "b"]),
        (MODEL.format(gain=0.1), ["--resume", "b"]),
    ):
        script(source, "model.py")
        python("-B", "train.py", *flags)
    assert settle("a", "b").json()["outcome"] == "better"


def test_only_the_sides_own_block_of_a_loop_is_kept(script, python, settle):
    script(MODEL.format(gain=0), "model.py")
    source = """
        import skelly, model
        for model.GAIN in (0.2, 0, 0.1, 0.3):
            with skelly.trial(params={"gain": model.GAIN}, seed=1, name=f"g{model.GAIN}"):
                skelly.metric(val_acc=model.score())
        """
    python(script(source))
    assert settle("g0", "g0.1").json()["outcome"] == "better"
    assert [record["params"]["gain"] for record in records()[4:]] == [0, 0.1, 0, 0.1]


@pytest.mark.system
def test_a_hydra_script_is_given_its_seed_as_an_override(script, sides, settle):
    script("lr: 0.1\ntrain: {seed: 9}", "config.yaml")
    source = """
        import random, hydra, skelly, model
        @hydra.main(config_path=".", config_name="config", version_base=None)
        def main(cfg):
            with skelly.trial(params=cfg):
                skelly.metric(val_acc=model.score(random.Random(cfg.train.seed)))
        main()
        """
    settle(*sides(source, "lr=0.2"), "--max_seeds", 2)
    assert [record["params"] for record in added()] == [{"lr": 0.2, "train.seed": 1}] * 2


def test_a_loggers_own_trial_is_added_to_if_the_script_has_a_seed_flag(sides, settle):
    source = """
        import argparse, random, model
        from skelly.interop.tensorboard import SummaryWriter
        parser = argparse.ArgumentParser()
        parser.add_argument("--seed", type=int, default=1)
        random.seed(parser.parse_args().seed)
        with SummaryWriter() as writer:
            writer.add_scalar("val_acc", model.score(), 0)
        """
    assert settle(*sides(source, gains=(0, 100)), "--max_seeds", 2).json()["n"] == 2
    assert seeds() == [2, 2]  # The first runs had the default, though they did not record it.


@pytest.mark.system
def test_the_built_in_classifier_gets_more_seeds(cli, settle):
    for lr in ("0.01", "0.05"):
        done = cli("run", "--arch", "MLP", "--epochs", 1, "--lr", lr, "--name", lr)
        assert done.returncode == 0, done.stderr
    assert settle("0.01", "0.05", "--max_seeds", 2).json()["n"] == 2
    launches = {(r["launch"]["module"], r["launch"]["script"]) for r in records()}
    assert seeds() == [2, 2] and launches == {("skelly.recipes.classifier", None)}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_goes_on_after_it_is_stopped(sides, settle, eventually, number):
    body = (
        "import os, time\n    while args.seed == 3 and not os.path.exists('go'): time.sleep(0.02)"
    )
    ids = sides(ARGPARSE.format(flags="", body=body))
    with subprocess.Popen(
        [sys.executable, "-m", "skelly", "compare", *ids, "--run", "--jobs", "2"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        try:
            eventually(lambda: seeds() == [2, 2, 3, 3])
        finally:
            driver.send_signal(number)
    Path("go").touch()
    assert driver.returncode == (130 if number == signal.SIGINT else -number)
    assert settle(*ids).json()["outcome"] == "better"
    assert seeds() == [2, 2, 3, 3] and {record["status"] for record in added()} == {"completed"}


def test_a_killed_run_stops_it_and_can_be_resumed_by_hand(sides, settle, cli):
    body = (
        "import os\n    if args.seed == 2 and model.GAIN and not os.path.exists('go'): os.abort()"
    )
    ids = sides(ARGPARSE.format(flags="", body=body))
    assert "SIGABRT" in settle(*ids, code=1).err and seeds() == [2, 2]
    Path("go").touch()
    assert cli("run", "--resume", added()[-1]["id"]).returncode == 0
    assert settle(*ids).json()["outcome"] == "better" and seeds() == [2, 2, 3, 3]


@pytest.mark.parametrize(
    "words",
    [
        ["--jobs", "2"],
        ["--retries", "0"],
        ["--max_seeds", "5"],
        ["--", "--api_key", "x"],
        ["--run", "--jobs", "0"],
        ["--run", "--max_seeds", "0"],
        ["--run", "--slurm_time", "1h"],
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(logged, command, words):
    for name in "ab":
        logged("val_acc", [0.5], params={"arch": name}, name=name)
    done = command("compare", "a", "b", *words)
    assert (done.code, done.out) == (2, "")
