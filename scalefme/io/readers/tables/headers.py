"""Whether the first row of a table holds the columns' names."""

import re
from collections import Counter

from scalefme.errors import InputError
from scalefme.io.readers.tables.roles import LABEL_NAMES
from scalefme.schema.numerals import is_numeral
from scalefme.schema.quantities import quantity_of
from scalefme.schema.texts import are_pictures, are_sentences

_USUAL_NAMES = {"id", "text", *LABEL_NAMES}


def _ask(path: str) -> InputError:
    return InputError(
        f"The first row of {path} could be names or data: use open_dataset(header=True) or "
        "open_dataset(header=False)."
    )


def _is_ordered(numerals: list[str]) -> bool:
    try:
        values = [float(cell.replace(",", ".")) for cell in numerals]
    except ValueError:  # grouped thousands, which names do not have
        return False
    return len(values) > 2 and values in (sorted(values), sorted(values, reverse=True))


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _belongs_to(cell: str, column: list[str]) -> bool:
    """Whether it is one of the column's values, or is built as they are, as q1 is like q2."""
    shape, count = Counter(map(_shape, column)).most_common(1)[0]
    is_alike = "0" in shape and 2 * count > len(column) and _shape(cell) == shape
    return bool(cell) and (cell in column or is_alike or are_pictures([cell]))


def _names_texts(first: list[str], columns: list[list[str]], path: str) -> bool:
    """For a table that has no column of numbers."""
    pairs = list(zip(first, columns, strict=True))
    above_prose = [cell for cell, column in pairs if are_sentences(column)]
    are_long = [len(cell.split()) > 3 or len(cell) > 40 for cell in above_prose]
    if {cell.casefold() for cell in first} & _USUAL_NAMES:
        return True
    n_values = sum(_belongs_to(cell, column) for cell, column in pairs)
    if n_values and n_values + sum(are_long) >= len(first) / 2 + 0.5:
        return False
    if n_values > len(first) / 4 or (are_long and sum(are_long) == sum(map(bool, first))):
        raise _ask(path)  # a survey names its columns by whole questions
    return True


def _is_number(cell: str) -> bool:
    return quantity_of(cell) is not None


def names_features(first: list[str], rows: list[list[str]], path: str) -> bool:
    """Whether `first` is the header of a table of data, whose other rows begin with `rows`."""
    rows = [row for row in rows if row != first] or rows  # two files may have been joined
    if not rows:
        return True
    columns = [list(column) for column in zip(*rows, strict=True)]
    above = []
    others = set()
    for cell, column in zip(first, columns, strict=True):
        if 2 * sum(map(_is_number, column)) > sum(map(bool, column)):
            above.append(cell)
        elif cell and cell not in column:
            others.add(cell.casefold())
    if not above:
        return _names_texts(first, columns, path)
    values = list(filter(_is_number, above))
    words = {cell.casefold() for cell in above if cell and not _is_number(cell)}
    if len(words) >= max(1, len(values)) or (words | others) & _USUAL_NAMES:
        return True
    # Numbers can be names too, such as times, wavelengths or genes, but names do not repeat.
    if values == [str(at) for at in range(len(values))] and len(values) > 2 and not others:
        return True  # as pandas names columns
    are_plain = all(map(is_numeral, values))
    could_name = others or not are_plain or _is_ordered(values) or all(map(str.isdigit, values))
    if len(values) == len(above) and (len(set(values)) < len(values) or not could_name):
        return False
    raise _ask(path)
