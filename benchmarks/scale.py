"""The largest models, the backup against the memory's bandwidth, and the gain from threads.

python benchmarks/scale.py     (needs 9 GB of memory, and 8 GB of disk)
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import workloads
from timing import row, shown, take_turns

import steersman as st
from steersman.core.rounding import dot
from steersman.core.threads import even_shares, in_parallel, thread_count
from steersman.models.dynamics import Dynamics
from steersman.models.names import Names
from steersman.models.rows import Rows
from steersman.planning.bellman import Bellman


def build(path):
    """As `random(10_000_000, 5, 10)`, but put together in place: a builder would copy it."""
    n, rng, tenth = 10_000_000, np.random.default_rng(0), st.examples.random(1_000_000, 5, 10)
    each = np.arange(5 * n + 1, dtype=np.uint32)
    successors = rng.integers(n, size=50 * n, dtype=np.uint32)
    chances = np.tile(tenth.dynamics.rows.probabilities, 10)
    rows = Rows(10 * each[:-1], 10 * each[1:], successors, chances, np.empty(0))
    dynamics = Dynamics(each[::5].copy(), rng.random(5 * n), each[:-1], rows)
    fields = vars(tenth) | {"states": Names("state", range(n)), "dynamics": dynamics}
    st.MDP.from_checked(**fields).save(path)


def load_and_solve(path):
    st.solve(st.examples.random(1000), 0.99)
    start = time.perf_counter()
    model = st.load(path)
    loaded = time.perf_counter()
    st.solve(model, 0.99).values  # noqa: B018
    times = loaded - start, time.perf_counter() - loaded
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    row(thread_count(), *map(shown, times), f"{peak / 1e9:.2f} GB", f"{peak / 5e8:.1f}")


def backups():
    """Each model is several times the size of the processor's cache."""
    x = np.ones(50_000_000)
    parts = even_shares(len(x), len(x))
    models = {
        "near": workloads.walk(2_000_000, 5, 50, successors=10),
        "random": workloads.garnet(1_000_000),
    }
    for name, (P, r, ptr, discount) in models.items():
        dynamics, v = st.MDP.from_pairs(P, r, ptr).dynamics, np.ones(P.shape[1])
        bellman = Bellman(dynamics, discount, 1.0)
        size = 12 * P.nnz + 16 * len(r) + 24 * len(v)
        calls = (
            lambda bellman=bellman, v=v: bellman.backup(v),
            lambda: in_parallel(lambda a, b: dot(x[a:b], x[a:b]), parts),
        )
        (backup, read), _ = take_turns(calls, 2.0)
        speed, bandwidth = size / backup / 1e9, x.nbytes / read / 1e9
        row(name, thread_count(), f"{speed:.1f}", f"{bandwidth:.1f}", f"{speed / bandwidth:.0%}")


def apart(*args, threads=""):
    env = os.environ | {"STEERSMAN_THREADS": threads}
    subprocess.run([sys.executable, __file__, *args], env=env, check=True)


if __name__ == "__main__" and sys.argv[1:]:
    {f.__name__: f for f in (build, load_and_solve, backups)}[sys.argv[1]](*sys.argv[2:])
elif __name__ == "__main__":
    row("Successors", "Threads", "Backup, GB/s", "Reading, GB/s", "Share")
    for threads in "1", "":
        apart("backups", threads=threads)
    row("Threads", "Load", "Solve", "Peak memory", "Bytes a transition")
    with tempfile.TemporaryDirectory(dir=".") as folder:
        apart("build", file := Path(folder, "large.npz"))
        for threads in "1", "":
            apart("load_and_solve", file, threads=threads)
