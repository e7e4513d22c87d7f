"""A live agent's log and status, and an assessment."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from steersman.bandits.beliefs import Beta, StudentT
from steersman.bandits.live.assessment import Assessment, Range, Weighted
from steersman.core.arrays import Floats
from steersman.core.errors import printable
from steersman.core.estimates import t_quantile
from steersman.core.threads import before_using_polars
from steersman.views.text import aligned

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
        mask: "all" if mask == "1" * len(arms) else _json(compress(arms, map(int, mask)))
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
        pl.Series("arms", [_json(arms)]).new_from_index(0, len(frame)),
        pl.Series("reward_range", [span]).new_from_index(0, len(frame)),
    )


def status_frame(
    arms: list[Any], active: list[bool], tallies: Floats, first: float
) -> pl.DataFrame:
    """From flat priors: a Beta if every reward is 0 or 1, and otherwise Student's t."""
    from scipy.special import betaincinv

    n, total, squares, others, awaited = tallies
    with np.errstate(all="ignore"):
        mean, among = total / n, np.array(active)
        if not others.any():
            belief: Any = Beta(1 + total, 1 + n - total)
            low = np.where(total > 0, betaincinv(total, n - total + 1, 0.025), 0.0)
            high = np.where(total < n, betaincinv(total + 1, n - total, 0.975), 1.0)
        else:
            se = np.sqrt((squares - n * (mean - first) ** 2).clip(min=0) / (n * (n - 1)))
            half = se * [t_quantile(int(count)) for count in n]
            belief, low, high = StudentT(mean, se, n - 1), mean - half, mean + half
        known = among.any() and (isinstance(belief, Beta) or (n[among] > 1).all())
        best = belief.chance_of_best(among) if known else mean * math.nan
    columns = {"pulls": n.astype(int), "mean": mean, "low": low, "high": high, "chance_best": best}
    rest = {"awaited": awaited.astype(int), "active": active}
    return pl.DataFrame({"arm": _names(arms)} | columns | rest).fill_nan(None)


def status_table(frame: pl.DataFrame) -> str:
    rows = [["arm", "pulls", "mean", "95% from", "to", "chance best", "awaited"]]
    for arm, pulls, *numbers, awaited, active in frame.rows():
        figures = ("" if x is None else f"{x:.4g}" for x in numbers)
        name = printable(arm) + " (retired)" * (not active)
        rows.append([name, f"{pulls:,}", *figures, f"{awaited:,}"])
    return "\n".join(aligned(rows, right=range(1, 7)))


def estimates(report: Weighted) -> dict[str, Range]:
    if not isinstance(report, Assessment):
        return {"Replay": report.snips}
    return {"IPS": report.ips, "SNIPS": report.snips, "Doubly robust": report.dr}


def assessment_facts(report: Weighted) -> list[tuple[str, str]]:
    return [
        ("Rows", f"{report.rows:,}, worth {report.effective_size:,.1f} of the target's own"),
        *([("Beware", report.doubt)] if report.doubt else []),
        *((name, str(estimate)) for name, estimate in estimates(report).items()),
        ("Intervals", "95%"),
        *(("Note", printable(note)) for note in report.notes),
    ]


def assessment_summary(report: Weighted) -> str:
    return "\n".join(aligned(assessment_facts(report)))


def _json(arms: Iterable[Any]) -> str:
    return json.dumps(list(arms), ensure_ascii=False)


def _names(arms: list[Any]) -> pl.Series:
    before_using_polars()
    return pl.Series(
        "arm", arms if all(isinstance(arm, int) for arm in arms) else list(map(str, arms))
    )
