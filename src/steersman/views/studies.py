"""Bandit studies as frames and as text."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
lazy import polars as pl

from steersman.bandits.results import Comparison, Result, Run, Sweep
from steersman.core.errors import printable
from steersman.core.estimates import Estimate
from steersman.core.threads import before_using_polars
from steersman.views.page import Listing, Page
from steersman.views.text import aligned

CURVES = "reward", "reward_se", "optimal", "optimal_se", "regret", "regret_se"
MAX_ARMS_SHOWN = 30
GUIDE = (
    "Regret is the reward that a policy missed in a run, so less is better. Every policy met the"
    " same problems. Each ± and each band is a 95% interval for the mean of the runs."
)


def curves_frame(result: Result, **labels: Any) -> pl.DataFrame:
    curves = {name: getattr(result, name) for name in CURVES}
    return _frame(labels | {"pull": np.arange(1, result.horizon + 1)} | curves)


def all_curves_frame(study: Comparison) -> pl.DataFrame:
    frames = (curves_frame(result, **labels) for labels, result in _labelled(study))
    return pl.concat(frames, how="vertical_relaxed")


def ranking_frame(study: Comparison) -> pl.DataFrame:
    rows = [
        labels
        | {"reward": result.mean_reward.value, "reward_se": result.mean_reward.se}
        | {"optimal": result.optimal_share.value, "optimal_se": result.optimal_share.se}
        | {"regret": result.final_regret.value, "regret_se": result.final_regret.se}
        for labels, result in _labelled(study)
    ]
    return _frame(rows, infer_schema_length=None)


def study_page(study: Comparison) -> Page:
    """A sweep keeps the order of its grid, as its rows may be of different problems."""
    first, ranked = study[study.ranking()[0]], not isinstance(study, Sweep)
    rows: list[dict[str, Any]] = []
    for labels, result in _labelled(study):
        share = Estimate(*(100 * part for part in result.optimal_share))
        row = labels | {"reward": result.mean_reward, "% optimal": share}
        row["regret"] = result.final_regret
        if ranked and len(study) > 1:
            behind = Estimate.of_mean(result.total_regret - first.total_regret)
            row = {"rank": len(rows) + 1} | row | {"behind the best": behind if rows else ""}
        rows.append(row)
    environments = {result.environment for result in study.values()}
    facts = [
        ("Environment", printable(first.environment) if len(environments) == 1 else "as swept"),
        ("Runs", f"{first.runs:,} of {first.horizon:,} pulls, from seed {first.seed}"),
        ("Regret", f"against {first.benchmark}"),
        ("Intervals", "95%" if first.runs > 1 else "none, from a single run"),
    ]
    table = Listing.of(list(rows[0]), [list(map(printable, row.values())) for row in rows], ())
    kinds = {"Reward": "reward", "Optimal pulls": "optimal", "Regret": "regret"}
    panels = {caption: partial(study.plot, kind) for caption, kind in kinds.items()}
    title = "Bandit policies compared" if ranked else "A parameter study"
    given = [(printable(name), printable(result.policy)) for name, result in study.items()]
    notes = list(dict.fromkeys(note for result in study.values() for note in result.notes))
    verdict = _verdict(study)
    return Page(title, verdict, facts, table, lambda: panels, GUIDE, inputs=given, notes=notes)


def _verdict(study: Comparison) -> str:
    first, *others = study.ranking()
    if len({result.environment for result in study.values()}) > 1:
        return "The rows are of different problems; compare only those of the same environment."
    settings = study.settings(first).items() if isinstance(study, Sweep) else ()
    name = printable(", ".join(f"{key} = {value}" for key, value in settings) or first)
    verdict = f"{name} had the least regret: {study[first].final_regret}."
    if not others:
        return verdict
    lead = study.extra_regret(others[0], than=first)
    doubt = "" if lead.low > 0 else ", which may be chance"
    return f"{verdict} The next best had {lead} more{doubt}."


def tallies(run: Run, every: int) -> Iterator[str]:
    """Each arm's tries and winnings, after `every` so many pulls and at the end."""
    tries, wins = np.zeros((2, len(run.means)))
    for start in range(0, len(run.arms), every):
        arms, rewards = run.arms[start : start + every], run.rewards[start : start + every]
        tries += np.bincount(arms[arms >= 0], minlength=len(tries))
        wins += np.bincount(arms[arms >= 0], rewards[arms >= 0], len(wins))
        shown = np.sort(np.argsort(-tries, kind="stable")[:MAX_ARMS_SHOWN])
        rows = [_tally(f"{arm + 1}", tries[arm], wins[arm], run.means[arm]) for arm in shown]
        rows = [["arm", "tries", "winnings", "mean", "true mean"], *rows]
        table = aligned([*rows, _tally("total", tries.sum(), wins.sum(), None)], right=range(5))
        yield "\n".join([f"After {start + len(arms):,} pulls", *table])


def run_frame(run: Run) -> pl.DataFrame:
    pulls = {"pull": np.arange(1, len(run.arms) + 1), "arm": run.arms + 1, "reward": run.rewards}
    return _frame(pulls | {"running_mean": run.running_mean, "regret": run.regret})


def _tally(name: str, tries: float, wins: float, truth: float | None) -> list[str]:
    mean = f"{wins / tries:.3f}" if tries else ""
    true_mean = "" if truth is None else f"{truth:.3f}"
    return [name, f"{tries:,.0f}", f"{wins:,.0f}", mean, true_mean]


def _labelled(study: Comparison) -> Iterator[tuple[dict[str, Any], Result]]:
    """Each result, in the order in which to show them, with the columns that tell it apart."""
    for name in study if isinstance(study, Sweep) else study.ranking():
        labels = study.settings(name) if isinstance(study, Sweep) else {"policy": str(name)}
        plain = {
            f"{key}_setting" if key in CURVES else key: x if isinstance(x, int | float) else str(x)
            for key, x in labels.items()
        }
        yield plain, study[name]


def _frame(data: Any, **options: Any) -> pl.DataFrame:
    before_using_polars()
    return pl.DataFrame(data, **options).fill_nan(None)
