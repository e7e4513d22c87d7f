"""Seeded models such as users make: walks, queues, grids, stopping problems and loose clusters.

States are numbered so that each leads only to near ones or to an end, which the oracle needs.
`Ordinary.shuffled` hides that order from the solver.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

import steersman as st

HUGE = 1e9


class Ordinary(NamedTuple):
    """Every state has the same actions. The last is a sink, and `ends` may be made terminal too."""

    name: str
    P: sparse.csr_array  # [state × action, state]
    r: np.ndarray  # [state, action]
    ends: list  # the first of them is the target

    def shuffled(self, rng, terminal):
        """The MDP; where each state is in it; and which of our actions each of its own is."""
        n, width = self.r.shape
        order, actions = rng.permutation(n), rng.permuted(np.tile(np.arange(width), (n, 1)), axis=1)
        if rng.random() < 0.3:  # as users list them: in order, or in reverse
            order, actions = np.arange(n), np.tile(np.arange(width)[:: rng.choice([1, -1])], (n, 1))
        pairs, place = (order[:, None] * width + actions[order]).ravel(), np.argsort(order)
        P, ptr = self.P[pairs][:, order], np.arange(n + 1) * width
        mdp = st.MDP.from_pairs(P, self.r.ravel()[pairs], ptr, terminal=place[terminal].tolist())
        return mdp, place, actions


def generate(seed, least=50, most=5000):
    rng = np.random.default_rng(seed)
    n = int(np.exp(rng.uniform(np.log(least), np.log(most))))
    family = (walk, queue, grid, stopping, clusters)[seed % 5]
    name, actions, ends = family(rng, n)
    if rng.random() < 0.5:
        name += ", " + penalise(rng, actions)
    return assembled(name, actions, ends)


def assembled(name, actions, ends):
    """Each action is (successors [n, k], probabilities [n, k], rewards [n]). −1 is the sink."""
    n, width = len(actions[0][0]), len(actions)
    rows, columns, entries = [], [], []
    for a, (successors, p, _) in enumerate(actions):
        rows += [np.repeat(np.arange(n) * width + a, successors.shape[1]), [n * width + a]]
        columns += [successors.ravel() % (n + 1), [n]]
        entries += [np.broadcast_to(p, successors.shape).ravel(), [1.0]]
    where = np.concatenate(rows), np.concatenate(columns)
    P = sparse.csr_array((np.concatenate(entries), where), ((n + 1) * width, n + 1))
    P.eliminate_zeros()
    r = np.stack([np.append(np.broadcast_to(paid, n), 0.0) for *_, paid in actions], axis=1)
    return Ordinary(f"{name}, {n} states", P, r, [end % (n + 1) for end in ends])


def pick(rng, *options):
    return options[rng.integers(len(options))]


def penalise(rng, actions):
    n, kind = len(actions[0][0]), pick(rng, "forbidden action", "costly exit", "costly state")
    if kind == "forbidden action":
        actions.append((*actions[0][:2], -HUGE))
    elif kind == "costly exit":
        actions.append((np.full((n, 1), -1), 1.0, -HUGE * 100))
    else:
        costly = np.arange(n) == pick(rng, n - 1, n - 2, rng.integers(n))
        actions[:] = [(to, p, paid - HUGE * costly) for to, p, paid in actions]
    return kind


def on_a_line(n, up, down):
    s = np.arange(n)
    up, down = np.broadcast_to(up, n), np.broadcast_to(down, n)
    stay = (1 - up - down).round(15)
    return np.c_[np.minimum(s + 1, n - 1), np.maximum(s - 1, 0), s], np.c_[up, down, stay]


def in_a_square(side, moves=((-1, 0), (0, 1), (1, 0), (0, -1))):
    row, column = np.divmod(np.arange(side * side), side)
    cells = [(row + i).clip(0, side - 1) * side + (column + j).clip(0, side - 1) for i, j in moves]
    return np.stack(cells, axis=1)


def entering(successors, p, paid):
    return (p * paid[successors]).sum(1)


def walk(rng, n):
    s, p = np.arange(n), pick(rng, 0.55, 2 / 3, 0.8, 0.9)
    kind, steps = pick(
        rng,
        ("fair", [(0.5, 0.5)]),
        ("biased", [(1 - p, p)]),
        ("corridor", [(p, 1 - p), (1 - p, p)]),
        ("lazy or not", [(0.5, 0.5), (0.1, 0.1), (0.45, 0.55)]),
        ("in a random landscape", [rng.uniform(0.1, 0.5, (2, n)) for _ in range(pick(rng, 1, 2))]),
    )
    paying, paid = pick(
        rng,
        ("a step", np.full(n, -1.0)),
        ("its position", s * pick(rng, 1.0, -1.0)),
        ("at the far end", 1.0 * (s >= n - 2)),
        ("both signs", s - n / 2),
        ("at random", rng.normal(size=n)),
    )
    ends = pick(rng, [0], [0, n - 1], [n - 1, 0])
    return f"walk, {kind}, paying {paying}", [(*on_a_line(n, *x), paid) for x in steps], ends


def queue(rng, n):
    arrival, controls = rng.uniform(0.2, 0.3), [(0.35, 0.0), (0.5, 5.0), (0.7, 20.0)]
    controls = pick(rng, controls, controls[:1], [(0.2, 0.0), *controls[1:]])
    if tandem := rng.random() < 0.3:
        side = round(n**0.5)
        first, second = np.divmod(np.arange(side * side), side)
        successors = in_a_square(side, [(1, 0), (-1, 1), (0, -1), (0, 0)])
        blocked = (first == 0) | (second == side - 1)
        successors[blocked, 1], length = successors[blocked, 3], first + second
        rows = [
            (successors, np.array([arrival, mu, 0.4, 1.1 - arrival - mu]) / 1.5)
            for mu, _ in controls
        ]
    else:
        rows, length = [on_a_line(n, arrival, mu) for mu, _ in controls], np.arange(n)
    costs = pick(rng, "holding", "holding", "loss", "service and profit")
    paid = {
        "holding": lambda cost: -length - cost,
        "loss": lambda cost: -1.0 * (length >= length.max() - 1),
        "service and profit": lambda cost: 30.0 * (length > 0) - length - cost,
    }[costs]
    actions = [(*row, paid(cost)) for row, (_, cost) in zip(rows, controls, strict=True)]
    ends = pick(rng, [0], [len(length) - 1, 0])
    return f"{'tandem ' * tandem}queue, with {costs}", actions, ends


def grid(rng, n):
    side, density = round(n**0.5), pick(rng, 0, 0.02, 0.1, 0.2)
    successors, goal = in_a_square(side), side * side - 1
    slip, p = pick(
        rng,
        ("as on ice", [1 / 3, 1 / 3, 0, 1 / 3]),
        ("sideways", [0.8, 0.1, 0, 0.1]),
        ("anywhere", [0.7, 0.1, 0.1, 0.1]),
        ("never", [1.0, 0, 0, 0]),
    )
    holes = np.flatnonzero(rng.random(goal) < density)
    step, pit = pick(rng, (0, 0), (0, -1), (-0.04, -1), (-1, -100))
    paid = np.zeros(side * side)
    paid[holes], paid[goal] = pit, 1
    moves = [np.roll(p, turn) for turn in range(4)]
    actions = [(successors, x, step + entering(successors, x, paid)) for x in moves]
    name = f"grid, {density:.0%} holes at {pit}, steps at {step}, slipping {slip}"
    return name, actions, [goal, *holes.tolist()]


def stopping(rng, n):
    if square := rng.random() < 0.25:
        side = round(n**0.5)
        n, moves = side * side, (in_a_square(side), np.full(4, 0.25))
        x = np.hypot(*np.divmod(np.arange(n), side)) / side / 2**0.5
    else:
        up = pick(rng, 0.5, 0.5, 0.49, 0.4)
        moves, x = on_a_line(n, up, 1 - up), np.linspace(0, 1, n)
    kind, payoff = pick(
        rng,
        ("random", rng.random(n)),
        ("waves", np.sin(rng.uniform(5, 30) * x) * (1 + x)),
        ("a put", np.maximum(0.6 - x**2, 0)),
        ("a bump", np.exp(-(((x - 0.3) / 0.1) ** 2))),
    )
    cost = pick(rng, 0, 0, 1 / n**2, 10 / n**2, 1 / n)
    actions = [(*moves, -cost), (np.full((n, 1), -1), 1.0, payoff)]
    name = f"stopping {'in a square' if square else 'on a line'}, {kind}, at a cost of {cost:.0e}"
    return name, actions, pick(rng, [0, n - 1], [n - 1])


def clusters(rng, n):
    size, rare = int(rng.integers(3, 25)), 10.0 ** -rng.integers(4, 16)
    n = n // size * size
    s, actions, shift = np.arange(n), [], pick(rng, 0, -0.5, -1)
    base = s // size * size
    for _ in range(pick(rng, 1, 1, 2, 3)):
        inner = np.c_[base + (s + 1) % size, base[:, None] + rng.integers(size, size=(n, 2))]
        outer = np.c_[np.minimum(s + size, n - 1), np.maximum(s - size, 0)]
        links = rare * rng.uniform(0.5, 2, (n, 2)) * (s % size < pick(rng, 1, size))[:, None]
        p = rng.dirichlet(np.ones(3), n) * (1 - links.sum(1, keepdims=True))
        actions.append((np.c_[inner, outer], np.c_[p, links], rng.random(n) + shift))
    return f"clusters of {size}, linked at {rare:.0e}", actions, pick(rng, [0], [0, n - 1])
