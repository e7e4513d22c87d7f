"""What another policy would have earned on a log."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steersman.bandits.player import Player
from steersman.bandits.policy import Policy
from steersman.bandits.problem import Turn
from steersman.core.arrays import Floats, Integers, Mask, as_floats, first
from steersman.core.errors import InputError, listed, quoted
from steersman.core.jit import kernel
from steersman.core.rounding import dot

WEAK = 100  # effective rows; with fewer, the log is too weak to trust
UNSEEN = 0.05  # a share of the target that the log surely lacks, beyond which there is no estimate
FOLDS = 5
MAX_CELLS = 200_000_000  # rows × arms, of a target that differs by row


class Range(NamedTuple):
    """A 95% interval. `value` is None where the log cannot give one."""

    value: float | None
    low: float
    high: float

    def __str__(self) -> str:
        value = "none" if self.value is None else f"{self.value:.4g}"
        return f"{value} ({self.low:.4g} to {self.high:.4g})"


class _Target(NamedTuple):
    chances: Floats  # [kinds of row, arms]
    kind: Integers


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """The mean reward a decision of the target. Each estimate is computed when asked for."""

    rows: int
    reward_range: tuple[float, float]
    notes: tuple[str, ...]  #: what was assumed
    _weights: Floats
    _rewards: Floats  # from 0 to 1
    _awaited: float  # the mean weight of the rows whose reward has yet to come
    _predictions: Callable[[], tuple[Floats, Floats]]

    @cached_property
    def effective_size(self) -> float:
        """How many of the target's own decisions the log is worth."""
        return float(self._weights.sum()) ** 2 / (dot(self._weights, self._weights) or 1)

    @property
    def identified(self) -> bool:
        """False if the target often does what the log never could have."""
        return self._unseen(1e-5) <= UNSEEN

    @property
    def trustworthy(self) -> bool:
        return self.identified and self.effective_size >= WEAK

    @cached_property
    def ips(self) -> Range:
        """Inverse propensity scoring: the mean of weight × reward."""
        from steersman.bandits.live.intervals import of_sum

        terms, (low, high) = self._weights * self._rewards, self.reward_range
        mean = float(terms.mean())
        variance = self._variance(terms, mean) + (mean / self.rows) ** 2  # one more could pay 0
        bounds = of_sum(mean, variance, self._largest)
        # The textbook estimate is of the rewards as they are, and not as shifted to begin at 0.
        return self._range(
            low * self._mass + (high - low) * mean, bounds[0], bounds[1] + self._unseen(0.025)
        )

    @cached_property
    def snips(self) -> Range:
        """The same over the mean weight, which is steadier."""
        mean = dot(self._weights, self._rewards) / (self.rows * self._mass or 1)
        errors = self._weights * (self._rewards - mean) / (self._mass or 1)
        return self._share(mean, self._variance(errors, 0.0))

    @cached_property
    def dr(self) -> Range:
        """Doubly robust: a prediction of the reward from other rows, corrected by the weights."""
        logged, targeted = self._predictions()
        terms = targeted + self._weights * (self._rewards - logged)
        return self._share(mean := float(terms.mean()), self._variance(terms, mean))

    @cached_property
    def _mass(self) -> float:
        return float(self._weights.mean())

    @cached_property
    def _largest(self) -> float:
        return max(float(self._weights.max()), 1.0) / self.rows

    @cached_property
    def _weight_variance(self) -> float:
        return self._variance(self._weights, self._mass)

    def _variance(self, terms: Floats, mean: float) -> float:
        return max(dot(terms, terms) - self.rows * mean**2, 0.0) / (
            self.rows * max(self.rows - 1, 1)
        )

    def _unseen(self, tail: float) -> float:
        """Weights average 1 if the log could have done all that the target does."""
        from steersman.bandits.live.intervals import of_sum

        return max(1 - of_sum(self._mass, self._weight_variance, self._largest, tail)[1], 0.0)

    def _share(self, mean: float, variance: float) -> Range:
        from steersman.bandits.live.intervals import of_share

        (least, most), (low, high) = (
            of_share(mean, variance, self._largest / (self._mass or 1e-9)),
            self.reward_range,
        )
        seen = self._mass if self._unseen(0.025) else 1.0
        return self._range(low + (high - low) * mean, seen * least, seen * most + 1 - seen)

    def _range(self, value: float, least: float, most: float) -> Range:
        low, high = self.reward_range
        if not self.identified:
            most = max(most, dot(self._weights, self._rewards) / self.rows + 1 - self._mass)
        ends = (low + (high - low) * min(end, 1.0) for end in (least, most + self._awaited))
        return Range(value if self.identified else None, *ends)

    def __repr__(self) -> str:
        from steersman.views.live import assessment_summary

        return assessment_summary(self)


class Replay(NamedTuple):
    """What a learning policy earned on the rows where it chose as the log did."""

    reward: Range
    accepted: int  #: the length of the run that this stands for
    rows: int
    notes: tuple[str, ...]


