"""The verbs `rollout`, `estimate` and `learn`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import steersman as st
from steersman.cli.common import Json, Out, Plot, Seed, note
from steersman.cli.flags import (
    Horizon,
    Minimize,
    Policy,
    Reward,
    Source,
    assignments,
    given,
    load,
    reading,
    taking,
)
from steersman.cli.outputs import Outputs, unless_an_input
from steersman.core.errors import InputError

Episodes = Annotated[int, Option(help="How many episodes.")]
Scheduled = Annotated[str | None, Option(help="A number, or such as 'linear-decay(1, 0.1)'.")]


@taking(reading)
def rollout(
    model: Source,
    policy: Policy = None,
    episodes: Episodes = 1000,
    horizon: Horizon = None,
    seed: Seed = 0,
    reward: Reward = None,
    out: Out = None,
    **flags: Any,
) -> None:
    """Draw episodes from a model under a policy, by default the uniform one. Prints CSV."""
    from steersman.views import export

    outputs = Outputs({"model": model, "policy": policy, "start": flags["start"]}, out)
    options: dict[str, Any] = {"seed": seed, "reward": reward, "progress": True}
    log = st.rollout(load(model, flags), policy or "uniform", episodes, horizon, **options)
    if out:
        cut = log["episode"].n_unique() - int(log["terminated"].sum())
        as_json = partial(export.with_frames, {"seed": seed}, steps=log)
        outputs.table(lambda: log, as_json, f"{len(log):,} steps")
        outputs.notes.append(f"{cut:,} episodes were cut off")
        outputs.tell()
    else:
        export.WRITERS[".csv"](log, sys.stdout.buffer)


def estimate(
    log: Annotated[
        Path, Argument(help="A table of episode, state, action, reward, next_state and terminated.")
    ],
    out: Annotated[
        Path | None, Option(help="Write the model: .npz, or a table without the start.")
    ] = None,
    terminal: Annotated[
        list[str] | None, Option(help="A state that ends an episode. May be repeated.")
    ] = None,
    no_terminal: Annotated[
        bool, Option("--no-terminal", help="Every episode was only cut off.")
    ] = False,
    columns: Annotated[
        list[str] | None, Option(metavar="NAME=YOURS", help="The log's name for a column.")
    ] = None,
    sheet: Annotated[
        str | None, Option(help="The sheet of the workbook that holds the log.")
    ] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Estimate a model from a log, and test whether its states are Markov."""
    from steersman.formats.logs import read_log
    from steersman.learning import estimation, markov
    from steersman.views import export, learning, saving

    outputs = Outputs({"log": log}, plot=plot)
    if out:
        saving.suffix_of(unless_an_input(out, {"log": log}))
    steps = read_log(log, assignments(columns), sheet)
    model = estimation.of_log(steps, terminal or ([] if no_terminal else None))
    test = markov.of_log(steps, 0)
    for text in model.notes:
        note(text)
    if out:
        model.save(out)
        lost = ", or ".join(saving.losses(model, out))
        outputs.notes.append(
            f"wrote {out}" + f", which does not hold {lost}; .npz does" * bool(lost)
        )
    outputs.picture(model.plot)
    if not json:
        return outputs.tell(learning.estimate_summary(model, test))
    facts = {
        "states": model.n_states,
        "markov_p_value": test.p_value,
        "history_matters_in": test.states,
    }
    return outputs.tell(export.with_frames(facts, outcomes=model.to_frame()))


@taking(reading)
def learn(
    model: Source,
    discount: Annotated[float, Option(help="From 0 to 1.")],
    method: Annotated[
        str,
        Option(
            help="monte-carlo, sarsa, expected-sarsa or q-learning; or, for the values of a"
            " --policy, first-visit, every-visit or td."
        ),
    ] = "q-learning",
    policy: Policy = None,
    episodes: Annotated[int | None, Option(help="How many: 10,000 to 100,000, by the job.")] = None,
    horizon: Horizon = None,
    epsilon: Scheduled = None,
    temperature: Scheduled = None,
    step: Scheduled = None,
    runs: Annotated[int | None, Option(help="Learn so many times, from different seeds.")] = None,
    seed: Seed = 0,
    minimize: Minimize = None,
    reward: Reward = None,
    out: Out = None,
    plot: Plot = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Learn a policy, or the values of one, from episodes alone."""
    from steersman.bandits import specs
    from steersman.learning.prediction import METHODS
    from steersman.views import export

    outputs = Outputs({"model": model, "policy": policy, "start": flags["start"]}, out, plot)
    source = model if model.startswith("gym:") and not given(flags, reading) else load(model, flags)
    texts = {"epsilon": epsilon, "temperature": temperature, "step": step}
    own = {name: specs.value(text) for name, text in texts.items() if text is not None}
    own |= {
        name: x
        for name, x in {"runs": runs, "minimize": minimize, "episodes": episodes}.items()
        if x is not None
    }
    common: dict[str, Any] = {"discount": discount, "horizon": horizon, "seed": seed}
    common |= {"reward": reward, "progress": True}
    result: Any
    if method.lower() in METHODS:
        for name in own.keys() - {"step", "episodes"}:
            raise InputError(f"--{name} is for learning a policy, not the values of one")
        result = st.predict(source, policy or "uniform", method, **common, **own)
        facts = {"method": result.method, "cut_off": result.cut_off}
    elif policy:
        raise InputError(f"--policy is for the methods {', '.join(METHODS)}")
    else:
        result = st.learn(source, method, **common, **own)
        facts = {"method": result.method, "loss": result.loss, "curve": result.curve.tolist()}
    frame = result.to_frame()
    as_json = partial(export.with_frames, facts, table=frame)
    outputs.table(lambda: frame, as_json)
    outputs.show(result)
    outputs.tell(as_json() if json else result)
