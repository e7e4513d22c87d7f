"""What an environment has said of its actions, in info["action_mask"]."""

from typing import Any

import numpy as np

from steersman.core.arrays import Mask
from steersman.core.errors import InputError, quoted


class ActionMasks:
    def __init__(self, states: int, actions: int) -> None:
        self.seen = np.zeros(states, np.bool_)
        self._always = np.ones((states, actions), np.bool_)
        self._ever = np.zeros((states, actions), np.bool_)
        self._all = np.ones(actions, np.bool_)
        self.given = False  #: whether the environment gives masks at all

    def record(self, state: int, info: Any) -> Mask:
        """The actions that are available now: all of them, if `info` has no mask."""
        given, mask = info.get("action_mask") if info else None, self._all
        if given is not None:
            mask, self.given = self._checked(given), True
            self._always[state] &= mask
            self._ever[state] |= mask
        self.seen[state] = True
        return mask

    def available(self, unseen: Mask | None) -> Mask:
        """By state and action, what a policy may take.

        Where a state's mask varies, that is the actions that every mask allowed, if there are any.
        A state that was never seen has the actions in `unseen`, or else none.
        """
        if not self.given:
            return np.ones_like(self._always)
        seen = np.where(self._always.any(1, keepdims=True), self._always, self._ever)
        if unseen is None or unseen.shape != seen.shape:
            unseen = np.zeros_like(seen)
        return np.where(self.seen[:, None], seen, unseen)

    def _checked(self, given: Any) -> Mask:
        mask = np.asarray(given).ravel()
        if len(mask) != len(self._all) or not set(mask.tolist()) <= {0, 1}:
            raise InputError(
                f'info["action_mask"] needs a 0 or 1 for each of the {len(self._all)} actions,'
                f" not {quoted(given)}"
            )
        return mask.astype(np.bool_)
