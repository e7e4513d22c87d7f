"""Bandit studies. The true values are exact, or the means of far more runs."""

from functools import cache, partial

from measure import Row, judged

from steersman import bandits as b

TRUE_RUNS = 400_000
CLOSE = b.Bernoulli([0.4, 0.5, 0.6])


@cache
def truth(policy, environment, horizon):
    return b.simulate(policy, environment, horizon, TRUE_RUNS, seed=10**9)


def of_a_total(measure, policy, environment, horizon, runs, seed):
    true = getattr(truth(policy, environment, horizon), measure)
    found = getattr(b.simulate(policy, environment, horizon, runs, seed=seed), measure)
    return judged(found.low, found.high, true.value, true.se * (TRUE_RUNS / runs) ** 0.5)


def of_a_band(kind, policy, environment, horizon, runs, seed):
    """At the middle pull."""
    found, middle = b.simulate(policy, environment, horizon, runs, seed=seed), horizon // 2
    _, low, high = found._band(kind, lambda curve: curve[middle])
    return judged(low, high, getattr(truth(policy, environment, horizon), kind)[middle])


def of_a_difference(policies, environment, horizon, runs, seed):
    one, other = (truth(policy, environment, horizon).regret[-1] for policy in policies)
    found = b.compare(dict(enumerate(policies)), environment, horizon, runs, seed=seed)
    return judged(*found.extra_regret(0, than=1)[1:3], one - other)


def row(data, trial, *args, **options):
    return Row("`simulate`", data, partial(trial, *args), quick=20, **options)


GREEDY, EXPLORING, RARE = b.Greedy(), b.EpsilonGreedy(), b.Bernoulli([1e-4, 3e-4])
UNEQUAL = b.Bernoulli([0.02, 0.9])
ROWS = [
    row("regret, 500 runs", of_a_total, "final_regret", EXPLORING, CLOSE, 30, 500, widest=1.3),
    row("regret, 10 runs", of_a_total, "final_regret", EXPLORING, CLOSE, 30, 10),
    row("regret, where a few runs stick", of_a_total, "final_regret", GREEDY, UNEQUAL, 30, 200),
    row("rare clicks", of_a_total, "mean_reward", EXPLORING, RARE, 30, 100),
    row("optimal share, 30 runs", of_a_total, "optimal_share", GREEDY, CLOSE, 30, 30),
    row("the band of rare clicks", of_a_band, "reward", EXPLORING, RARE, 30, 1000),
    row("the band of regret", of_a_band, "regret", GREEDY, UNEQUAL, 30, 200),
    row("extra regret, 50 runs", of_a_difference, (GREEDY, EXPLORING), CLOSE, 30, 50),
]
