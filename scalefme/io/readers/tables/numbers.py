"""A table's columns of numbers, whether it stores them as numbers or as text."""

import functools
import re
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalefme.io.readers.tables.table_file import Field, TableFile
from scalefme.schema.numbers import NumberFormat, quantities_in
from scalefme.schema.numerals import decimal_mark
from scalefme.schema.quantities import quantity_of
from scalefme.schema.types import option_for
from scalefme.schema.vectors import is_number

_MOST_ODD_CELLS = 5
_MANY_COLUMNS, _FEW_CELLS = 100, 30  # so many columns show the file's notation in few rows
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def _why_missing(cell: str) -> str:
    if cell.strip():
        return f"{cell!r} is not a number. Correct it, or remove the row."
    return "the cell is empty. Fill it in, or if it holds labels, use open_dataset(labels=...)."


def _why_unreadable(cell: str, field: Field, unit: str) -> str:
    if re.fullmatch(r"[-+\d.,eE ]*\d", cell):
        return (
            f"{cell!r} is not written like the other numbers. Correct it, or use "
            "open_dataset(decimal=...)."
        )
    if unit and (quantity := quantity_of(cell.strip())) and quantity.unit:
        return f"{cell!r} cannot be converted to the column's unit, {unit!r}. Write it in that."
    if field.type.given or field.type.high:  # the user's or a model's, whose kind is settled
        gaps = "" if re.search(r"\d", cell) else f", or use {option_for(field.name, 'number')}"
        return f"{cell[:80]!r} is not a number. Correct it{gaps}."
    return (
        f"{cell[:80]!r} is not a number. Correct it, or take such cells for gaps with "
        f"{option_for(field.name, 'number')}, or give the column another kind."
    )


class NumberReader:
    """Reads batches, and notes gaps and faults with the file."""

    def __init__(self, file: TableFile, columns: list[int], decimal: str | None) -> None:
        self._file = file
        self._columns = columns
        self._decimal = decimal
        self._formats: dict[int, NumberFormat] = {}
        self.odd_cells: dict[int, list[str]] = defaultdict(list)  # some that could not be read

    @functools.cached_property
    def mark_of_file(self) -> str | None:
        """The decimal mark that its columns show, if any."""
        samples = (self._file.fields[at].sample for at in self._columns)
        return decimal_mark(found.numeral for own in samples for found in quantities_in(own[:200]))

    def format(self, at: int) -> NumberFormat:
        """How the file writes a column."""
        if at not in self._formats:
            file = self._file
            field = file.fields[at]
            is_wide = len(self._columns) > _MANY_COLUMNS and not field.type.unit
            sample = field.sample[: _FEW_CELLS if is_wide else None]
            where = f"{file.path}, column {field.name!r},"
            self._formats[at] = NumberFormat.of(
                field.type, sample, self._decimal, lambda: self.mark_of_file, file.sep, where
            )
        return self._formats[at]

    def read(self, columns: list[pa.ChunkedArray], start: int) -> np.ndarray:
        """The rows from `start`. A gap is NaN."""
        pairs = list(zip(self._columns, columns, strict=True))
        if all(pa.types.is_string(cells.type) for cells in columns):
            formats = {self.format(at)._replace(unit="") for at in self._columns}
            if len(formats) == 1 and (only := formats.pop()).bare == 1:  # as in most wide files
                joined = pa.concat_arrays([chunk for cells in columns for chunk in cells.chunks])
                if not (values := only.notation.parse(joined)).null_count:
                    return np.ascontiguousarray(values.to_numpy().reshape(len(pairs), -1).T)
        parts = [self.column(at, cells, start) for at, cells in pairs]
        return np.ascontiguousarray(np.array(parts, np.result_type(*{p.dtype for p in parts})).T)

    def column(self, at: int, cells: pa.ChunkedArray, start: int) -> np.ndarray:
        """One column's rows from `start`."""
        if pa.types.is_duration(cells.type):
            counts = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
            cells = pc.divide(counts, _PER_SECOND[cells.type.unit])
        if not is_number(cells.type):
            return self._written(at, self._file.text(cells).combine_chunks(), start)
        dtype = self._file.dtype(at)
        if cells.null_count:
            row = start + pc.index(cells.is_null(), True).as_py()
            cause = "the value is missing: fill it in, or remove the row."
            self._file.gaps.setdefault(at, (row, cause))
            dtype = dtype if dtype.kind == "f" else np.dtype(np.float64)
        values = cells.cast(pa.from_numpy_dtype(dtype), safe=False).to_numpy()
        is_percentage = self._file.fields[at].type.unit == "%"
        return values * self.format(at).bare if is_percentage else values

    def _written(self, at: int, cells: pa.Array, start: int) -> np.ndarray:
        file = self._file
        field = file.fields[at]
        values, unreadable = self.format(at).read(cells)
        if (missing := np.isnan(values)).any():
            row = int(missing.argmax())
            file.gaps.setdefault(at, (start + row, _why_missing(cells[row].as_py())))
        rows = np.flatnonzero(unreadable)
        if field.type.given:  # then words are gaps, but a number must never be lost
            has_digits = pc.match_substring_regex(cells.take(rows), r"\d")
            rows = rows[has_digits.to_numpy(zero_copy_only=False)]
        if len(rows):
            odd = cells.take(rows[:_MOST_ODD_CELLS]).to_pylist()
            self.odd_cells[at] = (self.odd_cells[at] + odd)[:_MOST_ODD_CELLS]
            cause = _why_unreadable(odd[0], field, self.format(at).unit)
            file.faults.setdefault(at, (start + int(rows[0]), cause))
        return values
