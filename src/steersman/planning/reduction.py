"""The transient problem that is left once the graph has settled all that it can.

Every criterion with no horizon can be put as one. State 0 is the end, to which a discount leads
with probability 1 − γ. Each end component in which staying is free is one state, no pair loops to
its own state, and the states come in the order of their strong components. Any policy that fails
to end loses without limit, so the Bellman equation has one root.
"""

from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices, Integers, Mask, frozen, pointers
from steersman.core.jit import kernel
from steersman.core.rounding import UNIT
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.rows import NO_REWARDS, Rows
from steersman.planning.checker import SAFETY
from steersman.planning.components import by_key
from steersman.planning.graph import EndComponents, Graph

STOP = 2**32 - 1  # in place of a pair: stay in the end component for ever
# Where cycles close through few states, as in a protocol that retries, one sweep in depth-first
# order carries value all the way round. Elsewhere it is better to go by the distance to the source.
FEW_RETURNS = 0.15


class Question(NamedTuple):
    """The most expected reward until a state with none of `pairs`, which then pays its prize."""

    pairs: Mask
    rewards: Floats  # for each pair
    prizes: Floats  # for each state; empty if all are 0
    source: Mask  # states from which value flows back, to order the others by
    free: EndComponents | None = None  # whose own pairs pay nothing
    stops: Floats = NO_REWARDS  # for each member, the worth of staying for ever, if it may
    discount: float = 1.0
    leak: float = 0.0  # 1 − γ, which may be too small to show in γ


class Reduction(NamedTuple):
    dynamics: Dynamics  # with a row for each pair, in order
    blocks: Indices  # where each strong component begins, and where the last ends
    rounding: Rounding
    node: Indices  # for each original state, its state here
    origin: Indices  # for each pair here, the original one or STOP
    worst_prize: float  # or 0, if that is less bad

    def moved(self, side: int) -> Dynamics:
        """With the least (−1) or the most (1) that each reward can be."""
        if not self.rounding.absolute:
            return self.dynamics
        rewards = self.dynamics.rewards + side * SAFETY * self.rounding.by_pair
        return self.dynamics._replace(rewards=frozen(rewards))

    def taking(self, choices: Indices) -> Indices:
        """The pairs of a policy of the original model, if this has all of its states and pairs."""
        chosen = self.dynamics.state_ptr[:-1].copy()
        chosen[self.node] += choices * (self.node > 0)
        return chosen


def reduce(graph: Graph, rounding: Rounding, question: Question) -> Reduction:
    node, states, node_ptr, blocks = _numbered(graph, question)
    pairs = question.pairs if question.free is None else question.pairs & ~question.free.pairs
    stops = np.empty(0)
    if question.free is not None and len(question.stops):
        stops = np.where(question.free.members, question.stops, np.nan)
    n_pairs = np.count_nonzero(pairs) + len(stops)
    size = (
        int(graph.dynamics.lengths().sum(where=pairs)) + len(stops) + n_pairs * bool(question.leak)
    )
    ptr, origin = np.zeros(n_pairs + 1, np.uint32), np.empty(n_pairs, np.uint32)
    rows = Rows(ptr[:-1], ptr[1:], np.empty(size, np.uint32), np.empty(size), NO_REWARDS)
    out = Dynamics(np.zeros(len(node_ptr), np.uint32), np.empty(n_pairs), origin, rows)
    paid = frozen(question.rewards), frozen(question.prizes), stops
    stays, ending = np.empty(n_pairs), (question.discount, question.leak)
    _copy(graph.dynamics, pairs, *paid, *ending, node, states, node_ptr, out, stays)

    n_pairs = out.state_ptr[-1]
    outcomes = rows.successors[: ptr[n_pairs]], rows.probabilities[: ptr[n_pairs]], NO_REWARDS
    rows = Rows._make(map(frozen, (ptr[:n_pairs], ptr[1 : n_pairs + 1], *outcomes)))
    in_order = np.arange(n_pairs, dtype=np.uint32)
    dynamics = Dynamics(
        frozen(out.state_ptr), frozen(out.rewards[:n_pairs]), frozen(in_order), rows
    )
    # Each probability is a ratio of two sums of stored ones, and a reward may have such a sum too.
    share = 2 * rounding.row + (2 * rounding.terms + 6) * UNIT
    origin = origin[:n_pairs]
    inexact = Rounding(share, share + rounding.relative, 0.0, rounding.terms + 1)
    if rounding.absolute:
        errors = np.append(rounding.absolutes(len(pairs)), 0.0).take(origin, mode="clip")
        inexact = inexact.adding(errors * stays[:n_pairs])
    worst_prize = float(question.prizes.min(initial=0))
    return Reduction(dynamics, blocks, inexact, node, origin, worst_prize)


