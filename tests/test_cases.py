"""Faults that users of other tools have met, and the figures that they check first."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import steersman as st
from steersman.planning.discounted import METHODS

HEADER = "state,action,next_state,probability,reward\n"
CHOOSING = [method for method in METHODS if method != "direct"]


def sticky():
    return st.MRP([[0.9, 0.1], [0.1, 0.9]], [1, 3])


def assert_digits(actual, expected):
    """All six decimals of a published figure."""
    assert_allclose(actual, expected, rtol=0, atol=5.1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("discount", "values"), [(0.99, (195.192308, 204.807692)), (0.999, (1995.019920, 2004.980080))]
)
def test_a1_a_high_discount(method, discount, values):
    assert_digits(st.solve(sticky(), discount, method=method, tol=1e-8).values, values)


def test_a2_a_discount_of_zero():
    assert st.solve(sticky(), 0).values.tolist() == [1, 3]


@pytest.mark.parametrize("method", METHODS)
def test_a2_an_impossible_tolerance_fails_at_once(method):
    with pytest.raises(st.NotConverged, match=r"float64 allows an error of about \d") as caught:
        st.solve(sticky(), 1 - 1e-12, tol=1e-9, method=method)
    best = caught.value.solution
    assert best.iterations < 100
    assert best.lower[0] <= 2 / (1 - (1 - 1e-12)) - 5 <= best.upper[0]


def test_a2_the_default_tolerance_is_met_even_there():
    assert_allclose(st.solve(sticky(), 1 - 1e-12).values, 2 / (1 - (1 - 1e-12)), rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_a3_a_span_that_closes_at_once(method):
    swap, coin = st.MRP([[0, 1], [1, 0]], [1, 1]), st.MRP(np.full((2, 2), 0.5), [1, 3])
    assert_digits(st.solve(swap, 0.9, method=method, tol=1e-8).values, [10, 10])
    assert_digits(st.solve(coin, 0.9, method=method, tol=1e-8).values, [19, 21])


def test_a4_an_unavailable_action(write):
    absent = st.load(write(HEADER + "0,a,1,1,0\n0,b,0,1,-1\n1,a,0,1,-5\n"))
    P, R = [[[0, 1], [1, 0]], [[1, 0], [0, 0]]], [[0, -1], [-5, -np.inf]]
    for mdp in (absent, st.MDP.from_arrays(P, R, "state-first")):
        assert_digits(st.solve(mdp, 0.9).values, [-10, -14])
        assert len(mdp.actions_in(1)) == 1


@pytest.mark.parametrize("method", CHOOSING)
def test_a5_a_tie_within_rounding(method):
    solution = st.solve(st.MDP.from_pairs([[1], [1]], [0.3, 0.1 + 0.2], [0, 2]), 0.5, method=method)
    assert_digits(solution.values, [0.6])
    assert (solution.best_actions(0), solution.action(0)) == ([0, 1], 0)


@pytest.mark.parametrize(("third", "rescaled"), [("0.333333", 3), ("1/3", 0), ("33.3333%", 3)])
def test_a6_thirds(write, third, rescaled):
    rows = "".join(f"{s},go,{t},{third},1\n" for s in "abc" for t in "abc")
    solution = st.solve(st.load(write(HEADER + rows)), 0.999)
    assert_allclose(solution.values, 1000, rtol=1e-12)
    assert solution.model.rescaled == rescaled
    assert ("Rescaled" in str(solution)) == bool(rescaled)


def test_a6_float32_rows():
    P = np.random.default_rng(0).dirichlet(np.ones(50), 50).astype(np.float32)
    assert_allclose(st.solve(st.MRP(P, np.ones(50)), 0.99999).values, 1e5, rtol=1e-9)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("s,go,s,.9,0\ns,go,t,.9,0", r"line 3: state 's', action 'go': .* sum to 1\.8,"),
        ("s,go,s,.4966,0\ns,go,t,.5,0", r"line 3: state 's', action 'go': .* sum to 0\.9966,"),
        ("s,go,s,1.2,0\ns,go,t,-.2,0", r"line 4: state 's', action 'go': .* 't' is -0\.2"),
        ("s,go,s,1,0\ns,go,t,NaN,0", r"line 4: state 's', action 'go': .* 't' is nan"),
        ("s,go,s,.5,0\ns,go,t,.5,nan", r"line 4: state 's', action 'go': the reward is nan"),
        ("s,go,s,.5,0\ns,go,t,.5,-inf", r"line 4: state 's', action 'go': the reward is -inf"),
        ("s,go,s,1,inf", r"line 3: state 's', action 'go': the reward is inf"),
    ],
)
def test_a7_bad_numbers(write, rows, message):
    with pytest.raises(st.InputError, match=r"model\.csv, " + message):
        st.load(write(HEADER + "t,stay,t,1,0\n" + rows))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("index", [2, -1])
def test_a7_an_index_out_of_range(dtype, index):
    P = sparse.csr_array(np.eye(2)[[0, 1, 1]])
    P.indices = np.array([0, 1, index], dtype)
    with pytest.raises(st.InputError, match=f"state 1, action 1: next state {index} is out of"):
        st.MDP.from_pairs(P, np.zeros(3), [0, 1, 3])


def test_a8_a_state_with_no_rows_is_terminal(write):
    solution = st.solve(st.load(write(HEADER + "s,go,t,1,5\n")), 0.9)
    assert_digits(solution.values, [5, 0])
    assert (solution.lower[1], solution.upper[1], solution.action("t")) == (0, 0, None)
    assert "Terminal     t\n" in str(solution)


def test_a9_a_likely_typo(write):
    path = write(HEADER + "home,go,work,1,0\nwork,go,Home,1,1\n")
    with pytest.raises(st.InputError, match=r"line 3: state 'Home' has no rows.* typo for 'home'"):
        st.load(path)
    assert st.load(path, terminal=["Home"], start="home").terminal_states == ("Home",)


def test_a10_one_transition_with_two_rewards(write):
    mdp = st.load(write(HEADER + "s,a,s,.5,0\ns,a,s,.5,10\ns,b,s,.5,3\ns,b,s,.5,3\n"))
    assert mdp.outcomes("s", "a") == {("s", 0): 0.5, ("s", 10): 0.5}
    assert (mdp.reward("s", "a"), mdp.reward("s", "a", "s")) == (5, 5)
    assert mdp.outcomes("s", "b") == {("s", 3): 1}
    assert mdp.under("uniform").outcomes("s") == {("s", 0): 0.25, ("s", 10): 0.25, ("s", 3): 0.5}


def test_a11_a_million_states_in_linear_memory():
    n = 1_000_000
    st.solve(st.MRP(sparse.eye_array(200), np.arange(200)), 0.9)  # so that nothing compiles below
    tracemalloc.start()
    solution = st.solve(st.MRP(sparse.eye_array(n), np.arange(n)), 0.9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.all((solution.lower <= 10 * np.arange(n)) & (10 * np.arange(n) <= solution.upper))
    assert solution.error_bound <= 1e-6 * 10 * n
    assert peak < 1000 * n


@pytest.mark.parametrize("method", CHOOSING)
@pytest.mark.parametrize("example", [st.examples.gridworld, lambda: st.examples.random(300)])
@pytest.mark.parametrize(("scale", "penalty"), [(1e-9, None), (1e9, None), (1, -1e12)])
def test_a12_the_scale_of_rewards(method, example, scale, penalty):
    mdp = example()
    n = mdp.n_states
    P, R = mdp.transition_matrix().toarray().reshape(n, 4, n), mdp.dynamics.rewards.reshape(n, 4)
    plain = st.solve(st.MDP.from_arrays(P, R), 0.9, method=method)
    if penalty:
        P, R = np.hstack([P, np.eye(n)[:, None]]), np.hstack([R, np.full((n, 1), penalty)])
    changed = st.solve(st.MDP.from_arrays(P, R * scale), 0.9, method=method)
    assert changed.policy == plain.policy
    assert changed.error_bound <= 1e-6 * abs(changed.values).max()
    assert_allclose(changed.values / scale, plain.values, rtol=0, atol=2e-6 * plain.values.max())


def test_a13_names_stay_as_typed(write):
    names = ["01", "1", "NA", "null", "1e3", "状态"]
    rows = "".join(f"{name},stay,{name},1,{i}\n" for i, name in enumerate(names))
    solution = st.solve(st.load(write(HEADER + rows)), 0.5)
    assert solution.model.states == names
    assert_digits([solution.value(name) for name in names], [0, 2, 4, 6, 8, 10])
    assert [line.split()[0] for line in str(solution).splitlines()[-6:]] == names


@pytest.mark.parametrize("method", METHODS)
def test_gridworld_under_the_uniform_policy(method):
    solution = st.evaluate(st.examples.gridworld(), "uniform", 0.9, method=method, tol=1e-9)
    assert_digits(solution.values[:5], [3.308996, 8.789292, 4.427619, 5.322368, 1.492179])


@pytest.mark.parametrize("method", CHOOSING)
def test_gridworld_optimum(method):
    solution = st.solve(st.examples.gridworld(), 0.9, method=method, tol=1e-9)
    assert_digits(solution.values[:5], [21.977485, 24.419428, 21.977485, 19.419428, 17.477485])
    best = ["".join(solution.best_actions((0, column))) for column in range(5)]
    assert best == ["E", "NESW", "W", "NESW", "W"]


def test_jacks_car_rental():
    solution = st.solve(st.examples.jacks_car_rental(), 0.9, tol=1e-9)
    values = [solution.value((cars, cars)) for cars in (0, 10, 20)]
    assert_digits(values, [421.414063, 574.948324, 636.989607])
    assert (solution.action((20, 0)), solution.action((0, 20))) == (5, -4)


def test_mars_rover():
    expected = [1.534267, 0.369933, 0.130433, 0.217016, 0.846139, 3.590609, 15.311603]
    assert_digits(st.solve(st.examples.mars_rover(), 0.5).values, expected)


def test_student():
    expected = [-5.012729, 0.942655, 4.087021, 10, 1.908392, -7.637608, 0]
    assert_digits(st.evaluate(st.examples.student(), discount=0.9).values, expected)


def test_bus_engines():
    solution = st.solve(st.examples.bus_engines(), 0.9999, tol=1e-8)
    assert_digits(solution.value(0), -1675.126603)
    assert list(solution.policy.values()) == ["keep"] * 74 + ["replace"] * 16
