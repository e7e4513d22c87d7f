"""An agent, or a table of a test, as an experiment."""

import datetime as dt
import math
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from steersman.bandits.live import lifts
from steersman.bandits.live.assessment import Assessment
from steersman.bandits.live.config import checked_range
from steersman.bandits.live.counts import Counts
from steersman.bandits.live.evidence import Evidence
from steersman.bandits.live.ledger import Ledger
from steersman.bandits.live.lifts import Lifts
from steersman.bandits.live.rewards import Rewards
from steersman.bandits.live.verdict import Experiment, Verdict
from steersman.core.arrays import Integers, Mask
from steersman.core.errors import quoted
from steersman.core.intervals import UNBOUNDED, Margin, Mean
lazy from steersman.bandits.live.experiment_table import ExperimentTable

WEIGHTED = "arms had different visitors, so rewards are weighted by 1/probability"
UNEVEN = "left out what was warmed up from, as its split varied; give that table to `verdict`"
CONTROLS = "control", "baseline", "holdout", "original", "old", "a"  # names, from the likeliest


def verdict(
    table: Any,
    control: Any = None,
    *,
    once: bool = False,
    name: str | None = None,
    reward_range: tuple[float, float] | None = None,
    **columns: Any,
) -> Verdict:
    """Has an A/B/n test a winner?

    Args:
        table: A frame or a file. It has an arm and a reward for each visitor, or each arm's
            visitors and conversions. With a date, arms are compared over the same days.
        control: By default the arm called control, baseline, original, old or A, or else the first.
        once: Whether the test's size was fixed beforehand, and this is its only look. That narrows
            the intervals.
        name: For the report. By default the file's.
        reward_range: The least and the most that a reward could be.
        columns: The table's own titles as `arm=`, `reward=`, `count=`, `date=` and `probability=`,
            where None means that it has none; `sheet=` and `encoding=`.

    Returns:
        The `winner`, or None to go on; and each other arm's `lifts` over the control.

    >>> found = verdict({"arm": ["old", "new"], "visitors": [20_000] * 2, "clicks": [800, 1000]})
    >>> found.winner, round(found.lifts["new"].value, 4)
    ('new', 0.01)
    """
    lines = ExperimentTable(table, checked_range(reward_range), **columns)
    evidence = lines.evidence if lines.needs_weights else None
    found = _experiment(_counts_of(lines), lines.arms, lines.active, evidence)
    name = name or (Path(table).stem if isinstance(table, str | Path) else "")
    notes = *lines.notes, *found.notes
    if control is None and not lines.is_own:
        named = {word: arm for arm in lines.arms[::-1] for word in _words(arm)}
        control = next((named[word] for word in CONTROLS if word in named), None)
    found = found._replace(name=name, dates=lines.dates, doubt=lines.doubt, notes=notes)
    return Verdict(found, control, once)


def _words(arm: Any) -> list[str]:
    """A is a name only at the end, as in Variant A."""
    *first, last = re.split(r"[\W_]+", str(arm).casefold())
    return [last, *(word for word in first if word != "a")]


def of_agent(view: Ledger, now: float, log: Callable[[], Any]) -> Experiment:
    """A policy that reads contexts gives each arm visitors of its own, so that needs the log."""
    state, (counts, _) = view.state, Counts.of(view, now, fewest=3)
    evidence = (lambda: Evidence.of(log(), state.names)) if state.features.columns else None
    if state.warmed_unevenly:
        counts = counts.only(slice(1, None))
    found = _experiment(counts, state.names, state.active.mask, evidence)
    found = found._replace(notes=found.notes + (UNEVEN,) * state.warmed_unevenly)
    if not (first := view.get(view.first_id())) or not (last := view.get(state.last)):
        return found
    began, ended = (f"{dt.datetime.fromtimestamp(x.time, dt.UTC).date()}" for x in (first, last))
    return found._replace(dates=(began if first.id == 1 else f"{began} or earlier", ended))


def _experiment(
    counts: Counts, arms: list[Any], active: Mask, evidence: Callable[[], Evidence] | None
) -> Experiment:
    """Arms are compared by period or, given the `evidence`, by weights."""
    seen = counts.rewards.sample()
    clicks = counts.limits == (0, 1) and counts.rewards.are_binary
    about = arms, active, seen.size + counts.awaited, counts.awaited.sum(), clicks
    if evidence is None:
        return Experiment(*about, seen.mean, lambda *pairs: (lifts.by_period(counts, *pairs), None))
    return Experiment(*about, None, partial(_by_weights, cache(evidence)), notes=(WEIGHTED,))


def _counts_of(lines: ExperimentTable) -> Counts:
    awaited, arms = np.isnan(lines.reward), len(lines.arms)
    reward, count = np.where(awaited, 0.0, lines.reward), lines.count * ~awaited
    origin = float(reward[count.argmax()])
    rewards = Rewards.of(lines.arm, reward, count, arms, origin, lines.period)
    periods, waiting = len(rewards.pulls), np.bincount(lines.arm, lines.count * awaited, arms)
    complete = int(lines.period[awaited].min(initial=periods))
    limits = rewards.limits(lines.reward_range or UNBOUNDED)
    silence = float(np.clip(0.0, *limits))
    return Counts(rewards, limits, silence, waiting, 0 * waiting, complete, periods)


def _by_weights(
    evidence: Callable[[], Evidence], challengers: Integers, control: int, once: bool
) -> tuple[Lifts, str | None]:
    """Each arm as a target that always takes it. One that is not to be trusted has no bounds."""
    data = evidence()
    *arms, base = (Assessment(data, {data.arms[place]: 1}) for place in [*challengers, control])
    events = np.array([(arm._sample.informative, base._sample.informative) for arm in arms])
    tail = lifts.tail_of(events.T, len(arms), once)
    unknown = Margin(math.inf)
    own = [Mean(x._snips.value, unknown, unknown) if x.doubt else x._snips for x in arms]
    found = Lifts(Mean.stacked(own), Mean.stacked([base._snips] * len(arms)), tail, data.limits)
    place, doubted = (control, base) if base.doubt else (challengers[0], arms[0])
    if not (base.doubt or all(arm.doubt for arm in arms)):
        return found, None
    return found, f"with {quoted(data.arms[place])} as the target, {doubted.doubt}"
