import argparse
import dataclasses
import enum
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import skelly
from skelly.errors import UsageError


class Color(enum.Enum):
    RED = 1
    BLUE = 2


class Size:
    def __init__(self, text):
        self.sides = [int(side) for side in text.split("x")]

    def __repr__(self):
        return f"Size{self.sides}"


@pytest.fixture
def run():
    """Run a style A script with these flags, and return the values that its function got."""

    def train(args):
        skelly.metric(loss=getattr(args, "lr", 1))
        return vars(args)

    def execute(add_args, line, check=None):
        skelly.supply_args(add_args, check)
        return skelly.execute(train, line.split())

    return execute


def flags(**defaults):
    def add_args(parser):
        for name, default in defaults.items():
            parser.add_argument(f"--{name}", type=type(default), default=default)

    return add_args


def refusal(capfd, run, *args):
    with pytest.raises(SystemExit) as stop:
        run(*args)
    assert stop.value.code == 2
    return capfd.readouterr().err


def test_objects_required_flags_and_a_deleted_config_come_back(run, trials):
    def add_args(parser):
        parser.add_argument("--size", type=Size, required=True)
        parser.add_argument("--out", type=Path)
        parser.add_argument("--color", type=lambda text: Color[text])
        parser.add_argument("--also", action="append")
        parser.add_argument("--fast", action="store_true")
        fit = parser.add_subparsers(required=True).add_parser("fit")
        fit.add_argument("data")

    Path("c.yaml").write_text("out: a/b\ncolor: BLUE")
    first = run(add_args, "--size 3x4 --config c.yaml --also a --also b --fast --seed 7 fit d.csv")
    os.remove("c.yaml")
    again = run(add_args, "--resume last")
    assert again.pop("size").sides == first.pop("size").sides == [3, 4]
    assert again == first
    assert (again["out"], again["color"], again["seed"]) == (Path("a/b"), Color.BLUE, 7)
    assert [len(trial["attempts"]) for trial in trials()] == [2]


def test_changed_defaults_do_not_reach_the_trial(run):
    run(flags(lr=0.1, out=Path("a"), size=Size("1x2")), "")
    with pytest.raises(SystemExit):  # Nothing can make the old Size from its text.
        run(flags(lr=0.5, out=Path("b"), size=Size("9x9")), "--resume last")
    again = run(flags(lr=0.5, out=Path("b"), size=Size("9x9")), "--resume last --size 1x2")
    assert (again["lr"], again["out"]) == (0.1, Path("a"))


def test_changes_are_refused_until_asked_for_and_then_last(run, trials, capfd):
    add_args = flags(epochs=2, size=Size("1x1"))
    run(add_args, "--name a")
    before = trials()
    message = refusal(capfd, run, add_args, "--resume a --epochs 5 --seed 3")
    assert "epochs was 2 and is now 5; seed was 1 and is now 3" in message
    assert "--allow_changes" in message
    assert trials() == before
    run(add_args, "--resume a --epochs 5 --size 2x8 --allow-changes")
    assert trials()[0]["attempts"][1]["changed_params"]["epochs"] == {"from": 2, "to": 5}
    again = run(add_args, "--resume a")
    assert (again["epochs"], again["size"].sides) == (5, [2, 8])


def test_check_is_not_applied_twice_and_follows_new_flags(run):
    stamps = iter(range(9))

    def check(args):
        args.lr *= 2
        args.steps = args.epochs * 10
        args.stamp = next(stamps)

    add_args = flags(lr=0.1, epochs=1)
    first = run(add_args, "--lr 1", check)
    assert run(add_args, "--resume last", check) == first
    assert run(add_args, "--resume last --lr 1", check) == first
    longer = run(add_args, "--resume last --epochs 3 --allow_changes", check)
    assert (longer["lr"], longer["steps"]) == (2.0, 30)


def test_the_machine_may_change_and_the_trial_may_be_anywhere(run, trials):
    run(flags(lr=0.3), "--project far --dataroot old")
    run(flags(lr=0.3), "--project far --lr 0.1")
    (place, _) = sorted(Path("far/trials").iterdir())
    assert run(flags(lr=0.3), f"--resume {place}")["dataroot"] == "old"
    assert run(flags(lr=0.3), f"--resume {place} --dataroot new")["dataroot"] == "new"
    assert run(flags(lr=0.3), "--project far --resume best")["lr"] == 0.1
    assert trials("far")[0]["params"]["dataroot"] == "new"
    assert not Path("proj").exists()


