"""The input's own columns, read again to stand beside the answers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from scalefme.errors import InputError
from scalefme.io.readers.formats import TABLE_FORMATS, format_of
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.table_formats import open_table_file


class OwnColumns(NamedTuple):
    names: list[str]
    are_numbers: list[bool]  # though a text file has them as text
    batches: Iterator[list[Any]]  # of Arrow's arrays


def _of_table(path: str, options: ReadOptions, id_column: str | None) -> OwnColumns:
    file = open_table_file(path, options)
    fields = file.fields
    kept = [
        at
        for at, own in enumerate(fields)
        if own.name != id_column and (own.name or any(own.sample))
    ]
    batches = (
        [file.text(cells) if pa.types.is_string(cells.type) else cells for cells in batch]
        for batch in (file.batches(kept) if kept else ())
    )
    names = [fields[at].name or f"column {at + 1}" for at in kept]
    return OwnColumns(names, [fields[at].kind == "number" for at in kept], batches)


def _of_cells(root: Any, id_column: str | None) -> OwnColumns:
    from scalefme.io.readers.anndata_files import elements
    from scalefme.io.readers.tables.frames import as_arrow

    table = as_arrow(
        elements().read_elem(root["obs"]).drop(columns=id_column or [], errors="ignore")
    )
    return OwnColumns(table.column_names, [False] * table.num_columns, iter([table.columns]))


def own_columns(path: str, choices: dict[str, Any], id_column: str | None) -> OwnColumns:
    """Those of a table, or of AnnData's obs. The ids are among the answers already."""
    from scalefme.io.readers.anndata_files import is_anndata, reading_h5ad
    from scalefme.io.store.reading import open_store

    if (kind := format_of(path)) in TABLE_FORMATS:
        return _of_table(path, ReadOptions(**choices), id_column)
    if kind == "h5ad":
        with reading_h5ad(path) as root:
            return _of_cells(root, id_column)
    if kind == "zarr" and is_anndata(root := open_store(path)):
        return _of_cells(root, id_column)
    raise InputError(f"{path} has no columns of its own to keep: only a table or AnnData has.")
