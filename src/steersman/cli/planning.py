"""The verbs `solve`, `evaluate` and `reach`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option
lazy import polars as pl

import steersman as st
from steersman.cli.flags import (
    Horizon,
    Policy,
    Source,
    answering,
    criterion,
    given,
    load,
    reading,
    table,
    taking,
)
from steersman.cli.outputs import Outputs
from steersman.core.errors import InputError, NotConverged
lazy from steersman.models.base import Model
lazy from steersman.models.policy import StepPolicy
lazy from steersman.planning.contrast import Contrast
lazy from steersman.views.export import to_json
lazy from steersman.views.frames import with_later_steps
lazy from steersman.views.page import PRINTED_ROWS


@taking(criterion, answering, reading)
def solve(
    model: Source,
    against: Annotated[
        str | None,
        Option(
            metavar="POLICY", help="Compare with this policy: uniform, a table, or BOOK.xlsx#SHEET."
        ),
    ] = None,
    cautious: Annotated[
        int | None,
        Option(
            metavar="N",
            help="In an estimated model, keep to the log where an action has under N steps.",
        ),
    ] = None,
    **flags: Any,
) -> None:
    """Find the best policy and its values, with proven bounds."""
    planner = _planner(st.solve, flags) if cautious is None else _cautiously(cautious, flags)
    _run(model, planner, flags | {"cautious": cautious, "policy": against, "against": against})


@taking(criterion, answering, reading)
def evaluate(model: Source, policy: Policy = None, **flags: Any) -> None:
    """Find the values of a given policy, with proven bounds."""
    flags["policy"] = policy

    def planner(loaded: Any, **keywords: Any) -> st.Solution:
        if policy is None and loaded.actions:
            raise InputError("an MDP needs a --policy: uniform, or a table")
        return _planner(st.evaluate, flags)(loaded, policy=table(flags, "policy"), **keywords)

    _run(model, planner, flags)


@taking(answering, reading)
def reach(
    model: Source,
    targets: Annotated[
        list[str] | None, Argument(metavar="TARGET...", help="The labels or states to reach.")
    ] = None,
    target: Annotated[list[str] | None, Option(help="The same, as a flag.")] = None,
    avoid: Annotated[list[str] | None, Option(help="A label or a state. May be repeated.")] = None,
    horizon: Horizon = None,
    policy: Policy = None,
    **flags: Any,
) -> None:
    """Find the greatest or least probability to reach some states, with proven bounds."""
    if not (goal := [*(targets or ()), *(target or ())]):
        raise InputError("name a label or a state to reach")
    flags["policy"] = policy
    planner = partial(st.reach, target=goal, avoid=avoid or None, horizon=horizon)
    _run(model, partial(planner, policy=table(flags, "policy")), flags)


def _planner(
    solver: Callable[..., st.Solution], flags: dict[str, Any]
) -> Callable[..., st.Solution]:
    keywords = given(flags | {"terminal_values": table(flags, "terminal_values")}, criterion)
    if keywords.pop("average"):
        for name in keywords.keys() - {"reward"}:
            raise InputError(f"--average takes no --{name.replace('_', '-')}")
        return partial(st.solve_average, **keywords)
    if not keywords.keys() & {"discount", "horizon", "until"}:
        raise InputError("say what to find, with --discount, --horizon, --until or --average")
    return partial(solver, **keywords)


def _cautiously(min_count: int, flags: dict[str, Any]) -> Callable[..., st.Solution]:
    if flags["average"] or given(flags, criterion).keys() != {"discount", "average"}:
        raise InputError("--cautious takes a --discount, and no other criterion")

    def planner(model: Any, **keywords: Any) -> st.Solution:
        policy = st.cautious_policy(model, flags["discount"], min_count, minimize=flags["minimize"])
        return st.evaluate(model, policy, flags["discount"], **keywords)

    return planner


def _run(source: str, planner: Callable[..., st.Solution], flags: dict[str, Any]) -> None:
    inputs = {name: flags.get(name) for name in ("policy", "start", "terminal_values")}
    outputs = Outputs({"model": source} | inputs, flags["out"], flags["plot"], flags["report"])
    try:
        solution, contrast = _solved(load(source, flags), planner, flags)
    except NotConverged as error:  # its bounds hold, but it should overwrite no file
        outputs.tell(to_json(error.solution) if flags["json"] else error.solution)
        raise
    result, as_json = contrast or solution, partial(to_json, solution, contrast)
    steps = (
        f" at {solution.policy.horizon:,} steps" if isinstance(solution.policy, StepPolicy) else ""
    )
    frame = partial(_frame, solution, result.to_frame, flags)
    outputs.table(frame, as_json, f"{solution.model.n_states:,} states{steps}")
    outputs.notes += _remarks(solution, flags)
    outputs.show(result)
    outputs.tell(as_json() if flags["json"] else result)


def _frame(
    solution: st.Solution, by_state: Callable[[], pl.DataFrame], flags: dict[str, Any]
) -> pl.DataFrame:
    """The table of `--out`, from which `--policy` can read the policy again."""
    if isinstance(solution.policy, StepPolicy):
        return with_later_steps(by_state(), solution.policy)
    return by_state() if flags.get("cautious") is None else solution.q_frame()  # which draws lots


def _solved(
    model: Model, planner: Callable[..., st.Solution], flags: dict[str, Any]
) -> tuple[st.Solution, Contrast | None]:
    keywords = {name: flags[name] for name in ("minimize", "tol", "rtol")} | {"progress": True}
    other = None
    if flags.get("against"):  # first, so that a slip in its table costs no solve
        plain = flags | {"method": None, "record": None, "epsilon": None}
        other = _planner(st.evaluate, plain)(model, policy=table(flags, "against"), **keywords)
    solution = planner(model, **keywords)
    return solution, None if other is None else solution.against(other)


def _remarks(solution: st.Solution, flags: dict[str, Any]) -> Iterator[str]:
    if solution.model.n_states > PRINTED_ROWS and not (flags["json"] or flags["out"]):
        yield "--out FILE or --json gives every state"
    explores = flags.get("epsilon") or flags.get("temperature")
    if flags["out"] and explores and not isinstance(solution.policy, StepPolicy):
        yield "its actions are the preferred ones; the policy also explores"
