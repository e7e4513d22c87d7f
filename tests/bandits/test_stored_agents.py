"""Format version 1 opens whole, and version 2 does not depend on how a class lays out memory."""

import gzip
import json
import multiprocessing
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import psycopg
import pytest
from stored import agents

import steersman as st
from steersman import bandits as b
from steersman.bandits.live.decisions import Row
from steersman.bandits.live.storage.migration import _shapes
from steersman.bandits.specs import catalogue

STORED = Path(agents.__file__).parent
SAVED = json.loads(gzip.decompress((STORED / "agents-1.json.gz").read_bytes()))


@pytest.fixture
def old_store(store, tmp_path, clock):
    """With the tables and the rows that release 0.1 made."""
    clock.seconds = agents.NOON + 3900
    path = Path(store) if store.endswith(".db") else tmp_path / "old.db"
    path.write_bytes(gzip.decompress((STORED / "agents-1.db.gz").read_bytes()))
    if not store.endswith(".db"):
        with closing(sqlite3.connect(path)) as source, psycopg.connect(store) as target:
            for name, sql in source.execute("SELECT name, sql FROM sqlite_master WHERE sql > ''"):
                target.execute(sql.replace("BLOB", "BYTEA").replace("WITHOUT ROWID", ""))
                with target.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                    for row in source.execute(f"SELECT * FROM {name}"):
                        copy.write_row(row)
    return store


def given(name):
    return agents.POLICIES[name] if agents.POLICIES[name] in agents.OWN else None


def assert_whole(open_it, name):
    """Against what release 0.1 showed, and what it went on to choose."""
    agent, saved = open_it(), SAVED[name]
    seen, discounts = agents.seen(agent), "discount" in name  # whose mean is now discounted
    assert seen["log"] == saved["log"]
    statuses = (pl.read_csv(x["status"].encode()).drop(["mean"] * discounts) for x in (seen, saved))
    assert next(statuses).equals(next(statuses))
    old, new = (json.loads(text)["learnt"] for text in (saved["json"], agent.to_json()))
    for field in old.keys() & new.keys() if not agents.POLICIES[name].contextual else ():
        assert np.ravel(new[field]).tolist() == old[field], field
    if not agents.POLICIES[name].contextual:
        assert agent.warm_up(pl.DataFrame(agents.OLD_LOG)) == 0
    made = agents.go_on(agent, agents.POLICIES[name].contextual)
    if name == "PrimalDual()":  # whose rate release 0.1 did not fit to an arm that was added
        return agent
    assert [row[:2] for row in made] == [row[:2] for row in saved["next"]], name
    assert [row[2] for row in made] == pytest.approx([row[2] for row in saved["next"]], rel=1e-9)
    return agent


def test_there_is_a_stored_agent_for_every_policy():
    assert {type(policy) for policy in agents.READY_MADE} == set(catalogue(b.Policy).values())
    assert SAVED.keys() == agents.POLICIES.keys()


@pytest.mark.parametrize("name", SAVED)
def test_json_of_version_1(clock, name):
    clock.seconds = agents.NOON + 3900
    assert_whole(lambda: b.Agent.from_json(SAVED[name]["json"], given(name)), name)


@pytest.mark.parametrize("warmed", [0, 60])
def test_version_1_gets_the_shape_of_its_rewards_from_its_log(warmed):
    """It kept neither cubes nor extremes. Rewards that were warmed up from are in no log."""
    rng, agent = np.random.default_rng(0), b.Agent(b.EpsilonGreedy(1), 2, seed=0)
    rewards = rng.lognormal(size=600) * (rng.random(600) < 0.5)
    agent.warm_up(
        {"arm": np.arange(warmed + 1) % 2, "reward": rewards[: warmed + 1] * (warmed > 0)}
    )
    for reward in rewards[100:]:
        agent.reward(agent.choose().id, reward)
    saved = json.loads(agent.to_json())
    tallies = {name.removeprefix("tallies."): np.array(x) for name, x in saved["learnt"].items()}
    found = _shapes(tallies, lambda _: [Row(*row) for row in saved["decisions"]])
    for name, values in found.items():
        assert values == pytest.approx(tallies[name], rel=0.2 if warmed else 1e-9), name


def test_a_store_of_version_1(make, old_store):
    assert list(b.Store(old_store).agents()) == sorted(SAVED)
    for name in SAVED:
        agent = assert_whole(lambda name=name: make(given(name), store=old_store, name=name), name)
        twin = b.Agent.from_json(agent.to_json(), given(name))
        assert repr(twin.choose({"age": 30})) == repr(agent.choose({"age": 30}))
        agent.close()


