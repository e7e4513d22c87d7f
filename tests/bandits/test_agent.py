"""The calls of a live agent, in memory and on both stores."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import steersman as st
from steersman import bandits as b


def teach(agent, *pulls):
    for arm, reward in pulls:
        agent.reward(agent.choose(among=[arm]).id, reward)


def play(agent, n, context=None):
    """Late rewards too: each is sent one decision after its own."""
    rng, decisions = np.random.default_rng(n), []
    for _ in range(n):
        decisions.append(agent.choose(context and context(rng)))
        if len(decisions) > 1:
            agent.reward(decisions[-2].id, float(rng.random() < 0.5))
    return [(d.id, d.arm, d.probability) for d in decisions]


def test_d1_thompsons_probabilities():
    agent = b.Agent(b.BetaThompson(), ["a", "b"], seed=0, default=None)
    teach(agent, ("a", 1), ("a", 1), ("b", 0))
    decisions = [agent.choose() for _ in range(200)]
    teach(agent, *[("b", 1)] * 9)  # a probability asked for later is still that of its own time
    assert {(d.arm, round(d.probability, 7)) for d in decisions} == {("a", 0.9), ("b", 0.1)}


@pytest.mark.parametrize(
    ("belief", "laws"),
    [
        (b.Beta(np.array([0.1, 0.5, 3]), np.array([10, 0.5, 1e4])), stats.beta),
        (b.Beta(np.array([5e4, 5.01e4, 1]), np.array([1e6, 1e6, 20])), stats.beta),
        (
            b.StudentT(np.array([0, 1, 1.001]), np.array([5, 1e-3, 1e-4]), np.array([2, 3, 50])),
            None,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Error in function boost")  # of the oracle, in the far tail
def test_the_quadrature_on_awkward_posteriors(belief, laws):
    law = laws(*belief) if laws else stats.t(belief.freedom, belief.centre, belief.scale)
    marks = law.ppf(np.array([1e-6, 0.01, 0.2, 0.5, 0.8, 0.99, 1 - 1e-6])[:, None]).ravel()

    def chance(arm):
        def others(u):
            return np.delete(law.cdf(law.ppf(u)[arm]), arm).prod()

        return integrate.quad(
            others, 0, 1, points=law.cdf(marks[:, None])[:, arm], limit=300, full_output=1
        )[0]

    assert_allclose(
        belief.chance_of_best(np.ones(3, bool)), list(map(chance, range(3))), atol=1e-6, rtol=0
    )


def test_d2_a_new_arm_is_tried_and_a_retired_one_is_not(make, store):
    agent = make(b.UCB(), ["a"], store=store)
    teach(agent, ("a", 1))
    make(store=store).add_arm("b")
    decision = agent.choose()
    assert (decision.arm, decision.probability) == ("b", 1)
    agent.retire_arm("b")
    assert agent.reward(decision.id, 5)
    assert (agent.choose().arm, agent.arms) == ("a", ["a"])


def test_d3_a_subset_of_the_arms():
    agent = b.Agent(b.EpsilonGreedy(0.1), ["a", "b", "c"], seed=0, default=None)
    teach(agent, ("a", 0.2), ("b", 0.3), ("c", 0.6))
    decisions = [agent.choose(among=["a", "b"]) for _ in range(200)]
    assert {(d.arm, round(d.probability, 12)) for d in decisions} == {("a", 0.05), ("b", 0.95)}


def shopper(rng):
    return {
        "age": rng.normal(40, 10),
        "city": rng.choice(["Oslo", "北京"]),
        "new": rng.random() < 0.5,
    }


@pytest.mark.parametrize(
    "policy", [b.EpsilonGreedy(0.3), b.Exp3(), b.BetaThompson(), b.LinThompson()], ids=repr
)
def test_d3_saving_and_restarting_change_no_choice(make, store, policy):
    context = shopper if policy.contextual else None
    unbroken, stored = (make(policy, ["a", "b"], seed=7, store=place) for place in (None, store))
    assert play(unbroken, 20, context) == play(stored, 20, context)
    for agent in unbroken, stored:
        agent.add_arm("c")
    copies = [b.Agent.from_json(agent.to_json()) for agent in (unbroken, stored)]
    for agent in (*copies, unbroken, reopened := make(store=store)):
        assert agent.reward(20, 1)
    expected = play(unbroken, 30, context)
    assert [play(agent, 30, context) for agent in (*copies, reopened)] == [expected] * 3
    assert "c" in {arm for _, arm, _ in expected}


def test_d4_late_rewards_in_either_order():
    def after(order):
        agent = b.Agent(b.Exp3(), ["a", "b"], seed=0, horizon=100)
        assert [agent.choose().probability for _ in order] == [0.5, 0.5]
        for id in order:
            agent.reward(id, id / 2)
        return json.loads(agent.to_json())["learnt"]["policy.gains"]

    assert after([1, 2]) == after([2, 1])
    assert sum(after([1, 2])) == 3


@pytest.mark.parametrize("kept", [False, True])
def test_d5_rewards_twice_wrong_unknown_and_after_the_default(make, store, clock, kept):
    agent = make(b.BetaThompson(), ["a"], store=store if kept else None, wait=60)
    first, second = agent.choose(), agent.choose()
    assert (agent.reward(first.id, 1), agent.reward(first.id, 1)) == (True, False)
    for id, reward, message in (
        (1, 0, "already has"),
        (3, 1, "no decision 3"),
        (2, 7, "from 0 to 1"),
    ):
        with pytest.raises(st.InputError, match=message):
            agent.reward(id, reward)
    assert agent.log()["reward"].to_list() == [1, None]
    clock.seconds += 61
    assert agent.log().select("reward", "defaulted").rows() == [(1, False), (0, True)]
    assert agent.reward(second.id, 1)
    assert agent.log().select("reward", "defaulted").rows() == [(1, False)] * 2
    assert agent.status().select("pulls", "mean").row(0) == (2, 1)


@pytest.mark.parametrize(
    "policy", [b.KLUCB(), b.GaussianThompson(), b.Greedy(), b.LinThompson()], ids=repr
)
def test_a_replaced_default_leaves_no_trace(clock, policy):
    context = [lambda i: None, lambda i: [i % 3, i % 2]][policy.contextual]
    late, prompt = (
        b.Agent(policy, ["a", "b"], seed=0, default=default, wait=1) for default in (0, None)
    )
    for agent in late, prompt:
        for i in range(8):
            agent.choose(context(i), among=["ab"[i % 2]])
    clock.seconds += 2
    late.status()
    for agent in late, prompt:
        for i in range(8):
            agent.reward(i + 1, float(i % 3 > 0))
    one, other = late.choose(context(1)), prompt.choose(context(1))
    assert (one.arm, one.probability) == (other.arm, pytest.approx(other.probability, abs=1e-6))


def test_silence_is_no_success_when_rewards_are_negative(clock):
    agent = b.Agent(b.Greedy(), ["a"])
    teach(agent, ("a", -3))
    agent.choose()
    clock.seconds += 601
    assert agent.log()["reward"].to_list() == [-3, -3]


def test_memory_forgets_old_decisions_and_says_so():
    agent = b.Agent(b.UCB(), 2, keep=3)
    for _ in range(5):
        agent.choose()
    with pytest.raises(st.InputError, match=r"decision 2 is forgotten.* last 3"):
        agent.reward(2, 1)
    assert (agent.log()["id"].to_list(), agent.status()["pulls"].sum()) == ([3, 4, 5], 2)


def test_caps_come_back_each_day_and_a_budget_never(make, store, clock):
    agent = make(b.UCB(), ["a", "b"], store=store, caps={"a": 2}, costs={"b": 0.1}, budget=1)
    assert sorted(agent.choose().arm for _ in range(12)) == ["a"] * 2 + ["b"] * 10
    with pytest.raises(st.InputError, match="no arm is available"):
        agent.choose()
    clock.seconds += 86_400
    assert [agent.choose().arm for _ in range(2)] == ["a", "a"]


def test_threads_share_an_agent():
    agent = b.Agent(b.EpsilonGreedy(), 3)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: agent.reward(agent.choose().id, 1), range(4000)))
    assert agent.status()["pulls"].sum() == agent.log()["id"].n_unique() == 4000


def test_a_store_refuses_another_policy_or_version(make, tmp_path):
    make(b.UCB(), ["a"], store=(path := tmp_path / "shop.db")).close()
    with pytest.raises(st.InputError, match=r"policy is UCB\(\), not UCB\(c=2"):
        b.Agent(b.UCB(2), ["a"], store=path)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE steersman_agent SET version = 9")
    with pytest.raises(st.InputError, match="version 9"):
        b.Agent(store=path)


def test_the_live_commands(command, tmp_path):
    store, log = tmp_path / "shop.db", tmp_path / "log.csv"
    assert (
        command(
            "live",
            "create",
            store,
            "red",
            "=blue",
            "--policy",
            "epsilon-greedy(1)",
            "--cap",
            "red=50",
            "--seed",
            0,
        ).code
        == 0
    )
    for _ in range(6):
        decision = json.loads(command("live", "choose", store).out)
        assert command("live", "reward", store, decision["id"], -1).code == 0
    assert "=blue" in command("live", "status", store).out
    assert (
        sum(
            arm["pulls"]
            for arm in json.loads(command("live", "status", store, "--json").out)["arms"]
        )
        == 6
    )
    for out in log, tmp_path / "log.xlsx", tmp_path / "agent.json":
        assert command("live", "export", store, out).code == 0
    report = json.loads(command("assess", log, "--json").out)
    assert (report["ips"]["value"], report["effective_size"]) == (-1, 6)
    assert "too weak" in command("assess", log, "--target", "=blue").out
    assert "Replay" in command("assess", log, "--replay", "ucb").out
    assert (
        command("live", "reward", store, 99, 1).code
        == command("live", "status", tmp_path / "none.db").code
        == 2
    )


def test_contexts_are_matched_by_name_however_they_were_first_seen(make, store):
    old, right = b.Agent(b.LinUCB(), ["a", "b"], seed=0), {"phone": "a", "desk": "b"}
    for device in ["phone", "desk"] * 50:
        decision = old.choose({"device": device, "age": None})
        old.reward(decision.id, decision.arm == right[device])
    new = make(b.LinUCB(), ["a", "b"], seed=0, store=store)
    new.choose({"age": 30, "device": "desk"})
    for _ in range(2):
        new.warm_up(old.log())
    for city in range(20):  # the features outgrow their room, and nothing learnt is lost
        decision = make(store=store).choose({"device": f"new {city}", "age": city})
    assert {d: new.choose({"device": d, "age": None}).arm for d in right} == right
    assert new.status()["pulls"].sum() == 100
    with pytest.raises(st.InputError, match="'age' was a number, but is '30'"):
        new.choose({"device": "desk", "age": "30"})


@pytest.mark.parametrize("setting", [{"caps": {"a": 1}}, {"wait": 600}, {"default": "worst"}])
def test_a_store_refuses_other_settings(make, tmp_path, setting):
    make(b.UCB(), ["a"], store=tmp_path / "shop.db", default=None, wait=5)
    with pytest.raises(st.InputError, match="has"):
        b.Agent(store=tmp_path / "shop.db", **setting)


def test_a_new_cap_counts_the_choices_of_today(clock):
    agent = b.Agent(b.UCB(), ["a"])
    teach(agent, ("a", 1), ("a", 1))
    agent.add_arm("a", cap=2)
    with pytest.raises(st.InputError, match="no arm is available"):
        agent.choose()


def test_the_status_of_large_rewards():
    ends = []
    for origin in 0.5, 1e9:
        teach(agent := b.Agent(b.UCB(), ["a"]), *[("a", origin + x) for x in range(30)])
        ends.append(np.array(agent.status().select("low", "high").row(0)) - origin)
    assert ends[1] == pytest.approx(ends[0], abs=1e-5)
    assert 0 < ends[0][0] < 14.5 < ends[0][1] < 29
