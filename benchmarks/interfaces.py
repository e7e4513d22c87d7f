"""Each way in and out, from Python and from the command, at three sizes.

    python benchmarks/interfaces.py

"Cold" is a first run, with nothing compiled.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from timing import shown, take_turns

import steersman as st

STATES = 100, 10_000, 100_000  # each has 4 actions with 5 successors


def command(*args, **env):
    line = [sys.executable, "-m", "steersman", *map(str, args)]
    subprocess.run(line, env=os.environ | env, check=True, capture_output=True)


def jobs(states, folder):
    mdp, csv, parquet = st.examples.random(states, 4, 5), folder / "m.csv", folder / "m.parquet"
    frame = mdp.to_frame()
    frame.write_csv(csv)
    frame.write_parquet(parquet)
    solve = partial(command, "solve", csv, "--discount", 0.99)
    return {
        "load CSV": lambda: st.load(csv),
        "load Parquet": lambda: st.load(parquet),
        "from_table": lambda: st.MDP.from_table(frame),
        "solve": lambda: st.solve(mdp, 0.99),
        "solve, to_frame": lambda: st.solve(mdp, 0.99).to_frame(),
        "evaluate uniform": lambda: st.evaluate(mdp, "uniform", 0.99),
        "steersman solve": solve,
        "steersman solve --json": lambda: solve("--json"),
    }


def cold(folder, *args):
    start = time.perf_counter()
    command(*args, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder))
    return time.perf_counter() - start


def main(folder):
    rows = {}
    for states in STATES:
        for name, job in jobs(states, folder).items():
            rows.setdefault(name, []).append(shown(take_turns([job], 0.5)[0][0]))
    print("| |", " | ".join(f"{20 * states:,} transitions" for states in STATES), "|")
    for name, times in rows.items():
        print(f"| {name} |", " | ".join(times), "|")
    print("steersman --help:", shown(take_turns([partial(command, "--help")], 1)[0][0]))
    print("steersman solve, cold:", shown(cold(folder, "solve", "forest", "--discount", 0.9)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