def test_reading_version_1_changes_nothing(old_store, tmp_path):
    before = (tmp_path / "shop.db").read_bytes() if old_store.endswith(".db") else None
    b.Store(old_store).backup(tmp_path / "backup.db")
    for place in old_store, tmp_path / "backup.db":
        with b.Agent(store=place, name="UCB()") as agent:
            assert agents.seen(agent)["log"] == SAVED["UCB()"]["log"]
    if before:
        assert (tmp_path / "shop.db").read_bytes() == before
    else:
        with psycopg.connect(old_store) as connection:
            assert connection.execute("SELECT to_regclass('steersman_journal')").fetchone() == (
                None,
            )


def test_the_first_stored_agent(make, tmp_path):
    for agent in (
        make(store=shutil.copy(STORED / "agent-1.db", tmp_path)),
        b.Agent.from_json((STORED / "agent-1.json").read_text()),
    ):
        assert agent.status()["pulls"].to_list() == [2, 1]
        assert round(agent.choose().probability, 6) in (0.9, 0.1)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_that_start_at_once_migrate_once(make, old_store, tmp_path):
    forking, name = multiprocessing.get_context("fork"), "UCB()"
    barrier = forking.Barrier(6)
    make(b.UCB(), 2, store=tmp_path / "compiles.db").close()

    def start():
        barrier.wait()
        agent = b.Agent(store=old_store, name=name)
        for _ in range(5):
            agent.reward(agent.choose(among="a").id, 1)

    children = [forking.Process(target=start) for _ in range(6)]
    for step in "start", "join":
        for child in children:
            getattr(child, step)()
    before = pl.read_csv(SAVED[name]["status"].encode())["pulls"]
    agent = make(store=old_store, name=name)
    assert [child.exitcode for child in children] == [0] * 6
    assert (agent.status()["pulls"] - before).to_list() == [30, 0, 0, 0]
    assert agent.log()["id"].to_list() == list(range(1, 71))


def test_a_migration_that_is_cut_off_leaves_version_1(make, old_store, monkeypatch):
    agent = make(store=old_store, name="UCB()")
    with monkeypatch.context() as patch:
        patch.setattr(agent._ledger._db, "commit", lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            agent.choose()
    assert_whole(lambda: agent, "UCB()")


def test_version_2_has_declared_state_and_every_parameter():
    agent = b.Agent(b.LinUCB(), 2)
    agent.choose([1, 2, 3])
    saved = json.loads(agent.to_json())
    assert saved["policy"]["parameters"] == {"alpha": 1.4, "ridge": 1.0}
    assert np.shape(saved["learnt"]["policy.roots"]) == (4, 2, 4)
    assert not {"policy.spreads", "policy.x", "policy.alpha"} & saved["learnt"].keys()


def test_a_class_may_gain_attributes_and_change_its_padding_and_defaults(make, store, monkeypatch):
    agent = make(b.LinThompson(), 2, store=store, seed=0)
    for turn in range(250):
        agent.reward(agent.choose([turn % 3, turn % 5]).id, turn % 2)
    expected, setup = b.Agent.from_json(agent.to_json()).choose([1, 1]), b.LinThompson.setup

    def padded(self, problem):
        setup(self, problem)
        self.extra = np.zeros(3)
        self.roots = np.pad(self.roots, [(0, 8), (0, 0), (0, 8)])
        self.weights, self.spreads = np.pad(self.weights, [(0, 8), (0, 0)]), np.zeros(32)
        self.ranges, self.x = np.zeros((2, 16))

    monkeypatch.setattr(b.LinThompson, "setup", padded)
    monkeypatch.setattr(b.LinThompson.__init__, "__defaults__", (9.0, 9.0))
    decision = make(store=store).choose([1, 1])
    assert (decision.arm, decision.probability) == (
        expected.arm,
        pytest.approx(expected.probability),
    )


def own_policy(extra, width=1):
    class Mine(b.IndexPolicy):
        def setup(self, problem):
            self.marks = np.arange(problem.arms * width) * 1.0
            vars(self).update(extra)

        def score(self, arm, turn):
            return self.means[arm]

    return Mine()


def test_a_users_class_may_gain_state_but_not_reshape_it(make, tmp_path):
    agent = make(own_policy({}), 2, store=(path := tmp_path / "s.db"))
    agent.reward(agent.choose(among=[1]).id, 1)
    assert make(own_policy({"added": 0.0}), store=path).choose().arm == 1
    with pytest.raises(st.InputError, match=r"Mine.marks has the shape \(4,\)"):
        make(own_policy({}, 2), store=path)
    with pytest.raises(st.InputError, match="code of your own"):
        make(store=path)


@pytest.mark.parametrize("column", ["state", "memory"])
def test_a_damaged_store_is_named(make, tmp_path, column):
    make(b.UCB(), 2, store=(path := tmp_path / "s.db")).close()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"UPDATE steersman_agent SET {column} = substr({column}, 1, 40)")
    with pytest.raises(st.InputError, match="is damaged"):
        make(store=path)
