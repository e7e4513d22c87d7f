"""A SQLite store under load: a large linear agent, eight busy workers, and a reader beside one.

python benchmarks/live_load.py     (on Linux, which counts the bytes that a process writes)
"""

import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np

from steersman import bandits as b

SECONDS = 10


def written():
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def large_linear(path):
    """For long enough to take in several snapshots, if the store writes them only now and then."""
    rng, began, done = np.random.default_rng(0), 0.0, -10
    with b.Agent(b.LinUCB(), 100, store=path, seed=0) as agent:
        while done <= 0 or time.perf_counter() < began + SECONDS:
            if done == 0:
                began, before = time.perf_counter(), written()
            agent.reward(agent.choose(rng.normal(size=100)).id, rng.normal())
            done += 1
        spent, size = time.perf_counter() - began, written() - before
    print(
        f"LinUCB, 100 arms and 100 features: {spent / done * 1e3:.2f} ms and"
        f" {size / done / 1e3:,.0f} kB for each of {done:,} rewarded decisions"
    )


def work(path, reads=False):
    """The seconds that each call took."""
    spent = []
    with b.Agent(b.BetaThompson(), 10, store=path) as agent:
        agent.reward(agent.choose().id, 0)
        end = time.perf_counter() + SECONDS
        while (began := time.perf_counter()) < end:
            if reads:
                agent.status(), agent.log()
                spent.append(time.perf_counter() - began)
                continue
            decision, middle = agent.choose(), time.perf_counter()
            agent.reward(decision.id, decision.id % 2)
            spent += [middle - began, time.perf_counter() - middle]
    return spent


def crowd(title, path, readers, writers):
    with multiprocessing.get_context("spawn").Pool(readers + writers) as pool:
        jobs = [(path, False)] * writers + [(path, True)] * readers
        times = pool.starmap(work, jobs, chunksize=1)[:writers]
    counts = [len(each) // 2 for each in times]
    print(
        f"{title}: {sum(counts) / SECONDS:,.0f} rewarded decisions a second, from {min(counts):,}"
        f" to {max(counts):,} for each; the longest call took {max(map(max, times)) * 1e3:,.0f} ms"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as folder:
        large_linear(Path(folder, "linear.db"))
        b.Agent(b.BetaThompson(), 10, store=(path := Path(folder, "crowd.db"))).close()
        crowd("One worker", path, 0, 1)
        crowd("Eight workers", path, 0, 8)
        crowd("One worker beside a reader of the whole log", path, 1, 1)
