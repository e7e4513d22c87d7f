"""What a bandit policy is, and the kinds that most policies are of."""

import math
from dataclasses import field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from steersman.bandits.beliefs import Beta, StudentT
from steersman.bandits.problem import Problem, Turn
from steersman.core import checks, user_code
from steersman.core.arrays import Floats
from steersman.core.compiled import Compiled, fresh
from steersman.core.errors import InputError, quoted
from steersman.core.exploration import best_action, epsilon_greedy, towards, weighted_action
from steersman.core.jit import kernel
lazy from steersman.bandits.player import Player

BATCH = 10_000  # rows between chances for Ctrl-C

type Shapes = frozendict[str, tuple[str, ...]]
ARMS = ("arms",)


def declared(**shapes: tuple[str, ...]) -> Shapes:
    """What a class adds to the state that a live agent stores: each name, with its axes.

    An axis is "arms", "features", "terms" for an intercept and those, or of a fixed length. The
    names are part of the stored format. All else is a parameter, or a cache for `_refresh`.
    """
    return frozendict(shapes)


class Awaited(NamedTuple):
    """For each arm, the decisions that have no reward yet."""

    counts: Floats
    weights: Floats  # the sum of 1/probability
    rewards: Floats  # what each is taken to earn


class Revision(NamedTuple):
    """A reward in place of another, which was learnt earlier."""

    arm: int
    old: float
    new: float
    since: float  # how many rewards were learnt after it
    arm_since: float  # how many of those were for the same arm


class Pulls(NamedTuple):
    """Pulls of the past, a row for each."""

    contexts: Floats
    arms: Floats
    rewards: Floats
    chances: Floats


