"""The estimator that makes matrices small."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from scalefme.data.columns import as_array
from scalefme.data.estimator import PerRow, estimator
from scalefme.data.labels import open_labels
from scalefme.data.limits import check_neighbors
from scalefme.data.parameters import check_choice, check_integer, check_number
from scalefme.data.results import as_results
from scalefme.engine.tables import named
from scalefme.engine.tasks import fuse_blocks
from scalefme.graph.settings import GraphSettings
from scalefme.linalg.grassmann import orthonormal
from scalefme.spd import fitting
from scalefme.spd.base import MatrixEstimator
from scalefme.spd.means import metric_view, whitened_view
from scalefme.spd.metrics import metric_named
from scalefme.spd.queries import answers, viewed_partition
from scalefme.spd.stack import Stack

_DEFAULT_COMPONENTS = 8
_QUADRATIC = ("logeuclid_approx", "frobenius")
# With labels the eigen-solver exchanges D x m numbers a matrix, where L-BFGS needs m x m / 2.
_MOST_EIGEN_ROWS = 16_384


@estimator
class SPDReduction(TransformerMixin, MatrixEstimator):
    """Learn X -> P'XP, which makes symmetric positive definite matrices small.

    With labels it minimises the squared distances of the small matrices to their neighbours inside
    their class, less those to their neighbours outside it. Without, it maximises their variance
    about the Frechet mean.

    Parameters
    ----------
    n_components : int, optional
        The side m of the small matrices. By default 8, or the input's rank if that is less.
    metric : {"stein", "airm", "jeffrey", "logeuclid", "logeuclid_approx", "frobenius"}
        "logeuclid_approx" fits to P' log(X) P in place of log(P'XP), which is faster.
    supervised : bool or "auto"
        "auto" uses labels if y is given, or stored beside X.
    n_within, n_between : int
        Each matrix's neighbours inside its class, and outside it.
    method : {"auto", "exact", "nndescent"}
        How those are searched, as in `knn_graph`.
    whiten : bool
        First make the matrices' mean the identity. That speeds up the first three metrics, and
        changes the cost of the others.
    shrinkage : float
        Replace X by (1 - c) X + c tr(X) / D I, also in `transform`. Singular matrices need about
        0.01. A null space that all of them share, as in average-referenced EEG, needs none.
    solver : {"auto", "lbfgs", "cg", "eigen"}
        "eigen" is for the last two metrics, where "auto" takes it unless labelled data is large.
        Otherwise "auto" is L-BFGS.
    tol : float
        Stop when the cost falls by less than this share a step.
    max_iter : int
    random_state : int, RandomState or None
    workdir : path or URL, optional
        Scratch space that every worker can reach. It also makes a stopped fit resumable.
    verbose : bool
        Show progress on stderr.

    Attributes
    ----------
    components_ : array of shape (m, D)
        P'. For the first three metrics its rows are orthonormal, unless the channels' units differ.
    embedding_ : array of shape (n, m, m)
        The fitted matrices, reduced. Lazy for out-of-core X.
    objective_ : array of shape (n_iter_ + 1,)
        The cost at the start, and after each step.
    n_iter_, n_evaluations_ : int
        Each evaluation reads X once.

    References
    ----------
    Harandi, Salzmann and Hartley, "Dimensionality Reduction on SPD Manifolds", 2018.
    """

    n_components: int | None = None
    supervised: bool | str = "auto"
    n_within: int = 10
    n_between: int = 10
    method: str = "auto"
    whiten: bool = True
    solver: str = "auto"
    tol: float = 1e-5
    max_iter: int = 500

    embedding_ = PerRow("embedding")

    def _check_parameters(self) -> GraphSettings:
        for name, also in (("supervised", ["auto"]), ("whiten", [])):
            if (value := getattr(self, name)) not in (True, False, *also):
                raise ValueError(f"{name} must be one of {[True, False, *also]}; got {value!r}.")
        check_choice("solver", self.solver, "auto", "lbfgs", "cg", "eigen")
        if self.solver == "eigen" and self.metric not in _QUADRATIC:
            raise ValueError(f'solver="eigen" needs the metric {" or ".join(_QUADRATIC)}.')
        if check_number("tol", self.tol) >= 1:
            raise ValueError(f"tol is relative, and must be below 1; got {self.tol}.")
        check_integer("max_iter", self.max_iter, 1)
        for name in ("n_within", "n_between"):
            check_neighbors(name, getattr(self, name))
        return GraphSettings.checked(
            self.n_within, "euclidean", "binary", None, self.method, self.random_state
        )

    def _solver(self, exchanged_rows: int) -> str:
        if self.solver != "auto":
            return self.solver
        small = self.metric in _QUADRATIC and exchanged_rows <= _MOST_EIGEN_ROWS
        return "eigen" if small else "lbfgs"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to the matrices X.

        Parameters
        ----------
        X : array, Dask array, zarr array or path, of shape (n, D, D)
        y : array of shape (n,), path, or mapping from row number or id to class, optional
            Matrices labelled -1, NaN, None or "" have no neighbours.
        """
        within, metric, m = self._check_parameters(), self.metric, self.n_components
        with self._fitting(X) as (job, source):
            side = source.shape[1]
            m = _DEFAULT_COMPONENTS if m is None else check_integer("n_components", m, 1, side)
            given = y is not None or source.y is not None
            supervised = given if self.supervised == "auto" else self.supervised
            if supervised and self.n_between < self.n_within:
                warnings.warn(
                    "n_between is below n_within, so the fit may choose directions in which "
                    "nothing varies. Compare its accuracy with that of the defaults.",
                    stacklevel=2,
                )
            rows = source.rows(job)
            labels = open_labels(job, y, source, len(rows)) if supervised else None
            stack = Stack.read(job, rows, self.shrinkage, m * max(m, side // 8))
            if m > (rank := stack.space.rank) and self.n_components is not None:
                raise ValueError(f"Too many components: {m}, and the matrices have rank {rank}.")
            self._identify(job, stack.fingerprint, labels and labels.fingerprint, within)
            view = whitened_view(stack) if self.whiten else metric_view(stack, invariant=False)
            if labels:
                edges = fitting.find_affinities(stack, view, metric, labels, within, self.n_between)
                problem = fitting.supervised_problem(stack, view, metric, edges, within.seed)
            else:
                problem = fitting.unsupervised_problem(stack, view, metric)
            objective, W = problem[0], np.linalg.eigh(problem[1])[1][:, :m]
            solver = self._solver(len(stack) if labels else 0)
            found = fitting.minimize(job, objective, W, solver, self.tol, self.max_iter)
            P = view.basis @ found.W
            # In mixed units, orthonormal rows would make the small matrices singular.
            free = metric_named(metric).invariant and not stack.space.has_mixed_units
            view = view._replace(basis=orthonormal(P) if free else P)
            with job.progress.step("results"):
                self._per_row = as_results(
                    job, source, fuse_blocks(viewed_partition, stack.parts, view), labels
                )
        self._state, self.components_ = view.to_state(), view.basis.T.copy()
        self.objective_ = np.array(found.costs)
        self.n_iter_, self.n_evaluations_ = len(found.costs) - 1, found.evaluations
        return self

    def _embeddings(self, X: Any) -> dict[str, Any]:
        with self._querying(X) as (job, source, view):
            return as_results(job, source, answers(job, source, view, partial(named, "embedding")))

    def transform(self, X: Any) -> Any:
        """P'XP, as float64 of shape (n, m, m). Lazy for out-of-core X."""
        return as_array(self._embeddings(X)["embedding"])
