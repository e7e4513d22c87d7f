"""Plain Python objects whose methods run compiled.

`live` gathers all that can change in an object, and in the objects that it holds, into one block
of memory. Kernels then use it as Python would, and copying that block resets or saves it.
"""

import copy
import dataclasses
import inspect
from collections.abc import Iterator
from types import FunctionType
from typing import Any, NamedTuple, dataclass_transform

import numpy as np
from numpy.typing import NDArray

from steersman.core.arrays import frozen
from steersman.core.errors import quoted
from steersman.core.fingerprints import is_library
from steersman.core.native import bind


@dataclass_transform()
class Compiled:
    """A dataclass whose methods can be called from kernels.

    There, `self` has its numbers, which may be assigned to; its arrays, and lists of numbers as
    arrays; its tuples; and the other compiled objects that it holds. Read-only arrays and tuples
    are shared between copies, and not reset.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, init=bool(inspect.get_annotations(cls)), repr=False, eq=False)

    def __post_init__(self) -> None:
        """Check the parameters."""

    def __repr__(self) -> str:
        shown = [
            f"{field.name}={_brief(value)}"
            for field in dataclasses.fields(self)  # type: ignore[arg-type]
            if not _same(value := getattr(self, field.name, field.default), field.default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def __getstate__(self) -> tuple[dict[str, Any], list[str]]:
        """Pickling forgets which arrays are read-only."""
        if "_native" in vars(self):
            raise TypeError("a live object holds addresses, so only its memory can be copied")
        return vars(self), [name for name, value in vars(self).items() if _is_shared_array(value)]

    def __setstate__(self, state: tuple[dict[str, Any], list[str]]) -> None:
        fields, shared = state
        vars(self).update(fields, **{name: frozen(fields[name]) for name in shared})


def fresh[C: "Compiled"](original: C) -> C:
    """A copy that `setup` may change. Our own parameters are checked again, as they can be set."""
    twin = copy.copy(original)
    for name, value in vars(original).items():
        if isinstance(value, list | dict | np.ndarray) and not _is_shared_array(value):
            vars(twin)[name] = value.copy()
    if is_library(type(twin)):
        twin.__post_init__()
    return twin


def live[C: "Compiled"](original: C) -> tuple[C, NDArray[np.uint64]]:
    """A copy that kernels accept, and its memory. In Python its numbers are arrays of one."""
    plan = _plan(original)
    memory = np.zeros(sum(map(_words, _changing(plan))), np.uint64)
    return _build(plan, _slots(memory, _changing(plan))), memory  # type: ignore[return-value]


def read(number: object) -> Any:
    """In Python, a number of a live object."""
    return np.asarray(number).item()


class _Plan(NamedTuple):
    original: Compiled
    numbers: NDArray[np.void]  # one record
    arrays: dict[str, NDArray[Any]]
    shared: dict[str, Any]
    parts: dict[str, _Plan]
    functions: dict[str, FunctionType]


def _plan(original: Compiled) -> _Plan:
    numbers, arrays, shared, parts, functions = {}, {}, {}, {}, {}
    for name, value in _fields(original):
        if isinstance(value, Compiled):
            parts[name] = _plan(value)
        elif inspect.isfunction(value):
            functions[name] = value
        elif isinstance(value, tuple | None) or _is_shared_array(value):
            shared[name] = value
        elif (array := _numeric(value)) is not None and array.ndim:
            arrays[name] = array
        elif array is not None:
            numbers[name] = array
    numbers = numbers or {"_": np.array(0)}  # Numba takes no empty record
    layout = np.dtype([(name, x.dtype) for name, x in numbers.items()], align=True)
    record = np.array([tuple(numbers.values())], layout)
    return _Plan(original, record, arrays, shared, parts, functions)


def _fields(original: Compiled) -> Iterator[tuple[str, Any]]:
    """Its own attributes and its class's. Where a float is declared, 2 means 2.0."""
    declared = {field.name: field.type for field in dataclasses.fields(original)}  # type: ignore[arg-type]
    for name in sorted(name for name in dir(original) if not name.startswith("__")):
        if isinstance(getattr(type(original), name, None), property):
            continue
        if not inspect.ismethod(value := getattr(original, name)):
            whole = type(value) is int and declared.get(name) in (float, "float")
            yield name, float(value) if whole else value


def _numeric(value: object) -> NDArray[Any] | None:
    try:
        array = np.asarray(value)
    except ValueError:  # a ragged list
        return None
    return array if array.dtype.kind in "biuf" else None


def _changing(plan: _Plan) -> Iterator[NDArray[Any]]:
    yield plan.numbers
    yield from plan.arrays.values()
    for part in plan.parts.values():
        yield from _changing(part)


def _slots(memory: NDArray[np.uint64], arrays: Iterator[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """A copy of each array, one after another in `memory`."""
    start = 0
    for array in arrays:
        slot = np.ndarray(array.shape, array.dtype, memory, 8 * start)
        slot[...] = array
        start += _words(array)
        yield slot


def _build(plan: _Plan, slots: Iterator[NDArray[Any]]) -> Compiled:
    built, numbers = copy.copy(plan.original), next(slots)
    members = {name: next(slots) for name in plan.arrays} | plan.shared
    members |= {name: _build(part, slots) for name, part in plan.parts.items()}
    vars(built).update(members, **{name: numbers[name] for name in numbers.dtype.names or ()})
    bind(built, numbers[0], members, plan.functions)
    return built


def _words(array: NDArray[Any]) -> int:
    return -(-array.nbytes // 8)


def _is_shared_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and not value.flags.writeable


def _same(value: object, default: object) -> bool:
    return value is default or (isinstance(value, int | float | tuple) and value == default)


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray):
        return quoted(value.tolist()) if value.size <= 12 else f"<{value.shape}>"
    return quoted(value) if not inspect.isfunction(value) else value.__name__
