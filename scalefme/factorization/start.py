"""The pass before the first iteration: it draws the start and sums up each class."""

from dataclasses import dataclass

import numpy as np

from scalefme.data.labels import one_hot
from scalefme.data.partitions import matrices
from scalefme.data.survey import random_keys
from scalefme.engine.tables import Table, dense
from scalefme.factorization.passes import class_sums, tie
from scalefme.factorization.products import Scaled

_LABELLED_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Start:
    k: int
    class_sizes: np.ndarray
    n_rows: int
    from_labels: bool
    free: bool
    seed: int
    dtype: type

    def draw(self, row_numbers: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """V, and W before its columns are scaled to sum to 1. Partitions have no effect."""
        k = self.k
        if self.from_labels:
            own = _LABELLED_SHARE * one_hot(codes, range(k)) / self.class_sizes
            return np.full(own.shape, 1 / k), own + (1 - _LABELLED_SHARE) / self.n_rows
        entries = row_numbers.astype(np.int64)[:, None] * 2 * k + np.arange(2 * k)
        keys = random_keys(entries, self.seed)
        return keys[:, :k] * (2 / k), keys[:, k:]

    def concepts(self, sums: Table) -> np.ndarray:
        U = sums["WX"] / sums["W"][:, None]
        if not self.free or self.from_labels:
            return U
        return np.random.default_rng(self.seed).uniform(0, 2 * U.mean(), U.shape)


def first_pass(
    part: list,
    row_numbers: np.ndarray,
    codes: np.ndarray,
    start: Start,
    factor: float,
) -> tuple[np.ndarray, Table]:
    """A partition's e, and its share of the sums."""
    V, W = start.draw(row_numbers, codes)
    e, n_classes = np.empty(len(V)), len(start.class_sizes)
    WX, class_X = 0, 0
    for at, matrix in matrices(part):
        X = Scaled(matrix, factor, start.dtype)
        e[at] = X.squares()
        WX += X.summed_by(W[at])
        class_X += factor * dense(class_sums(matrix, codes[at], n_classes))
    return e, {
        "WX": WX,
        "W": W.sum(axis=0),
        "E": e.sum(),
        "class_X": class_X,
        "class_e": class_sums(e, codes, n_classes),
        "class_V": class_sums(V, codes, n_classes),
    }


def starting_rows(
    e: np.ndarray, row_numbers: np.ndarray, codes: np.ndarray, start: Start, shared: Table
) -> Table:
    """Drawn again, now that the sums over all rows are known."""
    V, W = start.draw(row_numbers, codes)
    tie(V, codes, shared["Z"])
    weights = {} if start.free else {"W": (W / shared["weight_sums"]).astype(start.dtype)}
    return {"V": V.astype(start.dtype), "e": e, "code": codes} | weights
