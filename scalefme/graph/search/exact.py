"""Exact nearest neighbours inside one task, by matrix products on tiles that fit the cache."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from scalefme.engine.tables import Matrix
from scalefme.graph.search.metric import Scaling, squared_norms
from scalefme.kernels.compiling import avoiding_compilation
from scalefme.kernels.distances import listed_squares, sparse_multiplier
from scalefme.kernels.lanes import HAS_WIDE_VECTORS
from scalefme.kernels.matmul import panels_of, row_products
from scalefme.kernels.neighbors import MISSING, search_tiles

# Squared distances below this share of a row's squared norm drown in float32 rounding.
FLOAT32_RESOLUTION = 1e-4
_FEW_QUERIES = 4  # for which laying out the base for products does not pay


def multiplier_of(rows: Matrix) -> Callable[[Matrix, bool], np.ndarray]:
    """A function that gives A @ rows' or, when told so, at least its part above the diagonal."""
    if sparse.issparse(rows):
        return sparse_multiplier(rows)
    if rows.dtype != np.float32 or not HAS_WIDE_VECTORS:
        return lambda A, _: np.ascontiguousarray(A @ rows.T)
    panels = panels_of(rows)

    def multiply(A: np.ndarray, upper: bool) -> np.ndarray:
        out = np.zeros((len(A), len(rows)), np.float32)
        row_products(A, panels, out, upper)
        return out

    return multiply


def search_scaled(
    queries: Matrix, base: Matrix, k: int, extra: np.ndarray | int = 0
) -> tuple[np.ndarray, bool]:
    """The ids, and whether the type's precision sufficed. `extra` adds to the rows' squares."""
    base_norms = squared_norms(base) + extra
    norms = base_norms if queries is base else squared_norms(queries)
    ids, distances = search_tiles(queries, base, norms, base_norms, k, multiplier_of)
    blurred = ~(distances[:, -1] >= FLOAT32_RESOLUTION * norms)
    return ids, blurred.mean() <= 1e-3 and np.isfinite(base_norms).all()


def _by_differences(base: np.ndarray, k: int, queries: np.ndarray) -> np.ndarray:
    ids = np.tile(np.arange(len(base), dtype=np.int32), (len(queries), 1))
    nearest = np.full((len(queries), k), MISSING, np.int32)
    for own, squares in zip(nearest, listed_squares(queries, base, ids), strict=True):
        last = min(k, len(base)) - 1
        near = np.flatnonzero(squares <= np.partition(squares, last)[last])
        own[: len(near)] = near[np.argsort(squares[near], kind="stable")[:k]]
    return nearest


def exact_neighbors(base: Matrix, k: int, queries: Matrix | None = None) -> np.ndarray:
    """The `k` nearest rows of `base` to each query. Without queries, to each of its other rows."""
    if queries is not None and queries.shape[0] <= _FEW_QUERIES and not sparse.issparse(base):
        return _by_differences(base, k, queries)
    scaling = Scaling.around(base)
    for dtype in (np.float32, np.float64):
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = scaling.apply(base, dtype)
            ids, sharp = search_scaled(
                scaled if queries is None else scaling.apply(queries, dtype), scaled, k
            )
        if sharp:
            break
    return ids


def _sharing_multiplier(rows: Matrix) -> Callable[[Matrix, bool], np.ndarray]:
    multiply = sparse_multiplier(rows)

    def where_shared(A: Matrix, upper: bool) -> np.ndarray:
        products = multiply(A, upper)
        products[products == 0] = -np.inf
        return products

    return where_shared


def sharing_neighbors(X: Matrix, k: int) -> np.ndarray:
    """Each sparse row's `k` nearest among those that share a column with it, and then MISSING."""
    scaled = Scaling.around(X).apply(X, np.float64)
    norms = squared_norms(scaled)
    with avoiding_compilation(False):  # the twin makes its own products
        return search_tiles(scaled, scaled, norms, norms, k, _sharing_multiplier)[0]


def squared_distances(queries: Matrix, base: Matrix, ids: np.ndarray) -> np.ndarray:
    """From each query to its rows `ids` of `base`, by differences: duplicates get exactly 0."""
    if sparse.issparse(base):
        queries, base = queries.astype(np.float64), base.astype(np.float64)
        squares = np.column_stack([squared_norms(queries - base[column]) for column in ids.T])
    else:
        squares = listed_squares(queries, base, ids)
    squares[ids == MISSING] = np.inf
    return squares
