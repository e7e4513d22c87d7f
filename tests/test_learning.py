"""Rollouts, prediction and control."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import exact
import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from test_bounds import build, models

import steersman as st
from steersman.learning.control import RULES


def test_a10_samples_are_the_real_rewards():
    mdp = st.MDP.from_table({"s": "s", "a": "a", "to": "t", "p": [0.5, 0.5], "r": [0, 10]})
    for source, policy in (mdp, "uniform"), (mdp.under("uniform"), None):
        log = st.rollout(source, policy, episodes=4000)
        assert set(log["reward"]) == {0, 10}
        assert log["reward"].mean() == pytest.approx(5, abs=4 * 5 / math.sqrt(4000))
        assert ("action" in log.columns) == (policy is not None)


def test_steps_follow_the_model_and_the_policy():
    mdp = st.examples.random(3, 2, 3)
    policy = {s: {0: 0.2, 1: 0.8} for s in range(3)}
    log = st.rollout(mdp, policy, episodes=2000, horizon=50, seed=1)
    assert log.columns == [
        "episode",
        "step",
        "state",
        "action",
        "reward",
        "next_state",
        "terminated",
    ]
    assert (len(log), log["terminated"].any()) == (100_000, False)
    seen = log.filter(state=0).group_by("action", "next_state").len().rows()
    expected = [
        policy[0][a] * mdp.transitions(0, a)[t] * sum(n for *_, n in seen) for a, t, _ in seen
    ]
    assert stats.chisquare([n for *_, n in seen], expected).pvalue > 1e-4
    assert log.head(500).equals(st.rollout(mdp, policy, episodes=10, horizon=50, seed=1))


def test_a_rollout_follows_a_policy_that_depends_on_the_step():
    plan = st.solve(forest := st.examples.forest(), horizon=4)
    gains = st.returns(st.rollout(forest, plan.policy, 20_000, 4), 1).filter(step=0)["return"]
    assert gains.mean() == pytest.approx(plan.start_value, abs=4 * gains.std() / math.sqrt(20_000))


def test_an_endless_rollout_is_refused():
    with pytest.raises(st.InputError, match="might never end"):
        st.rollout(st.examples.forest(), "uniform")


@pytest.mark.parametrize("discount", [0, 0.5, 1])
@pytest.mark.parametrize("horizon", [None, 1, 3, 4])
def test_returns_against_their_definition(discount, horizon):
    log = st.rollout(st.examples.student(), episodes=40, horizon=9)
    found = st.returns(log.reverse(), discount, horizon).sort("episode", "step")
    for (episode,), steps in log.group_by("episode"):
        rewards, ended = steps["reward"].to_list(), steps["terminated"][-1]
        for t, (gain, cut) in enumerate(
            found.filter(episode=episode).select("return", "cut_off").rows()
        ):
            window = rewards[t:][:horizon]
            assert gain == pytest.approx(sum(discount**k * r for k, r in enumerate(window)))
            assert cut == (not ended and len(window) != horizon)


@settings(max_examples=100)
@given(models(), some.sampled_from([0.0, 0.1, 0.7]), some.data())
def test_the_epsilon_greedy_improvement_theorem(model, epsilon, data):
    def value(policy):
        weights = {s: p if isinstance(p, dict) else {p: 1} for s, p in policy.items()}
        return exact.evaluate(model, weights, 0.9)

    mdp = build(model)
    actions = {s: data.draw(some.sampled_from(list(model[s]))) for s in model if model[s]}
    before = value(old := st.Policy.of(mdp, actions).exploring(epsilon))
    q = [float(exact.q(model, before, 0.9, *pair)) for pair in mdp.pairs]
    after = value(st.greedy_policy(mdp, q=q, epsilon=epsilon))
    # The chances are floats, and q's that agree to 14 digits count as tied.
    rounding = Fraction(1e-12) * Fraction(float(abs(np.array(q))[old.weights > 0].max()))
    assert all(after[s] >= before[s] - rounding for s in model)


@pytest.mark.parametrize("method", ["first-visit", "every-visit"])
@pytest.mark.parametrize(
    ("name", "discount", "horizon"),
    [("student", 1, None), ("mars-rover", 0.9, 150), ("grid-4x3", 0.95, 200)],
)
def test_monte_carlo_intervals_cover(method, name, discount, horizon):
    model, trials = st.examples.named(name), 300
    true, alive = st.evaluate(model, "uniform", discount).values, ~model.is_terminal
    covered = []
    for seed in range(trials):
        found = st.predict(
            model, "uniform", method, discount=discount, episodes=400, horizon=horizon, seed=seed
        )
        covered.append(((found.low <= true) & (true <= found.high))[alive].mean())
    assert 0.95 - 3 * math.sqrt(0.05 * 0.95 / trials) < np.mean(covered) < 0.995


def test_a_cut_widens_the_interval_rather_than_pass_for_an_end():
    loop = st.MRP([[1.0]], [1.0])
    short = st.predict(loop, discount=0.9, episodes=100, horizon=5)
    assert short.low[0] <= 10 <= short.high[0]
    assert st.predict(loop, discount=1, episodes=100, horizon=5).high[0] == math.inf
    assert st.predict(loop, method="td", discount=0.9, horizon=5).values[0] == pytest.approx(
        10, abs=0.01
    )


def test_td_finds_the_values():
    grid = st.examples.gridworld()
    found = st.predict(grid, "uniform", "td", discount=0.9, episodes=20_000)
    assert (
        abs(found.values - st.evaluate(grid, "uniform", 0.9).values) < 5 * found.se + 0.01
    ).all()


@pytest.mark.parametrize("method", RULES)
@pytest.mark.parametrize(
    ("name", "discount"),
    [("gridworld", 0.9), ("gym:FrozenLake-v1", 0.99), ("random", 0.9), ("random", 0.95)],
)
def test_the_defaults_close_most_of_the_gap(method, name, discount):
    mdp = st.load(name) if ":" in name else st.examples.named(name)
    learnt = st.learn(mdp, method, discount=discount, runs=4)
    best, uniform = learnt.optimum.start_value, st.evaluate(mdp, "uniform", discount).start_value
    assert learnt.loss == pytest.approx(
        best - st.evaluate(mdp, learnt.policy, discount).start_value, abs=1e-5
    )
    assert max(run.loss for run in learnt.runs) < 0.1 * (best - uniform)


@pytest.mark.parametrize("method", RULES)
def test_learners_do_not_take_a_cut_for_an_end(method):
    loop = st.MDP.from_arrays([[[1.0]]], [[1.0]])
    learnt = st.learn(loop, method, discount=0.9, horizon=2)
    assert (learnt.q[0], learnt.cut_off.min()) == (pytest.approx(10, abs=0.01), 1)


def test_on_the_cliff_sarsa_earns_more_and_q_learning_finds_the_short_path():
    cliff = st.load("gym:CliffWalking-v1")
    sarsa, q = (
        st.learn(cliff, m, discount=1, episodes=1000, epsilon=0.1, runs=20)
        for m in ("sarsa", "q-learning")
    )
    assert sarsa.curve[500:].mean() > q.curve[500:].mean() + 10
    assert max(run.loss for run in q.runs) < 1e-4
    assert min(run.loss for run in sarsa.runs) > 1.9


def test_expected_sarsa_tends_to_the_best_epsilon_greedy_values():
    grid = st.examples.gridworld()
    learnt = st.learn(grid, "expected-sarsa", discount=0.9, epsilon=0.5, step=1, episodes=2000)
    assert_allclose(learnt.q, st.solve(grid, 0.9, epsilon=0.5, tol=1e-9).q, atol=1e-6)


def test_softmax_schedules_costs_and_seeds():
    mdp = st.examples.random(10)
    options = {
        "temperature": st.ExponentialDecay(1, 0.1),
        "step": lambda t: t**-0.6,
        "episodes": 2000,
    }
    learnt = st.learn(mdp, "sarsa", discount=0.5, minimize=True, runs=3, **options)
    assert learnt.loss < 0.02
    with ThreadPoolExecutor(1) as pool:
        alone = pool.submit(st.learn, mdp, "sarsa", discount=0.5, minimize=True, **options).result()
    assert_array_equal(alone.q, learnt.q)
    assert (learnt.runs[1].q != learnt.q).any()
    assert learnt.visits.sum() == 2000 * 100


def test_blackjack():
    env = gym.make("Blackjack-v1")
    learnt = st.learn(env, "monte-carlo", discount=1, episodes=20_000)
    assert (learnt.policy[20, 10, 0], learnt.policy[11, 10, 0], learnt.loss) == (0, 1, None)
    stick = st.predict(env, lambda observation: int(observation[0] < 20), discount=1, episodes=3000)
    assert stick.value((20, 10, 0)).low > 0 > stick.value((15, 10, 0)).high


def test_an_environment_with_a_table_gives_the_loss():
    learnt = st.learn(gym.make("FrozenLake-v1", is_slippery=False), discount=0.9, episodes=1500)
    assert learnt.loss < 1e-5
    with pytest.raises(st.InputError, match="needs Discrete"):
        st.learn("gym:CartPole-v1", discount=0.9)


def test_the_search_closes_its_bounds_among_1e21_states():
    found = st.search(**st.examples.lattice(side=10**7))
    assert found.upper - found.lower <= 1e-3
    assert found.states < 10_000


@pytest.mark.parametrize("minimize", [False, True])
def test_the_search_agrees_with_solve_on_a_small_copy(minimize):
    small = st.examples.lattice(side=6) | (
        {"discount": 0.5, "lower": -2, "upper": 0} if minimize else {}
    )
    mdp = st.MDP.from_function(small["start"], small["actions"], small["outcomes"])
    true = st.solve(mdp, small["discount"], minimize=minimize, tol=1e-10)
    found = st.search(**small, tol=1e-6, minimize=minimize)
    assert found.lower <= true.q_value(small["start"], found.action) + 1e-10
    assert found.lower - 1e-10 <= true.start_value <= found.upper + 1e-10


@settings(max_examples=60)
@given(models(), some.integers(1, 6))
def test_the_searchs_bounds_hold_whenever_it_stops(model, states):
    size = 3 * max(abs(r) for actions in model.values() for o in actions.values() for *_, r in o)
    try:
        options = {"max_states": states, "seconds": 0.02}
        found = st.search(0, model.get, lambda s, a: model[s][a], 0.5, -size, size, **options)
    except st.NotConverged as error:
        found = error.solution
    v = exact.solve(model, 0.5)
    assert (
        Fraction(found.lower)
        <= exact.q(model, v, 0.5, 0, found.action)
        <= v[0]
        <= Fraction(found.upper)
    )


def test_false_bounds_are_noticed_and_from_function_points_to_the_search():
    big = st.examples.lattice()
    with pytest.raises(st.InputError, match="bounds are false"):
        st.search(**big | {"lower": -1, "upper": 0, "start": (0, 0, 1)})
    with pytest.raises(st.InputError, match="use `search`"):
        st.MDP.from_function(big["start"], big["actions"], big["outcomes"], max_states=100)


def test_the_learn_command_writes_a_policy_that_evaluate_takes(command, tmp_path):
    flags, out = ("gridworld", "--discount", 0.9), tmp_path / "q.csv"
    code, shown, err = command(
        "learn", *flags, "--epsilon", "linear-decay(1, 0.1)", "--runs", 2, "--out", out
    )
    assert (code, "Loss" in shown) == (0, True), err
    earned, best = (
        json.loads(command(*verb, *flags, "--json").out)
        for verb in (("evaluate", "--policy", out), ("solve",))
    )
    assert earned["start_value"] == pytest.approx(best["start_value"], rel=1e-5)
    assert "±" in command("learn", *flags, "--method", "first-visit", "--episodes", 200).out
    assert (
        "not known" in command("learn", "gym:Blackjack-v1", "--discount", 1, "--episodes", 50).out
    )
    assert command("learn", *flags, "--method", "td", "--epsilon", 1).code == 2
    assert pl.read_csv(out)["visits"].min() > 0
