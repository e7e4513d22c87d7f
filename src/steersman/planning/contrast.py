"""How much better one policy is than another, in the same model and by the same criterion."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes

from steersman.core.arrays import Floats, Mask, difference, frozen
from steersman.core.errors import InputError
from steersman.core.rounding import UNIT
from steersman.core.shown import Shown
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.planning.checker import SAFETY
lazy from steersman.planning.solution import Solution
lazy from steersman.views.frames import contrast_frame
lazy from steersman.views.plots.states import of_contrast
lazy from steersman.views.summary import contrast_page


@dataclass(frozen=True, eq=False, repr=False)
class Contrast(Shown):
    """From `solution.against(other)`. To improve is to earn more, or to pay less."""

    solution: Solution
    other: Solution

    def __post_init__(self) -> None:
        ours, theirs = self.solution, self.other
        if getattr(theirs, "policy", None) is None or ours.policy is None:
            raise InputError("to compare policies takes two solutions of an MDP, as from evaluate")
        if unlike := _difference(ours.model, theirs.model):
            raise InputError(
                f"the two solutions must be of one model, but differ in their {unlike}"
            )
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
    def errors(self) -> Floats:
        """For each state, the most by which its improvement can be off."""
        sizes = np.nan_to_num(abs(self.improvements), posinf=0.0)
        return frozen(SAFETY * (self.solution.errors + self.other.errors + UNIT * sizes))

    @property
    def start_error(self) -> float:
        """The most by which `start_improvement` can be off."""
        size = float(np.nan_to_num(abs(self.start_improvement), posinf=0.0))
        return SAFETY * (self.solution.start_error + self.other.start_error + UNIT * size)

    @cached_property
    def error_bound(self) -> float:
        """No improvement is further than this from the truth."""
        return max(float(self.errors.max()), self.start_error)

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
            worse.any() or (self.improvements <= self.errors).all()
        ):
            pairs = worse
        return frozen(np.bincount(model.pair_states[pairs], minlength=model.n_states) > 0)

    def to_frame(self) -> pl.DataFrame:
        """The solution's frame, with other_value, other_action, improvement and differs."""
        return contrast_frame(self)

    def plot(self, ax: Axes | None = None, *, position: Any = None) -> Axes:
        """Draw the improvement in each state. `position` is as for `Solution.plot`."""
        return of_contrast(ax, self, position)

    def _improvement(self, ours: Floats, theirs: Floats) -> Floats:
        return self.solution.criterion.sign * difference(ours, theirs) + 0.0

    def _page(self) -> Any:
        return contrast_page(self)


def _difference(ours: Model, theirs: Model) -> str:
    """The first part in which two models differ, or "" if they are equal."""
    if not (isinstance(ours, MDP) and isinstance(theirs, MDP) and ours.has_the_pairs_of(theirs)):
        return "states or actions, or the order of those"
    if not np.array_equal(ours.start, theirs.start):
        return "start"
    a, b = ours.dynamics, theirs.dynamics
    if not np.array_equal(a.rewards, b.rewards):
        return "rewards"
    stored: Iterable[tuple[Any, Any]] = zip((a.row_of, *a.rows), (b.row_of, *b.rows), strict=True)
    if all(np.array_equal(x, y) for x, y in stored):  # the usual case, which needs no matrices
        return ""
    return "transitions" if (a.matrix() - b.matrix()).count_nonzero() else ""
