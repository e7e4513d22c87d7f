"""A policy on live traffic."""

import logging
import math
import os
import re
import time
from collections.abc import Iterable
from itertools import batched, compress
from typing import Any, Self, Unpack

import numpy as np
lazy import polars as pl
lazy from matplotlib.axes import Axes

from steersman.bandits.live import experiments, relearning, upkeep
from steersman.bandits.live.batches import Receipt, Refusal, rows_of
from steersman.bandits.live.config import Config, Settings, check_keywords
from steersman.bandits.live.decisions import Decision, Row
from steersman.bandits.live.ledger import BATCH, Ledger, MemoryLedger
from steersman.bandits.live.state import State
from steersman.bandits.live.status import Status
from steersman.bandits.live.storage import documents
from steersman.bandits.live.storage.addresses import address_of
from steersman.bandits.live.storage.database import NoSuchAgentError
from steersman.bandits.live.storage.policies import described, fits
from steersman.bandits.live.storage.records import database
from steersman.bandits.live.storage.snapshot import Snapshot
from steersman.bandits.live.storage.stored import StoredLedger
from steersman.bandits.live.times import Cut, Moment, cut_at
from steersman.bandits.live.verdict import Verdict
from steersman.bandits.live.warm_up import is_log_of, warm_up
from steersman.bandits.policy import Policy
from steersman.core import checks
from steersman.core.errors import InputError, quoted
from steersman.core.intervals import UNBOUNDED
from steersman.core.streams import checked_seed
lazy from steersman.bandits.live.logs import Decisions
lazy from steersman.views.live import log_frame

type Place = str | os.PathLike[str]


