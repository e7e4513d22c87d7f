"""A live agent's policy, in two copies.

The observed copy learns only from rewards and expired defaults. Choices come from the provisional
copy, in which the awaited decisions count too. For most policies that is made for each choice, from
the observed copy and the awaited counts. A policy that needs each decision's context, or has a
`learn` of the user's, is *incremental*: its provisional copy learns a stand-in for each decision,
and revises it when the reward comes.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steersman.bandits.beliefs import Beta, StudentT
from steersman.bandits.live import kernels
from steersman.bandits.live.config import Config
from steersman.bandits.live.decisions import Outcome
from steersman.bandits.live.kernels import DEFAULT, OBSERVED, REFUSED, UNCOUNTED, kernels_for
from steersman.bandits.live.memory import Arrays, Memory
from steersman.bandits.live.tallies import Tallies
from steersman.bandits.policy import Policy, Pulls, ThompsonPolicy
from steersman.bandits.problem import Problem
from steersman.core import user_code
from steersman.core.arrays import Floats, Integers, Mask
from steersman.core.compiled import read
from steersman.core.errors import InputError
from steersman.core.fingerprints import own_code


class Assumed(NamedTuple):
    """What was known when an incremental copy was made."""

    silence: float
    learnt: float


class Floored(NamedTuple):
    """A posterior mixed with uniform choices, so that no probability is below `floor`."""

    belief: Beta | StudentT
    floor: float

    def chance_of_best(self, among: Mask) -> Floats:
        left = 1 - self.floor * np.count_nonzero(among)
        return self.floor * among + left * self.belief.chance_of_best(among)


class Learner:
    """Arms are places here. The caller sets `turn.context` and `turn.available`."""

    def __init__(self, policy: Policy, problem: Problem, config: Config) -> None:
        self.policy, self.problem, self.assumes = policy, problem, config.default is not None
        self.is_own = is_own(policy)
        self.draws = isinstance(policy, ThompsonPolicy)
        unlearns = bool({"learn", "tally"} & dict(own_code(type(policy))).keys())
        self._incremental = self.assumes and (policy.contextual or unlearns)
        self.floor, silence = config.floor, _fixed(policy, config)
        tallies = Tallies(problem, config.seed, silence, policy.binary, self.floor)
        self._counts = Memory(tallies, problem)
        self.observed, self.tallies = self._new_copy(), self._counts.object
        self._observed, self.turn = self.observed.object, self.tallies.turn
        types = (x._numba_type_ for x in (self._observed, self.tallies))  # type: ignore[union-attr]
        self.kernels = kernels_for(type(policy).__name__, *types, unlearns)
        self.awaited = 0
        self.assumed: Assumed | None = None  # None unless an incremental copy is in use

    @cached_property
    def _provisional(self) -> Memory[Policy]:
        return self._new_copy()

    def compile(self, all_steps: bool = True) -> None:
        """A store needs all that serving may call, so that it holds no lock meanwhile."""
        for step in ("choose", "learn", "revise", "assume")[: 4 if all_steps else 2]:
            getattr(self.kernels, step)
        if self.kernels.ready or not all_steps:
            return
        scratch = Memory(Tallies(Problem(1), 0, 0.0, False), Problem(1)).object
        kernels.begin(scratch, 1, 0, 1.0)
        kernels.abandon(scratch, 0, 1.0)
        kernels.replace(scratch, 1, 0, 0.0, 0.0)
        kernels.silence(scratch)
        kernels.renew_stand_ins(scratch, True)
        kernels.has_stale_stand_ins(scratch)
        if self.draws:
            Beta(np.ones(2), np.ones(2)).chance_of_best(np.ones(2, np.bool_))
        self.kernels.ready = True

    def choose(self, t: int) -> tuple[int, Any]:
        """The arm, and its probability or the posterior that gives it."""
        policy, choose = self._observed, self.kernels.choose
        if self.awaited and self.assumes:
            if self._incremental:
                kernels.renew_stand_ins(self.tallies, False)
            else:
                self._provisional.copy(self.observed)
                self.kernels.assume(self._provisional.object, self.tallies)
            if self.is_own:  # its `choose` may change its state
                choose(policy, self.tallies, t, self.draws, False)
            policy = self._provisional.object
        arm, chance = choose(policy, self.tallies, t, self.draws, True)
        if arm < 0:
            raise InputError(f"{self.policy} chose no available arm, or cannot state its chance")
        self.awaited += 1
        belief = policy.posterior(self.turn) if self.draws else chance  # type: ignore[attr-defined]
        if self.assumed:
            self.assume(t, arm, chance)
        return arm, Floored(belief, self.floor) if self.floor and self.draws else belief

    def follow(self, t: int, arm: int, chance: float) -> None:
        """Change as `choose` did in another process."""
        for copy in [self.observed, *([self._provisional] if self.assumed else [])] * self.is_own:
            self.kernels.choose(copy.object, self.tallies, t, self.draws, False)
        if self.assumed:
            kernels.renew_stand_ins(self.tallies, False)
        kernels.begin(self.tallies, t, arm, chance)
        self.awaited += 1
        if self.assumed:
            self.assume(t, arm, chance)

    def abandon(self, arm: int, chance: float) -> None:
        kernels.abandon(self.tallies, arm, chance)
        self.awaited -= 1

    def learn(self, t: int, arm: int, reward: float, chance: float, defaulted: bool) -> Outcome:
        """Of an awaited decision."""
        kind = DEFAULT if defaulted else OBSERVED
        learnt, of_arm = self.kernels.learn(
            self._observed, self.tallies, t, arm, reward, chance, kind
        )
        if learnt == REFUSED:
            self.policy.check(reward)
        self.awaited -= 1
        if not self.awaited:
            self.assumed = None
        elif self.assumed and reward != self.tallies.stand_ins[arm]:
            change = self.tallies.stand_ins[arm], reward, 0.0, 0.0
            self.kernels.revise(self._provisional.object, self.tallies, t, arm, *change, chance)
        return reward, defaulted, learnt, of_arm

    def count(self, t: int, arm: int, reward: float, chance: float, defaulted: bool) -> Outcome:
        """`learn` for a decision that the policy cannot learn from."""
        kind = DEFAULT if defaulted else OBSERVED
        self.awaited -= 1
        self.assumed = self.assumed if self.awaited else None
        return reward, defaulted, *kernels.settle(self.tallies, t, arm, reward, chance, kind)

    def revise(self, t: int, arm: int, reward: float, chance: float, earlier: Outcome) -> None:
        """A real reward takes the place of a default."""
        default, _, learnt, of_arm = earlier
        ages = read(self.tallies.learnt) - learnt, self.tallies.pulls[arm] - of_arm
        for copy in self.observed, *([self._provisional] if self.assumed else []):
            self.kernels.revise(copy.object, self.tallies, t, arm, default, reward, *ages, chance)

    def relearn(self, t: int, arm: int, reward: float, chance: float) -> None:
        """Teach the policy a reward that the tallies have already."""
        args = t, arm, reward, chance, UNCOUNTED
        if self.kernels.learn(self._observed, self.tallies, *args)[0] == REFUSED:
            self.policy.check(reward, f"the reward of decision {t}")

    def learn_log(self, log: Pulls) -> None:
        """The same for many, among all the arms."""
        self.turn.available[:], self.assumed = True, None
        np.asarray(self.turn.t).fill(read(self.tallies.learnt) + 1)
        with user_code.explaining(type(self.policy).__name__):
            type(self.policy).learn_log(self._observed, self.turn, log)

    def silence(self) -> float:
        return kernels.silence(self.tallies)

    def must_assume_anew(self) -> bool:
        """Whether the incremental copy must be made, or made again, before a choice.

        That takes every awaited decision, so a drift of the means counts only at each doubling.
        """
        if not self._incremental or self.assumed is None:
            return self._incremental
        silence, learnt = self.assumed
        changed = self.silence() != silence or read(self.tallies.learnt) >= 2 * learnt
        return changed and kernels.has_stale_stand_ins(self.tallies)

    def begin_assuming(self) -> None:
        self._provisional.copy(self.observed)
        kernels.renew_stand_ins(self.tallies, True)
        self.assumed = Assumed(self.silence(), read(self.tallies.learnt))

    def assume(self, t: int, arm: int, chance: float) -> None:
        args = t, arm, self.tallies.stand_ins[arm], chance, UNCOUNTED
        self.kernels.learn(self._provisional.object, self.tallies, *args)

    def saved(self) -> Arrays:
        arrays = self._counts.saved("tallies.") | self.observed.saved("policy.")
        if self.assumed:
            arrays |= self._provisional.saved("provisional.") | {"assumed": np.array(self.assumed)}
        return arrays

    def load(self, arrays: Mapping[str, Any]) -> None:
        self._counts.load(arrays, "tallies.")
        self.observed.load(arrays, "policy.")
        self.awaited = int(self.tallies.awaited.sum())
        if "assumed" in arrays:
            self.assumed = Assumed(*map(float, arrays["assumed"]))
            self._provisional.load(arrays, "provisional.")

    def adopt_tallies(self, old: Learner, kept: Integers | None = None) -> None:
        self._counts.adopt(old._counts, kept)
        self.awaited = old.awaited
        if not len(self.tallies.by_period):
            np.asarray(self.tallies.since).fill(0)

    def adopt_policy(self, old: Learner, kept: Integers | None, absent: Floats) -> None:
        """From one with other arms, or with fewer features, of which `absent` stands for none."""
        self.assumed, pairs = old.assumed, [(self.observed, old.observed)]
        pairs += [(self._provisional, old._provisional)] if old.assumed else []
        for copy, known in pairs:
            copy.adopt(known, kept)
            if self.problem.features > old.problem.features:
                copy.object._add_features(old.problem.features, absent)
            if self.problem.arms > old.problem.arms:
                copy.object.welcome(old.problem.arms, self.problem)

    def _new_copy(self) -> Memory[Policy]:
        ready = self.policy.prepared(self.problem)
        return Memory(ready, self.problem, self.policy if self.is_own else None)


def is_own(policy: Policy) -> bool:
    """Whether its methods are a user's, so that its state is not declared."""
    homes = (cls.__module__ for cls in type(policy).__mro__)
    return not any(home.startswith("steersman.bandits.policies.") for home in homes)


def _fixed(policy: Policy, config: Config) -> float:
    """The reward for silence, or NaN if that depends on the rewards so far."""
    if config.default not in ("worst", None):
        return float(config.default)
    worst = config.limits(policy)[0]
    return float(worst) if worst > -math.inf else math.nan
