"""`sampling_interval` of estimated models. The truth is a formula, or a solve of the true model."""

import math
from functools import cache, partial

import numpy as np
from measure import Row, judged

import steersman as st
from steersman.models.draft import Draft
from steersman.models.names import Names

GIVEN, CHOSEN = "`sampling_interval`, a given policy", "`sampling_interval`, a chosen policy"


def verdict(solution, truth, se=math.nan):
    interval = solution.sampling_interval
    return judged(interval.low, interval.high, truth, se)


def one_step(actions, rewards):
    """The estimate from one decision an episode. To read a log would take most of a trial."""
    zeros, ones = np.zeros(len(rewards), int), np.ones(len(rewards), int)
    names = Names("state", range(2)), Names("action", range(max(actions) + 1))
    outcomes = zeros, np.asarray(actions), ones, ones.astype(float), np.asarray(rewards, float)
    return st.MDP.from_draft(Draft.of_counts(*names, outcomes))


def resampled(mdp, steps, seed):
    """The estimate from so many steps of each pair."""
    rng, (pairs, successors, p, rewards) = np.random.default_rng(seed), mdp.dynamics.all_outcomes()
    drawn = np.repeat(np.arange(mdp.n_pairs), steps)
    found = np.searchsorted(np.cumsum(p), drawn + rng.random(len(drawn))).clip(max=len(p) - 1)
    seen = np.bincount(found, minlength=len(p)).astype(float)
    outcomes = mdp.pair_states[pairs], mdp.pair_actions[pairs], successors, seen, rewards
    return st.MDP.from_draft(Draft.of_counts(mdp.states, mdp.actions, outcomes), start=mdp.start)


@cache
def frozen_lake():
    return st.MDP.from_gymnasium("FrozenLake8x8-v1")


