"""Compiling users' plain Python: safely, never from a stale cache, and with errors to read."""

from __future__ import annotations

import dis
import hashlib
import inspect
import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import errors, ir
from numba.extending import overload

from steersman.core.errors import InputError
from steersman.core.jit import inline

_LIBRARIES = "steersman", "numba", "numpy", "scipy", "math", "builtins"
_FAILURES = errors.NumbaError, errors.UnsupportedBytecodeError, TypeError


@overload(float, strict=False)  # type: ignore[untyped-decorator]
def _float_of_bool(x: Any) -> Any:
    """Numba lacks it, and `float(rng.random() < p)` is how one writes a Bernoulli arm."""
    return (lambda x: 1.0 if x else 0.0) if isinstance(x, numba.types.Boolean) else None


def compiled(function: FunctionType) -> Any:
    """Ours is inlined. A user's may allocate, has its indices checked, and may call helpers."""
    return inline(function) if _is_library(function) else _with_helpers(function, {})


def _with_helpers(function: FunctionType, done: dict[FunctionType, Any]) -> Any:
    modules: dict[ModuleType, ModuleType] = {}

    def usable(value: Any) -> Any:
        if inspect.isfunction(value) and not _is_library(value):
            return done.get(value) or _with_helpers(value, done)
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in _LIBRARIES:
            if value in modules:
                return modules[value]
            modules[value] = module = ModuleType(value.__name__)
            named = _names(function.__code__) & vars(value).keys()
            vars(module).update({name: usable(vars(value)[name]) for name in named})
            return module
        return value

    outer = dict(function.__globals__)
    cells = tuple(CellType() for _ in function.__closure__ or ())
    twin = FunctionType(function.__code__, outer, None, function.__defaults__, cells)
    done[function] = numba.njit(twin, error_model="numpy", boundscheck=True, _nrt=True)
    for name, value in _outer_values(function).items():
        if name in function.__code__.co_freevars:
            cells[function.__code__.co_freevars.index(name)].cell_contents = usable(value)
        else:
            outer[name] = usable(value)
    return done[function]


def call_type(cls: type, name: str, method: Any, context: Any, args: Any, keywords: Any) -> Any:
    """Compile a method for these types of arguments."""
    function = method.py_func
    if _is_library(function):
        if function.__code__.co_names == ("NotImplementedError",):
            raise InputError(f"{cls.__name__} needs a method named {name}")
        return numba.typeof(method).get_call_type(context, args, keywords)
    with explaining(f"{cls.__name__}.{name}"):
        _refuse_global_randomness(function)
        signature = numba.typeof(method).get_call_type(context, args, keywords)
        _refuse_truncation(method.overloads[signature.args].type_annotation)
        _check_result(cls, name, signature.return_type)
    return signature


@contextmanager
def explaining(what: str) -> Iterator[None]:
    """Turns Numba's page of text into a sentence."""
    try:
        yield
    except _FAILURES as error:
        raise InputError(f"{what} cannot be compiled{_cause(str(error))}") from None


def _cause(message: str) -> str:
    message = re.sub(r"\x1b\[[0-9;]*m|_[0-9a-f]{16}\b", "", message)
    lines = [line.strip(" >") for line in message.splitlines() if line.strip()]
    reasons = [line for line in lines if not line.startswith(("Failed in nopython", "During:"))]
    reason = " ".join(reasons[: 2 if reasons[0].endswith(":") else 1])
    for jargon, plain in _PLAIN:
        reason = re.sub(jargon, plain, reason)
    place = re.search(r'File "(?:[^"]*[/\\])?([^"]*)", line (\d+)', message)
    return f" ({place[1]}, line {place[2]}): {reason}" if place else f": {reason}"


_PLAIN = (
    (
        r"Unknown attribute '(\w+)' of type (\w+)$",
        r"\2 has no number, array or method named '\1'",
    ),
    (
        r"Cannot resolve setattr: \((\w+)\)\.(\w+) = .*",
        r"\1 has no number named '\2'; give it a first value in setup",
    ),
    (r"Cannot bind 'args=\((.*?),?\) kws.*signature '(.*?)'.*", r"it takes \2, but is given (\1)"),
    (r"Untyped global name '(\w+)'.*", r"compiled code cannot use '\1'"),
    (r"No implementation of function .* found for signature:", "compiled code has no"),
)


