"""Ordinary models under every criterion, against an oracle in extended precision.

    python benchmarks/ordinary_models.py [MODELS [FIRST_SEED]]

Prints each fault, and a count of each kind by criterion. Exits with 1 on any fault, unless the true
values pass the range of float64.
"""

import multiprocessing
import os
import sys
import time
from collections import Counter
from pathlib import Path

os.environ["STEERSMAN_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import ordinary
import trials

import steersman as st


def run(seed):
    model, results = ordinary.generate(seed), []
    for criterion in trials.CRITERIA:
        kind, began = "passed", time.perf_counter()
        try:
            trials.attempt(model, criterion, seed)
        except (trials.FaultError, st.InputError) as fault:
            kind = getattr(fault, "kind", "refusal")
            print(f"{seed} {criterion.__name__} ({model.name}): {fault}", flush=True)
        if time.perf_counter() - began > 8:
            print(
                "SLOW",
                seed,
                criterion.__name__,
                model.name,
                round(time.perf_counter() - began),
                flush=True,
            )
        results.append((criterion.__name__, kind, time.perf_counter() - began))
    return results


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], *["5000", "0"][len(sys.argv) - 1 :]])
    counts, seconds = Counter(), Counter()
    with multiprocessing.get_context("spawn").Pool() as pool:
        for results in pool.imap_unordered(run, range(first, first + count)):
            for name, kind, elapsed in results:
                counts[name, kind] += 1
                seconds[name] += elapsed
    for (name, kind), times in sorted(counts.items()):
        print(f"{name:12}{kind:18}{times:6,}" + f"{seconds[name]:8.0f} s" * (kind == "passed"))
    sys.exit(any(kind not in ("passed", "beyond float64") for _, kind in counts))