class Policy(Compiled):
    """A rule for choosing arms. It holds only parameters: each run learns in a copy of its own.

    Subclass `IndexPolicy`, `WeightPolicy` or `ThompsonPolicy`, or define `choose` and `weigh`.
    `setup` is ordinary Python. The other methods run compiled, and `self` then has, for each arm,
    `pulls` and the `sums` and `means` of its rewards; and `total`, the sum of `pulls`.
    """

    reward_range = (-math.inf, math.inf)  #: the rewards that it can learn from
    binary = False  #: whether it can learn only from 0 and 1
    contextual = False  #: whether it reads `turn.context`
    needs_probability = False  #: whether `learn` reads `turn.probability`
    _state = declared(pulls=ARMS, sums=ARMS, means=ARMS, total=())

    def __init_subclass__(cls) -> None:
        user_code.refuse_overriding(
            cls, "steersman.bandits.policies", "IndexPolicy or WeightPolicy"
        )
        super().__init_subclass__()

    def setup(self, problem: Problem) -> None:
        """Add numbers and arrays to `self`, or raise InputError if the problem does not fit."""

    def choose(self, turn: Turn) -> int:
        """One of the arms in `turn.available`."""
        raise NotImplementedError

    def weigh(self, turn: Turn) -> float:
        """Fill `turn.scores` in proportion to the chances in `choose`. Returns their sum."""
        raise NotImplementedError

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        """Take in a reward, which may come after later choices."""
        self.tally(arm, reward)

    def learn_log(self, turn: Turn, log: Pulls) -> None:
        """In Python: `learn` from each row."""
        for at in range(0, len(log.arms), BATCH):
            _learn(self, turn, Pulls(*(column[at : at + BATCH] for column in log)))

    def tally(self, arm: int, reward: float) -> None:
        """Q ← Q + (R − Q)/n, as a ratio, so that arms with the same rewards tie exactly."""
        self.total += 1
        self.pulls[arm] += 1
        self.sums[arm] += reward
        self.means[arm] = self.sums[arm] / self.pulls[arm]

    def unlearn(self, arm: int, reward: float, turn: Turn, since: float) -> None:
        """Take back a stand-in, learnt so many rewards ago. The real reward is learnt next."""
        self.untally(arm, self.unit(reward), self.kept(since))

    def untally(self, arm: int, reward: float, weight: float) -> None:
        """Take a reward, which now has this weight, out of the sums."""
        self.total, self.pulls[arm] = self.total - weight, max(self.pulls[arm] - weight, 0.0)
        self.sums[arm] -= weight * reward

    def unit(self, reward: float) -> float:
        """The reward as it is tallied."""
        return reward

    def kept(self, since: float) -> float:
        """The weight that a reward still has, so many rewards later."""
        return 1.0

    def welcome(self, known: int, problem: Problem) -> None:
        """In Python: arms have been added after the first `known`, whose arrays were kept.

        Its numbers are then arrays of one.
        """

    def _add_features(self, known: int, absent: Floats) -> None:
        """In Python: there are more features, which earlier contexts had as in `absent`."""

    def _refresh(self) -> None:
        """Rebuild the caches from the declared state."""

    def _assume(self, awaited: Awaited, turn: Turn) -> None:
        """Count the awaited decisions, in a copy that is only chosen from.

        They make no reward older, or a long wait would wipe out all that a discount has kept.
        """
        self._tally_awaited(awaited)

    def _tally_awaited(self, awaited: Awaited) -> None:
        for arm in range(len(self.pulls)):
            count = awaited.counts[arm]
            if count:
                self.total += count
                self.pulls[arm] += count
                self.sums[arm] += count * self.unit(awaited.rewards[arm])
                self.means[arm] = self.sums[arm] / self.pulls[arm]

    def _revise(self, change: Revision, turn: Turn) -> None:
        """Leave the state as if the new reward had been learnt at the time of the old."""
        self._retally(change)

    def _retally(self, change: Revision) -> None:
        arm, (low, high) = change.arm, self.reward_range
        gain = self.kept(change.since) * (self.unit(change.new) - self.unit(change.old))
        # Rounding must not take a mean out of the range.
        least, most = self.pulls[arm] * self.unit(low), self.pulls[arm] * self.unit(high)
        self.sums[arm] = min(max(self.sums[arm] + gain, least), most)
        self.means[arm] = self.sums[arm] / self.pulls[arm]

    def accepts(self, reward: float) -> bool:
        """Whether it can learn from this reward."""
        low, high = self.reward_range
        in_range = low <= reward <= high and abs(reward) < 1e100
        return in_range and not (self.binary and reward * (1 - reward) != 0)

    def check(self, reward: float, what: str = "the reward") -> None:
        """Raises InputError unless it `accepts` the reward."""
        if not self.accepts(reward):
            raise InputError(f"{what} is {reward:g}, but {self} needs {self.rewards_needed()}")

    def start(self, arms: int, **options: Any) -> Player:
        """A new learner, to be played by hand. See `Player`."""
        return Player(self, arms, **options)

    def prepared(self, problem: Problem, where: str = "here") -> Self:
        """A copy that is ready for its first turn. Raises InputError if it does not fit."""
        ready = fresh(self)
        ready.pulls, ready.sums, ready.means = np.zeros((3, problem.arms))
        ready.total = 0.0
        try:
            ready._check_rewards(problem)
            ready.setup(problem)
        except InputError as error:
            raise InputError(f"{self} does not fit {where}: {error}") from None
        return ready

    def rewards_needed(self) -> str:
        """What it `accepts`, in words."""
        return "rewards of 0 or 1" if self.binary else f"rewards {_span(self.reward_range)}"

    def _check_rewards(self, problem: Problem) -> None:
        (low, high), paid = self.reward_range, problem.reward_range or self.reward_range
        if paid[0] < low or paid[1] > high:
            raise InputError(f"it needs {self.rewards_needed()}, and these are {_span(paid)}")
        if self.binary and problem.binary is False:
            raise InputError(f"it needs {self.rewards_needed()}, and there are others")

    if TYPE_CHECKING:
        pulls, sums, means = np.zeros(0), np.zeros(0), np.zeros(0)
        total = 0.0


class IndexPolicy(Policy):
    """Pulls the arm with the highest score. Ties are broken at random."""

    def score(self, arm: int, turn: Turn) -> float:
        """The index of one arm."""
        raise NotImplementedError

    def survey(self, turn: Turn) -> None:
        """Any work that the scores of one turn share."""

    def rank(self, turn: Turn) -> int:
        """Fill `turn.scores`, with −inf where not available. Returns a clear winner, or else −1."""
        self.survey(turn)
        leader, top, clear = -1, -math.inf, True
        for arm in range(len(turn.scores)):
            turn.scores[arm] = score = self.score(arm, turn) if turn.available[arm] else -math.inf
            clear &= (score > top) | (score < top)
            leader, top = arm if score > top else leader, max(top, score)
        return leader if clear else -1

    def choose(self, turn: Turn) -> int:
        return self.best_arm(turn)

    def best_arm(self, turn: Turn) -> int:
        """The arm with the highest score, or one of those that tie."""
        leader = self.rank(turn)
        return leader if leader >= 0 else best_action(turn.scores, turn.rng)

    def weigh(self, turn: Turn) -> float:
        self.rank(turn)
        epsilon_greedy(turn.scores, 0.0, 0.0, turn.scores)
        return 1.0


