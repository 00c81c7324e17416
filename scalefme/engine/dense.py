"""Dense products that a BLAS does slowly: thin ones with rows that are first shifted and scaled.

Each converts a few rows at a time into a tile that stays in the cache, so X is read once and never
copied. With AVX-512 the same loop also serves the neighbour search, since OpenBLAS falls back to
half-width kernels on processors that it does not know.
"""

import numba
import numpy as np

from scalefme.engine import lanes
from scalefme.engine.kernels import frozen, kernel

_PANEL = lanes.WIDE_BYTES // 4
_EXPAND_ROWS, _REDUCE_ROWS = 6, 96
_SUMMED_ROWS = 24 * _REDUCE_ROWS  # in the products' own precision, before float64 takes over


@numba.njit(inline="always")
def _add_panel(
    A: np.ndarray, B: np.ndarray, column: int, out: np.ndarray, to: int, zero: object
) -> None:
    """out[:, to : to + lanes] += A @ B[:, column : column + lanes], six rows at a time."""
    last = len(A) - 1
    for top in range(0, len(A), 6):
        i1, i2, i3 = min(top + 1, last), min(top + 2, last), min(top + 3, last)
        i4, i5 = min(top + 4, last), min(top + 5, last)
        t0 = t1 = t2 = t3 = t4 = t5 = zero
        for j in range(A.shape[1]):
            b = lanes.load(zero, B, j, column)
            t0 = lanes.add_multiple(t0, b, A[top, j])
            t1 = lanes.add_multiple(t1, b, A[i1, j])
            t2 = lanes.add_multiple(t2, b, A[i2, j])
            t3 = lanes.add_multiple(t3, b, A[i3, j])
            t4 = lanes.add_multiple(t4, b, A[i4, j])
            t5 = lanes.add_multiple(t5, b, A[i5, j])
        totals = (t0, t1, t2, t3, t4, t5)
        for k in range(min(6, len(A) - top)):
            before = lanes.load(zero, out, top + k, to)
            lanes.store(out, top + k, to, lanes.add_multiple(before, totals[k], 1))


@kernel
def shift_and_scale(X: np.ndarray, origin: np.ndarray, factor: float, out: np.ndarray) -> None:
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            out[i, j] = (X[i, j] - origin[j]) * factor


@kernel
def _expand(
    X: np.ndarray,
    origin: np.ndarray,
    factor: float,
    W: np.ndarray,
    tile: np.ndarray,
    out: np.ndarray,
) -> None:
    for top in range(0, len(X), len(tile)):
        rows = X[top : top + len(tile)]
        shift_and_scale(rows, origin, factor, tile)
        for column in range(0, W.shape[1], lanes.NARROW):
            _add_panel(tile[: len(rows)], W, column, out[top:], column, lanes.narrow_zeros(out))


def expand(X: np.ndarray, origin: np.ndarray, factor: float, W: np.ndarray) -> np.ndarray:
    """((X - origin) * factor) @ W, in the type of W."""
    out, tile = np.zeros((len(X), W.shape[1]), W.dtype), np.empty((_EXPAND_ROWS, len(W)), W.dtype)
    _expand(frozen(X), frozen(origin), factor, frozen(W), tile, out)
    return out


@kernel
def _add_moments(V: np.ndarray, tile: np.ndarray, out: np.ndarray, upper: bool) -> None:
    zero = lanes.wide_zeros(out)
    step = lanes.WIDE_BYTES // out.itemsize
    for column in range(0, out.shape[1], step):
        _add_panel(
            V.T[: column + step if upper else len(out)][: len(out)], tile, column, out, column, zero
        )


@kernel
def _reduce(
    X: np.ndarray,
    origin: np.ndarray,
    factor: float,
    V: np.ndarray,
    tile: np.ndarray,
    out: np.ndarray,
) -> None:
    for top in range(0, len(X), len(tile)):
        rows = X[top : top + len(tile)]
        shift_and_scale(rows, origin, factor, tile)
        # Without V, the tile takes its place.
        left = V[top : top + len(rows)] if len(V) else tile[: len(rows)]
        _add_moments(left, tile, out, len(V) == 0)


def _moments(
    X: np.ndarray, origin: np.ndarray, factor: float, V: np.ndarray, height: int
) -> np.ndarray:
    """V' [(X - origin) * factor, 1]."""
    width = X.shape[1] + 1
    # An odd number of cache lines, or the rows of a column would compete for the same few.
    tile = np.ones((_REDUCE_ROWS, -(-width // 32) * 32 + 64 // V.itemsize), V.dtype)
    total, step = np.zeros((height, width)), _SUMMED_ROWS if V.itemsize == 4 else max(len(X), 1)
    for start in range(0, len(X), step):
        out, rows = np.zeros(total.shape, V.dtype), slice(start, start + step)
        _reduce(frozen(X[rows]), frozen(origin), factor, V[rows], tile, out)
        total += out
    return total


def reduce(
    X: np.ndarray, origin: np.ndarray, factor: float, V: np.ndarray, dtype: type
) -> np.ndarray:
    """((X - origin) * factor)' @ V, with products in `dtype`."""
    return _moments(X, origin, factor, np.array(V, dtype, order="C"), V.shape[1])[:, :-1].T


def gram(X: np.ndarray, origin: np.ndarray, factor: float, dtype: type) -> np.ndarray:
    """Z'Z for Z = [(X - origin) * factor, 1], with products in `dtype`."""
    upper = np.triu(_moments(X, origin, factor, np.empty((0, 0), dtype), X.shape[1] + 1))
    return upper + np.triu(upper, 1).T


def panels_of(rows: np.ndarray) -> np.ndarray:
    """float32 `rows`, laid out for `row_products`."""
    padded = np.zeros((-(-len(rows) // _PANEL), _PANEL, rows.shape[1]), np.float32)
    padded.reshape(-1, rows.shape[1])[: len(rows)] = rows
    return padded.transpose(0, 2, 1).copy()


@kernel
def row_products(A: np.ndarray, panels: np.ndarray, out: np.ndarray, upper: bool) -> None:
    """out += A @ rows', for the `panels_of` those rows. If `upper`, only above the diagonal."""
    for index in range(len(panels)):
        rows = A[: (index + 1) * _PANEL if upper else len(A)]
        _add_panel(rows, panels[index], 0, out, index * _PANEL, lanes.wide_zeros(out))
