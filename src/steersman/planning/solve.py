"""`solve`, `evaluate`, `reach`, `solve_average` and `chain`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypedDict, Unpack

import numpy as np

from steersman.core import checks
from steersman.core.errors import InputError
from steersman.core.progress import Progress
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.models.start import is_table
from steersman.planning import arguments
from steersman.planning.average import Average, solve_gain
from steersman.planning.bellman import GREEDY
from steersman.planning.chains import Chain
from steersman.planning.discounted import METHODS, solve_discounted
from steersman.planning.horizon import solve_horizon
from steersman.planning.solution import Criterion, Solution
from steersman.planning.task import Task
from steersman.planning.tolerance import Tolerance
from steersman.planning.undiscounted import solve_reach, solve_total

MAX_HORIZON = 10**9


class Common(TypedDict, total=False):
    """The keywords of every criterion."""

    minimize: bool | None
    tol: float | None
    rtol: float | None
    start: Any
    progress: bool | None


class Options(Common, total=False):
    """The keywords that `solve` and `evaluate` share."""

    horizon: int | None
    terminal_values: Any
    until: Any
    reward: str | None
    epsilon: float | None
    temperature: float | None
    method: str
    initial: Any
    max_iterations: int | None
    record: bool


def solve(model: Model, discount: float | None = None, **options: Unpack[Options]) -> Solution:
    """The optimal values v*(s) = max_a [ r(s, a) + γ Σ p(s' | s, a) v*(s') ], and a policy.

    The bounds of the solution hold the true value of every state, rounding included.

    Args:
        model: An MDP, or an MRP, which has nothing to choose.
        discount: γ, from 0 to 1. With a horizon or `until`, it is 1 unless given.
        minimize: Treat rewards as costs. By default, only if the table called them costs.
        horizon: The most steps that an episode may take. The policy then depends on the step.
        terminal_values: What each state is worth at the horizon: an array or a mapping.
        until: Where the episode ends: a label, a state, a list of those, or a mask.
        reward: Which of a model's named rewards to use.
        epsilon: Find the best ε-greedy policy.
        temperature: Solve v = τ ln Σ exp(q/τ), whose policy is the softmax of q. Its values
            include a bonus of τ times the policy's entropy at each step.
        tol: The largest absolute error to accept.
        rtol: The largest error in each state, as a share of its own |v| or, where rewards cancel,
            of the total |reward| that it can expect: 1e-6 unless `tol` is given.
        start: A start distribution for `start_value`, in place of the model's.
        progress: Whether a long solve reports on standard error. By default, only in a
            terminal or a notebook.
        method: "auto" or, with γ < 1 and no horizon, "value-iteration", "gauss-seidel",
            "policy-iteration", "modified-policy-iteration", "direct" or "linear-programme".
        initial: Values for the method to start from: an earlier solution, an array or a mapping.
        max_iterations: When the method should give up.
        record: Keep each of its iterates in `history`.

    Raises:
        InputError: If an argument is at fault, or the total reward has no limit.
        NotConverged: If the tolerance cannot be met. Its `solution` has the best bounds.
    """
    return _solve(arguments.a_model(model), None, discount, **options)


def evaluate(
    model: Model, policy: Any = None, discount: float | None = None, **options: Unpack[Options]
) -> Solution:
    """The values v_π(s) = Σ π(a | s) [ r(s, a) + γ Σ p(s' | s, a) v_π(s') ] of a policy.

    `policy` takes any form of `Policy.of`, such as "uniform", a mapping, a table or an earlier
    solution's policy. An MRP needs none. `epsilon` makes the policy explore, and `temperature`
    adds its entropy bonus. The other arguments are those of `solve`.
    """
    return _solve(arguments.a_model(model), arguments.a_policy(model, policy), discount, **options)


def reach(
    model: Model,
    target: Any,
    *,
    avoid: Any = None,
    horizon: int | None = None,
    policy: Any = None,
    **options: Unpack[Common],
) -> Solution:
    """The greatest chance to reach a target or, with `minimize`, the least; or that of `policy`.

    `target` and `avoid` are a label, a state, a list of those, or a mask. A state in both counts
    as reached. `horizon` limits the steps. Each chance is exact to a share `rtol` of itself.
    """
    goal = arguments.a_model(model).select(target)
    shunned = None if avoid is None else model.select(avoid) & ~goal
    options["minimize"] = bool(options.get("minimize"))
    fields = {"horizon": _horizon(horizon), "target": goal, "avoid": shunned}
    with _task(model, policy, "reach", fields, **options) as task:
        return solve_reach(task) if horizon is None else solve_horizon(task, np.zeros(len(goal)))


def solve_average(
    model: Model, *, policy: Any = None, reward: str | None = None, **options: Unpack[Common]
) -> Average:
    """The best long-run reward a step from each state, or that of `policy`.

    The solution's `values` are these gains, and it also has `bias` and `bias_error`. The model may
    be periodic, and have any number of closed classes. A terminal state gains 0.
    """
    with _task(
        arguments.a_model(model).with_reward(reward), policy, "average", {}, **options
    ) as task:
        return solve_gain(task)


def chain(model: Model, policy: Any = None, *, start: Any = None) -> Chain:
    """The classes, stationary chances, visits and steps of an MRP, or of an MDP under a policy."""
    followed = arguments.a_policy(arguments.a_model(model), policy)
    model = model if start is None else model.with_start(start)
    mrp = model if followed is None else followed.mdp.under(followed)
    return Chain(mrp.dynamics, mrp.rounding.exact_rewards(), model.states, model.start)


def _solve(
    model: Model,
    policy: Any,
    discount: float | None,
    *,
    horizon: int | None = None,
    terminal_values: Any = None,
    until: Any = None,
    reward: str | None = None,
    epsilon: float | None = None,
    temperature: float | None = None,
    method: str = "auto",
    initial: Any = None,
    max_iterations: int | None = None,
    record: bool = False,
    **common: Unpack[Common],
) -> Solution:
    ending = discount is None and (horizon is not None or until is not None)
    gamma = checks.fraction("discount", 1 if ending else discount)
    method = checks.one_of("method", method, METHODS)
    rule, model = arguments.rule(epsilon, temperature), model.with_reward(reward)
    target = None if until is None else model.select(until)
    if terminal_values is not None and horizon is None:
        raise InputError("terminal_values are paid at the horizon, so they need horizon=")
    if is_table(terminal_values):
        terminal_values, notes = arguments.values_table(model, terminal_values)
        model = model.with_notes(notes)
    if policy is not None and rule.epsilon:
        policy, rule = policy.exploring(rule.epsilon), GREEDY
    fields = {"discount": gamma, "horizon": _horizon(horizon), "rule": rule, "target": target}
    with _task(model, policy, "reward", fields, **common) as task:
        if gamma < 1 and horizon is None:
            most = 10**7 if max_iterations is None else max_iterations
            limit = checks.number("max_iterations", most, lambda x: x >= 0, "at least 0")
            return solve_discounted(task, method, initial, int(min(limit, 1e18)), record)
        if method != "auto" or record or initial is not None or max_iterations is not None:
            raise InputError(
                "method, initial, max_iterations and record are for a discount below 1 and no"
                " horizon; for the iterates of value iteration, see step_values with horizon="
            )
        if horizon is not None:
            given = {} if terminal_values is None else terminal_values
            return solve_horizon(task, arguments.state_values(model, given, "terminal_values"))
        if task.criterion.rule != GREEDY:
            raise InputError("epsilon= and temperature= need a discount below 1, or a horizon")
        return solve_total(task)


@contextmanager
def _task(
    model: Model,
    policy: Any,
    kind: str,
    fields: dict[str, Any],
    *,
    minimize: bool | None = None,
    tol: float | None = None,
    rtol: float | None = None,
    start: Any = None,
    progress: bool | None = None,
) -> Iterator[Task]:
    tolerance = Tolerance(arguments.tolerance("tol", tol), arguments.tolerance("rtol", rtol))
    followed = None if policy is None else arguments.a_policy(model, policy)
    if followed is not None and fields.get("horizon") is None:
        followed = followed.stationary()
    if not isinstance(model, MDP):  # there is nothing to choose, and only the model knows its costs
        minimize, fields = kind != "reach" and model.costs, fields | {"rule": GREEDY}
    criterion = Criterion(kind, minimize=arguments.direction(model, minimize) < 0, **fields)
    model = model if start is None else model.with_start(start)
    # A wild guess may overflow. The checker then proves nothing from it, which is all that matters.
    with Progress(progress) as shown, np.errstate(all="ignore"):
        yield Task(model, criterion, followed, tolerance, shown)


def _horizon(horizon: int | None) -> int | None:
    return None if horizon is None else checks.whole("horizon", horizon, 0, MAX_HORIZON)
