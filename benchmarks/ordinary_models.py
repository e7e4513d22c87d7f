"""Ordinary models under every criterion, against an oracle in extended precision.

    python benchmarks/ordinary_models.py [MODELS [FIRST_SEED]]

Prints each fault, and a count of each kind by criterion. Exits with 1 on any fault, unless the true
values, or the expected steps to the end, are over 1e270.
"""

import multiprocessing
import os
import sys
from collections import Counter
from pathlib import Path

os.environ["STEERSMAN_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import ordinary
import trials

import steersman as st


def outcomes(seed):
    model, found = ordinary.generate(seed), []
    for criterion in trials.CRITERIA:
        kind = "passed"
        try:
            trials.attempt(model, criterion, seed)
        except (trials.FaultError, st.InputError) as fault:
            kind = getattr(fault, "kind", "refusal")
            print(f"{seed} {criterion.__name__} ({model.name}): {fault}", flush=True)
        found.append((criterion.__name__, kind))
    return found


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], *["5000", "0"][len(sys.argv) - 1 :]])
    counts = Counter()
    with multiprocessing.get_context("spawn").Pool() as pool:
        for done, found in enumerate(pool.imap(outcomes, range(first, first + count)), 1):
            counts.update(found)
            if done % 100 == 0:
                print(f"{done:,} of {count:,} models", file=sys.stderr, flush=True)
    for (name, kind), times in sorted(counts.items()):
        print(f"{name:12}{kind:18}{times:6,}")
    sys.exit(any(kind not in ("passed", "beyond float64", "too many steps") for _, kind in counts))