@cache
def noisy_mdp():
    """40 states, whose 5 actions differ by less than the noise of 10 steps."""
    rng, (state, action, _) = np.random.default_rng(0), np.indices((40, 5, 6)).reshape(3, -1)
    reward = rng.normal(size=len(state)) + np.tile([3, -3], len(state) // 2)
    table = {"s": state, "a": action, "to": rng.integers(40, size=len(state)), "r": reward}
    return st.MDP.from_table(table | {"p": 1 / 6})


@cache
def two_regimes(switch):
    """A chain that pays 1 in state 0 and nothing in state 1."""
    table = {"s": [0, 0, 1, 1], "a": 0, "to": [0, 1, 1, 0], "r": [1, 1, 0, 0]}
    return st.MDP.from_table(table | {"p": [1 - switch, switch] * 2}, start=0)


def regimes(switch, discount, steps, seed):
    gap = 1 / (1 - discount * (1 - 2 * switch))  # between the values of the states
    visits = (1 / (1 - discount) + np.array([gap, -gap])) / 2
    se = discount * gap * math.sqrt(switch * (1 - switch) / steps * (visits**2).sum())
    return verdict(st.solve(resampled(two_regimes(switch), steps, seed), discount), visits[0], se)


def lake(seed):
    """In states that the log lacks, the policy is uniform too."""
    true = frozen_lake()
    model = st.estimate(st.rollout(true, "uniform", 1000, 1000, seed=seed))
    solution = st.evaluate(model, "uniform", 0.99)
    policy = {**st.Policy.of(true, "uniform"), **solution.policy}
    return verdict(solution, st.evaluate(true, policy, 0.99).start_value)


def ruin(episodes, seed):
    rewards = np.where(np.random.default_rng(seed).random(episodes) < 0.002, -1000, 1)
    se = 1001 * math.sqrt(0.002 * 0.998 / episodes)
    return verdict(st.solve(one_step([0] * episodes, rewards), 1), 0.998 - 2, se)


def logged(seed):
    """Most of the error is in how often each action was taken."""
    rng = np.random.default_rng(seed)
    model = one_step(actions := rng.integers(2, size=1000), rng.normal(2 * actions))
    return verdict(st.evaluate(model, st.logged_policy(model), 1), 1.0, math.sqrt(2 / 1000))


def revenue(seed):
    rng, visitors = np.random.default_rng(seed), 5000
    rewards = (rng.random(visitors) < 0.02) * rng.lognormal(3, 1.5, visitors)
    mean = 0.02 * math.exp(3 + 1.5**2 / 2)
    se = math.sqrt((0.02 * math.exp(6 + 2 * 1.5**2) - mean**2) / visitors)
    return verdict(st.solve(one_step([0] * visitors, rewards), 1), mean, se)


def seldom(seed):
    true = noisy_mdp()
    model = resampled(true, np.where(true.pair_actions == 0, 2, 20), seed)
    solution = st.evaluate(model, np.zeros(40, int), 0.9)
    return verdict(solution, st.evaluate(true, solution.policy, 0.9).start_value)


def cut(seed):
    """A walk that costs 1 a step on its way out, and is now and then cut off far from it."""
    rng, place, rows = np.random.default_rng(seed), np.ones(300, int), []
    episode = np.arange(len(place))
    for _ in range(20):
        after = place + np.where(rng.random(len(place)) < 0.35, 1, -1)
        rows.append((episode, place, after))
        episode, place = episode[after > 0], after[after > 0]
    episode, place, after = map(np.concatenate, zip(*rows, strict=True))
    log = {"episode": episode, "state": place, "next_state": after, "reward": -1}
    return verdict(st.solve(st.estimate(log, terminal=0), 1), -1 / 0.3)


def unfinished(seed, episodes=300, steps=4):
    """One state a row. A fifth of the steps end, and the last row says if its own did."""
    lengths = np.random.default_rng(seed).geometric(0.2, episodes)
    episode, step = np.nonzero(np.arange(steps) < lengths[:, None])
    log = {"id": episode, "state": "s", "action": "a", "terminated": step == lengths[episode] - 1}
    return verdict(st.solve(st.estimate(log | {"reward": 1}), 1), 5.0)


@cache
def no_choice():
    """Its 8 actions do the same. Episodes end in success from 16 of the 20 states."""
    state, action, after = np.indices((20, 8, 21)).reshape(3, -1)
    ends = after == 20
    table = {"s": state, "a": action, "to": after, "r": 1.0 * (ends & (state < 16))}
    return st.MDP.from_table(table | {"p": np.where(ends, 0.15, 0.85 / 20)}, terminal=20, start=0)


def near_the_ceiling(seed):
    return verdict(st.solve(resampled(no_choice(), 40, seed), 1), 0.15 + 0.85 * 0.8)


def arms(means, steps, choose, seed):
    actions = np.repeat(np.arange(len(means)), steps)
    model = one_step(actions, np.random.default_rng(seed).normal(np.take(means, actions)))
    solution = choose(model)
    return verdict(solution, solution.policy.probabilities @ means, 1 / math.sqrt(np.max(steps)))


def optimised(model):
    return st.solve(model, 1)


def cautious(model):
    return st.evaluate(model, st.cautious_policy(model, 1), 1)


def many_states(seed):
    solution = st.solve(resampled(true := noisy_mdp(), 10, seed), 0.9)
    return verdict(solution, st.evaluate(true, solution.policy, 0.9).start_value)


EQUAL, UNEQUAL = np.zeros(20), np.linspace(0, 0.5, 20)
ROWS = [
    Row(GIVEN, "10,000 steps of a chain", partial(regimes, 0.2, 0.9, 5000), widest=1.3, quick=20),
    Row(
        GIVEN,
        "slow mixing: 10 switches in 10,000 steps",
        partial(regimes, 0.001, 0.999, 5000),
        quick=20,
    ),
    Row(GIVEN, "1,000 episodes of FrozenLake 8x8", lake, quick=10),
    Row(GIVEN, "a 0.2% risk of ruin, in 500 episodes", partial(ruin, 500), quick=20),
    Row(GIVEN, "a 0.2% risk of ruin, in 15,000 episodes", partial(ruin, 15_000), quick=20),
    Row(GIVEN, "`logged_policy`", logged, widest=1.3, quick=20),
    Row(GIVEN, "2% of 5,000 buy a lognormal(3, 1.5) basket", revenue, quick=20),
    Row(GIVEN, "40 states, in each of which its action was seen twice", seldom, quick=10),
    Row(GIVEN, "episodes cut off in new states", cut, quick=10),
    Row(GIVEN, "last rows with no next state", unfinished, quick=10),
    Row(CHOSEN, "equal actions, and an estimate near its limit", near_the_ceiling, quick=10),
    Row(CHOSEN, "the best of 20 equal actions", partial(arms, EQUAL, 50, optimised), quick=20),
    Row(
        CHOSEN,
        "cautious, among 20 equal actions",
        partial(arms, EQUAL, [50, 50, 50, 10] * 5, cautious),
        quick=20,
    ),
    Row(
        CHOSEN,
        "20 unequal actions",
        partial(arms, UNEQUAL, np.arange(25, 125, 5), optimised),
        quick=20,
    ),
    Row(
        CHOSEN,
        "a clear best action",
        partial(arms, [0, 0, 0.5], 1000, optimised),
        widest=1.3,
        quick=20,
    ),
    Row(CHOSEN, "40 states, with 10 steps for each of 5 actions", many_states, quick=10),
]
