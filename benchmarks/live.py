"""The live agent and `assess`, beside their fastest peers; and the stores, beside bare commits.

python benchmarks/live.py [POSTGRESQL_URL]     (of a database that may be written to)
"""

import sqlite3
import sys
import tempfile
import threading
import time
import uuid
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import gittins
import numpy as np
import polars as pl
import river.bandit
from contextualbandits.online import LinUCB
from estimators.bandits import gaussian, ips
from timing import shown, take_turns
lazy from pymab.policies import BernoulliThompsonSamplingPolicy, LinUCBPolicy

from steersman import bandits as b

ARMS, FEATURES, CALLS = 10, 20, 2000
RNG = np.random.default_rng(0)
REWARDS = (RNG.random(CALLS) < 0.3).astype(float).tolist()
CONTEXTS = RNG.normal(size=(CALLS, FEATURES))


def ours(policy, calls=CALLS, **options):
    agent = b.Agent(policy, ARMS, **options)
    contexts = list(CONTEXTS) if policy.contextual else [None] * CALLS

    def run():
        for context, reward in zip(contexts[:calls], REWARDS, strict=False):
            agent.reward(agent.choose(context).id, reward)

    return run


def with_gittins():
    state, candidates = gittins.create(bits=8, horizon=3600.0), [(str(a), {}) for a in range(ARMS)]

    def run():
        for reward in REWARDS:
            record = gittins.decide(state, {}, candidates, time.time(), "bench")
            gittins.learn(state, record.decision_id, reward, time.time())

    return run


def with_river():
    policy, arms = river.bandit.UCB(delta=1, seed=0), list(range(ARMS))

    def run():
        for reward in REWARDS:
            policy.update(policy.pull(arms), reward)

    return run


def with_pymab(policy, contextual=False):
    contexts = [np.tile(x, (ARMS, 1)) if contextual else None for x in CONTEXTS]

    def run():
        for context, reward in zip(contexts, REWARDS, strict=True):
            arm = policy.select_action(rng=RNG, context=context)
            policy.update(action=arm, reward=reward, context=context)

    return run


def floor():
    """What any agent in Python needs: two calls under a lock, a clock, and a kept record."""
    lock, kept = threading.Lock(), {}

    def choose(context=None):
        with lock:
            kept[len(kept)] = decision = b.Decision(len(kept), time.time(), 0, 0, 1.0, None, None)
            return decision

    def reward(id, value):
        with lock:
            kept.get(id - 1)

    return lambda: [reward(choose().id, value) for value in REWARDS]


def batches():
    x, arms = RNG.normal(size=(100_000, FEATURES)), RNG.integers(ARMS, size=100_000)
    rewards = (RNG.random(100_000) < 0.3).astype(float)
    fits = partial(b.LinUCB().fit, x, arms, rewards), lambda: LinUCB(ARMS).fit(x, arms, rewards)
    mine, theirs = (fit() for fit in fits)
    yield "LinUCB, fit 100,000 rows", "contextualbandits", fits
    yield (
        "LinUCB, predict them",
        "contextualbandits",
        (partial(mine.predict, x), partial(theirs.predict, x)),
    )
    log = pl.DataFrame(
        {"arm": np.tile(arms, 10), "reward": np.tile(rewards, 10), "probability": 0.1}
    )
    rows = log.select("probability", "reward").rows()

    def with_vw():
        estimate, interval = ips.Estimator(), gaussian.Interval()
        for probability, reward in rows:
            estimate.add_example(probability, reward, 0.1)
            interval.add_example(probability, reward, 0.1)
        return estimate.get(), interval.get()

    yield (
        "IPS with an interval, 1M rows",
        "vw-estimators",
        (lambda: b.assess(log, "uniform").ips, with_vw),
    )


def race():
    print("| Job | Steersman | Peer | Its time | Ratio |")
    peers = [(b.EpsilonGreedy(), "gittins", with_gittins()), (b.UCB(), "river", with_river())]
    if find_spec("pymab"):
        thompson = BernoulliThompsonSamplingPolicy(n_arms=ARMS)
        linear = LinUCBPolicy(n_arms=ARMS, n_features=FEATURES)
        peers += [(b.BetaThompson(), "pymab", with_pymab(thompson))]
        peers += [(b.LinUCB(), "pymab", with_pymab(linear, contextual=True))]
    for policy in () if find_spec("pymab") else (b.BetaThompson(), b.LinUCB()):
        [mine], _ = take_turns([ours(policy)], 1.0)
        print(f"| Choose and reward, `{policy}` | {mine / CALLS * 1e6:.1f} µs | | | |")
    for policy, peer, theirs in peers:
        mine, other = np.array(take_turns([ours(policy), theirs], 1.0)[0]) / CALLS * 1e6
        print(
            f"| Choose and reward, `{policy}` | {mine:.1f} µs | {peer} | {other:.1f}"
            f" µs | {other / mine:.1f}x |"
        )
    for job, peer, calls in batches():
        mine, other = take_turns(calls, 1.0)[0]
        print(f"| {job} | {shown(mine)} | {peer} | {shown(other)} | {other / mine:.1f}x |")
    print(f"Python's floor: {take_turns([floor()], 0.5)[0][0] / CALLS * 1e6:.1f} µs")


def durable(title, place, connection):
    """A decision and its reward are two commits."""
    connection.execute("CREATE TABLE bare_commits (n INTEGER)")

    def bare():
        for _ in range(400):
            connection.execute("INSERT INTO bare_commits VALUES (1)")

    times = take_turns(
        [ours(b.BetaThompson(), 200, store=place, name=uuid.uuid4().hex), bare], 2.0
    )[0]
    connection.execute("DROP TABLE bare_commits")
    print(
        f"{title}: {200 / times[0]:,.0f} rewarded decisions a second;"
        f" {400 / times[1]:,.0f} bare commits"
    )


def opening(path, connection):
    b.Agent(b.BetaThompson(), ARMS, store=path).close()
    connection.execute(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)"
        " INSERT INTO steersman_decision SELECT 'default', i, 0, 0, 0.1, NULL, '0:10', 0, 0, i, i"
        " FROM n"
    )
    connection.execute(
        "UPDATE steersman_agent SET state = json_set(state, '$.last', 1000000,"
        " '$.waiting', 1000001)"
        " WHERE name = 'default'"
    )
    [seconds], _ = take_turns([lambda: b.Agent(store=path).choose()], 0.5)
    print(f"opening a store of 1M decisions, and choosing: {shown(seconds)}")


if __name__ == "__main__":
    race()
    with (
        tempfile.TemporaryDirectory(dir=".") as folder,
        closing(sqlite3.connect(path := Path(folder, "live.db"), isolation_level=None)) as lite,
    ):
        lite.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        durable("SQLite", path, lite)
        opening(path, lite)
    for url in sys.argv[1:]:
        import psycopg

        with psycopg.connect(url, autocommit=True) as remote:
            durable("PostgreSQL", url, remote)
