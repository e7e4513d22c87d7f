"""The options of a solve, and the default method on models too large for exact arithmetic."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import spsolve

import steersman as st
from steersman.planning.discounted import METHODS


def structured(shape, n, actions, width, seed, ending=0.0):
    """(P, r, state_ptr) for shapes that are hard in different ways, numbered at random."""
    rng = np.random.default_rng(seed)
    counts = np.where(rng.random(n) < ending, 0, rng.integers(1, actions + 1, n))
    counts[0] = actions
    name = rng.permutation(n)
    s = np.repeat(np.argsort(name), counts)[:, None]
    size, side = (len(s), width), int(n**0.5)
    successors = {
        "random": lambda: rng.integers(n, size=size),
        "ring": lambda: (s + rng.integers(1, 4, size)) % n,
        "line": lambda: (s + rng.integers(-1, 2, size)).clip(0, n - 1),
        "torus": lambda: (s + rng.choice([-side, -1, 1, side], size)) % n,
        "clusters": lambda: (s // 10 * 10 + rng.integers(10, size=size)) % n,
        "acyclic": lambda: (s + rng.integers(1, 20, size)).clip(0, n - 1),
        "hubs": lambda: np.where(rng.random(size) < 0.2, 0, (s + 1) % n),
        "periodic": lambda: (2 * rng.integers(n // 2, size=size) + s % 2 + 1) % n,
        "shared": lambda: (rng.integers(n, size=(len(s), 1)) // 4 * 4 + np.arange(width)) % n,
    }[shape]()
    chances = rng.dirichlet(np.full(width, 0.3), 1 if shape == "shared" else len(s))
    chances = np.broadcast_to(chances, size).flatten()
    P = sparse.csr_array(
        (chances, name[successors].ravel(), np.arange(len(s) + 1) * width), (len(s), n)
    )
    return P, rng.normal(size=len(s)), np.append(0, np.cumsum(counts))


def assert_optimal(solution, P, r, ptr, discount):
    """The policy's values by SciPy's LU lie in the bounds, and no action improves on them."""
    alive, choices = np.diff(ptr) > 0, solution.policy.choices
    pairs = (ptr[:-1] + choices)[alive]
    v = np.zeros(len(alive))
    v[alive] = spsolve(sparse.eye_array(len(pairs)) - discount * P[pairs][:, alive], r[pairs])
    lu_error = 1e-14 * abs(v).max() / (1 - discount)
    assert np.all(v <= solution.upper + lu_error)
    assert np.all(v >= solution.lower - solution.loss_bound - lu_error)
    gain = r + discount * P @ v - np.repeat(v, np.diff(ptr))
    assert gain.max() <= solution.loss_bound + lu_error
    assert solution.error_bound <= 1e-6 * abs(solution.values).max()


SHAPES = ["random", "ring", "line", "torus", "clusters", "acyclic", "hubs", "periodic", "shared"]


@settings(max_examples=200)
@given(
    some.sampled_from(SHAPES),
    some.sampled_from([30, 101, 400, 1500]),
    some.sampled_from([1, 2, 4, 30]),
    some.sampled_from([1, 2, 3, 8]),
    some.sampled_from([0.0, 0.5, 0.95, 0.999, 0.999999]),
    some.sampled_from([0.0, 0.01]),
    some.integers(0, 1000),
)
def test_the_default_method_solves_every_shape(shape, n, actions, width, discount, ending, seed):
    arrays = structured(shape, n, actions, width, seed, ending)
    solution = st.solve(st.MDP.from_pairs(*arrays), discount, max_iterations=300)
    assert_optimal(solution, *arrays, discount)


@pytest.mark.parametrize("shape", ["ring", "line", "clusters", "acyclic", "hubs"])
def test_a_model_large_enough_for_several_threads(shape):
    arrays = structured(shape, 60_000, 8, 4, seed=0, ending=0.001)
    assert_optimal(st.solve(st.MDP.from_pairs(*arrays), 0.999), *arrays, 0.999)


@pytest.mark.parametrize("method", [method for method in METHODS if method != "direct"])
def test_every_method_on_a_model_of_middling_size(method):
    arrays = structured("torus", 400, 3, 3, seed=0, ending=0.02)
    assert_optimal(st.solve(st.MDP.from_pairs(*arrays), 0.99, method=method), *arrays, 0.99)


def test_rounding_does_not_keep_many_closed_classes_moving():
    arrays = structured("line", 3000, 4, 1, seed=49)
    solution = st.solve(st.MDP.from_pairs(*arrays), 0.999999, max_iterations=50)
    assert_optimal(solution, *arrays, 0.999999)


def test_news_of_a_distant_goal_does_not_travel_one_step_an_iteration():
    solution = st.solve(st.examples.grid("." * 5000 + "G"), 0.9999)
    assert solution.iterations < 10
    assert_allclose(solution.value((0, 0)), -(1 - 0.9999**5000) / 1e-4, rtol=1e-6)


def test_a_random_model_needs_less_than_half_its_size_again():
    mdp = st.examples.random(50_000, 8, 10)
    st.solve(mdp, 0.9)  # so that nothing compiles below
    tracemalloc.start()
    st.solve(mdp, 0.99).policy  # noqa: B018
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * mdp.n_transitions / 2


def test_value_iteration_records_the_iterates_of_the_textbook():
    mdp, v = st.examples.gridworld(), np.zeros(25)
    solution = st.solve(mdp, 0.9, method="value-iteration", record=True)
    assert [step.iteration for step in solution.history] == list(range(solution.iterations + 1))
    for step in solution.history:
        assert step.values.tolist() == v.tolist()
        assert np.all(step.solution.lower <= solution.upper)
        v = st.optimality_backup(mdp, v, 0.9)


def test_policy_iteration_records_the_value_of_each_policy():
    mdp = st.examples.inventory()
    history = st.solve(mdp, 0.9, method="policy-iteration", record=True).history
    assert len(history) > 2
    for before, after in zip(history, history[1:], strict=False):  # noqa: RUF007
        assert_allclose(after.values, st.evaluate(mdp, before.solution.policy, 0.9).values)


def test_gauss_seidel_uses_new_values_at_once():
    chain = st.MRP([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [0, 1, 1])
    history = st.solve(chain, 0.5, method="gauss-seidel", record=True).history
    assert history[1].values.tolist() == [0, 1, 1.5]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_ends_its_record_at_the_answer(method):
    solution = st.solve(st.examples.student(), 0.9, method=method, record=True, minimize=True)
    assert_allclose(solution.history[-1].values, solution.values, atol=1e-4)


@pytest.mark.parametrize("minimize", [False, True])
def test_earlier_values_save_work(minimize):
    mdp, options = st.examples.queue(200), {"method": "value-iteration", "minimize": minimize}
    cold = st.solve(mdp, 0.99, **options)
    assert st.solve(mdp, 0.99, initial=cold, **options).iterations == 0
    by_name = dict(zip(mdp.states, cold.values, strict=True))
    tighter = {"rtol": 1e-7, **options}
    assert st.solve(mdp, 0.99, initial=by_name, **tighter).iterations < cold.iterations / 2


def test_tolerances():
    mdp = st.examples.random(500)
    assert st.solve(mdp, 0.99, tol=1e-10).error_bound <= 1e-10
    rough = st.solve(mdp, 0.99, rtol=0.01)
    assert 1e-6 < rough.error_bound / rough.values.max() <= 0.01


def test_running_out_of_iterations():
    with pytest.raises(st.NotConverged, match="limit of 50 iterations") as caught:
        st.solve(st.examples.queue(), 0.999, method="value-iteration", max_iterations=50)
    best, true = caught.value.solution, st.solve(st.examples.queue(), 0.999).values
    assert best.iterations == 50
    assert np.all((best.lower < true) & (true < best.upper))


def test_the_precision_that_a_failure_names_can_be_met():
    with pytest.raises(st.NotConverged) as caught:
        st.solve(st.examples.jacks_car_rental(), 0.99, tol=1e-14)
    allowed = float(str(caught.value).split("about ")[1].split()[0])
    assert st.solve(st.examples.jacks_car_rental(), 0.99, tol=allowed).error_bound <= allowed


def test_results_by_name_and_as_frames():
    solution = st.solve(st.examples.grid(".G", step=-1), 0.5)
    assert solution.to_frame().drop("lower", "upper", "value").rows() == [
        ("(0, 0)", "E", ["E"]),
        ("(0, 1)", None, []),
    ]
    frame = solution.q_frame()
    assert frame["action"].to_list() == list("NESW")
    assert_allclose(frame["q"], [-1.5, -1, -1.5, -1.5])
    assert_allclose(frame["advantage"], [-0.5, 0, -0.5, -0.5])
    assert solution.q_value((0, 0), "W") == pytest.approx(-1.5)


def test_minimising_mirrors_maximising():
    P, r, ptr = structured("random", 300, 3, 3, seed=0)
    most = st.solve(st.MDP.from_pairs(P, r, ptr), 0.9)
    least = st.solve(st.MDP.from_pairs(P, -r, ptr), 0.9, minimize=True)
    assert least.policy == most.policy
    assert (least.lower.tolist(), least.q.tolist()) == ((-most.upper).tolist(), (-most.q).tolist())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discount": 1.01}, "discount must be a number from 0 to 1"),
        ({"discount": -0.1}, "discount must be"),
        ({"discount": np.nan}, "discount must be"),
        ({"discount": "0.9"}, "discount must be"),
        ({"tol": 0}, "tol must be a number above 0"),
        ({"rtol": -1}, "rtol must be"),
        ({"method": "newton"}, "no method 'newton'; there are 'auto'"),
        ({"method": "direct"}, "needs an MRP or a fixed policy"),
        ({"initial": [0, 0]}, "one number for each state"),
        ({"max_iterations": -1}, "max_iterations must be"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(st.InputError, match=message):
        st.solve(st.examples.forest(), **{"discount": 0.9} | options)


def test_values_beyond_float64_are_refused():
    with pytest.raises(st.InputError, match="overflow"):
        st.solve(st.MRP([[1]], [1e308]), 0.9)
