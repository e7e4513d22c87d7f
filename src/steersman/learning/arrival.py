"""A greedy policy that ends its episodes, at discount 1.

There, an action that goes round a cycle for nothing has as good a q as the one that leaves it, so
a policy can be greedy in q* itself and never arrive. The learner's transitions show the way out.
"""

import heapq
import math
from collections import defaultdict
from itertools import count

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import breadth_first_order, connected_components

from steersman.core.arrays import Floats, Integers, Mask
from steersman.learning.transitions import ENDED, Transitions


def arriving(greedy: Integers, q: Floats, seen: Transitions) -> Integers:
    """The greedy pair of each state, but for the least changes that let episodes end.

    A cycle is kept where it is better than any way out. Both `q` and the rewards are gains.
    """
    taken = seen.only(seen.pairs == greedy[seen.states])
    graph = _as_graph(taken, len(greedy))
    arrives = np.zeros(len(greedy) + 1, np.bool_)  # the last is the end, which ENDED indexes
    arrives[breadth_first_order(graph.T, len(greedy), return_predecessors=False)] = True
    if arrives[seen.states].all():
        return greedy
    worth, stuck = _cycle_values(graph, taken), seen.only(~arrives[seen.states])
    stays = np.flatnonzero(~arrives[:-1] & (worth > -math.inf))
    staying = zip((q[greedy[stays]] - worth[stays]).tolist(), stays.tolist(), strict=True)
    regrets = q[greedy[stuck.states]] - q[stuck.pairs]
    return _least_regret(greedy, arrives, stuck, regrets, list(staying))


def _as_graph(taken: Transitions, states: int) -> csr_array:
    successors = np.where(taken.successors == ENDED, states, taken.successors)
    return csr_array((taken.counts, (taken.states, successors)), shape=(states + 1, states + 1))


def _cycle_values(graph: csr_array, taken: Transitions) -> Floats:
    """By state, of staying for ever in its closed class: ±∞ or 0. It is −∞ if it is in none."""
    n, classes = connected_components(graph, connection="strong")
    own = classes[taken.states]
    leaves = np.bincount(own, own != classes[taken.successors], n) > 0
    gain = np.bincount(own, taken.counts * taken.rewards, n)
    closed = ~leaves & (np.bincount(own, minlength=n) > 0)
    values = np.select([closed & (gain > 0), closed & (gain == 0)], [math.inf, 0.0], -math.inf)
    return values[classes[:-1]]


def _least_regret(
    greedy: Integers,
    arrives: Mask,
    stuck: Transitions,
    regrets: Floats,
    staying: list[tuple[float, int]],
) -> Integers:
    """Grows the states that arrive, as Prim's algorithm grows a tree: by the least regret first.

    Among equal regrets, the nearest to the end comes first, and to stay in a cycle last.
    """
    chosen, order, leading_to = greedy.copy(), count(), defaultdict(list)
    for regret, state, pair, successor in zip(
        *(column.tolist() for column in (regrets, *stuck[:3])), strict=True
    ):
        leading_to[ENDED if arrives[successor] else successor].append((regret, state, pair))
    heap = [(regret, math.inf, state, int(greedy[state])) for regret, state in staying]
    heapq.heapify(heap)

    def offer(successor: int) -> None:
        for regret, state, pair in leading_to[successor]:
            heapq.heappush(heap, (regret, next(order), state, pair))

    offer(ENDED)
    while heap:
        _, _, state, pair = heapq.heappop(heap)
        if not arrives[state]:
            arrives[state], chosen[state] = True, pair
            offer(state)
    return chosen
