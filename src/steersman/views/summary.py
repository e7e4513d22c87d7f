"""What there is to say of a model and of its solution."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steersman.core.arrays import Mask
from steersman.core.errors import printable, quoted
from steersman.core.estimates import Estimate
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.planning.average import Average
from steersman.planning.checker import SAFETY
from steersman.planning.contrast import Contrast
from steersman.planning.solution import Solution
from steersman.views.digits import (
    Style,
    brief,
    number_style,
    relative_error,
    rounded_up,
    spans_magnitudes,
    style_for,
)
from steersman.views.page import Listing, Page, Panels
lazy from steersman.views.plots.states import panels

MAX_NAMES = 8
GUIDE = (
    "A state's value is what can be expected from there on, and the start value is its mean over"
    " where the process starts. The error bound covers all of the arithmetic, but not any doubt"
    " about the model's own numbers."
)


def solution_page(solution: Solution) -> Page:
    style, optimal = number_style(solution), solution.model.actions and solution.evaluated is None
    facts = [*about_model(solution.model), *_about_answer(solution, style)]
    sure = f"proven to within {rounded_up(solution.start_error)} before rounding"
    if solution.model.counts is not None:
        sure = "in a model that is only an estimate"
        if interval := solution.sampling_interval:
            sure += f"; the 95% interval is {_ends(interval, style)}"
    meaning = dict(facts)["Values"].replace(", at discount", " at discount")
    answer = f"The {meaning} is {brief(solution.start_value)} ({start(solution.model)}), {sure}."
    title = "The best policy" if optimal else "The values of the states"
    rows = _state_rows(solution, style)
    panels = partial(_panels, solution)
    return Page(title, answer, facts, rows, panels, GUIDE, notes=notes_of(solution))


def notes_of(*solutions: Solution) -> list[str]:
    """What the readers of their models and policies passed over or assumed."""
    read = [x for each in solutions for x in (each.model, each.evaluated) if x is not None]
    return list(dict.fromkeys(note for each in read for note in each.notes))


def contrast_page(contrast: Contrast) -> Page:
    solution, other, page = contrast.solution, contrast.other, solution_page(contrast.solution)
    style, other_style = number_style(solution), number_style(other)
    better, error = contrast.start_improvement, contrast.start_error
    if not any(map(spans_magnitudes, (solution, other))):
        other_style = style  # so that the columns match
    differing = np.flatnonzero(contrast.differs)

    def row(s: int) -> list[str]:
        ours, theirs = _state_row(solution, s, style), _state_row(other, s, other_style)
        improvement = style(contrast.improvements[s], contrast.errors[s])
        change = "yes" * bool(contrast.differs[s])
        return [*ours[:2], ours[-2], theirs[1], theirs[-2], improvement, change]

    changes = [f"{cells[0]}: {cells[4]} → {cells[2]}" for cells in map(row, differing[:MAX_NAMES])]
    facts = [
        *page.facts,
        (
            "Other policy",
            f"has the start value {other_style(other.start_value, other.start_error)}",
        ),
        ("Improvement", f"{style(better, error)}, with the error bound {rounded_up(error)}"),
        ("Changes", _some(changes, len(differing), "; ") or "none"),
    ]
    ratio = abs(better / other.start_value) if other.start_value else math.inf
    share = f" ({ratio:.1%})" * (ratio < 100)
    verdict = f"{brief(abs(better))}{share} {'better' if better > 0 else 'worse'} than"
    verdict = "the same as" if abs(better) <= error else verdict
    titles = "state", "value", "action", "other value", "other action", "improvement", "change"
    return replace(
        page,
        title=f"{page.title}, against another",
        answer=f"{page.answer} That is {verdict} under the other policy, which differs in"
        f" {count(len(differing), 'state')}.",
        facts=facts,
        rows=Listing(titles, solution.model.n_states, row, right=(1, 3, 5)),
        panels=lambda: {"Improvement": contrast.plot, **page.panels()},
        notes=notes_of(solution, other),
    )


def _panels(solution: Solution) -> Panels:
    return panels(solution)


def about_model(model: Model) -> Iterable[tuple[str, str]]:
    sizes = [count(model.n_states, "state"), count(model.n_transitions, "transition")]
    if isinstance(model, MDP):
        sizes.insert(1, count(len(model.actions), "action"))
    yield "Model", f"{'MDP' if isinstance(model, MDP) else 'MRP'} with {', '.join(sizes)}"
    if model.is_terminal.any():
        yield "Terminal", some_states(model, model.is_terminal)
    if model.counts is not None:
        yield "Estimated", f"from {count(round(model.counts.sum()), 'step')}"
    if model.rescaled:
        yield "Rescaled", f"{count(model.rescaled, 'row')} of probabilities, to sum to exactly 1"


def _about_answer(solution: Solution, style: Style) -> Iterable[tuple[str, str]]:
    chooses = isinstance(solution.model, MDP) and solution.evaluated is None
    criterion, model = solution.criterion, solution.model
    goal = ("least " if solution.minimize else "most ") if chooses else ""
    under = "" if solution.evaluated is None else " under the given policy"
    yield "Values", f"{goal}{_meaning(solution, under)}"
    for title, states in ("Target", criterion.target), ("Avoiding", criterion.avoid):
        if states is not None:
            labels = [name for name, mask in model.labels.items() if np.array_equal(mask, states)]
            named = f"{printable(labels[0])}: " if labels else ""
            yield title, named + (some_states(model, states) or "no state")
    if criterion.rule.epsilon:
        yield "Exploring", f"ε-greedy, with ε = {criterion.rule.epsilon:g}"
    if criterion.rule.temperature:
        heat = f"{criterion.rule.temperature:g}"
        yield (
            "Exploring",
            f"at temperature {heat}; the values include {heat} × the entropy of each choice",
        )
    yield "Method", f"{solution.method}, {count(solution.iterations, 'iteration')}"
    yield "Start value", f"{style(solution.start_value, solution.start_error)} ({start(model)})"
    if model.counts is not None:
        yield from _about_sampling(solution, style)
    else:
        yield from _about_errors(solution, chooses)


def _about_errors(solution: Solution, chooses: bool) -> Iterable[tuple[str, str]]:
    error = f"{rounded_up(solution.error_bound)}, proven for every state"
    loss = f"loses at most {rounded_up(solution.loss_bound)} against the optimum" if chooses else ""
    if spans_magnitudes(solution):
        share = relative_error(solution)
        error += f", and {rounded_up(share)} of each value" * (share < 1e-3)
        if solution.start_error < solution.error_bound / 100:
            error += f"; {rounded_up(solution.start_error)} for the start value"
            loss += f", and {rounded_up(2 * SAFETY * solution.start_error)} from the start"
    yield "Error bound", error
    if isinstance(solution, Average):
        yield "Bias", f"within {rounded_up(solution.bias_error)}"
    if not solution.converged:
        yield "Not converged", "these bounds hold, but are wider than was asked for"
    if chooses:
        yield "Policy", loss + "; the table has its first step" * bool(solution.criterion.horizon)


def _about_sampling(solution: Solution, style: Style) -> Iterable[tuple[str, str]]:
    """The solver's own error is far smaller, and must not pass for the real one."""
    if (error := solution.sampling_error) is None:
        yield "Sampling error", "is not known for this criterion"
    else:
        yield "Sampling error", _interval(error.interval, style)
        if error.remedy:
            yield "To close it", f"the model needs {error.remedy}"
        if error.optimism > error.interval.se / 10:
            yield "Optimism", f"it allows {error.optimism:.2g} for actions chosen on this log"
        if error.cut_share:
            share = f"{100 * error.cut_share:.2g}%"
            yield "Cut off", f"it allows for the {share} of the future that the log does not show"
    solved = "" if solution.converged else "; not converged"
    yield "Solver's error", f"{rounded_up(solution.error_bound)}, for the estimate only{solved}"


