"""K-armed bandits: policies, environments, and studies of one in the other.

>>> from steersman import bandits as b
>>> result = b.simulate(b.EpsilonGreedy(0.1), b.Testbed(arms=10), horizon=1000, runs=2000)
>>> round(float(result.optimal[-100:].mean()), 1)
0.8
"""

from steersman.bandits.beliefs import Beta, StudentT
from steersman.bandits.environment import Adversary, Environment
from steersman.bandits.environments.adversaries import Adaptive, Oblivious
from steersman.bandits.environments.changing import Drifting, Switching
from steersman.bandits.environments.contextual import Labelled, LinearArms
from steersman.bandits.environments.knapsack import Knapsack
from steersman.bandits.environments.stationary import Bernoulli, Gaussian, Testbed
from steersman.bandits.live.agent import Agent
from steersman.bandits.live.assessment import Assessment, assess
from steersman.bandits.live.decisions import Decision
from steersman.bandits.live.experiments import verdict
from steersman.bandits.live.planner import Plan, plan
from steersman.bandits.live.replay import Replay, replay
from steersman.bandits.live.storage.store import Store
from steersman.bandits.live.verdict import Verdict
from steersman.bandits.player import Player
from steersman.bandits.policies.bayes_optimal import BayesOptimal
from steersman.bandits.policies.gittins import Gittins, gittins_index
from steersman.bandits.policies.greedy import EpsilonGreedy, Greedy
from steersman.bandits.policies.linear import LinThompson, LinUCB
from steersman.bandits.policies.primal_dual import PrimalDual
from steersman.bandits.policies.proportional import Proportional
from steersman.bandits.policies.softmax import Exp3, Gradient, Softmax
from steersman.bandits.policies.thompson import BetaThompson, GaussianThompson
from steersman.bandits.policies.tsallis import TsallisINF
from steersman.bandits.policies.ucb import KLUCB, UCB
from steersman.bandits.policy import IndexPolicy, Policy, ThompsonPolicy, WeightPolicy
from steersman.bandits.problem import Problem, Turn
from steersman.bandits.results import Comparison, Result, Run, Sweep
from steersman.bandits.studies import compare, play, simulate, sweep
from steersman.core.schedules import ExponentialDecay, LinearDecay

__all__ = [
    "KLUCB",
    "UCB",
    "Adaptive",
    "Adversary",
    "Agent",
    "Assessment",
    "BayesOptimal",
    "Bernoulli",
    "Beta",
    "BetaThompson",
    "Comparison",
    "Decision",
    "Drifting",
    "Environment",
    "EpsilonGreedy",
    "Exp3",
    "ExponentialDecay",
    "Gaussian",
    "GaussianThompson",
    "Gittins",
    "Gradient",
    "Greedy",
    "IndexPolicy",
    "Knapsack",
    "Labelled",
    "LinThompson",
    "LinUCB",
    "LinearArms",
    "LinearDecay",
    "Oblivious",
    "Plan",
    "Player",
    "Policy",
    "PrimalDual",
    "Problem",
    "Proportional",
    "Replay",
    "Result",
    "Run",
    "Softmax",
    "Store",
    "StudentT",
    "Sweep",
    "Switching",
    "Testbed",
    "ThompsonPolicy",
    "TsallisINF",
    "Turn",
    "Verdict",
    "WeightPolicy",
    "assess",
    "compare",
    "gittins_index",
    "plan",
    "play",
    "replay",
    "simulate",
    "sweep",
    "verdict",
]
