"""The ways in which a result is shown."""

import os
from typing import Any


class Shown:
    """A result that prints as a summary, shows as a table in a notebook, and writes a report."""

    def _page(self) -> Any:
        raise NotImplementedError

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained .html page: the answer, its error, the plots and the table."""
        self._page().write_report(path)

    def _repr_html_(self) -> str:
        return str(self._page().html())

    def __str__(self) -> str:
        return str(self._page())

    __repr__ = __str__
