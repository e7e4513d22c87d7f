"""A verdict, in words for someone who did not run the experiment."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from steersman.bandits.live.verdict import Verdict
from steersman.core.errors import printable
from steersman.core.estimates import Range
from steersman.views.live import OPEN, arm_names
from steersman.views.page import Listing, Page

GUIDE = (
    "Lift is how much more a version earned for each visitor than the control, over the same time."
    " More is taken to be better. The true lifts lie in their ranges with 95% confidence, all of"
    " them together. A version wins once its whole range is above 0, so with equal versions at most"
    " 1 test in 20 names a winner."
)
MOST_NAMED = 3
UNKNOWN = Range(None, math.nan, math.nan)


def verdict_frame(verdict: Verdict) -> pl.DataFrame:
    test = verdict._experiment
    columns = {"arm": arm_names(test.arms), "visitors": test.visitors.round().astype(int)}
    columns["mean"] = verdict._means
    for name, lifts in ("lift", verdict.lifts), ("relative_lift", verdict.relative_lifts):
        ranges = zip(*(lifts.get(arm, UNKNOWN) for arm in test.arms), strict=True)
        for title, values in zip((name, f"{name}_low", f"{name}_high"), ranges, strict=True):
            columns[title] = pl.Series(values, dtype=pl.Float64)
    return pl.DataFrame(columns).fill_nan(None)


def verdict_page(verdict: Verdict) -> Page:
    test, (advice, reason) = verdict._experiment, _recommendation(verdict)
    names = [printable(arm) for arm in test.arms]
    title = printable(test.name) or (" against ".join(names[::-1]) if len(names) == 2 else "A test")
    dates = " to ".join(dict.fromkeys(map(printable, test.dates or ())))
    visitors = f"{test.visitors.sum():,.0f}"
    looks = "for this one look" if verdict._once else "however often you look"
    facts = [
        ("Experiment", title),
        *[("Dates", dates)] * bool(dates),
        ("Recommendation", advice),
        ("Lift", reason),
        ("Visitors", visitors),
        *_remarks(verdict),
        ("Confidence", f"95%, {looks}"),
        *[("Open", OPEN)] * any(math.isinf(x.high - x.low) for x in verdict.lifts.values()),
    ]
    measure, lift = ("rate", "lift, in points") if test.clicks else ("mean", "lift")
    titles = "arm", "visitors", measure, lift, "95% range", "relative", "95% range"
    table = Listing.of(titles, list(_rows(verdict)), range(1, len(titles)))
    heading, panels = title + f", {dates}" * bool(dates), {"Lift": verdict.plot}
    answer = f"{advice} {reason}"
    return Page(heading, answer, facts, table, lambda: panels, GUIDE, notes=verdict.notes)


def _remarks(verdict: Verdict) -> Iterator[tuple[str, str]]:
    """What would otherwise puzzle a reader of the table."""
    test, means = (
        verdict._experiment,
        dict(zip(verdict._experiment.arms, verdict._means, strict=True)),
    )
    if test.awaited:
        yield (
            "Awaited",
            f"{test.awaited:,.0f} visitors have no result yet, which the ranges allow for",
        )
    gaps = ((means[arm] - means[verdict.control], lift) for arm, lift in verdict.lifts.items())
    if any(abs(gap - (x.value or gap)) > (x.high - x.low) / 4 for gap, x in gaps):
        yield (
            "Over time",
            "the split changed, so the lift compares versions only over the same days",
        )


def _recommendation(verdict: Verdict) -> tuple[str, str]:
    """What to do, and the lift that says so."""
    control, winner, test = printable(verdict.control), verdict.winner, verdict._experiment
    known = [arm for arm, lift in verdict.lifts.items() if lift.value is not None]
    known = [arm for arm in known if test.active[test.arms.index(arm)]] or known
    leader = max(known, key=lambda arm: verdict.lifts[arm].value or 0, default=None)
    if verdict.doubt:
        return "Do not decide on these data.", f"{verdict.doubt[0].upper()}{verdict.doubt[1:]}."
    if leader is None:
        return "Go on testing.", f"No other version has yet had visitors beside {control}."
    if winner is None:
        advice = (
            "No winner was shown." if verdict._once else "Go on testing: there is no winner yet."
        )
        return advice, f"So far {_lift(verdict, leader)}"
    if winner == verdict.control:
        return (
            f"Keep {control}.",
            f"Every other version does worse. Of them, {_lift(verdict, leader)}",
        )
    rivals = ", ".join(map(printable, verdict.rivals[:MOST_NAMED]))
    rivals += " and others" * (len(verdict.rivals) > MOST_NAMED)
    also = f" It is not yet shown to be better than {rivals}." * bool(rivals)
    return f"Switch to {printable(winner)}.", f"{_lift(verdict, winner)}{also}"


def _lift(verdict: Verdict, arm: Any) -> str:
    lift, relative, test = verdict.lifts[arm], verdict.relative_lifts[arm], verdict._experiment
    name, control = printable(arm), printable(verdict.control)
    verb, value = "converts" if test.clicks else "earns", lift.value or 0.0
    more = "more" if value >= 0 else "less"
    value = value * (abs(value) > 1e-12 * np.nanmax(abs(verdict._means)))  # or it is rounding
    size = (
        f"{100 * abs(value):.2f} percentage points"
        if test.clicks
        else f"{abs(value):.3g} a visitor"
    )
    if relative.value is None:
        ends = _between(lift, 100, "+.3g", " points") if test.clicks else _between(lift, 1, "+.3g")
        return f"{name} {verb} {size} {more} than {control}. The true lift is {ends}."
    return (
        f"{name} {verb} {_percent(abs(relative.value))} {more} than {control}, or {size}."
        f" The true lift is {_between(relative, 100, _style(relative), '%')}."
    )


def _between(ends: Range, scale: float, style: str, unit: str = "") -> str:
    low, high = (f"{scale * end:{style}}{unit}" for end in ends[1:])
    if math.isinf(ends.low) or (unit == "%" and ends.low <= -1):
        return "not yet bounded" if math.isinf(ends.high) else f"at most {high}"
    return f"at least {low}" if math.isinf(ends.high) else f"between {low} and {high}"


def _percent(share: float) -> str:
    return f"{share:,.{0 if share >= 0.1 else 1}%}"


def _style(relative: Range) -> str:
    """With enough decimals that neither end rounds to 0."""
    nearest = min(abs(relative.low), abs(relative.high))
    return f"+,.{0 if nearest >= 0.1 else 1 if nearest >= 0.001 else 3}f"


def _rows(verdict: Verdict) -> Iterator[list[str]]:
    test = verdict._experiment
    plain, signed = (".2%", "+.2%") if test.clicks else (".4g", "+.3g")
    for arm, visitors, mean, active in zip(
        test.arms, test.visitors, verdict._means, test.active, strict=True
    ):
        name = (
            printable(arm) + " (control)" * (arm == verdict.control) + " (retired)" * (not active)
        )
        lifts = (verdict.lifts, signed), (verdict.relative_lifts, "+,.1%")
        cells = [cell for by_arm, style in lifts for cell in _cells(by_arm.get(arm), style)]
        cells[:2] = (cell.replace("%", "") for cell in cells[:2])  # which are points
        yield [name, f"{visitors:,.0f}", "" if math.isnan(mean) else f"{mean:{plain}}", *cells]


def _cells(lift: Range | None, style: str) -> tuple[str, str]:
    if lift is None or lift.value is None:
        return "", ""
    value, low, high = (
        f"{x:{style if math.isfinite(x) else '+'}}" for x in (lift.value, *lift[1:])
    )
    return value, f"{low} to {high}"
