"""Rough costs of searching a cell, in seconds on one core. Only their ratios matter."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalefme.engine.lanes import HAS_WIDE_VECTORS
from scalefme.engine.tables import Matrix
from scalefme.graph.rounded import can_round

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
        if sparse.issparse(sample):
            shares = np.bincount(sample.indices) / sample.shape[0]
            entries = shares.sum()
            pair = 1.6e-9 * (1.5 + shares @ shares)
            # Its sparse kernels are compiled anew in every process.
            return cls(method, k, pair, k * (5e-6 + 1.7e-6 * entries), 20, 3e-6 + 1e-7 * entries)
        width, entry = sample.shape[1], 1.4e-11 if HAS_WIDE_VECTORS else 2.6e-11
        entry = 4e-12 if method == "auto" and can_round(sample) else entry
        return cls(
            method, k, 6e-10 + entry * width, k * (3e-6 + 8e-9 * width), 8, 5e-6 + 6e-9 * width
        )

    def exact(self, sizes: np.ndarray) -> np.ndarray:
        return self.pair * np.square(sizes, dtype=np.float64) / 2

    def by_descent(self, sizes: np.ndarray, threads: int) -> np.ndarray:
        """Which cells pynndescent should search."""
        possible = sizes > max(_LEAST_DESCENT_ROWS, 4 * self.k)
        if self.method != "auto":
            return possible & (self.method == "nndescent")
        savings = np.maximum(self.exact(sizes) - self.descent_row * sizes, 0) * possible
        return (savings > 0) & (savings.sum() > self.descent_start * threads)

    def cells(self, sizes: np.ndarray, threads: int) -> np.ndarray:
        search = np.where(
            self.by_descent(sizes, threads), self.descent_row * sizes, self.exact(sizes)
        )
        return search + self.copy * sizes

    def total(self, sizes: np.ndarray, threads: int) -> float:
        """The time that the slowest thread needs."""
        seconds = self.cells(sizes, threads)
        start = self.descent_start * self.by_descent(sizes, threads).any()
        return max(seconds.sum() / threads, seconds.max()) + start
