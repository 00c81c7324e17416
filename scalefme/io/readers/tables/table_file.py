"""What every format of table provides, and the problems found while it is read."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalefme.data.labels import MINUS_ONE
from scalefme.data.messages import all_at_once
from scalefme.errors import InputError
from scalefme.schema.texts import INLINE_PICTURE, are_sentences, folded
from scalefme.schema.types import ColumnType
from scalefme.schema.vectors import entries_of

LONGEST_TEXT = 1000
SAMPLE_ROWS = 1000
_TOTALS = ["Total", "TOTAL", "Subtotal", "Grand Total", "Grand total"]
_LONE_ITEM = r"""^\[\s*(?:"([^"]*)"|'([^']*)'|([^,\s'"]*))\s*\]$"""
PICTURE_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"II*\0", b"MM\0*", b"BM")

Problems = dict[int, tuple[int, str]]  # by column: the first row that has one, and its cause


class Field(NamedTuple):
    name: str
    type: ColumnType
    sample: list[str]  # of the first rows, or else from all over the file
    is_index: bool = False  # the file says that it names the rows
    is_typed: bool = (
        False  # the file stores what it is, so that its cells are no text to infer from
    )

    @property
    def kind(self) -> str:
        return self.type.kind

    @property
    def is_content(self) -> bool:
        """Whether it holds what a row is: its text, or its picture."""
        return self.kind in ("text", "picture")

    @property
    def has_sentences(self) -> bool:
        is_meant = self.type.given or folded(self.name) == "text"
        return self.kind == "text" and (is_meant or are_sentences(self.sample))


class Skipped(NamedTuple):
    """The first line that was left out from between rows, and that some would count as a row."""

    row: int  # that follows it
    place: str
    is_empty: bool  # or else it repeats the header


def inline_picture(value: object) -> str | None:
    """A cell that holds a picture's bytes, alone or beside its path as Hugging Face stores them."""
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:
        data = value["bytes"]
        return INLINE_PICTURE + base64.b64encode(data).decode() if data else value["path"] or ""
    if isinstance(value, bytes) and len(value) > 50 and value.startswith(PICTURE_STARTS):
        return INLINE_PICTURE + base64.b64encode(value).decode()
    return None


def _spelled(value: object) -> str:
    if (picture := inline_picture(value)) is not None:
        return picture
    if not isinstance(value, bytes):
        return "" if value is None else str(value)
    text = value.decode(errors="replace")
    return text if text.isprintable() and "\ufffd" not in text else value.hex()


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells of any type, with "" for a gap."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float32()) if cells.type == pa.float16() else cells
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        with suppress(pa.ArrowInvalid):  # or 1e15 would be written so
            cells = cells.cast(pa.int64())
    if "binary" not in str(cells.type) and not isinstance(cells.type, pa.BaseExtensionType):
        with suppress(pa.ArrowNotImplementedError):
            return cells.cast(pa.string()).fill_null("")
    return pa.chunked_array([list(map(_spelled, cells.to_pylist()))], pa.string())


