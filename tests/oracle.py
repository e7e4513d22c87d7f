"""An oracle in extended precision for the models of `ordinary`. It shares no code with the package.

Every criterion is a discounted one: 1 − γ is 1e-2000 for a total or a gain. Policies are evaluated
by elimination within the band, with no subtraction: in 120 digits where that is quick, and else in
long doubles. The optimum is found by policy iteration, from the policy under test.
"""

import decimal
from decimal import Decimal

import numpy as np
from numpy.lib.stride_tricks import as_strided

decimal.getcontext().prec = 120
QUICK = 100_000  # multiplications
HAS_LONG_DOUBLES = np.finfo(np.longdouble).eps < 1e-18


class Oracle:
    """Of a model whose `ends` are terminal. A policy is an array [state, action] of weights."""

    def __init__(self, model, ends, decimals=True):
        self.n, self.width = model.r.shape
        P, self.over = model.P.tocoo(), np.isin(np.arange(self.n), ends)
        self.pair, self.state, self.successor = P.row, P.row // self.width, P.col
        # The sink is a terminal state here: it pays nothing, for ever.
        self.over[-1] = True
        self.inner = ~self.over[self.state] & ~self.over[self.successor]
        self.band = max(int(abs(self.state - self.successor)[self.inner].max(initial=0)), 1)
        self.is_decimal = (decimals and self.n * self.band**2 <= QUICK) or not HAS_LONG_DOUBLES
        self.eps = self.number("1e-100" if self.is_decimal else "1e-17")
        self.never = self.number("1e-2000")
        self.starts = model.P.indptr[:-1]
        p = self.array(P.data)
        self.p = p / np.add.reduceat(p, self.starts)[self.pair]

    def number(self, x):
        return Decimal(x) if self.is_decimal else np.longdouble(x)

    def array(self, x):
        x = np.asarray(x, float)
        if not self.is_decimal:
            return x.astype(np.longdouble)
        distinct, which = np.unique(x, return_inverse=True)
        return np.frompyfunc(Decimal, 1, 1)(distinct)[which]

    def ahead(self, v):
        """[state, action]: the expected v of the next state."""
        return np.add.reduceat(self.p * v[self.successor], self.starts).reshape(self.n, self.width)

    def factors(self, policy, leak):
        """Each state's row over the earlier and the later states in its band, and its pivot."""
        n, band, p = self.n, self.band, self.p * policy.ravel()[self.pair] * (1 - leak)
        rows, exits = self.array(np.zeros((n + band, 2 * band + 1))), self.array(np.zeros(n + band))
        where = self.state[self.inner], (self.successor - self.state + band)[self.inner]
        np.add.at(rows, where, p[self.inner])
        np.add.at(exits, self.state[~self.inner], p[~self.inner])
        exits += leak
        # square[i, j] is the probability of going from i to j, for j within the band.
        square = as_strided(
            rows[0, band:], (n + band,) * 2, (2 * band * rows.itemsize, rows.itemsize)
        )
        pivots = exits[:n].copy()
        for s in range(n):
            later = slice(s + 1, s + 1 + band)
            pivots[s] = exits[s] + square[s, later].sum()
            into = square[later, s] / pivots[s]
            square[later, later] += into[:, None] * square[s, later]
            exits[later] += into * exits[s]
        return square, pivots, rows

    def evaluate(self, policy, leak, *rewards):
        """The discounted total of each of some rewards [state, action]."""
        (square, pivots, _alive), band = self.factors(policy, leak), self.band
        v = self.array(np.zeros((self.n + band, len(rewards))))
        v[: self.n] = np.stack([(policy * r).sum(1) * ~self.over for r in rewards], axis=1)
        for s in range(self.n):
            v[s] /= pivots[s]
            v[s + 1 : s + 1 + band] += square[s + 1 : s + 1 + band, s, None] * v[s]
        for s in reversed(range(self.n)):
            v[s] += square[s, s + 1 : s + 1 + band] @ v[s + 1 : s + 1 + band] / pivots[s]
        return v[: self.n].T

    def visits(self, policy, start):
        """Discounted, at 1 − γ = 1e-2000."""
        (square, pivots, _alive), band = self.factors(policy, self.never), self.band
        x = np.append(self.array(start * ~self.over), self.array(np.zeros(band)))
        for s in range(self.n):
            x[s + 1 : s + 1 + band] += square[s, s + 1 : s + 1 + band] * (x[s] / pivots[s])
        for s in reversed(range(self.n)):
            x[s] = (x[s] + x[s + 1 : s + 1 + band] @ square[s + 1 : s + 1 + band, s]) / pivots[s]
        return x[: self.n]

    def taking(self, actions):
        return self.array(np.eye(self.width)[actions])

    def improved(self, actions, r, leak, v=None, epsilon=0):
        """A policy that no change in one state improves on, to the precision; and its values."""
        states = np.arange(self.n)
        for rounds_left in reversed(range(30)):
            policy = self.taking(actions) * (1 - epsilon) + epsilon / self.number(self.width)
            v = self.evaluate(policy, leak, r)[0] if v is None else v
            q, size = r + (1 - leak) * self.ahead(v), abs(r) + self.ahead(abs(v))
            best = (q - self.eps * size).argmax(1)
            noise = self.eps * (size[states, best] + size[states, actions])
            better = (q[states, best] - q[states, actions] > noise).astype(bool) & ~self.over
            if not (better.any() and rounds_left):
                break
            actions, v = np.where(better, best, actions), None
        return actions, v
