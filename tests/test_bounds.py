"""Every promise of a solution, against exact rational arithmetic and with no slack."""

from fractions import Fraction

import exact
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import steersman as st
from steersman.planning.bellman import Bellman
from steersman.planning.checker import check
from steersman.planning.discounted import METHODS

CHOOSING = [method for method in METHODS if method != "direct"]
discounts = some.sampled_from([0.0, 0.1, 0.5, 0.9, 0.99, 0.999, 0.99999]) | some.floats(0, 0.99999)
magnitudes = some.sampled_from([10.0**power for power in range(-9, 10, 3)])


@some.composite
def chances(draw, count):
    weights = some.sampled_from([1.0, 1.0, 2.0, 3.0, 1e-7]) | some.floats(0.01, 1)
    weights = np.array([draw(weights) for _ in range(count)])
    return (weights / weights.sum() * draw(some.sampled_from([1, 1, 1, 0.999995]))).tolist()


@some.composite
def models(draw):
    """With ties, self-loops, terminals, repeated successors, and rewards of mixed sizes."""
    n, size, by_outcome = draw(some.integers(1, 5)), draw(magnitudes), draw(some.booleans())
    digits = some.sampled_from([0.0, 1.0, -1.0, 0.1, 0.3, 9.0]) | some.floats(1, 9)
    sizes = some.just(size) | magnitudes if draw(some.booleans()) else some.just(size)
    rewards = some.builds(lambda a, b, c: a * b * c, digits, sizes, some.sampled_from([1, -1]))
    model = {}
    for state in range(n):
        model[state] = {}
        for action in range(draw(some.integers(0 if state else 1, 3))):
            if action and draw(some.integers(0, 3)) == 0:
                model[state][action] = model[state][0][::-1]  # an exact tie
                continue
            reward, targets = draw(rewards), some.just(state) | some.integers(0, n - 1)
            model[state][action] = [
                (p, draw(targets), draw(rewards) if by_outcome else reward)
                for p in draw(chances(draw(some.integers(1, 4))))
            ]
    return model


def build(model):
    start = dict.fromkeys(model, 1 / len(model))
    return st.MDP.from_function(start, lambda s: model[s], lambda s, a: model[s][a])


def assert_holds(solution, v):
    bound = Fraction(solution.error_bound)
    for s, true in v.items():
        assert Fraction(solution.lower[s]) <= true <= Fraction(solution.upper[s])
        assert abs(Fraction(solution.values[s]) - true) <= bound
        assert (Fraction(solution.upper[s]) - Fraction(solution.lower[s])) / 2 <= bound
    assert abs(Fraction(solution.start_value) - sum(v.values()) / len(v)) <= bound


def assert_best_actions_include_the_best(solution, model, v, discount, sign):
    for state, actions in model.items():
        q = {action: sign * exact.q(model, v, discount, state, action) for action in actions}
        assert {a for a in q if q[a] == max(q.values())} <= set(solution.best_actions(state))


def assert_loss_is_bounded(solution, best, earned, sign):
    assert all(sign * (best[s] - earned[s]) <= Fraction(solution.loss_bound) for s in best)


@pytest.mark.parametrize("method", CHOOSING)
@settings(max_examples=150)
@given(models(), discounts, some.booleans())
def test_solve_meets_the_default_tolerance(method, model, discount, minimize):
    sign = -1 if minimize else 1
    solution = st.solve(build(model), discount, method=method, minimize=minimize)
    v = exact.solve(model, discount, sign)
    assert_holds(solution, v)
    assert_best_actions_include_the_best(solution, model, v, discount, sign)
    earned = exact.evaluate(model, {s: {a: 1} for s, a in solution.policy.items()}, discount)
    assert_loss_is_bounded(solution, v, earned, sign)
    if largest := max(map(abs, v.values())):
        assert solution.error_bound <= 1e-6 * largest
        assert solution.loss_bound <= 6.1 * solution.error_bound


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=80)
@given(models(), discounts, some.data())
def test_evaluate_holds_for_a_stochastic_policy(method, model, discount, data):
    policy = {
        state: dict(zip(actions, data.draw(chances(len(actions))), strict=True))
        for state, actions in model.items()
        if actions
    }
    solution = st.evaluate(build(model), policy, discount, method=method)
    v = exact.evaluate(model, policy, discount)
    assert_holds(solution, v)
    assert_best_actions_include_the_best(solution, model, v, discount, 1)
    assert_loss_is_bounded(solution, exact.solve(model, discount), v, 1)


@pytest.mark.parametrize("method", CHOOSING)
@settings(max_examples=60)
@given(models(), discounts, some.sampled_from([0, 1, 3, 1000]))
def test_the_bounds_of_a_failure_hold_too(method, model, discount, limit):
    """A tolerance that cannot be met drives the bounds down to where only rounding is left."""
    try:
        solution = st.solve(build(model), discount, method=method, rtol=1e-17, max_iterations=limit)
    except st.NotConverged as error:
        solution = error.solution
    v = exact.solve(model, discount)
    assert_holds(solution, v)
    assert_best_actions_include_the_best(solution, model, v, discount, 1)
    earned = exact.evaluate(model, {s: {a: 1} for s, a in solution.policy.items()}, discount)
    assert_loss_is_bounded(solution, v, earned, 1)


@settings(max_examples=200)
@given(models(), discounts, some.data())
def test_the_checker_is_sound_for_any_guess(model, discount, data):
    mdp = build(model)
    guess = np.array([data.draw(some.floats(-1e15, 1e15)) for _ in model])
    proof = check(Bellman(mdp.dynamics, discount, 1.0), mdp.rounding, guess)
    for s, true in exact.solve(model, discount).items():
        assert abs(Fraction(proof.image[s] + proof.shift) - true) <= Fraction(proof.radius)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf])
def test_a_guess_that_is_not_finite_proves_nothing(wild):
    mdp = st.examples.forest()
    with np.errstate(all="ignore"):
        proof = check(Bellman(mdp.dynamics, 0.9, 1.0), mdp.rounding, np.array([0.0, wild, 1.0]))
    assert proof.error == np.inf


def test_rewards_that_cancel_stop_at_the_rounding_floor():
    model = {0: {0: [(0.1, 0, 9.0), (0.9, 0, 2.0)], 1: [(0.1, 0, -9.0), (0.9, 0, -2.0)]}}
    solution = st.evaluate(build(model), "uniform", 0.99)
    assert_holds(solution, {0: 0})
    assert solution.error_bound < 1e-12


def test_values_of_zero_are_exact_from_any_start():
    model = {0: {0: [(1, 1, 0.0)], 1: [(1, 0, -1.0)]}, 1: {0: [(1, 0, 0.0)]}}
    solution = st.solve(build(model), 0.999, initial=[3, -4], method="value-iteration")
    assert (solution.values.tolist(), solution.error_bound) == ([0, 0], 0)
