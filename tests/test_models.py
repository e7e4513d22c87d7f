import copy
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as some
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import steersman as st

S, A = 4, 3
RNG = np.random.default_rng(0)
P = RNG.dirichlet(np.ones(S), (S, A))  # [state, action, next state]
R3 = RNG.normal(size=(S, A, S))
R2 = (P * R3).sum(2)
FLAT = sparse.csr_array(P.reshape(S * A, S))
SHUFFLE = RNG.permutation(S * A)


def by_action(array, kind=np.asarray):
    return [kind(array[:, a]) for a in range(A)]


def object_array(matrices):
    array = np.empty(len(matrices), object)
    array[:] = matrices
    return array


BUILDERS = {
    "state-first": lambda: st.MDP.from_arrays(P, R2),
    "state-first by transition": lambda: st.MDP.from_arrays(P, R3, layout="state-first"),
    "action-first": lambda: st.MDP.from_arrays(P.swapaxes(0, 1), R2),
    "action-first by transition": lambda: st.MDP.from_arrays(by_action(P), by_action(R3)),
    "nested lists": lambda: st.MDP.from_arrays(P.tolist(), R2.tolist()),
    "sparse list": lambda: st.MDP.from_arrays(by_action(P, sparse.csr_matrix), R2),
    "sparse, dense rewards": lambda: st.MDP.from_arrays(
        by_action(P, sparse.csc_array), by_action(R3)
    ),
    "sparse object array": lambda: st.MDP.from_arrays(
        object_array(by_action(P, sparse.coo_matrix)), by_action(R3, sparse.csr_matrix)
    ),
    "stacked by state": lambda: st.MDP.from_arrays(FLAT, R2, "state-first"),
    "stacked by action": lambda: st.MDP.from_arrays(
        sparse.vstack(by_action(P, sparse.csr_array)), R2, "action-first"
    ),
    "stacked by action, with stacked rewards": lambda: st.MDP.from_arrays(
        sparse.vstack(by_action(P, sparse.csr_array)),
        sparse.vstack(by_action(R3, sparse.csr_array)),
        "action-first",
    ),
    "stacked by action, with flat rewards": lambda: st.MDP.from_arrays(
        sparse.vstack(by_action(P, sparse.csr_array)), R2.T.ravel(), "action-first"
    ),
    "listed pairs": lambda: st.MDP.from_arrays(
        FLAT[SHUFFLE], R2.ravel()[SHUFFLE], s_indices=SHUFFLE // A, a_indices=SHUFFLE % A
    ),
    "pairs": lambda: st.MDP.from_pairs(FLAT, R2.ravel(), np.arange(S + 1) * A),
    "pairs by transition": lambda: st.MDP.from_pairs(
        FLAT.tocoo(), sparse.csr_matrix(R3.reshape(-1, S)), np.arange(S + 1) * A
    ),
    "function": lambda: st.MDP.from_function(
        0, range(A), lambda s, a: zip(P[s, a], np.arange(S), R3[s, a], strict=True)
    ),
    "polars": lambda: st.MDP.from_table(pl.DataFrame(long_form())),
    "pandas": lambda: st.MDP.from_table(pd.DataFrame(long_form()).sample(frac=1, random_state=0)),
    "pandas index": lambda: st.MDP.from_table(pd.DataFrame(long_form()).set_index("state")),
    "own frame": lambda: st.MDP.from_table(st.MDP.from_arrays(P, R3).to_frame()),
}


def long_form():
    columns = [*np.indices(P.shape).reshape(3, -1), P.ravel(), R3.ravel()]
    return dict(
        zip(["state", "action", "next_state", "probability", "reward"], columns, strict=True)
    )


@pytest.mark.parametrize("builder", BUILDERS)
def test_every_builder_gives_the_same_model(builder):
    mdp = BUILDERS[builder]()
    assert (mdp.states, mdp.actions) == (range(S), range(A))
    assert_allclose(mdp.transition_matrix().toarray(), P.reshape(-1, S), rtol=1e-15)
    assert_allclose([mdp.reward(*pair) for pair in mdp.pairs], R2.ravel(), rtol=1e-13)


