"""What the fork server does once, for every worker, by importing this."""

import atexit
import gc
import os
import sys
from importlib import import_module


def _load() -> None:
    gc.disable()
    for name in ("cli.local_workers", "fme.classifiers", "io.store.writing"):
        import_module(f"scalefme.{name}")
    import_module("numba.core.registry").cpu_target.target_context.refresh()
    gc.freeze()
    gc.enable()
    # It shares the command's output, whose reader would wait while it unloads those modules.
    atexit.register(os._exit, 0)


if "multiprocessing.forkserver" in sys.orig_argv[-1]:  # and not for a tool that imports everything
    _load()
