"""Strongly connected components, by Tarjan's algorithm with a stack of its own."""

from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Indices, Mask
from steersman.core.jit import inline, kernel, signed
from steersman.models.dynamics import Dynamics

_UNSEEN, _DONE = 0, 2**32 - 1
# A step of the path: a state, the pair and the outcome that it has got to, its number, and how many
# states were finished, and in no component yet, when it was entered.
_STATE, _PAIR, _OUTCOME, _NUMBER, _WAITING = range(5)


class Components(NamedTuple):
    """Component i is states[ptr[i]:ptr[i + 1]]. It leads only to itself and to earlier ones."""

    states: Indices
    ptr: Indices

    def share_returned_to(self, model: Dynamics, pairs: Mask) -> float:
        """Of the states on cycles, the share that one before them in this order leads to."""
        if len(self.states) < len(self.ptr):  # no cycles, so no kernel to compile
            return 0.0
        ahead = np.zeros(model.n_states, np.bool_)
        on_cycles, returned_to = _count_returns(model, pairs, self, ahead)
        return returned_to / on_cycles

    def sorted(self, order: Indices, n: int) -> Indices:
        """`states`, with those of each component as they first come in `order`."""
        keys = np.zeros(n, np.uint32)
        keys[self.states] = np.repeat(
            np.arange(1, len(self.ptr), dtype=np.uint32), np.diff(self.ptr)
        )
        return by_key(order, keys, self.ptr)

    def leaders(self, n: int) -> Indices:
        """For each of n states, the first of its component, or else itself."""
        leader = np.arange(n, dtype=np.uint32)
        leader[self.states] = np.repeat(self.states[self.ptr[:-1]], np.diff(self.ptr))
        return leader


def strong_components(model: Dynamics, pairs: Mask, among: Mask) -> Components:
    n = model.n_states
    found = Components(np.empty(n, np.uint32), np.zeros(n + 1, np.uint32))
    low = np.where(among, np.uint32(_UNSEEN), np.uint32(_DONE))
    count = _tarjan(model, pairs, low, np.empty((n, 5), np.uint32), np.empty(n, np.uint32), found)
    return Components(found.states[: found.ptr[count]], found.ptr[: count + 1])


def by_key(items: Indices, keys: Indices, ptr: Indices) -> Indices:
    """A counting sort by keys from 1, which uses them up. Repeats, and keys of 0, are left out."""
    out = np.empty(ptr[-1], np.uint32)
    _distribute(items, keys, ptr.copy(), out)
    return out


@kernel
def _distribute(items: Indices, keys: Indices, ptr: Indices, out: Indices) -> None:
    for item in items:
        if keys[item]:
            out[ptr[keys[item] - 1]] = item
            ptr[keys[item] - 1] += 1
            keys[item] = 0


@kernel
def _count_returns(model: Dynamics, pairs: Mask, found: Components, ahead: Mask) -> tuple[int, int]:
    rows, on_cycles, returned_to = model.rows, 0, 0
    for i in range(len(found.ptr) - 1):
        if found.ptr[i + 1] == found.ptr[i] + 1:
            continue
        members = found.states[found.ptr[i] : found.ptr[i + 1]]
        for s in members:
            ahead[s] = True
        for s in members:
            ahead[s], on_cycles = False, on_cycles + 1
            for pair in range(model.state_ptr[s], model.state_ptr[s + 1]):
                row = model.row_of[pair]
                for k in range(rows.begin[row], rows.end[row]):
                    if pairs[pair] and ahead[rows.successors[k]]:
                        ahead[rows.successors[k]], returned_to = False, returned_to + 1
    return on_cycles, returned_to


@kernel
def _tarjan(
    model: Dynamics, live: Mask, low: Indices, path: Indices, finished: Indices, found: Components
) -> int:
    count = waiting = number = 0
    for root in range(len(low)):
        depth, entered = -1, root if low[root] == _UNSEEN else -1
        while entered >= 0 or depth >= 0:
            if entered >= 0:
                depth, number = depth + 1, number + 1
                path[depth, _STATE], path[depth, _PAIR] = entered, model.state_ptr[entered]
                path[depth, _OUTCOME], path[depth, _WAITING] = 0, waiting
                low[entered] = path[depth, _NUMBER] = number
            entered = _explore(model, live, low, path[depth])
            if entered >= 0:
                continue
            s = path[depth, _STATE]
            finished[waiting], waiting = s, waiting + 1
            if low[s] == path[depth, _NUMBER]:
                first, at = signed(path[depth, _WAITING]), signed(found.ptr[count])
                for i in range(first, waiting):
                    found.states[at + i - first], low[finished[i]] = finished[i], _DONE
                found.ptr[count + 1], count, waiting = at + waiting - first, count + 1, first
            depth -= 1
    return count


@inline
def _explore(model: Dynamics, live: Mask, low: Indices, step: Indices) -> int:
    """Go on through the outcomes of a state. Returns the first successor not yet seen, or −1."""
    rows, s = model.rows, step[_STATE]
    least, resume = low[s], step[_OUTCOME]
    for pair in range(step[_PAIR], model.state_ptr[s + 1]):
        if live[pair]:
            row = model.row_of[pair]
            for k in range(max(rows.begin[row], resume), rows.end[row]):
                if low[rows.successors[k]] == _UNSEEN:
                    step[_PAIR], step[_OUTCOME], low[s] = pair, k, least
                    return signed(rows.successors[k])
                least = min(least, low[rows.successors[k]])
        resume = np.uint32(0)
    low[s] = least
    return -1
