"""The explicit files of PRISM and of Storm: model.tra, with its labels and rewards beside it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from steersman.core.arrays import (
    Floats,
    Integers,
    Mask,
    as_indices,
    first,
    frozen,
    owners,
    pointers,
)
from steersman.core.errors import InputError, quoted
from steersman.core.files import PACKED, read_bytes, unpacked_name
from steersman.core.rounding import MEAN_ERROR, UNIT, weighted_means
from steersman.formats import explicit
from steersman.models.dynamics import Rounding
from steersman.models.model import MDP, MRP

SPARE_STATES = 10_000_000  # that a file may have beyond those that its lines can name
_PRISM_REWARDS = r"(?P<n>[0-9]*)\.(?P<of>[st])rew"
_STORM_REWARDS = r"(?:\.(?P<n>[^.]+))?\.(?P<of>state|trans)\.rew"
_INDEX = r"([0-9]{1,18})\s+"


class _File:
    """The lines that are not blank or comments, with their numbers."""

    def __init__(self, path: Path) -> None:
        self.path, text = path, read_bytes(path).decode("utf-8-sig", "replace")
        lines = pl.Series([text]).str.split("\n").explode().str.strip_chars()
        self.comments = " ".join(lines.head(5).filter(lines.head(5).str.starts_with("#")))
        kept = (lines != "") & ~lines.str.starts_with("#")
        self.lines, self.numbers = lines.filter(kept), kept.arg_true().to_numpy() + 1

    def take_header(self) -> list[str]:
        if not len(self.lines):
            raise InputError(f"{self.path}, line 1: the file is empty")
        self.header_line, words = self.numbers[0], self.lines[0].split()
        self.lines, self.numbers = self.lines[1:], self.numbers[1:]
        return list(words)

    def table(self, indices: int, what: str) -> tuple[list[Integers], Floats, pl.Series]:
        """Lines of so many indices, a number, and perhaps an action."""
        cells = self.lines.str.extract_groups(rf"^{_INDEX * indices}(\S+)\s*(\S*)$").struct.unnest()
        for row in cells[:, 0].is_null().arg_true()[:1]:
            raise self.error(
                row, f"needs {indices} indices and a {what}: {quoted(self.lines[row])}"
            )
        columns = [cells[:, i].cast(pl.Int64).to_numpy() for i in range(indices)]
        return columns, explicit.numbers(cells[:, indices], what, self.error), cells[:, indices + 1]

    def expect(self, claim: str, found: int, what: str) -> None:
        if claim != str(found):
            last = self.numbers[-1] if len(self.numbers) else self.header_line
            said = f"line {self.header_line} says {quoted(claim)}"
            raise InputError(
                f"{self.path}, line {last}: the file ends after {found:,} {what}, but {said}"
            )

    def below(self, states: Integers, n: int) -> Integers:
        if (row := first(states >= n)) is not None:
            raise self.error(row, f"state {states[row]} is out of range for {n:,} states")
        return states

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.numbers[row]}: {cause}")


def read_tra(path: Path, terminal: Any) -> MDP | MRP:
    file = _File(path)
    header = file.take_header()
    counted, is_chain = _dialect(file, header)
    (state, *choice, successor), chances, actions = file.table(3 - is_chain, "probability")
    if counted:
        file.expect(header[-1], len(state), "transitions")
    if not len(state):
        raise InputError(f"{path}, line {file.header_line}: the file ends before any transition")
    most = 2 * len(state) + SPARE_STATES
    named = int(max(state.max(), successor.max())) + 1
    if (n := int(header[0]) if counted else min(named, most)) > most:
        cause = f"{n:,} states are too many for its transitions"
        raise InputError(f"{path}, line {file.header_line}: {cause}")
    keys = _Keys(file.below(state, n), choice[0] if choice else 0 * state, file.below(successor, n))
    if counted and not is_chain:
        file.expect(header[1], len(keys.leaders), "choices")
    if not counted and (s := first(np.bincount(state, minlength=n) == 0)) is not None:
        raise file.error(-1, f"the file ends, but state {s} has no transitions")
    state_ptr = pointers(np.bincount(state[keys.leaders], minlength=n))
    chances = frozen(chances[keys.order])
    listed = explicit.Explicit(
        state_ptr,
        keys.row_ptr,
        successor[keys.order],
        chances,
        None if is_chain else explicit.coded(actions.gather(keys.leaders)),
        *_rewards(path, keys, state_ptr, chances, 3 - is_chain),
        _labels(path, n),
        lambda outcome: f"{path}, line {file.numbers[keys.order[outcome]]}",
    )
    return explicit.finished(listed, str(path), terminal)


def _dialect(file: _File, header: list[str]) -> tuple[bool, bool]:
    """Whether it opens with PRISM's counts, rather than Storm's type; and whether it is a chain."""
    counted = all(re.fullmatch("[0-9]{1,18}", word) for word in header)
    declared = re.search(r"Transitions \((\w+)\)", file.comments)
    guess = {2: "DTMC", 3: "MDP", 4: "POMDP"}.get(len(header), "") if counted else " ".join(header)
    kind = declared[1] if declared and declared[1].upper() not in ("DTMC", "MDP") else guess
    if kind.upper() in ("DTMC", "MDP"):
        return counted, kind.upper() == "DTMC"
    cause = "needs dtmc, mdp, or the numbers of states and transitions"
    if (declared and kind == declared[1]) or kind.lower() in explicit.OTHER_TYPES:
        cause = explicit.refusal(kind if kind.lower() in explicit.OTHER_TYPES else f"a {kind}")
    raise InputError(f"{file.path}, line {file.header_line}: {cause}")


class _Keys:
    """The transitions in the order of their states and choices."""

    def __init__(self, state: Integers, choice: Integers, successor: Integers) -> None:
        self.order = np.lexsort((choice, state))
        columns = {"0": state, "1": choice, "2": successor}
        self.frame = pl.DataFrame({name: column[self.order] for name, column in columns.items()})
        changes = np.diff(state[self.order], prepend=-1) | np.diff(choice[self.order], prepend=-1)
        self.row_ptr = as_indices(np.append(np.flatnonzero(changes), len(state)))
        self.leaders = self.order[self.row_ptr[:-1]]

    def spread(self, file: _File, indices: list[Integers], paid: Floats) -> Floats:
        """A reward for each transition, from a list of some."""
        names = ["0", "1", "2"] if len(indices) == 3 else ["0", "2"]
        given = pl.DataFrame(dict(zip(names, indices, strict=True))).with_row_index()
        for row in given.join(self.frame, names, how="anti")["index"].sort()[:1]:
            raise file.error(row, "the model has no such transition")
        for row in given.select(names).is_duplicated().arg_true()[1:2]:
            raise file.error(row, "this transition already has a reward")
        rows = self.frame.join(given, names, how="left", maintain_order="left")["index"]
        return np.append(paid, 0.0).take(rows.fill_null(len(paid)).to_numpy())


def _beside(path: Path, pattern: str) -> Iterator[tuple[Path, re.Match[str]]]:
    """Files that have the model's name, then `pattern`, and may be compressed."""
    stem = re.escape(unpacked_name(path).stem)
    found: dict[str, tuple[Path, re.Match[str]]] = {}
    for other in sorted(path.parent.iterdir()):
        if match := re.fullmatch(rf"(?P<whole>{stem}{pattern}){PACKED}", other.name):
            found.setdefault(match["whole"], (other, match))
    return iter(found.values())


