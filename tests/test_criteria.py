"""Known answers at γ = 1, over a horizon, on average, and with exploration."""

import json
import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import steersman as st

INF = math.inf


def model(*rows, start=None):
    """From (state, action, next state, probability, reward)."""
    columns = ("state", "action", "next_state", "probability", "reward")
    return st.MDP.from_table(dict(zip(columns, zip(*rows, strict=True), strict=True)), start=start)


def line(n, up, down, wait=False):
    """Each state moves up, down or nowhere, and pays 1. With `wait`, it may also stay for sure."""
    s, step = np.arange(n), 1 + wait
    targets = np.c_[np.minimum(s + 1, n - 1), np.maximum(s - 1, 0), s].ravel()
    entries = np.tile([up, down, 1 - (up + down)], n), (np.repeat(s * step, 3), targets)
    P = sparse.csr_array(entries, (n * step, n))
    if wait:
        P += sparse.csr_array((np.ones(n), (2 * s + 1, s)), P.shape)
    return st.MDP.from_pairs(P, np.ones(n * step), np.arange(n + 1) * step)


def close(actual, expected, digits=6):
    assert_allclose(actual, expected, rtol=0, atol=0.51 * 10.0**-digits)


def test_b1_a_geometric_end():
    mrp = st.MRP([[0.5, 0.5], [0, 0]], [-1, 0])
    close(st.solve(mrp, 1).values, [-2, 0], 12)


def test_b2_the_first_action_never_ends():
    solution = st.solve(model(("s", "stay", "s", 1, -1), ("s", "quit", "end", 1, -1)), 1)
    assert (solution.value("s"), solution.action("s")) == (pytest.approx(-1), "quit")


def test_b3_waiting_ties_but_never_arrives():
    mdp = model(
        ("s", "wait", "s", 1, 0), ("s", "try", "goal", 0.25, 0), ("s", "try", "sink", 0.75, 0)
    )
    solution = st.reach(mdp, "goal")
    assert (solution.value("s"), solution.action("s")) == (pytest.approx(0.25), "try")
    assert solution.best_actions("s") == ["wait", "try"]


def test_b4_the_most_cost_is_infinite_and_the_policy_earns_it():
    rows = ("0", "a", "1", 1, 1), ("0", "b", "0", 1, 1), ("1", "go", "goal", 1, 1)
    mdp = model(*rows, ("1", "back", "0", 0.5, 1), ("1", "back", "goal", 0.5, 1))
    most = st.solve(mdp, 1, until="goal")
    assert most.values.tolist() == [INF, INF, 0]
    assert st.evaluate(mdp, most.policy, until="goal").values.tolist() == [INF, INF, 0]
    assert st.solve(mdp, 1, until="goal", minimize=True).value("0") == pytest.approx(2)


def test_b5_the_best_action_depends_on_the_steps_left():
    rows = ("s", "fast", "goal", 0.6, 0), ("s", "fast", "sink", 0.4, 0), ("s", "slow", "t", 1, 0)
    mdp = model(*rows, ("t", "on", "goal", 1, 0))
    one, two = (st.reach(mdp, "goal", horizon=steps) for steps in (1, 2))
    assert (one.action("s"), one.value("s")) == ("fast", pytest.approx(0.6))
    assert (two.action("s"), two.value("s"), two.policy.at(1)["s"]) == ("slow", 1, "fast")
    assert st.reach(mdp, "goal", horizon=2, policy=two.policy).value("s") == pytest.approx(1)


def test_b6_a_periodic_chain():
    mrp = st.MRP([[0, 1], [1, 0]], [0, 2])
    close(st.solve_average(mrp).values, [1, 1], 9)
    close(st.solve_average(mrp).bias, [-0.5, 0.5], 9)
    close(st.chain(mrp).stationary.values, [0.5, 0.5], 12)


def test_b7_two_closed_classes():
    mrp = st.MRP([[0, 0.25, 0.75], [0, 1, 0], [0, 0, 1]], [0, 1, 3])
    close(st.solve_average(mrp).values, [2.5, 1, 3], 9)
    assert st.chain(mrp).classes == [((0,), False), ((1,), True), ((2,), True)]


