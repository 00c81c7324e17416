"""Lists for very sparse rows. *Strangers* share no column, so their distance says nothing.

Left alone, the shortest rows, or the first of equally long ones, would be every stranger's
neighbours, and their labels would spread everywhere.
"""

import numpy as np
from scipy import sparse

from scalefme.engine.tables import Matrix
from scalefme.graph.search.exact import sharing_neighbors, squared_distances
from scalefme.graph.search.metric import squared_norms
from scalefme.kernels.neighbors import MISSING

Lists = tuple[np.ndarray, np.ndarray]  # each row's neighbours, and its squared distances to them

_HUB = 5  # times a list's length, in strangers that chose one row
_MOST_FILLED = 0.25  # of the entries. In fuller rows, 0 is a value like any other.


def _has_hubs(X: Matrix, ids: np.ndarray) -> bool:
    most = _HUB * ids.shape[1]
    is_popular = np.append(np.bincount(ids[ids != MISSING], minlength=len(ids)) > most, False)
    rows, slots = np.nonzero(is_popular[ids])
    if not len(rows) or (X[:: 1 + len(ids) // 64] != 0).mean() > _MOST_FILLED:
        return False
    used, chosen = sparse.csr_array(X != 0), ids[rows, slots]
    are_strangers = used[rows].multiply(used[chosen]).sum(axis=1) == 0
    return bool(np.bincount(chosen[are_strangers], minlength=1).max() > most)


def without_strangers(X: Matrix, ids: np.ndarray, squares: np.ndarray) -> Lists | None:
    """Lists of rows that share a column, if strangers make hubs in these.

    Places that are left go to rows far round a ring, so that no row is chosen more than another.
    """
    if not _has_hubs(X, ids):
        return None
    count, k = ids.shape
    shared = sharing_neighbors(sparse.csr_array(X), k)
    steps = 1 + np.random.default_rng(0).choice(count - 1, k, replace=False)
    spread = (np.arange(count)[:, None] + steps) % count
    spread[(spread[:, :, None] == shared[:, None, :]).any(axis=2)] = MISSING
    ids = np.hstack([shared, spread]).astype(np.int32)
    ids = np.take_along_axis(ids, np.argsort(ids == MISSING, axis=1, kind="stable")[:, :k], 1)
    squares = squared_distances(X, X, ids)
    # Or the lists of other cells would lose their true neighbours to these.
    farthest = squared_norms(X.astype(np.float64)).max() * 2
    squares[(shared == MISSING) & (ids != MISSING)] = farthest
    order = np.argsort(squares, axis=1, kind="stable")
    return np.take_along_axis(ids, order, 1), np.take_along_axis(squares, order, 1)
