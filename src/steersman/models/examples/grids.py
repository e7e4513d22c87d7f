"""Grid worlds. A state is (row, column), counted from the top left."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from steersman.core.errors import InputError, quoted
from steersman.models.examples import at_least, tabulate
from steersman.models.model import MDP

MOVES = {"N": (-1, 0), "E": (0, 1), "S": (1, 0), "W": (0, -1)}
MAZE = """
    S..#....
    .#.#.##.
    .#...#..
    .####.X.
    ......#G
"""


def grid(
    layout: str = MAZE,
    *,
    step: float = -1.0,
    slip: float = 0.0,
    ends: Mapping[str, float] | None = None,
) -> MDP:
    """A grid world from an ASCII map: `.` is free, `#` a wall and `S` a start.

    Args:
        layout: The map, with a line for each row.
        step: The reward for every move. A move into a wall or off the map stays put.
        slip: The chance that a move goes to one side or the other instead.
        ends: The letters of the cells that end the episode, and what entering one pays on top
            of `step`. By default, a goal `G` that pays 0 and a pit `X` that pays −100.
    """
    ends = {"G": 0.0, "X": -100.0} if ends is None else ends
    cells = _cells(layout, {".", "#", "S", *ends})
    rows, columns = np.nonzero(cells != "#")
    marks, s = cells[rows, columns], np.arange(len(rows))
    number = np.full(np.add(cells.shape, 2), -1)  # with a wall all round
    number[rows + 1, columns + 1] = s
    ahead = np.stack([number[rows + 1 + i, columns + 1 + j] for i, j in MOVES.values()], axis=1)
    ahead = np.where(ahead < 0, s[:, None], ahead)
    bonus = np.zeros(len(s))
    for mark, reward in ends.items():
        bonus[marks == mark] = reward

    alive, a = s[~np.isin(marks, list(ends))], np.arange(4)[:, None]
    successor = ahead[alive][:, (a + np.array([0, 1, -1])) % 4]  # straight, right, left
    chances, starts = [1 - slip, slip / 2, slip / 2], marks == "S"
    return tabulate(
        zip(rows.tolist(), columns.tolist(), strict=True),
        MOVES,
        *(alive[:, None, None], a, successor, chances, step + bonus[successor]),
        start=starts / starts.sum() if starts.any() else None,
    )


def _cells(layout: str, known: set[str]) -> np.ndarray:
    lines = [line.strip() for line in layout.strip().splitlines()] or [""]
    for number, line in enumerate(lines, 1):
        if len(line) != len(lines[0]):
            raise InputError(f"line {number} of the map has {len(line)} cells, not {len(lines[0])}")
        for mark in sorted(set(line) - known):
            raise InputError(f"line {number} of the map has {quoted(mark)}, which is not in ends=")
    return np.array([list(line) for line in lines], dtype=str)


def gridworld() -> MDP:
    """The 5×5 grid of Sutton and Barto's figures 3.2 and 3.5, solved there at γ = 0.9."""
    jumps = {(0, 1): ((4, 1), 10.0), (0, 3): ((2, 3), 5.0)}
    cells = [(row, column) for row in range(5) for column in range(5)]

    def outcomes(
        cell: tuple[int, int], move: str
    ) -> Iterator[tuple[float, tuple[int, int], float]]:
        ahead = cell[0] + MOVES[move][0], cell[1] + MOVES[move][1]
        yield 1.0, *jumps.get(cell, (ahead, 0.0) if ahead in cells else (cell, -1.0))

    return MDP.from_function(dict.fromkeys(cells, 1 / 25), MOVES, outcomes)


def grid_4x4() -> MDP:
    """Sutton and Barto's example 4.1: every move pays −1 until one of two corners is reached."""
    return grid("G...\n....\n....\n...G")


def grid_4x3() -> MDP:
    """Russell and Norvig's slippery world (third edition, figure 17.1)."""
    return grid("...G\n.#.X\nS...", step=-0.04, slip=0.2, ends={"G": 1.0, "X": -1.0})


def lattice(side: int = 10**7, away: int = 4, slip: float = 0.2) -> dict[str, Any]:
    """The arguments of `search` for a cube of side³ cells, in which to find a corner.

    Each move costs 1, and with chance `slip` goes in any of the six directions instead. The start
    is `away` cells from the corner along each axis.
    """
    at_least(1, side=side - away)
    moves = {
        f"{name}{'+-'[way < 0]}": (axis, way) for axis, name in enumerate("xyz") for way in (-1, 1)
    }

    def outcomes(
        cell: tuple[int, ...], meant: str
    ) -> Iterator[tuple[float, tuple[int, ...], float]]:
        for move, (axis, way) in moves.items():
            after = *cell[:axis], min(max(cell[axis] + way, 0), side - 1), *cell[axis + 1 :]
            yield slip / 6 + (1 - slip) * (move == meant), after, -1.0

    return {
        "start": (away,) * 3,
        "actions": lambda cell: list(moves) if any(cell) else [],
        "outcomes": outcomes,
        "discount": 1,
        # A move gains one cell at best and, if it is meant to, at least 1 − 1.5·slip on average.
        "lower": lambda cell: -sum(cell) / (1 - 1.5 * slip),
        "upper": lambda cell: -sum(cell),
    }
