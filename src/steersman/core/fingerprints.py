"""Hashes of users' code, so that an edit is never hidden by the cache of compiled code."""

import dis
import hashlib
import inspect
import secrets
from collections.abc import Iterator
from enum import Enum, EnumType
from operator import attrgetter
from types import CodeType, EllipsisType, FunctionType, LazyImportType, ModuleType
from typing import Any

import numba
import numpy as np

LIBRARIES = "steersman", "numba", "numpy", "scipy", "math", "builtins"
_SCALARS = int, float, complex, str, bytes
_CODE_PARTS = attrgetter(
    *("co_code", "co_consts", "co_exceptiontable", "co_flags"),
    *("co_names", "co_varnames", "co_freevars", "co_cellvars"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
)
_TOKENS: dict[int, tuple[Any, str]] = {}  # by id, with the object so that the id stays its own


def fingerprint(cls: type, functions: dict[str, FunctionType]) -> str:
    """A hash of the user's methods and functions, and of the helpers and constants they use."""
    digest = hashlib.sha256(repr([base.__qualname__ for base in cls.__mro__]).encode())
    for value in reachable((*own_code(cls), *functions.items())):
        description = _described(value)
        digest.update(f"{type(value).__name__} {len(description)};".encode() + description)
    return digest.hexdigest()


def own_code(cls: type) -> Iterator[tuple[str, FunctionType]]:
    """The methods and properties that the user wrote."""
    for base in cls.__mro__:
        for name, found in () if is_library(base) else vars(base).items():
            function = found.fget if isinstance(found, property) else found
            if inspect.isfunction(function) and not name.startswith("__"):
                yield name, function


def reachable(value: Any) -> Iterator[Any]:
    """A value, and all that compiling it would freeze into the machine code."""
    return _reachable(value, {})


def _reachable(value: Any, seen: dict[int, int]) -> Iterator[Any]:
    """`seen` numbers the functions met. One that comes again is followed only by its number."""
    dispatcher = getattr(value, "_dispatcher", value)  # if Numba has it already
    if hasattr(dispatcher, "py_func") and hasattr(dispatcher, "targetoptions"):
        yield _options(value, dispatcher)
        value = dispatcher.py_func
    yield value
    if not _is_followed(value):
        parts = _parts(value)
    elif id(value) in seen:
        parts = [seen[id(value)]]
    else:
        seen[id(value)] = len(seen)
        defaults = value.__defaults__, *(value.__kwdefaults__ or {}).items()
        parts = [value.__code__, defaults, tuple(_used_values(value, value.__code__))]
    for part in parts or ():
        yield from _reachable(part, seen)


def _is_followed(value: Any) -> bool:
    """Whether it is a function that its name does not stand for."""
    return inspect.isfunction(value) and not (is_library(value) and "<" not in value.__qualname__)


def _options(decorated: Any, dispatcher: Any) -> str:
    """What the user told Numba's decorator."""
    fixed = getattr(decorated, "_frozen", False) or not getattr(dispatcher, "_can_compile", True)
    signatures = [str(each.signature) for each in dispatcher.overloads.values()] if fixed else []
    return repr((sorted(dispatcher.targetoptions.items()), dispatcher.locals, signatures))


def _parts(value: Any) -> list[Any] | None:
    """What a value is made of, if that and its type say all about it."""
    if isinstance(value, Enum):
        return [value.name, value.value]
    if isinstance(value, EnumType):
        return list(value.__members__.items())
    if isinstance(value, tuple | list):
        return [len(value), *getattr(value, "_fields", ()), *value]
    if isinstance(value, set | frozenset):
        return [len(value), *sorted(value, key=repr)]
    if isinstance(value, slice | range):  # x[0:1] holds a constant slice
        return [value.start, value.stop, value.step]
    if isinstance(value, CodeType):
        return list(_CODE_PARTS(value))
    if isinstance(value, type) and issubclass(value, tuple):
        return [getattr(value, "_fields", ()), *getattr(value, "_field_defaults", {}).items()]
    return None


def _used_values(function: FunctionType, code: CodeType) -> Iterator[Any]:
    """What each outside name stands for, and each attribute of one, as in `settings.BONUS`."""
    outer, value = outer_values(function), None
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_ATTR" and value is not None:
            value = getattr(value, step.argval, None)
        elif step.opname != "EXTENDED_ARG":
            value = outer.get(step.argval) if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else None
        if value is not None:
            yield step.offset, value
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in LIBRARIES:
            named = sorted(names(code) & vars(value).keys())  # it may go under another name
            yield from (
                (name, getattr(value, name)) for name in named if value.__name__ != "random"
            )
        if isinstance(step.argval, CodeType):
            yield from _used_values(function, step.argval)


def _described(value: Any) -> bytes:
    """All that tells a value from others of its type, apart from the parts that follow it."""
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype!r}{value.shape}".encode() + value.tobytes()
    for scalar in _SCALARS:
        if isinstance(value, scalar):
            return scalar.__repr__(value).encode()  # a subclass might print itself rounded
    if isinstance(value, np.dtype | numba.types.Type):
        return repr(value).encode()
    if _parts(value) is None and _is_opaque(value):
        return _TOKENS.setdefault(id(value), (value, secrets.token_hex()))[1].encode()
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
    return f"{getattr(value, '__module__', '')} {name}".encode()


def _is_opaque(value: Any) -> bool:
    """Whether Numba could compile it in, though we cannot see all of it, as with a jitclass.

    Code that uses one is compiled again in each process.
    """
    if isinstance(value, ModuleType | FunctionType | EllipsisType | None):
        return False
    if type(value).__module__.startswith("numba."):
        return True
    if isinstance(value, type):
        return False
    try:
        numba.typeof(value)
    except Exception:  # each of its rules has an error of its own
        return False
    return True


def outer_values(function: FunctionType) -> dict[str, Any]:
    """The globals and the enclosing variables that a function names."""
    code, known = function.__code__, function.__globals__
    enclosing = zip(code.co_freevars, function.__closure__ or (), strict=True)
    values = {name: _imported(known[name]) for name in sorted(names(code)) if name in known}
    return values | {name: cell.cell_contents for name, cell in enclosing}


def _imported(value: Any) -> Any:
    """A `lazy import` waits for Python to use its name, which compiled code never does."""
    return value.resolve() if isinstance(value, LazyImportType) else value


def names(code: CodeType) -> set[str]:
    nested = (names(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return set(code.co_names).union(*nested)


def is_library(thing: Any) -> bool:
    return (thing.__module__ or "").partition(".")[0] in LIBRARIES
