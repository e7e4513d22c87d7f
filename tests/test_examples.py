import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import poisson

import steersman as st
from steersman import examples

# So near 1 that episodic models show the undiscounted values of the books.
ALMOST_ONE = 1 - 1e-8


@pytest.mark.parametrize("name", examples.NAMED)
def test_every_example_earns_its_value(name):
    model = examples.named(name)
    solution = st.solve(model, 0.95)
    earned = st.evaluate(model, solution.policy, 0.95)
    assert abs(earned.values - solution.values).max() <= 3e-6 * abs(solution.values).max()


def test_forest_gives_the_values_in_the_manual_of_pymdptoolbox():
    assert_allclose(st.solve(examples.forest(), 0.9).values, [26.244, 29.484, 33.484])


def test_the_grid_of_russell_and_norvig():
    solution = st.solve(examples.grid_4x3(), ALMOST_ONE)
    assert_allclose(solution.values[:3], [0.811558, 0.867808, 0.917808], atol=2e-6)
    assert_allclose(solution.values[-4:], [0.705308, 0.655308, 0.611416, 0.387925], atol=2e-6)
    assert solution.start_value == solution.value((2, 0))


def test_the_4x4_grid_of_sutton_and_barto():
    solution = st.evaluate(examples.grid_4x4(), "uniform", ALMOST_ONE, rtol=1e-5)
    assert_allclose(solution.values[:8], [0, -14, -20, -22, -14, -18, -20, -20], atol=3e-4)


def test_the_gambler():
    solution = st.solve(examples.gambler(), ALMOST_ONE)
    assert_allclose(solution.values[[25, 50, 51, 64]], [0.16, 0.4, 0.403098, 0.504303], atol=2e-6)
    assert examples.gambler(zero_stake=True).actions_in(2) == (0, 1, 2)


def test_inventory_against_a_sum_over_demand():
    mdp, demand = examples.inventory(6), np.arange(60)
    sold = np.minimum(demand, 5)
    assert mdp.reward(2, 3) == pytest.approx(8 * poisson.pmf(demand, 4) @ sold - 5 - 2 * 3 - 4)
    left = np.bincount(5 - sold, poisson.pmf(demand, 4))
    assert_allclose(list(mdp.transitions(2, 3).values()), left)


def test_the_queue_works_fast_from_some_length_on():
    mdp = examples.queue()
    assert mdp.transitions(3, "fast") == pytest.approx({2: 0.6, 3: 0.05, 4: 0.35})
    actions = list(st.solve(mdp, 0.99).policy.values())
    assert actions == sorted(actions, reverse=True)
    assert set(actions) == {"slow", "fast"}


def test_a_random_model_depends_only_on_its_seed():
    first, again, other = (examples.random(seed=seed).to_frame() for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_a_map():
    mdp = examples.grid("S#\n.T", step=-2, slip=0.2, ends={"T": 10})
    assert (mdp.states, mdp.terminal_states) == ([(0, 0), (1, 0), (1, 1)], ((1, 1),))
    expected = {((1, 1), 8): 0.8, ((1, 0), -2): 0.1, ((0, 0), -2): 0.1}
    assert mdp.outcomes((1, 0), "E") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: examples.grid("..\n."), "line 2 of the map has 1 cells"),
        (lambda: examples.grid("..\n.?"), r"line 2 of the map has '\?'"),
        (lambda: examples.grid(""), "no transitions"),
        (lambda: examples.grid(slip=2), "is -1"),
        (lambda: examples.forest(1), "states must be"),
        (lambda: examples.named("maze"), "the examples are"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(st.InputError, match=message):
        build()
