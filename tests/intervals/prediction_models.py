"""Models that are hard on a prediction's interval, with their values by dense linear algebra."""

from functools import cache

import gymnasium as gym
import numpy as np

import steersman as st


def true_values(model, discount):
    """Of the uniform policy."""
    shares = np.zeros((model.n_states, model.n_pairs))
    shares[model.pair_states, np.arange(model.n_pairs)] = 1
    shares /= shares.sum(1, keepdims=True).clip(min=1)
    P = shares @ model.transition_matrix().toarray()
    return np.linalg.solve(np.eye(len(P)) - discount * P, shares @ model.dynamics.rewards)


def chain(*rows, start=0):
    """From rows of state, next state, probability and reward."""
    columns = "state", "next_state", "probability", "reward"
    return st.MRP.from_table(
        dict(zip(columns, map(list, zip(*rows, strict=True)), strict=True)), start=start
    )


@cache
def rare_loss(then=1):
    """Pays 1, or −20,000 once in 10,000; and then ends, or with `then=0` goes on."""
    return chain((0, then, 0.9999, 1), (0, then, 0.0001, -20_000))


@cache
def rare_trap():
    """Thirty ordinary rewards hide a rare state that costs only 1 a step, for 5,000 steps."""
    usual = [(0, 2, 0.999 / 30, reward / 10) for reward in range(30)]
    return chain(*usual, (0, 1, 0.001, 0), (1, 1, 0.9998, -1), (1, 2, 0.0002, -1))


@cache
def cycle(length=120):
    """Pays 100 at the end of each lap."""
    return st.MRP(np.roll(np.eye(length), 1, 1), [0] * (length - 1) + [100], start=0)


@cache
def random_walk(length, cost=0):
    """From the middle of the states 1 to `length`. To leave on the right pays 1."""
    steps = [(s, t) for s in range(1, length + 1) for t in (s - 1, s + 1)]
    return chain(*((s, t, 0.5, (t > length) - cost) for s, t in steps), start=length // 2 + 1)


@cache
def two_regimes():
    """It changes between a good regime and a bad one once in 500 steps."""
    return st.MRP([[0.998, 0.002], [0.002, 0.998]], [1, -1], start=0)


@cache
def named(name):
    return st.load(name) if ":" in name else st.examples.named(name)


class Shop(gym.Env):
    """With no table. A visit goes on with probability ½, and 10% of steps sell a lognormal basket."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)

    @staticmethod
    def value(discount):
        return 0.1 * np.exp(3.5) / (1 - discount / 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        random = self.np_random
        reward = random.lognormal(3, 1) if random.random() < 0.1 else 0.0
        return 0, reward, random.random() < 0.5, False, {}
