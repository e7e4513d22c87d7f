"""A live agent's log and status, and an assessment."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from steersman.bandits.beliefs import Beta, StudentT
from steersman.core.arrays import Floats
from steersman.core.errors import printable
from steersman.core.estimates import t_quantile
from steersman.core.threads import before_using_polars
from steersman.views.text import aligned

if TYPE_CHECKING:
    from steersman.bandits.live.assessment import Assessment

_SCHEMA: dict[str, Any] = {
    "id": int,
    "time": float,
    "arm": int,
    "probability": float,
    "context": str,
}
_SCHEMA |= {"among": str, "reward": float, "defaulted": int, "learnt": int}


def log_frame(
    rows: list[tuple[Any, ...]], arms: list[Any], reward_range: tuple[float, float]
) -> pl.DataFrame:
    """Lists are JSON text, so that every kind of file can hold them."""
    names, frame = _names(arms), pl.DataFrame(rows, _SCHEMA, orient="row")
    offers = {
        mask: json.dumps(
            [arm for arm, bit in zip(arms, mask, strict=False) if bit == "1"], ensure_ascii=False
        )
        for mask in frame["among"].unique()
    }
    span = json.dumps(reward_range if math.isfinite(sum(reward_range)) else [])
    return frame.select(
        "id",
        (pl.col("time") * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
        names.gather(frame["arm"]),
        "probability",
        "reward",
        pl.col("defaulted") > 0,
        "learnt",
        "context",
        pl.col("among").replace(offers),
        pl.Series("reward_range", [span]).new_from_index(0, len(frame)),
    )


def status_frame(arms: list[Any], active: list[bool], tallies: Floats) -> pl.DataFrame:
    """From flat priors: a Beta if every reward is 0 or 1, and otherwise Student's t."""
    from scipy.special import betaincinv

    n, total, squares, others = tallies
    with np.errstate(all="ignore"):
        mean, among = total / n, np.array(active)
        if not others.any():
            belief: Any = Beta(1 + total, 1 + n - total)
            low = np.where(total > 0, betaincinv(total, n - total + 1, 0.025), 0.0)
            high = np.where(total < n, betaincinv(total + 1, n - total, 0.975), 1.0)
        else:
            se = np.sqrt((squares - total * mean).clip(min=0) / (n * (n - 1)))
            half = se * [t_quantile(int(count)) for count in n]
            belief, low, high = StudentT(mean, se, n - 1), mean - half, mean + half
        known = among.any() and (isinstance(belief, Beta) or (n[among] > 1).all())
        best = belief.chance_of_best(among) if known else mean * math.nan
    columns = {"pulls": n.astype(int), "mean": mean, "low": low, "high": high, "chance_best": best}
    return pl.DataFrame({"arm": _names(arms)} | columns | {"active": active}).fill_nan(None)


def status_table(frame: pl.DataFrame) -> str:
    rows = [
        [
            printable(arm) + " (retired)" * (not active),
            f"{pulls:,}",
            *("" if x is None else f"{x:.4g}" for x in numbers),
        ]
        for arm, pulls, *numbers, active in frame.rows()
    ]
    return "\n".join(
        aligned(
            [["arm", "pulls", "mean", "95% from", "to", "chance best"], *rows], right=range(1, 6)
        )
    )


def assessment_summary(report: Assessment) -> str:
    facts = [("Rows", f"{report.rows:,}, worth {report.effective_size:,.1f} of the target's own")]
    if not report.identified:
        facts.append(
            (
                "Not identified",
                "the target often does what the log never could; only a range is possible",
            )
        )
    elif not report.trustworthy:
        facts.append(("Too weak", "the log overlaps too little with the target to trust"))
    estimates = {"IPS": report.ips, "SNIPS": report.snips, "Doubly robust": report.dr}
    facts += [(name, str(estimate)) for name, estimate in estimates.items()]
    return "\n".join(
        aligned(
            [*facts, ("Intervals", "95%"), *(("Note", printable(text)) for text in report.notes)]
        )
    )


def _names(arms: list[Any]) -> pl.Series:
    before_using_polars()
    return pl.Series(
        "arm", arms if all(isinstance(arm, int) for arm in arms) else list(map(str, arms))
    )
