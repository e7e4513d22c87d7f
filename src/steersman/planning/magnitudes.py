"""Whether bounds of one width are close enough in every state, however small its value."""

import math

import numpy as np

from steersman.core.arrays import Floats, Mask, frozen
from steersman.models.dynamics import Rounding
from steersman.planning.bellman import GREEDY, Bellman
from steersman.planning.checker import Proof

SMALL = 1e-3  # of the largest |v|; a smaller value may be one in which rewards cancel


def smallest_magnitude(bellman: Bellman, rounding: Rounding, proof: Proof) -> tuple[float, Mask]:
    """The states whose value is 0, and a lower bound on the |reward| that any other can expect.

    That is at least |v(s)|, and at least |r(s, a)| + γ Σ p(s' | s, a) |v(s')|. The value is 0 in a
    set of states that no action which may be best pays in or leaves.
    """
    sizes = np.maximum(abs(proof.image + proof.shift) - 4 * proof.error, 0.0)
    zeros = bellman.dynamics.is_terminal
    doubtful = (sizes < SMALL * proof.scale + proof.error) & ~zeros
    if doubtful.any() and bellman.rule == GREEDY:
        model = bellman.dynamics.ending_at(~doubtful)
        starts, counts = model.state_ptr[:-1][doubtful], np.diff(model.state_ptr)[doubtful]
        q = Bellman(model, bellman.discount, bellman.sign).q(proof.candidate)
        ruled_out = q < np.repeat(proof.image[doubtful], counts) - 6 * proof.error
        gross = Bellman(model._replace(rewards=frozen(abs(model.rewards))), bellman.discount, 1.0)
        ahead = np.minimum.reduceat(np.where(ruled_out, math.inf, gross.q(sizes)), starts)
        sizes[doubtful] = np.maximum(sizes[doubtful], ahead)
        pairs = np.repeat(doubtful, np.diff(bellman.dynamics.state_ptr))
        escapes: Floats = gross.q(np.sign(sizes)) + rounding.only(pairs).absolutes(len(q))
        if not (escapes > 0)[np.repeat(sizes[doubtful] == 0, counts) & ~ruled_out].any():
            zeros = sizes == 0
    return float(sizes.min(where=~zeros, initial=math.inf)), zeros
