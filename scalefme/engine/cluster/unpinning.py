"""A scheduler plugin, without which a job would hang once all its workers were lost together."""

from typing import Any

from distributed import Scheduler, SchedulerPlugin


class Unpinning(SchedulerPlugin):
    """A task that found no worker waits for the one that it prefers, even if any is allowed."""

    name, idempotent = "scalefme-unpinning", True

    def start(self, scheduler: Scheduler) -> None:  # type: ignore[override]
        self._tasks = scheduler.tasks

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "no-worker" and (task := self._tasks[key]).loose_restrictions:
            task.worker_restrictions = None
