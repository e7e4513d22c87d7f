"""Policies over the states."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from steersman.core.arrays import Floats, Integers
from steersman.models.names import Names
from steersman.models.policy import Policy
from steersman.planning.bellman import GREEDY
from steersman.planning.solution import Solution
from steersman.views.plots import canvas
from steersman.views.plots.canvas import BLUE, MAX_NAMED, RED, Style, drawing, framed, literal
from steersman.views.plots.cells import plane
from steersman.views.plots.positions import Placed, placed

TIED = 0.25  # the strength of an action that is as good as the chosen one
MAX_DOTS = 5000


class Marks(NamedTuple):
    followed: Policy
    strength: Floats  # for each pair: its chance, or TIED
    faint: str  # what a weak mark means
    when: str


def marks(solution: Solution) -> Marks:
    assert solution.policy is not None
    mdp, chances = solution.policy.mdp, solution.policy.probabilities
    over = solution.criterion.ends(mdp)[mdp.pair_states]
    if solution.evaluated is not None or solution.criterion.rule != GREEDY:
        return Marks(solution.policy, np.where(over, 0.0, chances), "less likely", when(solution))
    strength = np.where(over, 0.0, np.maximum(chances, TIED * solution.is_best))
    return Marks(solution.policy, strength, "as good", when(solution))


def when(solution: Solution) -> str:
    steps = solution.criterion.horizon
    return f"at the first of {steps:,} steps" if steps else ""


@drawing
def policy(ax: Axes, marked: Marks, place: Placed) -> None:
    mdp = marked.followed.mdp
    cell = place.of(mdp.pair_states, mdp.n_states)
    pairs = np.flatnonzero((marked.strength > 0) & (cell >= 0))
    cell, strength, actions = cell[pairs], marked.strength[pairs], mdp.pair_actions[pairs]
    span, names = _levels(mdp.actions, actions)
    levels = span[actions]
    if place.variables == 2:
        order, chosen = np.argsort(strength, kind="stable"), np.full(len(place.states), np.nan)
        chosen[cell[order]] = levels[order]  # the strongest comes last, and stays
        _map(ax, place, chosen, span, names)
    elif place.variables:
        _dots(ax, place.at[cell, 0], levels, strength, marked.faint)
        framed(ax, "state", "action")
        if names:
            canvas.name_rows(ax, names)
    elif len(states := np.unique(cell)) <= MAX_NAMED:
        _dots(ax, levels, np.searchsorted(states, cell), strength, marked.faint)
        framed(ax, "action", "")
        canvas.name_rows(ax, (literal(mdp.states[s]) for s in states))
        if names:
            slanted: Style = {"rotation": 30, "ha": "right"} if len("".join(names)) > 40 else {}
            ax.set_xticks(range(len(names)), names, **slanted)
            ax.set_xlim(-0.5, len(names) - 0.5)
    else:
        _counts(ax, mdp.actions, np.bincount(actions, marked.followed.probabilities[pairs]))
    if marked.when:
        ax.set_title(marked.when, loc="right", fontsize="small")


def _levels(actions: Names, taken: Integers) -> tuple[Floats, list[str]]:
    """A height for each action: itself, if a number. Others are numbered, and named if few."""
    place = placed(actions, np.zeros(len(actions), np.bool_), None)
    if place.variables == 1:
        return place.at[:, 0], []
    shown = np.arange(len(actions)) if len(actions) <= 7 else np.unique(taken)
    names = [literal(actions[a]) for a in shown] if len(shown) <= MAX_NAMED else []
    return np.searchsorted(shown, np.arange(len(actions))).astype(float), names


def _map(ax: Axes, place: Placed, chosen: Floats, span: Floats, names: list[str]) -> None:
    cells = plane(ax, place.at, "the policy's choice, or its likeliest")
    if names:
        cells.classify(chosen, names)
    else:
        cells.shade(chosen, "action", span)
        cells.write(chosen, np.isnan(chosen))


def _dots(ax: Axes, x: np.ndarray, y: np.ndarray, strength: Floats, faint: str) -> None:
    if len(x) > MAX_DOTS:  # at random, since a stride could fall in step with the actions
        kept = np.random.default_rng(0).choice(len(x), MAX_DOTS, replace=False)
        x, y, strength = x[kept], y[kept], strength[kept]
        ax.set_title(f"a sample of {MAX_DOTS:,}", loc="right", fontsize="small")
    size, strong = np.clip(3000 / max(len(x), 1), 6, 90), strength > 0.5
    ax.scatter(x[strong], y[strong], size, BLUE, label="the policy's choice", zorder=3)
    if not strong.all():
        sizes = size * np.sqrt(2 * strength[~strong])
        ax.scatter(x[~strong], y[~strong], sizes, facecolors="none", edgecolors=RED, label=faint)
        ax.legend(frameon=False, fontsize="small", ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    canvas.whole_ticks(ax.xaxis, ax.yaxis)


def _counts(ax: Axes, actions: Names, counts: np.ndarray) -> None:
    commonest = np.argsort(-counts, kind="stable")[: min(MAX_NAMED, np.count_nonzero(counts))]
    ax.barh(range(len(commonest)), counts[commonest], 0.6, color=BLUE)
    framed(ax, "states in which the policy takes it", "")
    canvas.name_rows(ax, (literal(actions[a]) for a in commonest))
