"""How far the start value of an estimated model may be from that of the process behind it.

By the delta method (Mannor, Simester, Sun and Tsitsiklis 2007): the mean of r + γv(s') over the n
samples of a pair is off by their deviation over √n, and counts once for each visit to the pair.
"""

import math

import numpy as np

from steersman.core.arrays import Floats, owners
from steersman.core.estimates import Estimate
from steersman.models.base import Model
from steersman.planning.bellman import GREEDY
from steersman.planning.chains import discounted_visits
lazy from steersman.planning.solution import Solution

Z = 1.959963984540054  # standard errors in half of a 95% interval


def sampling_interval(solution: Solution) -> Estimate | None:
    model, criterion = solution.model, solution.criterion
    policy, v = solution.policy, solution.values
    plain = criterion.kind != "average" and criterion.horizon is None and criterion.rule == GREEDY
    if model.counts is None or not plain or not np.isfinite(v).all():
        return None
    chain = model if policy is None else policy.mdp.under(policy)
    ends = criterion.ends(model)
    visits = discounted_visits(chain.dynamics.ending_at(ends), criterion.discount, model.start)
    visits = visits[model.pair_states] * (1 if policy is None else policy.probabilities)
    spread = _variances(model, criterion.kind == "reward", criterion.discount * v)
    counts = model.counts
    # A few samples may all agree by chance, so each pair gets one more, of the usual spread.
    freedom = max(float((counts - 1).clip(min=0).sum()), 1.0)
    usual = float(counts @ spread / freedom or np.var(v))
    variance = float(visits**2 @ ((counts * spread + usual) / counts**2))
    if model.start_count:
        variance += float(model.start @ (v - solution.start_value) ** 2) / model.start_count
    value, se = solution.start_value, math.sqrt(variance)
    half = Z * se + solution.start_error
    return Estimate(value, value - half, value + half, se)


def _variances(model: Model, paid: bool, ahead: Floats) -> Floats:
    """Of r + γv(s'), for each pair. A reward that is the same for all outcomes adds nothing."""
    rows = model.dynamics.rows
    ptr, outcomes = rows.outcomes()
    p, row = rows.probabilities[outcomes], owners(ptr)
    x = ahead[rows.successors[outcomes]]
    if paid and len(rows.rewards):
        x += rows.rewards[outcomes]
    deviations = x - np.bincount(row, p * x)[row]
    return np.bincount(row, p * deviations**2).astype(float)[model.dynamics.row_of]
