"""From format version 1, which was a dump of the memory of release 0.1, to today's state.

The layouts here are those of that release, and must not follow today's classes.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from steersman.bandits.live.decisions import Row
from steersman.bandits.live.memory import Arrays
from steersman.bandits.live.rewards import Rewards
from steersman.bandits.live.state import State
from steersman.bandits.live.storage.snapshot import blank_state
from steersman.bandits.live.warm_up import WarmUps
from steersman.bandits.policies.scaling import SETTLED
from steersman.bandits.policy import Policy
from steersman.core.errors import InputError

type Reader = Callable[[str, int], np.ndarray]  # a field by its name and size, flat


def json_reader(learnt: Mapping[str, Any]) -> Reader:
    def read(name: str, size: int) -> np.ndarray:
        values = np.array([float(x) if isinstance(x, str) else x for x in learnt[name]], object)
        return _of_size(values, name, size, len(values) == size)

    return read


def memory_reader(layout: Mapping[str, Any], memory: bytes) -> Reader:
    """The layout has where each field begins, and its type."""

    def read(name: str, size: int) -> np.ndarray:
        start, kind = layout[name]
        end = min((at for at, _ in layout.values() if at > start), default=len(memory))
        values = np.frombuffer(memory, kind, (end - start) // np.dtype(kind).itemsize, start)
        return _of_size(values[:size], name, size, 0 <= len(values) - size < 8 / values.itemsize)

    return read


def migrated(
    facts: dict[str, Any], read: Reader, rows: Callable[[int], Iterable[Row]], given: Policy | None
) -> State:
    """`rows` gives the decisions from an id on."""
    state = blank_state(_header(facts), given)
    linear = state.contextual and not state.learner.is_own
    policy = _linear(read, state) if linear else _unchanged(read, state)
    state.learner.load(policy | _tallies(read, rows, state))
    state.warm_ups = WarmUps([], [f"1:{digest}" for digest in facts["warmed"]])
    state.rewritten = True
    return state


def _header(facts: dict[str, Any]) -> dict[str, Any]:
    """A number that had been missing was then 0, and must stay so."""
    names, last, columns = facts["arms"], facts["last"], facts["features"]
    limits = zip(names, facts["caps"], facts["costs"], facts["active"], strict=True)
    arms = [
        {
            "name": name,
            "number": at,
            "cap": cap,
            "cost": cost,
            "retired_after": None if on else last,
        }
        for at, (name, cap, cost, on) in enumerate(limits)
    ]
    config = {key: facts[key] for key in ("seed", "default", "wait", "budget", "horizon")}
    day, today = int(facts["day"]), dict(zip(map(str, names), facts["today"], strict=True))
    return {
        "policy": {"text": facts["policy"]},
        "config": config | {"arms": arms, "forgotten": [], "reward_range": None},
        "delays": [],
        "warmed_unevenly": False,
        "features": [(key, kind, 0.0 if [key, ""] in columns else None) for key, kind in columns],
        "spending": {"days": {str(day): today}, "latest": day, "spent": facts["spent"]},
        "last": last,
        "waiting": facts["waiting"],
    }


def _tallies(read: Reader, rows: Callable[[int], Iterable[Row]], state: State) -> Arrays:
    arms = len(state.names)
    table = read("tallies", 5 * arms).reshape(5, arms).astype(float)
    found = dict(zip(("pulls", "sums", "squares", "amounts"), table, strict=False))
    found |= {name: read(name, 1) for name in ("first", "lowest", "learnt")}
    found |= {name: np.zeros(arms) for name in ("awaited", "weights", "stand_ins")}
    highest = max(0.0, *found["sums"] / found["pulls"].clip(min=1))  # only its sign matters
    for row in rows(1 if found["lowest"][0] < 0 and not highest else state.waiting):
        if row.reward is None:
            found["awaited"][row.arm] += 1
            found["weights"][row.arm] += 0 if state.learner.draws else 1 / row.probability
        elif not row.defaulted:
            highest = max(highest, row.reward)
    found |= _shapes(found, rows) | {"highest": np.array([highest]), "observed": found["pulls"]}
    blank = {name: x for name, x in state.learner.saved().items() if name.startswith("tallies.")}
    return blank | {f"tallies.{name}": x for name, x in found.items()}


def _shapes(tallies: Arrays, rows: Callable[[int], Iterable[Row]]) -> Arrays:
    """The cubes, the extremes and the ties, which that format lacked.

    Those of clicks follow from the sums, and those of amounts from the log. Amounts that were
    warmed up from are in neither, so each arm's stand as two values with their mean and variance.
    """
    arms, first = np.arange(len(tallies["pulls"])), tallies["first"][0]
    kept = rows(1) if tallies["amounts"].any() else ()
    logged = [(row.arm, row.reward) for row in kept if row.reward is not None]
    arm, reward = np.array(logged, float).reshape(-1, 2).T
    known = Rewards.of(arm.astype(int), reward, np.ones(len(arm)), len(arms), first)
    names = "pulls", "sums", "squares"
    n, sums, squares = np.array([tallies[name] for name in names]) - known.powers[0, :3]
    amounts = tallies["amounts"] - np.bincount(arm.astype(int), reward * (1 - reward) != 0, len(n))
    others = np.where(amounts > 0, amounts, np.rint(sums))  # than 0
    mean = np.where(amounts > 0, sums / others.clip(min=1), 1.0)
    spread = (squares + 2 * first * sums - n * first**2) / others.clip(min=1) - mean**2
    deviation = np.sqrt(spread.clip(min=0)) * (amounts > 1)
    for counts, value in (
        (n - others, 0.0),
        (others / 2, mean - deviation),
        (others / 2, mean + deviation),
    ):
        known = known.adding(counts[None], value)
    at_most = np.where(deviation > 0, 1.0, known.at_most)  # or a stand-in would pass for a limit
    extremes = {name: getattr(known, name) for name in ("least", "most", "at_least", "zeros")}
    return extremes | {"at_most": at_most, "cubes": known.powers[0, 3]}


def _unchanged(read: Reader, state: State) -> Arrays:
    """All but the linear policies keep their state under the same names, in the same shapes."""
    arrays = {}
    for name, field in state.learner.observed.fields.items():
        with suppress(KeyError):  # a user's class may have gained it
            arrays[f"policy.{name}"] = read(f"policy.{name}", field.size).reshape(field.shape)
    return arrays


def _linear(read: Reader, state: State) -> Arrays:
    """Its terms were padded to a multiple of 8, and its ranges were about the origin."""
    arms, terms = len(state.names), state.learner.problem.features + 1
    padded = math.ceil(terms / 8) * 8

    def field(name: str, *shape: int) -> np.ndarray:
        return read(f"policy.{name}", math.prod(shape)).reshape(shape).astype(float)

    found = {name: field(name, arms) for name in ("pulls", "sums", "means")}
    found |= {name: field(name, 1) for name in ("total", "penalty", "first_reward", "surprise")}
    found["roots"] = field("roots", padded, arms, padded)[:terms, :, :terms]
    found["weights"] = field("weights", padded, arms)[:terms]
    found["ranges"] = field("ranges", padded)[:terms]
    origin, below, above = (field(name, padded)[1:terms] for name in ("origin", "low", "high"))
    low, high, zeros = origin + below, origin + above, np.zeros(terms - 1)
    scaling = {"origin": origin, "unit": zeros + 1, "latest": origin, "outliers": zeros}
    scaling |= {
        "low": low,
        "high": high,
        "changes": np.maximum(found["total"], SETTLED) * (high > low),
    }
    if not found["total"]:
        scaling |= dict.fromkeys(("origin", "low", "high", "latest"), zeros + math.nan)
    scaling["early"] = np.outer(origin, np.ones(SETTLED + 1))
    found |= {f"scaling.{name}": values for name, values in scaling.items()}
    return {f"policy.{name}": values for name, values in found.items()}


def _of_size(values: np.ndarray, name: str, size: int, fits: bool) -> np.ndarray:
    if not fits:
        raise InputError(f"the stored {name} does not have the {size:,} numbers that it now needs")
    return values
