"""Choosing the reader of a path by its suffix. Readers are imported on use: they load slowly."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from scalefme.data.aliases import PathLike
from scalefme.data.arrays import open_array
from scalefme.data.columns import Column, column_of
from scalefme.data.labels import without_labels
from scalefme.data.messages import listed, naming
from scalefme.data.sources import DataSource, Raw, is_instance, is_path, source_of
from scalefme.engine.progress import warn
from scalefme.engine.storage.filesystems import absolute_url, check_unchanged, stamp_of
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.io.readers.formats import TABLE_FORMATS, format_of
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.spool import removing_on_failure
from scalefme.io.readers.tables.roles import is_id_name
from scalefme.schema.types import ColumnType, stored_schema


def _stored_raw(stored: dict, texts: Column | None) -> Raw:
    """A store of format 2 has no schema, which its first rows then give."""
    schema = stored_schema(stored.get("schema", {}))
    if texts and "schema" not in stored:
        from scalefme.schema.inference import infer_type

        columns = texts.table.shards[0].read()["texts"][:1000].T.tolist()
        types = map(infer_type, stored["names"], columns)
        kinds = (column if column.is_text else ColumnType("category") for column in types)
        schema = dict(zip(stored["names"], kinds, strict=True))
    return replace(Raw(**stored), schema=schema, texts=texts)


def _as_typed(table: Table) -> Table:
    return {"y": np.where(table["y"] == -1, "", table["y"].astype(str)).astype(object)}


def _open_zarr(node: Any, path: PathLike, options: ReadOptions) -> DataSource:
    from scalefme.io.readers.anndata_files import (
        is_anndata,
        is_older_anndata,
        open_annotated,
        read_older,
    )
    from scalefme.io.readers.numpy_files import side_keys
    from scalefme.io.store.reading import StoredMatrix, open_ours, read_range, stored_column
    from scalefme.io.store.replacing import ATTRIBUTE

    if is_anndata(node):
        return open_annotated(node, path, options)
    if is_older_anndata(node):
        return open_annotated(read_older(node.store, is_zarr=True), path, options)
    if hasattr(node, "shape") or "indptr" in node:
        options.refuse(path)
        return source_of(StoredMatrix.of(node).checked(options.check))
    options.refuse(path, "features", "labels", "ids", "batch")
    described = node.attrs.get(ATTRIBUTE, {})
    if described.get("kind") == "dataset" and is_path(path):
        open_ours(path, "dataset")
    # Not every store can list what it holds.
    keys = sorted({*node, *(key for key in ("X", "y", "ids") if key in node)})
    origin = side_keys(path, keys, options)
    key = options.feature_key(path, [key for key in keys if key not in origin.values()])

    def column(key: str | None, name: str) -> Any:
        return stored_column(node[key], name) if key in keys else None

    names = column("feature_names", "names") if key == "X" else None
    graph = column("graph", "graph") if described else None
    y, raw = column(origin.get("labels"), "y"), described.get("raw", {})
    answers = column("answers", "y") if described and options.labels is None else None
    if y and not answers and raw.get("kind", "array") != "array":  # where -1 stood for a blank
        answers = replace(y, table=y.table.map(_as_typed), dtype=np.dtype(object))
    return source_of(
        StoredMatrix.of(node[key]).checked(options.check),
        y=y,
        answers=answers,
        ids=column(origin.get("ids"), "ids"),
        batch=column(origin.get("batch"), "y") or (column("batch", "y") if described else None),
        names=names and names.read(),
        graph=graph and graph.read(),
        origin=described.get("origin", origin | {"features": key}),
        raw=_stored_raw(raw, (described and column("texts", "texts")) or None),
        preparation=described.get("preparation")
        and described["preparation"]
        | {n: read_range(a) for n, a in node.arrays() if n.startswith("prepare_")},
    )


def _open_path(path: str, kind: str, options: ReadOptions) -> DataSource:
    if kind == "zarr":
        from scalefme.io.store.reading import open_store

        return _open_zarr(open_store(path), path, options)
    if kind in ("npy", "npz"):
        from scalefme.io.readers.numpy_files import open_npy, open_npz

        return (open_npy if kind == "npy" else open_npz)(path, options)
    if kind == "h5ad":
        from scalefme.io.readers import anndata_files as files

        with files.reading_h5ad(path) as root:
            cells = root if files.is_anndata(root) else files.read_older(path, is_zarr=False)
            return files.open_annotated(cells, path, options)
    if kind == "pictures":
        from scalefme.io.readers.pictures import open_pictures

        return open_pictures(path, options)
    from scalefme.io.readers.table_formats import open_table_file
    from scalefme.io.readers.tables.tabular import open_table

    source = open_table(open_table_file(path, options), options)
    return replace(source, raw=replace(source.raw, folder=absolute_url(path).rpartition("/")[0]))


def open_file(path: PathLike, options: ReadOptions) -> DataSource:
    path, kind = str(path), format_of(path)
    is_streamed = kind not in ("zarr", "pictures")
    stamp = stamp_of(path) if is_streamed or os.path.exists(path) else None
    with removing_on_failure(), naming(path):
        source = _open_path(path, kind, options)
        if is_streamed:
            check_unchanged(path, stamp)
    return replace(source, path=path, stamp=stamp)


def _is_frame(X: Any) -> bool:
    """A table with named columns, or with cells that are no numbers."""
    if is_instance(X, "pandas", "DataFrame") or is_instance(X, "dask.dataframe", "DataFrame"):
        is_plain = all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in X.dtypes)
        is_named = any(isinstance(name, str) for name in X.columns) and not hasattr(X, "dask")
        return not hasattr(X, "sparse") and (is_named or not is_plain)
    kinds = (("pyarrow", "Table"), ("pyarrow", "RecordBatch"), ("polars", "DataFrame"))
    return any(is_instance(X, *kind) for kind in kinds)


def _as_frame(X: Any, options: ReadOptions) -> Any:
    """A lone column of sentences or vectors, as a frame."""
    texts = (name for name, column in options.fitted_schema.items() if column.is_text)
    name = options.fitted_key or next(texts, "text")
    if is_instance(X, "pandas", "Series") and X.dtype.kind not in "biuf":
        return X.to_frame(name)
    is_list = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 1)
    if is_list and len(X) and isinstance(X[0], str | os.PathLike):
        import pyarrow as pa

        return pa.table({name: [None if cell is None else str(cell) for cell in X]})
    return X


def open_any(X: Any, options: ReadOptions, ndim: int = 2) -> DataSource:
    """A path, a zarr array or group, AnnData, a frame or an array."""
    source = _open_any(X, options, ndim)
    words = tuple(options.unlabelled or ())
    y = without_labels(source.y, words) if source.y and words else source.y
    return replace(source, y=y, choices=options.chosen())


def _open_any(X: Any, options: ReadOptions, ndim: int) -> DataSource:
    if is_path(X):
        return open_file(X, options)
    if is_zarr(X):
        return _open_zarr(X, X.store_path, options)
    if is_instance(X, "anndata", "AnnData"):
        from scalefme.io.readers.anndata_files import open_annotated

        return open_annotated(X, "X", options)
    if ndim == 3 or not _is_frame(X := _as_frame(X, options)):
        options.refuse("X, which has no named columns")
        source = open_array(X, ndim)
        if source.names is not None and (ids := list(filter(is_id_name, source.names))):
            warn(f"X: the feature {listed(ids)} is named like ids. If it is one, drop it.")
        return source
    from scalefme.io.readers.table_formats import TABLE_OPTIONS
    from scalefme.io.readers.tables.frames import Frame
    from scalefme.io.readers.tables.tabular import open_table

    options.refuse("X", *TABLE_OPTIONS)
    in_memory = not hasattr(X, "dask")
    source = open_table(Frame(X), options, in_memory=True)
    index = X.index if is_instance(X, "pandas", "DataFrame") else None
    if source.ids is None and index is not None and index.dtype.kind == "O" and index.is_unique:
        source = replace(source, ids=column_of(np.array(list(map(str, index))), "ids"))
    return replace(source, in_memory=in_memory, index=index)


def is_zarr(value: object) -> bool:
    return any(is_instance(value, "zarr", kind) for kind in ("Array", "Group"))


def open_label_array(path: Any, as_typed: bool = False) -> Column:
    """One label a row: an array, or the labels of a data set. `path` may be a zarr array."""
    from scalefme.io.readers.numpy_files import npy_column
    from scalefme.io.store.reading import open_store, stored_column

    kind = format_of(path) if is_path(path) else None
    if kind == "npy":
        return npy_column(str(path), "y")
    node = open_store(path) if kind == "zarr" else path
    if kind == "zarr" and not hasattr(node, "shape"):
        if "X" not in node and "novelty" in node:
            raise InputError(
                f"{path} holds a fit's answers. Export them as a table, and pass that."
            )
        node = node.get("answers" if as_typed and "answers" in node else "y")
    labels = stored_column(node, "y") if hasattr(node, "shape") else None
    if labels is None:
        source = open_any(path, ReadOptions())
        labels = source.answers or source.y if as_typed else source.class_column()
    if labels is None:
        raise InputError(f"{path} has no array y, or other labels.")
    return labels


def open_label_file(
    path: PathLike, source: DataSource, corrects: bool = False
) -> dict[str, Any] | Column:
    """Labels for the rows of `source`: by id from a table, and otherwise one a row."""
    if format_of(path) not in TABLE_FORMATS:
        labels = open_label_array(path)
        return without_labels(labels, source.unlabelled) if source.unlabelled else labels
    from scalefme.io.readers.labels.files import read_label_file

    by_id = read_label_file(str(path), source, corrects)
    blanks = set(source.unlabelled) - {"-1"}
    return {name: label for name, label in by_id.items() if str(label) not in blanks}
