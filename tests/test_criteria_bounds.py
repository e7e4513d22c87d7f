"""The other criteria, against every policy of small models in rationals, with no slack."""

import contextlib
from fractions import Fraction

import exact
import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from test_bounds import build

import steersman as st

INF = exact.INF
signs = some.sampled_from([1, -1])
many = settings(max_examples=400)


@some.composite
def models(draw):
    """Sparse, so that they have end components, free cycles, dead ends and several classes."""
    n, size = draw(some.integers(1, 5)), draw(some.sampled_from([1, 1, 1e-9, 1e9]))
    paid = draw(some.sampled_from([[0, 0, 1, 2.5], [0, 0, -1, -0.3], [0, 0, 1, -1, -3, 0.7]]))
    weights = some.sampled_from([1, 1, 2, 3, 0.01])
    model = {}
    for state in range(n):
        model[state] = {}
        for action in range(draw(some.integers(0 if state else 1, 3))):
            outcomes = draw(
                some.lists(some.tuples(weights, some.integers(0, n - 1)), min_size=1, max_size=3)
            )
            reward, mass = size * draw(some.sampled_from(paid)), sum(w for w, _ in outcomes)
            model[state][action] = [(w / mass, successor, reward) for w, successor in outcomes]
    return model


def some_states(data, model):
    return data.draw(some.sets(some.sampled_from(list(model)), max_size=2))


def exactly(x):
    return x if abs(x) == INF else Fraction(x)


def assert_holds(solution, model, v):
    for s in model:
        assert exactly(solution.lower[s]) <= v[s] <= exactly(solution.upper[s])
        if abs(v[s]) == INF:
            assert solution.values[s] == v[s]
        else:
            assert abs(Fraction(solution.values[s]) - v[s]) <= Fraction(solution.error_bound)


def assert_relative(solution, model, v):
    assert all(
        abs(Fraction(solution.values[s]) - v[s]) <= abs(v[s]) / 10**6
        for s in model
        if abs(v[s]) < INF
    )


def assert_optimal(solution, model, value, sign):
    """The bounds hold both the best value and the one that the returned policy earns."""
    best = exact.best(model, value, sign)
    assert_holds(solution, model, best)
    assert_holds(solution, model, value(dict(solution.policy)))
    assert all(action in solution.best_actions(s) for s, action in solution.policy.items())
    return best


def rewards(model, ends=()):
    return [o[0][2] for s in set(model) - set(ends) for o in model[s].values()] or [0]


@many
@given(models(), signs, some.data())
def test_reach(model, sign, data):
    target, avoid = some_states(data, model), some_states(data, model)
    solution = st.reach(build(model), target, avoid=avoid, minimize=sign < 0)
    v = assert_optimal(solution, model, lambda p: exact.chance(model, p, target, avoid), sign)
    assert_relative(solution, model, v)
    assert all(solution.lower[s] == solution.upper[s] for s in model if v[s] in (0, 1))


@settings(max_examples=800)
@given(models(), signs)
def test_total_reward(model, sign):
    try:
        solution = st.solve(build(model), 1, minimize=sign < 0)
    except st.InputError:
        values = [v for p in exact.policies(model) for v in exact.total(model, p).values()]
        assert None in values or breaks_even(model)
        return
    v = assert_optimal(solution, model, lambda policy: exact.total(model, policy), sign)
    if min(rewards(model)) >= 0 or max(rewards(model)) <= 0:
        assert_relative(solution, model, v)


def class_gains(model, ends=()):
    for policy in exact.policies(model):
        steps = exact.chain(model, policy, ends)
        for states in exact.closed_classes(steps):
            yield exact.gain(steps)[min(states)], max(abs(steps[s][0]) for s in states)


def breaks_even(model, ends=()):
    return any(abs(gain) < size / 10**13 for gain, size in class_gains(model, ends))


