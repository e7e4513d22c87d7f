"""Reading Storm's explicit format, DRN, as its DirectEncodingParser does.

A compiled pass cuts the lines up. What follows the number on a line repeats a great deal, so each
such text is kept once, and understood once.
"""

import re
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Integers, Mask, as_indices, first, owner, owners
from steersman.core.errors import InputError, quoted
from steersman.core.rounding import UNIT
from steersman.core.threads import even_shares, in_parallel
from steersman.formats import explicit
from steersman.formats.drn_header import NO_NAME, TERMINAL, Header, read_header
from steersman.formats.drn_lines import ACTION, OUTCOME, STATE, Lines, scan
from steersman.models.dynamics import Rounding
from steersman.models.model import MDP, MRP

MAX_REWARDS = 100


def read_drn(data: bytes, source: str, terminal: Any) -> MDP | MRP:
    data = explicit.with_newlines(data)
    header = read_header(data, source)
    body = _Body(data, header, source)
    body.check()
    labels, of_states = body.split_states()
    names, of_actions = body.split_actions()
    rewards = body.rewards(of_states, of_actions)
    distinct, codes = explicit.coded(names.replace(NO_NAME, ""))
    listed = explicit.Explicit(
        body.state_ptr,
        body.row_ptr,
        body.outcomes.number,
        body.numbers(OUTCOME, body.texts[OUTCOME], "probability")[body.outcomes.text],
        None if header.is_chain else (distinct, codes[body.actions.text]),
        rewards,
        Rounding(relative=UNIT),  # of adding the state's reward to the action's
        body.labels(labels),
        body.place,
        terminal=body.terminal_states(names, rewards).tolist(),
        costs=header.costs,
    )
    return explicit.finished(listed, source, terminal)


