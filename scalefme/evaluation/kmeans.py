"""k-means over partitions: k-means++ and restarts on a sample, then Lloyd's steps on all rows."""

import numpy as np
from scipy import sparse

from scalefme.data.statistics import random_keys
from scalefme.engine.execution import gather, map_reduce
from scalefme.engine.tables import Table, concatenate
from scalefme.engine.tasks import Blocks
from scalefme.engine.threads import single_threaded

_RESTARTS = 20
_SAMPLE_ROWS, _SAMPLE_ROWS_A_CLUSTER = 4096, 20
_TOL = 1e-5
_BATCH_ENTRIES = 2**16


def nearest_centers(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    # About the centres' mean, so that an offset does not cancel.
    origin = centers.mean(axis=0)
    centers, step = centers - origin, max(1, _BATCH_ENTRIES // len(centers))
    halves = np.einsum("ij,ij->i", centers, centers) / 2
    batches = (points[start : start + step] - origin for start in range(0, len(points), step))
    nearest = [(batch @ centers.T - halves).argmax(axis=1) for batch in batches]
    return np.concatenate([np.zeros(0, np.intp), *nearest])


def cluster_sums(points: np.ndarray, clusters: np.ndarray, count: int) -> tuple:
    """The sum of each cluster's points, and its size."""
    n_rows = len(clusters)
    members = sparse.csc_array((np.ones(n_rows), clusters, np.arange(n_rows + 1)), (count, n_rows))
    return members @ points, np.bincount(clusters, minlength=count)


def _sums(part: Table) -> tuple[np.ndarray, int]:
    return part["points"].sum(axis=0, dtype=np.float64), len(part["points"])


def _squares(part: Table, mean: np.ndarray) -> np.ndarray:
    offsets = part["points"] - mean
    return np.einsum("ij,ij->i", offsets, offsets)


def _total_squares(part: Table, mean: np.ndarray) -> float:
    return _squares(part, mean).sum()


def _draw(part: Table, mean: np.ndarray, even: float, by_square: float, seed: int) -> Table:
    """Far rows are likelier, and weigh less, so that a small distant cluster is not missed."""
    chances = np.minimum(even + by_square * _squares(part, mean), 1)
    drawn = random_keys(part["row"], seed) < chances
    return {name: part[name][drawn] for name in part} | {"weights": 1 / chances[drawn]}


def _seed_centers(sample: Table, count: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    order = np.argsort(sample["row"])  # so that partitions have no effect
    points = sample["points"][order].astype(np.float64)
    weights = sample["weights"][order]
    if len(distinct := np.unique(points, axis=0)) <= count:
        return distinct
    search = KMeans(count, n_init=_RESTARTS, random_state=seed)
    return search.fit(points, sample_weight=weights).cluster_centers_


def _assign(part: Table, centers: np.ndarray, mean: np.ndarray) -> tuple:
    points = part["points"] - mean
    return cluster_sums(points, nearest_centers(points, centers), len(centers))


def kmeans(parts: Blocks, count: int, seed: int) -> np.ndarray:
    """The centres of up to `count` clusters: fewer if there are fewer distinct points.

    Each part holds "points", and their "row" numbers. It is used many times.
    """
    sums, n_rows = map_reduce(_sums, parts)
    if not n_rows:
        return np.zeros((0, len(sums)))
    mean = sums / n_rows
    size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_CLUSTER * count)
    total = map_reduce(_total_squares, parts, mean)
    sample = concatenate(gather(_draw, parts, mean, size / n_rows, size / (total or 1), seed))
    centers = single_threaded(_seed_centers, sample, count, seed) - mean
    inertia = np.inf
    while True:
        sums, sizes = map_reduce(_assign, parts, centers, mean)
        centers[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
        last = inertia
        inertia = max(0, total - np.vdot(sums, centers))
        if last - inertia <= _TOL * inertia:
            return centers + mean
