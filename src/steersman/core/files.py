"""Reading a whole file, compressed or not, and replacing one in a single step."""

import io
import os
import re
import secrets
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

lazy from xopen import xopen

from steersman.core.errors import InputError, listed

PACKED = r"(?:\.(?:gz|bz2|xz|zst|zip))?"  # what may follow a file's own suffix
MAX_BYTES = 2 << 30  # once unpacked: about 50 million rows of a model


@dataclass(frozen=True)
class _EncodedPath(os.PathLike[str]):
    path: str
    encoding: str

    def __fspath__(self) -> str:
        return self.path

    __str__ = __fspath__


def encoded(source: Any, encoding: str | None) -> Any:
    """A path that carries the encoding of its text to the reader. Anything else as it is."""
    is_path = isinstance(source, str | os.PathLike)
    if encoding and is_path and os.path.isfile(os.path.expanduser(source)):  # noqa: PTH111, PTH113
        return _EncodedPath(os.fspath(source), encoding)
    return source


def read_bytes(path: Path) -> bytes:
    """The contents of a file, unpacked if it is gzip, bzip2, xz, Zstandard or zip."""
    try:
        if path.stat().st_size <= MAX_BYTES:
            with _opened(path) as stream:
                data = stream.read(MAX_BYTES + 1)
            if len(data) <= MAX_BYTES:
                return (
                    _untarred(data, path) if data[257:262] == b"ustar" and 0 in data[:100] else data
                )
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
    except Exception as error:  # each decompressor has an error class of its own
        raise InputError(f"{path}: cannot be unpacked: {error}") from None
    raise too_large(path)


def file_and_sheet(source: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """book.xlsx#Today names a sheet, unless a file has that very name."""
    path = os.path.expanduser(source)  # noqa: PTH111, as Path's fails on Excel's ~$name
    named = re.fullmatch(r"(?i)(.*\.(?:xls[xmb]?|ods))#(.+)", path)
    return (Path(named[1]), named[2]) if named and not Path(path).exists() else (Path(path), None)


def too_large(path: Path | str) -> InputError:
    return InputError(f"{path}: holds more than the limit of {MAX_BYTES >> 30} GiB")


def _opened(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".zip":
        return xopen(path, "rb", threads=0)
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        files = [name for name in names if not name.endswith("/")]
        if len(files) != 1:
            raise InputError(f"{path}: holds {len(files)} files, not one")
        return archive.open(files[0])


def _untarred(data: bytes, path: Path) -> bytes:
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        files = [
            part for part in archive if part.isreg() and not Path(part.name).name.startswith("._")
        ]
        if len(files) != 1:
            raise InputError(f"{path}: holds {len(files)} files, not one")
        return data[files[0].offset_data :][: files[0].size]


def unpacked_name(path: Path) -> Path:
    return Path(re.sub(f"(?i){PACKED}$", "", str(path), count=1))


def packing(stream: IO[bytes], path: Path) -> AbstractContextManager[IO[bytes]]:
    """Compresses what is written, if the name of the file asks for that."""
    kind = path.suffix.lower()[1:]
    if kind == "zip":
        raise InputError(f"{path}: to compress, end the name in .gz, .bz2, .xz or .zst")
    return (
        nullcontext(stream)
        if unpacked_name(path) == path
        else xopen(stream, "wb", threads=0, format=kind)
    )


def checked_suffix(path: Path, suffixes: list[str]) -> str:
    """The ending of a file that is about to be written."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in one of {listed(suffixes)}")
    if not path.parent.is_dir():
        raise InputError(f"{path}: cannot be written: there is no folder {path.parent}")
    return path.suffix.lower()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A stream whose contents take the place of `path` only once they are whole and on disk."""
    target = path.resolve()  # write through a link, and leave it a link
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
