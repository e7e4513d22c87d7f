"""Compilation of the hot loops."""

import os
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from steersman.core.cache import KernelCache

# Counting references to arrays can cost several times the arithmetic. Without it nothing can be
# allocated, so the caller provides all memory.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function on first use, with IEEE arithmetic, to run without the GIL.

    Kernels check no bounds, so validate before entering one. They return only scalars.
    """
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    compiled._cache = KernelCache(function)
    return cast(F, compiled)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a helper into each kernel that calls it. It must not be called from Python."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": _Deferring}
    return cast(F, numba.njit(function, **_OPTIONS, **options))


class _Deferring(Compiler):  # type: ignore[misc]
    """Leaves a helper for the kernel to optimise. Numba would do so again at every level."""

    def define_pipelines(self) -> Any:
        self.state.library = self.state.targetctx.codegen().create_library("helper")
        self.state.library._optimize_final_module = lambda: None
        return super().define_pipelines()


@inline
def signed(index: Any) -> int:
    """Numba would make a float of a variable that is now signed and now unsigned."""
    return np.int64(index)  # type: ignore[return-value]


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask the processor to fetch array[index] into its cache. Harmless if that is out of range."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.gep(data, [context.cast(builder, args[1], index, numba.intp)])
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # to read, to keep, and as data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *flags])

    return numba.void(array, index), emit


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
