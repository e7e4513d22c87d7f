"""What a user's `store=` names."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from steersman.core.errors import InputError, quoted

_URL = re.compile(r"(?i)postgres(ql)?://")
_KEYWORDS = re.compile(r"(?i)(^|\s)(host|hostaddr|port|dbname|user|password|service)\s*=")
#: Another scheme, a URL that a Path has spoilt, or one with no scheme. C:/ is only a drive.
_NO_FILE = re.compile(r"(?i)[\w+]{2,}:[/\\]|^file:|\w:[^/\\]*@|(password|pwd)\s*=")


class Address(NamedTuple):
    text: str  # which may hold a password
    is_remote: bool
    title: str  # for messages


def is_address(place: object) -> bool:
    """Whether it is meant for a server, and so must be neither shown nor taken for a file."""
    text = os.fsdecode(place) if isinstance(place, str | os.PathLike) else ""
    return bool(_KEYWORDS.search(text) or _NO_FILE.search(text)) and not os.path.isfile(text)  # noqa: PTH113


def address_of(place: str | os.PathLike[str]) -> Address:
    """A file is fixed now, wherever the process moves later."""
    if not isinstance(place, str | os.PathLike):
        raise InputError(f"a store is a file's name or a URL, not a {type(place).__name__}")
    text = os.fsdecode(place)
    if is_address(place):
        if isinstance(place, str) and _URL.match(text := text.strip()):
            return Address(_URL.sub("postgresql://", text, count=1), True, "the PostgreSQL store")
        if isinstance(place, str) and re.match(r"\w+\s*=", text) and _KEYWORDS.search(text):
            return Address(text, True, "the PostgreSQL store")
        raise InputError(
            "a store is a file's name, or a URL that begins with postgresql://, as text and not as"
            " a Path"
        )
    if text.strip() in ("", ".", ":memory:") or "\0" in text:
        raise InputError(f"{quoted(text)} names no file; for an agent in memory, leave out store=")
    return Address(str(Path(os.path.expanduser(text)).resolve()), False, text)  # noqa: PTH111
