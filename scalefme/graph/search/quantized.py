"""A faster search of long rows: round them to small integers, whose products are faster."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from scalefme.engine.tables import Matrix
from scalefme.graph.search.exact import FLOAT32_RESOLUTION
from scalefme.kernels.compiling import is_avoiding_compilation
from scalefme.kernels.distances import quantize
from scalefme.kernels.lanes import HAS_BYTE_PRODUCTS, HAS_WORD_PRODUCTS
from scalefme.kernels.matmul import panels_of, row_products
from scalefme.kernels.neighbors import search_tiles

# Shorter rows spend their time on the lists, and longer ones could overflow the sums.
_LEAST_WIDTH, _MOST_WIDTH = 128 if HAS_BYTE_PRODUCTS else 64, 32_768
# A rounding step, as a share of the distance to the last neighbour, that leaves the order intact.
_FINEST_STEP = 0.02
_LEAST_GAP = 1.5  # from the last neighbour to the last candidate, in errors of rounding


def can_quantize(X: Matrix) -> bool:
    return (
        (HAS_BYTE_PRODUCTS or HAS_WORD_PRODUCTS)
        and not is_avoiding_compilation()
        and not sparse.issparse(X)
        and _LEAST_WIDTH <= X.shape[1] <= _MOST_WIDTH
    )


def _multiplier(rows: np.ndarray) -> Callable[[np.ndarray, bool], np.ndarray]:
    panels = panels_of(rows.view(np.int32))
    first = np.zeros(len(panels) * panels.shape[2], np.int32)
    if HAS_BYTE_PRODUCTS:  # the other factor is unsigned: 128 more in each entry
        first[: len(rows)] = -128 * rows.sum(axis=1, dtype=np.int32)

    def multiply(A: np.ndarray, upper: bool) -> np.ndarray:
        out = np.tile(first, (len(A), 1))
        row_products(A, panels, out, upper)
        return out[:, : len(rows)].astype(np.float32)

    return multiply


def _spares_cover_rounding(squares: np.ndarray, k: int) -> bool:
    """In many dimensions all neighbours are about as far, so even a fine step can reorder them."""
    errors = np.sqrt(squares[:, k - 1] * 2 / 3)  # the deviation that rounding gives a square
    gaps = squares[:, -1] - squares[:, k - 1]
    return squares.shape[1] == k or bool(np.mean(gaps >= _LEAST_GAP * errors) >= 0.5)


def quantized_candidates(
    X: np.ndarray, k: int, count: int, extra: np.ndarray | float = 0.0
) -> np.ndarray | None:
    """Each row's `count` nearest others, or None if the rounding would blur the `k` nearest.

    `extra` adds to the rows' squares.
    """
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    dtype, largest = (
        (np.int8, 127) if HAS_BYTE_PRODUCTS else (np.int16, math.isqrt((2**31 - 1) // X.shape[1]))
    )
    factor = 2 * largest / max((high - low).max(), 1e-300)
    signed, norms = quantize(X, (low + high) / 2, factor, dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        norms += extra * factor * factor
    other = signed.view(np.uint8) ^ 128 if HAS_BYTE_PRODUCTS else signed
    ids, squares = search_tiles(other.view(np.int32), signed, norms, norms, count, _multiplier)
    is_sharp = squares[:, k - 1] >= np.maximum(_FINEST_STEP**-2, FLOAT32_RESOLUTION * norms)
    is_usable = is_sharp.mean() >= 0.99 and np.isfinite(norms).all()
    return ids if is_usable and _spares_cover_rounding(squares, k) else None
