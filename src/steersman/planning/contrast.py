"""How much better one policy is than another, in the same model and by the same criterion."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from steersman.core.arrays import Floats, Mask, difference, frozen
from steersman.core.errors import InputError
from steersman.core.rounding import UNIT
from steersman.core.shown import Shown
from steersman.planning.checker import SAFETY

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

    from steersman.planning.solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class Contrast(Shown):
    """From `solution.against(other)`. To improve is to earn more, or to pay less."""

    solution: Solution
    other: Solution

    def __post_init__(self) -> None:
        ours, theirs = self.solution, self.other
        if getattr(theirs, "policy", None) is None or ours.policy is None:
            raise InputError("to compare policies takes two solutions of an MDP, as from evaluate")
        models = [(x.model.start, x.model.dynamics.rewards) for x in (ours, theirs)]
        same_rows = ours.model.dynamics.rows is theirs.model.dynamics.rows
        if not (same_rows and all(map(np.array_equal, *models))):
            raise InputError("the two solutions must be of one model, with one reward and start")
        asked = [vars(x.criterion) | {"rule": x.criterion.rule.temperature} for x in (ours, theirs)]
        for name in asked[0]:  # ε belongs to a policy, but a temperature changes what is counted
            if not np.array_equal(asked[0][name], asked[1][name]):
                raise InputError(f"the two solutions differ in their {name}")

    @cached_property
    def improvements(self) -> Floats:
        """For each state."""
        return frozen(self._improvement(self.solution.values, self.other.values))

    @property
    def start_improvement(self) -> float:
        """Under the start distribution."""
        starts = (np.array([x.start_value]) for x in (self.solution, self.other))
        return float(self._improvement(*starts)[0])

    @cached_property
    def error_bound(self) -> float:
        """No improvement is further than this from the truth."""
        size = float(abs(self.improvements).max(where=np.isfinite(self.improvements), initial=0.0))
        return SAFETY * (self.solution.error_bound + self.other.error_bound + UNIT * size)

    @cached_property
    def differs(self) -> Mask:
        """For each state, whether the other policy acts otherwise, ties with an optimum aside."""
        ours, theirs, model = self.solution.policy, self.other.policy, self.solution.model
        assert ours is not None
        assert theirs is not None
        going = ~self.solution.criterion.ends(model)[model.pair_states]
        pairs = going & (theirs.probabilities > ours.probabilities)
        # At γ = 1 a policy can lose on tied actions alone, by never arriving.
        worse = pairs & ~self.solution.is_best
        if self.solution.evaluated is None and (
            worse.any() or self.improvements.max() <= self.error_bound
        ):
            pairs = worse
        return frozen(np.bincount(model.pair_states[pairs], minlength=model.n_states) > 0)

    def to_frame(self) -> pl.DataFrame:
        """The solution's frame, with other_value, other_action, improvement and differs."""
        from steersman.views.frames import contrast_frame

        return contrast_frame(self)

    def plot(self, ax: Axes | None = None, *, position: Any = None) -> Axes:
        """Draw the improvement in each state. `position` is as for `Solution.plot`."""
        from steersman.views.plots.states import of_contrast

        return of_contrast(ax, self, position)

    def _improvement(self, ours: Floats, theirs: Floats) -> Floats:
        return self.solution.criterion.sign * difference(ours, theirs) + 0.0

    def _page(self) -> Any:
        from steersman.views.summary import contrast_page

        return contrast_page(self)
