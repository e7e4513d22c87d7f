"""The intervals of `predict`, and that of a learner's mean loss."""

import math
from functools import cache, partial

import numpy as np
from measure import Row, judged
from prediction_models import (
    Shop,
    cycle,
    named,
    random_walk,
    rare_loss,
    rare_trap,
    true_values,
    two_regimes,
)

import steersman as st

FIRST, EVERY, TD = "first-visit", "every-visit", "td"
REFERENCE = 10**6  # the first seed of the runs that a trial is compared with
cached_values = cache(true_values)


def rows(data, methods, make, discount, state=None, widest=math.inf, **options):
    """A row for each method. With no `state`, each repeat judges one of those that it visited."""

    def predicted(method, seed):
        return st.predict(make(), "uniform", method, discount=discount, seed=seed, **options)

    @cache
    def spread(method):
        """The estimate's standard deviation, over other seeds."""
        return np.std([predicted(method, REFERENCE + i).value(state).value for i in range(100)])

    def trial(method, seed):
        found = predicted(method, seed)
        visited = np.flatnonzero(found.visits)
        s = (
            np.random.default_rng(seed).choice(visited)
            if state is None
            else make().states.index(state)
        )
        se = spread(method) if widest < math.inf else math.nan
        return judged(found.low[s], found.high[s], cached_values(make(), discount)[s], se)

    return [Row(f"predict, {m}", data, partial(trial, m), widest, quick=8) for m in methods]


def in_the_shop(method, seed):
    found = st.predict(Shop(), "uniform", method, discount=0.9, episodes=200, seed=seed)
    return judged(found.low[0], found.high[0], Shop.value(0.9))


def short_runs(runs, seed):
    return st.learn(two_bets(), "sarsa", discount=0.9, episodes=40, runs=runs, seed=seed)


@cache
def two_bets():
    rows = {"s": "s", "a": ["good", "good", "bad", "bad"], "to": "end", "r": [1, 0, 1, 0]}
    return st.MDP.from_table(rows | {"p": [0.7, 0.3, 0.4, 0.6]})


@cache
def expected_loss():
    """The bad bet loses 0.3."""
    return 0.3 * np.mean([run.policy["s"] == "bad" for run in short_runs(300, REFERENCE).runs])


def mean_loss(seed):
    found = short_runs(5, seed).mean_loss
    return judged(found.low, found.high, expected_loss())


ALL, MONTE_CARLO = (FIRST, EVERY, TD), (FIRST, EVERY)
student, grid, taxi = (partial(named, name) for name in ("student", "gridworld", "gym:Taxi-v4"))
ROWS = [
    *rows("well-behaved episodes", MONTE_CARLO, student, 1, "Class 1", 1.3, episodes=2000),
    *rows("well-behaved episodes", [TD], student, 1, "Class 1", episodes=500),
    *rows("a well-behaved task with no end", MONTE_CARLO, grid, 0.8, (2, 2), 1.3, episodes=1000),
    *rows(
        "rarely visited states",
        [EVERY, TD],
        partial(named, "gym:FrozenLake8x8-v1"),
        0.99,
        episodes=50,
    ),
    *rows("−20,000 once in 10,000 (H7)", [FIRST, TD], rare_loss, 1, episodes=10_000),
    *rows("that loss, at every step", [EVERY], partial(rare_loss, 0), 0.9, episodes=50),
    *rows("a rare trap that costs little a step", [FIRST, TD], rare_trap, 1, 0, episodes=1000),
    *rows("a cycle of 120 (H7)", [FIRST], cycle, 0.99, episodes=10),
    *rows("episodes cut at 10 steps", [FIRST, TD], student, 1, episodes=500, horizon=10),
    *rows("a task with no end, cut at 10 steps", [EVERY, TD], grid, 0.9, episodes=500, horizon=10),
    *rows("slow mixing", ALL, two_regimes, 0.99, episodes=20),
    *rows("the 5×5 grid at γ = .999 (H8)", [TD], grid, 0.999, episodes=300),
    *rows("Taxi (H8)", [TD], taxi, 0.99, episodes=30),
    *rows("a chain of 400 (H8)", [TD], partial(random_walk, 400), 1, episodes=3),
    *rows("step 0.1 (H8)", [TD], partial(random_walk, 5), 1, episodes=100, step=0.1, initial=0.5),
    *(
        Row(f"predict, {m}", "no model, heavy tail", partial(in_the_shop, m), quick=8)
        for m in (FIRST, TD)
    ),
    Row("learn, mean loss", "5 runs, of which few fail", mean_loss, quick=8),
]