class TableFile(ABC):
    fields: list[Field]
    named: bool = True
    has_rows: bool = True
    titles: int = 0
    sep: str = ","  # which hints at the decimal mark
    skipped: Skipped | None = None
    is_sampled_whole: bool = False

    def __init__(self, path: str) -> None:
        self.path = path
        self._widths: dict[int, int] = {}  # of the vectors in each column
        self.spellings = set[str]()  # of some labels
        self.faults: Problems = {}
        self.gaps: Problems = {}  # which a preparation can mend

    @abstractmethod
    def batches(self, columns: list[int]) -> Iterator[list[pa.ChunkedArray]]:
        """These columns, some rows at a time."""

    @abstractmethod
    def place(self, row: int) -> str:
        """The file and the place in it of a row, for a message. It may be slow."""

    def dtype(self, column: int) -> np.dtype:
        """Of a column's numbers, or of the entries of its vectors."""
        return np.dtype(np.float64)

    def last_words(self) -> Iterator[tuple[int, int, str]]:
        """Words like "Total" in the last rows: how far from the end, the column, and the word."""
        return iter(())

    def sample_throughout(self, columns: list[int]) -> list[list[str]]:
        """Filled cells of these columns, drawn from all rows."""
        random = np.random.default_rng(0)
        samples = [pa.array([], pa.string()) for _ in columns]
        keys = [np.zeros(0) for _ in columns]
        for batch in self.batches(columns):
            for at, cells in enumerate(map(self.text, batch)):
                cells = cells.filter(pc.not_equal(pc.utf8_trim_whitespace(cells), ""))
                drawn = np.append(keys[at], random.random(len(cells)))
                kept = np.sort(np.argsort(drawn)[:SAMPLE_ROWS])
                samples[at] = pa.concat_arrays([samples[at], *cells.chunks]).take(kept)
                keys[at] = drawn[kept]
        return [pc.utf8_trim_whitespace(sample).to_pylist() for sample in samples]

    def account(self, problems: Problems) -> str:
        ordered = sorted((row, column, cause) for column, (row, cause) in problems.items())
        lines = (
            f"{self.place(row)}, column {self.fields[column].name!r}: {cause}"
            for row, column, cause in ordered
        )
        return all_at_once(lines, len(problems))

    def refuse_faults(self) -> None:
        if self.faults:
            raise InputError(self.account(self.gaps | self.faults))

    def text(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        return as_text(cells)

    def _name(self, cells: pa.ChunkedArray, column: int, start: int) -> pa.ChunkedArray:
        cells = self.text(cells)
        if (row := pc.index(pc.greater(pc.utf8_length(cells), LONGEST_TEXT), True).as_py()) >= 0:
            cause = f"over {LONGEST_TEXT:,} characters, the limit."
            self.faults.setdefault(column, (start + row, cause))
            self.refuse_faults()
        return cells

    def answers(self, cells: pa.ChunkedArray, column: int, start: int) -> np.ndarray:
        """Labels as they are typed."""
        cells = pc.utf8_trim_whitespace(self._name(cells, column, start))
        return np.array(cells.to_pylist(), dtype=object)

    def labels(self, cells: pa.ChunkedArray, column: int, start: int) -> np.ndarray:
        """With "" for a blank, and "-1" however that is spelled."""
        cells = self._name(cells, column, start)
        # Labelling tools write a list, even of one label.
        cells = pc.replace_substring_regex(cells, _LONE_ITEM, r"\1\2\3")
        for pattern, plain in ((r"\s*", ""), (MINUS_ONE, "-1")):
            cells = pc.if_else(pc.match_substring_regex(cells, f"^{pattern}$"), plain, cells)
        return np.array(cells.to_pylist(), dtype=str)

    def ids(self, cells: pa.ChunkedArray, column: int, start: int) -> np.ndarray:
        ids = np.array(self._name(cells, column, start).to_pylist(), dtype=str)
        if (blank := np.strings.strip(ids) == "").any():
            self.faults.setdefault(column, (start + int(blank.argmax()), "the id is missing."))
        if (is_total := np.isin(ids, _TOTALS)).any():
            row = int(is_total.argmax())
            raise InputError(
                f"{self.place(start + row)}: {str(ids[row])!r} is no sample. Remove the row."
            )
        return ids

    def vectors(self, cells: pa.ChunkedArray, column: int, start: int) -> np.ndarray:
        entries, lengths = entries_of(cells)
        usual = int(np.median(lengths[lengths > 0] if lengths.any() else 1))
        width = self._widths.setdefault(column, usual)
        row = int(np.argmax(lengths != width))
        cause = ""
        if lengths[row] != width:
            cause = f"the list has {lengths[row]} numbers, and the others {width}."
            cause = (
                cause if lengths[row] else "the value is missing: fill it in, or remove the row."
            )
        elif entries.null_count:
            row = pc.index(entries.is_null(), True).as_py() // width
            cause = "a number of the list is missing."
        else:
            try:
                kind = pa.from_numpy_dtype(self.dtype(column))
                return entries.cast(kind, safe=False).to_numpy().reshape(len(cells), width)
            except pa.ArrowInvalid:
                at = pc.index(pc.match_substring_regex(entries, r"^[-+]?\.?\d[-+.\deE]*$"), False)
                row = max(0, at.as_py()) // width
                word = entries[at.as_py()].as_py()
                cause = f"{word!r} in the list is not a number."
                cause += " It was saved cut short: save it with tolist()." * (word == "...")
        self.faults.setdefault(column, (start + row, cause))
        return np.zeros((len(cells), width))
