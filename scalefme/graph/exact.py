"""Exact nearest neighbours inside one task, by matrix products on tiles that fit the cache."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from scalefme.engine.kernels import frozen, kernel
from scalefme.engine.lanes import HAS_WIDE_VECTORS
from scalefme.engine.matmul import panels_of, row_products, shift_and_scale
from scalefme.engine.tables import Matrix, Table

MISSING = -1
_TILE = 512
_SPARSE_TILE = 2048
# Squared distances below this share of a row's squared norm drown in float32 rounding.
_FLOAT32_RESOLUTION = 1e-4


def squared_norms(X: Matrix) -> np.ndarray:
    return X.multiply(X).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)


def in_metric(X: Matrix, metric: str) -> Matrix:
    """Rows whose Euclidean distances rank neighbours as `metric` does."""
    if metric == "euclidean":
        return X
    X = X.astype(np.float64)
    norms = np.sqrt(squared_norms(X))[:, None]
    # Zero rows get a direction of their own, or they would be near to every row.
    zero = (norms == 0).astype(np.float64)
    if sparse.issparse(X):
        return sparse.hstack([X.multiply(1 / (norms + zero)), sparse.csr_array(zero)], format="csr")
    return np.hstack([X / (norms + zero), zero])


class Frame(NamedTuple):
    """An origin and a unit in which rows are accurate as float32. Sparse rows are not shifted."""

    origin: np.ndarray
    unit: float

    @classmethod
    def around(cls, X: Matrix) -> "Frame":
        if sparse.issparse(X):
            return cls(np.zeros(X.shape[1]), float(np.abs(X.data).max(initial=0) or 1))
        few = X[:: max(1, len(X) // 32)].astype(np.float64)
        origin = np.sort(few, axis=0)[len(few) // 2]  # a median: outliers must not move it
        return cls(origin, float(np.abs(few - origin).max() or np.abs(origin).max() or 1))

    def place(self, X: Matrix, dtype: type = np.float32) -> Matrix:
        if sparse.issparse(X):
            return (X.astype(np.float64) / self.unit).astype(dtype)
        out = np.empty(X.shape, dtype)
        shift_and_scale(frozen(X), frozen(self.origin), 1 / self.unit, out)
        return out


@kernel
def _insert(distances: np.ndarray, ids: np.ndarray, row: int, distance: float, id: int) -> None:
    slot = distances.shape[1] - 1
    while slot > 0 and distances[row, slot - 1] > distance:
        distances[row, slot] = distances[row, slot - 1]
        ids[row, slot] = ids[row, slot - 1]
        slot -= 1
    distances[row, slot] = distance
    ids[row, slot] = id


@kernel
def _offer_tile(
    products: np.ndarray,
    top: int,
    left: int,
    query_norms: np.ndarray,
    base_norms: np.ndarray,
    distances: np.ndarray,
    ids: np.ndarray,
    mutual: bool,
    scratch: tuple,
) -> None:
    """Offer each pair to its query's list and, if `mutual`, to its base row's list too."""
    width, last = products.shape[1], distances.shape[1] - 1
    norms = base_norms[left : left + width]
    limits, flags, words = scratch
    for j in range(width):
        limits[j] = distances[left + j, last] if mutual else -np.inf
    for i in range(products.shape[0]):
        row, line, norm = top + i, products[i], query_norms[top + i]
        limit = distances[row, last]
        # Nearly every pair fails both limits, so flag with vector code and skip eight at a time.
        for j in range(width):
            distance = norm + norms[j] - (line[j] + line[j])
            flags[j] = (distance < limit) | (distance < limits[j])
        first = i + 1 if mutual and top == left else 0
        for word in range(first // 8, len(words)):
            if words[word] == 0:
                continue
            for j in range(max(first, 8 * word), 8 * word + 8):
                if flags[j]:
                    distance = norm + norms[j] - (line[j] + line[j])
                    if distance < distances[row, last]:
                        _insert(distances, ids, row, distance, left + j)
                    if distance < limits[j]:
                        _insert(distances, ids, left + j, distance, row)
                        limits[j] = distances[left + j, last]


@kernel
def _sparse_products(rows: tuple, postings: tuple, out: np.ndarray) -> None:
    """Both are CSR. Indices are unsigned, which spares numba a check of each one's sign."""
    values, columns, starts = rows
    weights, others, first = postings
    for i in range(len(out)):
        line = out[i]
        for j in range(len(line)):
            line[j] = 0
        for entry in range(starts[i], starts[i + 1]):
            value, column = values[entry], columns[entry]
            for posting in range(first[column], first[column + 1]):
                line[others[posting]] += value * weights[posting]


def _sparse_multiplier(rows: Matrix) -> Callable[[Matrix, bool], np.ndarray]:
    """SciPy would build a sparse product first, although hardly any of it is zero."""

    def parts(A: Matrix) -> tuple:
        return frozen(A.data), A.indices.astype(np.uint32), A.indptr.astype(np.uint64)

    postings, buffer = parts(rows.T.tocsr()), np.empty((_SPARSE_TILE, rows.shape[0]), rows.dtype)

    def multiply(A: Matrix, _: bool) -> np.ndarray:
        _sparse_products(parts(A.tocsr()), postings, buffer[: A.shape[0]])
        return buffer[: A.shape[0]]

    return multiply


