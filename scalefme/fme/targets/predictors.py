"""What a fitted model of several labels, or of a number, keeps for new rows."""

import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from scalefme.core.storable import Storable
from scalefme.data.sources import Rows
from scalefme.engine.job import Job
from scalefme.engine.tables import Matrix, Table, dense, named
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.fme.predictors.models import EmbeddingModel
from scalefme.fme.predictors.novelty import Remoteness
from scalefme.fme.predictors.protocol import LinearPredictor, Predictor, Scorer
from scalefme.fme.sources.forest import ForestPredictor
from scalefme.fme.used_columns import UsedColumns
from scalefme.graph.search.metric import Scaling, squared_norms

_TILE_ROWS = 1024


@dataclass(frozen=True, eq=False)
class KernelPredictor(Predictor):
    """A mixture of Gaussians about the labelled rows."""

    origin: np.ndarray
    scale: float  # at which the squared distance is the exponent
    centers: Matrix  # at that scale
    mixture: np.ndarray  # a row for each, and then the constant

    def kernel(self, X: Matrix, dtype: type = np.float32) -> np.ndarray:
        """Between the rows X and the centres."""
        rows = Scaling(self.origin, self.scale).apply(like(X, self.centers), dtype)
        centers = self.centers.astype(dtype, copy=False)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = dense(rows @ centers.T) * -2 + squared_norms(centers).astype(dtype)
            squares += squared_norms(rows)[:, None]
        return np.exp(-np.nan_to_num(squares, nan=80).clip(0, 80))

    def __call__(self, X: Matrix) -> np.ndarray:
        tiles = (X[start : start + _TILE_ROWS] for start in range(0, X.shape[0] or 1, _TILE_ROWS))
        return (
            np.vstack([self.kernel(tile) @ self.mixture[:-1] for tile in tiles]) + self.mixture[-1]
        )


def like(X: Matrix, other: Matrix) -> Matrix:
    """X, sparse if the `other` is and otherwise dense."""
    return dense(X) if isinstance(other, np.ndarray) else type(other)(X)


def tree_features(X: Matrix, n_columns: int, projection: LinearPredictor | None) -> np.ndarray:
    """A table's columns, beside the principal components of a text or a picture."""
    columns = dense(X[:, :n_columns])
    return columns if projection is None else np.hstack([columns, projection(X)])


@dataclass(frozen=True, eq=False)
class TreePredictor(Predictor):
    """The mean of the trees' values. Of a number, the leaves also hold the square."""

    forest: ForestPredictor
    n_columns: int
    projection: LinearPredictor | None
    width: int
    gives_spread: bool = False  # between the trees, in place of their mean

    def of_votes(self, votes: np.ndarray) -> np.ndarray:
        """The scores, from the forest's own."""
        if self.gives_spread:
            return np.sqrt((votes[:, 1] - votes[:, 0] ** 2).clip(0))
        return votes[:, : self.width]

    def __call__(self, X: Matrix) -> np.ndarray:
        tiles = (X[start : start + _TILE_ROWS] for start in range(0, X.shape[0] or 1, _TILE_ROWS))
        features = (tree_features(tile, self.n_columns, self.projection) for tile in tiles)
        return self.of_votes(np.vstack(list(map(self.forest, features))))


class Readout(Storable, ABC):
    """Turns scores into answers, for fitted rows and new ones alike."""

    @abstractmethod
    def __call__(
        self, scores: np.ndarray, spread: np.ndarray | None, given: np.ndarray | None = None
    ) -> Table:
        """Cells that are `given` keep their value."""


@dataclass(frozen=True, eq=False)
class TagReadout(Readout):
    """The scores are log odds."""

    threshold: float
    at_least_one: bool  # as every labelled row has

    def __call__(
        self, scores: np.ndarray, spread: np.ndarray | None, given: np.ndarray | None = None
    ) -> Table:
        probabilities = expit(np.nan_to_num(scores))
        is_open = np.ones(scores.shape, bool) if given is None else given < 0
        if given is not None:
            probabilities = np.where(is_open, probabilities, given)
        labels = np.where(is_open, scores >= self.threshold, probabilities > 0)
        likely = probabilities.argmax(axis=1)
        rows = np.arange(len(scores))
        is_raised = self.at_least_one & is_open.all(axis=1)
        labels[rows, likely] |= is_raised
        confidence = np.where(labels, probabilities, 1 - probabilities).prod(axis=1)
        confidence /= np.where(is_raised, 1 - (1 - probabilities).prod(axis=1) + 1e-12, 1)
        return {
            "labels": labels,
            "confidence": confidence.clip(0, 1),
            "probabilities": probabilities.astype(np.float32),
        }


@dataclass(frozen=True, eq=False)
class ValueReadout(Readout):
    """The scores are a number on the scale of `prepare.tables.numbers.Scale`."""

    center: float
    width: float
    shift: float
    unit: float
    limits: tuple[float, float]  # of the scores
    smearing: float  # the mean of a bent number is more than its median
    least_margin: float
    margin_by_spread: float

    def unscaled(self, scores: np.ndarray, smearing: float = 1.0) -> np.ndarray:
        """In the units of y."""
        values = self.shift + self.unit * scores
        return self.center + self.width * smearing * np.sinh(values) if self.width else values

    def __call__(
        self, scores: np.ndarray, spread: np.ndarray | None, given: np.ndarray | None = None
    ) -> Table:
        middle = np.nan_to_num(scores[:, 0]).astype(float).clip(*self.limits)
        margin = self.least_margin + self.margin_by_spread * np.asarray(spread, float)
        values = self.unscaled(middle, self.smearing)
        low, high = self.unscaled(middle - margin), self.unscaled(middle + margin)
        if given is not None:
            values = np.where(np.isnan(given[:, 0]), values, given[:, 0])
        ends = np.column_stack([np.minimum(low, values), np.maximum(high, values)])
        return {"values": values, "intervals": ends}


@dataclass(frozen=True, eq=False)
class TargetModel(EmbeddingModel):
    """Adds what turns new rows into answers."""

    scores: Scorer
    spread: Predictor | None
    readout: Readout
    novelty: Remoteness
    suggested: np.ndarray  # for each of `label_issues_`, its row of Y as the others would have it
    columns: UsedColumns | None

    def read_out(self, job: Job, rows: Rows) -> Blocks:
        """What the readout gives."""
        spread = self.spread and self.spread.score_rows(job, rows)
        return fuse_blocks(read_out, self.readout, self.scores.score_rows(job, rows), spread)

    def answer(self, job: Job, rows: Rows) -> Blocks:
        """That, and the "novelty"."""
        novelty = fuse_blocks(named, "novelty", self.novelty.score_rows(job, rows))
        return fuse_blocks(operator.or_, self.read_out(job, rows), novelty)


def read_out(readout: Readout, *blocks: np.ndarray) -> Table:
    """As a function that a task can name."""
    return readout(*blocks)
