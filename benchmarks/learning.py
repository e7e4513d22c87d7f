"""Sampling and learning on one core, on a random model of 100 states and 4 actions.

python benchmarks/learning.py
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["STEERSMAN_THREADS"] = "1"

from functools import partial

from mdptoolbox.mdp import QLearning
from timing import shown, take_turns

import steersman as st
from steersman.learning.control import RULES

STEPS, HORIZON, PEER_STEPS = 10_000_000, 100, 50_000


def main():
    mdp, size = st.examples.random(), {"episodes": STEPS // HORIZON, "horizon": HORIZON}
    P = mdp.transition_matrix().toarray().reshape(100, 4, 100).transpose(1, 0, 2)
    R = mdp.dynamics.rewards.reshape(100, 4)
    log = st.rollout(mdp, "uniform", **size)
    jobs = {"rollout": partial(st.rollout, mdp, "uniform", **size)}
    for method in RULES:
        jobs[method] = partial(st.learn, mdp, method, discount=0.9, **size)
    for method in ("first-visit", "td"):
        jobs[method] = partial(st.predict, mdp, "uniform", method, discount=0.9, **size)
    jobs |= {"estimate": partial(st.estimate, log), "markov_test": partial(st.markov_test, log)}
    print("| Job | 10 million steps | Millions a second |")
    for name, job in jobs.items():
        [seconds], _ = take_turns([job], 1.0)
        print(f"| `{name}` | {shown(seconds)} | {STEPS / seconds / 1e6:.3g} |", flush=True)
    [seconds], _ = take_turns([lambda: QLearning(P, R, 0.9, PEER_STEPS).run()], 1.0)
    print(f"| pymdptoolbox's Q-learning | | {PEER_STEPS / seconds / 1e6:.2g} |")


if __name__ == "__main__":
    main()
