"""The compiled loop of a simulation: one policy in one environment, run after run."""

import math
from typing import NamedTuple

import numpy as np

from steersman.bandits.environment import Environment
from steersman.bandits.policy import Policy
from steersman.bandits.problem import Turn
from steersman.core import user_code
from steersman.core.arrays import Floats, Integers, Mask
from steersman.core.compiled import Compiled, fresh, live, read
from steersman.core.errors import InputError, quoted
from steersman.core.intervals import UNBOUNDED
from steersman.core.jit import inline, kernel
from steersman.core.streams import Random

CURVES = REWARD, OPTIMAL, REGRET = 0, 1, 2
_IDLE = -2  # in place of an arm, when none was available


class Game(Compiled):
    """A policy and an environment that fit each other."""

    def __init__(self, policy: Policy, environment: Environment, horizon: int, seed: int) -> None:
        for given, kind in ((policy, Policy), (environment, Environment)):
            if not isinstance(given, kind):
                hint = f"; did you mean {given.__name__}()?" if isinstance(given, type) else ""
                raise InputError(f"expected a bandit {kind.__name__}, not {quoted(given)}{hint}")
        environment = fresh(environment)
        problem = environment.problem(horizon)
        self.names = [repr(policy), repr(environment)]
        self.notes = tuple(getattr(environment, "notes", ()))
        self.reward_range = problem.reward_range or UNBOUNDED
        self.environment = environment.prepared(problem)
        self.policy = policy.prepared(problem, type(environment).__name__)
        self.turn, self.world, self.luck = Turn(problem), Random(), Random()
        self.horizon, self.seed = horizon, seed


class Trace(NamedTuple):
    """One run, pull by pull."""

    arms: Integers
    curves: Floats  # [CURVES, horizon]; regret is cumulative


class Block(NamedTuple):
    """Some runs, summed up."""

    means: Floats  # [CURVES, horizon]
    squares: Floats  # of the deviations from the means
    totals: Floats  # [runs, CURVES]
    pulls: Floats  # of each arm, in all


class Board:
    """A game laid out in memory, on which one thread plays."""

    def __init__(self, game: Game) -> None:
        self._game, self._memory = live(game)
        self._initial, self._names = self._memory.copy(), game.names
        self.trace = Trace(np.zeros(game.horizon, np.int32), np.zeros((len(CURVES), game.horizon)))

    def play(self, runs: range, stop: Mask) -> Block:
        """Gives up as soon as stop[0] is set."""
        shape, arms = self.trace.curves.shape, len(self._game.turn.scores)
        block = Block(
            np.zeros(shape), np.zeros(shape), np.zeros((len(runs), len(CURVES))), np.zeros(arms)
        )
        args = self._game, self._memory, self._initial, runs.start, self.trace, block, stop
        with user_code.explaining(f"{self._names[0]} in {self._names[1]}"):
            played = _play_runs(*args)
        if played < len(runs) and not stop[0]:
            raise self._fault(runs[played])
        return block

    @property
    def means(self) -> Floats:
        """Of the arms, as the last run left them."""
        return self._game.environment.means

    def _fault(self, run: int) -> InputError:
        (policy, environment), t = self._names, read(self._game.turn.t)
        arm, (reward, _, regret) = self.trace.arms[t - 1], self.trace.curves[:, t - 1]
        if arm == -1:
            cause = f"{policy} chose no arm: a score is NaN, or a weight or temperature is unfit"
        elif not (0 <= arm < len(available := self._game.turn.available) and available[arm]):
            cause = f"{policy} chose arm {arm}, which is not available"
        elif math.isfinite(regret):
            needed = self._game.policy.rewards_needed()
            cause = f"{environment} paid {reward:g}, but {policy} needs {needed}"
        else:
            cause = f"{environment} has a mean that is not finite"
        return InputError(f"run {run}, pull {t}: {cause}")


@kernel
def _play_runs(
    game: Game,
    memory: Integers,
    initial: Integers,
    first: int,
    trace: Trace,
    block: Block,
    stop: Mask,
) -> int:
    """Returns the number of runs that were played to their end."""
    for done in range(len(block.totals)):
        for word in range(len(memory)):
            memory[word] = initial[word]
        for stream, rng in enumerate((game.world, game.luck, game.turn.rng)):
            rng.seed(game.seed, 3 * (first + done) + stream)
        if not _play(game, trace, block.totals[done], block.pulls, stop):
            return done
        _include(trace.curves, 1 / (done + 1), block)
    return len(block.totals)


@inline
def _play(game: Game, trace: Trace, totals: Floats, pulls: Floats, stop: Mask) -> bool:
    policy, environment, turn = game.policy, game.environment, game.turn
    environment.begin(game.world)
    earned = optimal_pulls = regret = 0.0
    for t in range(len(trace.arms)):
        turn.t = t + 1
        environment.advance(turn, game.world)
        best = environment.best(turn)
        regret += best
        arm, reward, optimal = _IDLE, 0.0, 0.0
        if turn.allows_any():
            trace.arms[t] = arm = policy.choose(turn)
            if not turn.allows(arm):
                return False
            regret -= environment.means[arm]
            optimal = float(environment.is_optimal(arm, best))
            reward = float(environment.pull(arm, game.luck))
            pulls[arm] += 1
        trace.arms[t] = arm
        trace.curves[REWARD, t] = reward
        trace.curves[OPTIMAL, t] = optimal
        trace.curves[REGRET, t] = regret
        if stop[0] or not math.isfinite(regret) or not (arm == _IDLE or policy.accepts(reward)):
            return False
        if arm != _IDLE:
            policy.learn(arm, reward, turn)
        earned, optimal_pulls = earned + reward, optimal_pulls + optimal
    totals[REWARD], totals[OPTIMAL], totals[REGRET] = earned, optimal_pulls, regret
    return True


@inline
def _include(curves: Floats, share: float, block: Block) -> None:
    """One more run in the means and squares, by Welford's update."""
    for curve in range(len(curves)):
        run, means, squares = curves[curve], block.means[curve], block.squares[curve]
        for t in range(len(run)):
            surprise = run[t] - means[t]
            means[t] += share * surprise
            squares[t] += (1 - share) * surprise * surprise
