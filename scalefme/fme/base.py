"""What the family's estimators share: the graph's parameters, the linear map, and new rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from scalefme.data.columns import as_array
from scalefme.data.model_file import Estimator, PerRow
from scalefme.data.parameters import check_choice, check_integer, check_number
from scalefme.data.sources import Source, open_source
from scalefme.engine.job import Job
from scalefme.engine.tables import Table, named
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.fme.prediction import graph_state, new_values
from scalefme.fme.problem import Problem, as_results, row_results
from scalefme.graph.settings import GraphSettings

T = TypeVar("T")

# The default ridge, as a share of trace(Xc'Xc).
RIDGE_SHARE = 1e-5


def auto_or_number(name: str, value: Any, *, zero: bool = False) -> float | None:
    """None for "auto"."""
    return (
        None if isinstance(value, str) and value == "auto" else check_number(name, value, zero=zero)
    )


@dataclass_transform(kw_only_default=True, eq_default=False)
def estimator(cls: type[T]) -> type[T]:
    """Give a class the keyword-only `__init__` of its fields, which stores them untouched."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


@estimator
class ManifoldEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    n_neighbors: int = 10
    metric: str = "euclidean"
    weights: str = "mutual"
    t: float | None = None
    method: str = "auto"
    out_of_sample: str = "linear"
    tol: float = 1e-5
    max_iter: int = 1000
    random_state: int | None = 0
    workdir: str | None = None
    verbose: bool = False

    embedding_ = PerRow("embedding")
    residual_ = PerRow("residual")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    @contextmanager
    def _fitting(
        self, X: Any, y: Any, graph: Any, *, supervised: bool = False, also: Any = None
    ) -> Iterator[Problem]:
        """Open the problem. `also` is a fingerprint of any further input."""
        settings = GraphSettings.checked(
            self.n_neighbors, self.metric, self.weights, self.t, self.method, self.random_state
        )
        check_choice("out_of_sample", self.out_of_sample, "linear", "graph")
        if check_number("tol", self.tol) >= 1:
            raise ValueError(f"tol is relative, and must be below 1; got {self.tol}.")
        check_integer("max_iter", self.max_iter, 1)
        source = open_source(X)
        with Job(source.n_bytes, self.workdir, self.verbose) as job:
            problem = Problem(job, source, settings, y, graph, supervised)
            parameters = self.get_params() | {"workdir": None, "verbose": None}
            job.identify(type(self).__name__, *parameters.values(), *problem.identity, also)
            yield problem
        self._seconds = job.progress.seconds

    def _store(
        self,
        problem: Problem,
        F: Blocks,
        coefficients: np.ndarray,
        beta: float = 0.0,
        more_results: Blocks | None = None,
        linear: Blocks | None = None,
        **fitted: Any,
    ) -> None:
        """Set every fitted attribute at once, so that a failed fit leaves the last one whole."""
        job, mean = problem.job, problem.overview.mean
        state = {"mean": mean, "coefficients": np.ascontiguousarray(coefficients)}
        linear = linear or problem.fitted_values(coefficients)
        with job.progress.step("results"):
            per_row = problem.results(fuse_blocks(row_results, F, linear, more_results))
            if self.out_of_sample == "graph":
                state |= graph_state(problem, F, coefficients.shape[1], beta)
        self._per_row, self._state = per_row, state
        self.n_features_in_ = len(mean)
        self.__dict__.pop("feature_names_in_", None)
        if problem.source.names is not None:
            self.feature_names_in_ = problem.source.names
        self.coef_ = coefficients[:-1].T.copy()
        self.intercept_ = coefficients[-1] - mean @ coefficients[:-1]
        self.recall_ = problem.graph.recall if problem.uses_graph else np.nan
        self.__dict__.update(fitted)

    def _fitted_state(self) -> dict[str, Any]:
        check_is_fitted(self)
        return self._state

    def _open_queries(self, X: Any) -> Source:
        check_is_fitted(self)
        source = open_source(X)
        if source.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {source.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        expected = getattr(self, "feature_names_in_", None)
        if expected is not None and source.names is not None and (source.names != expected).any():
            at = np.argmax(source.names != expected)
            raise ValueError(
                f"The feature names should match those of fit, in order: column {at} is "
                f"{source.names[at]!r}, and was {expected[at]!r}."
            )
        return source

    @property
    def _n_features_out(self) -> int:
        return len(self.coef_)

    @contextmanager
    def _querying(self, source: Source) -> Iterator[tuple[Job, Blocks, np.ndarray]]:
        """A job, F for the rows of `source`, and the bounds of its blocks."""
        with Job(source.n_bytes, self.workdir, self.verbose) as job, job.progress.step("predict"):
            rows = source.rows(job)
            yield job, new_values(job, rows, self._state), rows.table.bounds

    def _answer(self, X: Any, finish: Callable[..., Table], *args: Any) -> dict[str, Any]:
        """The columns of `finish(*args, F)` for the rows of X."""
        source = self._open_queries(X)
        with self._querying(source) as (job, values, _):
            return as_results(job, source, fuse_blocks(finish, *args, values))

    def _embeddings(self, X: Any) -> dict[str, Any]:
        return self._answer(X, named, "embedding")

    def transform(self, X: Any) -> Any:
        """F for new rows, of shape (n, columns of `embedding_`). Lazy for out-of-core X."""
        return as_array(self._embeddings(X)["embedding"])
