"""The verbs of `live` that plan and decide an experiment."""

import dataclasses
from typing import Annotated, Any

import typer
from typer import Argument, Option

from steersman.cli.common import Encoding, Json, Plot, Report
from steersman.cli.live import Floor, Limits, Sheet, is_store
from steersman.cli.outputs import Outputs
from steersman.core.errors import InputError
lazy from steersman import bandits
lazy from steersman.views.export import with_frames

experiments = typer.Typer(rich_markup_mode=None)


@experiments.command()
def verdict(
    source: Annotated[str, Argument(help="A store, or the table of a test.")],
    control: Annotated[str | None, Option(help="The arm to compare the others with.")] = None,
    name: Annotated[str | None, Option(help="Which of a store's agents, or a title.")] = None,
    once: Annotated[
        bool, Option("--once", help="The table's size was fixed, and this is its only look.")
    ] = False,
    arm: Annotated[str | None, Option(help="The table's column of arms.")] = None,
    reward: Annotated[str | None, Option(help="Its column of rewards or conversions.")] = None,
    count: Annotated[str | None, Option(help="That of a row's visitors, or '' for none.")] = None,
    date: Annotated[str | None, Option(help="That of dates, or '' for none.")] = None,
    reward_range: Limits = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    plot: Plot = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Name a winner or say to go on, with each arm's lift over the control."""
    named: dict[str, Any] = {"arm": arm, "reward": reward, "count": count, "date": date}
    named |= {"reward_range": reward_range, "sheet": sheet, "encoding": encoding}
    named["once"] = once or None
    options = {key: value for key, value in named.items() if value is not None}
    outputs = Outputs({"store" if is_store(source) else "table": source}, plot=plot, report=report)
    if not is_store(source):
        found = bandits.verdict(source, control, name=name, **options)
    elif options:
        raise InputError(f"--{next(iter(options)).replace('_', '-')} is for a table, not a store")
    else:
        with bandits.Agent(store=source, name=name or "default") as agent:
            found = agent.verdict(control)
    outputs.show(found)
    facts = {key: getattr(found, key) for key in ("winner", "control", "rivals", "doubt", "notes")}
    outputs.tell(with_frames(facts, arms=found.to_frame()) if json else found)


@experiments.command(context_settings={"ignore_unknown_options": True})  # so that −1 is a number
def plan(
    baseline: Annotated[float, Argument(help="The control's mean, such as a rate of 0.04.")],
    lift: Annotated[float | None, Option(help="0.01 for 5% against 4%.")] = None,
    relative_lift: Annotated[float | None, Option(help="Or 0.25 for the same.")] = None,
    deviation: Annotated[
        float | None, Option(help="Of a visitor's reward, unless rewards are clicks.")
    ] = None,
    arms: Annotated[int, Option(help="How many, with the control.")] = 2,
    floor: Floor = None,
    power: Annotated[float, Option(help="The probability of a verdict by then.")] = 0.8,
    json: Json = False,
) -> None:
    """Say how many visitors it takes to show a lift."""
    options: dict[str, Any] = {"deviation": deviation, "arms": arms, "floor": floor, "power": power}
    found = bandits.plan(baseline, lift, relative_lift=relative_lift, **options)
    Outputs({}).tell(with_frames(dataclasses.asdict(found)) if json else found)
