"""Discounted solving: our defaults against each family's fastest peer at its best settings.

    python benchmarks/race.py [FAMILY ...]

Both sides are timed warm, from the arrays to the values, to an absolute error of 1e-6.
"""

import sys
from statistics import geometric_mean

import numpy as np
import workloads
from peers import MDPSolver, QuantEcon, Storm
from timing import shown, take_turns

import steersman as st

TOL = 1e-6

# The winners of a search over peers and their settings: (peer, model form, solve settings).
FASTEST = {
    "garnet": (QuantEcon, {}, {"k": 5}),
    "maze": (Storm, {"leak": True}, {"method": "TOPOLOGICAL"}),
    "field": (Storm, {"leak": True}, {"method": "TOPOLOGICAL"}),
    "inventory": (QuantEcon, {}, {"method": "pi", "max_iter": 250}),
    "queue": (QuantEcon, {}, {"method": "pi", "max_iter": 250}),
    "savings": (QuantEcon, {}, {"k": 30}),
    "forest": (QuantEcon, {}, {"k": 10}),
    "dense": (QuantEcon, {"dense": True}, {"k": 5}),
    "tiny": (MDPSolver, {}, {"k": 5, "parallel": False}),
}


def ours(model):
    P, r, state_ptr, gamma = model
    return st.solve(st.MDP.from_pairs(P, r, state_ptr), discount=gamma, tol=TOL).values


def theirs(model, peer, form, settings):
    built = peer(model, **form)
    built.solve(TOL, **settings)
    return built.values()


def race(name):
    """Prints a row, and returns the peer's time over ours."""
    model, entry = workloads.FAMILIES[name](), FASTEST[name]
    (mine, peers), (v, w) = take_turns([lambda: ours(model), lambda: theirs(model, *entry)])
    if (gap := np.abs(v - w).max()) > 2 * TOL:
        sys.exit(f"{name}: the values differ by {gap:.1e}")
    sizes = f"{model[0].shape[1]:,}", f"{model[0].nnz:,}"
    cells = name, *sizes, shown(mine), entry[0].__name__, shown(peers), f"{peers / mine:.1f}x"
    print("|", " | ".join(cells), "|", flush=True)
    return peers / mine


if __name__ == "__main__":
    print("| Family | States | Transitions | Steersman | Fastest peer | Its time | Ratio |")
    ratios = {name: race(name) for name in sys.argv[1:] or FASTEST}
    if large := [ratios[f.__name__] for f in workloads.LARGE if f.__name__ in ratios]:
        print(f"geometric mean of the large families: {geometric_mean(large):.1f}x")
