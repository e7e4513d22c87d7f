"""Bandit simulation, in millions of pulls a second: against plain compiled loops, then by arms.

python benchmarks/race_bandits.py
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import baseline_bandits as baseline
import numpy as np
from timing import shown, take_turns

from steersman import bandits as b
from steersman.bandits.specs import catalogue

HORIZON = 1000
TEN = np.array([0.1, 0.05, 0.05, 0.05, 0.02, 0.02, 0.02, 0.01, 0.01, 0.01])
HUNDRED = np.concatenate([[0.1], np.repeat(TEN[1:], 11)])
RNG = np.random.default_rng(0)


def race(policy, environment, runs, curve, theirs):
    """`theirs` gives the same curve at the end of a run, which must agree with ours."""
    ours = partial(b.simulate, policy, environment, HORIZON, runs)
    (mine, base), (result, other) = take_turns([ours, theirs], 3.0)
    if abs(getattr(result, curve)[-1] - other) > 6 * getattr(result, f"{curve}_se")[-1]:
        sys.exit(f"{policy}: the results disagree")
    pulls = runs * HORIZON / 1e6
    rates = f"{pulls / mine:.3g} | {pulls / base:.3g} | {base / mine:.1f}x"
    print(f"| `{policy}` | {environment.arms} | {rates} |", flush=True)


def races():
    print("| Policy | Arms | Steersman | Plain loop | Ratio |")
    policies = b.EpsilonGreedy(0.1), b.UCB(), b.GaussianThompson(1.0), b.Softmax(0.2)
    for code, policy in enumerate(policies):
        loop = partial(baseline.gaussian, code, 2000, HORIZON, RNG)
        race(policy, b.Testbed(), 2000, "reward", lambda loop=loop: loop()[-1])
    for thompson, policy in (True, b.BetaThompson()), (False, b.KLUCB()):
        for means, runs in (TEN, 1000), (HUNDRED, 256):
            loop = partial(baseline.bernoulli, thompson, means, runs, HORIZON, RNG)
            race(policy, b.Bernoulli(means), runs, "regret", lambda loop=loop: loop().mean())


def environment(policy, arms):
    if isinstance(policy, b.LinUCB | b.LinThompson):
        return b.LinearArms(arms)
    if isinstance(policy, b.PrimalDual):
        return b.Knapsack(RNG.random(arms), RNG.random(arms), HORIZON / 4)
    return b.Bernoulli(arms=arms)


def first_run(name):
    """With nothing compiled, and Python's start included."""
    world = {"lin": "linear-arms", "pri": "knapsack([1], [1], 9)"}.get(name[:3], "bernoulli([1])")
    flags = "--policy", name, "--environment", world, "--horizon", "9", "--runs", "2"
    with tempfile.TemporaryDirectory() as cache:
        start, env = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
        line = [sys.executable, "-m", "steersman", "compare", *flags]
        subprocess.run(line, env=env, check=True, capture_output=True)
        return shown(time.perf_counter() - start)


def rate(policy, arms, world=None):
    runs = max(8000 // arms, 32)
    job = partial(b.simulate, policy, world or environment(policy, arms), HORIZON, runs)
    return f"{runs * HORIZON / 1e6 / take_turns([job], 0.2)[0][0]:.3g}"


def every_policy():
    print("| Policy | 2 arms | 10 arms | 1,000 arms | First `steersman compare` |")
    for name, cls in catalogue(b.Policy).items():
        small = cls is b.BayesOptimal
        rates = [rate(cls(60), 2), "", ""] if small else [rate(cls(), k) for k in (2, 10, 1000)]
        print(f"| `{cls.__name__}` |", " | ".join(rates), f"| {first_run(name)} |", flush=True)


def every_environment():
    worlds = {
        "Bernoulli": lambda k: b.Bernoulli(arms=k),
        "Testbed": b.Testbed,
        "Drifting": lambda k: b.Drifting(arms=k),
        "Switching": lambda k: b.Switching(RNG.random(k), every=100),
        "Oblivious": lambda k: b.Oblivious(RNG.random((HORIZON, k))),
        "Adaptive": b.Adaptive,
        "LinearArms": b.LinearArms,
        "Labelled": lambda k: b.Labelled(RNG.random((HORIZON, 5)), np.arange(HORIZON) % k),
        "Knapsack": lambda k: b.Knapsack(RNG.random(k), RNG.random(k), HORIZON / 4),
    }
    print("| Environment | 2 arms | 10 arms | 1,000 arms |")
    for name, world in worlds.items():
        rates = [rate(b.EpsilonGreedy(), k, world(k)) for k in (2, 10, 1000)]
        print(f"| `{name}` |", " | ".join(rates), "|", flush=True)


if __name__ == "__main__":
    races()
    every_policy()
    every_environment()