def assess(
    log: Any,
    target: Any,
    *,
    arm: str = "arm",
    reward: str = "reward",
    probability: str = "probability",
    context: Sequence[str] = (),
    arms: Any = None,
    reward_range: tuple[float, float] | None = None,
    sheet: str | None = None,
) -> Assessment:
    """What would `target` have earned on this log?

    Args:
        log: An agent or its log, or a frame or file with a row for each decision.
        target: An arm; "uniform"; a mapping of arms to chances; an array [rows, arms] of chances;
            or a trained `Player`, whose arms are in the order of `arms`. For a policy that is to
            learn as it goes, see `replay`.
        arm, reward, probability: The log's names for its columns.
        context: Columns of features, for a player and for the doubly robust estimate.
        arms: All the arms, or their number. By default an agent's, or those that the log shows.
        reward_range: The least and the most that a reward could be. By default likewise.
    """
    data = _Data(
        log,
        arms,
        reward_range,
        arm=arm,
        reward=reward,
        probability=probability,
        context=context,
        sheet=sheet,
    )
    aim = data.target(target)
    weights = (
        aim.chances[0][data.arm] if len(aim.chances) == 1 else aim.chances[aim.kind, data.arm]
    ) / data.log.probability
    awaited = float(weights[data.awaited].sum()) / len(weights)
    return Assessment(
        len(weights),
        data.span,
        data.notes,
        weights,
        data.unit,
        awaited,
        lambda: _cross_fit(data, aim),
    )


def replay(
    log: Any,
    policy: Policy,
    *,
    arms: Any = None,
    reward_range: Any = None,
    seed: int = 0,
    **columns: Any,
) -> Replay:
    """Run a learning policy over a log (Li, Chu, Langford and Wang 2011), named as for `assess`.

    A row counts if the policy chooses its arm, and then with a chance that makes all arms equally
    likely to count. So a log with some very small probabilities gives only a short run.
    """
    from steersman.bandits.live.intervals import of_share

    data = _Data(log, arms, reward_range, **columns)
    contexts, chances = data.log.contexts, data.log.probability
    contexts = np.empty((len(chances), 0)) if contexts is None else contexts
    if not isinstance(policy, Policy):
        raise InputError(f"expected a bandit Policy, not {quoted(policy)}")
    player, (low, high) = (
        policy.start(len(data.arms), features=contexts.shape[1], seed=seed),
        data.span,
    )
    rewards, counted = low + (high - low) * data.unit, ~data.awaited
    for value in np.unique(data.log.reward[counted]).tolist():
        if not policy.accepts(value):
            raise InputError(
                f"the log has the reward {value:g}, but {policy} needs {policy.rewards_needed()}"
            )
    rewards, counted = np.where(counted, data.log.reward, low), np.zeros(len(chances), np.bool_)
    player._run(
        _replay,
        contexts,
        data.offers,
        data.log.offer,
        data.arm,
        rewards,
        chances.min() / chances,
        counted,
    )
    earned, n = data.unit[counted], int(counted.sum())
    least, most = (
        of_share(float(earned.mean()), float(earned.var()) / n, 1 / n) if n else (0.0, 1.0)
    )
    found = Range(
        float(rewards[counted].mean()) if n else None,
        low + (high - low) * least,
        low + (high - low) * most,
    )
    return Replay(found, n, len(chances), data.notes)


@kernel
def _replay(
    policy: Policy,
    turn: Turn,
    contexts: Floats,
    offers: Mask,
    offer: Integers,
    arms: Integers,
    rewards: Floats,
    keep: Floats,
    counted: Mask,
) -> None:
    turn.t = 1
    for row in range(len(arms)):
        turn.see(contexts[row])
        for arm in range(len(turn.available)):
            turn.available[arm] = offers[offer[row], arm]
        if turn.rng.random() < keep[row] and policy.choose(turn) == arms[row]:
            policy.learn(arms[row], rewards[row], turn)
            counted[row], turn.t = True, turn.t + 1


