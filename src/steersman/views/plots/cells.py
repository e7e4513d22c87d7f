"""A number for each state, over two state variables."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.colors import BoundaryNorm, Colormap, ListedColormap, Normalize

from steersman.core.arrays import Floats, Integers, Mask
from steersman.views.plots.canvas import COLOURS, RED, Style, caption, whole_ticks

MAX_ARROWS, FEW_ARROWS = 40, 14  # along a side; a larger grid has only the few
LEAST_FONT = 5.5  # points


class Cells:
    """A cell for each state, at (across, up). Where there is no state, as in a wall, it is grey."""

    def __init__(self, ax: Axes, at: Floats) -> None:
        self._ax, self._at = ax, at
        self._levels = [_levels(coordinate) for coordinate in at.T]
        self._index = [np.searchsorted(*both) for both in zip(self._levels, at.T, strict=True)]
        self._steps = np.array([np.diff(x).min() if len(x) > 1 else 1.0 for x in self._levels])
        self._spans = np.array([np.ptp(x) for x in self._levels]) / self._steps + 1
        box = ax.get_window_extent()
        room = np.array([0.8 * box.width, box.height]) * 72 / ax.figure.dpi
        self._points = float((room / self._spans).min())  # about the side of a cell
        self._ink = np.zeros((len(at), 3))
        self._ax.set_facecolor("#cccccc")
        if max(self._spans) < 10 * min(self._spans):
            ax.set_aspect(self._steps[0] / self._steps[1])
        whole_ticks(ax.xaxis, ax.yaxis)

    def shade(self, values: Floats, label: str, span: Floats | None = None) -> None:
        """By their size, with ±inf beyond the ends of the scale.

        Given the `span` of all that they could be, a scale of both signs diverges from 0.
        """
        finite = values[np.isfinite(values)] if span is None else span
        low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
        palette = "viridis"
        if span is not None and low < 0 < high:
            palette, low, high = "RdBu_r", -max(-low, high), max(-low, high)
        gap = max(high - low, 1e-3 * abs(high)) or 1.0  # so as not to magnify mere rounding
        colours = matplotlib.colormaps[palette].with_extremes(under="black", over="white")
        ends = np.isneginf(values).any() + 2 * np.isposinf(values).any()
        bar = {"label": label, "extend": ("neither", "min", "max", "both")[ends]}
        scale = Normalize(low, low + gap)
        self._paint(values.clip(low - gap, high + 2 * gap), colours, scale, **bar)

    def classify(self, kinds: Floats, names: Sequence[str]) -> None:
        """By which of some names each has."""
        n, many = len(names), matplotlib.colormaps["viridis"]
        colours = ListedColormap(COLOURS[:n]) if n <= len(COLOURS) else many.resampled(n)
        bar = self._paint(kinds, colours, BoundaryNorm(np.arange(n + 1) - 0.5, n))
        bar.set_ticks(range(0, n, step := 1 + n // 25), labels=names[::step])
        bar.minorticks_off()

    def write(self, values: Floats, ends: Mask, share: float = 0.9) -> bool:
        """Each value within so much of its cell, or "end". Returns whether there was room."""
        size = abs(values[np.isfinite(values)]).max(initial=0) or 1
        whole = (values[np.isfinite(values)] % 1 == 0).all()
        decimals = 0 if whole else max(2 - math.floor(math.log10(max(size, 1))), 0)
        style = f"z.{decimals}f" if 0.05 <= size < 1e5 else ".1e"
        font = min(1.6 * share * self._points / max(len(format(-size, style)), 3), 11)
        if font < LEAST_FONT:
            x, y = self._at[ends].T
            self._ax.scatter(x, y, 70, RED, marker="*", edgecolors="white", linewidths=0.4)
            return False
        for (x, y), value, end, ink in zip(self._at, values, ends, self._ink, strict=True):
            text = "end" if end else "" if math.isnan(value) else format(value, style)
            self._ax.text(x, y, text, color=ink, fontsize=font, ha="center", va="center_baseline")
        return True

    def point(self, cells: Integers, ways: Floats, hollow: bool) -> int:
        """An arrow from each of these cells, or a ring for no way. Returns their spacing."""
        side = max(self._spans)
        stride = 1 if side <= MAX_ARROWS else math.ceil(side / FEW_ARROWS)
        kept = np.all([index[cells] % stride == stride // 2 for index in self._index], axis=0)
        cells, ways = cells[kept], ways[kept] * self._steps * stride
        still, gap = ~ways.any(1), 0.27 if hollow else 0.0
        (x, y), size = self._at[cells[still]].T, (0.5 * self._points * stride) ** 2
        self._ax.scatter(x, y, size, facecolors="none", edgecolors=self._ink[cells[still]])
        cells, ways = cells[~still], ways[~still]
        style: Style = {"angles": "xy", "scale_units": "xy", "scale": 1, "color": self._ink[cells]}
        style |= {"units": "inches", "width": min(self._points * stride / 1200, 0.025)}
        style |= {"headwidth": 4, "headlength": 3.5, "headaxislength": 3.2}
        if stride > 1:  # they cross cells of every colour
            style |= {"color": "white", "edgecolor": "black", "linewidth": 0.5, "width": 0.035}
        self._ax.quiver(*(self._at[cells] + gap * ways).T, *((0.47 - gap) * ways).T, **style)
        return stride

    def _paint(self, values: Floats, colours: Colormap, scale: Normalize, **bar: Any) -> Colorbar:
        table = np.full([len(x) for x in self._levels[::-1]], np.nan)
        table[self._index[1], self._index[0]] = values
        edges = map(_edges, self._levels, self._steps, strict=True)
        mesh = self._ax.pcolormesh(*edges, table, cmap=colours, norm=scale, rasterized=True)
        shades = mesh.to_rgba(np.ma.masked_invalid(values))
        dark = (shades[:, :3] @ [0.3, 0.59, 0.11] < 0.5) & (shades[:, 3] > 0)
        self._ink[dark] = 1.0
        return self._ax.figure.colorbar(mesh, ax=self._ax, shrink=0.8, **bar)


def plane(ax: Axes, at: Floats, remark: str) -> Cells:
    """With the first variable upwards, as in Sutton and Barto's figure 4.2."""
    ax.set(xlabel="second state variable", ylabel="first state variable")
    caption(ax, remark)
    return Cells(ax, at[:, ::-1])


def _levels(coordinate: Floats) -> Floats:
    """Whole numbers that are nearly all there are completed, so that a row of walls shows."""
    seen = np.unique(coordinate)
    dense = (seen % 1 == 0).all() and np.ptp(seen) < 1.5 * len(seen)
    return np.arange(seen[0], seen[-1] + 1) if dense else seen


def _edges(levels: Floats, step: float) -> Floats:
    padded = np.concatenate([levels[:1] - step, levels, levels[-1:] + step])
    return (padded[1:] + padded[:-1]) / 2