def test_rewards_by_state():
    mdp = st.MDP.from_arrays(P, [1, 2, 3, 4])
    assert [mdp.reward(s, 2) for s in range(S)] == [1, 2, 3, 4]


def test_the_derived_forms_of_the_dynamics():
    outcomes = [(0.25, "a", 4), (0.25, "a", 0), (0.5, "b", 1)]
    mdp = st.MDP.from_function("a", lambda s: ["go"] if s == "a" else [], lambda s, a: outcomes)
    assert mdp.outcomes("a", "go") == {("a", 4): 0.25, ("a", 0): 0.25, ("b", 1): 0.5}
    assert mdp.transitions("a", "go") == {"a": 0.5, "b": 0.5}
    assert (mdp.reward("a", "go"), mdp.reward("a", "go", "a")) == (1.5, 2)
    assert (mdp.terminal_states, mdp.start.tolist()) == (("b",), [1, 0])


def test_a_reward_that_does_not_depend_on_the_outcome_is_stored_once():
    table = long_form() | {"reward": np.repeat(R2.ravel(), S)}
    assert len(st.MDP.from_table(table).dynamics.rows.rewards) == 0
    assert len(st.MDP.from_table(long_form()).dynamics.rows.rewards) == P.size


@given(some.lists(some.floats(-1e9, 1e9), min_size=2, max_size=8))
def test_an_expected_reward_keeps_its_digits_when_the_terms_cancel(rewards):
    rewards = [*rewards, -sum(rewards)]
    p = 1 / len(rewards)
    mdp = st.MDP.from_function(0, [0], lambda s, a: [(p, 0, r) for r in rewards])
    true = sum(map(Fraction, rewards)) / len(rewards)
    allowed = Fraction(mdp.rounding.relative) * abs(true) + Fraction(mdp.rounding.absolute)
    assert abs(Fraction(mdp.reward(0, 0)) - true) <= allowed <= 1e-15 * abs(true) + 1e-20


def test_a_layout_is_never_guessed():
    cube = RNG.dirichlet(np.ones(3), (3, 3))
    with pytest.raises(st.InputError, match="fits both layouts"):
        st.MDP.from_arrays(cube, np.zeros(3))
    for layout, index in [("state-first", (0, 1)), ("action-first", (1, 0))]:
        mdp = st.MDP.from_arrays(cube, np.zeros(3), layout)
        assert_allclose(list(mdp.transitions(0, 1).values()), cube[index])


def test_later_edits_by_the_caller_change_nothing():
    matrix, rewards = FLAT.copy(), R2.ravel().copy()
    ptr, start = np.arange(S + 1, dtype=np.uint32) * A, np.full(S, 1 / S)
    mdp = st.MDP.from_pairs(matrix, rewards, ptr, start=start)
    policy = np.full((S, A), 1 / A)
    before = st.solve(mdp, 0.9).values.copy()
    lazy = st.evaluate(mdp, policy, 0.9)
    for array in (matrix.data, matrix.indices, matrix.indptr, rewards, ptr, start, policy):
        array[:] = 99
    mdp.transition_matrix().data[:] = 99
    assert_array_equal(st.solve(mdp, 0.9).values, before)
    assert_allclose(lazy.policy.probabilities, 1 / A)
    assert_allclose(lazy.start_value, lazy.values.mean())


