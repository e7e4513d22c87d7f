"""Models, policies and solutions as Polars frames."""

from typing import Any

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Integers, pointers
from steersman.core.threads import before_using_polars
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.models.names import Names
from steersman.models.policy import StepPolicy
from steersman.planning.average import Average
from steersman.planning.contrast import Contrast
from steersman.planning.solution import Solution

MAX_PLAN_ROWS = 1_000_000  # about as many as a spreadsheet holds


def solution_frame(solution: Solution) -> pl.DataFrame:
    model, states = solution.model, names_series(solution.model.states)
    frame = pl.DataFrame(
        {
            "state": states,
            "value": solution.values,
            "lower": solution.lower,
            "upper": solution.upper,
        }
    )
    if isinstance(solution, Average):
        frame = frame.with_columns(bias=solution.bias)
    if not isinstance(model, MDP):
        nothing = pl.lit(None, pl.String), pl.lit([], pl.List(pl.String))
        return frame.with_columns(action=nothing[0], best_actions=nothing[1])
    actions, best = names_series(model.actions), solution.is_best
    choices = pl.Series(solution.choices).replace(-1, None)
    tied = pl.DataFrame({"s": model.pair_states[best], "a": actions[model.pair_actions[best]]})
    lists = tied.group_by("s", maintain_order=True).agg("a")["a"]
    # The last list is an empty one, for the terminal states.
    lists = lists.append(pl.Series([[]], dtype=lists.dtype))
    which = np.where(model.is_terminal, len(lists) - 1, pointers(~model.is_terminal)[:-1])
    return frame.with_columns(action=actions.gather(choices), best_actions=lists.gather(which))


def contrast_frame(contrast: Contrast) -> pl.DataFrame:
    other = solution_frame(contrast.other).select(other_value="value", other_action="action")
    return solution_frame(contrast.solution).with_columns(
        *other, improvement=contrast.improvements, differs=contrast.differs
    )


def q_frame(solution: Solution) -> pl.DataFrame:
    columns = {"q": solution.q, "advantage": solution.advantage, "best": solution.is_best}
    policy = {} if solution.policy is None else {"probability": solution.policy.probabilities}
    return pair_frame(solution.model, **columns, **policy)


def pair_frame(model: Model, **columns: Any) -> pl.DataFrame:
    """A row for each state-action pair."""
    names = {"state": names_series(model.states)[model.pair_states]}
    if isinstance(model, MDP):
        names["action"] = names_series(model.actions)[model.pair_actions]
    return pl.DataFrame(names | columns)


def plan_frame(plan: StepPolicy) -> pl.DataFrame:
    """If it is too long for a row at every step, a state has rows only where its choice changes.

    Those of the last step are always there, as they give the horizon.
    """
    mdp, is_whole = plan.mdp, plan.horizon * len(plan) <= MAX_PLAN_ROWS
    pairs, probabilities, before = [], [], np.zeros(mdp.n_pairs)
    for step in range(plan.horizon):
        now = plan.at(step).probabilities
        changed = np.bincount(mdp.pair_states, now != before) > 0
        listed = changed[mdp.pair_states] | is_whole | (step == plan.horizon - 1)
        pairs.append(np.flatnonzero(listed & (now > 0)))
        probabilities.append(now[pairs[-1]])
        before = now
    steps = np.repeat(np.arange(plan.horizon), list(map(len, pairs)))
    rows = pair_frame(mdp)[np.concatenate(pairs)]
    rows.insert_column(0, pl.Series("step" if is_whole else "from_step", steps))
    return rows.with_columns(probability=np.concatenate(probabilities))


def with_later_steps(first: pl.DataFrame, plan: StepPolicy) -> pl.DataFrame:
    """A solution's frame, which is of the first step, followed by the rest of its policy."""
    rows = plan_frame(plan)
    step = rows.columns[0]
    joined = (
        first.drop("action")
        .with_columns(pl.lit(0, pl.Int64).alias(step))
        .join(rows, [step, "state"], "full", coalesce=True, maintain_order="left_right")
    )
    return joined.select(*first.columns, step, "probability")


def log_frame(model: Model, parts: list[tuple[Integers, Floats]], acts: bool) -> pl.DataFrame:
    """From parts with the episode, the step, the pair and the next state, and the reward."""
    states, frames = names_series(model.states), []
    pairs = (
        pair_frame(model).select("state", "action") if acts else pair_frame(model).select("state")
    )
    for (episode, step, pair, successor), rewards in parts:
        paid = {"cost" if model.costs else "reward": rewards}
        after = {"next_state": states.gather(successor), "terminated": model.is_terminal[successor]}
        when = {"episode": episode.astype(np.int64), "step": step.astype(np.int64)}
        frames.append(pl.DataFrame(when | pairs[pair].to_dict() | paid | after))
    return pl.concat(frames)


def names_series(names: Names) -> pl.Series:
    """Whole numbers stay numbers. Any other name, such as a tuple, becomes its text."""
    before_using_polars()
    if names.numbered:
        return pl.int_range(len(names), eager=True)
    if all(type(name) is int and abs(name) < 2**63 for name in names):
        return pl.Series(list(names), dtype=pl.Int64)
    return pl.Series([str(name) for name in names], dtype=pl.String)
