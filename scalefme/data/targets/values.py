"""A number for each row, read as a column of numbers is."""

from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa

from scalefme.data.messages import naming
from scalefme.data.targets.cells import as_cell
from scalefme.engine.execution import gather
from scalefme.engine.shards import Mapped, Sharded
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.schema.numbers import NumberFormat, range_of_sizes
from scalefme.schema.numerals import is_ambiguous
from scalefme.schema.quantities import CLOCK, quantity_of
from scalefme.schema.types import ColumnType

_SAMPLED_CELLS = 1000
_LARGEST = 1e100
_OTHER_UNIT = 10  # times the size


def number_format(
    cells: list[str], decimal: str | None, mark: str | None = None, sep: str = ",", unit: str = ""
) -> NumberFormat:
    """`mark` and `sep` are those of the file's other columns. Times become seconds."""
    found = NumberFormat.of(ColumnType("number", unit), cells, decimal, lambda: mark, sep, "y")
    return found._replace(unit="s") if found.unit == CLOCK else found


def read_numbers(cells: np.ndarray, written: NumberFormat, start: int | None = None) -> np.ndarray:
    """With NaN for a blank. `start` is the first cell's row, for a message."""
    if cells.dtype == object:
        values, is_bad = written.read(pa.array(cells.tolist(), pa.string()))
    else:
        values, is_bad = cells.astype(float), np.zeros(len(cells), bool)
    if (is_bad := is_bad | (abs(values) > _LARGEST)).any():
        row = int(is_bad.argmax())
        place = "" if start is None else f" in row {start + row} (counting from 0)"
        unit = f" in {written.unit!r}" * bool(written.unit)
        raise InputError(
            f"y has {as_cell(cells[row])[:80]!r}{place}, which is not a finite number{unit}. "
            "Correct it, or leave it blank."
        )
    return values


def in_one_unit(
    files: list[tuple[str, np.ndarray, str]], decimal: str | None
) -> tuple[list[np.ndarray], str]:
    """The numbers of each file's path, cells and separator, in the first unit that any names."""
    read = []
    for path, cells, sep in files:
        with naming(path):
            own = number_format(list(cells), decimal, None, sep)
            read.append((read_numbers(cells, own), own))
    if (first := next((at for at, (_, own) in enumerate(read) if own.unit), None)) is None:
        return [numbers for numbers, _ in read], ""
    unit, (low, high) = read[first][1].unit, range_of_sizes(read[first][0])
    column, converted = ColumnType("number", unit, low, high), []
    for (path, cells, sep), (_, own) in zip(files, read, strict=True):
        with naming(path):
            mark = own.notation.decimal  # which another file's unit must not change
            written = NumberFormat.of(column, list(cells), mark, lambda: None, sep, "y")
            converted.append(read_numbers(cells, written))
        least, most = range_of_sizes(converted[-1])
        is_apart = most * _OTHER_UNIT < low or least > _OTHER_UNIT * high
        if is_apart and most and high and not own.unit:
            raise InputError(
                f"The numbers of {path} have no unit, and are far from those of {files[first][0]}, "
                f"which are in {unit!r}. Write the unit beside them, or use one for both files."
            )
    return converted, unit


def _read_one(cell: str, decimal: str | None, unit: str) -> float:
    return float(
        read_numbers(np.array([cell], object), number_format([cell], decimal, unit=unit))[0]
    )


def value_answer(value: object, unit: str = "", typical: float = 0.0) -> float | None:
    """One row's number, in that `unit` if it names another, or None if it is blank.

    Alone, 2.385 may be a thousand times as much. The reading near the `typical` size then holds.
    """
    if isinstance(value, float) and abs(value) < _LARGEST:
        return float(value)
    cell, decimal = as_cell(value), None
    if (quantity := quantity_of(cell)) and is_ambiguous(quantity.numeral):
        sizes = {mark: abs(_read_one(cell, mark, unit)) for mark in ".,"}
        near = [mark for mark, size in sizes.items() if typical / 20 < size < typical * 20]
        decimal = near[0] if near else number_format([cell], None).notation.decimal
    number = _read_one(cell, decimal, unit)
    return number if number == number else None


def typical_size(values: Iterable) -> float:
    """Of some numbers, or 0 of none."""
    sizes = np.abs(np.fromiter(values, float))
    return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 0.0


def _flat(table: Table, blanks: Collection[str]) -> np.ndarray:
    if (cells := table["y"]).shape[1:] not in ((), (1,)):
        raise InputError(f"y must have one number a row, and has {cells.shape[1]} columns.")
    cells = cells.ravel()
    if cells.dtype == object:
        return np.where(np.isin(cells.astype(str), list(blanks)), "", cells) if blanks else cells
    numbers = [float(word) for word in blanks if word.lstrip("-").replace(".", "", 1).isdigit()]
    return np.where(np.isin(cells, numbers), np.nan, cells)


def _filled(table: Table, blanks: Collection[str]) -> list[str]:
    cells = _flat(table, blanks)
    return cells[cells != ""][:_SAMPLED_CELLS].tolist() if cells.dtype == object else []


def sample_cells(cells: Sharded, blanks: Collection[str]) -> list[str]:
    """The first that are text."""
    return [cell for own in gather(_filled, cells.blocks, blanks) for cell in own][:_SAMPLED_CELLS]


def _values(table: Table, start: int, written: NumberFormat, blanks: Collection[str]) -> Table:
    return {"Y": read_numbers(_flat(table, blanks), written, start)[:, None]}


def values_of(cells: Sharded, written: NumberFormat, blanks: Collection[str]) -> Sharded:
    pairs = zip(cells.shards, cells.starts, strict=True)
    shards = [Mapped(_values, (shard,), (start, written, blanks)) for shard, start in pairs]
    return Sharded(cells.bounds, shards, cells.owner)
