"""An order in which to eliminate states with little fill: nested dissection (George and Liu 1978).

A level of a breadth-first search separates the graph. It goes last, and each part is ordered in the
same way. On a planar graph of n states, elimination then takes about n^1.5 operations.
"""

from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Indices, Integers, Mask
from steersman.core.jit import inline, kernel, signed
from steersman.models.dynamics import Dynamics

LEAF = 8  # states; so few are eliminated together
BAND = 12  # a graph whose levels are all this narrow is eliminated level by level
HUB = 10  # times the mean degree: such a state would put all others in one level, so it goes last
MAX_ENTRIES = 300_000_000  # of the factors

_PLACED = 2**62  # in place of the number of the last search to have seen a state


class Fronts(NamedTuple):
    """Front f eliminates the states at the positions ptr[f]:ptr[f + 1] of `order`.

    Its members are those positions, and then the later ones that their rows will lead to.
    """

    order: Indices
    rank: Indices  # the position of each state
    ptr: Integers
    members: Indices
    member_ptr: Integers
    children: Integers  # how many earlier fronts hand their remaining rows to each


class _Adjacency(NamedTuple):
    ptr: Integers
    neighbours: Indices


class _Search(NamedTuple):
    """Level i of the last breadth-first search is queue[levels[i]:levels[i + 1]]."""

    queue: Indices
    levels: Integers
    seen: Integers  # for each state, the number of the last search that reached it


def dissect(model: Dynamics, pairs: Mask, budget: float) -> Fronts | None:
    """For any policy on these pairs, and all but the terminal states.

    None if the elimination would pass a budget of multiply-adds.
    """
    n, graph = model.n_states, _undirected(model, pairs)
    degrees = np.diff(graph.ptr)
    hubs = degrees > HUB * max(degrees.mean(), 5)
    ordinary = np.flatnonzero(~hubs & ~model.is_terminal)
    order = np.append(ordinary, np.flatnonzero(hubs)).astype(np.uint32)
    begins, stack = np.zeros(len(order) + 1, np.bool_), np.empty((n + 1, 2), np.int64)
    begins[[len(ordinary), -1]] = True
    search = _Search(np.empty(n + 1, np.uint32), np.empty(n + 2, np.int64), hubs * _PLACED)
    widest = (3 * budget) ** (1 / 3)
    if not _dissect(graph, search, widest, order[: len(ordinary)], begins, order.copy(), stack):
        return None
    ptr, rank = np.flatnonzero(begins), np.zeros(n, np.uint32)
    rank[order] = np.arange(len(order), dtype=np.uint32)
    members = np.empty(min(40 * n + len(graph.neighbours), MAX_ENTRIES) + n, np.uint32)
    fronts = Fronts(order, rank, ptr, members, np.zeros_like(ptr), np.zeros_like(ptr))
    return fronts if _list_members(graph, fronts, budget, np.full(n, -1), stack) else None


def _undirected(model: Dynamics, pairs: Mask) -> _Adjacency:
    ptr = np.zeros(model.n_states + 1, np.int64)
    _link(model, pairs, np.full(model.n_states, -1), _Adjacency(ptr, np.empty(0, np.uint32)))
    graph = _Adjacency(ptr, np.empty(np.cumsum(ptr, out=ptr)[-1], np.uint32))
    _link(model, pairs, np.full(model.n_states, -1), graph)
    return graph


@kernel
def _link(model: Dynamics, pairs: Mask, latest: Integers, graph: _Adjacency) -> None:
    """Count the neighbours in `ptr` or, given room, list them, which winds `ptr` back."""
    rows, step = model.rows, -1 if len(graph.neighbours) else 1
    for s in range(len(latest)):
        latest[s] = s
        for pair in range(model.state_ptr[s], model.state_ptr[s + 1]):
            if not pairs[pair]:
                continue
            for k in range(rows.begin[model.row_of[pair]], rows.end[model.row_of[pair]]):
                t = signed(rows.successors[k])
                if latest[t] != s and model.state_ptr[t] < model.state_ptr[t + 1]:
                    latest[t] = s
                    graph.ptr[s] += step
                    graph.ptr[t] += step
                    if step < 0:
                        graph.neighbours[graph.ptr[s]], graph.neighbours[graph.ptr[t]] = t, s