def lift(graph: Graph, question: Question, origins: Indices, chosen: Indices) -> None:
    """Choose the original pairs. The rest of an end component heads for the state that leaves."""
    taken = origins[origins != STOP]
    if not graph.dynamics.has_choices:
        return
    if question.free is not None:
        inner = question.free.pairs & question.pairs
        graph.choose_any(inner, chosen)
        if inner.any():
            graph.head_for(graph.mask(graph.state_of[taken]), inner, chosen)
    chosen.put(graph.state_of.take(taken), taken)


def _numbered(graph: Graph, question: Question) -> tuple[Indices, Indices, Indices, Indices]:
    """Each state's node; the states by node, with where each begins; and the blocks of nodes."""
    states, ptr = components = graph.components(question.pairs)
    node = np.zeros(graph.n, np.uint32)
    if components.share_returned_to(graph.dynamics, question.pairs) > FEW_RETURNS:
        order = graph.nearest_first(question.source, question.pairs)
        states = components.sorted(np.concatenate([order, states]), graph.n)
    leaders = states if question.free is None else question.free.leader[states]
    leads = leaders == states
    rank = pointers(leads)
    node[states] = rank[1:]
    if not leads.all():
        node[states] = node[leaders]
        node_ptr = pointers(np.bincount(node[states]))
        return node, by_key(states, node.copy(), node_ptr[1:]), node_ptr, rank[ptr] + np.uint32(1)
    return node, states, frozen(np.append(np.uint32(0), rank)), ptr + np.uint32(1)


@kernel
def _copy(
    model: Dynamics,
    pairs: Mask,
    rewards: Floats,
    prizes: Floats,
    stops: Floats,
    discount: float,
    leak: float,
    node: Indices,
    states: Integers,
    node_ptr: Indices,
    out: Dynamics,
    stays: Floats,
) -> None:
    """Fills `out.row_of` with the origins, and `stays` with the steps that each pair stands for."""
    rows, new, slot, end = model.rows, out.rows, 0, 0
    for here in range(1, len(node_ptr) - 1):
        for s in states[node_ptr[here] : node_ptr[here + 1]]:
            for pair in range(model.state_ptr[s], model.state_ptr[s + 1]):
                if not pairs[pair]:
                    continue
                row, begin, reward, leaving = model.row_of[pair], end, rewards[pair], leak
                if leak:
                    new.successors[end], new.probabilities[end], end = 0, leak, end + 1
                for k in range(rows.begin[row], rows.end[row]):
                    there, p = node[rows.successors[k]], discount * rows.probabilities[k]
                    if there != here:
                        new.successors[end], new.probabilities[end] = there, p
                        end, leaving = end + 1, leaving + p  # 1 − p(stay) would cancel
                    if there == 0 and len(prizes):
                        reward += p * prizes[rows.successors[k]]
                if leaving:
                    for j in range(begin, end if leaving != 1 else begin):
                        new.probabilities[j] /= leaving
                    out.rewards[slot], out.row_of[slot], new.end[slot] = reward / leaving, pair, end
                    stays[slot], slot = 1 / leaving, slot + 1
        s = states[node_ptr[here]]
        if len(stops) and not np.isnan(stops[s]):
            new.successors[end], new.probabilities[end] = 0, 1.0
            out.rewards[slot], out.row_of[slot], new.end[slot] = stops[s], STOP, end + 1
            stays[slot], slot, end = 1.0, slot + 1, end + 1
        out.state_ptr[here + 1] = slot
