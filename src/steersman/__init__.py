"""Decide under uncertainty, and know how sure the answer is.

>>> import steersman as st
>>> solution = st.solve(st.examples.gridworld(), discount=0.9)
>>> round(solution.value((0, 0)), 6), solution.action((0, 0))
(21.977485, 'E')
"""

from importlib import import_module
from typing import TYPE_CHECKING

from steersman.core.version import __version__ as __version__

if TYPE_CHECKING:
    from steersman import bandits, examples
    from steersman.core.errors import InputError, NotConverged, StoreError
    from steersman.core.schedules import ExponentialDecay, LinearDecay
    from steersman.formats.files import load
    from steersman.learning.estimation import cautious_policy, estimate, logged_policy
    from steersman.learning.learn import learn
    from steersman.learning.lookahead import search
    from steersman.learning.markov import markov_test
    from steersman.learning.prediction import predict
    from steersman.learning.rollouts import returns, rollout
    from steersman.models.model import MDP, MRP
    from steersman.models.policy import Policy
    from steersman.planning.solution import Solution
    from steersman.planning.solve import chain, evaluate, reach, solve, solve_average
    from steersman.planning.steps import (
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

# Numba, SciPy and Polars take most of a second to import, so each name waits for its first use.
_HOMES = {
    "core.errors": ("InputError", "NotConverged", "StoreError"),
    "core.schedules": ("ExponentialDecay", "LinearDecay"),
    "learning.estimation": ("cautious_policy", "estimate", "logged_policy"),
    "learning.learn": ("learn",),
    "learning.lookahead": ("search",),
    "learning.markov": ("markov_test",),
    "learning.prediction": ("predict",),
    "learning.rollouts": ("returns", "rollout"),
    "formats.files": ("load",),
    "models.model": ("MDP", "MRP"),
    "models.policy": ("Policy",),
    "planning.solution": ("Solution",),
    "planning.solve": ("chain", "evaluate", "reach", "solve", "solve_average"),
    "planning.steps": (
        "expectation_backup",
        "greedy_policy",
        "optimality_backup",
        "q_from_v",
        "v_from_q",
    ),
}


if not TYPE_CHECKING:  # or an editor would accept any name at all

    def __getattr__(name: str) -> object:
        if name in ("bandits", "examples"):
            return import_module(f"steersman.{name}")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"steersman.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'steersman' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
