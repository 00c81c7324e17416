"""Frames in memory, of pandas, Polars, Arrow or Dask, read as a file's table is."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from scalefme.data.sources import is_instance
from scalefme.errors import InputError
from scalefme.io.readers.tables.arrow import ArrowTable


def _column(series: Any) -> pa.Array:
    with suppress(pa.ArrowException, TypeError, ValueError):
        return pa.array(series, from_pandas=True)
    with suppress(pa.ArrowException, TypeError, ValueError):  # matrices, or tensors
        if all(hasattr(cell, "__array__") for cell in series):
            return pa.array([np.asarray(cell).ravel() for cell in series])
    return pa.array(series.astype(str), pa.string(), mask=series.isna().to_numpy())


def as_arrow(frame: Any) -> pa.Table:
    if not is_instance(frame, "pandas", "DataFrame"):
        return frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
    columns = [_column(series) for _, series in frame.items()]
    return pa.table(columns, names=list(map(str, frame.columns)))


class Frame(ArrowTable):
    def __init__(self, frame: Any) -> None:
        super().__init__("X")
        is_lazy = is_instance(frame, "dask.dataframe", "DataFrame")
        self._parts = frame.to_delayed() if is_lazy else [as_arrow(frame)]
        if (first := next(self._tables(), None)) is None or not first.num_columns:
            raise InputError("X is empty.")
        if len(set(names := first.column_names)) < len(names):
            raise InputError(f"X has several columns named {max(names, key=names.count)!r}.")
        self.describe(dict(zip(names, first.schema.types, strict=True)), [])

    def _tables(self) -> Iterator[pa.Table]:
        parts = (p if isinstance(p, pa.Table) else as_arrow(p.compute()) for p in self._parts)
        return filter(len, parts)

    def batches(self, columns: list[int], rows: int = 0) -> Iterator[list[pa.ChunkedArray]]:
        for table in self._tables():
            yield [table.column(at)[: rows or None] for at in columns]

    def place(self, row: int) -> str:
        return f"X, row {row} (counting from 0)"
