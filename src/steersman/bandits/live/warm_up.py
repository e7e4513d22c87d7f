"""Learning from old logs, each row once however often it is offered."""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from steersman.bandits.live import kernels
from steersman.bandits.live.contexts import Context
from steersman.bandits.live.memory import Arrays
from steersman.bandits.policy import BATCH, Pulls
from steersman.core.arrays import Integers, Mask, frozen

if TYPE_CHECKING:
    from steersman.bandits.live.ledger import Ledger
    from steersman.bandits.live.logs import Decisions
    from steersman.bandits.live.state import State


class WarmUps:
    """The logs that were learnt, each as a multiset: a row of hashes, and a row of their counts.

    A new log that contains an earlier one has grown from it. Rows with times of their own are known
    one by one, so such logs may also overlap.
    """

    def __init__(
        self, logs: list[Integers] | None = None, digests: list[str] | None = None
    ) -> None:
        self.logs, self.digests = logs or [], digests or []

    def unseen(self, hashes: Integers, identified: bool) -> tuple[Mask, WarmUps]:
        """Which rows of a log are new, and the record once they are learnt."""
        kinds, kind_of, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        whole = np.array([kinds, counts])
        if (digest := hashlib.sha256(whole.astype("<i8")).hexdigest()) in self.digests:
            return np.zeros(len(hashes), np.bool_), self
        left, others = counts.copy(), []
        for log in sorted(self.logs, key=lambda log: -log[1].sum()):
            at = kinds.searchsorted(log[0]).clip(max=len(kinds) - 1)
            shared = np.minimum(log[1], left[at] * (kinds[at] == log[0]))
            if identified or (shared == log[1]).all():
                np.subtract.at(left, at, shared)
                log = np.array([log[0], log[1] - shared])[:, log[1] > shared]
            others += [log] if log.size else []
        order = np.argsort(kind_of, kind="stable")
        later = np.empty(len(hashes), np.int64)  # how many rows of its kind follow each
        later[order] = np.cumsum(counts)[kind_of[order]] - 1 - np.arange(len(hashes))
        return later < left[kind_of], WarmUps([*others, whole], [*self.digests, digest])

    def saved(self) -> Arrays:
        return {f"warm_up.{number}": log for number, log in enumerate(self.logs)}

    @classmethod
    def loaded(cls, arrays: Mapping[str, Any], digests: list[str]) -> WarmUps:
        names = (name for name in arrays if name.startswith("warm_up."))
        return cls([np.asarray(arrays[name], np.int64) for name in names], digests)


def warm_up(state: State, log: Decisions) -> int:
    """Returns how many rows were new. If one is at fault, none is learnt."""
    rows = log.in_learning_order()
    contexts = log.given_contexts if state.contextual else []
    if any(context is not None for context in contexts):  # those with none teach it nothing
        rows = rows[[contexts[row] is not None for row in rows.tolist()]]
    if not len(rows):
        return 0
    new, record = state.warm_ups.unseen(log.hashes[rows], log.is_timed)
    rows = rows[new & (not _was_learnt_by_version_1(state, log))]
    places = np.zeros(len(log.chosen))
    for code in np.unique(log.arm[rows]).tolist():
        places[code] = state.place(log.chosen[code])
    for reward in np.unique(log.reward[rows]).tolist():
        state.policy.check(reward)
        state.config.check(reward)
    if state.contextual:
        state.cover(contexts[row] for row in rows.tolist())
    for part in (rows[at : at + 10 * BATCH] for at in range(0, len(rows), 10 * BATCH)):
        x = np.empty((len(part), 0))
        if state.contextual:
            x = np.array([state.encode(cast(Context, contexts[row])) for row in part.tolist()])
        columns = x, places[log.arm[part]], log.reward[part], log.probability[part]
        state.learner.learn_log(pulls := Pulls(*map(frozen, columns)))
        kernels.count_all(state.learner.tallies, pulls.arms, pulls.rewards)
    state.warmed_unevenly |= bool(len(rows)) and not log.has_a_steady_split
    state.rewritten |= record is not state.warm_ups
    state.warm_ups = record
    return len(rows)


def is_log_of(ledger: Ledger, log: Decisions) -> bool:
    """Whether it is this agent's own, by the id and the time of its latest decision."""
    if not (log.is_own and "id" in log.table and log.is_timed):
        return False
    ids = log.table.cells("id").cast(float, strict=False).fill_null(0)
    decision, moment = ledger.get(int(ids[row := ids.arg_max() or 0])), log.moments[-1][row]
    return bool(decision and moment and abs(decision.time - moment.timestamp()) < 1e-3)


def _was_learnt_by_version_1(state: State, log: Decisions) -> bool:
    """That format knew a log only by this digest of its rows as they stood, with no counts."""
    if not (digests := [d.removeprefix("1:") for d in state.warm_ups.digests if d[:2] == "1:"]):
        return False
    rows = np.unique(log.lines, return_index=True)[1]
    contexts = [log.contexts[row] if state.contextual and log.contexts else None for row in rows]
    told = log.chosen, log.arm[rows].tolist(), log.reward[rows].tolist(), contexts
    return hashlib.sha256(repr(told).encode()).hexdigest() in digests
