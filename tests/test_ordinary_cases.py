"""Models such as users make every day, solved on default settings."""

from fractions import Fraction
from itertools import accumulate
from operator import mul

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import ConvexHull

import steersman as st

NORTH, EAST, SOUTH, WEST = range(4)
either_order = pytest.mark.parametrize(
    "order", [("left", "right"), ("right", "left")], ids="-".join
)


def assert_proven(answer, truth, states=slice(None), slack=1e-14):
    """Each value is right to 1e-6 of itself, and its bounds hold the truth.

    `slack` is the share by which the truth, being computed in floats too, may itself be off.
    """
    truth = np.array(truth, float)
    assert_allclose(answer.values[states], truth, rtol=1e-6, atol=1e-270)
    assert np.all(answer.lower[states] <= truth + slack * abs(truth))
    assert np.all(answer.upper[states] >= truth - slack * abs(truth))


def mdp_of(P, R, **options):
    return st.MDP.from_arrays(P, R, layout="action-first", **options)


def line(n, up, down):
    """A walk that stays put otherwise, and at the walls. A chance may be given for each link."""
    moves = sparse.diags_array([np.full(n - 1, down), np.full(n - 1, up)], offsets=[-1, 1])
    return (moves + sparse.diags_array((1 - moves.sum(axis=1)).round(12))).tocsr()


def corridor(n, order, rewards, **options):
    moves = {"left": line(n, 0.2, 0.8), "right": line(n, 0.8, 0.2)}
    return mdp_of([moves[way] for way in order], rewards, actions=order, **options)


def square(side, chances):
    """A walk that goes north, east, south and west with these chances, and stays at the walls."""
    same, forth, back = sparse.eye_array(side), line(side, 1.0, 0.0), line(side, 0.0, 1.0)
    ways = [(back, same), (same, forth), (forth, same), (same, back)]
    return sum(p * sparse.kron(*way, "csr") for p, way in zip(chances, ways, strict=True) if p)


def unpaid(P, **options):
    return st.MRP(P, np.zeros(P.shape[0]), **options)


def total_by_lu(P, rewards, ends, discount=1.0):
    going = sparse.diags_array(1.0 * ~ends)
    system = sparse.eye_array(len(ends)) - discount * going @ sparse.csr_array(P)
    return splu(system.tocsc()).solve(going @ rewards) * ~ends


def under(P, choices):
    return sum(sparse.diags_array(1.0 * (choices == a)) @ moves for a, moves in enumerate(P))


def policy_iteration(P, R, discount):
    """The best values and actions, by dense solves."""
    states, choices = np.arange(len(R)), np.zeros(len(R), int)
    while True:
        values = np.linalg.solve(np.eye(len(R)) - discount * P[choices, states], R[states, choices])
        better = (R + discount * (P @ values).T).argmax(axis=1)
        if np.array_equal(better, choices):
            return values, choices
        choices = better


# One huge penalty loosens no other state.


@pytest.fixture(scope="module")
def trapped():
    """P and R of 200 random states, and their model with a third action that leads to a trap."""
    rng, n = np.random.default_rng(0), 200
    P, R = np.zeros((3, n + 1, n + 1)), rng.random((n + 1, 3))
    for action, state in np.ndindex(2, n):
        P[action, state, rng.choice(n, 3, replace=False)] = rng.dirichlet(np.ones(3))
    P[2, :, n], P[:, n, n], R[n] = 1, 1, -1e9
    return P[:2, :n, :n], R[:n, :2], mdp_of(P, R)


def test_a_trap_that_can_be_avoided_changes_no_discounted_value(trapped):
    P, R, mdp = trapped
    values, choices = policy_iteration(P, R, 0.99)
    solution = st.solve(mdp, 0.99)
    assert_proven(solution, [*values, -1e9 / (1 - 0.99)], slack=1e-13)
    assert_array_equal(solution.choices[:200], choices)


def test_a_trap_that_can_be_avoided_changes_no_gain(trapped):
    P, R, mdp = trapped
    _, choices = policy_iteration(P, R, 1 - 1e-8)
    limit = np.linalg.matrix_power(P[choices, range(200)], 1000)
    solution = st.solve_average(mdp)
    assert_proven(solution, [*limit @ R[range(200), choices], -1e9], slack=1e-12)
    assert_array_equal(solution.choices[:200], choices)


def test_a_ruinous_overflow_leaves_the_values_of_a_short_queue_exact():
    P = [line(1000, 0.3, service) for service in (0.35, 0.5, 0.7)]
    R = -np.add.outer(np.arange(1000.0), [0, 5, 20])
    R[-1] = -1e9
    values, choices = policy_iteration(np.array([moves.toarray() for moves in P]), R, 0.99)
    solution = st.solve(mdp_of(P, R), 0.99)
    assert solution.value(0) == pytest.approx(-288.0722, rel=1e-6)
    assert_proven(solution, values, slack=1e-12)
    assert_array_equal(solution.choices, choices)


