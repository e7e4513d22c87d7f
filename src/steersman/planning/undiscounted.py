"""Total reward and the chance to reach, with no end to time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from steersman.core.arrays import Floats, Mask
from steersman.core.errors import InputError, printable, quoted
from steersman.core.progress import Progress
from steersman.models.base import Model
from steersman.planning.bracketed import Bracketed
from steersman.planning.solution import Solution
from steersman.planning.task import Task
from steersman.planning.totals import NoLimitError, Settled, Totals

SHOWN = 8  # states of a cycle


def solve_total(task: Task) -> Solution:
    (dynamics, rounding), criterion = task.solved(stopping=False), task.criterion
    given = _rewards_before(task.model, criterion.target)
    totals = Totals.of(dynamics, rounding, task.progress)
    with _naming(task.model):
        settled = _settled(totals, task.model, criterion.target, criterion.sign)
        bounds = totals.solve(settled, task.tolerance)
    return Bracketed.proven(task, bounds.with_sign_of(criterion.sign * given), solve_total)


def infinite_totals(model: Model, target: Mask | None, sign: float) -> Floats:
    """±inf where the best total is that, and 0 elsewhere. Raises InputError if it has no limit."""
    totals = Totals.of(model.dynamics, model.rounding, Progress(False))
    with _naming(model), np.errstate(all="ignore"):
        settled = _settled(totals, model, target, sign)
        if settled.doubtful and settled.question.pairs.any():
            totals.reduced(settled)
    return sign * settled.values


def _settled(totals: Totals, model: Model, target: Mask | None, sign: float) -> Settled:
    # PRISM's convention, if no reward is negative: to miss the target is to earn without end.
    prism = target is not None and _rewards_before(model, target).min(initial=0) >= 0
    rewards = sign * totals.graph.dynamics.rewards
    return totals.total(rewards, target, sign * math.inf if prism else -math.inf)


def _rewards_before(model: Model, target: Mask | None) -> Floats:
    rewards = model.dynamics.rewards
    return rewards if target is None else rewards[~target.take(model.pair_states)]


def solve_reach(task: Task) -> Solution:
    criterion, totals = task.criterion, Totals.of(*task.solved(stopping=False), task.progress)
    assert criterion.target is not None
    settled = totals.reach(criterion.target, criterion.ends(task.model), criterion.sign)
    bounds = totals.solve(settled, task.tolerance).within(*sorted((0, criterion.sign)))
    return Bracketed.proven(task, bounds, solve_reach)


@contextmanager
def _naming(model: Model) -> Iterator[None]:
    try:
        yield
    except NoLimitError as error:
        raise InputError(_no_limit(model, error)) from None


def _no_limit(model: Model, error: NoLimitError) -> str:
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
