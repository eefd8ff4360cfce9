"""Refuse a job that would not fit, before it starts."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from genesieve._messages import TooLargeError

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_ALWAYS_FITS = 2**26  # not worth asking the system


def available() -> int:
    """Bytes that this process can still allocate, within cgroup and `ulimit` caps."""
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        address_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_limit != psutil.RLIM_INFINITY:
            room.append(address_limit - used.vms)
        room += [limit - used.rss for limit in _cgroup_limits()]
    return max(min(room), 0)


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits of the process's own cgroup and of those above it.

    SLURM limits the job, some levels above the task. A container sees its own at the top.
    """
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):  # version 2, or version 1
            own = Path(group.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for level in (own, *own.parents):
                with suppress(OSError, ValueError):  # hidden from a container, or "max"
                    yield int((_CGROUPS / controllers / level / name).read_text())


def require(n_bytes: float, job: str, *remedies: str) -> None:
    """Raise `MemoryError`, with the size and the `remedies`, unless `job` fits."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := available()):
        raise TooLargeError(
            f"{job} needs about {n_bytes / 2**30:,.1f} GiB of memory, "
            f"but {free / 2**30:,.1f} GiB are free.",
            *remedies,
        )
