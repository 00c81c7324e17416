"""The estimator of which each member of the family is a setting."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from scalefme.data.columns import as_array
from scalefme.data.estimator import PerRow, estimator
from scalefme.data.limits import check_shared
from scalefme.data.parameters import auto_or_number, check_choice, check_integer, check_number
from scalefme.data.results import as_results
from scalefme.data.sources import open_source
from scalefme.engine.job import Job
from scalefme.engine.tasks import fuse_blocks
from scalefme.factorization.encoding import encode
from scalefme.factorization.fitting import Options, fit_factors, refuse_negative
from scalefme.factorization.nystroem import MOST_LANDMARKS
from scalefme.factorization.start import Start
from scalefme.graph.estimator import GraphEstimator
from scalefme.graph.problem import GraphProblem

MOST_COMPONENTS = 1000
_DEFAULT_COMPONENTS = 10
_DEFAULT_ITERATIONS = {"cone": 1000, "mu": 200}
_LEAST_AGREEMENT = 0.8


@estimator
class Factorization(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GraphEstimator):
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

    def __sklearn_tags__(self) -> Any:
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
            raise ValueError(f'kernel="rbf" makes signed features, which need {remedy}.')
        check_choice("init", self.init, "auto", "random", "labels")
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1, MOST_COMPONENTS)
        if (tol := check_number("tol", self.tol, zero=True)) >= 1:
            raise ValueError(f"tol is relative, and must be below 1; got {self.tol}.")
        max_iter = _DEFAULT_ITERATIONS[self.solver] if self.max_iter is None else self.max_iter
        alpha = auto_or_number("alpha", self.alpha, zero=True)
        return Options(
            alpha=0 if rbf and alpha is None else alpha,  # the kernel is local already
            graph_weight=check_number("graph_weight", self.graph_weight, zero=True),
            free=self._free_basis,
            multiplicative=multiplicative,
            n_landmarks=rbf * check_integer("n_landmarks", self.n_landmarks, 1, MOST_LANDMARKS),
            gamma=auto_or_number("gamma", self.gamma),
            tol=tol,
            max_iter=check_integer("max_iter", max_iter, 1),
        )

    def _start(self, problem: GraphProblem, width: int) -> Start:
        sizes = problem.labels.counts
        k = self.n_components or (len(sizes) if len(sizes) > 1 else _DEFAULT_COMPONENTS)
        k = check_integer("n_components", k, 1, MOST_COMPONENTS)
        if self.init == "labels" and k != len(sizes):
            raise ValueError(
                f'init="labels" needs one component a class: there are {k} components, and '
                f"{type(self).__name__} sees {len(sizes)} classes."
            )
        check_shared(f"{k} components and {len(sizes)} classes", 3 * k + len(sizes), width)
        from_labels = self.init != "random" and k == len(sizes)
        seed, dtype = problem.settings.seed, np.result_type(problem.rows.dtype, np.float32).type
        return Start(k, sizes, problem.n_rows, from_labels, self._free_basis, seed, dtype)

    def fit(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        """Fit to the rows X.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, Dask array, zarr array or path, of shape (n, d)
        y : array of shape (n,), path, or mapping from row number or id to class, optional
            Only SLCF and CCF use it. -1, NaN, None and "" mean unlabelled. By default, the array y
            stored beside X.
        graph : Graph, the path of a saved one, or a symmetric SciPy matrix of weights, optional
        """
        options, settings = self._options(), self._graph_settings()
        if graph is not None and not options.graph_weight:
            raise ValueError("graph has no effect with graph_weight=0: raise it, or pass no graph.")
        source = open_source(X)
        feature_bytes = 4 * options.n_landmarks * source.shape[0] if options.n_landmarks else 0
        with Job(source.n_bytes + feature_bytes, self.workdir, self.verbose) as job:
            problem = GraphProblem(job, source, settings, y if self._uses_labels else {}, graph, 0)
            refuse_negative(problem.overview.negative, options)
            start = self._start(problem, options.n_landmarks or source.shape[1])
            problem.uses_graph, problem.n_columns = bool(options.graph_weight), start.k
            self._identify(job, *problem.identity, source.dtype.str)
            findings = problem.findings()
            self._per_row, self._state, fitted = fit_factors(problem, start, options)
        self._record(job, source, findings)
        self.__dict__.pop("classes_", None)
        if len(problem.labels.classes):
            self.classes_ = problem.labels.classes
        self.__dict__.update(fitted)
        return self

    def fit_predict(self, X: Any, y: Any = None, graph: Any = None) -> Any:
        """Fit, and give `labels_`."""
        return self.fit(X, y, graph).labels_

    @property
    def _n_features_out(self) -> int:
        return len(self._fitted_state()["U"])

    def _answer(self, X: Any, output: str) -> dict[str, Any]:
        source, alpha = self._open_queries(X), vars(self)["alpha_"]
        with Job(source.n_bytes, self.workdir, self.verbose) as job, job.progress.step("encode"):
            table, state = source.rows(job).table, job.share(self._state)
            answers = fuse_blocks(encode, table.blocks, table.starts, state, alpha, output)
            return as_results(job, source, answers)

    def _embeddings(self, X: Any) -> dict[str, Any]:
        return self._answer(X, "embedding")

    def _predictions(self, X: Any) -> dict[str, Any]:
        if (agreement := self._fitted_state().get("agreement", [1])[0]) < _LEAST_AGREEMENT:
            warnings.warn(
                f"predict gives only {agreement:.0%} of the fitted rows their cluster in labels_, "
                "since new rows are coded exactly and without a graph. Fit them with the others.",
                stacklevel=3,
            )
        return self._answer(X, "labels")

    def transform(self, X: Any) -> Any:
        """The best codes of new rows, without labels or a graph. Lazy for out-of-core X."""
        return as_array(self._embeddings(X)["embedding"])

    def predict(self, X: Any) -> Any:
        """The clusters of new rows, named as in `labels_`. Lazy for out-of-core X."""
        return as_array(self._predictions(X)["labels"])
