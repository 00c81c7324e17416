"""How far a row lies from every label."""

from dataclasses import dataclass

import numpy as np

from scalefme.engine.tables import Matrix
from scalefme.fme.compact import project
from scalefme.fme.predictors.protocol import Predictor
from scalefme.graph.search.cells import rank_cells
from scalefme.graph.search.metric import Scaling


def label_distances(rows: np.ndarray, rest: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """A column of each compact row's distance from the nearest of the `labelled` ones."""
    return np.sqrt(rank_cells(rows, labelled, 1)[1] + rest[:, None])


def in_units(distances: np.ndarray, unit: float) -> np.ndarray:
    """A column of distances as novelties."""
    return (distances[:, 0] / unit).astype(np.float32)


@dataclass(frozen=True, eq=False)
class NoveltyPredictor(Predictor):
    """Gives one number a row, where 1 is as far as a typical unlabelled row of the fit."""

    mean: np.ndarray
    basis: np.ndarray  # as in `Compact`
    total: float
    labelled: np.ndarray  # compact rows
    unit: float

    def __call__(self, X: Matrix) -> np.ndarray:
        rows, rest = project(X, Scaling(self.mean, self.total**0.5), self.basis, self.total)
        return in_units(label_distances(rows, rest, self.labelled), self.unit)
