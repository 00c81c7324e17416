"""The cluster that --workers starts. Each worker runs `dask_setup` first."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager

import dask.config
from dask.utils import parse_bytes
from distributed import LocalCluster, Worker

from scalefme.cli.forking import LOCAL_MALLOC_SETTINGS, start_method
from scalefme.errors import InputError

_LEAST_WORKER_BYTES = 600_000_000
_WORKER_SETTINGS = {
    **{
        f"distributed.nanny.pre-spawn-environ.{name}": n
        for name, n in LOCAL_MALLOC_SETTINGS.items()
    },
    # A solver needs all that it holds in every iteration, so spilling is only a last resort.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": 0.85,
    "distributed.worker.memory.pause": 0.9,
    "distributed.worker.profile.enabled": False,  # only the dashboard reads it
    # Dask would give up for good on a worker that is absent 15 s after any of its deaths.
    "distributed.deploy.lost-worker-timeout": "52w",
}
_IN_USE = "scalefme.in-use"  # a file that is removed before the cluster closes


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        cause = f" ({record.exc_info[1]!r})" if record.exc_info else ""
        return " ".join(f"Worker {os.getpid()}: {record.getMessage()}{cause}".split())


def _is_news(record: logging.LogRecord) -> bool:
    """The client reports a task's error, and closing a busy worker is none."""
    return os.path.exists(dask.config.get(_IN_USE)) and "Compute Failed" not in str(record.msg)


def dask_setup(worker: Worker) -> None:
    handler = logging.StreamHandler()
    handler.setLevel(logging.ERROR)
    handler.setFormatter(_OneLine())
    handler.addFilter(_is_news)
    for name in ("distributed", None):  # Dask's records stop short of the root
        logging.getLogger(name).handlers = [handler]
    logging.getLogger("distributed").propagate = False


@contextmanager
def local_cluster(workers: int, memory_limit: str | None) -> Iterator[LocalCluster]:
    from scalefme.engine.resources import memory_here
    from scalefme.engine.storage.temporary import TemporaryFolder

    try:
        limit = parse_bytes(memory_limit or memory_here() // workers)
    except ValueError:
        raise InputError(
            f"--memory-limit must be a size, such as 4GB; got {memory_limit!r}."
        ) from None
    if limit < _LEAST_WORKER_BYTES:
        raise InputError(
            f"Each worker would get {limit:,} bytes, and needs 600MB: raise --memory-limit (as in "
            "4GB), or start fewer --workers."
        )
    scratch = TemporaryFolder()
    with (
        tempfile.NamedTemporaryFile(dir=scratch.folder.url) as in_use,
        dask.config.set(
            _WORKER_SETTINGS
            | {_IN_USE: in_use.name, "distributed.worker.multiprocessing-method": start_method()}
        ),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=limit,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
            preload=[__name__],
        ) as cluster,
        closing(in_use),
    ):
        yield cluster
