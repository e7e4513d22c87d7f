"""A model as a file: our own, Storm's DRN, or a table."""

import os
import warnings
from pathlib import Path

from steersman.core.errors import InputError, quoted
from steersman.core.files import checked_suffix, packing, replacing, unpacked_name
from steersman.core.intervals import UNBOUNDED
from steersman.formats.binary import write_binary
from steersman.formats.drn_writer import drn_losses, write_drn
from steersman.models.base import Model
from steersman.views import export
from steersman.views.frames import names_series
from steersman.views.model_frame import as_read


def save(model: Model, target: str | os.PathLike[str]) -> None:
    if lost := write(model, Path(target)):
        warnings.warn(lost, stacklevel=3)


def write(model: Model, path: Path) -> str:
    """Returns a sentence on what the file does not hold, or "" if it holds all."""
    suffix = suffix_of(path)
    with replacing(path) as stream, packing(stream, path) as packed:
        if suffix == ".npz":
            write_binary(model, packed)
        elif suffix == ".drn":
            write_drn(model, packed)
        else:
            _refuse_merging_names(model, path)
            export.WRITERS[suffix](model.with_reward(None).to_frame(), packed)
    lost = ", or ".join(losses(model, path))
    return lost and f"{path} does not hold {lost}; .npz does"


def _refuse_merging_names(model: Model, path: Path) -> None:
    for names in model.states, model.actions:
        read = as_read(names)
        for at in (read.is_duplicated() | (read == "")).arg_true()[:1]:
            raise InputError(
                f"{path}: in a table, the name {quoted(names[at])} would be blank or the same as"
                " another; save as .npz"
            )


def suffix_of(path: Path) -> str:
    """Text may be compressed."""
    inner = unpacked_name(path)
    packed = inner != path and inner.suffix.lower() in (".drn", ".csv", ".tsv")
    return checked_suffix(inner if packed else path, [".npz", ".drn", *export.WRITERS])


def losses(model: Model, path: Path) -> list[str]:
    """What a file of this kind cannot hold."""
    suffix = suffix_of(path)
    if suffix == ".drn":
        lost = drn_losses(model)
    else:
        every = model.states, model.actions
        exact = all(as_read(names).equals(names_series(names).cast(str)) for names in every)
        lost = {
            "the labels": bool(model.labels),
            "the range of the rewards": model.reward_range != UNBOUNDED,
            "spaces around names, or their exact characters": not exact,
        }
    return [] if suffix == ".npz" else [what for what, is_lost in lost.items() if is_lost]
