"""Where states go in a picture, and which way their actions point."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from steersman.core.arrays import Floats, Integers, Mask, as_floats
from steersman.core.errors import InputError
from steersman.models.base import Model
from steersman.models.model import MDP
from steersman.models.names import Names

type Position = Callable[[Any], Any] | None

MAX_CELLS, MAX_WAYS = 25_000_000, 20
_COMPASS = {
    (0, 1): "n north u up ↑ 上",
    (1, 0): "e east r right → 右",
    (0, -1): "s south d down ↓ 下",
    (-1, 0): "w west l left ← 左",
    (1, 1): "ne",
    (1, -1): "se",
    (-1, -1): "sw",
    (-1, 1): "nw",
}
_WAYS = {word: way for way, words in _COMPASS.items() for word in words.split()}


class Placed(NamedTuple):
    states: Integers
    at: Floats  # for each of those, one coordinate or two; or none, if they have only names

    @property
    def variables(self) -> int:
        return int(self.at.shape[1])

    def of(self, states: Integers, total: int) -> Integers:
        """Where each of these is among the placed ones, or −1."""
        places = np.full(total, -1)
        places[self.states] = np.arange(len(self.states))
        return places[states]


def placed(names: Names, optional: Mask, position: Position) -> Placed:
    """By `position`, or by names that are numbers or pairs. An optional state may have neither."""
    if position is None and names.numbered:
        return Placed(np.arange(len(names)), np.arange(float(len(names)))[:, None])
    found = list(map(position or _numbers_in, names))
    has = np.array([each is not None for each in found])
    if position is not None or (has | optional).all():
        try:
            at = _checked([each for each in found if each is not None])
            return Placed(np.flatnonzero(has), at)
        except InputError:
            if position is not None:
                raise
    return Placed(np.arange(len(names)), np.empty((len(names), 0)))


def _numbers_in(name: Any) -> Any:
    """A table holds the state (0, 1) as text."""
    if isinstance(name, str) and name[:1] in ("(", "["):
        name = tuple(name[1:-1].split(","))
    try:
        return tuple(map(float, name)) if isinstance(name, tuple) else float(name)
    except TypeError, ValueError, OverflowError:
        return None


def _checked(found: list[Any]) -> Floats:
    at = as_floats(found, "the positions").reshape(len(found), -1 if found else 0)
    if at.shape[1] not in (1, 2) or not np.isfinite(at).all():
        raise InputError("position must give one finite number, or two, for at least one state")
    if not np.diff(at[np.lexsort(at.T)], axis=0).any(1).all():
        raise InputError("two states have the same position; give None for those to leave out")
    if at.shape[1] == 2 and len(np.unique(at[:, 0])) * len(np.unique(at[:, 1])) > MAX_CELLS:
        raise InputError(f"the positions make a grid of more than {MAX_CELLS:,} cells")
    return at


class Compass(NamedTuple):
    """How a grid world lies on the page."""

    at: Floats  # for each placed state, (across, up)
    signs: Floats  # whether each of those grows (1) or falls (−1) to the right and upwards
    ways: Floats  # for each action, its arrow, or 0


def compass(model: Model, place: Placed) -> Compass | None:
    """None unless the actions are named as ways, or are four that go the four ways.

    States may be (row, column) or (x, y), so how the actions move says which.
    """
    if not (isinstance(model, MDP) and place.variables == 2 and len(model.actions) <= MAX_WAYS):
        return None
    drift = _drifts(model, place)
    ways = np.array([_WAYS.get(str(name).lower(), (0, 0)) for name in model.actions], float)
    if 2 * np.count_nonzero(ways.any(1)) <= max(len(ways), 2):
        down, right = (np.sign(drift) * (abs(drift) > 2 * abs(drift[:, ::-1]))).T
        ways = np.column_stack([right, -down])
        if sorted(map(tuple, ways)) != [(-1, 0), (0, -1), (0, 1), (1, 0)]:
            return None
    agreement = ways.T @ drift
    order = [0, 1] if abs(agreement).trace() > abs(agreement[::-1]).trace() else [1, 0]
    return Compass(place.at[:, order], np.where(agreement[[0, 1], order] < 0, -1.0, 1.0), ways)


def _drifts(mdp: MDP, place: Placed) -> Floats:
    """For each action, how it moves each coordinate in a sample of the states."""
    at = np.full((mdp.n_states, 2), np.nan)
    at[place.states] = place.at
    pairs = np.random.default_rng(0).choice(mdp.n_pairs, min(mdp.n_pairs, 2000), replace=False)
    P, drift = mdp.dynamics.matrix(pairs).tocoo(), np.zeros((len(mdp.actions), 2))
    moves = np.nan_to_num(at[P.col] - at[mdp.pair_states[pairs[P.row]]])
    moves[abs(moves).max(1) > 2] = 0  # a jump, as off a cliff, says nothing of the way
    np.add.at(drift, mdp.pair_actions[pairs[P.row]], P.data[:, None] * moves)
    return drift
