"""Solves one ordinary model under each criterion, and says what the oracle finds wrong."""

import numpy as np
from oracle import Oracle

import steersman as st

RTOL, LEAST, LARGEST = 1e-6, 1e-270, 1e270


class FaultError(AssertionError):
    """A false bound, a state that misses the tolerance, a poor policy, or a refusal."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


class Trial:
    def __init__(self, model, rng, ending):
        self.model, self.rng, ends = model, rng, model.ends if ending else []
        self.mdp, self.place, self.actions = model.shuffled(rng, ends)
        self.oracle = Oracle(model, ends)
        self.r = self.oracle.array(model.r)

    def solved(self, call, *args, **options):
        """The answer, or the best bounds of a refusal."""
        self.refusal = None
        try:
            return call(*args, **options)
        except st.NotConverged as error:
            self.refusal = error
            return error.solution

    def taken(self, policy):
        return self.actions[np.arange(len(self.place)), policy.choices[self.place].clip(min=0)]

    def weights(self, policy):
        found = np.ones(self.model.r.shape)
        states = np.argsort(self.place)[self.mdp.pair_states]
        found[states, self.actions[states, self.mdp.pair_actions]] = policy.probabilities
        found = self.oracle.array(found)
        return found / found.sum(1, keepdims=True)

    def judge(self, found, best, earned, size, sign=1, infinite=None):
        """All as if maximising. `size` is the |reward| that the policy can expect."""
        oracle = self.oracle
        lower, upper = (sign * x[self.place] for x in (found.lower, found.upper)[::sign])
        infinite = np.zeros(len(best), bool) if infinite is None else infinite
        if (wrong := infinite & ((lower != upper) | (lower != best.astype(float)))).any():
            raise FaultError("false bound", f"state {wrong.argmax()} has an infinite value")
        lower, upper, best, earned, size = (
            x[~infinite] for x in (lower, upper, best, earned, size)
        )
        noise = oracle.eps * 10 * size + oracle.number("1e-400")
        self.none(best - noise > oracle.array(upper), "false bound", best, upper)
        self.none(best + noise < oracle.array(lower), "false bound", best, lower)
        if self.refusal:
            beyond = np.maximum(size, abs(best)).max(initial=0) > LARGEST
            kind = "too many steps" if self.most_steps() > LARGEST else "refusal"
            raise FaultError("beyond float64" if beyond else kind, self.refusal)
        allowed = np.where(abs(best) < LEAST, np.inf, RTOL * size.astype(float))
        self.none((upper - lower) / 2 > allowed, "tolerance missed", best, upper - lower)
        self.none((best - earned).astype(float) > allowed, "poor policy", best, earned)

    def most_steps(self):
        """To the end, by the first action, if that surely comes."""
        oracle, ones = self.oracle, self.oracle.array(np.ones(self.model.r.shape))
        steps = oracle.evaluate(oracle.taking(np.zeros(oracle.n, int)), oracle.never, ones).max()
        return steps if steps * oracle.never < 1e-100 else 0

    def none(self, wrong, kind, true, found):
        for s in np.flatnonzero(wrong)[:1]:
            raise FaultError(
                kind, f"{wrong.sum()} states, as {float(true[s])!r}, {float(found[s])!r}"
            )

    def optimum(self, found, r, leak, epsilon=0):
        """The best values, those of the policy found, and its expected |reward|."""
        oracle, taken = self.oracle, self.taken(found)
        policy = self.weights(found.policy)
        earned, size = oracle.evaluate(policy, leak, r, abs(r))
        _, best = oracle.improved(taken, r, leak, None if epsilon else earned, epsilon)
        return np.maximum(best, earned), earned, size


def discounted(model, rng):
    trial = Trial(model, rng, rng.random() < 0.5)
    discount = rng.choice([0.9, 0.99, 0.999, 1 - 1e-9])
    found = trial.solved(st.solve, trial.mdp, discount)
    trial.judge(found, *trial.optimum(found, trial.r, 1 - trial.oracle.number(discount)))


def exploring(model, rng):
    trial, discount = Trial(model, rng, rng.random() < 0.5), rng.choice([0.9, 0.99, 0.999])
    found, number = trial.solved(st.solve, trial.mdp, discount, epsilon=0.1), trial.oracle.number
    trial.judge(found, *trial.optimum(found, trial.r, 1 - number(discount), number(0.1)))


def total(model, rng):
    trial = Trial(model, rng, True)
    found = trial.solved(st.solve, trial.mdp, 1)
    best, earned, size = trial.optimum(found, trial.r, trial.oracle.never)
    # A finite total may pass even the oracle's 1e2000, so where the solver refuses, assume one.
    endless = (abs(earned) * trial.oracle.never > 1e-300).astype(bool)
    endless |= np.isinf(found.values[trial.place]) & (size > LARGEST).astype(bool)
    trial.judge(found, best, earned, size, infinite=endless & (not trial.refusal))


def reach(model, rng):
    trial, sign = Trial(model, rng, True), int(rng.choice([1, 1, -1]))
    oracle, target = trial.oracle, np.arange(len(model.r)) == model.ends[0]
    found = trial.solved(st.reach, trial.mdp, trial.place[target].tolist(), minimize=sign < 0)
    best, earned, size = trial.optimum(
        found, sign * oracle.ahead(oracle.array(target)), oracle.never
    )
    paid = oracle.array(target)
    trial.judge(found, best + sign * paid, earned + sign * paid, size + paid, sign)


def average(model, rng):
    trial = Trial(model, rng, rng.random() < 0.2)
    found, oracle, r = trial.solved(st.solve_average, trial.mdp), trial.oracle, trial.r
    taken = trial.taken(found)
    earned, size = oracle.evaluate(oracle.taking(taken), oracle.never, r, abs(r)) * oracle.never
    leak = oracle.number("1e-50" if oracle.is_decimal else "1e-9")
    better, best = oracle.improved(taken, r, leak)[0], earned
    if (better != taken).any():
        best = np.maximum(
            oracle.evaluate(oracle.taking(better), oracle.never, r)[0] * oracle.never, best
        )
    trial.judge(found, best, earned, size)


def horizon(model, rng):
    trial, steps = Trial(model, rng, rng.random() < 0.5), int(rng.choice([5, 30, 100]))
    found, oracle = trial.solved(st.solve, trial.mdp, horizon=steps), trial.oracle
    if oracle.is_decimal and oracle.n > 300:  # a few sums need no more than long doubles
        trial.oracle = oracle = Oracle(model, np.flatnonzero(oracle.over), decimals=False)
    r, states = oracle.array(model.r), np.arange(oracle.n)
    best = earned = size = oracle.array(np.zeros(oracle.n))
    for step in reversed(range(steps)):
        taken = states, trial.taken(found.policy.at(step))
        best = (r + oracle.ahead(best)).max(1) * ~oracle.over
        earned, size = (
            (x + oracle.ahead(v))[taken] * ~oracle.over for x, v in ((r, earned), (abs(r), size))
        )
    trial.judge(found, best, earned, size)


def stationary(model, rng):
    """Of the chain of the first action, which in every family is one that goes on."""
    trial = Trial(model, rng, False)
    first, oracle = trial.actions.argmin(1)[np.argsort(trial.place)], trial.oracle
    chain = st.chain(trial.mdp, first)
    found, recurrent = trial.solved(getattr, chain, "stationary"), chain.recurrent[trial.place]
    policy = oracle.taking(np.zeros(oracle.n, int))
    start = np.zeros(oracle.n)
    start[np.argsort(trial.place)[[group.states[0] for group in chain.classes if group.closed]]] = 1
    true = oracle.visits(policy, start) * oracle.never + oracle.array(oracle.over & recurrent)
    trial.judge(found, true, true, true)


def visits(model, rng):
    trial = Trial(model, rng, True)
    first, oracle = trial.actions.argmin(1)[np.argsort(trial.place)], trial.oracle
    start = rng.choice(np.flatnonzero(~oracle.over))
    chain = st.chain(trial.mdp, first, start=int(trial.place[start]))
    found, policy = trial.solved(getattr, chain, "visits"), oracle.taking(np.zeros(oracle.n, int))
    true = oracle.visits(policy, np.arange(oracle.n) == start)
    flows = (
        oracle.p * policy.ravel()[oracle.pair] * true[oracle.state] * oracle.over[oracle.successor]
    )
    np.add.at(true, oracle.successor, flows)
    endless = chain.recurrent[trial.place] & ~oracle.over & (true > 0).astype(bool)
    trial.judge(found, true, true, true, infinite=endless)


CRITERIA = discounted, exploring, total, reach, average, horizon, stationary, visits


def attempt(model, criterion, seed):
    with np.errstate(over="ignore"):  # as where the oracle's numbers become floats
        criterion(model, np.random.default_rng([seed, CRITERIA.index(criterion)]))
