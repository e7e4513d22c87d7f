"""The order in time of cells that hold dates, times, or numbered periods."""

from collections.abc import Iterator

import polars as pl

from steersman.core.arrays import Floats
from steersman.core.tables.names import coded

# After `_plain`, which turns every mark between the parts of a date into a space.
_DATES = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m", "%m %Y"),
    *("%d %B %Y", "%B %d %Y", "%d %B %y", "%Y %B %d", "%B %Y", "%Y %B", "%B %y", ""),
)
_RARE_DATES = "%y %m %d", "%Y %m", "%d %m", "%d%m%Y", "%m%d%Y"
_MONTH_AND_YEAR = r"^(0?[1-9]|1[0-2])\.(19|20)\d\d$"  # 11.2023, which is no decimal
_TIMES = "", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f%#z", "%H:%M%#z"
_TIME = r"(?i)T?(\d{1,2}:\d\d.*)$"
_NUMBERED = r"^(\D*)(\d{1,15})(\D*)$"  # week 12
_OF_A_YEAR = r"(?i)^(?:FY)?(\d{4}) ?[QWHMP](\d\d?)$|^[QWHMP](\d\d?) ?(\d{4})$"  # 2024-Q1


def readings(cells: pl.Series) -> list[Floats]:
    """For each way in which all of a column can be read, numbers that rise with time.

    01/02/2024 has two readings, unless another cell rules one out. Other text has none. Dates
    and times of day are in microseconds.
    """
    numbers = cells.cast(pl.Float64, strict=False)
    monthly = cells.dtype == pl.String and cells.str.contains(_MONTH_AND_YEAR).all()
    if not (numbers.has_nulls() or monthly):
        return [numbers.to_numpy()]
    distinct, (codes,) = coded([cells])
    found = (times for times in _readings(distinct) if not times.has_nulls())
    return [times.cast(int).to_numpy().astype(float)[codes] for times in found]


def rare_readings(cells: pl.Series) -> Iterator[Floats]:
    """As dates in forms that `readings` takes for others, such as 23-12-31, 2023.10 or 31.12."""
    texts = cells.cast(pl.String)
    for form in (form for form in _RARE_DATES if _rare_moments(texts[:1], form).count()):
        if not (times := _rare_moments(texts, form)).has_nulls():
            yield times.cast(int).to_numpy().astype(float)


def _rare_moments(texts: pl.Series, form: str) -> pl.Series:
    date, time = _plain(texts)
    if " " not in form:  # a spreadsheet drops the first 0 of 01122023
        date = date.str.replace(r"^(\d{7})$", "0$1").str.extract(r"^(\d{8})$")
    if "%y" not in form.lower():
        date, form = date + " 2000", f"{form} %Y"
    return _moments(date, time, form, [each for each in _TIMES if _fits_any(time[:1], each)])


def _readings(texts: pl.Series) -> Iterator[pl.Series]:
    date, time = _plain(texts)
    # Most formats fail on the first cell, which spares the others.
    times = [form for form in _TIMES if _fits_any(time, form)]
    for form in _DATES:
        if _moments(date[:1], time[:1], form, times).count():
            yield _moments(date, time, form, times)
    year, part, part_first, year_last = date.str.extract_groups(_OF_A_YEAR).struct.unnest()
    yield 100 * year.fill_null(year_last).cast(int) + part.fill_null(part_first).cast(int)
    before, number, after = texts.str.extract_groups(_NUMBERED).struct.unnest()
    if before.str.to_lowercase().n_unique() == after.n_unique() == 1:
        yield number.cast(int)


def _plain(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The date and the time of day of each, either of which may be empty."""
    date = texts.str.replace(_TIME, "").str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
    date = date.str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "")
    date = date.str.replace_all(r"[-/.,\s年月日]+", " ").str.strip_chars()
    time = texts.str.extract(_TIME).fill_null("").str.replace(r"(?i) ?(UTC|GMT)$", "Z")
    return date, time.str.replace(r"(?i) ?([AP]M)$", " $1").str.replace(r" ([+-]\d)", "$1")


def _fits_any(times: pl.Series, form: str) -> bool:
    shapes = times.filter(times.str.replace_all(r"\d", "0").is_first_distinct())
    return _parsed("2000 1 1 " + shapes, f"%Y %m %d {form}").count() > 0


def _moments(date: pl.Series, time: pl.Series, form: str, times: list[str]) -> pl.Series:
    if "%d" not in form:  # a month stands for its first day, and a time alone for any day
        date, form = (date + " 1", f"{form} %d") if form else (date + "|2000 1 1", "|%Y %m %d")
    parsed = [_parsed(date + " " + time, f"{form} {each}") for each in times]
    moment = pl.coalesce(*parsed, pl.repeat(None, len(date), dtype=pl.Datetime("us")))
    # %Y would take the 24 of 1/2/24 for a year in antiquity.
    return pl.select(pl.when(moment.dt.year() > 1000).then(moment)).to_series()


def _parsed(texts: pl.Series, form: str) -> pl.Series:
    moments = texts.str.strip_chars().str.to_datetime(form.strip(), time_unit="us", strict=False)
    return moments.dt.replace_time_zone(None)