def test_b8_a_total_with_no_limit_names_its_cycle():
    with pytest.raises(st.InputError, match=r"no limit.* up → down → up"):
        st.solve(st.MRP([[0, 1], [1, 0]], [1, -1], states=["up", "down"]), 1)
    with pytest.raises(st.InputError, match=r"from state 0 .* cycle 1 → 1.* losing without end"):
        st.solve(st.MRP([[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]], [0, 1, -1]), 1)


def test_the_student_at_discount_1():
    expected = [-12.543210, 1.456790, 4.320988, 10, 0.802469, -22.543210, 0]
    close(st.solve(st.examples.student(), 1, tol=1e-9).values, expected)


def test_the_4x4_grid():
    grid, solution = (
        st.examples.grid_4x4(),
        st.evaluate(st.examples.grid_4x4(), "uniform", 1, tol=1e-8),
    )
    top = [[solution.value((row, column)) for column in range(4)] for row in range(2)]
    close(top, [[0, -14, -20, -22], [-14, -18, -20, -20]])
    close(st.chain(grid, "uniform").steps.values, -solution.values, 5)
    assert st.solve(grid, until=[(0, 0)]).value((2, 3)) == pytest.approx(-5)


def test_the_4x3_grid():
    solution = st.solve(st.examples.grid_4x3(), 1, tol=1e-9)
    close([solution.value((0, column)) for column in range(3)], [0.811558, 0.867808, 0.917808])
    close(
        [solution.value((2, column)) for column in range(4)],
        [0.705308, 0.655308, 0.611416, 0.387925],
    )


@pytest.mark.parametrize("zero_stake", [False, True])
def test_the_gambler(zero_stake):
    solution = st.solve(st.examples.gambler(zero_stake=zero_stake), 1, tol=1e-11)
    close(solution.values[[25, 50, 51, 64]], [0.16, 0.4, 0.403098437, 0.504302924], 9)
    assert [set(solution.best_actions(s)) - {0} for s in (51, 64)] == [{1, 49}, {11, 14, 36}]
    assert 0 not in solution.policy.values()


def test_the_best_epsilon_greedy_policy_of_the_gridworld():
    grid = st.examples.gridworld()
    for method in ("auto", "value-iteration"):
        solution = st.solve(grid, 0.9, epsilon=0.1, tol=1e-8, method=method)
        close(solution.values[:5], [19.964085, 22.480705, 19.936001, 17.677154, 15.689338])
    assert (solution.action((0, 0)), solution.policy[0, 0]["N"]) == ("E", pytest.approx(0.025))
    greedy = {state: solution.action(state) for state in grid.states}
    close(st.evaluate(grid, greedy, 0.9, epsilon=0.1, tol=1e-8).values, solution.values)


def test_the_bus_engines_with_entropy():
    solution = st.solve(st.examples.bus_engines(), 0.9999, temperature=1, tol=1e-7)
    close([solution.policy[s]["replace"] for s in (30, 60, 89)], [0.004348, 0.034520, 0.072703])
    assert "entropy" in str(solution)


def test_tiny_chances_keep_their_relative_accuracy():
    solution = st.reach(line(400, 0.25, 0.75, wait=True), 399, avoid=0)
    for s in (1, 200, 398):
        true = Fraction(3**s - 1, 3**399 - 1)
        assert Fraction(solution.lower[s]) <= true <= Fraction(solution.upper[s])
        assert solution.values[s] == pytest.approx(float(true), rel=1e-6, abs=0)
    assert st.reach(line(400, 0.25, 0.75), 399, horizon=399).values[0] == pytest.approx(
        4.0**-399, rel=1e-9, abs=0
    )


def test_a_chain_that_takes_aeons():
    solution = st.solve(line(60, 0.25, 0.75), until=59)
    true = sum(2 * (3 ** (k + 1) - 1) for k in range(59))
    assert true > 1e28
    assert Fraction(solution.lower[0]) <= true <= Fraction(solution.upper[0])


def test_a_deep_chain_of_one_state_components():
    n = 300_000
    solution = st.solve(line(n, 0.5, 0, wait=True), until=n - 1, minimize=True)
    assert_allclose(solution.values, 2.0 * np.arange(n)[::-1], rtol=1e-8)
    assert st.reach(line(n, 0.5, 0.5, wait=True), n - 1, avoid=0).value(1) == pytest.approx(
        1 / (n - 1)
    )


