"""Storm's explicit format, DRN.

A compiled pass cuts the lines up. What follows the number on a line repeats a great deal, so each
such text is kept once, and understood once.
"""

from __future__ import annotations

import re
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Indices, Integers, Mask, as_indices, first, owners
from steersman.core.errors import InputError, quoted
from steersman.core.rounding import UNIT
from steersman.core.threads import even_shares, in_parallel
from steersman.formats import explicit
from steersman.formats.drn_lines import Lines, scan
from steersman.models.dynamics import Rounding
from steersman.models.model import MDP, MRP

HEADER_BYTES = 1 << 20
MAX_REWARDS = 100
_REWARDS = r"\[([^\]]*)\]"


class _Header(NamedTuple):
    is_chain: bool
    rewards: list[str]
    counts: dict[str, tuple[int, int]]  # what it claims, and on which line
    end: int
    lines: int


def read_drn(data: bytes, source: str, terminal: Any) -> MDP | MRP:
    header = _header(data, source)
    body = _Body(data, header, source)
    states, actions, outcomes = body.states, body.actions, body.outcomes
    state_ptr = as_indices(np.append(states.first, len(actions.text)))
    row_ptr = np.append(actions.first, len(outcomes.text))
    body.check(state_ptr, row_ptr)

    def place(outcome: int) -> str:
        pair = int(np.searchsorted(row_ptr, outcome, side="right")) - 1
        return f"{source}, line {actions.line[pair] + 1 + outcome - row_ptr[pair]}"

    def error(text: int, cause: str) -> InputError:
        return InputError(f"{place(first(outcomes.text == text) or 0)}: {cause}")

    chances = explicit.numbers(body.texts[2], "probability", error)
    names = body.texts[1].str.replace(_REWARDS, "").str.strip_chars().replace("__NOLABEL__", "")
    distinct, codes = explicit.coded(names)
    listed = explicit.Explicit(
        state_ptr,
        row_ptr,
        outcomes.number,
        chances[outcomes.text],
        None if header.is_chain else (distinct, codes[actions.text]),
        body.rewards(state_ptr),
        Rounding(relative=UNIT),  # of adding the state's reward to the action's
        body.labels(),
        place,
    )
    return explicit.finished(listed, source, terminal)


def _header(data: bytes, source: str) -> _Header:
    end = re.search(rb"^[ \t]*@model[ \t\r]*$\n?", data[:HEADER_BYTES], re.MULTILINE)
    lines = data[: end.start() if end else HEADER_BYTES].decode("utf-8-sig", "replace").split("\n")
    fields: dict[str, tuple[str, int]] = {}
    key = ""
    for line, text in enumerate(map(str.strip, lines), 1):
        if text.startswith("@"):
            key, _, text = text.partition(":")
        if key and not text.startswith("//") and not fields.get(key, ("",))[0]:
            fields[key] = text.strip(), line
    is_chain = _is_chain(fields, source)
    if not end:
        raise InputError(f"{source}, line {len(lines)}: the file ends before @model")
    counts = {}
    for name in {"@nr_states", "@nr_choices"} & fields.keys():
        claim, line = fields[name]
        if not re.fullmatch("[0-9]{1,18}", claim) or int(claim) > len(data):
            raise InputError(
                f"{source}, line {line}: {name} is {quoted(claim)}, which this file cannot hold"
            )
        counts[name] = int(claim), line
    names, line = fields.get("@reward_models", ("", 1))
    rewards, spaced = names.split(), lines[line - 1].rstrip("\r").split(" ")[:-1]
    # Storm ends each name with a space, so one with no name shows only as a space more.
    listed = re.search(
        rb"(?m)^\s*(?:state|action) [^\n\"\[]*\[([^\]\n]*)", data[end.end() : end.end() + 4000]
    )
    if listed and len(rewards) < listed[1].count(b",") + 1 == len(spaced):
        rewards = spaced
    return _Header(is_chain, rewards, counts, end.end(), len(lines))


def _is_chain(fields: dict[str, tuple[str, int]], source: str) -> bool:
    """Refuses all but a DTMC and an MDP."""
    if "@type" not in fields:
        raise InputError(f"{source}, line 1: is not a DRN file, as it has no @type")
    kind, line = fields["@type"]
    values = fields.get("@value_type", ("", 0))[0]
    if kind.upper() not in ("DTMC", "MDP"):
        kind = kind if kind.lower() in explicit.OTHER_TYPES else f"of the type {quoted(kind)}"
    elif "interval" in values:
        kind = f"an interval {kind} (I{kind})"
    elif "param" in values or fields.get("@parameters", ("",))[0]:
        kind = f"a parametric {kind}"
    else:
        return kind.upper() == "DTMC"
    raise InputError(f"{source}, line {line}: {explicit.refusal(kind)}")


