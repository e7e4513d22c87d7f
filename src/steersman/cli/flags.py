"""The flags that several verbs share, and the model that they name."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import steersman as st
from steersman.cli.common import Encoding, Json, Out, Plot, Report
from steersman.core.errors import InputError, quoted
from steersman.core.files import encoded
lazy from steersman.models.base import Model

Source = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A table (CSV, TSV, Excel, Parquet) of state, action, next_state, probability and"
        " reward, or a transition matrix; a .drn, .tra or .npz file; gym:ID; or an example's"
        " name, such as gridworld.",
    ),
]
Discount = Annotated[
    float | None, Option(help="From 0 to 1. With --horizon or --until, it is 1 unless given.")
]
Horizon = Annotated[int | None, Option(help="The most steps that an episode may take.")]
Until = Annotated[
    list[str] | None, Option(help="A label or a state at which to stop. May be repeated.")
]
Reward = Annotated[str | None, Option(help="Which of the model's named rewards to use.")]
Minimize = Annotated[
    bool | None,
    Option("--minimize/--maximize", help="By default, minimise only a column named cost."),
]
Policy = Annotated[
    str | None, Option(help="uniform, or a table of state, action and perhaps probability.")
]


def reading(
    start: Annotated[
        str | None, Option(help="A state, or a table of state and probability.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=YOURS",
            help="The table's own name for a column, or NAME= if it has none. May be repeated.",
        ),
    ] = None,
    sheet: Annotated[
        str | None, Option(help="The sheet of the workbook that holds the model.")
    ] = None,
    encoding: Encoding = None,
    terminal: Annotated[
        list[str] | None, Option(help="A state to make terminal. May be repeated.")
    ] = None,
) -> None:
    """How to read the model."""


def criterion(
    discount: Discount = None,
    horizon: Horizon = None,
    terminal_values: Annotated[
        Path | None, Option(help="A table of state and value, to be paid at the horizon.")
    ] = None,
    until: Until = None,
    average: Annotated[bool, Option("--average", help="The long-run reward a step.")] = False,
    reward: Reward = None,
    epsilon: Annotated[float | None, Option(help="Explore, ε-greedily.")] = None,
    temperature: Annotated[float | None, Option(help="Add this much of the entropy.")] = None,
    method: Annotated[
        str | None,
        Option(
            help="auto, value-iteration, gauss-seidel, policy-iteration, modified-policy-iteration,"
            " direct or linear-programme."
        ),
    ] = None,
    max_iterations: Annotated[int | None, Option(help="When the method should give up.")] = None,
    record: Annotated[
        bool | None, Option("--record", help="Keep the iterates, and plot their bounds too.")
    ] = None,
) -> None:
    """What `solve` and `evaluate` are to find."""


def answering(
    minimize: Minimize = None,
    tol: Annotated[float | None, Option(help="The largest absolute error to accept.")] = None,
    rtol: Annotated[float | None, Option(help="The same, as a share of the values: 1e-6.")] = None,
    json: Json = False,
    out: Out = None,
    plot: Plot = None,
    report: Report = None,
) -> None:
    """How exact the answer must be, and where it goes."""


def taking(*groups: Callable[..., None]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a verb the flags of some of the groups above, in its `**flags`."""

    def extend(verb: Callable[..., None]) -> Callable[..., None]:
        own = [p for p in inspect.signature(verb).parameters.values() if p.kind != p.VAR_KEYWORD]
        shared = [p for group in groups for p in inspect.signature(group).parameters.values()]
        verb.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        verb.__annotations__ = {p.name: p.annotation for p in (*own, *shared)}
        return verb

    return extend


def given(flags: dict[str, Any], group: Callable[..., None]) -> dict[str, Any]:
    """Those of a group's flags that the user gave."""
    values = {name: flags[name] for name in inspect.signature(group).parameters}
    return {name: value for name, value in values.items() if value is not None and value != []}


def load(source: str, flags: dict[str, Any]) -> Model:
    options = given(flags, reading)
    if not (Path(source).suffix or source.startswith("gym:") or Path(source).exists()):
        example = st.examples.named(source)
        for flag in options.keys() - {"start", "encoding"}:
            raise InputError(f"--{flag} is for a file, and {quoted(source)} is an example")
        start = table(flags, "start")
        return example if start is None else example.with_start(start)
    options["columns"] = assignments(options.get("columns"))
    return st.load(source, **options)


def table(flags: dict[str, Any], name: str) -> Any:
    """A flag that may name a table, which is then read with --encoding."""
    return encoded(flags.get(name), flags["encoding"])


def assignments(texts: list[str] | None) -> dict[str, str]:
    return dict(map(_assignment, texts or ()))


def _assignment(text: str) -> tuple[str, str]:
    name, equals, own = text.partition("=")
    if not equals:
        raise InputError(f"--columns takes NAME=YOURS, such as state=From, not {quoted(text)}")
    return name.strip(), own
