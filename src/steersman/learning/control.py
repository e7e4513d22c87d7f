"""The rules that learn q (Sutton and Barto, sections 5.4 and 6.4 to 6.6).

Each moves q(s, a) towards a target. Where an episode was cut off rather than ended, the target
counts what is expected of the state that it had reached.
"""

from typing import Any

import numpy as np

from steersman.core import exploration
from steersman.core.arrays import Floats, Indices
from steersman.core.exploration import best_action, towards
from steersman.core.jit import inline, signed
from steersman.core.rounding import dot
from steersman.core.schedules import Schedule
from steersman.learning.sampling import draw
from steersman.learning.sources import Learner

MEMORY = 100.0  # the largest m in the default step size
RECENCY = 6.0  # Monte Carlo weighs a return by this power of its episode's number, at most
CYCLE_DECAY = 5.0  # over a whole run, the q of a free cycle may fall by so many factors of e
LENGTHS = 100  # about so many recent episodes make up the mean length


def memory_at(discount: float) -> float:
    """The m of the default step size: twice the effective horizon 1/(1 − γ)."""
    return 1 / max((1 - discount) / 2, 1 / MEMORY)


@inline
def bootstrapping_step(memory: float, visits: float) -> float:
    """m / (m + n). With 1/n, a target that rests on q converges very slowly."""
    return memory / (memory + visits)


class Control(Learner):
    """`exploring` gives ε or, if `softly`, the temperature. A `stepping` of 0 means the default."""

    def __init__(
        self,
        state_ptr: Indices,
        discount: float,
        horizon: int,
        sign: float,
        exploring: Schedule,
        softly: bool,
        stepping: Schedule,
    ) -> None:
        super().__init__(state_ptr, discount, horizon)
        self.sign, self.exploring, self.softly, self.stepping = sign, exploring, softly, stepping
        self.visits = np.zeros(state_ptr[-1])
        self.q = np.zeros(len(self.visits) + len(self.mask))  # with room for one masked state
        self.chances, self.pair = np.zeros(np.diff(state_ptr).max()), 0
        self.exploration, self.size = 0.0, 0.0  # of this episode
        self.memory, self.length = memory_at(discount), MEMORY

    def default_step(self, pair: int) -> float:
        return bootstrapping_step(self.memory, self.visits[pair])

    def begin(self, state: int) -> int:
        if self.discount == 1 and self.episode:  # the effective horizon is an episode's length
            self.length = towards(self.length, self.step, 1 / min(self.episode, LENGTHS))
            self.memory = min(self.length, MEMORY)
        self.episode, self.step = self.episode + 1, 0
        self.exploration = self.exploring.at(self.episode)
        self.size = self.stepping.at(self.episode)
        self.pair = self.choose(state)
        return self.pair

    def observe(self, reward: float, state: int, ended: bool, cut: bool) -> int:
        pair, self.step = self.pair, self.step + 1
        ahead = 0.0 if ended else self.ahead(state)
        self.update(pair, self.sign * reward + self.discount * ahead)
        self.pair = -1 if ended or cut else self.choose(state)
        return self.pair

    def ahead(self, state: int) -> float:
        """What the next state is taken to be worth."""
        raise NotImplementedError

    def update(self, pair: int, target: float) -> None:
        size = self.size or self.default_step(pair)
        self.q[pair], self.visits[pair] = towards(self.q[pair], target, size), self.visits[pair] + 1

    def choose(self, state: int) -> int:
        first, q = signed(self.state_ptr[state]), self.q[self.options(state)]
        if self.softly:
            self.weigh(q)
            return first + draw(self.chances[: len(q)], self.rng)
        if self.rng.random() < self.exploration:
            return first + self.random_action(len(q))
        return first + max(best_action(q, self.rng), 0)

    def of(self, state: int) -> slice:
        return slice(self.state_ptr[state], self.state_ptr[state + 1])

    def options(self, state: int) -> slice:
        """Where `q` has the values of the state just reached, with −inf for a masked action."""
        own = self.of(state)
        if not self.masked:
            return own
        q, spare = self.q[own], len(self.q) - len(self.mask)
        for a in range(len(q)):
            self.q[spare + a] = q[a] if self.mask[a] else -np.inf
        return slice(spare, len(self.q))

    def weigh(self, q: Floats) -> None:
        """Fill `chances` with the exploring policy."""
        if self.softly:
            exploration.softmax(q, max(self.exploration, 1e-300), self.chances)
        else:
            exploration.epsilon_greedy(q, self.exploration, 0.0, self.chances)

    def expected(self, state: int) -> float:
        self.weigh(self.q[self.options(state)])
        return dot(self.q[self.of(state)], self.chances)


