"""Which names look like slips for which others, by their spelling alone."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl
lazy from rapidfuzz.distance import OSA, Postfix, Prefix
lazy from rapidfuzz.process import cdist, extract

from steersman.core.arrays import Mask, first
from steersman.core.errors import quoted
from steersman.core.tables import Table

MAX_MISSPELT = 20  # a table with more names that are one edit from another has them on purpose
MIN_LETTERS = 3  # shorter words, as in "grade A" and "grade B", differ by one letter on purpose

_MAX_LENGTH = 200  # of a name that someone typed
_MAX_CLOSE_PAIRS = 50_000
_BLOCK, _COMPARISONS = 16, 20_000_000
# A character of Chinese, Japanese or Korean is a word, not a letter.
_WORD = r"[^\W\d_\u2e80-\ud7ff\uf900-\ufaff]+"


class Slip(NamedTuple):
    """Two positions among the names."""

    typed: int
    meant: int
    misspelt: bool  # by one edit, rather than only in case or spacing


def slips(names: Sequence[object], suspects: Mask) -> list[Slip]:
    """Each suspect with each name that it could be a slip for."""
    if not suspects.any() or not isinstance(names[0], str):
        return []
    texts = pl.Series(names[:], dtype=pl.String, strict=False)
    frame = pl.DataFrame({"name": texts.str.normalize("NFKC"), "suspect": suspects})
    frame = frame.with_row_index("position")
    alike = [Slip(s, other, False) for s, other in _alike(frame)]
    return alike + [Slip(s, other, True) for s, other in _misspelt(frame)]


def refuse_other_spellings(table: Table, column: str, cure: str) -> None:
    """For a column of categories, in which Red beside red would make one more."""
    if table.cells(column).dtype.is_integer():
        return
    names, (codes,) = table.names(column)
    seen = np.bincount(codes)
    for s, other, misspelt in sorted(slips(names, seen > 0), key=lambda slip: seen[slip.typed]):
        if not (misspelt or is_short(str(names[s]))):
            typo = f"{quoted(names[s])} looks like a typo for {quoted(names[other])}"
            raise table.error(first(codes == s), f"the {column} {typo}; {cure}")


def is_short(name: str) -> bool:
    return all(len(word) < MIN_LETTERS for word in re.findall(_WORD, name))


def could_be_a_word(typed: str, meant: str) -> bool:
    """Whether two names differ as words often do: hold and sold, or close and closed."""
    rhyme = len(typed) == len(meant) and typed[0].lower() != meant[0].lower()
    return (rhyme and typed[1:] == meant[1:]) or typed in (meant + "d", meant + "s")


def _alike(frame: pl.DataFrame) -> Iterator[tuple[int, int]]:
    """Those that differ only in case, spacing, the kind of dash or a decimal ending."""
    key = pl.col("name").str.to_lowercase().str.replace_all(r"[\p{Pd}−]", "-")
    key = key.str.replace_all("[‘’′]", "'").str.replace_all(r"(\d)\s+(\d)", "$1|$2")
    key = key.str.replace_all(r"[\s\p{Cf}]", "").str.replace(r"(.)(\.0*|,0+)$", "$1")
    twins = frame.with_columns(key=key).filter(pl.col("key").is_duplicated())
    groups = twins.group_by("key", maintain_order=True).agg("position", "suspect")
    for key_text, positions, suspect in groups.filter(pl.col("suspect").list.any()).iter_rows():
        if len(positions) > 2 and is_short(key_text):
            continue  # AA, Aa and aa: here case is what tells names apart
        for s, is_suspect in zip(positions, suspect, strict=True):
            yield from ((s, other) for other in positions[:4] if is_suspect and other != s)


def _misspelt(frame: pl.DataFrame) -> list[tuple[int, int]]:
    """Those that are one edit apart, and not in their numbers.

    Names are compared as shapes, with each number as 0. A million names often have just a few.
    """
    frame = frame.filter(pl.col("name").str.len_bytes() <= _MAX_LENGTH)
    frame = frame.with_columns(shape=pl.col("name").str.replace_all(r"\d+", "0"))
    shapes = frame.group_by("shape").agg(pl.col("suspect").any()).with_columns(text=_spelling())
    shapes = shapes.sort("text", "shape")
    close = set(islice(_close_pairs(shapes), _MAX_CLOSE_PAIRS))
    texts = shapes["text"].to_list() if close else []
    words = {pair: _changed_word(*(texts[at] for at in pair)) for pair in sorted(close)}
    pairs = [(*pair, word) for pair, word in words.items() if word is not None]
    if not pairs or len(close) == _MAX_CLOSE_PAIRS:
        return []
    typed, meant, word = map(list, zip(*pairs, strict=True))
    links = pl.DataFrame(
        {"shape": shapes["shape"][typed], "to": shapes["shape"][meant], "word": word}
    )
    found = _with_the_same_numbers(frame, links)
    found = found.filter(pl.col("position").n_unique().over("shape") <= MAX_MISSPELT)
    if found["shape"].n_unique() > MAX_MISSPELT:
        return []
    sound = shapes.filter(~pl.col("suspect"))["text"].str.extract_all(_WORD)
    vocabulary = sound.explode(empty_as_null=False).unique().to_list()
    codes = {word for word in found["word"].unique() if _is_in_a_series(word, vocabulary)}
    return [(s, other) for s, other, word, _ in found.iter_rows() if word not in codes]


def _spelling() -> pl.Expr:
    """LowStock, low_stock and low-stock as "low stock". A sign or a decimal point stays."""
    text = pl.col("shape").str.replace_all(r"(\p{Ll})(\p{Lu})", "$1 $2").str.to_lowercase()
    return text.str.replace_all(r"[-.](\p{L})", " $1").str.replace_all(r"[\s_]", " ")


def _close_pairs(shapes: pl.DataFrame) -> Iterator[tuple[int, int]]:
    """Suspect shapes, each with those within one edit: an insertion, deletion, change or swap.

    An edit leaves a long prefix or a long suffix. So where there are too many pairs to compare
    all, it is enough to compare neighbours in the order of the texts and of their reverses.
    """
    if len(shapes) < 2:
        return
    reach = max(_BLOCK, _COMPARISONS // (2 * max(int(shapes["suspect"].sum()), 1)))
    for key in [pl.col("text"), pl.col("text").str.reverse()][: 1 + (reach < len(shapes))]:
        ordered = shapes.with_row_index().sort(key)
        texts, index = ordered["text"].to_list(), ordered["index"].to_list()
        suspects = np.flatnonzero(ordered["suspect"].to_numpy()).tolist()
        for block in (suspects[at : at + _BLOCK] for at in range(0, len(suspects), _BLOCK)):
            low, high = max(block[0] - reach, 0), block[-1] + reach + 1
            queries = [texts[at] for at in block]
            edits = cdist(queries, texts[low:high], scorer=OSA.distance, score_cutoff=1)
            for i, j in np.argwhere(edits <= 1).tolist():
                if block[i] != low + j:
                    yield index[block[i]], index[low + j]


def _changed_word(typed: str, meant: str) -> str | None:
    """The word of `meant` in which the two differ, or None if that is no slip."""
    begin = Prefix.similarity(typed, meant)
    tail = Postfix.similarity(typed[begin:], meant[begin:])
    end = len(meant) - tail
    changed = typed[begin : len(typed) - tail] + meant[begin:end]
    if not re.search(_WORD, changed) and not re.fullmatch(r"[ .,;:]*", changed):
        return None  # a digit, a sign, a prime or a character that is a word
    spans = [
        word for word in re.finditer(_WORD, meant) if word.start() <= end and begin <= word.end()
    ]
    word = max((span[0] for span in spans), key=len, default="")
    if re.search(_WORD, meant[begin:end]):  # the edit is within one word
        word = next(span[0] for span in spans if span.start() < end and begin < span.end())
    word = word if changed else max(re.findall(_WORD, meant), key=len, default="")
    return word if len(word) >= MIN_LETTERS and len(set(word)) > 1 else None  # not CCC or III


def _with_the_same_numbers(frame: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """The names of each pair of shapes: "stge 3" is a slip for "stage 3", and for no other."""
    frame = frame.filter(pl.col("shape").is_in(pl.concat([links["shape"], links["to"]]).implode()))
    frame = frame.with_columns(numbers=pl.col("name").str.extract_all(r"\d+").list.join(" "))
    typed = frame.filter("suspect").join(links, "shape")
    typed = typed.with_columns(
        numbers=pl.when(pl.col("to").str.contains("0")).then("numbers").otherwise(pl.lit(""))
    )
    meant = frame.select("numbers", to="shape", other="position")
    return (
        typed.join(meant, ["to", "numbers"])
        .select("position", "other", "word", "shape")
        .sort(pl.all())
    )


def _is_in_a_series(word: str, vocabulary: list[str]) -> bool:
    """Whether it is one of three words that are each an edit from the next, such as H, HH, HHT."""

    def near(word: str) -> set[str]:
        found = extract(word, vocabulary, scorer=OSA.distance, score_cutoff=1, limit=3)
        return {word, *(other for other, _, _ in found)}

    return len(set[str]().union(*map(near, near(word)))) >= 3
