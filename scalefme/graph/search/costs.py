"""Rough costs of searching a cell, in seconds on one core. Only their ratios matter."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from scalefme import constants
from scalefme.engine.tables import Matrix
from scalefme.graph.search.descent import is_descent_compiled
from scalefme.graph.search.quantized import can_quantize
from scalefme.kernels.lanes import HAS_BYTE_PRODUCTS, HAS_WIDE_VECTORS

# pynndescent cannot beat an exact search, or even run, on lists nearly as long as the cell.
_LEAST_DESCENT_ROWS = 256


@dataclass(frozen=True)
class SearchCosts:
    method: str
    k: int
    pair: float  # one pair of rows in an exact search
    descent_row: float  # one row under pynndescent
    descent_start: float  # importing and loading pynndescent, once a process
    copy: float  # shuffling one row to a cell, and merging its list

    @classmethod
    def of(cls, sample: Matrix, method: str, k: int) -> "SearchCosts":
        kind, products = "dense", "avx512" if HAS_WIDE_VECTORS else "blas"
        entries = shared = sample.shape[1]
        if sparse.issparse(sample):
            shares = np.bincount(sample.indices) / sample.shape[0]
            kind, products, entries, shared = "sparse", "sparse", shares.sum(), shares @ shares
        elif method == "auto" and can_quantize(sample):
            products = "bytes" if HAS_BYTE_PRODUCTS else "words"
        pair = np.dot(constants.PAIR_SECONDS[products], [1, shared])
        descent = k * np.dot(constants.DESCENT_SECONDS[kind], [1, entries])
        copy = np.dot(constants.COPY_SECONDS[kind], [1, entries])
        start = constants.DESCENT_START_SECONDS[kind]
        start += constants.DESCENT_COMPILE_SECONDS * (not is_descent_compiled())
        return cls(method, k, pair, descent, start, copy)

    def reduced(self, n_features: int, width: int, n_candidates: int) -> "SearchCosts":
        """Of a search in `width` components. It is always exact there."""
        fixed, each = constants.PAIR_SECONDS["avx512" if HAS_WIDE_VECTORS else "blas"]
        checks = (n_candidates - self.k) * (
            constants.CHECK_SECONDS * n_features + constants.CANDIDATE_SECONDS
        )
        copy = self.copy + each * n_features * width + checks
        return replace(self, pair=fixed + each * width, descent_row=np.inf, copy=copy)

    def exact(self, sizes: np.ndarray) -> np.ndarray:
        return self.pair * np.square(sizes, dtype=np.float64) / 2

    def by_descent(self, sizes: np.ndarray, threads: int) -> np.ndarray:
        """Which cells pynndescent should search."""
        possible = sizes > max(_LEAST_DESCENT_ROWS, 4 * self.k)
        if self.method != "auto":
            return possible & (self.method == "nndescent")
        savings = (
            np.maximum(self.exact(sizes) - self.descent_row * np.maximum(sizes, 1), 0) * possible
        )
        return (savings > 0) & (savings.sum() > self.descent_start * threads)

    def cells(self, sizes: np.ndarray, threads: int) -> np.ndarray:
        search = np.where(
            self.by_descent(sizes, threads),
            self.descent_row * np.maximum(sizes, 1),
            self.exact(sizes),
        )
        return search + self.copy * sizes

    def total(self, sizes: np.ndarray, threads: int) -> float:
        """The time that the slowest thread needs."""
        seconds = self.cells(sizes, threads)
        start = self.descent_start * self.by_descent(sizes, threads).any()
        return max(seconds.sum() / threads, seconds.max()) + start
