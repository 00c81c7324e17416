"""FME/U, and the embeddings that are its special cases."""

from typing import Any, Self

from scipy import sparse

from scalefme.data.estimator import estimator
from scalefme.data.parameters import auto_or_number, check_choice
from scalefme.engine.shards import Sharded
from scalefme.fme import projections
from scalefme.fme.base import RIDGE_SHARE
from scalefme.fme.embedder import Embedder
from scalefme.fme.geodesics import count_landmarks, isomap
from scalefme.fme.problem import Problem
from scalefme.fme.reconstruction import reconstruction_matrix
from scalefme.fme.ridge import regress
from scalefme.graph.graph import Graph, check_size, fingerprint_of_matrix, weights_of
from scalefme.graph.matrix import GraphMatrix

_STRENGTH = 0.1  # FME/U's default mu gamma, in mean degrees


@estimator
class FMEU(Embedder):
    """FME/U: an embedding that is smooth on the graph and nearly linear in the features.

    Its columns are the lowest eigenvectors of M + mu gamma (H - P), beside the constant.

    Parameters
    ----------
    n_components : int
    mu, gamma : float or "auto"
        1 / gamma is the ridge of the linear map, and mu gamma pulls the embedding toward that map.
        The defaults follow the units of X and of the graph. mu=0 ignores the features.

    The graph's parameters are those of `knn_graph`, and the others those of `FME`.

    Attributes
    ----------
    embedding_, residual_ : arrays of shape (n, n_components)
        F, with F'VF = I, and F - XW - b.
    eigenvalues_ : array of shape (n_components,)
    coef_ : array of shape (n_components, d)
    intercept_ : array of shape (n_components,)
    mu_, gamma_, n_iter_, recall_
    """

    n_components: int = 2
    mu: float | str = "auto"
    gamma: float | str = "auto"

    def fit(self, X: Any, y: Any = None, graph: Any = None, constraint: Any = None) -> Self:
        """M is the Laplacian of `graph`. V is that of `constraint`, or else H. y is ignored."""
        mu, gamma = auto_or_number("mu", self.mu, zero=True), auto_or_number("gamma", self.gamma)
        if sparse.issparse(y) or isinstance(y, Graph):
            raise ValueError("The second argument of fit is y: pass the graph as graph=.")
        V = None if constraint is None else weights_of(constraint, "constraint")
        with self._fitting(
            X, None, graph, also=V is not None and fingerprint_of_matrix(V)
        ) as problem:
            count = self._count_direct(problem)
            mass = {} if V is None else {"constraint": _constraint_laplacian(problem, V)}
            M = problem.laplacian
            gamma = gamma or 1 / (RIDGE_SHARE * problem.spread)
            beta = _STRENGTH * M.unit if mu is None else mu * gamma
            F, fitted = self._embed(problem, M, count, beta=beta, ridge=1 / gamma, **mass)
            self._store_direct(
                problem, F, 1 / gamma, beta, mu_=beta / gamma, gamma_=gamma, **fitted
            )
        return self


def _constraint_laplacian(problem: Problem, weights: sparse.csr_array) -> GraphMatrix:
    check_size(weights.shape[0], "constraint", problem.n_rows)
    rows = problem.graph._lists.select("row").read()["row"]
    ordered = Sharded.of({"S": weights[rows][:, rows]}).recut(problem.bounds)
    return GraphMatrix.partition(problem.job.reachable(ordered), problem.bounds, laplacian=True)


