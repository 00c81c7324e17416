"""CSV and TSV files."""

import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scalefme.data.texts import NO_VALUE
from scalefme.errors import InputError
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.tables.dialect import (
    Line,
    find_dialect,
    names_features,
    records,
    without_blanks,
)
from scalefme.io.readers.tables.numerals import Notation, is_meant_as_number
from scalefme.io.readers.tables.roles import Field
from scalefme.io.readers.tables.table_file import TableFile
from scalefme.io.readers.tables.vectors import kind_of_texts

_BATCH_CHARACTERS, _HEAD_CHARACTERS = 2**23, 2**20
_LEAST_HEAD_LINES, _MOST_HEAD_LINES, _MOST_CELL_LINES = 50, 1000, 1000
_LAST_ROWS = 4
_TRUTHS = {"false": "0", "true": "1"}
_SUMMARY = re.compile(r"(?i)(grand )?totals?:?|sum|average|mean")


def _kind(sample: list[str]) -> str:
    values = [cell for cell in sample if cell.casefold() not in NO_VALUE]
    if not values:
        return "empty"
    n_words = sum(not (is_meant_as_number(cell) or cell.casefold() in _TRUTHS) for cell in values)
    # A few words among numbers are typos. More make it a column of codes.
    is_number = n_words <= min(len(values) / 2, max(2, len(values) / 10))
    return "number" if is_number else kind_of_texts(values) or "text"


def _take(lines: Iterator[Line], characters: int, least: int, most: float) -> list[Line]:
    """The next lines, ending outside a quoted cell."""
    taken: list[Line] = []
    size = quotes = 0
    for line in lines:
        taken.append(line)
        size = size + len(line[1])
        quotes = quotes + line[1].count('"')
        if len(taken) >= most or (size >= characters and len(taken) >= least):
            break
    for line in islice(lines, _MOST_CELL_LINES * (quotes % 2)):
        taken.append(line)
        if line[1].count('"') % 2:
            break
    return taken


