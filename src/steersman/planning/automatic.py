"""The default method: policy iteration, with as little evaluation as the model allows.

It begins with plain sweeps, which are all that a quickly mixing model needs, and measures how
fast they converge. If that is slow, it renumbers the states along the flow of value, and goes on
with Gauss-Seidel sweeps to improve the policy and Krylov steps to evaluate it.
"""

from collections.abc import Iterator

import numpy as np

from steersman.core.arrays import Floats, Indices, Integers
from steersman.planning.bellman import Bellman
from steersman.planning.elimination import Elimination
from steersman.planning.krylov import Krylov
from steersman.planning.ordering import backward_order, renumbered
from steersman.planning.search import Guess, Search
from steersman.planning.sweeps import GaussSeidel

SMALL = 100  # states; so few are solved exactly, in no time
SWEEPS = 3  # between measurements, or between evaluations
# The second stage costs as much as some hundreds of sweeps, and several times the memory.
SLOW_SWEEP = 0.96  # a sweep that leaves more than this share of the span is too slow
SLOW_ROUND = 0.8  # as is a change of policy that leaves more than this share,
SLOW_ROUNDS = 4  # once that has happened so many times
SWEEP_REDUCTION = 0.2  # of the span, by each evaluation with sweeps
KRYLOV_REDUCTION = 0.03  # of the residual, by each evaluation with Krylov steps
KRYLOV_STEPS = 60  # if these are not enough, the elimination is made more exact
THRESHOLD = 0.03  # the elimination leaves out paths less likely than this, at first


def automatic(search: Search) -> Iterator[Guess]:
    if search.bellman.dynamics.n_states > SMALL:
        yield from _while_sweeps_are_fast(search)
    yield from _with_krylov_steps(search)


def _while_sweeps_are_fast(search: Search) -> Iterator[Guess]:
    """Modified policy iteration. Only the span matters, as the checker supplies the constant."""
    slow_rounds = 0
    while slow_rounds < SLOW_ROUNDS:
        span = search.proof.span
        v = _sweep_policy(search, goal=max(span * SWEEP_REDUCTION, search.span_needed))
        if v is None:
            return
        yield Guess(v, relative=True)
        slow_rounds += search.proof.span > span * SLOW_ROUND


def _sweep_policy(search: Search, goal: float) -> Floats | None:
    """Evaluate the greedy policy until the span is below `goal`, or return None if that is slow."""
    bellman, v, span = search.bellman, search.proof.image, search.proof.span
    chain = bellman.following(search.proof.choices) if bellman.has_choices else bellman
    while span > goal:
        before = chain.repeat(v, SWEEPS - 1)
        v = chain.repeat(before, 1)
        span, previous = float(np.ptp(np.subtract(v, before, out=before))), span
        if not span <= max(goal, previous * SLOW_SWEEP**SWEEPS):
            return None
    return v


def _with_krylov_steps(search: Search) -> Iterator[Guess]:
    """Inexact policy iteration. The values are h + rate / (1 − γ), with h centred on 0."""
    bellman, sweeps, leak = search.bellman, None, 1 - search.bellman.discount
    order: Integers | slice = slice(None)
    rank = order
    if _worth_renumbering(bellman):
        order = backward_order(bellman.dynamics, search.proof.image)
        dynamics, rank = renumbered(bellman.dynamics, order)
        bellman = Bellman(dynamics, bellman.discount, bellman.sign)
        sweeps = GaussSeidel(bellman) if bellman.has_choices else None
    evaluation = _Evaluation(bellman)
    # From the proven lower bound, values only rise, and only as real paths to reward are found.
    h, rate = search.proof.candidate[order], search.proof.low
    while True:
        # A sweep rounds each state on its own, by up to slack/(1 − γ), so it must not come last.
        if sweeps and search.proof.span > search.proof.slack / leak:
            sweeps.sweep(h, SWEEPS, rate)
        yield Guess(h[rank], relative=True)
        proof = search.proof
        rate += leak * proof.offset
        residual = search.beyond_rounding(proof.image - proof.candidate - rate)[order]
        h = proof.candidate[order] + evaluation.solve(proof.choices[order], residual, search)


def _worth_renumbering(bellman: Bellman) -> bool:
    """Not where many pairs share each row: a copy, and each sweep, would repeat them all."""
    model = bellman.dynamics
    backup_work = bellman.work + len(model.rewards)
    return model.n_states > SMALL and int(model.lengths().sum()) <= 3 * backup_work


class _Evaluation:
    """Solves (I − γP) x = b for one policy after another, trying harder when it has to."""

    def __init__(self, bellman: Bellman) -> None:
        n = bellman.dynamics.n_states
        self._bellman, self._elimination, self._krylov = bellman, Elimination(n), Krylov(n)
        self._threshold, self._max_steps = THRESHOLD if n > SMALL else 0.0, KRYLOV_STEPS
        self._factored: Indices | None = None

    def solve(self, choices: Indices, b: Floats, search: Search) -> Floats:
        reduction = KRYLOV_REDUCTION
        if self._factored is not None and np.array_equal(choices, self._factored):
            # The policy has settled, so go all the way.
            reduction = min(reduction, max(search.span_needed / (search.proof.span or 1), 1e-6))
        else:
            self._chain, self._factored = self._bellman.following(choices), choices
            self._elimination.factor(self._chain, self._threshold)
        # Rough evaluations can mislead the policy. Exact ones cannot, so tend to them if stuck.
        reduction /= 3 ** min(max(search.idle - 2, 0), 8)
        x, converged = self._krylov.solve(
            self._chain, self._elimination.solve, b, reduction, self._max_steps
        )
        if not converged:
            self._threshold, self._max_steps = self._threshold / 3, min(2 * self._max_steps, 2000)
            self._factored = None
        return x
