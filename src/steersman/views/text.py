"""Tables and charts in plain text."""

from collections.abc import Container, Sequence

import numpy as np
from rich.cells import cell_len

from steersman.core.arrays import Floats

CHART_ROWS, CHART_COLUMNS = 10, 60


def aligned(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """Padded by hand, since a table that fits itself to the terminal would cut names short."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return gap + cell if column in right else cell + gap

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]


def chart(curve: Floats, unit: str) -> list[str]:
    """A curve over the steps 1, 2, …, as stars."""
    columns = min(CHART_COLUMNS, len(curve))
    points = curve[np.arange(1, columns + 1) * len(curve) // columns - 1]
    levels = np.linspace(points.max(), points.min(), CHART_ROWS if np.ptp(points) else 1)
    rows = abs(points[:, None] - levels).argmin(1)
    lines = [
        [f"{level:#.3g}", "|" + "".join(np.where(rows == row, "*", " "))]
        for row, level in enumerate(levels)
    ]
    axis = f"0 {f'{len(curve):,} {unit}':>{max(columns - 1, 0)}}"
    return aligned([*lines, ["", "+" + "-" * columns], ["", axis]], right=[0])
