"""A fit's results, added to the AnnData that it came from."""

import io
import os
import re
import sys
import warnings
from contextlib import nullcontext
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np
import zarr

from scalefme.data.columns import Results, as_table
from scalefme.data.ids import id_key
from scalefme.data.statistics import scan_rows
from scalefme.engine.job import Job
from scalefme.engine.storage.filesystems import absolute_url, filesystem
from scalefme.engine.storage.locks import lock_file
from scalefme.errors import InputError, OutputExistsError, ScalefmeError, StorageError
from scalefme.io.export.provenance import has_witnesses
from scalefme.io.readers.anndata_files import (
    elements,
    is_anndata,
    is_older_anndata,
    obs_columns,
    open_annotated,
    read_ids,
    reading_h5ad,
)
from scalefme.io.readers.formats import format_of
from scalefme.io.readers.options import ReadOptions
from scalefme.io.store.reading import open_store
from scalefme.io.store.swapping import changing

_PLACES = {
    "labels": "obs/{}_label",
    "value": "obs/{}_value",
    "low": "obs/{}_low",
    "high": "obs/{}_high",
    "accepted": "obs/{}_accepted",
    "confidence": "obs/{}_confidence",
    "second_label": "obs/{}_second_label",
    "second_confidence": "obs/{}_second_confidence",
    "novelty": "obs/{}_novelty",
    "probabilities": "obsm/{}_probabilities",
    "embedding": "obsm/X_{}",
}


class _Answers(NamedTuple):
    model: Any
    key: str
    overwrite: bool
    check: bool
    other: tuple[Results, dict[str, Any]] | None

    @property
    def results(self) -> Results:
        return self.other[0] if self.other else self.model._per_row

    @property
    def notes(self) -> dict[str, Any]:
        """Of the rows that the results are for: their "origin" and their "input"."""
        return self.other[1] if self.other else self.model._notes


def _rows_of_obs(root: Any, path: str, ids: np.ndarray, id_column: str | None) -> np.ndarray:
    """For each row of obs, the fitted row that has its id."""
    import pandas as pd

    names = read_ids(root["obs"], id_column if id_column in obs_columns(root) else None)
    if (index := pd.Index(ids.astype(str))).has_duplicates:
        raise InputError(f"The fitted rows have the duplicate id {index[index.duplicated()][0]!r}.")
    rows = index.get_indexer(names)
    if (rows < 0).any() and (keys := index.map(id_key)).is_unique:
        rows = keys.get_indexer(list(map(id_key, names)))
    if (rows < 0).any():
        row = int(np.argmax(rows < 0))
        raise InputError(
            f"{path}, row {row} (counting from 0): the fit had no id {str(names[row])!r}. Results "
            "go only into the data that they came from."
        )
    return rows


def _check_same_cells(root: Any, path: str, answers: _Answers, ids: np.ndarray) -> None:
    """Barcodes recur in every sample, and ids that only number the rows match any data."""
    origin = answers.notes["origin"]
    key = origin.get("features")
    options = ReadOptions(fitted_key=key, fitted_ids=origin.get("ids"), check=False)
    if witnesses := answers.notes.get("input", {}).get("witnesses"):
        # X may have been normalised since, with the counts kept elsewhere.
        others = ["X", "raw/X", *(f"layers/{name}" for name in root.get("layers", ()))]
        keys = dict.fromkeys([key] if key.startswith("obsm/") else [key, *others])
        sources = (
            open_annotated(root, path, replace(options, features=[own]))
            for own in keys
            if own in root
        )
        if not any(has_witnesses(source, witnesses) for source in sources):
            raise InputError(
                f"The cells of {path} have the ids of the answers, but its {key} is not what they "
                "were made from. If they are the same cells, pass check=False."
            )
    elif np.array_equal(ids.astype(str), np.arange(len(ids)).astype(str)):
        source = open_annotated(root, path, options)
        with Job(source.n_bytes) as job:
            if scan_rows(source.rows(job), 0).fingerprint != answers.notes.get("fingerprint"):
                raise InputError(
                    f"The ids of {path} are only row numbers, and its rows are not those of the "
                    "fit. If they are the same cells, pass check=False."
                )


def _as_categories(labels: np.ndarray) -> Any:
    import pandas as pd

    classes, codes = np.unique(labels, return_inverse=True)
    found = pd.Categorical.from_codes(codes, pd.Index(classes.astype(str), dtype=object))
    return found.remove_categories(found.categories.intersection(["", "-1"]))


def _additions(root: Any, path: str, answers: _Answers) -> dict[str, Any]:
    import pandas as pd

    def read(name: str) -> np.ndarray:
        return as_table(answers.results[name], name).read()[name]

    if not is_anndata(root):
        if is_older_anndata(root):
            raise InputError(f"{path} is in an old format: read and write it with anndata first.")
        raise InputError(f"{path} is not AnnData. Other formats need output=...")
    if "ids" not in answers.results:
        raise InputError(f"The data had no ids, so its rows cannot be found in {path}.")
    places = {n: p.format(answers.key) for n, p in _PLACES.items() if n in answers.results}
    origin = answers.notes["origin"]
    for place in places.values():
        if place in (origin.get("features"), f"obs/{origin.get('labels')}"):
            raise InputError(
                f"{place} of {path} is what was fitted: choose another key=... for the results."
            )
        if place in root and not answers.overwrite:
            raise OutputExistsError(f"{path} has {place}: pass overwrite=True, or another key=...")
    rows = _rows_of_obs(root, path, ids := read("ids"), origin.get("ids"))
    if answers.check:
        with warnings.catch_warnings(action="ignore"):  # of the labels, which are not used here
            _check_same_cells(root, path, answers, ids)
    values: dict[str, Any] = {name: read(name)[rows] for name in places}
    for name in values.keys() & {"labels", "second_label"}:
        values[name] = _as_categories(values[name])
    if "embedding" in values:
        values["embedding"] = values["embedding"].reshape(len(rows), -1)
    if "probabilities" in values:
        names = answers.model.classes_.astype(str).tolist()
        columns = [name.replace("/", "_") for name in names]  # which HDF5 would take for a group
        index = pd.Index(read_ids(root["obs"]), dtype=object)
        values["probabilities"] = pd.DataFrame(values["probabilities"], index, columns)
    return {places[name]: value for name, value in values.items()}


