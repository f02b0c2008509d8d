"""REINFORCE against the cross-entropy method, on the same budget of environment steps."""

import itertools
from typing import Literal

import gymnasium
from algorithms import ALGORITHMS, play

import skelly


def make_env(name, seed):
    env = gymnasium.make(name)
    env.reset(seed=seed)  # skelly's seeding does not reach an environment.
    return env


@skelly.experiment(project="runs/rl")
def train(
    seed: int = 1,
    algo: Literal["reinforce", "cem"] = "reinforce",
    env: Literal["CartPole-v1", "Acrobot-v1"] = "CartPole-v1",
    steps: int = 50_000,
    eval_every: int = 1_000,
):
    train_env, eval_env = make_env(env, 2 * seed), make_env(env, 2 * seed + 1)
    updates = itertools.pairwise(ALGORITHMS[algo](train_env))
    next_ready = 0
    for step in range(eval_every, steps + 1, eval_every):
        # Score the last policy that this many steps paid for, so that no algorithm gets more.
        while next_ready <= step:
            (_, policy), (next_ready, _) = next(updates)
        _, _, rewards = play(eval_env, policy)
        skelly.metric(iteration=step, eval_return=rewards.sum())


if __name__ == "__main__":
    skelly.execute(train)
