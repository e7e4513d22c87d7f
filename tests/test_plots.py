"""What the pictures show, read back from their axes."""

import io

import numpy as np
import polars as pl
import pytest
from conftest import ROOT, needs
from hypothesis import given, settings
from hypothesis import strategies as some
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats

import steersman as st
from steersman import bandits as b

MACHINE = ROOT / "examples" / "machine.csv"


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def texts(ax):
    ax.figure.savefig(io.BytesIO(), dpi=40)  # a warning, as of a missing letter, is an error
    return [text.get_text() for text in ax.findobj(Text) if text.get_text()]


def arrows(ax):
    """For each cell, as (x, y) of the axes, the ways in which its arrows point on the page."""
    [quiver], found = ax.findobj(Quiver), {}
    for x, y, u, v in zip(quiver.X, quiver.Y, quiver.U, quiver.V, strict=True):
        tail, head = ax.transData.transform([(x, y), (x + u, y + v)])
        way = {(0, 1): "N", (1, 0): "E", (0, -1): "S", (-1, 0): "W"}[tuple(np.sign(head - tail))]
        found.setdefault((round(x), round(y)), set()).add(way)
    return found


def test_a_grid_has_its_values_and_an_arrow_for_every_tied_action(ax):
    solution = st.solve(st.examples.gridworld(), 0.9)
    assert solution.plot(ax=ax) is ax
    assert texts(ax)[:5] == ["22.0", "24.4", "22.0", "19.4", "17.5"]
    assert [arrows(ax)[x, 0] for x in range(5)] == [{"E"}, {*"NESW"}, {"W"}, {*"NESW"}, {"W"}]
    assert arrows(ax) == {(c, r): set(solution.best_actions((r, c))) for r, c in solution.policy}
    assert ax.yaxis_inverted()


def test_a_grid_read_from_a_table_or_laid_out_as_x_and_y_points_the_right_way(ax):
    def outcomes(cell, move):
        x, y = cell[0] + (move == "right") - (move == "left"), cell[1] + (move == "up")
        yield 1, (min(max(x, 0), 2), min(y, 1)), -1

    mdp = st.MDP.from_function((0, 0), ["up", "left", "right"], outcomes, terminal=[(1, 1)])
    st.solve(st.MDP.from_table(mdp.to_frame()), 1).plot(ax=ax)
    assert arrows(ax) == {
        (0, 0): {"N", "E"},
        (1, 0): {"N"},
        (2, 0): {"N", "W"},
        (0, 1): {"E"},
        (2, 1): {"W"},
    }
    assert not ax.yaxis_inverted()


