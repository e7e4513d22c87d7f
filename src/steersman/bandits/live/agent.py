"""A policy on live traffic."""

from __future__ import annotations

import json
import math
import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from steersman.bandits.live.decisions import Decision
from steersman.bandits.live.state import State, first_facts
from steersman.bandits.live.store import Store
from steersman.bandits.policy import Policy
from steersman.core import checks
from steersman.core.errors import InputError, quoted
from steersman.core.fingerprints import own_code
from steersman.core.streams import checked_seed

if TYPE_CHECKING:
    import polars as pl

JSON_VERSION = 1
BATCH = 1000  # decisions read from a store at once
_FIXED = "default", "wait", "budget", "horizon"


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
            comes later replaces it. "worst" is the low end of the policy's range or, if that has
            none, the least of 0 and the rewards so far. None waits for ever.
        wait: 600 seconds, unless given.
        caps: How often an arm may be chosen in a day of UTC.
        costs: What each choice of an arm takes from `budget`, which is never overspent.
        horizon: The number of decisions expected, for a policy that needs it.
        features: For contexts that are mappings: room for the values of a key of text.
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
        default: float | str | None = "worst",
        wait: float = 600,
        caps: Mapping[Any, int] | None = None,
        costs: Mapping[Any, float] | None = None,
        budget: float | None = None,
        horizon: int | None = None,
        features: Any = None,
        keep: int = 1_000_000,
    ) -> None:
        if not (isinstance(policy, Policy) or (policy is None and store is not None)):
            raise InputError(f"expected a bandit Policy, not {quoted(policy)}")
        self._begin(None if store is None else Store(store, name), keep)
        facts = None
        if policy is not None and (arms is not None or store is None):
            limits = caps, costs, budget, horizon, features
            facts = first_facts(policy, arms, checked_seed(seed), default, wait, *limits)
            own = dict(own_code(type(policy)))
            if default is not None and "learn" in own and "unlearn" not in own:
                raise InputError(
                    f"{policy} needs `unlearn` for a reward to replace a default; or"
                    " pass default=None"
                )
            self._state = State(policy, facts)  # compiled before any lock is taken
        if self._store:
            self._open(self._store, policy, facts)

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
                    self._forget(decision.id - self._keep)
            return decision

    def reward(self, id: int, reward: float) -> bool:
        """False if this reward was sent before. Another value for the same id is refused."""
        if type(reward) is not float:
            reward = checks.number(
                "a reward", float(reward) if isinstance(reward, bool | np.bool_) else reward
            )
        with self._turn or self._stored():
            decision = (type(id) is int and self._recent.get(id)) or self._find(id)
            learnt = self._state.settle(decision, reward)
            if self._store:
                self._store.put(decision)
            return learnt

    @property
    def arms(self) -> list[Any]:
        """Those that are not retired."""
        with self._turn or self._stored():
            return [
                arm
                for arm, active in zip(self._state.arms, self._state.facts["active"], strict=True)
                if active
            ]

    def add_arm(self, arm: Any, *, cap: int | None = None, cost: float = 0.0) -> None:
        """A new arm, or a retired one again."""
        with self._turn or self._stored():
            self._state.add(arm, cap, cost)

    def retire_arm(self, arm: Any) -> None:
        """It is never chosen again, but its rewards are still taken."""
        with self._turn or self._stored():
            self._state.retire(arm)

    def warm_up(self, log: Any, **columns: Any) -> None:
        """Learn from an old log, named as for `assess`. Its rows do not join this agent's log."""
        from steersman.bandits.live.logs import read_decisions

        old = read_decisions(log, self._state.policy.needs_probability, **columns)
        with self._turn or self._stored():
            state, rows = self._state, old.in_learning_order()
            places = [state.place(arm) for arm in old.arms]
            for reward in np.unique(old.reward[rows]).tolist():
                state.check(reward)
            given = [
                state.numbers(old.contexts[row])
                if old.contexts is not None and state.contextual
                else None
                for row in rows
            ]
            if state.contextual and old.contexts is None:
                raise InputError(f"{state.policy} needs a log with contexts")
            every = np.ones(len(state.arms), np.bool_)
            for row, context in zip(rows.tolist(), given, strict=True):
                past = Decision(
                    row + 1,
                    0.0,
                    places[old.arm[row]],
                    None,
                    float(old.probability[row]),
                    context,
                    every,
                )
                state.settle(past, float(old.reward[row]))

    def log(self) -> pl.DataFrame:
        """A row for each decision that is kept. The reward is null while it is awaited."""
        from steersman.views.live import log_frame

        return log_frame(*self._rows())

    def status(self) -> pl.DataFrame:
        """Each arm's rewards: how many, their mean and 95% interval; and its chance to be best."""
        from steersman.views.live import status_frame

        return status_frame(*self._tallies())

    def to_json(self) -> str:
        """All that `from_json` needs to go on with the same choices."""
        with self._turn or self._stored():
            last, state = self._state.facts["last"], self._state
            rows = self._between(last - self._keep + 1, last)
            fields = {name: array.ravel().tolist() for name, array in state.mind.fields().items()}
            spelt = {
                name: [x if math.isfinite(x) else str(x) for x in values]
                for name, values in fields.items()
            }
            whole = {"format": "steersman agent", "version": JSON_VERSION, "keep": self._keep}
            return json.dumps(whole | {"facts": state.facts, "learnt": spelt, "decisions": rows})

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
            for name, array in state.mind.fields().items():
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
            return (
                self._between(1, self._state.facts["last"]),
                self._state.arms,
                self._state.policy.reward_range,
            )

    def _tallies(self) -> tuple[list[Any], list[bool], np.ndarray]:
        with self._turn or self._stored():
            self._expire(time.time())
            return (
                self._state.arms,
                list(self._state.facts["active"]),
                self._state.mind.seat.tallies.copy(),
            )

    def _between(self, first: int, last: int) -> list[tuple[Any, ...]]:
        if self._store:
            return self._store.rows(first, last)
        return [decision.row() for decision in self._recent.values() if decision.id >= first]

    def _find(self, id: Any) -> Decision:
        number = (
            int(str(id)) if str(id).isascii() and str(id).isdecimal() and len(str(id)) < 19 else 0
        )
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
        state, facts = self._state, self._state.facts
        self._due = math.inf if facts["default"] is None else now + facts["wait"]
        for decision in self._waiting() if facts["default"] is not None else ():
            if decision.time + facts["wait"] > now:
                self._due = decision.time + facts["wait"]
                break
            if decision.reward is None:
                state.settle(decision, state.default(), defaulted=True)
                if self._store:
                    self._store.put(decision)
            facts["waiting"] = decision.id + 1

    def _forget(self, id: int) -> None:
        decision = self._recent.pop(id)
        if decision.reward is None and self._state.facts["default"] is not None:
            self._state.settle(decision, self._state.default(), defaulted=True)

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

    def _open(self, store: Store, policy: Policy | None, facts: dict[str, Any] | None) -> None:
        with store.transaction():
            found = store.load(None)
            if found is None and facts is None:
                raise InputError(
                    f"{store.title} has no such agent; a new one needs a policy and arms"
                )
            if found is None:
                return self._save(store)
        stored = found[1]
        state = State(_policy_of(stored, policy), stored)
        for arm, cap, cost in (
            zip(facts["arms"], facts["caps"], facts["costs"], strict=True) if facts else ()
        ):
            at = state.place(arm)
            if cap not in (None, stored["caps"][at]) or cost not in (0, stored["costs"][at]):
                raise InputError(f"{store.title} has another cap or cost for {quoted(arm)}")
        for key, usual in zip(_FIXED, ("worst", 600, None, None), strict=True):
            if facts and facts[key] not in (usual, stored[key]):
                raise InputError(f"{store.title} has {key}={stored[key]!r}, not {facts[key]!r}")
        self._state = state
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
        layout, state = facts.pop("layout"), self._state
        size = facts["form"]["size"] if facts["form"] else int(state.contextual)
        if (len(facts["arms"]), size) != (state.mind.problem.arms, state.mind.problem.features):
            self._state = state = State(state.policy, facts)
        state.facts, self._due = facts, -math.inf
        state.refresh()
        state.mind.restore(layout, memory)
        return revision


def _policy_of(facts: dict[str, Any], given: Policy | None) -> Policy:
    from steersman.bandits import specs

    if given is None:
        return specs.build(facts["policy"], Policy)
    if repr(given) != facts["policy"]:
        raise InputError(f"the saved agent's policy is {facts['policy']}, not {given}")
    return given
