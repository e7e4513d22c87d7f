"""Discounted values, with no end to time."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from steersman.core.arrays import Floats, Integers, Mask, frozen
from steersman.core.errors import InputError, NotConverged
from steersman.core.rounding import UNIT
from steersman.models.model import MDP
from steersman.models.policy import Policy
from steersman.planning import arguments, textbook
from steersman.planning.automatic import automatic
from steersman.planning.bellman import GREEDY, Bellman
from steersman.planning.bracketed import Bracketed
from steersman.planning.checker import SAFETY, Proof, backup_error, check
from steersman.planning.exploring import chances_of
from steersman.planning.search import Guess, Method, Search
from steersman.planning.solution import Iterate, Solution
from steersman.planning.statewise import state_by_state
from steersman.planning.task import Task

FINEST = 100 * UNIT  # of the largest value: no bounds are closer than this

METHODS: dict[str, Method] = {
    "auto": automatic,
    "value-iteration": textbook.value_iteration,
    "gauss-seidel": textbook.gauss_seidel,
    "policy-iteration": textbook.policy_iteration,
    "modified-policy-iteration": textbook.modified_policy_iteration,
    "direct": textbook.direct,
    "linear-programme": textbook.linear_programme,
}


def solve_discounted(
    task: Task, method: str, initial: Any, max_iterations: int, record: bool
) -> Solution:
    criterion, (dynamics, rounding) = task.criterion, task.solved()
    rule, sign = GREEDY if task.policy else criterion.rule, criterion.sign
    if rule != GREEDY and method not in ("auto", "value-iteration"):
        raise InputError("with epsilon= or temperature=, the method is 'auto' or 'value-iteration'")
    if initial is not None:
        initial = initial.values if isinstance(initial, Solution) else initial
        initial = sign * arguments.state_values(task.model, initial, "initial")
    history: list[Iterate] = []

    def solution(proof: Proof, iterates: tuple[Iterate, ...] = (), met: bool = False) -> Solution:
        how = method, search.iterations, met, search.tolerance, iterates
        return Discounted(
            task.model, criterion, task.policy, *how, proof, search.zeros if met else None
        )

    def keep(guess: Guess, proof: Proof) -> None:
        proven = solution(proof, met=proof.error <= task.tolerance.at(proof.least))
        values = proven.values if guess.relative else sign * guess.values + 0.0
        history.append(Iterate(search.iterations, values, proven))

    bellman = Bellman(dynamics, criterion.discount, sign, rule=rule)
    search = Search(
        bellman, rounding, task.tolerance, max_iterations, task.progress, keep if record else None
    )
    if not (failure := search.run(METHODS[method], initial)):
        return solution(search.best, tuple(history), met=True)
    if (
        search.iterations < max_iterations
        and task.tolerance.at(size := search.best.scale) > FINEST * size
    ):
        optimum = partial(
            solve_discounted, method="auto", initial=None, max_iterations=10**7, record=False
        )
        return Bracketed.proven(
            task, state_by_state(task, search), optimum, method=method, history=tuple(history)
        )
    result = solution(search.best, tuple(history))
    bound = f"{result.error_bound:.1e}"
    raise NotConverged(f"the error bound is {bound}, above the tolerance: {failure}", result)


@dataclass(frozen=True, eq=False, repr=False)
class Discounted(Solution):
    """All its values have one error, so q and the ties follow from one candidate."""

    _proof: Proof
    _zeros: Mask | None  # states whose value is proven to be 0

    @cached_property
    def error_bound(self) -> float:
        return self._proof.error

    @cached_property
    def errors(self) -> Floats:
        return self._over_states(np.full(self.model.n_states, self._proof.error))

    @cached_property
    def values(self) -> Floats:
        return self._over_states(self._signed(self._proof.image + self._proof.shift))

    @cached_property
    def lower(self) -> Floats:
        return self._over_states(self.values - self._proof.radius)

    @cached_property
    def upper(self) -> Floats:
        return self._over_states(self.values + self._proof.radius)

    @cached_property
    def q(self) -> Floats:
        return frozen(self._signed(self._live(self._lookahead + self._proof.shift)))

    @cached_property
    def advantage(self) -> Floats:
        ahead = self._lookahead - self._proof.image[self.model.pair_states]
        return frozen(self._signed(self._live(ahead)))

    @cached_property
    def is_best(self) -> Mask:
        # The bounds on q are those on v. Each of two q's may be off, and in opposite directions.
        ahead = self.discount * float(abs(self._proof.candidate).max())
        size = float(abs(self._best_of_state(self._lookahead)).max())
        slack = backup_error(self.model.rounding, ahead, size) + UNIT * size
        return frozen(self._within(2 * (self._proof.radius + slack)))

    @cached_property
    def loss_bound(self) -> float:
        own = self._proof
        if not isinstance(self.model, MDP):
            return 0.0
        if self.evaluated is None:
            return SAFETY * (2 * own.radius + self._margin / (1 - self.discount))
        best = check(self._bellman(), self.model.rounding, own.candidate)
        upper, lower = best.image + best.shift, own.image + own.shift
        return SAFETY * (max(float((upper - lower).max()), 0.0) + best.radius + own.radius)

    @cached_property
    def _chosen(self) -> Integers:
        """The first of the actions that tie within rounding, so that noise does not choose."""
        tied = np.flatnonzero(self._within(self._margin))
        return tied[np.diff(self.model.pair_states[tied].astype(int), prepend=-1) > 0]

    def _policy(self, mdp: MDP) -> Policy:
        if self.criterion.rule == GREEDY:
            return super()._policy(mdp)
        margins = np.full(mdp.n_states, self._margin)
        return Policy(
            mdp, chances_of(mdp.dynamics.state_ptr, self._lookahead, self.criterion.rule, margins)
        )

    def _bellman(self) -> Bellman:
        dynamics = self.model.dynamics.ending_at(self.criterion.target)
        return Bellman(dynamics, self.discount, self.criterion.sign, rule=self.criterion.rule)

    @cached_property
    def _lookahead(self) -> Floats:
        """q, less the shift, and as if maximising."""
        with np.errstate(over="ignore"):
            bellman = Bellman(self.model.dynamics, self.discount, self.criterion.sign)
            return self._live(bellman.q(self._proof.candidate))

    @property
    def _margin(self) -> float:
        return 4 * self._proof.slack

    def _within(self, margin: float) -> Mask:
        return self._best_of_state(self._lookahead) - self._lookahead <= margin

    def _live(self, q: Floats) -> Floats:
        """0 for the pairs of a target, where nothing more happens."""
        if self.criterion.target is not None:
            q[self.criterion.target[self.model.pair_states]] = 0.0
        return q

    def _over_states(self, values: Floats) -> Floats:
        values[self.criterion.ends(self.model) if self._zeros is None else self._zeros] = 0.0
        return frozen(values)
