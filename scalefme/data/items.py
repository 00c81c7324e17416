"""Rows as a person is shown them: their text, their picture's path, or their main columns."""

import numpy as np

from scalefme.data.columns import values_at
from scalefme.data.sources import DataSource
from scalefme.engine.resources import Resources
from scalefme.engine.shards import Sharded
from scalefme.schema.texts import INLINE_PICTURE

MOST_NUMBERS = 12


def ids_at(source: DataSource, rows: np.ndarray) -> list:
    """Ids, or row numbers where there are none."""
    return (values_at(source.ids.table, "ids", rows) if source.ids else rows).tolist()


def shown_numbers(source: DataSource) -> tuple[list[str], Sharded | None]:
    """The first named columns, unless a text says more."""
    table = source.raw.original or source
    is_beside_text = len(table.raw.names) > len(table.raw.usable)
    if table.names is None or not len(table.names) or is_beside_text or hasattr(table.data, "dask"):
        return [], None
    if table is not source and table.raw.kind == "cells":  # the first genes say nothing of a cell
        return [], None
    return table.names[:MOST_NUMBERS].tolist(), table.shards(Resources.available())


def number_text(value: float) -> str:
    return "" if value != value else f"{value:.10g}" if value % 1 == 0 else f"{value:.6g}"


def fields_at(source: DataSource, rows: np.ndarray) -> dict[str, list[str]]:
    raw = source.raw
    fields = {}
    if raw.texts and len(rows):
        columns = values_at(raw.texts.table, "texts", rows).T.tolist()
        fields = {
            name: cells
            for name, cells in zip(raw.names, columns, strict=True)
            if not (raw.schema[name].is_vector or any(c.startswith(INLINE_PICTURE) for c in cells))
        }
    names, table = shown_numbers(source)
    if table and len(rows):
        for name, values in zip(names, values_at(table, "X", rows).T, strict=False):
            fields[name] = list(map(number_text, values.tolist()))
    return fields


def captions_at(source: DataSource, rows: np.ndarray, length: int = 300) -> list[str]:
    """One line for each row."""
    fields = fields_at(source, rows)
    if len(fields) > 1:
        fields = {name: [f"{name}: {cell}" for cell in cells] for name, cells in fields.items()}
    return ["; ".join(cells[at] for cells in fields.values())[:length] for at in range(len(rows))]