class _Body:
    """The lines of each kind, from all the parts of the file, and the texts that they refer to."""

    def __init__(self, data: bytes, header: Header, source: str) -> None:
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
                spaced = own[kind].replace("\t", " ")
                texts[kind].append(pl.Series([spaced]).str.split("\n").explode()[:-1])
            self._last_line += count
        self.states, self.actions, self.outcomes = (
            Lines._make(map(np.concatenate, zip(*kind, strict=True))) for kind in kinds
        )
        self.texts = [pl.concat(kind) for kind in texts]
        self.state_ptr = as_indices(np.append(self.states.first, len(self.actions.text)))
        self.row_ptr = np.append(self.actions.first, len(self.outcomes.text))

    def check(self) -> None:
        states, actions, counts = self.states, self.actions, self._header.counts
        if (s := first(states.number != np.arange(len(states.number)))) is not None:
            raise self._error(states.line[s], f"state {s} should come next, not {states.number[s]}")
        for name, found in ("@nr_states", len(states.text)), ("@nr_choices", len(actions.text)):
            if name in counts and counts[name][0] != found:
                claim = f"line {counts[name][1]} gives {name} as {counts[name][0]:,}"
                raise self._error(self._last_line, f"the file ends after {found:,}, but {claim}")
        choices = np.diff(self.state_ptr)
        if not len(actions.text) or (choices[-1] == 0 and "@nr_choices" not in counts):
            raise self._error(self._last_line, "the file ends before the last state's actions")
        if (pair := first(np.diff(self.row_ptr) == 0)) is not None:
            raise self._error(actions.line[pair], "the action has no transitions")
        if self._header.is_chain and (s := first(choices > 1)) is not None:
            raise self._error(states.line[s], "a state of a DTMC has only one action")

    def split_states(self) -> tuple[pl.Series, list[Floats]]:
        """The labels and rewards of each text. Only a bracket that comes first opens rewards."""
        texts = self.texts[STATE]
        opened = texts.str.strip_prefix("[").set(~texts.str.starts_with("["), None)
        paid, labels = self._reward_lists(STATE, opened)
        return labels.fill_null(texts), paid

    def split_actions(self) -> tuple[pl.Series, list[Floats]]:
        """The name and rewards of each text. Only a bracket after a space opens rewards."""
        texts = self.texts[ACTION]
        if texts.str.starts_with("[").any():  # rewards with no name before them
            texts = texts.str.replace(r"^(\[[^\]]*\])$", " $1")
        names, opened = texts.str.splitn(" [", 2).struct.unnest()
        return names.str.strip_chars(), self._reward_lists(ACTION, opened)[0]

    def rewards(self, of_states: list[Floats], of_actions: list[Floats]) -> dict[str, Floats]:
        """A state's reward is paid, with that of the action, on leaving it."""
        idle = np.flatnonzero(np.diff(self.state_ptr) == 0)
        for column in of_states:
            for s in idle[column[self.states.text[idle]] != 0][:1]:
                raise self._error(self.states.line[s], "the state has a reward, but no action")
        names = self._reward_names(max(len(of_states), len(of_actions)))
        text_of = self.states.text[owners(self.state_ptr)]
        rewards = {name: np.zeros(len(text_of)) for name in names}
        for paid, texts in (of_states, text_of), (of_actions, self.actions.text):
            for name, column in zip(names, paid, strict=False):
                if column.any():
                    rewards[name] += column[texts]
        return rewards

    def labels(self, texts: pl.Series) -> dict[str, Mask]:
        distinct, codes = explicit.coded(texts)
        codes = codes[self.states.text]
        for text in distinct:
            if "[" in text and re.search(r"(^|\s)\[", re.sub('"[^"]*"', "_", text)):
                row = texts.index_of(text) or 0
                raise self._error_in(STATE, row, "a state's rewards must come before its labels")
        sets = [explicit.label_names(text) for text in distinct]
        names = [name for names in [*sets, self._header.empty_labels] for name in names]
        labels = explicit.room_for_labels(names, len(codes), self._source)
        for code, own in enumerate(sets):
            for name in own:
                labels[name][code] = True  # for now, by text
        return {name: by_text[codes] for name, by_text in labels.items()}

    def terminal_states(self, names: pl.Series, rewards: dict[str, Floats]) -> Integers:
        """Those whose only action is the loop that we write for a terminal state."""
        pairs = np.flatnonzero((names == TERMINAL).to_numpy()[self.actions.text])
        states, row = np.searchsorted(self.state_ptr, pairs, "right") - 1, self.row_ptr[pairs]
        loops = (self.row_ptr[pairs + 1] == row + 1) & (self.outcomes.number[row] == states)
        alone = self.state_ptr[states + 1] == self.state_ptr[states] + 1
        free = ~np.any([paid[pairs] for paid in rewards.values()], axis=0)
        return np.compress(loops & alone & free, states)

    def numbers(self, kind: int, texts: pl.Series, what: str) -> Floats:
        if self._header.placeholders:
            texts = texts.replace(self._header.placeholders)
        return explicit.numbers(texts, what, lambda text, cause: self._error_in(kind, text, cause))

    def place(self, outcome: int) -> str:
        pair = owner(self.row_ptr, outcome)
        return f"{self._source}, line {self.actions.line[pair] + 1 + outcome - self.row_ptr[pair]}"

    def _reward_lists(self, kind: int, opened: pl.Series) -> tuple[list[Floats], pl.Series]:
        """From what follows each opening bracket: a column for each reward, and the rest.

        A list that is shorter than others pays 0 of the rewards that it lacks.
        """
        if opened.null_count() == len(opened):
            return [], opened
        inside, rest = opened.str.splitn("]", 2).struct.unnest()
        for text in (inside.is_not_null() & rest.is_null()).arg_true()[:1]:
            raise self._error_in(kind, text, "the list of rewards has no closing ]")
        lists = inside.str.split(",")
        lengths = lists.list.len().fill_null(0).to_numpy()
        if (text := first(lengths > MAX_REWARDS)) is not None:
            raise self._error_in(kind, text, f"has more than {MAX_REWARDS} rewards")
        columns = (lists.list.get(i, null_on_oob=True) for i in range(lengths.max()))
        return [self.numbers(kind, column.str.strip_chars(), "reward") for column in columns], rest

    def _reward_names(self, count: int) -> list[str]:
        """Storm calls a reward beyond the header's names by its position."""
        given = self._header.reward_names
        names = [
            given[i] if i < len(given) and (given[i] or "" not in given[:i]) else f"rew{i}"
            for i in range(count)
        ]
        if len(set(names)) < count:
            raise self._error(1, "@reward_models needs distinct names")
        return names

    def _error_in(self, kind: int, text: int, cause: str) -> InputError:
        """At the first line that has this text."""
        lines = (self.states, self.actions, self.outcomes)[kind]
        row = first(lines.text == text) or 0
        if kind == OUTCOME:
            return InputError(f"{self.place(row)}: {cause}")
        return self._error(lines.line[row], cause)

    def _error(self, line: Any, cause: str) -> InputError:
        return InputError(f"{self._source}, line {line}: {cause}")
