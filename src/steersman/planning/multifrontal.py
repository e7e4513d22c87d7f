"""The complete elimination of a chain's states, in dense fronts (Duff and Reid 1983).

Each pivot is the sum of the probabilities of leaving, as in the algorithm of Grassmann, Taksar and
Heyman (1985), not 1 minus that of staying. So nothing cancels, however rarely the chain ends or its
parts meet.
"""

import math
from typing import NamedTuple

import numpy as np

from steersman.core import expansions
from steersman.core.arrays import Floats, Indices, Integers, Mask, owners
from steersman.core.jit import inline, kernel, signed
from steersman.core.rounding import TINY, add_in_any_order, two_sum
from steersman.models.dynamics import Dynamics
from steersman.planning.dissection import Fronts


class _Factors(NamedTuple):
    """A front has a row for each member, and a column for each and one for the end.

    In the rows that it eliminates, the diagonal holds the pivot, and what follows is divided by it.
    Of the other rows, it keeps the columns of the eliminated states.
    """

    fronts: Fronts
    offsets: Integers
    entries: Floats


class _Transitions(NamedTuple):
    """A linked list for each front, of those to or from its states and no earlier ones."""

    head: Integers
    next: Integers
    source: Indices  # as positions; the end is one past the last
    target: Indices
    probability: Floats


class Multifrontal:
    """Solves x = b + γPx, with x = 0 in the terminal states, for any policy that `fronts` allow."""

    def __init__(self, fronts: Fronts) -> None:
        own, size = np.diff(fronts.ptr), np.diff(fronts.member_ptr)
        offsets = np.append(0, np.cumsum(own * (2 * size - own + 1)))
        self._factors = _Factors(fronts, offsets, np.empty(offsets[-1]))
        self._front_of, self._widest = owners(fronts.ptr), int(size.max()) + 1
        self._stack = np.empty(_stack_size(fronts, np.zeros(len(own) + 1, np.int64)))

    def factor(self, chain: Dynamics, discount: float = 1.0, leak: float = 0.0) -> None:
        """`chain` has at most one pair for each state. Each step ends it with 1 − γ + leak."""
        fronts, size = self._factors.fronts, int(chain.lengths().sum()) + chain.n_states
        lists = np.full(len(fronts.ptr), -1), np.empty(size, np.int64)
        ends = np.empty(size, np.uint32), np.empty(size, np.uint32)
        transitions = _Transitions(*lists, *ends, np.empty(size))
        _distribute(chain, discount, leak, fronts, self._front_of, transitions)
        scratch = np.empty(self._widest**2), np.empty((2, len(fronts.order) + 1), np.int64)
        _factor(self._factors, transitions, self._stack, *scratch)

    def solve(self, b: Floats, terms: int) -> Floats:
        """x, as expansions. To refine one with two terms, a plain x is exact enough."""
        y, x = b[self._factors.fronts.order], np.zeros((terms if terms > 2 else 1, len(b)))
        _forward(self._factors, y, own := np.empty(self._widest))
        if len(x) > 1:
            _backward_by_steps(self._factors, y, x)
        else:
            _backward(self._factors, y, own)
            x[0, self._factors.fronts.order] = y
        return x

    def balance(self, roots: Mask) -> tuple[Floats, Integers]:
        """x = xP, as fractions and powers of 2, with x = 1 in the last state of each class."""
        fractions, exponents = np.zeros(len(roots)), np.zeros(len(roots), np.int64)
        _balance(self._factors, roots, fractions, exponents)
        return fractions, exponents

    def roundings(self) -> float:
        """How many times, at most, a row was rounded in `factor` or a number in `balance`."""
        fronts = self._factors.fronts
        return 8 * float(((np.diff(fronts.ptr) + 1) * (np.diff(fronts.member_ptr) + 1)).sum())

    def tiny_entries(self) -> int:
        """How many are so small that a product may underflow. Each closed class has one."""
        entries = self._factors.entries
        return int(np.count_nonzero((entries > 0) & (entries < 1e-150)))


@inline
def _own(fronts: Fronts, f: int) -> int:
    """How many states a front eliminates."""
    return fronts.ptr[f + 1] - fronts.ptr[f]  # type: ignore[no-any-return]


