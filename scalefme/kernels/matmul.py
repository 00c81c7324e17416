"""Dense products that a BLAS does slowly: thin ones with rows that are first shifted and scaled.

Each converts a few rows at a time into a tile that stays in the cache, so X is read once and never
copied. With AVX-512 the same loop also serves the neighbour search, since OpenBLAS falls back to
half-width kernels on processors that it does not know. Without, the registers hold only a thin
product in float32, and the tiles of the others go to the BLAS.
"""

from collections.abc import Callable, Iterator

import numba
import numpy as np

from scalefme.kernels import lanes
from scalefme.kernels.compiling import kernel, readonly, twinned
from scalefme.kernels.vectors import column_sums

_PANEL = lanes.WIDE_BYTES // 4
_TILE_ROWS, _STRIP_ROWS = 96, 32
_MOST_PANEL_ROWS = 516  # that stay in the cache from one panel to the next
_LEAST_LEAD = 2048  # entries, by which fetching is ahead of their use
_MOST_THIN = 24  # columns, beyond which the BLAS is faster
_CACHE_BYTES, _LINE_BYTES = 2**18, 64
_SUMMED_ROWS = 24 * _TILE_ROWS  # in the products' own precision, before float64 takes over
# Equally wide in float32, which is all that the narrow registers are used for.
_panel_zeros = lanes.wide_zeros if lanes.HAS_WIDE_VECTORS else lanes.narrow_zeros


@numba.njit(inline="always")
def _add_panel(
    A: np.ndarray, B: np.ndarray, column: int, out: np.ndarray, to: int, zero: object, lead: int
) -> None:
    """out[:, to : to + lanes] += A @ B[:, column : column + lanes], six rows at a time.

    With a `lead`, it meanwhile fetches A from that many entries ahead.
    """
    last = len(A) - 1
    for top in range(0, len(A), 6):
        i1, i2, i3 = min(top + 1, last), min(top + 2, last), min(top + 3, last)
        i4, i5 = min(top + 4, last), min(top + 5, last)
        t0 = t1 = t2 = t3 = t4 = t5 = zero
        for j in range(min(A.shape[1], len(B))):
            if lead:
                lanes.prefetch(A, top, lead + 6 * j)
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
            lanes.store(out, top + k, to, lanes.add(before, totals[k]))


@kernel
def _shift_and_scale(X: np.ndarray, origin: np.ndarray, factor: float, out: np.ndarray) -> None:
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            out[i, j] = (X[i, j] - origin[j]) * factor


@kernel
def _add_thin_product(A: np.ndarray, W: np.ndarray, out: np.ndarray) -> None:
    zero, lead = lanes.narrow_zeros(out), max(6 * A.shape[1], _LEAST_LEAD)
    for top in range(0, len(A), _TILE_ROWS):
        for column in range(0, W.shape[1], lanes.NARROW):
            _add_panel(A[top : top + _TILE_ROWS], W, column, out[top:], column, zero, lead)


@kernel
def _add_upper_gram(tile: np.ndarray, out: np.ndarray) -> None:
    zero, step = lanes.wide_zeros(out), lanes.WIDE_BYTES // out.itemsize
    for top in range(0, len(tile), _TILE_ROWS):
        rows = tile[top : top + _TILE_ROWS]
        for column in range(0, len(out), step):
            _add_panel(rows.T[: min(column + step, len(out))], rows, column, out, column, zero, 0)


def _product_with(W: np.ndarray) -> Callable[[np.ndarray, np.ndarray], object]:
    """A function of A and `out` that adds A @ W to out. A may have further columns."""
    if lanes.HAS_WIDE_VECTORS and W.dtype == np.float32 and W.shape[1] > 2 * lanes.NARROW:
        panels = panels_of(W.T)
        return lambda A, out: row_products(A, panels, out, False)
    if lanes.HAS_WIDE_VECTORS or W.dtype == np.float32:
        return lambda A, out: _add_thin_product(A, readonly(W), out)
    return lambda A, out: np.add(out, A[:, : len(W)] @ W, out=out)