def _check_result(cls: type, name: str, returned: Any) -> None:
    """Against the annotation of the method of ours that it replaces."""
    ours = (vars(base)[name] for base in cls.__mro__ if _is_library(base) and name in vars(base))
    wanted = getattr(next(ours, None), "__annotations__", {}).get("return")
    if wanted == "int" and not isinstance(returned, numba.types.Integer):
        raise TypeError("it must return a whole number")
    if wanted == "float" and not isinstance(returned, numba.types.Number | numba.types.Boolean):
        raise TypeError("it must return a number")


def _refuse_truncation(typed: Any) -> None:
    for statement, signature in typed.calltypes.items():
        if isinstance(statement, ir.SetAttr):
            field, value = signature.args[1], typed.typemap[statement.value.name]
            if isinstance(field, numba.types.Integer) and isinstance(value, numba.types.Float):
                name = statement.attr
                raise TypeError(f"{name} began as a whole number but takes a float; begin at 0.0")


def _refuse_global_randomness(function: FunctionType) -> None:
    sources = (random, np.random, random._inst, np.random.mtrand._rand)
    for value in _reachable(function, set()):
        if any(value is source or getattr(value, "__self__", 0) is source for source in sources):
            raise TypeError("no seed would repeat its random numbers; draw them from the given rng")


def fingerprint(cls: type) -> str:
    """A hash of the user's methods, and of all the helpers and constants that they use."""
    digest, seen = hashlib.sha256(), set[int]()
    for base in cls.__mro__:
        digest.update(base.__qualname__.encode())
        for name, method in () if _is_library(base) else vars(base).items():
            if inspect.isfunction(method) and not name.startswith("__"):
                for value in (name, *_reachable(method, seen)):
                    digest.update(_described(value))
    return digest.hexdigest()


def _reachable(value: Any, seen: set[int]) -> Iterator[Any]:
    """A value, and all that compiling it would freeze into the machine code."""
    value = getattr(value, "py_func", value)  # compiled already, by the user
    yield value
    inside: list[Any] = []
    if isinstance(value, tuple | frozenset):
        inside = list(value)
    elif isinstance(value, CodeType):
        inside = [value.co_code, value.co_names, value.co_varnames, value.co_consts]
    elif inspect.isfunction(value) and not _is_library(value) and id(value) not in seen:
        seen.add(id(value))
        inside = [value.__code__, value.__defaults__, *_used_values(value, value.__code__)]
    for item in inside:
        yield from _reachable(item, seen)


def _used_values(function: FunctionType, code: CodeType) -> Iterator[Any]:
    """What each outside name stands for, and each attribute of one, as in `settings.BONUS`."""
    outer, value = _outer_values(function), None
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and value is not None:
            value = getattr(value, step.argval, None)
        elif step.opname != "EXTENDED_ARG":
            value = outer.get(step.argval) if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else None
        if value is not None:
            yield value
        if isinstance(step.argval, CodeType):
            yield from _used_values(function, step.argval)


def _described(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}".encode() + value.tobytes()
    if isinstance(value, int | float | complex | str | bytes | np.generic):
        return repr(value).encode()
    size = len(value) if isinstance(value, tuple) else ""
    return f"{type(value).__name__}{size} {getattr(value, '__name__', '')};".encode()


def _outer_values(function: FunctionType) -> dict[str, Any]:
    """The globals and the enclosing variables that a function names."""
    code, known = function.__code__, function.__globals__
    enclosing = zip(code.co_freevars, function.__closure__ or (), strict=True)
    values = {name: known[name] for name in sorted(_names(code)) if name in known}
    return values | {name: cell.cell_contents for name, cell in enclosing}


def _names(code: CodeType) -> set[str]:
    nested = (_names(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return set(code.co_names).union(*nested)


def _is_library(thing: Any) -> bool:
    return (thing.__module__ or "").partition(".")[0] in _LIBRARIES
