"""The best reward a step that can be kept up within each end component.

There the gain g is one number, and for any h, min (Th − h) ≤ g ≤ max (Th − h) (Odoni 1969). A good
h comes from the discounted solver: it is asked, near γ = 1, for what is still missing from h.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices, Mask, frozen, owners
from steersman.core.progress import Progress
from steersman.core.rounding import UNIT
from steersman.models.dynamics import Dynamics, Rounding
from steersman.planning.automatic import automatic
from steersman.planning.bellman import Bellman
from steersman.planning.checker import Proof, backup_error
from steersman.planning.graph import EndComponents
from steersman.planning.search import Search
from steersman.planning.transient import Bounds

ROUNDS = 12
ITERATIONS = 300  # of one discounted solve, which is only a guess


class Gains(NamedTuple):
    lower: Floats
    upper: Floats
    bias: Floats  # unproven, and right only up to a constant in each component
    chosen: Indices


def component_gains(
    model: Dynamics, rounding: Rounding, ends: EndComponents, among: Mask, progress: Progress
) -> Gains:
    """For the states `among`, which are whole components, as tight as rounding allows."""
    pairs = ends.pairs & among[owners(model.state_ptr)]
    inner = model.only(pairs).within(among)
    bellman, state_of = Bellman(inner, 1.0, 1.0), owners(inner.state_ptr)
    component = np.unique(ends.leader[among], return_inverse=True)[1]
    h, leak = np.zeros(inner.n_states), 1e-6
    best = Bounds(h - np.inf, h + np.inf, np.zeros(len(h), np.uint32))
    for _ in range(ROUNDS):
        image, choices, *_ = bellman.backup(h)
        ahead, size = (_extremes(abs(x), component)[1] for x in (h, image))
        slack = backup_error(rounding, ahead, size) + 4 * UNIT * (size + ahead)
        low, high = _extremes(image - h, component)
        open_ = high - low > 8 * slack
        if (open_ & (high - low > (best.upper - best.lower) / 100)).any():
            leak = max(leak / 1000, 1e-13)
        np.copyto(best.chosen, choices, where=low - slack > best.lower)
        np.fmax(best.lower, low - slack, out=best.lower)
        np.fmin(best.upper, high + slack, out=best.upper)
        if not open_.any():
            break
        gaps = frozen((bellman.q(h) - (h + (low + high) / 2)[state_of]) * open_[state_of])
        h += (
            open_
            * nearly_undiscounted(inner._replace(rewards=gaps), rounding, leak, progress).image
        )
        h -= sum(_extremes(h, component)) / 2
    gains = Gains(*np.zeros((3, len(among))), np.zeros(len(among), np.uint32))  # type: ignore[call-arg]
    gains.lower[among], gains.upper[among], gains.bias[among] = best.lower, best.upper, h
    gains.chosen[among] = np.flatnonzero(pairs)[inner.state_ptr[:-1] + best.chosen]
    return gains


def nearly_undiscounted(
    model: Dynamics, rounding: Rounding, leak: float, progress: Progress
) -> Proof:
    """The best that the discounted solver finds at γ = 1 − leak."""
    bellman, typical = Bellman(model, 1 - leak, 1.0), np.zeros(model.n_states)
    size = float(abs(bellman.backup(typical).image).max()) or 1.0
    search = Search(bellman, rounding, 1e-9 * size / leak, None, ITERATIONS, progress, None)
    search.run(automatic, None)
    return search.best


def _extremes(x: Floats, component: np.ndarray) -> tuple[Floats, Floats]:
    """For each state, the least and the greatest x of its component."""
    low, high = np.full(component.max() + 1, np.inf), np.full(component.max() + 1, -np.inf)
    np.minimum.at(low, component, x)
    np.maximum.at(high, component, x)
    return low[component], high[component]
