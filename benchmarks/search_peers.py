"""Find the fastest peer and setting for some families, to be written into race.py.

    python benchmarks/search_peers.py FAMILY ...

Each try runs in a child process, which is stopped once it is slower than the best so far.
"""

import multiprocessing
import sys
import time

import numpy as np
import workloads
from peers import MDPSolver, QuantEcon, Storm
from race import TOL, ours, theirs

PATIENCE = 15  # seconds
TRIES = [
    *((QuantEcon, {}, {"k": k}) for k in (30, 5, 10, 100, 500)),
    (QuantEcon, {}, {"method": "pi", "max_iter": 1000}),
    (Storm, {"leak": True}, {"method": "TOPOLOGICAL"}),
    (Storm, {}, {"method": "VALUE_ITERATION"}),
    (MDPSolver, {}, {"k": 20}),
    (MDPSolver, {}, {"k": 100, "update": "gs", "parallel": False}),
]


def attempt(model, entry, truth, reply):
    theirs(workloads.tiny(), *entry)  # to import and compile
    reply.send(None)
    start = time.perf_counter()
    values = theirs(model, *entry)
    reply.send(time.perf_counter() - start if np.abs(values - truth).max() <= 2 * TOL else np.inf)


def fastest(name):
    model, best, winner = workloads.FAMILIES[name](), PATIENCE, None
    truth = ours(model)
    for entry in TRIES:
        receive, reply = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(
            target=attempt, args=(model, entry, truth, reply)
        )
        child.start()
        receive.recv()
        if receive.poll(best) and (seconds := receive.recv()) < best:
            best, winner = seconds, (entry[0].__name__, *entry[1:])
        child.kill()
        child.join()
    return winner, best


if __name__ == "__main__":
    import quantecon  # noqa: F401, so that each child need not

    for family in sys.argv[1:]:
        print(family, *fastest(family), flush=True)
