"""X by a solver's partitions: in the workers' memory if it fits, and otherwise read when used."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from scalefme.data.sources import Rows
from scalefme.engine.job import Job
from scalefme.engine.shards import Shard, Sharded
from scalefme.engine.tables import Matrix
from scalefme.engine.tasks import Blocks, fuse_blocks, map_blocks


def matrices(part: list) -> Iterator[tuple[slice, Matrix]]:
    """A partition's shards in turn, with their rows. Only one at a time is read into memory."""
    start = 0
    for item in part:
        views = (
            (each.view()["X"] for each in item.stretches()) if isinstance(item, Shard) else [item]
        )
        for X in views:
            yield slice(start, start + X.shape[0]), X
            start += X.shape[0]


def _load(part: list[Shard]) -> list[Matrix]:
    return [shard.read()["X"] for shard in part]


def partition_rows(job: Job, rows: Rows, bounds: np.ndarray, state_bytes: int = 0) -> Blocks:
    """For each range of rows, what `matrices` reads. The solver needs `state_bytes` a row."""
    table = rows.table.recut(np.union1d(rows.table.bounds, bounds))
    cuts = np.searchsorted(table.bounds, bounds)
    shards = Blocks(list(table.shards[first:last]) for first, last in pairwise(cuts))
    if job.resources.holds(len(rows) * rows.row_bytes, len(rows) * state_bytes):
        return map_blocks(_load, shards).pinned().cached()
    return fuse_blocks(list, shards).pinned()


def load_partitions(table: Sharded, column: str, bounds: np.ndarray) -> Blocks:
    return table.recut(bounds).blocks[column].detached().pinned().cached()
