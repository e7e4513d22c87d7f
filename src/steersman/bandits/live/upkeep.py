"""Letting decisions expire, and pruning the old ones."""

import math
from itertools import takewhile

from steersman.bandits.live.decisions import Decision
from steersman.bandits.live.ledger import BATCH, Ledger
from steersman.bandits.live.state import SKEW
from steersman.bandits.live.times import Cut


def overdue(ledger: Ledger, now: float) -> list[Decision]:
    """The awaited decisions that the next write will give the default."""
    return list(
        takewhile(lambda decision: ledger.state.is_expired(decision, now), ledger.awaited())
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
        state.settle(decision, silence, defaulted=True)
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
