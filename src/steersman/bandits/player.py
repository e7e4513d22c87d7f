"""A policy played by hand, one decision at a time or in batches."""

import copy
import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from steersman.bandits.fitted import fingerprints
from steersman.bandits.policy import BATCH, Policy, Pulls, ThompsonPolicy
from steersman.bandits.problem import MAX_ARMS, Problem, Turn
from steersman.core import checks, user_code
from steersman.core.arrays import Floats, Integers, as_floats, first, frozen
from steersman.core.compiled import Compiled, live, read
from steersman.core.errors import InputError, quoted
from steersman.core.jit import kernel
from steersman.core.streams import checked_seed
from steersman.core.threads import even_shares, in_parallel, thread_count

MAX_FITTED = 10_000_000  # of the latest rows learnt, which a player can recognise in a log


class _Seat(Compiled):
    policy: Policy
    turn: Turn


class Player:
    """A policy and what it has learnt. Arms are numbered from 0. Use it from one thread.

    `among` lists the arms that are available, by default all. A contextual policy needs the
    number of `features` here, and a `context` in each call. `costs` is for
    `PrimalDual`: the share of each budget that a pull of each arm uses.
    """

    def __init__(
        self,
        policy: Policy,
        arms: int,
        *,
        features: int = 0,
        horizon: int | None = None,
        costs: Any = None,
        seed: int | None = 0,
    ) -> None:
        horizon = None if horizon is None else checks.whole("horizon", horizon)
        features = checks.whole("features", features, 0, 1_000_000)
        arms = checks.whole("arms", arms, most=MAX_ARMS)
        shares = np.empty((0, arms)) if costs is None else np.atleast_2d(as_floats(costs, "costs"))
        if shares.shape[1:] != (arms,) or not ((shares >= 0) & (shares <= 1)).all():
            raise InputError("costs must have, for each budget, a share from 0 to 1 for each arm")
        self._open(policy, Problem(arms, horizon, features, costs=shares.copy()), seed)

    def _open(self, policy: Policy, problem: Problem, seed: int | None) -> None:
        self.policy, self.problem = policy, problem
        self._seat, self._memory = live(_Seat(policy.prepared(problem), Turn(problem)))
        self._turn = self._seat.turn
        self._fitted = bytearray()  # the `fingerprints` of the rows learnt, for `assess`
        _seed(self._turn, checked_seed(seed))

    @property
    def pulls(self) -> Floats:
        """How many rewards each arm has had."""
        return self._seat.policy.pulls.copy()

    def choose(self, context: Any = None, among: Iterable[int] | None = None) -> int:
        """The arm to pull now."""
        return int(self.predict(self._one(context), among)[0])

    def predict(self, contexts: Any, among: Iterable[int] | None = None) -> Integers:
        """`choose` for each row of `contexts`, with no learning between them."""
        rows = self._contexts(contexts)
        self._offer(among)
        arms = np.empty(len(rows), np.int64)
        if len(rows) <= BATCH:
            self._run(_choose, rows, arms)
        else:
            self._choose_in_parallel(rows, arms)
        if not np.isin(arms, np.flatnonzero(self._turn.available)).all():
            raise InputError(f"{self.policy} chose no available arm; are its scores numbers?")
        return arms

    def _choose_in_parallel(self, rows: Floats, arms: Integers) -> None:
        """Each batch is chosen by a copy, with a random stream of its own."""
        self._run(_choose, rows[:1], arms[:1])
        copies = [copy.copy(self) for _ in range(thread_count())]
        seed = int(read(self._turn.rng.state) >> 2)
        batches = range(1, len(rows), BATCH)

        def choose(ats: range, start: int, stop: int) -> None:
            for twin, at in zip(copies[start:stop], ats[start:stop], strict=False):
                twin._memory[:] = self._memory
                _seed(twin._turn, seed + at)
                twin._turn.t += at - 1
                twin._run(_choose, rows[at : at + BATCH], arms[at : at + BATCH])

        for done in range(0, len(batches), len(copies)):
            in_parallel(choose, even_shares(len(copies), 10**9), batches[done : done + len(copies)])
        self._turn.t += len(rows) - 1
        _seed(self._turn, seed)

    def probabilities(self, context: Any = None, among: Iterable[int] | None = None) -> Floats:
        """The chance that `choose` would give each arm now. Asking changes nothing."""
        self._turn.context[:] = self._contexts(self._one(context))[0]
        self._offer(among)
        saved, policy = self._memory.copy(), self._seat.policy
        try:
            drew, weights = self._run(_weigh), self._turn.scores.copy()
            if isinstance(policy, ThompsonPolicy):
                return policy.posterior(self._turn).chance_of_best(self._turn.available)
        finally:
            self._memory[:] = saved
        if drew or not 0 < weights.sum() < math.inf:
            cause = "draws its scores at random, so needs to be a ThompsonPolicy"
            raise InputError(
                f"{self.policy} {cause if drew else 'has scores that are not numbers'}"
            )
        return weights / float(weights.sum())

    def learn(
        self,
        arm: int,
        reward: float,
        context: Any = None,
        *,
        probability: float | None = None,
        among: Iterable[int] | None = None,
    ) -> None:
        """Take in a reward, however late, with the context and the arms of its decision.

        Exp3 and Tsallis-INF also need the `probability` that the arm had when it was drawn.
        """
        chances = None if probability is None else [probability]
        self.fit(self._one(context), [arm], [reward], probabilities=chances, among=among)

    def fit(
        self,
        contexts: Any,
        arms: Any,
        rewards: Any,
        *,
        probabilities: Any = None,
        among: Iterable[int] | None = None,
    ) -> Self:
        """`learn` from each row of a log. If one row is at fault, none is learnt."""
        rewards = np.atleast_1d(as_floats(rewards, "rewards"))
        rows = self._contexts(np.empty((len(rewards), 0)) if contexts is None else contexts)
        self._offer(among)
        if probabilities is None and self.policy.needs_probability:
            raise InputError(f"{self.policy} needs the probability with which the arm was drawn")
        chances = np.ones(len(rows)) if probabilities is None else probabilities
        log = [frozen(as_floats(column, "a log")) for column in (arms, rewards, chances)]
        if any(column.shape != (len(rows),) for column in log):
            raise InputError("each pull needs one context, arm, reward and probability")
        self._check(*log)
        self._run(type(self.policy).learn_log, Pulls(rows, *log))
        self._fitted += fingerprints(rows, *log[:2]).tobytes()
        del self._fitted[: -16 * MAX_FITTED]
        pulls = np.bincount(log[0].astype(int), minlength=self.problem.arms)
        self._turn.spent += self.problem.costs @ pulls
        return self

    def _check(self, arms: Floats, rewards: Floats, chances: Floats) -> None:
        if (row := first(~np.isin(arms, np.flatnonzero(self._turn.available)))) is not None:
            raise InputError(f"row {row}: arm {arms[row]:g} is not one of those available")
        if (row := first(~((chances > 1e-100) & (chances <= 1)))) is not None:
            raise InputError(f"row {row}: the probability {chances[row]} is not in (0, 1]")
        if (row := self._run(_first_refused, rewards)) >= 0:
            needed = self.policy.rewards_needed()
            raise InputError(
                f"row {row}: the reward is {rewards[row]:g}; {self.policy} needs {needed}"
            )

    def _run(self, function: Any, *args: object) -> Any:
        with user_code.explaining(type(self.policy).__name__):
            return function(self._seat.policy, self._turn, *args)

    def _one(self, context: Any) -> Any:
        return np.empty((1, 0)) if context is None else [context]

    def _contexts(self, contexts: Any) -> Floats:
        rows, size = as_floats(contexts, "a context"), self.problem.features
        if rows.ndim != 2 or rows.shape[1] != size:
            raise InputError(f"each context must be a list of {size} numbers, as features= said")
        if not -1e100 < rows.min(initial=0) <= rows.max(initial=0) < 1e100:
            row = np.argwhere(~(abs(rows) < 1e100))[0, 0]
            raise InputError(f"row {row}: the context is not finite: {quoted(rows[row].tolist())}")
        return frozen(rows)

    def _offer(self, among: Iterable[int] | None) -> None:
        last = self.problem.arms - 1
        arms = slice(None) if among is None else [checks.whole("an arm", a, 0, last) for a in among]
        if arms == []:
            raise InputError("among lists no arm")
        self._turn.available[:] = False
        self._turn.available[arms] = True

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (Player,), (self.policy, self.problem, self._memory, self._fitted)

    def __setstate__(self, state: tuple[Policy, Problem, Integers, bytearray]) -> None:
        self._open(*state[:2], seed=0)
        self._memory[:], self._fitted = state[2], state[3].copy()


@kernel
def _seed(turn: Turn, seed: int) -> None:
    turn.rng.seed(seed, 0)


@kernel
def _choose(policy: Policy, turn: Turn, contexts: Floats, arms: Integers) -> None:
    for row in range(len(arms)):
        turn.t += 1
        turn.see(contexts[row])
        arms[row] = policy.choose(turn)


@kernel
def _weigh(policy: Policy, turn: Turn) -> bool:
    """Returns whether that took any random numbers."""
    turn.t += 1
    before = turn.rng.state
    policy.weigh(turn)
    return bool(turn.rng.state != before)


@kernel
def _first_refused(policy: Policy, turn: Turn, rewards: Floats) -> int:
    for row in range(len(rewards)):
        if not policy.accepts(rewards[row]):
            return row
    return -1
