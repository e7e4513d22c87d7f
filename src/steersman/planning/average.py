"""The long-run reward a step, and the bias.

The gain of a state is the best expected gain of the end component in which it ends up, which is a
total reward. The policy is a discounted one for γ near 1, and the lower bound is its own gain.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steersman.core.arrays import Floats, Mask, frozen
from steersman.core.progress import Progress
from steersman.core.rounding import UNIT
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.rows import NO_REWARDS
from steersman.planning.bellman import Bellman
from steersman.planning.bracketed import Bracketed
from steersman.planning.chains import Chain
from steersman.planning.checker import SAFETY, Tolerance, cancelled, error_of
from steersman.planning.gains import component_gains, nearly_undiscounted
from steersman.planning.reduction import Question
from steersman.planning.task import Task
from steersman.planning.totals import Settled, Totals
from steersman.planning.transient import Bounds

LEAKS = 1e-6, 1e-9, 1e-12  # 1 − γ, for each try at a policy
TIGHT = Tolerance(rtol=1e-10)  # to aim for, as the bias multiplies an error in the gain


def solve_gain(task: Task) -> Average:
    dynamics, rounding = task.solved()
    dynamics = dynamics._replace(rewards=frozen(task.criterion.sign * dynamics.rewards))
    (lower, upper), chain = gains(dynamics, rounding, task.progress), dynamics
    chosen, tries = task.model.dynamics.state_ptr[:-1], 0
    tolerance = task.tolerance._replace(floor=cancelled(dynamics, rounding))
    for leak in LEAKS if dynamics.has_choices else ():
        choices = nearly_undiscounted(dynamics, rounding, leak, task.progress).choices
        tries += 1
        followed = Bellman(dynamics, 1.0, 1.0).following(choices).dynamics
        earned = gains(followed, rounding, task.progress)[0]
        if tries == 1 or (upper - earned).max() < (upper - lower).max():
            lower, chain, chosen = earned, followed, dynamics.state_ptr[:-1] + choices
        if tolerance.excess(lower, upper) <= 1:
            break
    if (lower <= 0).all() and (upper >= 0).all():  # nothing is left but rounding
        tolerance = tolerance._replace(floor=1e5 * tolerance.floor)
    bounds = Bounds(lower, upper, chosen, max(tries, 1))
    return Average.proven(task, bounds, tolerance, solve_gain, chain, rounding)


def gains(model: Dynamics, rounding: Rounding, progress: Progress) -> tuple[Floats, Floats]:
    """Bounds on the best gain of each state. That of a terminal state is 0."""
    totals, every = Totals.of(model, rounding, progress), np.ones(len(model.rewards), np.bool_)
    ends, values = totals.graph.end_components(every), np.zeros(model.n_states)
    if not ends.members.any():
        return values, values.copy()
    low, high, *_ = component_gains(model, rounding, ends, ends.members, progress)
    if np.ptp(ends.leader[ends.members]) == 0 and not model.is_terminal.any():
        return values + low[ends.members][0], values + high[ends.members][0]
    source, found = ends.members | model.is_terminal, []
    for stops in low, high:
        question = Question(every, np.zeros(len(every)), NO_REWARDS, source, ends, stops)
        found.append(totals.solve(Settled(values, model.state_ptr[:-1].copy(), question), TIGHT))
    return found[0].lower, found[1].upper


@dataclass(frozen=True, eq=False, repr=False)
class Average(Bracketed):
    """`values` are the gains. `q` is r − gain + E[bias], and `advantage` is q − bias."""

    _chain: Dynamics  # under the policy, as if maximising
    _rounding: Rounding

    @property
    def bias(self) -> Floats:
        """What the policy earns from each state beyond its gain, over all time.

        Its mean is 0 under the stationary distribution of each recurrent class.
        """
        return frozen(self._signed(self._bias[0]))

    @property
    def bias_error(self) -> float:
        """No entry of `bias` is further than this from the true bias of `policy`."""
        return self._bias[1]

    @cached_property
    def q(self) -> Floats:
        ahead = Bellman(self.model.dynamics, 1.0, 1.0).q(self.bias)
        return frozen(ahead - self.values[self.model.pair_states])

    @cached_property
    def advantage(self) -> Floats:
        return frozen(self.q - self.bias[self.model.pair_states])

    @cached_property
    def is_best(self) -> Mask:
        """Of the pairs that keep the gain, those that may have the best q, and the policy's."""
        keeps_gain = self._not_ruled_out()
        q = np.where(keeps_gain, self._signed(self.q), -np.inf)
        margin = 2 * (self.bias_error + self.error_bound) + 1e-14 * float(abs(self.bias).max())
        best: Mask = keeps_gain & (q >= self._best_of_state(q) - margin)
        best[self._chosen] |= self.evaluated is None
        return frozen(best)

    @cached_property
    def _bias(self) -> tuple[Floats, float]:
        """The total of r − gain until a home state of the class, less its long-run mean."""
        chain, rounding, quiet = self._chain, self._rounding, Progress(False)
        homes = (
            Chain(chain, rounding, self.model.states, self.model.start).homes | chain.is_terminal
        )
        lower, upper = gains(chain, rounding, quiet)
        gain, alive = lower / 2 + upper / 2, ~chain.is_terminal
        unsure = error_of(lower, upper) + rounding.relative * float(abs(chain.rewards).max())
        rounding = rounding._replace(relative=2 * UNIT, absolute=rounding.absolute + unsure)
        totals = Totals.of(chain, rounding, quiet)
        question = Question(~homes[alive], chain.rewards - gain[alive], NO_REWARDS, homes)
        settled = Settled(np.zeros(len(gain)), chain.state_ptr[:-1].copy(), question)
        lower, upper, *_ = totals.solve(settled, TIGHT)
        if not np.isfinite(upper - lower).all():
            return np.zeros(len(gain)), np.inf
        h, exact = lower / 2 + upper / 2, rounding._replace(relative=0.0, absolute=0.0)
        low, high = gains(chain._replace(rewards=frozen(h[alive])), exact, quiet)
        error = (upper - lower).max() + (high - low).max() / 2 + 8 * UNIT * abs(h).max()
        return h - (low / 2 + high / 2), SAFETY * float(error)
