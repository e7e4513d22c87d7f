"""The header of a DRN file, and the marks that we add to the format."""

import re
from typing import NamedTuple

from steersman.core.errors import InputError, quoted
from steersman.formats import explicit

HEADER_BYTES = 1 << 20
NO_NAME = "__NOLABEL__"  # Storm's name for an action that has none

# To Storm these are two comments and an ordinary action.
MINIMIZE = "// objective: minimize"
EMPTY_LABELS = "// empty labels:"
TERMINAL = "__TERMINAL__"


class Header(NamedTuple):
    is_chain: bool
    reward_names: list[str]  # there may be more or fewer than the body has rewards
    placeholders: dict[str, str]  # such as {"$0": "0.5"}
    counts: dict[str, tuple[int, int]]  # what it claims, and on which line
    costs: bool
    empty_labels: list[str]
    end: int  # in bytes
    lines: int


class _Section(NamedTuple):
    """What follows a keyword such as @type."""

    texts: list[str]  # the lines that are not blank, with their spaces
    line: int  # of the first of them

    @property
    def text(self) -> str:
        return self.texts[0].strip() if self.texts else ""


_ABSENT = _Section([], 1)


def read_header(data: bytes, source: str) -> Header:
    end = re.search(rb"^[ \t]*@model[ \t\r]*$\n?", data[:HEADER_BYTES], re.MULTILINE)
    text = data[: end.start() if end else HEADER_BYTES].decode("utf-8-sig", "replace")
    lines = re.split(r"\r*\n", text)
    sections, bare = _sections(lines), [line.strip() for line in lines]
    is_chain = _is_chain(sections, source)
    if not end:
        raise InputError(f"{source}, line {len(lines)}: the file ends before @model")
    definitions = (line.partition(":") for line in sections.get("@placeholders", _ABSENT).texts)
    empty = (line.removeprefix(EMPTY_LABELS) for line in bare if line.startswith(EMPTY_LABELS))
    return Header(
        is_chain,
        _reward_names(sections),
        {name.strip(): value.strip() for name, _, value in definitions},
        _counts(sections, len(data), source),
        MINIMIZE in bare,
        explicit.label_names(" ".join(empty)),
        end.end(),
        len(lines),
    )


def _sections(lines: list[str]) -> dict[str, _Section]:
    sections, key = dict[str, _Section](), ""
    for number, text in enumerate(lines, 1):
        if text.lstrip().startswith("@"):
            key, _, text = map(str.strip, text.partition(":"))
            sections[key] = _Section([], number)
        if key and text.strip() and not text.lstrip().startswith("//"):
            if not sections[key].texts:
                sections[key] = _Section([], number)
            sections[key].texts.append(text)
    return sections


def _is_chain(sections: dict[str, _Section], source: str) -> bool:
    """Refuses all but a DTMC and an MDP."""
    if "@type" not in sections:
        raise InputError(f"{source}, line 1: is not a DRN file, as it has no @type")
    kind, values = sections["@type"].text, sections.get("@value_type", _ABSENT).text
    if kind.upper() not in ("DTMC", "MDP"):
        kind = kind if kind.lower() in explicit.OTHER_TYPES else f"of the type {quoted(kind)}"
    elif "interval" in values:
        kind = f"an interval {kind} (I{kind})"
    elif "param" in values or sections.get("@parameters", _ABSENT).text:
        kind = f"a parametric {kind}"
    else:
        return kind.upper() == "DTMC"
    raise InputError(f"{source}, line {sections['@type'].line}: {explicit.refusal(kind)}")


def _reward_names(sections: dict[str, _Section]) -> list[str]:
    """Storm cuts the line at every space, so a reward with no name shows as one space more."""
    if "@reward_models" not in sections:
        return []
    return re.split(r"[ \t]", next(iter(sections["@reward_models"].texts), ""))


def _counts(sections: dict[str, _Section], size: int, source: str) -> dict[str, tuple[int, int]]:
    counts = {}
    for name in sorted({"@nr_states", "@nr_choices"} & sections.keys()):
        claim, line = sections[name].text, sections[name].line
        if not re.fullmatch("[0-9]{1,18}", claim) or int(claim) > size:
            raise InputError(
                f"{source}, line {line}: {name} is {quoted(claim)}, which this file cannot hold"
            )
        counts[name] = int(claim), line
    return counts
