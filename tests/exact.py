"""An oracle in rational arithmetic, which shares no code with the package.

A model is {state: {action: [(probability, next state, reward), ...]}}, with floats as given.
"""

from collections import defaultdict
from fractions import Fraction
from itertools import product


def q(model, v, discount, state, action):
    outcomes = model[state][action]
    total = sum(Fraction(p) for p, _, _ in outcomes)
    return (
        sum(Fraction(p) * (Fraction(r) + Fraction(discount) * v[t]) for p, t, r in outcomes) / total
    )


def evaluate(model, policy, discount):
    """Gauss-Jordan on (I − γP) v = r. `policy` is {state: {action: weight}}."""
    states = list(model)
    rows = []
    for state in states:
        row = {other: Fraction(other == state) for other in [*states, "reward"]}
        weights = policy[state] if model[state] else {}
        for action, weight in weights.items():
            outcomes = model[state][action]
            share = Fraction(weight) / sum(map(Fraction, weights.values()))
            share /= sum(Fraction(p) for p, _, _ in outcomes)
            for p, successor, reward in outcomes:
                row[successor] -= Fraction(discount) * share * Fraction(p)
                row["reward"] += share * Fraction(p) * Fraction(reward)
        rows.append(list(row.values()))
    for i in range(len(rows)):  # diagonal dominance makes pivoting needless
        rows[i] = [x / rows[i][i] for x in rows[i]]
        for j in set(range(len(rows))) - {i}:
            rows[j] = [x - rows[j][i] * y for x, y in zip(rows[j], rows[i], strict=True)]
    return {state: row[-1] for state, row in zip(states, rows, strict=True)}


def solve(model, discount, sign=1):
    """Policy iteration, which ends at the exact optimum."""
    choice = {state: next(iter(actions)) for state, actions in model.items() if actions}
    while True:
        v = evaluate(model, {state: {action: 1} for state, action in choice.items()}, discount)
        better = {
            state: action
            for state in choice
            for action in model[state]
            if sign * q(model, v, discount, state, action) > sign * v[state]
        }
        if not better:
            return v
        choice |= better


INF = float("inf")


def policies(model):
    """Every deterministic policy."""
    alive = [state for state in model if model[state]]
    for actions in product(*(model[state] for state in alive)):
        yield dict(zip(alive, actions, strict=True))


def chain(model, policy, ends=()):
    """{state: (reward, {successor: chance})}, without the states in which the episode ends."""
    steps = {}
    for state in set(policy) - set(ends):
        outcomes, chances = model[state][policy[state]], defaultdict(Fraction)
        total = sum(Fraction(p) for p, _, _ in outcomes)
        for p, successor, _ in outcomes:
            chances[successor] += Fraction(p) / total
        steps[state] = sum(Fraction(p) * Fraction(r) for p, _, r in outcomes) / total, chances
    return steps


def reached(steps, state):
    seen, stack = {state}, [state]
    while stack:
        fresh = set(steps.get(stack.pop(), (0, ()))[1]) - seen
        seen |= fresh
        stack += fresh
    return seen


def closed_classes(steps):
    reach = {state: frozenset(reached(steps, state)) for state in steps}
    return {seen for state, seen in reach.items() if all(reach.get(t) == seen for t in seen)}


def absorb(steps, paid, known):
    """v = paid + P v, where `known` gives v in enough states for the chain to end."""
    rows = {
        s: {0: [(p, t, paid(s)) for t, p in steps[s][1].items()]} for s in steps if s not in known
    }
    ends = {s: {0: [(1, "end", value)]} for s, value in known.items()}
    model = {t: {} for _, chances in steps.values() for t in chances} | {"end": {}} | rows | ends
    return defaultdict(Fraction, evaluate(model, dict.fromkeys(model, {0: 1}), 1))  # noqa: RUF024


def mean(steps, states, paid):
    """The long-run mean over a closed class: that of one round trip, over its length."""
    home, inner = min(states), {s: steps[s] for s in states}

    def trip(paid):
        rest = absorb(inner, paid, {home: 0})
        return paid(home) + sum(p * rest[t] for t, p in steps[home][1].items())

    return trip(paid) / trip(lambda s: 1)


def gain(steps, paid=None):
    paid = paid or (lambda s: steps[s][0])
    means = {states: mean(steps, states, paid) for states in closed_classes(steps)}
    return absorb(steps, lambda s: 0, {s: g for states, g in means.items() for s in states})


def bias(steps):
    g, homes = gain(steps), {min(states): 0 for states in closed_classes(steps)}
    h = absorb(steps, lambda s: steps[s][0] - g[s], homes)
    level = gain(steps, h.__getitem__)
    return defaultdict(Fraction, {s: h[s] - level[s] for s in steps})


def chance(model, policy, target, avoid=()):
    steps = chain(model, policy, {*target, *avoid})
    stuck = {s: 0 for states in closed_classes(steps) for s in states}
    return absorb(steps, lambda s: 0, stuck | dict.fromkeys(target, 1))


def total(model, policy, target=None, missing=None):
    """None where the sum has no limit."""
    steps = chain(model, policy, target or ())
    recurrent = {s: states for states in closed_classes(steps) for s in states}
    v, g = absorb(steps, lambda s: steps[s][0], dict.fromkeys(recurrent, 0)), gain(steps)
    arrival = target is not None and chance(model, policy, target)
    for state in model:
        paying = [s for s in reached(steps, state) if s in recurrent and steps[s][0]]
        signs = {(g[s] > 0) - (g[s] < 0) for s in paying}
        if target is not None:
            v[state] = v[state] if arrival[state] == 1 else missing
        elif signs:
            v[state] = signs.pop() * INF if len(signs) == 1 and 0 not in signs else None
    return v


def best(model, value, sign):
    """Over all policies, passing over the totals that have no limit."""
    values = [value(policy) for policy in policies(model)]
    known = {s: [sign * v[s] for v in values if v[s] is not None] for s in model}
    return {s: sign * max(known[s]) if known[s] else None for s in model}


def induct(model, discount, last, steps, pick):
    """Backward induction. `pick(step, state, q)` gives a state's value from its actions'."""
    v = {s: Fraction(last[s]) for s in model}
    for step in reversed(range(steps)):
        qs = {s: {a: q(model, v, discount, s, a) for a in model[s]} for s in model}
        v = {s: pick(step, s, qs[s]) if model[s] else v[s] for s in model}
    return v
