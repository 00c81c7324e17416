"""k-means of matrices, with Frechet means."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin, TransformerMixin

from scalefme.data.columns import as_array
from scalefme.data.estimator import PerRow, estimator
from scalefme.data.parameters import check_integer, check_number, draw_seed
from scalefme.data.results import as_results
from scalefme.engine import tables
from scalefme.engine.execution import map_reduce
from scalefme.engine.progress import report_iteration
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, Inline, fuse_blocks, map_blocks
from scalefme.evaluation.kmeans import kmeans, nearest_centers
from scalefme.linalg.convergence import warn_unless_converged
from scalefme.spd.algebra import congruence
from scalefme.spd.base import MatrixEstimator
from scalefme.spd.means import frechet_means, metric_view, whitened_view
from scalefme.spd.metrics import metric_named
from scalefme.spd.queries import lifted_centers, nearest_center
from scalefme.spd.stack import Stack, View, stack_batches
from scalefme.spd.tangents import Flattener, flat_points

MOST_CLUSTERS = 1000


def _numbered(points: np.ndarray, start: int) -> Table:
    return {"points": points, "row": start + np.arange(len(points))}


def _first_clusters(stack: Stack, view: View, metric: str, count: int, seed: int) -> Blocks:
    """By k-means++ and restarts in a flat space, where they are cheap."""
    view = whitened_view(stack) if metric_named(metric).invariant else view
    flatten = Flattener(view, logarithm=metric != "frobenius")
    points = stack.beside(flat_points(stack, stack.job.scratch, flatten, seed).table, "X")
    centers = kmeans(fuse_blocks(_numbered, points, stack.starts), count, seed)
    return map_blocks(nearest_centers, points, centers).cached()


def _assign(part: list, view: View, centers: Table, metric: str) -> Table:
    found = (nearest_center(view(X), centers, metric) for _, X in stack_batches(part))
    return tables.concatenate(
        [{"labels": f["code"], "squares": f["embedding"].min(axis=1) ** 2} for f in found]
    )


def _sizes(codes: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(codes, minlength=count)


def _tally(assigned: Table, before: np.ndarray) -> tuple[float, int]:
    return assigned["squares"].sum(), int((assigned["labels"] != before).sum())


def _only(table: Table, name: str, as_name: str) -> Table:
    return {as_name: table[name]}


@estimator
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
    """

    n_clusters: int = 8
    tol: float = 1e-5
    max_iter: int = 100

    _namespace: ClassVar[str] = "spd."

    labels_ = PerRow("labels")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the matrices X, of shape (n, D, D). y is not used."""
        count = check_integer("n_clusters", self.n_clusters, 1, MOST_CLUSTERS)
        tol, max_iter = check_number("tol", self.tol), check_integer("max_iter", self.max_iter, 1)
        metric, seed = self.metric, draw_seed(self.random_state)
        with self._fitting(X) as (job, source):
            stack = Stack.read(job, source.rows(job), self.shrinkage)
            view = metric_view(stack, invariant := metric_named(metric).invariant)
            with job.progress.step("start"):
                codes = _first_clusters(stack, view, metric, count, seed)
            inertia, fall, n_iter = np.inf, np.inf, 0
            with job.progress.step("cluster"):
                while fall > tol and n_iter < max_iter:
                    used = map_reduce(_sizes, codes, count) > 0
                    codes = fuse_blocks(np.take, used.cumsum() - 1, codes)
                    centers = frechet_means(stack, view, metric, codes, used.sum())
                    shared: Inline = lifted_centers(job, centers, metric)
                    assigned = map_blocks(_assign, stack.parts, view, shared, metric).cached()
                    total, moved = map_reduce(_tally, assigned, codes)
                    fall = (inertia - total) / total if moved and total else 0
                    codes, inertia, n_iter = assigned["labels"], total, n_iter + 1
                    report_iteration(n_iter, fall)
            warn_unless_converged("k-means", n_iter, fall, tol)
            labels = fuse_blocks(_only, assigned, "labels", "labels")
            self._per_row = as_results(job, source, labels)
        self._state = view.to_state() | {"centers": centers, "metric": metric}
        self.cluster_centers_ = congruence(centers, stack.space.bases(not invariant)[1].T)
        self.inertia_, self.n_iter_ = float(inertia), n_iter
        return self

    def _predictions(self, X: Any) -> dict[str, Any]:
        return self._center_results(X, _only, "code", "labels")

    def _embeddings(self, X: Any) -> dict[str, Any]:
        return self._center_results(X, _only, "embedding", "embedding")

    def predict(self, X: Any) -> Any:
        """The nearest centre of each matrix. Lazy for out-of-core X."""
        return as_array(self._predictions(X)["labels"])

    def transform(self, X: Any) -> Any:
        """The distances to the centres, of shape (n, clusters). Lazy for out-of-core X."""
        return as_array(self._embeddings(X)["embedding"])
