"""A year of a shop in SQLite: the time of a call and the size on disk, month by month.

    python benchmarks/live_year.py [DECISIONS [POLICY]]

There are 20 items, of which two are replaced each day. Only clicks are reported, some after the
wait. Each night the log is pruned to 30 days. Bare commits show how the disk itself varied.
"""

import datetime as dt
import heapq
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from steersman import bandits as b
from steersman.bandits import specs
from steersman.bandits.live import agent as agent_module

ITEMS, REPLACED, DAYS, DAY = 20, 2, 365, 86_400


def one_day(agent, clock, rates, visits, clicks, rng):
    """The seconds that each call took."""
    spent = []
    for segment, luck, delay in rng.random((visits, 3)).tolist():
        clock.now += DAY / visits
        while clicks and clicks[0][0] < clock.now:
            began = time.perf_counter()
            agent.reward(heapq.heappop(clicks)[1], 1)
            spent.append(time.perf_counter() - began)
        began = time.perf_counter()
        decision = agent.choose({"segment": f"s{int(4 * segment)}"})
        spent.append(time.perf_counter() - began)
        if luck < rates[decision.arm]:
            heapq.heappush(clicks, (clock.now + 1000 * delay**4, decision.id))
    return spent


def bare_commit(connection):
    began = time.perf_counter()
    for _ in range(20):
        connection.execute("INSERT INTO bare VALUES (1)")
    return (time.perf_counter() - began) / 20


def year(folder, decisions, policy, bare):
    clock, rng, clicks = SimpleNamespace(now=1.8e9), np.random.default_rng(0), []
    agent_module.time = SimpleNamespace(time=lambda: clock.now)
    rates = rng.uniform(0.01, 0.06, ITEMS + REPLACED * DAYS)
    agent = b.Agent(policy, ITEMS, store=folder / "shop.db", seed=0)
    print("| Month | Mean call | 99th percentile | Bare commit | Pruning a day | On disk |")
    for month, days in enumerate(np.array_split(range(DAYS), 12), 1):
        calls, commits, prunings = [], [], []
        for day in days.tolist():
            calls += one_day(agent, clock, rates, -(-decisions // DAYS), clicks, rng)
            for old in range(REPLACED * day, REPLACED * (day + 1)):
                agent.add_arm(old + ITEMS)
                agent.retire_arm(old)
            began = time.perf_counter()
            agent.prune(before=dt.timedelta(days=30))
            prunings.append(time.perf_counter() - began)
            commits.append(bare_commit(bare))
        size = sum(path.stat().st_size for path in folder.glob("shop.db*"))
        times = (f"{x * 1e6:,.0f} µs" for x in (np.mean(calls), np.quantile(calls, 0.99)))
        disk = f"{np.mean(commits) * 1e6:,.0f} µs | {np.mean(prunings) * 1e3:.0f} ms"
        print(f"| {month} | {' | '.join(times)} | {disk} | {size / 1e6:.1f} MB |", flush=True)
    agent.close()


if __name__ == "__main__":
    count, name = [*sys.argv[1:], *["1000000", "beta-thompson"][len(sys.argv) - 1 :]]
    with (
        tempfile.TemporaryDirectory(dir=".") as folder,
        closing(sqlite3.connect(Path(folder, "bare.db"), autocommit=True)) as bare,
    ):
        bare.executescript("PRAGMA journal_mode = WAL; CREATE TABLE bare (n)")
        year(Path(folder), int(count), specs.build(name, b.Policy), bare)
