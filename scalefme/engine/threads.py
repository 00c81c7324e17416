"""One BLAS thread a task, so that tasks side by side never oversubscribe the cores."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_running = 0
_limit: Any = None


@functools.cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)

    return ThreadpoolController()


def single_threaded(function: Callable, *args: Any) -> Any:
    """Call `function`. The limit is process-wide, so the last task out restores it."""
    global _running, _limit
    with _lock:
        if _running == 0:
            _limit = _controller().limit(limits=1, user_api="blas")
        _running += 1
    try:
        return function(*args)
    finally:
        with _lock:
            _running -= 1
            if _running == 0:
                _limit.restore_original_limits()
