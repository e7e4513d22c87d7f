"""Curves over pulls, episodes, iterations and parameters, each within its error."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from steersman.core import checks
from steersman.core.arrays import Floats
from steersman.core.errors import InputError
from steersman.core.estimates import Estimate
from steersman.views.plots.canvas import (
    BLUE,
    GREY,
    MAX_POINTS,
    RED,
    band,
    drawing,
    framed,
    legend,
    literal,
    thinned,
    whole_ticks,
)
lazy from steersman.bandits.results import Comparison, Run, Sweep
lazy from steersman.planning.solution import Solution

TITLES = {"reward": "mean reward", "optimal": "share of optimal pulls", "regret": "regret"}
MAX_LINES = 14
STRETCHES = 100  # of episodes


@drawing
def over_pulls(ax: Axes, study: Comparison, kind: str) -> None:
    kind, best = checks.one_of("plot", kind, TITLES), set(study.ranking()[:MAX_LINES])
    names = [name for name in study if name in best]
    for result in map(study.__getitem__, names):
        band(ax, thinned(np.arange(1.0, result.horizon + 1)), *result._band(kind, thinned))
    some = f"; the best {len(names)} of {len(study):,}" * (len(names) < len(study))
    _framed_as(ax, "pull", kind, result.runs, some)
    legend(ax, names)


@drawing
def parameter_study(ax: Axes, sweep: Sweep, kind: str) -> None:
    """A line over the first parameter, for each setting of the others."""
    kind, lines = checks.one_of("plot", kind, TITLES), defaultdict(list)
    measure = {"reward": "mean_reward", "optimal": "optimal_share", "regret": "final_regret"}[kind]
    for name, result in sweep.items():
        (_, x), *others = sweep.settings(name).items()
        label = ", ".join(f"{key} = {value}" for key, value in others)
        lines[label or result.policy.partition("(")[0]].append((x, *getattr(result, measure)[:3]))
    for points in lines.values():
        numeric = all(isinstance(x, int | float) for x, *_ in points)
        points = sorted(points) if numeric else [(literal(x), *rest) for x, *rest in points]
        band(ax, *map(np.array, zip(*points, strict=True)), marker="o")
        if numeric and points[-1][0] >= 20 * points[0][0] > 0:
            ax.set_xscale("log")
    _framed_as(ax, literal(sweep.parameters[0]), kind, result.runs)
    legend(ax, list(lines))


def _framed_as(ax: Axes, across: str, kind: str, runs: int, more: str = "") -> None:
    framed(ax, across, TITLES[kind], _runs(runs) + ", with 95% bands" * (runs > 1) + more)
    if kind == "optimal":
        ax.yaxis.set_major_formatter(PercentFormatter(1))


def _runs(runs: int) -> str:
    return f"means of {runs:,} runs" if runs > 1 else "one run"


@drawing
def running_mean(ax: Axes, run: Run) -> None:
    framed(ax, "pull", "running mean reward")
    ax.plot(thinned(np.arange(1.0, len(run.arms) + 1)), thinned(run.running_mean), BLUE)
    ax.axhline(run.means.max(), color=GREY, linestyle="--")
    legend(ax, ["the policy", "the best arm's mean"])


@drawing
def learning_curve(ax: Axes, rewards: Floats, name: str, costs: bool) -> None:
    """From rewards [runs, episodes]. The band is the spread of the runs or, with one, its own."""
    (runs, episodes), stretches = rewards.shape, min(STRETCHES, -(-rewards.shape[1] // 5))
    parts = np.array_split(rewards, stretches, axis=1)
    means = [Estimate.of_mean(part.mean(1) if runs > 1 else part[0])[:3] for part in parts]
    middles = [part.mean() for part in np.array_split(np.arange(1, episodes + 1), stretches)]
    band(ax, middles, *np.transpose(means), marker="o" * (stretches == 1))
    remark = f"{_runs(runs)}, exploring included, with 95% bands"
    framed(ax, "episode", f"{'cost' if costs else 'reward'} of an episode", remark)
    legend(ax, [name])


@drawing
def closing_bounds(ax: Axes, solution: Solution) -> None:
    """The scale is logarithmic to both sides of the answer, so that the last digits show too."""
    if not (history := solution.history):
        raise InputError("to plot the bounds, solve with record=True (--record)")
    shown = [history[i] for i in np.unique(np.linspace(0, len(history) - 1, MAX_POINTS, dtype=int))]
    x, answer = [step.iteration for step in shown], solution.start_value
    middle = np.array([step.solution.start_value for step in shown]) - answer
    error = np.array([step.solution.error_bound for step in shown])
    ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(solution.error_bound or 1e-15)))
    ax.yaxis.get_major_locator().set_params(numticks=9)  # type: ignore[call-arg]
    ax.plot(x, middle + error, color=RED, marker="v" * (len(x) < 40))
    ax.plot(x, middle - error, color=BLUE, marker="^" * (len(x) < 40))
    ax.fill_between(x, middle - error, middle + error, color=GREY, alpha=0.15, linewidth=0)
    whole_ticks(ax.xaxis)
    framed(ax, "iteration", f"distance from {answer:.7g}", f"the start value, by {solution.method}")
    legend(ax, ["proven upper bound", "proven lower bound"])
