"""Each variant's policy shows its worth."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets

import steersman as st
from steersman import bandits as b


@pytest.mark.parametrize("arms", [2, 5])
def test_an_adaptive_adversary_ruins_ucb_but_not_those_made_for_it(arms):
    T = 20_000
    study = b.compare([b.UCB(), b.Exp3(), b.TsallisINF()], b.Adaptive(arms), T, runs=30)
    ucb, exp3, tsallis = study.values()
    assert min(ucb.regret[T // 2 - 1] / (T // 2), ucb.regret[-1] / T) > 0.45
    assert exp3.final_regret.high < 2.63 * math.sqrt(T * arms * math.log(arms))
    assert tsallis.final_regret.high < 4 * math.sqrt(arms * T) + 1


def test_regret_against_a_table_is_in_hindsight():
    rewards = np.random.default_rng(0).normal(size=(50, 3))
    run = b.play(b.UCB(), b.Oblivious(rewards))
    assert run.rewards.tolist() == rewards[range(50), run.arms].tolist()
    assert_allclose(run.regret, rewards.cumsum(0).max(1) - run.rewards.cumsum(), atol=1e-12)


@pytest.mark.parametrize(
    ("plain", "forgetful", "environment"),
    [
        (b.EpsilonGreedy(), b.EpsilonGreedy(step=0.1), b.Drifting(drift=0.03)),
        (b.UCB(1), b.UCB(1, discount=0.998), b.Drifting(drift=0.03)),
        (b.GaussianThompson(), b.GaussianThompson(discount=0.998), b.Drifting(drift=0.03)),
        (b.BetaThompson(), b.BetaThompson(discount=0.99), b.Switching([0.2, 0.5, 0.8], 500)),
    ],
    ids=repr,
)
def test_forgetting_pays_when_the_arms_change(plain, forgetful, environment):
    study = b.compare({"plain": plain, "forgetful": forgetful}, environment, 10_000, runs=60)
    gain = study.extra_regret("plain", than="forgetful")
    assert gain.value > 4 * gain.se


def test_noisier_rewards_call_for_a_larger_epsilon():
    epsilons, noises = [0, 0.015, 0.08], [0, 1, 3]
    grid = {"epsilon": epsilons, "noise": noises}
    study = b.sweep(b.EpsilonGreedy(initial=5), b.Testbed(), grid, horizon=2000, runs=3000)
    best = [min(epsilons, key=lambda e: study[e, noise].regret[-1]) for noise in noises]
    assert best == epsilons


def test_gaussian_thompson_needs_no_scale_or_origin():
    plain, moved = (
        b.play(b.GaussianThompson(), b.Gaussian(np.array([0, 0.5, 1]) * scale + shift, scale))
        for scale, shift in [(1, 0), (1e-4, -300)]
    )
    assert plain.arms.tolist() == moved.arms.tolist()
    assert (plain.arms[-200:] == 2).mean() > 0.8


def test_gaussian_thompson_does_not_give_up_on_a_risky_arm():
    result = b.simulate(b.GaussianThompson(), b.Gaussian([0.5, 0.7], [0, 1]), 5000, runs=200)
    assert result.optimal[-500:].mean() > 0.97


@pytest.mark.parametrize("scales", [(1, 1), (100, 1), (1, 100)], ids=str)
@pytest.mark.parametrize(
    ("table", "floors"),
    [("digits", (0.85, 0.82)), ("wine", (0.85, 0.82)), ("breast_cancer", (0.93, 0.93))],
)
def test_linear_policies_on_their_defaults(table, floors, scales):
    rows, labels = getattr(datasets, f"load_{table}")(return_X_y=True)
    environment = b.Labelled(rows / 16 * scales[0], labels, reward=scales[1])
    for policy, floor in zip((b.LinUCB(), b.LinThompson()), floors, strict=True):
        assert b.simulate(policy, environment, runs=10).reward.mean() / scales[1] >= floor


@pytest.mark.parametrize("policy", [b.LinUCB(), b.LinThompson()], ids=repr)
def test_a_linear_policy_learns_linear_arms(policy):
    regret = b.simulate(policy, b.LinearArms(4, 2), 4000, runs=40).regret
    assert regret[-1] - regret[1999] < 0.25 * regret[1999]


def test_batch_fit_agrees_with_least_squares():
    rng = np.random.default_rng(0)
    units = np.array([1e-3, 1, 1e6])
    weights, rows = (
        rng.normal(size=(3, 4)) / units[:, None],
        (rng.normal(size=(20_000, 3)) + 50) * units,
    )
    arms = rng.integers(4, size=len(rows))
    rewards = ((rows - 50 * units) @ weights)[range(len(rows)), arms] + rng.normal(size=len(rows))
    design = np.c_[np.ones(len(rows)), rows / units]
    fits = [np.linalg.lstsq(design[arms == arm], rewards[arms == arm])[0] for arm in range(4)]
    predicted = b.LinUCB(alpha=0).fit(rows, arms, rewards).predict(rows)
    assert (predicted == (design @ np.transpose(fits)).argmax(1)).mean() > 0.998


def test_a_pass_over_a_labelled_table_sees_each_row_once():
    always_first = b.simulate(b.Greedy(initial=-1), b.Labelled(np.eye(6), list("aabbcc")), runs=50)
    assert always_first.total_reward.tolist() == [2] * 50
    assert always_first.total_regret.tolist() == [4] * 50


@pytest.mark.parametrize(
    "content",
    [
        "size,colour,kind\n1.5,red,b\n2,blue,a\n",
        "Our fruit\n\nID;Size;Colour;KIND\n7; 1,5;red;b\n\n8;2;blue;a\n",
        ",size,colour,kind\n0,3/2,red,b\n1,2,blue,a\n",
    ],
)
def test_a_labelled_table_from_a_file(write, content):
    table = b.Labelled(write(content), "kind")
    assert table.rows.tolist() == [[1.5, 1, 0], [2, 0, 1]]
    assert [table.names[arm] for arm in table.right] == ["b", "a"]


@pytest.mark.parametrize(
    "content", ["a,b\n1,0.5\n0,1\n", "Week 3\n\nDay;A;B\nMon;1;0,5\nTue;0;1\n"]
)
def test_rewards_from_a_file_or_a_frame(write, content):
    for source in (write(content), pd.DataFrame([[1, 0.5], [0, 1]])):
        assert b.Oblivious(source).rewards.tolist() == [[1, 0.5], [0, 1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,0\n0,1\n", "needs a header"),
        ("day,a,b\n1,1,0\n2,0,1\nTotal,1,1\n", "line 4: is a summary"),
        ("a,b\n1,0\n1,0\n0,l\n", "line 4: the value under 'b' 'l' is not a number"),
        ("a,b\n1,x\n", "line 2: the value under 'b' 'x' is not a number"),
        ("a,b\n1,\n", "line 2: the value under 'b' is missing"),
        ("a,b\n1,nan\n", "line 2: the value under 'b'"),
    ],
)
def test_a_bad_table_of_rewards(write, content, message):
    with pytest.raises(st.InputError, match=message):
        b.Oblivious(write(content))


def test_a_title_alone_does_not_drop_an_arm(write):
    assert b.Oblivious(write("s,t\n1,0.9\n0,0.8\n")).arms == 2
    assert b.Oblivious(write("day,night\n1,0\n0,1\n1,1\n")).arms == 2
    counted = b.Oblivious(write("Date,a\n2024-01-01,1\n2024-01-02,1\n"))
    assert (counted.arms, "'Date' to number the rows" in counted.notes[0]) == (1, True)


@pytest.mark.parametrize("kind", [b.LinUCB, b.LinThompson])
def test_a_long_log_teaches_what_its_rows_do_one_by_one(kind):
    rng = np.random.default_rng(5)
    contexts = rng.normal(size=(3000, 5)) * [1, 1e6, 1e-6, 1, 0] + [0, 1e9, 0, 0, 7]
    contexts[:, 3] = 2 * contexts[:, 0]
    arms = rng.integers(3, size=3000)  # the fourth is never pulled
    rewards = 100 + contexts[:, 0] * arms + rng.normal(size=3000)
    whole, by_rows = (kind().start(4, features=5) for _ in range(2))
    whole.fit(contexts, arms, rewards)
    for rows in np.split(np.arange(3000), 100):
        by_rows.fit(contexts[rows], arms[rows], rewards[rows])
    assert (
        whole.predict(contexts, [0, 1, 2]).tolist() == by_rows.predict(contexts, [0, 1, 2]).tolist()
    )
    for context in contexts[:20]:
        assert whole.probabilities(context) == pytest.approx(
            by_rows.probabilities(context), abs=1e-6
        )
