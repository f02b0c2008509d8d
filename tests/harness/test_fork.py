"""`--fork` and `fork=` in scripts that take their parameters from skelly."""

import shutil

import pytest

import skelly

TRAIN = """
from pathlib import Path

import skelly

@skelly.experiment
def train(lr: float = 1.0, steps: int = 4, data: Path = Path("a"), out_dir: str = ""):
    assert isinstance(data, Path)
    total, file = [0.0], skelly.trial_dir() / "total.txt"
    start = skelly.restore_checkpoint(lambda path: total.append(float(path.read_text())))
    for step in range(start, steps):
        total.append(total[-1] + lr)
        skelly.metric(iteration=step, loss=total[-1])
        (file := file.with_name(f"{step}.txt")).write_text(str(total[-1]))
        skelly.save_checkpoint(file, iteration=step)

if __name__ == "__main__":
    skelly.execute(train)
"""


def ok(process):
    assert process.returncode == 0, process.stderr
    return process


def last_losses():
    trials = skelly.Project("proj").trials()
    return dict(zip(trials.trial_id, trials["loss.last"], strict=True))


@pytest.fixture
def parent(script, python):
    path = script(TRAIN, "train.py")
    ok(python(path, "--name", "base", "--data", "b", "--seed", "7", "--lr", "2", "--out_dir", "o"))
    return skelly.Project("proj").trial("base")


def test_a_fork_needs_no_script_and_is_resumed_and_rerun_from_the_same_place(parent, cli):
    forked = ok(cli("run", "--fork", "base@1", "--lr", "10", "--name", "branch"))
    assert "write over the parent's" in forked.stderr
    fork = skelly.Project("proj").trial("branch")
    assert fork.params == parent.params | {"lr": 10}
    assert (fork.parent, last_losses()[fork.id]) == ((parent.id, 1), 24)
    assert cli("compare", "base", "branch", "--run").returncode == 1
    shutil.rmtree(parent.dir)
    assert "The metrics match" in ok(cli("rerun", "proj", "branch")).stdout
    ok(cli("run", "--resume", "branch", "--steps", "5", "--allow_changes"))
    assert sorted(last_losses().values()) == [24, 34]


@pytest.mark.system
def test_a_sweep_forks_each_point_once(parent, cli, python):
    ok(python("train.py", "--name", "other", "--seed", "8"))
    words = ["sweep", "train.py", "--grid", "fork=base@1,other@1", "--grid", "lr=10,20"]
    for _ in range(2):
        ok(cli(*words))
    project = skelly.Project("proj")
    found = {project.trial(key): loss for key, loss in last_losses().items()}
    forks = {(each.params["seed"], loss) for each, loss in found.items() if each.parent}
    assert (len(found), forks) == (6, {(7, 24), (7, 44), (8, 22), (8, 42)})
    plan = ok(cli("sweep", "--fork", "base@2", "--grid", "lr=10,20", "--dry_run")).stdout
    assert "2 new" in plan
    shutil.rmtree(parent.dir)
    assert "4 done" in ok(cli(*words, "--dry_run")).stdout


def test_a_fork_is_synced_with_all_that_it_needs(parent, cli):
    ok(cli("run", "--fork", "base@1", "--steps", "2", "--name", "branch"))
    ok(cli("sync", "proj", "copy"))
    shutil.rmtree("proj")
    shutil.rmtree(skelly.Project("copy").trial("base").dir)
    ok(cli("run", "--project", "copy", "--resume", "branch", "--steps", "3", "--allow_changes"))
    assert skelly.Project("copy").best("loss").value == 6


def test_a_call_can_fork():
    @skelly.experiment
    def train(lr, width=3):
        start = skelly.restore_checkpoint(lambda path: None)
        (skelly.trial_dir() / "w").write_text("w")
        skelly.save_checkpoint("w", iteration=start)
        return lr, width, start

    train(0.1, width=5, seed=4)
    assert train(fork="last") == (0.1, 5, 1)
    assert train(0.3, fork="last") == (0.3, 5, 2)
    assert set(skelly.Project("proj").trials().seed) == {4}


def test_a_script_that_has_a_fork_of_its_own_keeps_it(values):
    @skelly.experiment
    def train(**options):
        return options

    assert train(fork="knife") == {"fork": "knife"}
    assert values(lambda parser: parser.add_argument("--fork"), "--fork x") == {"fork": "x"}
    assert values(lambda parser: parser.set_defaults(fork=True)) == {"fork": True}


def test_a_block_is_rerun_from_the_checkpoint_that_it_forked(script, python, cli):
    source = """
        import sys, skelly

        with skelly.trial(name=sys.argv[1], **{sys.argv[2]: sys.argv[3]}) as trial:
            start = skelly.restore_checkpoint(lambda path: None)
            skelly.metric(iteration=start, loss=start)
            (trial.dir / f"{start}.txt").write_text("w")
            skelly.save_checkpoint(f"{start}.txt", iteration=start)
    """
    path = script(source)
    ok(python(path, "base", "tags", "t"))
    ok(python(path, "branch", "fork", "base"))
    ok(python(path, "base", "resume", "base"))
    assert "The metrics match" in ok(cli("rerun", "proj", "branch")).stdout