@pytest.mark.parametrize(("size", "slip"), [(60, 2 / 3), (20, 0.2)])
def test_a_lake_on_which_one_can_dawdle_for_aeons(size, slip):
    cells = np.where(np.random.default_rng(0).random((size, size)) < 0.1, "X", ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    lake = st.examples.grid(
        "\n".join(map("".join, cells)), step=0, slip=slip, ends={"G": 1, "X": 0}
    )
    best = st.solve(lake, 1)
    earned = st.evaluate(lake, best.policy, 1)
    assert (earned.upper >= best.lower).all()
    assert (st.solve(lake, horizon=3000).lower <= best.upper).all()


def test_a_horizon_keeps_no_values_unless_asked():
    mdp = st.examples.random(2000, 2, 2)
    st.solve(mdp, horizon=2).action(0)
    tracemalloc.start()
    solution = st.solve(mdp, horizon=2000)
    solution.action(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 2000 / 4
    assert solution.step_values.shape == (2001, 2000)
    assert_allclose(solution.step_values[-6], st.solve(mdp, horizon=5).values)


@pytest.mark.parametrize("name", ["forest", "queue", "inventory", "bus-engines", "gridworld"])
def test_gain_and_bias_solve_the_optimality_equation(name):
    mdp = st.examples.named(name)
    solution = st.solve_average(mdp)
    assert_allclose(
        st.optimality_backup(mdp, solution.bias, 1), solution.values + solution.bias, atol=1e-6
    )
    assert st.chain(mdp, solution.policy).stationary.values @ solution.bias == pytest.approx(
        0, abs=1e-6
    )


def test_a_discount_and_a_target_together():
    solution = st.solve(line(4, 1, 0), 0.5, until=2, tol=1e-12)
    close(solution.values, [1.5, 1, 0, 2], 11)
    close(solution.q, [1.5, 1, 0, 2], 11)


def test_sets_of_states_in_every_form():
    grid = st.examples.grid("S.\n.G").with_labels({"top": lambda cell: cell[0] == 0})
    forms = "top", [(0, 0), "(0,1)"], np.array([cell[0] == 0 for cell in grid.states]), ["top"]
    assert {tuple(grid.select(form)) for form in forms} == {
        tuple(cell[0] == 0 for cell in grid.states)
    }
    assert grid.select((1, 1)).sum() == 1
    with pytest.raises(st.InputError, match=r"no state 'tip'.*labels are 'top'"):
        grid.select("tip")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "discount must be"),
        ({"discount": 1, "method": "policy-iteration"}, "for a discount below 1"),
        ({"discount": 1, "temperature": 1}, "need a discount below 1, or a horizon"),
        ({"discount": 0.9, "temperature": 1, "epsilon": 0.1}, "not both"),
        ({"discount": 0.9, "terminal_values": [1, 2, 3]}, "need horizon="),
        ({"discount": 0.9, "reward": "time"}, "no reward 'time'"),
        ({"horizon": -1}, "horizon must be"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(st.InputError, match=message):
        st.solve(st.examples.forest(), **options)


def test_the_command_writes_infinities_as_text(command, write, tmp_path):
    path = write("state,action,next_state,reward\na,stay,a,1\na,go,b,0\nc,stay,c,-1\n")
    for flags in [("--discount", 1), ("--until", "b")]:
        answer = json.loads(command("solve", path, *flags, "--start", "a", "--json").out)
        assert answer["start_value"] == "inf"
        assert [state["value"] for state in answer["states"]] == ["inf", "-inf", 0]
    assert command("solve", path, "--discount", 1, "--out", tmp_path / "v.xlsx").code == 0


def test_each_criterion_from_the_command(command, write):
    def start(*args):
        code, out, err = command(*args, "--json")
        assert code == 0, err
        assert command(*args).code == 0
        return json.loads(out)["start_value"]

    assert start("reach", "gambler", 100, "--start", 50) == pytest.approx(0.4)
    assert start("reach", "gambler", "--target", 100, "--start", 25, "--horizon", 1) == 0
    assert start(
        "reach", "gambler", 2, "--avoid", 0, "--start", 1, "--policy", "uniform"
    ) == pytest.approx(0.4)
    assert start("solve", "forest", "--average") == pytest.approx(0.81 * 4)
    assert start("evaluate", "forest", "--average", "--policy", "uniform") < 1
    last = write("State;Value\n0;2,5\n")
    assert start("solve", "forest", "--horizon", 1, "--terminal-values", last, "--start", 1) == 3.5
    assert start(
        "solve", "forest", "--discount", 0, "--temperature", 1, "--start", 0
    ) == pytest.approx(math.log(2))
    assert "takes no --discount" in command("solve", "forest", "--average", "--discount", 1).err


def test_explain(command, write):
    path = write("s,a,to,p,r\nx,go,y,0.5,1\nx,go,end,0.5,1\ny,spin,y,1,2\ny,go,x,1,0\nz,go,x,1,0\n")
    shown = " ".join(command("explain", path, "--start", "x").out.split())
    for fact in "Terminal end", "Unreachable z", "most total inf in x, y, z", "least total finite":
        assert fact in shown
    assert "3 that communicate, 1 of them closed" in shown
    equation = command("explain", path, "--state", "x", "--discount", 0.5).out
    assert "q(x, go) = 1 + 0.5 × (0.5 × v(y) + 0.5 × v(end))" in equation
    assert "= 1 + 0.5 × (0.5 × 4 + 0.5 × 0)" in equation
    assert "v(x) = max of q(x, a) = 2" in equation


def test_a_tiny_total_under_a_policy_that_draws_lots():
    corridor = st.examples.grid("X" * 30 + "\nS" + "." * 28 + "G", step=0, ends={"G": 1, "X": 0})
    total = st.evaluate(corridor, "uniform", 1).start_value
    assert total < 1e-11
    assert total == pytest.approx(
        st.reach(corridor, [(1, 29)], policy="uniform").start_value, rel=2e-6, abs=0
    )
    assert st.evaluate(corridor, "uniform", horizon=29).start_value == pytest.approx(
        4.0**-29, rel=1e-9, abs=0
    )


def test_a_cycle_that_breaks_even_is_only_a_way_round_to_a_target():
    rows = ("a", "on", "b", 1, 0.1), ("b", "on", "a", 1, -0.1), ("a", "quit", "end", 1, 0)
    solution = st.solve(model(*rows, ("b", "quit", "end", 1, 0)), until="end")
    close(solution.values, [0.1, 0, 0], 9)
    assert dict(solution.policy) == {"a": "on", "b": "quit"}


def test_a_value_of_0_that_is_the_difference_of_large_ones():
    rows = [("a", "go", t, p, 0) for t, p in [("b", 0.4), ("d", 0.4), ("end", 0.2)]]
    rows += [("b", "go", t, p, 0) for t, p in [("a", 0.3), ("d", 0.6), ("end", 0.1)]]
    rows += [
        ("c", "pay", "a", 1, -100),
        ("d", "quit", "c", 0.75, -1e-4),
        ("d", "quit", "end", 0.25, -1e-4),
    ]
    mdp = model(*rows, ("d", "bet", "c", 0.5, 50), ("d", "bet", "d", 0.5, 50))
    close(st.solve(mdp, 1).values, [0, 0, -100, 0, 0], 4)


def test_least_chances_that_underflow():
    n = 2000
    queues = [line(n, 0.3, service).transition_matrix() for service in (0.2, 0.35, 0.6)]
    mdp = st.MDP.from_arrays(queues, np.zeros(n), "action-first")
    solution = st.reach(mdp, n - 1, avoid=0, minimize=True)
    assert_allclose(solution.values[-800:], 0.5 ** np.arange(800.0)[::-1], rtol=1e-6)


def test_a_prohibitive_loop_does_not_blur_the_gains():
    rows = ("s", "go", "x", 0.5, 0), ("s", "go", "y", 0.5, 0), ("s", "stay", "s", 1, -1e12)
    close(
        st.solve_average(model(*rows, ("x", "go", "x", 1, 1), ("y", "go", "y", 1, 2))).values,
        [1.5, 1, 2],
        9,
    )
    walk = st.MRP(line(1001, 0.5, 0.5).transition_matrix(), np.arange(1001) - 500)
    close(st.solve_average(walk).values, 0, 6)
