"""The options that say where a command runs."""

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import click

from scalefme.cli.stopping import start_undisturbed
from scalefme.cli.summaries import json_option, show_summary
from scalefme.engine import WAIT_SECONDS
from scalefme.errors import NoWorkersError

_OPTIONS = [
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        help="Start this many worker processes, of one thread each.",
    ),
    click.option("--memory-limit", metavar="SIZE", help="Memory for each of those, such as 4GB."),
    click.option("--scheduler", metavar="ADDRESS", help="Use a running Dask cluster."),
    click.option(
        "--wait-for-workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="Start only when that cluster has this many workers.",
    ),
    click.option(
        "--wait-seconds",
        type=click.FloatRange(min=0, min_open=True),
        default=WAIT_SECONDS,
        metavar="SECONDS",
        show_default=True,
        help="Give up if they have not come by then.",
    ),
    click.option(
        "--workdir",
        metavar="PATH",
        help="Scratch space that all workers share. Run the same command again to resume.",
    ),
    click.option("--quiet", is_flag=True, help="Show no progress."),
    json_option,
]


class Run(NamedTuple):
    workers: int | None
    memory_limit: str | None
    scheduler: str | None
    wait_for_workers: int | None
    wait_seconds: float
    workdir: str | None
    quiet: bool

    @property
    def parameters(self) -> dict[str, Any]:
        return {"workdir": self.workdir, "verbose": not self.quiet}

    def _client(self, stack: ExitStack) -> Any:
        """The client to work through, if any. A program that calls `main` may have made one."""
        import dask.config

        from scalefme.engine.resources import active_client

        if self.workers:
            from distributed import Client

            from scalefme.cli.local_workers import local_cluster

            start = functools.partial(
                stack.enter_context, local_cluster(self.workers, self.memory_limit)
            )
            # Dask cannot close a cluster that is half started.
            return stack.enter_context(Client(start_undisturbed(start)))
        if address := self.scheduler or dask.config.get("scheduler-address", None):
            from scalefme.cli.connecting import connect

            return stack.enter_context(connect(address))
        return active_client()

    @contextmanager
    def started(self, output: str | None = None, by_workers: bool = True) -> Iterator[None]:
        """Connect, and check that `output` can be written. Save inside what is fitted inside."""
        from scalefme.engine.cluster.workers import check_shared_folder, wait_for_workers
        from scalefme.engine.job import cleaning_up_later
        from scalefme.engine.progress import showing_messages
        from scalefme.engine.storage.filesystems import absolute_url
        from scalefme.engine.storage.temporary import remove_abandoned

        if self.workers and (self.scheduler or self.wait_for_workers):
            other = "--scheduler" if self.scheduler else "--wait-for-workers"
            raise click.UsageError(f"Give --workers or {other}, not both.")
        if self.memory_limit and not self.workers:
            raise click.UsageError("--memory-limit applies to the workers that --workers starts.")
        remove_abandoned()
        with ExitStack() as stack:
            stack.enter_context(showing_messages(logging.WARNING if self.quiet else logging.INFO))
            if client := self._client(stack):
                from scalefme.cli.connecting import watching

                stack.enter_context(watching(client))
                try:
                    wait_for_workers(client, self.wait_for_workers or 1, self.wait_seconds)
                except NoWorkersError as error:
                    raise NoWorkersError(f"{error} Or raise --wait-seconds.") from None
            elif self.wait_for_workers:
                raise click.UsageError("--wait-for-workers needs --scheduler.")
            if output:
                folder = absolute_url(output).rpartition("/")[0] or "/"
                remedy = "Workers write the output: put it on a shared volume or in a bucket."
                check_shared_folder(client if by_workers else None, folder, remedy)
            with cleaning_up_later():
                yield


def cluster_options(command: Callable) -> Callable:
    """Add the options. The command gets a `Run`, and returns the summary to print."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        as_json = arguments.pop("as_json")
        run = Run(*(arguments.pop(name) for name in Run._fields))
        show_summary(command(run, **arguments), as_json)

    for option in reversed(_OPTIONS):
        wrapper = option(wrapper)
    return wrapper
