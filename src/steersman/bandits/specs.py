"""Policies and environments written as text, such as `ucb(c=2)` or `Bernoulli([0.1, 0.3])`.

The text is parsed, never run: it can hold only our classes' names and literal values.
"""

import ast
import dataclasses
import re
from typing import Any

import steersman.bandits as bandits
from steersman.core.compiled import Compiled
from steersman.core.errors import InputError, listed, quoted

MAX_LENGTH = 100_000
_WORDS = {"true": True, "false": False, "none": None}


def catalogue[T: Compiled](kind: type[T]) -> dict[str, type[T]]:
    """The ready-made classes of a kind, by names such as "epsilon-greedy"."""
    public = [getattr(bandits, name) for name in bandits.__all__]
    classes = [cls for cls in public if isinstance(cls, type) and issubclass(cls, kind)]
    return {
        re.sub("(?<=[a-z])(?=[A-Z])", "-", cls.__name__).lower(): cls
        for cls in classes
        if cls.__module__.split(".")[2] in ("policies", "environments", "schedules")
    }


def build[T: Compiled](text: object, kind: type[T]) -> T:
    if not isinstance(text, str):
        raise InputError(f"a {kind.__name__.lower()} is written as text, not {quoted(text)}")
    return _call(_parsed(text), kind)


def value(text: str) -> Any:
    return _value(_parsed(text))


def values(text: str) -> list[Any]:
    """From a list with commas between, such as "0.01, 0.1"."""
    return list(_value(_parsed(f"[{text}]")))


def _parsed(text: str) -> ast.expr:
    try:
        if len(text) <= MAX_LENGTH and text.count("(") + text.count("-") < 5000:
            return ast.parse(text.strip(), mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        pass
    raise InputError(f"cannot read {quoted(text)}; write it like ucb(c=2) or bernoulli([0.1, 0.3])")


def _call[T: Compiled](node: ast.expr, kind: type[T]) -> T:
    name = ""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):  # a hyphen in the name
        name, node = ast.unparse(node.left) + "-", node.right
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name, known = name + ast.unparse(call.func), catalogue(kind)
    if not (cls := {_key(own): cls for own, cls in known.items()}.get(_key(name))):
        if kind is Compiled:
            raise InputError(f"{quoted(name)} is not a number or a schedule; put a path in quotes")
        what = kind.__name__.lower()
        raise InputError(f"there is no {what} {quoted(name)}; there are {listed(known, 40)}")
    args = [_value(arg) for arg in call.args]
    keywords = {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}
    try:
        return cls(*args, **keywords)
    except TypeError as error:
        fields = sorted(dataclasses.fields(cls), key=lambda field: bool(field.kw_only))  # type: ignore[arg-type]
        cause = str(error).partition("() ")[2] or error
        raise InputError(f"{name} {cause}; it takes {listed(f.name for f in fields)}") from None


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return tuple(map(_value, node.elts))
    if isinstance(node, ast.Name) and node.id.lower() in _WORDS:
        return _WORDS[node.id.lower()]
    try:
        return ast.literal_eval(node)
    except ValueError, TypeError:
        return _call(node, Compiled)


def _key(name: str) -> str:
    return re.sub("[-_ ]", "", name).lower()
