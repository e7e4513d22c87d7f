"""`load`: a model from any file that we can read."""

import os
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

from steersman.core.checks import one_or_many
from steersman.core.errors import InputError
from steersman.core.files import encoded, read_bytes, unpacked_name
from steersman.core.threads import before_using_polars
from steersman.models.model import MDP, MRP
lazy from steersman.formats import drn, tra
lazy from steersman.formats.binary import read_binary

_OTHER_FORMATS = {
    suffix: name
    for name, suffixes in {
        "JANI": ".jani",
        "the POMDP format": ".pomdp",
        "POMDPX": ".pomdpx",
        "PRISM's combined explicit format": ".pexp",
        "the Unified Markov Binary format (UMB)": ".umb",
        "the PRISM language": ".prism .nm .pm .sm",
        "RDDL": ".rddl",
        "PDDL": ".pddl .ppddl",
        "SPUDD": ".spudd",
        "Modest": ".modest",
        "JSON": ".json .jsonl",
        "MATLAB's format": ".mat",
        "NumPy's .npy format": ".npy",
        "Python's pickle format": ".pkl .pickle",
        "R's format": ".rds .rdata .rda",
        "TreeAge's format": ".trex",
    }.items()
    for suffix in suffixes.split()
}
_BESIDE_TRA = ".lab", ".sta", ".srew", ".trew", ".rew"


def load(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str | None] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    terminal: Iterable[Hashable] = (),
    start: Any = None,
) -> MDP | MRP:
    """Read a model from a file, compressed or not, or from Gymnasium, as in "gym:Taxi-v4".

    A file is ours (.npz), Storm's (.drn), PRISM's or Storm's with its labels and rewards beside it
    (.tra), or else a table: CSV, TSV, Excel or Parquet.

    Each row of a table is an outcome: state, action, next_state, probability, reward. Or the table
    is a transition matrix, with the next states across the top. With no actions the model is an
    MRP. A state with no rows of its own is terminal.

    Args:
        path: The file.
        columns: The file's own names for any columns that are not recognised, such as
            {"next_state": "Goes to"}. None for a name says that there is no such column.
        sheet: The sheet of a workbook, if more than one holds a model.
        encoding: Of a table in text that is not Unicode, such as "gbk" or "shift_jis".
        terminal: States to make terminal, whatever rows they have.
        start: A state, a mapping of states to probabilities, or a table of them.

    Returns:
        The model. Its `notes` say what the reader passed over or assumed.

    Raises:
        InputError: If the file is at fault. The message names the line and the cause.
    """
    named = isinstance(path, str | os.PathLike)
    file = Path(os.path.expanduser(path) if named else "")  # noqa: PTH111
    kind = "gym" if hasattr(path, "unwrapped") or str(path).startswith("gym:") else ""
    kind = kind or unpacked_name(file).suffix.lower()
    if kind not in ("gym", ".npz", ".drn", ".tra"):
        _refuse_other_formats(kind, file)
        options: dict[str, Any] = {"columns": columns, "sheet": sheet, "encoding": encoding}
        return MDP.from_table(path, **options, terminal=terminal, start=start)
    if columns or sheet:
        raise InputError(f"{path}: columns= and sheet= are for tables")
    model = _read(kind, path, file, terminal)
    return model if start is None else model.with_start(encoded(start, encoding))


def _refuse_other_formats(suffix: str, file: Path) -> None:
    if suffix in _BESIDE_TRA:
        raise InputError(f"{file}: is only a part of a model; load the .tra file beside it")
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"{file}: a model in {_OTHER_FORMATS[suffix]} cannot be read ({suffix}); export it as"
            " .drn, as .tra, or as a table"
        )


def _read(kind: str, given: Any, file: Path, terminal: Iterable[Hashable]) -> MDP | MRP:
    """Each reader is imported when it is needed, with the libraries that only it uses."""
    if kind in ("gym", ".npz") and one_or_many(terminal):
        raise InputError(f"{given}: terminal= cannot change this model; solve with until= instead")
    if kind == "gym":
        return MDP.from_gymnasium(given.removeprefix("gym:") if isinstance(given, str) else given)
    if kind == ".npz":
        return read_binary(file)
    before_using_polars()
    if kind == ".tra":
        return tra.read_tra(file, terminal)
    return drn.read_drn(read_bytes(file), str(file), terminal)
