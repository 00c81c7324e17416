"""What the estimators on matrices share: reading a stack, and answering for new matrices."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from scalefme.data.estimator import Estimator, estimator
from scalefme.data.results import as_results
from scalefme.data.sources import Source, open_source
from scalefme.engine.job import Job
from scalefme.engine.tables import Table
from scalefme.engine.tasks import fuse_blocks
from scalefme.spd.metrics import metric_named
from scalefme.spd.queries import answers, lifted_centers, nearest_center
from scalefme.spd.stack import View, check_stack


@estimator
class MatrixEstimator(Estimator):
    metric: str = "stein"
    shrinkage: float = 0.0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[tuple[Job, Source]]:
        metric_named(self.metric)
        source = open_source(X, ndim=3)
        check_stack(source, self.shrinkage)
        with Job(source.n_bytes, self.workdir, self.verbose) as job:
            yield job, source
        self._record(job, source)

    @contextmanager
    def _querying(self, X: Any) -> Iterator[tuple[Job, Source, View]]:
        view, source = View.from_state(self._fitted_state()), self._open_new(X, ndim=3)
        if (side := source.shape[1]) != self.n_features_in_:
            raise ValueError(
                f"X holds {side} x {side} matrices, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} x {self.n_features_in_}."
            )
        with Job(source.n_bytes, self.workdir, self.verbose) as job, job.progress.step("apply"):
            yield job, source, view

    def _center_results(self, X: Any, finish: Callable[..., Table], *args: Any) -> dict[str, Any]:
        """`finish(table of nearest_center, *args)`, for an estimator whose state has "centers"."""
        with self._querying(X) as (job, source, view):
            metric = self._state["metric"]
            centers = lifted_centers(job, self._state["centers"], metric)
            found = answers(job, source, view, nearest_center, centers, metric)
            return as_results(job, source, fuse_blocks(finish, found, *args))