@kernel
def _dissect(
    graph: _Adjacency,
    search: _Search,
    widest: float,
    order: Indices,
    begins: Mask,
    roots: Indices,
    parts: Integers,
) -> bool:
    """Rearranges `order`, and marks where each front begins. Fails at too wide a separator."""
    parts[0, 0], parts[0, 1], height, number = 0, len(order), 1, 0
    while height:
        height -= 1
        start, stop, earlier = parts[height, 0], parts[height, 1], number
        for i in range(start, stop):
            roots[i] = order[i]
        for root in roots[start:stop]:
            if search.seen[root] > earlier:
                continue
            depth = size = 0
            for _ in range(2):  # the second search starts from the edge of the component
                number += 1
                depth = _breadth_first(graph, search, root, number)
                size = search.levels[depth]
                root = search.queue[size - 1]
            first, last = _separator(search.levels, depth, banded=earlier == 0)
            if last - first > widest:
                return False
            rest = _place(search, first, last, order[start : start + size])
            for i in range(rest, size, LEAF if first == last else size):
                begins[start + i] = True
            if rest:
                parts[height, 0], parts[height, 1], height = start, start + rest, height + 1
            start += size
    return True


@inline
def _breadth_first(graph: _Adjacency, search: _Search, root: int, number: int) -> int:
    """Returns the number of levels."""
    queue, levels, seen = search
    queue[0], seen[root], levels[0], depth, tail = root, number, 0, 0, 1
    while levels[depth] < tail:
        levels[depth + 1] = tail
        for s in queue[levels[depth] : tail]:
            for t in graph.neighbours[graph.ptr[s] : graph.ptr[s + 1]]:
                queue[tail] = t  # written always, as the branch could not be predicted
                tail += seen[t] < number
                seen[t] = max(seen[t], number)
        depth += 1
    return depth


@inline
def _separator(levels: Integers, depth: int, banded: bool) -> tuple[int, int]:
    """The narrowest level near the middle, as a range of the queue. It is empty for a band."""
    size, widest, best = levels[depth], 0, -1
    for i in range(depth):
        width = levels[i + 1] - levels[i]
        widest = max(widest, width)
        central = 5 * levels[i + 1] > 2 * size and 5 * levels[i] < 3 * size
        if central and (best < 0 or width < levels[best + 1] - levels[best]):
            best = i
    if size <= LEAF or (banded and widest <= BAND):
        return 0, 0
    best = min(best, depth - 2)
    return (levels[best], levels[best + 1]) if best else (0, size)


@inline
def _place(search: _Search, first: int, last: int, component: Indices) -> int:
    """Put the separator last. Returns how many states before it are yet to be ordered."""
    rest = len(component) - (last - first)
    for i, s in enumerate(search.queue[: len(component)]):
        if first <= i < last:
            component[rest + i - first], search.seen[s] = s, _PLACED
        else:
            component[i if i < first else i - (last - first)] = s
    return rest if first < last else 0


@kernel
def _list_members(
    graph: _Adjacency, fronts: Fronts, budget: float, latest: Integers, waiting: Integers
) -> bool:
    """A front's later members are its neighbours and those of its children. Fails over budget."""
    members, height, end, entries = fronts.members, 0, 0, 0
    for f in range(len(fronts.ptr) - 1):
        start, stop, begin = fronts.ptr[f], fronts.ptr[f + 1], end
        for position in range(start, stop):
            members[end], end = position, end + 1
        for s in fronts.order[start:stop]:
            for t in graph.neighbours[graph.ptr[s] : graph.ptr[s + 1]]:
                end = _enlist(fronts, f, fronts.rank[t], end, latest)
        while height and waiting[height - 1, 1] < stop:
            height, fronts.children[f] = height - 1, fronts.children[f] + 1
            child = waiting[height, 0]
            for member in members[fronts.member_ptr[child] : fronts.member_ptr[child + 1]]:
                end = _enlist(fronts, f, member, end, latest)
        fronts.member_ptr[f + 1], own, size = end, stop - start, end - begin
        if size > own:
            earliest = len(latest)
            for member in members[begin + own : end]:
                earliest = min(earliest, member)
            waiting[height, 0], waiting[height, 1], height = f, earliest, height + 1
        budget -= own * (size * (size - own) + own * own / 3)
        entries += own * (2 * size - own)
        if budget < 0 or entries > MAX_ENTRIES or end + len(latest) > len(members):
            return False
    return True


@inline
def _enlist(fronts: Fronts, f: int, position: int, end: int, latest: Integers) -> int:
    if position < fronts.ptr[f + 1] or latest[position] == f:
        return end
    fronts.members[end], latest[position] = position, f
    return end + 1
