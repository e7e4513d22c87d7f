"""Floors, the status at all looks, verdicts and plans. Their coverage is in `tests/intervals`."""

import json
import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

import steersman as st
from steersman import bandits as b
from steersman.bandits.live.tallies import FIRST_WIDTH, PERIODS

TOTALS = "variant,visitors,conversions\nold,20000,800\nnew,20000,1000\n"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def serve(agent, visitors, pay, **options):
    decisions = []
    for _ in range(visitors):
        decisions.append(decision := agent.choose(**options))
        if (reward := pay(decision.arm)) is not None:
            agent.reward(decision.id, reward)
    return decisions


def test_h1_an_arm_that_has_not_paid_is_not_worth_0_to_0():
    agent = b.Agent(b.EpsilonGreedy(1), ["a", "b"], seed=0)
    serve(agent, 200, lambda arm: 20.0 * (arm == "a"))
    assert agent.status().select("low", "high").row(1) == (-math.inf, math.inf)
    assert "reward_range=" in str(agent._status())
    agent.configure(reward_range=(0, 200))
    low, high = agent.status().select("low", "high").row(1)
    assert low == 0 < 200 * 0.03 < high < 200 * 0.15  # 3% is unseen in 100 one time in 20
    with pytest.raises(st.InputError, match="outside reward_range"):
        agent.reward(agent.choose().id, 201)
    with pytest.raises(st.InputError, match="has had is 20"):
        agent.configure(reward_range=(0, 10))


def test_h2_a_posterior_of_95_percent_names_no_winner(tmp_path):
    agent = b.Agent(b.BetaThompson(), ["a", "b"])
    agent.warm_up({"arm": list("aabb"), "reward": [1, 0, 1, 0], "count": [100, 2900, 135, 2865]})
    assert agent.status()["chance_best"][1] > 0.98
    assert agent.verdict().winner is None
    agent.report(path := tmp_path / "status.html")
    assert 'class="answer">Go on testing' in path.read_text()


def test_a_discounted_status_is_of_the_recent_rewards(rng):
    agent = b.Agent(b.BetaThompson(discount=0.99, reward_range=(-1, 3)), ["a"])
    rewards = np.where(rng.random(2000) < np.repeat([0.9, 0.1], 1000), 3.0, -1.0)
    for reward in rewards:
        agent.reward(agent.choose().id, reward)
    mean, low, high = agent.status().select("mean", "low", "high").row(0)
    assert mean == pytest.approx(np.average(rewards, weights=0.99 ** np.arange(2000)[::-1]))
    assert low < -0.6 < high < 0.5


@pytest.mark.parametrize("policy", [b.BetaThompson(), b.UCB(), b.Exp3()], ids=repr)
def test_a_floor_keeps_a_share_with_true_probabilities(policy, rng):
    agent = b.Agent(policy, list("abc"), floor=0.1, seed=0)
    made = serve(agent, 3000, lambda arm: rng.random() < (0.9 if arm == "a" else 0.1))
    chances, arms = np.array([d.probability for d in made]), np.array([d.arm for d in made])
    assert 0.1 - 1e-9 < chances.min() < chances.max() < 0.8 + 1e-9
    for arm in "abc":  # 1/p has the mean 1 only if p is true
        weights = (arms == arm) / chances
        assert weights.mean() == pytest.approx(1, abs=3.5 * stats.sem(weights))
    assert max(agent.choose(among=["a", "b"]).probability for _ in range(5)) > 0.85


def test_a_floor_must_fit_the_arms_and_is_stored(make, tmp_path):
    with pytest.raises(st.InputError, match="at most 1/3"):
        b.Agent(b.UCB(), 3, floor=0.4)
    options = {"floor": 0.5, "reward_range": (0, math.inf), "store": tmp_path / "shop.db"}
    agent = make(b.UCB(), 2, **options)
    with pytest.raises(st.InputError, match="at most 1/3"):
        agent.add_arm(2)
    assert make(b.UCB(), 2, **options).choose().probability == 0.5
    assert b.Agent.from_json(agent.to_json()).choose().probability == 0.5
    with pytest.raises(st.InputError, match=r"floor=0\.5, not 0\.2"):
        make(b.UCB(), 2, **options | {"floor": 0.2})


