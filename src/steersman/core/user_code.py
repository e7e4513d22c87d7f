"""Compiling users' plain Python: safely, and with errors to read."""

import inspect
import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import errors, ir
from numba.extending import overload

from steersman.core.errors import InputError
from steersman.core.fingerprints import (
    LIBRARIES,
    is_library,
    names,
    outer_values,
    own_code,
    reachable,
)
from steersman.core.jit import inline

_COMPILING: list[str] = []
_FAILURES = errors.NumbaError, errors.UnsupportedBytecodeError, TypeError


@overload(float, strict=False)  # type: ignore[untyped-decorator]
def _float_of_bool(x: Any) -> Any:
    """Numba lacks it, and `float(rng.random() < p)` is how one writes a Bernoulli arm."""
    return (lambda x: 1.0 if x else 0.0) if isinstance(x, numba.types.Boolean) else None


def compiled(function: FunctionType, checked: bool) -> Any:
    """Ours is inlined. A user's, or ours that it calls, may allocate, and checks its indices."""
    if is_library(function) and not checked:
        return inline(function)
    with explaining(function.__name__):
        _refuse_global_randomness(function)
    return _with_helpers(function, {})


def is_compiling() -> bool:
    """Whether Numba, which compiles one thing at a time, is inside a user's method."""
    return bool(_COMPILING)


def refuse_overriding(cls: type, package: str, instead: str) -> None:
    """Our ready-made classes keep caches, which a method of the user's would leave stale."""
    ready_made = [base for base in cls.__mro__ if base.__module__.startswith(package)]
    for name, _ in own_code(cls) if ready_made else ():
        if hasattr(ready_made[0], name):
            raise InputError(
                f"{ready_made[0].__name__}.{name} cannot be replaced; subclass {instead}"
            )


def _with_helpers(function: FunctionType, done: dict[FunctionType, Any]) -> Any:
    modules: dict[ModuleType, ModuleType] = {}

    def usable(value: Any) -> Any:
        if inspect.isfunction(value) and not is_library(value):
            return done.get(value) or _with_helpers(value, done)
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in LIBRARIES:
            if value in modules:
                return modules[value]
            modules[value] = module = ModuleType(value.__name__)
            named = names(function.__code__) & vars(value).keys()
            vars(module).update({name: usable(getattr(value, name)) for name in named})
            return module
        if isinstance(value, list) and all(isinstance(item, int | float) for item in value):
            return np.array(value)
        return value

    outer = dict(function.__globals__)
    cells = tuple(CellType() for _ in function.__closure__ or ())
    twin = FunctionType(function.__code__, outer, None, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    done[function] = numba.njit(twin, error_model="numpy", boundscheck=True, _nrt=True)
    for name, value in outer_values(function).items():
        if name in function.__code__.co_freevars:
            cells[function.__code__.co_freevars.index(name)].cell_contents = usable(value)
        else:
            outer[name] = usable(value)
    return done[function]


def call_type(cls: type, name: str, method: Any, context: Any, args: Any, keywords: Any) -> Any:
    """Compile a method for these types of arguments."""
    function = method.py_func
    if is_library(function):
        if function.__code__.co_names == ("NotImplementedError",):
            raise InputError(f"{cls.__name__} needs a method named {name}")
        return numba.typeof(method).get_call_type(context, args, keywords)
    with explaining(f"{cls.__name__}.{name}"):
        _COMPILING.append(name)
        try:
            signature = numba.typeof(method).get_call_type(context, args, keywords)
        finally:
            _COMPILING.pop()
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
        r"\2 has no number, array or method named '\1' (text and objects are left out)",
    ),
    (
        r"Cannot resolve setattr: \((\w+)\)\.(\w+) = .*",
        r"\1 has no number named '\2'; give it a first value in setup",
    ),
    (r"Cannot bind 'args=\((.*?),?\) kws.*signature '(.*?)'.*", r"it takes \2, but is given (\1)"),
    (r"Untyped global name 'super'.*", "it cannot use super(); `self.tally` counts a reward"),
    (r"Cannot cast \w+ to none.*", "a field that began as None cannot change; begin with a number"),
    (r"Untyped global name '(\w+)'.*", r"compiled code cannot use '\1'"),
    (r"No implementation of function .* found for signature:", "compiled code has no"),
)


def _check_result(cls: type, name: str, returned: Any) -> None:
    """Against the annotation of the method of ours that it replaces."""
    ours = (vars(base)[name] for base in cls.__mro__ if is_library(base) and name in vars(base))
    wanted = getattr(next(ours, None), "__annotations__", {}).get("return")
    if wanted is int and not isinstance(returned, numba.types.Integer):
        raise TypeError("it must return a whole number")
    if wanted is float and not isinstance(returned, numba.types.Number | numba.types.Boolean):
        raise TypeError("it must return a number")


def _refuse_truncation(typed: Any) -> None:
    for step in typed.calltypes:
        if not isinstance(step, ir.SetAttr | ir.SetItem | ir.StaticSetItem):
            continue
        whole = isinstance(step, ir.SetAttr)
        target = typed.calltypes[step].args[1] if whole else typed.typemap[step.target.name]
        target, value = (getattr(x, "dtype", x) for x in (target, typed.typemap[step.value.name]))
        if isinstance(target, numba.types.Integer) and isinstance(value, numba.types.Float):
            what = (
                f"{step.attr} began as a whole number" if whole else "an array holds whole numbers"
            )
            raise TypeError(f"{what}, but line {step.loc.line} gives it a float; begin with 0.0")


def _refuse_global_randomness(function: FunctionType) -> None:
    sources = (random, np.random, random._inst, np.random.mtrand._rand)
    for value in reachable(function):
        if any(value is source or getattr(value, "__self__", 0) is source for source in sources):
            raise TypeError("no seed would repeat its random numbers; draw them from the given rng")
