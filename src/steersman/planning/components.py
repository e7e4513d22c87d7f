"""Strongly connected components, by Tarjan's algorithm with a stack of its own."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Indices, Mask
from steersman.core.jit import kernel, signed
from steersman.models.dynamics import Dynamics

_UNSEEN, _DONE = 0, 2**32 - 1


class Components(NamedTuple):
    """Component i is states[ptr[i]:ptr[i + 1]]. It leads only to itself and to earlier ones."""

    states: Indices
    ptr: Indices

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


@kernel
def _tarjan(
    model: Dynamics, live: Mask, low: Indices, path: Indices, finished: Indices, found: Components
) -> int:
    """A step of `path` has a state, the pair and the outcome that it has got to, its number, and
    how many states were finished, and in no component yet, when it was entered."""
    rows, count, waiting, number = model.rows, 0, 0, 0
    for root in range(len(low)):
        depth, entered = -1, root if low[root] == _UNSEEN else -1
        while entered >= 0 or depth >= 0:
            if entered >= 0:
                depth, number = depth + 1, number + 1
                path[depth, 0], path[depth, 1], path[depth, 2] = (
                    entered,
                    model.state_ptr[entered],
                    0,
                )
                low[entered], path[depth, 3], path[depth, 4], entered = number, number, waiting, -1
            s = path[depth, 0]
            for pair in range(path[depth, 1], model.state_ptr[s + 1]):
                row = model.row_of[pair]
                begin = max(rows.begin[row], path[depth, 2]) if live[pair] else rows.end[row]
                path[depth, 2] = 0
                for k in range(begin, rows.end[row]):
                    if low[rows.successors[k]] == _UNSEEN:
                        entered, path[depth, 1], path[depth, 2] = (
                            signed(rows.successors[k]),
                            pair,
                            k,
                        )
                        break
                    low[s] = min(low[s], low[rows.successors[k]])
                if entered >= 0:
                    break
            if entered >= 0:
                continue
            finished[waiting], waiting = s, waiting + 1
            if low[s] == path[depth, 3]:
                first, at = signed(path[depth, 4]), signed(found.ptr[count])
                for i in range(first, waiting):
                    found.states[at + i - first], low[finished[i]] = finished[i], _DONE
                found.ptr[count + 1], count, waiting = at + waiting - first, count + 1, first
            depth -= 1
    return count
