"""`search` at discount 1, where cycles pay nothing."""

from fractions import Fraction
from functools import partial

import exact
import gymnasium as gym
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as some
from test_criteria_bounds import models

import steersman as st

STEPS = {"wait": 0, "left": -1, "right": 1}


def corridor(length, paid=1.0, cost=0.0):
    def outcomes(cell, action):
        after = max(cell + STEPS[action], 0)
        return [(1, after, paid * (after == length) - cost)]

    actions = lambda cell: STEPS if cell < length else []  # noqa: E731
    return {"actions": actions, "outcomes": outcomes, "discount": 1, "seconds": 10}


@pytest.mark.parametrize("length", [1, 2, 40, 3000])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_bounds_close_over_free_cycles(length, sign):
    found = st.search(length // 2, **corridor(length, sign), lower=-2, upper=2, minimize=sign < 0)
    assert (found.lower <= sign <= found.upper, found.action) == (True, "right")
    assert found.upper - found.lower <= 1e-3


def test_staying_for_ever_is_best_where_every_way_out_costs():
    found = st.search(0, **corridor(1), lower=-2, upper=2, minimize=True)
    assert (found.value, found.action) == (pytest.approx(0, abs=1e-3), "wait")


@pytest.mark.parametrize("lower", [1, lambda cell: float(cell == 20)])
def test_the_action_gets_on_though_the_given_bounds_are_already_closed(lower):
    assert st.search(20, **corridor(40), lower=lower, upper=1).action == "right"


@pytest.mark.parametrize(
    "change",
    [corridor(40, cost=1e-9), {"discount": 1 - 1e-7}, {"lower": -1e12, "upper": 1e12}],
)
def test_cycles_that_are_nearly_free_and_bounds_that_are_far_apart(change):
    found = st.search(20, **corridor(40) | {"lower": -1, "upper": 2} | change)
    assert (found.value, found.action) == (pytest.approx(1, abs=1e-3), "right")


@pytest.mark.parametrize("slip", [0, 0.2])
def test_a_near_goal_is_found_among_1e21_free_states(slip):
    cube = st.examples.lattice(slip=slip)

    def outcomes(cell, action):
        return [(p, after, not any(after)) for p, after, _ in cube["outcomes"](cell, action)]

    found = st.search(**cube | {"outcomes": outcomes, "lower": 0, "upper": 1})
    assert (found.lower > 0.999, found.action[1], found.states < 10_000) == (True, "-", True)


@pytest.mark.parametrize("slippery", [False, True])
def test_searching_again_in_every_state_earns_the_value(slippery):
    lake = gym.make("FrozenLake-v1", is_slippery=slippery).unwrapped
    functions = (
        lambda s: [] if lake.desc.flat[s] in b"GH" else range(4),
        lambda s, a: [outcome[:3] for outcome in lake.P[s][a]],
    )
    mdp = st.MDP.from_function(0, *functions)
    earned = st.evaluate(mdp, lambda s: st.search(s, *functions, 1, 0, 1).action, 1)
    assert earned.start_value == pytest.approx(14 / 17 if slippery else 1)


@settings(max_examples=50)
@given(models(), some.sampled_from([1, -1]), some.sampled_from([0.0, 0.5, 100.0]))
def test_against_every_policy_of_small_models(model, sign, slack):
    totals = partial(exact.total, model)
    assume(all(None not in totals(policy).values() for policy in exact.policies(model)))
    v = exact.best(model, totals, sign)
    assume(all(abs(value) < exact.INF for value in v.values()))
    scale = max([abs(r) for moves in model.values() for (*_, r), *_ in moves.values()]) or 1
    given = {
        "lower": lambda s: np.nextafter(float(v[s]) - slack * scale, -np.inf),
        "upper": lambda s: np.nextafter(float(v[s]) + slack * scale, np.inf),
    }
    options = {"tol": 1e-6 * scale, "minimize": sign < 0, "seconds": 5}
    found = {
        s: st.search(s, model.get, lambda s, a: model[s][a], 1, **given, **options)
        for s in model
        if model[s]
    }
    earned = totals({s: each.action for s, each in found.items()})
    for s, (lower, upper, *_) in found.items():
        assert Fraction(lower) <= v[s] <= Fraction(upper)
        assert abs(earned[s] - v[s]) <= 1e-4 * scale
