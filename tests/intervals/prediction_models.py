"""Models that are hard on a prediction's interval, with their values by dense linear algebra."""

from collections import Counter
from functools import cache
from itertools import product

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
    """No table. A visit goes on with probability ½, and 10% of steps sell a lognormal basket."""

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


def corridor(length=8, prize=1.0):
    """Both ways are free, and the far end pays."""

    def outcomes(s, action):
        after = s + 1 if action == "on" else max(s - 1, 0)
        yield 1.0, after, prize * (after == length)

    return st.MDP.from_function(0, lambda s: ("back", "on") * (s < length), outcomes)


@cache
def blackjack():
    """With an infinite deck. A state is the total, the dealer's card, and whether an ace is 11."""
    cards = [(card, (4 if card == 10 else 1) / 13) for card in range(1, 11)]

    def drawn(total, soft, card):
        total, soft = (total + 11, 1) if card == 1 and total < 11 else (total + card, soft)
        return (total - 10, 0) if total > 21 and soft else (total, soft)

    @cache
    def against(total, dealer, soft):
        """The probabilities to lose, draw and win."""
        if dealer >= 17:
            return np.eye(3)[2 if dealer > 21 else 1 + np.sign(total - dealer)]
        return sum(p * against(total, *drawn(dealer, soft, card)) for card, p in cards)

    def outcomes(state, action):
        total, shown, soft = state
        if action == "stick":
            yield from zip(
                against(total, *drawn(0, 0, shown)), ["end"] * 3, (-1, 0, 1), strict=True
            )
            return
        for card, p in cards:
            after, still_soft = drawn(total, soft, card)
            yield (p, "end", -1) if after > 21 else (p, (after, shown, still_soft), 0)

    start = Counter()
    for (first, p), (second, q), (shown, r) in product(cards, repeat=3):
        total, soft = drawn(*drawn(0, 0, first), second)
        start[total, shown, soft] += p * q * r
    return st.MDP.from_function(start, lambda s: ("stick", "hit") * (s != "end"), outcomes)
