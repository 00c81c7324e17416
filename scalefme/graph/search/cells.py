"""Overlapping cells: each row is in its nearest cell, and in those that are nearly as near."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from scalefme.engine.tables import Matrix, Table
from scalefme.graph.search.metric import Scaling, in_metric, squared_norms
from scalefme.graph.search.reduced import long_axes, reduce_rows
from scalefme.kernels.matmul import expand
from scalefme.kernels.neighbors import MISSING, nearest_columns

MOST_COPIES = 8
_COMPONENTS = 64
_FITTED_ROWS = 2048
_TILE_ENTRIES = 2**18


@dataclass(frozen=True, eq=False)
class Projection:
    """Rows to their leading principal components, where cells are cut."""

    metric: str
    origin: np.ndarray
    scale: float
    basis: np.ndarray

    @classmethod
    def fit(cls, sample: Matrix, metric: str, rng: np.random.Generator, long: bool) -> "Projection":
        """If `long`, with as many more components as a search in them could use."""
        rows = in_metric(sample[rng.permutation(sample.shape[0])[:_FITTED_ROWS]], metric)
        scaling = Scaling.around(rows)
        rows = scaling.apply(rows)
        if long and (axes := long_axes(rows)) is not None:
            return cls(metric, scaling.origin, scaling.scale, np.ascontiguousarray(axes))
        if rows.shape[1] <= _COMPONENTS:
            return cls(
                metric, scaling.origin, scaling.scale, np.eye(rows.shape[1], dtype=np.float32)
            )
        basis = np.zeros((rows.shape[1], _COMPONENTS), np.float32)
        used = np.unique(rows.indices) if sparse.issparse(rows) else np.arange(len(basis))
        rows = rows[:, used] if sparse.issparse(rows) else rows
        axes = rng.standard_normal((len(used), _COMPONENTS), dtype=np.float32)
        for _ in range(3):
            axes = np.linalg.qr(rows.T @ (rows @ axes))[0]
        basis[used, : axes.shape[1]] = axes
        return cls(metric, scaling.origin, scaling.scale, basis)

    def first(self, count: int = _COMPONENTS) -> "Projection":
        return replace(self, basis=np.ascontiguousarray(self.basis[:, :count]))

    def with_norms(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return reduce_rows(in_metric(X, self.metric), Scaling(self.origin, self.scale), self.basis)

    def to_table(self) -> Table:
        return {"origin": self.origin, "unit": np.array([self.scale]), "basis": self.basis}

    @classmethod
    def from_table(cls, table: Table, metric: str) -> "Projection":
        return cls(metric, table["origin"], float(table["unit"][0]), table["basis"])

    def __call__(self, X: Matrix) -> np.ndarray:
        if sparse.issparse(X):
            points = Scaling(self.origin, self.scale).apply(in_metric(X, self.metric)) @ self.basis
        else:
            step = max(_FITTED_ROWS, _TILE_ENTRIES // X.shape[1])
            tiles = (in_metric(X[at : at + step], self.metric) for at in range(0, len(X), step))
            points = np.vstack([expand(t, self.origin, 1 / self.scale, self.basis) for t in tiles])
        return np.clip(np.nan_to_num(points), -1e15, 1e15)  # squares must fit float32


def rank_cells(
    points: np.ndarray, centers: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's `count` nearest cells, and its squared distances to them."""
    count, norms = min(count, len(centers)), squared_norms(centers)
    step = max(16, _TILE_ENTRIES // len(centers))
    tiles = (points[start : start + step] for start in range(0, max(1, len(points)), step))
    found = (nearest_columns(tile @ centers.T, norms, count) for tile in tiles)
    cells, scores = map(np.concatenate, zip(*found, strict=True))
    return cells, np.maximum(scores + squared_norms(points)[:, None], 0)


def within_reach(cells: np.ndarray, squares: np.ndarray, reach: float) -> np.ndarray:
    """`cells`, with MISSING where the squared distance is over `reach` times the least."""
    return np.where(squares <= np.float32(reach) * squares[:, :1], cells, MISSING)


def count_members(cells: np.ndarray, n_cells: int) -> np.ndarray:
    return np.bincount(cells[cells != MISSING], minlength=n_cells)
