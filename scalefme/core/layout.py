"""Rows as a solver holds them: in the graph's order if there is one, and cut into partitions."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from scalefme.core.inputs import Input
from scalefme.core.results import State, as_results
from scalefme.data.columns import Results
from scalefme.data.labels import Labels, Targets
from scalefme.data.partitions import load_partitions
from scalefme.data.sources import Rows
from scalefme.engine.job import Job, materialize
from scalefme.engine.resources import even_bounds
from scalefme.engine.shards import Sharded, side_by_side
from scalefme.engine.shuffle import permute
from scalefme.engine.storage.scratch import Scratch
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.graph.components import count_components
from scalefme.graph.ordered import OrderedGraph
from scalefme.prepare.profiles import profile_of
from scalefme.solvers.sparse.matrix import GraphMatrix


@dataclass(frozen=True, eq=False)
class Layout:
    graph: OrderedGraph | None
    bounds: np.ndarray  # of the partitions
    width: int  # the columns of the solver's state, which decided those
    rows: Rows  # X in this order
    row_numbers: Blocks  # each row's place in the input
    laplacian: GraphMatrix | None

    def load(self, table: Sharded, column: str) -> Blocks:
        """A column that is in this order already, as partitions in the workers' memory."""
        return load_partitions(table, column, self.bounds)


@dataclass(frozen=True, eq=False)
class PlacedLabels:
    """Labels in a layout's order."""

    codes: Blocks  # indexes into `classes`, or UNLABELLED
    classes: np.ndarray
    counts: np.ndarray
    weights: np.ndarray | None = None  # of a label of each class, if they differ; at most 1
    targets: Targets | None = None
    Y: Blocks | None = None  # their columns

    @property
    def names(self) -> np.ndarray:
        """Of the columns of Y."""
        return self.targets.names if self.targets else self.classes

    @property
    def width(self) -> int:
        return len(self.names)


def _reorder(scratch: Scratch, table: Sharded, graph: OrderedGraph, bounds: np.ndarray) -> Sharded:
    positions = graph.positions.recut(table.bounds).blocks["position"]
    return permute(scratch, table.blocks, positions, bounds)


def _order_rows(job: Job, data: Input, graph: OrderedGraph) -> Rows:
    """The one shuffle of X. A graph that the user keeps also keeps its result."""
    rows = data.rows
    key = ("X", data.statistics.fingerprint, data.rows.sparse)

    def shuffle_rows(scratch: Scratch | None) -> Sharded:
        with job.progress.step("order rows"):
            bounds = job.resources.shard_bounds(len(rows), rows.row_bytes)
            shards = []
            n_waves = 1 + (len(rows) * rows.stored_row_bytes > job.wave_bytes)
            for first, last in pairwise(even_bounds(len(bounds) - 1, n_waves)):
                runs = job.space("runs of rows")
                blocks = _reorder(runs, rows.table, graph, bounds[first : last + 1]).blocks
                wave = materialize(scratch, blocks) if scratch else job.persist(blocks, cache=True)
                shards.append(wave)
                runs.remove()
            owners = [wave.owner for wave in shards if wave.owner] or None
            return Sharded(bounds, [shard for wave in shards for shard in wave.shards], owners)

    if data.memo is None:
        return replace(rows, table=job.stage("rows", shuffle_rows))
    if key not in data.memo:
        data.memo[key] = replace(rows, table=shuffle_rows(None))
    return replace(data.memo[key], table=job.readable_by_workers(data.memo[key].table))


def arrange(job: Job, data: Input, graph: OrderedGraph | None, width: int) -> Layout:
    """Shuffle X into the graph's order, if any, and partition both. The state is `width` wide."""
    if graph is None:
        bounds = job.resources.partition_bounds(len(data.rows), width)
        numbers = fuse_blocks(np.arange, Blocks(bounds[:-1]), Blocks(bounds[1:]))
        return Layout(None, bounds, width, data.rows, numbers, None)
    bounds = job.resources.graph_partition_bounds(len(data.rows), width, data.rows.row_bytes)
    rows = _order_rows(job, data, graph)
    numbers = load_partitions(graph.lists.select("row"), "row", bounds)
    laplacian = GraphMatrix.partition(graph.weights, bounds, laplacian=True)
    return Layout(graph, bounds, width, rows, numbers, laplacian)


def place_labels(job: Job, layout: Layout, labels: Labels) -> PlacedLabels:
    targets = labels.targets
    table = side_by_side(labels.table, targets.table) if targets else labels.table
    if layout.graph and len(labels.classes):
        table = _reorder(job.scratch, table, layout.graph, layout.bounds)
    Y = layout.load(table, "Y") if targets else None
    return PlacedLabels(layout.load(table, "code"), labels.classes, labels.counts, None, targets, Y)


def restore_order(
    job: Job, data: Input, layout: Layout, tables: Blocks, cache: bool = False
) -> Results:
    """One table for each partition, as arrays in the input's order, beside its ids and labels."""
    if layout.graph:
        bounds = job.resources.shard_bounds(len(data.rows), 16 * layout.width + 32)
        tables = permute(job.scratch, tables, layout.row_numbers, bounds).blocks
    if cache:
        return as_results(job, replace(data.source, ids=None), tables, cache=True)
    return as_results(job, data.source, tables, data.labels)


def diagnose(data: Input, layout: Layout, labels: PlacedLabels) -> State:
    """Notes for the report and for exports. This counts the graph's connected components."""
    health = None
    if layout.graph and layout.laplacian:
        recall = None if np.isnan(layout.graph.recall) else float(layout.graph.recall)
        codes = labels.codes if labels.counts.any() else None
        health = {"recall": recall} | count_components(layout.laplacian, layout.row_numbers, codes)
    notes = {"fingerprint": data.statistics.fingerprint, "graph": health, "input": data.provenance}
    if not data.source.preparation:  # or the recipe has one, of the raw rows
        is_named = data.source.names is not None
        notes["profile"] = profile_of(
            data.statistics.sample, is_named, data.source.raw.kind == "cells"
        )
    return notes
