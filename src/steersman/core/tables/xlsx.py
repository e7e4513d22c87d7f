"""What fastexcel does not tell of an .xlsx file: errors, uncalculated formulas, merged cells."""

import io
import re
import zipfile
from functools import reduce
from typing import NamedTuple
from xml.etree import ElementTree

from steersman.core.files import MAX_BYTES, too_large
from steersman.core.tables.cells import UNCALCULATED

# Some programs put a namespace before each tag.
_FORMULA = re.compile(
    rb"<(?P<ns>(?:\w+:)?)c (?P<attributes>[^>]*)(?<!/)>\s*"
    rb"<(?P=ns)f\b[^>]*?(?:/>|>(?P<formula>[^<]*)</(?P=ns)f>)\s*"
    rb"(?:<(?P=ns)v ?/>|<(?P=ns)v>(?P<result>0?)</(?P=ns)v>)?\s*</(?P=ns)c>"
)
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')


class Merged(NamedTuple):
    """The first column of a merged range, counted from 0 as its rows are."""

    column: int
    top: int
    bottom: int


class Prepared(NamedTuple):
    data: bytes
    merged: dict[str, list[Merged]]  # by sheet


def prepared(data: bytes, source: str) -> Prepared:
    """A copy with errors and uncalculated formulas as text, where fastexcel reads empty or 0."""
    archive, copy = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
        raise too_large(source)
    parts = {name: archive.read(name) for name in archive.namelist()}
    # A program that cannot calculate, such as XlsxWriter, stores 0 and asks Excel to calculate.
    stale = re.search(rb'fullCalcOnLoad="(1|true)"', parts.get("xl/workbook.xml", b"")) is not None
    merged = {}
    for sheet, path in _sheet_paths(parts).items():
        xml = parts[path].replace(b' t="e"', b' t="str"')
        if re.search(rb"[<:]f[ >/]", xml):
            xml = _FORMULA.sub(lambda cell: _marked(cell, stale), xml)
        parts[path], merged[sheet] = xml, [_merged(*found) for found in _MERGED.findall(xml)]
    with zipfile.ZipFile(copy, "w") as rewritten:
        for name, part in parts.items():
            rewritten.writestr(name, part)
    return Prepared(copy.getvalue(), merged)


def _sheet_paths(parts: dict[str, bytes]) -> dict[str, str]:
    book, links = parts.get("xl/workbook.xml"), parts.get("xl/_rels/workbook.xml.rels")
    if not (book and links):  # another kind of workbook
        return {}
    targets = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(links)}
    paths = {
        sheet.get("name", ""): "xl/" + targets.get(value, "").removeprefix("/xl/")
        for sheet in ElementTree.fromstring(book).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }
    return {name: path for name, path in paths.items() if path in parts}


def _marked(cell: re.Match[bytes], stale: bool) -> bytes:
    calculated = cell["result"] == b"0" or b't="str"' in cell["attributes"]  # to 0 or to ""
    if calculated and not stale:
        return cell[0]
    place = re.search(rb'\br="(\w+)"', cell["attributes"])
    ns, (attribute, name) = cell["ns"], place.group(0, 1) if place else (b"", b"?")
    text = b"%b%b =%b" % (UNCALCULATED.encode(), name, cell["formula"] or b"")
    return b'<%bc %b t="str"><%bv>%b</%bv></%bc>' % (ns, attribute, ns, text, ns, ns)


def _merged(letters: bytes, top: bytes, bottom: bytes) -> Merged:
    column = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
    return Merged(column - 1, int(top) - 1, int(bottom) - 1)
