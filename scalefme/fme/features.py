"""Products with Z = [X - mean, 1], by partitions. No centred copy of X is ever made.

Coefficients have d + 1 rows: the weights, then the value at the mean row.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from scalefme import constants
from scalefme.data.partitions import matrices, partition_rows
from scalefme.data.sources import Rows
from scalefme.data.statistics import Statistics
from scalefme.engine.execution import map_reduce
from scalefme.engine.job import Job
from scalefme.engine.resources import Resources, setting
from scalefme.engine.tables import Matrix, Table, stack
from scalefme.engine.tasks import Blocks, Inline, Node, add, add_up, fuse_blocks, map_blocks
from scalefme.graph.search.metric import Scaling
from scalefme.kernels import matmul
from scalefme.kernels.vectors import column_sums

# Beyond this many features a d x d matrix costs more than iterating without one.
_WIDE_DENSE, _WIDE_SPARSE = 4096, 2048


def scaling_of(shared: Table) -> Scaling:
    """The mean and scale that `Features.shared` holds."""
    return Scaling(shared["mean"], float(shared["scale"][0]))


def predict(
    X: Matrix, scaling: Scaling, coefficients: np.ndarray, dtype: type = np.float64
) -> np.ndarray:
    """Z @ coefficients for the rows X, in the precision `dtype`."""
    weights = coefficients[:-1]
    constant = coefficients[-1]
    if sparse.issparse(X):
        return X @ weights + (constant - scaling.origin @ weights)
    weights = (weights * scaling.scale).astype(dtype)
    return matmul.expand(X, scaling.origin, 1 / scaling.scale, weights, constant)


def _expand(part: list, shared: Table, coefficients: np.ndarray, dtype: type) -> np.ndarray:
    scaling = scaling_of(shared)
    return stack([predict(X, scaling, coefficients, dtype) for _, X in matrices(part)])


def _moments(X: Matrix, scaling: Scaling, V: np.ndarray, dtype: type) -> np.ndarray:
    if sparse.issparse(X):
        sums = column_sums(V)
        return np.vstack([X.T @ V.astype(np.float64) - np.outer(scaling.origin, sums), sums])
    moments = matmul.reduce(X, scaling.origin, 1 / scaling.scale, V, dtype)
    moments[:-1] *= scaling.scale
    return moments


def _reduce(part: list, shared: Table, V: np.ndarray, dtype: type) -> np.ndarray:
    return reduce(
        add, (_moments(X, scaling_of(shared), V[rows], dtype) for rows, X in matrices(part))
    )


def scatter(X: Matrix, scaling: Scaling, dtype: type = np.float64) -> np.ndarray:
    """Z'Z for the rows X."""
    if not sparse.issparse(X):
        units = np.append(np.full(X.shape[1], scaling.scale), 1)
        return matmul.gram(X, scaling.origin, 1 / scaling.scale, dtype) * units * units[:, None]
    X = X.astype(np.float64)
    mean = scaling.origin
    sums = X.sum(axis=0) - X.shape[0] * mean
    cross = np.outer(sums + X.shape[0] * mean / 2, mean)
    return np.block([[(X.T @ X).toarray() - cross - cross.T, sums[:, None]], [sums, X.shape[0]]])


def _gram(part: list, shared: Table) -> np.ndarray:
    return reduce(add, (scatter(X, scaling_of(shared)) for _, X in matrices(part)))


@dataclass(frozen=True, eq=False)
class Features:
    """X by partitions, with its mean and scale, which every task shares."""

    parts: Blocks
    shared: Node
    mean: np.ndarray
    n_rows: int
    wide: bool

    @classmethod
    def partition(
        cls, job: Job, rows: Rows, statistics: Statistics, bounds: np.ndarray
    ) -> "Features":
        """Cut the rows at `bounds`, and keep them in the workers' memory if they fit."""
        # A power of two, so that dividing by it is exact.
        scale = 2.0 ** np.round(np.log2(statistics.squares.max() / len(rows) or 1) / 2)
        shared = job.share({"mean": statistics.mean, "scale": np.array([scale])})
        wide = rows.n_features > setting("wide", _WIDE_SPARSE if rows.sparse else _WIDE_DENSE)
        parts = partition_rows(job, rows, bounds, constants.SOLVER_BYTES)
        return cls(parts, shared, statistics.mean, len(rows), wide)

    def expand(self, coefficients: Inline, dtype: type = np.float64) -> Blocks:
        """Z @ coefficients. Each use of the result is one pass over X."""
        return fuse_blocks(_expand, self.parts, self.shared, coefficients, dtype)

    def reduce(self, V: Blocks, dtype: type = np.float64) -> Node:
        """Z'V, in one pass over X."""
        return add_up(map_blocks(_reduce, self.parts, self.shared, V, dtype))

    def gram(self, rows: Rows, resources: Resources) -> np.ndarray:
        """Z'Z, in one pass over X. Workers that hold no partition help, by reading the `rows`."""
        parts = self.parts
        if len(parts) < resources.workers:
            parts = Blocks([shard] for shard in rows.table.shards)
        return map_reduce(_gram, parts, self.shared)
