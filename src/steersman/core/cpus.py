"""How many CPUs this process may keep busy.

The standard library ignores a container's quota. Joblib and Dask read only the topmost control
group, and take longer to import than a small model takes to solve.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


def usable_cpus() -> int:
    """The cores that it may run on, but no more than its tightest quota, rounded up."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *map(math.ceil, _quotas())])


def _quotas() -> Iterator[float]:
    """In CPUs, of each control group that holds the process and has a quota."""
    with suppress(OSError):  # only Linux has control groups
        for line in MEMBERSHIPS.read_text(errors="surrogateescape").splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:  # version 2
                yield from _limits(_lineage(CGROUPS, group), ["cpu.max"])
            elif "cpu" in controllers.split(","):
                for mount in {"cpu", controllers}:
                    folders = _lineage(CGROUPS / mount, group)
                    yield from _limits(folders, ["cpu.cfs_quota_us", "cpu.cfs_period_us"])


def _lineage(mount: Path, group: str) -> list[Path]:
    """The folders of a group and of its ancestors. A container may see only the last few."""
    names = [name for name in group.split("/") if name not in ("", "..")]
    while names and not mount.joinpath(*names).is_dir():
        del names[0]
    return [mount.joinpath(*names[:depth]) for depth in range(len(names) + 1)]


def _limits(folders: list[Path], files: list[str]) -> Iterator[float]:
    for folder in folders:
        with suppress(OSError, ValueError):  # no quota is "max" in version 2, and −1 in version 1
            quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
            if quota > 0 and period > 0:
                yield quota / period
