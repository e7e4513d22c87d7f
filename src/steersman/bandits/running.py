"""Sharing the runs of a study among threads or workers.

The runs are cut into blocks that depend only on the study, and summed in order. So the result is
the same to the last bit wherever each block was played.
"""

from collections import deque
from collections.abc import Generator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from steersman.bandits.game import Block, Board, Game
from steersman.bandits.results import Result
from steersman.core.arrays import frozen
from steersman.core.progress import Progress
from steersman.core.threads import thread_count

BLOCKS = 32  # enough to keep many cores evenly busy,
BLOCK_WORK = 2_500_000  # unless each would be less than about a millisecond's work
BLOCK_PULLS = 10_000_000  # at most, unless one run is longer
QUEUED_PULLS = 10_000_000  # of all the curves that wait to be summed, beyond one for each thread


def run_games(
    games: list[Game], runs: int, executor: Executor | None, progress: bool | None
) -> list[Result]:
    with ExitStack() as stack:
        shown = stack.enter_context(Progress(progress))
        pool = executor or stack.enter_context(ThreadPoolExecutor(thread_count(), "steersman"))
        results = []
        for number, game in enumerate(games):
            total = _Total()
            with closing(_blocks(game, runs, pool, shown)) as blocks:
                shown.bar(number * runs, len(games) * runs, "runs")
                for block in blocks:
                    total.add(block)
                    shown.bar(number * runs + total.runs, len(games) * runs, "runs")
            results.append(total.result(game))
        return results


def _blocks(game: Game, runs: int, pool: Executor, shown: Progress) -> Generator[Block]:
    work = game.horizon * (len(game.turn.scores) + 10) * (len(game.turn.context) + 1)
    size = max(1, min(max(-(-runs // BLOCKS), BLOCK_WORK // work), BLOCK_PULLS // game.horizon))
    job, queue = _Job(game), deque[Future[Block]]()
    futures = (pool.submit(job, range(runs)[at : at + size]) for at in range(0, runs, size))
    ahead = max(thread_count(), min(QUEUED_PULLS // game.horizon, 1000))
    try:
        queue.extend(islice(futures, ahead))
        while queue:
            while not wait([queue[0]], timeout=0.1).done:
                shown.update()
            yield queue.popleft().result()
            queue.extend(islice(futures, 1))
    finally:
        job.stop[0] = True
        for future in queue:
            future.cancel()


class _Job:
    """Plays a block. Each thread reuses a board; a worker elsewhere gets only the game."""

    def __init__(self, game: Game) -> None:
        self._game, self._free, self.stop = game, list[Board](), np.zeros(1, bool)

    def __call__(self, runs: range) -> Block:
        try:
            board = self._free.pop()
        except IndexError:
            board = Board(self._game)
        block = board.play(runs, self.stop)
        self._free.append(board)
        return block

    def __reduce__(self) -> tuple[Any, ...]:
        return _Job, (self._game,)


class _Total:
    """Means and squares of blocks, merged as by Chan, Golub and LeVeque (1979)."""

    def __init__(self) -> None:
        self.runs, self._totals = 0, list[Any]()
        self._means: Any = 0.0
        self._squares: Any = 0.0
        self._pulls: Any = 0.0

    def add(self, block: Block) -> None:
        before, self.runs = self.runs, self.runs + len(block.totals)
        share, gap = len(block.totals) / self.runs, block.means - self._means
        self._means += share * gap
        self._squares += block.squares + before * share * gap**2
        self._pulls += block.pulls
        self._totals.append(block.totals)

    def result(self, game: Game) -> Result:
        errors = np.sqrt(self._squares / (self.runs * (self.runs - 1) or np.nan))
        totals = np.concatenate(self._totals).T.copy()
        arrays = map(frozen, (*self._means, *errors, *totals, self._pulls / self.runs))
        policy, environment = game.names
        result = Result(policy, environment, game.environment.benchmark, game.seed, *arrays)
        return replace(result, notes=game.notes, reward_range=game.reward_range)
