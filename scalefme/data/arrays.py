"""Rows that are in memory or in a Dask collection, opened as a `DataSource`."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from scalefme.data.columns import Column
from scalefme.data.sources import DataSource, Raw, check_shape, is_instance, working_dtype
from scalefme.engine.resources import Resources
from scalefme.engine.tables import Table
from scalefme.errors import InputError


def _open_dask(array: Any, ndim: int) -> DataSource:
    check_shape(array.shape, ndim)
    dtype = working_dtype(array.dtype)
    is_sparse = sparse.issparse(array._meta)
    # How full sparse blocks are is unknown until they are computed.
    entries = min(array.shape[1], 256) if is_sparse else math.prod(array.shape[1:])
    return DataSource(array, array.shape, dtype, is_sparse, entries * max(4, dtype.itemsize), False)


def _open_memory(X: Any, ndim: int) -> DataSource:
    from sklearn.utils import check_array

    if np.ma.is_masked(X):
        raise InputError("X has masked entries: fill them in first.")
    if getattr(getattr(X, "dtype", None), "name", "") == "bfloat16":
        X = X.astype(np.float32)
    shapes = {"ensure_2d": ndim == 2, "allow_nd": ndim == 3}
    try:
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X", **shapes)
    except ValueError as error:
        raise InputError(str(error)) from None
    check_shape(X.shape, ndim)
    dtype = working_dtype(X.dtype)
    entries = 2 * X.nnz / X.shape[0] + 1 if sparse.issparse(X) else X[0].size
    return DataSource(X, X.shape, dtype, sparse.issparse(X), entries * max(4, dtype.itemsize), True)


def open_array(X: Any, ndim: int) -> DataSource:
    names = column_names(X)
    if is_instance(X, "dask.dataframe", "DataFrame"):
        X = X.to_dask_array()
    source = _open_dask(X, ndim) if is_instance(X, "dask.array", "Array") else _open_memory(X, ndim)
    if not names:
        return replace(source, index=X.index if is_instance(X, "pandas", "DataFrame") else None)
    return replace(source, names=np.array(names, dtype=object), raw=Raw("table"))


def column_names(X: Any) -> list[str] | None:
    """A frame's, if they are all text."""
    names = list(X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def made_unique(names: list[str]) -> np.ndarray:
    """A name that comes again gets -1, -2 and so on, as anndata's var_names_make_unique gives."""
    taken = set(names)
    seen = Counter[str]()
    unique = []
    for name in names:
        own = name
        while name in seen and own in taken:
            seen[name] += 1
            own = f"{name}-{seen[name]}"
        seen[name] += 0
        taken.add(own)
        unique.append(own)
    return np.array(unique, object)


def _columns_at(table: Table, order: list[int]) -> Table:
    return {"X": table["X"][:, order]}


def in_order(source: DataSource, names: list[str]) -> DataSource:
    """With these columns alone, if it has them all."""
    if source.names is None or source.names.tolist() == names or hasattr(source.data, "dask"):
        return source
    places = {name: at for at, name in enumerate(made_unique(source.names.tolist()))}
    if not places.keys() >= set(wanted := made_unique(names)):
        return source
    table = source.shards(Resources.available()).map(_columns_at, [places[name] for name in wanted])
    X = Column(table, "X", source.dtype, (len(names),), source.sparse)
    return replace(source, data=X, shape=X.shape, names=np.array(names, object))
