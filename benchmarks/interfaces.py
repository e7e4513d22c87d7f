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
from itertools import chain
from pathlib import Path

from timing import shown, take_turns

import steersman as st

STATES = 100, 10_000, 100_000  # each has 4 actions with 5 successors


def command(*args, **env):
    line = [sys.executable, "-m", "steersman", *map(str, args)]
    subprocess.run(line, env=os.environ | env, check=True, capture_output=True)


def building(mdp, folder):
    frame, P, (ptr, r, *_) = mdp.to_frame(), mdp.transition_matrix(), mdp.dynamics
    by_action, n = [P[action::4] for action in range(4)], mdp.n_states

    def outcomes(s, a):
        return [(0.2, (7 * s + 5 * a + k) % n, a) for k in range(5)]

    for kind in "csv", "parquet", "drn", "npz":
        yield f"save .{kind}", partial(mdp.save, folder / f"m.{kind}")
        yield f"load .{kind}", partial(st.load, folder / f"m.{kind}")
    yield "from_table", partial(st.MDP.from_table, frame)
    yield "from_pairs", partial(st.MDP.from_pairs, P, r, ptr)
    yield "from_arrays", partial(st.MDP.from_arrays, by_action, r.reshape(-1, 4), "action-first")
    yield "from_function", partial(st.MDP.from_function, 0, range(4), outcomes)
    yield "under", partial(mdp.under, "uniform")


def planning(mdp):
    solve, goal = partial(st.solve, mdp, 0.99), list(range(0, mdp.n_states, 50))
    policy = solve().policy
    table, mapping = policy.to_frame(), {s: policy.choices[s] for s in mdp.states}
    yield "solve", solve
    yield "solve, to_frame", lambda: solve().to_frame()
    yield "solve, q_frame", lambda: solve().q_frame()
    yield "solve, as text", lambda: str(solve())
    yield "solve, temperature", partial(solve, temperature=0.1)
    yield "solve, epsilon", partial(solve, epsilon=0.1)
    yield "solve, horizon 100", partial(st.solve, mdp, horizon=100)
    yield "solve, until", partial(st.solve, mdp, until=goal, minimize=True)
    yield "reach", partial(st.reach, mdp, goal[::2], avoid=goal[1::2])
    yield "solve_average", partial(st.solve_average, mdp)
    yield "chain, stationary", lambda: st.chain(mdp, policy).stationary
    for name, given in ("uniform", "uniform"), ("a table", table), ("a mapping", mapping):
        yield f"evaluate {name}", partial(st.evaluate, mdp, given, 0.99)


def commands(folder):
    model = folder / "m.csv"
    solve = partial(command, "solve", model, "--discount", 0.99)
    yield "steersman solve", solve
    yield "steersman solve --json", partial(solve, "--json")
    yield "steersman solve --plot", partial(solve, "--plot", folder / "m.png")
    yield "steersman solve --report", partial(solve, "--report", folder / "m.html")
    yield "steersman explain", partial(command, "explain", model)
    yield "steersman convert", partial(command, "convert", model, folder / "out.npz")


def jobs(states, folder):
    mdp = st.examples.random(states, 4, 5)
    return chain(building(mdp, folder), planning(mdp), commands(folder))


def cold(folder, *args):
    start = time.perf_counter()
    command(*args, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder))
    return time.perf_counter() - start


def main(folder):
    rows = {}
    for states in STATES:
        for name, job in jobs(states, folder):
            rows.setdefault(name, []).append(shown(take_turns([job], 0.2, least=1)[0][0]))
    print("| |", " | ".join(f"{20 * states:,} transitions" for states in STATES), "|")
    for name, times in rows.items():
        print(f"| {name} |", " | ".join(times), "|")
    print("steersman --help:", shown(take_turns([partial(command, "--help")], 1)[0][0]))
    small = "solve", Path(__file__).parents[1] / "examples/machine.csv", "--discount", 0.95
    print("a small solve:", shown(take_turns([partial(command, *small)], 3)[0][0]))
    print("the same, cold:", shown(cold(folder, *small)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
