"""The cores and memory that this process may use, a container's limits included."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

CGROUP = Path("/sys/fs/cgroup")
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # glibc's


def _numbers(*names: str) -> list[int]:
    """What control-group files hold, or nothing if one is absent or sets no limit."""
    try:
        return [int(word) for name in names for word in (CGROUP / name).read_text().split()]
    except (OSError, ValueError):
        return []


def cores() -> int:
    count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(count, math.ceil(quota[0] / quota[1])) if quota and quota[0] > 0 else count


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  # it has a BLAS of its own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Matrix products then round alike in any process. Small ones are faster too, on a busy CPU."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def reuse_freed_memory() -> None:
    """Have glibc keep freed arrays for the next ones. New pages are slow to get."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_TRIM_THRESHOLD, 512 << 20)
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_ARENA_MAX, 1)


def free_bytes() -> int:
    import psutil

    # A container's own count of what it uses includes its disk cache, which would be given up.
    limits = _numbers("memory.max") or _numbers("memory/memory.limit_in_bytes")
    used = psutil.Process().memory_info().rss
    return int(min([psutil.virtual_memory().available, *(limit - used for limit in limits)]))


class OutOfMemory(MemoryError):
    """Not a `UserError`, because it says nothing about the input and must exclude nobody."""


def require_memory(needed: float, what: str) -> None:
    if needed > (free := free_bytes()):
        raise OutOfMemory(
            f"{what} needs about {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free."
        )