def test_a_secret_is_asked_for_and_never_handed_on_masked(run, capfd):
    def add_args(parser):
        parser.add_argument("--api_key")

    run(add_args, "--api_key k3y-0f-mine")
    assert "--api_key VALUE" in refusal(capfd, run, add_args, "--resume last")
    assert run(add_args, "--resume last --api_key an0ther-k3y")["api_key"] == "an0ther-k3y"
    assert run(flags(api_key="fr0m-the-env"), "--resume last")["api_key"] == "fr0m-the-env"
    assert "an0ther" not in next(Path("proj").glob("trials/*/trial.json")).read_text()


def test_bad_references_and_other_scripts_are_refused(run, capfd):
    skelly.experiment(lambda: None)()
    assert "belongs to" in refusal(capfd, run, flags(), "--resume last")
    assert "There is no trial 'nope'" in refusal(capfd, run, flags(), "--resume nope")
    assert "needs --resume" in refusal(capfd, run, flags(), "--allow_changes")


def test_a_scripts_own_resume_flag_keeps_its_meaning(run, trials):
    run(flags(resume=""), "--resume weights.pt")
    assert run(flags(resume=""), "--skelly-resume last")["resume"] == "weights.pt"
    assert len(trials()) == 1


def test_auto_starts_then_continues_then_does_nothing(trials, capfd):
    calls = []

    def train(args: argparse.Namespace):
        calls.append(args)
        if len(calls) == 1:
            raise KeyboardInterrupt

    skelly.supply_postprocess(calls.append)
    with pytest.raises(KeyboardInterrupt):
        skelly.execute(train, ["--resume", "auto"])
    skelly.execute(train, ["--resume", "auto"])
    capfd.readouterr()
    skelly.execute(train, ["--resume", "auto"])
    assert len(calls) == 3  # Two attempts and one postprocess stage.
    assert [len(trial["attempts"]) for trial in trials()] == [2]
    (line,) = capfd.readouterr().err.splitlines()
    assert "nothing to do" in line


@dataclasses.dataclass
class Optim:
    lr: float
    betas: tuple[float, float] = (0.9, 0.99)


def test_a_call_resumes_with_its_objects(trials):
    @skelly.experiment
    def train(optim: Optim, folders, color=None, act=None, epochs=1, **rest):
        return optim, folders, color, act, epochs, rest

    first = train(Optim(0.3, (0.5, 0.6)), [Path("a")], Color.RED, Size, extra={"k": 1}, seed=4)
    assert train(resume="last") == first
    with pytest.raises(UsageError, match=r"epochs was 1 and is now 2.*allow_changes=True"):
        train(resume="last", epochs=2)
    train(resume="last", epochs=2, allow_changes=True)
    assert train(resume="last")[4] == 2
    (trial,) = trials()
    assert trial["params"]["seed"] == 4


def test_a_decorated_function_resumes_between_calls_and_flags():
    @skelly.experiment
    def train(optim: Optim, out: Path = Path("x"), color: Color = Color.RED):
        return optim, out, color

    first = skelly.execute(train, ["--lr", "0.2", "--out", "y", "--color", "blue"])
    assert skelly.execute(train, ["--resume", "last"]) == train(resume="last") == first
    second = train(Optim(0.7), Path("z"))
    assert skelly.execute(train, ["--resume", "last"]) == second


SCRIPT = """
    import os, skelly

    @skelly.experiment(project="runs")
    def train(lr: float):
        print("rank", os.environ.get("RANK", 0), lr, skelly.trial_dir().name)
"""


def test_skelly_run_finds_the_script_of_a_trial(script, cli, trials):
    script(SCRIPT)
    first = cli("run", "train.py", "--lr", "0.5")
    assert cli("run", "--resume", "last", "--project", "runs").stdout == first.stdout != ""
    assert len(trials("runs")[0]["attempts"]) == 2


def test_other_ranks_get_the_recorded_parameters(script, cli):
    script(SCRIPT)
    first = cli("run", "train.py", "--lr", "0.5").stdout
    for port, line in enumerate(["--resume last", "--resume auto --lr 0.5"]):

        def rank(number, port=port, line=line):
            env = {"WORLD_SIZE": "2", "RANK": str(number), "MASTER_PORT": str(port)}
            return cli("run", "train.py", *line.split(), env=env)

        with ThreadPoolExecutor() as pool:
            follower, _ = pool.map(rank, [1, 0])
        assert follower.returncode == 0, follower.stderr
        assert follower.stdout == ("" if "auto" in line else first.replace("rank 0", "rank 1"))
