"""What there is to say of a result, for a terminal, a notebook or a report."""

import base64
import io
import os
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

lazy from jinja2 import Environment, PackageLoader, StrictUndefined

from steersman.core.errors import printable
from steersman.core.files import checked_suffix, replacing
from steersman.core.version import __version__
from steersman.views.text import aligned
lazy from steersman.views.plots.canvas import save

type Facts = Sequence[tuple[str, str]]
type Panels = Mapping[str, Callable[..., object]]  # by caption; each takes ax=

PRINTED_ROWS, NOTEBOOK_ROWS, REPORT_ROWS = 50, 20, 5000
PICTURES, REPORTS = [".png", ".svg", ".pdf"], [".html", ".htm"]


class Excerpt(NamedTuple):
    titles: Sequence[str]
    head: list[Sequence[str]]
    gap: str  # says what is left out between them
    tail: list[Sequence[str]]
    right: Container[int]


class Listing(NamedTuple):
    """A table whose rows are written only if they are shown."""

    titles: Sequence[str]
    size: int
    row: Callable[[int], Sequence[str]]
    right: Container[int] = ()  # the columns of numbers
    unit: str = "states"
    printed: int = PRINTED_ROWS

    @classmethod
    def of(
        cls, titles: Sequence[str], rows: Sequence[Sequence[str]], right: Container[int]
    ) -> Listing:
        """For a table that is printed whole."""
        return cls(titles, len(rows), rows.__getitem__, right, "rows", len(rows))

    def excerpt(self, most: int) -> Excerpt:
        """All the rows or, if there are more than so many, some first and last ones."""
        first, last = (self.size, 0) if self.size <= most else (3 * most // 10, most // 10)
        rows = [self.row(i) for i in (*range(first), *range(self.size - last, self.size))]
        width = len(self.titles) - (bool(rows) and not any(row[-1] for row in rows))
        rows = [row[:width] for row in rows]
        gap = f"... {self.size - len(rows):,} more {self.unit} ..." * (len(rows) < self.size)
        return Excerpt(self.titles[:width], rows[:first], gap, rows[first:], self.right)


@dataclass(frozen=True)
class Page:
    title: str
    answer: str  # a sentence, to head a report
    facts: Facts
    rows: Listing | None
    panels: Callable[[], Panels]  # Matplotlib is slow to import, so they wait to be asked for
    guide: str = ""  # how to read a report, for someone who did not make it
    sketch: Sequence[str] = ()  # a chart in text, where there can be no pictures
    inputs: Facts = ()  # what else a report needs, for the result to be reproduced
    notes: Sequence[str] = ()  # what the readers of its inputs passed over or assumed

    @property
    def noted_facts(self) -> Facts:
        return [*self.facts, *noted(self.notes)]

    def __str__(self) -> str:
        lines = []
        if self.rows:
            titles, head, gap, tail, right = self.rows.excerpt(self.rows.printed)
            lines = aligned([titles, *head, *tail], right)
            lines[1 + len(head) : 1 + len(head)] = [gap] * bool(gap)
        parts = aligned(self.noted_facts), self.sketch, lines
        return "\n\n".join("\n".join(part) for part in parts if part)

    def html(self) -> str:
        """Compact, and with no styles that could reach the rest of a notebook."""
        table = self.rows and self.rows.excerpt(NOTEBOOK_ROWS)
        return _rendered("notebook.html", facts=self.noted_facts, table=table)

    def write_report(self, path: str | os.PathLike[str], inputs: Facts = ()) -> None:
        checked_suffix(path := Path(path), REPORTS)
        pictures = {caption: _as_uri(panel) for caption, panel in self.panels().items()}
        table = self.rows and self.rows.excerpt(REPORT_ROWS)
        made = [
            *inputs,
            *self.inputs,
            ("Made by", f"Steersman {__version__}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"),
        ]
        text = _rendered("report.html", page=self, pictures=pictures, table=table, inputs=made)
        with replacing(path) as stream:
            stream.write(text.encode(errors="backslashreplace"))


def noted(notes: Iterable[str]) -> Facts:
    return [("Note", printable(note)) for note in notes]


def write_plot(panels: Sequence[Callable[..., object]], path: Path) -> None:
    with replacing(path) as stream:
        save(panels, stream, checked_suffix(path, PICTURES)[1:])


def _as_uri(panel: Callable[..., object]) -> str:
    """As an image, SVG can run nothing, and the reader's own fonts draw its text."""
    save([panel], stream := io.BytesIO(), "svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(stream.getvalue()).decode()}"


def _rendered(template: str, **values: Any) -> str:
    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True}
    loader = PackageLoader("steersman.views")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, **options)
    return templates.get_template(template).render(values)
