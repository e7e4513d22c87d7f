"""Choosing policies in a transient problem, for more than one step of progress a round.

These only guess. A policy has a pair for each state, and must end, to have a value. The model has a
row for each pair.
"""

import numpy as np

from steersman.core.arrays import Floats, Indices, Mask
from steersman.core.jit import kernel
from steersman.models.dynamics import Dynamics
from steersman.planning.bellman import expectation
from steersman.planning.graph import Graph

SWEEPS = 8
DAMPING = 1 - 1e-6  # of each step in the sweeps, or a cycle would tie with the way out of it
FEW = 0.05  # of the states: a boundary


class Improvement:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._end = graph, np.arange(graph.n) == 0
        self._every = np.ones(len(graph.state_of), np.bool_)
        self._may_stay = not graph.cannot_avoid(self._end, self._every).all()
        self._switched, self._boldness = 0, 1.0

    def heading_for_the_end(self) -> Indices:
        """A first policy. The greedy one of a few sweeps may take longer than floats can count."""
        policy = np.zeros(self._graph.n, np.uint32)
        self._graph.head_for(self._end, self._every, policy)
        if not (costless := self._graph.dynamics.rewards >= 0).all():
            self._graph.head_for(self._end, costless, policy)
        return policy

    def greedy(self, policy: Indices, advantages: Floats, margins: Floats) -> Indices:
        """To switch costs a little, so that ties do not flicker."""
        if not self._graph.dynamics.has_choices:
            return policy
        rewards, better = advantages - margins / 16, policy.copy()
        rewards[policy[1:]] = (advantages - margins)[policy[1:]].clip(min=0)
        _sweep(self._graph.dynamics, rewards, np.zeros(len(policy)), better)
        return self._ending(better, policy)

    def extrapolated(self, before: Indices, policy: Indices, advantages: Floats) -> Indices | None:
        """Where a few states switch in each round, a policy with many rounds of such switches."""
        switched = np.flatnonzero(before != policy)
        steady = self._switched / 2 < len(switched) < 2 * self._switched
        self._switched = len(switched) or self._switched
        if not (steady and len(switched) < FEW * len(policy)):
            return None
        seeds = switched[advantages[policy[switched]] > 0]
        bold, rise, queue = before.copy(), np.zeros(len(policy)), np.empty(len(policy), np.uint32)
        queue[: len(seeds)], rise[seeds] = seeds, self._boldness * advantages[policy[seeds]]
        graph = self._graph
        size = _extend(
            *graph.predecessors, graph.state_of, advantages, queue, len(seeds), rise, bold
        )
        if size < SWEEPS * len(switched) // 2:
            return None
        bold[switched] = policy[switched]
        return self._ending(bold, policy)

    def accepted(self, policy: Indices, bold: Indices, risen: Mask) -> Indices:
        """The extrapolated policy in the states that it raised. The next is bolder if most were."""
        succeeded = risen[bold != policy].sum() > 0.9 * np.count_nonzero(bold != policy)
        self._boldness = min(2 * self._boldness, 1.0) if succeeded else self._boldness / 4
        return self._ending(np.where(risen, bold, policy), policy)

    def _ending(self, policy: Indices, before: Indices) -> Indices:
        """Where a policy would not end, it stays as it was."""
        if self._may_stay:
            taken = np.zeros(len(self._every), np.bool_)
            taken[policy[1:]] = True
            np.copyto(policy, before, where=~self._graph.may_reach(self._end, taken))
        return policy


@kernel
def _sweep(model: Dynamics, advantages: Floats, rise: Floats, chosen: Indices) -> None:
    """Gauss-Seidel on the rise of the values, whose rewards are the advantages."""
    for _ in range(SWEEPS):
        for s in range(np.uint64(1), np.uint64(len(rise))):
            pair = chosen[s]
            best = advantages[pair] + DAMPING * expectation(model.rows, pair, rise)
            for other in range(model.state_ptr[s], model.state_ptr[s + np.uint64(1)]):
                q = advantages[other] + DAMPING * expectation(model.rows, other, rise)
                best, pair = max(best, q), other if q > best else pair
            rise[s], chosen[s] = best, pair


@kernel
def _extend(
    ptr: Indices,
    predecessors: Indices,
    state_of: Indices,
    advantages: Floats,
    queue: Indices,
    size: int,
    rise: Floats,
    chosen: Indices,
) -> int:
    """Switch the states that lead to those in the queue too. Returns the queue's length.

    The boundary of a stopping region moves by one state a round, and its advantage falls by that
    state's disadvantage. Where nothing is left of it is Newton's estimate of the true boundary.
    """
    head = 0
    while head < size:
        t, head = queue[head], head + 1
        for pair in predecessors[ptr[t] : ptr[t + 1]]:
            s = state_of[pair]
            if rise[s] == 0 and pair != chosen[s] and advantages[pair] + rise[t] > 0:
                rise[s], chosen[s] = min(advantages[pair], 0.0) + rise[t], pair
                queue[size], size = s, size + 1
    return size
