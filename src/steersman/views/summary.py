"""A solution as a page of plain text."""

from __future__ import annotations

import decimal
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from steersman.core.errors import printable
from steersman.models.model import MDP, Model
from steersman.planning.solution import Solution
from steersman.views.text import aligned

MAX_ROWS = 50  # a model with more states shows only its first and last ones
FIRST_ROWS, LAST_ROWS = 15, 5
MAX_NAMES = 8


def summary(solution: Solution) -> str:
    style = _number_style(solution)
    facts = [*_about_model(solution.model), *_about_answer(solution, style)]
    return "\n".join([*aligned(facts), "", *_state_table(solution, style)])


def _about_model(model: Model) -> Iterable[tuple[str, str]]:
    sizes = [_count(model.n_states, "state"), _count(model.n_transitions, "transition")]
    if isinstance(model, MDP):
        sizes.insert(1, _count(len(model.actions), "action"))
    yield "Model", f"{'MDP' if isinstance(model, MDP) else 'MRP'} with {', '.join(sizes)}"
    if terminals := model.terminal_states:
        yield "Terminal", _some(terminals)
    if model.rescaled:
        yield "Rescaled", f"{_count(model.rescaled, 'row')} of probabilities, to sum to exactly 1"


def _about_answer(solution: Solution, style: str) -> Iterable[tuple[str, str]]:
    chooses = isinstance(solution.model, MDP) and solution.evaluated is None
    goal = ("least " if solution.minimize else "most ") if chooses else ""
    paid = "cost" if solution.minimize or solution.model.costs else "reward"
    under = "" if solution.evaluated is None else " under the given policy"
    yield "Values", f"{goal}expected {paid}{under}, at discount {solution.discount!r}"
    yield "Method", f"{solution.method}, {_count(solution.iterations, 'iteration')}"
    yield "Start value", f"{solution.start_value:{style}} ({_start(solution.model)})"
    yield "Error bound", f"{_rounded_up(solution.error_bound)}, proven for every state"
    if not solution.converged:
        yield "Not converged", "these bounds hold, but are wider than was asked for"
    if chooses:
        yield "Policy", f"loses at most {_rounded_up(solution.loss_bound)} against the optimum"


def _start(model: Model) -> str:
    possible = np.flatnonzero(model.start)
    if len(possible) == 1:
        return f"from {printable(model.states[possible[0]])}"
    spread = "uniform" if np.ptp(model.start[possible]) == 0 else "given distribution"
    return f"{spread} over {len(possible):,} states"


def _state_table(solution: Solution, style: str) -> list[str]:
    model, n = solution.model, solution.model.n_states
    shown = range(n) if n <= MAX_ROWS else [*range(FIRST_ROWS), *range(n - LAST_ROWS, n)]
    titles = ["state", "value"]
    if isinstance(model, MDP):
        titles += ["action", "also best" if solution.evaluated is None else "greedy actions"]
    rows = [titles, *(_state_row(solution, s, style)[: len(titles)] for s in shown)]
    if not any(row[-1] for row in rows[1:]):
        rows = [row[:-1] for row in rows]
    lines = aligned(rows, right=[1])
    if n > MAX_ROWS:
        lines.insert(1 + FIRST_ROWS, f"... {n - len(shown):,} more states ...")
    return lines


def _state_row(solution: Solution, s: int, style: str) -> list[str]:
    state = solution.model.states[s]
    cells = [printable(state), format(solution.values[s], style)]
    if solution.policy is None or solution.model.is_terminal[s]:
        return [*cells, "(terminal)", ""]
    best, action = solution.best_actions(state), solution.action(state)
    if solution.evaluated is None:
        best.remove(action)
    mixed = solution.policy.choices[s] < 0
    return [*cells, "(mixed)" if mixed else printable(action), _some(best)]


def _number_style(solution: Solution) -> str:
    """A format with the decimals that are proven: up to six, or a few more than were asked for."""
    error = max(solution.error_bound, min(solution.tolerance / 100, 1e-6))
    decimals = math.floor(-math.log10(error)) if 1e-290 < error < math.inf else 0
    size = float(abs(solution.values).max())
    if size > 0 and not 1e-4 <= size < 1e15:
        digits = min(max(decimals + math.floor(math.log10(size)), 1), 16)
        return f"z.{digits}e"
    return f"z.{min(max(decimals, 0), 17)}f"


def _rounded_up(bound: float) -> str:
    """Two digits that are still a bound."""
    return f"{float(decimal.Context(2, decimal.ROUND_CEILING).create_decimal(bound)):.1e}"


def _some(names: Sequence[Any]) -> str:
    more = f" and {len(names) - MAX_NAMES:,} more" if len(names) > MAX_NAMES else ""
    return ", ".join(map(printable, names[:MAX_NAMES])) + more


def _count(n: int, thing: str) -> str:
    return f"{n:,} {thing}{'' if n == 1 else 's'}"
