"""LLE's matrix M = (I - R)'(I - R), where R rebuilds each row from its neighbours."""

import numpy as np
from scipy import sparse

from scalefme.engine.job import Job, materialize
from scalefme.engine.shards import Sharded
from scalefme.engine.shuffle import Routed, fetch_rows
from scalefme.engine.storage.scratch import Scratch
from scalefme.engine.tables import Matrix, Table
from scalefme.engine.tasks import fuse_blocks
from scalefme.fme.problem import Problem
from scalefme.graph.search.metric import in_metric
from scalefme.graph.weights import list_matrix, route_entries, sum_entries
from scalefme.solvers.sparse.matrix import GraphMatrix

# Added to each local Gram matrix's diagonal, as a share of its trace (Saul and Roweis, 2003).
_REGULARIZATION = 1e-3
_BATCH_ROWS = 1024


def _with_own(lists: Table, start: int) -> np.ndarray:
    own = np.arange(start, start + len(lists["neighbors"]), dtype=np.int32)[:, None]
    return np.hstack([own, np.where(lists["neighbors"] < 0, own, lists["neighbors"])])


def _wanted(lists: Table, start: int) -> np.ndarray:
    return np.unique(_with_own(lists, start))


def _local_grams(X: Matrix, ids: np.ndarray) -> np.ndarray:
    """For each row of `ids`, the Gram matrix of the gaps from its first row to the others."""
    if not sparse.issparse(X):
        gaps = X[ids[:, 1:]].astype(np.float64) - X[ids[:, :1]]
        return gaps @ gaps.transpose(0, 2, 1)
    count = len(ids)
    k = ids.shape[1] - 1
    gaps = X[ids[:, 1:].ravel()].astype(np.float64) - X[ids[:, 0].repeat(k)]
    every = (gaps @ gaps.T).toarray().reshape(count, k, count, k)
    return every[np.arange(count), :, np.arange(count)]


def _reconstruction_weights(grams: np.ndarray) -> np.ndarray:
    traces = np.trace(grams, axis1=1, axis2=2)
    ridge = (
        _REGULARIZATION * np.where(traces > 0, traces, 1)[:, None, None] * np.eye(grams.shape[1])
    )
    weights = np.linalg.solve(grams + ridge, np.ones(grams.shape[1]))
    return weights / weights.sum(axis=1, keepdims=True)


def _route_products(
    lists: Table, fetched: Table, start: int, metric: str, bounds: np.ndarray
) -> Routed:
    positions = _with_own(lists, start)
    ids = np.searchsorted(np.unique(positions), positions)
    X = in_metric(fetched["X"], metric)
    step = max(1, _BATCH_ROWS // ids.shape[1])
    batches = (_local_grams(X, ids[first : first + step]) for first in range(0, len(ids), step))
    R = np.vstack([_reconstruction_weights(grams) for grams in batches])
    errors = list_matrix(positions, np.hstack([np.ones((len(R), 1)), -R]), int(bounds[-1]))
    entries = (errors.T @ errors).tocoo()
    return route_entries(entries.row, entries.col, entries.data, bounds)


def reconstruction_matrix(job: Job, problem: Problem) -> GraphMatrix:
    """LLE's (I - R)'(I - R), where R rebuilds each row from its neighbours."""
    table = problem.layout.rows.table
    metric = problem.settings.metric
    lists = problem.graph.lists.recut(table.bounds)

    def build(scratch: Scratch) -> Sharded:
        with job.progress.step("reconstruction weights"):
            runs = scratch.child("runs")
            fetched = fetch_rows(runs, table, fuse_blocks(_wanted, lists.blocks, lists.starts))
            routed = fuse_blocks(
                _route_products, lists.blocks, fetched, lists.starts, metric, table.bounds
            )
            matrix = materialize(scratch, sum_entries(runs, routed, table.bounds))
            runs.remove()
            return matrix

    return GraphMatrix.partition(
        job.stage("reconstruction", build), problem.layout.bounds, laplacian=False
    )
