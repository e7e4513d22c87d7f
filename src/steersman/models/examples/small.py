"""Classroom models, and random ones."""

from collections.abc import Iterator

import numpy as np

from steersman.core.arrays import as_indices
from steersman.models.draft import Draft
from steersman.models.examples import at_least
from steersman.models.model import MDP, MRP
from steersman.models.names import Names


def mars_rover() -> MRP:
    """Seven places in a line. Leaving the first pays 1 and the last 10. Usually at γ = 0.5."""
    P = 0.4 * (np.eye(7, k=-1) + np.eye(7, k=1)) + np.diag([0.6, 0.2, 0.2, 0.2, 0.2, 0.2, 0.6])
    return MRP(P, [1, 0, 0, 0, 0, 0, 10])


def student() -> MRP:
    """The student's day of David Silver's lectures."""
    days = {
        "Class 1": (-2, {"Class 2": 0.5, "Facebook": 0.5}),
        "Class 2": (-2, {"Class 3": 0.8, "Sleep": 0.2}),
        "Class 3": (-2, {"Pass": 0.6, "Pub": 0.4}),
        "Pass": (10, {"Sleep": 1.0}),
        "Pub": (1, {"Class 1": 0.2, "Class 2": 0.4, "Class 3": 0.4}),
        "Facebook": (-1, {"Facebook": 0.9, "Class 1": 0.1}),
        "Sleep": (0, {}),
    }
    P = [[chances.get(state, 0.0) for state in days] for _, chances in days.values()]
    return MRP(P, [reward for reward, _ in days.values()], states=days, start="Class 1")


def gambler(goal: int = 100, heads: float = 0.4, *, zero_stake: bool = False) -> MDP:
    """Sutton and Barto's example 4.3. A state is the capital, and reaching `goal` pays 1."""
    at_least(2, goal=goal)

    def stakes(capital: int) -> range:
        most = min(capital, goal - capital)
        return range(0 if zero_stake and most else 1, most + 1)

    def outcomes(capital: int, stake: int) -> Iterator[tuple[float, int, float]]:
        yield heads, capital + stake, float(capital + stake == goal)
        yield 1 - heads, capital - stake, 0.0

    start = {capital: (0 < capital < goal) / (goal - 1) for capital in range(goal + 1)}
    return MDP.from_function(start, stakes, outcomes)


def random(states: int = 100, actions: int = 4, successors: int = 5, *, seed: int = 0) -> MDP:
    """A Garnet model: random successors with random chances, and rewards uniform on [0, 1)."""
    at_least(1, states=states, actions=actions, successors=successors)
    rng, pairs = np.random.default_rng(seed), states * actions
    draft = Draft.of_rows(
        Names.given("state", None, states),
        Names.given("action", None, actions),
        as_indices(np.arange(states + 1) * actions),
        None,
        np.arange(pairs + 1) * successors,
        rng.integers(states, size=pairs * successors, dtype=np.uint32),
        rng.dirichlet(np.ones(successors), pairs).ravel(),
        pair_rewards=rng.random(pairs),
    )
    return MDP.from_draft(draft)
