"""What another policy would have earned."""

import numpy as np
import pandas as pd
import pytest

import steersman as st
from steersman import bandits as b


def table(arm, reward, probability):
    return {"arm": arm, "reward": reward, "probability": probability}


def test_d6_by_hand():
    report = b.assess(table(list("AAAB"), [1, 0, 1, 1], [0.8, 0.8, 0.8, 0.2]), "uniform")
    assert (report.ips.value, report.snips.value, report.effective_size) == pytest.approx(
        (0.9375, 6 / 7, 49 / 19)
    )
    assert not report.trustworthy


def test_d7_an_arm_that_was_never_played():
    report = b.assess(
        table("A", [1] * 30 + [0] * 70, 1),
        {"A": 0.5, "B": 0.5},
        arms=["A", "B"],
        reward_range=(0, 1),
    )
    assert not report.identified
    for estimate in report.ips, report.snips, report.dr:
        assert (estimate.value, 0.05 < estimate.low <= 0.15, 0.65 <= estimate.high < 0.8) == (
            None,
            True,
            True,
        )


@pytest.mark.parametrize("probability", ["0", "1.2", ""])
def test_d8_a_bad_probability_names_its_line(write, probability):
    with pytest.raises(st.InputError, match="line 3: the probability is"):
        b.assess(write(f"arm,reward,probability\na,1,0.5\nb,0,{probability}\n"), "uniform")


@pytest.mark.parametrize(
    ("campaign", "ips", "snips", "size"),
    [("men", 0.003008626, 0.003189423, 655.71), ("women", 0.007437578, 0.002373046, 2.08)],
)
def test_the_open_bandit_data(data, campaign, ips, snips, size):
    columns = {"arm": "item_id", "reward": "click", "probability": "propensity_score"}
    report = b.assess(data / "obd" / f"bts_{campaign}.csv.gz", "uniform", **columns)
    assert (report.ips.value, report.snips.value) == pytest.approx((ips, snips), abs=6e-10)
    assert report.effective_size == pytest.approx(size, abs=0.006)
    assert report.snips.low < 0.0046 < report.snips.high
    assert (report.trustworthy, "too weak" in str(report)) == (
        campaign == "men",
        campaign == "women",
    )


def fixed_log(rng, chances, means, rows):
    arm = rng.choice(len(chances), rows, p=chances)
    return table(arm, (rng.random(rows) < means[arm]).astype(float), chances[arm])


def test_with_ample_data_they_are_near_the_normal_width():
    log = fixed_log(np.random.default_rng(0), np.array([0.7, 0.3]), np.array([0.1, 0.2]), 50_000)
    report, terms = b.assess(log, "uniform"), 0.5 / log["probability"] * log["reward"]
    for estimate in report.ips, report.snips, report.dr:
        assert estimate.high - estimate.low == pytest.approx(
            2 * 1.96 * terms.std() / np.sqrt(50_000), rel=0.05
        )


def test_contexts_narrow_the_doubly_robust_estimate_and_serve_a_trained_player():
    rng = np.random.default_rng(0)
    x, arm = rng.random(3000), rng.integers(2, size=3000)
    log = table(arm, np.where(arm, x, 1 - x), 0.5) | {"x": x}
    player = b.LinUCB(alpha=0).fit(x[:200, None], arm[:200], log["reward"][:200])
    report = b.assess(log, player, context=["x"], reward_range=(0, 1))
    assert report.dr.low < 0.75 < report.dr.high
    assert report.dr.high - report.dr.low < (report.ips.high - report.ips.low) / 2
    same = b.assess(log, np.c_[x < 0.5, x >= 0.5], reward_range=(0, 1))
    assert same.ips.value == pytest.approx(report.ips.value, abs=0.01)


def test_an_agents_log_brings_its_arms_and_what_was_available():
    agent = b.Agent(b.EpsilonGreedy(1), ["a", "b", "c"], seed=0)
    for turn in range(300):
        decision = agent.choose(among=["a", "b"] if turn % 2 else None)
        if turn:
            agent.reward(decision.id, decision.arm == "c")
    report = b.assess(agent, "uniform")
    assert report.effective_size == pytest.approx(300)
    assert "1 rewards are awaited" in report.notes[-1]


def test_replay_agrees_with_simulation():
    means = np.array([0.2, 0.6])
    log = fixed_log(np.random.default_rng(0), np.array([0.8, 0.2]), means, 20_000)
    run = b.replay(log, b.EpsilonGreedy(0.2))
    assert run.accepted == pytest.approx(4000, abs=250)
    assert (
        run.reward.low
        < b.simulate(b.EpsilonGreedy(0.2), b.Bernoulli(means), 4000).mean_reward.value
        < run.reward.high
    )


def logged(policy, turns, pay, among=lambda turn: None, arms=("a", "b"), **options):
    agent = b.Agent(policy, arms, seed=0, **options)
    for turn in range(turns):
        decision = agent.choose(among=among(turn))
        agent.reward(decision.id, pay(decision.arm))
    return agent


def test_chances_go_to_the_arms_that_were_meant():
    agent = logged(b.EpsilonGreedy(1), 400, "b".__ne__, lambda turn: None if turn else ["b"])
    for target in [1, 0], pd.Series({"b": 0, "a": 1}), pd.DataFrame({"b": [0] * 400, "a": 1}):
        assert b.assess(agent, target).snips.value == 1
    with pytest.raises(st.InputError, match="their order in arms="):
        b.assess(agent.log().select("arm", "reward", "probability"), [1, 0])


@pytest.mark.parametrize(("least", "most"), [(20, 22), (-3, 5), (-9, -7)])
def test_ips_covers_when_rewards_do_not_begin_at_zero(least, most):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(500):
        log = table(rng.integers(2, size=1000), rng.uniform(least, most, 1000), 0.5)
        value, low, high = b.assess(log, 0, reward_range=(least, most)).ips
        assert low <= value <= high
        covered += low <= (least + most) / 2 <= high
    assert covered / 500 >= 0.95 - 2 * 0.01


def test_what_had_no_chance_is_known_exactly():
    agent = logged(b.EpsilonGreedy(1), 1000, "b".__ne__, lambda t: ["b"] if t >= 940 else None)
    report = b.assess(agent, "a")
    assert (report.identified, report.snips.high) == (False, 1)
    assert "6.0% of the target's choices had no chance in the log" in report.notes
    assert b.assess(table("A", [1, 0, 1], 1), "B", arms=["A", "B"]).dr == (None, 0, 1)


def test_impossible_probabilities_are_not_trusted():
    report = b.assess(table([0, 1] * 500, 1, 0.05), "uniform")
    assert "probabilities must be wrong" in report.doubt


def test_replay_says_when_the_log_cannot_answer():
    run = b.replay(logged(b.UCB(0.3), 5000, "b".__ne__), b.EpsilonGreedy(1))
    assert run.reward.value is None
    assert run.reward.low < 0.5 < run.reward.high


def test_ragged_chances_are_refused_clearly():
    log = {"arm": [0, 1], "reward": [0, 1], "probability": [0.5, 0.5]}
    with pytest.raises(st.InputError, match="the target"):
        b.assess(log, [[1, 0], [1]])
