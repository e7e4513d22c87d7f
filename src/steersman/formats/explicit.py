"""What the model checkers' formats share: numbers, action names, and the finished model."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from steersman.core.arrays import Floats, Indices, Integers, Mask, as_indices, first, owners
from steersman.core.errors import InputError, quoted
from steersman.models.draft import NO_ACTIONS, Draft, actions_of_pairs
from steersman.models.dynamics import Rounding
from steersman.models.model import MDP, MRP
from steersman.models.names import Names

MAX_LABEL_BYTES = 1 << 30  # of all the masks
OTHER_TYPES = {
    "ctmc": "a continuous-time chain (CTMC)",
    "markov automaton": "a Markov automaton",
    "ma": "a Markov automaton",
    "pomdp": "a partly observed model (POMDP)",
    "imdp": "an interval model (IMDP)",
    "idtmc": "an interval model (IDTMC)",
    "smg": "a stochastic game (SMG)",
}


class Explicit(NamedTuple):
    """A model as these files list it: numbered states, each with its choices in order."""

    state_ptr: Indices
    row_ptr: Integers
    successors: Integers
    probabilities: Floats
    actions: tuple[Sequence[str], Integers] | None  # names, and each pair's; "" for none
    rewards: dict[str, Floats]
    rounding: Rounding
    labels: dict[str, Mask]
    place: Callable[[int], str]  # of an outcome
    terminal: Sequence[int] = ()  # states whose one choice only stands in for having none
    costs: bool = False
    notes: Sequence[str] = ()


def finished(listed: Explicit, source: str, terminal: Any) -> MDP | MRP:
    init = listed.labels.get("init", np.zeros(0, np.bool_))
    lacking = {
        f"{source} has no rewards, so every reward is 0": not listed.rewards,
        f"{source} labels no state init, so the start is uniform": not init.any(),
    }
    notes = *listed.notes, *(note for note, applies in lacking.items() if applies)
    draft = replace(_draft(listed), notes=notes)
    if not len(draft.rewards):
        raise InputError(f"{source}: the model has no transitions")
    if listed.actions is not None:
        names, codes = listed.actions
        draft = _with_actions(draft, names, np.delete(codes, listed.state_ptr[[*listed.terminal]]))
    model = (MDP if draft.actions else MRP).from_draft(draft, terminal)
    return model.with_start(init / init.sum()) if init.any() else model


def _draft(listed: Explicit) -> Draft:
    states = Names("state", range(len(listed.state_ptr) - 1))
    paid = next(iter(listed.rewards.values()), np.zeros(len(listed.row_ptr) - 1))
    parts = states, NO_ACTIONS, listed.state_ptr, None, *listed[1:4]
    draft = replace(
        Draft.of_rows(*parts, pair_rewards=paid),
        named_rewards=listed.rewards,
        rounding=listed.rounding,
        labels=listed.labels,
        place=listed.place,
        costs=listed.costs,
        ends=listed.terminal,
    )
    # Their loops go now, so that no action is named for them.
    return replace(draft.without_idle_pairs(()), ends=())


def _with_actions(draft: Draft, names: Sequence[str], codes: Integers) -> Draft:
    """An action with no name is called by its place in its state; a second "go" is "go#2"."""
    known = {name: number for number, name in enumerate(dict.fromkeys(["", *names]))}
    name_of = np.array([known[name] for name in names], np.int64)[codes]
    places = actions_of_pairs(draft.state_ptr, None)
    for place in range(int(places.max(where=name_of == 0, initial=0)) + 1):
        known.setdefault(str(place), len(known))
    numbered = np.array([known.get(str(place), 0) for place in range(places.max() + 1)])
    name_of = np.where(name_of == 0, numbered[places], name_of)
    keys = owners(draft.state_ptr).astype(np.int64) * len(known) + name_of
    order = np.argsort(keys, kind="stable")
    keys, at = keys[order], np.arange(len(keys))
    repeat = at - np.maximum.accumulate(np.where(np.diff(keys, prepend=-1) > 0, at, 0))
    width, titles = int(repeat.max()) + 1, list(known)
    used, ids = _distinct(name_of[order] * width + repeat)
    actions = [
        titles[k // width] + (f"#{k % width + 1}" if k % width else "") for k in used.tolist()
    ]
    return replace(
        draft,
        actions=Names.given("action", actions),
        pair_actions=as_indices(ids),
        rows=draft.rows.take(order),
        rewards=draft.rewards[order],
        named_rewards={name: paid[order] for name, paid in draft.named_rewards.items()},
    )


def _distinct(keys: Integers) -> tuple[Integers, Integers]:
    used = np.sort(pl.Series(keys).unique().to_numpy())
    return used, np.searchsorted(used, keys)


def with_newlines(data: bytes) -> bytes:
    """Where a carriage return alone ends each line."""
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def numbers(texts: pl.Series, what: str, error: Callable[[int, str], InputError]) -> Floats:
    """Decimals and fractions, each rounded once. A missing one is 0."""
    values = texts.cast(pl.Float64, strict=False)
    if values.null_count() > texts.null_count():
        odd = texts.filter(values.is_null() & texts.is_not_null()).unique(maintain_order=True)
        exact = pl.Series(map(_fraction, odd), dtype=pl.Float64)
        values = values.fill_null(texts.replace_strict(odd, exact, default=None))
    found = values.to_numpy()
    missing = texts.is_null().to_numpy()
    if (row := first(~(np.isfinite(found) | missing))) is not None:
        if texts[row].startswith("["):
            raise error(
                row, f"has the interval {quoted(texts[row])}; {refusal('an interval model')}"
            )
        raise error(row, f"the {what} {quoted(texts[row])} is not a finite number")
    return np.where(missing, 0.0, found)


def _fraction(text: str) -> float | None:
    ratio = re.fullmatch(r"(-?[0-9]{1,300})/([1-9][0-9]{0,999})", text)
    return float(Fraction(int(ratio[1]), int(ratio[2]))) if ratio else None


def coded(texts: pl.Series) -> tuple[list[str], Integers]:
    """The distinct texts, and which of them each one is."""
    distinct = texts.unique(maintain_order=True)
    return distinct.to_list(), texts.cast(pl.Enum(distinct)).to_physical().to_numpy()


def label_names(text: str) -> list[str]:
    """Words, or phrases in quotes."""
    return [phrase or word for phrase, word in re.findall(r'"([^"]*)"|(\S+)', text)]


def room_for_labels(names: Sequence[str], n_states: int, source: str) -> dict[str, Mask]:
    if len(set(names)) * n_states > MAX_LABEL_BYTES:
        raise InputError(f"{source}: labels × states passes the limit of {MAX_LABEL_BYTES:,}")
    return {name: np.zeros(n_states, np.bool_) for name in names}


def refusal(kind: str) -> str:
    return f"this is {OTHER_TYPES.get(kind.lower(), kind)}, and only a DTMC or an MDP can be read"
