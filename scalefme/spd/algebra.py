"""Functions of stacks of symmetric matrices."""

import math
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

_BATCH_ENTRIES = 2**18


def batches(count: int, entries: int) -> Iterator[slice]:
    """Ranges of items of `entries` numbers each, few enough to stay in the cache."""
    step = max(1, _BATCH_ENTRIES // entries)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def symmetric(A: np.ndarray) -> np.ndarray:
    return (A + A.mT) / 2


def times(X: np.ndarray, P: np.ndarray) -> np.ndarray:
    """X_i P for each i, as one product."""
    return (X.reshape(-1, X.shape[-1]) @ P).reshape(*X.shape[:-1], -1)


def congruence(X: np.ndarray, P: np.ndarray) -> np.ndarray:
    """P' X_i P for each i."""
    return symmetric(P.T @ times(X, P))


def from_spectrum(vectors: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (vectors * values[..., None, :]) @ vectors.mT


def apply(function: Callable[[np.ndarray], np.ndarray], A: np.ndarray) -> np.ndarray:
    """The matrix function that applies `function` to the eigenvalues."""
    values, vectors = np.linalg.eigh(A)
    return from_spectrum(vectors, function(values))


def positive_log(values: np.ndarray) -> np.ndarray:
    """Of ascending eigenvalues. Those that rounding has drowned count as the least it resolves."""
    return np.log(np.maximum(values, 1e-17 * values[..., -1:]))


def logm(A: np.ndarray) -> np.ndarray:
    return apply(positive_log, A)


def power(A: np.ndarray, exponent: float) -> np.ndarray:
    return apply(lambda values: np.exp(exponent * positive_log(values)), A)


def inverse_cholesky(A: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(A))


@cache
def packing(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The packed entries' flat places and scales, and for each (a, b) its packed place."""
    rows, columns = np.tril_indices(side)
    places = np.empty((side, side), np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows * side + columns, np.where(rows == columns, 1, math.sqrt(2)), places


def side_of(packed: np.ndarray) -> int:
    return math.isqrt(2 * packed.shape[-1])


def pack(A: np.ndarray) -> np.ndarray:
    """Lower triangles as rows, scaled so that their dot products are the matrices' own."""
    entries, scales, _ = packing(A.shape[-1])
    return A.reshape(len(A), -1).take(entries, axis=1) * scales


def unpack(packed: np.ndarray) -> np.ndarray:
    _, scales, places = packing(side_of(packed))
    return (packed / scales).take(places, axis=1)
