"""Parquet files, and folders of them."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from fsspec import AbstractFileSystem

from scalefme.data.messages import listed
from scalefme.engine.progress import warn
from scalefme.engine.storage.filesystems import files_below, filesystem
from scalefme.errors import InputError
from scalefme.io.readers.spool import rows_at_once
from scalefme.io.readers.tables.arrow import ArrowTable

SUFFIXES = ("parquet", "pq", "parq")
_BUFFER_BYTES = 2**16
# Their folders keep files that have been replaced, and only a log says which.
_TABLE_FORMATS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_SPLIT = re.compile(r"(?<![a-z=])(train|test|validation|valid|val|dev)(?:ing)?(?![a-z=])")


def natural_order(name: str) -> list[Any]:
    """So that part.10 follows part.9."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


def parts_of(fs: AbstractFileSystem, inner: str) -> list[str]:
    def is_part(name: str) -> bool:
        if re.search("/[._]", name.removeprefix(inner.rstrip("/"))):
            return False
        # Hive and Athena give their files no suffix.
        return name.lower().rpartition(".")[2] in SUFFIXES or is_parquet(fs, name)

    return (
        sorted(filter(is_part, files_below(fs, inner)), key=natural_order)
        if fs.isdir(inner)
        else [inner]
    )


def is_parquet(fs: AbstractFileSystem, name: str) -> bool:
    return bool(fs.size(name)) and fs.cat_file(name, start=0, end=4) == b"PAR1"


def _check_folder(fs: AbstractFileSystem, inner: str, parts: list[str], path: str) -> None:
    for marker, kind in _TABLE_FORMATS.items():
        if fs.glob(f"{glob.escape(inner)}/{marker}"):
            raise InputError(
                f"{path} is a table in the {kind} format, whose folder keeps rows that were "
                "replaced or deleted. Read it with its own library, and pass the frame, or save "
                "that as Parquet."
            )
    found = (_SPLIT.findall(part.removeprefix(inner).lower()) for part in parts)
    if len(splits := list(dict.fromkeys(names[-1] for names in found if names))) > 1:
        warn(
            f"{path} holds the splits {listed(splits)}, which are read as one table, in that "
            "order. To use one, name its file or folder."
        )


def _index_columns(schema: pa.Schema) -> list[Any]:
    return (schema.pandas_metadata or {}).get("index_columns", [])


def _range_indexes(
    parts: list[str], schemas: list, counts: list[int]
) -> dict[str, dict[str, range]]:
    """By part, the index that pandas keeps only in its notes, if it is more than row numbers."""
    found: dict[str, dict[str, range]] = {part: {} for part in parts}
    notes: list[Any] = [next(iter(_index_columns(schema)), None) for schema in schemas]
    if not all(isinstance(note, dict) for note in notes):
        return found
    ranges = [range(note["start"], note["stop"], note["step"]) for note in notes]
    name = str(notes[0]["name"] or "index")
    is_informative = name != "index" or any(numbers != range(len(numbers)) for numbers in ranges)
    # A part keeps the notes of the whole table that it was cut from.
    if is_informative and list(map(len, ranges)) == counts and name not in schemas[0].names:
        return {part: {name: numbers} for part, numbers in zip(parts, ranges, strict=True)}
    return found


class ParquetFile(ArrowTable):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._fs, self._inner = filesystem(path)
        self._parts = parts_of(self._fs, self._inner)
        if not self._parts:
            raise InputError(f"{path} has no rows of data.")
        if self._parts != [self._inner]:
            _check_folder(self._fs, self._inner, self._parts, path)
        self._counts = []
        schemas = []
        for part in self._parts:
            with self._opened(part) as file:
                self._counts.append(file.metadata.num_rows)
                schemas.append(file.schema_arrow)
                if odd := sorted(set(schemas[0].names) ^ set(schemas[-1].names)):
                    raise InputError(f"{part} and {self._parts[0]} differ in {listed(odd)}.")
        if not any(self._counts):
            raise InputError(f"{path} has no rows of data.")
        try:
            stored = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"The columns of {path} do not agree: {error}") from None
        types = {field.name: field.type for field in stored}
        types |= dict.fromkeys(self._keys(self._parts[0]), pa.string())
        self._ranges = _range_indexes(self._parts, schemas, self._counts)
        types |= dict.fromkeys(self._ranges[self._parts[0]], pa.int64())
        self.describe(types, [*self._ranges[self._parts[0]], *_index_columns(schemas[0])])

    @contextmanager
    def _opened(self, part: str) -> Iterator[Any]:
        try:
            with self._fs.open(part, "rb") as file:
                yield pa.parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"Cannot read {part} as Parquet: {error}") from None

    def _keys(self, part: str) -> dict[str, str | None]:
        """The columns that a partitioned folder keeps in its subfolders' names."""
        pairs = re.findall(r"([^/=]+)=([^/]*)/", part.removeprefix(self._inner))
        blank = "__HIVE_DEFAULT_PARTITION__"
        return {name: None if value == blank else unquote(value) for name, value in pairs}

    def batches(self, columns: list[int], rows: int = 0) -> Iterator[list[pa.ChunkedArray]]:
        names = [self.names[at] for at in columns]
        for part in (part for part, count in zip(self._parts, self._counts, strict=True) if count):
            keys = self._keys(part)
            ranges = self._ranges[part]
            done = 0
            with self._opened(part) as file:
                group = file.metadata.row_group(0)
                values = sum(group.column(at).num_values for at in range(group.num_columns))
                n_bytes = max(8 * values, group.total_byte_size)
                size = rows or rows_at_once(max(8, n_bytes / max(1, group.num_rows)))
                stored = [name for name in dict.fromkeys(names) if name not in keys | ranges]
                for batch in file.iter_batches(size, columns=stored, use_threads=False):
                    found = dict(zip(batch.schema.names, batch.columns, strict=True)) | {
                        name: pa.repeat(pa.scalar(value, pa.string()), len(batch))
                        for name, value in keys.items()
                    }
                    for name, numbers in ranges.items():
                        found[name] = pa.array(numbers[done : done + len(batch)], pa.int64())
                    done += len(batch)
                    yield [pa.chunked_array([found[name]]) for name in names]

    def place(self, row: int) -> str:
        starts = np.cumsum([0, *self._counts])
        at = int(np.searchsorted(starts, row, side="right")) - 1
        name = self.path.rstrip("/") + self._parts[at].removeprefix(self._inner.rstrip("/"))
        return f"{name}, row {row - starts[at]} (counting from 0)"
