"""The best reward a step that can be kept up within each end component.

There the gain g is one number, and for any h, min (Th − h) ≤ g ≤ max (Th − h) (Odoni 1969). A good
h comes from the discounted solver: it is asked, near γ = 1, for what is still missing from h.
"""

from __future__ import annotations

import numpy as np

from steersman.core.arrays import Floats, Mask, frozen, owners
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


def component_gains(
    model: Dynamics, rounding: Rounding, ends: EndComponents, among: Mask, progress: Progress
) -> Bounds:
    """For the states `among`, which are whole components, as tight as rounding allows."""
    pairs = ends.pairs & among[owners(model.state_ptr)]
    inner = model.only(pairs).within(among)
    bellman, state_of = Bellman(inner, 1.0, 1.0), owners(inner.state_ptr)
    component = np.unique(ends.leader[among], return_inverse=True)[1]
    h, leak, least = np.zeros(inner.n_states), 1e-6, np.inf
    for _ in range(ROUNDS):
        image, choices = bellman.backup(h)
        size = float(abs(image).max())
        slack = backup_error(rounding, float(abs(h).max()), size) + 4 * UNIT * (size + abs(h).max())
        low, high = _extremes(image - h, component)
        width = float((high - low).max()) + 2 * slack
        if width > least / 100:
            leak = max(leak / 1000, 1e-13)
        if width < least:
            least, best = width, (low - slack, high + slack, choices)
        if not width > 10 * slack:
            break
        gaps = bellman.q(h) - (h + (low + high) / 2)[state_of]
        h += nearly_undiscounted(
            inner._replace(rewards=frozen(gaps)), rounding, leak, progress
        ).image
        h -= sum(_extremes(h, component)) / 2
    gains = Bounds(np.zeros(len(among)), np.zeros(len(among)), np.zeros(len(among), np.uint32))
    gains.lower[among], gains.upper[among] = best[:2]
    gains.chosen[among] = np.flatnonzero(pairs)[inner.state_ptr[:-1] + best[2]]
    return gains


def nearly_undiscounted(
    model: Dynamics, rounding: Rounding, leak: float, progress: Progress
) -> Proof:
    """The best that the discounted solver finds at γ = 1 − leak."""
    bellman, typical = Bellman(model, 1 - leak, 1.0), np.zeros(model.n_states)
    size = float(abs(bellman.backup(typical)[0]).max()) or 1.0
    search = Search(bellman, rounding, 1e-9 * size / leak, None, ITERATIONS, progress, None)
    search.run(automatic, None)
    return search.best


def _extremes(x: Floats, component: np.ndarray) -> tuple[Floats, Floats]:
    """For each state, the least and the greatest x of its component."""
    low, high = np.full(component.max() + 1, np.inf), np.full(component.max() + 1, -np.inf)
    np.minimum.at(low, component, x)
    np.maximum.at(high, component, x)
    return low[component], high[component]
