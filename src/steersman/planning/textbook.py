"""The methods of the textbooks (Puterman, chapter 6), each as a stream of guesses."""

from collections.abc import Iterator
from functools import partial

import numpy as np
lazy from scipy.optimize import linprog
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.linalg import splu

from steersman.core.arrays import owners
from steersman.core.errors import InputError
from steersman.core.threads import interruptibly
from steersman.planning.bellman import Bellman
from steersman.planning.search import WORK_BETWEEN_CHECKS, Guess, Search
from steersman.planning.sweeps import GaussSeidel

EVALUATION_SWEEPS = 20


def value_iteration(search: Search) -> Iterator[Guess]:
    """v ← Tv."""
    v = search.initial
    while True:
        times = search.batch(search.bellman.work + len(search.bellman.dynamics.rewards))
        v = search.bellman.repeat(v, times)
        yield Guess(v, iterations=times)


def gauss_seidel(search: Search) -> Iterator[Guess]:
    """Value iteration in place, state by state."""
    v, sweeps = search.initial.copy(), GaussSeidel(search.bellman)
    while True:
        times = search.batch(sweeps.work)
        sweeps.sweep(v, times)
        yield Guess(v, iterations=times)


def modified_policy_iteration(search: Search) -> Iterator[Guess]:
    """π ← greedy(v), then v ← T_π^m v, where m doubles if π is the same, and every tenth round."""
    v, times = search.initial, EVALUATION_SWEEPS
    while True:
        choices = search.proof.choices
        chain = search.bellman.following(choices)
        v = chain.repeat(v, times)
        yield Guess(v)
        most = max(EVALUATION_SWEEPS, WORK_BETWEEN_CHECKS // (chain.work + 20))
        same = np.array_equal(choices, search.proof.choices)
        times = min(2 * times, most) if same or search.checks % 10 == 0 else times


def policy_iteration(search: Search) -> Iterator[Guess]:
    """π ← greedy(v), then v ← (I − γP_π)⁻¹ r_π by sparse LU.

    It solves for the change in v, so a round that keeps π refines the solution.
    """
    alive = np.diff(search.bellman.dynamics.state_ptr) > 0
    while True:
        proof = search.proof
        chain = search.bellman.following(proof.choices)
        matrix = _bellman_matrix(chain)[:, alive].tocsc()
        factors = interruptibly(partial(splu, matrix), search.progress.update)
        # A terminal's value is 0, so the constant in the candidate is known if there is one.
        v = proof.candidate - (0.0 if alive.all() else proof.candidate[~alive][0])
        v[~alive] = 0.0
        v[alive] += factors.solve(search.beyond_rounding(chain.repeat(v, 1) - v)[alive])
        yield Guess(v)


def direct(search: Search) -> Iterator[Guess]:
    """V = (I − γP)⁻¹R: policy iteration with nothing to choose."""
    if search.bellman.has_choices:
        raise InputError(
            "the method 'direct' needs an MRP or a fixed policy;"
            " 'policy-iteration' repeats it to choose between actions"
        )
    return policy_iteration(search)


def linear_programme(search: Search) -> Iterator[Guess]:
    """The least Σ v(s) such that v(s) ≥ r(s, a) + γ Σ p(s' | s, a) v(s') for every pair.

    HiGHS is exact to about 1e-7 of the numbers it is given. So it is asked for the rise of v
    above the proven lower bound, in units of the span, and asked again if that is not enough.
    """
    bellman, leak = search.bellman, 1 - search.bellman.discount
    matrix, state_ptr = _bellman_matrix(bellman), bellman.dynamics.state_ptr
    while (proof := search.proof).span > 0:
        h = proof.candidate
        gains = (bellman.q(h) - h[owners(state_ptr)] - proof.low) / proof.span
        useful = gains >= -1 / leak  # no rise can be large enough for the others to bind
        terminal_rise = (proof.image - h - proof.low) / proof.span / leak
        least = np.where(np.diff(state_ptr) == 0, terminal_rise, 0.0)
        bounds = np.column_stack([least, np.full(len(h), np.inf)])
        call = partial(linprog, np.ones(len(h)), -matrix[useful], -gains[useful], bounds=bounds)
        result = interruptibly(call, search.progress.update)
        if result.x is None:
            return
        yield Guess(h + proof.span * result.x, relative=True)


def _bellman_matrix(bellman: Bellman) -> csr_array:
    """The matrix that takes v to v(s) − γ Σ p(s' | s, a) v(s'), with a row for each pair."""
    P, states = bellman.dynamics.matrix(), owners(bellman.dynamics.state_ptr).view(np.int32)
    own = csr_array((np.ones(len(states)), states, np.arange(len(states) + 1)), P.shape)
    matrix: csr_array = own - bellman.discount * P
    return matrix
