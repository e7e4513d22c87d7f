"""A policy on live traffic."""

import copy
import hashlib
import json
import math
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from itertools import compress
from typing import Any, Self, TypedDict, Unpack

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes

from steersman.bandits.live.decisions import Decision
from steersman.bandits.live.facts import USUAL, Facts, first_facts, refuse_changes
from steersman.bandits.live.state import DAY, State
from steersman.bandits.live.status import Status
from steersman.bandits.live.store import Store
from steersman.bandits.policy import Policy
from steersman.core import checks
from steersman.core.compiled import read
from steersman.core.errors import InputError, listed, quoted
from steersman.core.streams import checked_seed
lazy from steersman.bandits import specs
lazy from steersman.bandits.live.logs import Decisions
lazy from steersman.views.live import log_frame

JSON_VERSION = 1
BATCH = 1000  # decisions read from a store at once


class Settings(TypedDict, total=False):
    """The keywords that a store remembers."""

    default: float | str | None
    wait: float
    caps: Mapping[Any, int]
    costs: Mapping[Any, float]
    budget: float | None
    horizon: int | None


class Agent:
    """Chooses among named arms, and learns from rewards that come late, out of order or twice.

    It is safe across threads and, with a store, across processes and hosts.

    Args:
        policy: Such as `BetaThompson()`. It may be left out to reopen a store.
        arms: Their names. A store that has the agent keeps its own arms, and must know these.
        seed: One seed gives the same choices for the same calls.
        store: A file's name for SQLite, or a postgresql:// URL. Each call is then durable once it
            returns. With none, the agent lives in memory.
        name: Tells the agents in one store apart.
        default: The reward of a decision that has had none after `wait` seconds. A real one that
            comes later replaces it. Unless given it is "worst": the low end of the policy's range
            or, if that has none, the least of 0 and the rewards so far. None waits for ever.
        wait: 600 seconds, unless given.
        caps: How often an arm may be chosen in a day of UTC.
        costs: What each choice of an arm takes from `budget`, which is never overspent.
        horizon: The number of decisions expected, for a policy that needs it.
        keep: In memory, how many of the latest decisions can still be rewarded.
    """

    def __init__(
        self,
        policy: Policy | None = None,
        arms: Any = None,
        *,
        seed: int | None = 0,
        store: str | os.PathLike[str] | None = None,
        name: str = "default",
        keep: int = 1_000_000,
        **settings: Unpack[Settings],
    ) -> None:
        if not (isinstance(policy, Policy) or (policy is None and store is not None)):
            raise InputError(f"expected a bandit Policy, not {quoted(policy)}")
        for key in settings.keys() - USUAL.keys():
            raise TypeError(f"Agent() got an unexpected keyword argument {key!r}")
        self._begin(None if store is None else Store(store, name), keep)
        new = policy is not None and (arms is not None or store is None)
        if policy is not None and new:  # compiled before any lock is taken
            self._state = State(policy, first_facts(policy, arms, checked_seed(seed), settings))
        if self._store and (stored := self._open(self._store, new)):
            refuse_changes(stored, self._state.arms if new else None, settings, self._store.title)
            self._state = State(_policy_of(stored, policy), stored)

    def _begin(self, store: Store | None, keep: int) -> None:
        self._store, self._keep, self._lock = store, checks.whole("keep", keep), threading.Lock()
        self._recent: dict[int, Decision] = {}
        self._revision: int | None = None
        self._due = -math.inf  # no decision takes its default before this time
        self._turn: AbstractContextManager[Any] | None = None if store else self._lock

    def choose(self, context: Any = None, among: Iterable[Any] | None = None) -> Decision:
        """`context` is a list of numbers, or a mapping of numbers and categories."""
        with self._turn or self._stored():
            now = time.time()
            if now >= self._due:
                self._expire(now)
            decision = self._state.choose(context, among, now)
            if self._store:
                self._store.put(decision)
            else:
                self._recent[decision.id] = decision
                if len(self._recent) > self._keep:
                    self._default(self._recent.pop(decision.id - self._keep))
            return decision

    def reward(self, id: int, reward: float) -> bool:
        """False if this reward was sent before. Another value for the same id is refused."""
        if type(reward) is not float:
            reward = float(reward) if isinstance(reward, bool | np.bool_) else reward
            reward = checks.number("a reward", reward)
        with self._turn or self._stored():
            decision = (type(id) is int and self._recent.get(id)) or self._find(id)
            state = self._state
            worse = reward < 0 and state.facts["defaulted"] and reward < state.default()
            learnt = state.settle(decision, reward)
            if self._store:
                self._store.put(decision)
            if worse and state.facts["default"] == "worst":  # so the defaults were too kind
                state.facts["waiting"], self._due = state.facts["defaulted"], -math.inf
            return learnt

    @property
    def arms(self) -> list[Any]:
        """Those that are not retired."""
        with self._turn or self._stored():
            return list(compress(self._state.arms, self._state.facts["active"]))

    def add_arm(self, arm: Any, *, cap: int | None = None, cost: float | None = None) -> None:
        """A new arm, a retired one again, or another cap or cost for one that it has."""
        with self._turn or self._stored():
            state, counting, today = self._state, self._state.limited, time.time() // DAY
            state.add(arm, cap, cost)
            if state.limited and not counting:
                for _, when, index, *_ in self._between(1, state.facts["last"]):
                    if when // DAY >= today:
                        state.spend(index, when)

    def retire_arm(self, arm: Any) -> None:
        """It is never chosen again, but its rewards are still taken."""
        with self._turn or self._stored():
            self._state.retire(arm)

    def warm_up(self, log: Any, **columns: Any) -> None:
        """Learn from an old log, named as for `assess`, unless that same log was learnt before.

        Its rows do not join this agent's log.
        """
        old = Decisions(log, self._state.policy.needs_probability, **columns)
        contexts: list[Any] = (self._state.contextual and old.contexts) or [None] * len(old.arm)
        told = old.chosen, old.arm.tolist(), old.reward.tolist(), contexts
        mark = hashlib.sha256(repr(told).encode()).hexdigest()
        with self._turn or self._stored():
            state, rows = self._state, old.in_learning_order()
            if mark in state.facts["warmed"]:
                return
            indices = np.array([state.place(arm) for arm in old.chosen])[old.arm]
            for reward in np.unique(old.reward[rows]).tolist():
                state.policy.check(reward)
            state.cover(contexts if state.contextual else ())
            every = np.ones(len(state.arms), np.bool_)
            for row in rows.tolist():
                index, chance = int(indices[row]), float(old.probability[row])
                past = Decision(row + 1, 0.0, index, None, chance, contexts[row], every)
                state.settle(past, float(old.reward[row]))
            state.mind.seat.tallies[4] += np.bincount(indices[rows], minlength=len(every))
            state.facts["warmed"].append(mark)

    def log(self) -> pl.DataFrame:
        """A row for each decision that is kept. The reward is null while it is awaited."""
        return log_frame(*self._rows())

    def status(self) -> pl.DataFrame:
        """Each arm's rewards: how many, their mean and 95% interval; and its chance to be best."""
        return self._status().to_frame()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the posterior of each arm's mean reward, from a flat prior."""
        return self._status().plot(ax)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the status as one self-contained .html page."""
        self._status().report(path)

    def to_json(self) -> str:
        """All that `from_json` needs to go on with the same choices."""
        with self._turn or self._stored():
            last, state = self._state.facts["last"], self._state
            learnt = {
                name: [x if math.isfinite(x) else str(x) for x in array.ravel().tolist()]
                for name, array in state.mind.fields.items()
            }
            keep = max(self._keep, last) if self._store else self._keep
            head = {"format": "steersman agent", "version": JSON_VERSION, "keep": keep}
            body = {"facts": state.facts, "learnt": learnt, "decisions": self._between(1, last)}
            return json.dumps(head | body)

    @classmethod
    def from_json(cls, text: str | bytes, policy: Policy | None = None) -> Self:
        """An agent in memory. A policy of your own must be given again."""
        self = cls.__new__(cls)
        try:
            saved = json.loads(text)
            if saved["version"] != JSON_VERSION:
                raise InputError(
                    f"the agent has format version {quoted(saved['version'])}; this"
                    f" Steersman reads {JSON_VERSION}"
                )
            self._begin(None, saved["keep"])
            self._state = state = State(_policy_of(saved["facts"], policy), saved["facts"])
            for name, array in state.mind.fields.items():
                array[...] = np.array(saved["learnt"][name], array.dtype).reshape(array.shape)
            self._recent = {row[0]: Decision.of_row(row, state.arms) for row in saved["decisions"]}
            if not all(
                0 <= d.index < len(d.among) <= len(state.arms) for d in self._recent.values()
            ):
                raise ValueError("a decision has no such arm")
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, IndexError, RecursionError) as error:
            raise InputError(f"this is not a saved agent: {error!r}"[:200]) from None
        return self

    def close(self) -> None:
        """Let go of the store. The next call connects again."""
        with self._lock:
            if self._store:
                self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _rows(self) -> tuple[list[tuple[Any, ...]], list[Any], tuple[float, float]]:
        with self._turn or self._stored():
            self._expire(time.time())
            state = self._state
            return self._between(1, state.facts["last"]), state.arms, state.policy.reward_range

    def _status(self) -> Status:
        with self._turn or self._stored():
            self._expire(time.time())
            seat = self._state.mind.seat
            known = (
                copy.deepcopy(self._state.facts),
                seat.tallies.copy(),
                read(seat.first),
            )
        return Status(*known)

    def _between(self, first: int, last: int) -> list[tuple[Any, ...]]:
        if self._store:
            return self._store.rows(first, last)
        return [decision.row() for decision in self._recent.values() if decision.id >= first]

    def _find(self, id: Any) -> Decision:
        digits = re.fullmatch(r"([0-9]{1,18})(\.0)?", str(id))
        number = int(digits[1]) if digits else 0
        if not 1 <= number <= self._state.facts["last"]:
            raise InputError(f"there is no decision {quoted(id)}")
        if self._store:
            return Decision.of_row(self._store.rows(number, number)[0], self._state.arms)
        if number not in self._recent:
            raise InputError(
                f"decision {number} is forgotten: memory keeps the last"
                f" {self._keep:,}; raise keep=, or use a store"
            )
        return self._recent[number]

    def _expire(self, now: float) -> None:
        """Give the default to each decision whose time is up."""
        facts = self._state.facts
        self._due = math.inf if facts["default"] is None else now + facts["wait"]
        for decision in self._waiting() if facts["default"] is not None else ():
            if decision.time + facts["wait"] > now:
                self._due = decision.time + facts["wait"]
                break
            self._default(decision)
            facts["waiting"] = decision.id + 1

    def _default(self, decision: Decision) -> None:
        state, facts = self._state, self._state.facts
        if facts["default"] is None or not (decision.reward is None or decision.defaulted):
            return
        if (default := state.default()) != decision.reward:
            state.settle(decision, default, defaulted=True)
            facts["defaulted"] = facts["defaulted"] or decision.id
            if self._store:
                self._store.put(decision)

    def _waiting(self) -> Iterator[Decision]:
        facts, size = self._state.facts, 2
        while (first := facts["waiting"]) <= facts["last"]:
            if self._store:
                rows, size = self._store.rows(first, first + size), min(4 * size, BATCH)
                yield from (Decision.of_row(row, self._state.arms) for row in rows)
            elif first in self._recent:
                yield self._recent[first]
            else:
                facts["waiting"] += 1

    def _open(self, store: Store, can_create: bool) -> Facts | None:
        """The facts of the stored agent or, having stored this one as new, None."""
        with store.transaction():
            if found := store.load(None):
                return found[1]
            if not can_create:
                cure = "a new one needs a policy and arms"
                if names := store.names():
                    cure = f"name= (--name) may be {listed(names)}, and {cure}"
                raise InputError(f"{store.title} has no such agent; {cure}")
            self._save(store)
            return None

    @contextmanager
    def _stored(self) -> Iterator[None]:
        """One call, on the store's latest state. If it fails, the next reads that state again."""
        assert self._store is not None
        with self._lock:
            known, self._revision = self._revision, None
            with self._store.transaction():
                if found := self._store.load(known):
                    known = self._restore(*found)
                yield
                self._save(self._store, known or 0)
            self._revision = (known or 0) + 1

    def _save(self, store: Store, revision: int = 0) -> None:
        mind = self._state.mind
        store.save(revision + 1, self._state.facts | {"layout": mind.layout}, mind.memory.tobytes())

    def _restore(self, revision: int, facts: dict[str, Any], memory: bytes) -> int:
        """The layout names each field of the memory, so that a later release can still read it."""
        layout, self._due = facts.pop("layout"), -math.inf
        self._state.take(facts)
        self._state.mind.restore(layout, memory)
        return revision


def _policy_of(facts: dict[str, Any], given: Policy | None) -> Policy:
    if given is None:
        return specs.build(facts["policy"], Policy)
    if repr(given) != facts["policy"]:
        raise InputError(f"the saved agent's policy is {facts['policy']}, not {given}")
    return given
