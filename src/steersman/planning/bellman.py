"""The Bellman backup, which every method and the checker share.

    (Tv)(s) = max_a [ r(s, a) + γ Σ_s' p(s' | s, a) v(s') ]

(Sutton and Barto, equation 4.10.) A terminal state counts as looping for no reward, so that
T(v + c) = Tv + γc holds in every model. The checker's error analysis is of this code: keep it
free of fast-math.
"""

import math
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices, frozen, pointers
from steersman.core.exploration import softmax_weight
from steersman.core.jit import inline, kernel
from steersman.core.threads import even_shares, in_parallel, shares
from steersman.models.dynamics import Dynamics
from steersman.models.rows import Rows, fetch_ahead

LONG = 8  # outcomes; shorter rows are not worth fetching ahead

type Extremes = tuple[float, float, float, float]


class Exploring(NamedTuple):
    """In place of the maximum: (1 − ε) max q + ε mean q, or τ ln Σ exp(q/τ)."""

    epsilon: float = 0.0
    temperature: float = 0.0


GREEDY = Exploring()


class Backup(NamedTuple):
    image: Floats  # Tv
    choices: Indices  # for each state, which of its actions, counting from 0, gave the maximum
    low: float  # the least and the most of Tv − v
    high: float
    bottom: float  # and of Tv
    top: float


