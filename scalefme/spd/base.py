"""What the estimators on matrices share."""

from collections.abc import Callable
from dataclasses import dataclass

from sklearn.utils import Tags

from scalefme.core.estimator import Estimator
from scalefme.data.aliases import Data
from scalefme.data.columns import Results
from scalefme.engine.tasks import Blocks
from scalefme.spd.fit import Geometry
from scalefme.spd.geometry.metrics import metric_named
from scalefme.spd.geometry.stack import check_shrinkage


@dataclass(kw_only=True, eq=False, repr=False)
class MatrixEstimator(Estimator):
    """The parameters that describe the matrices' geometry."""

    metric: str = "stein"
    shrinkage: float = 0.0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def _geometry(self) -> Geometry:
        metric = metric_named(self.metric).name
        return Geometry(metric, check_shrinkage(self.shrinkage), self._run_options())

    def _from_matrices(self, X: Data, compute: Callable[..., Blocks], *args: object) -> Results:
        """The columns of `compute(job, rows, state, *args)` for the new matrices X."""
        return self._apply(self._open_new(X, ndim=3), compute, self._state, *args)
