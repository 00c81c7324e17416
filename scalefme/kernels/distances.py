"""What a neighbour search computes for pairs of rows."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from scalefme.kernels.compiling import kernel, readonly, twinned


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


def _unsigned(A: sparse.csr_array) -> tuple:
    return readonly(A.data), A.indices.astype(np.uint32), A.indptr.astype(np.uint64)


def sparse_multiplier(rows: sparse.csr_array) -> Callable[[sparse.csr_array, bool], np.ndarray]:
    """A -> A @ rows', dense, in a reused buffer. SciPy would build a sparse product first."""
    postings, buffer = _unsigned(rows.T.tocsr()), np.empty((0, rows.shape[0]), rows.dtype)

    def multiply(A: sparse.csr_array, _: bool) -> np.ndarray:
        nonlocal buffer
        if A.shape[0] > len(buffer):
            buffer = np.empty((A.shape[0], rows.shape[0]), rows.dtype)
        _sparse_products(_unsigned(A.tocsr()), postings, buffer[: A.shape[0]])
        return buffer[: A.shape[0]]

    return multiply


def plain_sparse_multiplier(rows: sparse.csr_array, A: sparse.csr_array) -> np.ndarray:
    return (A @ rows.T).toarray()


@kernel
def _dense_distances(
    queries: np.ndarray, base: np.ndarray, ids: np.ndarray, squares: np.ndarray
) -> None:
    last = ids.shape[1] - 1
    for i in range(ids.shape[0]):
        query, own = queries[i], ids[i]
        # Several rows at a time share the query's conversion, and their waits for memory.
        for slot in range(0, last + 1, 3):
            second, third = min(slot + 1, last), min(slot + 2, last)
            a, b, c = base[own[slot]], base[own[second]], base[own[third]]
            to_a = to_b = to_c = 0.0
            for j in range(len(query)):
                value = np.float64(query[j])
                to_a += (value - np.float64(a[j])) ** 2
                to_b += (value - np.float64(b[j])) ** 2
                to_c += (value - np.float64(c[j])) ** 2
            squares[i, third], squares[i, second], squares[i, slot] = to_c, to_b, to_a


@twinned
def listed_squares(queries: np.ndarray, base: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Squared distances from each query to its rows `ids` of `base`, in float64."""
    squares = np.empty(ids.shape)
    _dense_distances(readonly(queries), readonly(base), readonly(ids), squares)
    return squares


def plain_listed_squares(queries: np.ndarray, base: np.ndarray, ids: np.ndarray) -> np.ndarray:
    squares = [np.square(queries.astype(np.float64) - base[column]).sum(axis=1) for column in ids.T]
    return np.array(squares).T.reshape(ids.shape).copy()


@kernel
def _round(
    X: np.ndarray, origin: np.ndarray, factor: float, out: np.ndarray, norms: np.ndarray
) -> None:
    for i in range(len(X)):
        row, rounded, total = X[i], out[i], 0.0
        for j in range(len(row)):
            value = np.rint((row[j] - origin[j]) * factor)
            rounded[j] = np.int32(value)
            total += value * value
        norms[i] = total


def quantize(
    X: np.ndarray, origin: np.ndarray, factor: float, dtype: type
) -> tuple[np.ndarray, np.ndarray]:
    """(X - origin) * factor as integers, padded to a multiple of four, and their squared norms."""
    signed: np.ndarray = np.zeros((len(X), -(-X.shape[1] // 4) * 4), dtype)
    norms = np.empty(len(X), np.float32)
    _round(readonly(X), origin, factor, signed, norms)
    return signed, norms


def plain_quantize(X: np.ndarray, origin: np.ndarray, factor: float) -> np.ndarray:
    return np.pad(np.rint((X - origin) * factor), [(0, 0), (0, -X.shape[1] % 4)])
