"""Numbers as people type them: 0.25, 1/4, 25%, 0,25, 1 234,5, (3) and $1,200.50."""

from collections.abc import Callable, Collection

import polars as pl

from steersman.core.arrays import Integers
from steersman.core.errors import InputError, quoted

BOOLEANS = {
    word: value
    for value, words in {
        "1": "true t yes y wahr ja vrai oui verdadero sí 是",
        "0": "false f no n falsch nein faux non falso 否",
    }.items()
    for word in words.split()
}
CURRENCY = "[$€£¥￥]"

_TYPOGRAPHY = dict(
    zip(
        "０１２３４５６７８９．，／％＋－−–\u00a0\u202f\u2009’",
        "0123456789.,/%+---   '",
        strict=True,
    )
)
_GROUPED = r"^[+-]?[1-9][0-9]{0,2}([, '][0-9]{3})+(\.[0-9]*)?$"
LIKE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"


def parse_numbers(
    texts: pl.DataFrame,
    separator: str,
    boolean: Collection[str],
    error: Callable[[int, str], InputError],
) -> pl.DataFrame:
    """Columns of text as columns of floats. Empty cells stay null.

    A cell such as 1,234 is read with the decimal mark that the table's other cells show. In the
    `boolean` columns, yes and no are 1 and 0.
    """
    plain = texts.cast(pl.Float64, strict=False)
    if plain.null_count().equals(texts.null_count()) and not _may_group(texts, separator):
        return plain
    texts = texts.with_columns(_booleans_as_digits(texts[name]) for name in boolean)
    cells = _both_ways(pl.concat(column.alias("text") for column in texts).drop_nulls().unique())
    cells = cells.with_columns(value=_decide(cells, separator))
    flat = pl.concat(column.alias("text") for column in texts)
    values = flat.replace_strict(
        cells["text"], cells["value"], default=None, return_dtype=pl.Float64
    )
    for at in (values.is_null() & flat.is_not_null()).arg_true()[:1]:
        column, row = divmod(at, len(texts))
        fault = _fault(cells.filter(text=flat[at]))
        raise error(row, f"the {texts.columns[column]} {quoted(flat[at])} {fault}")
    return pl.DataFrame(
        {name: values.slice(i * len(texts), len(texts)) for i, name in enumerate(texts.columns)}
    )


def ungrouped(counts: pl.Series, separator: str) -> pl.Series:
    """20,000 as 20000.0, which then shows the decimal mark for the table's other cells too."""
    group, mark = ".," if separator == ";" else ",."
    grouped = counts.str.contains(rf"^[1-9]\d{{0,2}}([{group}]\d{{3}})+$")
    plain = counts.str.replace_all(group, "", literal=True) + f"{mark}0"
    return plain.zip_with(grouped.fill_null(False), counts)


def rough_numbers(texts: list[str]) -> list[float | None]:
    """Each by itself, with either decimal mark: enough to tell what kind of table they are in."""
    cells = _both_ways(pl.Series(texts, dtype=pl.String))
    return cells.select(pl.min_horizontal("point", "comma")).to_series().to_list()


def typed_decimals(texts: pl.Series) -> Integers:
    """4 for 0.5000 and for 50.00%. 0 for a fraction, and for a number with an exponent."""
    texts = texts.str.replace_many(_TYPOGRAPHY)
    decimals = texts.str.extract(r"[.,](\d+) ?%?$").str.len_chars().fill_null(0)
    return (decimals + 2 * texts.str.count_matches("%").fill_null(0)).to_numpy().astype(int)


def _may_group(texts: pl.DataFrame, separator: str) -> bool:
    """Whether a point might separate thousands, as it does not where commas separate cells."""
    like = pl.any_horizontal(pl.all().str.contains(LIKE_THOUSANDS).any())
    return separator != "," and bool(texts.select(like).item())


def _booleans_as_digits(texts: pl.Series) -> pl.Series:
    words = [text for text in texts.unique().drop_nulls() if text.lower() in BOOLEANS]
    return texts.replace(words, [BOOLEANS[word.lower()] for word in words]) if words else texts


def _both_ways(distinct: pl.Series) -> pl.DataFrame:
    """Each text, and its value if the decimal mark is a point and if it is a comma."""
    text = distinct.str.replace_many(_TYPOGRAPHY)
    swapped = text.str.replace_many({",": ".", ".": ","})
    return pl.DataFrame({"text": distinct, "point": _read(text), "comma": _read(swapped)})


def _decide(cells: pl.DataFrame, separator: str) -> pl.Expr:
    """The value of each text, or null where it is ambiguous."""
    text, point, comma = pl.col("text"), pl.col("point"), pl.col("comma")
    typed = cells.filter(~text.str.ends_with("e0"))  # see `exact_text`
    shows_point = len(typed.filter(point.is_not_null() & comma.is_null())) > 0
    shows_comma = len(typed.filter(comma.is_not_null() & point.is_null())) > 0
    wholes = cells.filter(text.str.contains(r"^[^.,%/]*$|\.0e0$"), point.is_not_null())
    money, hundreds = text.str.contains(CURRENCY), len(wholes.filter(point.abs() >= 100)) > 0
    if shows_point != shows_comma:
        choice, doubtful = point if shows_point else comma, money & hundreds
    else:
        # With nothing to go by, believe only the mark that is usual in this kind of file, and not
        # even that if the other numbers suggest thousands. 1.2 is not typed as 1.200 beside 3.
        mark, usual = (",", comma) if separator == ";" else (".", point)
        choice = pl.when(text.str.contains("[$£¥￥].*,") & (not shows_point)).then(point)
        choice = choice.when(text.str.contains(mark, literal=True) & (not shows_point)).then(usual)
        padded = text.str.contains(r"0\D*$") & (len(wholes) > 0)
        doubtful = money | ((padded | hundreds) & (separator != ",") & ~text.str.ends_with("%"))
    as_decimal = choice.abs() < pl.max_horizontal(point.abs(), comma.abs())
    choice = pl.when(~(as_decimal & doubtful)).then(choice)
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
        .str.replace(rf"^([-+(]?){CURRENCY} ?| ?{CURRENCY}([-)]?)$", "${1}${2}")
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