def _write(root: Any, additions: dict[str, Any]) -> None:
    new = [place.removeprefix("obs/") for place in additions if place.startswith("obs/")]
    with warnings.catch_warnings(action="ignore"):  # of anndata's future defaults
        if "obsm" not in root:
            elements().write_elem(root, "obsm", {})
        for place, values in additions.items():
            group, name = place.split("/")
            elements().write_elem(root[group], name, values)
    root["obs"].attrs["column-order"] = list(dict.fromkeys(obs_columns(root) + new))


class _DeferringFile(io.FileIO):
    """Keeps the first error of a write for later, since HDF5 crashes when it meets one."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while len(rest) and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0


def _take_hdf5_lock(file: IO[bytes]) -> bool:
    """Take HDF5's own lock until `file` is closed. Return False if a program has the file open.

    h5py cannot do this: opening to read overlooks other readers, and opening to write changes the
    file. A `FileLock` cannot either, since some versions empty the file that they lock.
    """
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # some network file systems have no locks
        pass
    return True


def _into_h5ad(path: str, local: str, answers: _Answers) -> list[str]:
    import h5py

    with open(local, "rb+") as original:
        if not _take_hdf5_lock(original):
            raise StorageError(f"{path} is locked: it is open in another program. Close it there.")
        if sys.platform == "win32":  # which has no such lock, and replaces no open file
            original.close()
        with reading_h5ad(path) as root:
            additions = _additions(root, path, answers)
        with changing(local) as copy, _DeferringFile(copy, "r+") as file:
            try:
                with h5py.File(file, "r+") as root:
                    _write(root, additions)
            finally:
                if file.error:
                    raise file.error
    return list(additions)


def _groups_around(url: str) -> list[str]:
    """The store and each group above it, as far as the last whose metadata repeats the store's."""
    groups = [url]
    fs = filesystem(url)[0]
    while any(
        fs.exists(f"{os.path.dirname(groups[-1])}/{name}") for name in ("zarr.json", ".zgroup")
    ):
        groups.append(os.path.dirname(groups[-1]))
    while len(groups) > 1 and not _is_consolidated(groups[-1]):
        groups.pop()
    return groups


def _is_consolidated(url: str) -> bool:
    return bool(zarr.open_group(url, mode="r").metadata.consolidated_metadata)


def _write_zarr(groups: list[str], additions: dict[str, object]) -> None:
    consolidated = list(filter(_is_consolidated, groups))
    _write(zarr.open_group(groups[0], mode="r+", use_consolidated=False), additions)
    with warnings.catch_warnings(action="ignore"):  # that format 3 does not define this
        for url in consolidated:
            zarr.consolidate_metadata(url)


def _into_zarr(path: str, groups: list[str], answers: _Answers) -> list[str]:
    additions = _additions(open_store(path), path, answers)
    top = groups[-1]
    if os.path.exists(top):
        with changing(top) as copy:
            _write_zarr([copy + url.removeprefix(top) for url in groups], additions)
    else:  # a bucket has no such step. There obs lists new columns only when they are whole.
        _write_zarr(groups, additions)
    return list(additions)


def write_back(
    path: str,
    model: Any,
    key: str,
    overwrite: bool,
    check: bool = True,
    other: tuple[Results, dict[str, Any]] | None = None,
) -> list[str]:
    """Write the model's fitted results, or `other` results with their notes. Gives the places.

    Of several calls at once, each waits for the one before.
    """
    answers = _Answers(model, key, overwrite, check, other)
    if not re.fullmatch(r"\w[\w.-]*", key):
        raise InputError(f"The key must be letters, digits, _, . and -; got {key!r}.")
    if (kind := format_of(path)) not in ("h5ad", "zarr"):
        raise InputError(f"{path} is not AnnData. Other formats need output=...")
    url = absolute_url(path)
    if not (is_here := os.path.exists(url)) and kind == "h5ad":
        raise InputError(f"An .h5ad file can only be changed on a local disk, and {path} is not.")
    url = os.path.realpath(url) if is_here else url
    groups = _groups_around(url) if kind == "zarr" else [url]
    try:
        with lock_file(f"{groups[-1]}.scalefme-lock", wait=True) if is_here else nullcontext():
            if kind == "h5ad":
                return _into_h5ad(path, url, answers)
            return _into_zarr(path, groups, answers)
    except OSError as error:
        if isinstance(error, ScalefmeError) or not is_here:
            raise
        named = StorageError(f"Cannot change {path}, which is as it was: {error}")
        named.errno = error.errno  # tells a full disk from a mistake
        raise named from None
