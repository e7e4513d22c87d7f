"""The suite that every policy passes. A new one joins it by being exported."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import steersman as st
from steersman import bandits as b
from steersman.bandits.specs import catalogue

MEANS = [0.3, 0.5, 0.55, 0.6]
POLICIES = [cls(8) if cls is b.BayesOptimal else cls() for cls in catalogue(b.Policy).values()] + [
    b.EpsilonGreedy(0.3, initial=2, step=0.1),
    b.Softmax(0.001),
    b.GaussianThompson(1.0),
    b.GaussianThompson(discount=0.9),
    b.BetaThompson(0.5, 0.5, discount=0.9),
    b.UCB(discount=0.9),
]
every_policy = pytest.mark.parametrize("policy", POLICIES, ids=repr)


def is_contextual(policy):
    return hasattr(policy, "fit")


def environment(policy, horizon):
    if is_contextual(policy):
        return b.LinearArms(4, 2)
    return b.Knapsack(MEANS, [1, 2, 1, 3], 2 * horizon, caps=[9, 9, 3, 2], day=10)


class Game:
    """A player with a few rewards behind it."""

    def __init__(self, policy, pulls=7, seed=0):
        rng, budgets = np.random.default_rng(seed), isinstance(policy, b.PrimalDual)
        options = {"costs": [[0.01, 0.02, 0.01, 0.03]], "horizon": 100} if budgets else {}
        self.context = [0.3, -0.2] if is_contextual(policy) else None
        self.player = policy.start(4, features=2 * is_contextual(policy), seed=seed, **options)
        for pull in range(pulls):
            context = rng.normal(size=2) if self.context else None
            self.player.learn(pull % 4, float(rng.random() < 0.5), context, probability=0.25)

    def choices(self, n, among=None):
        """Each from the state as it is now: the turn's number must not move the chances."""
        turn, arms = self.player._turn, []
        for _ in range(n):
            arms.append(self.player.choose(self.context, among))
            turn.t -= 1
        return np.array(arms)


@every_policy
@pytest.mark.parametrize("pulls", [0, 2, 7, 40])
@pytest.mark.parametrize("among", [None, [1, 3], [2]])
def test_it_chooses_as_often_as_it_says(policy, pulls, among):
    game, n = Game(policy, pulls), 600
    chances = game.player.probabilities(game.context, among)
    counts = np.bincount(game.choices(n, among), minlength=4)
    assert chances.sum() == pytest.approx(1)
    assert set(np.flatnonzero(chances)) | set(np.flatnonzero(counts)) <= set(among or range(4))
    low, high = stats.binom.interval(1 - 1e-6, n, chances)
    assert ((low <= counts) & (counts <= high)).all(), (counts / n, chances)


@pytest.mark.parametrize(
    "policy", [p for p in POLICIES if isinstance(p, b.ThompsonPolicy)], ids=repr
)
def test_thompson_probabilities_match_many_draws(policy):
    game, n = Game(policy, pulls=11), 400_000
    chances = game.player.probabilities(game.context)
    arms = game.player.predict(np.tile(game.context or [], (n, 1)))
    assert stats.chisquare(np.bincount(arms, minlength=4), n * chances).pvalue > 1e-4


@every_policy
def test_a_seed_repeats_and_neither_asking_nor_copying_disturbs_it(policy):
    plain, asked = Game(policy, seed=1), Game(policy, seed=1)
    asked.player.probabilities(asked.context, [0, 1])
    asked.player = pickle.loads(pickle.dumps(copy.deepcopy(asked.player)))
    assert_array_equal(plain.choices(30), asked.choices(30))
    first, again, other = (b.play(policy, environment(policy, 50), 50, seed=s) for s in (1, 1, 2))
    assert_array_equal(first.arms, again.arms)
    assert (first.rewards != other.rewards).any()


@every_policy
def test_a_million_pulls_stay_finite_and_within_the_limits(policy):
    run = b.play(policy, environment(policy, 10**6), 10**6)
    assert np.isfinite(run.regret).all()
    assert run.rewards[-100_000:].std() > 0 or (run.arms[-100_000:] < 0).all()
    if not is_contextual(policy):
        assert np.bincount(run.arms[run.arms >= 0], minlength=4) @ [1, 2, 1, 3] <= 2 * 10**6
        assert (run.arms.reshape(-1, 10) == 3).sum(1).max() <= 2


@every_policy
@pytest.mark.parametrize("reward", [np.nan, np.inf])
def test_a_bad_reward_is_refused_and_nothing_is_learnt(policy, reward):
    game = Game(policy)
    contexts = None if game.context is None else [game.context] * 2
    with pytest.raises(st.InputError, match="row 1: the reward is"):
        game.player.fit(contexts, [0, 1], [1, reward], probabilities=[0.5, 0.5])
    assert_array_equal(game.player.pulls, Game(policy).player.pulls)


@pytest.mark.parametrize("policy", [p for p in POLICIES if not is_contextual(p)], ids=repr)
def test_c9_negative_rewards_are_learnt_or_refused_with_the_range(policy):
    if policy.reward_range[0] > -5:
        with pytest.raises(st.InputError, match=rf"{type(policy).__name__}.* it needs rewards"):
            b.simulate(policy, b.Gaussian([-5, -1], noise=0))
    else:
        player, arms = policy.start(2), []
        for _ in range(300):
            arms.append(player.choose())
            player.learn(arms[-1], [-5, -1][arms[-1]])
        assert sum(arms) > 225
