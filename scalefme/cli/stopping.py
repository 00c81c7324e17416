"""Ctrl-C and SIGTERM, which may land on any line of any library."""

import gc
import logging
import math
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

# Signals often come twice, and the second would cut the clean-up short.
_CLEAN_UP_SECONDS = 5


class _Interrupt(KeyboardInterrupt):
    """If a plain one passes through an `exec`, Python overrides the exit status."""


@contextmanager
def stoppable() -> Iterator[None]:
    """After a signal, the block ends in KeyboardInterrupt, and Dask's complaints go unlogged."""
    asked = False
    deaf_until = -math.inf
    report_unraisable = sys.unraisablehook

    def interrupt(*_: object) -> None:
        nonlocal asked, deaf_until
        if time.monotonic() > deaf_until:
            asked = True
            deaf_until = time.monotonic() + _CLEAN_UP_SECONDS
            logging.disable()
            raise _Interrupt

    def interrupt_again() -> None:
        nonlocal deaf_until
        deaf_until = -math.inf
        os.kill(os.getpid(), signal.SIGTERM)

    def on_unraisable(event: Any) -> None:
        if event.exc_type is _Interrupt:  # it landed in a destructor, which cannot raise
            threading.Timer(0.01, interrupt_again).start()
        elif not asked:
            report_unraisable(event)

    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is in a background job
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = on_unraisable
    try:
        yield
    except Exception:
        if asked:  # an interrupted import or lock fails with an error of its own
            raise _Interrupt from None
        raise
    finally:
        deaf_until = time.monotonic() + _CLEAN_UP_SECONDS  # for what is removed at exit
        if not asked:
            sys.unraisablehook = report_unraisable


def freeze_gc() -> None:
    """Never collect the objects made so far, unless a cluster's files could be among them."""
    if "distributed" not in sys.modules:
        gc.freeze()


def start_undisturbed(start: Callable[[], Any]) -> Any:
    """Call `start` to its end, even if interrupted. The processes it starts never see Ctrl-C."""
    from multiprocessing import resource_tracker

    def shielded() -> object:
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # which would otherwise unblock the signal later
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        return start()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(shielded).result()


@contextmanager
def closing_quietly() -> Iterator[None]:
    """For a process's last cluster. What Dask says while that closes would bury our last line."""
    try:
        yield
    finally:
        logging.disable()
        warnings.simplefilter("ignore")
