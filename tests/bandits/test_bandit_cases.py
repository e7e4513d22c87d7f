"""Figures that are known from elsewhere."""

import functools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import steersman as st
from steersman import bandits as b

FIVE = b.Bernoulli([0.1, 0.3, 0.5, 0.7, 0.9])
TEN = b.Bernoulli([0.1, 0.05, 0.05, 0.05, 0.02, 0.02, 0.02, 0.01, 0.01, 0.01])


@pytest.mark.parametrize(
    ("policy", "shift", "reward", "optimal"),
    [
        (b.Greedy(), 0, 1.0299, 35.43),
        (b.EpsilonGreedy(0.01), 0, 1.3143, 59.12),
        (b.EpsilonGreedy(0.1), 0, 1.3663, 79.66),
        (b.Greedy(initial=5, step=0.1), 0, 1.5029, 85.53),
        (b.UCB(c=2), 0, 1.4900, 85.47),
        (b.Gradient(0.1), 4, 5.5057, 85.16),
        (b.Gradient(0.1, baseline=False), 4, 5.2050, 48.73),
    ],
    ids=repr,
)
def test_the_ten_armed_testbed(policy, shift, reward, optimal):
    result = b.simulate(policy, b.Testbed(shift=shift), horizon=1000, runs=20_000)
    four_errors = 4 * math.sqrt(1 / 20_000 + 1 / 100_000)
    assert result.reward[900:].mean() == pytest.approx(reward, abs=0.6 * four_errors)
    assert 100 * result.optimal[900:].mean() == pytest.approx(optimal, abs=49 * four_errors)


@pytest.mark.parametrize(("policy", "mean"), [(b.EpsilonGreedy(0.9), 0.540), (b.Softmax(1), 0.579)])
def test_c1_the_chapters_program(policy, mean):
    estimate = b.simulate(policy, FIVE, runs=2000).mean_reward
    assert estimate.value == pytest.approx(mean, abs=0.001 + 4 * estimate.se)


def test_c1_the_proportional_rule_stays_on_the_first_arm_that_pays():
    runs = [b.play(b.Proportional(), FIVE, seed=seed) for seed in range(100)]
    assert all(len(set(run.arms[run.rewards.argmax() :])) == 1 for run in runs)
    assert {run.arms[-1] for run in runs} == set(range(5))


@pytest.mark.parametrize(("policy", "regret"), [(b.BetaThompson(), 81.0), (b.KLUCB(), 112.1)])
def test_c2_regret_on_rare_rewards(policy, regret):
    result = b.simulate(policy, TEN, horizon=10_000, runs=600)
    assert result.regret[-1] == pytest.approx(regret, abs=4 * 16 / math.sqrt(600))


def test_c3_gittins_indices():
    indices = [b.gittins_index(*prior, discount=0.9) for prior in [(1, 1), (2, 1), (1, 2)]]
    assert_allclose(indices, [0.7029, 0.8001, 0.5001], atol=5e-5)


def test_a_gittins_index_is_the_value_of_the_right_to_restart():
    """Katehakis and Veinott's theorem, on an MDP solved with proven bounds."""

    def outcomes(belief, action):
        wins, losses = belief if action == "go on" else (3, 2)
        p, deep = wins / (wins + losses), wins + losses > 90
        yield p, (wins + (not deep), losses), 1
        yield 1 - p, (wins, losses + (not deep)), 0

    solution = st.solve(st.MDP.from_function((3, 2), ["go on", "restart"], outcomes), 0.8, tol=1e-9)
    assert b.gittins_index(3, 2, 0.8, tol=1e-9) == pytest.approx(
        0.2 * solution.start_value, abs=1e-8
    )


@pytest.mark.parametrize(("horizon", "wins"), [(10, 6.021786), (60, 38.562343)])
def test_c4_the_best_play_of_two_arms(horizon, wins):
    assert b.BayesOptimal(horizon).expected_wins(arms=2) == pytest.approx(wins, abs=5e-7)
    played = b.simulate(b.BayesOptimal(), b.Bernoulli(arms=2), horizon, runs=40_000).mean_reward
    assert played.value == pytest.approx(wins / horizon, abs=4 * played.se)


@pytest.mark.parametrize(("arms", "horizon"), [(1, 5), (3, 1), (3, 6), (4, 4)])
def test_the_best_play_against_exact_recursion(arms, horizon):
    @functools.cache
    def value(beliefs, left):
        def q(arm):
            (wins, losses), others = beliefs[arm], beliefs[:arm] + beliefs[arm + 1 :]
            p = Fraction(wins, wins + losses)
            won, lost = (*others, (wins + 1, losses)), (*others, (wins, losses + 1))
            return p * (1 + value(won, left - 1)) + (1 - p) * value(lost, left - 1)

        return max(map(q, range(arms))) if left else 0

    exact = float(value(((2, 3),) * arms, horizon))
    assert b.BayesOptimal(horizon, 2, 3).expected_wins(arms) == pytest.approx(exact, rel=1e-13)


def test_c5_exp3_tends_to_its_mixture_without_overflow():
    run = b.play(b.Exp3(mix=0.5), b.Bernoulli([1, 0]), 10**6)
    assert run.rewards[1000:].mean() == pytest.approx(0.75, abs=4 * math.sqrt(0.75 * 0.25 / 10**6))
    player = b.Exp3(mix=0.5).start(2)
    player.fit(None, run.arms, run.rewards, probabilities=0.75 - 0.5 * run.arms)
    assert_allclose(player.probabilities(), [0.75, 0.25])


