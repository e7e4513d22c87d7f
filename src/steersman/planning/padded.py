"""The search for a fixed point of the padded backup, in a transient problem.

Strong components are solved one at a time, last first: by sweeps or, if those are slow, by policy
iteration with Krylov steps.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from steersman.core.arrays import Floats, Indices, extremes, frozen
from steersman.core.jit import inline, kernel, signed
from steersman.core.progress import Progress
from steersman.core.threads import interruptibly
from steersman.models.dynamics import Dynamics
from steersman.models.rows import NO_REWARDS, Rows
from steersman.planning.bellman import Bellman, Padding, padded_backup, padded_q
from steersman.planning.checker import NEGLIGIBLE
from steersman.planning.evaluation import Evaluation
from steersman.planning.graph import Graph
from steersman.planning.reduction import Reduction

PATIENCE = 12  # so many sweeps must cut the change to a third
FAST = 0.3  # a rate λ below which a leap would only unsettle the small values
STEADY = 0.02  # two rates that differ by less than this share of 1 − λ agree
BATCH = 3000  # states; small components that are slow go to Krylov together
LONG = 200_000  # states; the sweeps of a larger component run on the side, for Ctrl-C
IDLE_ROUNDS = 10  # of evaluating one policy to no avail
LAST_SWEEPS = 200  # for what is left near underflow, where a ceiling upsets the linear solves
ASTRAY = 0.01  # an upper bound that is this share above the lower is of no use


class PaddedSearch:
    def __init__(self, progress: Progress) -> None:
        self._progress, self.iterations = progress, 0
        self.was_slow = False  # whether sweeps ever were

    def run(self, problem: Reduction, padding: Padding, lower: Floats | None) -> Floats | None:
        """From nothing or, for the upper bound, from the lower. None if the search fails."""
        model, blocks, block = problem.dynamics, problem.blocks, 0
        v = np.zeros(model.n_states) if lower is None else lower.copy()
        # From 0, sweeps put a loss off round and round. From the worst, they have no such hope.
        if wary := lower is None and problem.worst_prize < 0:
            v[1:] = problem.worst_prize
        changes, long = np.empty(model.n_states), extremes(blocks[1:] - blocks[:-1])[1] > LONG
        rounding = problem.rounding.opposite() if lower is None else problem.rounding
        while True:
            self._progress.bar(int(blocks[block]), model.n_states, "states")
            sweep = partial(_sweep_blocks, model, blocks, block, rounding, padding, v, changes)
            block = interruptibly(sweep, self._progress.update) if long else sweep()
            self.iterations += 1
            if block == len(blocks) - 1:
                return v
            if wary:  # a linear solve from there would cancel the digits of a tiny chance
                v[blocks[block] :], wary = 0.0, False
                continue
            last = min(int(np.searchsorted(blocks, blocks[block] + BATCH)), len(blocks) - 1)
            stage, block = _Stage(model, int(blocks[block]), int(blocks[last]), changes), last
            self.was_slow = True
            if lower is None:
                stage.begin(v, padding)
            if not self._iterate(stage, v, padding, lower):
                return None

    def _iterate(self, stage: _Stage, v: Floats, padding: Padding, lower: Floats | None) -> bool:
        """Inexact policy iteration. Solving only for the residuals that are too large lets ever
        smaller values have their turn, and so keeps their relative accuracy."""
        least, idle, stuck, own = math.inf, 0, 0, stage.states
        far = math.inf if lower is None else ASTRAY * abs(lower).max() + 1e12 * padding.absolute
        while (residual := stage.improve(v, padding)).any():
            size = float(abs(residual).max())
            self._progress.update(f"iteration {self.iterations:,}: residual {size:.1e}")
            idle, least = (0, size) if size < least / 2 else (idle + 1, least)
            stuck = stuck + 1 if idle and stage.settled else 0
            if stuck > IDLE_ROUNDS or idle > 200 + len(residual) // 100 or not math.isfinite(size):
                stage.sweep(v, padding, LAST_SWEEPS if size < NEGLIGIBLE else 0)
                return size < NEGLIGIBLE  # the checker may yet accept it
            stage.evaluate(v, residual, padding, idle)
            self.iterations += 1
            if lower is not None and not abs(v[own] - lower[own]).max() <= far:
                return False
        return True


class _Stage:
    """Some whole components, as a model of their own in which every earlier state is the end."""

    def __init__(self, model: Dynamics, start: int, stop: int, changes: Floats) -> None:
        self._model, self.states, self._changes = model, slice(start, stop), changes
        self._first, last = model.state_ptr[start], model.state_ptr[stop]
        begin, end = model.rows.begin[self._first : last], model.rows.end[self._first : last]
        outcomes, before = slice(begin[0], end[-1]), np.uint32(start - 1)
        successors = np.maximum(model.rows.successors[outcomes], before) - before
        parts = begin - begin[0], end - begin[0], successors, model.rows.probabilities[outcomes]
        state_ptr = np.append(np.uint32(0), model.state_ptr[start : stop + 1] - self._first)
        rows = Rows._make(map(frozen, (*parts, NO_REWARDS)))
        own = Dynamics(
            frozen(state_ptr), model.rewards[self._first : last], model.row_of[: len(begin)], rows
        )
        self._evaluation, self._graph = Evaluation(Bellman(own, 1.0, 1.0)), Graph(own)
        self._end, every = np.arange(own.n_states) == 0, np.ones(len(begin), np.bool_)
        self._chosen, self.settled = np.zeros(own.n_states, np.uint32), False
        self._safe: Indices | None = None
        if not self._graph.cannot_avoid(self._end, every).all():
            self._graph.head_for(self._end, every, safe := self._chosen.copy())
            self._safe = safe

    def begin(self, v: Floats, padding: Padding) -> None:
        """Where a policy may fail to end, sweeps from 0 promise too much, and their greedy policy
        goes round in circles. So begin with the values of one that heads for the end."""
        if self._safe is not None:
            self._chosen[:], self.settled = self._safe, True
            for _ in range(2):
                self.evaluate(v, self._residual(v, padding, choose=False), padding, 0)
        elif (unfelt := abs(v[self.states]) < NEGLIGIBLE).any() and v.min() < -NEGLIGIBLE:
            # No cost is felt there, so the greedy policy is blind. Keep away from the costs.
            self._residual(v, padding, choose=True)
            away, costless = self._chosen.copy(), self._graph.dynamics.rewards == 0
            self._graph.head_for(self._end, costless, away)
            self._chosen[1:][unfelt], self.settled = away[1:][unfelt], True
            self.evaluate(v, self._residual(v, padding, choose=False), padding, 0)

    def improve(self, v: Floats, padding: Padding) -> Floats:
        """Take the greedy policy. Returns its residual, with 0 where that is small enough."""
        before, residual = self._chosen.copy(), self._residual(v, padding, choose=True)
        if self._safe is not None and residual.any():  # the policy must end, to have a value
            taken = np.zeros(len(self._graph.state_of), np.bool_)
            taken[self._chosen[1:]] = True
            if (lost := ~self._graph.may_reach(self._end, taken)).any():
                self._chosen[lost] = self._safe[lost]
                residual = self._residual(v, padding, choose=False)
                residual[0] = 0.0 if residual.any() else math.nan  # a cycle seems to gain
        self.settled = np.array_equal(before, self._chosen)
        return residual

    def evaluate(self, v: Floats, residual: Floats, padding: Padding, idle: int) -> None:
        choices = self._chosen - self._graph.dynamics.state_ptr[:-1]
        v[self.states] += self._evaluation.solve(choices, residual, 1e-7, idle)[1:]
        self.sweep(v, padding, 0 if self.settled else 3)

    def sweep(self, v: Floats, padding: Padding, times: int) -> None:
        for _ in range(times):
            _sweep(self._model, self.states.start, self.states.stop, padding, v, self._changes)

    def _residual(self, v: Floats, padding: Padding, choose: bool) -> Floats:
        residual, start = np.zeros(len(self._chosen)), self.states.start
        _residuals(self._model, start, padding, v, choose, self._chosen[1:], residual[1:])
        return residual


@inline
def _leeway(padding: Padding, value: float) -> float:
    return (abs(padding.relative * value) + abs(padding.absolute)) / 2


@kernel
def _residuals(
    model: Dynamics,
    start: int,
    padding: Padding,
    v: Floats,
    choose: bool,
    chosen: Indices,
    residual: Floats,
) -> None:
    """A state keeps its pair unless another is clearly better, so that ties do not flicker."""
    first = model.state_ptr[start]
    for i in range(len(residual)):
        s = start + i
        best, pair = padded_backup(model, s, v, padding)
        kept = max(first + chosen[i], model.state_ptr[s])
        q = padded_q(model, kept, v, padding)
        if choose and best - q > _leeway(padding, v[s]) / 2:
            kept, q = pair, best
        chosen[i] = kept - first
        residual[i] = 0.0 if abs(q - v[s]) <= _leeway(padding, v[s]) / 2 else q - v[s]


@kernel
def _sweep(
    model: Dynamics, start: int, stop: int, padding: Padding, v: Floats, changes: Floats
) -> tuple[float, float]:
    """Returns the largest change, as a multiple of what the padding can absorb, and their sum."""
    worst = total = 0.0
    for s in range(np.uint64(start), np.uint64(stop)):
        value = padded_backup(model, s, v, padding)[0]
        changes[s], v[s] = value - v[s], value
        worst = max(worst, abs(changes[s]) / _leeway(padding, value))
        total += changes[s]
    return worst, total


@kernel
def _sweep_blocks(
    model: Dynamics,
    blocks: Indices,
    first: int,
    rounding: Padding,
    padding: Padding,
    v: Floats,
    changes: Floats,
) -> int:
    """Returns the first block whose sweeps are too slow, or else the number of blocks."""
    for block in range(first, len(blocks) - 1):
        start, stop = signed(blocks[block]), signed(blocks[block + 1])
        if stop == start + 1:  # no cycle, so one backup is all it takes
            v[start] = padded_backup(model, start, v, rounding)[0]
        elif not _converges(model, start, stop, padding, v, changes):
            return block
    return len(blocks) - 1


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
