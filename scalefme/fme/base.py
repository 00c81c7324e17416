"""What the family's estimators share: the linear map, and new rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from scalefme.data.columns import as_array
from scalefme.data.estimator import PerRow, estimator
from scalefme.data.parameters import check_choice, check_integer, check_number
from scalefme.data.results import as_results
from scalefme.data.sources import Source, open_source
from scalefme.engine.job import Job
from scalefme.engine.tables import Table, named
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.fme.prediction import graph_state, new_values
from scalefme.fme.problem import Problem, row_results
from scalefme.graph.estimator import GraphEstimator

# The default ridge, as a share of trace(Xc'Xc).
RIDGE_SHARE = 1e-5


@estimator
class ManifoldEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GraphEstimator):
    out_of_sample: str = "linear"
    tol: float = 1e-5
    max_iter: int = 1000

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
        settings = self._graph_settings()
        check_choice("out_of_sample", self.out_of_sample, "linear", "graph")
        if check_number("tol", self.tol) >= 1:
            raise ValueError(f"tol is relative, and must be below 1; got {self.tol}.")
        check_integer("max_iter", self.max_iter, 1)
        source = open_source(X)
        with Job(source.n_bytes, self.workdir, self.verbose) as job:
            problem = Problem(job, source, settings, y, graph, 2 if supervised else None)
            self._identify(job, *problem.identity, also)
            yield problem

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
            findings = problem.findings()
            if self.out_of_sample == "graph":
                state |= graph_state(problem, F, coefficients.shape[1], beta)
        self._per_row, self._state = per_row, state
        self._record(job, problem.source, findings)
        self.coef_ = coefficients[:-1].T.copy()
        self.intercept_ = coefficients[-1] - mean @ coefficients[:-1]
        self.recall_ = problem.graph.recall if problem.uses_graph else np.nan
        self.__dict__.update(fitted)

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
