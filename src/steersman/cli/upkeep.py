"""The verbs of `live` that look after agents and stores."""

import datetime as dt
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from steersman.cli.common import note
from steersman.cli.live import (
    Budget,
    ByArm,
    Default,
    Floor,
    Horizon,
    Limits,
    Name,
    Store,
    Wait,
    given_settings,
)
from steersman.core.errors import InputError, listed, printable, quoted
lazy from steersman import bandits
lazy from steersman.bandits import Agent, specs
lazy from steersman.core.files import read_bytes

upkeep = typer.Typer(rich_markup_mode=None)


@upkeep.command()
def configure(
    store: Store,
    policy: Annotated[str | None, Option(help="Another policy, such as 'ucb(c=1)'.")] = None,
    default: Default = None,
    wait: Wait = None,
    cap: ByArm = None,
    cost: ByArm = None,
    budget: Budget = None,
    horizon: Horizon = None,
    floor: Floor = None,
    reward_range: Limits = None,
    name: Name = "default",
) -> None:
    """Change an agent's policy or settings in place. --cap ARM=none lifts a cap."""
    settings = given_settings(default, wait, cap, cost, budget, horizon, floor, reward_range)
    with Agent(store=store, name=name) as agent:
        agent.configure(specs.build(policy, bandits.Policy) if policy else None, **settings)


@upkeep.command()
def arms(
    store: Store,
    add: Annotated[list[str] | None, Option(help="A new arm. May be repeated.")] = None,
    retire: Annotated[list[str] | None, Option(help="An old one. May be repeated.")] = None,
    name: Name = "default",
) -> None:
    """List the active arms, after adding or retiring any."""
    with Agent(store=store, name=name) as agent:
        for arm in add or ():
            agent.add_arm(arm)
        for arm in retire or ():
            agent.retire_arm(arm)
        print(*map(printable, agent.arms), sep="\n")


@upkeep.command()
def prune(
    store: Store,
    days: Annotated[float | None, Option(help="Keep so many days.", min=0, max=1e6)] = None,
    before: Annotated[str | None, Option(help="Or keep all from this date, time or id.")] = None,
    name: Name = "default",
) -> None:
    """Forget old decisions. What was learnt from them stays."""
    if (days is None) == (before is None) or days != days:
        raise InputError("say what to keep, with either --days or --before")
    with Agent(store=store, name=name) as agent:
        pruned = agent.prune(before=(before or "") if days is None else dt.timedelta(days))
    note(f"pruned {pruned:,} of the decisions")


@upkeep.command("list")
def list_agents(store: Store) -> None:
    """List the agents in a store, with their policies."""
    agents = bandits.Store(store).agents()
    for name, policy in agents.items():
        print(printable(f"{name:{max(map(len, agents))}}  {policy}"))


@upkeep.command()
def delete(store: Store, name: Annotated[str, Option(help="Which agent.")]) -> None:
    """Remove an agent and its decisions for good."""
    bandits.Store(store).delete(name)
    note(f"deleted {quoted(name)}")


@upkeep.command()
def backup(store: Store, out: Annotated[str, Argument(help="A file, such as backup.db.")]) -> None:
    """Copy all the agents to one file, while they go on serving."""
    if Path(out).suffix.lower() == ".json":
        raise InputError("a backup is a SQLite file; for one agent as JSON, use `live export`")
    bandits.Store(store).backup(out)
    note(f"wrote {out}")


@upkeep.command()
def restore(
    store: Store,
    source: Annotated[str, Argument(help="A backup, another store, or an exported .json.")],
    name: Annotated[str | None, Option(help="One agent, in place of all.")] = None,
    rename: Annotated[str | None, Option(help="Another name for it.")] = None,
) -> None:
    """Add agents to a store. None that it has is replaced."""
    if Path(source).suffix.lower() == ".json":
        names = [rename or name or "default"]
        Agent.from_json(read_bytes(Path(source)), store=store, name=names[0]).close()
    else:
        names = bandits.Store(store).restore(source, name, rename=rename)
    note(f"restored {listed(names)}")
