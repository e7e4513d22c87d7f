"""Where episodes are cut off."""

import math
from typing import NamedTuple

from steersman.core import checks
from steersman.learning.sources import Source

MAX_HORIZON = 10_000_000
HIDDEN = 0.1  # the discount at a cut, times the episodes: less than one more episode would weigh


class Horizon(NamedTuple):
    """For the values of a policy."""

    steps: int
    window: int  # Monte Carlo counts the visits before this step
    shortest: int  # each cut halves `steps`, down to this


def checked_horizon(source: Source, given: int | None) -> int:
    """By default 1,000 steps, or 100 in a model that has no end."""
    if given is None:
        return 100 if source.is_endless else 1000
    return checks.whole("horizon", given, most=MAX_HORIZON)


def prediction_horizon(
    source: Source, given: int | None, discount: float, episodes: int, bootstraps: bool
) -> Horizon:
    """The given horizon or the environment's own limit, or else one that hides nothing.

    That has a window in which to reach the states and, unless the method `bootstraps`, time for
    the discount to make the rest negligible. At discount 1, episodes run to their end.
    """
    usual, lag = checked_horizon(source, given), _lag(discount, episodes)
    if given is not None or (source.is_endless and discount == 1):
        return _fixed(min(usual, source.time_limit), lag)
    window = max(usual, min(lag, 2 * source.n_states) if source.is_endless else lag)
    needed = window if bootstraps else window + lag
    if needed > source.time_limit:
        return _fixed(source.time_limit, lag)
    steps = int(min(needed, source.step_budget // 50))
    shortest = usual if discount == 1 else max(usual, source.step_budget // episodes)
    counted = window if steps == needed else min(window, steps // 2)
    return Horizon(steps, int(counted), min(steps, shortest))


def _fixed(steps: float, lag: float) -> Horizon:
    return Horizon(int(steps), int(steps - min(lag, steps // 2)), int(steps))


def _lag(discount: float, episodes: int) -> float:
    """The steps after which rewards hardly count."""
    if discount in (0, 1):
        return math.inf if discount else 0
    return math.ceil(math.log(HIDDEN / max(episodes, 100)) / math.log(discount))
