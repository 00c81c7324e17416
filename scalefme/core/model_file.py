"""Fitted estimators as zarr groups. Loading one runs no code from it."""

import math
import os
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import scalefme
from scalefme.core.storable import Outline, flatten, is_array
from scalefme.data.aliases import PathLike
from scalefme.data.columns import Column
from scalefme.engine.storage.filesystems import absolute_url, writing_to
from scalefme.errors import InputError, StorageError
from scalefme.prepare.recipe import UNPREPARED


def _plain(value: Any) -> Any:
    """A parameter or scalar as JSON. That has no NaN, and its keys are only text."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if hasattr(value, "items"):  # a mapping or a pandas Series
        return {"items": [_plain(item) for item in value.items()]}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return None if isinstance(value, np.random.RandomState) else value


def _restored(value: Any) -> Any:
    match value:
        case {"items": items}:
            return {key: _restored(item) for key, item in items}
        case {"float": text}:
            return float(text)
    return value


def save_model(estimator: Any, path: PathLike, overwrite: bool) -> None:
    """Write a fitted estimator."""
    from scalefme.io.store.writing import new_store, write_array

    check_is_fitted(estimator)
    fitted = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
    outline, model_arrays = flatten(estimator._model) if estimator._model else (None, {})
    entries = (
        estimator._per_row
        | {f"fitted/{name}": value for name, value in fitted.items()}
        | {f"state/{name}": value for name, value in estimator._state.items()}
        | {f"model/{name}": value for name, value in model_arrays.items()}
    )
    arrays = {name: value for name, value in entries.items() if is_array(value)}
    parameters = estimator._stored_parameters()
    description = {
        "estimator": estimator._namespace + type(estimator).__name__,
        "parameters": {name: _plain(value) for name, value in parameters.items()},
        "notes": estimator._notes,
        "model": outline and outline.tree,
        "scalars": {name: _plain(entries[name]) for name in entries if name not in arrays},
        "arrays": {
            name: {"dtype": value.dtype.str, "lazy": isinstance(value, Column)}
            for name, value in arrays.items()
        },
    }
    with new_store(path, overwrite, "model", description) as group:
        for name, value in arrays.items():
            write_array(group, name, value)


def _estimator_class(name: str, path: PathLike) -> Any:
    kind: Any = scalefme
    for part in name.split("."):
        kind = getattr(kind, part) if part in getattr(kind, "__all__", ()) else None
    if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
        raise InputError(f"{path} holds a {name!r}, which this scalefme does not have.")
    return kind


def load_model(path: PathLike) -> Any:
    """Read what `save_model` wrote, in this format or in an earlier one."""
    from scalefme.io.store.reading import member, open_ours, stored_column

    group, description = open_ours(path, "model")
    entries = {name: _restored(value) for name, value in description["scalars"].items()}
    for name, layout in description["arrays"].items():
        column = stored_column(member(group, name), "values")
        column = replace(column, dtype=np.dtype(layout["dtype"]))
        entries[name] = column if layout["lazy"] else column.read()
    # JSON has no tuples.
    entries |= {name: tuple(ends) for name, ends in entries.items() if name.endswith("_interval_")}
    groups: dict[str, dict[str, Any]] = {"": {}, "fitted": {}, "state": {}, "model": {}}
    for name, value in entries.items():
        home, _, key = name.rpartition("/")
        groups[home][key] = value

    parameters = {name: _restored(value) for name, value in description["parameters"].items()}
    estimator = _estimator_class(description["estimator"], path)(**parameters)
    vars(estimator).update({"preparation_": UNPREPARED} | groups["fitted"])
    estimator._per_row = groups[""]
    estimator._state = groups["state"]
    estimator._notes = description["notes"]
    tree = description.get("model")
    estimator._model = tree and Outline(tree).filled(groups["model"])
    estimator._upgrade(description["format"])
    return estimator


def keep_note(path: PathLike, loaded: dict[str, Any], name: str, note: object) -> None:
    """Add to the notes of a stored model, unless they are no longer those that were `loaded`."""
    import zarr

    from scalefme.io.store.reading import open_ours
    from scalefme.io.store.replacing import ATTRIBUTE

    group, description = open_ours(path, "model")
    if description["notes"] != loaded:
        raise StorageError(f"{path} was changed by another command meanwhile: run this one again.")
    with writing_to(path, "The audit is kept with the result, which must be writable."):
        root = zarr.open_group(
            absolute_url(path), mode="r+", zarr_format=group.metadata.zarr_format
        )
        description["notes"] = loaded | {name: note}
        root.attrs[ATTRIBUTE] = description


def stored_notes(path: PathLike) -> dict[str, Any]:
    """As the file has them, before any migration."""
    from scalefme.io.store.reading import open_ours

    return open_ours(path, "model")[1]["notes"]
