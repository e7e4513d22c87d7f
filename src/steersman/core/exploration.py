"""Rules that turn the estimated values of actions into choices, and into their chances.

A value of −inf, or a weight of 0, marks an action that is not available. Where there is nothing
to choose, or a NaN, the choice is −1.
"""

import math

from steersman.core.arrays import Floats
from steersman.core.jit import inline
lazy from steersman.core.streams import Random

type Stream = Random  # Numba reads the annotations, which would import it, but not this alias

LOWEST = -1.7976931348623157e308  # the least finite float


@inline
def towards(estimate: float, target: float, step: float) -> float:
    """Q + step · (R − Q)."""
    return estimate + step * (target - estimate)


@inline
def best_action(q: Floats, rng: Stream) -> int:
    """The argmax, with ties broken at random."""
    top, ties = LOWEST, 0
    for a in range(len(q)):
        top = max(top, q[a])
    for a in range(len(q)):
        ties += q[a] == top
    skip = rng.integers(ties) if ties > 1 else 0
    best = -1
    for a in range(len(q)):
        if math.isnan(q[a]):
            return -1
        best = a if skip == 0 and q[a] == top else best
        skip -= int(q[a] == top)
    return best


@inline
def epsilon_greedy(q: Floats, epsilon: float, margin: float, chances: Floats) -> None:
    """ε/|A| for every action, and 1 − ε shared among those within `margin` of the best."""
    best, available, ties = q[0], 0, 0
    for a in range(len(q)):
        best = max(best, q[a])
    for a in range(len(q)):
        available += q[a] != -math.inf
        ties += q[a] >= best - margin
    for a in range(len(q)):
        explored = epsilon / available * (q[a] != -math.inf)
        chances[a] = explored + (1 - epsilon) * (q[a] >= best - margin) / ties


@inline
def softmax_weight(q: float, top: float, temperature: float) -> float:
    """exp(q/τ), up to a factor that keeps it from overflowing when `top` is near the best q."""
    return math.exp((q - top) / temperature)


@inline
def softmax(q: Floats, temperature: float, chances: Floats) -> None:
    top, total = q[0], 0.0
    for a in range(len(q)):
        top = max(top, q[a])
    for a in range(len(q)):
        chances[a] = softmax_weight(q[a], top, temperature)
        total += chances[a]
    for a in range(len(q)):
        chances[a] /= total


@inline
def weighted_action(weights: Floats, total: float, rng: Stream) -> int:
    """An action with chance weight / total."""
    drawn, passed = rng.random() * total, 0.0
    for a in range(len(weights)):
        passed += weights[a]
        if passed > drawn:
            return a
    return -1