@estimator
class SpectralRegression(Embedder):
    """The direct embedding of FME/U at mu=0, then a ridge regression of it on the features.

    Parameters
    ----------
    n_components : int
    ridge : float or "auto"
        FME/U's 1 / gamma.

    The other parameters and the attributes are those of `FMEU`.
    """

    n_components: int = 2
    ridge: float | str = "auto"

    def fit(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        ridge = auto_or_number("ridge", self.ridge, zero=True)
        with self._fitting(X, None, graph) as problem:
            count = self._count_direct(problem)
            F, fitted = self._embed(problem, problem.laplacian, count)
            self._store_direct(problem, F, ridge, **fitted)
        return self


@estimator
class LPP(Embedder):
    """Locality preserving projections: the lowest W of X'MX + ridge against X'DX, centred.

    Parameters
    ----------
    n_components : int
    ridge : float or "auto"
        "auto" is 0 unless X has more features than rows, or is too wide for a d x d matrix.

    The other parameters and the attributes are those of `FMEU`.
    """

    n_components: int = 2
    ridge: float | str = "auto"

    def fit(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        ridge = auto_or_number("ridge", self.ridge, zero=True)
        with self._fitting(X, None, graph) as problem:
            count = self._count_linear(problem)
            self._fit_linear_graph(problem, problem.laplacian, count, ridge, by_degree=True)
        return self


@estimator
class SDA(Embedder):
    """Semi-supervised discriminant analysis: the top W of Sb against St + smoothness X'MX + ridge.

    Sb and St are the between-class and total scatter of the labelled rows.

    Parameters
    ----------
    n_components : int, optional
        By default, one fewer than the classes.
    ridge, smoothness : float or "auto"

    The other parameters and the attributes are those of `FMEU`.
    """

    n_components: int | None = None
    ridge: float | str = "auto"
    smoothness: float | str = "auto"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        ridge = auto_or_number("ridge", self.ridge, zero=True)
        smoothness = auto_or_number("smoothness", self.smoothness, zero=True)
        with self._fitting(X, y, graph, supervised=True) as problem:
            self._fit_discriminant(problem, ridge, smoothness)
        return self


@estimator
class GraphEmbedding(Embedder):
    """The classical embeddings, each a choice of M and V.

    Parameters
    ----------
    n_components : int, optional
        By default 2, or for "lda" one fewer than the classes.
    kind : {"laplacian", "lle", "isomap", "pca", "lda"}
        Laplacian eigenmaps, locally linear embedding, landmark Isomap, PCA, or LDA (which needs y).
    linear : bool
        Restrict the embedding to a linear function of the features. "pca" and "lda" always are.
    ridge : float or "auto"
        Of the linear problem, as in `LPP`; or of the regression that maps new rows.

    The other parameters and the attributes are those of `FMEU`.
    """

    n_components: int | None = None
    kind: str = "laplacian"
    linear: bool = False
    ridge: float | str = "auto"

    def fit(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        kind = check_choice("kind", self.kind, "laplacian", "lle", "isomap", "pca", "lda")
        ridge = auto_or_number("ridge", self.ridge, zero=True)
        with self._fitting(X, y, graph, supervised=kind == "lda") as problem:
            if kind == "lda":
                self._fit_discriminant(problem, ridge, smoothness=0)
            elif kind == "pca":
                self._fit_pca(problem)
            elif kind == "isomap":
                self._fit_isomap(problem, ridge)
            else:
                self._fit_graph(problem, ridge, lle=kind == "lle")
        return self

    def _fit_graph(self, problem: Problem, ridge: float | None, lle: bool) -> None:
        count = self._count_linear(problem) if self.linear else self._count_direct(problem)
        matrix = reconstruction_matrix(problem) if lle else problem.laplacian
        if self.linear:
            self._fit_linear_graph(problem, matrix, count, ridge, by_degree=not lle)
        else:
            F, fitted = self._embed(problem, matrix, count, by_degree=not lle)
            self._store_direct(problem, F, ridge, **fitted)

    def _fit_isomap(self, problem: Problem, ridge: float | None) -> None:
        count = self._count_linear(problem) if self.linear else self._count_direct(problem)
        problem.n_columns = count_landmarks(problem.n_rows, count)
        F, fitted = isomap(problem, count)
        if self.linear:
            ridge = RIDGE_SHARE * problem.spread if ridge is None else ridge
            self._store_linear(problem, regress(problem, F, ridge, self.tol), **fitted)
        else:
            self._store_direct(problem, F, ridge, **fitted)

    def _fit_pca(self, problem: Problem) -> None:
        count, problem.uses_graph = self._count_linear(problem), False
        variances, coefficients, n_iter = projections.principal_axes(
            problem, count, self.tol, self.max_iter
        )
        self._store_linear(problem, coefficients, eigenvalues_=variances, n_iter_=n_iter)