class QLearning(Control):
    """r + γ max q(s', a')."""

    def ahead(self, state: int) -> float:
        q, best = self.q[self.options(state)], -np.inf
        for a in range(len(q)):
            best = max(best, q[a])
        return best


class DoubleQLearning(Control):
    """r + γ q₂(s', argmax q₁(s', ·)) for q₁, and the reverse (section 6.7).

    A maximum of noisy estimates is too high. With no discount, that bias builds up around every
    cycle that costs nothing, until q is meaningless. Here q₁ and q₂ are `q` ± `gap`.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.gap, self.side = np.zeros(len(self.q)), 1.0  # the side that is to be updated
        self.last_episode = np.zeros(len(self.state_ptr) - 1, np.int64)  # to enter each state

    def default_step(self, pair: int) -> float:
        return bootstrapping_step(self.memory, self.visits[pair] // 2)

    def ahead(self, state: int) -> float:
        q, gap = self.q[self.options(state)], self.gap[self.of(state)]
        best, value = -np.inf, 0.0
        for a in range(len(q)):
            if q[a] + self.side * gap[a] > best:
                best, value = q[a] + self.side * gap[a], q[a] - self.side * gap[a]
        if self.last_episode[state] == self.episode and value > 0:
            # A free cycle would keep for ever any q that early luck gave it. So a step that closes
            # a cycle has a discount, which tends to 1 with the visits.
            value *= 1 - CYCLE_DECAY / (CYCLE_DECAY + self.memory + self.visits[self.pair] / 2)
        self.last_episode[state] = self.episode
        return value

    def update(self, pair: int, target: float) -> None:
        change = self.default_step(pair) * (target - self.q[pair] - self.side * self.gap[pair])
        self.q[pair] += change / 2
        self.gap[pair] += self.side * change / 2
        self.visits[pair] += 1
        self.side = 1.0 if self.rng.random() < 0.5 else -1.0


class ExpectedSarsa(Control):
    """r + γ Σ π(a' | s') q(s', a')."""

    def ahead(self, state: int) -> float:
        return self.expected(state)


class Sarsa(Control):
    """r + γ q(s', a'), for the action that is then taken."""

    def observe(self, reward: float, state: int, ended: bool, cut: bool) -> int:
        pair, self.step = self.pair, self.step + 1
        self.pair = -1 if ended else self.choose(state)
        ahead = 0.0 if ended else self.q[self.pair]
        self.update(pair, self.sign * reward + self.discount * ahead)
        return self.pair


class MonteCarlo(Control):
    """The return G, at every visit, once the episode is over."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.pairs, self.rewards = np.zeros(self.horizon, np.int64), np.zeros(self.horizon)
        self.weights, self.weight = np.zeros(len(self.q)), 1.0  # by pair; and of this episode

    def default_step(self, pair: int) -> float:
        """A weighted mean. Old returns are those of a worse policy, and in a plain mean they would
        hold down the actions that are now seldom tried."""
        self.weights[pair] += self.weight
        return float(self.weight / self.weights[pair])

    def observe(self, reward: float, state: int, ended: bool, cut: bool) -> int:
        self.pairs[self.step], self.rewards[self.step] = self.pair, self.sign * reward
        self.step += 1
        if ended or cut:
            gain = 0.0 if ended else self.expected(state)
            for t in range(self.step - 1, -1, -1):
                gain = self.rewards[t] + self.discount * gain
                self.update(self.pairs[t], gain)
            # Short episodes take few rounds of improvement, so their old returns stay of use.
            self.weight *= (1 + 1 / self.episode) ** min(self.length / 2, RECENCY)
        self.pair = -1 if ended or cut else self.choose(state)
        return self.pair


RULES: dict[str, type[Control]] = {
    "monte-carlo": MonteCarlo,
    "sarsa": Sarsa,
    "expected-sarsa": ExpectedSarsa,
    "q-learning": QLearning,
}
