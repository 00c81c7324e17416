"""The options that say where a command runs."""

import functools
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import click

_LEAST_WORKER_BYTES = 600_000_000
_WORKER_SETTINGS = {
    # Dask would return each freed array to the system, and every iteration would fault it in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**25,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**23,
    "distributed.worker.profile.enabled": False,  # only the dashboard reads it
}
_OPTIONS = [
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        help="Start this many worker processes, of one thread each.",
    ),
    click.option("--memory-limit", metavar="SIZE", help="Memory for each of those, such as 4GB."),
    click.option("--scheduler", metavar="ADDRESS", help="Use a running Dask cluster."),
    click.option(
        "--workdir",
        metavar="PATH",
        help="Scratch space that all workers share. Run the same command again to resume.",
    ),
    click.option("--quiet", is_flag=True, help="Show no progress."),
    click.option("--json", "as_json", is_flag=True, help="Print a summary as JSON."),
]


@contextmanager
def _connected(
    workers: int | None, memory_limit: str | None, scheduler: str | None
) -> Iterator[None]:
    if workers and scheduler:
        raise click.UsageError("Give --workers or --scheduler, not both.")
    if memory_limit and not workers:
        raise click.UsageError("--memory-limit applies to the workers that --workers starts.")
    import dask.config

    if not (workers or scheduler or dask.config.get("scheduler-address", None)):
        yield
        return
    from distributed import Client

    if not workers:
        with Client(scheduler):
            yield
        return
    with local_cluster(workers, memory_limit) as cluster, Client(cluster):
        yield


def local_cluster(workers: int, memory_limit: str | None) -> Any:
    import dask.config
    import psutil
    from dask.utils import parse_bytes
    from distributed import LocalCluster

    limit = parse_bytes(memory_limit or psutil.virtual_memory().total // workers)
    if limit < _LEAST_WORKER_BYTES:
        raise ValueError(
            f"Each worker would get {limit:,} bytes, and needs 600MB: raise --memory-limit (as in "
            "4GB), or start fewer --workers."
        )
    with dask.config.set(_WORKER_SETTINGS):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=limit,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
            # Ctrl-C reaches the workers too. They leave it to the client, which shuts them down.
            preload=["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
        )


class Run(NamedTuple):
    workers: int | None
    memory_limit: str | None
    scheduler: str | None
    workdir: str | None
    quiet: bool

    @property
    def parameters(self) -> dict[str, Any]:
        return {"workdir": self.workdir, "verbose": not self.quiet}

    @contextmanager
    def started(self) -> Iterator[None]:
        """Connect. Whatever is fitted inside must also be saved inside."""
        from scalefme.engine.job import results_end_here

        with _connected(self.workers, self.memory_limit, self.scheduler), results_end_here():
            yield


def cluster_options(command: Callable) -> Callable:
    """Add the options. The command gets a `Run`, and returns the summary to print."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        as_json = arguments.pop("as_json")
        run = Run(*(arguments.pop(name) for name in Run._fields))
        summary = command(run, **arguments)
        click.echo(json.dumps(summary, allow_nan=False) if as_json else summary["message"])

    for option in reversed(_OPTIONS):
        wrapper = option(wrapper)
    return wrapper