@inline
def _members(fronts: Fronts, f: int) -> slice:
    return slice(fronts.member_ptr[f], fronts.member_ptr[f + 1])


@inline
def _row(factors: _Factors, f: int, i: int) -> slice:
    own, ptr = _own(factors.fronts, f), factors.fronts.member_ptr
    width = ptr[f + 1] - ptr[f] + 1
    begin = factors.offsets[f] + min(i, own) * width + max(i - own, 0) * own
    return slice(begin, begin + (width if i < own else own))


@kernel
def _stack_size(fronts: Fronts, tops: Integers) -> int:
    height = most = 0
    for f in range(len(fronts.ptr) - 1):
        own, members = _own(fronts, f), fronts.members[_members(fronts, f)]
        height, rest = height - fronts.children[f], len(members) - own
        if rest:
            tops[height + 1], height = tops[height] + rest * (rest + 1), height + 1
            most = max(most, tops[height])
    return most


@kernel
def _distribute(
    chain: Dynamics,
    discount: float,
    least: float,
    fronts: Fronts,
    front_of: Indices,
    out: _Transitions,
) -> None:
    rows, end, count = chain.rows, len(fronts.order), 0
    for position, s in enumerate(fronts.order):
        row, leak = chain.row_of[chain.state_ptr[s]], (1 - discount) + least
        for k in range(rows.begin[row], rows.end[row]):
            t, p = rows.successors[k], discount * rows.probabilities[k]
            if chain.state_ptr[t] == chain.state_ptr[t + 1]:
                leak += p
            else:
                count = _link(out, count, front_of, position, signed(fronts.rank[t]), p)
        count = _link(out, count, front_of, position, end, leak)


@inline
def _link(out: _Transitions, i: int, front_of: Indices, source: int, target: int, p: float) -> int:
    f = front_of[min(source, target)]
    out.source[i], out.target[i], out.probability[i] = source, target, p
    out.next[i], out.head[f] = out.head[f], i
    return i + 1


@kernel
def _factor(
    factors: _Factors, transitions: _Transitions, stack: Floats, front: Floats, indices: Integers
) -> None:
    fronts, entries, column, waiting = factors.fronts, factors.entries, indices[0], indices[1]
    top = height = 0
    for f in range(len(fronts.ptr) - 1):
        own, members = _own(fronts, f), fronts.members[_members(fronts, f)]
        width = len(members) + 1
        for i, member in enumerate(members):
            column[member] = i
        column[len(column) - 1] = width - 1
        for k in range(np.uint64(width * width)):
            front[k] = 0.0
        k = transitions.head[f]
        while k >= 0:
            at = column[transitions.source[k]] * width + column[transitions.target[k]]
            front[at] += transitions.probability[k]
            k = transitions.next[k]
        for _ in range(fronts.children[f]):
            height -= 1
            later = fronts.members[_members(fronts, waiting[height])]
            later = later[_own(fronts, waiting[height]) :]
            top = _extend_add(front, width, column, later, stack, top)
        for i in range(len(members)):
            row, kept = front[i * width : (i + 1) * width], entries[_row(factors, f, i)]
            _eliminate(row, entries[factors.offsets[f] :], min(i, own))
            if i < own:
                _normalise(row[i:])
            _copy(row[: len(kept)], kept)
            top += _copy(row[len(kept) :], stack[top:])
        if own < len(members):
            waiting[height], height = f, height + 1


@inline
def _copy(source: Floats, target: Floats) -> int:
    for k in range(np.uint64(len(source))):
        target[k] = source[k]
    return len(source)


@inline
def _extend_add(
    front: Floats, width: int, column: Integers, members: Indices, stack: Floats, top: int
) -> int:
    """Add a child's remaining rows, from the top of the stack. Returns the new top."""
    size = len(members)
    top -= size * (size + 1)
    for i in range(size):
        row, given = front[column[members[i]] * width :], stack[top + i * (size + 1) :]
        for j in range(np.uint64(size)):
            row[np.uint64(column[members[j]])] += given[j]
        row[width - 1] += given[size]
    return top


