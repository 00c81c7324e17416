"""Raw rows as a job's workers read them, and a sample of them."""

import numpy as np

from scalefme.data.sources import DataSource
from scalefme.data.statistics import random_keys
from scalefme.engine import tables
from scalefme.engine.execution import gather
from scalefme.engine.job import Job
from scalefme.engine.shards import Sharded, side_by_side
from scalefme.engine.shuffle import for_each_shard
from scalefme.engine.tables import Table

_QUICK_SHARDS, _QUICK_BYTES, _LEAST_QUICK = 5, 2**21, 100


def raw_table(job: Job, source: DataSource) -> Sharded:
    """The numbers ("X") and, if there are any, the "texts"."""
    table = source.rows(job).table
    if source.raw.texts is None:
        return table
    return side_by_side(table, job.readable_by_workers(source.raw.texts.table))


def _drawn(table: Table, start: int, rate: float) -> Table:
    keys = random_keys(np.arange(start, start + tables.length(table)), 4)
    return tables.take(table, np.flatnonzero(keys < rate))


def sample_of(table: Sharded, size: float) -> Table:
    """About `size` rows, the same whatever the shards."""
    return tables.concatenate(gather(_drawn, table.blocks, table.starts, size / len(table)))


def quick_sample(table: Sharded, row_bytes: float) -> Table:
    """Rows from a few shards that are spread evenly, so that it costs little beside a pass."""
    if len(table) <= _LEAST_QUICK and all(shard.in_memory for shard in table.shards):
        return table.read()
    places = np.unique(np.linspace(0, len(table.shards) - 1, _QUICK_SHARDS).round()).astype(int)
    counts = np.diff(table.bounds)[places]
    few = Sharded(np.cumsum([0, *counts]), [table.shards[at] for at in places])
    rate = np.clip(_QUICK_BYTES / max(1, row_bytes), _LEAST_QUICK, 5000) / len(few)
    return tables.concatenate(for_each_shard(_drawn, few, rate))
