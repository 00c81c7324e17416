"""Classifying matrices by the nearest class mean, or by the nearest fitted matrices."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from scalefme.data.aliases import Array, Data
from scalefme.data.columns import Results, as_array
from scalefme.data.limits import check_neighbors
from scalefme.spd.base import MatrixEstimator
from scalefme.spd.fit import fit_class_means, fit_neighbors
from scalefme.spd.inference import compare_with_centers
from scalefme.spd.nearest import vote


class _Classifier(ClassifierMixin, MatrixEstimator, ABC):
    _namespace: ClassVar[str] = "spd."

    classes_: np.ndarray

    @abstractmethod
    def _predictions(self, X: Data) -> Results:
        """The "labels" of the matrices X, and whatever else is known of them."""

    def predict(self, X: Data) -> Array:
        """The classes of the matrices X. Lazy for out-of-core X."""
        return as_array(self._predictions(X)["labels"])

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """The accuracy of `predict` on the matrices that y labels."""
        return self._accuracy(self._open_new(X, ndim=3), y, self._predictions, sample_weight)


@dataclass(kw_only=True, eq=False, repr=False)
class MDM(TransformerMixin, _Classifier):
    """Minimum distance to the mean: each matrix gets the class whose Frechet mean is nearest.

    Parameters
    ----------
    metric, shrinkage, random_state, workdir, verbose
        As in `SPDReduction`.

    Attributes
    ----------
    means_ : array of shape (classes, D, D)
    classes_ : array

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> signals, y = np.random.default_rng(0).normal(size=(40, 4, 100)), np.arange(40) % 2
    >>> signals[y == 1, 0] *= 3
    >>> X = signals @ signals.mT
    >>> scalefme.spd.MDM().fit(X[:30], y[:30]).score(X[30:], y[30:])
    1.0
    """

    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit to the matrices X, of shape (n, D, D). Unlabelled ones are left out."""
        return self._adopt(fit_class_means(X, y, self._geometry()))

    def _predictions(self, X: Data) -> Results:
        check_is_fitted(self)
        return self._from_matrices(X, compare_with_centers, self.classes_)

    def _embeddings(self, X: Data) -> Results:
        return self._from_matrices(X, compare_with_centers, None)

    def transform(self, X: Data) -> Array:
        """The distances to the means, of shape (n, classes). Lazy for out-of-core X."""
        return as_array(self._embeddings(X)["embedding"])


@dataclass(kw_only=True, eq=False, repr=False)
class KNN(_Classifier):
    """Each matrix gets the commonest class among its nearest labelled ones. The model holds those.

    It is exact for up to 4,096 labelled matrices. Among more, the affine-invariant metrics compare
    only those that are nearest as whitened logarithms.

    Parameters
    ----------
    n_neighbors : int
        A tie goes to the first class in sorted order.
    metric, shrinkage, random_state, workdir, verbose
        As in `SPDReduction`.

    Attributes
    ----------
    classes_ : array

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> signals, y = np.random.default_rng(0).normal(size=(40, 4, 100)), np.arange(40) % 2
    >>> signals[y == 1, 0] *= 3
    >>> X = signals @ signals.mT
    >>> scalefme.spd.KNN().fit(X[:30], y[:30]).score(X[30:], y[30:])
    1.0
    """

    n_neighbors: int = 5

    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit to the matrices X, of shape (n, D, D). Unlabelled ones are left out."""
        k = check_neighbors("n_neighbors", self.n_neighbors)
        return self._adopt(fit_neighbors(X, y, self._geometry(), k))

    def _predictions(self, X: Data) -> Results:
        check_is_fitted(self)
        return self._from_matrices(X, vote, len(self.classes_), self.classes_)

    def predict_proba(self, X: Data) -> Array:
        """Each class's share of the neighbours, of shape (n, classes)."""
        check_is_fitted(self)
        return as_array(self._from_matrices(X, vote, len(self.classes_), None)["values"])
