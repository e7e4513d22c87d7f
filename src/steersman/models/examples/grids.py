"""Grid worlds. A state is (row, column), counted from the top left."""

from collections.abc import Iterator, Mapping

import numpy as np

from steersman.core.errors import InputError, quoted
from steersman.models.examples import tabulate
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
