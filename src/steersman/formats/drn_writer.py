"""Writing Storm's explicit format, DRN."""

import re
from typing import IO

import numpy as np
import polars as pl

from steersman.core.arrays import owners
from steersman.core.errors import listed
from steersman.core.threads import before_using_polars
from steersman.formats.drn_header import EMPTY_LABELS, MINIMIZE, NO_NAME, TERMINAL
from steersman.models.base import Model
from steersman.models.model import MDP

STATES_AT_ONCE = 200_000
MAX_NAMED_ENDS = 100


def drn_losses(model: Model) -> dict[str, bool]:
    """What a DRN file cannot hold, and whether this model has it."""
    written = _labels(model)
    labels = [
        name
        for name, mask in model.labels.items()
        if _label(name) != name or not np.array_equal(written[name], mask)
    ]
    actions = [action for action in model.actions if _word(action) != str(action)]
    rewards = [name for name in model.reward_names if name and _word(name) != name]
    return {
        "the names of the states": not model.states.numbered,
        f"the spelling of the actions {listed(actions, 3)}": bool(actions),
        f"the spelling of the rewards {listed(rewards, 3)}": bool(rewards),
        f"the labels {listed(labels, 3)} as they are": bool(labels),
        "the probabilities of the start states": bool(np.ptp(model.start[model.start > 0])),
        "the spread of a reward about its mean": len(model.dynamics.rows.rewards) > 0,
        "the counts, or that it is an estimate": model.counts is not None,
    }


def write_drn(model: Model, stream: IO[bytes]) -> None:
    """DRN has no terminal states, so each gets a loop that pays nothing, and the label deadlock."""
    before_using_polars()
    paid = [model.with_reward(name).dynamics.rewards for name in model.reward_names or [None]]
    labels = _labels(model)
    stream.write(_header(model, labels).encode())
    for start in range(0, model.n_states, STATES_AT_ONCE):
        states = np.arange(start, min(start + STATES_AT_ONCE, model.n_states))
        lines = _lines(model, states, paid, labels)
        stream.write(lines.write_csv(include_header=False, quote_style="never").encode())


def _header(model: Model, labels: dict[str, np.ndarray]) -> str:
    names = model.reward_names or ["cost" if model.costs else "reward"]
    empty = "".join(_tag(name) for name, mask in labels.items() if not mask.any())
    lines = [
        *([MINIMIZE] if model.costs else []),
        *([EMPTY_LABELS + empty] if empty else []),
        f"@type: {'MDP' if isinstance(model, MDP) else 'DTMC'}",
        "@value_type: double",
        "@parameters\n",
        "@reward_models\n" + "".join(f"{name and _word(name)} " for name in names),
        f"@nr_states\n{model.n_states}",
        f"@nr_choices\n{model.n_pairs + model.is_terminal.sum()}",
        "@model\n",
    ]
    return "\n".join(lines)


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
        pl.when(pl.Series(mask[states])).then(pl.lit(_tag(name))) for name, mask in labels.items()
    ]
    loop = pl.format(f"\n\taction {TERMINAL} {nothing}\n\t\t{{}} : 1", pl.Series(states))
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
    """Storm ends a name at a space."""
    word = re.sub(r"[\s\x00-\x1f]", "_", str(name))
    return f"{word}_" if word in ("", NO_NAME, TERMINAL) else word


def _label(name: str) -> str:
    return re.sub(r'[\x00-\x1f"]', "_", name) or "_"


def _tag(name: str) -> str:
    """A label as it stands in a line."""
    label = _label(name)
    return f" {label}" if re.fullmatch(r"\w+", label) else f' "{label}"'
