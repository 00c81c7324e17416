"""What every estimator shares: its parameters, fitted state, and checks of new rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from scalefme.core.model_file import save_model
from scalefme.core.results import Fitted, State, as_results
from scalefme.data.arrays import column_names, in_order
from scalefme.data.columns import Results, as_array, as_table
from scalefme.data.hints import Data, PathLike, Seed
from scalefme.data.messages import listed, naming
from scalefme.data.sources import DataSource
from scalefme.engine.job import Job, RunOptions, cleaning_up_later
from scalefme.engine.progress import warn
from scalefme.engine.tasks import Blocks
from scalefme.errors import InputError
from scalefme.evaluation.scores import accuracy
from scalefme.graph.settings import GraphSettings
from scalefme.io.opening import open_labels, open_raw
from scalefme.io.readers.options import ReadOptions
from scalefme.prepare.recipe import Recipe, Request
from scalefme.prepare.steps import apply_recipe, prepared_bytes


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


def _check_names(names: list[str], expected: list[str]) -> None:
    rule = "The feature names should match those of fit, in order"
    if missing := sorted(set(expected) - set(names)):
        raise InputError(f"{rule}: X lacks {listed(missing)}.")
    for at, (name, fitted) in enumerate(zip(names, expected, strict=False)):
        if name != fitted:
            raise InputError(f"{rule}: column {at} is {name!r}, and was {fitted!r}.")


def _in_raw_terms(recipe: Recipe, attributes: Mapping[str, object]) -> dict[str, object]:
    """The attributes that speak of the input."""
    found = {"preparation_": recipe.summary, "n_features_in_": recipe.n_numbers + len(recipe.texts)}
    if recipe.numbers is not None:
        found["feature_names_in_"] = np.array([*recipe.numbers, *recipe.texts], object)
    if "coef_" in attributes and "units" in recipe.arrays:
        found["coef_"] = coef = attributes["coef_"] / recipe.arrays["units"]
        found["intercept_"] = attributes["intercept_"] - coef @ recipe.arrays["shifts"]
    return found


def _is_prepared(source: DataSource, recipe: Recipe) -> bool:
    """Whether new rows are features already. If not, they must have the recipe's texts."""
    if source.preparation:
        if not recipe.is_same(Recipe.from_state(source.preparation)):
            raise InputError("X was prepared in another way than the fitted rows: give it raw.")
        return True
    if recipe.kind == "table":
        missing = [name for name in recipe.texts if name not in source.raw.names]
    elif "model" in recipe.plan and not source.raw.usable and source.shape[1] == recipe.width:
        return True
    else:
        missing = [] if source.raw.usable else recipe.texts
    if missing:
        raise InputError(f"X lacks the text of {listed(missing)}, which the model was fitted on.")
    return False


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
        return self.get_params(deep=False) | {"workdir": None}  # it belongs to the fit's machines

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
            "history": progress.history,
            "warnings": progress.warnings,
        }
        self._notes = notes | fitted.notes
        return self

    def _fitted_state(self) -> State:
        check_is_fitted(self)
        return self._state

    def _read_options(self) -> ReadOptions:
        """What lets a file of new rows give the features of the fit."""
        recipe = Recipe.from_state(self._fitted_state())
        key, ids = map(self._notes["origin"].get, ("features", "ids"))
        names = getattr(self, "feature_names_in_", None)
        texts = recipe.texts if recipe else ()
        return ReadOptions(
            all_numbers=names is None,
            fitted_names=names,
            fitted_texts=texts,
            fitted_key=key,
            fitted_ids=ids,
        )

    def _open_new(self, X: Data, ndim: int = 2, batch: str | None = None) -> DataSource:
        """New rows, which must have the columns of the fit. `batch` names a further one."""
        expected = self._read_options()
        recipe = Recipe.from_state(self._state)
        names = expected.fitted_names
        wanted = self.n_features_in_
        if not recipe and names is not None and (columns := column_names(X)):
            known = set(names)
            _check_names([name for name in columns if name in known], list(names))
        source = open_raw(X, ndim, replace(expected, batch=batch))
        fitted = expected.fitted_key
        given = source.origin.get("features")
        if fitted and given and fitted != given and "/" in fitted + given:
            warn(f"The model was fitted on {fitted}, and is given {given}.")
        with naming(source.path):
            if recipe and _is_prepared(source, recipe):
                return replace(source, preparation=recipe.to_state())
            if recipe and recipe.kind not in ("table", "counts"):
                return source
            names, wanted = (recipe.numbers, recipe.n_numbers) if recipe else (names, wanted)
            source = source if recipe else source.unprepared()
            if names is not None and source.names is not None:
                source = source if not recipe else in_order(source, list(names))
                _check_names(source.names.tolist(), list(names))  # type: ignore[union-attr]
            if (found := source.shape[1]) != wanted:
                has = f"has {found} features" if ndim == 2 else f"holds {found} x {found} matrices"
                needs = f"{wanted} features as input" if ndim == 2 else f"{wanted} x {wanted}"
                raise InputError(f"X {has}, but {type(self).__name__} is expecting {needs}.")
        return source

    def _apply(self, source: DataSource, compute: Callable[..., Blocks], *args: object) -> Results:
        """The columns of `compute(job, rows, *args)`, which gives a table for each shard."""
        with (
            naming(source.path),
            self._run_options().job(prepared_bytes(source), source.shape[0]) as job,
        ):
            if not source.preparation and (recipe := Recipe.from_state(self._state)):
                source = apply_recipe(job, source, recipe)
            with job.progress.step("predict"):
                return as_results(job, source, compute(job, source.rows(job), *args), cache=True)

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
    encoder: PathLike | None = None

    def _request(self, **more: bool) -> Request:
        return Request.checked(self.prepare, self.encoder, **more)

    def _graph_settings(self) -> GraphSettings:
        return GraphSettings.checked(
            self.n_neighbors, self.metric, self.weights, self.t, self.method, self.random_state
        )
