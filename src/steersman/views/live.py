"""A live agent's log and status, and an assessment."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from steersman.bandits.live.assessment import Weighted
from steersman.bandits.live.decisions import Offer, Row
from steersman.bandits.live.status import Status
from steersman.core.errors import printable
from steersman.core.threads import before_using_polars
from steersman.views.page import Listing, Page

CONFOUNDED = "each arm's mean is over the contexts that it was given; compare arms with assess"
STATUS_GUIDE = (
    "Each arm's true mean reward is within its interval with 95% confidence, allowing for"
    " the rewards that are still awaited. The curves and the chance to be best start from no"
    " opinion, and take the arms not to change over time."
)
ASSESSMENT_GUIDE = (
    "The target is the policy that was judged. Each logged reward is weighted by how much likelier"
    " the target is to choose that arm than the log was. IPS is the mean of weight × reward. SNIPS"
    " divides by the mean weight, which is steadier, and is the one quoted above. Doubly robust"
    " starts from a prediction of the reward. Replay keeps the rows where a learning policy chose"
    " as the log did. Brackets hold 95% intervals."
)

_SCHEMA = dict(
    zip(Row._fields, (int, float, int, float, str, str, float, int, int, int), strict=True)
)


def log_frame(
    rows: list[Row], named: dict[int, Any], reward_range: tuple[float, float]
) -> pl.DataFrame:
    """`named` has the arms by number. Lists are JSON text, so that any file can hold them."""
    names, arms = _names(list(named.values())), list(named.values())
    frame = pl.DataFrame(list(map(tuple, rows)), _SCHEMA, orient="row")
    offered = {text: Offer.parsed(text).numbers.tolist() for text in frame["among"].unique()}
    offers = {
        text: "all" if len(numbers) == len(arms) else _json(map(named.get, numbers))
        for text, numbers in offered.items()
    }
    span = json.dumps(reward_range if math.isfinite(sum(reward_range)) else [])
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
    columns = {name: getattr(status, name) for name in ("mean", "low", "high", "chance_best")}
    rest = {"awaited": status.awaited.astype(int), "active": status.active}
    arms = {"arm": _names(status.arms), "pulls": status.pulls.astype(int)}
    return pl.DataFrame(arms | columns | rest).fill_nan(None)


def status_page(status: Status) -> Page:
    rows, decisions = [], status.decisions
    for arm, pulls, *numbers, awaited, active in status_frame(status).rows():
        figures = ("" if x is None else f"{x:.4g}" for x in numbers)
        rows.append(
            [printable(arm) + " (retired)" * (not active), f"{pulls:,}", *figures, f"{awaited:,}"]
        )
    titles = "arm", "pulls", "mean", "95% from", "to", "chance best", "awaited"
    facts = [
        ("Policy", printable(status.policy)),
        ("Decisions", f"{decisions:,}, of which {status.awaited.sum():,.0f} await a reward"),
    ]
    answer = "There are too few rewards so far to say which arm is best."
    if status.contextual:
        facts.append(("Beware", CONFOUNDED))
        answer = f"The best arm depends on the context, and {CONFOUNDED}."
    elif status.pulls.any() and (chance := status.chance_best.max()) > 0:
        best = printable(status.arms[status.chance_best.argmax()])
        answer = f"{best} is the likeliest to be the best arm, with a chance of {chance:.1%}."
    table = Listing.of(titles, rows, range(1, len(titles)))
    given = [(key.title(), str(getattr(status.config, key))) for key in ("seed", "default", "wait")]
    panels = {"Posteriors": status.plot}
    return Page("A live bandit", answer, facts, table, lambda: panels, STATUS_GUIDE, inputs=given)


def assessment_page(found: Weighted) -> Page:
    worth = f", worth {found.effective_size:,.1f} of the target's own"
    facts = [
        ("Target", printable(found.target)),
        ("Rows", f"{found.rows:,}" + worth * found.identified),
        *([("Beware", found.doubt)] if found.doubt else []),
        *((name, str(estimate)) for name, estimate in found.estimates.items()),
        ("As logged", str(found.logged)),
        ("Intervals", "95%"),
    ]
    answer = (
        f"The target would have earned {found.snips} a decision; the log earned {found.logged}."
    )
    answer = (
        f"This log cannot be trusted to judge the target ({found.doubt})."
        if found.doubt
        else answer
    )
    return Page(
        "A policy judged on a log",
        answer,
        facts,
        None,
        lambda: {"Estimates": found.plot},
        ASSESSMENT_GUIDE,
        notes=found.notes,
    )


def _json(arms: Iterable[Any]) -> str:
    return json.dumps(list(arms), ensure_ascii=False)


def _names(arms: list[Any]) -> pl.Series:
    before_using_polars()
    return pl.Series(
        "arm", arms if all(isinstance(arm, int) for arm in arms) else list(map(str, arms))
    )
