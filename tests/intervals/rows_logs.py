"""`assess` and `replay`. The coverage is the least of those of IPS, SNIPS and doubly robust."""

import datetime as dt
from functools import cache, partial

import numpy as np
import polars as pl
from laws import GAUSSIAN, REVENUE, TIERS, clicks, constant, pareto
from measure import Row, Trial, judged

from steersman import bandits as b


def fixed_log(rng, laws, chances, rows):
    arm = rng.choice(len(laws), rows, p=chances)
    reward = np.choose(arm, [law.draw(rng, rows) for law in laws])
    return {"arm": arm, "reward": reward, "probability": np.array(chances)[arm]}


def thompson_log(rng, laws, rows, batch=100):
    belief, parts = b.Beta(*np.ones((2, len(laws)))), []
    for _ in range(rows // batch):
        parts.append(fixed_log(rng, laws, belief.chance_of_best(np.ones(len(laws), bool)), batch))
        np.add.at(belief.alpha, parts[-1]["arm"], parts[-1]["reward"])
        np.add.at(belief.beta, parts[-1]["arm"], 1 - parts[-1]["reward"])
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def late_log(rng, laws, days, delay, rows=6000):
    """Clicks replace their defaults after an exponential time. It ends now."""
    log, age = fixed_log(rng, laws, [0.5, 0.5], rows), np.linspace(days, 0, rows)
    log["reward"] *= rng.exponential(delay, rows) < age
    now = np.datetime64(dt.datetime.now(dt.UTC).replace(tzinfo=None), "us")
    times = pl.Series(now - (age * 86_400e6).astype("m8[us]"))
    return log | {"time": times, "defaulted": log["reward"] == 0}


def of_estimates(found, truth, se=np.nan, may_doubt=False):
    """The width is that of SNIPS."""
    covered = tuple(x.low <= truth <= x.high for x in found.estimates.values())
    trial = judged(*found.snips[1:], truth, se, found.trustworthy or not may_doubt)
    return trial._replace(covered=covered)


def of_an_arm(laws, rows, seed, may_doubt=False):
    log = fixed_log(np.random.default_rng(seed), laws, [0.5, 0.5], rows)
    se = laws[0].deviation / np.sqrt(rows / 2)
    return of_estimates(b.assess(log, 0), laws[0].mean, se, may_doubt)


def of_uniform(draw, laws, seed, may_doubt=False, **options):
    found = b.assess(draw(np.random.default_rng(seed), laws, **options), "uniform", arms=len(laws))
    return of_estimates(found, np.mean([law.mean for law in laws]), may_doubt=may_doubt)


def of_a_fitted_player(rates, rows, seed):
    laws, chances = [clicks(rate) for rate in rates], np.full(len(rates), 1 / len(rates))
    log = fixed_log(np.random.default_rng(seed), laws, chances, rows)
    player = b.Greedy().start(len(rates)).fit(None, log["arm"], log["reward"])
    return of_estimates(b.assess(log, player), player.probabilities() @ rates)


def of_a_difference(laws, rows, seed):
    """Of two targets that agree in 90% of their choices."""
    log = fixed_log(np.random.default_rng(seed), laws, [0.5, 0.5], rows)
    found = b.assess(log, {0: 0.8, 1: 0.2}).against({0: 0.9, 1: 0.1})
    se = 0.1 * np.hypot(laws[0].deviation, laws[1].deviation) / np.sqrt(rows / 2)
    return judged(found.low, found.high, 0.1 * (laws[1].mean - laws[0].mean), se)


@cache
def mean_over_runs(policy, rates, horizon):
    """For each length of a run."""
    return b.simulate(policy, b.Bernoulli(rates), horizon, runs=4000).reward.cumsum() / np.arange(
        1, horizon + 1
    )


def replayed(policy, rates, seed, rows=3000):
    laws, chances = [clicks(rate) for rate in rates], np.full(len(rates), 1 / len(rates))
    found = b.replay(fixed_log(np.random.default_rng(seed), laws, chances, rows), policy, seed=seed)
    truth = mean_over_runs(policy, rates, rows // 2)[found.accepted]
    return Trial(found.reward.low <= truth <= found.reward.high)


def row(data, trial, *args, widest=np.inf, interval="`assess`", quick=20, **options):
    return Row(interval, data, partial(trial, *args, **options), widest, quick)


RARE, SPREAD = [clicks(k / 500) for k in (1, 2, 3, 4)], [clicks(p) for p in (0.3, 0.5, 0.6, 0.7)]
LATE = [clicks(0.07)] * 2
ROWS = [
    row("ample clicks", of_an_arm, [clicks(0.1)] * 2, 10_000, widest=1.3),
    row("ample normal rewards", of_an_arm, [GAUSSIAN] * 2, 4000, widest=1.3),
    row(
        "H5: rare clicks, a fair split", of_an_arm, [clicks(0.005)] * 2, 40_000, widest=1.3, quick=5
    ),
    row(
        "rare clicks, skewed", of_uniform, fixed_log, RARE, chances=[0.4, 0.3, 0.2, 0.1], rows=1000
    ),
    row(
        "an arm that is seldom logged",
        of_uniform,
        fixed_log,
        [clicks(p) for p in (0.1, 0.2, 0.5, 0.9)],
        chances=[0.9, 0.09, 0.008, 0.002],
        rows=1000,
    ),
    row("Thompson's log", of_uniform, thompson_log, SPREAD, rows=2000),
    row("H3: lognormal(3, 1.5) baskets", of_an_arm, [REVENUE[1.5]] * 2, 3000),
    row(
        "lognormal(3, 1) baskets, 20,000 an arm",
        of_an_arm,
        [REVENUE[1]] * 2,
        40_000,
        may_doubt=True,
        quick=5,
    ),
    row("a rare dear tier", of_an_arm, [TIERS] * 2, 3000),
    row("rare large losses", of_an_arm, [constant(-500, 0.01, 1)] * 2, 4000),
    row("H3: Pareto(1.3)", of_an_arm, [pareto(1.3)] * 2, 3000, may_doubt=True),
    row("Pareto(1.3) for 10%", of_an_arm, [pareto(1.3, 0.1)] * 2, 3000, may_doubt=True),
    row("Pareto(1.8)", of_an_arm, [pareto(1.8)] * 2, 3000, may_doubt=True),
    row("Pareto(1.1) for 4%", of_an_arm, [pareto(1.1, 0.04)] * 2, 3000, may_doubt=True),
    row("clicks a day late, 14 days", of_uniform, late_log, LATE, days=14, delay=1),
    row(
        "H3: clicks a week late, 7 days",
        of_uniform,
        late_log,
        LATE,
        days=7,
        delay=7,
        may_doubt=True,
    ),
    row(
        "H4: a player fitted on the log, equal arms", of_a_fitted_player, [0.1] * 20, 4000, quick=10
    ),
    row(
        "a player fitted on the log, close arms",
        of_a_fitted_player,
        [0.1, 0.12, 0.13],
        3000,
        quick=10,
    ),
    row(
        "ample clicks",
        of_a_difference,
        [clicks(0.1), clicks(0.2)],
        4000,
        interval="`against`",
        widest=1.3,
    ),
    row("revenue", of_a_difference, [REVENUE[1], REVENUE[1.5]], 10_000, interval="`against`"),
    row("H6: greedy", replayed, b.Greedy(), (0.2, 0.5, 0.6), interval="`replay`", quick=8),
    row("H6: ε-greedy", replayed, b.EpsilonGreedy(), (0.2, 0.5, 0.6), interval="`replay`", quick=8),
    row(
        "rare clicks, ε-greedy",
        replayed,
        b.EpsilonGreedy(),
        (0.002, 0.005, 0.01),
        interval="`replay`",
        quick=8,
    ),
]
