"""From codes to clusters: k-means on V, with each column times its concept's length."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from scalefme.data.labels import Labels
from scalefme.engine.execution import map_reduce
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, map_blocks
from scalefme.evaluation.kmeans import kmeans, nearest_centers
from scalefme.factorization.passes import class_sums


def _points(rows: Table, row_numbers: np.ndarray, lengths: np.ndarray) -> Table:
    coded = rows["V"].any(axis=1)
    points = (rows["V"][coded] * lengths).astype(rows["V"].dtype)
    return {"points": points, "row": row_numbers[coded]}


def _class_codes(rows: Table, n_classes: int) -> np.ndarray:
    return class_sums(rows["V"], rows["code"], n_classes)


def find_clusters(
    rows: Blocks, row_numbers: Blocks, U: np.ndarray, labels: Labels, seed: int
) -> Table:
    """The clusters' "centers" and "names". As many clusters as classes are named after those."""
    k, lengths = len(U), np.linalg.norm(U, axis=1)
    centers = kmeans(map_blocks(_points, rows, row_numbers, lengths).cached(), k, seed)
    centers = centers if len(centers) else np.diag(lengths)
    if len(labels.classes) != k:
        return {"centers": centers, "names": np.arange(len(centers))}
    classes = map_reduce(_class_codes, rows, k) / labels.counts[:, None] * lengths
    _, matched = linear_sum_assignment(cdist(centers, classes, "sqeuclidean"))
    return {"centers": centers, "names": labels.classes[matched]}


def cluster_names(V: np.ndarray, nearest: np.ndarray, state: Table) -> np.ndarray:
    """A zero code says nothing, so its row joins the cluster that most uses its nearest concept."""
    centers = state["centers"]
    by_code = nearest_centers(V * np.linalg.norm(state["U"], axis=1), centers)
    return state["names"][np.where(V.any(axis=1), by_code, centers.argmax(axis=0)[nearest])]
