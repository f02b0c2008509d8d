import json
import shutil
from pathlib import Path

import pytest

HEAD = """
    import os, random, sys, time
    from pathlib import Path
    import skelly
    from helper import scale

    def work(lr):
        data = float(Path("x.txt").read_text() + (Path(__file__).parent / "y.txt").read_text())
        for step in range(3):
            skelly.metric(loss=scale * lr * data + random.random(), step_time=time.time())
            if os.environ.get("STOP") and step == 1:
                raise KeyboardInterrupt
"""
STYLES = {
    "argparse": """
    def train(args):
        work(args.lr)

    if __name__ == "__main__":
        skelly.supply_args(lambda parser: parser.add_argument("--lr", type=float, required=True))
        skelly.execute(train)
    """,
    "decorator": """
    @skelly.experiment
    def train(lr: float):
        work(lr)
    """,
    "call": """
    @skelly.experiment
    def train(lr):
        work(lr)

    for seed in (5, 6):
        train(float(sys.argv[2]), seed=seed)
    """,
    "block": """
    with skelly.trial("proj", {"lr": sys.argv[2]}, seed=2, resume="auto"):
        work(float(sys.argv[2]))
    """,
}


def records(project="proj"):
    return [json.loads(p.read_text()) for p in sorted(Path(project).glob("trials/*/trial.json"))]


@pytest.fixture
def original(script, cli, python):
    def run(style, **options):
        script(HEAD + STYLES[style], "code/train.py")
        script("scale = 2", "code/helper.py")
        Path("x.txt").write_text("1")
        Path("code/y.txt").write_text("5")
        words = ["code/train.py", "--lr", "0.25"]
        return cli("run", *words, **options) if style == "decorator" else python(*words, **options)

    return run


@pytest.mark.parametrize("style", STYLES)
def test_a_trial_is_reproduced_after_its_code_and_project_have_changed(original, cli, style):
    original(style)
    Path("code/helper.py").write_text("scale = 3")
    Path("code/train.py").unlink()
    shutil.move("proj", "moved")
    before = records("moved")
    snapshot = sorted(Path("moved").glob("trials/*/source/**/*"))
    for _ in range(2):  # The second time, it is the rerun's turn.
        done = cli("rerun", "moved", "last")
        assert done.returncode == 0, done.stdout + done.stderr
        assert "The metrics match: 3 values" in done.stdout
        assert "Ignored, and different: step_time" in done.stdout
    *old, first, second = records("moved")
    assert old == before
    assert first["params"] == second["params"] == old[-1]["params"]
    assert second["launch"]["rerun_of"] == first["id"]
    assert second["launch"]["script"] == old[-1]["launch"]["script"]
    assert sorted(Path("moved").glob("trials/*/source/**/*"))[: len(snapshot)] == snapshot
    assert not Path("proj").exists()


def test_a_difference_is_located_and_the_environment_compared(original, cli):
    original("argparse")
    Path("x.txt").write_text("2")
    done = cli("rerun", "last", env={"OMP_NUM_THREADS": "7"})
    assert done.returncode == 3
    assert "loss, iteration 0: was 7.634364244112401, now 12.634364244112401" in done.stdout
    assert "$OMP_NUM_THREADS: was" in done.stdout


def test_an_interrupted_trial_is_compared_as_far_as_it_went(original, cli):
    original("argparse", env={"STOP": "1"})
    done = cli("rerun", "last")
    assert done.returncode == 0
    assert "match: 2 values" in done.stdout
    assert "The original is interrupted" in done.stdout


def test_a_rerun_that_fails_is_no_match(original, cli):
    original("decorator")
    Path("x.txt").unlink()
    done = cli("rerun", "last")
    assert done.returncode == 1
    assert "FileNotFoundError" in done.stderr
    assert "is failed, so nothing is compared" in done.stdout


@pytest.mark.parametrize(
    "source",
    [
        "@skelly.experiment\ndef train(api_key: str):\n  skelly.metric(n=len(api_key))",
        "with skelly.trial():\n  skelly.metric(n=len(sys.argv[2]))",
    ],
)
def test_a_secret_is_asked_for_by_name(script, cli, source):
    script(f"import sys, skelly\n{source}")
    cli("run", "train.py", "--api_key", "k3y-0f-mine")
    refused = cli("rerun", "last")
    assert (refused.returncode, len(records())) == (2, 1)
    assert "--api_key VALUE" in refused.stderr
    assert cli("rerun", "last", "--api_key", "k3y-0f-mine").returncode == 0
    assert "k3y" not in json.dumps(records())


def test_a_module_of_a_package_is_rerun_and_resumed(script, python, cli):
    script("scale = 2", "pkg/helper.py")
    source = "import skelly\nfrom .helper import scale\n"
    script(
        f"{source}def train(args): skelly.metric(x=scale)\nskelly.execute(train)", "pkg/train.py"
    )
    python("-m", "pkg.train")
    assert "resumed" in cli("run", "--resume", "last").stderr
    script("scale = 30", "pkg/helper.py")
    assert "The metrics match" in cli("rerun", "last").stdout


def test_a_module_is_rerun_when_its_package_lies_below_the_root(script, python, cli):
    library = script("", "lib/helper.py").parent
    source = "import helper, skelly\nskelly.execute(lambda args: skelly.metric(x=1))"
    script(source, "work/pkg/train.py")
    env = {"PYTHONPATH": str(library)}
    python("-m", "pkg.train", "--project", "../proj", cwd="work", env=env)
    assert records()[0]["provenance"]["source"]["script"] == "work/pkg/train.py"
    done = cli("rerun", "last", env=env)
    assert "The metrics match" in done.stdout, done.stderr


def test_code_that_was_never_in_a_file_cannot_be_rerun(python, cli):
    python("-c", "import skelly\nwith skelly.trial(): skelly.metric(x=1)")
    done = cli("rerun", "last")
    assert done.returncode == 1
    assert "cannot be rerun: it came from a notebook" in done.stderr


def test_a_picked_function_that_takes_args_is_found_again(cli, script):
    script("""
        import skelly

        def train(args):
            skelly.metric(loss=1.0)

        def evaluate(args):
            skelly.metric(test_acc=0.5)

        if __name__ == "__main__":
            skelly.execute(train)
        """)
    for words in (["run", "train.py:evaluate"], ["rerun", "last"], ["run", "--resume", "last"]):
        done = cli(*words)
        assert done.returncode == 0, done.stderr
