"""Changing, pruning, backing up and restoring live agents, and sending rewards in bulk."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import steersman as st
from steersman import bandits as b

DAY = 86_400


def learnt(agent, name):
    return np.array(json.loads(agent.to_json())["learnt"][f"policy.{name}"], float)


def serve(agent, turns, pay=lambda turn: float(turn % 3 == 0)):
    for turn in turns:
        decision = agent.choose({"x": turn % 5}, among=["ab"[turn % 2]])
        agent.reward(decision.id, pay(turn))


@pytest.mark.parametrize(
    ("policy", "name"),
    [(b.UCB(discount=0.9), "sums"), (b.LinThompson(), "weights"), (b.TsallisINF(), "losses")],
    ids=repr,
)
def test_a_new_policy_is_as_if_it_had_been_there_all_along(make, store, policy, name):
    changed, worker = (make(b.BetaThompson(), ["a", "b"], store=store, seed=0) for _ in range(2))
    always = b.Agent(policy, ["a", "b"], seed=0)
    for agent in worker, always:
        serve(agent, range(30))
        awaited = [agent.choose({"x": 1}, among="a").id for _ in range(2)]
    changed.configure(policy)
    for agent in worker, always:
        assert agent.reward(awaited[0], 1)
    assert_allclose(learnt(changed, name), learnt(always, name), rtol=1e-12)
    assert repr(worker.choose({"x": 2})) == repr(always.choose({"x": 2}))
    with pytest.raises(st.InputError, match="change it with configure"):
        make(b.BetaThompson(), ["a", "b"], store=store)


@pytest.mark.parametrize("pay", [lambda turn: float(turn % 3 == 0), lambda turn: turn**0.5])
def test_a_new_policy_knows_what_was_pruned_or_warmed_up_from(pay):
    changed, always = (b.Agent(x, ["a", "b"]) for x in (b.UCB(), b.GaussianThompson()))
    for agent in changed, always:
        agent.warm_up(pl.DataFrame({"arm": ["a", "b"], "reward": [1, 0], "count": [7, 4]}))
        serve(agent, range(31), pay)
    assert changed.prune(before=20) == 19
    changed.configure(b.GaussianThompson())
    for name in "pulls", "sums", "squares":
        assert_allclose(learnt(changed, name), learnt(always, name), rtol=1e-9)


def test_a_parameter_for_choosing_keeps_all_that_was_learnt():
    serve(agent := b.Agent(b.LinUCB(), ["a", "b"]), range(30))
    weights = learnt(agent, "weights")
    agent.prune(before=31)
    agent.configure(b.LinThompson(alpha=0.2))
    assert (learnt(agent, "weights") == weights).all()


def test_a_policy_with_contexts_takes_rewards_for_decisions_that_had_none(clock):
    agent = b.Agent(b.UCB(), ["a"])
    expired = agent.choose()
    clock.seconds += 601
    awaited = agent.choose()
    agent.configure(b.LinUCB())
    decision = agent.choose([1.0])
    assert agent.reward_many([(d.id, 1) for d in (expired, awaited, decision)]).learnt == 3
    assert agent.status().select("pulls", "mean", "awaited").row(0) == (3, 1, 0)
    assert learnt(agent, "pulls").tolist() == [1]


def test_settings_change_in_place(make, store, clock):
    agent, worker = (make(b.UCB(), ["a", "b"], store=store, default=None) for _ in range(2))
    worker.choose(among="a")
    agent.configure(default=0.5, wait=10, caps={"a": 1})
    assert {worker.choose().arm for _ in range(3)} == {"b"}
    clock.seconds += 11
    assert worker.log()["reward"].to_list() == [0.5] * 4
    agent.configure(caps={"a": None}, costs={"b": 2}, budget=1)
    assert {worker.choose().arm for _ in range(3)} == {"a"}


@pytest.mark.parametrize("change", [{"policy": b.BetaThompson()}, {"wait": -1}, {"caps": {"z": 1}}])
def test_a_refused_change_leaves_all_as_it_was(make, store, change):
    serve(agent := make(b.UCB(), ["a", "b"], store=store), range(4), float)
    twin = b.Agent.from_json(agent.to_json())
    with pytest.raises(st.InputError):
        agent.configure(**change)
    assert repr(agent.choose()) == repr(twin.choose())


@pytest.mark.parametrize("kept", [False, True])
def test_the_log_since_and_pruning_before_a_moment(make, store, clock, kept):
    agent = make(b.UCB(), ["a", "b"], store=store if kept else None)
    for day in range(10):
        clock.seconds += DAY
        serve(agent, [day])
        agent.choose()
    moment = dt.datetime.fromtimestamp(clock.seconds - 2 * DAY, dt.UTC)
    for since in moment, moment.date(), moment.isoformat(), moment.timestamp(), dt.timedelta(2), 15:
        assert agent.log(since)["id"].to_list() == list(range(15, 21))
    for since in "yesterday", int(moment.timestamp()), 2.0:
        with pytest.raises(st.InputError, match="is not a date"):
            agent.log(since)
    status = agent.status()
    assert [agent.prune(before=x) for x in (moment, moment, dt.timedelta(), 21)] == [14, 0, 4, 1]
    assert agent.status().equals(status)
    assert agent.log()["id"].to_list() == [20]  # which is within its wait
    with pytest.raises(st.InputError, match="decision 2 was pruned"):
        agent.reward(2, 1)
    assert agent.reward(20, 1)


def test_pruning_ends_an_endless_wait(make, store):
    (agent := make(b.UCB(), 2, store=store, default=None)).choose()
    assert agent.prune(before=2) == 1
    assert agent.status().select("pulls", "awaited").sum().row(0) == (0, 0)


@pytest.mark.parametrize("policy", [b.KLUCB(), b.LinUCB()], ids=repr)
def test_pruning_forgets_arms_that_no_decision_knows(make, store, policy):
    agent, worker = (make(policy, ["old", "a", "b"], store=store, seed=0) for _ in range(2))
    agent.reward(agent.choose({"x": 0}, among="old").id, 1)
    agent.retire_arm("old")
    serve(worker, range(20))
    awaited = [worker.choose({"x": 1}) for _ in range(2)]
    twin = b.Agent.from_json(agent.to_json())
    agent.prune(before=5)
    assert agent.status().equals(twin.status().tail(2))
    for each in worker, twin:
        each.reward(awaited[0].id, 1)
        each.add_arm("new")
    assert repr(worker.choose({"x": 3})) == repr(twin.choose({"x": 3}))
    assert agent.log()["arm"].to_list() == twin.log(since=5)["arm"].to_list()
    assert make(policy, ["old", "a", "b"], store=store).arms == ["a", "b", "new"]
    worker.retire_arm("old")
    assert worker.choose({"x": 0}, among=["old", "a"]).arm == "a"


def test_a_backup_restores_into_either_store(make, store, tmp_path):
    for name in "one", "two":
        serve(agent := make(b.LinThompson(), ["a", "b"], store=store, name=name), range(130))
        agent.choose({"x": 1})
    saved, backup, fresh = agent.to_json(), tmp_path / "backup.db", tmp_path / "fresh.db"
    for _ in range(2):
        b.Store(store).backup(backup)
    expected = repr(agent.choose({"x": 2}))
    with pytest.raises(st.InputError, match="already has an agent 'one'"):
        b.Store(store).restore(backup)
    b.Store(store).delete("two")
    assert b.Store(store).restore(backup, "two") == ["two"]
    assert b.Store(store).restore(backup, "two", rename="three") == ["three"]
    assert b.Store(fresh).restore(backup) == ["one", "two"]
    b.Agent.from_json(saved, store=store, name="four").close()
    copies = [make(store=store, name=n) for n in ("three", "four")] + [
        make(store=fresh, name="two")
    ]
    assert [repr(each.choose({"x": 2})) for each in (agent, *copies)] == [expected] * 4
    assert list(b.Store(store).agents()) == ["four", "one", "three", "two"]
    assert [path.name for path in tmp_path.glob("*backup*")] == ["backup.db"]
    (notes := tmp_path / "notes.txt").write_text("dear")
    for place in store, fresh, notes:
        with pytest.raises(st.InputError, match="only an older one"):
            b.Store(store).backup(place)


def test_many_rewards_with_the_bad_ones_reported(make, store):
    agent = make(b.BetaThompson(), 2, store=store)
    for _ in range(5):
        agent.choose()
    rows = [(1, 1), (1, 1), (1, 0), (9, 1), (2, 7), (2, "x"), 3, ("4", True), (np.int64(5), 0.5)]
    learnt, repeated, refused = agent.reward_many(rows)
    assert (learnt, repeated) == (3, 1)
    assert [row.place for row in refused] == [f"row {n}" for n in range(2, 7)]
    assert "no decision 9" in refused[1].cause
    assert agent.log()["reward"].to_list() == [1, None, None, 1, 0.5]
    for table in pd.DataFrame({"id": [2.0], "click": [True]}), {"id": [2], "reward": [1]}, {2: 1}:
        assert not agent.reward_many(table).refused
    for table in [{"id": 2, "reward": 1}], pl.DataFrame({"id": [], "reward": []}):
        assert not agent.reward_many(table).refused
    assert agent.log()["reward"][1] == 1


def test_the_commands_for_upkeep(command, write, tmp_path):
    store, backup, saved = (tmp_path / name for name in ("s.db", "backup.db", "agent.json"))

    def live(verb, *args, code=0):
        run = command("live", verb, store, *args)
        assert run.code == code, run.err
        return run.out + run.err

    live("create", "red", "blue", "--cap", "red=0")
    assert [json.loads(live("choose"))["arm"] for _ in range(4)] == ["blue"] * 4
    table = write("Clicks of Monday\n\nID;Reward\n1;0,5\n2;oops\n3;\n77;1\n4;yes\n", "clicks.csv")
    told = live("rewards", table, code=2)
    assert "2 learnt, 0 sent before, 3 refused" in told
    assert "line 5: a reward must be a number, not 'oops'" in told
    live("configure", "--policy", "ucb(c=1)", "--cap", "red=none", "--wait", 0)
    assert live("arms", "--add", "green", "--retire", "blue") == "red\ngreen\n"
    live("backup", backup), live("export", saved)
    live("export", log := tmp_path / "log.csv", "--since", 3)
    assert pl.read_csv(log).select("id", "reward").rows() == [(3, 0), (4, 1)]
    assert "pruned 0" in live("prune", "--days", 30)
    assert "pruned 4" in live("prune", "--days", 0)
    assert "pruned" in live("reward", 2, 1, code=2)
    live("prune", code=2), live("delete", code=2), live("restore", backup, code=2)
    live("restore", saved, "--name", "copy"), live("delete", "--name", "default")
    assert live("list") == "copy  UCB(c=1.0)\n"
    live("restore", backup), live("reward", 2, 1)
