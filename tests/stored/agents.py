"""The agents whose stores of format version 1 are kept here, and how they were made.

With the source of commit 02d0393 first on the path, `python agents.py` makes the files again.
"""

import gzip
import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

from steersman import bandits as b

NOON = 1_800_000_000.0 // 86_400 * 86_400 + 43_200
OLD_LOG = {"arm": ["a", "b", "b"], "reward": [1, 0, 1], "probability": [0.5, 0.5, 0.5]}


class Streaky(b.IndexPolicy):
    """A user's own, with state that it does not declare, some of which `choose` changes."""

    bonus: float = 0.2

    def setup(self, problem):
        self.streaks, self.turns = np.zeros((problem.arms, 2)), 0

    def choose(self, turn):
        self.turns += 1
        return self.best_arm(turn)

    def score(self, arm, turn):
        due = (self.turns + arm) % 3 == 0
        return self.means[arm] + self.bonus * self.streaks[arm, 1] / (1 + self.pulls[arm]) + due

    def learn(self, arm, reward, turn):
        self.tally(arm, reward)
        self.streaks[arm, int(reward > 0)] += 1

    def unlearn(self, arm, reward, turn, since):
        self.untally(arm, reward, 1.0)
        self.streaks[arm, int(reward > 0)] -= 1


def cooling(t):
    return 1 / t


READY_MADE = [
    b.BayesOptimal(12),
    b.BetaThompson(),
    b.BetaThompson(0.5, 2, discount=0.95, reward_range=(-1, 1)),
    b.EpsilonGreedy(b.LinearDecay(1, 0.1, 50), initial=2, step=0.1),
    b.Exp3(0.2),
    b.GaussianThompson(),
    b.GaussianThompson(1.0, discount=0.9),
    b.Gittins(),
    b.Gradient(),
    b.Greedy(),
    b.KLUCB(),
    b.LinThompson(),
    b.LinUCB(ridge=2),
    b.PrimalDual(),
    b.Proportional(initial=1),
    b.Softmax(0.3),
    b.TsallisINF(),
    b.UCB(),
    b.UCB(1, discount=0.9),
]
OWN = [Streaky(0.5), b.Softmax(cooling)]  # which must be given again
POLICIES = {repr(policy): policy for policy in READY_MADE + OWN}


def visit(agent, rng, contextual):
    context = {"age": rng.uniform(20, 60), "city": str(rng.choice(["Oslo", "北京", "Lima"]))}
    return agent.choose(context if contextual or rng.random() < 0.2 else None)


def live(policy, clock, **place):
    """With a warm-up, limits, defaults, a late click, new and retired arms, and three awaited."""
    limits = {"caps": {"b": 22}, "costs": {"a": 0.5, "b": 1}, "budget": 90, "horizon": 100}
    agent, rng = (
        b.Agent(policy, ["a", "b", "old"], seed=5, **limits, **place),
        np.random.default_rng(1),
    )
    if not policy.contextual:
        agent.warm_up(pl.DataFrame(OLD_LOG))
    for turn in range(40):
        clock.return_value = NOON + 100 * turn
        if turn == 15:
            agent.add_arm("new", cost=2)
        if turn == 25:
            agent.retire_arm("old")
        decision = visit(agent, rng, policy.contextual)
        if turn % 4 and turn < 38:
            agent.reward(decision.id, rng.random() < 0.5)
    agent.reward(1, 1)
    return agent


def go_on(agent, contextual):
    """The choices that follow, once nothing is awaited."""
    for id in agent.log().filter(pl.col("reward").is_null())["id"]:
        agent.reward(id, id % 2)
    rng, made = np.random.default_rng(2), []
    for _ in range(12):
        decision = visit(agent, rng, contextual)
        agent.reward(decision.id, rng.random() < 0.5)
        made.append([decision.id, decision.arm, decision.probability])
    return made


def seen(agent):
    status = agent.status().select("arm", "pulls", "mean", "awaited", "active")
    return {"status": status.write_csv(), "log": agent.log().write_csv()}


if __name__ == "__main__":
    here, saved = Path(__file__).parent, {}
    with tempfile.TemporaryDirectory() as folder, mock.patch("time.time") as clock:
        for name, policy in POLICIES.items():
            with live(policy, clock, store=(path := Path(folder, "agents.db")), name=name) as agent:
                saved[name] = seen(agent) | {"json": agent.to_json()}
            twin = b.Agent.from_json(saved[name]["json"], policy)
            saved[name]["next"] = go_on(twin, policy.contextual)
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("VACUUM")
        with path.open("rb") as plain, gzip.open(here / "agents-1.db.gz", "wb") as packed:
            shutil.copyfileobj(plain, packed)
    (here / "agents-1.json.gz").write_bytes(gzip.compress(json.dumps(saved).encode()))
