"""The default method: policy iteration, with as little evaluation as the model allows.

It begins with plain sweeps, which are all that a quickly mixing model needs, and measures how
fast they converge. If that is slow, it renumbers the states along the flow of value, and goes on
with Gauss-Seidel sweeps to improve the policy and Krylov steps to evaluate it.
"""

import math
from collections.abc import Iterator

import numpy as np

from steersman.core.arrays import Integers
from steersman.planning.bellman import GREEDY, Bellman
from steersman.planning.evaluation import SMALL, Evaluation
from steersman.planning.exploring import exploring_chances, mixed_chain
from steersman.planning.ordering import backward_order, renumbered
from steersman.planning.search import Guess, Search
from steersman.planning.series import Series
from steersman.planning.sweeps import GaussSeidel

SWEEPS = 3  # of Gauss-Seidel, between evaluations
TINY = 300_000  # multiply-adds: about what Python costs in a few rounds of policy iteration
EXACT = 1e-14  # a tiny model is solved to nearly all its digits, which costs it little
# The second stage costs as much as some hundreds of sweeps, and several times the memory.
SLOW_ROUND = 0.8  # a change of policy that leaves more than this share of the span is slow
SLOW_ROUNDS = 4  # so many of those lead to the second stage
BACKUPS = 8  # after a slow round, in which the news of a better action spread by only one step


def automatic(search: Search) -> Iterator[Guess]:
    bellman = search.bellman
    if (times := TINY // (bellman.work + 4 * len(bellman.dynamics.rewards))) >= 50:
        yield Guess(
            bellman.repeat(search.proof.image, times, EXACT * search.proof.span), relative=True
        )
    if bellman.rule != GREEDY:
        yield from _newton(search)
    if bellman.dynamics.n_states > SMALL:
        yield from _while_sweeps_are_fast(search)
    yield from _with_krylov_steps(search)


def _while_sweeps_are_fast(search: Search) -> Iterator[Guess]:
    """Modified policy iteration. Only the span matters, as the checker supplies the constant."""
    series, slow_rounds = Series(search.bellman), 0
    while slow_rounds < SLOW_ROUNDS and (proof := search.proof).span > 0:
        # The fewer the choices that change, the more an exact evaluation is worth.
        changed = series.follow(proof.choices) * search.bellman.has_choices
        reduction = max(min(changed / 3, 0.1), search.span_needed / proof.span, 1e-5)
        change = series.solve(proof.image - proof.candidate, proof.low, proof.high, reduction)
        if change is None:
            return
        yield Guess(np.add(change, proof.candidate, out=change), relative=True)
        if search.proof.span > proof.span * SLOW_ROUND:
            slow_rounds += 1
            yield Guess(search.bellman.repeat(search.proof.image, BACKUPS), relative=True)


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
    evaluation = Evaluation(bellman)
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
        final = max(search.span_needed / (proof.span or 1), 1e-6)
        h = proof.candidate[order]
        h = h + evaluation.solve(proof.choices[order], residual, final, search.idle)


def _worth_renumbering(bellman: Bellman) -> bool:
    """Not where many pairs share each row: a copy, and each sweep, would repeat them all."""
    model = bellman.dynamics
    backup_work = bellman.work + len(model.rewards)
    return model.n_states > SMALL and int(model.lengths().sum()) <= 3 * backup_work


def _newton(search: Search) -> Iterator[Guess]:
    """For a rule that explores: backups while they are fast, and then policy iteration."""
    bellman, span = search.bellman, math.inf
    while search.proof.span < span / 2:
        span = search.proof.span
        yield Guess(bellman.repeat(search.proof.image, BACKUPS), relative=True)
    evaluation = Evaluation(bellman)
    while True:
        proof = search.proof
        chain = mixed_chain(bellman.dynamics, exploring_chances(bellman, proof.candidate))
        evaluation.follow(Bellman(chain, bellman.discount, 1.0))
        residual = search.beyond_rounding(
            proof.image - proof.candidate - (proof.low + proof.high) / 2
        )
        yield Guess(proof.candidate + evaluation.solve_chain(residual, 1e-4), relative=True)
