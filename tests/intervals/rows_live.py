"""`status` and `verdict`. A run is covered only if every look at it is, for every arm."""

import collections
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from laws import CLICKS, GAUSSIAN, H1, REVENUE, TIERS, clicks, constant
from measure import Row, Trial, judged

from steersman import bandits as b

DAY = 86_400


def served(agent, laws, rng, looks, between):
    """Yields the number of each look, after so many visitors. `laws` may depend on that number."""
    for look in range(looks):
        paid = [iter(law.draw(rng, between).tolist()) for law in laws(look)]
        for _ in range(between):
            decision = agent.choose()
            agent.reward(decision.id, next(paid[decision.arm]))
        yield look


def served_late(agent, laws, rng, delay, days=10, daily=150, zeros_at_once=False):
    """Rewards take an exponential time. Those of 0 are sent at once, or never."""
    clock, due = SimpleNamespace(now=1.8e9), collections.defaultdict(list)
    with patch("steersman.bandits.live.agent.time", SimpleNamespace(time=lambda: clock.now)):
        for day in range(days):
            paid = np.column_stack([law.draw(rng, daily) for law in laws]).tolist()
            lags = (rng.exponential(delay * daily, daily)).astype(int).tolist()
            for visit in range(day * daily, (day + 1) * daily):
                clock.now += DAY / daily
                decision = agent.choose()
                if reward := paid[visit % daily][decision.arm]:
                    due[visit + lags[visit % daily]].append((decision.id, reward))
                elif zeros_at_once:
                    agent.reward(decision.id, 0.0)
                for sent in due.pop(visit, ()):
                    agent.reward(*sent)
            yield day


def of_status(agent, laws, looks):
    """The width is that of the most pulled arm, at the last look."""
    means, covered = np.array([law.mean for law in laws]), True
    for _ in looks:
        low, high = (status := agent._status()).interval
        covered &= bool(((low <= means) & (means <= high)).all())
    arm = status.pulls.argmax()
    se = laws[arm].deviation / np.sqrt(status.pulls[arm])
    return judged(low[arm], high[arm], means[arm], se)._replace(covered=covered)


def of_lifts(agent, laws, looks):
    covered = True
    for _ in looks:
        lifts = agent.verdict().lifts
        covered &= all(x.low <= laws[arm].mean - laws[0].mean <= x.high for arm, x in lifts.items())
    pulls = agent.status()["pulls"].to_numpy().clip(min=1)
    se = np.sqrt(sum(laws[arm].deviation ** 2 / pulls[arm] for arm in (0, 1)))
    return judged(*lifts[1][1:], 0, se)._replace(covered=covered)


def steady(measure, policy, laws, seed, looks=10, between=300, **settings):
    agent, rng = b.Agent(policy, len(laws), seed=seed, **settings), np.random.default_rng(seed)
    return measure(agent, laws, served(agent, lambda _: laws, rng, looks, between))


def late(measure, laws, seed, delay, wait, **options):
    agent = b.Agent(b.BetaThompson(), len(laws), seed=seed, wait=wait * DAY, floor=0.1)
    return measure(
        agent, laws, served_late(agent, laws, np.random.default_rng(seed), delay, **options)
    )


def discounted(policy, law_of, seed, looks=6, between=250):
    """The arms' means swap at each look. Only the last look is judged."""
    agent, rng = b.Agent(policy, 2, seed=seed), np.random.default_rng(seed)
    pairs = [[law_of(0.2), law_of(0.5)][:: (-1) ** look] for look in range(looks)]
    for _ in served(agent, pairs.__getitem__, rng, looks, between):
        pass
    arms = np.array([agent._ledger.get(id + 1).arm for id in range(looks * between)])
    means = np.repeat([[law.mean for law in pair] for pair in pairs], between, 0)
    weights = policy.discount ** np.arange(len(arms))[::-1, None] * (arms[:, None] == [0, 1])
    truth, status = (weights * means).sum(0) / weights.sum(0), agent.status()
    return Trial(
        bool(((status["low"].to_numpy() <= truth) & (truth <= status["high"].to_numpy())).all())
    )


def drifting(seed):
    """Equal arms, whose rate falls from 30% to 5% as the policy shifts its traffic."""
    agent, rng = b.Agent(b.BetaThompson(), 2, seed=seed, floor=0.1), np.random.default_rng(seed)
    rates = np.linspace(0.3, 0.05, 12)
    looks = served(agent, lambda look: [clicks(rates[look])] * 2, rng, len(rates), 300)
    return Trial(all(agent.verdict().winner is None for _ in looks))


def no_false_winner(seed):
    agent, rng = b.Agent(b.BetaThompson(), 2, seed=seed, floor=0.1), np.random.default_rng(seed)
    looks = served(agent, lambda _: [clicks(0.04)] * 2, rng, 600, 10)
    return Trial(all(agent.verdict().winner is None for _ in looks))