class ThompsonPolicy(IndexPolicy):
    """Each `score` is an independent draw from what is believed of the arm's mean."""

    def posterior(self, turn: Turn) -> Beta | StudentT:
        """In Python, after `rank`: the distributions of the scores, in arrays of their own."""
        raise InputError(f"{self} needs a method `posterior` to state its probabilities")


class WeightPolicy(Policy):
    """Draws an arm in proportion to its weight."""

    def weight(self, arm: int, turn: Turn) -> float:
        """A number of at least 0, in proportion to the arm's chance."""
        raise NotImplementedError

    def weigh(self, turn: Turn) -> float:
        return self.offer(turn)

    def offer(self, turn: Turn) -> float:
        """The `weight` of each available arm, and their sum."""
        total = 0.0
        for arm in range(len(turn.scores)):
            turn.scores[arm] = weight = self.weight(arm, turn) if turn.available[arm] else 0.0
            total += weight if weight >= 0 else math.nan
        return total

    def choose(self, turn: Turn) -> int:
        total = self.weigh(turn)
        arm = weighted_action(turn.scores, total, turn.rng)
        turn.probability = turn.scores[arm] / total
        return arm


class Estimating(Policy):
    """A policy whose `means` begin at `initial` and, given a `step`, favour recent rewards."""

    initial: float = field(default=0.0, kw_only=True)
    step: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.initial = checks.number("initial", self.initial)
        self.step = None if self.step is None else checks.rate("step", self.step)

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self.means[:] = self.initial
        self.step = self.step or 0.0  # so that one compiled form serves both

    def learn(self, arm: int, reward: float, turn: Turn) -> None:
        self.estimate(arm, reward)

    def estimate(self, arm: int, reward: float) -> None:
        """Q ← Q + step · (R − Q), where the step is 1/n unless given."""
        before = self.means[arm]
        self.tally(arm, reward)
        if self.step:
            self.means[arm] = towards(before, reward, self.step)

    def _assume(self, awaited: Awaited, turn: Turn) -> None:
        """With a step, an estimate weighs as much as 1/step rewards."""
        if not self.step:
            self._tally_awaited(awaited)
            return
        for arm in range(len(self.means)):
            count, mean = awaited.counts[arm], self.means[arm]
            share = count / (count + 1 / self.step)
            self.means[arm] = towards(mean, min(awaited.rewards[arm], mean), share)

    def _revise(self, change: Revision, turn: Turn) -> None:
        before = self.means[change.arm]
        self._retally(change)
        if self.step:
            weight = self.step * (1 - self.step) ** change.arm_since
            revised = before + weight * (change.new - change.old)
            self.means[change.arm] = max(revised, self.reward_range[0])


class Bounded(Policy):
    """A policy for rewards in a known range."""

    reward_range: tuple[float, float] = field(default=(0.0, 1.0), kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.reward_range
        if not (isinstance(given, tuple | list) and len(given) == 2):
            raise InputError(f"reward_range must be (low, high), not {quoted(given)}")
        low = checks.number("the low end of reward_range", given[0])
        self.reward_range = low, low + checks.positive("the width of reward_range", given[1] - low)

    def unit(self, reward: float) -> float:
        """The reward on a scale from 0 to 1."""
        low, high = self.reward_range
        return (reward - low) / (high - low)


class Forgetful(Policy):
    """A policy for arms that change: each reward weighs `discount` times as much as the next."""

    discount: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.discount = checks.rate("discount", self.discount)

    def forget(self) -> None:
        """Let all the rewards so far grow older by one."""
        if self.discount < 1:
            self.total *= self.discount
            for arm in range(len(self.pulls)):
                kept = self.discount if self.pulls[arm] > 1e-100 else 1.0  # never underflow
                self.pulls[arm] *= kept
                self.sums[arm] *= kept

    def kept(self, since: float) -> float:
        return float(self.discount**since)

    def changed_by(self, arm: int) -> range:
        """The arms whose counts change with a reward for `arm`."""
        return range(len(self.pulls)) if self.discount < 1 else range(arm, arm + 1)


@kernel
def _learn(policy: Policy, turn: Turn, log: Pulls) -> None:
    for row in range(len(log.arms)):
        turn.see(log.contexts[row])
        turn.probability = log.chances[row]
        policy.learn(int(log.arms[row]), log.rewards[row], turn)


def _span(limits: tuple[float, float]) -> str:
    if limits[1] < math.inf:
        return f"from {limits[0]:g} to {limits[1]:g}"
    return f"of at least {limits[0]:g}" if limits[0] > -math.inf else "below 1e100 in size"
