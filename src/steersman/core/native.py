"""How Numba sees a live object: its type, its fields and its methods.

The type holds only a name, with a hash of the code and of the fields. So kernels are compiled
and cached for each version of each class, and the cache never refers to a user's module.
"""

from __future__ import annotations

import hashlib
import inspect
from typing import Any

import numba
from numba import types
from numba.core.imputils import impl_ret_borrowed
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

_CLASSES: dict[str, type] = {}
_METHODS: dict[tuple[str, str], Any] = {}


def bind(live: object, numbers: Any, members: dict[str, Any]) -> None:
    """Let kernels take an object, whose numbers are in a record."""
    values, cls = (numbers, *members.values(), None), type(live)  # None keeps the tuple mixed
    kinds = types.Tuple([numba.typeof(value) for value in values])
    identity = cls.__module__, user_code.fingerprint(cls), list(members), str(kinds)
    name = f"{cls.__name__}_{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    _CLASSES[name] = cls
    vars(live).update(_numba_type_=_Object(name, ("", *members), kinds), _values=values)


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
    values = c.pyapi.object_getattr_string(obj, "_values")
    native = c.unbox(kind.kinds, values)
    c.pyapi.decref(values)
    return NativeValue(native.value, native.is_error, native.cleanup)


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = _Object

    def generic_resolve(self, kind: _Object, name: str) -> Any:
        if name in kind.numbers.fields:
            return kind.numbers.typeof(name)
        if name in kind.members:
            return kind.kinds[kind.members.index(name)]
        if inspect.isfunction(function := getattr(_CLASSES[kind.name], name, None)):
            if (kind.name, name) not in _METHODS:
                _METHODS[kind.name, name] = user_code.compiled(function)
            return _Method(type(name, (AbstractTemplate,), {"key": (kind.name, name)}), kind)
        return None


@lower_getattr_generic(_Object)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, kind: _Object, obj: Any, name: str) -> Any:
    if name in kind.numbers.fields:
        get = context.get_getattr(kind.numbers, name)
        return get(context, builder, kind.numbers, builder.extract_value(obj, 0), name)
    at = kind.members.index(name)
    return impl_ret_borrowed(context, builder, kind.kinds[at], builder.extract_value(obj, at))


@lower_setattr_generic(_Object)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    kind, number = signature.args
    if name not in kind.numbers.fields:
        raise numba.TypingError(f"only a number can be replaced; fill the array: {name}[:] = …")
    put = context.get_setattr(name, types.void(kind.numbers, number))
    put(builder, (builder.extract_value(args[0], 0), args[1]))


class _Method(types.BoundFunction):  # type: ignore[misc]
    """A call of the compiled function, with the object as its first argument."""

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        method, args = _METHODS[self.typing_key], (self.this, *map(types.unliteral, args))
        cls, name = _CLASSES[self.this.name], self.typing_key[1]
        return user_code.call_type(cls, name, method, context, args, keywords).as_method()

    def get_impl_key(self, signature: Any) -> Any:
        return _METHODS[self.typing_key].get_overload(signature.args)


register_model(_Method)(lambda manager, method: manager.lookup(method.this))
