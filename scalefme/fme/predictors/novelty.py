"""How far a row lies from every label."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from scalefme import constants
from scalefme.engine.tables import Matrix
from scalefme.fme.compact import project
from scalefme.fme.predictors.protocol import Predictor
from scalefme.graph.search.cells import rank_cells
from scalefme.graph.search.metric import Scaling

FALSE_ALARMS = 0.05
_NEIGHBORS = 5


def label_distances(rows: np.ndarray, rest: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """A column of each compact row's distance from the nearest of the `labelled` ones."""
    return np.sqrt(rank_cells(rows, labelled, 1)[1] + rest[:, None])


def label_angles(rows: np.ndarray, labelled: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The same between directions, once the components are whitened by `scales`."""

    def directions(points: np.ndarray) -> np.ndarray:
        points = points * scales.astype(np.float32)
        return points / (np.linalg.norm(points, axis=1, keepdims=True) + np.float32(1e-30))

    return np.sqrt(rank_cells(directions(rows), directions(labelled), 1)[1])


def novelty_of(distances: np.ndarray, remoteness: np.ndarray) -> np.ndarray:
    """Both are 1 for a typical row."""
    return np.maximum(remoteness, distances * (distances > constants.APART_FROM)).astype(np.float32)


def in_units(distances: np.ndarray, unit: float) -> np.ndarray:
    """A column of distances as novelties."""
    return (distances[:, 0] / unit).astype(np.float32)


@dataclass(frozen=True, eq=False)
class NoveltyPredictor(Predictor):
    """The distance from the nearest label, where 1 is that of a typical unlabelled row."""

    mean: np.ndarray
    basis: np.ndarray  # as in `Compact`
    total: float
    labelled: np.ndarray  # compact rows
    unit: float

    def __call__(self, X: Matrix) -> np.ndarray:
        return self.of_compact(*self.compact(X))

    def compact(self, X: Matrix) -> tuple:
        """The compact rows, and their rest."""
        return project(X, Scaling(self.mean, self.total**0.5), self.basis, self.total)

    def of_compact(self, rows: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """The distances of those."""
        return in_units(label_distances(rows, rest, self.labelled), self.unit)


@dataclass(frozen=True, eq=False)
class Remoteness(Predictor):
    """A new row's novelty. Its nearest rows in a sample of the fit stand in for the graph.

    Its distance from those counts too, since the fit may have had no row of its class at all.
    """

    plain: NoveltyPredictor
    scales: np.ndarray  # that whiten the compact rows
    sample: np.ndarray
    remoteness: np.ndarray  # of each, from the labels along the graph
    unit: float = 1.0
    alarm: float = np.inf  # which the share FALSE_ALARMS of rows like the fitted ones exceeds

    def __call__(self, X: Matrix) -> np.ndarray:
        rows, rest = self.plain.compact(X)
        return self._of_compact(rows, rest, 0)

    def _of_compact(self, rows: np.ndarray, rest: np.ndarray, n_passed: int) -> np.ndarray:
        nearest, squares = (
            a[:, n_passed:] for a in rank_cells(rows, self.sample, _NEIGHBORS + n_passed)
        )
        gaps = np.sqrt(squares.mean(axis=1) + rest)
        angles = label_angles(rows, self.plain.labelled, self.scales)[:, 0]
        found = gaps * angles * self.remoteness[nearest].mean(axis=1) / self.unit
        return novelty_of(self.plain.of_compact(rows, rest), found)

    def calibrated(self, rest: np.ndarray) -> Self:
        """On the sample, which has that `rest`. Each of its rows is taken for a new one."""
        is_new = rank_cells(self.sample, self.plain.labelled, 1)[1][:, 0] > 1e-5
        if is_new.sum() < 2:  # with every row labelled, the angles say nothing
            return replace(self, unit=np.inf, alarm=float(constants.APART_FROM))
        rows, rest = self.sample[is_new], rest[is_new]
        scaled = replace(self, unit=float(np.median(self._of_compact(rows, rest, 1))) or 1.0)
        values = scaled._of_compact(rows, rest, 1)
        return replace(scaled, alarm=float(np.quantile(values, 1 - FALSE_ALARMS, method="higher")))