def test_the_lift_is_mantel_and_haenszels_over_the_periods(rng):
    agent = b.Agent(b.BetaThompson(), ["a", "b"], floor=0.1, seed=0)
    serve(agent, PERIODS * FIRST_WIDTH + 700, lambda arm: rng.random() < 0.3 + 0.05 * (arm == "b"))
    log = agent.log().with_columns(period=(pl.col("id") - 1) // (2 * FIRST_WIDTH))
    cells = log.group_by("period", "arm").agg(pl.len(), pl.mean("reward")).sort("period", "arm")
    n, means = (cells[name].to_numpy().reshape(-1, 2) for name in ("len", "reward"))
    found = agent.verdict()
    expected = np.average(np.diff(means)[:, 0], weights=n.prod(1) / n.sum(1))
    assert found.lifts["b"].value == pytest.approx(expected)
    assert agent.verdict("b").lifts["a"] == pytest.approx(-np.array(found.lifts["b"])[[0, 2, 1]])
    assert b.Agent.from_json(agent.to_json()).verdict().lifts == found.lifts


def test_an_arm_that_comes_in_better_times_does_not_win(rng):
    agent = b.Agent(b.EpsilonGreedy(1), ["old"], seed=0)
    serve(agent, 3000, lambda _: rng.random() < 0.1)
    agent.add_arm("new")
    serve(agent, 3000, lambda _: rng.random() < 0.4)
    status = agent.status()
    assert status["high"][0] < status["low"][1]
    assert agent.verdict().winner is b.verdict(agent.log().drop("time")).doubt is None
    days = agent.log().select("arm", "reward", day=(pl.col("id") - 1) // 500)
    assert (b.verdict(days).winner, b.verdict(days, date=None).winner) == (None, "new")


def test_awaited_rewards_neither_make_a_winner_nor_block_one(rng, clock):
    agent = b.Agent(b.EpsilonGreedy(1), ["a", "b"], seed=0, default=None)
    serve(agent, 2000, lambda arm: None if (won := rng.random() < 0.3) and arm == "a" else won)
    assert agent.verdict().winner is None
    agent = b.Agent(b.EpsilonGreedy(1), ["a", "b"], seed=0)
    serve(agent, 2000, lambda arm: rng.random() < 0.1 + 0.2 * (arm == "b"))
    serve(agent, 2000, lambda _: None)
    assert agent.verdict().winner == "b"


def test_defaults_are_final_once_late_rewards_have_had_their_time(rng, clock, make, tmp_path):
    agent = make(b.BetaThompson(), ["a"], store=tmp_path / "shop.db", wait=1)
    made = serve(agent, 100, lambda _: None)
    clock.seconds += 1000
    agent.reward_many({decision.id: 1 for decision in made[:10]})
    other = make(store=tmp_path / "shop.db")
    assert other.status().select("mean", "high").row(0) == (0.1, 1)
    clock.seconds += 1001
    assert other.status()["high"][0] < 0.3


def test_an_arm_whose_rewards_have_not_begun_to_come_does_not_lose(rng, clock):
    agent = b.Agent(b.EpsilonGreedy(1), ["quick", "slow"], seed=0)
    serve(agent, 1000, lambda arm: 1 if arm == "quick" and rng.random() < 0.2 else None)
    clock.seconds += 3600
    assert (agent.verdict().winner, agent.status()["high"][1]) == (None, 1)
    clock.seconds += 2 * 86_400
    assert agent.verdict().winner == "quick"


def test_a_warm_up_whose_split_varied_is_left_out():
    """Both arms earn 10% on the first day, and 30% on the second."""
    old = {"date": [1] * 4 + [2] * 4, "arm": list("aabb") * 2, "reward": [1, 0] * 4}
    old["count"] = [180, 1620, 20, 180, 60, 140, 540, 1260]
    for log, winner in (old, None), ({**old, "date": 1}, "b"):
        agent = b.Agent(b.BetaThompson(), ["a", "b"])
        agent.warm_up(log)
        assert b.Agent.from_json(agent.to_json()).verdict().winner == winner


def test_a_dear_sale_of_one_arm_could_be_the_others():
    def winner(dear):
        table = {"arm": list("aaabb"), "revenue": [0, 10, dear, 0, 10]}
        return b.verdict(table | {"count": [8100, 891, 9, 950, 50]}, once=True).winner

    assert (winner(11), winner(2000)) == ("a", None)


def test_a_contextual_policy_is_judged_by_weights(rng):
    """Arm a earns 0.4 over all visitors, and b 0.5; but a gets the good ones."""
    agent, rates = b.Agent(b.LinUCB(), ["a", "b"], floor=0.2, seed=0), [(0.0, 0.8), (0.4, 0.6)]
    for kind in rng.integers(2, size=6000).tolist():
        decision = agent.choose([kind])
        agent.reward(decision.id, rng.random() < rates[decision.arm == "b"][kind])
    assert agent.status()["mean"][0] > agent.status()["mean"][1]
    plain = agent.log().select("arm", "reward", "probability")
    for found in agent.verdict(), b.verdict(agent.log()), b.verdict(plain):
        assert (found.winner, found.lifts["b"].low < 0.1 < found.lifts["b"].high) == ("b", True)
    assert b.verdict(plain, probability=None).winner == "a"


def test_winners_rivals_and_retired_arms():
    def agent_with(*clicks):
        agent, counts = b.Agent(b.BetaThompson(), 3), [n for x in clicks for n in (x, 3000 - x)]
        agent.warm_up({"arm": np.repeat(range(3), 2), "reward": [1, 0] * 3, "count": counts})
        return agent

    found = (agent := agent_with(300, 500, 510)).verdict()
    assert (found.control, found.winner, found.rivals) == (0, 2, [1])
    assert "Switch to 2" in str(found)
    agent.retire_arm(2)
    assert (agent.verdict().winner, agent.verdict().rivals) == (1, [])
    serve(agent, 100, lambda _: 0)
    assert b.verdict(agent.log())._experiment.active.tolist() == [True, True, False]
    assert agent_with(500, 300, 310).verdict().winner == 0
    assert agent_with(500, 300, 490).verdict().winner is None
    with pytest.raises(st.InputError, match="no arm 'x'"):
        agent.verdict("x")


def test_one_look_at_a_table_agrees_with_the_textbook(write):
    found = b.verdict(write(TOTALS, "checkout.csv"), once=True)
    half = 1.96 * math.sqrt((0.04 * 0.96 + 0.05 * 0.95) / 20_000)
    assert found.lifts["new"] == pytest.approx((0.01, 0.01 - half, 0.01 + half), abs=1e-4)
    ratio = stats.contingency.relative_risk(1000, 20_000, 800, 20_000).confidence_interval()
    assert found.relative_lifts["new"] == pytest.approx(
        (0.25, ratio.low - 1, ratio.high - 1), abs=4e-3
    )


@pytest.mark.parametrize(
    "text",
    [
        "Group;Users;Converted\nnew;20000;1000\nold;20000;800\nTotal;40000;1800\n",
        'arm,visitors,orders\nold,"20,000",800\nnew,"20,000","1,000"\n',
        "arm;visitors;orders\nold;20.000;800\nnew;20.000;1.000\n",
        "arm,clicks,count\nold,0,19200\nold,1,800\nnew,0,19000\nnew,1,1000\n",
        "variant,converted,visitors\nold,no,19200\nold,yes,800\nnew,no,19000\nnew,yes,1000\n",
        "Event date,Variant,Unique visitors,Clicks\n01/02,old,10000,300\n,new,10000,450\n"
        "02/02,old,10000,500\n,new,10000,550\n",
        "id,variant,visits,converted\n"
        + "".join(
            f"{i},{'old' if i % 2 else 'new'},{2 + i % 7},{int(i < (1600 if i % 2 else 2000))}\n"
            for i in range(40_000)
        ),
    ],
    ids=["totals", "commas", "points", "counts", "visitors as counts", "by day", "by visitor"],
)
def test_tables_as_analysts_keep_them(write, text):
    expected = b.verdict(write(TOTALS, "totals.csv")).lifts["new"]
    assert b.verdict(write(text)).lifts["new"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("arm,visitors,revenue\na,100,540.5\nb,100,700\n", "do not show how it varies"),
        ("arm,visitors,clicks\na,100,5\nb,100,700\n", "line 3: the total of clicks is 700"),
        ("arm,visitors,conversion\na,100,0.05\nb,100,0.07\n", "line 2: .* whole number"),
        (
            "arm,device,count,revenue\na,pc,90,0\na,tv,900,540\nb,pc,90,0\nb,tv,900,700\n",
            "how it varies",
        ),
        ("arm,headcount,clicks\na,100,5\nb,200,10\n", "seems to hold totals"),
        (
            "day,arm,users,orders\n" + "".join(f"{d},{a},{d}00,{d}\n" for d in "123" for a in "ab"),
            "running total",
        ),
        ("arm,reward\na,1\na,0\n", "two arms or more"),
        ("arm,reward\ncontrol,1\ntreatment,0\nControl,0\ncontrol,0\n", "line 4: .* typo"),
        ("arm,reward\na,1\nb,\n", "line 3: the reward is missing"),
    ],
)
def test_a_table_that_cannot_be_judged_says_why(write, text, cause):
    with pytest.raises(st.InputError, match=cause):
        b.verdict(write(text))


@pytest.mark.parametrize(
    "days",
    [[46391.5, 46392.25], [1799064000, 1799128800], ["2027-01-04 12:00", "2027-01-05 06:00"]],
)
def test_the_dates_of_a_table(days):
    found = b.verdict({"timestamp": days, "arm": ["a", "b"], "reward": [0, 1]})
    assert "2027-01-04 to 2027-01-05" in str(found)


def test_visitors_who_come_again_are_not_independent():
    table = {"client_id": [1, 2] * 500, "arm": ["a", "b"] * 500, "reward": [0, 1] * 500}
    assert (b.verdict(table).winner, "998 rows repeat" in b.verdict(table).doubt) == (None, True)


def test_the_commands_and_the_report(command, write, tmp_path):
    table = write(TOTALS.replace("new", "<b>new$x$"), "checkout.csv")
    run = command("live", "verdict", table, "--report", path := tmp_path / "page.html")
    assert "Switch to <b>new$x$." in run.out
    page = path.read_text()
    assert "<h1>checkout</h1>" in page
    assert "&lt;b&gt;new$x$ converts 25% more than old" in page
    command("live", "create", store := tmp_path / "shop.db", "a", "b", "--floor", "0.5")
    assert json.loads(command("live", "choose", store).out)["probability"] == 0.5
    found = json.loads(command("live", "verdict", store, "--control", "b", "--json").out)
    assert (found["winner"], found["control"], found["arms"][0]["lift"]) == (None, "b", None)
    assert "is for a table" in command("live", "verdict", store, "--once").err
    planned = json.loads(command("live", "plan", "0.04", "--relative-lift", "0.25", "--json").out)
    assert planned["visitors"] == b.plan(0.04, 0.01).visitors


@pytest.mark.parametrize(("options", "variance"), [({}, 0.0859 / 2), ({"deviation": 0.02}, 4e-4)])
def test_a_plan_for_one_look_is_near_the_textbooks(options, variance):
    lift = 0.01 if not options else 0.001
    textbook = 4 * (1.96 + 0.8416) ** 2 * variance / lift**2
    assert textbook < b.plan(0.04, lift, **options).visitors_once < 1.1 * textbook


@pytest.mark.parametrize("once", [False, True])
def test_a_plan_has_its_power(rng, once):
    planned = b.plan(0.1, -0.02, power=0.7)
    size, wins = (planned.visitors_once if once else planned.visitors) // 2, 0
    for clicks in rng.binomial(size, [0.1, 0.08], (200, 2)):
        wins += (
            b.verdict({"arm": [0, 1], "visitors": size, "clicks": clicks}, once=once).winner == 0
        )
    assert wins / 200 == pytest.approx(0.7, abs=3 * math.sqrt(0.21 / 200))


@pytest.mark.parametrize(
    ("args", "cause"),
    [((0.04,), "either lift="), ((4, 1), "deviation="), ((0.5, 1e-9), "needs over")],
)
def test_a_plan_that_cannot_be_made(args, cause):
    with pytest.raises(st.InputError, match=cause):
        b.plan(*args)
