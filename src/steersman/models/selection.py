"""Sets of states, from the ways in which users give them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from steersman.core.arrays import Mask
from steersman.core.errors import InputError, listed
from steersman.models.names import Names

ENDED_IN = "gymnasium_ends"  # the label of the states that Gymnasium names as it ends an episode


def selected(states: Names, labels: Mapping[str, Mask], given: Any) -> Mask:
    """A name is a label's before it is a state's."""
    if callable(given):
        return np.array([bool(given(state)) for state in states])
    one = isinstance(given, str) or not isinstance(given, Iterable)
    names = [given] if one or (isinstance(given, tuple) and given in states) else given
    flags = np.asarray(names) if hasattr(names, "dtype") else None
    if isinstance(names, list) and names and all(isinstance(x, bool | np.bool_) for x in names):
        flags = np.array(names)
    if flags is not None and flags.dtype == np.bool_:
        if flags.shape != (len(states),):
            raise InputError(f"a mask needs an entry for each of the {len(states)} states")
        return flags.copy()
    mask = np.zeros(len(states), np.bool_)
    for name in names:
        if isinstance(name, str) and name in labels:
            mask |= labels[name]
            continue
        try:
            mask[states.index(name)] = True
        except InputError as error:
            raise InputError(
                f"{error}; its labels are {listed(labels, 20)}" if labels else error
            ) from None
    return _with_the_end(mask, labels[ENDED_IN]) if ENDED_IN in labels else mask


def _with_the_end(mask: Mask, ended_in: Mask) -> Mask:
    """Gymnasium's last steps lead to an added last state, and so never enter those they name."""
    if (mask & ended_in).any() and not mask[-1]:
        if (ended_in & ~mask).any():
            raise InputError(
                f"every end of an episode is the one state {len(mask) - 1}, so the states in which"
                " Gymnasium ends cannot be told apart; if only the goal pays, solve at discount 1"
            )
        mask[-1] = True
    return mask
