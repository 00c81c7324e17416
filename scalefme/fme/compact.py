"""Rows in a few principal components, where distances and class means are cheap."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalefme.data.partitions import matrices
from scalefme.engine.job import Job
from scalefme.engine.tables import Matrix, Table
from scalefme.engine.tasks import Blocks, map_blocks
from scalefme.fme.features import predict, scaling_of
from scalefme.fme.problem import Problem
from scalefme.graph.search.metric import Scaling, squared_norms
from scalefme.graph.search.reduced import SPARE_AXES, leading_axes
from scalefme.kernels.distances import listed_squares

_COMPONENTS = 64
_FITTED_ROWS = 2048
_MOST_BASIS_ENTRIES = 2**26


@dataclass(frozen=True, eq=False)
class Compact:
    """Scaled so that the whole rows have a mean squared length of 1 about their mean."""

    basis: np.ndarray  # coefficients on Z
    variances: np.ndarray
    rows: Blocks  # float32; one pass over X makes them when they are first used
    rest: Blocks  # each row's squared length outside those components
    total: float  # the variance that they were scaled by


def project(X: Matrix, scaling: Scaling, basis: np.ndarray, total: float) -> tuple:
    """Compact rows, and their `rest`."""
    with np.errstate(over="ignore", invalid="ignore"):
        rows = np.clip(np.nan_to_num(predict(X, scaling, basis, np.float32)), -1e15, 1e15)
        if sparse.issparse(X):
            mean = scaling.origin
            squares = squared_norms(X.astype(np.float64)) - 2 * (X @ mean) + mean @ mean
        else:
            squares = listed_squares(X, scaling.origin[None], np.zeros((len(X), 1), np.int32))[:, 0]
        rest = np.clip(np.nan_to_num(squares / total - squared_norms(rows)), 0, 1e30)
    return rows.astype(np.float32), rest.astype(np.float32)


def _project_partition(part: list, shared: Table, basis: np.ndarray, total: float) -> tuple:
    found = (project(X, scaling_of(shared), basis, total) for _, X in matrices(part))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def compact_rows(job: Job, problem: Problem) -> Compact:
    """Find the principal axes on a sample, and project all rows onto them."""
    features, statistics = problem.features, problem.statistics
    rng = np.random.default_rng(problem.seed)
    sample = statistics.sample
    count = int(np.clip(_MOST_BASIS_ENTRIES // sample.shape[1] - SPARE_AXES, 2, _COMPONENTS))
    fitted = sample[np.sort(rng.permutation(sample.shape[0])[:_FITTED_ROWS])]
    axes, variances = leading_axes(fitted, count, rng)
    total = statistics.squares.sum() / statistics.n_rows or 1.0
    basis = np.vstack([axes / np.sqrt(total), np.zeros(axes.shape[1])])
    shared = job.share({"basis": basis})["basis"]
    both = map_blocks(_project_partition, features.parts, features.shared, shared, total).cached()
    return Compact(basis, variances / total, both[0], both[1], float(total))
