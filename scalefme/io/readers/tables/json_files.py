"""JSON Lines and JSON. Values are kept as they are written, and typed as a CSV's cells are."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from scalefme.errors import InputError
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.spool import SHARD_BYTES
from scalefme.io.readers.tables.table_file import SAMPLE_ROWS, Field, TableFile
from scalefme.io.readers.text_files import encoding_of, lines_of
from scalefme.schema.inference import infer_type
from scalefme.schema.types import ColumnType

_MOST_COLUMNS = 100_000


class _Numeral(str):
    """A number, as it was written: 1.10 is no 1.1 if it is an id, and 64 bits may not hold one."""


_decode = json.JSONDecoder(parse_float=_Numeral, parse_int=_Numeral, parse_constant=_Numeral).decode


def _parsed(text: str, path: str, first_line: int) -> Any:
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        line = first_line + min(error.lineno - 1, text.rstrip().count("\n"))
        raise InputError(f"{path}, line {line}: this is no JSON: {error.msg}.") from None


def _studio_task(task: dict) -> dict:
    """A task of Label Studio's full export, as a row of its CSV export."""
    kept = [entry for entry in task["annotations"] if not entry.get("was_cancelled")]
    values = [result.get("value", {}) for entry in kept for result in entry.get("result", [])]
    choices = [choice for value in values for choice in value.get("choices", [])]
    choices += [branch[-1] for value in values for branch in value.get("taxonomy", [])]
    label = list(dict.fromkeys(choices)) if kept else None
    return {"id": task.get("id")} | task["data"] | {"label": label}


def _cell(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and all(isinstance(item, _Numeral) for item in value):
        return f"[{','.join(value)}]"
    return json.dumps(value, ensure_ascii=False)


def _flat(record: dict, prefix: str = "") -> dict[str, str]:
    cells: dict[str, str] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}.")
        else:
            cells[prefix + name] = _cell(value)
    return cells


def _row(record: object) -> dict[str, str]:
    if not isinstance(record, dict):
        return {"vector" if isinstance(record, list) else "text": _cell(record)}
    is_task = isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)
    return _flat(_studio_task(record) if is_task else record)


def _has_a_row_for_each_key(document: dict[str, dict]) -> bool:
    """Or else a column. Rows are numbered, or are more than the columns."""
    inner = next(iter(document.values()))
    are_numbered = [all(map(str.isdecimal, keys)) for keys in (document, inner)]
    return are_numbered[0] if len(set(are_numbered)) == 2 else len(document) >= len(inner)


def _records(document: Any, path: str) -> list:
    """The rows of one JSON value, in any of the layouts that pandas writes."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise InputError(f"{path} holds one value, and no rows.")
    if {"columns", "data"} <= document.keys():
        rows = [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
        index = document.get("index") or []
        is_named = index != list(map(str, range(len(index))))
        return [{"id": n} | row for n, row in zip(index, rows, strict=False)] if is_named else rows
    values = list(document.values())
    tables = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if not tables and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        if _has_a_row_for_each_key(document):
            return [{"id": name} | row for name, row in document.items()]
        names = dict.fromkeys(name for column in values for name in column)
        return [{"id": n} | {c: cells.get(n) for c, cells in document.items()} for n in names]
    if not any(isinstance(value, dict | list) for value in values):
        return [{"id": name, "label": label} for name, label in document.items()]
    raise InputError(f"{path} holds no one list of rows. Save it as a list, or as JSON Lines.")


class JsonFile(TableFile):
    def __init__(self, path: str, options: ReadOptions, has_lines: bool) -> None:
        super().__init__(path)
        self._encoding = encoding_of(path, options.encoding)
        self._document: list | None = None
        if not (has_lines or self._begins_with_whole_lines()):
            text = "".join(lines_of(path, self._encoding))
            self._document = _records(_parsed(text, path, 1), path) if text.strip() else []
        self._names = self._all_names()
        if not self._names:
            raise InputError(f"{path} is empty.")
        head = [row for _, row in islice(self._rows(), SAMPLE_ROWS + 1)]
        self.is_sampled_whole = len(head) <= SAMPLE_ROWS
        samples = ([row.get(name, "").strip() for row in head] for name in self._names)
        self.fields = list(map(self._field, self._names, samples))

    @staticmethod
    def _field(name: str, sample: list[str]) -> Field:
        column = infer_type(name, sample)
        are_lists = column.is_text and all(cell.startswith(('["', "[{")) for cell in sample if cell)
        return Field(name, ColumnType("other") if are_lists else column, sample)

    def _begins_with_whole_lines(self) -> bool:
        """Spark and Hugging Face write JSON Lines under the suffix .json."""
        first = list(islice(filter(str.strip, lines_of(self.path, self._encoding)), 2))
        return len(first) == 2 and all(t[0] == "{" and t.rstrip()[-1] == "}" for t in first)

    def _all_names(self) -> list[str]:
        """A key may first come in any row, as a label does."""
        names: dict[str, str] = {}
        for place, row in self._rows():
            names.update(row)
            if len(names) > _MOST_COLUMNS:
                raise InputError(f"{place}: the rows have over {_MOST_COLUMNS:,} keys, the limit.")
        return list(names)

    def _rows(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Each with its place."""
        if self._document is not None:
            for at, record in enumerate(self._document):
                yield f"{self.path}, row {at} (counting from 0)", _row(record)
            return
        for number, text in enumerate(lines_of(self.path, self._encoding), 1):
            if text := text.removeprefix("\ufeff").strip():
                yield f"{self.path}, line {number}", _row(_parsed(text, self.path, number))

    def _chunks(self) -> Iterator[list[dict[str, str]]]:
        chunk = []
        size = 0
        for _, row in self._rows():
            chunk.append(row)
            size += sum(map(len, row.values())) + 64 * len(self._names)
            if size > SHARD_BYTES:
                yield chunk
                chunk, size = [], 0
        yield from filter(None, [chunk])

    def batches(self, columns: list[int]) -> Iterator[list[pa.ChunkedArray]]:
        for chunk in self._chunks():
            cells = ([row.get(self._names[at], "") for row in chunk] for at in columns)
            try:
                yield [pa.chunked_array([column], pa.string()) for column in cells]
            except UnicodeEncodeError as error:
                raise InputError(
                    f"{self.path} has half of a character in {error.object[:80]!r}: mend that text."
                ) from None

    def place(self, row: int) -> str:
        return next(islice(self._rows(), row, None))[0]
