"""Decide under uncertainty, and know how sure the answer is.

>>> import steersman as st
>>> solution = st.solve(st.examples.gridworld(), discount=0.9)
>>> round(solution.value((0, 0)), 6), solution.action((0, 0))
(21.977485, 'E')
"""

from steersman.core.version import __version__ as __version__

# Numba, SciPy and Polars take most of a second to import, so each name waits for its first use.
lazy import steersman.bandits as bandits
lazy import steersman.examples as examples
lazy from steersman.core.errors import InputError, NotConverged, StoreError
lazy from steersman.core.schedules import ExponentialDecay, LinearDecay
lazy from steersman.formats.files import load
lazy from steersman.learning.estimation import cautious_policy, estimate, logged_policy
lazy from steersman.learning.learn import learn
lazy from steersman.learning.lookahead import search
lazy from steersman.learning.markov import markov_test
lazy from steersman.learning.prediction import predict
lazy from steersman.learning.rollouts import returns, rollout
lazy from steersman.models.model import MDP, MRP
lazy from steersman.models.policy import Policy
lazy from steersman.planning.solution import Solution
lazy from steersman.planning.solve import chain, evaluate, reach, solve, solve_average
lazy from steersman.planning.steps import (
    expectation_backup,
    greedy_policy,
    optimality_backup,
    q_from_v,
    v_from_q,
)

__all__ = [
    "MDP",
    "MRP",
    "ExponentialDecay",
    "InputError",
    "LinearDecay",
    "NotConverged",
    "Policy",
    "Solution",
    "StoreError",
    "bandits",
    "cautious_policy",
    "chain",
    "estimate",
    "evaluate",
    "examples",
    "expectation_backup",
    "greedy_policy",
    "learn",
    "load",
    "logged_policy",
    "markov_test",
    "optimality_backup",
    "predict",
    "q_from_v",
    "reach",
    "returns",
    "rollout",
    "search",
    "solve",
    "solve_average",
    "v_from_q",
]
