"""The default model for new rows: the sources' predictors, corrected by the nearest prototypes.

A prototype is a fitted row in compact form, with what those predictors missed of its final scores.
Their number is bounded, so the model's size does not grow with the rows.
"""

from dataclasses import dataclass

import numpy as np

from scalefme.engine.tables import Matrix
from scalefme.fme.predictors.neighbors import neighbors_mean
from scalefme.fme.predictors.protocol import LinearPredictor, Predictor
from scalefme.graph.search.exact import exact_neighbors, squared_distances

_NEIGHBORS = 10
_TILE_ROWS = 4096


@dataclass(frozen=True, eq=False)
class PrototypePredictor(Predictor):
    """`base`, plus the weighted mean of the nearest prototypes' residuals."""

    base: Predictor
    projection: LinearPredictor  # of a row, to its compact form
    prototypes: np.ndarray
    residuals: np.ndarray

    def __call__(self, X: Matrix) -> np.ndarray:
        scores = self.base(X)
        points = np.clip(np.nan_to_num(self.projection(X)), -1e6, 1e6)
        count = min(_NEIGHBORS, len(self.prototypes))
        for first in range(0, len(points), _TILE_ROWS):
            tile = points[first : first + _TILE_ROWS]
            nearest = exact_neighbors(self.prototypes, count, tile)
            squares = squared_distances(tile, self.prototypes, nearest)
            found = {"squares": squares, "values": self.residuals[nearest]}
            scores[first : first + _TILE_ROWS] += neighbors_mean(found)
        return scores
