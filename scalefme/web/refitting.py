"""The one thread that uses the `Labeller`. The page reads only its last finished `View`."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np

from scalefme.data.columns import as_table
from scalefme.engine.execution import compute
from scalefme.engine.progress import logger, reporting_progress_to
from scalefme.errors import ScalefmeError
from scalefme.io.readers.tables.tabular import as_integers
from scalefme.labelling.labeller import Labeller
from scalefme.report.layout import lay_out

_QUEUED_ROWS, _MAPPED_ROWS = 30, 2000


@dataclass(frozen=True, eq=False)
class View:
    """A round's results for all rows."""

    labels: dict[int, str]  # that it saw
    classes: list[str]
    guesses: np.ndarray  # rows x a few indexes into `classes`, or -1 where there are none
    odds: np.ndarray
    novelty: np.ndarray
    suggested: list[int]
    suspects: dict[int, int]  # the class that each row should have instead
    interval: tuple[float, float]

    def guess(self, row: int) -> str | None:
        return self.classes[self.guesses[row, 0]] if self.classes else None


def _view_of(loop: Labeller, labels: dict[int, str], passed: list[int]) -> View:
    numbers = as_integers(set(labels.values())) or {}
    loop._given, loop._were_typical = {row: numbers.get(n, n) for row, n in labels.items()}, False
    results, now = loop._per_row(), loop._current()
    columns = (
        as_table(results[name], name).read()[name] for name in ("guesses", "odds", "novelty")
    )
    guesses, odds, novelty = columns
    found = (
        now.decision.suspects
        if now.decision
        else dict.fromkeys(("rows", "codes"), np.zeros(0, int))
    )
    return View(
        labels,
        list(map(str, now.labels.classes.tolist())),
        guesses,
        odds,
        novelty,
        loop._suggest_rows(_QUEUED_ROWS, np.array(passed)).tolist(),
        dict(zip(found["rows"].tolist(), found["codes"].tolist(), strict=True)),
        loop.accuracy_interval_,
    )


def _compact_rows(loop: Labeller) -> np.ndarray:
    ground = loop._ground
    rows, numbers = (
        np.concatenate(compute(*b.detached()))
        for b in (ground.compact.rows, ground.problem.layout.row_numbers)
    )
    return rows[np.argsort(numbers)]


class Refitter(threading.Thread):
    """`wanted()` gives the labels and the skipped rows as they are now. `publish` takes a view."""

    def __init__(
        self,
        start: Callable[[], Labeller],
        wanted: Callable[[], tuple],
        publish: Callable[[View], None],
    ) -> None:
        super().__init__(daemon=True)
        self._start, self._wanted, self._publish = start, wanted, publish
        self._calls: queue.SimpleQueue[tuple[Callable, Future] | None] = queue.SimpleQueue()
        self.status, self.is_busy = "reading", True
        self.failure: Exception | None = None
        self.points = np.zeros((0, 1))  # each row in a few principal components
        self.map: tuple[np.ndarray, np.ndarray] | None = None  # some rows, and their places

    def refit(self) -> None:
        self.is_busy = True
        self._calls.put(None)

    def call(self, function: Callable[[Labeller], object]) -> Future:
        """After a refit on the labels so far."""
        self._calls.put((function, future := Future[Any]()))
        return future

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
            self.failure = None
        except Exception as error:  # labelling goes on, and the page shows the cause
            logger.error(error, exc_info=not isinstance(error, ScalefmeError | OSError))
            self.failure = error

    def _prepare(self) -> None:
        with reporting_progress_to(lambda status: setattr(self, "status", status)):
            self._loop = self._start()
            self.points = _compact_rows(self._loop)

    def _lay_out(self) -> None:
        rows = np.random.default_rng(0).permutation(len(self.points))[:_MAPPED_ROWS]
        self.map = rows, lay_out(self.points[rows])

    def run(self) -> None:
        self._attempt(self._prepare)
        if self.failure:
            self.is_busy = False
            return
        threading.Thread(target=self._lay_out, daemon=True).start()
        self.refit()
        while True:
            calls = [self._calls.get()]
            calls += [self._calls.get() for _ in range(self._calls.qsize())]
            self.is_busy = True
            self._attempt(lambda: self._publish(_view_of(self._loop, *self._wanted())))
            for function, future in filter(None, calls):
                try:
                    if self.failure:
                        raise self.failure
                    future.set_result(function(self._loop))
                except Exception as error:
                    future.set_exception(error)
            self.is_busy = not self._calls.empty()
