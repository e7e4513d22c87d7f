"""Steps after which the log shows no future, because their episodes were cut off.

Each keeps its reward. A state that many episodes enter and none leaves becomes an end. Any other
such step goes on as the steps beside it did, which is how Kaplan and Meier's estimate treats a
censored life (Efron 1967). An end in its place would be worth 0, and lure a policy with costs.
"""

import numpy as np
import polars as pl

from steersman.core.arrays import Integers, Mask, as_indices, frozen, pointers
from steersman.core.intervals import ENOUGH
from steersman.models.dynamics import Dynamics
from steersman.models.rows import NO_REWARDS, Rows
from steersman.planning.graph import Graph
from steersman.planning.sampling_error import MANY_CUTS

MOST_SHARES = 32  # of one step, which go to the commonest next states, so that a model stays sparse


def known_states(outcomes: pl.DataFrame, ends: Mask) -> Mask:
    """The states from which the log goes on for ever, or to an end.

    `outcomes` has the columns s, a, t, r and n: the state, in order, the action, the next state,
    the reward and the count.
    """
    state, successor, reward, seen = (outcomes[name].to_numpy() for name in "strn")
    graph, every = _graph(state, successor, len(ends)), np.ones(len(state), np.bool_)
    entries = np.bincount(successor, seen, len(ends))
    never_left = graph.dynamics.is_terminal & ~ends
    known = ~graph.cannot_avoid(never_left & (entries < MANY_CUTS), every)
    if not ends.any():
        return known
    # Where episodes end, a few steps round a cycle do not show that it pays or costs for ever.
    settled = ~graph.may_reach(graph.states_of(reward != 0), every) | (entries >= ENOUGH)
    return known & graph.may_reach(known & settled, every)


def _graph(state: Integers, successor: Integers, n_states: int) -> Graph:
    """With each outcome as a sure action of its own."""
    ptr, sure = frozen(np.arange(len(state) + 1, dtype=np.uint32)), frozen(np.ones(len(state)))
    rows = Rows(ptr[:-1], ptr[1:], as_indices(successor), sure, NO_REWARDS)
    state_ptr = pointers(np.bincount(state, minlength=n_states))
    return Graph(Dynamics(state_ptr, rows.probabilities, rows.begin, rows))


def with_cuts(
    outcomes: pl.DataFrame, steps: pl.DataFrame, follows: Mask, known: Mask, never_left: Mask
) -> pl.DataFrame:
    """The outcomes, with a column `cut` that counts the steps whose future is not known."""
    into_an_end = (known & never_left)[outcomes["t"].to_numpy()]
    outcomes = outcomes.with_columns(cut=outcomes["n"].to_numpy() * into_an_end)
    return outcomes if known.all() else _redistributed(outcomes, steps, follows, known)


def _redistributed(
    outcomes: pl.DataFrame, steps: pl.DataFrame, follows: Mask, known: Mask
) -> pl.DataFrame:
    """The outcomes, with other next states for the steps that end an episode in no known state.

    Such a step is shared among the known next states of its pair or, if that has none, of the
    last known state of its episode. With neither, it stays as it is.
    """
    at, state = np.arange(len(steps)), steps["s"].to_numpy()
    is_cut = ~np.append(follows[1:], False) & ~known[steps["t"].to_numpy()]
    latest = np.maximum.accumulate(np.where(known[state] | ~follows, at, 0))
    cut = steps.filter(is_cut).with_columns(donor=state[latest[is_cut]], n=1.0)
    parts = [outcomes, cut.select("s", "a", "t", "r", n=-pl.col("n"))]
    donors = outcomes.filter(known[outcomes["t"].to_numpy()]).rename({"s": "donor"})
    for ours, theirs in (["s", "a"], ["donor", "a"]), (["donor"], ["donor"]):
        near = donors.join(cut, left_on=theirs, right_on=ours, how="semi")
        shares = near.group_by(*theirs, "t").agg(pl.sum("n")).sort("n", "t", descending=True)
        shares = shares.group_by(theirs).head(MOST_SHARES)
        shares = shares.with_columns(pl.col("n") / pl.sum("n").over(theirs))
        shared = cut.drop("t", "n").join(shares, left_on=ours, right_on=theirs)
        parts.append(shared.select("s", "a", "t", "r", "n", cut="n"))
        cut = cut.join(shares, left_on=ours, right_on=theirs, how="anti")
    parts.append(cut.select("s", "a", "t", "r", "n", cut="n"))
    merged = pl.concat(parts, how="diagonal").group_by("s", "a", "t", "r").sum()
    return merged.filter(pl.col("n") > 0).sort("s", "a", "t", "r")