def names_the_winner(seed):
    """Within 60,000 visitors, for 4% against 5%."""
    agent, rng = b.Agent(b.BetaThompson(), 2, seed=seed, floor=0.1), np.random.default_rng(seed)
    for _ in served(agent, lambda _: [clicks(0.04), clicks(0.05)], rng, 60, 1000):
        if (winner := agent.verdict().winner) is not None:
            return Trial(winner == 1)
    return Trial(False)


def finished(laws, size, seed, relative=False, once=False):
    rng = np.random.default_rng(seed)
    rewards = np.concatenate([law.draw(rng, size) for law in laws])
    found = b.verdict({"arm": np.repeat([0, 1], size), "reward": rewards}, once=once)
    if relative:
        return judged(*found.relative_lifts[1][1:], laws[1].mean / laws[0].mean - 1)
    se = np.hypot(laws[0].deviation, laws[1].deviation) / np.sqrt(size)
    return judged(*found.lifts[1][1:], laws[1].mean - laws[0].mean, se)


def status(data, *args, widest=np.inf, **options):
    return Row("`status`", data, partial(steady, of_status, *args, **options), widest, quick=6)


def lifts(data, *args, widest=np.inf, **options):
    return Row("`verdict`", data, partial(steady, of_lifts, *args, **options), widest, quick=6)


EVEN, THOMPSON = b.EpsilonGreedy(1), b.BetaThompson()
SLOW = [clicks(0.1), clicks(0.15)]
ROWS = [
    status("ample clicks", EVEN, [clicks(0.3)], between=500, widest=2),
    status("ample normal rewards", EVEN, [GAUSSIAN], between=500, widest=2),
    status("rare clicks, Thompson", THOMPSON, [clicks(0.002), clicks(0.01)]),
    status("H1: rare prizes, ε-greedy", b.EpsilonGreedy(), H1),
    status("H1: rare prizes, UCB", b.UCB(), H1),
    status("H1: rare prizes, Gaussian Thompson", b.GaussianThompson(), H1),
    status("H2: equal arms, Thompson, 60 looks", THOMPSON, [CLICKS] * 2, looks=60, between=100),
    status("revenue, 20 looks", EVEN, [REVENUE[1.5]], looks=20, between=250),
    status("a rare dear tier", EVEN, [TIERS] * 2),
    status("rare large losses", EVEN, [constant(-500, 0.01, 1)], between=400),
    Row(
        "`status`",
        "clicks within the wait",
        partial(late, of_status, SLOW, delay=0.3, wait=3),
        quick=4,
    ),
    Row(
        "`status`",
        "clicks after the wait",
        partial(late, of_status, SLOW, delay=2, wait=0.01),
        quick=4,
    ),
    Row(
        "`status`",
        "zeros at once, clicks late",
        partial(late, of_status, SLOW, delay=2, wait=99, zeros_at_once=True),
        quick=4,
    ),
    Row(
        "`status`, discounted",
        "clicks that switch",
        partial(discounted, b.BetaThompson(discount=0.995), clicks),
        quick=10,
    ),
    Row(
        "`status`, discounted",
        "amounts that switch",
        partial(discounted, b.UCB(discount=0.998), partial(constant, 20)),
        quick=10,
    ),
    lifts("ample clicks", EVEN, [clicks(0.3), clicks(0.33)], between=500, widest=2),
    lifts("rare clicks, five arms, Thompson", THOMPSON, [clicks(p / 200) for p in (1, 1, 2, 3, 4)]),
    lifts("clicks, UCB with no floor", b.UCB(0.3), [clicks(0.2), clicks(0.25)]),
    lifts(
        "revenue, Gaussian Thompson",
        b.GaussianThompson(),
        [REVENUE[1], REVENUE[1.5]],
        between=500,
        floor=0.2,
    ),
    Row(
        "`verdict`",
        "clicks after the wait",
        partial(late, of_lifts, SLOW, delay=2, wait=0.01),
        quick=4,
    ),
    Row("`verdict`, no winner", "equal arms, 600 looks", no_false_winner, quick=1, least=0.95),
    Row(
        "`verdict`, the right winner",
        "4% against 5%, within 60,000",
        names_the_winner,
        quick=5,
        least=0.75,
    ),
    Row("`verdict`, no winner", "equal arms whose rate falls", drifting, quick=6),
    Row(
        "`verdict` of a table",
        "revenue, relative lift",
        partial(finished, [REVENUE[1], REVENUE[1.5]], 20_000, relative=True, once=True),
        quick=10,
    ),
    Row(
        "`verdict` of a table",
        "ample clicks, `once`",
        partial(finished, [CLICKS, clicks(0.05)], 10_000, once=True),
        1.3,
        10,
    ),
]
