"""Choosing the reader of a path by its suffix. Readers are imported on use: they load slowly."""

from typing import Any

from scalefme.data.columns import Column
from scalefme.data.files.choices import Choices
from scalefme.data.files.formats import format_of
from scalefme.data.labels import without_labels
from scalefme.data.sources import Source, is_path, source_of

_TEXT_OPTIONS = ("sep", "decimal", "encoding", "skip_rows", "header")


def _open_zarr(node: Any, path: Any, choices: Choices) -> Source:
    from scalefme.data.files.annotated import is_anndata, open_annotated
    from scalefme.data.files.numpy_files import side_keys
    from scalefme.data.zarr_reading import ATTRIBUTE, StoredMatrix, open_ours, stored_column

    if is_anndata(node):
        return open_annotated(node, path, choices)
    if hasattr(node, "shape") or "indptr" in node:
        choices.refuse(path)
        return source_of(StoredMatrix.of(node))
    choices.refuse(path, "features", "labels", "ids")
    described = node.attrs.get(ATTRIBUTE, {})
    if described.get("kind") == "dataset" and is_path(path):
        open_ours(path, "dataset")
    # Not every store can list what it holds.
    keys = sorted({*node, *(key for key in ("X", "y", "ids") if key in node)})
    origin = side_keys(path, keys, choices)
    key = choices.feature_key(path, [key for key in keys if key not in origin.values()])

    def column(key: str | None, name: str) -> Any:
        return stored_column(node[key], name) if key in keys else None

    names = column("feature_names", "names") if key == "X" else None
    graph = column("graph", "graph") if described else None
    return source_of(
        StoredMatrix.of(node[key]),
        y=column(origin.get("labels"), "y"),
        ids=column(origin.get("ids"), "ids"),
        names=names and names.read(),
        graph=graph and graph.read(),
        origin=described.get("origin", origin | {"features": key}),
    )


def open_file(path: Any, choices: Choices) -> Source:
    """`path` may also be a zarr array or group."""
    if not is_path(path):
        return _open_zarr(path, path.store_path, choices)
    path = str(path)
    match format_of(path):
        case "zarr":
            from scalefme.data.zarr_reading import open_store

            return _open_zarr(open_store(path), path, choices)
        case "npy" | "npz" as suffix:
            from scalefme.data.files.numpy_files import open_npy, open_npz

            return (open_npy if suffix == "npy" else open_npz)(path, choices)
        case "h5ad":
            from scalefme.data.files.annotated import open_annotated, reading_h5ad

            with reading_h5ad(path) as root:
                return open_annotated(root, path, choices)
        case kind:
            from scalefme.data.files.delimited import DelimitedFile
            from scalefme.data.files.parquet import ParquetFile
            from scalefme.data.files.tabular import open_table

            choices.refuse(path, "features", "labels", "ids", *_TEXT_OPTIONS * (kind == "text"))
            file = DelimitedFile(path, choices) if kind == "text" else ParquetFile(path)
            return open_table(file, choices)


def open_label_array(path: Any) -> Column:
    """One label a row: an array, or the labels of a data set. `path` may be a zarr array."""
    from scalefme.data.files.numpy_files import npy_column
    from scalefme.data.zarr_reading import open_store, stored_column

    kind = format_of(path) if is_path(path) else None
    if kind == "npy":
        return npy_column(str(path), "y")
    node = open_store(path) if kind == "zarr" else path
    if kind == "zarr" and not hasattr(node, "shape"):
        node = node.get("y")
    labels = stored_column(node, "y") if hasattr(node, "shape") else None
    if (labels := labels or open_file(path, Choices()).y) is None:
        raise ValueError(f"{path} has no array y, or other labels.")
    return labels


def open_label_file(path: Any, source: Source) -> dict[str, Any] | Column:
    """Labels for the rows of `source`: by id from a table, and otherwise one a row."""
    if (kind := format_of(path)) not in ("text", "parquet"):
        labels = open_label_array(path)
        return without_labels(labels, source.unlabelled) if source.unlabelled else labels
    from scalefme.data.files.label_files import read_label_file

    by_id = read_label_file(str(path), kind == "parquet", source.origin)
    return {name: label for name, label in by_id.items() if str(label) not in source.unlabelled}
