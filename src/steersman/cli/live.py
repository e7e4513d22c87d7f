"""The verbs `live` and `assess`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
lazy import polars as pl

from steersman.cli.common import Encoding, Json, Plot, Report, note
from steersman.cli.outputs import Outputs
from steersman.core.errors import InputError, listed, printable, quoted
lazy from steersman import bandits
lazy from steersman.bandits import Agent, specs
lazy from steersman.bandits.live.storage.addresses import is_address
lazy from steersman.views.export import spelt, with_frames

live = typer.Typer(help="Run a bandit on live traffic, from a store.", rich_markup_mode=None)

Store = Annotated[str, Argument(help="A file for SQLite, or a postgresql:// URL.")]
Name = Annotated[str, Option(help="Which of the store's agents.")]
ByArm = Annotated[list[str] | None, Option(metavar="ARM=NUMBER", help="May be repeated.")]
Default = Annotated[str | None, Option(help="The reward for silence: a number, worst or none.")]
Wait = Annotated[float | None, Option(help="Seconds before a decision takes the default.")]
Budget = Annotated[float | None, Option(help="The most that the costs may add up to.")]
Horizon = Annotated[int | None, Option(help="How many decisions to expect.")]
Floor = Annotated[float | None, Option(help="The least probability of each arm, such as 0.1.")]
Limits = Annotated[tuple[float, float] | None, Option(help="The least reward, and the most.")]
Sheet = Annotated[str | None, Option(help="The sheet of the workbook.")]


@live.command()
def create(
    store: Store,
    arms: Annotated[list[str], Argument(help="The names of the arms.")],
    policy: Annotated[str, Option(help="Such as 'epsilon-greedy(0.1)'.")] = "beta-thompson",
    default: Default = "worst",
    wait: Wait = 600,
    cap: ByArm = None,
    cost: ByArm = None,
    budget: Budget = None,
    horizon: Horizon = None,
    floor: Floor = None,
    reward_range: Limits = None,
    seed: Annotated[int | None, Option(help="Unless given, the agent draws its own.")] = None,
    name: Name = "default",
) -> None:
    """Make an agent, unless the store has the same one."""
    settings = given_settings(default, wait, cap, cost, budget, horizon, floor, reward_range)
    settings |= {"seed": seed, "store": store, "name": name}
    with bandits.Agent(specs.build(policy, bandits.Policy), arms, **settings) as agent:
        note(f"the agent's arms are {listed(agent.arms)}")


@live.command()
def choose(
    store: Store,
    context: Annotated[str | None, Option(help="A JSON list of numbers, or an object.")] = None,
    among: Annotated[list[str] | None, Option(help="An available arm. May be repeated.")] = None,
    name: Name = "default",
) -> None:
    """Print a decision's id, arm and probability, as JSON."""
    with Agent(store=store, name=name) as agent:
        decision = agent.choose(context and _parsed(context, "--context"), among or None)
    print(json.dumps({key: getattr(decision, key) for key in ("id", "arm", "probability")}))


@live.command(context_settings={"ignore_unknown_options": True})  # so that −1 is a reward
def reward(store: Store, id: int, reward: float, name: Name = "default") -> None:
    """Send the reward of a decision."""
    with Agent(store=store, name=name) as agent:
        if not agent.reward(id, reward):
            note("that reward was sent before, and counts once")