@pytest.mark.parametrize(
    "clone", [lambda m: m, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_model_is_immutable(clone):
    mdp = clone(st.MDP.from_arrays(P, R3, start=1))
    with pytest.raises(AttributeError, match="immutable"):
        mdp.states = ()
    for array in (*mdp.dynamics[:3], *mdp.dynamics.rows, mdp.start):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_identical_rows_are_stored_once_and_others_are_not():
    rows = np.full((400, 9), 1 / 9)
    rows[1::2, 1:3] = 0.1, 2 / 9 - 0.1  # where the hash does not look
    mdp = st.MDP.from_pairs(rows, np.zeros(400), [0] + [400] * 9)
    assert len(mdp.dynamics.rows.begin) == 2
    assert_allclose(mdp.transition_matrix().toarray(), rows, rtol=1e-15)


def test_rows_that_differ_only_in_their_rewards_stay_apart():
    mdp = st.MDP.from_pairs(np.full((2, 2), 0.5), [[0, 2], [2, 0]], [0, 1, 2])
    assert (mdp.reward(0, 0, 1), mdp.reward(1, 0, 1)) == (2, 0)


def test_outcomes_of_no_chance_are_dropped():
    table = {"from": list("aaab"), "to": list("abaa"), "p": [0, 1, 0, 1], "r": [7, 1, 7, 2]}
    mrp = st.MRP.from_table(table)
    assert (mrp.n_transitions, mrp.outcomes("a"), mrp.reward("b")) == (2, {("b", 1): 1}, 2)


def test_terminal_states():
    assert st.MRP([[0, 1], [0, 0]], [5, 0]).terminal_states == (1,)
    named = st.MRP([[0, 1], [0, 1]], [5, 9], states="st", terminal="t")
    assert_allclose(st.solve(named, 0.5).values, [5, 0])
    blocked = st.MDP.from_arrays([[[0, 1]], [[0, 0]]], [[1], [-np.inf]], terminal=[1])
    assert blocked.terminal_states == (1,)


def test_under_a_policy():
    chances = RNG.dirichlet(np.ones(A), S)
    mrp = st.MDP.from_arrays(P, R3, start=2).under(chances)
    assert isinstance(mrp, st.MRP)
    assert_allclose(mrp.transition_matrix().toarray(), np.einsum("sa,sat->st", chances, P))
    assert_allclose([mrp.reward(s) for s in range(S)], (chances * R2).sum(1))
    assert mrp.start.tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    "start",
    [
        {"b": 0.25, "d": 0.75},
        [0, 0.25, 0, 0.75],
        np.array([0, 0.25, 0, 0.75]),
        pd.Series({"d": 0.75, "b": 0.25}),
        pl.DataFrame({"State": ["d", "b"], "Prob": ["75%", "1/4"]}),
    ],
)
def test_forms_of_a_start(start):
    assert st.MDP.from_arrays(P, R2, states="abcd", start=start).start.tolist() == [
        0,
        0.25,
        0,
        0.75,
    ]


def test_names_are_found_by_their_text():
    grid = st.examples.gridworld()
    assert grid.states.index("(1,2)") == grid.states.index((np.int64(1), 2)) == 7
    mixed = st.MRP(np.eye(2), [1, 2], states=[1, "1"])
    assert (mixed.reward(1), mixed.reward("1")) == (1, 2)


def endless(state, action):
    yield 1, state + 1, 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: st.MDP.from_arrays(P, R2.T), r"R has shape \(3, 4\), but needs"),
        (lambda: st.MDP.from_arrays(P, R2, "action-first"), "no 'action-first' layout"),
        (lambda: st.MDP.from_arrays(P, R2, "rows"), "layout must be"),
        (lambda: st.MDP.from_arrays(P[0], R2), "fits no layout"),
        (lambda: st.MDP.from_arrays(FLAT, R2), "with layout="),
        (lambda: st.MDP.from_arrays(P, R2, states="abc"), "4 states, but 3 names"),
        (lambda: st.MDP.from_arrays(P, R2, actions="aab"), "2 actions are named 'a'"),
        (lambda: st.MDP.from_arrays(P, R2 - np.inf), "state 0, action 0: the reward is -inf"),
        (lambda: st.MDP.from_arrays(P * [[1], [0], [1]], R2), "state 0, action 1: .* sum to 0,"),
        (lambda: st.MDP.from_arrays(P, R2, start=9), "no state 9"),
        (lambda: st.MDP.from_arrays(P, R2, start=[0.5, 0.4, 0, 0]), "sum to 0.9,"),
        (lambda: st.MDP.from_arrays(P, R2, start={0: 2, 1: -1}), "state 1 is -1"),
        (lambda: st.MDP.from_pairs(FLAT, R2.ravel(), [0, 3, 12]), "needs 5 entries"),
        (lambda: st.MDP.from_pairs(FLAT, R2.ravel(), [0, 6, 3, 9, 12]), "must rise"),
        (lambda: st.MDP.from_pairs(FLAT, R2.ravel(), [0, 3.0, 6, 9, 12]), "whole numbers"),
        (lambda: st.MDP.from_pairs(FLAT, R2, [0, 3, 6, 9, 12]), "rewards have shape"),
        (lambda: st.MDP.from_arrays(FLAT[:2], [0, 0], s_indices=[1, 1], a_indices=[0, 0]), "more"),
        (lambda: st.MRP([[1, 0]], [0]), "must be square"),
        (lambda: st.MRP([[1, 0], [1]], [0, 0]), "array of real numbers"),
        (lambda: st.MRP([[1j]], [0]), "complex"),
        (lambda: st.MRP([[0, 1], [0, 0]], [0, 3]), "state 1: the probabilities sum to 0"),
        (lambda: st.MRP(np.zeros((0, 0)), []), "no transitions"),
        (lambda: st.MDP.from_function(0, [0], endless, max_states=50), "more than 50 states"),
        (lambda: st.MDP.from_function(0, [0], lambda s, a: [(1, 0)]), "an outcome must be"),
        (lambda: st.MDP.from_function(0, [0], lambda s, a: [(1, [0], 0)]), "not hashable"),
        (lambda: st.MDP.from_function(0, [0], lambda s, a: []), "there is no outcome"),
        (lambda: st.MDP.from_function(0, [0, 0], endless), "distinct"),
        (lambda: st.MDP.from_function(0, [], endless), "no transitions"),
        (lambda: st.examples.student().reward("Pass", "Pub"), "chance of going to 'Pub' is 0"),
        (lambda: st.examples.student().reward("pub"), "did you mean 'Pub'"),
        (lambda: st.examples.inventory(2).reward(2, 1), "state 2 has no action 1; it has 0"),
    ],
)
def test_bad_models_are_refused(build, message):
    with pytest.raises(st.InputError, match=message):
        build()


