"""Making the cycles whose rewards cancel into cycles that pay nothing.

To add h(s') − h(s) to each reward changes every total by just h (Ng, Harada and Russell 1999). With
the bias for h, the best cycles then pay exactly 0 at each step, which only rationals can confirm.
"""

from fractions import Fraction

import numpy as np

from steersman.core.arrays import Floats, Mask
from steersman.planning.bellman import Bellman
from steersman.planning.graph import EndComponents, Graph

MAX_PAIRS = 200_000
DENOMINATOR = 10**6  # the bias is taken for the nearest such fraction


def shaped(
    graph: Graph, rewards: Floats, ends: EndComponents, among: Mask, bias: Floats
) -> tuple[Floats, Floats] | None:
    """The new rewards and h, if no pair within these components is then left with a gain."""
    pairs = np.flatnonzero(ends.pairs & graph.pairs_of(among))
    h = (bias - bias[ends.leader]) * among
    if len(pairs) > MAX_PAIRS or not np.isfinite(h).all():
        return None
    nearest = {
        s: Fraction(h[s]).limit_denominator(DENOMINATOR) for s in np.flatnonzero(among).tolist()
    }
    for exact in nearest, {s: Fraction(float(x)) for s, x in nearest.items()}:
        gains = [_gain(graph, pair, Fraction(rewards[pair]), exact) for pair in pairs.tolist()]
        if max(gains) <= 0:
            h[among] = list(map(float, exact.values()))
            new = (
                Bellman(graph.dynamics._replace(rewards=rewards), 1.0, 1.0).q(h) - h[graph.state_of]
            )
            new[pairs] = list(map(float, gains))
            return new, h
    return None


def _gain(graph: Graph, pair: int, reward: Fraction, h: dict[int, Fraction]) -> Fraction:
    chances, successors, _ = graph.dynamics.outcomes(pair)
    ahead = sum(
        Fraction(p) * h[s] for p, s in zip(chances.tolist(), successors.tolist(), strict=True)
    )
    return (
        reward
        + Fraction(ahead) / sum(map(Fraction, chances.tolist()))
        - h[int(graph.state_of[pair])]
    )
