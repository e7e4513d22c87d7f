"""Total reward and reachability: what the graph settles, and the question that is left.

Everything here maximises, with the rewards multiplied by a sign.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Indices, Mask, extremes, first
from steersman.core.progress import Progress
from steersman.core.rounding import UNIT
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.rows import NO_REWARDS
from steersman.planning.bellman import Bellman
from steersman.planning.gains import component_gains
from steersman.planning.graph import EndComponents, Graph
from steersman.planning.reduction import Question, Reduction, lift, reduce
from steersman.planning.shaping import shaped
from steersman.planning.tolerance import Bounds, Tolerance
from steersman.planning.transient import tightening


class NoLimitError(Exception):
    """A total that is neither finite nor infinite, because of this cycle of states."""

    def __init__(self, cycle: list[int], opposed: int | None = None) -> None:
        self.cycle = cycle
        self.opposed = opposed  # a state that may gain without limit there, or lose so elsewhere


class Settled(NamedTuple):
    """The values and pairs of the states that need no arithmetic, and the question of the rest."""

    values: Floats
    chosen: Indices
    question: Question
    doubtful: bool = False  # whether a cycle with rewards of both signs may break even
    shaping: float = 0.0  # the largest h that the question's rewards were shaped by


@dataclass
class Totals:
    """The analyses of one model."""

    graph: Graph
    rounding: Rounding
    progress: Progress

    @classmethod
    def of(cls, dynamics: Dynamics, rounding: Rounding, progress: Progress) -> Totals:
        return cls(Graph(dynamics), rounding, progress)

    def solve(self, settled: Settled, tolerance: Tolerance, start: Indices | None = None) -> Bounds:
        """The first bounds that meet the tolerance, or the closest. `start` is a first policy."""
        if not settled.question.pairs.any():
            return Bounds(settled.values, settled.values.copy(), settled.chosen)
        problem = self.reduced(settled)
        least, most = extremes(problem.dynamics.rewards)
        start = None if start is None else problem.taking(start)
        for found in tightening(problem, self.progress, start):
            if tolerance.is_met(bounds := self._lifted(settled, problem, found)):
                break
            if least < 0 < most and not tolerance.is_absolute and not settled.shaping:
                bounds = bounds._replace(
                    sizes=self._sizes(problem, found.chosen).take(problem.node)
                )
                if tolerance.is_met(bounds):
                    break
        return bounds

    def reduced(self, settled: Settled) -> Reduction:
        rounding = self.rounding
        if settled.shaping:
            share = rounding.row + rounding.relative + (rounding.terms + 4) * UNIT
            errors = np.full(len(settled.question.pairs), 2 * share * settled.shaping)
            rounding = rounding._replace(relative=rounding.relative + UNIT).adding(errors)
        problem = reduce(self.graph, rounding, settled.question)
        if settled.doubtful:
            self._refuse_even_cycles(problem, settled.question)
        return problem

    def _lifted(self, settled: Settled, problem: Reduction, found: Bounds) -> Bounds:
        """In the states and pairs of the model itself."""
        lift(self.graph, settled.question, problem.origin[found.chosen[1:]], settled.chosen)
        lower, upper = found.lower.take(problem.node), found.upper.take(problem.node)
        if settled.shaping:
            unsure = 4 * UNIT * (settled.shaping + np.maximum(upper, -lower)) * (problem.node > 0)
            lower, upper = lower - unsure, upper + unsure
        lower += settled.values
        upper += settled.values
        return found._replace(lower=lower, upper=upper, chosen=settled.chosen)

    def _sizes(self, problem: Reduction, chosen: Indices) -> Floats:
        """A lower bound on the total of |reward| under a policy."""
        model = problem.dynamics
        chain = Bellman(model, 1.0, 1.0).following(chosen - model.state_ptr[:-1]).dynamics
        totals = Totals.of(chain, problem.rounding.exact_rewards(), self.progress)
        sizes = totals.solve(totals.total(abs(chain.rewards), None), Tolerance(rtol=0.01)).lower
        return np.where(np.isfinite(sizes), sizes, 0.0)

    def discounted(self, rewards: Floats, ends: Mask, discount: float) -> Settled:
        graph, pairs = self.graph, ~self.graph.pairs_of(ends)
        source = graph.states_of(pairs & (rewards > 0 if rewards.max() > 0 else rewards < 0))
        question = Question(
            pairs, rewards, NO_REWARDS, source, discount=discount, leak=1 - discount
        )
        return Settled(np.zeros(graph.n), self._first_pairs(), question)

    def reach(self, target: Mask, avoid: Mask, sign: float) -> Settled:
        graph, chosen = self.graph, self._first_pairs()
        pairs, free = graph.pairs_of(~(target | avoid)), None
        if sign > 0 and graph.dynamics.has_choices:
            possible = graph.may_reach(target, pairs)
            free = graph.end_components(pairs & graph.pairs_of(possible))
            sure = graph.surely_reach(target, pairs, free)
            graph.head_for(target, pairs & ~graph.entering(~sure), chosen)
        else:
            possible, sure = self._forced(target, pairs, chosen)
        values, pairs = np.where(sure, sign, 0.0), graph.pairs_of(possible & ~sure)
        return Settled(values, chosen, Question(pairs, np.zeros(len(pairs)), values, sure, free))

    def total(self, rewards: Floats, target: Mask | None, missing: float = -math.inf) -> Settled:
        """To the terminal states or a target. A policy that may miss the target earns `missing`."""
        graph, chosen, values = self.graph, self._first_pairs(), np.zeros(self.graph.n)
        goal = graph.dynamics.is_terminal if target is None else target
        pairs, free, doubtful = ~graph.pairs_of(goal), None, False
        if missing > 0:
            possible, sure = self._forced(goal, pairs, chosen)
            graph.head_for(~possible, pairs, chosen)
            values[~sure], pairs = math.inf, pairs & graph.pairs_of(sure)
        elif not graph.cannot_avoid(goal, pairs).all():
            pairs, free, doubtful = self._cycles(
                rewards, goal, pairs, target is None, values, chosen
            )
            if doubtful and target is not None and (level := self._levelled(rewards, pairs, goal)):
                question, h = level
                return Settled(values + h, chosen, question, True, float(abs(h).max()))
        stops = np.zeros(graph.n) if target is None and free is not None else NO_REWARDS
        question = Question(pairs, rewards, NO_REWARDS, goal, free, stops)
        return Settled(values, chosen, self._without_zeros(question, chosen), doubtful)

    def _levelled(self, rewards: Floats, pairs: Mask, goal: Mask) -> tuple[Question, Floats] | None:
        """To a policy that must arrive, a cycle that breaks even is only a free way round."""
        graph, ends = self.graph, self.graph.end_components(pairs)
        paying = graph.mask(ends.leader[graph.state_of[ends.pairs & (rewards > 0)]])[ends.leader]
        if not paying.any():
            return None
        model = graph.dynamics._replace(rewards=rewards)
        gains = component_gains(model, self.rounding, ends, paying, self.progress)
        even = paying & (gains.upper >= 0)
        if not (even.any() and (found := shaped(graph, rewards, ends, even, gains.bias))):
            return None
        inner = ends.pairs & (found[0] == 0)
        return Question(pairs, found[0], NO_REWARDS, goal, graph.end_components(inner)), found[1]

    def _first_pairs(self) -> Indices:
        return self.graph.dynamics.state_ptr[:-1].copy()

    def _forced(self, target: Mask, pairs: Mask, chosen: Indices) -> tuple[Mask, Mask]:
        """Where every policy may reach the target, and surely does. Elsewhere, keep away."""
        graph = self.graph
        possible = graph.cannot_avoid(target, pairs)
        if possible.all():
            return possible, possible
        if graph.dynamics.has_choices:
            graph.choose_any(pairs & ~graph.entering(possible), chosen)
        return possible, ~graph.may_reach(~possible, pairs)

    def _cycles(
        self,
        rewards: Floats,
        goal: Mask,
        pairs: Mask,
        may_stay: bool,
        values: Floats,
        chosen: Indices,
    ) -> tuple[Mask, EndComponents, bool]:
        """Settles the infinite values. Returns the other states' pairs that keep them finite."""
        graph = self.graph
        if not may_stay:
            safe = graph.surely_reach(goal, pairs)
            pairs = pairs & graph.pairs_of(safe) & ~graph.entering(~safe)
        free = graph.end_components(pairs & (rewards == 0))
        gaining, inner, even = self._gaining(rewards, pairs, chosen)
        every = pairs
        if may_stay:
            if (
                pair := first(even & ~graph.pairs_of(graph.may_reach(free.members, inner)))
            ) is not None:
                raise NoLimitError(graph.cycle(pair, inner))
            safe = graph.surely_reach(goal | gaining | free.members, pairs)
            pairs = pairs & graph.pairs_of(safe) & ~graph.entering(~safe)
        endless = graph.may_reach(gaining, pairs)
        if gaining.any():
            if (s := first(graph.may_reach(gaining, every) & ~endless)) is not None:
                pair = first(inner & graph.pairs_of(gaining) & (rewards > 0))
                raise NoLimitError(graph.cycle(pair or 0, inner), opposed=s)
            graph.head_for(gaining, pairs, chosen)
        values[~safe], values[endless] = -math.inf, math.inf
        return pairs & ~graph.pairs_of(endless), free, bool(even.any())

    def _gaining(self, rewards: Floats, pairs: Mask, chosen: Indices) -> tuple[Mask, Mask, Mask]:
        """The states of the end components that can gain without limit, with pairs that do.

        Also the pairs of all end components, and those that pay in one that may only break even.
        """
        graph, paying = self.graph, pairs & (rewards > 0)
        if not paying.any():
            return np.zeros(graph.n, np.bool_), paying, paying
        ends = graph.end_components(pairs)
        paying &= ends.pairs
        pays, costs = (
            graph.mask(ends.leader[graph.state_of[some]])[ends.leader]
            for some in (paying, ends.pairs & (rewards < 0))
        )
        graph.choose_any(paying, chosen)
        graph.head_for(graph.states_of(paying), ends.pairs, chosen)
        gaining, even = pays & ~costs, np.zeros(graph.n, np.bool_)
        if (mixed := pays & costs).any():
            model = graph.dynamics._replace(rewards=rewards)
            gains = component_gains(model, self.rounding, ends, mixed, self.progress)
            gaining |= mixed & (gains.lower > 0)
            even, chosen[mixed] = mixed & ~gaining & (gains.upper >= 0), gains.chosen[mixed]
        return gaining, ends.pairs, paying & graph.pairs_of(even)

    def _without_zeros(self, question: Question, chosen: Indices) -> Question:
        """With rewards of one sign, a value of 0 has no relative error to give."""
        graph, pairs, rewards = self.graph, question.pairs, question.rewards
        paying, costing = pairs & (rewards > 0), pairs & (rewards < 0)
        if paying.any() and costing.any():
            return question
        ended, costless, free = ~graph.states_of(pairs), pairs & ~costing, question.free
        if free is not None and len(question.stops):
            graph.choose_any(free.pairs & pairs, chosen)
            ended = ended | free.members
        if costing.any():
            zero = graph.surely_reach(ended, costless)
        else:
            zero = ~graph.may_reach(graph.states_of(paying), pairs)
        if (pairs & graph.pairs_of(zero)).any():
            graph.head_for(
                ended & zero, costless & graph.pairs_of(zero) & ~graph.entering(~zero), chosen
            )
        return question._replace(pairs=pairs & ~graph.pairs_of(zero), source=zero)

    def _refuse_even_cycles(self, problem: Reduction, question: Question) -> None:
        """With the free components merged, every cycle that is left must lose."""
        model, graph = problem.dynamics, Graph(problem.dynamics)
        ends = graph.end_components(np.ones(len(model.rewards), np.bool_))
        paying = ends.pairs & (model.rewards > 0)
        mixed = graph.mask(ends.leader[graph.state_of[paying]])[ends.leader]
        if mixed.any():
            even = component_gains(model, problem.rounding, ends, mixed, self.progress).upper >= 0
            if (pair := first(paying & graph.pairs_of(even))) is not None:
                raise NoLimitError(self.graph.cycle(int(problem.origin[pair]), question.pairs))
