"""What the verbs share."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from steersman.core.errors import InputError, printable


def unless_an_input(out: str | Path, inputs: Mapping[str, Any]) -> Path:
    for name, source in inputs.items():
        with suppress(OSError):
            if source and Path(out).samefile(source):
                raise InputError(f"the output would overwrite the {name}, {out}")
    return Path(out)


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)
