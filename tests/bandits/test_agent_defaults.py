"""What a live agent does on its default settings: part G of the cases."""

import json
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from numpy.testing import assert_allclose
from stored.agents import Streaky

import steersman as st
from steersman import bandits as b

DAY = 86_400
POLICIES = [
    b.BetaThompson(),
    b.BetaThompson(discount=0.999),
    b.EpsilonGreedy(),
    b.EpsilonGreedy(step=0.01),
    b.Exp3(),
    b.GaussianThompson(),
    b.Gittins(),
    b.Gradient(),
    b.KLUCB(),
    b.LinThompson(),
    b.LinUCB(),
    b.Proportional(),
    b.Softmax(0.01),
    b.TsallisINF(),
    b.UCB(0.2),
]


def learnt(agent):
    arrays = json.loads(agent.to_json())["learnt"]
    return {name: x for name, x in arrays.items() if name.startswith("policy.")}


def context_for(policy, turn):
    return {"device": "abc"[turn % 3], "hour": turn * 7 % 24} if policy.contextual else None


def pull(agent, arm, reward=None, context=None):
    decision = agent.choose(context, among=[arm])
    if reward is not None:
        agent.reward(decision.id, reward)
    return decision.id


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_a_bad_new_item_gets_few_views_when_only_clicks_are_reported(clock, policy):
    """G1."""
    rng, rates = np.random.default_rng(0), [*np.linspace(0.03, 0.06, 80), 0.01]
    agent, arms = b.Agent(policy, 80, seed=1), rng.integers(80, size=80_000)
    old = {"arm": arms, "reward": rng.random(len(arms)) < np.take(rates, arms), "p": 1 / 80}
    old |= {"x": rng.integers(2, size=len(arms))}
    agent.warm_up(pl.DataFrame(old), context="x")
    agent.add_arm(80)
    views = 0
    for _ in range(5000):
        decision = agent.choose({"x": rng.integers(2)})
        views += decision.arm == 80
        if rng.random() < rates[decision.arm] or (decision.arm, views) == (80, 1):  # a lucky start
            agent.reward(decision.id, 1)
    new = agent.status().row(80, named=True)
    assert views < 500
    assert new["pulls"] + new["awaited"] == views
    assert views < 3 or new["low"] <= max(0.01, new["pulls"] / views) <= new["high"]


def test_a_new_arm_does_not_take_every_choice_before_its_first_reward():
    """G2."""
    agent = b.Agent(b.UCB(), ["old"])
    for turn in range(200):
        pull(agent, "old", turn % 2)
    agent.add_arm("new")
    assert 0 < [agent.choose().arm for _ in range(1000)].count("new") < 500


@pytest.mark.parametrize("awaited_first", [False, True])
@pytest.mark.parametrize("rewards", [(-3, -2), (-3, -2, 0.1)], ids=["costs", "mostly costs"])
@pytest.mark.parametrize(
    "policy",
    [b.Greedy(), b.Greedy(step=0.1), b.UCB(), b.GaussianThompson(), b.LinUCB(), b.Gradient(1)],
    ids=repr,
)
def test_a_dear_arm_gains_nothing_by_being_awaited(policy, rewards, awaited_first):
    """G2."""
    agent, context = b.Agent(policy, ["dear", "cheap"], seed=0), [1.0]
    for _ in range(100 * awaited_first):
        pull(agent, "dear", context=context)
    for turn in range(60):
        pull(agent, "dear", rewards[turn % len(rewards)] * 3, context)
        decision = agent.choose(context)
        agent.reward(decision.id, -0.5 if decision.arm == "cheap" else -9)
    for _ in range(100 * (not awaited_first)):
        pull(agent, "dear", context=context)
    decision = agent.choose(context)
    assert decision.arm == "cheap"
    assert decision.probability > 0.9


@pytest.mark.parametrize("policy", [*POLICIES, Streaky()], ids=repr)
@settings(max_examples=4)
@given(some.permutations(range(12)), some.lists(some.booleans(), min_size=12, max_size=12))
def test_a_reward_within_the_wait_leaves_no_trace_of_what_was_assumed(policy, order, clicks):
    agents = [b.Agent(policy, 3, seed=3, default=default) for default in ("worst", None)]
    for agent in agents:
        for turn in range(12):
            pull(agent, turn % 3, context=context_for(policy, turn))
        assert agent.status()["pulls"].sum() == agent.log()["reward"].count() == 0
        for turn in order:
            agent.reward(turn + 1, clicks[turn])
    assert learnt(agents[0]) == learnt(agents[1])
    assert len({repr(agent.choose(context_for(policy, 0))) for agent in agents}) == 1


