"""A point in an agent's log, as users name one."""

import datetime as dt
import math
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

from steersman.core.errors import InputError, quoted

type Moment = dt.date | dt.timedelta | str | float


class Cut(NamedTuple):
    """A decision is before it if its id or its time is less."""

    id: int = 1
    time: float = -math.inf

    def is_after(self, id: int, time: float) -> bool:
        return id < self.id or time < self.time


def cut_at(moment: Any, now: float, last: int) -> Cut:
    """`last` is the latest id."""
    if isinstance(moment, str):
        moment = _parsed(moment.strip())
    match moment:
        case dt.datetime():
            return Cut(time=moment.timestamp())
        case dt.date():
            return Cut(time=dt.datetime.combine(moment, dt.time(), dt.UTC).timestamp())
        case dt.timedelta() if moment >= dt.timedelta():
            return Cut(time=now - moment.total_seconds())
        case float() if 1e9 < moment < 1e11:
            return Cut(time=float(moment))
        case Integral() if not isinstance(moment, bool) and 0 <= int(moment) <= last + 1:
            return Cut(id=int(moment))
    raise InputError(
        f"{quoted(moment)} is not a date or time such as 2027-01-31T09:00Z, a timedelta before"
        f" now, a float from time.time(), or the id of one of the {last:,} decisions"
    )


def normalised(cell: Any) -> Any:
    """A log's date or time, in one form however a file or a frame holds it."""
    text = str(cell).strip().casefold().removesuffix("e0")  # see `exact_text`
    with suppress(ValueError, OverflowError):
        number = float(text)
        while 1e11 < number < math.inf:  # thousandths or less of a second, since 1970
            number /= 1000
        return dt.datetime.fromtimestamp(number, dt.UTC) if number > 1e9 else number
    with suppress(ValueError):
        moment = dt.datetime.fromisoformat(text.upper())
        return moment.astimezone(dt.UTC) if moment.tzinfo else moment.replace(tzinfo=dt.UTC)
    return cell and text


def _parsed(text: str) -> Any:
    for parse in int, dt.date.fromisoformat, dt.datetime.fromisoformat:
        with suppress(ValueError):
            return parse(text)
    return text
