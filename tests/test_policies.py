"""Policies in all their forms, and the one-step operations."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import steersman as st

RNG = np.random.default_rng(1)
P, R = RNG.dirichlet(np.ones(4), (4, 2)), RNG.normal(size=(4, 2))
MDP = st.MDP.from_arrays(P, R, states="abcd", actions="xy")
V, CHANCES = RNG.normal(size=4), RNG.dirichlet(np.ones(2), 4)
SURE = {"a": "x", "b": "y", "c": "y", "d": "x"}


def linear_solve(chances):
    chain = np.einsum("sa,sat->st", chances, P)
    return np.linalg.solve(np.eye(4) - 0.9 * chain, (chances * R).sum(1))


@pytest.mark.parametrize(
    "policy",
    [
        SURE,
        SURE.get,
        list("xyyx"),
        np.array(list("xyyx")),
        np.eye(2)[[0, 1, 1, 0]],
        {state: {action: 1} for state, action in SURE.items()},
        pd.Series(SURE),
        pd.DataFrame({"State": list("dcba"), "Action": list("xyyx")}),
        st.Policy.of(st.MDP.from_arrays(P[:, ::-1], R, states="abcd", actions="yx"), SURE),
    ],
)
def test_forms_of_a_deterministic_policy(policy):
    solution = st.evaluate(MDP, policy, 0.9)
    assert_allclose(solution.values, linear_solve(np.eye(2)[[0, 1, 1, 0]]))
    assert solution.policy == SURE
    assert np.asarray(solution.policy).tolist() == list("xyyx")


def test_a_stochastic_policy_goes_through_a_mapping_a_frame_and_a_file(tmp_path):
    policy = st.Policy.of(MDP, CHANCES)
    policy.to_frame().write_csv(tmp_path / "policy.csv")
    for form in (policy, dict(policy), policy.to_frame(), str(tmp_path / "policy.csv")):
        solution = st.evaluate(MDP, form, 0.9)
        assert_allclose(solution.values, linear_solve(CHANCES))
    assert solution.action("a") is None
    assert_allclose(solution.q.reshape(4, 2), R + 0.9 * P @ solution.values)
    assert_allclose((CHANCES * solution.advantage.reshape(4, 2)).sum(1), 0, atol=1e-12)


def test_an_array_of_action_numbers():
    solution = st.evaluate(st.MDP.from_arrays(P, R), np.array([0, 1, 1, 0]), 0.9)
    assert_allclose(solution.values, linear_solve(np.eye(2)[[0, 1, 1, 0]]))


def test_a_state_with_one_action_may_be_left_out():
    assert st.Policy.of(st.examples.inventory(2), {0: 2, 1: 0}) == {0: 2, 1: 0, 2: 0}


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({0: 1}, "state 1: no action is given"),
        ({0: 1, 1: 2}, "state 1: action 2 is not available, only 0, 1"),
        ({0: 1, 1: 7}, "state 1: the model has no action 7"),
        ({0: 1, 1: 0, 5: 0}, "no state 5"),
        ({0: {0: 0.5, 1: 0.4}, 1: 0}, "state 0: .* sum to 0.9,"),
        ({0: {0: 1.5, 1: -0.5}, 1: 0}, "action 1 is -0.5"),
        ("greedy", "a policy is 'uniform'"),
        (None, "a policy is 'uniform'"),
        ([0, 0], "each of the 3 states"),
        (np.ones((3, 2)), r"shape \(3, 2\)"),
        (pl.DataFrame({"state": [0, 1, 1], "action": [0, 0, 1]}), "row 1: state 1: .* sum to 2,"),
        (pl.DataFrame({"state": [0, 9], "action": [0, 0]}), "row 1: the model has no state 9"),
    ],
)
def test_bad_policies_are_refused(policy, message):
    with pytest.raises(st.InputError, match=message):
        st.evaluate(st.examples.inventory(2), policy, 0.9)


def test_the_one_step_operations():
    q = R + 0.9 * P @ V
    assert_allclose(st.q_from_v(MDP, V, 0.9), q.ravel())
    assert_allclose(st.v_from_q(MDP, q.ravel()), q.max(1))
    assert_allclose(st.v_from_q(MDP, q.ravel(), CHANCES), (CHANCES * q).sum(1))
    assert_allclose(st.optimality_backup(MDP, V, 0.9), q.max(1))
    assert_allclose(st.optimality_backup(MDP, V, 0.9, minimize=True), q.min(1))
    assert_allclose(st.expectation_backup(MDP, V, 0.9, "uniform"), q.mean(1))
    assert_allclose(st.expectation_backup(MDP.under("uniform"), V, 0.9), q.mean(1))


def test_undiscounted_backups_give_figure_4_1_of_sutton_and_barto():
    grid, v = st.examples.grid_4x4(), np.zeros(16)
    for _ in range(3):
        v = st.expectation_backup(grid, v, 1, "uniform")
    assert_allclose(v[:8], [0, -2.4, -2.9, -3.0, -2.4, -2.9, -3.0, -2.9], atol=0.05)


def test_greedy_and_epsilon_greedy():
    q = R + 0.9 * P @ V
    greedy = np.eye(2)[q.argmax(1)].ravel()
    assert_allclose(st.greedy_policy(MDP, V, 0.9).probabilities, greedy)
    assert_allclose(st.greedy_policy(MDP, q=q.ravel(), minimize=True).probabilities, 1 - greedy)
    assert_allclose(
        st.greedy_policy(MDP, q=q.ravel(), epsilon=0.2).probabilities, 0.1 + 0.8 * greedy
    )


def test_greedy_actions_that_tie_share_the_chance():
    mdp = st.MDP.from_pairs(np.ones((3, 1)), [0.3, 0.1 + 0.2, 0], [0, 3])
    assert st.greedy_policy(mdp, [0], 0.5) == {0: {0: 0.5, 1: 0.5}}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: st.q_from_v(MDP, [0, 0], 0.9), "one number for each state"),
        (lambda: st.q_from_v(MDP, [0, 0, np.nan, 0], 0.9), "entry 2 is nan"),
        (lambda: st.greedy_policy(MDP, V), "discount must be"),
        (lambda: st.greedy_policy(MDP), "either v"),
        (lambda: st.greedy_policy(MDP, V, 0.9, epsilon=2), "epsilon must be"),
        (lambda: st.expectation_backup(MDP, V, 0.9), "a policy is"),
        (lambda: st.evaluate(st.examples.student(), {"Pub": "go"}, 0.9), "takes no policy"),
    ],
)
def test_bad_steps_are_refused(call, message):
    with pytest.raises(st.InputError, match=message):
        call()
