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
_LEAST_COMPARED, _COMPARED_ROWS = 10, 300
_MOST_DISPUTED = 0.2  # like rows that often differ in their labels were each judged on their own


def _nearest_squares(base: Matrix, queries: Matrix | None = None) -> np.ndarray:
    nearest = exact_neighbors(base, 1, queries)
    return squared_distances(base if queries is None else queries, base, nearest)[:, 0]


def _radius_and_rate(labelled: Matrix, unlabelled: Matrix) -> tuple[float, float]:
    """The squared distance of a copy, and the share of other rows that have a labelled one."""
    if unlabelled.shape[0] >= _LEAST_COMPARED:
        step = 1 + unlabelled.shape[0] // _COMPARED_ROWS
        squares = _nearest_squares(labelled, unlabelled[::step])
        radius = _NEAR * np.median(squares)
        return radius, (np.sum(squares <= radius) + 1) / (len(squares) + 1)
    # With nothing to compare with, only rows that are far nearer than chance would put them count.
    count = int(np.clip(labelled.shape[0] // 4, 1, 40))
    squares = squared_distances(labelled, labelled, exact_neighbors(labelled, count))
    return _NEAR**3 * np.median(squares[:, -1]), 0.1


def _pairs_within(X: Matrix, radius: float) -> np.ndarray:
    scaling = Scaling.around(X)
    rows = scaling.apply(X, np.float64)
    norms = squared_norms(rows)
    squares = norms[:, None] + norms - 2 * dense(rows @ rows.T)
    return squares <= radius / scaling.scale**2 + 1e-12 * norms.mean()


def repeated_labels(labelled: Matrix, codes: np.ndarray, unlabelled: Matrix) -> np.ndarray:
    """A mask of the labels that should not count. Of each set of copies, the first one does."""
    radius, usual_rate = _radius_and_rate(labelled, unlabelled)
    # Copies come in pairs at least, which are one event and not two.
    n_pairs = np.sum(_nearest_squares(labelled) <= radius) // 2
    if not n_pairs or bdtrc(n_pairs - 1, len(codes) // 2, min(1, 2 * usual_rate)) > _SIGNIFICANCE:
        return np.zeros(len(codes), bool)
    is_copy = _pairs_within(labelled, radius)
    agrees = codes[:, None] == codes
    if np.mean((is_copy & ~agrees).any(axis=1)) > _MOST_DISPUTED:
        return np.zeros(len(codes), bool)
    groups = connected_components(sparse.csr_array(is_copy & agrees))[1]
    return ~np.isin(np.arange(len(codes)), np.unique(groups, return_index=True)[1])
