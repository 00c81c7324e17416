"""What every estimator shares: its parameters, fitted state, and checks of new rows."""

import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, dataclass_transform

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from scalefme.data.columns import as_array
from scalefme.data.files.choices import listed
from scalefme.data.model_file import save_model
from scalefme.data.sources import Source, open_source
from scalefme.engine.job import Job

T = TypeVar("T")


@dataclass_transform(kw_only_default=True, eq_default=False)
def estimator(cls: type[T]) -> type[T]:
    """Give a class the keyword-only `__init__` of its fields, which stores them untouched."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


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
        raise ValueError(f"{rule}: X lacks {listed(missing)}.")
    for at, (name, fitted) in enumerate(zip(names, expected, strict=False)):
        if name != fitted:
            raise ValueError(f"{rule}: column {at} is {name!r}, and was {fitted!r}.")


@estimator
class Estimator(BaseEstimator):
    """An estimator whose fitted state is its attributes that end in `_`, and three dictionaries."""

    random_state: int | None = 0
    workdir: str | None = None
    verbose: bool = False

    _namespace: ClassVar[str] = ""  # where in `scalefme` the class is public

    if TYPE_CHECKING:  # or they would be parameters
        _per_row: dict[str, Any] = field(init=False)  # arrays in the input's row order
        _state: dict[str, Any] = field(init=False)  # what predictions need beyond public attributes
        _notes: dict[str, Any] = field(
            init=False
        )  # plain values: where X came from, how the fit went

    def save(self, path: Any, *, overwrite: bool = False) -> None:
        """Write the fitted estimator as a zarr group, which `scalefme.load` reads.

        The path holds either the complete result or what it held before, even if writing fails.
        """
        save_model(self, path, overwrite)

    def _identify(self, job: Job, *fingerprints: Any) -> None:
        """Let a later fit with the same parameters and input resume this one."""
        parameters = self.get_params() | {"workdir": None, "verbose": None}
        job.identify(type(self).__name__, *parameters.values(), *fingerprints)

    def _record(self, job: Job, source: Source, findings: dict | None = None) -> None:
        self._seconds = job.progress.seconds
        self._notes = {
            "origin": source.origin,
            "history": job.progress.history,
            "warnings": job.progress.warnings,
        } | (findings or {})
        self.n_features_in_ = source.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if source.names is not None:
            self.feature_names_in_ = source.names

    def _fitted_state(self) -> dict[str, Any]:
        check_is_fitted(self)
        return self._state

    def _expected(self) -> dict[str, Any]:
        """What lets a file of new rows give the features of the fit."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        key, ids = map(self._notes["origin"].get, ("features", "ids"))
        return {"fitted_names": names, "fitted_key": key, "fitted_ids": ids}

    def _open_new(self, X: Any, ndim: int) -> Source:
        source = open_source(X, ndim, **(expected := self._expected()))
        fitted, given = expected["fitted_key"], source.origin.get("features")
        if fitted and given and fitted != given and "/" in fitted + given:
            warnings.warn(f"The model was fitted on {fitted}, and is given {given}.", stacklevel=2)
        return source

    def _open_queries(self, X: Any) -> Source:
        source, expected = self._open_new(X, 2), getattr(self, "feature_names_in_", None)
        if expected is not None and source.names is not None:
            _check_names(source.names.tolist(), expected.tolist())
        if source.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {source.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return source
