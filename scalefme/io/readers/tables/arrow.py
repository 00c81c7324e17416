"""Tables whose columns have Arrow's types."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from scalefme.data.sources import working_dtype
from scalefme.io.readers.tables.table_file import SAMPLE_ROWS, Field, TableFile, as_text
from scalefme.schema import vectors
from scalefme.schema.inference import infer_type, type_of_numerals
from scalefme.schema.texts import are_pictures
from scalefme.schema.types import ColumnType

_SAMPLE_CELLS = 200_000
_SAMPLED_PICTURES = 50


def _field(name: str, cells: pa.ChunkedArray, is_index: bool) -> Field:
    stored = cells.type
    if entry := vectors.entry_type(stored):
        is_regular = vectors.are_regular(vectors.entries_of(cells)[1])
        kind = "integers" if is_regular else "other"
        kind = kind if pa.types.is_integer(entry) else "vector"
        return Field(name, ColumnType(kind), [], is_typed=True)
    if pa.types.is_duration(stored):
        return Field(name, ColumnType("number", "s"), [], is_index, is_typed=True)
    is_bytes = "binary" in str(stored) or isinstance(stored, pa.BaseExtensionType)
    if pa.types.is_nested(stored) or is_bytes:
        if are_pictures(first := as_text(cells[:_SAMPLED_PICTURES]).to_pylist()):
            return Field(name, ColumnType("picture"), first, is_index, is_typed=True)
        return Field(name, ColumnType("other"), as_text(cells).to_pylist(), is_index, True)
    sample = as_text(cells).to_pylist()
    if vectors.is_number(stored):
        found = type_of_numerals(name, list(filter(None, sample)))
        return Field(name, found, sample, is_index, is_typed=True)
    if pa.types.is_dictionary(stored) and vectors.is_number(stored.value_type):
        return Field(name, ColumnType("category"), sample, is_index, is_typed=True)
    return Field(name, infer_type(name, sample), sample, is_index)


def _dtype(kind: pa.DataType) -> np.dtype:
    exact = kind if vectors.is_number(kind) and not pa.types.is_decimal(kind) else pa.float64()
    return working_dtype(pa.array([], exact).to_numpy(zero_copy_only=False).dtype)


class ArrowTable(TableFile):
    @abstractmethod
    def batches(self, columns: list[int], rows: int = 0) -> Iterator[list[pa.ChunkedArray]]: ...

    def describe(self, types: dict[str, pa.DataType], index: list) -> None:
        """Fill in the fields, from the first rows."""
        self.names = list(types)
        dtypes = {kind: _dtype(vectors.entry_type(kind) or kind) for kind in set(types.values())}
        self._dtypes = [dtypes[kind] for kind in types.values()]
        rows = int(np.clip(_SAMPLE_CELLS // len(types), 50, SAMPLE_ROWS))
        head = next(self.batches(list(range(len(types))), rows))
        self.fields = [
            _field(name, cells, name in index) for name, cells in zip(types, head, strict=True)
        ]

    def dtype(self, column: int) -> np.dtype:
        return self._dtypes[column]