@live.command()
def rewards(
    store: Store,
    table: Annotated[str, Argument(help="With a column of ids, and one of rewards.")],
    id: Annotated[str | None, Option(help="The title of its column of ids.")] = None,
    reward: Annotated[str | None, Option(help="That of its rewards.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    name: Name = "default",
) -> None:
    """Send many rewards. Bad rows are listed, and stop no others."""
    named = {key: title for key, title in (("id", id), ("reward", reward)) if title}
    with Agent(store=store, name=name) as agent:
        learnt, repeated, refused = agent.reward_many(
            table, sheet=sheet, encoding=encoding, **named
        )
    print(f"{learnt:,} learnt, {repeated:,} sent before, {len(refused):,} refused")
    for place, _, cause in refused:
        print(printable(f"{place}: {cause}"))
    if refused:
        raise InputError(f"{len(refused):,} of the rows could not be taken")


@live.command()
def status(
    store: Store,
    name: Name = "default",
    plot: Plot = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Show each arm's pulls, and its mean with an interval that holds at all looks."""
    outputs = Outputs({"store": store}, plot=plot, report=report)
    with Agent(store=store, name=name) as agent:
        found = agent._overview() if report else agent._status()
    outputs.show(found)
    outputs.tell(with_frames({"name": name}, arms=found.to_frame()) if json else found)


@live.command()
def export(
    store: Store,
    out: Annotated[Path, Argument(help="A table for the log, or .json for the whole agent.")],
    since: Annotated[str | None, Option(help="The log from this date, time or id on.")] = None,
    name: Name = "default",
) -> None:
    """Write the log, or the agent's state."""
    if since and out.suffix.lower() == ".json":
        raise InputError("--since is for a log, and a .json file holds the whole agent")

    def log() -> pl.DataFrame:
        zoned = out.suffix.lower() != ".xlsx"  # which has no time zones
        return agent.log(since).with_columns([] if zoned else pl.col("time").cast(pl.String))

    outputs = Outputs({"store": store}, out)
    with Agent(store=store, name=name) as agent:
        outputs.table(log, lambda: agent.to_json().encode())
    outputs.tell()


def assess(
    log: Annotated[str, Argument(help="A table with a row for each decision, or a store.")],
    target: Annotated[
        str, Option(help='uniform, an arm, or chances such as {"a": 0.9, "b": 0.1}.')
    ] = "uniform",
    against: Annotated[str | None, Option(help="Another target, to give the difference.")] = None,
    replay: Annotated[
        str | None, Option(help="Replay a learning policy instead, such as ucb.")
    ] = None,
    arm: Annotated[str, Option(help="The log's column of arms.")] = "arm",
    reward: Annotated[str, Option(help="Its column of rewards.")] = "reward",
    probability: Annotated[str, Option(help="Its column of probabilities.")] = "probability",
    count: Annotated[
        str, Option(help="Its column, if any, of how many decisions a row stands for.")
    ] = "count",
    context: Annotated[
        list[str] | None, Option(help="A column of features. May be repeated.")
    ] = None,
    arms: Annotated[
        str | None, Option(help="All the arms, as a JSON list, or their number.")
    ] = None,
    reward_range: Limits = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    name: Name = "default",
    plot: Plot = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Estimate what another policy would have earned on a log."""
    options: dict[str, Any] = {"arm": arm, "reward": reward, "probability": probability}
    options |= {"context": context or (), "sheet": sheet, "reward_range": reward_range}
    options |= {"arms": arms and _parsed(arms, "--arms"), "encoding": encoding, "count": count}
    if against and replay:
        raise InputError("--against compares two targets, so does not go with --replay")
    stored = is_store(log)
    outputs = Outputs({"store" if stored else "log": log}, plot=plot, report=report)
    source: Any = log
    found: Any
    if stored:
        with Agent(store=log, name=name) as agent:
            source = agent.log()
    if replay:
        found = bandits.replay(source, specs.build(replay, bandits.Policy), **options)
    else:
        found = bandits.assess(source, _target(target, "--target"), **options)
    gain = found.against(_target(against, "--against")) if against else None
    found._compared = gain and (against, gain)
    outputs.show(found)
    if as_json:
        keys = "rows", "effective_size", "identified", "trustworthy", "doubt", "notes"
        ranges = ("reward", "logged") if replay else ("ips", "snips", "dr", "logged")
        facts = {key: getattr(found, key) for key in keys}
        estimates = {key: getattr(found, key) for key in ranges} | {"difference": gain}
        outputs.tell(with_frames(facts | {key: spelt(x) for key, x in estimates.items() if x}))
    else:
        outputs.tell(found)


def is_store(source: str) -> bool:
    return is_address(source) or Path(source).suffix.lower() in (".db", ".sqlite", ".sqlite3")


def _target(text: str, flag: str) -> Any:
    return _parsed(text, flag) if text[:1] == "{" else text


def given_settings(
    default: str | None,
    wait: float | None,
    caps: list[str] | None,
    costs: list[str] | None,
    budget: float | None,
    horizon: int | None,
    floor: float | None,
    limits: tuple[float, float] | None,
) -> dict[str, Any]:
    """The keywords for an agent, of those options that were given."""
    named: dict[str, Any] = {"wait": wait, "budget": budget, "horizon": horizon}
    named |= {"floor": floor, "reward_range": limits}
    settings = {key: value for key, value in named.items() if value is not None}
    silence = (
        {"default": default if default == "worst" else specs.value(default)} if default else {}
    )
    return settings | silence | {"caps": _numbers(caps), "costs": _numbers(costs)}


def _numbers(texts: list[str] | None) -> dict[str, Any]:
    parts = (text.rpartition("=") for text in texts or ())
    return {
        arm: None if text.lower() == "none" else _parsed(text, f"the number for {quoted(arm)}")
        for arm, _, text in parts
    }


def _parsed(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        raise InputError(f"{what} is not JSON: {quoted(text)}") from None
