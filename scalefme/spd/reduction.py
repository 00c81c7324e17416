"""The estimator that makes matrices small."""

from dataclasses import dataclass
from typing import Self

from sklearn.base import TransformerMixin

from scalefme.core.estimator import PerRow
from scalefme.data.aliases import Array, Data
from scalefme.data.columns import Results, as_array
from scalefme.data.limits import check_neighbors
from scalefme.data.parameters import Stopping, check_choice, check_integer
from scalefme.errors import InputError
from scalefme.graph.settings import GraphSettings
from scalefme.spd.base import MatrixEstimator
from scalefme.spd.fit import QUADRATIC_METRICS, Reduction, fit_reduction
from scalefme.spd.inference import reduce_matrices


@dataclass(kw_only=True, eq=False, repr=False)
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

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> signals, y = np.random.default_rng(0).normal(size=(40, 4, 100)), np.arange(40) % 2
    >>> signals[y == 1, 0] *= 3
    >>> X = signals @ signals.mT
    >>> scalefme.SPDReduction(n_components=2).fit(X, y).transform(X).shape
    (40, 2, 2)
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

    def _options(self) -> Reduction:
        for name, also in (("supervised", ["auto"]), ("whiten", [])):
            if (value := getattr(self, name)) not in (True, False, *also):
                raise InputError(f"{name} must be one of {[True, False, *also]}; got {value!r}.")
        solver = check_choice("solver", self.solver, "auto", "lbfgs", "cg", "eigen")
        if solver == "eigen" and self.metric not in QUADRATIC_METRICS:
            raise InputError(f'solver="eigen" needs the metric {" or ".join(QUADRATIC_METRICS)}.')
        k = check_neighbors("n_within", self.n_within)
        m = self.n_components
        return Reduction(
            m if m is None else check_integer("n_components", m, 1),
            self.supervised,
            GraphSettings.checked(k, "euclidean", "binary", None, self.method, self.random_state),
            check_neighbors("n_between", self.n_between),
            self.whiten,
            solver,
            Stopping.checked(self.tol, self.max_iter),
        )

    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit to the matrices X.

        Parameters
        ----------
        X : array, Dask array, zarr array or path, of shape (n, D, D)
        y : array of shape (n,), path, or mapping from row number or id to class, optional
            Matrices labelled -1, NaN, None or "" have no neighbours.
        """
        return self._adopt(fit_reduction(X, y, self._geometry(), self._options()))

    def _embeddings(self, X: Data) -> Results:
        return self._from_matrices(X, reduce_matrices)

    def transform(self, X: Data) -> Array:
        """P'XP, as float64 of shape (n, m, m). Lazy for out-of-core X."""
        return as_array(self._embeddings(X)["embedding"])
