"""The active Dask client, if any, and the sizes that its resources allow."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import dask.config
import numpy as np
import psutil
from dask.system import CPU_COUNT

from scalefme import constants
from scalefme.engine.cluster.workers import known_workers, wait_for_workers

_MIB = 2**20
_CGROUP, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# Below this many rows a partition's work costs less than scheduling it.
_LEAST_PARTITION_ROWS = 8192
# Above this many entries, one solver vector's temporaries crowd a worker.
_MOST_PARTITION_ENTRIES = 1_300_000
_LEAST_SHARD_BYTES = 4 * _MIB
_MOST_SHARD_BYTES = 64 * _MIB
MOST_SHARD_ROWS = 2**17
_HELD_SHARE = 0.3  # of the memory, that X may take
_SPILL_SHARE = 0.6  # of a worker's memory, past which Dask by default moves results to disk
_EXCHANGES_SECONDS = 0.04  # that Dask adds to an iteration on the graph, once workers share it

_in_this_thread = ContextVar("in_this_thread", default=False)


def setting(name: str, default: Any = None) -> Any:
    """An override from Dask's configuration, under `scalefme`."""
    return dask.config.get(f"scalefme.{name}", default)


def _worker_of_this_task() -> Any:
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].get_worker()
    return None


@contextmanager
def in_this_thread(is_tiny: bool) -> Iterator[None]:
    """A few rows are done with before a thread could wake, let alone a worker."""
    token = _in_this_thread.set(is_tiny)
    try:
        yield
    finally:
        _in_this_thread.reset(token)


def is_in_this_thread() -> bool:
    return _in_this_thread.get()


def is_in_task() -> bool:
    """Whether a cluster's task runs this, as under joblib's Dask backend."""
    return _worker_of_this_task() is not None


def active_client() -> Any:
    # No client can exist unless the caller has imported distributed, which is slow to import.
    # A task that waited for other tasks could take the last thread from them.
    if "distributed" not in sys.modules or is_in_this_thread() or is_in_task():
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def worker_count() -> int:
    client = active_client()
    return setting("workers") or max(1, len(known_workers(client)) if client else 1)


def local_threads() -> int:
    return 1 if is_in_task() else dask.config.get("num_workers", None) or CPU_COUNT


def threads_here() -> int:
    """How many threads the process that runs this task may use."""
    worker = _worker_of_this_task()
    return worker.state.nthreads if worker else local_threads()


@cache  # since reading them takes longer than predicting a row does
def _machine_memory(cgroups: Path, own_cgroups: Path) -> int:
    """Within the limits of this process's own group, and of each group above."""
    limits = [psutil.virtual_memory().total]
    lines = own_cgroups.read_text().splitlines() if own_cgroups.exists() else []
    for own in {Path(line.split(":", 2)[2].lstrip("/")) for line in lines} | {Path()}:
        for group in (own, *own.parents):
            for name in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):
                    limits.append(int((cgroups / name).read_text()))
    return min(limit for limit in limits if limit > 0)


def memory_here() -> int:
    """The machine's, the container's, or the batch job's."""
    limits = [_machine_memory(_CGROUP, _OWN_CGROUPS)]
    if hasattr(psutil, "RLIMIT_RSS"):  # which SLURM sets. Unlimited is -1.
        limits += psutil.Process().rlimit(psutil.RLIMIT_RSS)
    if worker := _worker_of_this_task():
        limits.append((worker.memory_manager.memory_limit or 0) // worker.state.nthreads)
    return min(limit for limit in limits if limit > 0)


def even_bounds(n_rows: int, count: int) -> np.ndarray:
    """The edges of `count` ranges of nearly equal length, none of them empty."""
    count = max(1, min(count, n_rows))
    return np.arange(count + 1, dtype=np.int64) * n_rows // count


@dataclass(frozen=True)
class Resources:
    threads: int
    thread_memory: float
    workers: int = 1

    @classmethod
    def available(cls) -> "Resources":
        client = active_client()
        machine = memory_here()
        if client is None:
            return cls(local_threads(), machine / 2 / local_threads())
        wait_for_workers(client)
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        memory = min((w["memory_limit"] or machine / len(workers)) / w["nthreads"] for w in workers)
        return cls(sum(worker["nthreads"] for worker in workers), memory, len(workers))

    def holds(self, n_bytes: float, beside: float = 0) -> bool:
        """Whether data of this size can stay in memory, with a solver's state `beside` it."""
        total = self.threads * self.thread_memory
        return n_bytes <= min(
            setting("memory-share", _HELD_SHARE) * total, _SPILL_SHARE * total - beside
        )

    def shard_rows(self, n_rows: int, row_bytes: float) -> int:
        """How many rows a task should read at once."""
        size = np.clip(
            n_rows * row_bytes / (4 * self.threads),
            _LEAST_SHARD_BYTES,
            min(_MOST_SHARD_BYTES, self.thread_memory / 32),
        )
        return setting("shard-rows") or int(np.clip(size / row_bytes + 1, 1, MOST_SHARD_ROWS))

    def shard_bounds(self, n_rows: int, row_bytes: float) -> np.ndarray:
        return even_bounds(n_rows, math.ceil(n_rows / self.shard_rows(n_rows, row_bytes)))

    def partition_bounds(
        self, n_rows: int, n_columns: int, least_rows: int = _LEAST_PARTITION_ROWS
    ) -> np.ndarray:
        """The row ranges of a solver's state: one a thread, and more only to fit memory."""
        rounds = math.ceil(n_rows * max(n_columns, 10) / _MOST_PARTITION_ENTRIES / self.threads)
        count = min(rounds * self.threads, n_rows // least_rows)
        return even_bounds(n_rows, setting("partitions") or count)

    def graph_partition_bounds(self, n_rows: int, n_columns: int, row_bytes: float) -> np.ndarray:
        """As `partition_bounds`, but a worker takes part only if that gains more than it costs."""
        seconds = n_rows * np.dot(constants.ITERATION_SECONDS, [max(n_columns, 10), row_bytes])
        needed = max(
            seconds // _EXCHANGES_SECONDS,
            math.ceil(n_rows * (row_bytes + constants.SOLVER_BYTES) / self._share_of_a_worker()),
        )
        if needed < self.workers and not setting("partitions"):
            return even_bounds(n_rows, int(needed))
        return self.partition_bounds(n_rows, n_columns)

    def _share_of_a_worker(self) -> float:
        return _HELD_SHARE * self.threads * self.thread_memory / self.workers
