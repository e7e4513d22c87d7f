"""Numbers as people type them: 0.25, 1/4, 25%, 0,25, 1 234,5, (3) and $1,200.50."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from steersman.core.errors import InputError, quoted

_TYPOGRAPHY = dict(
    zip(
        "０１２３４５６７８９．，／％＋－−–\u00a0\u202f\u2009’",
        "0123456789.,/%+---   '",
        strict=True,
    )
)
_GROUPED = r"^[+-]?[1-9][0-9]{0,2}([, '][0-9]{3})+(\.[0-9]*)?$"


def parse_numbers(
    texts: pl.DataFrame, comma_likely: bool, error: Callable[[int, str], InputError]
) -> pl.DataFrame:
    """Columns of text as columns of floats. Empty cells stay null.

    A cell such as 1,234 is read with the decimal mark that the table's other cells show.
    """
    plain = texts.cast(pl.Float64, strict=False)
    if not comma_likely and plain.null_count().equals(texts.null_count()):
        return plain
    distinct = pl.concat(column.alias("text") for column in texts).drop_nulls().unique()
    cells = _both_ways(distinct)
    cells = cells.with_columns(value=_decide(cells, comma_likely))
    numbers = texts.select(
        pl.all().replace_strict(
            cells["text"], cells["value"], default=None, return_dtype=pl.Float64
        )
    )
    for name in texts.columns:
        for row in (numbers[name].is_null() & texts[name].is_not_null()).arg_true()[:1]:
            text = texts[name][row]
            raise error(row, f"the {name} {quoted(text)} {_fault(cells.filter(text=text))}")
    return numbers


def _both_ways(distinct: pl.Series) -> pl.DataFrame:
    """Each text, and its value if the decimal mark is a point and if it is a comma."""
    text = distinct.str.replace_many(_TYPOGRAPHY)
    swapped = text.str.replace_many({",": ".", ".": ","})
    return pl.DataFrame({"text": distinct, "point": _read(text), "comma": _read(swapped)})


def _decide(cells: pl.DataFrame, comma_likely: bool) -> pl.Expr:
    point, comma = pl.col("point"), pl.col("comma")
    typed = cells.filter(~pl.col("text").str.ends_with("e0"))  # see `exact_text`
    shows_point = len(typed.filter(point.is_not_null() & comma.is_null())) > 0
    shows_comma = len(typed.filter(comma.is_not_null() & point.is_null())) > 0
    if shows_point != shows_comma:
        choice = point if shows_point else comma
    else:
        # With nothing to go by, believe only the mark that is usual in this kind of file.
        mark, usual = (",", comma) if comma_likely else (".", point)
        believed = pl.col("text").str.contains(mark, literal=True) & (not shows_point)
        choice = pl.when(believed).then(usual)
    return pl.when(point != comma).then(choice).otherwise(pl.coalesce(point, comma))


def exact_text(number: pl.Expr) -> pl.Expr:
    """A true number as text that no decimal comma elsewhere can change, and that shows no mark."""
    text = number.cast(pl.String)
    return pl.when(text.str.contains(r"^[-0-9.]+$")).then(text + "e0").otherwise(text)


def _read(text: pl.Series) -> pl.Series:
    """With a point as the decimal mark. Null where that gives no number."""
    values = text.cast(pl.Float64, strict=False)
    rest = (values.is_null() & ~text.str.contains(r"^[+-]?(0,|[0-9]*,[0-9]{4})")).arg_true()
    bare = (
        text[rest]
        .str.replace(r"^([-+(]?)[$€£¥￥] ?| ?[$€£¥￥]([-)]?)$", "${1}${2}")
        .str.replace(r"^\((.+)\)$|^([^-]+)-$", "-${1}${2}")
        .str.replace(r"^- ", "-")
    )
    parts = bare.str.splitn("/", 2).struct.unnest()
    top, bottom = (_decimal(pl.col(name).str.strip_chars()) for name in parts.columns)
    whole = pl.col(parts.columns[1]).is_null()
    read = parts.select(pl.when(whole).then(top).when(bottom != 0).then(top / bottom))
    return values.scatter(rest, read.to_series())


def _decimal(text: pl.Expr) -> pl.Expr:
    number = text.str.strip_suffix("%").str.strip_chars_end()
    ungrouped = number.str.replace_all("[, ']", "")
    number = pl.when(number.str.contains(_GROUPED)).then(ungrouped).otherwise(number)
    # An exponent gives 33.3% the very float that 0.333 has; dividing by 100 would not.
    number = pl.when(text.str.ends_with("%")).then(number + "e-2").otherwise(number)
    return number.cast(pl.Float64, strict=False)


def _fault(cell: pl.DataFrame) -> str:
    _, point, comma, _ = cell.row(0)
    if point is None or comma is None:
        return "is not a number"
    return (
        f"could be {point:g} or {comma:g}; write it with no thousands separator,"
        " or with one more decimal"
    )
