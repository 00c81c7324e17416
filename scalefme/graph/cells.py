"""Overlapping cells: each row is in its nearest cell, and in those that are nearly as near."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalefme.engine.kernels import frozen, kernel
from scalefme.engine.tables import Matrix, Table
from scalefme.graph.exact import MISSING, Frame, in_metric, squared_norms

MOST_COPIES = 8
_COMPONENTS = 64
_FITTED_ROWS = 2048
_TILE_ENTRIES = 2**18


@dataclass(frozen=True, eq=False)
class Projection:
    """Rows to their leading principal components, where cells are cut."""

    metric: str
    origin: np.ndarray
    unit: float
    basis: np.ndarray

    @classmethod
    def fit(cls, sample: Matrix, metric: str, rng: np.random.Generator) -> "Projection":
        rows = in_metric(sample[rng.permutation(sample.shape[0])[:_FITTED_ROWS]], metric)
        frame = Frame.around(rows)
        rows = frame.place(rows)
        if rows.shape[1] <= _COMPONENTS:
            return cls(metric, frame.origin, frame.unit, np.eye(rows.shape[1], dtype=np.float32))
        basis = rng.standard_normal((rows.shape[1], _COMPONENTS), dtype=np.float32)
        for _ in range(3):
            basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
        return cls(metric, frame.origin, frame.unit, np.ascontiguousarray(basis))

    def to_table(self) -> Table:
        return {"origin": self.origin, "unit": np.array([self.unit]), "basis": self.basis}

    @classmethod
    def from_table(cls, table: Table, metric: str) -> "Projection":
        return cls(metric, table["origin"], float(table["unit"][0]), table["basis"])

    def __call__(self, X: Matrix) -> np.ndarray:
        frame = Frame(self.origin, self.unit)
        step = X.shape[0] if sparse.issparse(X) else max(16, _TILE_ENTRIES // X.shape[1])
        tiles = (X[start : start + step] for start in range(0, X.shape[0], step))
        points = np.vstack([frame.place(in_metric(t, self.metric)) @ self.basis for t in tiles])
        return np.clip(np.nan_to_num(points), -1e15, 1e15)  # squares must fit float32


@kernel
def _least(products: np.ndarray, norms: np.ndarray, scores: np.ndarray, cells: np.ndarray) -> None:
    for i in range(len(products)):
        for cell in range(len(norms)):
            score = norms[cell] - (products[i, cell] + products[i, cell])
            slot = cells.shape[1] - 1
            if score < scores[i, slot]:
                while slot > 0 and scores[i, slot - 1] > score:
                    scores[i, slot], cells[i, slot] = scores[i, slot - 1], cells[i, slot - 1]
                    slot -= 1
                scores[i, slot], cells[i, slot] = score, cell


def rank_cells(
    points: np.ndarray, centers: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's `count` nearest cells, and its squared distances to them."""
    shape = (len(points), min(count, len(centers)))
    scores, cells = np.full(shape, np.inf, np.float32), np.zeros(shape, np.int32)
    norms = frozen(squared_norms(centers))
    step = max(16, _TILE_ENTRIES // len(centers))
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        _least(points[rows] @ centers.T, norms, scores[rows], cells[rows])
    return cells, np.maximum(scores + squared_norms(points)[:, None], 0)


def within_reach(cells: np.ndarray, squares: np.ndarray, reach: float) -> np.ndarray:
    """`cells`, with MISSING where the squared distance is over `reach` times the least."""
    return np.where(squares <= np.float32(reach) * squares[:, :1], cells, MISSING)


def count_members(cells: np.ndarray, n_cells: int) -> np.ndarray:
    return np.bincount(cells[cells != MISSING], minlength=n_cells)
