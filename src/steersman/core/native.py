"""How Numba sees a live object: its type, its fields and its methods.

The type holds only a name, with a hash of the code and of the fields. So kernels are compiled
and cached for each version of each class, and the cache never refers to a user's module.
"""

import functools
import hashlib
import inspect
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from steersman.core import user_code
from steersman.core.fingerprints import fingerprint

_HEAD = 8  # bytes, of which the first says whether the rest is filled in
_TYPES: dict[object, Any] = {}
_CODE: dict[str, tuple[type, dict[str, FunctionType]]] = {}


def bind(
    live: object, numbers: Any, members: dict[str, Any], functions: dict[str, FunctionType]
) -> None:
    """Let kernels take an object, whose numbers are in a record."""
    values, cls = (numbers, *members.values(), None), type(live)  # None keeps the tuple mixed
    fields = tuple((name, _field_names(value)) for name, value in members.items())
    kind = _type(
        cls.__module__,
        cls.__name__,
        fingerprint(cls, functions),
        fields,
        tuple(map(_typeof, values)),
    )
    _CODE[kind.name] = cls, functions
    room = np.zeros((_HEAD + _size(kind)) // 8 + 1, np.uint64)
    vars(live).update(_numba_type_=kind, _values=values, _room=room, _native=room.ctypes.data)


@functools.cache
def _type(module: str, name: str, code: str, fields: Any, kinds: tuple[Any, ...]) -> _Object:
    digest = hashlib.sha256(repr((module, code, fields, *map(str, kinds))).encode()).hexdigest()
    return _Object(f"{name}_{digest[:16]}", ("", *dict(fields)), types.Tuple(kinds))


def _field_names(value: Any) -> tuple[Any, ...]:
    """Those of named tuples at any depth, which Numba's names for their types leave out."""
    if not isinstance(value, tuple):
        return ()
    inner = (_field_names(item) for item in value if isinstance(item, tuple))
    return getattr(value, "_fields", ()), *inner


def _typeof(value: Any) -> Any:
    """Numba takes longer over this than a small study takes to run."""
    if not isinstance(value, np.ndarray | np.void):
        return getattr(value, "_numba_type_", None) or numba.typeof(value)
    key = type(value), value.dtype, value.ndim, value.flags.num
    return _TYPES.get(key) or _TYPES.setdefault(key, numba.typeof(value))


class _Object(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, members: tuple[str, ...], kinds: Any) -> None:
        self.members, self.kinds, self.numbers = members, kinds, kinds[0]
        super().__init__(name)


@register_model(_Object)
class _Model(models.TupleModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Object) -> None:
        super().__init__(manager, kind.kinds)


@unbox(_Object)  # type: ignore[untyped-decorator]
def _unbox(kind: _Object, obj: Any, c: Any) -> Any:
    """The arrays never move, so their addresses are gathered once, into `_native`."""
    builder, api = c.builder, c.pyapi
    room = api.object_getattr_string(obj, "_native")
    gathered = builder.bitcast(api.long_as_voidptr(room), cgutils.int8_t.as_pointer())
    api.decref(room)
    layout = c.context.get_value_type(kind).as_pointer()
    native = builder.bitcast(builder.gep(gathered, [cgutils.intp_t(_HEAD)]), layout)
    with builder.if_then(cgutils.is_null(builder, builder.load(gathered)), likely=False):
        values = api.object_getattr_string(obj, "_values")
        builder.store(c.unbox(kind.kinds, values).value, native)
        builder.store(cgutils.int8_t(1), gathered)
        api.decref(values)
    return NativeValue(builder.load(native), api.c_api_error())


@functools.cache
def _size(kind: _Object) -> int:
    context = cpu_target.target_context
    return int(context.get_abi_sizeof(context.get_value_type(kind)))


@functools.cache
def _compiled(owner: str, name: str, checked: bool) -> Any:
    """A method, a property's getter, or a function that the object holds."""
    cls, functions = _CODE[owner]
    found = functions.get(name) or inspect.getattr_static(cls, name, None)
    function = found.fget if isinstance(found, property) else found
    return user_code.compiled(function, checked) if inspect.isfunction(function) else None


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = _Object

    def generic_resolve(self, kind: _Object, name: str) -> Any:
        if name in kind.numbers.fields:
            return kind.numbers.typeof(name)
        if name in kind.members:
            return kind.kinds[kind.members.index(name)]
        (cls, functions), key = _CODE[kind.name], (kind.name, name, user_code.is_compiling())
        if (method := _compiled(*key)) is None:
            return None
        if name in functions:
            return numba.typeof(method)
        if isinstance(getattr(cls, name), property):
            return user_code.call_type(cls, name, method, self.context, (kind,), {}).return_type
        return _Method(type(name, (AbstractTemplate,), {"key": key}), kind)


@lower_getattr_generic(_Object)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, kind: _Object, obj: Any, name: str) -> Any:
    if name in kind.numbers.fields:
        get = context.get_getattr(kind.numbers, name)
        return get(context, builder, kind.numbers, builder.extract_value(obj, 0), name)
    if name in kind.members:
        at = kind.members.index(name)
        return impl_ret_borrowed(context, builder, kind.kinds[at], builder.extract_value(obj, at))
    if name in _CODE[kind.name][1]:
        return context.get_dummy_value()
    getter = _compiled(kind.name, name, user_code.is_compiling())
    signature = getter.overloads[(kind,)].signature
    return context.get_function(numba.typeof(getter), signature)(builder, [obj])


@lower_setattr_generic(_Object)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    kind, number = signature.args
    if name not in kind.numbers.fields:
        raise numba.TypingError(f"only a number can be replaced; change an array as {name}[:]")
    put = context.get_setattr(name, types.void(kind.numbers, number))
    put(builder, (builder.extract_value(args[0], 0), args[1]))


class _Method(types.BoundFunction):  # type: ignore[misc]
    """A call of the compiled function, with the object as its first argument."""

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        (owner, name, _), args = self.typing_key, (self.this, *map(types.unliteral, args))
        method = _compiled(*self.typing_key)
        return user_code.call_type(
            _CODE[owner][0], name, method, context, args, keywords
        ).as_method()

    def get_impl_key(self, signature: Any) -> Any:
        return _compiled(*self.typing_key).get_overload(signature.args)


register_model(_Method)(lambda manager, method: manager.lookup(method.this))
