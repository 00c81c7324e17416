"""What every estimator shares: its parameters, fitted state, and checks of new rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from scalefme.core.model_file import save_model
from scalefme.core.results import Fitted, State, as_results
from scalefme.data.aliases import Data, PathLike, Seed
from scalefme.data.columns import Results, as_array, as_table
from scalefme.data.messages import naming
from scalefme.data.sources import DataSource, Rows, is_path
from scalefme.engine.job import Job, RunOptions, cleaning_up_later
from scalefme.engine.resources import in_this_thread
from scalefme.engine.tasks import Blocks
from scalefme.evaluation.scores import accuracy
from scalefme.graph.settings import GraphSettings
from scalefme.io.opening import open_labels
from scalefme.prepare.encoders.objects import Encoder
from scalefme.prepare.new_rows.fitted_input import FittedInput
from scalefme.prepare.recipe import UNPREPARED, Recipe, Request, checked_encoder
from scalefme.prepare.steps import prepared_bytes

_FEW_ROWS = 16


class PerRow:
    """A fitted attribute with one entry for each training row."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        check_is_fitted(estimator)
        if self.name not in estimator._per_row:
            raise AttributeError(f"{type(estimator).__name__} has no {self.name}_.")
        return as_array(estimator._per_row[self.name])


def _in_raw_terms(recipe: Recipe, attributes: Mapping[str, object]) -> dict[str, object]:
    """The attributes that speak of the input."""
    found = {
        "preparation_": recipe.description,
        "n_features_in_": recipe.n_numbers + len(recipe.texts),
    }
    if recipe.numbers is not None:
        found["feature_names_in_"] = np.array([*recipe.numbers, *recipe.texts], object)
    if "coef_" in attributes and "units" in recipe.arrays:
        found["coef_"] = coef = attributes["coef_"] / recipe.arrays["units"]
        found["intercept_"] = attributes["intercept_"] - coef @ recipe.arrays["shifts"]
    return found


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(BaseEstimator):
    """Holds parameters and, after `fit`, the parts of a `Fitted`. Functions do the work."""

    random_state: Seed = 0
    workdir: PathLike | None = None
    verbose: bool = False

    _namespace: ClassVar[str] = ""  # where in `scalefme` the class is public

    if TYPE_CHECKING:  # or they would be parameters
        _per_row: Results = field(init=False)
        _state: State = field(init=False)
        _notes: State = field(init=False)
        _model: Any = field(init=False)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the fitted estimator as a zarr group, which `scalefme.load` reads.

        The path holds either the complete result or what it held before, even if writing fails.
        """
        save_model(self, path, overwrite)

    def _stored_parameters(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False) | {"workdir": None}  # it is the fit's machines'
        if not is_path(parameters.get("encoder", "")):  # but code
            parameters["encoder"] = None
        return parameters

    def _upgrade(self, format_version: int) -> None:
        """Convert what has just been read from a file of that format."""

    def _run_options(self) -> RunOptions:
        return RunOptions(self.workdir, self.verbose)

    def _adopt(self, fitted: Fitted) -> Self:
        source = fitted.source
        progress = fitted.progress
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(fitted.attributes)
        self.n_features_in_ = source.shape[1]
        self.preparation_ = UNPREPARED
        if source.names is not None:
            self.feature_names_in_ = source.names
        self._per_row = fitted.per_row
        self._seconds = progress.seconds
        self._model = fitted.model
        self._state = fitted.state | (source.preparation or {})
        if recipe := Recipe.from_state(source.preparation):
            self.__dict__.update(_in_raw_terms(recipe, fitted.attributes))
        notes = {
            "origin": source.origin,
            "schema": {name: list(column) for name, column in source.raw.schema.items()},
            "history": progress.history,
            "warnings": progress.warnings,
        }
        self._notes = notes | fitted.notes
        return self

    def _fitted_state(self) -> State:
        check_is_fitted(self)
        return self._state

    def _fitted_input(self) -> FittedInput:
        recipe = Recipe.from_state(self._fitted_state())
        names = getattr(self, "feature_names_in_", None)
        encoder = checked_encoder(getattr(self, "encoder", None))
        return FittedInput(
            type(self).__name__, self.n_features_in_, names, recipe, self._notes, encoder
        )

    def _open_new(self, X: Data, ndim: int = 2, batch: str | None = None) -> DataSource:
        """New rows, which must have the columns of the fit. `batch` names a further one."""
        return self._fitted_input().open(X, ndim, batch)

    def _features(self, job: Job, source: DataSource, check: bool) -> Rows:
        """New rows, as the model takes them."""
        return self._fitted_input().features(job, source, check)

    def _apply(
        self, source: DataSource, compute: Callable[..., Blocks], *args: object, check: bool = True
    ) -> Results:
        """The columns of `compute(job, rows, *args)`, which gives a table for each shard."""
        with (
            naming(source.path),
            in_this_thread(source.in_memory and source.shape[0] <= _FEW_ROWS),
            self._run_options().job(prepared_bytes(source), source.shape[0]) as job,
        ):
            rows = self._features(job, source, check)
            with job.progress.step("predict"):
                return as_results(job, source, compute(job, rows, *args), cache=True)

    def _accuracy(
        self, source: DataSource, y: Data, predict: Callable[[DataSource], Results], weights: Data
    ) -> float:
        with cleaning_up_later(), Job(source.n_bytes, self.workdir) as job:
            predicted = as_table(predict(replace(source, ids=None))["labels"], "y")
            return accuracy(job, open_labels(job, y, source, len(predicted), 1), predicted, weights)


@dataclass(kw_only=True, eq=False, repr=False)
class GraphEstimator(Estimator):
    """Adds the parameters of `knn_graph`, and of the preparation."""

    n_neighbors: int = 10
    metric: str = "euclidean"
    weights: str = "mutual"
    t: float | None = None
    method: str = "auto"
    prepare: str = "auto"
    encoder: PathLike | Encoder | None = None

    def _request(self, **more: bool) -> Request:
        return Request.checked(self.prepare, self.encoder, **more)

    def _graph_settings(self) -> GraphSettings:
        return GraphSettings.checked(
            self.n_neighbors, self.metric, self.weights, self.t, self.method, self.random_state
        )
