"""A live agent's log and status."""

import json
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from steersman.bandits.live.decisions import Offer, Row
from steersman.bandits.live.status import Status
from steersman.core.errors import printable
from steersman.core.intervals import ENOUGH, UNBOUNDED
from steersman.core.threads import before_using_polars
from steersman.views.page import Listing, Page

CONFOUNDED = "each arm's mean is over the contexts that it was given; compare arms with assess"
OPEN = (
    f"a side stays open until about {ENOUGH} of an arm's rewards differ from its usual one, such as"
    " 0; reward_range= closes it"
)
STATUS_GUIDE = (
    "Each arm's true mean reward is within its interval with 95% confidence, however often you"
    " look, and allowing for the rewards that are still awaited. The curves and the posterior of"
    " being best start from no opinion. They are no rule for stopping: of two equal arms, one often"
    " passes 95% at some look."
)

_SCHEMA = dict(
    zip(Row._fields, (int, float, int, float, str, str, float, int, int, int), strict=True)
)


def log_frame(
    rows: list[Row], named: dict[int, Any], reward_range: tuple[float, float]
) -> pl.DataFrame:
    """`named` has the arms by number. Lists are JSON text, so that any file can hold them."""
    names, arms = arm_names(list(named.values())), list(named.values())
    frame = pl.DataFrame(list(map(tuple, rows)), _SCHEMA, orient="row")
    offered = {text: Offer.parsed(text).numbers.tolist() for text in frame["among"].unique()}
    offers = {
        text: "all" if len(numbers) == len(arms) else _json(map(named.get, numbers))
        for text, numbers in offered.items()
    }
    ends = [end if math.isfinite(end) else str(end) for end in reward_range]
    span = json.dumps(ends * (reward_range != UNBOUNDED))
    return frame.select(
        "id",
        (pl.col("time") * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
        names.gather(np.searchsorted(list(named), frame["arm"].to_numpy())),
        "probability",
        "reward",
        pl.col("defaulted") > 0,
        "learnt",
        "context",
        pl.col("among").replace(offers),
        pl.Series("arms", [_json(arms)]).new_from_index(0, len(frame)),
        pl.Series("reward_range", [span]).new_from_index(0, len(frame)),
    )


def status_frame(status: Status) -> pl.DataFrame:
    low, high = status.interval
    columns = {"mean": status.mean, "low": low, "high": high, "chance_best": status.chance_best}
    rest = {"awaited": status.awaited.astype(int), "active": status.active}
    arms = {"arm": arm_names(status.arms), "pulls": status.pulls.astype(int)}
    return pl.DataFrame(arms | columns | rest, nan_to_null=True)


def status_page(status: Status) -> Page:
    rows, decisions = [], status.decisions
    for arm, pulls, *numbers, awaited, active in status_frame(status).rows():
        figures = ("" if x is None else f"{x:.4g}" for x in numbers)
        rows.append(
            [printable(arm) + " (retired)" * (not active), f"{pulls:,}", *figures, f"{awaited:,}"]
        )
    titles = "arm", "pulls", "mean", "95% from", "to", "posterior best", "awaited"
    waiting = f"{decisions:,}, of which {status.awaited.sum():,.0f} await a reward"
    facts = [("Policy", printable(status.policy)), ("Decisions", waiting)]
    if status.discount < 1:
        facts.append(("Intervals", "for the discounted mean, at each look alone"))
    else:
        facts.append(("Intervals", "hold at all looks together; only the verdict names a winner"))
    facts += [("Open", OPEN)] * bool(np.isinf(status.interval).any())
    facts += [("Beware", CONFOUNDED)] * status.contextual
    answer = f"The best arm depends on the context, and {CONFOUNDED}." * status.contextual
    answer = answer or "There is only one arm, so there is nothing to compare."
    table = Listing.of(titles, rows, range(1, len(titles)))
    given = [(key.title(), str(getattr(status.config, key))) for key in ("seed", "default", "wait")]
    panels = {"Posteriors": status.plot}
    page = Page("A live bandit", answer, facts, table, lambda: panels, STATUS_GUIDE, inputs=given)
    return page if status.verdict is None else _opening_with(status.verdict._page(), page)


def _opening_with(head: Page, page: Page) -> Page:
    return replace(
        page,
        title=head.title,
        answer=head.answer,
        panels=lambda: {**head.panels(), **page.panels()},
        guide=f"{head.guide} {page.guide}",
    )


def _json(arms: Iterable[Any]) -> str:
    return json.dumps(list(arms), ensure_ascii=False)


def arm_names(arms: list[Any]) -> pl.Series:
    before_using_polars()
    return pl.Series(
        "arm", arms if all(isinstance(arm, int) for arm in arms) else list(map(str, arms))
    )
