"""Slips in the names of a model's table. Each would make a state or an action of its own."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from steersman.core.arrays import Integers, Mask
from steersman.core.errors import InputError, quoted
from steersman.core.tables import Table
from steersman.formats.outcomes import OutcomeList
from steersman.formats.probabilities import MAX_GAP
from steersman.formats.typos import Slip, could_be_a_word, is_short, slips

ESTABLISHED = 3  # a name that the rows of so many states agree on is no misspelling


def refuse_typos(table: Table, outcomes: OutcomeList) -> None:
    """A table from before ours declared their names gets some benefit of the doubt, and a note."""
    for slip in suspect_states(outcomes, typed_once=table.header.matrix):
        typed, meant = (quoted(outcomes.states[s]) for s in slip[:2])
        if slip.misspelt and _could_be_meant(outcomes, slip) and _is_an_old_save(table):
            table.note(f"took the states {typed} and {meant} to differ")
            continue
        left = outcomes.has_rows[slip.typed]
        symptom, option = ("is never entered", "start") if left else ("has no rows", "terminal")
        rows = (outcomes.state if left else outcomes.successor) == slip.typed
        raise InputError(
            f"{outcomes.place(int(rows.argmax()))}: state {typed} {symptom}, and looks like a typo"
            f" for {meant}; if it is not, name it in {option}= (--{option})"
        )
    for slip in suspect_actions(outcomes):
        typed, meant = (quoted(outcomes.actions[a]) for a in slip[:2])
        if _is_an_old_save(table):
            table.note(f"took the actions {typed} and {meant} to differ")
            continue
        cure = "spell them less alike" if table.header.matrix else "add a row with only that action"
        raise InputError(
            f"{outcomes.place(int(np.argmax(outcomes.action == slip.typed)))}: action {typed} looks"
            f" like a typo for {meant}; if it is not, {cure}"
        )


def suspect_states(outcomes: OutcomeList, typed_once: bool = False) -> Iterator[Slip]:
    """Those that are never left or never entered, and are all but spelt as another.

    A matrix has each next state `typed_once`, however many rows lead to it.
    """
    n, left = len(outcomes.states), outcomes.has_rows
    state, successor = outcomes.state, outcomes.successor
    entries = np.bincount(successor, minlength=n)
    loops = np.bincount(successor[state == successor], minlength=n)
    suspects = ~left | (entries == loops)
    suspects[list(outcomes.terminal | outcomes.declared_states)] = False
    if not (found := slips(outcomes.states, suspects)):
        return
    sources = _distinct(state, successor, ~left).clip(max=1 if typed_once else n)
    sources[list(outcomes.terminal | outcomes.declared_states)] = n + ESTABLISHED
    for slip in sorted(found, key=lambda slip: (left[slip.typed], entries[slip.typed])):
        if not left[slip.typed]:
            meant = slip.misspelt and _is_a_real_end(outcomes, slip, sources)
        elif not left[slip.meant]:
            established = slip.misspelt and sources[slip.meant] >= ESTABLISHED
            meant = sources[slip.meant] > n or (established and _linked(outcomes, *slip[:2]))
        else:
            doubtful = slip.misspelt or loops[slip.typed] > 0
            meant = doubtful and _overfull(outcomes, state, outcomes.action, slip)
        if not meant:
            yield slip


def suspect_actions(outcomes: OutcomeList) -> Iterator[Slip]:
    """Those that few states have, and that are all but spelt as another which they could join."""
    suspects = np.ones(len(outcomes.actions), np.bool_)
    suspects[list(outcomes.declared_actions)] = False
    if not (found := slips(outcomes.actions, suspects)):
        return
    uses = _distinct(outcomes.state, outcomes.action, np.ones_like(suspects))
    rows = np.bincount(outcomes.action, minlength=len(suspects))
    for slip in sorted(found, key=lambda slip: rows[slip.typed]):
        s, other, misspelt = slip
        words = could_be_a_word(*(str(outcomes.actions[a]) for a in (s, other)))
        if rows[s] > rows[other] or (misspelt and (uses[s] >= ESTABLISHED or words)):
            continue
        if not _overfull(outcomes, outcomes.action, outcomes.state, slip):
            yield slip


def _distinct(state: Integers, name: Integers, wanted: Mask) -> Integers:
    """For each name that is wanted, how many states have it in their rows."""
    rows = wanted[name]
    pairs = pl.DataFrame({"state": state[rows], "name": name[rows]}).unique()
    return np.bincount(pairs["name"].to_numpy(), minlength=len(wanted))


def _is_a_real_end(outcomes: OutcomeList, slip: Slip, sources: Integers) -> bool:
    """`sources` has how many states lead to each end. Of two ends, the rarer is the suspect."""
    s, other, _ = slip
    if sources[s] >= ESTABLISHED:
        return True
    both_end = not outcomes.has_rows[other]
    return both_end and bool(sources[s] > sources[other] or _share_a_pair(outcomes, s, other))


def _share_a_pair(outcomes: OutcomeList, one: int, other: int) -> bool:
    """Whether some state and action lead to both, as they would not to one state twice."""
    pairs = (outcomes.pair[outcomes.successor == s] for s in (one, other))
    return bool(np.isin(*pairs).any())


def _linked(outcomes: OutcomeList, one: int, other: int) -> bool:
    """Whether either leads to the other."""
    within = np.isin(outcomes.state, (one, other)) & np.isin(outcomes.successor, (one, other))
    return bool((within & (outcomes.state != outcomes.successor)).any())


def _overfull(outcomes: OutcomeList, name: Integers, within: Integers, slip: Slip) -> bool:
    """Whether some probabilities would sum to more than 1, were the two names one."""
    rows = (name == slip.typed) | (name == slip.meant)
    shared = np.intersect1d(within[name == slip.typed], within[name == slip.meant])
    if outcomes.counts is not None and (outcomes.probability == 1).all():
        return False
    sums = np.bincount(within[rows], outcomes.probability[rows])[shared]
    return bool(((sums > 1 + MAX_GAP) & (abs(sums - 100) > 100 * MAX_GAP)).any())


def _could_be_meant(outcomes: OutcomeList, slip: Slip) -> bool:
    """Whether both could be words, or are outcomes of one step."""
    typed, meant = (str(outcomes.states[s]) for s in slip[:2])
    words = could_be_a_word(typed, meant) or could_be_a_word(meant, typed) or is_short(typed)
    return words or _share_a_pair(outcomes, *slip[:2])


def _is_an_old_save(table: Table) -> bool:
    """Whether it has floats that no one typed, under the titles that version 0.1 saved."""
    titles = [title for title in table.header.cells if title not in ("action", "count")]
    paid = "cost" if "cost" in table else "reward"
    if titles != ["state", "next_state", "probability", paid]:
        return False
    numbers = (table.cells(title) for title in titles[2:])
    return table.source != "the table" and all(
        cells.dtype.is_float() or cells.cast(pl.String).str.contains(r"\d\.\d|e").all()
        for cells in numbers
    )
