"""The verbs `solve`, `evaluate` and `reach`.

The library is imported inside the functions, so that `--help` need not wait for it.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

import steersman as st
from steersman.cli.common import note, unless_an_input
from steersman.cli.flags import (
    Horizon,
    Policy,
    Source,
    answering,
    criterion,
    given,
    load,
    reading,
    taking,
)
from steersman.core.errors import InputError, NotConverged


@taking(criterion, answering, reading)
def solve(
    model: Source,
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
    _run(
        model,
        _planner(st.solve, flags) if cautious is None else _cautiously(cautious, flags),
        flags | {"cautious": cautious},
    )


@taking(criterion, answering, reading)
def evaluate(model: Source, policy: Policy = None, **flags: Any) -> None:
    """Find the values of a given policy, with proven bounds."""

    def planner(loaded: Any, **keywords: Any) -> "st.Solution":
        if policy is None and loaded.actions:
            raise InputError("an MDP needs a --policy: uniform, or a table")
        return _planner(st.evaluate, flags)(loaded, policy=policy, **keywords)

    _run(model, planner, flags | {"policy": policy})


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
    """Find the greatest or least chance to reach some states, with proven bounds."""
    if not (goal := [*(targets or ()), *(target or ())]):
        raise InputError("name a label or a state to reach")
    planner = partial(st.reach, target=goal, avoid=avoid or None, horizon=horizon, policy=policy)
    _run(model, planner, flags | {"policy": policy})


def _planner(
    solver: Callable[..., "st.Solution"], flags: dict[str, Any]
) -> Callable[..., "st.Solution"]:
    keywords = given(flags, criterion)
    if keywords.pop("average"):
        for name in keywords.keys() - {"reward"}:
            raise InputError(f"--average takes no --{name.replace('_', '-')}")
        return partial(st.solve_average, **keywords)
    if not keywords.keys() & {"discount", "horizon", "until"}:
        raise InputError("say what to find, with --discount, --horizon, --until or --average")
    return partial(solver, **keywords)


def _cautiously(min_count: int, flags: dict[str, Any]) -> Callable[..., "st.Solution"]:
    if flags["average"] or given(flags, criterion).keys() != {"discount", "average"}:
        raise InputError("--cautious takes a --discount, and no other criterion")

    def planner(model: Any, **keywords: Any) -> "st.Solution":
        policy = st.cautious_policy(model, flags["discount"], min_count, minimize=flags["minimize"])
        return st.evaluate(model, policy, flags["discount"], **keywords)

    return planner


def _run(source: str, planner: Callable[..., "st.Solution"], flags: dict[str, Any]) -> None:
    from steersman.views import export

    inputs = {name: flags.get(name) for name in ("policy", "start", "terminal_values")}
    save = flags["out"] and export.writer(unless_an_input(flags["out"], {"model": source} | inputs))
    model = load(source, flags)
    try:
        solution = planner(
            model, progress=True, **{name: flags[name] for name in ("minimize", "tol", "rtol")}
        )
    except NotConverged as error:
        _show(error.solution, flags)  # its bounds hold, but it should overwrite no file
        raise
    for text in solution.evaluated.notes if solution.evaluated is not None else ():
        note(text)
    if save:
        lots = flags.get("cautious") is not None  # a table by state could not hold its chances
        save(solution.q_frame() if lots else solution.to_frame(), partial(export.to_json, solution))
    _show(solution, flags)
    if save:
        note(f"wrote {model.n_states:,} states to {flags['out']}")
        if model.actions and solution.evaluated is None and flags.get("horizon"):
            note("its actions are those of the first step; with k steps left, use --horizon k")
        if flags.get("epsilon") or flags.get("temperature"):
            note("its actions are the preferred ones; the policy also explores")


def _show(solution: "st.Solution", flags: dict[str, Any]) -> None:
    from steersman.views import export, summary

    if flags["json"]:
        sys.stdout.buffer.write(export.to_json(solution))
    else:
        print(summary.summary(solution))
    sys.stdout.flush()
    if solution.model.n_states > summary.MAX_ROWS and not (flags["json"] or flags["out"]):
        note("--out FILE or --json gives every state")
