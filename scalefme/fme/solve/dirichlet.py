"""An estimate of Z'MZ, from a sample of edges, that is good enough for preconditioning."""

import numpy as np
from scipy import sparse

from scalefme.data.partitions import matrices
from scalefme.engine.execution import map_reduce
from scalefme.engine.tables import Matrix, Table, dense
from scalefme.engine.tasks import Blocks
from scalefme.fme.features import Features, scaling_of
from scalefme.graph.search.metric import Scaling
from scalefme.kernels.matmul import gram
from scalefme.solvers.sparse.matrix import GraphMatrix

_EDGES_A_FEATURE = 16
_LEAST_EDGES = 4000
_BATCH = 2048


def _ends(X: Matrix, rows: np.ndarray, scaling: Scaling) -> np.ndarray:
    scaled = scaling.apply(dense(X[rows]))
    return np.column_stack([scaled, np.ones(len(rows), np.float32)])


def _sample_partition(part: Table, features: list, shared: Table, rate: float, seed: int) -> tuple:
    """Sum w (z_i - z_j)(z_i - z_j)' over edges that lie inside one shard, drawn by weight."""
    scaling = scaling_of(shared)
    rng = np.random.default_rng(seed)
    scale = part.get("scale", np.ones(len(part["diagonal"])))
    total = np.zeros((len(scaling.origin) + 1,) * 2)
    covered = 0.0
    for rows, X in matrices(features):
        edges = sparse.coo_array(part["inner"][rows, rows])
        local = scale[rows]
        # The normalised Laplacian's entries are w s_i s_j, and it differences s_i z_i.
        masses = np.cumsum(np.abs(edges.data), dtype=np.float64)
        if edges.nnz == 0 or masses[-1] == 0:
            continue
        count = int(rate * X.shape[0]) + 1
        drawn = np.searchsorted(masses, (np.arange(count) + rng.random(count)) * masses[-1] / count)
        for start in range(0, count, _BATCH):
            i = edges.row[drawn[start : start + _BATCH]]
            j = edges.col[drawn[start : start + _BATCH]]
            ratio = np.sqrt(local[i] / local[j]).astype(np.float32)[:, None]
            gaps = _ends(X, i, scaling) * ratio - _ends(X, j, scaling) / ratio
            products = gram(gaps, np.zeros(len(total)), 1.0, np.float32)[:-1, :-1]
            total += products * (masses[-1] / count / 2)
        covered += masses[-1]
    units = np.append(np.full(len(scaling.origin), scaling.scale), 1)
    everything = sum(np.abs(part[name].data).sum(dtype=np.float64) for name in ("inner", "outer"))
    return total * units * units[:, None], covered, everything


def sampled_dirichlet_form(features: Features, laplacian: GraphMatrix) -> np.ndarray:
    """An estimate of Z'MZ from a sample of the edges."""
    rate = max(_LEAST_EDGES, _EDGES_A_FEATURE * len(features.mean)) / features.n_rows
    seeds = Blocks(range(len(features.parts)))
    total, covered, everything = map_reduce(
        _sample_partition, laplacian.parts, features.parts, features.shared, rate, seeds
    )
    return total * (everything / covered) if covered else total
