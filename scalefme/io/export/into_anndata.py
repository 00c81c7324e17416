"""A fit's results, added to the AnnData that it came from."""

import io
import os
import re
import sys
import warnings
from contextlib import nullcontext
from typing import IO, Any

import numpy as np
import zarr

from scalefme.data.columns import as_table
from scalefme.data.statistics import scan_rows
from scalefme.engine.job import Job
from scalefme.engine.storage.filesystems import absolute_url, filesystem
from scalefme.engine.storage.locks import lock_file
from scalefme.errors import InputError, OutputExistsError, ScalefmeError, StorageError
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
from scalefme.io.store.reading import open_store
from scalefme.io.store.swapping import changing


def _rows_of_obs(root: Any, path: str, ids: np.ndarray, id_column: str | None) -> np.ndarray:
    """For each row of obs, the fitted row that has its id."""
    import pandas as pd

    names = read_ids(root["obs"], id_column if id_column in obs_columns(root) else None)
    if (index := pd.Index(ids.astype(str))).has_duplicates:
        raise InputError(f"The fitted rows have the duplicate id {index[index.duplicated()][0]!r}.")
    rows = index.get_indexer(names)
    if (rows < 0).any():
        row = int(np.argmax(rows < 0))
        raise InputError(
            f"{path}, row {row} (counting from 0): the fit had no id {str(names[row])!r}. Results "
            "go only into the data that they came from."
        )
    return rows


def _check_same_rows(root: Any, path: str, model: Any) -> None:
    """Ids that only number the rows would match any data."""
    source = open_annotated(root, path, model._read_options())
    with Job(source.n_bytes) as job:
        if scan_rows(source.rows(job), 0).fingerprint != model._notes.get("fingerprint"):
            raise InputError(
                f"The ids of {path} are only row numbers, and its rows are not those of the fit."
            )


def _additions(root: Any, path: str, model: Any, key: str, overwrite: bool) -> dict[str, Any]:
    import pandas as pd

    def read(name: str) -> np.ndarray:
        return as_table(model._per_row[name], name).read()[name]

    if not is_anndata(root):
        if is_older_anndata(root):
            raise InputError(f"{path} is in an old format: read and write it with anndata first.")
        raise InputError(f"{path} is not AnnData. Other formats need output=...")
    if "ids" not in model._per_row:
        raise InputError(f"The fitted data had no ids, so its rows cannot be found in {path}.")
    places = {"labels": f"obs/{key}_label", "confidence": f"obs/{key}_confidence"}
    places["novelty"] = f"obs/{key}_novelty"
    places = {
        n: p for n, p in (places | {"embedding": f"obsm/X_{key}"}).items() if n in model._per_row
    }
    origin = model._notes["origin"]
    for place in places.values():
        if place in (origin.get("features"), f"obs/{origin.get('labels')}"):
            raise InputError(
                f"{place} of {path} is what was fitted: choose another key=... for the results."
            )
        if place in root and not overwrite:
            raise OutputExistsError(f"{path} has {place}: pass overwrite=True, or another key=...")
    rows = _rows_of_obs(root, path, ids := read("ids"), origin.get("ids"))
    if np.array_equal(ids.astype(str), np.arange(len(ids)).astype(str)):
        _check_same_rows(root, path, model)
    values = {name: read(name)[rows] for name in places}
    if "embedding" in values:
        values["embedding"] = values["embedding"].reshape(len(rows), -1)
    if "labels" in values:
        classes, codes = np.unique(values["labels"], return_inverse=True)
        labels = pd.Categorical.from_codes(codes, pd.Index(classes.astype(str), dtype=object))
        values["labels"] = labels.remove_categories(labels.categories.intersection(["", "-1"]))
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


def _into_h5ad(path: str, local: str, model: object, key: str, overwrite: bool) -> list[str]:
    import h5py

    with open(local, "rb+") as original:
        if not _take_hdf5_lock(original):
            raise StorageError(f"{path} is locked: it is open in another program. Close it there.")
        with reading_h5ad(path) as root:
            additions = _additions(root, path, model, key, overwrite)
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


def _into_zarr(path: str, groups: list[str], model: object, key: str, overwrite: bool) -> list[str]:
    additions = _additions(open_store(path), path, model, key, overwrite)
    top = groups[-1]
    if os.path.exists(top):
        with changing(top) as copy:
            _write_zarr([copy + url.removeprefix(top) for url in groups], additions)
    else:  # a bucket has no such step. There obs lists new columns only when they are whole.
        _write_zarr(groups, additions)
    return list(additions)


def write_back(path: str, model: object, key: str, overwrite: bool) -> list[str]:
    """Gives the places written. Of several calls at once, each waits for the one before."""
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
                return _into_h5ad(path, url, model, key, overwrite)
            return _into_zarr(path, groups, model, key, overwrite)
    except OSError as error:
        if isinstance(error, ScalefmeError) or not is_here:
            raise
        raise StorageError(f"Cannot change {path}, which is as it was: {error}") from None
