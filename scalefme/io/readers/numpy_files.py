"""NumPy's .npy and .npz files. Pickles inside them are never loaded."""

import math
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import IO, Any

import fsspec
import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from scalefme.data.aliases import PathLike
from scalefme.data.columns import Column, column_of
from scalefme.data.sources import DataSource, source_of
from scalefme.engine.resources import Resources
from scalefme.engine.shards import Shard, Sharded
from scalefme.engine.storage.filesystems import absolute_url
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.io.readers.options import ReadOptions, find
from scalefme.io.readers.spool import check_ids, rows_at_once, spool

_SPARSE_PARTS = {"data", "shape", "format"}


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path} as NumPy's format: {error}") from None


@dataclass(frozen=True, eq=False)
class _MappedRows(Shard):
    path: str
    name: str
    start: int
    stop: int

    def read(self) -> Table:
        # A copy, so that the pages read do not count toward a worker's memory for long.
        rows = npy.open_memmap(self.path, mode="r")[self.start : self.stop]
        return {self.name: np.array(rows, order="C")}

    def cut(self, start: int, stop: int) -> Shard:
        return replace(self, start=self.start + start, stop=self.start + stop)


def _stream(file: IO[bytes], name: str) -> Column:
    first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, by_column, dtype = read_header(file)
    if by_column or dtype.hasobject or 0 in shape or not shape:
        file.seek(0)
        return column_of(np.atleast_1d(npy.read_array(file, allow_pickle=False)), name)
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    bounds = [*range(0, shape[0], rows_at_once(row_bytes)), shape[0]]
    blocks = (
        np.frombuffer(file.read(count * row_bytes), dtype).reshape(count, *shape[1:])
        for count in np.diff(bounds).tolist()
    )
    return spool({name: block} for block in blocks)[name]


def npy_column(path: str, name: str) -> Column:
    with _reading(path):
        if not os.path.exists(local := absolute_url(path)):
            with fsspec.open(path, expand=False) as file:
                return _stream(file, name)
        array = np.atleast_1d(npy.open_memmap(local, mode="r"))
    row_bytes = max(4, array.itemsize) * max(1, math.prod(array.shape[1:]))
    bounds = Resources.available().shard_bounds(len(array), row_bytes)
    shards = [_MappedRows(local, name, *edges) for edges in pairwise(bounds.tolist())]
    return Column(Sharded(bounds, shards), name, array.dtype, array.shape[1:])


def open_npy(path: str, options: ReadOptions) -> DataSource:
    options.refuse(path)
    local = absolute_url(path)
    return source_of(npy_column(path, "X"), read_in_place=(local,) * os.path.exists(local))


def side_keys(path: PathLike, keys: list[str], options: ReadOptions) -> dict[str, str]:
    """The arrays that hold labels and ids, in a file of named arrays."""
    found = {}
    ids = options.fitted_ids if options.fitted_ids in keys else "ids"
    for role, given, usual in (("labels", options.labels, "y"), ("ids", options.ids, str(ids))):
        if given is not None or usual in keys:
            found[role] = keys[find(given or usual, keys, path, "array")]
    if options.batch is not None:
        found["batch"] = keys[find(options.batch, keys, path, "array")]
    return found


def open_npz(path: str, options: ReadOptions) -> DataSource:
    """Named arrays. Those that `scipy.sparse.save_npz` writes count as the one array X."""
    options.refuse(path, "features", "labels", "ids", "batch")
    with fsspec.open(path, expand=False) as file:
        with _reading(path):
            archive = zipfile.ZipFile(file)
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
        is_sparse = set(keys) >= _SPARSE_PARTS and "X" not in keys
        origin = side_keys(path, keys, options)
        others = [key for key in ["X"] * is_sparse + keys if key not in origin.values()]
        origin["features"] = options.feature_key(path, others)

        def column(role: str, name: str) -> Any:
            if role not in origin:
                return None
            with _reading(f"{origin[role]} in {path}"):
                if is_sparse and origin[role] == "X":
                    file.seek(0)
                    X = sparse.csr_array(sparse.load_npz(file))
                    X.check_format()
                    return column_of(X, name)
                return _stream(archive.open(f"{origin[role]}.npy"), name)

        X = column("features", "X")
        y = column("labels", "y")
        ids = column("ids", "ids")
        batch = column("batch", "y")
        n_entries = X.read().nnz if X.sparse else None
    source = source_of(X, n_entries, y, ids, origin=origin, batch=batch)
    if ids:
        check_ids(ids, lambda row: f"{path}, row {row} (counting from 0)")
    return source
