"""What a person would take a column for, from its name and a sample of its cells."""

import re
from collections import Counter

from scalefme.schema.dates import EXCELS_DAY, are_dates
from scalefme.schema.numbers import unit_of
from scalefme.schema.numerals import is_numeral
from scalefme.schema.quantities import conversion, quantity_of
from scalefme.schema.texts import are_pictures, are_titles, filled, folded, is_prose
from scalefme.schema.types import ColumnType
from scalefme.schema.vectors import kind_of_texts

_MOST_CODES, _MOST_WORDS_AMONG_NUMBERS = 20, 3
_CODE_NAME = re.compile(r"\b(zip|zipcode|postal|postcode|plz|fips|code|version|ip)\b")
_DATE_NAME = re.compile(r"\b(date|datum|fecha|^day$|dob|born|created|joined|timestamp|datetime)\b")
_CLOCK_NAME = re.compile(r"\b(second|minute|hour|time|day|week|month|year|age)s?\b")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_EXCELS_DAY = re.compile(EXCELS_DAY)


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", name).lower()


def type_of_numerals(name: str, cells: list[str]) -> ColumnType:
    """Digits may also be codes, or dates."""
    if not cells:
        return ColumnType("number")
    if all(map(_COMPACT_DATE.fullmatch, cells)):
        return ColumnType("date")
    if _DATE_NAME.search(words := _words(name)) and all(map(_EXCELS_DAY.fullmatch, cells)):
        return ColumnType("date")
    if all(cell.removesuffix(".0").isdigit() for cell in cells):
        is_padded = any(cell[0] == "0" and cell.isdigit() and len(cell) > 1 for cell in cells)
        is_padded &= not _CLOCK_NAME.search(words)
        is_named = _CODE_NAME.search(words) and not words.endswith("of code")
        if is_padded or (is_named and len(set(cells)) > 2):
            return ColumnType("category")
    return ColumnType("number")


def _type_of_quantities(cells: list[str]) -> ColumnType | None:
    """A number if nearly all cells are. Reading then refuses the others, which are slips."""
    counts = Counter(cells)
    found = {cell: quantity_of(cell) for cell in counts}
    unit = unit_of([quantity for cell in cells if (quantity := found[cell])])
    words = [
        cell
        for cell, quantity in found.items()
        if quantity is None or (quantity.unit and conversion(quantity.unit, unit) is None)
    ]
    bounds = [cell for cell, quantity in found.items() if quantity and quantity.is_bound]
    n_words = sum(counts[word] for word in words)
    n_unread = sum(counts[word] for word in words if found[word] is None)
    is_coded = len(counts) <= min(_MOST_CODES, len(cells) / 3)
    if 2 * n_unread > len(cells) or (is_coded and (bounds or n_words > 1)):
        return None
    if len(words) <= _MOST_WORDS_AMONG_NUMBERS or 10 * n_words <= len(cells):
        return ColumnType("number", unit)
    other_units = {quantity.unit if (quantity := found[word]) else None for word in words}
    is_mixed = None not in other_units and len(other_units) <= _MOST_WORDS_AMONG_NUMBERS
    return ColumnType("number", unit) if is_mixed else None


def infer_type(name: str, sample: list[str]) -> ColumnType:
    """The type of a column whose cells are text."""
    cells = filled(sample)
    if not cells:
        return ColumnType("empty")
    if all(map(is_numeral, cells)):
        return type_of_numerals(name, cells)
    if kind := kind_of_texts(cells):
        return ColumnType(kind)
    if are_pictures(cells):
        return ColumnType("picture")
    if folded(name) == "text":
        return ColumnType("text")
    if _CODE_NAME.search(_words(name)) and not is_prose(cells):
        return ColumnType("category")
    if not all(map(is_numeral, cells[:: len(cells) // 4 + 1])) and are_dates(cells):
        return ColumnType("date")
    return _type_of_quantities(cells) or ColumnType(
        "text" if is_prose(cells) or are_titles(cells) else "category"
    )
