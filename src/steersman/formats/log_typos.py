"""Slips in the names of a log. Each would make a state or an action of its own."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from steersman.core.arrays import Integers, Mask
from steersman.core.errors import quoted
from steersman.formats.logs import Log
from steersman.formats.model_typos import ESTABLISHED
from steersman.formats.typos import Slip, could_be_a_word, is_short, slips
from steersman.models.names import Names

RARE, RARE_SHARE = 2, 0.01  # a name seen so often, or this share as often as its like, is rare


def refuse_typos(log: Log, meant: list[Hashable]) -> None:
    """`meant` has the names that the user vouches for."""
    firsts = ~log.follows
    visits = np.append(log.state[firsts], log.successor)
    rows = np.append(log.rows[firsts], log.successor_rows)
    _check(log, "state", log.states, visits, rows, meant)
    if log.actions:
        _check(log, "action", log.actions, log.action, log.rows, meant)


def _check(
    log: Log, kind: str, names: Names, codes: Integers, rows: Integers, meant: list[Hashable]
) -> None:
    seen = np.bincount(codes, minlength=len(names))
    suspects: Mask = seen > 0
    suspects[[s for s in map(names.find, meant) if s is not None]] = False
    vouched = ~suspects & (seen > 0)
    for slip in sorted(slips(names, suspects), key=lambda slip: seen[slip.typed]):
        s, other, misspelt = slip
        rare = seen[s] <= max(RARE, RARE_SHARE * seen[other])
        if (seen[s] > seen[other] and not vouched[other]) or (misspelt and not rare):
            continue
        if vouched[other] and (seen[s] >= seen[other] or not rare):
            continue
        pair = f"{quoted(names[s])} and {quoted(names[other])}"
        if _is_meant(log, kind, names, slip, seen[s] < seen[other], rare):
            log.table.note(f"took the {kind}s {pair} to differ")
            continue
        raise log.table.error(
            int(rows[codes == s].min()),
            f"{kind} {quoted(names[s])} looks like a typo for {quoted(names[other])}; if it is not,"
            " name it in distinct= (--distinct)",
        )


def _is_meant(log: Log, kind: str, names: Names, slip: Slip, rarer: bool, rare: bool) -> bool:
    """A program makes no slips of the finger, though two programs may differ in case."""
    s, other, misspelt = slip
    by_a_program = all(name in log.table for name in ("episode", "step", "terminated"))
    if not misspelt:
        return by_a_program and (is_short(names[s]) or not rare)
    if by_a_program or not rarer:
        return True
    if kind == "action":
        return could_be_a_word(names[s], names[other])
    into, is_end = log.successor == s, not (log.state == s).any()
    marked = into.any() and log.terminated[into].all() and (log.state == other).any()
    return bool(is_end and (marked or len(np.unique(log.state[into])) >= ESTABLISHED))