@kernel
def _add_moments(V: np.ndarray, B: np.ndarray, out: np.ndarray, packed: np.ndarray) -> None:
    """out += V'B, five of V's columns at a time.

    Panels read a strip of B out of order, so the next strip is fetched meanwhile.
    """
    zero, last, line = _panel_zeros(out), len(out) - 1, _LINE_BYTES // out.itemsize
    step = lanes.WIDE_BYTES // out.itemsize
    pace = -(-step // len(packed))
    for top in range(0, len(V), _STRIP_ROWS):
        count, place = min(_STRIP_ROWS, len(V) - top), _STRIP_ROWS * B.shape[1]
        for five in range(len(packed)):
            for i in range(count):
                for k in range(5):
                    packed[five, 5 * i + k] = V[top + i, min(5 * five + k, last)]
        for column in range(0, out.shape[1], step):
            for five in range(len(packed)):
                weights = packed[five]
                t0 = t1 = t2 = t3 = t4 = zero
                for i in range(count):
                    lanes.prefetch(B, top, place + pace * i)
                    if lanes.HAS_WIDE_VECTORS:
                        lanes.prefetch(B, top, place + pace * i + line)
                    b = lanes.load(zero, B, top + i, column)
                    t0 = lanes.add_multiple(t0, b, weights[np.uint64(5 * i)])
                    t1 = lanes.add_multiple(t1, b, weights[np.uint64(5 * i + 1)])
                    t2 = lanes.add_multiple(t2, b, weights[np.uint64(5 * i + 2)])
                    t3 = lanes.add_multiple(t3, b, weights[np.uint64(5 * i + 3)])
                    t4 = lanes.add_multiple(t4, b, weights[np.uint64(5 * i + 4)])
                place += pace * count
                for k, total in enumerate((t0, t1, t2, t3, t4), 5 * five):
                    if k <= last:
                        before = lanes.load(zero, out, k, column)
                        lanes.store(out, k, column, lanes.add(before, total))


def _moments(V: np.ndarray, B: np.ndarray, width: int) -> np.ndarray:
    if not lanes.HAS_WIDE_VECTORS and (V.dtype != np.float32 or V.shape[1] > _MOST_THIN):
        return V.T @ B[:, :width]
    out = np.zeros((V.shape[1], B.shape[1]), V.dtype)
    _add_moments(V, B, out, np.empty((-(-len(out) // 5), 5 * _STRIP_ROWS), V.dtype))
    return out[:, :width]


def _tiles(
    X: np.ndarray, origin: np.ndarray, factor: float, dtype: type, least_rows: int = 0
) -> Iterator[tuple]:
    """Ranges of rows, and [(X - origin) * factor, 1, ...] for each, in one reused buffer."""
    # An odd number of cache lines, or the rows of a column would compete for the same few.
    width = (X.shape[1] // 32 + 1) * 32 + 64 // np.dtype(dtype).itemsize
    step = max(1, _CACHE_BYTES // (width * np.dtype(dtype).itemsize * _TILE_ROWS)) * _TILE_ROWS
    step = min(max(step, least_rows), _SUMMED_ROWS)
    X, origin, tile = readonly(X), readonly(origin), np.ones((min(step, len(X)), width), dtype)
    for start in range(0, len(X), step):
        rows = X[start : start + step]
        _shift_and_scale(rows, origin, factor, tile)
        yield slice(start, start + step), readonly(tile[: len(rows)])


def _runs(X: np.ndarray) -> Iterator[tuple]:
    for start in range(0, len(X), _SUMMED_ROWS):
        yield slice(start, start + _SUMMED_ROWS), readonly(X[start : start + _SUMMED_ROWS])


def _is_usable_as_it_is(X: np.ndarray, origin: np.ndarray, factor: float, dtype: type) -> bool:
    """Whether the shift can follow the product, with little lost to cancellation."""
    return X.dtype == dtype and 1e-9 < factor < 1e9 and abs(origin).max() * factor < 8


@twinned
def expand(
    X: np.ndarray,
    origin: np.ndarray,
    factor: float,
    W: np.ndarray,
    constant: np.ndarray | float = 0,
) -> np.ndarray:
    """((X - origin) * factor) @ W + constant, in the type of W."""
    dtype = W.dtype.type
    is_direct = _is_usable_as_it_is(X, origin, factor, dtype)
    first = constant - (factor * origin @ W if is_direct else np.zeros(W.shape[1]))
    out = np.tile(first.astype(dtype), (len(X), 1))  # broadcasting is slow along short rows
    if is_direct:
        _product_with(W * dtype(factor))(readonly(X), out)
        return out
    add_product = _product_with(W)
    for rows, tile in _tiles(X, origin, factor, dtype):
        add_product(tile, out[rows])
    return out


@twinned
def reduce(
    X: np.ndarray, origin: np.ndarray, factor: float, V: np.ndarray, dtype: type
) -> np.ndarray:
    """[(X - origin) * factor, 1]' @ V, with products in `dtype` that are summed in float64."""
    sums, total = column_sums(V), np.zeros((V.shape[1], X.shape[1]))
    rounded, direct = (
        readonly(V.astype(dtype, copy=False)),
        _is_usable_as_it_is(X, origin, factor, dtype),
    )
    for rows, tile in _runs(X) if direct else _tiles(X, origin, factor, dtype):
        total += _moments(rounded[rows], tile, X.shape[1])
    if direct:
        total -= np.outer(sums if V.dtype == dtype else column_sums(rounded), origin)
        total *= factor
    return np.vstack([total.T, sums])


@twinned
def gram(X: np.ndarray, origin: np.ndarray, factor: float, dtype: type) -> np.ndarray:
    """Z'Z for Z = [(X - origin) * factor, 1], in `dtype`."""
    out: np.ndarray = np.zeros((X.shape[1] + 1,) * 2, dtype)
    for _, tile in _tiles(X, origin, factor, dtype, 0 if lanes.HAS_WIDE_VECTORS else _SUMMED_ROWS):
        if lanes.HAS_WIDE_VECTORS:
            _add_upper_gram(tile, out)
        else:
            out += tile[:, : len(out)].T @ tile[:, : len(out)]
    return np.triu(out) + np.triu(out, 1).T


def panels_of(rows: np.ndarray) -> np.ndarray:
    """float32 or int32 `rows`, laid out for `row_products`."""
    padded = np.zeros((-(-len(rows) // _PANEL), _PANEL, rows.shape[1]), rows.dtype)
    padded.reshape(-1, rows.shape[1])[: len(rows)] = rows
    return padded.transpose(0, 2, 1).copy()


@kernel
def _add_row_products(A: np.ndarray, panels: np.ndarray, out: np.ndarray, upper: bool) -> None:
    for top in range(0, len(A), _MOST_PANEL_ROWS):
        for index in range(len(panels)):
            stop = min(top + _MOST_PANEL_ROWS, (index + 1) * _PANEL if upper else len(A))
            zero = lanes.wide_zeros(out)
            _add_panel(A[top:stop], panels[index], 0, out[top:], index * _PANEL, zero, 0)


def row_products(A: np.ndarray, panels: np.ndarray, out: np.ndarray, upper: bool) -> None:
    """out += A @ rows', for the `panels_of` those rows. If `upper`, only above the diagonal."""
    _add_row_products(readonly(A), panels, out, upper)


@kernel
def _row_squares(X: np.ndarray, factor: float, out: np.ndarray) -> None:
    for i in range(len(X)):
        total = 0.0
        for j in range(X.shape[1]):
            total += (X[i, j] * factor) * (X[i, j] * factor)
        out[i] = total


@twinned
def row_squares(X: np.ndarray, factor: float) -> np.ndarray:
    out = np.empty(len(X))
    _row_squares(readonly(X), factor, out)
    return out


@twinned
def standardize(X: np.ndarray, origin: np.ndarray, factor: float, dtype: type) -> np.ndarray:
    out: np.ndarray = np.empty(X.shape, dtype)
    _shift_and_scale(readonly(X), readonly(origin), factor, out)
    return out


def plain_standardize(
    X: np.ndarray, origin: np.ndarray, factor: float, dtype: type = np.float64
) -> np.ndarray:
    return np.ascontiguousarray((X - origin) * np.float64(factor), dtype)


def plain_expand(
    X: np.ndarray,
    origin: np.ndarray,
    factor: float,
    W: np.ndarray,
    constant: np.ndarray | float = 0,
) -> np.ndarray:
    return (plain_standardize(X, origin, factor) @ W + constant).astype(W.dtype, copy=False)


def plain_reduce(
    X: np.ndarray, origin: np.ndarray, factor: float, V: np.ndarray, _: type
) -> np.ndarray:
    return np.vstack([plain_standardize(X, origin, factor).T @ V, V.sum(axis=0, dtype=np.float64)])


def plain_gram(X: np.ndarray, origin: np.ndarray, factor: float, dtype: type) -> np.ndarray:
    Z = np.column_stack([plain_standardize(X, origin, factor), np.ones(len(X))])
    return (Z.T @ Z).astype(dtype, copy=False)


def plain_row_products(A: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return A @ rows.T


def plain_row_squares(X: np.ndarray, factor: float) -> np.ndarray:
    return np.square(X * np.float64(factor)).sum(axis=1)
