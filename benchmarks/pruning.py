"""What pruning saves: one random search on scikit-learn's digits, in full and by each rule.

A trial trains a one-layer NumPy network, and is scored by its lowest validation loss. Noise is
twice the standard deviation of the full search's best configuration over several seeds.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import skelly

SPACE = """
lr: {loguniform: [1e-4, 1]}
decay: {loguniform: [1e-6, 1e-1]}
momentum: {uniform: [0, 0.95]}
"""
SCRIPT = """
import numpy as np
import skelly

np.seterr(all="ignore")


@skelly.experiment
def train(lr: float = 0.1, decay: float = 0.0, momentum: float = 0.0, epochs: int = 60):
    x, y, val_x, val_y = np.load("digits.npz").values()
    weights = [np.random.randn(64, 128) / 8, np.random.randn(128, 10) / 12]
    speeds = [np.zeros_like(weight) for weight in weights]

    def forward(x):
        hidden = np.maximum(x @ weights[0], 0)
        logits = hidden @ weights[1]
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return hidden, odds / odds.sum(1, keepdims=True)

    for epoch in range(epochs):
        for batch in np.random.permutation(len(x)).reshape(-1, 8):
            hidden, error = forward(x[batch])
            error[range(8), y[batch]] -= 1
            slopes = x[batch].T @ (error @ weights[1].T * (hidden > 0)), hidden.T @ error
            for weight, speed, slope in zip(weights, speeds, slopes):
                speed *= momentum
                speed += slope / 8 + decay * weight
                weight -= lr * speed
        chances = forward(val_x)[1][range(len(val_y)), val_y]
        skelly.metric(iteration=epoch, val_loss=-np.log(chances).mean())


skelly.execute(train)
"""


def sweep(project: str, *flags: str):
    """Run the command, and return a row for each epoch of each trial."""
    command = [sys.executable, "-m", "skelly", "sweep", "train.py", "--project", project, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return skelly.Project(project).metrics()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=24)
    args = parser.parse_args()

    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(x))
    train, val = order[:1200], order[1200:]
    np.savez("digits.npz", x[train] / 16, y[train], x[val] / 16, y[val])
    Path("train.py").write_text(SCRIPT)
    Path("space.yaml").write_text(SPACE)

    search = ["--config=space.yaml", f"--samples={args.samples}", "--seed=1", "--jobs=2"]
    search += ["--metric=val_loss"]
    full = sweep("full", *search)
    best = skelly.Project("full").best("val_loss")
    winner = [f"--{name}={best.params[name]!r}" for name in ("lr", "decay", "momentum")]
    seeds = sweep("seeds", *winner, "--seeds=4", "--jobs=2")
    noise = 2 * statistics.stdev(seeds.groupby("trial_id")["val_loss"].min())

    print(f"{'':<10}{'epochs':>8}{'share':>7}{'best loss':>11}")
    print(f"{'full':<10}{len(full):>8}{1:>7.2f}{best.value:>11.4f}  noise {noise:.4f}")
    for rule in ("median", "halving"):
        rows = sweep(rule, *search, f"--prune={rule}")
        share, loss = len(rows) / len(full), rows["val_loss"].min()
        verdict = "met" if share <= 0.5 and loss <= best.value + noise else "MISSED"
        target = f"at most 0.5, within noise: {verdict}"
        print(f"{rule:<10}{len(rows):>8}{share:>7.2f}{loss:>11.4f}  {target}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
