"""A test of the Markov property.

The first half of the log learns which outcomes go with which histories. The second half is scored
by that, and again after shuffling its outcomes among the steps with the same state and action. If
history does not matter, shuffling does not either, however few the steps of each kind are.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
lazy from scipy.special import stdtr

from steersman.core.arrays import Floats, Integers
from steersman.core.compiled import live
from steersman.core.errors import listed, printable
from steersman.core.jit import kernel
from steersman.core.streams import Random, checked_seed
from steersman.formats.logs import Log, read_log

MOST_STEPS = 400_000  # in each half
EXACT_STEPS = 10_000  # with more, the sum of the scores is normal, and a few shuffles give its law
SHUFFLES, FEW_SHUFFLES = 999, 30
REWARD_CLASSES = 3
HISTORIES, OUTCOMES = [("s0", "a0"), ("s0",), ("a0",), ("r0",)], ["next", "r"]
NOTABLE = 3.0  # standard deviations, for a state to be named

type Way = tuple[tuple[str, ...], str]  # the columns of a history, and that of an outcome


@dataclass(frozen=True)
class MarkovTest:
    """A small `p_value` says that the state leaves out something that matters.

    A large one only says that this log does not show it.
    """

    p_value: float
    steps: int  #: how many could be tested, as they had a history that the log repeats
    scores: dict[Any, float]  #: for each state, the evidence, in deviations; the strongest first
    notes: tuple[str, ...] = ()  #: what the reader of the log passed over or assumed

    @property
    def states(self) -> list[Any]:
        """Those where history matters most."""
        return [state for state, score in self.scores.items() if score > NOTABLE]

    def __str__(self) -> str:
        return "\n".join([self.verdict, *(f"Note: {printable(note)}" for note in self.notes)])

    @property
    def verdict(self) -> str:
        """The result, in words."""
        if not self.steps:
            return "the log repeats too little to tell"
        if self.p_value > 0.05:
            return f"no sign that history matters (p = {self.p_value:.2g}, on {self.steps:,} steps)"
        where = f", most of all in {listed(self.states, 5)}" if self.states else ""
        return f"history matters (p = {self.p_value:.2g}){where}"


class _Scores(NamedTuple):
    """For each way of looking and each step, the run of `outcomes` learnt for its history."""

    begin: Integers
    end: Integers
    seen: Integers  # the step's own outcome
    outcomes: Integers
    weights: Floats


def markov_test(
    log: Any,
    *,
    seed: int | None = 0,
    columns: Mapping[str, str | None] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> MarkovTest:
    """Do the previous state, action and reward help to predict the next state or the reward?

    Args:
        log, columns, sheet, encoding: As for `estimate`.
        seed: Of the shuffles.

    Returns:
        The p-value, and the states in which history matters most.

    >>> streaks = {"state": "s", "next_state": "s", "reward": ([0] * 20 + [1] * 20) * 10}
    >>> markov_test(streaks).p_value
    0.001
    """
    return of_log(read_log(log, columns, sheet, encoding, terminal=[]), checked_seed(seed))


def of_log(log: Log, seed: int) -> MarkovTest:
    rows = np.flatnonzero(log.follows)[: 2 * MOST_STEPS]
    steps = _steps(log, rows)
    learnt = steps[: len(rows) // 2]
    tested = steps[len(rows) // 2 :].sort("s", "a", maintain_order=True)
    scores = _scores(learnt, tested, _ways(learnt))
    useful = (scores.end > scores.begin).any(0)
    if not useful.any():
        return MarkovTest(1.0, 0, {}, log.table.notes)
    groups = np.append(
        np.flatnonzero(tested.select(pl.struct("s", "a").is_first_distinct()).to_numpy()),
        len(tested),
    )
    states, state_of = np.unique(tested["s"].to_numpy(), return_inverse=True)
    rng, order = live(Random())[0], np.arange(len(tested))
    sums = np.zeros((1 + (SHUFFLES if useful.sum() <= EXACT_STEPS else FEW_SHUFFLES), len(states)))
    for shuffle, row in enumerate(sums):
        _score(scores, groups, state_of, order, rng, seed, shuffle, row)
    spread = sums[1:].std(0, ddof=1)
    z = np.divide(
        sums[0] - sums[1:].mean(0), spread, where=spread > 1e-9, out=np.zeros(len(states))
    )
    ranked = {log.states[states[i]]: float(z[i]) for i in np.argsort(-z, kind="stable")}
    return MarkovTest(_p_value(sums.sum(1)), int(useful.sum()), ranked, log.table.notes)


def _p_value(totals: Floats) -> float:
    """The first total is the real one."""
    n, spread = len(totals) - 1, float(totals[1:].std(ddof=1))
    if n == SHUFFLES or spread <= 1e-9 * abs(totals[0]):
        return float(np.mean(totals >= totals[0] - 1e-9 * abs(totals[0])))
    return float(stdtr(n - 1, (totals[1:].mean() - totals[0]) / (spread * math.sqrt(1 + 1 / n))))


def _steps(log: Log, rows: Integers) -> pl.DataFrame:
    """The steps in `rows`, each with the state s0, action a0 and reward r0 of the one before.

    A reward is classed by its rank among the distinct ones of its state and action.
    """
    after = 2 * log.successor.astype(np.int64) + log.terminated
    frame = pl.DataFrame({"s": log.state, "a": log.action, "next": after, "r": log.reward})
    frame = frame.head(int(rows.max(initial=0)) + 1)
    rank, kinds = pl.col("r").rank("dense").cast(pl.Int64), pl.col("r").n_unique()
    frame = frame.with_columns(r=((rank - 1) * REWARD_CLASSES // kinds).over("s", "a"))
    return frame.with_columns(pl.col("s", "a", "r").shift().name.suffix("0"))[rows]


def _ways(learnt: pl.DataFrame) -> list[Way]:
    """Each history with each outcome, less the columns that never vary and so tell nothing."""
    varying = {column.name for column in learnt if column.n_unique() > 1}
    histories = dict.fromkeys(tuple(name for name in each if name in varying) for each in HISTORIES)
    ways = [(each, seen) for each in histories for seen in OUTCOMES if each and seen in varying]
    return ways or [((), "next")]


def _scores(learnt: pl.DataFrame, tested: pl.DataFrame, ways: list[Way]) -> _Scores:
    """An outcome scores by how much likelier a history made it, less so if that was seldom seen."""
    begins, ends, seen, tables, size = [], [], [], [], 0
    for history, outcome in ways:
        cell, n = ["s", "a", *history], pl.col("len")
        usual = n.sum().over("s", "a", outcome) / n.sum().over("s", "a")
        table = learnt.group_by(*cell, outcome).len().sort(*cell, outcome)
        table = table.with_columns(
            weight=n / (n.sum().over(cell) + 1 / usual) / usual
        ).with_row_index()
        runs = table.group_by(cell).agg(begin=pl.min("index"), end=pl.max("index") + 1)
        found = tested.join(runs, cell, how="left", maintain_order="left").fill_null(0)
        begins.append(found["begin"].to_numpy().astype(np.int64) + size)
        ends.append(found["end"].to_numpy().astype(np.int64) + size)
        seen.append(tested[outcome].to_numpy())
        tables.append(table.select(outcome=outcome, weight="weight"))
        size += len(table)
    outcomes, weights = (column.to_numpy().copy() for column in pl.concat(tables))
    return _Scores(np.array(begins), np.array(ends), np.array(seen), outcomes, weights)


@kernel
def _score(
    scores: _Scores,
    groups: Integers,
    state_of: Integers,
    order: Integers,
    rng: Random,
    seed: int,
    shuffle: int,
    sums: Floats,
) -> None:
    """Each state's score, with the outcomes shuffled within each group unless `shuffle` is 0."""
    rng.seed(seed, shuffle)
    for group in range(len(groups) - 1 if shuffle else 0):
        rng.shuffle(order[groups[group] : groups[group + 1]])
    for way in range(len(scores.begin)):
        for step in range(len(order)):
            begin = scores.begin[way, step]
            end = scores.end[way, step]
            outcome = scores.seen[way, order[step]]
            at = begin + np.searchsorted(scores.outcomes[begin:end], outcome)
            if at < end and scores.outcomes[at] == outcome:
                sums[state_of[step]] += scores.weights[at]
