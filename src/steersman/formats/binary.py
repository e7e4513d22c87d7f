"""Our own model file: the arrays as they are in memory, in NumPy's uncompressed .npz.

A member `about` holds JSON with the version, the names and the other facts. Nothing is pickled,
and all is checked on the way in, since kernels check no bounds.
"""

import json
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from steersman.core.arrays import Indices, frozen, owners
from steersman.core.errors import InputError, quoted
from steersman.core.intervals import UNBOUNDED
from steersman.core.threads import even_shares, in_parallel
from steersman.models.base import Model
from steersman.models.dynamics import Dynamics, Rounding
from steersman.models.model import MDP, MRP
from steersman.models.names import Names
from steersman.models.rows import ROW_ERROR, Rows, are_stored

VERSION = 2  # version 1 lacks `cut_counts` and `reward_range`
_INDICES = "state_ptr", "row_of", "begin", "end", "successors", "pair_actions"
_DAMAGED = (ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile)


def write_binary(model: Model, stream: IO[bytes]) -> None:
    dynamics, named = model.dynamics, [model.with_reward(name) for name in model.reward_names]
    about = {
        "format": "steersman model",
        "version": VERSION,
        "states": _listed(model.states),
        "actions": _listed(model.actions),
        "labels": list(model.labels),
        "rewards": model.reward_names,
        "rounding": model.rounding[:4],
        "rescaled": model.rescaled,
        "costs": model.costs,
        "start_count": model.start_count,
        "notes": model.notes,
    }
    arrays = dynamics.rows._asdict() | {"state_ptr": dynamics.state_ptr, "row_of": dynamics.row_of}
    arrays |= {f"reward{i}": each.dynamics.rewards for i, each in enumerate(named or [model])}
    arrays |= {f"label{i}": mask for i, mask in enumerate(model.labels.values())}
    optional = {
        "counts": model.counts,
        "cut_counts": model.cut_counts,
        "reward_range": None if model.reward_range == UNBOUNDED else np.array(model.reward_range),
        "pair_actions": model._pair_actions,
    }
    arrays |= {name: array for name, array in optional.items() if array is not None}
    text = np.frombuffer(json.dumps(about).encode(), np.uint8)
    np.savez(stream, allow_pickle=False, about=text, start=model.start, **arrays)


def read_binary(path: Path) -> MDP | MRP:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
            members = archive.zip.infolist() if archive.zip else []
            if "about" not in archive or any(part.compress_type for part in members):
                raise InputError(f"{path}: is not a model that Steersman wrote")
            about = json.loads(archive["about"].tobytes())
            if about["version"] not in range(1, VERSION + 1):
                found = quoted(about["version"])
                raise InputError(
                    f"{path}: has format version {found}; this Steersman reads up to {VERSION}"
                )
            return _model(about, {name: frozen(archive[name]) for name in archive})
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
    except (*_DAMAGED, MemoryError) as error:
        raise InputError(f"{path}: is damaged: {str(error)[:200]}") from None


def _model(about: dict[str, Any], arrays: dict[str, Any]) -> MDP | MRP:
    for name, array in arrays.items():
        kind = np.uint32 if name in _INDICES else np.bool_ if name[:5] == "label" else np.float64
        _require(name == "about" or (array.dtype == kind and array.ndim == 1), name)
    states, actions = _names("state", about["states"]), _names("action", about["actions"])
    rows = Rows._make(arrays[name] for name in Rows._fields)
    paid = [arrays[f"reward{i}"] for i in range(len(about["rewards"]) or 1)]
    dynamics = Dynamics(arrays["state_ptr"], paid[0], arrays["row_of"], rows)
    _check_dynamics(dynamics, len(states))
    _check_actions(dynamics.state_ptr, named := arrays.get("pair_actions"), len(actions))
    start, pairs = arrays["start"], len(dynamics.row_of)
    counts = {name: arrays[name] for name in ("counts", "cut_counts") if name in arrays}
    low, high = map(float, arrays.get("reward_range", UNBOUNDED))
    labels = {str(name): arrays[f"label{i}"] for i, name in enumerate(about["labels"])}
    _require(all(len(x) == pairs and np.isfinite(x).all() for x in paid), "rewards")
    _require(all(len(x) == len(states) for x in (start, *labels.values())), "labels")
    _require(start.min() >= 0 and abs(start.sum() - 1) < 1e-9, "start")
    _require(all(len(x) == pairs and (x >= 0).all() for x in counts.values()), "counts")
    _require(low <= high, "limits of the rewards")
    row, relative, absolute, _ = map(float, about["rounding"])
    rounding = Rounding(row, relative, absolute, int((rows.end - rows.begin).max()))
    _require(rounding.row >= ROW_ERROR and all(0 <= x < np.inf for x in rounding[:4]), "rounding")
    return (MDP if actions else MRP).from_checked(
        states=states,
        actions=actions,
        dynamics=dynamics,
        rounding=rounding,
        rescaled=int(about["rescaled"]),
        costs=bool(about["costs"]),
        notes=tuple(map(str, about.get("notes", ()))),
        **counts,
        reward_range=(low, high),
        start_count=max(int(about["start_count"]), 0),
        start=start,
        _labels=labels,
        _rewards=dict(zip(map(str, about["rewards"]), paid, strict=False)),
        _pair_actions=named,
    )


def _check_dynamics(dynamics: Dynamics, n: int) -> None:
    ptr, _, row_of, rows = dynamics
    size, count = len(rows.successors), len(rows.begin)
    _require(len(ptr) == n + 1 and ptr[0] == 0 and (ptr[1:] >= ptr[:-1]).all(), "state_ptr")
    _require(len(row_of) == ptr[-1] > 0 and row_of.max() < count, "row_of")
    _require(len(rows.end) == count and len(rows.probabilities) == size, "rows")
    _require(len(rows.rewards) in (0, size), "rows")
    _require(all(in_parallel(are_stored, even_shares(count, size), rows, n)), "rows")


def _check_actions(ptr: Indices, named: Indices | None, n_actions: int) -> None:
    if named is None or not n_actions:
        _require(np.diff(ptr).max() <= max(n_actions, 1), "actions")
    else:
        _require(len(named) == ptr[-1] and named.max() < n_actions, "pair_actions")
        _require(((named[1:] > named[:-1]) | (np.diff(owners(ptr)) > 0)).all(), "pair_actions")


def _require(condition: object, part: str) -> None:
    if not condition:
        raise ValueError(f"its {part} do not fit the rest")


def _listed(names: Names) -> int | list[Any]:
    """JSON has no tuples, but no name is a list."""

    def check(name: object) -> None:
        for part in name if isinstance(name, tuple) else ():
            check(part)
        if not isinstance(name, str | int | float | tuple | None):
            raise InputError(
                f"only names made of text, numbers and tuples can be saved, not {quoted(name)}"
            )

    for name in () if names.numbered else names:
        check(name)
    return len(names) if names.numbered else list(names)


def _names(kind: str, stored: int | list[Any]) -> Names:
    def restored(name: Any) -> Any:
        return tuple(map(restored, name)) if isinstance(name, list) else name

    if isinstance(stored, int):
        _require(0 <= stored < 2**32, f"{kind}s")
        return Names(kind, range(stored))
    return Names.given(kind, map(restored, stored))
