"""The state of a compiled object, as named arrays that can be saved, loaded and resized."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from steersman.bandits.problem import Problem
from steersman.core.arrays import Integers
from steersman.core.compiled import Compiled, live
from steersman.core.errors import InputError

type Arrays = dict[str, np.ndarray]


class Memory[C: Compiled]:
    """`object` is live, and `fields` are views of its state, with no padding.

    Our classes declare their state. For a user's class, which is given as `undeclared` before its
    setup, the state is all that the setup added, and any parameter that has changed since.
    """

    def __init__(self, ready: C, problem: Problem, undeclared: Compiled | None = None) -> None:
        self.object, self.block = live(ready)
        self._undeclared = undeclared
        self._axes = {} if undeclared else dict(_declared(self.object))
        self.fields = dict(_fields(self.object, self.block))
        if not undeclared:
            sizes = {"arms": problem.arms, "features": problem.features}
            sizes["terms"] = problem.features + 1
            self.fields = {
                name: self.fields[name][*(slice(sizes.get(axis)) for axis in axes)]
                for name, axes in self._axes.items()
            }

    def saved(self, prefix: str) -> Arrays:
        return {
            prefix + name: field.copy()
            for name, field in self.fields.items()
            if not self._is_as_given(name, field)
        }

    def load(self, arrays: Mapping[str, Any], prefix: str) -> None:
        """What a user's class has gained since, and so was not saved, keeps its first value."""
        for name, field in self.fields.items():
            if self._undeclared and prefix + name not in arrays:
                continue
            saved = np.asarray(arrays[prefix + name], field.dtype)
            if saved.shape != field.shape and (saved.size or field.size):
                shapes = f"has the shape {field.shape}, but was stored with {saved.shape}"
                raise InputError(f"{type(self.object).__name__}.{name} {shapes}")
            field[...] = saved.reshape(field.shape)

    def adopt(self, old: Memory[Any], kept: Integers | None = None) -> None:
        """Take over a state with fewer arms or features, or only the arms that are `kept`."""
        for name, known in old.fields.items():
            for axis, kind in enumerate(old._axes.get(name, ())):
                known = known.take(kept, axis) if kind == "arms" and kept is not None else known
            if name in self.fields and not old._is_as_given(name, known):
                shared = (*map(slice, map(min, known.shape, self.fields[name].shape, strict=True)),)
                self.fields[name][shared] = known[shared]

    def copy(self, twin: Memory[C]) -> None:
        """From one of the same layout. Its caches, which may be dear, stay this one's own."""
        self.block[self._words] = twin.block[self._words]

    @cached_property
    def _words(self) -> Integers | slice:
        if self._undeclared or not all(x.flags.c_contiguous for x in self.fields.values()):
            return slice(None)
        start = self.block.ctypes.data
        return np.concatenate(
            [(x.ctypes.data - start) // 8 + np.arange(x.size) for x in self.fields.values()]
        )

    def _is_as_given(self, name: str, field: np.ndarray) -> bool:
        given = getattr(self._undeclared, name, None)
        return given is not None and np.array_equal(np.ravel(given), field.ravel())


def _declared(owner: Compiled, prefix: str = "") -> Iterator[tuple[str, tuple[str, ...]]]:
    for cls in reversed(type(owner).__mro__):
        for name, axes in vars(cls).get("_state", {}).items():
            yield prefix + name, axes
    for name, part in _parts(owner):
        yield from _declared(part, f"{prefix}{name}.")


def _fields(owner: Compiled, block: np.ndarray, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in sorted(vars(owner).items()):
        if isinstance(value, np.ndarray) and np.may_share_memory(value, block):
            yield prefix + name, value
    for name, part in _parts(owner):
        yield from _fields(part, block, f"{prefix}{name}.")


def _parts(owner: Compiled) -> Iterator[tuple[str, Compiled]]:
    for name, value in sorted(vars(owner).items()):
        if isinstance(value, Compiled) and hasattr(value, "_values"):
            yield name, value