@pytest.mark.parametrize(("default", "chance"), [("worst", 1 / 5), (None, 1 / 2)])
def test_three_awaited_decisions_count_as_three_losses_or_as_nothing(default, chance):
    agent = b.Agent(b.BetaThompson(), ["a", "b"], default=default)
    for _ in range(3):
        pull(agent, "a")
    decision = agent.choose()
    assert decision.probability == pytest.approx(chance if decision.arm == "a" else 1 - chance)


def test_a_linear_policy_counts_each_awaited_decision_in_its_own_context():
    waiting, told = (b.Agent(b.LinThompson(), 2, seed=0, default=d) for d in ("worst", None))
    for agent in waiting, told:
        for turn in range(40):
            pull(agent, turn % 2, float(turn % 5 > 1), [turn % 3, turn % 7])
        ids = [pull(agent, 0, context=[2, turn % 7]) for turn in range(10)]
        agent.reward(ids.pop(3), 1)
    told.reward_many(dict.fromkeys(ids, 0))
    assert waiting.choose([1, 1]).probability == pytest.approx(told.choose([1, 1]).probability)


def test_an_arm_below_the_overall_mean_gains_nothing_under_a_linear_policy():
    agent = b.Agent(b.LinThompson(), 2, seed=0)
    for turn in range(60):
        pull(agent, turn % 2, [-0.2, -0.5][turn % 2] + (turn // 2 % 2 * 2 - 1), [1.0])

    def chance():
        decision = b.Agent.from_json(agent.to_json()).choose([1.0])
        return decision.probability if decision.arm else 1 - decision.probability

    before = chance()
    for _ in range(500):
        pull(agent, 1, context=[1.0])
    assert chance() < before < 0.5


def test_agents_with_no_seed_choose_independently(make, store):
    """G3."""
    for place in None, store:
        agents = [make(b.EpsilonGreedy(1), 2, store=place, name=name) for name in "xy"]
        one, other = ([agent.choose().arm for _ in range(64)] for agent in agents)
        assert one != other
    twin = b.Agent.from_json(agents[0].to_json())
    reopened = make(b.EpsilonGreedy(1), 2, store=store, name="x")
    assert [twin.choose().arm for _ in range(64)] == [reopened.choose().arm for _ in range(64)]


def test_one_refund_changes_one_row(clock):
    """G4."""
    agent = b.Agent(b.GaussianThompson(), ["a", "b"], seed=0)
    for visit in range(20_000):
        pull(agent, "ab"[visit % 2], 30 if visit % 50 == 0 else None)
    clock.seconds += 601
    before = agent.log()
    agent.reward(2, -50)
    pull(agent, "a")
    clock.seconds += 601
    after = agent.log()
    assert after.head(20_000).filter(pl.col("reward") != before["reward"])["id"].to_list() == [2]
    assert after["reward"][-1] == 0
    assert agent.status()["mean"].to_list() == pytest.approx([12_000 / 10_001, -50 / 10_000])


def test_among_costs_silence_is_the_worst_so_far_and_stays_so(clock):
    agent = b.Agent(b.Greedy(), ["a"])
    for cost in -3, -8:
        pull(agent, "a", cost)
        pull(agent, "a")
        clock.seconds += 601
    assert agent.log()["reward"].to_list() == [-3, -3, -8, -8]


@pytest.mark.parametrize("jump", [30, 400, -30])
@pytest.mark.parametrize("kept", [False, True])
def test_one_call_with_a_wrong_clock_changes_no_days_cap(make, tmp_path, clock, kept, jump):
    """G7."""
    agent = make(b.UCB(), ["a", "b"], store=tmp_path / "s.db" if kept else None, caps={"a": 5})

    def chosen():
        for count in range(20):
            try:
                pull(agent, "a")
            except st.InputError:
                return count
        return 20

    pull(agent, "a"), pull(agent, "a")
    clock.seconds += jump * DAY
    pull(agent, "b")
    clock.seconds -= jump * DAY
    days = [chosen()]
    for _ in range(32):
        clock.seconds += DAY
        days.append(chosen())
    assert days == [3] + [5] * 32
    assert agent.status()["awaited"].to_list() == [5, 0]


def test_a_clock_behind_midnight_gets_no_fresh_cap(clock):
    clock.seconds = clock.seconds // DAY * DAY
    pull(agent := b.Agent(b.UCB(), ["a"], caps={"a": 1}), "a")
    clock.seconds -= 2
    with pytest.raises(st.InputError, match="no arm is available"):
        agent.choose()


def test_a_count_column_is_honoured(write):
    """G9."""
    table = write("Arm,Reward,Count,p\na,1,30,0.5\na,0,470,0.5\nb,1,50,0.5\nb,0,450,0.5\nb,2,0,1")
    agent = b.Agent(b.BetaThompson(), ["a", "b"])
    assert agent.warm_up(table) == 1000
    assert agent.status().select("pulls", "mean").rows() == [(500, 0.06), (500, 0.1)]
    counts = [30, 470, 50, 450]
    rows = {"arm": np.repeat([*"aabb"], counts), "reward": np.repeat([1, 0, 1, 0], counts)}
    counted, listed = b.assess(table, "b"), b.assess(pl.DataFrame(rows | {"p": 0.5}), "b")
    assert (counted.rows, counted.snips) == (1000, pytest.approx(listed.snips))
    assert b.assess(table, "b", count=None).rows == 5
    with pytest.raises(st.InputError, match=r"line 2: the count is 0\.5"):
        agent.warm_up(write("arm,reward,count\na,1,0.5"))


def test_a_log_counts_once_in_any_order_and_again_only_for_its_new_rows(make, store, tmp_path):
    """G9."""
    log = pl.DataFrame({"arm": [*"ababaabbabab"], "reward": [1, 0, 0, 1, 1, 0, 1, 1, 0, 0, 1, 1]})
    log.head(10).reverse().write_csv(path := tmp_path / "log.csv")
    other = pl.DataFrame({"arm": ["a", "a"], "reward": [1, 0]})
    logs = log.head(10), path, other, log.sort("arm"), log.head(10), log
    news = [make(b.UCB(), ["a", "b"], store=store).warm_up(each) for each in logs]
    assert news == [10, 0, 2, 2, 0, 0]
    assert make(store=store).status()["pulls"].to_list() == [8, 6]


@pytest.mark.parametrize(
    ("first", "second", "new"),
    [
        ({"date": "5 Jan 2027"}, {"date": "5 Feb 2027"}, 3),
        ({"day": 1}, {"day": 10}, 3),
        ({"date": "1/11/2027", "time": [*"123"]}, {"date": "11/1/2027", "time": [*"123"]}, 3),
        ({"time": [1, 2, 3]}, {"time": [1, 2, 30]}, 3),
        (
            {"time": [f"2027-01-05T0{hour}:00Z" for hour in (1, 2, 3)]},
            {"time": [f"2027-01-05 0{hour}:00:00+01:00" for hour in (2, 3, 9)], "reward": 0},
            1,
        ),
    ],
)
def test_dates_tell_logs_apart(first, second, new):
    agent, rows = b.Agent(b.UCB(), ["a"]), {"arm": ["a"] * 3, "reward": 1}
    assert [agent.warm_up(pl.DataFrame(rows | when)) for when in (first, second)] == [3, new]


def test_a_warm_up_takes_contexts_as_choose_does(write):
    agent = b.Agent(b.LinUCB(), ["a"])
    table = write("arm,reward,member,city,age\na,1,true,Oslo,\na,0,false,,30\na,0,true,Oslo,40")
    assert agent.warm_up(table, context=["member", "city", "age"]) == 3
    features = json.loads(agent.to_json())["features"]
    agent.choose({"member": True, "city": None, "age": Decimal("31.5")})
    assert json.loads(agent.to_json())["features"] == features


def test_exports_that_overlap_count_each_decision_once(clock, tmp_path):
    source, agent = b.Agent(b.UCB(), 2), b.Agent(b.UCB(), 2)
    for turn in range(30):
        clock.seconds += 1.25
        pull(source, turn % 2, turn % 3)
    source.log().head(20).write_csv(tmp_path / "first.csv")
    assert [agent.warm_up(x) for x in (tmp_path / "first.csv", source.log(since=11))] == [20, 10]
    assert source.warm_up(tmp_path / "first.csv") == 0
    assert learnt(agent) == learnt(source)


@pytest.mark.parametrize(
    "policy",
    [
        *(cls(discount=0.9) for cls in (b.UCB, b.BetaThompson, b.GaussianThompson)),
        b.GaussianThompson(1.0, discount=0.9),
        b.Greedy(step=0.2),
        b.TsallisINF(),
        b.Exp3(),
        b.LinUCB(),
    ],
    ids=repr,
)
def test_a_click_in_place_of_a_default_gives_the_state_of_a_replay(clock, policy):
    """G10."""
    late, prompt = (b.Agent(policy, 2, seed=0, wait=5) for _ in range(2))
    clicks = [turn % 4 == 1 or turn == 22 for turn in range(30)]
    for turn, click in enumerate(clicks):
        pull(late, turn % 3 % 2, context=context_for(policy, turn))
        pull(prompt, turn % 3 % 2, click, context_for(policy, turn))
        clock.seconds += 6
    assert late.reward_many({turn + 1: 1 for turn in np.flatnonzero(clicks)[::-1]}).learnt == 9
    for name, values in learnt(prompt).items():
        expected = np.array(values, float)
        assert_allclose(np.array(learnt(late)[name], float), expected, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("at", [[0], [3], [3, 7], [40], [500], range(300, 310)], ids=str)
@pytest.mark.parametrize("policy", [b.LinUCB(), b.LinThompson()], ids=repr)
def test_a_stray_feature_value_does_no_lasting_harm(policy, at):
    """G11."""
    rng, agent, regret = np.random.default_rng(0), b.Agent(policy, 2, seed=0), 0.0
    for turn, (x, z) in enumerate(rng.normal(size=(3000, 2))):
        decision = agent.choose({"x": 99999 if turn in at else x, "z": z})
        mean = [x / 2, -x / 2][decision.arm]
        agent.reward(decision.id, rng.normal(mean, 0.3))
        regret += abs(x / 2) - mean
    assert regret < 25


def test_a_stray_first_value_of_a_key_that_is_often_missing():
    rng, agent, right = np.random.default_rng(0), b.Agent(b.LinUCB(), 2, seed=0), []
    for turn, x in enumerate(rng.normal(size=1500)):
        decision = agent.choose({"x": [x, x, None, "N/A"][turn % 4] if turn else 99999})
        agent.reward(decision.id, rng.normal(x * decision.arm, 0.3))
        right += [decision.arm == (x > 0)] * (turn % 4 < 2)
    assert np.mean(right[-300:]) > 0.95


def test_a_feature_that_truly_changes_its_scale_is_learnt_again():
    rng, agent, right = np.random.default_rng(0), b.Agent(b.LinUCB(), 2, seed=0), []
    for turn in range(1500):
        x = rng.uniform(0, 1 if turn < 300 else 1000)
        decision = agent.choose([x])
        right.append(decision.arm == (x > 500))
        agent.reward(decision.id, rng.normal((x - 500) / 500 * decision.arm, 0.3))
    assert np.mean(right[-500:]) > 0.95


def test_a_context_may_gain_a_key_or_lack_one(make, store):
    rng, agent, right = np.random.default_rng(0), make(b.LinUCB(), 2, store=store, seed=0), []
    first = agent.choose({"phone": 1})
    for turn in range(600):
        phone, born = rng.integers(2), rng.integers(1950, 2010)
        context = {"phone": phone} | ({"born": born} if turn > 150 and turn % 4 else {})
        edge = (born - 1980) / 10 if "born" in context else phone - 0.5
        decision = agent.choose(context if turn % 50 else {})
        right.append(decision.arm == (edge > 0))
        agent.reward(decision.id, rng.normal(edge * decision.arm, 0.1))
    assert np.mean(right[-200:]) > 0.85
    assert agent.reward(first.id, 0)
    assert b.assess(agent, "uniform").dr.low < 0.5


def test_a_status_states_no_chance_that_hinges_on_the_awaited():
    agent = b.Agent(b.BetaThompson(), ["new", "old"])
    for turn in range(300):
        pull(agent, "old", turn % 20 == 0)
        pull(agent, "new", 1 if turn % 100 == 0 else None)
    new = agent.status().row(0, named=True)
    assert (new["pulls"], new["awaited"], new["chance_best"]) == (3, 297, None)
    assert new["low"] < 0.01 < new["high"]
