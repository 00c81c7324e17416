"""Coarser forms of a Laplacian, made by merging strongly joined rows."""

import numpy as np
from scipy import sparse

from scalefme import constants
from scalefme.engine.tables import Matrix, Table
from scalefme.kernels.aggregates import DROPPED, aggregate
from scalefme.solvers.sparse.matrix import select_entries

_WANTED_SHRINKAGE = 0.7


def find_groups(part: Table, inverse: np.ndarray) -> np.ndarray:
    """Each row's group within its partition. A row whose `inverse` degree is 0 is DROPPED."""
    kept, outer = inverse > 0, part["outer"]
    outside = np.zeros(len(kept))
    outside[part["boundary"]] = np.maximum.reduceat(outer.data, outer.indptr[part["boundary"]])
    for least in (constants.LEAST_MERGED_STRENGTH, 0.0):
        groups = aggregate(part["inner"], inverse, 2 * outside * inverse, kept, least)
        if groups.max(initial=DROPPED) < _WANTED_SHRINKAGE * len(groups):
            break
    return groups


def membership(groups: np.ndarray, size: int | None = None) -> Matrix:
    """The matrix that copies each group's value to its rows."""
    kept = groups != DROPPED
    parts = (
        np.ones(kept.sum(), np.float32),
        groups[kept],
        np.append(0, kept.cumsum()).astype(np.int32),
    )
    size = groups.max(initial=DROPPED) + 1 if size is None else size
    return sparse.csr_array(parts, shape=(len(groups), size))


def coarsen(level: Table, ids: np.ndarray, halo_ids: np.ndarray, size: int) -> Table:
    """The groups' edges ("S"). `ids` number the groups over all partitions."""
    members = membership(level["groups"]).T.tocsr()
    S = sparse.csr_array((members.shape[0], size), dtype=np.float32)
    for edges, targets in ((level["inner"], ids), (level["outer"], halo_ids)):
        if not (is_dropped := targets == DROPPED).all():
            used, local = np.unique(targets, return_inverse=True)
            if is_dropped.any():
                edges = select_entries(edges, ~is_dropped[edges.indices])
            columns = local.astype(np.int32)[edges.indices]
            shape = (edges.shape[0], len(used))  # SciPy's product needs memory for every column
            merged = members @ sparse.csr_array((edges.data, columns, edges.indptr), shape)
            merged.sort_indices()  # here, or one task might do it for all partitions
            merged = sparse.csr_array((merged.data, used[merged.indices], merged.indptr), S.shape)
            S = S + merged if S.nnz else merged
    return {"S": S}
