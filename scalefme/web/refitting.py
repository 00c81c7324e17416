"""The one thread that uses the `Labeller`. The page reads only its last finished `View`."""

import os
import queue
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from scalefme.engine.progress import logger, reporting_progress_to
from scalefme.errors import ScalefmeError
from scalefme.labelling.labeller import Labeller
from scalefme.report.layout import lay_out
from scalefme.web.saving.spelling import Spelling
from scalefme.web.view import View

_MAPPED_ROWS = 2000
_NICENESS = 10  # so that a card never waits for a core


class _Call(NamedTuple):
    function: Callable[[Labeller], object]
    future: Future


class Answers(NamedTuple):
    """What a refit starts from."""

    labels: dict[int, str]
    classes: list[str]  # as the page spells them
    passed: list[int]  # rows not to suggest


class Refitter(threading.Thread):
    """Makes the `Labeller` with `make_loop`, and refits it whenever it is asked to.

    Before each refit, `answers()` gives the labels and the skipped rows as they are then. After
    it, `publish` gets the new view. All requests that come during one refit share the next.
    """

    def __init__(
        self,
        make_loop: Callable[[], Labeller],
        answers: Callable[[], Answers],
        publish: Callable[[View], None],
        spelling: Spelling,
        n_suggested: int,
    ) -> None:
        super().__init__(daemon=True)
        self._make_loop = make_loop
        self._answers = answers
        self._publish = publish
        self._spelling, self._n_suggested = spelling, n_suggested
        self._taught: Mapping[int, object] = {}
        self._requests: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self.status = "reading"
        self.is_busy = True
        self.failure: Exception | None = None
        self.points = np.zeros((0, 1))  # each row in a few principal components
        self.hints: dict[str, np.ndarray] = {}
        self.map: tuple[np.ndarray, np.ndarray] | None = None  # some rows, and their places

    def refit(self) -> None:
        """Ask for a refit, and return at once."""
        self.is_busy = True
        self._requests.put(None)

    def hinted_classes(self, view: View | None) -> list[str]:
        """Those that need no label to be guessed."""
        return view.classes if view and self.hints else []

    def call(self, function: Callable[[Labeller], object]) -> Future:
        """Have this thread call `function` with the loop, after a refit on the labels so far."""
        call = _Call(function, Future())
        self._requests.put(call)
        return call.future

    def run(self) -> None:
        """Prepare the data, and then serve requests for as long as the process lives."""
        if sys.platform == "linux":  # where this is the thread's own, and that of those it starts
            os.nice(_NICENESS)
        self._attempt(self._prepare)
        if self.failure:
            self.is_busy = False
            return
        threading.Thread(target=self._lay_out_map, daemon=True).start()
        self.refit()
        while True:
            calls = self._wait_for_requests()
            self.is_busy = True
            self._attempt(self._update)
            for call in calls:
                self._answer(call)
            self.is_busy = not self._requests.empty()

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
            self.failure = None
        except Exception as error:  # labelling goes on, and the page shows the cause
            logger.error(error, exc_info=not isinstance(error, ScalefmeError | OSError))
            self.failure = error

    def _set_status(self, status: str) -> None:
        self.status = status

    def _prepare(self) -> None:
        with reporting_progress_to(self._set_status):
            self._loop = self._make_loop()
            self.points = self._loop.principal_components()
            self.hints = self._loop.hints()

    def _lay_out_map(self) -> None:
        rows = np.random.default_rng(0).permutation(len(self.points))[:_MAPPED_ROWS]
        self.map = rows, lay_out(self.points[rows])

    def _wait_for_requests(self) -> list[_Call]:
        """Take every request that has come, and return those that want more than a refit."""
        requests = [self._requests.get()]
        requests += [self._requests.get() for _ in range(self._requests.qsize())]
        return [request for request in requests if request is not None]

    def _update(self) -> None:
        labels, classes, passed = self._answers()
        taught, before = self._spelling.taught(labels), self._taught
        changes = {row: own for row, own in taught.items() if before.get(row) != own}
        self._loop.teach(dict.fromkeys(before.keys() - taught.keys()) | changes, by_row=True)
        self._taught = taught
        suggested = self._loop.suggest(self._n_suggested, exclude=passed, by_row=True)
        self._publish(View.of(self._loop.snapshot(), labels, classes, suggested))

    def _answer(self, call: _Call) -> None:
        if self.failure:
            call.future.set_exception(self.failure)
            return
        try:
            call.future.set_result(call.function(self._loop))
        except Exception as error:
            call.future.set_exception(error)
