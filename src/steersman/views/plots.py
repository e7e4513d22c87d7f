"""Pictures of results, on Matplotlib's axes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from steersman.core.arrays import Floats
from steersman.core.errors import InputError, listed, printable, quoted
from steersman.core.estimates import t_quantile
from steersman.core.files import checked_suffix, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from steersman.bandits.results import Result, Run, Sweep

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
DASHES = "-", "--", ":", "-."
MAX_POINTS = 500  # of a curve; a longer one is averaged over equal stretches
TITLES = {"reward": "mean reward", "optimal": "share of optimal pulls", "regret": "regret"}


def writer(path: Path) -> Callable[..., None]:
    """What draws panels side by side into this file, with no need of a display."""
    suffix = checked_suffix(path, [".png", ".svg", ".pdf"])

    def save(*panels: Callable[[Axes], object]) -> None:
        from matplotlib.figure import Figure

        figure = Figure((1.5 + 4.5 * len(panels), 4.5), dpi=150, layout="constrained")
        for panel, ax in zip(
            panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True
        ):
            panel(ax)
        for ax in figure.axes[:-1]:  # they share their lines
            ax.legend([], frameon=False)
        with replacing(path) as stream:
            figure.savefig(stream, format=suffix[1:])

    return save


def curves(results: Mapping[Any, Result], curve: str, ax: Axes | None) -> Axes:
    ax = _axes(ax, "pull", _title(curve))
    for number, result in enumerate(results.values()):
        half = t_quantile(result.runs) * getattr(result, f"{curve}_se")
        pulls = np.arange(1.0, result.horizon + 1)
        _band(ax, number, *map(_thinned, (pulls, getattr(result, curve), half)))
    return _legend(ax, list(results))


def parameter_study(sweep: Sweep, curve: str, ax: Axes | None) -> Axes:
    """A line over the first parameter, for each setting of the others."""
    ax, lines = _axes(ax, sweep.parameters[0], _title(curve)), defaultdict(list)
    measure = {"reward": "mean_reward", "optimal": "optimal_share", "regret": "final_regret"}[curve]
    for name, result in sweep.items():
        (_, x), *others = sweep.settings(name).items()
        estimate, label = getattr(result, measure), ", ".join(f"{k} = {v}" for k, v in others)
        lines[label or result.environment].append(
            (x, estimate.value, estimate.high - estimate.value)
        )
    for number, points in enumerate(lines.values()):
        numeric = all(isinstance(x, int | float) for x, *_ in points)
        points = sorted(points) if numeric else [(_literal(x), *rest) for x, *rest in points]
        x, y, half = map(np.array, zip(*points, strict=True))
        _band(ax, number, x, y, half, marker="o")
        if numeric and x[-1] >= 20 * x[0] > 0:
            ax.set_xscale("log")
    return _legend(ax, list(lines))


def running_mean(run: Run, ax: Axes | None) -> Axes:
    ax = _axes(ax, "pull", "running mean reward")
    ax.plot(_thinned(np.arange(1.0, len(run.arms) + 1)), _thinned(run.running_mean), COLOURS[0])
    ax.axhline(run.means.max(), color="grey", linestyle="--")
    return _legend(ax, ["the policy", "the best arm's mean"])


def _title(curve: str) -> str:
    if curve not in TITLES:
        raise InputError(f"there is no curve {quoted(curve)}; there are {listed(TITLES)}")
    return TITLES[curve]


def _axes(ax: Axes | None, across: str, up: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=_literal(across), ylabel=up)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax


def _band(ax: Axes, number: int, x: Any, y: Floats, half: Floats, **style: Any) -> None:
    turn, colour = divmod(number, len(COLOURS))
    ax.plot(x, y, DASHES[turn % len(DASHES)], color=COLOURS[colour], linewidth=1.3, **style)
    ax.fill_between(x, y - half, y + half, color=COLOURS[colour], alpha=0.2, linewidth=0)


def _legend(ax: Axes, names: list[Any]) -> Axes:
    """Names the newest lines. The space keeps the legend from skipping a name like _x."""
    for line, name in zip(ax.lines[-len(names) :], names, strict=True):
        line.set_label(" " + _literal(name))
    ax.legend(frameon=False, fontsize="small")
    return ax


def _literal(name: object) -> str:
    """Text that Matplotlib will not take for mathematics."""
    return printable(name).replace("$", r"\$")


def _thinned(values: Floats) -> Floats:
    starts = np.unique(np.arange(MAX_POINTS) * len(values) // MAX_POINTS)
    means: Floats = np.add.reduceat(values, starts) / np.diff(starts, append=len(values))
    return means
