"""The explicit files of PRISM and of Storm: model.tra, with its labels and rewards beside it."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Mask, as_indices, first, frozen, owners, pointers
from steersman.core.errors import quoted
from steersman.core.rounding import MEAN_ERROR, UNIT, weighted_means
from steersman.formats import explicit
from steersman.formats.tra_lines import INDEX, File, beside
from steersman.formats.tra_rewards import RewardFile, read_reward_files
from steersman.models.dynamics import Rounding
from steersman.models.model import MDP, MRP

SPARE_STATES = 10_000_000  # that a file may have beyond those that its lines can name
_KEY = "state", "choice", "successor"


def read_tra(path: Path, terminal: Any) -> MDP | MRP:
    file = File(path)
    header = file.take_header()
    counted, is_chain = _dialect(file, header)
    lines, n = _read_transitions(file, header if counted else None, is_chain)
    deadlocks = np.bincount(lines["state"].to_numpy(), minlength=n) == 0
    reward_files, notes = read_reward_files(path, n, is_chain)
    transitions = _Transitions(_with_loops(lines, deadlocks, reward_files), n, notes)
    rewards, rounding = transitions.rewards(reward_files)
    labels = _labels(path, n, notes)
    if deadlocks.any():
        labels["deadlock"] = labels.get("deadlock", deadlocks) | deadlocks
    frame = transitions.frame
    listed = explicit.Explicit(
        transitions.state_ptr,
        transitions.row_ptr,
        frame["successor"].to_numpy(),
        transitions.probabilities,
        None if is_chain else explicit.coded(frame["action"].gather(transitions.row_ptr[:-1])),
        rewards,
        rounding,
        labels,
        lambda outcome: f"{path}, line {frame['line'][outcome]}",
        notes=notes,
    )
    return explicit.finished(listed, str(path), terminal)


def _dialect(file: File, header: list[str]) -> tuple[bool, bool]:
    """Whether it opens with PRISM's counts, rather than Storm's type; and whether it is a chain."""
    counted = all(re.fullmatch(INDEX, word) for word in header)
    declared = re.search(r"Transitions \((\w+)\)", file.comments)
    guess = {2: "DTMC", 3: "MDP", 4: "POMDP"}.get(len(header), "") if counted else " ".join(header)
    kind = declared[1] if declared and declared[1].upper() not in ("DTMC", "MDP") else guess
    if kind.upper() in ("DTMC", "MDP"):
        return counted, kind.upper() == "DTMC"
    cause = "needs dtmc, mdp, or the numbers of states and transitions"
    if (declared and kind == declared[1]) or kind.lower() in explicit.OTHER_TYPES:
        cause = explicit.refusal(kind if kind.lower() in explicit.OTHER_TYPES else f"a {kind}")
    raise file.header_error(cause)


def _read_transitions(
    file: File, counts: list[str] | None, is_chain: bool
) -> tuple[pl.DataFrame, int]:
    """A row for each line, and the number of states."""
    (state, *choice, successor), p, actions = file.table(3 - is_chain, "probability", actions=True)
    if counts:
        file.expect(counts[-1], len(state), "transitions")
    if not len(state):
        raise file.header_error("the file ends before any transition")
    most = 2 * len(state) + SPARE_STATES
    named = int(max(state.max(), successor.max())) + 1
    if (n := int(counts[0]) if counts else min(named, most)) > most:
        raise file.header_error(f"{n:,} states are too many for its transitions")
    key = file.below(state, n), choice[0] if choice else 0 * state, file.below(successor, n)
    if not counts and state.max() < n - 1:  # with no counts, that may be a file cut short
        raise file.error(-1, f"the file ends, but state {state.max() + 1} has no transitions")
    others = {"probability": p, "action": actions, "line": file.numbers}
    lines = pl.DataFrame(dict(zip(_KEY, key, strict=True)) | others)
    if counts and not is_chain:
        file.expect(counts[1], lines.n_unique(["state", "choice"]), "choices")
    return lines, n


def _with_loops(lines: pl.DataFrame, deadlocks: Mask, rewards: list[RewardFile]) -> pl.DataFrame:
    """PRISM and Storm give each deadlock a self-loop. One that pays nothing can stay terminal."""
    pays = np.zeros_like(deadlocks)
    for reward in rewards:
        pays[reward.indices[0][reward.paid != 0]] = True
    states = pl.DataFrame({"state": np.flatnonzero(deadlocks & pays)})
    loops = states.with_columns(choice=0, successor="state", probability=1.0, action=pl.lit(""))
    return pl.concat([lines, loops], how="diagonal_relaxed")


class _Transitions:
    """In the order of their states and choices."""

    def __init__(self, lines: pl.DataFrame, n: int, notes: list[str]) -> None:
        self.frame, self._notes = lines.sort("state", "choice", maintain_order=True), notes
        state, choice = self.frame["state"].to_numpy(), self.frame["choice"].to_numpy()
        changes = np.diff(state, prepend=-1) | np.diff(choice, prepend=-1)
        self.row_ptr = as_indices(np.append(np.flatnonzero(changes), len(state)))
        self.state_ptr = pointers(np.bincount(state[self.row_ptr[:-1]], minlength=n))
        self.probabilities = frozen(self.frame["probability"].to_numpy())

    def rewards(self, files: list[RewardFile]) -> tuple[dict[str, Floats], Rounding]:
        """The expected rewards of each pair, by name."""
        rewards, n, excess = dict[str, Floats](), len(self.state_ptr) - 1, 0.0
        for reward in files:
            if len(reward.indices) == 1:
                by_state = np.bincount(reward.indices[0], reward.paid, n).astype(float)
                means = by_state[owners(self.state_ptr)]
            else:
                means, each = np.empty(len(self.row_ptr) - 1), frozen(self._spread(reward))
                parts = self.row_ptr, self.probabilities, each, means, 0, len(means)
                varies, lost = weighted_means(*parts)
                excess = max(excess, lost + varies * MEAN_ERROR * float(abs(means).max()))
            rewards[reward.name] = rewards.get(reward.name, 0.0) + means
        return rewards, Rounding(relative=2 * UNIT, absolute=excess)

    @cached_property
    def _keys(self) -> pl.DataFrame:
        """A chain may reach one successor by several actions. `nth` counts those, from 0."""
        keys = self.frame.select(*_KEY, "action")
        return _numbered(keys, counted=pl.col("action").is_first_distinct())

    def _spread(self, reward: RewardFile) -> Floats:
        """The reward of each transition. The nth line for two states is that of the nth action."""
        (state, *choice, successor), file = reward.indices, reward.file
        key = state, choice[0] if choice else 0 * state, successor
        given = pl.DataFrame(dict(zip(_KEY, key, strict=True))).with_row_index()
        given = _numbered(given, counted=pl.col("index").is_not_null())
        matched = self._keys.join(given, [*_KEY, "nth"], how="left", maintain_order="left")
        rows = matched["index"].fill_null(len(given)).to_numpy()
        if (row := first(np.bincount(rows, minlength=len(given) + 1)[:-1] == 0)) is not None:
            again = "this transition already has a reward"
            cause = again if given["nth"][row] else "the model has no such transition"
            raise file.error(row, cause)
        unpaid = matched.filter(pl.col("index").is_null(), pl.col("nth") > 0)
        for s, _, after in unpaid.join(given, _KEY, how="semi").select(_KEY).sort(_KEY)[:1].rows():
            self._notes.append(
                f"{file.path}: more actions than rewards lead from state {s} to {after}, so the"
                " first actions took the rewards, as in PRISM"
            )
        return np.append(reward.paid, 0.0).take(rows)


def _numbered(rows: pl.DataFrame, counted: pl.Expr) -> pl.DataFrame:
    """With `nth`, which counts some of the rows of each state, choice and successor from 0."""
    if rows.n_unique(_KEY) == len(rows):  # as is usual, and much faster
        return rows.with_columns(nth=pl.lit(0, pl.UInt32))
    return rows.with_columns(nth=counted.cum_sum().over(_KEY) - 1)


def _labels(path: Path, n: int, notes: list[str]) -> dict[str, Mask]:
    for other in beside(path, r"\.lab").values():
        return _read_labels(File(other), n)
    notes.append(f"{path} has no .lab file beside it, so the start is state 0")
    return {"init": np.arange(n) == 0}


def _read_labels(file: File, n: int) -> dict[str, Mask]:
    if "#DECLARATION" in file.comments:
        spelt = {name: name for name in explicit.label_names(" ".join(file.take_until_index()))}
    else:
        spelt = dict(re.findall(r'([0-9]+)="([^"]*)"', " ".join(file.take_header())))
    if not spelt:
        raise file.header_error("the file declares no labels")
    labels = explicit.room_for_labels(list(spelt.values()), n, str(file.path))
    cells = file.lines.str.extract_groups(rf"^({INDEX})(?::|\s|$)\s*(.*)$").struct.unnest()
    for row in cells[:, 0].is_null().arg_true()[:1]:
        raise file.error(row, f"needs a state and its labels: {quoted(file.lines[row])}")
    states = file.below(cells[:, 0].cast(pl.Int64).to_numpy(), n)
    groups = cells.with_row_index().group_by(cells.columns[1], maintain_order=True).agg("index")
    for text, rows in groups.iter_rows():
        for word in explicit.label_names(text):
            if word not in spelt:
                raise file.error(rows[0], f"the label {quoted(word)} is not declared")
            labels[spelt[word]][states[rows]] = True
    return labels