def test_c6_softmax_of_large_estimates():
    player = b.Softmax(1).start(2).fit(None, [0, 1], [1000, 1001])
    assert_allclose(player.probabilities(), [0.268941, 0.731059], atol=5e-7)


def test_c7_a_budget_is_paced_and_never_overspent():
    costs = [Fraction(1), Fraction(1, 5), Fraction(1, 20)]
    shop = b.Knapsack([0.9, 0.5, 0.2], list(map(float, costs)), 3000)
    assert shop.bound(10_000) == pytest.approx(5500)
    study = b.compare({"paced": b.PrimalDual(), "blind": b.UCB()}, shop, 10_000, runs=50)
    assert study["paced"].total_reward.min() > 0.9 * 5500 > study["blind"].total_reward.max()
    for policy in (b.PrimalDual(), b.UCB()):
        arms = b.play(policy, shop, 10_000).arms
        assert 2900 < sum(costs[arm] for arm in arms if arm >= 0) <= 3000


def test_c8_daily_caps():
    caps = [20, 30, 100]
    shop = b.Knapsack([0.9, 0.5, 0.2], caps=caps, day=100)
    assert shop.bound(100 * 50) == pytest.approx(43 * 50)
    assert shop.bound(130) == pytest.approx(43 + 23)
    days = b.play(b.UCB(), shop, 100 * 50).arms.reshape(50, 100)
    assert all((np.bincount(day, minlength=3) <= caps).all() for day in days)
    assert b.simulate(b.UCB(), shop, 5000, runs=20).regret[-1] == pytest.approx(0, abs=1e-6)


def test_several_resources_and_a_budget_met_to_the_last_tenth():
    shop = b.Knapsack([0.8, 0.8, 0.1], [[0.1, 0, 0], [0, 0.1, 0]], [30, 10])
    assert shop.bound(1000) == pytest.approx(0.8 * 400 + 0.1 * 600)
    assert b.simulate(b.UCB(), shop, runs=5).pulls.tolist() == pytest.approx([300, 100, 600])
    assert b.simulate(b.PrimalDual(), shop, runs=50).total_reward.mean() > 0.9 * shop.bound(1000)


def test_thompson_probabilities_in_closed_form():
    player = b.BetaThompson().start(2).fit(None, [0, 0, 1], [1, 1, 0])
    assert_allclose(player.probabilities(), [0.9, 0.1], atol=1e-7)
    player = b.GaussianThompson(1.0).start(2).fit(None, [0] * 9999, [0.5] * 9999)
    first = stats.norm.cdf(0.49995 / math.sqrt(1 + 1e-4))
    assert_allclose(player.probabilities(), [first, 1 - first], atol=1e-7)


counts = some.tuples(some.integers(0, 300), some.integers(0, 300))


def after(policy, arms):
    log = [(a, r) for a, (wins, losses) in enumerate(arms) for r in [1] * wins + [0] * losses]
    return policy.start(len(arms)).fit(None, *np.array(log).reshape(-1, 2).T)


@settings(max_examples=15)
@given(some.lists(counts, min_size=2, max_size=4))
def test_thompson_probabilities_against_scipys_quadrature(arms):
    wins, losses = np.array(arms).T + 1

    def density(x):
        others = special.betainc(wins[1:], losses[1:], x).prod()
        return stats.beta.pdf(x, wins[0], losses[0]) * others

    exact = integrate.quad(density, 0, 1, points=wins / (wins + losses), limit=200)[0]
    assert after(b.BetaThompson(), arms).probabilities()[0] == pytest.approx(exact, abs=1e-6)


@given(some.lists(counts.filter(sum), min_size=2, max_size=6))
def test_klucb_against_solving_for_every_index(arms):
    level = math.log(np.sum(arms) + 1)

    def index(wins, losses):
        p, n = wins / (wins + losses), wins + losses

        def excess(q):
            return n * (special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)) - level

        return 1 if excess(1 - 1e-15) < 0 else optimize.brentq(excess, p, 1 - 1e-15, xtol=1e-15)

    indices = np.array([index(*arm) for arm in arms])
    best = indices >= indices.max() - 1e-12
    assert_allclose(after(b.KLUCB(), arms).probabilities(), best / best.sum())


def test_ties_and_masks_in_the_stated_probabilities():
    player = b.EpsilonGreedy(0.1).start(3).fit(None, [0, 1, 2], [0.2, 0.3, 0.6])
    assert_allclose(player.probabilities(among=[0, 1]), [0.05, 0.95, 0])
    thirds = b.Greedy().start(3).fit(None, [0] * 3 + [1] * 3, [1, 0, 0, 0, 0, 1])
    assert thirds.probabilities().tolist() == [0.5, 0.5, 0]


@pytest.mark.parametrize("policy", [b.Exp3(), b.TsallisINF()], ids=repr)
def test_late_rewards_are_weighted_as_drawn_in_either_order(policy):
    one, other = policy.start(2, horizon=100), policy.start(2, horizon=100)
    one.fit(None, [0, 1], [0.8, 0.2], probabilities=[0.5, 0.5])
    other.fit(None, [1, 0], [0.2, 0.8], probabilities=[0.5, 0.5])
    assert one.probabilities().tolist() == other.probabilities().tolist()
    assert one.probabilities()[0] > 0.5
    with pytest.raises(st.InputError, match="needs the probability"):
        one.learn(0, 1)
