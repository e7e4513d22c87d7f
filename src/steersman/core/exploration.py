"""Rules that turn the estimated values of actions into chances of taking them."""

from steersman.core.arrays import Floats
from steersman.core.jit import inline


@inline
def epsilon_greedy(q: Floats, epsilon: float, margin: float, chances: Floats) -> None:
    """ε/|A| for every action, and 1 − ε shared among those within `margin` of the best."""
    best = q[0]
    for a in range(len(q)):
        best = max(best, q[a])
    ties = 0
    for a in range(len(q)):
        ties += q[a] >= best - margin
    for a in range(len(q)):
        chances[a] = epsilon / len(q) + (1 - epsilon) * (q[a] >= best - margin) / ties
