"""Cases H9 to H12: what a model from a log says of its own error."""

import json
import math
import pickle

import numpy as np
import pytest
from rows_estimation import frozen_lake, lake, logged, noisy_mdp, one_step, resampled, ruin
from scipy import stats

import steersman as st


def bets(rewards, **options):
    log = {"state": "bet", "next_state": "end", "reward": rewards}
    return st.estimate(log, terminal="end", **options)


def ends(solution):
    return solution.sampling_interval.low, solution.sampling_interval.high


def test_h9_frozen_lake_with_no_success_in_the_log():
    seed = 5
    log = st.rollout(frozen_lake(), "uniform", 1000, 1000, seed=seed)
    assert (log["reward"].sum(), lake(seed).covered) == (0, True)


def test_h9_a_risk_of_ruin():
    assert all(ruin(500, seed).covered for seed in range(10))
    assert ends(st.solve(bets([1] * 500), 1)) == (-math.inf, math.inf)
    assert ends(st.solve(bets([1] * 499 + [-1000]), 1)) == (-math.inf, pytest.approx(1))


@pytest.mark.parametrize("ruins", [0, 1, 30])
def test_h9_with_a_range_of_rewards_the_loss_is_bounded_as_by_clopper_and_pearson(ruins):
    model = bets([1] * (5000 - ruins) + [-1000] * ruins, reward_range=(-1000, 1))
    risk = (1 - ends(st.solve(model, 1))[0]) / 1001
    assert risk == pytest.approx(stats.beta(ruins + 1, 5000 - ruins).isf(0.025), rel=0.01)


def test_h9_the_logged_policy_has_the_error_of_the_mean_return():
    assert [logged(seed).width for seed in range(3)] == pytest.approx([1.05] * 3, abs=0.06)


def test_the_length_of_an_episode_is_bounded_as_the_inverse_of_a_rate():
    table = {"s": "on", "to": ["on", "off"], "r": 1, "count": [24_975, 25]}
    exact = 1 / stats.beta(25, 24_976).ppf(0.025)
    assert exact < ends(st.solve(st.MRP.from_table(table), 1))[1] < 1.2 * exact


def test_a_target_that_the_policy_never_reached_may_still_be_reached():
    table = {"s": "s", "a": ["safe", "bold"], "to": ["home", "lost"], "count": 100}
    found = st.reach(st.MDP.from_table(table), "lost", policy={"s": "safe"})
    assert ends(found) == pytest.approx((0, 1 - 0.025 ** (1 / 100)), rel=0.05)


@pytest.mark.parametrize("minimize", [False, True])
def test_h10_the_allowance_is_the_mean_of_the_best_of_20_noises(minimize):
    actions, found = np.repeat(np.arange(20), 100), []
    for seed in range(20):
        model = one_step(actions, np.random.default_rng(seed).normal(size=2000))
        solution = st.solve(model, 1, minimize=minimize)
        found.append(solution.sampling_error.optimism)
        below, above = abs(np.subtract(ends(solution), solution.start_value))
        assert (above > below) == minimize
    assert np.mean(found) == pytest.approx(1.8675 / 10, rel=0.15)


def test_h10_luck_that_comes_a_step_after_the_choice():
    door, paid = np.arange(1, 21), np.random.default_rng(0).normal(size=2000)
    table = {
        "s": [0] * 20 + [*np.repeat(door, 100)],
        "a": [*door] + [1] * 2000,
        "to": [*door] + [21] * 2000,
        "r": [0.0] * 20 + [*paid],
        "count": [100] * 20 + [1] * 2000,
    }
    assert st.solve(st.MDP.from_table(table, start=0), 1).sampling_error.optimism > 0.1


def test_a_good_policy_that_was_fixed_in_advance_gets_no_allowance():
    best = st.solve(noisy_mdp(), 0.9).policy
    models = [resampled(noisy_mdp(), 100, seed) for seed in range(5)]
    assert (
        np.median([st.evaluate(model, best, 0.9).sampling_error.optimism for model in models]) == 0
    )
    assert st.solve(models[0], 0.9).sampling_error.optimism > 0.5


@pytest.mark.parametrize("name", ["model.npz", "model.csv", "pickle"])
def test_h10_the_interval_is_the_same_after_saving(tmp_path, name):
    log = st.rollout(st.examples.random(150), "uniform", 60, 10)
    model = st.estimate(log)
    assert (model.cut_counts.sum() > 0, model.start_count) == (True, 60)
    if name == "pickle":
        again = pickle.loads(pickle.dumps(model))
    else:
        model.save(tmp_path / name)
        again = st.load(tmp_path / name)
    solved, careful = st.solve(model, 0.9), st.cautious_policy(model, 0.9, min_count=2)
    for solution in solved, st.evaluate(model, careful, 0.9):
        found = st.evaluate(again, solution.policy.to_frame(), 0.9).sampling_error
        assert found.optimism > 0
        assert found.interval == pytest.approx(solution.sampling_interval, rel=1e-3)


