"""What gives scores for rows that a fit did not see."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from scalefme.core.storable import Storable, share
from scalefme.data.sources import Rows
from scalefme.data.statistics import check_finite
from scalefme.engine.job import Job
from scalefme.engine.tables import Matrix, Table
from scalefme.engine.tasks import Blocks, add, fuse_blocks
from scalefme.fme.features import predict
from scalefme.fme.rules import Rule
from scalefme.graph.search.metric import Scaling


class Scorer(Storable, ABC):
    """Gives columns of numbers for new rows, which may be too many for one machine."""

    @abstractmethod
    def score_rows(self, job: Job, rows: Rows) -> Blocks:
        """An array for each shard of `rows`."""


class Predictor(Scorer):
    """A scorer that needs only a block of rows. Subclass it as a frozen dataclass of arrays."""

    @abstractmethod
    def __call__(self, X: Matrix) -> np.ndarray:
        """The scores of the rows X, which are dense or sparse."""

    def score_rows(self, job: Job, rows: Rows) -> Blocks:
        """An array for each shard of `rows`."""
        return fuse_blocks(_score_shard, rows.table.blocks, rows.table.starts, share(job, self))


def _score_shard(table: Table, start: int, predictor: Predictor) -> np.ndarray:
    check_finite(table["X"], start)
    return predictor(table["X"])


@dataclass(frozen=True, eq=False)
class LinearPredictor(Predictor):
    """(X - mean) W + b. It is taken about a mean so that a large offset in X does not cancel."""

    mean: np.ndarray
    coefficients: np.ndarray  # the rows of W, then b

    def __call__(self, X: Matrix) -> np.ndarray:
        return predict(X, Scaling(self.mean, 1.0), self.coefficients)

    def about(self, mean: np.ndarray) -> Self:
        """The same map, taken about another mean."""
        weights = self.coefficients[:-1]
        constant = self.coefficients[-1] + (mean - self.mean) @ weights
        return type(self)(mean, np.vstack([weights, constant]))

    def under(self, rule: Rule) -> Self:
        """This map followed by `rule`."""
        weights = self.coefficients[:-1] * rule.scale
        return type(self)(self.mean, np.vstack([weights, rule(self.coefficients[-1])]))


@dataclass(frozen=True, eq=False)
class SumPredictor(Predictor):
    """The sum of several predictors, each under a rule."""

    predictors: tuple[Predictor, ...]
    rules: tuple[Rule, ...]

    def __call__(self, X: Matrix) -> np.ndarray:
        pairs = zip(self.predictors, self.rules, strict=True)
        return add(*(rule(predictor(X)) for predictor, rule in pairs))


def sum_predictors(terms: list[tuple[Predictor, Rule]], mean: np.ndarray) -> Predictor:
    """One predictor for the sum of the `terms`. All linear ones become one map, about `mean`."""
    linear = [(p, rule) for p, rule in terms if type(p) is LinearPredictor]
    others = [(p, rule) for p, rule in terms if type(p) is not LinearPredictor]
    if linear:
        maps = [predictor.about(mean).under(rule).coefficients for predictor, rule in linear]
        merged = LinearPredictor(mean, np.ascontiguousarray(add(*maps)))
        if not others:
            return merged
        width = merged.coefficients.shape[1]
        others.append((merged, Rule(np.ones(width), np.zeros(width))))
    return SumPredictor(*zip(*others, strict=True))
