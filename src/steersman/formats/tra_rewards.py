"""Finding and reading the reward files of a .tra model."""

import re
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

import polars as pl

from steersman.core.arrays import Floats, Integers
from steersman.core.errors import listed, quoted
from steersman.formats.tra_lines import File, beside


class RewardFile(NamedTuple):
    """Rewards by state, or by transition. Two files of one name add up."""

    name: str
    file: File
    indices: list[Integers]  # the state; then for a transition any choice, and the successor
    paid: Floats


def read_reward_files(path: Path, n: int, is_chain: bool) -> tuple[list[RewardFile], list[str]]:
    """Those of the model at `path`, which has n states; and a note of any that were passed over."""
    prism, stray = _prism_files(path)
    stray += [other.name for other in beside(path, r"\.(rew[si]?)").values()]  # MRMC's names
    found = [*_read_prism(prism, n, is_chain), *_read_storm(path, n, is_chain)]
    return found, [f"{path}: did not read {listed(stray)}, as PRISM would not"] if stray else []


def _prism_files(path: Path) -> tuple[dict[tuple[str, str], Path], list[str]]:
    """PRISM takes model.srew or, failing that, model1.srew and so on up to a gap; .trew likewise.

    Returns those by number and kind, and the names of the others that no other model explains.
    """
    found = {(k, of.lower()): at for (k, of), at in beside(path, r"([0-9]*)\.([st])rew").items()}
    numbers = {number for number, _ in found}
    run = {"", *takewhile(numbers.__contains__, map(str, count(1)))}
    for (neighbour,) in beside(path, r"([0-9]+)\.tra"):
        # model5.tra owns model51.srew and so on or, if there is none, model5.srew.
        pattern = f"{neighbour}[1-9][0-9]*" if f"{neighbour}1" in numbers else neighbour
        found = {key: at for key, at in found.items() if not re.fullmatch(pattern, key[0])}
    own = {
        (number, of): at
        for (number, of), at in found.items()
        if number in run and not (number and ("", of) in found)
    }
    return own, [at.name for key, at in found.items() if key not in own]


def _read_prism(paths: dict[tuple[str, str], Path], n: int, is_chain: bool) -> list[RewardFile]:
    files = {key: File(path) for key, path in paths.items()}
    titles = {
        key: title[1]
        for key, file in files.items()
        if (title := re.search(r'Reward structure:? "([^"]*)"', file.comments))
    }
    found: dict[tuple[str, str], RewardFile] = {}
    for (number, of), file in files.items():
        name = titles.get((number, of)) or titles.get((number, "t" if of == "s" else "s"), number)
        header = file.take_header()
        if (name, of) in found:
            other = found[name, of].file.path.name
            raise file.header_error(f"the reward {quoted(name)} is also in {other}")
        if header[0] != str(n):
            raise file.header_error(f"is not for {n:,} states")
        found[name, of] = _read(name, file, n, 1 if of == "s" else 3 - is_chain, actions=False)
        file.expect(header[-1], len(file.lines), "rewards")
    return list(found.values())


def _read_storm(path: Path, n: int, is_chain: bool) -> list[RewardFile]:
    """model.name.state.rew and .trans.rew are alternatives as often as not, so stay apart."""
    neighbours = beside(path, r"\.([^.]+)\.tra")
    paths = beside(path, r"(?:\.([^.]+))?\.(state|trans)\.rew")
    names, found = [name for name, _ in paths], []
    for (name, of), other in paths.items():
        if (name,) not in neighbours:
            title = f"{name}.{of}" if names.count(name) > 1 else name
            indices = 1 if of.lower() == "state" else 3 - is_chain
            found.append(_read(title, File(other), n, indices, actions=indices > 1))
    return found


def _read(name: str, file: File, n: int, indices: int, actions: bool) -> RewardFile:
    columns, paid, _ = file.table(indices, "reward", actions)
    states = pl.Series(file.below(columns[0], n))
    for row in (~states.is_first_distinct()).arg_true()[:1] if indices == 1 else ():
        raise file.error(row, "this state already has a reward")
    return RewardFile(name, file, columns, paid)
