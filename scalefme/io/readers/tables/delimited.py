"""CSV, TSV, and files that have one text a line."""

import re
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scalefme.errors import InputError
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.tables.dialect import find_dialect
from scalefme.io.readers.tables.headers import names_features
from scalefme.io.readers.tables.records import (
    BLANK,
    NO_SEPARATOR,
    WHOLLY_QUOTED,
    Line,
    Record,
    records,
    whole_rows,
)
from scalefme.io.readers.tables.table_file import SAMPLE_ROWS, Field, Skipped, TableFile
from scalefme.io.readers.text_files import encoding_of, lines_of
from scalefme.schema.inference import infer_type
from scalefme.schema.numerals import is_numeral
from scalefme.schema.texts import folded

_BATCH_CHARACTERS, _HEAD_CHARACTERS = 2**23, 2**20
_LEAST_LINES = 50
_LAST_ROWS = 4
_MOST_TITLES = 50
_SUMMARY = re.compile(r"(?i)(grand )?totals?:?|sum|average|mean")


def _take(lines: Iterator[Line], characters: int, most: float) -> list[Line]:
    taken: list[Line] = []
    size = 0
    for line in lines:
        taken.append(line)
        size += len(line[1])
        if len(taken) >= most or (size >= characters and len(taken) >= _LEAST_LINES):
            break
    return taken


