"""The one loop that drives every method: guess, check, and decide whether to stop."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Mask
from steersman.core.errors import InputError
from steersman.core.progress import Progress
from steersman.core.rounding import UNIT
from steersman.models.dynamics import Rounding
from steersman.planning.bellman import Bellman
from steersman.planning.checker import Proof, check
from steersman.planning.magnitudes import smallest_magnitude
from steersman.planning.tolerance import Tolerance

WORK_BETWEEN_CHECKS = 50_000_000  # outcomes read: about as long as Ctrl-C should have to wait


class Guess(NamedTuple):
    """What a method yields."""

    values: Floats
    relative: bool = False  # right only up to a constant, which would have cost them digits
    iterations: int = 1


@dataclass
class Search:
    """One solve in progress. After each guess, a method finds its verdict in `proof`."""

    bellman: Bellman
    rounding: Rounding
    asked: Tolerance
    max_iterations: int
    progress: Progress
    on_iterate: Callable[[Guess, Proof], None] | None

    def run(self, method: Method, initial: Floats | None) -> str | None:
        """Search until `best` meets the tolerance. If it cannot, returns the reason."""
        self.iterations = self.checks = self.idle = 0
        self._smallest = 0.0
        self.zeros: Mask | None = None  # the states whose value is proven to be 0, once it is met
        self._start(initial)
        guesses = method(self)
        while not self._is_met():
            if reason := self._reason_to_stop():
                return reason
            self.progress.update(f"iteration {self.iterations:,}: error {self.best.error:.1e}")
            if (guess := next(guesses, None)) is None:
                return self._out_of_reach() or "the method failed here; try the default one"
            self._take(guess)
        return None

    @property
    def tolerance(self) -> float:
        """The error at which to stop, given what is proven so far of the smallest magnitude."""
        return self.asked.at(self.best.least or self._smallest or self.best.scale)

    def _is_met(self) -> bool:
        best = self.best
        if best.error <= self.asked.at(best.least):
            return True
        if best.error > self.tolerance:
            return False
        smallest, self.zeros = smallest_magnitude(self.bellman, self.rounding, best)
        self._smallest = smallest or best.radius  # it is hidden by the error, so it is no larger
        return best.error <= self.asked.at(smallest)

    @property
    def span_needed(self) -> float:
        """A span of Th − h that would meet the tolerance with some room to spare."""
        return max(self.tolerance * (1 - self.bellman.discount), self.proof.slack / 4)

    def beyond_rounding(self, residual: Floats) -> Floats:
        """The residual, with 0 where it is mere rounding.

        Solving for that would move each closed class by rounding/(1 − γ) at random, and the
        actions that tie between classes would never settle.
        """
        residual[abs(residual) <= min(self.proof.slack, self.span_needed / 4)] = 0.0
        return residual

    def batch(self, work: int) -> int:
        """How many cheap iterations to make before the next check."""
        if self.on_iterate:
            return 1
        affordable = WORK_BETWEEN_CHECKS // (work + 20)
        return max(1, min(self.iterations // 4, affordable, self.max_iterations - self.iterations))

    def _start(self, initial: Floats | None) -> None:
        # Zeros come first even so: values that are all exactly 0 can be proven from nowhere else.
        self.initial = np.zeros(self.bellman.dynamics.n_states)
        self.proof = self.best = check(self.bellman, self.rounding, self.initial)
        if not math.isfinite(self.best.error):
            raise InputError("the rewards are so large that the values overflow float64")
        if initial is not None and self.best.error > self.asked.at(self.best.least):
            warm = check(self.bellman, self.rounding, initial)
            if not math.isfinite(warm.error):
                raise InputError("the initial values are so large that they overflow float64")
            self.initial, self.proof, self.best = initial, warm, warm
        if self.on_iterate:
            self.on_iterate(Guess(self.initial), self.proof)

    def _take(self, guess: Guess) -> None:
        self.proof = check(self.bellman, self.rounding, guess.values)
        self.iterations += guess.iterations
        self.checks += 1
        self.idle += 1
        if self.proof.error < self.best.error:
            self.best, self.idle = self.proof, 0
        if self.on_iterate:
            self.on_iterate(guess, self.proof)

    def _reason_to_stop(self) -> str | None:
        best, horizon = self.best, 1 / (1 - self.bellman.discount)
        if self.iterations >= self.max_iterations:
            return f"the limit of {self.max_iterations:,} iterations was reached"
        # A hopeless search still gets a few rounds, to leave useful bounds.
        if (best.error <= 2 * best.floor or self.checks >= 20) and self._out_of_reach():
            return self._out_of_reach()
        if best.span <= best.slack * min(horizon, 1e4) and self.idle >= 20:
            return "rounding in float64 keeps this method from getting closer"
        # Far from rounding, a policy may improve in one state at a time before the bounds do.
        if self.idle >= 100 + len(best.image) or not math.isfinite(self.proof.error):
            return "the bounds have stopped closing; try another method"
        return None

    def _out_of_reach(self) -> str | None:
        """Until the bounds near the floor, all that is sure of it is the spacing of the floats."""
        best = self.best
        floor = best.floor if best.error <= 2 * best.floor else UNIT * best.scale
        if self.tolerance >= floor:
            return None
        return (
            f"float64 allows an error of about {min(best.error, 2 * best.floor):.1e} at best for"
            " these values at this discount; ask for a larger tolerance"
        )


type Method = Callable[[Search], Iterator[Guess]]
