"""A column of numbers that are written as text, as values in the column's one unit."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalefme.errors import InputError
from scalefme.schema.numerals import Notation, decimal_mark, is_ambiguous, other_mark
from scalefme.schema.quantities import (
    CLOCK,
    COUNT,
    YEARS,
    Quantity,
    conversion,
    is_currency,
    quantity_of,
)
from scalefme.schema.texts import GAPS
from scalefme.schema.types import ColumnType

_NO_NUMBER = pa.array(sorted(GAPS))


def quantities_in(sample: Sequence[str]) -> list[Quantity]:
    return [found for cell in sample if (found := quantity_of(cell.strip()))]


def unit_of(found: Sequence[Quantity]) -> str:
    """The commonest unit. One that few cells have is a slip, unless it is money or a percentage."""
    units = Counter(quantity.unit for quantity in found if quantity.unit)
    if not units:
        return ""
    unit = max(units, key=units.__getitem__)
    if unit == CLOCK and "s" in units:
        return "s"
    if COUNT in units and conversion(unit, COUNT):
        return COUNT
    if unit == "m" and (years := units.keys() & YEARS):
        return min(years)
    return unit if unit == "%" or is_currency(unit) or 2 * units.total() >= len(found) else ""


def range_of_sizes(values: np.ndarray) -> tuple[float, float]:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)].astype(float))
    return (float(sizes.min()), float(sizes.max())) if len(sizes) else (0.0, 0.0)


def _fits_better(values: np.ndarray, factor: float, low: float, high: float) -> bool:
    """Whether more of the values lie in or near the range if they are multiplied by `factor`."""
    sizes = np.abs(np.outer([1, factor], values))
    as_written, multiplied = np.sum((low / 2 <= sizes) & (sizes <= 1.5 * high), axis=1)
    return bool(high and multiplied > as_written)


def _notation(
    found: list[Quantity], unit: str, mark_of_file: Callable[[], str | None], sep: str, where: str
) -> Notation:
    numerals = [quantity.numeral for quantity in found]
    if mark := decimal_mark(numerals):
        return Notation(mark, True)
    doubtful = next(filter(is_ambiguous, numerals), "")
    mark = max(".,", key=doubtful.rfind)
    # Money has no three decimals, but for a price such as $3.459 among others like it.
    is_large = any(re.match(r"\d{3}$|\d\d+\.", numeral) for numeral in numerals)
    if (
        doubtful
        and is_currency(unit.partition("/")[0])
        and (mark == "," or unit == "€" or is_large)
    ):
        return Notation(other_mark(mark), True)
    if shown := mark_of_file():
        return Notation(shown, True)
    # Only files with semicolons come from where a dot groups thousands.
    if doubtful and (mark == "," or sep == ";"):
        raise InputError(
            f"{where} has numbers like {doubtful}, where the mark could be a decimal one or group "
            'thousands. Use open_dataset(decimal=".") or open_dataset(decimal=",")'
        )
    return Notation(".", False)


class NumberFormat(NamedTuple):
    """How one file writes a column of numbers."""

    notation: Notation
    unit: str = ""  # that the values get
    # Cells in this unit have two readings, as 0.4 among percentages has. It is the factor's.
    doubtful: str = ""
    factor: float = 1.0

    @property
    def bare(self) -> float:
        """The factor of a number that has no unit."""
        return 1.0 if self.doubtful else self.factor

    @classmethod
    def of(
        cls,
        column: ColumnType,
        sample: Sequence[str],
        decimal: str | None,
        mark_of_file: Callable[[], str | None],
        sep: str,
        where: str,
    ) -> "NumberFormat":
        """The `decimal` mark is the user's, or the sample's, or else that of the other columns."""
        found = quantities_in(sample)
        unit = column.unit or unit_of(found)
        notation = (
            Notation(decimal, True) if decimal else _notation(found, unit, mark_of_file, sep, where)
        )
        if unit not in ("%", "s", CLOCK):
            return cls(notation, unit)

        def values(own: str) -> np.ndarray:
            cells = [quantity for quantity in found if quantity.unit == own]
            digits = notation.parse(pa.array([cell.numeral for cell in cells], pa.string()))
            return digits.to_numpy(zero_copy_only=False) * [cell.factor for cell in cells]

        doubtful, factor = {"%": ("", 100), "s": (CLOCK, 1 / 60), CLOCK: ("s", 60)}[unit]
        if unit == "%" and not column.unit:  # percentages, where the fit had bare numbers
            doubtful, factor = "%", 0.01
        if column.high or unit == "%":
            sizes = (column.low, column.high) if column.high else range_of_sizes(values("%"))
            is_other = _fits_better(values(doubtful), factor, *sizes)
        else:  # 5:30 is minutes and seconds beside 1:02:03, but not beside 9:15:00 or 5:30 pm
            is_other = unit == "s" and bool((values("s") % 60).any())
        return cls(notation, unit, doubtful, factor) if is_other else cls(notation, unit)

    def _factor(self, quantity: Quantity) -> float | None:
        size = conversion(quantity.unit, self.unit) if quantity.unit else 1
        own = self.factor if quantity.unit == self.doubtful else 1
        return None if size is None else quantity.factor * size * own

    def read(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """The values, with NaN for a gap, and which other cells have none."""
        values = self.notation.parse(cells).to_numpy(zero_copy_only=False) * self.bare
        unreadable = np.zeros(len(values), bool)
        rows = np.flatnonzero(np.isnan(values))
        rest = pc.utf8_trim_whitespace(cells.take(rows))
        is_filled = pc.invert(pc.is_in(pc.utf8_lower(rest), _NO_NUMBER))
        rows = rows[is_filled.to_numpy(zero_copy_only=False)]
        if len(rows):
            coded = rest.filter(is_filled).dictionary_encode()
            found = [quantity_of(cell) or Quantity("") for cell in coded.dictionary.to_pylist()]
            digits = self.notation.parse(pa.array([quantity.numeral for quantity in found]))
            factors = np.array(list(map(self._factor, found)), float)
            distinct = digits.to_numpy(zero_copy_only=False) * factors
            values[rows] = distinct[coded.indices.to_numpy()]
            unreadable[rows] = np.isnan(values[rows])
        return values, unreadable
