"""What all pictures share: their colours, users' text, and the way into a file."""

import functools
import logging
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import IO, Any, Concatenate

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
lazy from matplotlib import pyplot

from steersman.core.arrays import Floats
from steersman.core.errors import InputError, listed, printable, quoted

type Style = dict[str, Any]

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
BLUE, RED, GREY = *COLOURS[:2], "#777777"
DASHES = "-", "--", ":", "-."
MAX_POINTS = 500  # of a curve; a longer one is averaged over equal stretches
MAX_NAMED = 30  # things along an axis, or lines in a legend
MAX_LETTERS = 36  # of a name
UNLISTED = "_nolegend_"


def drawing[**P](
    draw: Callable[Concatenate[Axes, P], object],
) -> Callable[Concatenate[Axes | None, P], Axes]:
    """Lets a picture make its own axes if it is given none, and return them."""

    def drawn(ax: Axes | None, /, *args: P.args, **kwargs: P.kwargs) -> Axes:
        if ax is None:
            ax = pyplot.subplots(layout="constrained")[1]
        if not isinstance(ax, Axes):
            raise InputError(f"this plot takes Matplotlib's axes there, not {quoted(ax)}")
        draw(ax, *args, **kwargs)
        _choose_fonts(ax)
        return ax

    return drawn


def save(panels: Sequence[Callable[..., object]], stream: IO[bytes], kind: str) -> None:
    """Draws side by side, with no need of a display. In SVG, text stays text."""
    figure = Figure((1 + 5.4 * len(panels), 4.8), dpi=150, layout="constrained")
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for panel, ax in zip(panels, axes, strict=True):
        panel(ax=ax)
    for ax, following in pairwise(axes):
        if ax.get_legend_handles_labels()[1] == following.get_legend_handles_labels()[1]:
            ax.legend([], frameon=False)
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # which was logged in one line
        figure.savefig(stream, format=kind)


def framed(ax: Axes, across: str, up: str, remark: str = "") -> None:
    ax.set(xlabel=across, ylabel=up)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(alpha=0.25)
    caption(ax, remark)


def caption(ax: Axes, remark: str) -> None:
    ax.set_title(remark, loc="left", fontsize="small", color="#555555")


def band(ax: Axes, x: Any, y: Floats, low: Floats, high: Floats, **style: Any) -> None:
    """A line within its bounds, in the next colour that these axes have not had."""
    turn, colour = divmod(len(ax.lines), len(COLOURS))
    ax.plot(x, y, DASHES[turn % len(DASHES)], color=COLOURS[colour], linewidth=1.3, **style)
    ax.fill_between(x, low, high, color=COLOURS[colour], alpha=0.2, linewidth=0, label=UNLISTED)


def legend(ax: Axes, names: Sequence[Any]) -> None:
    """Names the newest lines. The space keeps the legend from skipping a name like _x."""
    for line, name in zip(ax.lines[-len(names) :], names, strict=True):
        line.set_label(" " + literal(name))
    if len(ax.lines) <= MAX_NAMED:
        ax.legend(frameon=False, fontsize="small", ncols=1 + len(ax.lines) // 12)


def label(ax: Axes, text: str, at: Any, offset: tuple[int, int], **style: Any) -> None:
    """Small text, so many points away from a place."""
    ax.annotate(text, at, offset, textcoords="offset points", fontsize=8.5, **style)


def whole_ticks(*axes: Axis) -> None:
    """At whole numbers, if there are any in range."""
    for axis in axes:
        axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def name_rows(ax: Axes, names: Iterable[str]) -> None:
    """For things drawn at the heights 0, 1, …, from the top."""
    labels = list(names)
    room = 0.8 * ax.get_window_extent().height * 72 / ax.figure.dpi / max(len(labels), 1)
    ax.set_yticks(range(len(labels)), labels, fontsize=min(room + 1, 10))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.grid(False, axis="y")


def literal(name: object) -> str:
    """Text that Matplotlib will not take for mathematics, cut in the middle if it is long."""
    text, half = printable(name), MAX_LETTERS // 2
    text = text if len(text) <= MAX_LETTERS else f"{text[:half]}…{text[1 - half :]}"
    return text.replace("$", r"\$")


def thinned(values: Floats, extreme: np.ufunc | None = None) -> Floats:
    """The mean of each stretch, or its `extreme`."""
    starts = np.unique(np.arange(MAX_POINTS) * len(values) // MAX_POINTS)
    found: Floats = (extreme or np.add).reduceat(values, starts)
    return found if extreme else found / np.diff(starts, append=len(values))


def _choose_fonts(ax: Axes) -> None:
    """Matplotlib's own font lacks Chinese, and it looks for no other unless told which."""
    texts, usual = ax.findobj(Text), font_manager.findfont(font_manager.FontProperties())
    letters = frozenset(letter for text in texts for letter in text.get_text()) - {"\n"}
    if (lacking := _lacking(usual, letters)) and (more := _families_with(lacking)):
        for text in texts:
            text.set_fontfamily([*matplotlib.rcParams["font.family"], *more])


@functools.cache
def _families_with(letters: frozenset[str]) -> list[str]:
    families = []
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: ("Bold" in path, path)):
        with suppress(OSError, RuntimeError):  # such as a font of bitmaps
            if letters and (lacking := _lacking(path, letters)) != letters:
                font_manager.fontManager.addfont(path)
                families.append(font_manager.get_font(path).family_name)
                letters = lacking
    if letters:
        logging.getLogger("steersman").warning("no installed font has %s", listed(sorted(letters)))
    return families


def _lacking(path: str, letters: frozenset[str]) -> frozenset[str]:
    font = font_manager.get_font(path)
    return frozenset(letter for letter in letters if not font.get_char_index(ord(letter)))
