"""Find the fastest peer and setting for some families, to be written into race.py.

    python benchmarks/search_peers.py FAMILY ...

Each try runs in a child process, which is stopped once it is slower than the best so far.
"""

import sys

import numpy as np
import workloads
from peers import MDPSolver, QuantEcon, Storm
from race import TOL, ours, peer_within

PATIENCE = 15  # seconds
TRIES = [
    *((QuantEcon, {}, {"k": k}) for k in (30, 5, 10, 100, 500)),
    (QuantEcon, {}, {"method": "pi", "max_iter": 1000}),
    (Storm, {"leak": True}, {"method": "TOPOLOGICAL"}),
    (Storm, {}, {"method": "VALUE_ITERATION"}),
    (MDPSolver, {}, {"k": 20}),
    (MDPSolver, {}, {"k": 100, "update": "gs", "parallel": False}),
]


def fastest(name):
    model, best, winner = workloads.FAMILIES[name](), PATIENCE, None
    truth = ours(model)
    for entry in TRIES:
        seconds, values = peer_within(best, model, entry)
        if seconds < best and np.abs(values - truth).max() <= 2 * TOL:
            best, winner = seconds, (entry[0].__name__, *entry[1:])
    return winner, best


if __name__ == "__main__":
    for family in sys.argv[1:]:
        print(family, *fastest(family), flush=True)
