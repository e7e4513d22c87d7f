"""What is known of live arms, and of a policy that was assessed."""

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from steersman.bandits.beliefs import Beta
from steersman.bandits.live.assessment import Weighted
from steersman.bandits.live.status import Status
from steersman.core.arrays import Floats
from steersman.views.plots.canvas import BLUE, GREY, drawing, framed, label, literal, name_rows

MAX_ARMS = 15


@drawing
def posteriors(ax: Axes, status: Status) -> None:
    """Each density is drawn to the same height."""
    order = np.lexsort((-status.mean, -status.chance_best))
    arms = np.sort(order[:MAX_ARMS])
    for row, arm in enumerate(arms):
        colour = BLUE if status.active[arm] else GREY
        if found := _density(status, arm):
            x, density = found
            top = row + 0.35 - 0.8 * density / density.max()
            ax.fill_between(x, row + 0.35, top, facecolor=(colour, 0.35), edgecolor=colour)
        else:
            ax.plot(status.mean[arm], row, "o", color=colour)
    remark = "from flat priors" + ", with each arm's chance to be best" * bool(
        status.chance_best.sum() > 0
    )
    remark += f"; the best {MAX_ARMS} of {len(order):,}" * (len(order) > MAX_ARMS)
    remark += "\neach over its own contexts, so not to be compared" * status.contextual
    if awaited := status.awaited.sum():
        remark += f"\nof the rewards so far; those still awaited ({awaited:,.0f}) may differ"
    framed(ax, "mean reward", "", remark)
    chances = ("" if np.isnan(p) else f": {p:.1%}" for p in status.chance_best[arms])
    name_rows(ax, (literal(status.arms[arm]) + p for arm, p in zip(arms, chances, strict=True)))


def _density(status: Status, arm: int) -> tuple[Floats, Floats] | None:
    """None if the arm has fewer than two rewards, or they are all alike."""
    parts = [np.asarray(part)[arm] for part in status.belief]
    if isinstance(status.belief, Beta):
        law = stats.beta(*parts)
        x = np.linspace(law.ppf(0.001), law.isf(0.001), 200)
        return x, law.pdf(x)
    (centre, scale, freedom), z = parts, np.linspace(-4.5, 4.5, 200)
    return (centre + scale * z, stats.t(freedom).pdf(z)) if scale > 0 else None


@drawing
def estimates(ax: Axes, assessed: Weighted) -> None:
    ranges, doubt = assessed.estimates | {"As logged": assessed.logged}, assessed.doubt
    for row, (value, low, high) in enumerate(ranges.values()):
        colour = GREY if row == len(ranges) - 1 else BLUE
        ax.plot([low, high], [row, row], "|-", color=colour, markersize=10)
        if value is not None:
            ax.plot(value, row, "o", color=colour)
            label(ax, f"{value:.4g}", (value, row), (0, 9), ha="center")
    framed(ax, "mean reward a decision", "", "95% intervals" + f"\nbeware: {doubt}" * bool(doubt))
    name_rows(ax, ranges)