def _unquoted(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(is_quoted := pc.match_substring_regex(cells, WHOLLY_QUOTED)).as_py():
        return cells
    inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(is_quoted, inner, cells)


class DelimitedFile(TableFile):
    def __init__(
        self, path: str, options: ReadOptions, is_header: Callable[..., bool] = names_features
    ) -> None:
        super().__init__(path)
        self._options = options
        self._encoding = encoding_of(path, options.encoding)
        lines = self._lines(1 + (options.skip_rows or 0))
        head = _take(lines, _HEAD_CHARACTERS, SAMPLE_ROWS)
        self.is_sampled_whole = next(lines, None) is None
        if any("\0" in text for _, text in head):
            raise InputError(
                f"{path} holds zero bytes. If it is text, use open_dataset(encoding=...)."
            )
        self._dialect = dialect = find_dialect(
            head, path, options, is_header, self._has_a_row_a_line
        )
        columns = ([row[at] for row in dialect.sample] for at in range(len(dialect.names)))
        self.fields = [
            Field(name, infer_type(name, sample), sample)
            for name, sample in zip(dialect.names, columns, strict=True)
        ]
        self.named = dialect.named
        self.has_rows = bool(dialect.sample)
        self.titles = dialect.titles
        self.sep = dialect.sep

    def _lines(self, first: int) -> Iterator[Line]:
        return islice(enumerate(lines_of(self.path, self._encoding), 1), first - 1, None)

    def _at_line(self, number: int) -> str:
        return f"{self.path}, line {number}"

    def _has_a_row_a_line(self) -> bool:
        """Whether all lines below the titles have as many tabs, as they have without quoting."""
        lines = self._lines(1 + (self._options.skip_rows or 0))
        counts = (text.count("\t") for _, text in lines if text.strip())
        if not (first := list(islice(counts, _MOST_TITLES))) or not (usual := first[-1]):
            return False
        start = first.index(usual)
        is_regular = (
            set(first[start:]) == {usual} and max(first) == usual and 2 * start < len(first)
        )
        return is_regular and all(count == usual for count in counts)

    def _records(self, lines: list[Line] | Iterator[Line]) -> Iterator[Record]:
        return records(lines, self.sep, self._dialect.quoting)

    def _header_test(self) -> Callable[[Line], bool]:
        """Files that were joined as they are repeat their header."""
        names = list(map(folded, self._dialect.names))
        word = max((name for name in names if not is_numeral(name)), key=len, default="")
        if not self.named or not word or self.sep == NO_SEPARATOR:
            return lambda line: False
        word = word.split()[0]
        longest = sum(map(len, names)) + 5 * len(names) + 5

        def is_header(line: Line) -> bool:
            if len(line[1]) > longest or word not in line[1].casefold():
                return False
            (row,) = self._records([(line[0], line[1].removeprefix("\ufeff"))])
            cells = list(filter(None, map(folded, row.cells)))
            wanted = list(filter(None, names))
            if cells != wanted and sorted(cells) == sorted(wanted):
                raise InputError(
                    f"{self._at_line(line[0])}: the header comes again, in another order. Keep "
                    "the tables in separate files, and join them with scalefme convert."
                )
            return cells == wanted

        return is_header

    def _rows(self) -> Iterator[Line]:
        """One entry for each row. Blank lines, and the header when it comes again, are none."""
        dialect = self._dialect
        width = len(self.fields)
        lines = self._lines(dialect.first_line)
        if dialect.quoting:
            lines = whole_rows(lines, self.sep, width, bool(self._options.quoting), self.path)
        is_header = self._header_test()
        blank = BLANK if width > 1 else " \t\r\n\u00a0"
        choice = self._options.empty_rows
        empties: list[int] = []  # the lines since the last row that have all of a row's cells
        first: Skipped | None = None
        n_rows = n_gaps = 0
        for line in lines:
            if not line[1].strip(blank):
                empties += [line[0]] * (line[1].count(self.sep) == width - 1 and choice != "skip")
            elif is_header(line):
                first = first or Skipped(n_rows, self._at_line(line[0]), False)
            else:
                if empties and choice == "keep":
                    yield from ((number, self.sep * (width - 1) + "\n") for number in empties)
                    n_rows += len(empties)
                elif empties:
                    first = first or Skipped(n_rows, self._at_line(empties[0]), True)
                    n_gaps += 1
                empties = []
                n_rows += 1
                yield line
        is_double_spaced = n_gaps >= max(2, n_rows - 1)
        self.skipped = None if is_double_spaced else first

    def _check_widths(self, chunk: list[Line]) -> None:
        for row in self._records(chunk):
            if len(row.cells) != len(self.fields):
                raise InputError(
                    f"{self._at_line(row.line)}: the row has {len(row.cells)} cells, and the "
                    f"others {len(self.fields)}."
                )

    def batches(self, columns: list[int]) -> Iterator[list[pa.ChunkedArray]]:
        names = [str(at) for at in range(len(self.fields))]
        wanted = {names[at]: pa.string() for at in columns}
        quoting = self._dialect.quoting
        parsing = pa.csv.ParseOptions(
            delimiter=self.sep,
            quote_char=quoting and '"',
            newlines_in_values=quoting,
            ignore_empty_lines=False,
        )
        converting = pa.csv.ConvertOptions(column_types=wanted, include_columns=list(wanted))
        rows = self._rows()
        while chunk := _take(rows, _BATCH_CHARACTERS, np.inf):
            data = "".join(text for _, text in chunk).encode()
            reading = pa.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            )
            try:
                table = pa.csv.read_csv(pa.BufferReader(data), reading, parsing, converting)
            except pa.ArrowInvalid:
                self._check_widths(chunk)
                raise
            self._last_lines = chunk[-_LAST_ROWS:]
            found = [table[names[at]] for at in columns]
            may_be_quoted = not quoting and self.sep != NO_SEPARATOR and b'"' in data
            yield list(map(_unquoted, found)) if may_be_quoted else found

    def last_words(self) -> Iterator[tuple[int, int, str]]:
        last = list(self._records(self._last_lines)) if len(self.fields) > 1 else []
        for back, row in enumerate(last, -len(last)):
            for at, (word, field) in enumerate(
                zip(map(str.strip, row.cells), self.fields, strict=False)
            ):
                if _SUMMARY.fullmatch(word) and word not in field.sample[:-_LAST_ROWS]:
                    yield back, at, word

    def as_written(self) -> tuple[str, str, list[list[str]]]:
        """The lines above the rows, the separator, and each row's cells."""
        first = self._dialect.first_line
        head = "".join(text for _, text in islice(self._lines(1), first - 1))
        head += "\n" * (head[-1:] not in "\r\n")
        return head, self.sep, [row.cells for row in self._records(self._rows())]

    def place(self, row: int) -> str:
        return self._at_line(next(islice(self._rows(), row, None))[0])

    def text(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if not self._dialect.padded:
            return cells
        return pc.replace_substring_regex(pc.utf8_ltrim(cells, " "), '^"(.*)"$', r"\1")
