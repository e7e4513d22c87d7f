"""Values over the states."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from steersman.core import checks
from steersman.core.arrays import Floats, Integers, Mask
from steersman.core.errors import InputError
from steersman.models.model import MDP
from steersman.models.names import Names
from steersman.planning.average import Average
from steersman.planning.contrast import Contrast
from steersman.planning.solution import Solution
from steersman.planning.steps import v_from_q
from steersman.views.digits import accuracy, brief, rounded_up
from steersman.views.plots import canvas
from steersman.views.plots.canvas import MAX_NAMED, drawing, framed, literal, thinned
from steersman.views.plots.cells import Cells, plane
from steersman.views.plots.curves import closing_bounds
from steersman.views.plots.policies import TIED, Marks, marks, policy, when
from steersman.views.plots.positions import Compass, Placed, Position, compass, placed
from steersman.views.summary import payment
lazy from steersman.learning.prediction import Prediction


class Valued(NamedTuple):
    """A number for each state, within its bounds. NaN where there is none."""

    states: Names
    ends: Mask
    values: Floats
    low: Floats
    high: Floats
    label: str
    remark: str


def of_solution(ax: Axes | None, solution: Solution, kind: str, position: Position) -> Axes:
    if (kind := checks.one_of("plot", kind, ("values", "policy", "bounds"))) == "bounds":
        return closing_bounds(ax, solution)
    if kind == "policy" and not isinstance(solution.model, MDP):
        raise InputError("an MRP has no policy to plot")
    found = panels(solution, position)
    return found.get(kind.title(), next(iter(found.values())))(ax)


def of_contrast(ax: Axes | None, contrast: Contrast, position: Position) -> Axes:
    """Of many states that have only names, those that improve the most."""
    model, better, error = contrast.solution.model, contrast.improvements, contrast.errors
    numbers = np.where(abs(better) > error, better, 0.0), better - error, better + error
    proven = f"proven to within {rounded_up(contrast.error_bound)}"
    if 0 < (shown := error.max(where=numbers[0] != 0, initial=0)) < contrast.error_bound / 100:
        proven = f"proven to within {rounded_up(float(shown))}, where not shown as 0"
    texts = "improvement on the other policy", error_remark(contrast.solution, proven)
    valued = Valued(model.states, model.is_terminal, *numbers, *texts)
    place = placed(model.states, model.is_terminal, position)
    if not place.variables and model.n_states > MAX_NAMED:
        most = np.argsort(-abs(better), kind="stable")[: 2 * MAX_NAMED // 3]
        valued = valued._replace(remark=f"the largest {len(most)}; {valued.remark}")
        place = Placed(most, place.at[most])
    grid = compass(model, place)
    return _grid_world(ax, valued, None, place, grid) if grid else _values(ax, valued, place)


def of_prediction(ax: Axes | None, found: Prediction, position: Position) -> Axes:
    ends, numbers = (found.visits == 0) & (found.values == 0), (found.values, found.low, found.high)
    place, remark = placed(found.states, ends, position), f"by {found.method}"
    if place.variables != 2:  # a plane of cells has no room for them
        remark += ", with 95% intervals"
        remark += "; a triangle marks an infinite side" * bool(np.isinf(numbers[1:]).any())
    return _values(ax, Valued(found.states, ends, *numbers, "value", remark), place)


def panels(solution: Solution, position: Position = None) -> dict[str, Callable[..., Axes]]:
    """The pictures that suit a solution, by their captions."""
    model, valued = solution.model, _valued(solution)
    place = placed(model.states, model.is_terminal, position)
    found: dict[str, Callable[..., Axes]] = {}
    if grid := compass(model, place):
        found["Values and policy"] = lambda ax: _grid_world(
            ax, valued, marks(solution), place, grid
        )
    else:
        found["Values"] = lambda ax: _values(ax, valued, place)
        if isinstance(model, MDP):
            found["Policy"] = lambda ax: policy(ax, marks(solution), place)
    if solution.history:
        found["Bounds"] = lambda ax: closing_bounds(ax, solution)
    return found


def _valued(solution: Solution) -> Valued:
    model, paid = solution.model, payment(solution)
    labels = {"reward": f"expected {paid}", "reach": "chance to reach", "average": f"{paid} a step"}
    label = labels[solution.criterion.kind]
    numbers = solution.values, solution.lower, solution.upper
    remark = error_remark(solution, accuracy(solution))
    if isinstance(solution, Average) and solution.lower.max() <= solution.upper.min():
        bias, error = solution.bias, solution.bias_error
        remark = f"the {label} is {solution.start_value:z.6g} from every state"
        label, numbers = "bias", (bias, bias - error, bias + error)
    remark = "; ".join(filter(None, [remark, when(solution)]))
    return Valued(model.states, model.is_terminal, *numbers, label, remark)


def error_remark(solution: Solution, proven: str) -> str:
    if solution.model.counts is not None:
        return "of an estimated model, whose sampling error is not shown"
    return proven


@drawing
def _grid_world(
    ax: Axes, valued: Valued, marked: Marks | None, place: Placed, grid: Compass
) -> None:
    cells, values = Cells(ax, grid.at), valued.values[place.states]
    cells.shade(values, valued.label)
    written = cells.write(values, valued.ends[place.states], share=0.55)
    stride = cells.point(*_arrows(marked, place, grid), written) if marked else 1
    for axis, sign in zip((ax.xaxis, ax.yaxis), grid.signs, strict=True):
        axis.set_inverted(sign < 0)
    canvas.caption(ax, valued.remark + f"; arrows {stride} cells apart" * (stride > 1))


def _arrows(marked: Marks, place: Placed, grid: Compass) -> tuple[Integers, Floats]:
    """The cells and ways of the tied actions or, if the policy draws lots, its likelier ones."""
    mdp, strength = marked.followed.mdp, marked.strength
    strongest = v_from_q(mdp, strength, minimize=False)[mdp.pair_states]
    cell = place.of(mdp.pair_states, mdp.n_states)
    pairs = (strength > 0) & (strength >= TIED * strongest) & (cell >= 0)
    return cell[pairs], grid.ways[mdp.pair_actions[pairs]] * grid.signs


@drawing
def _values(ax: Axes, valued: Valued, place: Placed) -> None:
    going = ~valued.ends[place.states]
    if place.variables == 2:
        cells = plane(ax, place.at, valued.remark)
        cells.shade(valued.values[place.states], valued.label)
        cells.write(valued.values[place.states], ~going)
    elif place.variables or np.count_nonzero(going) > MAX_NAMED:
        _line(ax, valued, Placed(place.states[going], place.at[going]))
    else:
        _bars(ax, valued, place.states[going])


def _line(ax: Axes, valued: Valued, place: Placed) -> None:
    """Over the one state variable or, with none, in order of value."""
    finite = np.isfinite(valued.values[place.states])
    states, remarks = place.states[finite], [valued.remark]
    keys = place.at[finite, 0] if place.variables else valued.values[states]
    states = states[order := np.argsort(keys, kind="stable")]
    x = keys[order] if place.variables else np.arange(1.0, len(states) + 1)
    remarks += [f"{np.count_nonzero(~finite):,} with no finite value are left out"] * (
        not finite.all()
    )
    remarks += ["the mean and the range of each stretch"] * (len(x) > canvas.MAX_POINTS)
    across = "state" if place.variables else "states, in order of value"
    framed(ax, across, valued.label, "\n".join(remarks))
    canvas.whole_ticks(ax.xaxis)
    if len(x):
        y, (low, high) = valued.values[states], _drawn_ends(valued, states)
        limits = thinned(np.fmin(low, y), np.minimum), thinned(np.fmax(high, y), np.maximum)
        canvas.band(ax, thinned(x), thinned(y), *limits, marker="o" * (len(y) <= MAX_NAMED))
        for ends, drawn, marker in zip((valued.low, valued.high), (low, high), "v^", strict=True):
            if len(infinite := np.flatnonzero(np.isinf(ends[states]))):
                some = infinite[:: 1 + len(infinite) // canvas.MAX_POINTS]
                ax.scatter(x[some], drawn[some], 12, canvas.GREY, marker=marker)
        if np.ptp(ax.get_ylim()) < 1e-5 * abs(y[0]):  # or it would magnify mere rounding
            ax.set_ylim(y[0] - abs(y[0]) / 10, y[0] + abs(y[0]) / 10)


def _drawn_ends(valued: Valued, states: Integers) -> tuple[Floats, Floats]:
    """The bounds, with an infinite side of a finite value just beyond all else that is drawn."""
    values, low, high = (part[states] for part in (valued.values, valued.low, valued.high))
    numbers = np.concatenate([values, low, high])
    if not len(finite := numbers[np.isfinite(numbers)]):
        return low, high
    gap = (np.ptp(finite) or abs(finite[0]) or 1) / 5
    edges = finite.min() - gap, finite.max() + gap
    shown = np.isfinite(values)
    return np.where(shown, low.clip(*edges), low), np.where(shown, high.clip(*edges), high)


def _bars(ax: Axes, valued: Valued, states: Integers) -> None:
    """Bars that join others on the same axes are thinner, and of another colour."""
    earlier, values = len(ax.containers), valued.values[states]
    colour = canvas.COLOURS[(5 - earlier) % len(canvas.COLOURS)]
    lengths = np.where(np.isfinite(values), values, 0)
    ax.barh(range(len(states)), lengths, 0.6 / (1 + earlier), color=colour)
    lows, highs = _drawn_ends(valued, states)
    for row, (s, value, low, high) in enumerate(zip(states, values, lows, highs, strict=True)):
        ax.plot([low, high], [row, row], "k", solid_capstyle="butt", label=canvas.UNLISTED)
        for end, drawn, marker in (valued.low[s], low, "<"), (valued.high[s], high, ">"):
            if np.isinf(end) and np.isfinite(drawn):
                ax.scatter(drawn, row, 20, "k", marker=marker, zorder=3)
        right = max(x for x in (0, value, high) if np.isfinite(x))
        figure = "" if np.isnan(value) else brief(value)
        canvas.label(ax, figure, (right, row), (4, -10 * earlier), va="center")
    ax.margins(x=0.15)
    ax.locator_params("x", nbins=5)
    framed(ax, valued.label, "", valued.remark)
    canvas.name_rows(ax, (literal(valued.states[s]) for s in states))