def test_numbered_actions_get_their_arrows_from_where_they_lead(ax):
    lake = st.solve(st.load("gym:FrozenLake-v1"), 0.99)
    lake.plot(ax=ax, position=lambda s: divmod(s, 4) if s < 16 else None)
    gymnasiums = "WSEN"
    assert arrows(ax) == {
        (s % 4, s // 4): {gymnasiums[a] for a in lake.best_actions(s)} for s in range(16)
    }


def test_a_jump_off_a_cliff_does_not_hide_the_grid(ax):
    cliff = st.solve(st.load("gym:CliffWalking-v1"), 1)
    cliff.plot(ax=ax, position=lambda s: divmod(s, 12) if s < 48 else None)
    assert (arrows(ax)[0, 3], arrows(ax)[5, 2], ax.yaxis_inverted()) == ({"N"}, {"E"}, True)


def test_one_gain_for_all_states_gives_way_to_the_bias(ax):
    solution = st.solve_average(st.examples.queue())
    assert_allclose(solution.plot(ax=ax).lines[0].get_ydata(), solution.bias)


def test_one_state_variable(ax):
    solution = st.solve(st.examples.gambler(), 1)
    x, y = solution.plot(ax=ax).lines[0].get_data()
    assert (x.tolist(), y[49]) == ([*range(1, 100)], pytest.approx(0.4))
    dots = np.vstack([dots.get_offsets() for dots in solution.plot("policy").collections])
    assert sorted(dots[dots[:, 0] == 64, 1]) == [11, 14, 36]


def test_two_state_variables(ax):
    solution = st.solve(st.examples.jacks_car_rental(), 0.9)
    moves = solution.plot("policy", ax).collections[0].get_array()
    assert (moves[20, 0], moves[0, 20]) == (5, -4)
    assert solution.plot().collections[0].get_array()[10, 10] == pytest.approx(574.948324)


def test_the_bounds_close_round_the_answer(ax):
    solution = st.solve(st.examples.forest(), 0.9, method="value-iteration", record=True)
    upper, lower = (line.get_ydata() for line in solution.plot("bounds", ax).lines)
    assert (upper > 0).all()
    assert (lower < 0).all()
    assert upper[-1] - lower[-1] < 1e-5 * (upper[0] - lower[0])


def test_backup_diagrams_have_the_numbers_of_the_equation(ax):
    solution = st.solve(st.load(MACHINE), 0.9)
    of_v, of_q = (
        texts(solution.plot_backup("worn", ax=ax)),
        texts(solution.plot_backup("worn", "run")),
    )
    both = {"p = 0.6, r = 70", "p = 0.4, r = 70", "worn: v = 618.18", "failing: v = 496.36"}
    assert both | {"run: q = 582.51", "worn\nv = 618.18"} <= set(of_v)
    assert both | {"worn, run\nq = 582.51", "service: q = 618.18"} <= set(of_q)


def test_a_small_graph_is_whole_and_a_large_one_says_that_it_is_not(ax):
    shown = texts(st.load(MACHINE).plot(ax))
    assert {"new", "worn", "failing", "scrapped", "replace\n-300", "0.667"} <= set(shown)
    assert sum(text.arrow_patch is not None for text in ax.texts if not text.get_text()) == 6 + 10
    assert "only some" in st.examples.random(50_000).plot().get_title("left")


def test_curves_have_their_bands(ax):
    result = b.simulate(b.EpsilonGreedy(), b.Testbed(), horizon=50, runs=200)
    assert_allclose(result.plot("regret", ax).lines[0].get_ydata(), result.regret)
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(result.final_regret.high)
    assert 1 < (top - result.regret[-1]) / (stats.t(199).ppf(0.975) * result.regret_se[-1]) < 2
    learnt = st.learn(st.examples.grid_4x3(), discount=1, episodes=1000, runs=3)
    assert_allclose(learnt.plot().lines[0].get_ydata(), learnt.curve.reshape(100, 10).mean(1))


def test_posteriors_and_estimates(ax):
    agent = b.Agent(b.EpsilonGreedy(1), ["a", "b"], seed=0)
    for _ in range(300):
        decision = agent.choose()
        agent.reward(decision.id, decision.id % (2 if decision.arm == "a" else 5) == 0)
    outlines = [shape.get_paths()[0].vertices for shape in agent.plot(ax).collections]
    peaks = [x[y.argmin()] for x, y in map(np.transpose, outlines)]
    assert_allclose(
        peaks, agent.status()["mean"], atol=0.002
    )  # the mode of a Beta from a flat prior
    found = b.assess(agent, "a")
    assert list(found.plot().lines[0].get_xdata()) == [found.ips.low, found.ips.high]
    assert found.logged.value == pytest.approx(agent.log()["reward"].mean())


def named(*names):
    table = {"state": names, "action": names, "next_state": [*names[1:], "end"], "reward": 1}
    return st.solve(st.MDP.from_table(pl.DataFrame(table)), 0.5)


def test_names_show_as_typed(command, tmp_path):
    names = "$a$ or $b$", "_hidden", r"$\nosuch$"
    named(*names).model.save(model := tmp_path / "model.csv")
    for verb, *flags in ["solve", "--discount", 1], ["explain"]:
        assert command(verb, model, *flags, "--plot", tmp_path / "plot.svg").code == 0
        assert all(f">{name}<" in (tmp_path / "plot.svg").read_text("utf-8") for name in names)


def test_chinese_is_drawn_with_a_font_that_has_it(ax):
    fonts = " ".join(font_manager.findSystemFonts())
    needs("CJK" in fonts or "wqy" in fonts, "a Chinese font")
    solution = named("状态一", "继续")
    for drawn in solution.plot(ax=ax), solution.plot("policy"), solution.model.plot():
        assert "状态一" in texts(drawn)


def test_large_models_keep_their_pictures_small(ax):
    st.solve(st.examples.grid("G" + "." * 149 + ("\n" + "." * 150) * 149), 0.9).plot(ax=ax)
    assert len(texts(ax)) < 30
    assert 50 < len(arrows(ax)) < 300
    assert len(st.solve(st.examples.random(20_000), 0.5).plot().lines[0].get_xdata()) == 500


NAMES = some.one_of(
    *(
        some.lists(name, min_size=1, max_size=5, unique=True)
        for name in (
            some.integers(-3, 3),
            some.tuples(some.integers(0, 3), some.integers(0, 3)),
            some.sampled_from(["1", "01", "nan", "(1, 2)", "()", "a", "N", "S", (1, 2, 3), 0.5]),
        )
    )
)


@settings(max_examples=25)
@given(NAMES, NAMES, some.sampled_from([0.5, 1]), some.sampled_from([0, 1, -1]), some.randoms())
def test_any_model_can_be_drawn(states, actions, discount, reward, rng):
    """At discount 1, values may be infinite."""

    def outcomes(state, action):
        return [(0.5, rng.choice([*states, "end"]), reward) for _ in range(2)]

    start = dict.fromkeys(states, 1 / len(states))
    mdp = st.MDP.from_function(start, lambda state: actions * (state != "end"), outcomes)
    solution, axes = st.solve(mdp, discount), Figure().subplots(3)
    drawn = solution.plot("values", axes[0]), solution.plot("policy", axes[1])
    for ax in *drawn, solution.plot_backup(states[0], ax=axes[2]):
        assert ax.has_data() or "no finite value" in ax.get_title("left")
    texts(axes[0])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda grid: grid.plot("colours"), "there is no plot 'colours'"),
        (lambda grid: grid.model.plot("policy"), "takes Matplotlib's axes"),
        (lambda grid: grid.plot("bounds"), "record=True"),
        (lambda grid: grid.plot(position=lambda cell: cell[0]), "the same position"),
        (lambda grid: grid.plot(position=lambda cell: (*cell, 1)), "one finite number, or two"),
        (lambda grid: grid.plot(position=lambda cell: None), "at least one state"),
        (lambda grid: st.solve(grid.model, horizon=2).plot_backup((0, 0)), "no horizon"),
        (lambda grid: st.solve(st.examples.student(), 1).plot("policy"), "an MRP has no policy"),
    ],
)
def test_refusals(draw, message):
    with pytest.raises(st.InputError, match=message):
        draw(st.solve(st.examples.gridworld(), 0.9))


@pytest.mark.parametrize(
    "line",
    [
        "solve forest --discount 0.9 --record",
        "solve queue --average --against uniform",
        "evaluate grid-4x4 --policy uniform --discount 1",
        "reach grid-4x3 (0,3) --horizon 5",
        "explain student --state Pub --discount 1",
        "explain forest --state 1 --action cut --discount 0.9",
        "learn student --method td --discount 0.9 --episodes 100",
        "learn forest --discount 0.9 --episodes 1",
        "compare --policy epsilon-greedy --sweep epsilon=0.01,0.5 --runs 2 --horizon 9",
    ],
)
def test_commands_take_plot(command, tmp_path, line):
    assert command(*line.split(), "--plot", tmp_path / "plot.pdf").code == 0
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")
