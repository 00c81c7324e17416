"""The progress of a job, as messages of the logger "scalefme" and as bars on a terminal."""

import logging
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar

from tqdm import tqdm

logger = logging.getLogger("scalefme")

_SECONDS_BETWEEN_LINES = 15


class Meter:
    """The progress of one step, in tasks or in a solver's iterations."""

    def __init__(self, name: str, shown: bool) -> None:
        self._name = name
        self._logged = not (shown and sys.stderr.isatty())
        self._bar = None if self._logged else tqdm(desc=name, total=0, unit="task", leave=False)
        self._done = self._total = 0
        self._last_line = time.monotonic()
        self._listener = _listener.get()
        self.counts_tasks = shown or bool(self._listener)
        self.status = ""

    def expect(self, tasks: int) -> None:
        self._total += tasks
        if self._bar is not None:
            self._bar.total = self._total

    def advance(self) -> None:
        self._done += 1
        if self._bar is not None:
            self._bar.update()
        self._log(f"{self._done} of {self._total} tasks")

    def iterated(self, iteration: int, residual: float) -> None:
        self.counts_tasks = False
        self.status = f"iteration {iteration}"
        if residual != math.inf:  # the rules that look back several iterations have none at first
            self.status += f", residual {residual:.1e}"
        if self._bar is not None:
            self._bar.bar_format = "{desc} [{elapsed}]"
            self._bar.set_description_str(f"{self._name}: {self.status}")
        self._log(self.status)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _log(self, status: str) -> None:
        if self._listener:
            self._listener(f"{self._name}: {status}")
        if self._logged and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            logger.info(f"{self._name}: {status}")


_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)
_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)
_progress: ContextVar["Progress | None"] = ContextVar("progress", default=None)


class _AboveBars(logging.Handler):
    @property
    def stream(self) -> object:
        return sys.stderr

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


@contextmanager
def showing_messages(level: int) -> Iterator[None]:
    """Print the messages from `level` up on stderr, unless a handler does so already."""
    with ExitStack() as undo:
        if not logger.isEnabledFor(level):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        handlers = logger.handlers + logging.root.handlers
        if all(getattr(handler, "stream", None) is not sys.stderr for handler in handlers):
            logger.addHandler(handler := _AboveBars())
            undo.callback(logger.removeHandler, handler)
        yield


@contextmanager
def reporting_progress_to(listener: Callable[[str], None]) -> Iterator[None]:
    """Call `listener` with a line of text whenever a job of this thread makes progress."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def current_meter() -> Meter | None:
    meter = _meter.get()
    return meter if meter and meter.counts_tasks else None


def report_iteration(iteration: int, residual: float) -> None:
    if meter := _meter.get():
        meter.iterated(iteration, residual)
    if (progress := _progress.get()) and math.isfinite(residual):
        progress.history.append([iteration, float(residual)])


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn the caller, and keep the message with the fit, for its report."""
    if progress := _progress.get():
        progress.warnings.append(message)
        if progress.keeps_warnings and category is UserWarning:
            return
    warnings.warn(message, category, stacklevel=2)


class Progress:
    """Shows the steps of a job, and records how long each took and how its solvers fared."""

    def __init__(self, verbose: bool, logged: bool = True) -> None:
        self.verbose, self._logged = verbose, logged
        self.seconds: dict[str, float] = {}
        self.history: list[list[float]] = []  # iterations, with their residuals
        self.warnings: list[str] = []
        self.keeps_warnings = False  # to itself, but for those of a solver

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _progress.set(self)
        try:
            with showing_messages(logging.INFO) if self.verbose else nullcontext():
                yield
        finally:
            _progress.reset(token)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        meter = Meter(name, self.verbose)
        token = _meter.set(meter)
        start = time.perf_counter()
        try:
            yield
        finally:
            _meter.reset(token)
            meter.close()
        seconds = time.perf_counter() - start
        self.seconds[name] = self.seconds.get(name, 0.0) + seconds
        status = f" ({meter.status})" if meter.status else ""
        (logger.info if self._logged else logger.debug)(f"{name}: done in {seconds:.2f} s{status}")