class Agent:
    """Chooses among named arms, and learns from rewards that come late, out of order or twice.

    It is safe across threads and, with a store, across processes, forks and hosts.

    Args:
        policy: Such as `BetaThompson()`. It may be left out to reopen a store.
        arms: Their names. A store that has the agent keeps its own arms, and must know these.
        seed: One seed gives the same choices for the same calls. With none, a new agent draws
            its own. A stored agent keeps the one that it has.
        store: A file's name for SQLite, or a postgresql:// URL. Each call is then durable once it
            returns. With none, the agent lives in memory.
        name: Tells the agents in one store apart.
        default: The reward of a decision that has had none after `wait` seconds. Until then it
            counts provisionally, and a real one that comes later replaces it. Unless given it is
            "worst": the low end of the policy's range or else 0, or the lowest reward while all
            are costs. None assumes nothing, and waits for ever.
        wait: 600 seconds, unless given.
        caps: How often an arm may be chosen in a day of UTC.
        costs: What each choice of an arm takes from `budget`, which is never overspent.
        horizon: The number of decisions expected, for a policy that needs it.
        floor: The least probability of each available arm, such as 0.1 for an experiment.
        reward_range: The least and the most that a reward can be, if the policy does not say.
        keep: In memory, how many of the latest decisions can still be rewarded.

    >>> from steersman import bandits as b
    >>> agent = b.Agent(b.BetaThompson(), ["red", "blue"])
    >>> agent.reward(agent.choose().id, 1)
    True
    """

    _ledger: Ledger

    def __init__(
        self,
        policy: Policy | None = None,
        arms: Any = None,
        *,
        seed: int | None = None,
        store: Place | None = None,
        name: str = "default",
        keep: int = 1_000_000,
        **settings: Unpack[Settings],
    ) -> None:
        if not (isinstance(policy, Policy) or (policy is None and store is not None)):
            raise InputError(f"expected a bandit Policy, not {quoted(policy)}")
        check_keywords(settings, "Agent")
        seed, keep = checked_seed(seed), checks.whole("keep", keep)
        self._name = name

        def new_state(policy: Policy) -> State:
            state = State(policy, Config.new(policy, arms, seed, settings))
            state.learner.compile(all_steps=store is not None)
            return state

        if store is None:
            assert policy is not None
            self._ledger = MemoryLedger(new_state(policy), keep)
            return
        is_whole, address = policy is not None and arms is not None, address_of(store)
        self._ledger = ledger = StoredLedger(database(address, is_whole), name, policy)
        try:
            ledger.open()
        except NoSuchAgentError:
            if policy is None or not is_whole:
                raise
            if not ledger.create(new_state(policy)):  # another process was quicker
                ledger.open()
        _refuse_another_policy(ledger.state, policy)
        ledger.state.config.refuse_changes(arms, settings, address.title)
        if policy is not None:
            ledger.state.learner.compile()

    def choose(self, context: Any = None, among: Iterable[Any] | None = None) -> Decision:
        """`context` is a list of numbers, or a mapping of numbers and categories."""
        ledger = self._ledger
        with ledger.writing():
            now, state = time.time(), ledger.state
            if not state.calm[0] <= now < state.calm[1]:
                upkeep.expire(ledger, now)
                state = ledger.state
            if state.learner.awaited and state.learner.must_assume_anew():
                state.assume(ledger.awaited())
            decision = state.choose(context, among, now)
            ledger.add(decision)
            return decision

    def reward(self, id: int, reward: float) -> bool:
        """False if this reward was sent before. Another value for the same id is refused."""
        ledger = self._ledger
        with ledger.writing():
            now, calm = time.time(), ledger.state.calm
            if not calm[0] <= now < calm[1]:
                upkeep.expire(ledger, now)
            return self._reward(id, reward, now)

    def reward_many(self, rewards: Any, **options: Any) -> Receipt:
        """Send many rewards. A bad row is reported, and stops no other.

        Args:
            rewards: Pairs of id and reward, a mapping from one to the other, or a frame or a
                file with those columns.
            options: A table's own names as `id=` and `reward=`; `sheet=` and `encoding=`.

        Returns:
            How many were `learnt` and `repeated`, and the place, id and cause of each `refused`.
        """
        learnt, refused = list[bool](), list[Refusal]()
        for rows in batched(rows_of(rewards, **options), BATCH, strict=False):
            with self._ledger.writing():
                upkeep.expire(self._ledger, now := time.time())
                for place, id, reward in rows:
                    try:
                        learnt.append(self._reward(id, reward, now))
                    except InputError as error:
                        refused.append(Refusal(place, id, str(error)))
        return Receipt(sum(learnt), len(learnt) - sum(learnt), refused)

    @property
    def arms(self) -> list[Any]:
        """Those that are not retired."""
        with self._ledger.peeking():
            return list(compress(self._ledger.state.names, self._ledger.state.active.mask))

    def add_arm(self, arm: Any, *, cap: int | None = None, cost: float | None = None) -> None:
        """A new arm, a retired one again, or another cap or cost for one that it has."""
        with self._ledger.writing():
            state = self._ledger.state
            counting = state.limited
            state.add(arm, cap, cost)
            if state.limited and not counting:
                relearning.count_today(state, self._ledger, time.time())

    def retire_arm(self, arm: Any) -> None:
        """It is never chosen again, but its rewards are still taken."""
        with self._ledger.writing():
            self._ledger.state.retire(arm)

    def configure(self, policy: Policy | None = None, **settings: Unpack[Settings]) -> None:
        """Change the policy or any settings in place, for every process that shares the store.

        A policy that learns in another way relearns from the log. Ids go on, and awaited rewards
        are still taken. In `caps`, None lifts an arm's cap. A refused change leaves all as it was.
        """
        if not isinstance(policy, Policy | None):
            raise InputError(f"expected a bandit Policy, not {quoted(policy)}")
        check_keywords(settings, "configure")
        ledger = self._ledger
        if policy is not None:  # compiled before the lock is taken
            with ledger.peeking():
                config = ledger.state.config
            State(policy, config.changed(policy, settings)).learner.compile()
        with ledger.writing():
            upkeep.expire(ledger, now := time.time())
            ledger.take_long()
            ledger.state = relearning.reconfigured(ledger, policy, settings, now)

    def warm_up(self, log: Any, **columns: Any) -> int:
        """Learn from an old log, named as for `assess`. Returns how many of its rows were new.

        A log that was learnt before counts once, in any order, and one that has grown counts for
        its new rows. They do not join this agent's log.
        """
        with self._ledger.peeking():
            policy = self._ledger.state.policy
        old = Decisions(log, policy.needs_probability, for_learning=True, **columns)
        for note in old.notes:
            logging.getLogger("steersman").info(note)
        with self._ledger.writing():
            self._ledger.take_long()
            return 0 if is_log_of(self._ledger, old) else warm_up(self._ledger.state, old)

    def prune(self, *, before: Moment) -> int:
        """Forget the decisions before a moment, named as for `log`. Returns how many.

        What was learnt from them stays. An arm that was retired before them all is forgotten too.
        """
        with self._ledger.peeking():
            cut = cut_at(before, now := time.time(), self._ledger.state.last)
        return upkeep.prune(self._ledger, cut, now)

    def log(self, since: Moment | None = None) -> pl.DataFrame:
        """A row for each decision that is kept. The reward is null while it is awaited.

        Args:
            since: A datetime, a date in UTC, either as ISO text, a timedelta before now, or an id.
        """
        return log_frame(*self._rows(since))

    def status(self) -> pl.DataFrame:
        """Each arm's rewards: how many, their mean, and a 95% interval that holds at all looks.

        `chance_best` is a posterior, and no rule for stopping. For that, see `verdict`.
        """
        return self._status().to_frame()

    def verdict(self, control: Any = None) -> Verdict:
        """Is there a winner yet? It may be asked at any time, and as often as you like.

        Args:
            control: The arm to compare the others with. By default the first.

        Returns:
            The `winner`, or None to go on; and each other arm's `lifts` over the control.

        >>> from steersman import bandits as b
        >>> agent = b.Agent(b.BetaThompson(), ["old", "new"], floor=0.1, seed=0)
        >>> while agent.verdict().winner is None:
        ...     _ = agent.reward((decision := agent.choose()).id, decision.arm == "new")
        >>> agent.verdict().winner
        'new'
        """
        with self._ledger.reading() as view:
            experiment = experiments.of_agent(view, time.time(), self.log)
        return Verdict(experiment._replace(name=self._name * (self._name != "default")), control)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the posterior of each arm's mean reward, from a flat prior, on its interval."""
        return self._status().plot(ax)

    def report(self, path: Place) -> None:
        """Write the verdict and the status as one self-contained .html page."""
        self._overview().report(path)

    def to_json(self) -> str:
        """All that `from_json` needs to go on with the same choices."""
        with self._ledger.reading() as view:
            snapshot, rows = Snapshot.of(view.state), view.rows(Cut())
            keep = view.keep or max(1_000_000, view.state.last)
        return documents.to_json(snapshot, rows, keep)

    @classmethod
    def from_json(
        cls,
        text: str | bytes,
        policy: Policy | None = None,
        *,
        store: Place | None = None,
        name: str = "default",
    ) -> Self:
        """The agent that `to_json` saved: in memory, or as a new one in a store.

        A policy of your own must be given again.
        """
        self, (state, decisions, keep) = cls.__new__(cls), documents.from_json(text, policy)
        _refuse_another_policy(state, policy)
        self._name = name
        if store is None:
            self._ledger = MemoryLedger(state, keep, decisions)
            return self
        address = address_of(store)
        self._ledger = ledger = StoredLedger(database(address, may_create=True), name, policy)
        if not ledger.create(state, decisions):
            cure = "delete it first, or give another name"
            raise InputError(f"{address.title} already has an agent {quoted(name)}; {cure}")
        return self

    def close(self) -> None:
        """Let go of the store. The next call connects again."""
        self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _rows(self, since: Moment | None) -> tuple[list[Row], dict[int, Any], tuple[float, float]]:
        with self._ledger.reading() as view:
            state, now = view.state, time.time()
            cut = Cut() if since is None else cut_at(since, now, state.last)
            rows = upkeep.rows_once_expired(view, cut, now)
            names = {arm.number: arm.name for arm in state.config.arms}
        limits = state.config.limits(state.policy)
        is_stated = state.config.reward_range or math.isfinite(limits[1] - limits[0])
        return list(rows), names, limits if is_stated else UNBOUNDED

    def _status(self) -> Status:
        with self._ledger.reading() as view:
            return Status(view, time.time())

    def _overview(self) -> Status:
        """With the verdict, unless there is nothing to compare, or no one arm is meant to win."""
        status = self._status()
        status.verdict = None if status.contextual or len(status.arms) < 2 else self.verdict()
        return status

    def _reward(self, id: Any, reward: Any, now: float) -> bool:
        if type(reward) is not float:
            reward = float(reward) if isinstance(reward, bool | np.bool_) else reward
            reward = checks.number("a reward", reward)
        ledger = self._ledger
        decision = (type(id) is int and ledger.get(id)) or self._find(id)
        if learnt := ledger.state.settle(decision, reward, now):
            ledger.update([decision])
        return learnt

    def _find(self, id: Any) -> Decision:
        digits = re.fullmatch(r"([0-9]{1,18})(\.0)?", str(id))
        number, last, keep = (
            int(digits[1]) if digits else 0,
            self._ledger.state.last,
            self._ledger.keep,
        )
        if not 1 <= number <= last:
            raise InputError(f"there is no decision {quoted(id)}")
        if decision := self._ledger.get(number):
            return decision
        if keep and number <= last - keep:
            cure = "raise keep=, or use a store"
            raise InputError(
                f"decision {number} is forgotten: memory keeps the last {keep:,}; {cure}"
            )
        raise InputError(f"decision {number} was pruned, so its reward comes too late")


def _refuse_another_policy(state: State, given: Policy | None) -> None:
    if given is not None and not fits(described(state.policy), given):
        raise InputError(
            f"the saved agent's policy is {state.policy}, not {given}; change it with configure"
        )
