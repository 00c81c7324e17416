"""The sparse product at the heart of every iteration."""

from typing import Any, NamedTuple

import numba
import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from scalefme.kernels import lanes
from scalefme.kernels.compiling import kernel, readonly, twinned

_AHEAD = 48


class Edges(NamedTuple):
    """Row i holds the entries from `starts[i]` to `stops[i]`."""

    starts: np.ndarray
    stops: np.ndarray
    columns: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Edges":
        indptr = matrix.indptr.astype(np.int32, copy=False)
        return cls(
            indptr[:-1], indptr[1:], matrix.indices.astype(np.int32, copy=False), matrix.data
        )


@numba.njit(inline="always")
def _add_rows(
    total: Any, edges: tuple, i: np.uint64, x: np.ndarray, column: int, ahead: np.uint64
) -> Any:
    """`total`, plus the rows of x that row i has edges to. It fetches those of later edges."""
    starts, stops, columns, weights = edges
    gap, last = min(x.shape[1], lanes.NARROW) - 1, np.uint64(max(len(columns), 1) - 1)
    # Unsigned, so that numba does not check each index for a negative value.
    for entry in range(np.uint64(starts[i]), np.uint64(stops[i])):
        coming = columns[min(entry + ahead, last)]
        lanes.prefetch(x, coming, column)
        lanes.prefetch(x, coming, column + gap)
        total = lanes.add_multiple(
            total, lanes.load(total, x, columns[entry], column), weights[entry]
        )
    return total


@kernel
def _combine(arrays: tuple, factors: tuple, edges: tuple, backward: bool) -> None:
    (out, base, x, halo), (owns, scales), (inner, outer) = arrays, factors, edges
    zero, count = lanes.narrow_zeros(out), len(out)
    ahead = np.uint64(-_AHEAD if backward else _AHEAD)  # which wraps round
    for column in range(0, out.shape[1], lanes.NARROW):
        for step in range(count):
            i = np.uint64(count - 1 - step if backward else step)
            total = _add_rows(zero, inner, i, x, column, ahead)
            if len(halo):
                total = _add_rows(total, outer, i, halo, column, ahead)
            own, scale = owns[i * (len(owns) > 1)], scales[i * (len(scales) > 1)]
            total = lanes.add_multiple(zero, total, scale)
            if own != 0:
                total = lanes.add_multiple(total, lanes.load(zero, base, i, column), own)
            lanes.store(out, i, column, total)


@twinned
def combine(
    inner: Edges,
    x: np.ndarray,
    outer: Edges | None = None,
    halo: np.ndarray | None = None,
    *,
    base: np.ndarray | None = None,
    factors: tuple[np.ndarray | float, np.ndarray | float] = (0, 1),
    in_place: str | None = None,
    dtype: type = np.float32,
) -> np.ndarray:
    """a `base` + b (`inner` x + `outer` halo), with `factors` (a, b) for each row or for all.

    `in_place`, "forward" or "backward", makes a Gauss-Seidel sweep. It may overwrite x, which must
    be C-ordered and of `dtype`.
    """
    out: np.ndarray = x if in_place else np.empty((len(inner.starts), x.shape[1]), dtype)
    halo = x[:0] if halo is None else halo
    rows = x if base is None else base, x, halo
    stored = np.float32 if np.result_type(*rows) == np.float32 else dtype  # widened as they come
    base, x, halo = (readonly(np.asarray(v, stored)) for v in rows)
    own, scale = (readonly(np.asarray(factor, dtype)) for factor in factors)
    edges = tuple(tuple(map(readonly, edges)) for edges in (inner, outer or inner))
    _combine((out, base, x, halo), (own, scale), edges, in_place == "backward")
    return out


def _as_matrix(edges: Edges, width: int) -> sparse.csr_array:
    counts = edges.stops - edges.starts
    indptr = np.append(0, counts.cumsum())
    at = np.arange(indptr[-1]) + np.repeat(edges.starts - indptr[:-1], counts)
    parts = edges.weights[at].astype(np.float64), edges.columns[at], indptr.astype(np.int32)
    return sparse.csr_array(parts, shape=(len(counts), width))


def plain_combine(
    inner: Edges,
    x: np.ndarray,
    outer: Edges | None = None,
    halo: np.ndarray | None = None,
    *,
    base: np.ndarray | None = None,
    factors: tuple[np.ndarray | float, np.ndarray | float] = (0, 1),
    in_place: str | None = None,
    dtype: type = np.float32,
) -> np.ndarray:
    A = _as_matrix(inner, len(x))
    own, scale = (np.broadcast_to(factor, A.shape[0])[:, None] for factor in factors)
    if in_place:  # the edges to the rows that the sweep has passed go into a triangular system
        passed = sparse.tril(A, -1, "csr") if in_place == "forward" else sparse.triu(A, 1, "csr")
        A = A - passed
    total = A @ x
    if outer and halo is not None and len(halo):
        total += _as_matrix(outer, len(halo)) @ halo
    total *= scale
    if own.any():
        total += own * (x if base is None else base)
    if in_place and passed.nnz:
        system = sparse.eye_array(len(x), format="csr") - passed * scale
        total = linalg.spsolve_triangular(system, total, in_place == "forward", unit_diagonal=True)
    return np.ascontiguousarray(total, dtype)


@kernel
def _add_cuts(edges: tuple, own: np.ndarray, other: np.ndarray, cuts: np.ndarray) -> None:
    starts, stops, columns, weights = edges
    for i in range(len(own)):
        row = own[i]
        for entry in range(np.uint64(starts[i]), np.uint64(stops[i])):
            neighbor, weight = other[columns[entry]], np.float64(weights[entry])
            for j in range(len(cuts)):
                cuts[j] += weight * (row[j] != neighbor[j])


@twinned
def cut_weights(S: sparse.csr_array, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each column of classes, the weight of the edges whose ends differ in it."""
    cuts = np.zeros(own.shape[1])
    own, other = (readonly(classes.astype(np.int32, copy=False)) for classes in (own, other))
    _add_cuts(tuple(map(readonly, Edges.of(S))), own, other, cuts)
    return cuts


def plain_cut_weights(S: sparse.csr_array, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    edges = S.tocoo()
    return edges.data @ (own[edges.row] != other[edges.col])
