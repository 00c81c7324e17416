"""A few thousand rows as points in the plane, by t-SNE (van der Maaten and Hinton, 2008).

At this size, all pairs in vector registers are several times as fast as scikit-learn's tree.
"""

import numpy as np

from scalefme.graph.search.copies import small_graph_lists
from scalefme.graph.weights import edge_weights, list_matrix
from scalefme.kernels.repulsion import repulsion

_NEIGHBORS, _STEPS, _EARLY_STEPS, _EXAGGERATION = 20, 300, 80, 8


def lay_out(rows: np.ndarray) -> np.ndarray:
    count = len(rows)
    centered = rows - rows.mean(axis=0)
    points = np.zeros((count, 2))
    first = np.linalg.svd(centered, full_matrices=False)[0][:, :2]
    points[:, : first.shape[1]] = first
    if count < 10:
        return points
    neighbors, squares = small_graph_lists(rows, min(_NEIGHBORS, count // 3))
    weights = edge_weights(squares - squares[:, :1], "local", 0)
    P = list_matrix(neighbors, weights / weights.sum(axis=1, keepdims=True), count)
    P = ((P + P.T) / (2 * count)).tocsr()
    owners = np.repeat(np.arange(count), np.diff(P.indptr))
    masses = P.data.copy()
    points += np.random.default_rng(0).normal(0, 1e-4, points.shape)
    velocity = np.zeros((count, 2))
    gains = np.ones((count, 2))
    for step in range(_STEPS):
        is_early = step < _EARLY_STEPS
        (x, y) = points.T.copy()
        P.data = masses / (1 + (x[owners] - x[P.indices]) ** 2 + (y[owners] - y[P.indices]) ** 2)
        attraction = P.sum(axis=1)[:, None] * points - P @ points
        gradient = (_EXAGGERATION if is_early else 1) * attraction - repulsion(points)
        gains = np.where(gradient * velocity < 0, gains + 0.2, gains * 0.8).clip(0.01)
        velocity = (0.5 if is_early else 0.8) * velocity - count / (
            _EXAGGERATION if is_early else 2
        ) * gains * gradient
        points += velocity
    return points
