"""The Bellman backup, which every method and the checker share.

    (Tv)(s) = max_a [ r(s, a) + γ Σ_s' p(s' | s, a) v(s') ]

(Sutton and Barto, equation 4.10.) A terminal state counts as looping for no reward, so that
T(v + c) = Tv + γc holds in every model. The checker's error analysis is of this code: keep it
free of fast-math.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices, frozen, pointers
from steersman.core.exploration import softmax_weight
from steersman.core.jit import inline, kernel
from steersman.core.threads import even_shares, in_parallel, shares
from steersman.models.dynamics import Dynamics
from steersman.models.rows import Rows, fetch_ahead


class Exploring(NamedTuple):
    """In place of the maximum: (1 − ε) max q + ε mean q, or τ ln Σ exp(q/τ)."""

    epsilon: float = 0.0
    temperature: float = 0.0


GREEDY = Exploring()


class Padding(NamedTuple):
    """To add to q: relative · (|r| + Σ p |v|) + absolute. Negative for a lower bound."""

    relative: float
    absolute: float
    ceiling: float = np.inf  # that no value is known to pass

    def opposite(self) -> Padding:
        return Padding(-self.relative, -self.absolute)


class Bellman:
    """The operator T of one model. It holds scratch space, so each solve makes its own.

    Rewards are multiplied by `sign`, so that −1 turns minimising into maximising.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        discount: float,
        sign: float,
        work: int = 0,
        rule: Exploring = GREEDY,
    ) -> None:
        rows = dynamics.rows
        self.dynamics, self.discount, self.sign, self.rule = dynamics, discount, sign, rule
        self.work = work or len(rows.successors)  # the number of outcomes that a backup reads
        self._expected = np.empty(len(rows.begin))
        self._row_shares = even_shares(len(rows.begin), self.work)
        self._state_shares = shares(dynamics.state_ptr)

    def backup(self, v: Floats) -> tuple[Floats, Indices]:
        """Tv, and for each state which of its actions, counting from 0, gave the maximum."""
        image, choices = np.empty(len(v)), np.empty(len(v), np.uint32)
        self._backup(v, self.sign, image, choices)
        return image, choices

    def repeat(self, v: Floats, times: int) -> Floats:
        """T applied `times` times."""
        v, choices = v.copy(), np.empty(len(v), np.uint32)
        if times > 100 and len(self._row_shares) == 1:  # Python would cost more than the work
            _repeat(
                self.dynamics,
                self.discount,
                self.sign,
                self.rule,
                v,
                self._expected,
                choices,
                times,
            )
            return v
        for _ in range(times):
            self._backup(v, self.sign, v, choices)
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
        model = self.dynamics
        in_parallel(_expectations, self._row_shares, model.rows, v, self._expected)
        return self.sign * model.rewards + (self.discount * self._expected)[model.row_of]

    def following(self, choices: Indices) -> Bellman:
        """The operator of one deterministic policy, with a row for each pair, in order."""
        model, state_ptr, row_of = self.dynamics, *self._one_action_each
        rewards, begin, end = np.empty(len(row_of)), np.empty_like(row_of), np.empty_like(row_of)
        work = in_parallel(
            _select, self._state_shares, model, choices, state_ptr, rewards, begin, end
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

    def _backup(self, v: Floats, sign: float, image: Floats, choices: Indices) -> None:
        """Two passes, so that a row which many pairs share is multiplied only once."""
        model, expected = self.dynamics, self._expected
        in_parallel(_expectations, self._row_shares, model.rows, v, expected)
        args = model, self.discount, sign, self.rule, v, expected, image, choices
        in_parallel(_maxima, self._state_shares, *args)


@inline
def expectation(rows: Rows, row: int, v: Floats) -> float:
    """Σ_s' p(s' | s, a) v(s')."""
    return _expectation_and_size(rows, row, v)[0]


@inline
def _expectation_and_size(rows: Rows, row: int, v: Floats) -> tuple[float, float]:
    total = size = 0.0
    for k in range(rows.begin[row], rows.end[row]):
        term = rows.probabilities[k] * v[rows.successors[k]]
        total, size = total + term, size + abs(term)
    return total, size


@inline
def padded_q(model: Dynamics, pair: int, v: Floats, padding: Padding) -> float:
    """q at γ = 1, in a model with a row for each pair."""
    ahead, size = _expectation_and_size(model.rows, pair, v)
    reward: float = model.rewards[pair]
    pad = padding.relative * (abs(reward) + size) + padding.absolute
    return min(reward + ahead + pad, padding.ceiling)


@inline
def padded_backup(model: Dynamics, s: int, v: Floats, padding: Padding) -> tuple[float, int]:
    """The largest padded q of a state, and its pair."""
    best, chosen = -np.inf, model.state_ptr[s]
    for pair in range(model.state_ptr[s], model.state_ptr[s + 1]):
        q = padded_q(model, pair, v, padding)
        if q > best:
            best, chosen = q, pair
    return best, chosen


@kernel
def _expectations(rows: Rows, v: Floats, expected: Floats, start: int, stop: int) -> None:
    for row in range(np.uint32(start), np.uint32(stop)):
        fetch_ahead(rows, row)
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
) -> None:
    for s in range(np.uint32(start), np.uint32(stop)):
        first, last = model.state_ptr[s], model.state_ptr[s + 1]
        best, chosen = -np.inf if first < last else discount * v[s], first
        for pair in range(first, last):
            q = sign * model.rewards[pair] + discount * expected[model.row_of[pair]]
            if q > best:
                best, chosen = q, pair
        if (rule.epsilon or rule.temperature) and first < last:
            total = 0.0
            for pair in range(first, last):
                q = sign * model.rewards[pair] + discount * expected[model.row_of[pair]]
                total += softmax_weight(q, best, rule.temperature) if rule.temperature else q - best
            best += (
                rule.temperature * np.log(total)
                if rule.temperature
                else rule.epsilon * total / (last - first)
            )
        image[s], choices[s] = best, chosen - first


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
    choices: Indices,
    times: int,
) -> None:
    zero: Any = np.int64(0)  # a literal would compile the two kernels a second time
    for _ in range(times):
        _expectations(model.rows, v, expected, zero, len(expected))
        _maxima(model, discount, sign, rule, v, expected, v, choices, zero, len(v))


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