@inline
def _eliminate(row: Floats, earlier: Floats, count: int) -> None:
    """Replace each of the first `count` states by where it leads."""
    width = np.uint64(len(row))
    for j in range(np.uint64(count)):
        weight, base = row[j], j * width
        if weight:
            for k in range(j + np.uint64(1), width):
                row[k] += weight * earlier[base + k]


@inline
def _normalise(row: Floats) -> None:
    """From the diagonal on. To come back to the same state only changes the pivot."""
    pivot = lost = 0.0
    for weight in row[1:]:
        pivot, error = two_sum(pivot, weight)
        lost += error
    if pivot == 0:  # the last state of a closed class, or one whose exits have underflowed
        pivot = row[len(row) - 1] = TINY
    row[0] = pivot = pivot + lost
    for k in range(1, len(row)):
        row[k] /= pivot


@kernel
def _forward(factors: _Factors, y: Floats, solved: Floats) -> None:
    """y becomes what each state earns until it reaches a later one."""
    fronts, entries = factors.fronts, factors.entries
    for f in range(len(factors.offsets) - 1):
        own, members = _own(fronts, f), fronts.members[_members(fronts, f)]
        for i, member in enumerate(members):
            row, total = entries[_row(factors, f, i)], y[member]
            for j in range(np.uint64(min(i, own))):
                total = add_in_any_order(total, row[j] * solved[j])
            y[member] = solved[i] = total / row[i] if i < own else total


@kernel
def _backward(factors: _Factors, x: Floats, known: Floats) -> None:
    """x(s) += Σ p x(s'), over the later states."""
    fronts, entries = factors.fronts, factors.entries
    for f in range(len(factors.offsets) - 2, -1, -1):
        own, members = _own(fronts, f), fronts.members[_members(fronts, f)]
        for i, member in enumerate(members):
            known[i] = x[member]
        for i in range(own - 1, -1, -1):
            row, total = entries[_row(factors, f, i)], known[i]
            for j in range(np.uint64(i + 1), np.uint64(len(members))):
                total = add_in_any_order(total, row[j] * known[j])
            x[members[i]] = known[i] = total


@kernel
def _backward_by_steps(factors: _Factors, y: Floats, x: Floats) -> None:
    """The same, as a step from the likeliest successor, which keeps the difference's digits."""
    fronts, order, entries = factors.fronts, factors.fronts.order, factors.entries
    for f in range(len(factors.offsets) - 2, -1, -1):
        own, members = _own(fronts, f), fronts.members[_members(fronts, f)]
        for i in range(own - 1, -1, -1):
            row, s = entries[_row(factors, f, i)], order[members[i]]
            likeliest = len(members)
            for j in range(i + 1, len(members)):
                likeliest = j if row[j] > row[likeliest] else likeliest
            if likeliest < len(members):
                for term in range(len(x)):
                    x[term, s] = x[term, order[members[likeliest]]]
            step = y[members[i]] - row[len(members)] * x[0, s]
            for j in range(i + 1, len(members)):
                if row[j]:
                    step += row[j] * expansions.subtract(x, order[members[j]], s)[0]
            expansions.add(x, s, step)


@kernel
def _balance(factors: _Factors, roots: Mask, fractions: Floats, exponents: Integers) -> None:
    """What flows into a state from the later ones, over its pivot. The range may pass 10³⁰⁸."""
    fronts, order, entries = factors.fronts, factors.fronts.order, factors.entries
    for f in range(len(factors.offsets) - 2, -1, -1):
        own, members = _own(fronts, f), fronts.members[_members(fronts, f)]
        for j in range(own - 1, -1, -1):
            s, inflow, scale = order[members[j]], 0.0, -(2**40)
            for i in range(j + 1, len(members)):
                if entries[_row(factors, f, i)][j]:
                    scale = max(scale, exponents[order[members[i]]])
            for i in range(j + 1, len(members)):
                t, weight = order[members[i]], entries[_row(factors, f, i)][j]
                if weight:
                    inflow += math.ldexp(weight * fractions[t], max(exponents[t] - scale, -2000))
            pivot, shift = math.frexp(entries[_row(factors, f, j)][j])  # which may be subnormal
            fractions[s], exponent = math.frexp(inflow / pivot)
            exponents[s] = scale + exponent - shift
            if roots[s]:
                fractions[s], exponents[s] = 1.0, 0
