"""Slips in the names of a log. Each would make a state or an action of its own."""

from collections.abc import Hashable, Iterator

import numpy as np

from steersman.core.arrays import Integers, Mask
from steersman.core.errors import quoted
from steersman.formats.logs import Log
from steersman.formats.model_typos import ESTABLISHED
from steersman.formats.typos import Slip, could_be_a_word, is_short, slips
from steersman.models.names import Names

RARE, RARE_SHARE = 2, 0.01  # a name seen so often, or this share as often as its like, is rare


def refuse_typos(log: Log, terminal: list[Hashable], distinct: list[Hashable]) -> None:
    """`terminal` and `distinct` have the names that the user says are meant."""
    firsts = ~log.follows
    visits = np.append(log.state[firsts], log.successor)
    rows = np.append(log.rows[firsts], log.successor_rows)
    kinds = ("state", log.states, visits, rows), ("action", log.actions, log.action, log.rows)
    for kind, names, codes, places in kinds[: 1 + bool(log.actions)]:
        seen = np.bincount(codes, minlength=len(names))
        for slip in _suspects(names, seen, terminal, distinct):
            typed, meant = (quoted(names[s]) for s in slip[:2])
            if not _could_be_meant(log, names, slip, seen):
                raise log.table.error(
                    int(places[codes == slip.typed].min()),
                    f"{kind} {typed} looks like a typo for {meant}; if it is not, name it in"
                    " distinct= (--distinct)",
                )
            log.table.note(f"took the {kind}s {typed} and {meant} to differ")


def _suspects(
    names: Names, seen: Integers, terminal: list[Hashable], distinct: list[Hashable]
) -> Iterator[Slip]:
    """The rarer of each two that are alike. One that is misspelt must also be rare."""
    ends, apart = ({*map(names.find, given)} - {None} for given in (terminal, distinct))
    suspects: Mask = seen > 0
    suspects[np.array([*ends, *apart], int)] = False
    for slip in sorted(slips(names, suspects), key=lambda slip: seen[slip.typed]):
        rarer = seen[slip.typed] <= seen[slip.meant] or slip.meant in ends
        if rarer and slip.meant not in apart and (_is_rare(slip, seen) or not slip.misspelt):
            yield slip


def _is_rare(slip: Slip, seen: Integers) -> bool:
    return bool(seen[slip.typed] <= max(RARE, RARE_SHARE * seen[slip.meant]))


def _could_be_meant(log: Log, names: Names, slip: Slip, seen: Integers) -> bool:
    """A program makes no slips of the finger, though two programs may differ in case."""
    s, other, misspelt = slip
    by_a_program = all(name in log.table for name in ("episode", "step", "terminated"))
    if not misspelt:
        signs = by_a_program, is_short(str(names[s])), not _is_rare(slip, seen)
        return sum(signs) >= 2
    if by_a_program or seen[s] >= seen[other]:
        return True
    if names is log.actions:
        return could_be_a_word(names[s], names[other])
    return _differ_in_ending(log, s, other)


def _differ_in_ending(log: Log, s: int, other: int) -> bool:
    """Whether one goes on and the other is an end, which the log marks or many states lead to."""
    if s in log.state:
        return other not in log.state
    into = log.successor == s
    marked = into.any() and log.terminated[into].all() and other in log.state
    return bool(marked or len(np.unique(log.state[into])) >= ESTABLISHED)
