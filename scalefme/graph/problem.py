"""What a method starts from: checked input, a graph, and rows in its order."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from scalefme.data.labels import Labels, open_labels
from scalefme.data.limits import check_shared
from scalefme.data.results import as_results
from scalefme.data.sources import Rows, Source
from scalefme.data.survey import survey
from scalefme.engine.job import Job, keep
from scalefme.engine.scratch import Scratch
from scalefme.engine.shards import Sharded
from scalefme.engine.shuffle import permute
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.graph.build import build_graph
from scalefme.graph.components import count_components
from scalefme.graph.graph import Graph, open_graph
from scalefme.graph.matrix import GraphMatrix
from scalefme.graph.settings import GraphSettings

T = TypeVar("T")


class GraphProblem:
    """Blocks are in the graph's order, or in the input's if the method needs no graph."""

    labels: Labels

    def __init__(
        self,
        job: Job,
        source: Source,
        settings: GraphSettings,
        y: Any,
        graph: Any,
        least_classes: int | None,
    ) -> None:
        """`least_classes` is None for a method that reads no labels."""
        self.job, self.source, self.settings = job, source, settings
        self.n_columns = 1
        self._given, graph = None, source.graph if graph is None else graph
        with job.progress.step("read and check"):
            self.rows = source.rows(job)
            self.n_rows = len(self.rows)
            if graph is not None:
                self._given = open_graph(job, graph, self.n_rows)
            if least_classes is not None:
                self.labels = open_labels(job, y, source, self.n_rows, least_classes)
                self.n_columns = len(self.labels.classes)
                check_shared(f"{self.n_columns:,} classes", self.n_columns, source.shape[1])
            self.overview = survey(self.rows, settings.seed)
        given = self._given
        if given and given._settings and given._fingerprint != self.overview.fingerprint:
            raise ValueError(
                "graph was built from other rows than X: the values or their order differ. Build "
                "it again, or pass graph.to_scipy() if that is intended."
            )
        self.identity = (
            self.overview.fingerprint,
            None if least_classes is None else self.labels.fingerprint,
            (given._fingerprint, given._settings, given._token) if given else settings,
        )
        self.uses_graph = True

    @cached_property
    def graph(self) -> Graph:
        return self._given or build_graph(self.job, self.rows, self.overview, self.settings)

    @cached_property
    def bounds(self) -> np.ndarray:
        return self.job.resources.partition_bounds(self.n_rows, self.n_columns)

    def reused(self, name: str, build: Callable[[], T], variant: str = "") -> T:
        """Something that labels do not change. A graph that the user keeps also keeps this."""
        memo = self.graph._memo if self.uses_graph else {}
        key = (name, variant, self.overview.fingerprint)
        if key not in memo:
            with self.job.progress.step(name):
                memo[key] = self.job.stage(name, lambda _: build(), variant)
        return memo[key]

    def to_graph_order(self, scratch: Scratch, table: Sharded, bounds: np.ndarray) -> Sharded:
        if not self.uses_graph:
            return table.recut(bounds)
        positions = self.graph._positions.recut(table.bounds).blocks["position"]
        return permute(scratch, table.blocks, positions, bounds)

    @cached_property
    def ordered_rows(self) -> Rows:
        if not self.uses_graph:
            return self.rows
        job, memo, key = (
            self.job,
            self.graph._memo,
            ("X", self.overview.fingerprint, self.rows.sparse),
        )

        def order(keep_blocks: Callable[[Blocks], Sharded]) -> Sharded:
            with job.progress.step("order rows"):
                runs = job.space("runs of rows")
                bounds = job.resources.shard_bounds(self.n_rows, self.rows.row_bytes)
                table = keep_blocks(self.to_graph_order(runs, self.rows.table, bounds).blocks)
                runs.remove()
                return table

        if self._given is None or self._given._transient:
            table = job.stage("rows", lambda scratch: order(lambda blocks: keep(scratch, blocks)))
            return replace(self.rows, table=table)
        if key not in memo:
            memo[key] = replace(self.rows, table=order(lambda b: job.lasting(b, cache=True)))
        return replace(memo[key], table=job.reachable(memo[key].table))

    @cached_property
    def laplacian(self) -> GraphMatrix:
        return GraphMatrix.partition(self.graph._weights, self.bounds, laplacian=True)

    @cached_property
    def codes(self) -> Blocks:
        table = self.to_graph_order(self.job.scratch, self.labels.table, self.bounds)
        return table.blocks["code"].detached().pinned().cached()

    @cached_property
    def row_numbers(self) -> Blocks:
        """Each row's place in the input."""
        if not self.uses_graph:
            return fuse_blocks(np.arange, Blocks(self.bounds[:-1]), Blocks(self.bounds[1:]))
        return self.load(self.graph._lists.select("row"), "row")

    def load(self, table: Sharded, column: str) -> Blocks:
        """A column in the graph's order, as partitions in the workers' memory."""
        return table.recut(self.bounds).blocks[column].detached().pinned().cached()

    def findings(self) -> dict[str, Any]:
        """What a fitted estimator notes of its rows and its graph."""
        health = self._graph_health() if self.uses_graph else None
        return {"fingerprint": self.overview.fingerprint, "graph": health}

    def _graph_health(self) -> dict[str, Any]:
        labelled = hasattr(self, "labels") and len(self.labels.classes)
        recall = None if np.isnan(self.graph.recall) else float(self.graph.recall)
        return {"recall": recall} | count_components(
            self.laplacian, self.row_numbers, self.codes if labelled else None
        )

    def results(self, blocks: Blocks) -> dict[str, Any]:
        """Tables by partition, as arrays in the input's order."""
        if self.uses_graph:
            bounds = self.job.resources.shard_bounds(self.n_rows, 16 * self.n_columns + 32)
            blocks = permute(self.job.scratch, blocks, self.row_numbers, bounds).blocks
        return as_results(self.job, self.source, blocks, getattr(self, "labels", None))
