"""Where the table is in a text file: its separator, its quoting, title rows and header."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from scalefme.errors import InputError
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.tables.records import BLANK, NO_SEPARATOR, Line, Record, records
from scalefme.schema.numerals import is_numeral

_SEPARATORS = "\t;|,"  # in order of preference: a comma may be a decimal one


@dataclass(frozen=True)
class Dialect:
    sep: str
    quoting: bool  # whether a cell in quotes may hold separators and line breaks
    names: list[str]  # without a header, the columns' numbers from 1
    named: bool
    first_line: int  # of the rows
    titles: int  # the rows left out above the table
    padded: bool  # a space follows each separator
    sample: list[list[str]]


def _filled(row: Record) -> list[str]:
    return [cell.strip() for cell in row.cells if cell.strip()]


def _rows(head: list[Line], sep: str, quoting: bool) -> list[Record]:
    return [row for row in records(head, sep, quoting) if "".join(row.cells).strip(BLANK)]


def _commonest_width(rows: list[Record]) -> tuple[int, int]:
    # From the end, so that a title loses a tie.
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0]


def _has_numbers(row: Record) -> bool:
    return any(map(is_numeral, _filled(row)))


def _are_sentences_cut(rows: list[Record], sep: str) -> bool:
    """Whether `sep` is more likely a mark inside sentences than one between cells."""
    cells = [cell for row in rows for cell in row.cells]
    if sep == "\t" or 3 * sum(is_numeral(cell.strip()) for cell in cells) >= len(cells) - 1:
        return False
    later = [cell for row in rows for cell in row.cells[1:]]
    is_spaced = 2 * sum(cell.startswith(" ") for cell in later) > len(later)
    is_wordy = sum(len(cell.split()) for cell in cells) > 1.5 * len(cells)
    return sep == " " or (is_spaced and is_wordy) or 2 * _commonest_width(rows)[1] < len(rows)


def _separator(head: list[Line], is_plain_text: bool, quoting: bool) -> str:
    def regular_rows(sep: str) -> int:
        rows = _rows(head, sep, quoting and sep != "\t")
        width, count = _commonest_width(rows)
        is_cut = (is_plain_text or sep == " ") and _are_sentences_cut(rows, sep)
        return count if width > 1 and not is_cut else 0

    first = next(text for _, text in head if text.strip(BLANK))
    if first.strip(BLANK).casefold() != "text":  # which is a lone column, whatever it holds
        if regular_rows(best := max(_SEPARATORS, key=regular_rows)):
            return best
        if regular_rows(" "):
            return " "
    return NO_SEPARATOR if is_plain_text else "\t"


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


def _one_text_a_line(rows: list[Record], header: bool | None) -> Dialect:
    texts = [[row.cells[0].strip()] for row in rows]
    is_named = texts[0][0].casefold() == "text" if header is None else header
    first_line = rows[0].line + is_named
    return Dialect(NO_SEPARATOR, False, ["text"], True, first_line, 0, False, texts[is_named:])


def _first_row(top: Record, sample: list[list[str]], width: int, path: str) -> list[str]:
    first = [cell.strip() for cell in top.cells]
    if len(first) == width:
        first[0] = re.sub(r"^#\s+(?=\S)", "", first[0])  # as NumPy writes a header
    while len(first) > width and not first[-1]:
        first.pop()
    if len(first) == width - 1 and not _has_numbers(top):
        # R leaves the column of row names out of the header, and some end rows with a separator.
        first = ["", *first] if any(row[-1] for row in sample) else [*first, ""]
    if len(first) > width and not _has_numbers(top) and len(_filled(top)) == len(first):
        raise InputError(
            f"{path}, line {top.line}: the header has {len(first)} cells, and most rows {width}. "
            "Each row needs a cell for each name, even an empty one. If the line is a title, use "
            f"open_dataset(skip_rows={top.last_line})."
        )
    if len(first) != width:
        raise InputError(
            f"{path}, line {top.line}: the row has {len(first)} cells, and most others {width}. If "
            f"it is a title, use open_dataset(skip_rows={top.last_line})."
        )
    return first


def find_dialect(
    head: list[Line],
    path: str,
    options: ReadOptions,
    is_header: Callable[..., bool],
    has_a_row_a_line: Callable[[], bool],
) -> Dialect:
    """From the first lines. Only whether tabs come with quoting takes the whole file."""
    if not any(text.strip(BLANK) for _, text in head):
        raise InputError(f"{path} is empty.")
    is_plain_text = bool(re.search(r"(?i)\.txt(\.\w+)?$", path))
    sep = options.sep or _separator(head, is_plain_text, options.quoting is not False)
    if sep == NO_SEPARATOR:
        return _one_text_a_line(_rows(head, sep, False), options.header)
    if sep == " ":
        head = [(number, re.sub("^# ", "", text)) for number, text in head]
    quoting = options.quoting
    if quoting is None:
        quoting = not (sep == "\t" and has_a_row_a_line())
    rows = _rows(head, sep, quoting)
    width = _commonest_width(rows)[0]
    titles = _count_titles(rows, width) if options.skip_rows is None else 0
    top, *rest = rows[titles:]
    sample = [[cell.strip() for cell in row.cells] for row in rest if len(row.cells) == width]
    first = _first_row(top, sample, width, path)
    padded = width > 1 and all(cell[:1] in " " for cell in top.cells[1:]) and any(first[1:])
    if is_header(first, sample, path) if options.header is None else options.header:
        sample = [row for row in sample if row != first] or sample
        return Dialect(sep, quoting, first, True, top.last_line + 1, titles, padded, sample)
    numbers = [str(at + 1) for at in range(width)]
    return Dialect(sep, quoting, numbers, False, top.line, titles, padded, [first, *sample])
