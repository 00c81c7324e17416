"""A column of numbers that are written as text, as values in the column's one unit."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalefme.errors import InputError
from scalefme.schema import quantities
from scalefme.schema.numerals import Notation, decimal_mark, is_ambiguous, other_mark
from scalefme.schema.quantities import Quantity, conversion, is_currency, quantity_of
from scalefme.schema.texts import GAPS
from scalefme.schema.types import ColumnType

_GAPS = pa.array(sorted(GAPS))


def quantities_in(sample: Sequence[str]) -> list[Quantity]:
    return [found for cell in sample if (found := quantity_of(cell.strip()))]


def unit_of(found: Sequence[Quantity]) -> str:
    """The commonest unit. One that few cells have is a slip, unless it is money or a percentage."""
    units = Counter(quantity.unit for quantity in found if quantity.unit)
    if not units:
        return ""
    if quantities.CLOCK in units:
        return quantities.MINUTES_AND_SECONDS if "s" in units else "s"
    unit = max(units, key=units.__getitem__)
    return unit if unit == "%" or is_currency(unit) or 2 * units.total() >= len(found) else ""


def typical_size(values: np.ndarray) -> float:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)].astype(float))
    return float(np.median(sizes)) if len(sizes) else 0.0


def _notation(
    found: list[Quantity], unit: str, mark_of_file: Callable[[], str | None], sep: str, where: str
) -> Notation:
    numerals = [quantity.numeral for quantity in found]
    if mark := decimal_mark(numerals):
        return Notation(mark, True)
    doubtful = next(filter(is_ambiguous, numerals), "")
    mark = max(".,", key=doubtful.rfind)
    # Money has no three decimals, but for a price such as $3.459 among others like it.
    is_large = any(numeral.isdigit() and len(numeral) == 3 for numeral in numerals)
    if doubtful and is_currency(unit) and (mark == "," or unit == "€" or is_large):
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
    bare: float = 1.0  # the factor of a number with no unit: 100 for a fraction among percentages
    percent: float = 1.0  # that of a percentage: 0.01 among fractions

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
        if unit != "%":
            return cls(notation, unit)

        def size(own: str) -> float:
            numerals = pa.array([q.numeral for q in found if q.unit == own], pa.string())
            return typical_size(notation.parse(numerals).to_numpy(zero_copy_only=False))

        # Of the two readings, the one that brings the numbers nearer to the usual ones holds.
        usual = column.typical or size("%")
        if column.unit == "%":
            return cls(notation, unit, bare=100.0 if 0 < 10 * size("") < usual else 1.0)
        return cls(notation, unit, percent=0.01 if size("%") > 10 * usual else 1.0)

    def _factor(self, quantity: Quantity) -> float | None:
        if not quantity.unit:
            return quantity.factor * self.bare
        size = conversion(quantity.unit, self.unit)
        return None if size is None else quantity.factor * size * self.percent

    def read(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """The values, with NaN for a gap, and which other cells have none."""
        values = self.notation.parse(cells).to_numpy(zero_copy_only=False) * self.bare
        unreadable = np.zeros(len(values), bool)
        rows = np.flatnonzero(np.isnan(values))
        rest = pc.utf8_trim_whitespace(cells.take(rows))
        is_filled = pc.invert(pc.is_in(pc.utf8_lower(rest), _GAPS))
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
