"""The best reward a step that can be kept up within each end component.

There the gain g is one number. For any h, it is at most the largest advantage of any pair, and at
least the smallest of any policy's (Odoni 1969). A good h is the discounted value near γ = 1.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steersman.core import expansions
from steersman.core.arrays import Floats, Indices, Mask, owners
from steersman.core.progress import Progress
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.rows import NO_REWARDS
from steersman.planning.advantages import advantage_bounds
from steersman.planning.automatic import automatic
from steersman.planning.bellman import Bellman
from steersman.planning.graph import EndComponents, Graph
from steersman.planning.howard import StalledError
from steersman.planning.padded import PaddedSearch, Precision
from steersman.planning.reduction import Question, reduce
from steersman.planning.search import Search
from steersman.planning.tolerance import TOO_LONG, Tolerance

FIRST_LEAK = 1e-9  # 1 − γ, for the discounted solver
ROUGH_LEAK = 1e-6  # several times cheaper, and most often enough to find the policy
ITERATIONS = 300  # of each such solve, which is only a guess
# A leak must be far rarer than the meeting of the model's parts. Each has its share of padding.
# The last lets a gain of 1e-270 outweigh a penalty that is paid once.
LEAKS = (1e-13, 1e-11), (1e-13, 0.0), (1e-28, 0.0), (1e-100, 0.0), (1e-260, 0.0), (1e-285, 0.0)


class Biases(NamedTuple):
    """Expansions, right only up to a constant in each component."""

    below: Floats  # for the lower bound
    above: Floats
    chosen: Indices


class Gains(NamedTuple):
    lower: Floats
    upper: Floats
    bias: Floats  # unproven, and 0 in the leader of each component
    chosen: Indices


def biases(
    graph: Graph, rounding: Rounding, progress: Progress, rough_first: bool = False
) -> Iterator[Biases]:
    """Ever better guesses. Raises StalledError if no later one can be found."""
    model, firsts = graph.dynamics, graph.dynamics.state_ptr[:-1]
    size = float(abs(Bellman(model, 1.0, 1.0).backup(np.zeros(graph.n)).image).max()) or 1.0
    for leak in (ROUGH_LEAK, FIRST_LEAK) if rough_first else (FIRST_LEAK,):
        bellman, tolerance = Bellman(model, 1 - leak, 1.0), Tolerance(size * FIRST_LEAK / leak)
        search = Search(bellman, rounding, tolerance, ITERATIONS, progress, None)
        search.run(automatic, None)
        h, choices = search.best.candidate[None], search.best.choices
        yield Biases(h, h, firsts + choices)
    every, alive = np.ones(len(model.rewards), np.bool_), ~model.is_terminal
    for leak, share in LEAKS:
        question = Question(every, model.rewards, NO_REWARDS, ~alive, discount=1 - leak, leak=leak)
        problem, precision = reduce(graph, rounding, question), Precision(share, leak * 1e-16)
        # Sweeps pad by a share of the values, which here are far larger than the rewards.
        padded, below = PaddedSearch(problem, progress, problem.taking(choices), sweeps=False), None
        try:
            above = below = padded.lower(precision)
            above = padded.upper(precision, below)
        except StalledError as error:
            if str(error) != TOO_LONG:
                raise
        if below is not None:
            choices = (padded.chosen - problem.dynamics.state_ptr[:-1]).take(problem.node)
            yield Biases(below.take(problem.node, 1), above.take(problem.node, 1), firsts + choices)


def gain_bound(
    model: Dynamics, rounding: Rounding, ends: EndComponents, h: Floats, side: int
) -> Floats:
    """For each member, the least (−1) or the greatest (1) advantage in its component."""
    advantages = side * advantage_bounds(model, rounding, h, side)[ends.pairs]
    extreme: Floats = np.full(model.n_states, -np.inf)
    np.maximum.at(extreme, ends.leader[owners(model.state_ptr)[ends.pairs]], advantages)
    return side * extreme[ends.leader]


def component_gains(
    model: Dynamics, rounding: Rounding, ends: EndComponents, among: Mask, progress: Progress
) -> Gains:
    """For the states `among`, which are whole components, until each one's sign is known."""
    pairs = ends.pairs & among[owners(model.state_ptr)]
    graph, rounding = Graph(model.only(pairs)), rounding.only(pairs)
    every = np.ones(len(graph.state_of), np.bool_)
    lower, upper = np.full(graph.n, -np.inf), np.full(graph.n, np.inf)
    chosen, inner = np.zeros(graph.n, np.uint32), EndComponents(among, ends.leader, every)
    with contextlib.suppress(StalledError):
        for guess in biases(graph, rounding, progress):
            taken = inner._replace(pairs=np.isin(np.arange(len(every)), guess.chosen[among]))
            earned = gain_bound(graph.dynamics, rounding, taken, guess.below, -1)
            better = among & (earned > lower)
            lower[better] = earned[better]
            chosen[better] = np.flatnonzero(pairs)[guess.chosen[better]]
            upper = np.fmin(upper, gain_bound(graph.dynamics, rounding, inner, guess.above, 1))
            if ((lower > 0) | (upper < 0))[among].all():
                break
    return Gains(lower, upper, expansions.differences(guess.above, ends.leader), chosen)
