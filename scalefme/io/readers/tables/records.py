"""From the lines of a text file to its rows: a quoted cell may hold several lines."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scalefme.errors import InputError

NO_SEPARATOR = "\x1f"  # for a file that has one text a line
BLANK = ' \t\r\n\u00a0,;|"'
WHOLLY_QUOTED = r'^"((?:[^"]|"")*)"$'
_LEAST_SWALLOWED = 5  # lines; fewer may well be sentences that each have a comma

Line = tuple[int, str]  # with its number, from 1


class Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]


def _unquoted(cell: str) -> str:
    match = re.match(WHOLLY_QUOTED, cell)
    return match[1].replace('""', '"') if match else cell


def records(lines: Iterable[Line], sep: str, quoting: bool = True) -> Iterator[Record]:
    """Without `quoting` each line is a row, and only quotes around a whole cell are taken off."""
    if not quoting:
        for number, text in lines:
            cells = text.rstrip("\r\n").split(sep)
            yield Record(number, number, cells if sep == NO_SEPARATOR else [*map(_unquoted, cells)])
        return
    lines = list(lines)
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader((text for _, text in lines), delimiter=sep)
    first = 0
    for cells in reader:
        yield Record(lines[first][0], lines[reader.line_num - 1][0], cells or [""])
        first = reader.line_num


def _check_quoted_lines(
    first: int, texts: list[str], sep: str, width: int, is_sure: bool, path: str
) -> None:
    try:
        next(csv.reader(texts, delimiter=sep, strict=True))
    except csv.Error:
        raise InputError(
            f"{path}, line {first}: a quote is not closed. If quotes are only text in this file, "
            "use open_dataset(quoting=False)."
        ) from None
    is_lone = width == 1 and not path.lower().endswith(".tsv")
    least = _LEAST_SWALLOWED if width > 1 else 2
    are_rows = len(texts) >= least and all(text.count(sep) == width - 1 for text in texts)
    if are_rows and not is_lone and not is_sure:
        raise InputError(
            f"{path}, line {first}: a quote makes one cell of {len(texts):,} lines that look like "
            "rows. If they are rows, use open_dataset(quoting=False), and otherwise "
            "open_dataset(quoting=True)."
        )


def whole_rows(
    lines: Iterator[Line], sep: str, width: int, is_sure: bool, path: str
) -> Iterator[Line]:
    """Join a quoted cell's lines. Unless the user `is_sure`, they must not look like rows."""
    inside, mark = '"(?:[^"]++|"")*+', re.escape(sep)
    ends_open = re.compile(f'(?:(?:{inside}"|(?!"))[^{mark}]*+{mark})*+{inside}').fullmatch
    for number, text in lines:
        if '"' in text and ends_open(text):
            texts = [text]
            for _, more in lines:
                texts.append(more)
                if '"' in more and not ends_open('"' + more):
                    break
            _check_quoted_lines(number, texts, sep, width, is_sure, path)
            text = "".join(texts)
        yield number, text
