"""Renumbering the states so that each tends to come after the states that it leads to."""

import numpy as np

from steersman.core.arrays import Floats, Indices, Integers, frozen, pointers
from steersman.core.jit import kernel
from steersman.core.threads import in_parallel, shares
from steersman.models.dynamics import Dynamics
from steersman.models.rows import NO_REWARDS, Rows

HUB = 100  # times the mean number of predecessors


def backward_order(model: Dynamics, promise: Floats) -> Integers:
    """First the states that lead to no cycle, each after all its successors. Then the others,
    breadth first against the transitions, from the most promising states.

    Good policies head for those states, so one sweep in this order carries their value all the
    way back. It also puts neighbours near each other in memory, however they were numbered. Hubs,
    such as a restart, come last: to eliminate one early would fill the rows that lead to it.
    """
    n = model.n_states
    ptr, latest = np.zeros(n + 1, np.uint32), np.full(n, n, np.uint32)
    onward = np.zeros(n, np.uint32)
    _scan_predecessors(model, latest, ptr, onward, np.empty(0, np.uint32))
    is_hub = ptr[:-1] > HUB * max(ptr.mean(), 1)
    predecessors = np.empty(np.cumsum(ptr, out=ptr)[-1], np.uint32)
    latest.fill(n)
    _scan_predecessors(model, latest, ptr, onward, predecessors)

    def search(seeds: Integers, needed: Indices) -> Integers:
        order = np.empty(n, np.intp)
        return order[: _breadth_first(ptr, predecessors, seeds, needed, order)]

    ends = np.flatnonzero(onward == 0)
    onward[ends] = 1
    if len(acyclic := search(ends, onward)) == n:
        return acyclic
    seeds = _best_first(promise)
    rest = np.concatenate([search(seeds, (~is_hub).astype(np.uint32)), seeds[is_hub.take(seeds)]])
    return np.concatenate([acyclic, rest[onward.take(rest) > 0]])


def renumbered(model: Dynamics, order: Integers) -> tuple[Dynamics, Integers]:
    """A copy in which state i is the old state order[i], and the new number of each old state."""
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    work = np.diff(pointers(model.lengths()).take(model.state_ptr))
    state_ptr, outcome_ptr = pointers(np.diff(model.state_ptr)[order]), pointers(work[order])
    n_pairs, size = len(model.rewards), int(outcome_ptr[-1])
    ptr, row_of = np.zeros(n_pairs + 1, np.uint32), np.arange(n_pairs, dtype=np.uint32)
    rows = Rows(ptr[:-1], ptr[1:], np.empty(size, np.uint32), np.empty(size), NO_REWARDS)
    copy = Dynamics(state_ptr, np.empty(n_pairs), row_of, rows)
    in_parallel(_copy_states, shares(outcome_ptr), model, order, rank, outcome_ptr, copy)
    rows = Rows._make(map(frozen, rows))
    return Dynamics(state_ptr, frozen(copy.rewards), frozen(row_of), rows), rank


def _best_first(promise: Floats) -> Integers:
    """Sorted by the first 16 bits of the distance from the best, which takes linear time."""
    behind = ((promise.max() - promise) / (np.ptp(promise) or 1)).astype(np.float32)
    return np.argsort((behind.view(np.uint32) >> 14).astype(np.uint16), kind="stable")


@kernel
def _scan_predecessors(
    model: Dynamics, latest: Indices, ptr: Indices, onward: Indices, found: Indices
) -> None:
    """Count each state's distinct predecessors in `ptr`, and its successors in `onward`, other than
    itself. Or, given room, list the predecessors in `found`.

    Listing fills each state's run from its end, and so leaves `ptr` at the beginnings.
    """
    rows = model.rows
    for s in range(len(latest) - 1, -1, -1):
        latest[s], count = s, 0
        for pair in range(model.state_ptr[s], model.state_ptr[s + 1]):
            row = model.row_of[pair]
            for k in range(rows.begin[row], rows.end[row]):
                successor = rows.successors[k]
                if latest[successor] != s:
                    latest[successor], count = s, count + 1
                    if len(found):
                        ptr[successor] -= 1
                        found[ptr[successor]] = s
                    else:
                        ptr[successor] += 1
        onward[s] = count


@kernel
def _breadth_first(
    ptr: Indices, neighbours: Indices, seeds: Integers, needed: Indices, order: Integers
) -> int:
    """A state joins as a seed, or once so many of those that it is a neighbour of have joined."""
    head = tail = 0
    for seed in seeds:
        if needed[seed]:
            needed[seed], order[tail] = 0, seed
            tail += 1
        while head < tail:
            for s in neighbours[ptr[order[head]] : ptr[order[head] + 1]]:
                if needed[s]:
                    needed[s] -= 1
                    order[tail] = s
                    tail += needed[s] == 0
            head += 1
    return tail


@kernel
def _copy_states(
    model: Dynamics,
    order: Integers,
    rank: Integers,
    outcome_ptr: Indices,
    copy: Dynamics,
    start: int,
    stop: int,
) -> None:
    rows = model.rows
    for i in range(start, stop):
        slot, end = copy.state_ptr[i], outcome_ptr[i]
        for pair in range(model.state_ptr[order[i]], model.state_ptr[order[i] + 1]):
            row = model.row_of[pair]
            for k in range(rows.begin[row], rows.end[row]):
                copy.rows.successors[end] = rank[rows.successors[k]]
                copy.rows.probabilities[end] = rows.probabilities[k]
                end += 1
            copy.rewards[slot], copy.rows.end[slot] = model.rewards[pair], end
            slot += 1
