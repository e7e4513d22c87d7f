"""Numbers that change as learning goes on, such as ε or a temperature."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from steersman.core import checks
from steersman.core.compiled import Compiled
from steersman.core.errors import InputError


class Schedule(Compiled):
    def at(self, t: int) -> float:
        """The value at step t, counting from 1."""
        raise NotImplementedError


type Scheduled = float | Schedule | Callable[[int], float]


class _Constant(Schedule):
    value: float

    def at(self, t: int) -> float:
        return self.value


class _Function(Schedule):
    function: Callable[[int], float]

    def at(self, t: int) -> float:
        return float(self.function(t))


class _Decay(Schedule):
    start: float
    end: float
    steps: int = 0

    def __post_init__(self) -> None:
        self.start, self.end = checks.number("start", self.start), checks.number("end", self.end)
        self.steps = checks.whole("steps", self.steps, least=0)

    def progress(self, t: int) -> float:
        """How far through its steps it is, from 0 to 1."""
        return min((t - 1) / max(self.steps - 1, 1), 1.0)


class LinearDecay(_Decay):
    """From `start` to `end` in a straight line, over `steps` or else the whole run."""

    def at(self, t: int) -> float:
        done = self.progress(t)
        return self.start * (1 - done) + self.end * done


class ExponentialDecay(_Decay):
    """From `start` to `end` by a constant factor, over `steps` or else the whole run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.positive("start", self.start)
        checks.positive("end", self.end)

    def at(self, t: int) -> float:
        return self.start * math.pow(self.end / self.start, self.progress(t))


def check_schedule(name: str, given: Scheduled, check: Callable[[str, Any], float]) -> None:
    """Applies `check` to a number, or to a schedule at its first and some later steps."""
    if isinstance(given, Schedule) or inspect.isfunction(given):
        for t in (1, 2, 100):
            check(f"{name} at step {t}", (given.at if isinstance(given, Schedule) else given)(t))
    else:
        check(name, given)


def schedule(given: Scheduled, horizon: int | None) -> Schedule:
    """From a number, a schedule or a function of t, for a run of `horizon` steps."""
    if isinstance(given, _Decay) and not given.steps:
        if horizon is None:
            raise InputError(f"{given} needs steps=, as the length of the run is not known")
        return replace(given, steps=horizon)
    if isinstance(given, Schedule):
        return given
    return _Function(given) if callable(given) else _Constant(float(given))
