"""Discounted values that span too many orders of magnitude for bounds of one width."""

import math

import numpy as np

from steersman.core.arrays import Floats, Indices
from steersman.planning.bellman import GREEDY
from steersman.planning.checker import directed
from steersman.planning.exploring import exploring_chances, mixed_chain
from steersman.planning.graph import Graph
from steersman.planning.linear import LinearSolver
from steersman.planning.padded import ROOM
from steersman.planning.search import Search
from steersman.planning.task import Task
from steersman.planning.tolerance import Bounds
from steersman.planning.totals import Totals

ROUNDS = 200  # of Newton's method; an inexact one gains about seven orders of magnitude


def state_by_state(task: Task, search: Search) -> Bounds:
    """Goes on from what a search has found."""
    bellman, proof = search.bellman, search.best
    v = proof.image + proof.shift
    v[(abs(v) <= proof.radius) | bellman.dynamics.is_terminal] = 0.0
    if bellman.rule != GREEDY:
        found = _exploring(search, v)
        found = found._replace(chosen=task.model.dynamics.state_ptr[:-1] + found.chosen)
    else:
        totals = Totals.of(*task.solved(stopping=False), task.progress)
        rewards = bellman.sign * totals.graph.dynamics.rewards
        settled = totals.discounted(rewards, task.criterion.ends(task.model), bellman.discount)
        start = _first_policy(totals.graph, proof.choices, v)
        found = totals.solve(settled, task.tolerance, start).with_sign_of(rewards)
    return found._replace(iterations=search.iterations + found.iterations)


def _first_policy(graph: Graph, choices: Indices, v: Floats) -> Indices:
    """Where the error hides the values, head for the states that are known to be worth more."""
    firsts = graph.dynamics.state_ptr[:-1]
    chosen = firsts + choices
    graph.head_for(v > 0, graph.pairs_of(v == 0) & (graph.dynamics.rewards == 0), chosen)
    return chosen - firsts


def _exploring(search: Search, v: Floats) -> Bounds:
    bellman = search.bellman
    lower, rounds = _fixed_point(search, v, -1)
    upper, more = _fixed_point(search, lower if np.isfinite(lower).all() else v, 1)
    ends, lower_bellman = bellman.dynamics.is_terminal, directed(bellman, search.rounding, -ROOM)
    lower[ends] = upper[ends] = 0.0
    choices = lower_bellman.backup(lower).choices
    # Each step adds a share of the |reward| still to come, and there are 1/(1 − γ) steps.
    sizes = (
        np.nan_to_num(upper - lower, posinf=0)
        * (1 - bellman.discount)
        / (-8 * lower_bellman.padding)
    )
    return Bounds(lower, upper, choices, rounds + more, sizes)


def _fixed_point(search: Search, v: Floats, side: int) -> tuple[Floats, int]:
    """Newton's method on the padded backup, until Tv ≤ v (side 1) or Tv ≥ v (−1) is proven."""
    bellman = search.bellman
    checker, padded = (directed(bellman, search.rounding, side * margin) for margin in (1, ROOM))
    none = np.zeros(len(v), np.uint32)
    for rounds in range(ROUNDS):
        proven, image = checker.repeat(v, 1), padded.repeat(v, 1)
        residual = np.where(abs(image - v) <= abs(image - proven) / 2, 0.0, image - v)
        if not residual.any() and (side * (v - proven) >= 0).all():
            return v, rounds
        search.progress.update(f"iteration {search.iterations + rounds:,}")
        chain = mixed_chain(bellman.dynamics, exploring_chances(padded, v))
        (solver := LinearSolver(chain, bellman.discount)).follow(none)
        v = v + solver.solve(residual, 1)[0]
    return np.full(len(v), side * math.inf), ROUNDS
