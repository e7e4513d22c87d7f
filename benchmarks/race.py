"""Discounted solving: our defaults against each family's fastest peer at its best settings.

    python benchmarks/race.py [--variants] [FAMILY ...]

Both sides are timed warm, from the arrays to the values, to an absolute error of 1e-6. The variants
are each family renumbered and resized, and our own named methods.
"""

import sys
from functools import partial
from importlib.util import find_spec
from statistics import geometric_mean

import numpy as np
import workloads
from peers import MDPSolver, QuantEcon, Storm
from timing import row, shown, take_turns, within

import steersman as st

TOL = 1e-6
ENOUGH = 4  # on the variants of a family, a peer is stopped at so many times our time
NAMED = "value-iteration", "gauss-seidel", "policy-iteration", "modified-policy-iteration"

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
    "thin": (QuantEcon, {}, {"k": 10}),
    "routes": (QuantEcon, {}, {"k": 100}),
    "walk": (QuantEcon, {}, {"method": "pi", "max_iter": 1000}),
    "torus": (QuantEcon, {}, {"k": 100}),
    "clusters": (QuantEcon, {}, {"k": 500}),
    "engine": (QuantEcon, {}, {"method": "pi", "max_iter": 1000}),
    "layers": (QuantEcon, {}, {"k": 30}),
    "wide": (QuantEcon, {}, {"k": 5}),
    "hubs": (QuantEcon, {}, {"k": 10}),
    "battery": (QuantEcon, {}, {"k": 500}),
}


def ours(model, **options):
    P, r, state_ptr, gamma = model
    return st.solve(st.MDP.from_pairs(P, r, state_ptr), discount=gamma, tol=TOL, **options).values


def theirs(model, peer, form, settings):
    built = peer(model, **form)
    built.solve(TOL, **settings)
    return built.values()


def peer_within(seconds, model, entry):
    warm_up = partial(theirs, workloads.tiny(), *entry)
    return within(seconds, partial(theirs, model, *entry), warm_up)


def agree(name, v, w):
    if w is not None and (gap := np.abs(v - w).max()) > 2 * TOL:
        sys.exit(f"{name}: the values differ by {gap:.1e}")


def race(name):
    """Prints a row, and returns the peer's time over ours."""
    model, entry = workloads.FAMILIES[name](), FASTEST[name]
    if entry[0] is MDPSolver and not find_spec("mdpsolver"):
        entry = QuantEcon, {"dense": True}, {"k": 5}
    calls = partial(ours, model), partial(theirs, model, *entry)
    (mine, peers), values = take_turns(calls, 3.0, least=1)
    agree(name, *values)
    sizes = f"{model[0].shape[1]:,}", f"{model[0].nnz:,}"
    row(name, *sizes, shown(mine), entry[0].__name__, shown(peers), f"{peers / mine:.1f}x")
    return peers / mine


def variant(name, model):
    [mine], [v] = take_turns([partial(ours, model)], 0.5, least=1)
    peers, w = peer_within(ENOUGH * mine, model, FASTEST[name])
    agree(name, v, w)
    return f"{shown(mine)}, " + (f"{peers / mine:.1f}x" if w is not None else f">{ENOUGH}x")


def against_named_methods(model):
    """The default's time over that of the best named method."""
    [mine], _ = take_turns([partial(ours, model)], 0.5, least=1)
    calls = [partial(ours, model, method=method) for method in NAMED]
    best = min(within(mine, call, partial(ours, model))[0] for call in calls)
    return f"{mine / best:.1f}" if best < mine else "<1"


def variants(names):
    for method in NAMED:
        ours(workloads.garnet(200), method=method)
    row("Family", "Renumbered", "A tenth", "Ten times", "Default over best named")
    for name in names:
        family = workloads.FAMILIES[name]
        cells = [variant(name, workloads.shuffled(family()))]
        cells += [variant(name, workloads.scaled(family, factor)) for factor in (0.1, 10)]
        row(name, *cells, against_named_methods(family()))


def races(names):
    row("Family", "States", "Transitions", "Steersman", "Fastest peer", "Its time", "Ratio")
    ratios = {workloads.FAMILIES[name]: race(name) for name in names}
    for group in workloads.LARGE, workloads.OTHERS:
        if found := [ratios[family] for family in group if family in ratios]:
            print(f"geometric mean from {group[0].__name__}: {geometric_mean(found):.1f}x")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--variants"]:
        variants(sys.argv[2:] or [f.__name__ for f in workloads.LARGE + workloads.OTHERS])
    else:
        races(sys.argv[1:] or FASTEST)
