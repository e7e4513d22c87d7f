"""The verbs `play` and `compare`."""

import dataclasses
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option
lazy from rich.live import Live
lazy from rich.text import Text

from steersman.cli.common import Json, Out, Plot, Report, Seed
from steersman.cli.outputs import Outputs
from steersman.core.errors import InputError, listed, quoted
lazy from steersman import bandits
lazy from steersman.bandits import Comparison, Environment, Policy, specs
lazy from steersman.core import checks
lazy from steersman.views import export, studies, text
lazy from steersman.views.export import with_frames

EVERY = 20  # pulls between tables
LIVE_FRAMES, LIVE_SECONDS = 100, 2.0
MAX_STUDY_BYTES = 1 << 20
STUDY_KEYS = "policies", "environment", "horizon", "runs", "seed", "sweep"

_POLICIES = "such as softmax, 'epsilon-greedy(0.1)' or 'ucb(c=2)'"


def play(
    policy: Annotated[str, Option(help=f"A policy, {_POLICIES}.")] = "epsilon-greedy",
    epsilon: Annotated[float | None, Option(help="The chance to explore: 0.1.")] = None,
    temperature: Annotated[float | None, Option(help="For softmax: 1.")] = None,
    arms: Annotated[int, Option(help="The number of arms, whose chances the seed draws.")] = 5,
    horizon: Annotated[int, Option("--horizon", "--pulls", help="The number of pulls.")] = 1000,
    seed: Seed = 0,
    every: Annotated[
        int | None, Option(help="Pulls between tables. By default 20, or live in a terminal.")
    ] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Watch one policy play one row of slot machines."""
    outputs, live = Outputs({}, plot=plot), every is None and sys.stdout.isatty()
    every = checks.whole("every", EVERY if every is None else every)
    chosen = _changed(specs.build(policy, bandits.Policy), epsilon=epsilon, temperature=temperature)
    machines = bandits.Bernoulli(arms=checks.whole("arms", arms))
    run = bandits.play(chosen, machines, horizon, seed=seed)
    outputs.picture(run.plot)
    if json:
        facts = {"policy": repr(chosen), "seed": seed, "means": run.means.tolist()}
        outputs.tell(with_frames(facts, pulls=studies.run_frame(run)))
    else:
        print(f"{chosen} on {arms:,} arms, from seed {seed}", end="\n\n")
        if live:
            _animate(studies.tallies(run, -(-horizon // LIVE_FRAMES)))
        for table in () if live else studies.tallies(run, every):
            print(table, end="\n\n")
        outputs.tell("\n".join(["Running mean reward", *text.chart(run.running_mean, "pulls")]))


def compare(
    context: Context,
    study: Annotated[
        Path | None, Argument(help="A TOML file. Flags take the place of what it says.")
    ] = None,
    policies: Annotated[
        list[str] | None, Option("--policy", help=f"A policy, {_POLICIES}. May be repeated.")
    ] = None,
    environment: Annotated[
        str | None, Option(help="Such as testbed (the default) or 'bernoulli([0.1, 0.3])'.")
    ] = None,
    horizon: Annotated[int | None, Option(help="The pulls in a run: 1,000.")] = None,
    runs: Annotated[int | None, Option(help="The number of runs: 1,000.")] = None,
    seed: Annotated[int | None, Option(help="One seed gives one result: 0.")] = None,
    sweep: Annotated[
        list[str] | None,
        Option(metavar="NAME=A,B,...", help="Vary a parameter of one policy. May be repeated."),
    ] = None,
    out: Out = None,
    plot: Plot = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Rank bandit policies over many runs, with intervals. --out writes their curves."""
    given = {
        key: context.params[key] for key in STUDY_KEYS if context.params[key] not in (None, (), [])
    }
    settings = (_study_file(study) if study else {}) | given
    # A table that a study names is looked for beside it.
    folder = study.parent if study and "environment" not in given else Path()
    world, tables = _environment(settings.pop("environment", "testbed"), folder)
    outputs = Outputs({"study": study} | tables, out, plot, report)
    result = _study(world, **settings)
    first = next(iter(result.values()))
    facts = {
        name: getattr(first, name) for name in ("benchmark", "horizon", "runs", "seed", "notes")
    }
    as_json = partial(
        export.with_frames, {"environment": repr(world)} | facts, ranking=result.to_frame()
    )
    outputs.table(result.curves, lambda: as_json(curves=result.curves()))
    outputs.show(result)
    outputs.tell(as_json() if json else result)


def _study(world: Environment, policies: Any = (), sweep: Any = (), **size: Any) -> Comparison:
    if not isinstance(policies, dict):
        texts = policies if isinstance(policies, list | tuple) else [policies]
        policies = {str(text): text for text in texts}
    if not policies:
        raise InputError(f"name a --policy or two, {_POLICIES}, or give a TOML file")
    named = {name: specs.build(text, bandits.Policy) for name, text in policies.items()}
    if not sweep:
        return bandits.compare(named, world, progress=True, **size)
    if len(named) > 1:
        raise InputError(f"a sweep varies one policy, but there are {listed(named)}")
    if isinstance(sweep, list | tuple):
        axes = [str(axis).partition("=") for axis in sweep]
        sweep = {name.strip(): specs.values(values) for name, _, values in axes}
        if len(sweep) < len(axes):
            raise InputError("--sweep names a parameter twice; list all its values at once")
    return bandits.sweep(next(iter(named.values())), world, sweep, progress=True, **size)


def _environment(text: Any, folder: Path) -> tuple[Environment, dict[str, Path]]:
    """Also returns the table that it read, if any."""
    with chdir(folder):
        world = specs.build(text, bandits.Environment)
    source = getattr(world, "source", None)
    return world, {"environment's table": folder / source} if source else {}


def _study_file(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_STUDY_BYTES:
            raise ValueError("it is larger than the limit of 1 MiB")
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot be read as TOML: {error}") from None
    for key in settings.keys() - STUDY_KEYS:
        raise InputError(f"{path}: there is no key {quoted(key)}; there are {listed(STUDY_KEYS)}")
    return settings


def _changed(policy: Policy, **flags: float | None) -> Policy:
    changes: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    for name in changes.keys() - vars(policy).keys():
        raise InputError(f"{policy} has no {name}, so takes no --{name}")
    return dataclasses.replace(policy, **changes)


def _animate(frames: Iterator[str]) -> None:
    with Live(auto_refresh=False, vertical_overflow="crop") as live:
        for frame in frames:
            live.update(Text(frame), refresh=True)
            time.sleep(LIVE_SECONDS / LIVE_FRAMES)
    print()
