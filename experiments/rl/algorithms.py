"""Two ways to learn a linear policy. Each yields its steps so far and its policy, for ever."""

import numpy as np
from scipy.special import softmax


def play(env, policy):
    """Run an episode, and return its features, actions and rewards."""
    observation, _ = env.reset()
    history, is_over = [], False
    while not is_over:
        features = np.append(observation, 1.0)
        action = int(policy(features, env.np_random))
        observation, reward, terminated, truncated, _ = env.step(action)
        history.append((features, action, reward))
        is_over = terminated or truncated
    return [np.array(column) for column in zip(*history, strict=True)]


def greedy(weights):
    return lambda features, rng: (features @ weights).argmax()


def sampling(weights):
    """The largest of the logits plus Gumbel noise is a draw from their softmax."""
    return lambda features, rng: (features @ weights + rng.gumbel(size=weights.shape[1])).argmax()


def zero_weights(env):
    return np.zeros((env.observation_space.shape[0] + 1, env.action_space.n))


def reinforce(env, lr=0.05, discount=0.99):
    """After each episode, step along the policy gradient, scaled as in RMSprop."""
    weights, steps, mean_square = zero_weights(env), 0, 0.0
    baseline = np.zeros(env.spec.max_episode_steps)  # The usual return from each time step on.
    while True:
        yield steps, sampling(weights)
        features, actions, rewards = play(env, sampling(weights))
        decay = discount ** np.arange(len(rewards))
        to_go = np.cumsum((rewards * decay)[::-1])[::-1] / decay
        advantages = to_go - baseline[: len(rewards)]
        baseline[: len(rewards)] += advantages * (0.1 if steps else 1)
        surprise = np.eye(weights.shape[1])[actions] - softmax(features @ weights, axis=1)
        gradient = features.T @ (surprise * advantages[:, None])
        mean_square = 0.9 * mean_square + 0.1 * gradient**2
        weights = weights + lr * gradient / (np.sqrt(mean_square) + 1e-8)
        steps += len(rewards)


def cem(env, population=16, elites=4, least_spread=0.1):
    """The cross-entropy method: fit a Gaussian to the best of the weights drawn from it."""
    weights, steps, spread = zero_weights(env), 0, 1.0
    while True:
        yield steps, greedy(weights)
        drawn = env.np_random.normal(weights, spread, size=(population, *weights.shape))
        rewards = [play(env, greedy(each))[2] for each in drawn]
        best = drawn[np.argsort([each.sum() for each in rewards], kind="stable")[-elites:]]
        weights, spread = best.mean(axis=0), best.std(axis=0) + least_spread
        steps += sum(map(len, rewards))


ALGORITHMS = {"reinforce": reinforce, "cem": cem}
