"""Steps after which the log shows no future, because their episodes were cut off.

Each keeps its reward. A state that many episodes enter and none leaves becomes an end. Any other
such step goes on as the steps beside it did, much as Kaplan and Meier's estimate shares a censored
life among the survivors. An end in its place would be worth 0, and so attract a policy with costs.
"""

from functools import cached_property

import numpy as np
import polars as pl

from steersman.core.arrays import Integers, Mask, as_indices, frozen, pointers
from steersman.core.intervals import ENOUGH
from steersman.models.dynamics import Dynamics
from steersman.models.rows import NO_REWARDS, Rows
from steersman.planning.graph import Graph
from steersman.planning.sampling_error import MANY_CUTS

MOST_SHARES = 32  # of one step, which go to the commonest next states, so that a model stays sparse
OUTCOME = ["s", "a", "t", "r"]  # the state, the action, the next state and the reward


class Censoring:
    """Of steps in order, with the columns `OUTCOME`, given which of the states are `ends`.

    `follows` says whether each step goes on from the one before it.
    """

    def __init__(self, steps: pl.DataFrame, follows: Mask, ends: Mask) -> None:
        self._steps, self._follows, self._ends = steps, follows, ends
        self._seen = steps.group_by(OUTCOME).agg(n=pl.len().cast(float)).sort(OUTCOME)
        state, self._successor, counts = (self._seen[name].to_numpy() for name in "stn")
        self._graph = _graph(state, self._successor, len(ends))
        self._entries = np.bincount(self._successor, counts, len(ends))
        self.never_left = self._graph.dynamics.is_terminal & ~ends & (self._entries > 0)

    @cached_property
    def known(self) -> Mask:
        """The states from which the log goes on for ever, or to what the model takes as an end."""
        graph, every = self._graph, np.ones(len(self._seen), np.bool_)
        known = ~graph.cannot_avoid(self.never_left & (self._entries < MANY_CUTS), every)
        if not self._ends.any():
            return known
        # Where episodes end, a few steps round a cycle do not show that it pays or costs for ever.
        paying = graph.states_of(self._seen["r"].to_numpy() != 0)
        settled = ~graph.may_reach(paying, every) | (self._entries >= ENOUGH)
        return known & graph.may_reach(known & settled, every)

    @property
    def is_total(self) -> bool:
        """Whether no step has a known future."""
        return not self.known[self._successor].any()

    @cached_property
    def outcomes(self) -> pl.DataFrame:
        """In order, each with its count `n`, of which `cut` have a future that is not known."""
        into_an_end = (self.known & self.never_left)[self._successor]
        outcomes = self._seen.with_columns(cut=self._seen["n"].to_numpy() * into_an_end)
        if self.known.all():
            return outcomes
        cuts = self._cuts()
        shared = _redistributed(cuts, outcomes.filter(self.known[self._successor]))
        parts = outcomes, cuts.select(*OUTCOME, n=-1.0), shared.with_columns(cut="n")
        merged = pl.concat(parts, how="diagonal").group_by(OUTCOME).sum()
        return merged.filter(pl.col("n") > 0).sort(OUTCOME)

    def _cuts(self) -> pl.DataFrame:
        """The steps that end an episode in no known state, with its last known state as `donor`."""
        state, successor = (self._steps[name].to_numpy() for name in "st")
        is_cut = ~np.append(self._follows[1:], False) & ~self.known[successor]
        candidates = np.where(self.known[state] | ~self._follows, np.arange(len(state)), 0)
        latest = np.maximum.accumulate(candidates)
        return self._steps.filter(is_cut).with_columns(donor=state[latest[is_cut]])


def with_unfinished(
    outcomes: pl.DataFrame, unfinished: pl.DataFrame, ends: Mask | None
) -> tuple[pl.DataFrame, int]:
    """The outcomes, with the steps that have no next state; and how many of those had no pair.

    They go on as the others of their pair did. Given the `ends`, they are known to have led to none
    of those. Otherwise they show nothing but their rewards, so the count of the pair stays.
    """
    if unfinished.is_empty():
        return outcomes, 0
    pair, unfinished = OUTCOME[:2], unfinished.cast(outcomes.select("s", "a").schema)
    steps = unfinished.join(outcomes, pair, how="semi").with_columns(t="s", donor="s")
    lost = len(unfinished) - len(steps)
    if ends is None:
        merged = _joined(outcomes.with_columns(seen="n"), _redistributed(steps, outcomes))
        scale = (pl.sum("seen") / pl.sum("n")).over(pair)
        return merged.with_columns(pl.col("n") * scale).drop("seen"), lost
    going = outcomes.filter(~ends[outcomes["t"].to_numpy()])
    alike, unlike = steps.join(going, pair, how="semi"), steps.join(going, pair, how="anti")
    cut = _redistributed(unlike, outcomes).with_columns(cut="n")
    return _joined(outcomes, _redistributed(alike, going), cut), lost


def _joined(*parts: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(parts, how="diagonal_relaxed").group_by(OUTCOME).sum().sort(OUTCOME)


def _graph(state: Integers, successor: Integers, n_states: int) -> Graph:
    """With each outcome as a sure action of its own."""
    ptr, sure = frozen(np.arange(len(state) + 1, dtype=np.uint32)), frozen(np.ones(len(state)))
    rows = Rows(ptr[:-1], ptr[1:], as_indices(successor), sure, NO_REWARDS)
    state_ptr = pointers(np.bincount(state, minlength=n_states))
    return Graph(Dynamics(state_ptr, rows.probabilities, rows.begin, rows))


def _redistributed(cuts: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Each cut step, shared among the `known` outcomes of its pair or else of its donor.

    With neither, it keeps its own next state.
    """
    parts = []
    for ours, theirs in (["s", "a"], ["s", "a"]), (["donor"], ["s"]):
        near = known.join(cuts, left_on=theirs, right_on=ours, how="semi")
        counts = near.group_by(*theirs, "t").agg(pl.sum("n")).sort("n", "t", descending=True)
        commonest = counts.group_by(theirs).head(MOST_SHARES)
        shares = commonest.with_columns(pl.col("n") / pl.sum("n").over(theirs))
        parts.append(cuts.drop("t").join(shares, left_on=ours, right_on=theirs))
        cuts = cuts.join(shares, left_on=ours, right_on=theirs, how="anti")
    parts.append(cuts.with_columns(n=1.0))
    return pl.concat((part.select(*OUTCOME, "n") for part in parts), how="vertical_relaxed")
