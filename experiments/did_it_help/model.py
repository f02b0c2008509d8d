"""A network with one hidden layer, and its step of gradient descent."""

import numpy as np


def softmax(logits):
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


class Network:
    def __init__(self, rng, pixels=64, classes=10):
        width = 32
        self.w1, self.b1 = rng.normal(0, pixels**-0.5, (pixels, width)), np.zeros(width)
        self.w2, self.b2 = rng.normal(0, width**-0.5, (width, classes)), np.zeros(classes)

    def forward(self, images):
        inputs = images / 16
        hidden = np.maximum(inputs @ self.w1 + self.b1, 0)
        return inputs, hidden, softmax(hidden @ self.w2 + self.b2)

    def predict(self, images):
        return self.forward(images)[2]

    def step(self, images, labels, lr):
        """Descend the gradient of the batch's mean cross-entropy."""
        inputs, hidden, probabilities = self.forward(images)
        targets = np.eye(len(self.b2))[labels]
        at_logits = (probabilities - targets) / len(labels)
        at_hidden = (at_logits @ self.w2.T) * (hidden > 0)
        self.w2 -= lr * hidden.T @ at_logits
        self.b2 -= lr * at_logits.sum(axis=0)
        self.w1 -= lr * inputs.T @ at_hidden
        self.b1 -= lr * at_hidden.sum(axis=0)
