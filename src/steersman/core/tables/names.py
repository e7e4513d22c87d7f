"""The cells of a column as names: each distinct one once, and the position of each cell's."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from steersman.core.arrays import Integers

_INVISIBLE = "[\u200b\ufeff\u2060\x00]"


def coded(parts: Sequence[pl.Series]) -> tuple[pl.Series, list[Integers]]:
    """The distinct names in some columns, and each of their cells as a position among those.

    They are in numeric order if all are whole numbers, and otherwise as first seen.
    """
    frames = [_whole(part).to_frame("name") for part in parts]
    cells = pl.concat(frames, how="vertical_relaxed")["name"]
    raw = cells.unique(maintain_order=True)
    clean = normalized(raw)
    names = _ordered(clean.unique(maintain_order=True))
    codes = _positions(cells, raw)
    if not names.equals(raw):
        codes = _positions(clean, names)[codes]
    return names, np.split(codes.astype(np.uint32), np.cumsum([len(part) for part in parts[:-1]]))


def normalized(names: pl.Series) -> pl.Series:
    """The same letters can be typed in more than one way."""
    if names.dtype != pl.String:
        return names
    return names.str.replace_all(_INVISIBLE, "").str.normalize("NFC")


def _whole(names: pl.Series) -> pl.Series:
    """pandas turns a column of whole numbers into floats if it ever held a gap."""
    whole = (
        names.dtype.is_float()
        and (names == names.cast(pl.Int64, strict=False)).fill_null(False).all()
    )
    return names.cast(pl.Int64) if whole else names


def _ordered(names: pl.Series) -> pl.Series:
    numbers = names.cast(pl.Int64, strict=False)
    if numbers.has_nulls() or names.dtype.is_float():
        return names
    return names[np.argsort(numbers.to_numpy(), kind="stable")]


def _positions(cells: pl.Series, among: pl.Series) -> Integers:
    if cells.dtype == pl.String:
        return cells.cast(pl.Enum(among)).to_physical().to_numpy()
    return cells.replace_strict(among, np.arange(len(among), dtype=np.uint32)).to_numpy()
