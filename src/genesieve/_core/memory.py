"""Refuse a job that would not fit, before it starts."""

import sys
from pathlib import Path

import psutil

from genesieve._messages import TooLargeError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ALWAYS_FITS = 2**26  # not worth asking the system


def available() -> int:
    """Bytes that this process can still allocate, within container and `ulimit` caps."""
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        address_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_limit != psutil.RLIM_INFINITY:
            room.append(address_limit - used.vms)
        for file in map(Path, _CONTAINER_LIMITS):
            if file.exists() and (limit := file.read_text().strip()).isdigit():
                room.append(int(limit) - used.rss)
    return max(min(room), 0)


def require(n_bytes: float, job: str, *remedies: str) -> None:
    """Raise `MemoryError`, with the size and the `remedies`, unless `job` fits."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := available()):
        raise TooLargeError(
            f"{job} needs about {n_bytes / 2**30:,.1f} GiB of memory, "
            f"but {free / 2**30:,.1f} GiB are free.",
            *remedies,
        )
