"""Two of Dask's defaults that a job changes while it runs, and then restores.

The nanny has glibc return each freed array to the system, so that every iteration would fault its
memory in again. And Dask holds messages for up to 10 ms to send many at once, where an iteration
waits for one at a time.
"""

import ctypes
import os
import platform
from collections import defaultdict
from typing import Any
from weakref import WeakKeyDictionary

# The heap must take a partition's largest array, or that could not reuse what smaller ones freed.
TRIM_BYTES, MMAP_BYTES = 2**26, 2**25
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of glibc's malloc.h
_GLIBC_MMAP_BYTES = 2**17

_jobs: dict[str, set[str]] = defaultdict(set)  # by the server's id, since a process may run several
_intervals: WeakKeyDictionary[Any, float] = WeakKeyDictionary()


def _set_allocator(is_busy: bool) -> None:
    """Without the nanny's variable, glibc adapts by itself, and could not be told to again."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    mmap = os.environ.get("MALLOC_MMAP_THRESHOLD_", str(_GLIBC_MMAP_BYTES))
    if platform.libc_ver()[0] != "glibc" or not (trim.isdigit() and mmap.isdigit()):
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, max(int(trim), TRIM_BYTES * is_busy))
    libc.mallopt(_M_MMAP_THRESHOLD, max(int(mmap), MMAP_BYTES * is_busy))
    if not is_busy:
        libc.malloc_trim(0)


def _note(server: Any, job: str, is_running: bool) -> bool:
    """Whether any job now runs there."""
    (_jobs[server.id].add if is_running else _jobs[server.id].discard)(job)
    return bool(_jobs[server.id])


def set_stream(stream: Any, is_busy: bool) -> None:
    """Have one of Dask's `BatchedSend` send at once, or as it did before."""
    usual = _intervals.setdefault(stream, stream.interval)
    stream.interval = 0 if is_busy else usual


def set_worker(job: str, is_running: bool, dask_worker: Any) -> None:
    is_busy = _note(dask_worker, job, is_running)
    set_stream(dask_worker.batched_stream, is_busy)
    _set_allocator(is_busy)


def set_scheduler(job: str, is_running: bool, dask_scheduler: Any) -> None:
    is_busy = _note(dask_scheduler, job, is_running)
    for stream in (*dask_scheduler.stream_comms.values(), *dask_scheduler.client_comms.values()):
        set_stream(stream, is_busy)
