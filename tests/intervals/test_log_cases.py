"""Cases H3 to H6, and the difference of two targets. Their coverage is in `rows_logs.py`."""

import copy
import json
import math

import numpy as np
import polars as pl
import pytest
from laws import REVENUE, clicks, pareto
from rows_logs import LATE, fixed_log, late_log

from steersman import bandits as b

HALVES = [0.5, 0.5]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_h3_few_purchases_leave_a_side_open_and_a_heavy_tail_is_not_trusted(rng):
    few = b.assess(fixed_log(rng, [REVENUE[1.5]] * 2, HALVES, 1000), 0)
    assert (few.snips.low >= 0, few.snips.high, few.trustworthy) == (True, math.inf, False)
    assert "reward_range=" in str(few)
    assert "heavy" in b.assess(fixed_log(rng, [pareto(1.3)] * 2, HALVES, 3000), 0).doubt
    ample = b.assess(fixed_log(rng, [REVENUE[1]] * 2, HALVES, 40_000), 0)
    assert ample.trustworthy
    assert 0 < ample.snips.low < REVENUE[1].mean < ample.snips.high < 1


def test_h3_defaults_that_may_yet_be_replaced(rng):
    assert "under a day old" in b.assess(late_log(rng, LATE, 0.5, 0.5), 0).doubt
    assert "still be coming" in b.assess(late_log(rng, LATE, 7, 7), 0).doubt
    prompt = late_log(rng, LATE, 14, 1e-6)
    assert b.assess(prompt, 0).trustworthy
    # Where zeros are reported, the few defaults are the clicks that are yet to come.
    log = fixed_log(rng, LATE, HALVES, 20_000)
    late = (log["reward"] == 1) & (rng.random(20_000) < 0.4)
    found = b.assess(log | {"reward": log["reward"] * ~late, "defaulted": late}, 0)
    assert found.snips.value < 0.05 < 0.07 < found.snips.high < 0.09


def test_h4_a_player_fitted_on_the_open_bandit_data(data):
    log = pl.read_csv(data / "obd" / "random_men.csv.gz")
    features = [name for name in log.columns if name.startswith("user_feature")]
    x = log.select(features).to_dummies().to_numpy().astype(float)
    player = b.LinUCB(alpha=0).start(34, features=x.shape[1]).fit(x, log["item_id"], log["click"])
    table = {"arm": log["item_id"], "reward": log["click"], "probability": log["propensity_score"]}
    named = {f"x{i}": column for i, column in enumerate(x.T)}
    found = b.assess(table | named, player, context=list(named), arms=34)
    assert found.snips.low < 0.0046 < found.snips.high
    assert found.snips.value < 0.02


@pytest.mark.parametrize("features", [0, 1])
@pytest.mark.parametrize("part", ["all", "shuffled", "first", "some", "another log", "the others"])
def test_h4_no_row_that_was_learnt_is_scored(rng, features, part):
    def draw():
        log = fixed_log(rng, [clicks(0.2)] * 40, np.full(40, 1 / 40), 600)
        return pl.DataFrame(log | {"x": rng.integers(1000, size=600)})

    log, half = draw(), rng.random(600) < (0.5 if features else 0.75)
    learnt = {
        "all": log,
        "shuffled": log.sample(fraction=1, shuffle=True, seed=0),
        "first": log[:250],
        "some": log.filter(half),
        "another log": draw()[:250],
        "the others": log.filter(half),
    }[part]
    log = log.filter(~half) if part == "the others" else log
    player = (b.LinUCB(alpha=0) if features else b.Greedy()).start(40, features=features)
    player.fit(learnt.select("x") if features else None, learnt["arm"], learnt["reward"])
    found = b.assess(log, copy.copy(player), arms=40, context=["x"])
    refitted = any("scored by a fit" in note for note in found.notes)
    assert refitted == (part in ("all", "shuffled"))
    assert found.rows == len(log) - len(learnt) * (part in ("first", "some"))


@pytest.mark.parametrize("change", ["rewards", "features"])
def test_h4_the_rows_are_known_in_other_units(rng, change):
    log = fixed_log(rng, [REVENUE[1]] * 2, HALVES, 500) | {"x": rng.random(500)}
    x = log["x"].round(2) if change == "features" else log["x"]
    player = b.LinUCB().fit(
        x[:, None], log["arm"], np.log1p(log["reward"]) if change == "rewards" else log["reward"]
    )
    found = b.assess(log, player, context=["x"])
    assert (found.rows, "scored by a fit" in found.notes[-1]) == (500, True)


def test_an_arm_that_some_visitors_could_not_get(rng):
    barred = rng.random(3000) < 0.06
    arm = np.where(barred, rng.integers(2, size=3000), rng.integers(3, size=3000))
    log = {"arm": arm, "reward": barred, "probability": np.where(barred, 1 / 2, 1 / 3)}
    assert b.assess(log, 2).snips.high > 0.06


def test_h5_chance_imbalance_is_not_missing_overlap():
    counts = [250, 49_400, 270, 50_080]
    log = {"arm": list("aabb"), "reward": [1, 0, 1, 0], "count": counts, "probability": 0.5}
    for estimate in b.assess(log, "a").estimates.values():
        assert estimate[1:] == pytest.approx((0.0044, 0.0057), abs=6e-5)


def test_h6_replay_is_of_the_mean_over_runs(rng):
    rates = [0.4, 0.6]
    found = b.replay(fixed_log(rng, list(map(clicks, rates)), HALVES, 9000), b.Greedy())
    truth = b.simulate(b.Greedy(), b.Bernoulli(rates), found.accepted, runs=300).mean_reward.value
    assert found.reward.value == pytest.approx(truth, abs=0.04)  # 3 errors, for 64 runs
    assert min(abs(truth - rate) for rate in rates) > 0.05  # so no one run would do
    assert found.reward.low < truth < found.reward.high


def test_the_noise_that_two_targets_share_cancels(rng, command, tmp_path):
    log = fixed_log(rng, [clicks(0.1), clicks(0.2)], HALVES, 20_000)
    one, other = b.assess(log, {0: 0.8, 1: 0.2}), b.assess(log, {0: 0.9, 1: 0.1})
    gain = one.against(other)
    assert gain.value == pytest.approx(one.snips.value - other.snips.value)
    assert 0 < gain.low < 0.01 < gain.high < gain.low + (one.snips.high - one.snips.low) / 4
    assert other.against(one) == pytest.approx((-gain.value, -gain.high, -gain.low))
    assert one.against(one) == (0, 0, 0)
    assert b.assess(log, 0, arms=3).against(2).value is None
    pl.DataFrame(log).write_csv(path := tmp_path / "log.csv")
    run = command("assess", path, "--target", "1", "--against", "0", "--json")
    assert tuple(json.loads(run.out)["difference"].values()) == b.assess(log, 1).against(0)
