"""The verbs `rollout`, `estimate` and `learn`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import steersman as st
from steersman.cli.common import Encoding, Json, Out, Plot, Seed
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
from steersman.core.files import encoded
lazy from steersman.bandits import specs
lazy from steersman.formats.logs import read_log
lazy from steersman.learning import estimation, markov
lazy from steersman.learning.prediction import METHODS
lazy from steersman.views import export, learning, saving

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
    outputs = Outputs({"model": model, "policy": policy, "start": flags["start"]}, out)
    options: dict[str, Any] = {"seed": seed, "reward": reward, "progress": True}
    loaded, followed = load(model, flags), encoded(policy or "uniform", flags["encoding"])
    outputs.notes += loaded.notes
    if isinstance(loaded, st.MDP):
        followed = st.Policy.of(loaded, followed)
        outputs.notes += followed.notes
    log = st.rollout(loaded, followed, episodes, horizon, **options)
    if out:
        cut = log["episode"].n_unique() - int(log["terminated"].sum())
        as_json = partial(export.with_frames, {"seed": seed, "notes": [*outputs.notes]}, steps=log)
        outputs.table(lambda: log, as_json, f"{len(log):,} steps")
        outputs.notes.append(f"{cut:,} episodes were cut off")
    else:
        export.WRITERS[".csv"](log, sys.stdout.buffer)
    outputs.tell()


def estimate(
    log: Annotated[
        Path,
        Argument(
            help="A table of episode, state, action, reward, next_state and terminated; or of id,"
            " date and state."
        ),
    ],
    out: Annotated[Path | None, Option(help="Write the model: .npz, or a table.")] = None,
    terminal: Annotated[
        list[str] | None, Option(help="A state that ends an episode. May be repeated.")
    ] = None,
    no_terminal: Annotated[
        bool, Option("--no-terminal", help="Every episode was only cut off.")
    ] = False,
    distinct: Annotated[
        list[str] | None, Option(help="A name that only looks like a typo. May be repeated.")
    ] = None,
    reward_range: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="The least and the most that a step can pay."),
    ] = None,
    columns: Annotated[
        list[str] | None, Option(metavar="NAME=YOURS", help="The log's name for a column.")
    ] = None,
    sheet: Annotated[
        str | None, Option(help="The sheet of the workbook that holds the log.")
    ] = None,
    encoding: Encoding = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Estimate a model from a log, and test whether its states are Markov."""
    outputs = Outputs({"log": log}, plot=plot)
    if out:
        saving.suffix_of(unless_an_input(out, {"log": log}))
    terminal = terminal or ([] if no_terminal else None)
    steps = read_log(log, assignments(columns), sheet, encoding, terminal)
    model = estimation.of_log(steps, terminal, distinct or (), reward_range)
    test = markov.of_log(steps, 0)
    if out:
        outputs.notes += filter(None, [f"wrote {out}", saving.write(model, out)])
    outputs.picture(model.plot)
    if not json:
        return outputs.tell(learning.estimate_summary(model, test))
    facts = {
        "states": model.n_states,
        "markov_p_value": test.p_value,
        "history_matters_in": test.states,
        "notes": model.notes,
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
    episodes: Annotated[int | None, Option(help="How many. By default 10,000 or more.")] = None,
    horizon: Horizon = None,
    epsilon: Scheduled = None,
    temperature: Scheduled = None,
    step: Scheduled = None,
    initial: Annotated[
        str | None,
        Option(help="For td, the values at the start: a number, or a table of state and value."),
    ] = None,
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
    inputs = {"model": model, "policy": policy, "start": flags["start"], "initial": initial}
    outputs = Outputs(inputs, out, plot)
    changed = given(flags, reading).keys() - {"encoding"}
    source = model if model.startswith("gym:") and not changed else load(model, flags)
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
        if initial is not None:
            own["initial"] = _number_or_path(initial, flags["encoding"])
        result = st.predict(
            source, encoded(policy or "uniform", flags["encoding"]), method, **common, **own
        )
        facts = {"method": result.method, "cut_off": result.cut_off}
    elif policy:
        raise InputError(f"--policy is for the methods {', '.join(METHODS)}")
    elif initial is not None:
        raise InputError("--initial is for the method td")
    else:
        result = st.learn(source, method, **common, **own)
        facts = {"method": result.method, "loss": result.loss, "curve": result.curve.tolist()}
    frame = result.to_frame()
    as_json = partial(export.with_frames, facts | {"notes": result.notes}, table=frame)
    outputs.table(lambda: frame, as_json)
    outputs.show(result)
    outputs.tell(as_json() if json else result)


def _number_or_path(text: str, encoding: str | None) -> Any:
    try:
        return float(text)
    except ValueError:
        return encoded(text, encoding)
