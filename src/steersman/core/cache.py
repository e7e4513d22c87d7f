"""The disk cache of compiled kernels. It cannot go stale, and any fault in it is only a miss.

Numba's own watches only a kernel's file, and so misses an edit to a helper in another. It also
trusts what it reads, and two processes that add to one of its indexes can each get the other's
code. Here each entry is one file, named for all that it depends on, which opens with a checksum.
"""

import functools
import hashlib
import logging
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import config, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.cpython import hashing  # noqa: F401
from numba.misc.appdirs import AppDirs

from steersman.core.errors import InputError
from steersman.core.files import replacing
from steersman.core.version import __version__

MAX_IDLE_SECONDS = 30 * 24 * 3600
MAX_BYTES = 256 << 20

_PACKAGE = Path(__file__).parents[1]
_CHECKSUM_BYTES = 32
_HASH = "[0-9a-f]{16}"
# An entry, a write that was cut short, or a file of release 0.1.
_OURS = re.compile(
    rf"(?P<install>{_HASH})-(?P<sources>{_HASH})-.*\.nbc|\.{_HASH}\.part"
    rf"|.*\.py3\w+-{_HASH}\.(nbi|1\.nbc)"
)


class KernelCache(NullCache):  # type: ignore[misc]
    """What a Numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: object, context: Any) -> Any:
        # Numba would first import all of its compiler, which is a third of a command's time.
        # Compiled code needs only the symbols of the runtime, and those of `hashing`.
        rtsys.initialize(context)
        name = self._name(signature, context.codegen())
        for folder in _folders():
            with suppress(Exception):  # unpickling can raise anything
                data = (folder / name).read_bytes()
                checksum, payload = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
                if checksum == _checksum(name, payload):
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        _announce()
        return None

    def save_overload(self, signature: object, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses, which hold only in this process
            return
        name, payload = self._name(signature, result.codegen), serialize.dumps(result._reduce())
        for folder in _folders():
            with suppress(OSError, InputError):
                folder.mkdir(parents=True, exist_ok=True)
                _prune_once(folder)
                (folder / name).unlink(missing_ok=True)  # or its permissions would be kept
                with replacing(folder / name) as stream:
                    stream.write(_checksum(name, payload) + payload)
                return

    def _name(self, signature: object, codegen: Any) -> str:
        function, python = self._function, (sys.version, getattr(sys, "abiflags", ""))
        place = function.__module__, function.__qualname__, function.__code__.co_firstlineno
        compiler = python, numba.__version__, llvmlite.__version__, codegen.magic_tuple()
        key = _hash(repr((place, str(signature), compiler)).encode())
        return f"{_install()}-{_sources()}-{function.__name__}-{key}.nbc"


def prune(folder: Path) -> None:
    """Delete the entries that a change to this install made useless, and the least recently used.

    Other installs may share the folder. To delete an entry that one still needs costs it a miss.
    """
    size, now = 0, time.time()
    for used, length, path, superseded in sorted(_entries(folder), reverse=True):
        if superseded or now - used > MAX_IDLE_SECONDS or (size := size + length) > MAX_BYTES:
            with suppress(OSError):
                path.unlink()


_prune_once = functools.cache(prune)


def _entries(folder: Path) -> Iterator[tuple[float, int, Path, bool]]:
    """When each was last used, by its access time; its size; and whether it is superseded."""
    private = folder.is_relative_to(_PACKAGE)  # so no other install uses it
    released = _PACKAGE.rglob("*.nb[ci]") if private else folder.parent.glob("*_*/*.nb[ci]")
    for path in {*folder.iterdir(), *released}:
        if match := _OURS.fullmatch(path.name):
            own = path.suffix != ".part" and (private or match["install"] == _install())
            superseded = own and match["sources"] != _sources()
            with suppress(OSError):  # another process may be pruning too
                facts = path.stat()
                yield max(facts.st_atime, facts.st_mtime), facts.st_size, path, superseded


def _folders() -> list[Path]:
    """All are read, and the first that can be is written."""
    usual = _PACKAGE / "__pycache__", AppDirs("numba", appauthor=False).user_cache_dir
    roots = [config.CACHE_DIR] if config.CACHE_DIR else usual
    return [Path(root, "steersman-kernels") for root in roots]


@functools.cache
def _announce() -> None:
    logging.getLogger("steersman").info("compiling, which takes a few seconds the first time only")


@functools.cache
def _install() -> str:
    return _hash(repr((str(_PACKAGE), __version__)).encode())


@functools.cache
def _sources() -> str:
    """A hash of every source file of the package that holds compiled code."""
    sources = (path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    holds_code = re.compile(rb"numba|core\.(jit|compiled)|steersman\.(bandits|learning)\.").search
    return _hash(b"".join(filter(holds_code, sources)))


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()
