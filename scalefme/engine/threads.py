"""One BLAS thread a task, so that tasks side by side never oversubscribe the cores."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_running = 0
_original: list[int] = []


@functools.cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _counts() -> list[int]:
    return [library.get_num_threads() for library in _libraries()]


def _apply(counts: list[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)


def _set_counts(counts: list[int]) -> None:
    # threadpoolctl lets the first thread that limits OpenBLAS own it for life, and ignores the
    # others. One task sets our limit and another lifts it, so a short-lived thread does both.
    if _counts() != counts:
        setter = threading.Thread(target=_apply, args=(counts,))
        setter.start()
        setter.join()
    if _counts() != counts:  # this thread is the owner already, or limits are by thread
        _apply(counts)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so the last one out restores it."""
    global _running, _original
    with _lock:
        if _running == 0:
            _original = _counts()
        _set_counts([1] * len(_original))
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if _running == 0:
                _set_counts(_original)


def single_threaded(function: Callable, *args: object) -> Any:
    """Call `function` under that limit."""
    with one_blas_thread():
        return function(*args)
