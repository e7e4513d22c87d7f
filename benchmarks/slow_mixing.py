"""Grids and walks at γ = 1, at two sizes, and the chains beside SciPy's sparse LU.

python benchmarks/slow_mixing.py
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from timing import row, shown, take_turns

import steersman as st


def moving(side, chances):
    """The matrix of a walk in a square, from its chances to go north, east, south and west."""
    i, j = np.divmod(s := np.arange(side * side), side)
    steps = (-1, 0), (0, 1), (1, 0), (0, -1)
    to = [(i + di).clip(0, side - 1) * side + (j + dj).clip(0, side - 1) for di, dj in steps]
    P = sparse.csr_array((np.repeat(chances, len(s)), (np.tile(s, 4), np.concatenate(to))))
    P.eliminate_zeros()
    return P


def interleaved(matrices, rewards, terminal):
    n, width = rewards.shape
    P = sparse.vstack(matrices, format="csr")[np.arange(n * width).reshape(width, n).T.ravel()]
    return st.MDP.from_pairs(P, rewards.ravel(), np.arange(n + 1) * width, terminal=terminal)


def lake(n):
    side = round(n**0.5)
    holes = np.flatnonzero(np.random.default_rng(0).random(side * side - 1) < 0.1).tolist()
    moves = [moving(side, np.roll([1 / 3, 1 / 3, 0, 1 / 3], turn)) for turn in range(4)]
    mdp = interleaved(moves, np.zeros((side * side, 4)), [*holes, side * side - 1])
    return [lambda: st.reach(mdp, side * side - 1).values]


def grid(n):
    side = round(n**0.5)
    moves = [moving(side, np.roll([0.7, 0.1, 0.1, 0.1], turn)) for turn in range(4)]
    mdp = interleaved(moves, np.full((side * side, 4), -1.0), [0])
    return [lambda: st.solve(mdp, 1).values]


def stopping(n):
    walk = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(n, n)).tolil()
    walk[0, 0] = walk[-1, -1] = 0.5
    stop = sparse.csr_array((np.ones(n), (np.arange(n), np.zeros(n, int))), (n, n))
    x = np.linspace(0, 1, n)
    mdp = interleaved([walk, stop], np.c_[0 * x, np.sin(20 * x) * (1 + x)], [0, n - 1])
    return [lambda: st.solve(mdp, 1).values]


def walk_reach(n):
    P = moving(round(n**0.5), np.full(4, 0.25))
    last = P.shape[0] - 1
    mrp, A = st.MRP(P, np.zeros(last + 1)), (sparse.eye_array(last - 1) - P[1:-1, 1:-1]).tocsc()
    b = P[1:-1, [last]].toarray()
    return [lambda: st.reach(mrp, last, avoid=0).values, lambda: splu(A).solve(b)]


def walk_average(n):
    P = moving(round(n**0.5), np.full(4, 0.25))
    n = P.shape[0]
    mrp, A = st.MRP(P, np.arange(n) / n), (sparse.eye_array(n - 1) - P[1:, 1:]).T.tocsc()
    b = P[[0], 1:].toarray().T
    return [lambda: st.solve_average(mrp).values, lambda: splu(A).solve(b)]


if __name__ == "__main__":
    row("Model", "10,000 states", "100,000 states", "Growth", "SciPy's `splu`, on the larger")
    for family in lake, grid, stopping, walk_reach, walk_average:
        (small, *_), (large, *peer) = (take_turns(family(n), 2.0)[0] for n in (10**4, 10**5))
        times = shown(small), shown(large), f"{large / small:.0f}x", "".join(map(shown, peer))
        row(family.__name__.replace("_", ", "), *times)
