"""Labels that only repeat another: copies and near copies of a labelled row.

A left-out label that leaves its copy behind is always predicted rightly. That flatters the fit,
unless the unlabelled rows have labelled copies as often, as they do in a table of a few categories.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc

from scalefme.engine.tables import Matrix, dense
from scalefme.graph.search.exact import exact_neighbors, squared_distances
from scalefme.graph.search.metric import Scaling, squared_norms

_NEAR = 0.04  # of the squared distance from a typical unlabelled row to its nearest label
_SIGNIFICANCE = 1e-4
_COMPARED_ROWS = 300


def _nearest_squares(base: Matrix, queries: Matrix | None = None) -> np.ndarray:
    nearest = exact_neighbors(base, 1, queries)
    return squared_distances(base if queries is None else queries, base, nearest)[:, 0]


def repeated_labels(labelled: Matrix, codes: np.ndarray, unlabelled: Matrix) -> np.ndarray:
    """A mask of the labels that should not count. Of each set of copies, the first one does."""
    repeated = np.zeros(len(codes), bool)
    own = _nearest_squares(labelled)
    radius = 0.0
    usual_rate = 0.0
    if unlabelled.shape[0]:
        others = _nearest_squares(
            labelled, unlabelled[:: 1 + unlabelled.shape[0] // _COMPARED_ROWS]
        )
        radius = _NEAR * np.median(others)
        usual_rate = (np.sum(others <= radius) + 1) / (len(others) + 1)
    # Copies come in pairs at least, which are one event and not two.
    n_pairs = np.sum(own <= radius) // 2
    rate = min(1.0, 2 * usual_rate)
    if not n_pairs or bdtrc(n_pairs - 1, len(codes) // 2, rate) > _SIGNIFICANCE:
        return repeated
    scaling = Scaling.around(labelled)
    rows = scaling.apply(labelled, np.float64)
    norms = squared_norms(rows)
    squares = norms[:, None] + norms - 2 * dense(rows @ rows.T)
    is_copy = squares <= radius / scaling.scale**2 + 1e-12 * norms.mean()
    groups = connected_components(sparse.csr_array(is_copy & (codes[:, None] == codes)))[1]
    repeated[:] = True
    repeated[np.unique(groups, return_index=True)[1]] = False
    return repeated
