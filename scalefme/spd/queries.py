"""Answers for matrices, a batch at a time, once a model is fitted."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scalefme.data.sources import Source
from scalefme.engine import tables
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, Inline, fuse_blocks
from scalefme.spd.metrics import metric_named
from scalefme.spd.stack import View, stack_batches

# Gives the columns for a batch of viewed matrices.
Answer = Callable[..., Table]


def _answer_shard(table: Table, start: int, view: View, answer: Answer, *args: Any) -> Table:
    return tables.concatenate([answer(Z, *args) for Z in view.checked(table["X"], start)])


def answers(job: Job, source: Source, view: View, answer: Answer, *args: Any) -> Blocks:
    """`answer(Z, *args)` for the checked and viewed matrices Z of each shard."""
    table = source.rows(job).table
    return fuse_blocks(_answer_shard, table.blocks, table.starts, view, answer, *args)


def nearest_center(Z: np.ndarray, shared: Table, metric: str) -> Table:
    """Distances to the centres, which `lifted_centers` shares, and the "code" of the nearest."""
    distance = metric_named(metric)
    squares = distance.pairwise(distance.lift(Z), tuple(shared.values()))
    return {"embedding": np.sqrt(squares), "code": squares.argmin(axis=1).astype(np.int32)}


def lifted_centers(job: Job, centers: np.ndarray, metric: str) -> Inline:
    lifted = metric_named(metric).lift(centers)
    return job.share({str(index): part for index, part in enumerate(lifted)})


def viewed_partition(part: list, view: View) -> Table:
    return {"embedding": np.concatenate([view(X) for _, X in stack_batches(part)])}
