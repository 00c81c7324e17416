"""Scorers that keep all the fitted rows, and ask a new row's neighbours among them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalefme.core.storable import Storable
from scalefme.data.columns import Column, as_table, is_sparse
from scalefme.data.sources import Rows
from scalefme.data.statistics import check_finite
from scalefme.engine.execution import gather
from scalefme.engine.job import Job
from scalefme.engine.shards import side_by_side
from scalefme.engine.tables import Matrix, Table, dense, n_bytes
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.fme.predictors.protocol import LinearPredictor, Predictor, Scorer
from scalefme.graph.queries import look_up_neighbors
from scalefme.graph.weights import edge_weights


def _in_form(table: Table, as_sparse: bool) -> Table:
    return {"X": sparse.csr_array(table["X"]) if as_sparse else dense(table["X"])}


def _check_shard(table: Table, start: int) -> None:
    check_finite(table["X"], start)


@dataclass(frozen=True, eq=False)
class NeighborIndex(Storable):
    """The fitted rows in the graph's order, with the cells that find a new row's neighbours."""

    X: Column | Matrix
    cells: Table
    n_neighbors: int
    metric: str

    def look_up(self, job: Job, rows: Rows, values: Column | np.ndarray) -> Blocks:
        """For each shard: the "squares" to its rows' neighbours, and those rows' "values"."""
        gather(_check_shard, rows.table.blocks, rows.table.starts)
        base = as_table(self.X, "X")
        if not isinstance(self.X, Column):
            count = self.X.shape[0]
            base = base.recut(job.resources.shard_bounds(count, n_bytes(self.X) / count))
        base = job.readable_by_workers(side_by_side(base, as_table(values, "values")))
        queries = rows.table.map(_in_form, is_sparse(self.X))
        return look_up_neighbors(job, queries, base, self.cells, self.metric, self.n_neighbors)


def neighbors_mean(found: Table) -> np.ndarray:
    """The mean of the neighbours' "values", weighted by the "squares" to them."""
    weights = edge_weights(found["squares"], "mutual", 0)
    total = np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    return np.einsum("ik,ikc->ic", weights / total, found["values"])


@dataclass(frozen=True, eq=False)
class NeighborScorer(Scorer):
    """`base`, plus the weighted mean of what it missed on the nearest fitted rows."""

    base: Predictor
    index: NeighborIndex
    residuals: Column | np.ndarray

    def score_rows(self, job: Job, rows: Rows) -> Blocks:
        """An array for each shard of `rows`."""
        corrections = fuse_blocks(neighbors_mean, self.index.look_up(job, rows, self.residuals))
        return fuse_blocks(np.add, self.base.score_rows(job, rows), corrections)


def _extend(
    found: Table, linear: np.ndarray, kind: str, t: float, beta: float, is_relative: bool
) -> np.ndarray:
    weights = edge_weights(found["squares"], kind, t)
    degree = weights.sum(axis=1, keepdims=True)
    # Far from every row all weights are 0, and the linear map decides.
    pull = np.maximum(beta * degree if is_relative else beta, 1e-200)
    total = np.einsum("ik,ikc->ic", weights, found["values"]) + pull * linear
    return total / (degree + pull)


@dataclass(frozen=True, eq=False)
class GraphExtension(Scorer):
    """F for a new row by FME's own equation: between its neighbours' F and the linear map."""

    linear: LinearPredictor
    index: NeighborIndex
    F: Column | np.ndarray
    weights: str
    t: float | None
    beta: float  # the pull toward the linear map
    beta_is_relative: bool  # to the new row's degree

    def score_rows(self, job: Job, rows: Rows) -> Blocks:
        """An array for each shard of `rows`."""
        linear = self.linear.score_rows(job, rows)
        found = self.index.look_up(job, rows, self.F)
        return fuse_blocks(
            _extend, found, linear, self.weights, self.t, self.beta, self.beta_is_relative
        )
