"""Format version 2 of an agent's state: a header of plain JSON, and named arrays."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from steersman.bandits.live.config import Arm, Config, checked_range
from steersman.bandits.live.contexts import Features
from steersman.bandits.live.delays import Delays
from steersman.bandits.live.spending import Spending
from steersman.bandits.live.state import State
from steersman.bandits.live.storage.policies import described, policy_of
from steersman.bandits.live.warm_up import WarmUps
from steersman.bandits.policy import Policy
from steersman.core.errors import InputError, quoted

VERSION = 2


class Snapshot(NamedTuple):
    header: dict[str, Any]
    arrays: Mapping[str, Any]

    @classmethod
    def of(cls, state: State) -> Snapshot:
        config = vars(state.config) | {"arms": [vars(arm) for arm in state.config.arms]}
        config["forgotten"] = sorted(state.config.forgotten)
        if span := state.config.reward_range:  # as text, since strict JSON has no infinity
            config["reward_range"] = list(map(str, span))
        header = {
            "policy": described(state.policy),
            "config": config,
            "features": state.features.columns,
            "spending": asdict(state.spending),
            "delays": state.delays,
            "warmed_unevenly": state.warmed_unevenly,
            "warm_ups": state.warm_ups.digests,
            "last": state.last,
            "waiting": state.waiting,
        }
        return cls(header, state.learner.saved() | state.warm_ups.saved())

    def state(self, given: Policy | None) -> State:
        state = blank_state(self.header, given)
        state.learner.load(self.arrays)
        state.warm_ups = WarmUps.loaded(self.arrays, self.header["warm_ups"])
        return state

    def packed(self) -> tuple[str, bytes]:
        np.savez(stream := io.BytesIO(), allow_pickle=False, **self.arrays)
        return json.dumps(self.header), stream.getvalue()

    @classmethod
    def unpacked(cls, header: str, arrays: bytes) -> Snapshot:
        with np.load(io.BytesIO(arrays), allow_pickle=False) as archive:
            return cls(json.loads(header), dict(archive))


def blank_state(header: dict[str, Any], given: Policy | None) -> State:
    """With all that the header says, and nothing learnt."""
    stored = header["config"]
    arms, forgotten = [Arm(**arm) for arm in stored["arms"]], frozenset(stored["forgotten"])
    span = checked_range(stored["reward_range"])
    config = Config(**stored | {"arms": arms, "forgotten": forgotten, "reward_range": span})
    state = State(policy_of(header["policy"], given), config, Features(header["features"]))
    state.last, state.waiting = int(header["last"]), int(header["waiting"])
    state.delays, state.warmed_unevenly = Delays(*header["delays"]), header["warmed_unevenly"]
    state.set_spending(Spending(**header["spending"]))
    return state


def check_version(version: Any, what: str) -> None:
    if version not in (1, VERSION):
        reads = f"this Steersman reads up to {VERSION}"
        raise InputError(f"{what} has format version {quoted(version)}; {reads}")


@contextmanager
def refusing_damage(what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{what}: {error!r}"[:200]) from None


_DAMAGE = ValueError, LookupError, TypeError, AttributeError, RecursionError, EOFError, BadZipFile
