"""Runs the commands of experiments/rl/README.md, which docs/guides/did-it-help.md repeats."""

import json
import shutil
import sys

import pytest
from scipy.stats import trim_mean

import skelly

from ..docs.manual import ROOT, commands

pytestmark = pytest.mark.system
README = "experiments/rl/README.md"


@pytest.fixture
def train(experiment, monkeypatch):
    """Run the script in this process, and return its returns by step."""
    monkeypatch.delitem(sys.modules, "algorithms", raising=False)

    def run(flags):
        assert experiment("rl/train.py", flags) == 0
        project = skelly.Project("runs/rl")
        rows = project.metrics(trials=[project.trial("last").id])
        return rows.set_index("iteration")["eval_return"]

    yield run
    sys.modules.pop("algorithms", None)


def test_the_report_agrees_with_pandas(cli):
    _, sweep, report = listed = commands(README)
    assert commands("docs/guides/did-it-help.md", "Compare two algorithms on two tasks") == listed
    shutil.copytree(ROOT / "experiments/rl", "experiments/rl")
    done = cli(*sweep[1:], "--steps", 1200, "--eval_every", 100)
    assert done.returncode == 0, done.stderr
    summary = json.loads(cli(*report[1:], "--format", "json").stdout)["summary"]

    runs = skelly.df_from_proj("runs/rl").groupby(["env", "algo", "seed"])["eval_return"]
    assert runs.size().tolist() == [12] * 20
    scores = runs.apply(lambda returns: returns.tail(10).mean())
    means = {
        (task["task"], row["params"]["algo"]): row["mean"]
        for task in summary["tasks"]
        for row in task["configurations"]
    }
    assert means == pytest.approx(scores.groupby(["env", "algo"]).mean().to_dict())
    scaled = scores.groupby("env").transform(lambda s: (s - s.min()) / (s.max() - s.min()))
    iqms = {row["params"]["algo"]: row["iqm"]["value"] for row in summary["configurations"]}
    assert iqms == pytest.approx(scaled.groupby("algo").apply(trim_mean, 0.25).to_dict())


@pytest.mark.parametrize("algo", ["reinforce", "cem"])
def test_an_algorithm_learns_to_balance_the_pole(train, algo):
    returns = train(f"--algo {algo} --seed 2 --steps 10000")
    assert returns.tail(3).mean() > 150  # Chance gives about 22.


def test_steps_past_the_budget_are_not_used(train):
    # Sixteen episodes take over 100 steps, so the first policy stays, and it falls at once.
    assert train("--algo cem --steps 100 --eval_every 20").max() <= 11
