"""Per-row results that outlive their job."""

from dataclasses import replace
from typing import Any

import numpy as np

from scalefme.data.columns import Column
from scalefme.data.labels import Labels, given_labels
from scalefme.data.sources import Source
from scalefme.engine.execution import compute
from scalefme.engine.job import Job, keep
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, Node


def _layouts(table: Table) -> dict[str, tuple]:
    return {name: (column.dtype, column.shape[1:]) for name, column in table.items()}


def _kept(job: Job, source: Source, blocks: Blocks) -> dict[str, Any]:
    if source.in_memory:
        return {name: np.array(column) for name, column in keep(job.scratch, blocks).read().items()}
    table = job.lasting(blocks)
    (layouts,) = compute(Node(_layouts, table.blocks.items[0]))
    return {name: Column(table, name, *layout) for name, layout in layouts.items()}


def as_results(
    job: Job, source: Source, blocks: Blocks, labels: Labels | None = None
) -> dict[str, Any]:
    """The columns of `blocks`, ids and "given" labels. They are lazy unless X is in memory."""
    results = _kept(job, source, blocks)
    if labels and len(labels.classes):
        results |= _kept(job, source, labels.table.map(given_labels, labels.classes).blocks)
    if ids := source.ids:
        results["ids"] = replace(ids, table=job.lasting(job.reachable(ids.table).blocks))
    return results
