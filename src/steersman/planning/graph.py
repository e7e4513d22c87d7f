"""What a model's graph alone decides: where a policy can go, must go, and can stay for ever.

Every analysis takes a mask of the pairs that may be used. None recurses. The algorithms are those
of Baier and Katoen, "Principles of Model Checking", section 10.6.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Indices, Integers, Mask, frozen, owners
from steersman.core.jit import kernel
from steersman.models.dynamics import Dynamics
from steersman.planning.components import Components, strong_components

_NONE: Indices = np.empty(0, np.uint32)


class EndComponents(NamedTuple):
    """The largest sets of states in which a policy can stay for ever, and get from each to each."""

    members: Mask
    leader: Indices  # for each state, one state of its component; itself if it is in none
    pairs: Mask  # those that keep to their component


class Graph:
    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics, self.n = dynamics, dynamics.n_states
        self.state_of = frozen(owners(dynamics.state_ptr))

    def pairs_of(self, states: Mask) -> Mask:
        return states.take(self.state_of)

    def states_of(self, pairs: Mask) -> Mask:
        return self._counts(pairs) > 0

    def mask(self, states: Integers) -> Mask:
        mask = np.zeros(self.n, np.bool_)
        mask[states.astype(np.intp, copy=False)] = True
        return mask

    def entering(self, states: Mask) -> Mask:
        """The pairs that may lead into some states."""
        pairs = np.zeros(len(self.state_of), np.bool_)
        _mark_predecessors(*self.predecessors, np.flatnonzero(states), pairs)
        return pairs

    def leaving(self, leader: Indices) -> Mask:
        """The pairs that may lead to a state with another leader."""
        staying = np.ones(len(self.state_of), np.bool_)
        _keep_within(self.dynamics, leader, staying)
        return ~staying

    def nearest_first(self, goal: Mask, pairs: Mask) -> Indices:
        """The states from which some policy may reach the goal, in order of distance."""
        return self._attractor(goal, pairs.copy(), _NONE, _NONE)

    def may_reach(self, goal: Mask, pairs: Mask) -> Mask:
        return self.mask(self.nearest_first(goal, pairs))

    def cannot_avoid(self, goal: Mask, pairs: Mask) -> Mask:
        """The states from which every policy may reach the goal."""
        return self.mask(self._attractor(goal, pairs.copy(), self._counts(pairs), _NONE))

    def surely_reach(self, goal: Mask, pairs: Mask, ends: EndComponents | None = None) -> Mask:
        """The states from which some policy reaches the goal with chance 1.

        With each end component as one state no policy can dawdle, so one pass finds the states
        that cannot avoid a dead end.
        """
        pairs = pairs & ~self.pairs_of(goal)
        hopeless = ~self.may_reach(goal, pairs)
        if not (pairs & self.entering(hopeless) & ~self.pairs_of(hopeless)).any():
            return ~hopeless
        ends = ends or self.end_components(pairs & ~self.pairs_of(hopeless))
        ways_out = self._counts(pairs & ~ends.pairs, ends.leader)
        return ~self.mask(self._attractor(hopeless, pairs, ways_out, ends.leader))

    def end_components(self, pairs: Mask) -> EndComponents:
        """Cuts the pairs that leave their strong component, until none does."""
        alone = np.arange(self.n, dtype=np.uint32)
        loops = pairs & ~self.leaving(alone)  # set aside, or a chain would shed one state a round
        live, leader = pairs & ~loops, alone.copy()
        while live.any():
            counts = self._counts(live)
            self._attractor(counts == 0, live, counts, _NONE)
            leader = self.components(live).leaders(self.n)
            if not _keep_within(self.dynamics, leader, live):
                break
        live |= loops
        members = self.states_of(live)
        return EndComponents(members, np.where(members, leader, alone), live)

    def components(self, pairs: Mask) -> Components:
        """Of the states that have any of these pairs."""
        return strong_components(self.dynamics, pairs, self.states_of(pairs))

    def head_for(self, goal: Mask, pairs: Mask, chosen: Indices) -> None:
        """Choose a pair that may lead nearer to the goal, in each state that has one."""
        order = self.nearest_first(goal, pairs)
        distance = np.full(self.n, self.n, np.uint32)
        distance[order] = np.arange(len(order), dtype=np.uint32)
        _head_for(self.dynamics, pairs, order[np.count_nonzero(goal) :], distance, chosen)

    def choose_any(self, pairs: Mask, chosen: Indices) -> None:
        """Choose the first of these pairs, in each state that has one."""
        _choose_first(self.state_of, pairs, chosen)

    def cycle(self, start: int, pairs: Mask) -> list[int]:
        """The states of a shortest way round that begins with the pair `start`."""
        home, rows = int(self.state_of[start]), self.dynamics.rows
        order = self.nearest_first(np.arange(self.n) == home, pairs)
        distance, chosen = np.full(self.n, self.n), np.zeros(self.n, np.uint32)
        distance[order] = np.arange(len(order))
        self.head_for(distance == 0, pairs, chosen)
        states, chosen[home] = [home], start
        while len(states) == 1 or states[-1] != home:
            row = self.dynamics.row_of[chosen[states[-1]]]
            successors = rows.successors[rows.begin[row] : rows.end[row]]
            states.append(int(successors[distance[successors].argmin()]))
        return states

    def _counts(self, pairs: Mask, leader: Indices | None = None) -> Indices:
        counts = np.zeros(self.n, np.uint32)
        _count(
            self.state_of if leader is None else frozen(leader.take(self.state_of)), pairs, counts
        )
        return counts

    def _attractor(self, goal: Mask, live: Mask, needed: Indices, leader: Indices) -> Indices:
        queue, seeds = np.empty(self.n, np.uint32), np.flatnonzero(goal)
        queue[: len(seeds)] = seeds
        (ptr, predecessors), inside = self.predecessors, goal.copy()
        rule = self.state_of, live, needed, leader
        return queue[: _attract(ptr, predecessors, *rule, inside, queue, len(seeds))]

    @cached_property
    def predecessors(self) -> tuple[Indices, Indices]:
        """For each state, the pairs that may lead to it."""
        ptr = np.zeros(self.n + 1, np.uint32)
        _list_predecessors(self.dynamics, ptr, _NONE)
        pairs = np.empty(np.cumsum(ptr, out=ptr)[-1], np.uint32)
        _list_predecessors(self.dynamics, ptr, pairs)
        return ptr, pairs


@kernel
def _count(groups: Indices, pairs: Mask, counts: Indices) -> None:
    for pair in range(len(pairs)):
        counts[groups[pair]] += pairs[pair]


@kernel
def _choose_first(state_of: Indices, pairs: Mask, chosen: Indices) -> None:
    for pair in range(len(pairs) - 1, -1, -1):
        if pairs[pair]:
            chosen[state_of[pair]] = pair


@kernel
def _list_predecessors(model: Dynamics, ptr: Indices, found: Indices) -> None:
    """Count them in `ptr` or, given room, list them, which leaves `ptr` at the beginnings."""
    rows = model.rows
    for pair in range(len(model.row_of) - 1, -1, -1):
        row = model.row_of[pair]
        for k in range(rows.begin[row], rows.end[row]):
            if len(found):
                ptr[rows.successors[k]] -= 1
                found[ptr[rows.successors[k]]] = pair
            else:
                ptr[rows.successors[k]] += 1


@kernel
def _mark_predecessors(ptr: Indices, predecessors: Indices, states: Integers, pairs: Mask) -> None:
    for s in states:
        for k in range(ptr[s], ptr[s + 1]):
            pairs[predecessors[k]] = True


@kernel
def _attract(
    ptr: Indices,
    predecessors: Indices,
    state_of: Indices,
    live: Mask,
    needed: Indices,
    leader: Indices,
    inside: Mask,
    queue: Indices,
    size: int,
) -> int:
    """Grow a set backwards. A pair that may enter it stops being live.

    A state joins with its first such pair or, given counts, once `needed` pairs of it (or of all
    the states with its leader) may.
    """
    head = 0
    while head < size:
        for k in range(ptr[queue[head]], ptr[queue[head] + 1]):
            pair = predecessors[k]
            if not live[pair]:
                continue
            live[pair], s = False, state_of[pair]
            if len(needed):
                group = leader[s] if len(leader) else s
                if needed[group] > 1:
                    needed[group] -= 1
                    continue
            if not inside[s]:
                inside[s], queue[size] = True, s
                size += 1
        head += 1
    return size


@kernel
def _keep_within(model: Dynamics, leader: Indices, pairs: Mask) -> bool:
    """Drop the pairs that may lead to a state with another leader. Returns whether any did."""
    rows, dropped = model.rows, False
    for s in range(len(leader)):
        for pair in range(model.state_ptr[s], model.state_ptr[s + 1]):
            row = model.row_of[pair]
            for k in range(rows.begin[row], rows.end[row]):
                if not pairs[pair]:
                    break
                if leader[rows.successors[k]] != leader[s]:
                    pairs[pair], dropped = False, True
    return dropped


@kernel
def _head_for(
    model: Dynamics, pairs: Mask, states: Indices, distance: Indices, chosen: Indices
) -> None:
    """Of the pairs that may get nearer, the one that does best on average. Another might get
    nearer only by a slip, and take longer than the universe to arrive."""
    rows = model.rows
    for s in states:
        best = np.inf
        for pair in range(model.state_ptr[s], model.state_ptr[s + 1]):
            row, mean, nearer = model.row_of[pair], 0.0, False
            for k in range(rows.begin[row], rows.end[row]):
                mean += rows.probabilities[k] * distance[rows.successors[k]]
                nearer |= distance[rows.successors[k]] < distance[s]
            if pairs[pair] and nearer and mean < best:
                best, chosen[s] = mean, pair