def _interval(interval: Estimate, style: Style) -> str:
    """By its ends, unless its two sides are much the same."""
    short, long = sorted([interval.value - interval.low, interval.high - interval.value])
    if long <= 1.1 * short < math.inf:
        return f"± {long:.2g} at 95%"
    return f"{_ends(interval, style)} at 95%"


def _ends(interval: Estimate, style: Style) -> str:
    return f"from {style(interval.low, interval.se)} to {style(interval.high, interval.se)}"


def payment(solution: Solution) -> str:
    return "cost" if solution.minimize or solution.model.costs else "reward"


def _meaning(solution: Solution, under: str) -> str:
    criterion, paid = solution.criterion, payment(solution)
    paid += "".join(f" {quoted(name)}" for name in solution.model.reward_names if name)
    steps = "" if criterion.horizon is None else f" within {count(criterion.horizon, 'step')}"
    if criterion.kind == "reach":
        return f"chance to reach the target{steps}{under}"
    if criterion.kind == "average":
        return f"long-run {paid} a step{under}"
    until = "" if criterion.target is None else " until the target"
    return f"expected {paid}{until}{steps}{under}, at discount {criterion.discount!r}"


def start(model: Model) -> str:
    possible = np.flatnonzero(model.start)
    if len(possible) == 1:
        return f"from {printable(model.states[possible[0]])}"
    spread = "uniform" if np.ptp(model.start[possible]) == 0 else "given distribution"
    return f"{spread} over {len(possible):,} states"


def _state_rows(solution: Solution, style: Style) -> Listing:
    titles = ["state", "gain", "bias"] if isinstance(solution, Average) else ["state", "value"]
    numbers = range(1, len(titles))
    if isinstance(solution.model, MDP):
        titles += ["action", "also best" if solution.evaluated is None else "greedy actions"]
    n = solution.model.n_states
    return Listing(titles, n, lambda s: _state_row(solution, s, style)[: len(titles)], numbers)


def _state_row(solution: Solution, s: int, style: Style) -> list[str]:
    state = solution.model.states[s]
    cells = [printable(state), style(solution.values[s], solution.errors[s])]
    if isinstance(solution, Average):
        cells.append(
            format(solution.bias[s], style_for(solution.bias, max(solution.bias_error, 1e-6)))
        )
    if not isinstance(solution.model, MDP) or solution.model.is_terminal[s]:
        return [*cells, "(terminal)", ""]
    for name, states in (
        ("target", solution.criterion.target),
        ("avoided", solution.criterion.avoid),
    ):
        if states is not None and states[s]:
            return [*cells, f"({name})", ""]
    best, action = solution.best_actions(state), solution.action(state)
    if solution.evaluated is None:
        best = [other for other in best if other != action]
    mixed = solution.choices[s] < 0
    return [*cells, "(mixed)" if mixed else printable(action), _some(best, len(best))]


def some_states(model: Model, states: Mask) -> str:
    listed = np.flatnonzero(states)
    return _some([model.states[s] for s in listed[:MAX_NAMES]], len(listed))


def _some(names: Sequence[Any], total: int, between: str = ", ") -> str:
    more = f" and {total - MAX_NAMES:,} more" if total > MAX_NAMES else ""
    return between.join(map(printable, names[:MAX_NAMES])) + more


def count(n: int, thing: str) -> str:
    return f"{n:,} {thing}{'' if n == 1 else 's'}"
