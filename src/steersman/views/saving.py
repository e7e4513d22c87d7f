"""A model as a file: our own, Storm's DRN, or a table."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from steersman.core.files import checked_suffix, packing, replacing, unpacked_name
from steersman.formats.binary import write_binary
from steersman.formats.drn_writer import drn_losses, write_drn
from steersman.models.base import Model
from steersman.views import export


def save(model: Model, target: str | os.PathLike[str]) -> None:
    path = Path(target)
    suffix = suffix_of(path)
    with replacing(path) as stream, packing(stream, path) as packed:
        if suffix == ".npz":
            write_binary(model, packed)
        elif suffix == ".drn":
            write_drn(model, packed)
        else:
            export.WRITERS[suffix](model.with_reward(None).to_frame(), packed)


def suffix_of(path: Path) -> str:
    """Text may be compressed."""
    inner = unpacked_name(path)
    packed = inner != path and inner.suffix.lower() in (".drn", ".csv", ".tsv")
    return checked_suffix(inner if packed else path, [".npz", ".drn", *export.WRITERS])


def losses(model: Model, path: Path) -> list[str]:
    """What a file of this kind cannot hold."""
    suffix, start = suffix_of(path), model.start[model.start > 0]
    if suffix == ".drn":
        lost = drn_losses(model)
    else:
        usual = np.array_equal(model.start > 0, ~model.is_terminal) and np.ptp(start) == 0
        lost = {"the labels": bool(model.labels), "the start": not usual}
    return [] if suffix == ".npz" else [what for what, is_lost in lost.items() if is_lost]