@either_order
def test_a_distant_reward_guides_every_state_of_a_corridor(order):
    pays = 1.0 * (np.arange(1000) == 999)
    solution = st.solve(corridor(1000, order, pays), 0.9)
    assert {solution.action(state) for state in range(1000)} == {"right"}
    values = np.zeros(1000)
    rightward = line(1000, 0.8, 0.2)
    for _ in range(5000):  # sums of positive terms, so that 1e-72 is as exact as 1
        values = pays + 0.9 * (rightward @ values)
    assert_proven(solution, values, slack=1e-12)


# Shortest paths, with no discount.


@either_order
@pytest.mark.parametrize("n", [3000, 30_000])
def test_the_way_out_of_a_long_corridor_is_found(n, order):
    solution = st.solve(corridor(n, order, -np.ones(n), terminal=[0]), 1)
    steps_to_the_next = (1 - 0.25 ** np.arange(n - 1, 0, -1)) / 0.6
    assert_proven(solution, [0, *-steps_to_the_next.cumsum()], slack=1e-12)
    assert solution.value(n - 1) == pytest.approx(-n / 0.6, rel=1e-3)
    assert {solution.action(state) for state in range(1, n)} == {"left"}


@pytest.mark.parametrize("order", [(NORTH, WEST, SOUTH, EAST), (SOUTH, EAST, NORTH, WEST)])
def test_the_way_across_a_slippery_grid_is_found(order):
    P = [square(100, 0.05 + 0.8 * np.eye(4)[way]) for way in order]
    rewards, corner = -np.ones(100**2), np.arange(100**2) == 0
    solution = st.solve(mdp_of(P, rewards, terminal=[0]), 1)
    earned = total_by_lu(under(P, solution.choices), rewards, corner)
    assert_proven(solution, earned, slack=1e-11)
    best = np.max([rewards + moves @ earned for moves in P], axis=0)
    assert_allclose(best[1:], earned[1:], rtol=1e-6)


# Long walks, and chains whose parts rarely meet.


def stationary_of_line(up, down):
    """In exact rationals, from the balance of the flows over each link."""
    ratios = (Fraction(u) / Fraction(d) for u, d in zip(up, down, strict=True))
    weights = list(accumulate(ratios, mul, initial=Fraction(1)))
    total = sum(weights)
    return [weight / total for weight in weights]


@pytest.mark.parametrize("n", [30_000, 100_000])
def test_a_long_queue_has_a_mean_length_of_one(n):
    walk = st.MRP(line(n, 1 / 3, 2 / 3), np.arange(n))
    assert_proven(st.solve_average(walk), np.ones(n))


def test_a_tiny_stationary_probability_is_right_to_a_share_of_itself():
    stationary = st.chain(unpaid(line(120, 1 / 3, 2 / 3))).stationary
    assert_proven(stationary, stationary_of_line([1] * 119, [2] * 119))
    assert stationary.values[-1] == pytest.approx(7.523e-37, rel=1e-4, abs=0)


def test_a_tiny_gain_is_right_to_a_share_of_itself():
    walk = st.MRP(line(120, 1 / 3, 2 / 3), np.eye(120)[-1])
    assert_proven(st.solve_average(walk), np.full(120, 1 / (2**120 - 1)))


RARE, COMMON = 1 / 2000, 1 / 4
SLOW_CHAINS = {
    "two states that hardly switch": ([1e-10], [2e-10]),
    "a long fair walk": ([0.5] * 99_999, [0.5] * 99_999),
    "two wells": ([RARE] * 5 + [COMMON] * 6, [COMMON] * 5 + [RARE] * 6),
}


@pytest.fixture(scope="module", params=SLOW_CHAINS)
def slow(request):
    """The matrix of a chain that mixes slowly, and its stationary distribution."""
    up, down = SLOW_CHAINS[request.param]
    return line(len(up) + 1, up, down), np.array(stationary_of_line(up, down), float)


def test_a_slow_chain_has_its_stationary_distribution(slow):
    P, stationary = slow
    assert_proven(st.chain(unpaid(P)).stationary, stationary)


def test_a_slow_chain_has_its_gain(slow):
    P, stationary = slow
    position = np.arange(len(stationary))
    gains = np.full(len(stationary), np.sum(stationary * position))
    assert_proven(st.solve_average(st.MRP(P, position)), gains)


def test_a_slow_chain_has_its_visits_on_the_way_from_end_to_end(slow):
    P, stationary = slow
    last, flows = len(stationary) - 1, stationary[:-1] * P.diagonal(1)
    resistance_ahead = np.cumsum(1 / flows[::-1])[::-1]
    visits = st.chain(unpaid(P, terminal=[last]), start=0).visits
    assert_proven(visits, [*stationary[:-1] * resistance_ahead, 1], slack=1e-11)


