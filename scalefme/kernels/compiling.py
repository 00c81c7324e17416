"""How loops that NumPy cannot express are compiled, and how a small job does without."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher

P = ParamSpec("P")
T = TypeVar("T")

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "cache": True,
    "fastmath": {"reassoc", "contract"},  # lets sums vectorise; infinity and NaN keep their meaning
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

_kernels: list[Dispatcher] = []
_by_twins = ContextVar("by_twins", default=False)


@contextmanager
def caching_where_possible() -> Iterator[None]:
    """For functions defined inside. numba raises if it finds no folder that it can write."""
    enable = Dispatcher.enable_caching

    def try_to_enable(dispatcher: Dispatcher) -> None:
        with suppress(RuntimeError):
            enable(dispatcher)

    Dispatcher.enable_caching = try_to_enable  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        Dispatcher.enable_caching = enable  # type: ignore[method-assign]


def kernel(function: Callable) -> Callable:
    """Compile on first use, keep the result on disk, and run without the GIL.

    Kernels take their output and scratch arrays as arguments. They cannot allocate, and so need no
    counting of references, which is slow to compile.
    """
    with caching_where_possible():
        _kernels.append(numba.njit(**_OPTIONS)(function))
    return _kernels[-1]


@functools.cache  # so that a process always gives the same last digits
def _is_cache_filled() -> bool:
    folder = _kernels[0].stats.cache_path
    return folder is not None and any(Path(folder).glob("csr.*.nbi"))


@contextmanager
def avoiding_compilation(is_small: bool) -> Iterator[None]:
    """Until a larger job has compiled the kernels, a small one is done sooner by their twins."""
    token = _by_twins.set(is_small and not _is_cache_filled())
    try:
        yield
    finally:
        _by_twins.reset(token)


def is_avoiding_compilation() -> bool:
    return _by_twins.get()


def twinned(function: Callable[P, T]) -> Callable[P, T]:
    """While compilation is avoided, call its module's `plain_` function of that name instead."""

    @functools.wraps(function)
    def either(*args: P.args, **kwargs: P.kwargs) -> T:
        if not is_avoiding_compilation():
            return function(*args, **kwargs)
        with np.errstate(all="ignore"):  # as in a kernel
            return function.__globals__[f"plain_{function.__name__}"](*args, **kwargs)

    return either


def readonly(array: np.ndarray) -> np.ndarray:
    """A read-only, C-ordered view. numba would compile writable input a second time."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
