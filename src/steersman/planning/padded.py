"""The search for a fixed point of the padded backup, in a transient problem.

Strong components are solved one at a time, last first: by sweeps or, if those are slow, by policy
iteration.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from steersman.core import expansions
from steersman.core.arrays import Floats, Indices, extremes
from steersman.core.jit import inline, kernel, signed
from steersman.core.progress import Progress
from steersman.core.rounding import TINY
from steersman.core.threads import interruptibly
from steersman.models.dynamics import Dynamics
from steersman.planning.advantages import advantage_error, policy_earning
from steersman.planning.howard import Padding, Part, PolicyIteration
from steersman.planning.reduction import Reduction

ROOM = 8  # the padding is at least so many times the rounding
PATIENCE = 12  # so many sweeps must cut the change to a third
FAST = 0.3  # a rate λ below which a leap would only unsettle the small values
STEADY = 0.02  # two rates that differ by less than this share of 1 − λ agree
BATCH = 3000  # states; small components that are slow go to policy iteration together
LONG = 200_000  # states; the sweeps of a larger component run on the side, for Ctrl-C


class Precision(NamedTuple):
    """How much to pad each q by. A policy collects it at every step."""

    share: float  # of the magnitudes of its terms, if that is more than rounding needs
    resolution: float  # of the state's value


class PaddedSearch:
    """It remembers which components were slow, with their policies and factors.

    Without `sweeps`, all that have a cycle count as slow.
    """

    def __init__(
        self,
        problem: Reduction,
        progress: Progress,
        start: Indices | None = None,
        sweeps: bool = True,
    ) -> None:
        self._problem, self._progress, self._start = problem, progress, start
        self._sweeps = sweeps
        self._slow: dict[int, Part] = {}  # by their first block
        self.chosen = problem.dynamics.state_ptr[:-1].copy() if start is None else start.copy()
        self.earns = False  # whether `chosen` is proven to earn the last lower bound
        self.iterations, self._changes = 0, np.empty(len(self.chosen))
        self._has_costs = bool(problem.dynamics.rewards.min() < 0 == problem.worst_prize)
        self._is_long = extremes(np.diff(problem.blocks))[1] > LONG

    def lower(self, precision: Precision) -> Floats:
        """Also sets `chosen` and `earns`. Raises StalledError if it fails, as does `upper`."""
        v = np.zeros((1, self._problem.dynamics.n_states))
        # From 0, sweeps round a cycle overestimate for long. From the worst prize they do not.
        v[0, 1:] = self._problem.worst_prize
        v, problem = self._run(-1, precision, v, self.chosen), self._problem
        # Sweeps choose no policy, and that of the start may be far worse than their values.
        earning = policy_earning(problem.dynamics, problem.rounding, v, self.chosen)
        self.chosen, self.earns = self.chosen if earning is None else earning, earning is not None
        return v

    def upper(self, precision: Precision, lower: Floats) -> Floats:
        return self._run(1, precision, lower.copy(), self.chosen.copy())

    def _run(self, side: int, precision: Precision, v: Floats, chosen: Indices) -> Floats:
        model, blocks, block = self._problem.moved(side), self._problem.blocks, 0
        least = ROOM * advantage_error(self._problem.rounding)
        share = max(precision.share, least)
        padding = Padding(side * share, side * precision.resolution, side * ROOM * TINY)
        for known in [*sorted(self._slow), len(blocks) - 1]:
            while (block := self._sweep(model, block, known, side * least, padding, v[0])) <= known:
                if block == len(blocks) - 1:
                    return v
                v = expansions.with_resolution(v, precision.resolution)
                block = self._iterate(model, block, known, padding, v, chosen)
        return v

    def _sweep(
        self, model: Dynamics, first: int, stop: int, least: float, padding: Padding, v: Floats
    ) -> int:
        """Returns the first block that is slow, or else `stop`."""
        if first >= stop:
            return first
        blocks = self._problem.blocks[: stop + 1]
        self._progress.bar(int(blocks[first]), model.n_states, "states")
        self.iterations += 1
        # Beside a costly way out, an estimate could hide a slow gain that the start has found.
        estimates = padding.share < 0 and self._has_costs and self._start is None
        how = least, padding, self._sweeps, estimates
        sweep = partial(_sweep_blocks, model, blocks, first, *how, v, self._changes)
        return interruptibly(sweep, self._progress.update) if self._is_long else sweep()

    def _iterate(
        self, model: Dynamics, first: int, stop: int, padding: Padding, v: Floats, chosen: Indices
    ) -> int:
        """Policy iteration on a slow block and, up to `stop`, some after it. Returns the next."""
        blocks, is_new = self._problem.blocks, first not in self._slow
        if is_new:
            last = min(int(np.searchsorted(blocks, blocks[first] + np.uint32(BATCH))), stop)
            self._slow[first] = Part(model, slice(int(blocks[first]), int(blocks[last])))
        part = self._slow[first]
        search = PolicyIteration(model, part, padding, v, part.own(chosen))
        if is_new and self._start is None:
            search.choose_first_policy()
        if padding.share < 0:
            search.restart()
        for residual in search.rounds():
            self.iterations += 1
            self._progress.update(f"iteration {self.iterations:,}: residual {residual:.1e}")
        chosen[part.states] = search.policy[1:] + part.first_pair
        return int(np.searchsorted(blocks, np.uint32(part.states.stop)))


@inline
def _backup(model: Dynamics, s: int, v: Floats, share: float, absolute: float) -> float:
    """The largest q of a state, each padded by a share of the magnitudes of its terms."""
    rows, best = model.rows, -np.inf
    for pair in range(model.state_ptr[s], model.state_ptr[s + 1]):
        q, size = model.rewards[pair], abs(model.rewards[pair])
        for k in range(rows.begin[pair], rows.end[pair]):
            term = rows.probabilities[k] * v[rows.successors[k]]
            q, size = q + term, size + abs(term)
        best = max(best, q + share * size)
    return best + absolute


@kernel
def _sweep(
    model: Dynamics, start: int, stop: int, padding: Padding, v: Floats, changes: Floats
) -> tuple[float, float]:
    """Returns the largest change, as a multiple of what the padding can absorb, and their sum."""
    worst = total = 0.0
    for s in range(np.uint64(start), np.uint64(stop)):
        value = _backup(model, s, v, padding.share, padding.absolute)
        changes[s], v[s] = value - v[s], value
        worst = max(worst, 2 * abs(changes[s] / (padding.share * abs(value) + padding.absolute)))
        total += changes[s]
    return worst, total


@kernel
def _sweep_blocks(
    model: Dynamics,
    blocks: Indices,
    first: int,
    least: float,
    padding: Padding,
    sweeps: bool,
    estimates: bool,
    v: Floats,
    changes: Floats,
) -> int:
    """Returns the first block whose sweeps are too slow, or else the number of blocks."""
    for block in range(first, len(blocks) - 1):
        start, stop = signed(blocks[block]), signed(blocks[block + 1])
        if stop == start + 1:  # no cycle, so one backup is all it takes
            v[start] = _backup(model, start, v, least, padding.absolute)
            continue
        if estimates:
            _estimate(model, start, stop, v)
        if not (sweeps and _converges(model, start, stop, padding, v, changes)):
            return block
    return len(blocks) - 1


@inline
def _estimate(model: Dynamics, start: int, stop: int, v: Floats) -> None:
    """A first sweep, in which to go to a later state counts as staying put.

    From 0, a cycle would put its costs off for as many sweeps as they take to add up.
    """
    rows = model.rows
    for s in range(np.uint64(start), np.uint64(stop)):
        best = -np.inf
        for pair in range(model.state_ptr[s], model.state_ptr[s + np.uint64(1)]):
            q, known = model.rewards[pair], 0.0
            for k in range(rows.begin[pair], rows.end[pair]):
                p = rows.probabilities[k] * (rows.successors[k] < s)
                q, known = q + p * v[rows.successors[k]], known + p
            best = max(best, q / known) if known else best
        v[s] = best if best > -np.inf else v[s - np.uint64(1)]


@inline
def _converges(
    model: Dynamics, start: int, stop: int, padding: Padding, v: Floats, changes: Floats
) -> bool:
    """Once changes shrink at a steady rate λ, the rest sum to λ/(1 − λ) of the last (Aitken)."""
    earlier = worst = math.inf
    total = rate = math.nan
    while True:
        for _ in range(PATIENCE):
            worst, latest = _sweep(model, start, stop, padding, v, changes)
            if worst <= 1:
                return True
            rate, before, total = latest / total, rate, latest
            if FAST < rate < 0.999 and abs(rate - before) < STEADY * (1 - rate):
                for s in range(start, stop):
                    v[s] += changes[s] * (rate / (1 - rate))
                total = math.nan
        if not worst < earlier / 3:
            return False
        earlier = worst