def _rewards(
    path: Path, keys: _Keys, state_ptr: Any, chances: Floats, indices: int
) -> tuple[dict[str, Floats], Rounding]:
    """PRISM's model1.srew and .trew add up. Storm's are model.name.state.rew and .trans.rew."""
    parts: dict[str, list[Floats]] = {}
    n, excess = len(state_ptr) - 1, 0.0
    for other, match in [*_beside(path, _PRISM_REWARDS), *_beside(path, _STORM_REWARDS)]:
        # model1.srew may as well belong to a model of its own, model1.tra.
        if match["n"] and other.with_name(match["whole"]).with_suffix(".tra").exists():
            continue
        file, of_states = _File(other), match["of"][0] == "s"
        header = None if match["whole"].endswith(".rew") else file.take_header()
        columns, paid, _ = file.table(1 if of_states else indices, "reward")
        if header:
            file.expect(header[-1], len(paid), "rewards")
            if header[0] != str(n):
                raise InputError(f"{other}, line {file.header_line}: is not for {n:,} states")
        if of_states:
            for row in pl.Series(columns[0]).is_duplicated().arg_true()[1:2]:
                raise file.error(row, "this state already has a reward")
            means = np.bincount(file.below(columns[0], n), paid, n).astype(float)[owners(state_ptr)]
        else:
            means, each = np.empty(len(keys.leaders)), frozen(keys.spread(file, columns, paid))
            varies, lost = weighted_means(keys.row_ptr, chances, each, means, 0, len(means))
            excess = max(excess, lost + varies * MEAN_ERROR * float(abs(means).max(initial=0)))
        title = re.search(r'Reward structure:? "([^"]*)"', file.comments)
        name = title[1] if title else match["n"] or ""
        if not header and name in parts:  # Storm's files are alternatives, as often as not
            parts[f"{name}.state"], name = parts.pop(name), f"{name}.trans"
        parts.setdefault(name, []).append(means)
    rewards = {name: np.sum(means, 0) for name, means in parts.items()}
    return rewards, Rounding(relative=2 * UNIT, absolute=excess)


def _labels(path: Path, n: int) -> dict[str, Mask]:
    for other, _ in _beside(path, r"\.lab"):
        file = _File(other)
        if "#DECLARATION" in file.comments:
            spelt = {name: name for name in explicit.label_names(" ".join(file.take_header()))}
        else:
            spelt = dict(re.findall(r'([0-9]+)="([^"]*)"', " ".join(file.take_header())))
        labels = explicit.room_for_labels(list(spelt.values()), n, str(other))
        cells = file.lines.str.extract_groups(r"^([0-9]{1,18})(?::|\s|$)\s*(.*)$").struct.unnest()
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
    return {}