def _multiplier(rows: Matrix) -> Callable[[Matrix, bool], np.ndarray]:
    """A function that gives A @ rows' or, when told so, at least its part above the diagonal."""
    if sparse.issparse(rows):
        return _sparse_multiplier(rows)
    if rows.dtype != np.float32 or not HAS_WIDE_VECTORS:
        return lambda A, _: np.ascontiguousarray(A @ rows.T)
    panels = panels_of(rows)

    def multiply(A: np.ndarray, upper: bool) -> np.ndarray:
        out = np.zeros((len(A), len(rows)), np.float32)
        row_products(A, panels, out, upper)
        return out

    return multiply


def search_tiles(
    queries: Matrix,
    base: Matrix,
    norms: np.ndarray,
    base_norms: np.ndarray,
    k: int,
    multiplier: Callable,
) -> tuple[np.ndarray, np.ndarray]:
    """Ids and squared distances. If `norms` is `base_norms`, the queries are the rows of `base`."""
    mutual = norms is base_norms
    distances = np.full((len(norms), k), np.inf, norms.dtype)
    ids = np.full((len(norms), k), MISSING, np.int32)
    tile = _SPARSE_TILE if sparse.issparse(base) else _TILE
    for left in range(0, base.shape[0], tile):
        multiply, width = multiplier(base[left : left + tile]), min(tile, base.shape[0] - left)
        words = np.zeros(-(-width // 8), np.uint64)
        scratch = np.empty(width, norms.dtype), words.view(np.uint8), words
        for top in reversed(range(0, left + 1 if mutual else len(norms), tile)):
            products = multiply(queries[top : top + tile], mutual and top == left)
            _offer_tile(products, top, left, norms, base_norms, distances, ids, mutual, scratch)
    return ids, distances


def _search(queries: Matrix, base: Matrix, k: int) -> tuple[np.ndarray, bool]:
    """The ids, and whether the type's precision sufficed."""
    base_norms = squared_norms(base)
    norms = base_norms if queries is base else squared_norms(queries)
    ids, distances = search_tiles(queries, base, norms, base_norms, k, _multiplier)
    blurred = ~(distances[:, -1] >= _FLOAT32_RESOLUTION * norms)
    return ids, blurred.mean() <= 1e-3 and np.isfinite(base_norms).all()


def exact_neighbors(base: Matrix, k: int, queries: Matrix | None = None) -> np.ndarray:
    """The `k` nearest rows of `base` to each query. Without queries, to each of its other rows."""
    frame = Frame.around(base)
    for dtype in (np.float32, np.float64):
        with np.errstate(over="ignore", invalid="ignore"):
            placed = frame.place(base, dtype)
            ids, sharp = _search(
                placed if queries is None else frame.place(queries, dtype), placed, k
            )
        if sharp:
            break
    return ids


@kernel
def _dense_distances(queries: np.ndarray, base: np.ndarray, ids: np.ndarray) -> np.ndarray:
    squares = np.empty(ids.shape)
    for i in range(ids.shape[0]):
        for slot in range(ids.shape[1]):
            query, other, total = queries[i], base[ids[i, slot]], 0.0
            for j in range(len(query)):
                total += (np.float64(query[j]) - np.float64(other[j])) ** 2
            squares[i, slot] = total
    return squares


def squared_distances(queries: Matrix, base: Matrix, ids: np.ndarray) -> np.ndarray:
    """From each query to its rows `ids` of `base`, by differences: duplicates get exactly 0."""
    if sparse.issparse(base):
        queries, base = queries.astype(np.float64), base.astype(np.float64)
        squares = np.column_stack([squared_norms(queries - base[column]) for column in ids.T])
    else:
        squares = _dense_distances(frozen(queries), frozen(base), frozen(ids))
    squares[ids == MISSING] = np.inf
    return squares


@kernel
def _best_candidates(
    owners: np.ndarray,
    flat: np.ndarray,
    distances: np.ndarray,
    best: np.ndarray,
    places: np.ndarray,
) -> None:
    k = best.shape[1]
    for i in range(len(owners)):
        owner = owners[i]
        for slot in range(k):
            new = distances[i, slot] < best[owner, k - 1]
            for held in range(k if new else 0):
                new &= (
                    places[owner, held] == MISSING
                    or flat[places[owner, held]] != flat[i * k + slot]
                )
            if new:
                _insert(best, places, owner, distances[i, slot], i * k + slot)


def merge_lists(lists: Table, owners: np.ndarray, n_owners: int) -> tuple[np.ndarray, np.ndarray]:
    """Each owner's least "squares" to distinct "neighbors", and their flat places in `lists`."""
    ids, squares = frozen(lists["neighbors"]), frozen(lists["squares"])
    shape = (n_owners, ids.shape[1])
    best, places = np.full(shape, np.inf), np.full(shape, MISSING, np.int64)
    _best_candidates(owners.astype(np.int64), ids.ravel(), squares, best, places)
    return best, places
