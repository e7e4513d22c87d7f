"""Bounds on the values of a transient problem (see `reduction`).

The lower bound solves the problem with every q cut by a small padding, and the upper with every q
raised. Solved to within a part of that padding, they pass the checker with room to spare.
"""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from steersman.core import expansions
from steersman.core.arrays import Floats, Indices
from steersman.core.progress import Progress
from steersman.models.dynamics import Rounding
from steersman.models.rows import NO_REWARDS
from steersman.planning.advantages import is_upper_bound
from steersman.planning.graph import EndComponents, Graph
from steersman.planning.howard import StalledError
from steersman.planning.padded import PaddedSearch, Precision
from steersman.planning.reduction import Question, Reduction, reduce
from steersman.planning.tolerance import NEGLIGIBLE, ROUNDING, TOO_LONG, Bounds

# Each serves policies that take up to about a millionth of 1/resolution steps.
PRECISIONS = (
    Precision(1e-11, 1e-11),
    Precision(1e-12, 1e-22),
    Precision(0.0, 1e-30),
    Precision(0.0, 1e-60),
    Precision(0.0, 1e-140),
    Precision(0.0, 1e-280),
)
FLAT = 1e-13  # values that differ by less than this share may be a plateau


def tightening(problem: Reduction, progress: Progress, start: Indices | None) -> Iterator[Bounds]:
    """Ever closer bounds, which are infinite until any are proven. The last has an obstacle."""
    search = PaddedSearch(problem, progress, start)
    upper = np.where(np.arange(problem.dynamics.n_states) > 0, math.inf, 0.0)
    bounds, resolved = Bounds(-upper, upper, search.chosen.copy()), False
    for precision in PRECISIONS:
        obstacle = TOO_LONG
        merged: Floats | float = math.inf
        try:
            below = search.lower(precision)
            if search.earns:
                lower = expansions.rounded(below, -1)
                bounds = bounds._replace(lower=lower, chosen=search.chosen.copy())
            above = _upper(problem, search, precision, below)
        except StalledError as error:
            obstacle, above = str(error), None
        if above is None and precision.resolution < FLAT and np.isfinite(bounds.lower).all():
            merged = _upper_without_plateaus(problem, precision, bounds, progress)
        upper = np.minimum(bounds.upper, merged if above is None else above)
        if above is not None and resolved:
            obstacle = ROUNDING
        resolved = above is not None and precision.resolution < FLAT
        last = obstacle == ROUNDING or precision == PRECISIONS[-1]
        bounds = bounds._replace(upper=upper, iterations=search.iterations)
        yield bounds._replace(obstacle=obstacle if last else None)
        if last:
            return


def _upper(
    problem: Reduction, search: PaddedSearch, precision: Precision, below: Floats
) -> Floats | None:
    above = search.upper(precision, below)
    holds = is_upper_bound(problem.dynamics, problem.rounding, above)
    return expansions.rounded(above, 1) if holds else None


def _upper_without_plateaus(
    problem: Reduction, precision: Precision, bounds: Bounds, progress: Progress
) -> Floats | float:
    """Where a policy can all but stay for ever, it collects the padding without limit.

    The values there form a plateau. To merge it, and let it use any way out of any of its states,
    can only raise them, and takes that policy away.
    """
    model, rounding, v = problem.dynamics, problem.rounding, bounds.lower
    if (plateaus := _plateaus(graph := Graph(model), v)) is None:
        return math.inf
    joined = _merged(graph, rounding, plateaus)
    graph = Graph(joined.dynamics)  # in which a policy may now stay for nothing
    merged = _merged(graph, joined.rounding, graph.end_components(joined.dynamics.rewards == 0))
    graph, taken = Graph(merged.dynamics), np.isin(joined.origin[merged.origin], bounds.chosen[1:])
    graph.head_for(np.arange(graph.n) == 0, taken, start := np.zeros(graph.n, np.uint32))
    search = PaddedSearch(merged, progress, start)
    with contextlib.suppress(StalledError):
        if (above := _upper(merged, search, precision, search.lower(precision))) is not None:
            return above[merged.node[joined.node]]
    return math.inf


def _plateaus(graph: Graph, v: Floats) -> EndComponents | None:
    """The strong components of the pairs that hardly change v, if none of them pays within."""
    model, own = graph.dynamics, v.take(graph.state_of)
    steps = abs(v.take(model.rows.successors) - np.repeat(own, model.lengths()))
    changes = np.maximum.reduceat(steps, model.rows.begin) + abs(model.rewards)
    leader = graph.components(changes <= FLAT * abs(own) + NEGLIGIBLE / 100).leaders(graph.n)
    members = np.bincount(leader)[leader] > 1
    if (
        not (model.has_choices and members.any())
        or (model.rewards[~graph.leaving(leader)] > 0).any()
    ):
        return None
    return EndComponents(members, leader, np.zeros(len(own), np.bool_))


def _merged(graph: Graph, rounding: Rounding, sets: EndComponents) -> Reduction:
    rewards, end = graph.dynamics.rewards, np.arange(graph.n) == 0
    return reduce(
        graph, rounding, Question(np.ones(len(rewards), np.bool_), rewards, NO_REWARDS, end, sets)
    )
