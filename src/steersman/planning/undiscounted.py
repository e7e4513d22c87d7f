"""Total reward and the chance to reach, with no end to time."""

from __future__ import annotations

import math

import numpy as np

from steersman.core.errors import InputError, printable, quoted
from steersman.models.model import Model
from steersman.planning.bracketed import Bracketed
from steersman.planning.checker import cancelled
from steersman.planning.solution import Solution
from steersman.planning.task import Task
from steersman.planning.totals import NoLimitError, Totals
from steersman.planning.transient import Bounds

SHOWN = 8  # states of a cycle


def solve_total(task: Task) -> Solution:
    (dynamics, rounding), criterion = task.solved(stopping=False), task.criterion
    given = task.model.dynamics.ending_at(criterion.target).rewards
    # PRISM's convention, if no reward is negative: to miss the target is to earn without end.
    missing = criterion.sign * math.inf if given.min(initial=0) >= 0 else -math.inf
    totals, rewards = (
        Totals.of(dynamics, rounding, task.progress),
        criterion.sign * dynamics.rewards,
    )
    one_sign = given.min(initial=0) >= 0 or given.max() <= 0
    tolerance = task.tolerance._replace(
        each=one_sign, floor=0.0 if one_sign else cancelled(dynamics, rounding)
    )
    try:
        settled = totals.total(
            rewards, criterion.target, -math.inf if criterion.target is None else missing
        )
        bounds = totals.solve(settled, tolerance)
    except NoLimitError as error:
        raise InputError(no_limit(task.model, error)) from None
    if one_sign:
        bounds = clipped(
            bounds,
            *((0, math.inf) if (criterion.sign * given).max(initial=0) > 0 else (-math.inf, 0)),
        )
    return Bracketed.proven(task, bounds, tolerance, solve_total)


def solve_reach(task: Task) -> Solution:
    criterion, totals = task.criterion, Totals.of(*task.solved(stopping=False), task.progress)
    assert criterion.target is not None
    settled = totals.reach(criterion.target, criterion.ends(task.model), criterion.sign)
    tolerance = task.tolerance._replace(each=True)
    bounds = clipped(totals.solve(settled, tolerance), *sorted((0, criterion.sign)))
    return Bracketed.proven(task, bounds, tolerance, solve_reach)


def clipped(bounds: Bounds, low: float, high: float) -> Bounds:
    """Within what the signs of the rewards allow. A value that is known to be infinite stays so."""
    for side in bounds[:2]:
        np.clip(side, low, high, out=side, where=bounds.lower != bounds.upper)
    return bounds


def no_limit(model: Model, error: NoLimitError) -> str:
    names = [printable(model.states[s]) for s in error.cycle[: SHOWN + 1]]
    cycle = " → ".join(names) + (" → …" if len(error.cycle) > len(names) else "")
    if error.opposed is None:
        cause = f"the rewards round the cycle {cycle} cancel, so their sum never settles"
    else:
        cause = (
            f"from state {quoted(model.states[error.opposed])} one may gain without end, as on the"
            f" cycle {cycle}, but only at the risk of losing without end"
        )
    return f"the total reward has no limit: {cause}; use a discount, a horizon or the average"
