"""Letting decisions expire, and pruning the old ones."""

import math
from collections.abc import Iterator
from itertools import takewhile

from steersman.bandits.live.decisions import Decision, Row
from steersman.bandits.live.ledger import BATCH, Ledger
from steersman.bandits.live.state import SKEW
from steersman.bandits.live.times import Cut
from steersman.core.compiled import read


def overdue(ledger: Ledger, now: float) -> list[Decision]:
    """The awaited decisions that the next write will give the default."""
    return list(
        takewhile(lambda decision: ledger.state.is_expired(decision, now), ledger.awaited())
    )


def rows_once_expired(ledger: Ledger, since: Cut, now: float) -> Iterator[Row]:
    """The log as the next write will have it. It may be read after the ledger's context ends."""
    learner, expired = ledger.state.learner, overdue(ledger, now)
    silence, first = learner.silence() if expired else None, int(read(learner.tallies.learnt)) + 1
    learnt = {decision.id: count for count, decision in enumerate(expired, first)}
    return (
        row._replace(reward=silence, defaulted=1, learnt=learnt[row.id])
        if row.id in learnt
        else row
        for row in ledger.rows(since)
    )


def expire(ledger: Ledger, now: float) -> None:
    """Give the default to each decision whose time is up."""
    while _expire_some(ledger, now) == BATCH:
        ledger.give_way()


def _expire_some(ledger: Ledger, now: float) -> int:
    state, expired = ledger.state, list[Decision]()
    if state.config.default is None:
        state.calm = -math.inf, math.inf
        return 0
    oldest, waiting = now, state.last + 1
    for decision in ledger.awaited() if state.learner.awaited else ():
        if len(expired) == BATCH or not state.is_expired(decision, now):
            oldest, waiting = min(decision.time, now), decision.id
            break
        expired.append(decision)
    silence = state.learner.silence() if expired else 0.0
    for decision in expired:
        state.settle(decision, silence, None)
    ledger.update(expired)
    state.waiting, state.calm = waiting, (now - SKEW, oldest + state.config.wait)
    return len(expired)


def prune(ledger: Ledger, before: Cut, now: float) -> int:
    """In short transactions, so that serving goes on."""
    with ledger.reading() as view:
        span, pruned = view.span(before), 0
    for start in span[::BATCH]:
        with ledger.writing():
            expire(ledger, now)
            pruned += _prune_some(ledger, range(start, min(start + BATCH, span.stop)), before)
    if pruned:
        with ledger.writing():
            ledger.state.forget_arms(ledger.first_id())
    return pruned


def _prune_some(ledger: Ledger, ids: range, before: Cut) -> int:
    """One that is within its wait is kept, unless the wait has no end."""
    endless = ledger.state.config.default is None
    for decision in takewhile(lambda d: d.id < ids.stop, ledger.awaited() if endless else ()):
        if decision.id in ids and before.is_after(decision.id, decision.time):
            ledger.state.abandon(decision)
    return ledger.remove(ids, before, endless)