class _Body:
    """The lines of each kind, from all the parts of the file, and the texts that they refer to."""

    def __init__(self, data: bytes, header: _Header, source: str) -> None:
        self._header, self._source = header, source
        marks = (data.find(b"\nstate ", at) + 1 for at, _ in even_shares(len(data), len(data))[1:])
        cuts = sorted({header.end, len(data), *(at for at in marks if at > header.end)})
        parts = in_parallel(scan, list(pairwise(cuts)) or [(0, 0)], data)
        kinds: tuple[list[Lines], ...] = [], [], []
        texts: tuple[list[pl.Series], ...] = [], [], []
        self._last_line = header.lines
        for lines, own, count, bad in parts:
            if bad:
                raise self._error(
                    self._last_line + count, f"is no state, action or transition: {quoted(bad)}"
                )
            inner = [sum(len(part.text) for part in kind) for kind in kinds[1:]]
            for kind, part, before in zip(range(3), lines, [*inner, 0], strict=True):
                known = sum(map(len, texts[kind]))
                moved = part.text + known, part.first + before, part.line + self._last_line
                kinds[kind].append(Lines(part.number, *moved))
                texts[kind].append(pl.Series([own[kind]]).str.split("\n").explode()[:-1])
            self._last_line += count
        self.states, self.actions, self.outcomes = (
            Lines._make(map(np.concatenate, zip(*kind, strict=True))) for kind in kinds
        )
        self.texts = [pl.concat(kind) for kind in texts]

    def check(self, state_ptr: Indices, row_ptr: Integers) -> None:
        states, actions, counts = self.states, self.actions, self._header.counts
        if (s := first(states.number != np.arange(len(states.number)))) is not None:
            raise self._error(states.line[s], f"state {s} should come next, not {states.number[s]}")
        for name, found in ("@nr_states", len(states.text)), ("@nr_choices", len(actions.text)):
            if name in counts and counts[name][0] != found:
                claim = f"line {counts[name][1]} gives {name} as {counts[name][0]:,}"
                raise self._error(self._last_line, f"the file ends after {found:,}, but {claim}")
        if not len(actions.text) or (
            state_ptr[-2] == state_ptr[-1] and "@nr_choices" not in counts
        ):
            raise self._error(self._last_line, "the file ends before the last state's actions")
        if (pair := first(np.diff(row_ptr) == 0)) is not None:
            raise self._error(actions.line[pair], "the action has no transitions")
        if self._header.is_chain and (s := first(np.diff(state_ptr) > 1)) is not None:
            raise self._error(states.line[s], "a state of a DTMC has only one action")

    def rewards(self, state_ptr: Indices) -> dict[str, Floats]:
        """A state's reward is paid, with that of the action, on leaving it."""
        of_states, of_actions = self._paid(0, self.states), self._paid(1, self.actions)
        names = self._header.rewards or [""] * max(len(of_states), len(of_actions))
        if len(set(names)) < len(names) or len(names) > MAX_REWARDS:
            raise self._error(1, f"@reward_models needs distinct names, and at most {MAX_REWARDS}")
        text_of = self.states.text[owners(state_ptr)]
        rewards = {name: np.zeros(len(text_of)) for name in names}
        for paid, texts in (of_states, text_of), (of_actions, self.actions.text):
            for name, column in zip(names, paid, strict=False):
                if column.any():
                    rewards[name] += column[texts]
        return rewards

    def labels(self) -> dict[str, Mask]:
        bare = self.texts[0].str.replace(rf'^((?:[^"\[]|"[^"]*")*){_REWARDS}', "$1")
        distinct, codes = explicit.coded(bare)
        codes = codes[self.states.text]
        sets = [explicit.label_names(text) for text in distinct]
        names = [name for names in sets for name in names]
        labels = explicit.room_for_labels(names, len(codes), self._source)
        for code, own in enumerate(sets):
            for name in own:
                labels[name][code] = True  # for now, by text
        return {name: by_text[codes] for name, by_text in labels.items()}

    def _paid(self, kind: int, lines: Lines) -> list[Floats]:
        """For each reward, what each text says of it."""

        def error(text: int, cause: str) -> InputError:
            return self._error(lines.line[first(lines.text == text) or 0], cause)

        lists = self.texts[kind].str.replace_all('"[^"]*"', "").str.extract(_REWARDS).str.split(",")
        if lists.null_count() == len(lists):
            return []
        wanted = len(self._header.rewards) or 1
        for text in (lists.list.len() != wanted).fill_null(False).arg_true()[:1]:
            raise error(text, f"has {len(lists[text])} rewards, but @reward_models has {wanted}")
        columns = (lists.list.get(i).str.strip_chars() for i in range(wanted))
        return [explicit.numbers(column, "reward", error) for column in columns]

    def _error(self, line: Any, cause: str) -> InputError:
        return InputError(f"{self._source}, line {line}: {cause}")