class _Data:
    """A log with its arms and its range of rewards settled."""

    def __init__(self, source: Any, arms: Any, span: Any, **columns: Any) -> None:
        from steersman.bandits.live.logs import read_decisions

        self.log = log = read_decisions(source, **columns)
        offered = list(dict.fromkeys(arm for offer in log.offers for arm in offer))
        self.notes: tuple[str, ...] = ()
        if arms is None and not offered:
            self.notes += (f"took the arms to be the {len(log.arms):,} that the log shows",)
        self.arms = list(
            range(arms)
            if isinstance(arms, int)
            else arms
            if arms is not None
            else offered or log.arms
        )
        self._places = {str(arm): place for place, arm in enumerate(self.arms)}
        self.arm = np.array([self.place(arm) for arm in log.arms])[log.arm]
        self.offers = np.array(
            [np.isin(list(self._places), list(map(str, offer))) for offer in log.offers]
            or [np.ones(len(self.arms), np.bool_)]
        )
        self.awaited = np.isnan(log.reward)
        self.span = low, high = self._span(span)
        if (row := first((log.reward < low) | (log.reward > high))) is not None:
            raise log.table.error(
                row, f"the reward {log.reward[row]:g} is not from {low:g} to {high:g}"
            )
        self.unit = (log.reward - low) / (high - low)
        if self.awaited.any():
            self.unit[self.awaited] = 0.0
            self.notes += (
                f"{self.awaited.sum():,} rewards are awaited: estimates count them as"
                f" {low:g}, and intervals as anything",
            )

    def _span(self, given: Any) -> tuple[float, float]:
        if given is not None:
            ends = as_floats(given, "reward_range")
            if ends.shape != (2,) or not -1e100 < ends[0] < ends[1] < 1e100:
                raise InputError(f"reward_range must be (low, high), not {quoted(given)}")
            return float(ends[0]), float(ends[1])
        if self.log.reward_range:
            return self.log.reward_range
        low, high = (float(end.reduce(self.log.reward)) for end in (np.fmin, np.fmax))
        if not low < high:  # all alike, or all awaited
            low, high = float(np.fmin(low, 0.0)), float(np.fmax(high, 1.0))
        self.notes += (f"took rewards to lie from {low:g} to {high:g}, by what the log shows",)
        return low, high

    def place(self, arm: Any) -> int:
        if str(arm) not in self._places:
            raise InputError(
                f"there is no arm {quoted(arm)} among {listed(self.arms)}; name them all in arms="
            )
        return self._places[str(arm)]

    def target(self, given: Any) -> _Target:
        rows, same = len(self.arm), np.zeros(len(self.arm), np.uint8)
        if isinstance(given, Policy):
            raise InputError(f"{given} has learnt nothing; use `replay`, or give a trained player")
        if isinstance(given, str) and given == "uniform" and given not in self._places:
            return _Target(self.offers / self.offers.sum(1, keepdims=True), self.log.offer)
        if isinstance(given, Player):
            return self._played(given)
        if isinstance(given, Mapping | str | int | np.integer):
            chances = np.zeros((1, len(self.arms)))
            for arm, chance in (given if isinstance(given, Mapping) else {given: 1}).items():
                chances[0, self.place(arm)] = as_floats(chance, "a chance")
        else:
            chances = np.atleast_2d(as_floats(given, "the target"))
        if chances.shape not in ((1, len(self.arms)), (rows, len(self.arms))):
            raise InputError(f"the target needs a chance for each of the {len(self.arms)} arms")
        if not ((chances >= 0).all() and (abs(chances.sum(1) - 1) <= 1e-5).all()):
            raise InputError("the target's chances must be at least 0, and sum to 1")
        return _Target(chances, same if len(chances) == 1 else np.arange(rows))

    def _played(self, player: Player) -> _Target:
        if player.problem.arms != len(self.arms):
            raise InputError(
                f"the player has {player.problem.arms} arms, but the log {len(self.arms)}"
            )
        if not player.problem.features:
            return _Target(
                np.array(
                    [player.probabilities(among=np.flatnonzero(offer)) for offer in self.offers]
                ),
                self.log.offer,
            )
        if self.log.contexts is None or len(self.arm) * len(self.arms) > MAX_CELLS:
            raise InputError(
                f"the player needs a log with contexts, of at most {MAX_CELLS:,} rows × arms"
            )
        among = [np.flatnonzero(offer) for offer in self.offers]
        rows = zip(self.log.contexts, self.log.offer.tolist(), strict=True)
        return _Target(
            np.array([player.probabilities(context, among[offer]) for context, offer in rows]),
            np.arange(len(self.arm)),
        )


def _cross_fit(data: _Data, aim: _Target) -> tuple[Floats, Floats]:
    """Each row's predicted reward for its own arm and under the target, from the other folds.

    The model is a ridge regression for each arm, drawn towards the mean of all.
    """
    rows, contexts = len(data.arm), data.log.contexts
    x = np.ones((rows, 1))
    if contexts is not None:
        x = np.hstack(
            [x, (contexts - contexts.mean(0)) / np.where(contexts.std(0) > 0, contexts.std(0), 1)]
        )
    fold, arms, size = np.arange(rows) % FOLDS, len(data.arms), x.shape[1]
    grams, sums, group = (
        np.zeros((FOLDS, arms, size, size)),
        np.zeros((FOLDS, arms, size)),
        fold * arms + data.arm,
    )
    order = np.argsort(group, kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        at = divmod(group[part[0]], arms)
        grams[at], sums[at] = x[part].T @ x[part], data.unit[part] @ x[part]
    logged, targeted = np.empty((2, rows))
    for held in range(FOLDS):
        gram, total, own = (
            grams.sum(0) - grams[held],
            sums.sum(0) - sums[held],
            slice(held, None, FOLDS),
        )
        usual = total[:, 0].sum() / max(gram[:, 0, 0].sum(), 1)
        weights = np.linalg.solve(
            gram + 10 * np.eye(size), (total - usual * gram[:, 0])[..., None]
        )[..., 0]
        weights[:, 0] += usual
        logged[own] = (x[own] * weights[data.arm[own]]).sum(1)
        targeted[own] = (x[own] * (aim.chances @ weights)[aim.kind[own]]).sum(1)
    return logged, targeted
