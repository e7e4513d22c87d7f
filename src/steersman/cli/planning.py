"""The verbs `solve` and `evaluate`.

The library is imported inside the functions, so that `--help` need not wait for it.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

import steersman as st
from steersman.cli.common import note, unless_an_input
from steersman.core.errors import InputError, NotConverged, quoted

if TYPE_CHECKING:
    from steersman.models.model import Model

Source = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A CSV, TSV, Excel or Parquet file with the columns state, action, next_state,"
        " probability and reward; or an example's name, such as gridworld.",
    ),
]
Discount = Annotated[float, Option(help="The discount: at least 0 and below 1.")]
Start = Annotated[str | None, Option(help="A state, or a table of state and probability.")]
Minimize = Annotated[
    bool | None,
    Option("--minimize/--maximize", help="By default, minimise only a column named cost."),
]
Tol = Annotated[float | None, Option(help="The largest absolute error to accept.")]
Rtol = Annotated[float | None, Option(help="The same, as a share of the largest value: 1e-6.")]
Method = Annotated[
    str,
    Option(
        help="auto, value-iteration, gauss-seidel, policy-iteration, modified-policy-iteration,"
        " direct or linear-programme."
    ),
]
MaxIterations = Annotated[int | None, Option(help="When to give up.")]
Columns = Annotated[
    list[str] | None,
    Option(metavar="NAME=YOURS", help="The model's own name for a column. May be repeated."),
]
Sheet = Annotated[str | None, Option(help="The sheet of the workbook that holds the model.")]
Terminal = Annotated[list[str] | None, Option(help="A state to make terminal. May be repeated.")]
Json = Annotated[bool, Option("--json", help="Print every state, as JSON.")]
Out = Annotated[
    Path | None, Option(help="Write every state to a .csv, .tsv, .xlsx, .parquet or .json file.")
]

_KEYWORDS = "discount", "minimize", "tol", "rtol", "method", "max_iterations"


def solve(
    context: Context,
    model: Source,
    discount: Discount,
    start: Start = None,
    minimize: Minimize = None,
    tol: Tol = None,
    rtol: Rtol = None,
    method: Method = "auto",
    max_iterations: MaxIterations = None,
    columns: Columns = None,
    sheet: Sheet = None,
    terminal: Terminal = None,
    json: Json = False,
    out: Out = None,
) -> None:
    """Find the best policy and its values, with proven bounds."""
    _run(st.solve, context.params)


def evaluate(
    context: Context,
    model: Source,
    discount: Discount,
    policy: Annotated[
        str | None,
        Option(help="uniform, or a table of state, action and perhaps probability."),
    ] = None,
    start: Start = None,
    minimize: Minimize = None,
    tol: Tol = None,
    rtol: Rtol = None,
    method: Method = "auto",
    max_iterations: MaxIterations = None,
    columns: Columns = None,
    sheet: Sheet = None,
    terminal: Terminal = None,
    json: Json = False,
    out: Out = None,
) -> None:
    """Find the values of a given policy, with proven bounds."""
    _run(partial(st.evaluate, policy=policy), context.params)


def _run(planner: Callable[..., "st.Solution"], flags: dict[str, Any]) -> None:
    from steersman.views import export

    inputs = {name: flags.get(name) for name in ("model", "policy", "start")}
    save = flags["out"] and export.writer(unless_an_input(flags["out"], inputs))
    model = _model(flags)
    keywords = {name: flags[name] for name in _KEYWORDS if flags[name] is not None}
    try:
        solution = planner(model, progress=True, **keywords)
    except NotConverged as error:
        _show(error.solution, flags)  # its bounds hold, but it should overwrite no file
        raise
    for text in solution.evaluated.notes if solution.evaluated is not None else ():
        note(text)
    if save:
        save(solution.to_frame(), partial(export.to_json, solution))
    _show(solution, flags)
    if save:
        note(f"wrote {model.n_states:,} states to {flags['out']}")


def _model(flags: dict[str, Any]) -> "Model":
    source = flags["model"]
    model: Model
    if Path(source).suffix or Path(source).exists():
        columns = dict(map(_assignment, flags["columns"] or ()))
        model = st.load(
            source,
            columns=columns,
            sheet=flags["sheet"],
            terminal=flags["terminal"] or (),
            start=flags["start"],
        )
        for text in model.notes:
            note(text)
        return model
    model = st.examples.named(source)
    for flag in ("columns", "sheet", "terminal"):
        if flags[flag]:
            raise InputError(f"--{flag} is for a file, and {quoted(source)} is an example")
    return model if flags["start"] is None else model.with_start(flags["start"])


def _assignment(text: str) -> tuple[str, str]:
    name, equals, own = text.partition("=")
    if not equals:
        raise InputError(f"--columns takes NAME=YOURS, such as state=From, not {quoted(text)}")
    return name.strip(), own


def _show(solution: "st.Solution", flags: dict[str, Any]) -> None:
    from steersman.views import export, summary

    if flags["json"]:
        sys.stdout.buffer.write(export.to_json(solution))
    else:
        print(summary.summary(solution))
    sys.stdout.flush()
    if solution.model.n_states > summary.MAX_ROWS and not (flags["json"] or flags["out"]):
        note("--out FILE or --json gives every state")
