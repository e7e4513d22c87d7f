"""A line on standard error that says how a long job is going."""

import time

lazy from rich.console import Console
lazy from rich.live import Live

QUIET_SECONDS = 1.0  # a job that ends sooner says nothing
LIVE_SECONDS = 0.2  # between updates of a terminal or a notebook
LOG_SECONDS = 5.0  # between lines in a file or a pipe
BAR_WIDTH = 30


class Progress:
    """Shown always, never, or (if `wanted` is None) only in a terminal or a notebook."""

    def __init__(self, wanted: bool | None) -> None:
        self._wanted = wanted
        self._began = time.monotonic()
        self._due = self._began + QUIET_SECONDS
        self._text = ""
        self._live: Live | None = None

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def update(self, text: str | None = None) -> None:
        """Say what the job is doing now or, with no text, that it is still at it."""
        self._text = text or self._text
        now = time.monotonic()
        if now >= self._due and self._wanted is not False:
            self._due = now + self._show(f"{self._text} ({now - self._began:.0f} s)")

    def bar(self, done: int, total: int, unit: str) -> None:
        filled = BAR_WIDTH * done // total
        self.update(f"[{'#' * filled:-<{BAR_WIDTH}}] {done:,} of {total:,} {unit}")

    def _show(self, line: str) -> float:
        """Returns how long to wait before showing another."""
        console = Console(stderr=True, markup=False, highlight=False)
        if not (console.is_terminal or console.is_jupyter):
            if self._wanted:
                console.print(line, soft_wrap=True)
            return LOG_SECONDS
        if not self._live:
            self._live = Live(
                console=console, transient=True, auto_refresh=False, redirect_stdout=False
            )
            self._live.start()
        self._live.update(line, refresh=True)
        return LIVE_SECONDS