class Bellman:
    """The operator T of one model. It holds scratch space, so each solve makes its own.

    Rewards are multiplied by `sign`, so that −1 turns minimising into maximising. A backup
    first moves v by `padding` times |v|.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        discount: float,
        sign: float,
        work: int = 0,
        rule: Exploring = GREEDY,
        padding: float = 0.0,
    ) -> None:
        n_rows = len(dynamics.rows.begin)
        self.dynamics, self.discount, self.sign, self.rule = dynamics, discount, sign, rule
        self.padding = padding
        self.work = work or len(dynamics.rows.successors)  # the outcomes that a backup reads
        # A row that several pairs share, or that the rule reads twice, is multiplied beforehand.
        twice = n_rows < len(dynamics.rewards) or rule != GREEDY
        self._expected = np.empty(n_rows if twice else 0)
        self._row_shares = even_shares(n_rows, self.work)
        self.state_shares = shares(dynamics.state_ptr, 0 if twice else self.work)

    def backup(self, v: Floats) -> Backup:
        image, choices = np.empty(len(v)), np.empty(len(v), np.uint32)
        return Backup(image, choices, *reduce(_wider, self._backup(v, self.sign, image, choices)))

    def repeat(self, v: Floats, times: int, span: float = -1.0) -> Floats:
        """T applied `times` times or, in a small model, until the span of Tv − v is `span`."""
        v, spare, choices = v.copy(), np.empty(len(v)), np.empty(len(v), np.uint32)
        if times > 1 and len(self._row_shares) == len(self.state_shares) == 1:
            args = self.dynamics, self.discount, self.sign, self.rule, v, self._expected
            _repeat(*args, spare, choices, self.padding, times, span)  # Python would cost more
            return v
        for _ in range(times):
            self._backup(v, self.sign, spare, choices)
            v, spare = spare, v
        return v

    def propagate(self, v: Floats, out: Floats) -> None:
        """out = γPv, in a model with no choices: the backup with no rewards."""
        self._backup(v, 0.0, out, self._no_choices)

    def spread(self, x: Floats, out: Floats) -> None:
        """out = γxP, in a model from `following`: where the mass x is one step later."""
        out[:] = 0.0
        _spread(self.dynamics, self.discount, x, out)

    def q(self, v: Floats) -> Floats:
        """r(s, a) + γ Σ p(s' | s, a) v(s') for each pair, rounded just as in the backup."""
        model, expected = self.dynamics, np.empty(len(self.dynamics.rows.begin))
        in_parallel(_expectations, self._row_shares, model.rows, v, expected)
        return self.sign * model.rewards + (self.discount * expected).take(model.row_of)

    def following(self, choices: Indices) -> Bellman:
        """The operator of one deterministic policy, with a row for each pair, in order."""
        model, state_ptr, row_of = self.dynamics, *self._one_action_each
        rewards, begin, end = np.empty(len(row_of)), np.empty_like(row_of), np.empty_like(row_of)
        work = in_parallel(
            _select, self.state_shares, model, choices, state_ptr, rewards, begin, end
        )
        rows = model.rows._replace(begin=frozen(begin), end=frozen(end))
        chain = Dynamics(state_ptr, frozen(rewards), row_of, rows)
        return Bellman(chain, self.discount, self.sign, sum(work))

    @cached_property
    def has_choices(self) -> bool:
        return self.dynamics.has_choices

    @cached_property
    def _one_action_each(self) -> tuple[Indices, Indices]:
        ptr = self.dynamics.state_ptr
        state_ptr = pointers(ptr[1:] > ptr[:-1])
        return state_ptr, frozen(np.arange(state_ptr[-1], dtype=np.uint32))

    @cached_property
    def _no_choices(self) -> Indices:
        return np.empty(self.dynamics.n_states, np.uint32)

    def _backup(self, v: Floats, sign: float, image: Floats, choices: Indices) -> list[Extremes]:
        model, discount = self.dynamics, self.discount if v[0] or np.count_nonzero(v) else 0.0
        if self.padding:
            v = v + self.padding * abs(v)
        if len(self._expected):
            in_parallel(_expectations, self._row_shares, model.rows, v, self._expected)
        args = model, discount, sign, self.rule, v, self._expected, image, choices
        return in_parallel(_maxima, self.state_shares, *args)


def _wider(a: Extremes, b: Extremes) -> Extremes:
    return min(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), max(a[3], b[3])


@inline
def expectation(rows: Rows, row: int, v: Floats) -> float:
    """Σ_s' p(s' | s, a) v(s'), four terms at a time so that the additions overlap."""
    k, end, total = np.uint64(rows.begin[row]), np.uint64(rows.end[row]), 0.0
    if k + np.uint64(LONG) <= end:
        fetch_ahead(rows, row)
    while k + np.uint64(4) <= end:
        first = _term(rows, k, 0, v) + _term(rows, k, 1, v)
        total, k = total + (first + (_term(rows, k, 2, v) + _term(rows, k, 3, v))), k + np.uint64(4)
    if k + np.uint64(2) <= end:
        total, k = total + (_term(rows, k, 0, v) + _term(rows, k, 1, v)), k + np.uint64(2)
    return total + _term(rows, k, 0, v) if k < end else total


@inline
def _term(rows: Rows, k: np.uint64, offset: int, v: Floats) -> float:
    outcome = k + np.uint64(offset)
    return rows.probabilities[outcome] * v[rows.successors[outcome]]  # type: ignore[no-any-return]


@kernel
def _expectations(rows: Rows, v: Floats, expected: Floats, start: int, stop: int) -> None:
    for row in range(np.uint32(start), np.uint32(stop)):
        expected[row] = expectation(rows, row, v)


@kernel
def _maxima(
    model: Dynamics,
    discount: float,
    sign: float,
    rule: Exploring,
    v: Floats,
    expected: Floats,
    image: Floats,
    choices: Indices,
    start: int,
    stop: int,
) -> Extremes:
    low, high, bottom, top = np.inf, -np.inf, np.inf, -np.inf
    for s in range(np.uint64(start), np.uint64(stop)):
        first, last = model.state_ptr[s], model.state_ptr[s + np.uint64(1)]
        best, chosen = -np.inf if first < last else discount * v[s], first
        for pair in range(first, last):
            row, ahead = model.row_of[pair], 0.0
            if discount:
                ahead = expected[row] if len(expected) else expectation(model.rows, row, v)
            q = sign * model.rewards[pair] + discount * ahead
            best, chosen = max(best, q), pair if q > best else chosen
        if (rule.epsilon or rule.temperature) and first < last:
            best += _exploring(model, discount, sign, rule, expected, s, best)
        image[s], choices[s] = best, chosen - first
        low, high = min(low, best - v[s]), max(high, best - v[s])
        bottom, top = min(bottom, best), max(top, best)
    return low, high, bottom, top


@inline
def _exploring(
    model: Dynamics,
    discount: float,
    sign: float,
    rule: Exploring,
    expected: Floats,
    s: int,
    best: float,
) -> float:
    """What the rule adds to the best q of a state."""
    pairs, total = range(model.state_ptr[s], model.state_ptr[s + np.uint64(1)]), 0.0
    for pair in pairs:
        q = sign * model.rewards[pair] + discount * expected[model.row_of[pair]]
        total += softmax_weight(q, best, rule.temperature) if rule.temperature else q - best
    if rule.temperature:
        return rule.temperature * math.log(total)
    return rule.epsilon * total / len(pairs)


@kernel
def _spread(chain: Dynamics, discount: float, x: Floats, out: Floats) -> None:
    rows = chain.rows
    for s in range(len(x)):
        for pair in range(chain.state_ptr[s], chain.state_ptr[s + 1]):
            for k in range(rows.begin[pair], rows.end[pair]):
                out[rows.successors[k]] += discount * x[s] * rows.probabilities[k]


@kernel
def _repeat(
    model: Dynamics,
    discount: float,
    sign: float,
    rule: Exploring,
    v: Floats,
    expected: Floats,
    image: Floats,
    choices: Indices,
    padding: float,
    times: int,
    span: float,
) -> None:
    zero: Any = np.int64(0)  # a literal would compile the two kernels a second time
    for _time in range(times):
        for s in range(len(v) if padding else 0):
            v[s] += padding * abs(v[s])
        _expectations(model.rows, v, expected, zero, len(expected))
        low, high, _, _ = _maxima(
            model, discount, sign, rule, v, expected, image, choices, zero, len(v)
        )
        for s in range(len(v)):
            v[s] = image[s]
        if high - low <= span:
            break


@kernel
def _select(
    model: Dynamics,
    choices: Indices,
    slots: Indices,
    rewards: Floats,
    begin: Indices,
    end: Indices,
    start: int,
    stop: int,
) -> int:
    """Gather the chosen pair of each state that has any. Returns their number of outcomes."""
    work = 0
    for s in range(start, stop):
        for slot in range(slots[s], slots[s + 1]):
            pair = model.state_ptr[s] + choices[s]
            row = model.row_of[pair]
            rewards[slot] = model.rewards[pair]
            begin[slot], end[slot] = model.rows.begin[row], model.rows.end[row]
            work += end[slot] - begin[slot]
    return work