@settings(max_examples=800)
@given(models(), signs, some.data())
def test_total_reward_until_a_target(model, sign, data):
    target = some_states(data, model)
    missing = INF if min(rewards(model, target)) >= 0 else -sign * INF
    try:
        solution = st.solve(build(model), until=target, minimize=sign < 0)
    except st.InputError:
        assert breaks_even(model, target)
        return

    def value(policy):
        return exact.total(model, policy, target, missing)

    if sign * missing < 0 and (sign * solution.values == INF).any():
        # Going round a cycle that gains, ever more often before arriving, is no stationary policy.
        assert any(sign * gain > 0 for gain, _ in class_gains(model, target))
        finite = [s for s in model if sign * solution.values[s] < INF]
        assert_holds(solution, finite, exact.best(model, value, sign))
    else:
        assert_optimal(solution, model, value, sign)


@many
@given(models(), signs)
def test_average_reward(model, sign):
    solution = st.solve_average(build(model), minimize=sign < 0)
    assert_optimal(solution, model, lambda policy: exact.gain(exact.chain(model, policy)), sign)
    bias = exact.bias(exact.chain(model, dict(solution.policy)))
    assert all(abs(Fraction(solution.bias[s]) - bias[s]) <= solution.bias_error for s in model)
    assert (
        solution.bias_error
        <= 1e-5 * max(*map(abs, rewards(model)), *map(abs, bias.values())) + 1e-250
    )


@many
@given(models(), signs, some.integers(0, 6), some.sampled_from([1, 0.9, 0]), some.data())
def test_a_finite_horizon(model, sign, steps, discount, data):
    last = {s: data.draw(some.sampled_from([0, 0, 5, -0.1])) if model[s] else 0 for s in model}
    options = {"horizon": steps, "terminal_values": last, "minimize": sign < 0}
    solution = st.solve(mdp := build(model), discount, **options)
    v = exact.induct(
        model, discount, last, steps, lambda t, s, q: sign * max(sign * x for x in q.values())
    )
    earned = exact.induct(model, discount, last, steps, lambda t, s, q: q[solution.action(s, t)])
    assert_holds(solution, model, v)
    assert_holds(solution, model, earned)
    assert_holds(st.evaluate(mdp, solution.policy, discount, **options), model, earned)
    assert solution.step_values[0] == pytest.approx(solution.values, abs=solution.error_bound)


@many
@given(models(), signs, some.integers(0, 6), some.data())
def test_reach_within_a_step_limit(model, sign, steps, data):
    target = some_states(data, model)
    solution = st.reach(build(model), target, horizon=steps, minimize=sign < 0)
    free = {
        s: {a: [(p, t, 0) for p, t, _ in o] for a, o in model[s].items() if s not in target}
        for s in model
    }
    last = {s: s in target for s in model}
    v = exact.induct(free, 1, last, steps, lambda t, s, q: sign * max(sign * x for x in q.values()))
    assert_holds(solution, model, v)
    assert_holds(
        solution,
        model,
        exact.induct(free, 1, last, steps, lambda t, s, q: q[solution.action(s, t)]),
    )
    assert_relative(solution, model, v)
    assert all(solution.values[s] == v[s] for s in model if v[s] in (0, 1))


@settings(max_examples=200)
@given(models(), signs, some.data())
def test_a_policy_that_draws_lots_under_each_criterion(model, sign, data):
    mdp, target = build(model), some_states(data, model)
    mixed = {
        s: {
            0: [
                (Fraction(p) / sum(Fraction(x[0]) for x in o), t, r)
                for o in model[s].values()
                for p, t, r in o
            ]
        }
        if model[s]
        else {}
        for s in model
    }
    only, options = next(exact.policies(mixed)), {"minimize": sign < 0}
    reach = st.reach(mdp, target, policy="uniform", **options)
    assert_holds(reach, model, chances := exact.chance(mixed, only, target))
    best = exact.best(model, lambda policy: exact.chance(model, policy, target), sign)
    assert all(sign * (best[s] - chances[s]) <= reach.loss_bound for s in model)
    assert_holds(
        st.solve_average(mdp, policy="uniform", **options),
        model,
        exact.gain(exact.chain(mixed, only)),
    )
    with contextlib.suppress(st.InputError):
        assert_holds(st.evaluate(mdp, "uniform", 1, **options), model, exact.total(mixed, only))


