"""Train model.py's network on scikit-learn's handwritten digits."""

import numpy as np
from model import Network
from sklearn.datasets import load_digits

import skelly


@skelly.experiment
def train(seed: int = 1, lr: float = 0.1, epochs: int = 10, batch_size: int = 32):
    # Two generators, so that an edit of the model leaves a seed's split and batches as they were.
    data_rng, model_rng = np.random.default_rng(seed).spawn(2)
    images, labels = load_digits(return_X_y=True)
    val, rest = np.split(data_rng.permutation(len(labels)), [600])
    network = Network(model_rng)
    for epoch in range(epochs):
        data_rng.shuffle(rest)
        for start in range(0, len(rest), batch_size):
            batch = rest[start : start + batch_size]
            network.step(images[batch], labels[batch], lr)
        guesses = network.predict(images[val]).argmax(axis=1)
        skelly.metric(iteration=epoch, val_acc=np.mean(guesses == labels[val]))


if __name__ == "__main__":
    skelly.execute(train)
