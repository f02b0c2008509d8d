"""Make a small real study to look at: `python scripts/demo_project.py demo`, `skelly ui demo`.

Softmax regression on scikit-learn's digits. The largest rate diverges, and one trial fails.
"""

import contextlib
import itertools
import sys

import numpy as np
from PIL import Image
from scipy.special import log_softmax
from sklearn.datasets import load_digits

import skelly

IMAGES, LABELS = load_digits(return_X_y=True)
TRAIN, VAL = slice(0, 1300), slice(1300, None)


def score(weights, rows):
    logs = log_softmax(IMAGES[rows] / 16 @ weights, axis=1)
    picked = logs[np.arange(len(logs)), LABELS[rows]]
    return logs, -picked.mean(), (logs.argmax(1) == LABELS[rows]).mean()


def train(lr, batch_size, weight_decay):
    weights, step = np.zeros((64, 10)), 0
    for epoch in range(1, 13):
        for rows in np.array_split(np.random.permutation(TRAIN.stop), TRAIN.stop // batch_size):
            logs, loss, _ = score(weights, rows)
            errors = np.exp(logs) - np.eye(10)[LABELS[rows]]
            weights -= lr * (IMAGES[rows].T / 16 @ errors / len(rows) + weight_decay * weights)
            skelly.metric(iteration=(step := step + 1), epoch=epoch, train_loss=loss)
        _, val_loss, val_acc = score(weights, VAL)
        skelly.metric(iteration=step, epoch=epoch, val_loss=val_loss, val_acc=val_acc)
        skelly.debug("epoch {}: val_acc {:.4f}", epoch, val_acc)
        np.save(path := skelly.trial_dir() / f"weights-{epoch}.npy", weights)
        skelly.save_checkpoint(path, iteration=step, monitor="val_acc", keep_last=1)
    templates = np.nan_to_num(np.hstack(weights.T.reshape(10, 8, 8)) / np.abs(weights).max())
    picture = Image.fromarray((127 + 127 * templates).astype(np.uint8))
    skelly.artifact(picture.resize((640, 64), Image.NEAREST), "weights.png")


def main(project):
    np.seterr(all="ignore")
    settings = [*itertools.product([0.05, 0.5, 2.0], [32, 128], [1e-4], [1, 2, 3])]
    settings += [(2000.0, 32, 1e-2, 1), (0.5, 4096, 1e-4, 1)]
    for lr, batch_size, weight_decay, seed in settings:
        params = {"lr": lr, "batch_size": batch_size, "weight_decay": weight_decay}
        with contextlib.suppress(ValueError), skelly.trial(project, params, seed=seed):
            train(**params)


if __name__ == "__main__":
    main(sys.argv[1])
