"""AnnData: in memory, as a zarr store, or as an .h5ad file."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any

import fsspec
import numpy as np
from scipy import sparse

from scalefme.data.aliases import PathLike
from scalefme.data.arrays import made_unique, open_array
from scalefme.data.columns import Column, column_of
from scalefme.data.labels import beside_minus_one, plain_labels
from scalefme.data.messages import listed
from scalefme.data.sources import DataSource, Raw, is_instance, source_of
from scalefme.data.targets.cells import as_cell
from scalefme.engine.resources import MOST_SHARD_ROWS, even_bounds
from scalefme.engine.shards import Mapped, Shard, Sharded
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.extras import require
from scalefme.io.readers.options import ReadOptions, find
from scalefme.io.readers.spool import (
    SHARD_BYTES,
    Local,
    check_ids,
    rows_at_once,
    spool,
    spool_folder,
)


def elements() -> Any:
    return require("anndata.io", "anndata", "AnnData")


def is_anndata(node: Any) -> bool:
    return node.attrs.get("encoding-type") == "anndata"


def is_older_anndata(node: Any) -> bool:
    return not is_anndata(node) and not hasattr(node, "shape") and "obs" in node and "var" in node


def read_older(path: str, is_zarr: bool) -> Any:
    """Whole, since only anndata knows the layouts from before its version 0.8."""
    anndata = require("anndata", "anndata", "AnnData")
    with warnings.catch_warnings(action="ignore"):  # that the format is old
        if is_zarr:
            return anndata.read_zarr(path)
        with fsspec.open(path, expand=False) as file:
            return anndata.read_h5ad(file)


@contextmanager
def reading_h5ad(path: str) -> Iterator[Any]:
    elements()
    import h5py

    with fsspec.open(path, expand=False) as file:
        try:
            root = h5py.File(file, "r")
        except OSError as error:
            raise InputError(f"Cannot read {path} as .h5ad: {error}") from None
        with root:
            if "obs" not in root:
                raise InputError(f"{path} is HDF5, but not AnnData: it has no obs.")
            yield root


def obs_columns(root: Any) -> list[str]:
    return [str(name) for name in root["obs"].attrs["column-order"]]


def _as_ids(values: Any, column: str | None) -> np.ndarray:
    if column and (missing := require("pandas", "anndata", "AnnData").isna(values)).any():
        raise InputError(f"obs/{column} has no id in row {missing.argmax()} (counting from 0).")
    return np.asarray(values, dtype=object).astype(str)


def read_ids(frame: Any, column: str | None = None) -> np.ndarray:
    """A column of a stored obs or var, by default its index, as text."""
    return _as_ids(elements().read_elem(frame[column or frame.attrs["_index"]]), column)


def _joined_columns(*parts: Table) -> Table:
    return {"X": sparse.hstack([part["X"] for part in parts], format="csr")}


def _by_rows(matrix: Any, n_entries: int) -> Column:
    """A stored CSC matrix, read once: each block of columns is cut into every shard's rows."""
    owner = spool_folder()
    (n_rows, width) = matrix.shape
    count = 1 + 8 * n_entries // SHARD_BYTES
    bounds = even_bounds(n_rows, max(count, n_rows // MOST_SHARD_ROWS))
    rows: Any = [slice(*edges) for edges in pairwise(bounds.tolist())]
    pieces = [
        owner.folder.write_groups({"X": sparse.csr_array(matrix[:, first:last])}, rows)
        for first, last in pairwise(even_bounds(width, 1 + count // 16).tolist())
    ]
    shards: list[Shard] = [
        Local(Mapped(_joined_columns, parts), owner) for parts in zip(*pieces, strict=True)
    ]
    return Column(Sharded(bounds, shards), "X", matrix.dtype, (width,), True)


def _open_matrix(node: Any, check: bool) -> DataSource:
    kind = node.attrs.get("encoding-type")
    if kind == "dataframe":
        frame = elements().read_elem(node)
        return source_of(column_of(frame.to_numpy(), "X"), names=frame.columns.to_numpy(object))
    if kind == "csc_matrix":
        size = node["data"].size
        return source_of(_by_rows(elements().sparse_dataset(node), size), n_entries=size)
    if is_instance(node, "zarr", "Array") or is_instance(node, "zarr", "Group"):
        from scalefme.io.store.reading import StoredMatrix

        return source_of(StoredMatrix.of(node).checked(check))
    matrix, size = (node, node.size) if kind != "csr_matrix" else _sparse(node)
    step = rows_at_once(8 * max(1, size / max(1, matrix.shape[0])))
    blocks = (matrix[start : start + step] for start in range(0, matrix.shape[0], step))
    columns = spool({"X": sparse.csr_array(b) if sparse.issparse(b) else b} for b in blocks)
    return source_of(columns.get("X") or column_of(np.zeros(matrix.shape), "X"), n_entries=size)


def _sparse(node: Any) -> tuple[Any, int]:
    return elements().sparse_dataset(node), node["data"].size


class _Stored:
    def __init__(self, root: Any) -> None:
        self.root, self.columns = root, obs_columns(root)

    def keys(self, group: str) -> list[str]:
        return list(self.root[group]) if group in self.root else []

    def has(self, key: str) -> bool:
        return key in self.root

    def read(self, key: str) -> Any:
        return elements().read_elem(self.root[key])

    def index(self, frame: str) -> np.ndarray:
        return read_ids(self.root[frame])

    def matrix(self, key: str, check: bool) -> DataSource:
        return _open_matrix(self.root[key], check)


class _InMemory(_Stored):
    def __init__(self, root: Any) -> None:
        self.root, self.columns = root, list(map(str, root.obs.columns))

    def keys(self, group: str) -> list[str]:
        return [name for name in self.read(group) if name]

    def has(self, key: str) -> bool:
        return self.read(key) is not None

    def read(self, key: str) -> Any:
        group, _, name = key.partition("/")
        if group == "raw" or not name:
            return getattr(self.root.raw if name else self.root, name or group, None)
        return getattr(self.root, group)[name]

    def index(self, frame: str) -> np.ndarray:
        return _as_ids(self.read(frame).index, None)

    def matrix(self, key: str, check: bool) -> DataSource:
        X = self.read(key)
        return open_array(X.to_memory() if hasattr(X, "to_memory") else X, 2)


def _read_labels(column: Any) -> tuple[Column, Column, tuple[str, ...] | None]:
    """As classes, as they are typed, and `beside_minus_one`. What is no class stays text."""
    values = np.asarray(column.astype(object))  # or gaps would turn whole numbers into floats
    typed = np.array(list(map(as_cell, values)), object)
    try:
        plain = plain_labels(typed if column.dtype.kind == "b" else values)
    except InputError:
        plain = plain_labels(typed)
    labels = plain["y"].astype(np.int64) if plain["y"].dtype.kind == "f" else plain["y"]
    labels = np.where(plain["given"], labels, "" if labels.dtype.kind == "U" else -1)
    return column_of(labels, "y"), column_of(typed, "y"), beside_minus_one(values, plain["given"])


def _read_graph(cells: _Stored, wanted: str, path: PathLike) -> Any:
    graphs = cells.keys("obsp")
    name = graphs[find(wanted.removeprefix("obsp/"), graphs, path, "obsp entry")]
    if name.endswith("distances"):
        raise InputError(f"obsp/{name} of {path} holds distances, not weights: use connectivities.")
    return sparse.csr_array(cells.read(f"obsp/{name}"))


def open_annotated(root: Any, path: PathLike, options: ReadOptions) -> DataSource:
    options.refuse(path, "features", "labels", "ids", "graph", "batch")
    cells = (_InMemory if hasattr(root, "obs_names") else _Stored)(root)
    keys = [key for key in ("X", "raw/X") if cells.has(key)]
    keys += [f"{group}/{name}" for group in ("layers", "obsm") for name in cells.keys(group)]
    key = options.feature_key(path, keys)
    fitted = options.fitted_key or key
    if options.features is None and fitted != key and "/" in fitted + key:
        raise InputError(
            f"The model was fitted on {fitted}, which {path} lacks: use open_dataset(features=...)."
        )
    columns = cells.columns
    origin = {"features": key}
    for role, name in (("labels", options.labels), ("ids", options.ids), ("batch", options.batch)):
        if name is not None:
            origin[role] = columns[find(name.removeprefix("obs/"), columns, path, "obs column")]
    if "ids" not in origin and options.fitted_ids in columns:
        origin["ids"] = str(options.fitted_ids)
    if "labels" not in origin and "label" in columns:
        origin["labels"] = "label"
    graph = None if options.graph is None else _read_graph(cells, options.graph, path)
    name = origin.get("ids")
    ids = column_of(_as_ids(cells.read(f"obs/{name}"), name) if name else cells.index("obs"), "ids")
    check_ids(ids, lambda row: f"{path}, row {row} (counting from 0)")
    (y, answers, doubted), (batch, *_) = (
        _read_labels(cells.read(f"obs/{name}")) if name else (None, None, None)
        for name in map(origin.get, ("labels", "batch"))
    )
    var = None if key.startswith("obsm/") else "raw/var" if key == "raw/X" else "var"
    return replace(
        source := cells.matrix(key, options.check),
        y=y,
        answers=answers,
        ids=ids,
        batch=batch,
        names=made_unique(cells.index(var).tolist()) if var else source.names,
        graph=graph,
        origin=origin,
        label_hint=f"name their obs column with open_dataset(labels=...), one of {listed(columns)}",
        raw=Raw("cells" if var else "array", beside_minus_one=doubted),
        index=getattr(root, "obs_names", None) if path == "X" else None,
    )
