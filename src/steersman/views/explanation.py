"""What a model is like, and one state's Bellman equation, as plain text."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from steersman.core.arrays import Mask
from steersman.core.errors import InputError, printable
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.planning.chains import reachable
from steersman.planning.graph import Graph
from steersman.planning.solution import Solution
from steersman.planning.undiscounted import infinite_totals
from steersman.views.digits import accuracy
from steersman.views.page import noted
from steersman.views.summary import about_model, count, some_states, start
from steersman.views.text import aligned

MAX_SHOWN = 12  # labels, rewards, or the terms of a sum
MAX_ACTIONS = 40


def description(model: Model, until: Any = None) -> str:
    """Needs only the graph, but for a cycle with rewards of both signs."""
    facts = [*about_model(model), ("Start", start(model)), *_structure(model)]
    target = None if until is None else model.select(until)
    for name in model.reward_names[:MAX_SHOWN] or [None]:
        facts += _criteria(model.with_reward(name), name, target)
    facts.append(
        ("Other criteria", "always finite: a discount below 1, a horizon, the average, reach")
    )
    return "\n".join(aligned([*facts, *noted(model.notes)]))


def _structure(model: Model) -> Iterable[tuple[str, str]]:
    if model.labels:
        named = [f"{printable(name)} ({mask.sum():,})" for name, mask in model.labels.items()]
        yield "Labels", ", ".join(named[:MAX_SHOWN] + ["…"] * (len(named) > MAX_SHOWN))
    yield "Unreachable", some_states(model, ~reachable(model.dynamics, model.start > 0)) or "none"
    graph, every = Graph(model.dynamics), np.ones(model.n_pairs, np.bool_)
    leader = graph.components(every).leaders(model.n_states)
    sizes = np.bincount(leader)
    closed = np.count_nonzero(sizes) - len(np.unique(leader[graph.state_of[graph.leaving(leader)]]))
    largest = f"the largest has {count(int(sizes.max()), 'state')}"
    yield (
        "Classes",
        f"{np.count_nonzero(sizes):,} that communicate, {closed:,} of them closed; {largest}",
    )
    endless = ~graph.surely_reach(model.is_terminal, every)
    if isinstance(model, MDP):
        yield (
            "Can go on for ever in",
            some_states(model, graph.end_components(every).members) or "none",
        )
    if model.is_terminal.any():
        yield "May never end from", some_states(model, endless) or "none"


def _criteria(model: Model, name: str | None, target: Mask | None) -> Iterable[tuple[str, str]]:
    paid, what = model.dynamics.rewards, "cost" if model.costs else "reward"
    yield (
        f"{what.title()} {printable(name or '')}".strip(),
        f"from {paid.min():g} to {paid.max():g} a step",
    )
    senses = (
        {"  most total": 1.0, "  least total": -1.0} if isinstance(model, MDP) else {"  total": 1.0}
    )
    for title, sign in senses.items():
        try:
            values = infinite_totals(model, target, sign)
        except InputError as error:
            yield title, str(error).removeprefix("the total reward ").partition("; use")[0]
            continue
        ends = [(end, values == end) for end in (np.inf, -np.inf)]
        parts = [f"{end} in {some_states(model, states)}" for end, states in ends if states.any()]
        yield title, "; ".join(parts) or "finite in every state"


def equation(model: Model, state: Hashable, solution: Solution | None) -> str:
    """With the solution's numbers, or else with γ and v(s') left as symbols."""
    s, pairs = model.states.index(state), model.pairs_in(state)
    name, target = printable(model.states[s]), solution and solution.criterion.target
    if pairs.start == pairs.stop or (target is not None and target[s]):  # type: ignore[index]
        return f"v({name}) = 0, as the episode ends there"
    lines = []
    for pair in range(pairs.start, pairs.stop)[:MAX_ACTIONS]:
        left = f"v({name})"
        if isinstance(model, MDP):
            left = f"q({name}, {printable(model.actions[model.pair_actions[pair]])})"
        lines.append(f"{left} = {_right_side(model, pair, None, solution)}")
        if solution:
            lines.append(
                f"{' ' * len(left)} = {_right_side(model, pair, solution.values, solution)}"
            )
            best = "  (best)" * bool(isinstance(model, MDP) and solution.is_best[pair])
            lines.append(f"{' ' * len(left)} = {solution.q[pair]:.7g}{best}")
    lines += ["…"] * (pairs.stop - pairs.start > MAX_ACTIONS)
    if isinstance(model, MDP):
        least = solution.minimize if solution else model.costs
        value = f" = {solution.values[s]:.7g}" if solution else ""
        lines.append(f"v({name}) = {'min' if least else 'max'} of q({name}, a){value}")
    if solution:
        lines.append(f"The values are {accuracy(solution)}, and shown to 7 digits.")
    return "\n".join([*lines, *aligned(noted(model.notes))])


def _right_side(model: Model, pair: int, v: Any, solution: Solution | None) -> str:
    row = model.dynamics.matrix(slice(pair, pair + 1))
    terms = [
        f"{row.data[k]:.7g} × "
        + (f"v({printable(model.states[t])})" if v is None else f"{v[t]:.7g}")
        for k in np.sort(np.argsort(-row.data, kind="stable")[:MAX_SHOWN])
        for t in [row.indices[k]]
    ]
    terms += [f"{row.nnz - MAX_SHOWN:,} more terms"] * (row.nnz > MAX_SHOWN)
    discount = f"{solution.discount:g}" if solution else "γ"
    return f"{model.dynamics.rewards[pair]:.7g} + {discount} × ({' + '.join(terms)})"
