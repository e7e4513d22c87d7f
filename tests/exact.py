"""An oracle in rational arithmetic, which shares no code with the package.

A model is {state: {action: [(probability, next state, reward), ...]}}, with floats as given.
"""

from fractions import Fraction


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
