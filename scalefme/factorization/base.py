"""The estimator of which each member of the family is a setting."""

from dataclasses import dataclass
from typing import ClassVar, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from scalefme.core.estimator import GraphEstimator, PerRow
from scalefme.data.aliases import Array, Data
from scalefme.data.columns import Results, as_array
from scalefme.data.limits import MOST_COMPONENTS
from scalefme.data.parameters import (
    Stopping,
    auto_or_number,
    check_choice,
    check_integer,
    check_number,
)
from scalefme.engine.progress import warn
from scalefme.errors import InputError
from scalefme.factorization.encoding import encode_rows
from scalefme.factorization.fit import fit_factorization
from scalefme.factorization.options import Options
from scalefme.factorization.target import MOST_LANDMARKS

_DEFAULT_ITERATIONS = {"cone": 1000, "mu": 200}
_LEAST_AGREEMENT = 0.8


@dataclass(kw_only=True, eq=False, repr=False)
class Factorization(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GraphEstimator):
    """`SLCF` describes the parameters."""

    n_components: int | None = None
    alpha: float | str = 0.0
    graph_weight: float = 0.0
    kernel: str = "linear"
    gamma: float | str = "auto"
    n_landmarks: int = 1000
    solver: str = "cone"
    init: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None

    _uses_labels: ClassVar[bool] = False
    _free_basis: ClassVar[bool] = False

    embedding_ = PerRow("embedding")
    labels_ = PerRow("labels")
    concept_weights_ = PerRow("concept_weights")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self._free_basis or self.solver == "mu"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _options(self) -> Options:
        multiplicative = check_choice("solver", self.solver, "cone", "mu") == "mu"
        rbf = check_choice("kernel", self.kernel, "linear", "rbf") == "rbf"
        if rbf and (multiplicative or self._free_basis):
            remedy = "CF, LCF or SLCF" if self._free_basis else 'solver="cone"'
            raise InputError(f'kernel="rbf" makes signed features, which need {remedy}.')
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1, MOST_COMPONENTS)
        max_iter = _DEFAULT_ITERATIONS[self.solver] if self.max_iter is None else self.max_iter
        alpha = auto_or_number("alpha", self.alpha, zero=True)
        return Options(
            name=type(self).__name__,
            n_components=self.n_components,
            alpha=0 if rbf and alpha is None else alpha,  # the kernel is local already
            graph_weight=check_number("graph_weight", self.graph_weight, zero=True),
            free=self._free_basis,
            multiplicative=multiplicative,
            n_landmarks=rbf * check_integer("n_landmarks", self.n_landmarks, 1, MOST_LANDMARKS),
            gamma=auto_or_number("gamma", self.gamma),
            init=check_choice("init", self.init, "auto", "random", "labels"),
            stopping=Stopping.checked(self.tol, max_iter, zero=True),
            graph=self._graph_settings(),
            request=self._request(non_negative=self._free_basis or multiplicative),
            run=self._run_options(),
        )

    def fit(self, X: Data, y: Data = None, graph: Data = None) -> Self:
        """Fit to the rows X.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, Dask array, zarr array or path, of shape (n, d)
        y : array of shape (n,), path, or mapping from row number or id to class, optional
            Only SLCF and CCF use it. -1, NaN, None and "" mean unlabelled. By default, the array y
            stored beside X.
        graph : Graph, the path of a saved one, or a symmetric SciPy matrix of weights, optional
        """
        y = y if self._uses_labels else {}
        return self._adopt(fit_factorization(X, y, graph, self._options()))

    def fit_predict(self, X: Data, y: Data = None, graph: Data = None) -> Array:
        """Fit, and give `labels_`."""
        return self.fit(X, y, graph).labels_

    @property
    def _n_features_out(self) -> int:
        return len(self._fitted_state()["U"])

    def _encoded(self, X: Data, output: str) -> Results:
        return self._apply(
            self._open_new(X), encode_rows, self._state, vars(self)["alpha_"], output
        )

    def _embeddings(self, X: Data) -> Results:
        return self._encoded(X, "embedding")

    def _predictions(self, X: Data) -> Results:
        if (agreement := self._fitted_state().get("agreement", [1])[0]) < _LEAST_AGREEMENT:
            warn(
                f"predict gives only {agreement:.0%} of the fitted rows their cluster in labels_, "
                "since new rows are coded exactly and without a graph. Fit them with the others."
            )
        return self._encoded(X, "labels")

    def transform(self, X: Data) -> Array:
        """The best codes of new rows, without labels or a graph. Lazy for out-of-core X."""
        return as_array(self._embeddings(X)["embedding"])

    def predict(self, X: Data) -> Array:
        """The clusters of new rows, named as in `labels_`. Lazy for out-of-core X."""
        return as_array(self._predictions(X)["labels"])
