"""k-means of matrices, with Frechet means."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin, TransformerMixin

from scalefme.core.estimator import PerRow
from scalefme.data.aliases import Array, Data
from scalefme.data.columns import Results, as_array
from scalefme.data.parameters import Stopping, check_integer, check_number, draw_seed
from scalefme.spd.base import MatrixEstimator
from scalefme.spd.fit import fit_clusters
from scalefme.spd.inference import compare_with_centers

MOST_CLUSTERS = 1000


@dataclass(kw_only=True, eq=False, repr=False)
class KMeans(ClusterMixin, TransformerMixin, MatrixEstimator):
    """k-means: in turn, each matrix joins its nearest centre, and each centre becomes their mean.

    Parameters
    ----------
    n_clusters : int
        There are fewer if there are fewer distinct matrices, or if one loses all its members.
    tol : float
        Stop when the inertia falls by less than this share.
    max_iter : int
    metric, shrinkage, random_state, workdir, verbose
        As in `SPDReduction`.

    Attributes
    ----------
    labels_ : array of shape (n,)
        Lazy for out-of-core X.
    cluster_centers_ : array of shape (clusters, D, D)
    inertia_ : float
        The sum of the squared distances to the centres.
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> signals, y = np.random.default_rng(0).normal(size=(40, 4, 100)), np.arange(40) % 2
    >>> signals[y == 1, 0] *= 3
    >>> X = signals @ signals.mT
    >>> np.bincount(scalefme.spd.KMeans(n_clusters=2).fit(X).labels_)
    array([20, 20])
    """

    n_clusters: int = 8
    tol: float = 1e-5
    max_iter: int = 100

    _namespace: ClassVar[str] = "spd."

    labels_ = PerRow("labels")

    def fit(self, X: Data, y: Data = None) -> Self:
        """Cluster the matrices X, of shape (n, D, D). y is not used."""
        count = check_integer("n_clusters", self.n_clusters, 1, MOST_CLUSTERS)
        stop = Stopping(check_number("tol", self.tol), check_integer("max_iter", self.max_iter, 1))
        return self._adopt(
            fit_clusters(X, self._geometry(), count, draw_seed(self.random_state), stop)
        )

    def _predictions(self, X: Data) -> Results:
        numbers = np.arange(len(self._fitted_state()["centers"]), dtype=np.int32)
        return self._from_matrices(X, compare_with_centers, numbers)

    def _embeddings(self, X: Data) -> Results:
        return self._from_matrices(X, compare_with_centers, None)

    def predict(self, X: Data) -> Array:
        """The nearest centre of each matrix. Lazy for out-of-core X."""
        return as_array(self._predictions(X)["labels"])

    def transform(self, X: Data) -> Array:
        """The distances to the centres, of shape (n, clusters). Lazy for out-of-core X."""
        return as_array(self._embeddings(X)["embedding"])
