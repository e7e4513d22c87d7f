"""The verbs `explain` and `convert`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import steersman as st
from steersman.cli.common import Plot, note
from steersman.cli.flags import Discount, Minimize, Reward, Source, Until, load, reading, taking
from steersman.cli.outputs import Outputs, unless_an_input
from steersman.core.errors import InputError
lazy from steersman.views import explanation, saving


@taking(reading)
def explain(
    model: Source,
    state: Annotated[str | None, Option(help="Show this state's Bellman equation.")] = None,
    action: Annotated[str | None, Option(help="With --plot, draw the backup of q.")] = None,
    discount: Discount = None,
    until: Until = None,
    reward: Reward = None,
    minimize: Minimize = None,
    plot: Plot = None,
    **flags: Any,
) -> None:
    """Describe a model or, with --state, one of its Bellman equations.

    Given --discount or --until, the equation has the solved values filled in. --plot draws the
    transition graph or, with those, the state's backup diagram.
    """
    outputs = Outputs({"model": model}, plot=plot)
    if plot and state is not None and discount is None and not until:
        raise InputError("a backup diagram needs values: give --discount or --until")
    if action is not None and (state is None or not plot):
        raise InputError("--action goes with --state and --plot")
    loaded = load(model, flags)
    if state is None:
        loaded = loaded.with_reward(reward) if reward or plot else loaded
        outputs.picture(loaded.plot)
        outputs.tell(explanation.description(loaded, until or None))
        return
    loaded, solution = loaded.with_reward(reward), None
    loaded.states.index(state)  # so that a slip costs no solve
    if discount is not None or until:
        solution = st.solve(loaded, discount, until=until or None, minimize=minimize, progress=True)
    if solution:
        outputs.picture(partial(solution.plot_backup, state, action))
    else:
        outputs.notes.append("with --discount, the values are filled in too")
    outputs.tell(explanation.equation(loaded, state, solution))


@taking(reading)
def convert(
    model: Source,
    out: Annotated[Path, Argument(help="A .npz, .drn, .csv, .tsv, .xlsx or .parquet file.")],
    reward: Reward = None,
    **flags: Any,
) -> None:
    """Write a model in another format. Only .npz holds all of it, and it loads fastest."""
    saving.suffix_of(unless_an_input(out, {"model": model, "start": flags["start"]}))
    loaded = load(model, flags)
    loaded = loaded if reward is None else loaded.with_reward(reward)
    lost = saving.write(loaded, out)
    for text in filter(None, [*loaded.notes, f"wrote {loaded.n_states:,} states to {out}", lost]):
        note(text)
