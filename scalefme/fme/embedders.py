"""FME/U, and the embeddings that are its special cases."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

from scipy import sparse
from sklearn.utils import Tags

from scalefme.data.aliases import Array, Data
from scalefme.data.parameters import auto_or_number, check_choice
from scalefme.engine.progress import warn
from scalefme.errors import InputError
from scalefme.fme.base import ManifoldEstimator
from scalefme.fme.embedding.criteria import (
    Criterion,
    Discriminant,
    Eigenmap,
    FlexibleEmbedding,
    Isomap,
    PrincipalComponents,
)
from scalefme.fme.fit_embedding import fit_embedder
from scalefme.graph.given import fingerprint_of_matrix, weights_of
from scalefme.graph.graph import Graph


@dataclass(kw_only=True, eq=False, repr=False)
class _Embedder(ManifoldEstimator, ABC):
    n_components: int | None = 2
    ridge: float | str = "auto"

    @abstractmethod
    def _criterion(self, ridge: float | None) -> Criterion: ...

    def fit(self, X: Data, y: Data = None, graph: Data = None) -> Self:
        """Embed the rows X. The arguments are those of `FME.fit`; only SDA and LDA use y."""
        criterion = self._criterion(auto_or_number("ridge", self.ridge, zero=True))
        return self._adopt(fit_embedder(X, y, graph, criterion, self.n_components, self._options()))


@dataclass(kw_only=True, eq=False, repr=False)
class FMEU(ManifoldEstimator):
    """FME/U: an embedding that is smooth on the graph and nearly linear in the features.

    Its columns are the lowest eigenvectors of M + mu gamma (H - P), beside the constant.

    Parameters
    ----------
    n_components : int
    mu, gamma : float or "auto"
        1 / gamma is the ridge of the linear map, and mu gamma pulls the embedding toward that map.
        The defaults follow the units of X and of the graph. mu=0 ignores the features.
    n_neighbors, metric, weights, t, method
        The graph's, as in `knn_graph`.
    prepare, encoder, out_of_sample, tol, max_iter, random_state, workdir, verbose
        As in `FME`.

    Attributes
    ----------
    embedding_, residual_ : arrays of shape (n, n_components)
        F, with F'VF = I, and F - XW - b.
    eigenvalues_ : array of shape (n_components,)
    coef_ : array of shape (n_components, d)
    intercept_ : array of shape (n_components,)
    mu_, gamma_, n_iter_, recall_

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> from sklearn.datasets import load_digits
    >>> X, truth = load_digits(n_class=3, return_X_y=True)
    >>> model = scalefme.FMEU().fit(X)
    >>> model.embedding_.shape, model.transform(X[:3]).shape
    ((537, 2), (3, 2))
    """

    n_components: int = 2
    mu: float | str = "auto"
    gamma: float | str = "auto"

    def fit(self, X: Data, y: Data = None, graph: Data = None, constraint: Data = None) -> Self:
        """M is the Laplacian of `graph`. V is that of `constraint`, or else H. y is ignored."""
        mu = auto_or_number("mu", self.mu, zero=True)
        gamma = auto_or_number("gamma", self.gamma)
        if sparse.issparse(y) or isinstance(y, Graph):
            raise InputError("The second argument of fit is y: pass the graph as graph=.")
        criterion = FlexibleEmbedding(mu, gamma)
        if constraint is not None:
            V = weights_of(constraint, "constraint")
            criterion = FlexibleEmbedding(mu, gamma, fingerprint_of_matrix(V), V)
        return self._adopt(fit_embedder(X, y, graph, criterion, self.n_components, self._options()))


@dataclass(kw_only=True, eq=False, repr=False)
class SpectralRegression(_Embedder):
    """The direct embedding of FME/U at mu=0, then a ridge regression of it on the features.

    Parameters
    ----------
    n_components : int
    ridge : float or "auto"
        FME/U's 1 / gamma.
    n_neighbors, metric, weights, t, method
        The graph's, as in `knn_graph`.
    prepare, encoder, out_of_sample, tol, max_iter, random_state, workdir, verbose
        As in `FME`.

    Attributes
    ----------
    embedding_, eigenvalues_, coef_, intercept_
        And the others, as in `FMEU`.

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> from sklearn.datasets import load_digits
    >>> X, truth = load_digits(n_class=3, return_X_y=True)
    >>> model = scalefme.SpectralRegression(n_neighbors=100).fit(X)
    >>> model.embedding_.shape, model.transform(X[:3]).shape
    ((537, 2), (3, 2))
    """

    def _criterion(self, ridge: float | None) -> Criterion:
        return Eigenmap(ridge)


@dataclass(kw_only=True, eq=False, repr=False)
class LPP(_Embedder):
    """Locality preserving projections: the lowest W of X'MX + ridge against X'DX, centred.

    Parameters
    ----------
    n_components : int
    ridge : float or "auto"
        "auto" is 0 unless X has more features than rows, or is too wide for a d x d matrix.
    n_neighbors, metric, weights, t, method
        The graph's, as in `knn_graph`.
    prepare, encoder, out_of_sample, tol, max_iter, random_state, workdir, verbose
        As in `FME`.

    Attributes
    ----------
    embedding_, eigenvalues_, coef_, intercept_
        And the others, as in `FMEU`.

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> from sklearn.datasets import load_digits
    >>> X, truth = load_digits(n_class=3, return_X_y=True)
    >>> model = scalefme.LPP(n_components=5).fit(X)
    >>> model.embedding_.shape, model.transform(X[:3]).shape
    ((537, 5), (3, 5))
    """

    def _criterion(self, ridge: float | None) -> Criterion:
        return Eigenmap(ridge, linear=True, by_degree=True)


@dataclass(kw_only=True, eq=False, repr=False)
class SDA(_Embedder):
    """Semi-supervised discriminant analysis: the top W of Sb against St + smoothness X'MX + ridge.

    Sb and St are the between-class and total scatter of the labelled rows.

    Parameters
    ----------
    n_components : int, optional
        By default, one fewer than the classes.
    ridge, smoothness : float or "auto"
    n_neighbors, metric, weights, t, method
        The graph's, as in `knn_graph`.
    prepare, encoder, out_of_sample, tol, max_iter, random_state, workdir, verbose
        As in `FME`.

    Attributes
    ----------
    embedding_, eigenvalues_, coef_, intercept_
        And the others, as in `FMEU`.

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> from sklearn.datasets import load_digits
    >>> X, truth = load_digits(n_class=3, return_X_y=True)
    >>> y = np.where(np.arange(len(X)) < 15, truth, -1)
    >>> model = scalefme.SDA().fit(X, y)
    >>> model.embedding_.shape, model.transform(X[:3]).shape
    ((537, 2), (3, 2))
    """

    n_components: int | None = None
    smoothness: float | str = "auto"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _criterion(self, ridge: float | None) -> Criterion:
        return Discriminant(ridge, auto_or_number("smoothness", self.smoothness, zero=True))


@dataclass(kw_only=True, eq=False, repr=False)
class GraphEmbedding(_Embedder):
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
    n_neighbors, metric, weights, t, method
        The graph's, as in `knn_graph`.
    prepare, encoder, out_of_sample, tol, max_iter, random_state, workdir, verbose
        As in `FME`.

    Attributes
    ----------
    embedding_, eigenvalues_, coef_, intercept_
        And the others, as in `FMEU`.

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> from sklearn.datasets import load_digits
    >>> X, truth = load_digits(n_class=3, return_X_y=True)
    >>> model = scalefme.GraphEmbedding(kind="pca").fit(X)
    >>> model.embedding_.shape, model.transform(X[:3]).shape
    ((537, 2), (3, 2))
    """

    n_components: int | None = None
    kind: str = "laplacian"
    linear: bool = False

    def _criterion(self, ridge: float | None) -> Criterion:
        criteria = {
            "laplacian": Eigenmap(ridge, self.linear, by_degree=True),
            "lle": Eigenmap(ridge, self.linear, lle=True),
            "isomap": Isomap(ridge, self.linear),
            "pca": PrincipalComponents(),
            "lda": Discriminant(ridge, smoothness=0),
        }
        return criteria[check_choice("kind", self.kind, *criteria)]

    def fit_transform(self, X: Data, y: Data = None, **arguments: Data) -> Array:
        """For "isomap" and "lle" this is `embedding_`, of which a linear map keeps little."""
        if self.kind in ("isomap", "lle") and not self.linear:
            return self.fit(X, y, **arguments).embedding_
        embedded = super().fit_transform(X, y, **arguments)
        if (
            self.out_of_sample != "graph"
            and self.residual_.var() > self.embedding_.var(0).mean() / 2
        ):
            warn(
                "fit_transform gives a linear map, which misses over half of this embedding: use "
                'embedding_, or out_of_sample="graph".'
            )
        return embedded
