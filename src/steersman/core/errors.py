"""The ways in which a call can fail, and how users' text goes into a message."""

import re
from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """A model, file or argument is at fault. The message names the place and the cause."""

    def __init__(self, message: object) -> None:
        super().__init__(without_passwords(str(message)))


class NotConverged(RuntimeError):  # noqa: N818
    """The tolerance was not met. `solution` has the best bounds so far, which still hold."""

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


def quoted(value: object, width: int = 60) -> str:
    """A user's value as part of a message: on one line, and short."""
    text = without_passwords(repr(value)[: width + 500])
    return text if len(text) <= width else text[: width - 1] + "…"


def listed(values: Iterable[object], most: int = 12) -> str:
    """Some of a user's values, as part of a message."""
    shown = [quoted(value) for _, value in zip(range(most + 1), values, strict=False)]
    return ", ".join(shown if len(shown) <= most else [*shown[:most], "…"])


def printable(name: object) -> str:
    """A name as typed, except that no control character reaches the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e]", lambda c: ascii(c[0])[1:-1], str(name))


def without_passwords(text: str) -> str:
    """With all that may be a password in a URL or a connection string left out."""
    text = re.sub(r"(\b[\w+]{2,}:/+[^:/@\s]*):\S*@", r"\1:…@", text)
    return re.sub(r"(?i)((?:password|pwd)\s*=\s*)('[^']*'|\S+)", r"\1…", text)


class StoreError(OSError):
    """A store could not be read or written. The call that raised this took no effect, unless the
    connection was lost just as it committed."""
