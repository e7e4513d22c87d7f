"""`solve` and `evaluate`."""

from __future__ import annotations

from typing import Any, TypedDict, Unpack

import numpy as np

from steersman.core import checks
from steersman.core.errors import InputError, NotConverged, listed, quoted
from steersman.core.progress import Progress
from steersman.models.model import Model
from steersman.models.policy import Policy
from steersman.planning import arguments, textbook
from steersman.planning.automatic import automatic
from steersman.planning.bellman import Bellman
from steersman.planning.checker import Proof
from steersman.planning.search import Guess, Method, Search
from steersman.planning.solution import Iterate, Solution

METHODS: dict[str, Method] = {
    "auto": automatic,
    "value-iteration": textbook.value_iteration,
    "gauss-seidel": textbook.gauss_seidel,
    "policy-iteration": textbook.policy_iteration,
    "modified-policy-iteration": textbook.modified_policy_iteration,
    "direct": textbook.direct,
    "linear-programme": textbook.linear_programme,
}


class Options(TypedDict, total=False):
    """The keywords that `solve` and `evaluate` share."""

    minimize: bool | None
    tol: float | None
    rtol: float | None
    method: str
    start: Any
    initial: Any
    max_iterations: int
    record: bool
    progress: bool | None


def solve(model: Model, discount: float, **options: Unpack[Options]) -> Solution:
    """The optimal values v*(s) = max_a [ r(s, a) + γ Σ p(s' | s, a) v*(s') ], and a policy.

    The bounds of the solution hold the true value of every state, rounding included.

    Args:
        model: An MDP, or an MRP, which has nothing to choose.
        discount: γ, at least 0 and below 1.
        minimize: Treat rewards as costs. By default, only if the table called them costs.
        tol: The largest absolute error to accept.
        rtol: The largest error as a share of the largest |v|: 1e-6 unless `tol` is given.
        method: "auto", "value-iteration", "gauss-seidel", "policy-iteration",
            "modified-policy-iteration", "direct" or "linear-programme".
        start: A start distribution for `start_value`, in place of the model's.
        initial: Values to start from: an earlier solution, an array or a mapping.
        max_iterations: When to give up.
        record: Keep every iterate in `history`.
        progress: Whether a long solve reports on standard error. By default, only in a
            terminal or a notebook.

    Raises:
        InputError: If an argument is at fault.
        NotConverged: If the tolerance cannot be met. Its `solution` has the best bounds.
    """
    return _solve(arguments.a_model(model), None, discount, **options)


def evaluate(
    model: Model, policy: Any = None, discount: float | None = None, **options: Unpack[Options]
) -> Solution:
    """The values v_π(s) = Σ π(a | s) [ r(s, a) + γ Σ p(s' | s, a) v_π(s') ] of a policy.

    `policy` takes any form of `Policy.of`, such as "uniform", a mapping, a table or an earlier
    solution's policy. An MRP needs none. The other arguments are those of `solve`.
    """
    return _solve(arguments.a_model(model), arguments.a_policy(model, policy), discount, **options)


def _solve(
    model: Model,
    policy: Policy | None,
    discount: float | None,
    *,
    minimize: bool | None = None,
    tol: float | None = None,
    rtol: float | None = None,
    method: str = "auto",
    start: Any = None,
    initial: Any = None,
    max_iterations: int = 10_000_000,
    record: bool = False,
    progress: bool | None = None,
) -> Solution:
    gamma = checks.number("discount", discount, lambda x: 0 <= x < 1, "at least 0 and below 1")
    limit = checks.number("max_iterations", max_iterations, lambda x: x >= 0, "at least 0")
    tol, rtol = arguments.tolerance("tol", tol), arguments.tolerance("rtol", rtol)
    name = _method_name(method)
    sign = arguments.direction(model, minimize)
    model = model if start is None else model.with_start(start)
    if initial is not None:
        initial = initial.values if isinstance(initial, Solution) else initial
        initial = sign * arguments.state_values(model, initial, "initial")
    solved = model if policy is None else policy.mdp.under(policy)
    history: list[Iterate] = []

    def solution(proof: Proof, iterates: tuple[Iterate, ...] = ()) -> Solution:
        progress_made = search.iterations, search.tolerance
        return Solution(model, gamma, sign < 0, name, *progress_made, policy, iterates, proof)

    def keep(guess: Guess, proof: Proof) -> None:
        proven = solution(proof)
        values = proven.values if guess.relative else sign * guess.values + 0.0
        history.append(Iterate(search.iterations, values, proven))

    # A wild guess may overflow. The checker then proves nothing from it, which is all that matters.
    with Progress(progress) as shown, np.errstate(all="ignore"):
        bellman = Bellman(solved.dynamics, gamma, sign)
        most = int(min(limit, 1e18))
        search = Search(bellman, solved.rounding, tol, rtol, most, shown, keep if record else None)
        failure = search.run(METHODS[name], initial)
    result = solution(search.best, tuple(history))
    if failure:
        bound = f"{result.error_bound:.1e}"
        raise NotConverged(f"the error bound is {bound}, above the tolerance: {failure}", result)
    return result


def _method_name(method: object) -> str:
    name = "-".join(str(method).lower().replace("_", " ").split())
    if name not in METHODS:
        raise InputError(f"there is no method {quoted(method)}; there are {listed(METHODS)}")
    return name