@pytest.mark.parametrize("stuck", [["stuck"] * 400, [f"{7919 * i:x}" for i in range(1000, 1400)]])
def test_h11_the_rewards_of_cut_steps_count(stuck):
    log = {"state": "bet", "next_state": ["won"] * 600 + stuck, "reward": [1] * 600 + [-10] * 400}
    model = st.estimate(log, terminal="won", distinct=stuck)
    assert model.reward("bet") == pytest.approx(-3.4)
    low, high = ends(st.solve(model, 0.9))
    # From being stuck with the worst reward for ever, to being so with the best.
    assert -50 < low < -3.4 + 0.4 * 0.9 * -100 < -3.4 + 0.4 * 0.9 * 10 < high < 5
    assert ends(st.solve(model, 1)) == (-math.inf, math.inf)


def test_h11_with_no_next_state_at_all():
    log = {
        "state": "bet",
        "next_state": ["won"] * 600 + [None] * 401,
        "action": ["a"] * 1000 + ["b"],
    }
    model = st.estimate(
        log | {"reward": [1] * 600 + [-10] * 401, "terminated": [True] * 600 + [False] * 401}
    )
    assert (model.reward("bet", "a"), model.counts.sum()) == pytest.approx((-3.4, 1000))
    assert ends(st.solve(model, 1)) == (-math.inf, math.inf)
    assert (model.actions_in("bet"), "left out 1 row" in model.notes[-1]) == (("a",), True)


@pytest.mark.parametrize("next_state", [True, False])
def test_a_last_row_that_goes_on_counts_against_ending(next_state):
    """Half of the episodes end at each step, and all are cut off after two."""
    log = {"id": [0, 1, 2, 2, 3, 3], "state": "s", "action": "a", "reward": 1}
    log["terminated"] = [True, True, False, True, False, False]
    log |= {"next_state": [None, None, "s", None, "s", None]} if next_state else {}
    assert st.solve(st.estimate(log), 1).start_value == pytest.approx(2)


@pytest.mark.parametrize("cut", [["far"], ["far", "far", "far"]])
def test_a_cut_neither_lures_a_policy_nor_traps_it(cut):
    rng = np.random.default_rng(0)
    paths = [["a", *["b"] * rng.geometric(0.2), "end"] for _ in range(300)] + [["a", *cut]]
    rows = [(i, state) for i, path in enumerate(paths) for state in path]
    episode, state = zip(*rows, strict=True)
    action = ["stray" if i == 300 else None if s == "end" else "walk" for i, s in rows]
    reward = [0 if s == "end" else -1 for s in state]
    log = {"id": episode, "state": state, "action": action, "reward": reward}
    model = st.estimate(log, terminal="end")
    found = st.evaluate(model, st.logged_policy(model), 1)
    assert found.q_value("a", "stray") <= found.q_value("a", "walk")
    lengths = [len(path) - 1 for path in paths[:300]]
    assert found.start_value == pytest.approx(-np.mean(lengths), rel=0.01)
    assert 1 < np.ptp(ends(found)) / (2 * 1.96 * stats.sem(lengths)) < 1.3


def test_a_cycle_seen_twice_may_have_a_way_out():
    table = {"s": ["a", "a", "b"], "to": ["won", "b", "b"], "r": [1, 0, 0], "count": [50, 50, 2]}
    assert ends(st.solve(st.MRP.from_table(table), 1))[1] == pytest.approx(1)
    assert ends(st.solve(st.MRP.from_table(table | {"count": 500}, start="a"), 1))[1] < 0.6


def test_an_open_side_is_shown_with_what_would_close_it(command, write, tmp_path):
    log = write("state,next_state,reward\n" + "bet,end,1\n" * 499 + "bet,end,-1000\n")
    model, report = tmp_path / "model.npz", tmp_path / "report.html"
    estimate = "estimate", log, "--terminal", "end", "--out", model
    solve = "solve", model, "--discount", 1
    assert command(*estimate).code == 0
    for shown in command(*solve, "--report", report).out, report.read_text(encoding="utf-8"):
        assert ("from -inf to 1 at 95%" in shown, "or a reward_range" in shown) == (True, True)
    assert json.loads(command(*solve, "--json").out)["sampling_interval"][0] == "-inf"
    assert "(-inf to 1.0)" in repr(st.solve(st.load(model), 1))
    assert command(*estimate, "--reward-range", -1000, 1).code == 0
    assert "from -10 to 1 at 95%" in command(*solve).out
    with pytest.warns(UserWarning, match="does not hold the range of the rewards"):
        st.load(model).save(tmp_path / "model.csv")


@pytest.mark.parametrize(
    ("given", "message"),
    [((0, 1), "row 1: the reward 2 is outside"), (3, "least and the most"), ((0, "9"), "numbers")],
)
def test_a_bad_reward_range(given, message):
    with pytest.raises(st.InputError, match=message):
        bets([1, 2], reward_range=given)


@pytest.mark.parametrize("continuous", [False, True])
def test_h12_rewards_that_repeat_the_last(continuous):
    rng = np.random.default_rng(0)
    levels = rng.normal(size=2000) if continuous else np.arange(2000) % 2
    rewards = levels[np.cumsum(rng.random(2000) < 0.01)]
    log = {"state": "s", "next_state": "s"}
    assert st.markov_test(log | {"reward": rewards}).p_value <= 0.001
    assert st.markov_test(log | {"reward": rng.permutation(rewards)}).p_value > 0.05
