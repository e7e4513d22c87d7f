"""Bounds on the values of a transient problem (see `reduction`).

The lower bound solves the problem with every q cut by a small share of its size, and the upper with
every q raised. Solved to within a part of that padding, they pass the checker with room to spare.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices
from steersman.core.progress import Progress
from steersman.models.rows import NO_REWARDS
from steersman.planning.bellman import Padding
from steersman.planning.checker import Tolerance, holds
from steersman.planning.exact_chain import eliminate
from steersman.planning.graph import EndComponents, Graph
from steersman.planning.padded import PaddedSearch
from steersman.planning.reduction import Question, Reduction, reduce

FIRST_PADDING = 1e-11  # the bounds are about this far apart for each step that a policy takes
ROOM = 4  # the padding is at least so many times the rounding
FLAT = 100  # values that differ by less than so many paddings may be a plateau


class Bounds(NamedTuple):
    lower: Floats
    upper: Floats
    chosen: Indices  # a pair for each state; that policy earns at least `lower`
    iterations: int = 0


def solve_transient(problem: Reduction, tolerance: Tolerance, progress: Progress) -> Bounds:
    """The best bounds that could be proven, which are infinite if none could."""
    model, rounding, search = problem.dynamics, problem.rounding, PaddedSearch(progress)
    sizes, upper = abs(model.rewards), np.where(np.arange(model.n_states) > 0, math.inf, 0.0)
    lower, chosen = -upper, model.state_ptr[:-1].copy()
    one_sign = model.rewards.min() >= 0 or model.rewards.max() <= 0
    floor = 0.0 if one_sign else float(sizes.min(where=sizes > 0, initial=math.inf))
    share, least = FIRST_PADDING, ROOM * rounding.relative
    while True:
        share = max(share, least)
        padding = Padding(share, ROOM * rounding.absolute + share * floor)
        below, policy = search.run(problem, padding.opposite(), None), np.zeros_like(chosen)
        if below is not None and holds(model, rounding.opposite(), below, policy):
            lower, chosen = below, policy
            upper = np.minimum(upper, _upper_bound(problem, padding, lower, search))
            if tolerance.excess(lower, upper) <= 1:
                return Bounds(lower, upper, chosen, search.iterations)
        if not (one_sign or np.isfinite(upper - lower).all()) and floor < sizes.max():
            floor = float(sizes.max())  # a value near 0 may be the difference of large ones
            continue
        if share == least:
            break
        share /= min(3 * tolerance.excess(lower, upper), 100)
    if one_sign and (exact := eliminate(problem)):
        lower, upper = exact
    return Bounds(lower, upper, chosen, search.iterations)


def _upper_bound(
    problem: Reduction, padding: Padding, lower: Floats, search: PaddedSearch
) -> Floats | float:
    """Where a policy can all but stay for ever, it collects the padding without limit.

    The values there form a plateau. To merge it, and let it use any way out of any of its states,
    can only raise them, and takes the dawdling away.
    """
    for merged, node in _relaxations(problem, padding, lower, likely=search.was_slow):
        start, unused = np.zeros(merged.dynamics.n_states), np.empty(len(lower), np.uint32)
        start[node] = lower
        relative, absolute, ceiling = merged.rounding
        raised = Padding(
            max(padding.relative, ROOM * relative), max(padding.absolute, ROOM * absolute), ceiling
        )
        upper = search.run(merged, raised, start)
        if upper is not None and holds(merged.dynamics, merged.rounding, upper, unused):
            return upper[node]
    return math.inf


def _relaxations(
    problem: Reduction, padding: Padding, v: Floats, likely: bool
) -> Iterator[tuple[Reduction, Indices | slice]]:
    """The problem as it is, and with ever wider plateaus merged; those first if they are likely."""
    for flat in (FLAT, 0, FLAT**2) if likely else (0, FLAT, FLAT**2):
        if not flat:
            yield problem, slice(None)
        elif merged := _without_plateaus(problem, v, flat * padding.relative):
            yield merged, merged.node


def _without_plateaus(problem: Reduction, v: Floats, share: float) -> Reduction | None:
    model, rows = problem.dynamics, problem.dynamics.rows
    if not model.has_choices or abs(model.rewards).min() > share * abs(v).max():
        return None
    own = v.take((graph := Graph(model)).state_of)
    steps = abs(v.take(rows.successors) - np.repeat(own, rows.end - rows.begin))
    flat = np.maximum.reduceat(steps, rows.begin) + abs(model.rewards) <= share * abs(own)
    if not flat.any():
        return None
    leader = graph.components(flat).leaders(graph.n)
    members = np.bincount(leader)[leader] > 1
    if not members.any() or (model.rewards[~graph.leaving(leader)] > 0).any():
        return None
    every, end = np.ones(len(own), np.bool_), np.arange(graph.n) == 0
    question = Question(
        every, model.rewards, NO_REWARDS, end, EndComponents(members, leader, ~every)
    )
    return reduce(graph, problem.inexact(), question)
