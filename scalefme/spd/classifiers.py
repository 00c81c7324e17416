"""Classifying matrices by the nearest class mean, or by the nearest fitted matrices."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, TransformerMixin

from scalefme.data.columns import as_array, as_table
from scalefme.data.estimator import estimator
from scalefme.data.labels import UNLABELLED, open_labels
from scalefme.data.limits import check_neighbors
from scalefme.data.results import as_results
from scalefme.data.sources import open_source
from scalefme.engine import tables
from scalefme.engine.job import Job
from scalefme.engine.shards import side_by_side
from scalefme.engine.tables import Table
from scalefme.engine.tasks import fuse_blocks
from scalefme.evaluation.scores import accuracy
from scalefme.spd.algebra import batches, congruence, power
from scalefme.spd.base import MatrixEstimator
from scalefme.spd.means import frechet_means, metric_view
from scalefme.spd.metrics import metric_named
from scalefme.spd.nearest import MOST_COMPARED, count_votes, screening_points
from scalefme.spd.queries import answers
from scalefme.spd.stack import Stack, View


class _Classifier(ClassifierMixin, MatrixEstimator, ABC):
    _namespace: ClassVar[str] = "spd."

    @abstractmethod
    def _predictions(self, X: Any) -> dict[str, Any]:
        """The "labels" of the matrices X, and whatever else is known of them."""

    def predict(self, X: Any) -> Any:
        """The classes of the matrices X. Lazy for out-of-core X."""
        return as_array(self._predictions(X)["labels"])

    def score(self, X: Any, y: Any = None) -> float:
        """The accuracy of `predict` on the matrices that y labels."""
        source = open_source(X, ndim=3)
        predicted = as_table(self._predictions(source)["labels"], "y")
        with Job(source.n_bytes, self.workdir) as job:
            return accuracy(job, open_labels(job, y, source, len(predicted), 1), predicted)


def _named(found: Table, classes: np.ndarray) -> Table:
    return {"labels": classes[found["code"]]}


def _distances(found: Table) -> Table:
    return {"embedding": found["embedding"]}


@estimator
class MDM(TransformerMixin, _Classifier):
    """Minimum distance to the mean: each matrix gets the class whose Frechet mean is nearest.

    Parameters
    ----------
    metric, shrinkage, workdir, verbose
        As in `SPDReduction`.

    Attributes
    ----------
    means_ : array of shape (classes, D, D)
    classes_ : array
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to the matrices X, of shape (n, D, D). Unlabelled ones are left out."""
        with self._fitting(X) as (job, source):
            rows, invariant = source.rows(job), metric_named(self.metric).invariant
            labels = open_labels(job, y, source, len(rows))
            stack = Stack.read(job, rows, self.shrinkage)
            view, codes = metric_view(stack, invariant), stack.beside(labels.table, "code")
            with job.progress.step("means"):
                centers = frechet_means(stack, view, self.metric, codes, len(labels.classes))
        self._per_row = {}
        self._state = view.to_state() | {"centers": centers, "metric": self.metric}
        self.means_ = congruence(centers, stack.space.bases(not invariant)[1].T)
        self.classes_ = labels.classes
        return self

    def _predictions(self, X: Any) -> dict[str, Any]:
        self._fitted_state()
        return self._center_results(X, _named, self.classes_)

    def _embeddings(self, X: Any) -> dict[str, Any]:
        return self._center_results(X, _distances)

    def transform(self, X: Any) -> Any:
        """The distances to the means, of shape (n, classes). Lazy for out-of-core X."""
        return as_array(self._embeddings(X)["embedding"])


def _described(Z: np.ndarray, whitening: np.ndarray | None, metric: str) -> Table:
    if whitening is None:
        return {"Z": Z}
    return {"Z": Z, "points": screening_points(Z, whitening, metric)}


def _labelled(table: Table, view: View, whitening: np.ndarray | None, metric: str) -> Table:
    X, codes = table["X"], table["code"]
    parts = []
    for at in batches(len(X), X[0].size):
        described = _described(view(X[at]), whitening, metric) | {"code": codes[at]}
        parts.append(tables.take(described, codes[at] != UNLABELLED))
    return tables.concatenate(parts)


def _most_votes(votes: np.ndarray, classes: np.ndarray) -> Table:
    shares = votes / votes.sum(axis=1, keepdims=True)
    return {"labels": classes[votes.argmax(axis=1)], "confidence": shares.max(axis=1)}


def _shares(votes: np.ndarray, classes: np.ndarray) -> Table:
    return {"values": votes / votes.sum(axis=1, keepdims=True)}


@estimator
class KNN(_Classifier):
    """Each matrix gets the commonest class among its nearest labelled ones. The model holds those.

    It is exact for up to 4,096 labelled matrices. Among more, the affine-invariant metrics compare
    only those that are nearest as whitened logarithms.

    Parameters
    ----------
    n_neighbors : int
        A tie goes to the first class in sorted order.
    metric, shrinkage, workdir, verbose
        As in `SPDReduction`.

    Attributes
    ----------
    classes_ : array
    """

    n_neighbors: int = 5

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to the matrices X, of shape (n, D, D). Unlabelled ones are left out."""
        k, metric = check_neighbors("n_neighbors", self.n_neighbors), self.metric
        with self._fitting(X) as (job, source):
            rows = source.rows(job)
            labels = open_labels(job, y, source, len(rows))
            stack, n_labels = Stack.read(job, rows, self.shrinkage), int(labels.counts.sum())
            view, whitening = metric_view(stack, metric_named(metric).invariant), None
            if n_labels > MOST_COMPARED:
                whitening = power(frechet_means(stack, view, "jeffrey")[0], -0.5)
            table = side_by_side(rows.table, labels.table).map(_labelled, view, whitening, metric)
            fitted = as_results(job, replace(source, ids=None), table.blocks)
        self._per_row = {}
        self._state = view.to_state() | fitted | {"whitening": whitening}
        self._state |= {"metric": metric, "k": min(k, n_labels)}
        self.classes_ = labels.classes
        return self

    def _by_votes(self, X: Any, finish: Any) -> dict[str, Any]:
        with self._querying(X) as (job, source, view):
            state, classes = self._state, self.classes_
            names = [name for name in ("Z", "points", "code") if name in state]
            fitted = side_by_side(*(as_table(state[name], name) for name in names))
            row_bytes = 16 * view.basis.shape[1] ** 2
            fitted = job.reachable(fitted.recut(job.resources.shard_bounds(len(fitted), row_bytes)))
            queries = answers(job, source, view, _described, state["whitening"], state["metric"])
            votes = fuse_blocks(
                count_votes, queries, fitted.shards, state["metric"], state["k"], len(classes)
            )
            return as_results(job, source, fuse_blocks(finish, votes, classes))

    def _predictions(self, X: Any) -> dict[str, Any]:
        return self._by_votes(X, _most_votes)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the neighbours, of shape (n, classes)."""
        return as_array(self._by_votes(X, _shares)["values"])
