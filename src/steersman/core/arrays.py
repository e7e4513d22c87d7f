"""The array types that kernels take, and the ways into them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steersman.core.errors import InputError

type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Integers = NDArray[np.integer[Any]]
# Unsigned, so that compiled code need not test each index for Python's negative wrap-around.
type Indices = NDArray[np.uint32]


def frozen[A: NDArray[Any]](array: A) -> A:
    """A read-only view. Numba compiles once for read-only arrays and once for writable ones."""
    view = array.view()
    view.setflags(write=False)
    return view


def as_floats(values: object, what: str) -> Floats:
    """A user's numbers as a contiguous array, which may share their memory."""
    try:
        if np.iscomplexobj(values):  # type: ignore[arg-type]
            raise TypeError("they are complex")
        return np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be an array of real numbers: {error}") from None


def as_indices(values: Integers) -> Indices:
    """Indices known to be in range, as a read-only array that may share their memory."""
    values = np.ascontiguousarray(values)
    return frozen(values.view(np.uint32) if values.itemsize == 4 else values.astype(np.uint32))


def pointers(counts: Integers | Mask) -> Indices:
    """Where each group begins, and where the last ends, given the size of each."""
    ptr = np.zeros(len(counts) + 1, np.uint32)
    np.add.accumulate(counts, dtype=np.uint32, out=ptr[1:])
    return frozen(ptr)


def owners(ptr: Integers) -> Indices:
    """The group of each item, given where each group begins."""
    return np.repeat(np.arange(len(ptr) - 1, dtype=np.uint32), np.diff(ptr))


def owner(ptr: Integers, item: int) -> int:
    """The group of one item."""
    return int(np.searchsorted(ptr, item, side="right")) - 1


def first(mask: Mask) -> int | None:
    """The first position at which `mask` is true, if there is one."""
    return int(mask.argmax()) if np.count_nonzero(mask) else None


def extremes(x: NDArray[Any]) -> tuple[Any, Any]:
    """The least and the most, or NaN. On few items this takes a fifth as long as min and max."""
    return x.item(x.argmin()), x.item(x.argmax())


def difference(a: Floats, b: Floats) -> Floats:
    """0 between equal infinities."""
    return np.subtract(a, b, where=a != b, out=np.zeros(len(a)))


def interleaved(counts: Floats) -> Integers:
    """Each position as often as its count, spread evenly among the others."""
    whole = counts.astype(np.int64)
    positions = np.repeat(np.arange(len(whole)), whole)
    ranks = np.arange(len(positions)) - (np.cumsum(whole) - whole)[positions]
    return positions[np.argsort((ranks + 0.5) / whole[positions], kind="stable")]
