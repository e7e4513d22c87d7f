"""Ready-made models: the textbook ones, and families that can be made at any size."""

from collections.abc import Callable

from steersman.core.errors import InputError, listed, quoted
from steersman.models.base import Model
from steersman.models.examples.grids import grid, grid_4x3, grid_4x4, gridworld, lattice
from steersman.models.examples.operations import (
    bus_engines,
    forest,
    inventory,
    jacks_car_rental,
    queue,
)
from steersman.models.examples.small import gambler, mars_rover, random, student

__all__ = [
    "bus_engines",
    "forest",
    "gambler",
    "grid",
    "grid_4x3",
    "grid_4x4",
    "gridworld",
    "inventory",
    "jacks_car_rental",
    "lattice",
    "mars_rover",
    "named",
    "queue",
    "random",
    "student",
]

NAMED: dict[str, Callable[[], Model]] = {
    name.replace("_", "-"): globals()[name] for name in __all__ if name not in ("lattice", "named")
}


def named(name: str) -> Model:
    """The example with this name, such as "jacks-car-rental", at its usual size."""
    if (build := NAMED.get(name.lower().replace("_", "-"))) is None:
        raise InputError(
            f"there is no file or example {quoted(name)}; the examples are {listed(NAMED, 30)}"
        )
    return build()