def test_a_damaged_sparse_matrix_never_reaches_a_kernel():
    damaged = FLAT.copy()
    damaged.indptr[1] = 10**6
    with pytest.raises(st.InputError, match="damaged"):
        st.MDP.from_pairs(damaged, R2.ravel(), np.arange(S + 1) * A)


def test_pandas_objects_are_read_by_label():
    P = pd.DataFrame([[0, 1.0], [1, 0]], index=["a", "b"], columns=["b", "a"])
    mrp = st.MRP(P, pd.Series({"b": 2, "a": 1}))
    assert (mrp.outcomes("a"), mrp.outcomes("b")) == ({("a", 1): 1}, {("b", 2): 1})
    assert st.expectation_backup(mrp, pd.Series({"b": 10, "a": 0}), 0.5).tolist() == [1, 7]
    R = pd.DataFrame({"y": {"b": 4, "a": 2}, "x": {"b": 3, "a": 1}})
    mdp = st.MDP.from_arrays([np.eye(2)] * 2, R, "action-first", states="ab", actions="xy")
    assert [mdp.reward(*pair) for pair in ("ax", "ay", "bx", "by")] == [1, 2, 3, 4]
    with pytest.raises(st.InputError, match="r: the model has no state 'c'"):
        st.MRP(P, pd.Series({"c": 2, "a": 1}))


def test_exploring_stops_at_the_states_named_terminal():
    mdp = st.MDP.from_function(0, ["on"], lambda s, a: [(1, s + 1, 1)], terminal=[2])
    assert (mdp.states, mdp.terminal_states) == ([0, 1, 2], (2,))


def test_the_table_of_an_induced_process_has_the_rewards_really_paid():
    mrp = st.examples.forest().under("uniform")
    again = st.MRP.from_table(mrp.to_frame())
    assert [again.outcomes(s) for s in range(3)] == [mrp.outcomes(s) for s in range(3)]
