"""Where the table is in a text file: its separator, title rows and header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from scalefme.errors import InputError
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.tables.numerals import is_meant_as_number, is_numeral
from scalefme.io.readers.tables.roles import LABEL_NAMES

_SEPARATORS = "\t;|,"  # in order of preference: a comma may be a decimal one
_BLANK = ' \t\r\n\u00a0,;|"'

Line = tuple[int, str]  # with its number, from 1


class Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]


def without_blanks(lines: Iterable[Line]) -> Iterator[Line]:
    """Empty rows are dropped, but not the empty lines of a quoted cell."""
    quoted = 0
    for line in lines:
        odd = line[1].count('"') % 2
        if quoted or odd or line[1].strip(_BLANK):
            yield line
        quoted ^= odd


def records(lines: Iterable[Line], sep: str, path: str, strict: bool = False) -> Iterator[Record]:
    lines = list(lines)
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader((text for _, text in lines), delimiter=sep, strict=strict)
    first = 0
    try:
        for cells in reader:
            if cells:
                yield Record(lines[first][0], lines[reader.line_num - 1][0], cells)
            first = reader.line_num
    except csv.Error:
        raise InputError(f"{path}, line {lines[first][0]}: a quote is not closed.") from None


def _commonest_width(rows: list[Record]) -> tuple[int, int]:
    # From the end, so that a title loses a tie.
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0]


def _separator(head: list[Line], path: str) -> str:
    def regular_rows(sep: str) -> int:
        width, count = _commonest_width(list(records(head, sep, path)))
        return count if width > 1 else 0

    if head[0][1].strip(_BLANK).casefold() == "text":  # a lone column, whatever its sentences hold
        return "\t"
    best = max(_SEPARATORS, key=regular_rows)
    return best if regular_rows(best) or not regular_rows(" ") else " "


def _filled(row: Record) -> list[str]:
    return [cell.strip() for cell in row.cells if cell.strip()]


def _has_numbers(row: Record) -> bool:
    return any(map(is_numeral, _filled(row)))


def _count_titles(rows: list[Record], width: int) -> int:
    """Rows above the table are much emptier than it, or do not fit it and stand above a header."""
    fullest = max(len(_filled(row)) for row in rows if len(row.cells) == width)
    for count, (row, below) in enumerate(pairwise(rows)):
        lone = len(_filled(row)) == 1 and (fullest > 2 or row.cells[0].strip())
        sparse = 2 * len(_filled(row)) <= fullest and (lone or not _has_numbers(below))
        short = sparse and not _has_numbers(row)
        unfit = len(row.cells) != width and row.cells[0].startswith("#")
        over_header = (
            not _has_numbers(below)
            and _has_numbers(rows[-1])
            and (len(row.cells) != width or len(_filled(row)) < len(_filled(below)))
        )
        if not (short or unfit or over_header):
            return count
    return len(rows) - 1


def _is_ordered(numerals: list[str]) -> bool:
    try:
        values = [float(cell.replace(",", ".")) for cell in numerals]
    except ValueError:  # grouped thousands, which names do not have
        return False
    return len(values) > 2 and values in (sorted(values), sorted(values, reverse=True))


def names_features(first: list[str], rows: list[list[str]], path: str) -> bool:
    """Whether `first` is the header of a table of numbers."""
    above = []
    others = set()
    for cell, *column in zip(first, *rows, strict=True):
        if 2 * sum(map(is_meant_as_number, column)) > sum(map(bool, column)):
            above.append(cell)
        elif cell and cell not in column:
            others.add(cell.casefold())
    values = [cell for cell in above if is_numeral(cell)]
    words = {cell.casefold() for cell in above if cell and not is_numeral(cell)}
    if not above or len(words) >= max(1, len(values)) or (words | others) & {"id", *LABEL_NAMES}:
        return True
    # Numbers can be names too, such as times, wavelengths or genes, but names do not repeat.
    if values == [str(at) for at in range(len(values))] and len(values) > 2 and not others:
        return True  # as pandas names columns
    could_name = others or _is_ordered(values) or all(map(str.isdigit, values))
    if len(values) == len(above) and (len(set(values)) < len(values) or not could_name):
        return False
    raise InputError(
        f"The first row of {path} could be names or data: use open_dataset(header=True) or "
        "open_dataset(header=False)."
    )


@dataclass(frozen=True)
class Dialect:
    sep: str
    names: list[str]  # without a header, the columns' numbers from 1
    named: bool
    first_line: int  # of the rows
    titles: int  # the rows left out above the table
    padded: bool  # a space follows each separator
    sample: list[list[str]]


def find_dialect(
    head: list[Line], path: str, options: ReadOptions, is_header: Callable[..., bool]
) -> Dialect:
    """From the first lines that are not blank."""
    if not head:
        raise InputError(f"{path} is empty.")
    sep = options.sep or _separator(head, path)
    if sep == " ":
        head = [(number, re.sub("^# ", "", text)) for number, text in head]
    rows = list(records(head, sep, path))
    width = _commonest_width(rows)[0]
    titles = _count_titles(rows, width) if options.skip_rows is None else 0
    top, *rest = rows[titles:]
    sample = [[cell.strip() for cell in row.cells] for row in rest if len(row.cells) == width]
    first = [cell.strip() for cell in top.cells]
    if len(first) == width:
        first[0] = re.sub(r"^#\s+(?=\S)", "", first[0])  # as NumPy writes a header
    while len(first) > width and not first[-1]:
        first.pop()
    if len(first) == width - 1 and not _has_numbers(top):
        # R leaves the column of row names out of the header, and some end rows with a separator.
        first = ["", *first] if any(row[-1] for row in sample) else [*first, ""]
    if len(first) != width:
        raise InputError(
            f"{path}, line {top.line}: the row has {len(first)} cells, and most others {width}. If "
            f"it is a title, use open_dataset(skip_rows={top.last_line})."
        )
    padded = width > 1 and all(cell[:1] in " " for cell in top.cells[1:]) and any(first[1:])
    if is_header(first, sample, path) if options.header is None else options.header:
        return Dialect(sep, first, True, top.last_line + 1, titles, padded, sample)
    numbers = [str(at + 1) for at in range(width)]
    return Dialect(sep, numbers, False, top.line, titles, padded, [first, *sample])
