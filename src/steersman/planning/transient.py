"""Bounds on the values of a transient problem (see `reduction`).

The upper bound solves the problem with every q raised by a small share of its size, and the lower
with every q cut. Solved to within a part of that padding, they pass the checker with room to
spare. Components are solved one at a time, last first: by sweeps, or if those are slow by policy
iteration with Krylov steps.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices, Mask, frozen
from steersman.core.jit import inline, kernel, signed
from steersman.core.progress import Progress
from steersman.core.threads import interruptibly
from steersman.models.dynamics import Dynamics
from steersman.models.rows import NO_REWARDS, Rows
from steersman.planning.bellman import Bellman, Padding, padded_backup, padded_q
from steersman.planning.checker import Tolerance, holds
from steersman.planning.evaluation import Evaluation
from steersman.planning.exact_chain import eliminate
from steersman.planning.graph import Graph
from steersman.planning.reduction import Reduction

FIRST_PADDING = 1e-11  # the bounds are about this far apart for each step that a policy takes
ROOM = 4  # the padding is at least so many times the rounding
PATIENCE = 12  # so many sweeps must cut the change to a third
BATCH = 3000  # states; small components that are slow go to Krylov together
LONG = 2_000_000  # transitions; sweeps of more run on the side, for Ctrl-C
IDLE_ROUNDS = 10


class Bounds(NamedTuple):
    lower: Floats
    upper: Floats
    chosen: Indices  # a pair for each state; that policy earns at least `lower`
    iterations: int = 0


def solve_transient(problem: Reduction, tolerance: Tolerance, progress: Progress) -> Bounds:
    """The best bounds that could be proven, which are infinite if none could."""
    model, rounding = problem.dynamics, problem.rounding
    sizes = abs(model.rewards)
    one_sign = model.rewards.min() >= 0 or model.rewards.max() <= 0
    floor = 0.0 if one_sign else float(sizes.min(where=sizes > 0, initial=math.inf))
    best, least, share = _unproven(model), ROOM * rounding.relative, FIRST_PADDING
    search = _Search(problem, progress)
    while True:
        share = max(share, least)
        found = search.run(Padding(share, ROOM * rounding.absolute + share * floor))
        excess = math.inf
        if found and holds(model, rounding, found.lower, found.upper, found.chosen):
            best, excess = found, tolerance.excess(found.lower, found.upper)
        if excess <= 1:
            return best
        if share == least:
            break
        share /= 3 * excess
    if one_sign and (exact := eliminate(problem)):
        return Bounds(*exact, best.chosen, search.iterations)
    return best._replace(iterations=search.iterations)


def _unproven(model: Dynamics) -> Bounds:
    radius = np.where(np.arange(model.n_states) > 0, math.inf, 0.0)
    return Bounds(-radius, radius, model.state_ptr[:-1].copy())


class _Search:
    def __init__(self, problem: Reduction, progress: Progress) -> None:
        self._problem, self._progress, self.iterations = problem, progress, 0

    def run(self, padding: Padding) -> Bounds | None:
        model, blocks, n = (
            self._problem.dynamics,
            self._problem.blocks,
            len(self._problem.blocks) - 1,
        )
        lower, upper = np.zeros((2, model.n_states))
        bounds, block = Bounds(lower, upper, np.zeros(model.n_states, np.uint32)), 0
        while True:
            self._progress.bar(int(blocks[block]), model.n_states, "states")
            args = model, blocks, block, self._problem.rounding, padding, lower, upper
            block, self.iterations = self._sweep(*args), self.iterations + 1
            if block == n:
                return bounds._replace(iterations=self.iterations)
            last = min(int(np.searchsorted(blocks, blocks[block] + BATCH)), n)
            stage = _Stage(model, int(blocks[block]), int(blocks[last]))
            if not self._iterate(stage, upper, padding):
                return None
            lower[stage.states] = upper[stage.states]
            if not self._iterate(stage, lower, Padding(-padding.relative, -padding.absolute)):
                return None
            block = last

    def _sweep(self, model: Dynamics, *args: object) -> int:
        if len(model.rows.successors) < LONG:
            return _sweep_blocks(model, *args)  # type: ignore[arg-type]
        return interruptibly(lambda: _sweep_blocks(model, *args), self._progress.update)  # type: ignore[arg-type]

    def _iterate(self, stage: _Stage, v: Floats, padding: Padding) -> bool:
        """Inexact policy iteration. Solving only for the residuals that are too large lets ever
        smaller values have their turn, and so keeps their relative accuracy."""
        least, idle, stuck = math.inf, 0, 0
        while (residual := stage.improve(v, padding)).any():
            size = float(abs(residual).max())
            self._progress.update(f"iteration {self.iterations:,}: residual {size:.1e}")
            idle, least = (0, size) if size < least / 2 else (idle + 1, least)
            stuck = stuck + 1 if idle and stage.settled else 0
            if stuck > IDLE_ROUNDS or idle > 200 + len(residual) // 10 or not math.isfinite(size):
                return False
            stage.evaluate(v, residual, padding, idle)
            self.iterations += 1
        return True


class _Stage:
    """Some whole components, as a model of their own in which every earlier state is the end."""

    def __init__(self, model: Dynamics, start: int, stop: int) -> None:
        self._model, self.states = model, slice(start, stop)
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

    def improve(self, v: Floats, padding: Padding) -> Floats:
        """Take the greedy policy. Returns its residual, with 0 where that is small enough."""
        before, residual = self._chosen.copy(), self._residual(v, padding, choose=True)
        if self._safe is not None and residual.any():  # the policy must end, to have a value
            taken: Mask = np.zeros(len(self._graph.state_of), np.bool_)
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
        for _ in range(0 if self.settled else 3):
            _sweep(self._model, self.states.start, self.states.stop, padding, v)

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
def _sweep(model: Dynamics, start: int, stop: int, padding: Padding, v: Floats) -> float:
    """Returns the largest change, as a multiple of what the padding can absorb."""
    worst = 0.0
    for s in range(start, stop):
        before, v[s] = v[s], padded_backup(model, s, v, padding)[0]
        change, leeway = abs(v[s] - before), _leeway(padding, v[s])
        if change > worst * leeway:
            worst = change / leeway
    return worst


@kernel
def _sweep_blocks(
    model: Dynamics,
    blocks: Indices,
    first: int,
    rounding: Padding,
    padding: Padding,
    lower: Floats,
    upper: Floats,
) -> int:
    """Returns the first block whose sweeps are too slow, or else the number of blocks."""
    for block in range(first, len(blocks) - 1):
        start, stop = signed(blocks[block]), signed(blocks[block + 1])
        if stop == start + 1:  # no cycle, so one backup is all it takes
            upper[start] = padded_backup(model, start, upper, rounding)[0]
            lower[start] = padded_backup(model, start, lower, _opposite(rounding))[0]
            continue
        if not _converges(model, start, stop, padding, upper):
            return block
        for s in range(start, stop):
            lower[s] = upper[s]
        if not _converges(model, start, stop, _opposite(padding), lower):
            return block
    return len(blocks) - 1


@inline
def _converges(model: Dynamics, start: int, stop: int, padding: Padding, v: Floats) -> bool:
    earlier = math.inf
    while True:
        for _ in range(PATIENCE):
            change = _sweep(model, start, stop, padding, v)
            if change <= 1:
                return True
        if not change < earlier / 3:
            return False
        earlier = change


@inline
def _opposite(padding: Padding) -> Padding:
    return Padding(-padding.relative, -padding.absolute)
