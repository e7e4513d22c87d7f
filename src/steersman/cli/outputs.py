"""The files that a verb writes.

Their names are checked first, so that a slip costs no work. They are written before anything is
printed, so that a closed pipe loses none.
"""

import hashlib
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

lazy import polars as pl

from steersman.cli.common import note
from steersman.core.errors import InputError, printable
from steersman.core.files import checked_suffix, file_and_sheet
lazy from steersman.bandits.live.storage.addresses import is_address
lazy from steersman.core.shown import Shown
lazy from steersman.views import export
lazy from steersman.views.export import SUFFIXES
lazy from steersman.views.page import PICTURES, REPORTS, write_plot

ARGUMENTS = ContextVar[Sequence[str]]("ARGUMENTS")  # of the command, for a report to repeat


class Outputs:
    """`inputs` names what the verb reads, some of which may be files."""

    def __init__(
        self,
        inputs: Mapping[str, Any],
        out: Path | None = None,
        plot: Path | None = None,
        report: Path | None = None,
    ) -> None:
        self._inputs, self._out, self._plot, self._report = inputs, out, plot, report
        self.notes: list[str] = []
        if out:  # Polars is slow to import, and some verbs need it for nothing else
            checked_suffix(unless_an_input(out, inputs), SUFFIXES)
        for path, suffixes in (plot, PICTURES), (report, REPORTS):
            if path:
                checked_suffix(unless_an_input(path, inputs), suffixes)

    def table(
        self, frame: Callable[[], pl.DataFrame], as_json: Callable[[], bytes], what: str = ""
    ) -> None:
        if self._out:
            export.write(self._out, frame, as_json)
            self.notes.append(f"wrote {what} to {self._out}" if what else f"wrote {self._out}")

    def picture(self, *panels: Callable[..., object]) -> None:
        if self._plot:
            write_plot(panels, self._plot)
            self.notes.append(f"wrote {self._plot}")

    def show(self, result: Shown) -> None:
        """Its pictures, and its report."""
        if not (self._plot or self._report):
            return
        page = result._page()
        if self._plot:
            self.picture(*page.panels().values())
        if self._report:
            page.write_report(self._report, list(self._provenance()))
            self.notes.append(f"wrote {self._report}")

    def tell(self, answer: object = None) -> None:
        """Print the answer, as it is if it is bytes, and then say what was written."""
        if isinstance(answer, bytes):
            sys.stdout.buffer.write(answer)
        elif answer is not None:
            print(answer)
        sys.stdout.flush()
        for text in self.notes:
            note(text)

    def _provenance(self) -> Iterator[tuple[str, str]]:
        store = self._inputs.get("store")  # whose address may hold a password
        words = ["postgresql://…" if x == store and is_address(x) else x for x in ARGUMENTS.get()]
        yield "Command", printable(shlex.join(["steersman", *words]))
        for name, source in self._inputs.items():
            if source and (path := file_and_sheet(source)[0]).is_file() and name != "store":
                with path.open("rb") as stream:
                    digest = hashlib.file_digest(stream, "sha256").hexdigest()
                about = f"{path.stat().st_size:,} bytes, with SHA-256 {digest}"
                yield name.replace("_", " ").capitalize(), f"{printable(path.name)}: {about}"


def unless_an_input(out: Path, inputs: Mapping[str, Any]) -> Path:
    for name, source in inputs.items():
        with suppress(OSError):
            if source and out.samefile(file_and_sheet(source)[0]):
                raise InputError(f"the output would overwrite the {name}, {out}")
    return out
