"""Hashes of users' code, so that an edit is never hidden by the cache of compiled code."""

from __future__ import annotations

import dis
import hashlib
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

LIBRARIES = "steersman", "numba", "numpy", "scipy", "math", "builtins"


def fingerprint(cls: type, functions: dict[str, FunctionType]) -> str:
    """A hash of the user's methods and functions, and of the helpers and constants they use."""
    digest = hashlib.sha256(repr([base.__qualname__ for base in cls.__mro__]).encode())
    for value in reachable((*own_code(cls), *functions.items()), set()):
        digest.update(_described(value))
    return digest.hexdigest()


def own_code(cls: type) -> Iterator[tuple[str, FunctionType]]:
    """The methods and properties that the user wrote."""
    for base in cls.__mro__:
        for name, found in () if is_library(base) else vars(base).items():
            function = found.fget if isinstance(found, property) else found
            if inspect.isfunction(function) and not name.startswith("__"):
                yield name, function


def reachable(value: Any, seen: set[int]) -> Iterator[Any]:
    """A value, and all that compiling it would freeze into the machine code."""
    compiled = getattr(value, "_dispatcher", value)  # if Numba has it already
    value = getattr(compiled, "py_func", value)
    yield value
    inside: list[Any] = []
    if isinstance(value, tuple | list | frozenset):
        inside = list(value)
    elif isinstance(value, CodeType):
        inside = [value.co_code, value.co_names, value.co_varnames, value.co_consts]
    elif inspect.isfunction(value) and not is_library(value) and id(value) not in seen:
        seen.add(id(value))
        inside = [
            value.__code__,
            value.__defaults__,
            *(value.__kwdefaults__ or {}).items(),
            *_used_values(value, value.__code__),
        ]
    for item in inside:
        yield from reachable(item, seen)


def _used_values(function: FunctionType, code: CodeType) -> Iterator[Any]:
    """What each outside name stands for, and each attribute of one, as in `settings.BONUS`."""
    outer, value = outer_values(function), None
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and value is not None:
            value = getattr(value, step.argval, None)
        elif step.opname != "EXTENDED_ARG":
            value = outer.get(step.argval) if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else None
        if value is not None:
            yield value
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in LIBRARIES:
            named = sorted(names(code) & vars(value).keys())  # it may go under another name
            yield from (vars(value)[name] for name in named if value.__name__ != "random")
        if isinstance(step.argval, CodeType):
            yield from _used_values(function, step.argval)


def _described(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}".encode() + value.tobytes()
    if isinstance(value, int | float | complex | str | bytes | np.generic):
        return repr(value).encode()
    size = (len(value), getattr(value, "_fields", ())) if isinstance(value, tuple | list) else ""
    return f"{type(value).__name__}{size} {getattr(value, '__name__', '')};".encode()


def outer_values(function: FunctionType) -> dict[str, Any]:
    """The globals and the enclosing variables that a function names."""
    code, known = function.__code__, function.__globals__
    enclosing = zip(code.co_freevars, function.__closure__ or (), strict=True)
    values = {name: known[name] for name in sorted(names(code)) if name in known}
    return values | {name: cell.cell_contents for name, cell in enclosing}


def names(code: CodeType) -> set[str]:
    nested = (names(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return set(code.co_names).union(*nested)


def is_library(thing: Any) -> bool:
    return (thing.__module__ or "").partition(".")[0] in LIBRARIES
