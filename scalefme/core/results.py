"""What a fit or a prediction leaves when its job has ended."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from scalefme.core.storable import Storable
from scalefme.data.columns import Column, Results
from scalefme.data.labels import Labels, given_labels
from scalefme.data.sources import DataSource
from scalefme.engine.execution import compute
from scalefme.engine.job import Job, materialize
from scalefme.engine.progress import Progress
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, Node

# Arrays and plain values by name, as a model's file holds them.
State: TypeAlias = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Fitted:
    """The value of a fit. An estimator takes it over at once, so a failed fit changes nothing."""

    source: DataSource
    progress: Progress
    attributes: Mapping[str, object]  # by their public names
    per_row: Results
    state: State  # what predictions need beyond the attributes
    notes: State = field(default_factory=dict)  # plain values on how the fit went
    model: Storable | None = None  # typed predictors, for a family that has them in place of state


def _layouts(table: Table) -> dict[str, tuple]:
    return {name: (column.dtype, column.shape[1:]) for name, column in table.items()}


def _kept(job: Job, source: DataSource, blocks: Blocks, cache: bool) -> Results:
    if source.in_memory:
        return {
            name: np.array(column)
            for name, column in materialize(job.scratch, blocks).read().items()
        }
    table = job.persist(blocks, cache=cache)
    (layouts,) = compute(Node(_layouts, table.blocks.items[0]))
    return {name: Column(table, name, *layout) for name, layout in layouts.items()}


def as_results(
    job: Job, source: DataSource, blocks: Blocks, labels: Labels | None = None, cache: bool = False
) -> Results:
    """The columns of `blocks`, ids and "given" labels. They are lazy unless X is in memory.

    As a `cache`, their files last only as long as they do, even in a workdir.
    """
    results = _kept(job, source, blocks, cache)
    if labels and labels.targets:
        results |= _kept(job, source, labels.targets.table.select(given="Y").blocks, cache)
    elif labels and len(labels.classes):
        results |= _kept(job, source, labels.table.map(given_labels, labels.classes).blocks, cache)
    if ids := source.ids:
        if source.in_memory:
            return results | {"ids": ids.read()}
        table = job.persist(job.readable_by_workers(ids.table).blocks, cache=cache)
        results["ids"] = replace(ids, table=table)
    return results
