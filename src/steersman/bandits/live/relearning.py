"""An agent under another policy or other settings."""

import copy
import dataclasses
import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from steersman.bandits.live.config import Settings
from steersman.bandits.live.contexts import Features
from steersman.bandits.live.decisions import Decision
from steersman.bandits.live.learner import is_own
from steersman.bandits.live.ledger import Ledger
from steersman.bandits.live.spending import DAY
from steersman.bandits.live.state import State
from steersman.bandits.live.times import Cut
from steersman.bandits.policy import Policy, Pulls
from steersman.core.arrays import Floats, frozen, interleaved
from steersman.core.compiled import read
from steersman.core.errors import InputError

#: Parameters of the ready-made policies on which nothing that they have learnt depends.
ONLY_FOR_CHOOSING = {"alpha", "beta", "c", "epsilon", "horizon", "mix", "temperature"}
ROUND = 1_000_000  # rewards that are made up at once


def reconfigured(ledger: Ledger, policy: Policy | None, settings: Settings, now: float) -> State:
    """A new state. The old one is left as it was."""
    old = ledger.state
    policy = policy or old.policy
    config, alike = old.config.changed(policy, settings), learn_alike(policy, old.policy)
    decisions = [] if alike else [old.decision(row) for row in ledger.rows(Cut())]
    features = old.features
    if policy.contextual:
        contexts = (decision.context for decision in decisions if decision.context is not None)
        features = reduce(Features.covering, contexts, features)
    new = State(policy, config, features)
    new.last, new.waiting, new.warm_ups = old.last, old.waiting, old.warm_ups
    new.delays, new.warmed_unevenly = old.delays, old.warmed_unevenly
    tallies = old.learner.tallies
    for reward in (tallies.least.min(), tallies.most.max()) if read(tallies.learnt) else ():
        config.check(reward, "a reward that the agent has had")
    new.set_spending(copy.deepcopy(old.spending))
    new.learner.adopt_tallies(old.learner)
    if alike:
        new.learner.observed.adopt(old.learner.observed)
    else:
        _relearn(new, decisions)
    if new.limited and not old.limited:
        count_today(new, ledger, now)
    new.rewritten = True
    return new


def count_today(state: State, ledger: Ledger, now: float) -> None:
    """Choices are counted only under a limit, so a first one must look at the log."""
    state.spending.days.clear()
    for row in ledger.rows(Cut(time=now // DAY * DAY)):
        state.spending.count(state.config.arms[state.numbered[row.arm]], now)
    state.rewritten = True


def learn_alike(one: Policy, other: Policy) -> bool:
    """Whether the same rewards leave both with the same state."""
    if is_own(one) or is_own(other):
        return one is other
    return type(one).learn is type(other).learn and _for_learning(one) == _for_learning(other)


def _for_learning(policy: Policy) -> dict[str, Any]:
    names = {field.name for field in dataclasses.fields(policy)}
    return {name: getattr(policy, name) for name in names - ONLY_FOR_CHOOSING}


def _relearn(state: State, decisions: list[Decision]) -> None:
    learner, taught = state.learner, filter(state.teaches, decisions)
    settled = sorted((d for d in taught if d.outcome[0] is not None), key=lambda d: d.outcome[2])
    for reward in read(learner.tallies.lowest), read(learner.tallies.highest):
        if reward:
            state.policy.check(reward, "a reward that the agent has had")
    if state.policy.binary and learner.tallies.amounts.any():
        raise InputError(f"{state.policy} needs rewards of 0 or 1, and the agent has had others")
    for log in () if state.contextual else _unlogged(state, settled):
        learner.learn_log(log)
    for decision in settled:
        place, chance = state.recall(decision)
        learner.relearn(decision.id, place, decision.outcome[0] or 0.0, chance)
    learner.tallies.weights[:] = 0.0
    for decision in decisions if not learner.draws else ():
        if decision.outcome[0] is None:
            learner.tallies.weights[state.numbered[decision.number]] += 1 / decision.probability


def _unlogged(state: State, logged: list[Decision]) -> Iterator[Pulls]:
    """Stand-ins for the rewards that were warmed up from or pruned, which only the tallies have.

    Each arm gets a low and a high reward, so as to keep their number, mean and variance.
    """
    tallies, places = state.learner.tallies, [state.numbered[d.number] for d in logged]
    rewards, first = np.array([d.outcome[0] for d in logged], float), read(tallies.first)
    terms = np.ones(len(rewards)), rewards, (rewards - first) ** 2, rewards * (1 - rewards) != 0
    n, sums, squares, amounts = (
        total - np.bincount(np.array(places, int), term, len(total))
        for total, term in zip(
            (tallies.pulls, tallies.sums, tallies.squares, tallies.amounts), terms, strict=True
        )
    )
    if not n.any():
        return
    highs, values = np.rint(sums), np.outer([0.0, 1.0], np.ones(len(n)))
    if amounts.any():
        highs, values = n // 2, _two_points(n, sums, squares, first, state.policy)
    counts, rounds = np.concatenate([n - highs, highs]), math.ceil(n.sum() / ROUND)
    for done in range(rounds):
        kinds = interleaved(counts * (done + 1) // rounds - counts * done // rounds)
        arms = kinds % len(n)
        columns = (
            np.empty((len(arms), 0)),
            arms.astype(float),
            values.ravel()[kinds],
            (n / n.sum())[arms],
        )
        yield Pulls(*map(frozen, columns))


def _two_points(n: Floats, sums: Floats, squares: Floats, first: float, policy: Policy) -> Floats:
    """[low or high, arms], for n // 2 high ones. They stay within the policy's range."""
    (least, most), count = policy.reward_range, n.clip(min=2)
    mean, odds = sums / n.clip(min=1), np.sqrt((count // 2) / (count - count // 2))
    deviation = np.sqrt((squares / count - (mean - first) ** 2).clip(min=0)) * (n > 1)
    deviation = np.minimum(deviation, np.minimum((mean - least) / odds, (most - mean) * odds))
    return np.array([mean - deviation * odds, mean + deviation / odds]).clip(least, most)