def test_the_deeper_of_two_wells_holds_a_chain_500_times_as_long():
    stationary = st.chain(unpaid(line(12, *SLOW_CHAINS["two wells"]))).stationary
    assert_allclose(stationary.values[[0, -1]], [0.001992016, 0.996007984], rtol=0, atol=5.1e-10)


# Large grids and stopping problems.


def test_the_safest_way_over_a_large_frozen_lake_is_found():
    holes, goal = np.random.default_rng(0).random(100**2) < 0.1, np.arange(100**2) == 100**2 - 1
    holes[[0, -1]] = False
    P = [square(100, np.roll([1 / 3, 1 / 3, 0, 1 / 3], way)) for way in range(4)]
    lake = mdp_of(P, np.zeros(100**2), terminal=np.flatnonzero(holes | goal).tolist())
    solution = st.reach(lake, goal)
    followed, hopeless = under(P, solution.choices), solution.upper == 0
    earned = goal + total_by_lu(followed, followed @ goal, goal | hopeless)
    assert_proven(solution, earned, slack=1e-9)
    best = np.max([moves @ earned for moves in P], axis=0)
    assert_allclose(best[~holes & ~goal], earned[~holes & ~goal], rtol=1e-6)


def test_a_fair_walk_in_a_square_meets_one_corner_before_the_other():
    P, goal, pit = square(100, [0.25] * 4), np.arange(100**2) == 0, np.arange(100**2) == 100**2 - 1
    chances = goal + total_by_lu(P, P @ goal, goal | pit)
    assert_proven(st.reach(unpaid(P), goal, avoid=pit), chances, slack=1e-10)


def test_a_fair_walk_in_a_square_gains_the_mean_of_its_rewards():
    rewards = np.random.default_rng(0).random(100**2)
    solution = st.solve_average(st.MRP(square(100, [0.25] * 4), rewards))
    assert_proven(solution, np.full(100**2, rewards.mean()))


def test_stopping_a_fair_walk_earns_the_concave_envelope_of_the_prizes():
    n = 10_000
    x = np.arange(n)
    prizes = 2 + np.sin(20 * x / n) + np.sin(np.pi * x / n)
    walk = sparse.block_diag([line(n, 0.5, 0.5), [[1]]])
    stop = sparse.coo_array((np.ones(n + 1), (range(n + 1), [n] * (n + 1))))
    R = np.column_stack([np.zeros(n + 1), [*prizes, 0]])
    R[[0, n - 1], 0] = -np.inf  # at either end the walk must stop
    hull = ConvexHull([*zip(x, prizes, strict=True), (0, -1), (n - 1, -1)])
    corners = np.sort(hull.vertices[hull.vertices < n])
    solution = st.solve(mdp_of([walk, stop], R, terminal=[n]), 1)
    assert_proven(solution, [*np.interp(x, corners, prizes[corners]), 0])


def test_a_penalty_elsewhere_does_not_hide_the_better_loop():
    mdp = st.MDP.from_pairs([[1, 0], [1, 0], [0, 1]], [-3, -2, -1e9], [0, 2, 3])
    solution = st.solve_average(mdp)
    assert (solution.value(0), solution.action(0)) == (pytest.approx(-2, rel=1e-6), 1)


def test_a_machine_that_may_break_for_good_is_replaced_in_time():
    P = [[[0.7, 0.3, 0], [0, 0.7, 0.3], [0, 0, 1]], [[1, 0, 0], [1, 0, 0], [0, 0, 1]]]
    mdp = st.MDP.from_arrays(P, [[0, -20], [-0.3, -20], [-1e4, -1e4]], layout="action-first")
    assert st.solve_average(mdp).value(0) == pytest.approx(-60 / 13, rel=1e-6)


@pytest.mark.parametrize("fee", [1e9, 1e12, 1e20])
def test_the_only_exit_is_taken_whatever_it_costs(fee):
    mdp = st.MDP.from_pairs([[0, 1, 0], [0, 0, 1], [1, 0, 0]], [1, fee, 1], [0, 2, 3, 3])
    solution = st.solve(mdp, 1, minimize=True)
    assert (solution.value(0), solution.action(0)) == (pytest.approx(fee, rel=1e-6), 1)


def test_random_halves_that_rarely_swap_have_their_gain():
    n, rare, rng = 2000, 1e-8, np.random.default_rng(0)
    states = np.repeat(np.arange(n), 3)
    A, B = (
        sparse.csr_array(
            (rng.dirichlet(np.ones(3), n).ravel(), (states, rng.integers(n, size=3 * n))), (n, n)
        )
        for _ in range(2)
    )
    P = sparse.block_array([[A * (1 - rare), A * rare], [B * 2 * rare, B * (1 - 2 * rare)]])
    mrp = st.MRP(P.tocsr(), 1.0 * (np.arange(2 * n) < n))
    assert st.solve_average(mrp).values == pytest.approx(2 / 3, rel=1e-6)