class DelimitedFile(TableFile):
    def __init__(
        self, path: str, options: ReadOptions, is_header: Callable[..., bool] = names_features
    ) -> None:
        super().__init__(path)
        self._choices = options
        lines = self._lines(1 + (options.skip_rows or 0))
        head = _take(lines, _HEAD_CHARACTERS, _LEAST_HEAD_LINES, _MOST_HEAD_LINES)
        if any("\0" in text for _, text in head):
            raise InputError(
                f"{path} holds zero bytes. If it is text, use open_dataset(encoding=...)."
            )
        self._dialect = dialect = find_dialect(head, path, options, is_header)
        columns = ([row[at] for row in dialect.sample] for at in range(len(dialect.names)))
        self.fields = [
            Field(name, _kind(sample), sample)
            for name, sample in zip(dialect.names, columns, strict=True)
        ]
        self.named, self.has_rows = dialect.named, bool(dialect.sample)
        self.titles = dialect.titles
        self._notation = options.decimal and Notation(options.decimal, True)

    def _lines(self, first: int) -> Iterator[Line]:
        text = {"encoding": self._choices.encoding or "utf-8-sig", "newline": ""}
        try:
            with fsspec.open(self.path, "rt", compression="infer", expand=False, **text) as file:
                yield from without_blanks(islice(enumerate(file, 1), first - 1, None))
        except UnicodeError:
            raise InputError(
                f"{self.path} is not {self._choices.encoding or 'UTF-8'} text. Save it as CSV "
                "UTF-8, or use open_dataset(encoding=...): Excel writes cp1252 or utf-16."
            ) from None
        except EOFError:
            raise InputError(f"{self.path} is cut short.") from None
        except (OSError, lzma.LZMAError, zlib.error) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(f"Cannot unpack {self.path}: {error}") from None

    def _chunks(self) -> Iterator[list[Line]]:
        lines = self._lines(self._dialect.first_line)
        while chunk := _take(lines, _BATCH_CHARACTERS, _LEAST_HEAD_LINES, np.inf):
            yield chunk

    def _check_rows(self, chunk: list[Line]) -> None:
        for row in records(chunk, self._dialect.sep, self.path, strict=True):
            if len(row.cells) != len(self.fields):
                raise InputError(
                    f"{self.path}, line {row.line}: the row has {len(row.cells)} cells, and the "
                    f"others {len(self.fields)}."
                )

    def batches(self, columns: list[int]) -> Iterator[list[pa.ChunkedArray]]:
        names = [str(at) for at in range(len(self.fields))]
        wanted = {names[at]: pa.string() for at in columns}
        parsing = pa.csv.ParseOptions(delimiter=self._dialect.sep, newlines_in_values=True)
        converting = pa.csv.ConvertOptions(column_types=wanted, include_columns=list(wanted))
        for chunk in self._chunks():
            data = "".join(text for _, text in chunk).encode()
            reading = pa.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            )
            try:
                table = pa.csv.read_csv(pa.BufferReader(data), reading, parsing, converting)
            except pa.ArrowInvalid:
                self._check_rows(chunk)
                raise
            if len(table) != len(chunk):  # a stray quote would swallow the rows after it
                self._check_rows(chunk)
            self._last_lines = chunk[-_LAST_ROWS:]
            yield [table[names[at]] for at in columns]

    def last_words(self) -> Iterator[tuple[int, int, str]]:
        last = list(records(self._last_lines, self._dialect.sep, self.path))
        for back, row in enumerate(last, -len(last)):
            for at, (word, field) in enumerate(
                zip(map(str.strip, row.cells), self.fields, strict=False)
            ):
                if _SUMMARY.fullmatch(word) and word not in field.sample[:-_LAST_ROWS]:
                    yield back, at, word

    def as_written(self) -> tuple[str, str, list[list[str]]]:
        """The lines above the rows, the separator, and each row's cells."""
        first, sep = self._dialect.first_line, self._dialect.sep
        head = "".join(text for number, text in self._lines(1) if number < first)
        head += "\n" * (head[-1:] not in "\r\n")
        return head, sep, [row.cells for row in records(self._lines(first), sep, self.path)]

    def place(self, row: int) -> str:
        rows = (r for chunk in self._chunks() for r in records(chunk, self._dialect.sep, self.path))
        return f"{self.path}, line {next(islice(rows, row, None)).line}"

    def text(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if not self._dialect.padded:
            return cells
        return pc.replace_substring_regex(pc.utf8_ltrim(cells, " "), '^"(.*)"$', r"\1")

    def numbers(self, columns: list[pa.ChunkedArray], at: list[int], start: int) -> np.ndarray:
        sample = (cell for column in at for cell in self.fields[column].sample)
        notation = self._notation or Notation.of(sample, self._dialect.sep, self.path)
        self._notation = notation
        cells = pa.concat_arrays([chunk for column in columns for chunk in column.chunks])
        try:
            values = notation.parse(cells).to_numpy().reshape(len(at), -1)
        except pa.ArrowInvalid:
            pairs = zip(columns, at, strict=True)
            values = np.array([self._column(notation, *pair, start) for pair in pairs])
        return np.ascontiguousarray(values.T)

    def _column(
        self, notation: Notation, cells: pa.ChunkedArray, column: int, start: int
    ) -> np.ndarray:
        """One column that may hold truths, gaps, signs of currency, or typos."""
        with suppress(pa.ArrowInvalid):
            return notation.parse(cells).to_numpy()
        plain = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
        for word, number in _TRUTHS.items():
            plain = pc.if_else(pc.equal(plain, word), number, plain)
        mended = pc.replace_substring_regex(plain, r"\s*[$€£¥%]\s*", "")
        mended = pc.if_else(pc.is_in(plain, pa.array(sorted(NO_VALUE))), None, mended)
        if (row := pc.index(pc.equal(mended, plain).fill_null(False), False).as_py()) >= 0:
            self.gaps.setdefault(column, (start + row, _cause(cells[row].as_py())))
        try:
            return notation.parse(mended).to_numpy()
        except pa.ArrowInvalid:
            row = _first_unreadable(notation, mended)
            self.faults.setdefault(column, (start + row, _cause(cells[row].as_py())))
            return np.zeros(len(cells))


def _first_unreadable(notation: Notation, cells: pa.Array) -> int:
    low = 0
    high = len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            notation.parse(cells[low:middle])
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


def _cause(cell: str) -> str:
    if not cell.strip():
        return (
            "the cell is empty. Fill it in, or if the column holds labels, use "
            "open_dataset(labels=...)."
        )
    if re.fullmatch(r"[-+\d.,eE ]*\d", cell):
        return (
            f"{cell!r} is not written like the other numbers. Correct it, or use "
            "open_dataset(decimal=...)."
        )
    return (
        f"{cell[:80]!r} is not a number. Correct it, or leave the column out with "
        "open_dataset(features=...)."
    )
