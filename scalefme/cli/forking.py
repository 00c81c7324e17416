"""A fork server for --workers. It imports their libraries while this process imports its own."""

import os
import sys
from contextlib import suppress

from scalefme.cli.stopping import start_undisturbed

# Dask would return each freed array to the system, and every iteration would fault it in again.
# The heap must take a partition's largest array, or that could not reuse what smaller ones freed.
MALLOC_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": 2**25, "MALLOC_MMAP_THRESHOLD_": 2**24}
# With only one thread for tasks, all threads can share a heap, and reuse what the others freed.
LOCAL_MALLOC_SETTINGS = MALLOC_SETTINGS | {"MALLOC_ARENA_MAX": 1}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), 1)

_method = "spawn"


def start_method() -> str:
    return _method


def start_fork_server() -> None:
    """Only on Linux: elsewhere, system libraries do not survive a fork."""
    global _method
    if sys.platform != "linux":
        return
    from multiprocessing import forkserver

    # These are read as a process starts. The server would also import from the current folder.
    before = dict(os.environ)
    path = {"PYTHONSAFEPATH": 1, "PYTHONPATH": ":".join(sys.path)}
    settings = {**LOCAL_MALLOC_SETTINGS, **before, **ONE_THREAD, **path}
    os.environ.update({name: str(value) for name, value in settings.items()})
    forkserver.set_forkserver_preload(["scalefme.cli.preload"])
    try:
        with suppress(OSError):  # as when $TMPDIR is too long for a socket's name
            start_undisturbed(forkserver.ensure_running)
            _method = "forkserver"
    finally:
        os.environ.clear()
        os.environ.update(before)
