"""The coverage and the median width of every interval that Steersman prints, as a Markdown table.

    python benchmarks/intervals.py [--repeats 4000] [--workers N] [PATTERN]

Exits with 1 if a row covers too seldom, or is wider than its limit.
"""

import argparse
import math
import multiprocessing
import os
import re
import sys
import time
from pathlib import Path

os.environ |= {"STEERSMAN_THREADS": "1", "POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "intervals"))

import measure

ROWS = measure.all_rows()


def trial(job):
    number, seed = job
    return ROWS[number].trial(seed)


def cells(row, found):
    width = "open" if found.width == math.inf else f"{found.width:.2f}"
    width += f" (limit {row.widest:g})" * (row.widest < math.inf)
    trusted = f" ({found.trusted:.0%} trustworthy)" * bool(found.trusted < 0.995)
    coverage = f"{found.coverage:.1%}{trusted}"
    return row.interval, row.data, coverage, "" if math.isnan(found.width) else width


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--repeats", type=int, default=4000)
    parser.add_argument("--workers", type=int)
    given, failed = parser.parse_args(), 0
    print("| Interval | Data | Coverage | Width |\n|---|---|---|---|")
    with multiprocessing.get_context("spawn").Pool(given.workers) as pool:
        for number, row in enumerate(ROWS):
            if re.search(given.pattern, row.name):
                began, jobs = time.monotonic(), [(number, seed) for seed in range(given.repeats)]
                found = measure.summarised(pool.map(trial, jobs, chunksize=10))
                fails = found.coverage < row.least or found.width > row.widest
                failed += bool(fails)
                print("|", " | ".join(cells(row, found)), "|", flush=True)
                print(
                    f"{time.monotonic() - began:.0f} s", *["FAILS"] * bool(fails), file=sys.stderr
                )
    sys.exit(failed > 0)
