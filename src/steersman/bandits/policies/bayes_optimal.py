"""Bayes-optimal play of Bernoulli arms for a known number of pulls."""

import functools
import math

import numpy as np

from steersman.bandits.policy import IndexPolicy
from steersman.bandits.problem import Problem, Turn
from steersman.core import checks
from steersman.core.arrays import Floats, Integers, frozen
from steersman.core.errors import InputError
from steersman.core.jit import inline, kernel

MAX_BELIEFS = 100_000_000  # of 8 bytes each


class BayesOptimal(IndexPolicy):
    """The most expected wins in `horizon` pulls, given Beta(alpha, beta) priors.

    A belief is the wins and losses of every arm, and the Bellman equation is solved for them all:
    V(belief) = max_a [ p(a) (1 + V(after a win)) + (1 − p(a)) V(after a loss) ].
    The horizon is the run's, unless given. After it, play is greedy.
    """

    horizon: int | None = None
    alpha: float = 1.0
    beta: float = 1.0
    binary = True
    reward_range = (0.0, 1.0)

    def __post_init__(self) -> None:
        self.horizon = None if self.horizon is None else checks.whole("horizon", self.horizon)
        self.alpha = checks.positive("alpha", self.alpha)
        self.beta = checks.positive("beta", self.beta)

    def expected_wins(self, arms: int) -> float:
        """What the policy earns, over arms whose chances are drawn from the prior."""
        return float(self.prepared(Problem(checks.whole("arms", arms))).values[0])

    def setup(self, problem: Problem) -> None:
        if not (horizon := self.horizon or problem.horizon):
            raise InputError("it needs horizon=, as the length of the run is not known")
        self.horizon, self.counts = horizon, np.zeros(2 * problem.arms, np.int64)
        self.values, self.places = _solve(problem.arms, horizon, self.alpha, self.beta)

    def score(self, arm: int, turn: Turn) -> float:
        return _q(self.counts, arm, self.alpha, self.beta, self.values, self.places)

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.tally(arm, reward)
        self.counts[2 * arm + (reward == 0)] += 1

    def _refresh(self) -> None:
        for arm in range(len(self.sums)):
            self.counts[2 * arm] = int(self.sums[arm])
            self.counts[2 * arm + 1] = int(self.pulls[arm] - self.sums[arm])


@functools.lru_cache(maxsize=1)
def _solve(arms: int, horizon: int, alpha: float, beta: float) -> tuple[Floats, Integers]:
    """V of each belief before the horizon, and the binomials that give its place among them."""
    if min(2 * arms, horizon - 1) > 30 or _beliefs(2 * arms, horizon) > MAX_BELIEFS:
        raise InputError(
            f"{arms:,} arms and {horizon:,} pulls make more than {MAX_BELIEFS:,} beliefs;"
            " give a shorter horizon=, or use Gittins"
        )
    places = frozen(
        np.array([[_beliefs(i + 1, n) for n in range(horizon + 1)] for i in range(2 * arms)])
    )
    values, counts = np.zeros(places[-1, -1]), np.zeros(2 * arms, np.int64)
    counts[0] = horizon - 1  # the last belief
    _induct(counts, alpha, beta, values, frozen(values), places)
    return frozen(values), places


def _beliefs(counts: int, total: int) -> int:
    """The number of ways for so many counts to sum to less than `total`."""
    return math.comb(total + counts - 1, counts)


@inline
def _q(
    counts: Integers, arm: int, alpha: float, beta: float, values: Floats, places: Integers
) -> float:
    """A belief's place is Σᵢ places[i, counts[0] + … + counts[i]], which rises with each pull."""
    wins, losses = counts[2 * arm], counts[2 * arm + 1]
    p = float((alpha + wins) / (alpha + beta + (wins + losses)))
    won = lost = so_far = 0
    for i in range(len(counts)):
        so_far += counts[i]
        if so_far + 1 >= places.shape[1] - 1:  # no pull would be left
            return p
        won += places[i, so_far + (i >= 2 * arm)]
        lost += places[i, so_far + (i > 2 * arm)]
    return float(p * (1 + values[won]) + (1 - p) * values[lost])


@kernel
def _induct(
    counts: Integers, alpha: float, beta: float, out: Floats, values: Floats, places: Integers
) -> None:
    for place in range(len(out) - 1, -1, -1):
        for arm in range(len(counts) // 2):
            out[place] = max(out[place], _q(counts, arm, alpha, beta, values, places))
        # Step to the belief before: the first count passes one on, and the rest of it to the front.
        i = 0
        while place and counts[i] == 0:
            i += 1
        rest, counts[i] = counts[i] - 1, 0
        counts[0] = rest
        if i + 1 < len(counts):
            counts[i + 1] += 1