@settings(max_examples=150)
@given(models(), signs, some.sampled_from([0.1, 0.5, 1]), some.sampled_from([0, 0.9, 0.9999]))
def test_the_best_epsilon_greedy_policy(model, sign, epsilon, discount):
    solution = st.solve(build(model), discount, epsilon=epsilon, minimize=sign < 0)

    def value(greedy):
        share = {s: Fraction(epsilon) / len(model[s]) for s in greedy}
        weights = {
            s: {a: share[s] + (1 - Fraction(epsilon)) * (a == greedy[s]) for a in model[s]}
            for s in greedy
        }
        return exact.evaluate(model, weights, discount)

    best = exact.best(model, value, sign)
    assert_holds(solution, model, best)
    weights = {s: p if isinstance(p, dict) else {p: 1} for s, p in solution.policy.items()}
    earned = exact.evaluate(model, weights, discount)
    assert all(abs(best[s] - earned[s]) <= solution.loss_bound for s in model)


@settings(max_examples=100)
@given(models(), signs, some.sampled_from([1e-6, 0.3, 50]), some.sampled_from([None, 1, 4]))
def test_the_entropy_regularised_equation_to_sixty_digits(model, sign, temperature, steps):
    options = {"temperature": temperature, "horizon": steps, "minimize": sign < 0, "rtol": 1e-11}
    try:
        solution = st.solve(mdp := build(model), 0.5, **options)
    except st.NotConverged as error:  # values that nearly cancel; the bounds must hold even so
        solution = error.solution
    with mpmath.workdps(60):
        v, heat = dict.fromkeys(model, mpmath.mpf(0)), sign * mpmath.mpf(temperature)

        def q(outcomes):
            return mpmath.fsum(p * (r + v[t] / 2) for p, t, r in outcomes) / mpmath.fsum(
                o[0] for o in outcomes
            )

        for _ in range(steps or 120):
            totals = {
                s: mpmath.fsum(mpmath.exp(q(o) / heat) for o in model[s].values()) for s in model
            }
            v = {s: heat * mpmath.log(totals[s]) if model[s] else v[s] for s in model}
        assert all(solution.lower[s] <= v[s] <= solution.upper[s] for s in model)
    with contextlib.suppress(st.NotConverged):
        earned = st.evaluate(mdp, solution.policy, 0.5, **options)
        assert (
            abs(earned.values - solution.values).max() <= solution.loss_bound + earned.error_bound
        )


@many
@given(models())
def test_the_long_run_of_a_chain(model):
    policy = next(exact.policies(model))
    chain, steps = st.chain(build(model), policy), exact.chain(model, policy)
    closed = exact.closed_classes(steps) | {frozenset([s]) for s in model if not model[s]}
    assert {frozenset(c.states) for c in chain.classes if c.closed} == closed
    assert sorted(s for c in chain.classes for s in c.states) == list(model)
    ends = {s: 0 for states in closed for s in states}
    length = exact.absorb(steps, lambda s: 1, ends)
    for s in model:
        share = exact.gain(steps, lambda t, s=s: int(t == s))[s] if model[s] else 1
        visits = exact.absorb(
            steps, lambda t, s=s: int(t == s), ends | ({s: 1} if s in ends else {})
        )
        visits = INF if s in ends and model[s] else sum(visits[t] for t in model) / len(model)
        for proven, true in (
            (chain.stationary, share),
            (chain.steps, length[s]),
            (chain.visits, visits),
        ):
            assert (
                proven.values[s] == true
                or abs(Fraction(proven.values[s]) - true) <= proven.error_bound
            )
    assert np.isfinite(chain.steps.values).all()
