"""A model as a file: our own, Storm's DRN, or a table."""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from steersman.core.arrays import owners
from steersman.core.errors import InputError, quoted
from steersman.core.files import checked_suffix, packing, replacing, unpacked_name
from steersman.formats.binary import write_binary
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.views import export
from steersman.views.frames import names_series
from steersman.views.model_frame import as_read

STATES_AT_ONCE = 200_000
MAX_NAMED_ENDS = 100


def save(model: Model, target: str | os.PathLike[str]) -> None:
    if lost := write(model, Path(target)):
        warnings.warn(lost, stacklevel=3)


def write(model: Model, path: Path) -> str:
    """Returns a sentence on what the file does not hold, or "" if it holds all."""
    suffix = suffix_of(path)
    with replacing(path) as stream, packing(stream, path) as packed:
        if suffix == ".npz":
            write_binary(model, packed)
        elif suffix == ".drn":
            _write_drn(model, packed)
        else:
            _refuse_merging_names(model, path)
            export.WRITERS[suffix](model.with_reward(None).to_frame(), packed)
    lost = ", or ".join(losses(model, path))
    return lost and f"{path} does not hold {lost}; .npz does"


def _refuse_merging_names(model: Model, path: Path) -> None:
    for names in model.states, model.actions:
        read = as_read(names)
        for at in (read.is_duplicated() | (read == "")).arg_true()[:1]:
            raise InputError(
                f"{path}: in a table, the name {quoted(names[at])} would be blank or the same as"
                " another; save as .npz"
            )


def suffix_of(path: Path) -> str:
    """Text may be compressed."""
    inner = unpacked_name(path)
    packed = inner != path and inner.suffix.lower() in (".drn", ".csv", ".tsv")
    return checked_suffix(inner if packed else path, [".npz", ".drn", *export.WRITERS])


def losses(model: Model, path: Path) -> list[str]:
    """What a file of this kind cannot hold."""
    suffix, start = suffix_of(path), model.start[model.start > 0]
    if suffix == ".drn":
        lost = {
            "the names of the states": not model.states.numbered,
            "the chances of the start states": np.ptp(start) > 0,
            "the spread of a reward about its mean": len(model.dynamics.rows.rewards) > 0,
            "the advice to minimise": model.costs,
            "the counts, or that it is an estimate": model.counts is not None,
        }
    else:
        every = model.states, model.actions
        exact = all(as_read(names).equals(names_series(names).cast(str)) for names in every)
        lost = {
            "the labels": bool(model.labels),
            "the number of episodes that the start was estimated from": bool(model.start_count)
            and len(start) > 1,
            "spaces around names, or their exact characters": not exact,
        }
    return [] if suffix == ".npz" else [what for what, is_lost in lost.items() if is_lost]


def _write_drn(model: Model, stream: IO[bytes]) -> None:
    """DRN has no terminal states, so each gets a loop that pays nothing, and the label deadlock."""
    names, ends = model.reward_names or (None,), int(model.is_terminal.sum())
    titles = " ".join(_word(name or ("cost" if model.costs else "reward")) for name in names)
    stream.write(
        f"@type: {'MDP' if isinstance(model, MDP) else 'DTMC'}\n@value_type: double\n"
        f"@parameters\n\n@reward_models\n{titles}\n@nr_states\n{model.n_states}\n"
        f"@nr_choices\n{model.n_pairs + ends}\n@model\n".encode()
    )
    paid, labels = [model.with_reward(name).dynamics.rewards for name in names], _labels(model)
    for start in range(0, model.n_states, STATES_AT_ONCE):
        states = np.arange(start, min(start + STATES_AT_ONCE, model.n_states))
        lines = _lines(model, states, paid, labels)
        stream.write(lines.write_csv(include_header=False, quote_style="never").encode())


def _labels(model: Model) -> dict[str, np.ndarray]:
    labels, ends = dict(model.labels) | {"init": model.start > 0}, np.flatnonzero(model.is_terminal)
    if len(ends):
        labels["deadlock"] = labels.get("deadlock", model.is_terminal) | model.is_terminal
    for s in ends if len(ends) <= MAX_NAMED_ENDS else ():
        if isinstance(model.states[s], str):
            labels.setdefault(model.states[s], np.arange(model.n_states) == s)
    return labels


def _lines(
    model: Model, states: np.ndarray, paid: list[np.ndarray], labels: dict[str, np.ndarray]
) -> pl.DataFrame:
    dynamics, nothing = model.dynamics, f"[{', '.join('0' * len(paid))}]"
    pairs = np.arange(dynamics.state_ptr[states[0]], dynamics.state_ptr[states[-1] + 1])
    tags = [
        pl.when(pl.Series(mask[states])).then(pl.lit(_label(name))) for name, mask in labels.items()
    ]
    loop = pl.format(f"\n\taction 0 {nothing}\n\t\t{{}} : 1", pl.Series(states))
    heads = pl.concat_str(
        [
            pl.lit("state "),
            pl.Series(states),
            pl.lit(f" {nothing}"),
            *tags,
            pl.when(pl.Series(model.is_terminal[states])).then(loop),
        ],
        ignore_nulls=True,
    )
    words = pl.Series([_word(action) for action in model.actions] or ["0"])
    words = words.gather(model.pair_actions[pairs] if isinstance(model, MDP) else 0 * pairs)
    rewards = pl.concat_str([pl.Series(each[pairs]) for each in paid], separator=", ")
    P = dynamics.matrix(pairs)  # Storm wants each row's successors once, and in order
    pair_of, state_of = pairs[owners(P.indptr)], model.pair_states.astype(np.int64)
    parts = (
        (heads, states, np.full(len(states), -1)),
        (pl.format("\taction {} [{}]", words, rewards), state_of[pairs], pairs),
        (
            pl.format("\t\t{} : {}", pl.Series(P.indices), pl.Series(P.data)),
            state_of[pair_of],
            pair_of,
        ),
    )
    frames = [
        pl.select(text=text, s=pl.Series(s), pair=pl.Series(pair))
        for text, s, pair in parts
        if len(s)
    ]
    return pl.concat(frames).sort("s", "pair", maintain_order=True).select("text")


def _word(name: object) -> str:
    return re.sub(r'[\s\[\]"]', "_", str(name)) or "_"


def _label(name: str) -> str:
    plain = re.sub(r'[\x00-\x1f"\[\]]', "_", name) or "_"
    return f" {plain}" if re.fullmatch(r"\w+", plain) else f' "{plain}"'
