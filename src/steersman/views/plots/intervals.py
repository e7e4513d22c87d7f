"""What is known of live arms, of their lifts, and of a policy that was assessed."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy import stats

from steersman.bandits.beliefs import Beta
from steersman.bandits.live.status import Status
from steersman.bandits.live.verdict import Verdict
from steersman.bandits.live.weighted import Weighted
from steersman.core.arrays import Floats
from steersman.core.estimates import Range
from steersman.views.plots.canvas import BLUE, GREY, RED, drawing, framed, label, literal, name_rows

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
    low, high = status.interval
    _draw_ranges(
        ax, [Range(None, low[arm], high[arm]) for arm in arms], ["black"] * len(arms), 0.35
    )
    remark = "posteriors from flat priors, on their 95% intervals"
    remark += f"; the best {MAX_ARMS} of {len(order):,}" * (len(order) > MAX_ARMS)
    remark += "\neach over its own contexts, so not to be compared" * status.contextual
    if awaited := status.awaited.sum():
        remark += f"\nof the rewards so far; those still awaited ({awaited:,.0f}) may differ"
    framed(ax, "mean reward", "", remark)
    name_rows(ax, (literal(status.arms[arm]) for arm in arms))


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
    _draw_ranges(ax, list(ranges.values()), [BLUE] * (len(ranges) - 1) + [GREY])
    framed(ax, "mean reward a decision", "", "95% intervals" + f"\nbeware: {doubt}" * bool(doubt))
    name_rows(ax, ranges)


@drawing
def lifts_over_control(ax: Axes, verdict: Verdict) -> None:
    """As shares of the control's mean, if that is possible."""
    relative = all(lift.value is not None for lift in verdict.relative_lifts.values())
    lifts = verdict.relative_lifts if relative else verdict.lifts
    best = sorted(lifts, key=lambda arm: -(lifts[arm].value or 0))[:MAX_ARMS]
    ranges = {arm: lift for arm, lift in lifts.items() if arm in best}
    colours = [BLUE if x.low > 0 else RED if x.high < 0 else GREY for x in ranges.values()]
    ax.axvline(0, color="black", linewidth=1)
    _draw_ranges(ax, list(ranges.values()), colours, style="+.1%" if relative else "+.3g")
    if relative:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    remark = "95% ranges; one that crosses the line may be no better than the control"
    remark += f"\nthe best {MAX_ARMS} of {len(lifts):,}" * (len(lifts) > MAX_ARMS)
    framed(ax, f"lift over {literal(verdict.control)}", "", remark)
    name_rows(ax, map(literal, ranges))


def _draw_ranges(
    ax: Axes, ranges: Sequence[Range], colours: Sequence[str], drop: float = 0, style: str = ".4g"
) -> None:
    """A row for each. An open side ends in an arrow, beyond all else."""
    finite = [x for ends in ranges for x in ends if x is not None and np.isfinite(x)]
    finite += [x for x in ax.dataLim.intervalx if np.isfinite(x)] or [0.0] * (not finite)
    room = 0.2 * (max(finite) - min(finite)) or 1.0
    for row, ((value, *ends), colour) in enumerate(zip(ranges, colours, strict=True)):
        drawn = np.clip(ends, min(finite) - room, max(finite) + room)
        ax.plot(drawn, [row + drop] * 2, color=colour)
        for end, at, arrow in zip(ends, drawn, "<>", strict=True):
            ax.plot(at, row + drop, "|" if np.isfinite(end) else arrow, color=colour, markersize=8)
        if value is not None:
            ax.plot(value, row, "o", color=colour)
            label(ax, f"{value:{style}}", (value, row), (0, 9), ha="center")
