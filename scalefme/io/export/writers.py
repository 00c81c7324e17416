"""A table of results in each format. Users' text stays text in all of them."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import fsspec
import numpy as np

from scalefme.engine.storage.temporary import TemporaryFolder
from scalefme.errors import InputError
from scalefme.io.spreadsheets import escaped

MOST_SHEET_ROWS, _MOST_SHEET_COLUMNS, _LONGEST_SHEET_CELL = 2**20 - 1, 2**14, 2**15 - 1
_EXACT_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d\d?)?")
_ESTIMATES = ("value", "low", "high", "suggested_value")
_SIGNED_NUMBER = re.compile(r"[-+]\d[\d.,]*([eE][-+]?\d+)?%?")


class Kept(NamedTuple):
    """Cells of the input, in Arrow's array."""

    cells: Any
    are_numbers: bool


Block = dict[str, Any]  # by header: a NumPy array, or `Kept`


def check_size(suffix: str, n_rows: int, n_columns: int) -> None:
    if suffix == "xlsx" and (n_rows > MOST_SHEET_ROWS or n_columns > _MOST_SHEET_COLUMNS):
        raise InputError(
            f"A workbook holds {MOST_SHEET_ROWS:,} rows of {_MOST_SHEET_COLUMNS:,} columns, and "
            f"these are {n_rows:,} of {n_columns:,}: write .csv or .parquet."
        )


def _is_blank(name: str, values: np.ndarray) -> np.ndarray:
    blank = "" if values.dtype.kind in "OU" else -1
    if name.endswith("_value") and values.dtype.kind == "f":
        return np.isnan(values)
    is_label = name.endswith("label") and not name.startswith("probability_")
    return values == blank if is_label else np.zeros(len(values), bool)


def _texts(kept: Kept) -> list[str]:
    from scalefme.io.readers.tables.table_file import as_text

    return as_text(kept.cells).to_pylist()


def _values(name: str, values: np.ndarray | Kept) -> list[Any]:
    """As Python's values, with None for a blank."""
    if isinstance(values, Kept):
        if values.cells.type == "bool":
            return values.cells.to_pylist()
        is_number = _EXACT_NUMBER.fullmatch if values.are_numbers else lambda _: False
        return [json.loads(cell) if is_number(cell) else cell or None for cell in _texts(values)]
    if values.ndim > 1:
        return values.tolist()
    if name.endswith("label") and values.dtype.kind == "f" and not (values % 1).any():
        values = values.astype(np.int64)  # gaps made floats of them
    if name == "novelty" or (values.dtype == np.float32 and name[:10] != "embedding_"):
        values = values.astype(float).round(4 if name == "novelty" else 7)
    if name in _ESTIMATES:  # whose further digits are only rounding
        values = np.array([float(f"{value:.12g}") for value in values.tolist()])
    return np.where(_is_blank(name, values), np.array(None), values).tolist()


def _flat(block: Block) -> Block:
    """With a column for each number of an embedding."""
    flat = {}
    for name, values in block.items():
        for at in np.ndindex(() if isinstance(values, Kept) else values.shape[1:]):
            flat["_".join(map(str, [name, *at]))] = values[:, *at] if at else values
    return flat


def _csv_cells(name: str, values: np.ndarray | Kept) -> list[Any]:
    if isinstance(values, Kept):
        return [
            text if _SIGNED_NUMBER.fullmatch(text) else escaped(text) for text in _texts(values)
        ]
    is_text = values.dtype.kind in "OU"
    return list(map(escaped, values.tolist())) if is_text else _values(name, values)


def _write_text(url: str, blocks: Iterator[Block], sep: str) -> None:
    with fsspec.open(url, "wt", encoding="utf-8", newline="", expand=False) as file:
        writer = csv.writer(file, delimiter=sep)
        for count, block in enumerate(map(_flat, blocks)):
            if not count:
                writer.writerow(map(escaped, block))
            writer.writerows(zip(*map(_csv_cells, block, block.values()), strict=True))


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_json_lines(url: str, blocks: Iterator[Block]) -> None:
    with fsspec.open(url, "wt", encoding="utf-8", newline="", expand=False) as file:
        for block in blocks:
            for row in zip(*map(_values, block, block.values()), strict=True):
                record = dict(zip(block, map(_finite, row), strict=True))
                file.write(json.dumps(record, ensure_ascii=False) + "\n")


def _fill_sheet(sheet: Any, blocks: Iterator[Block]) -> None:
    start = 0
    for block in map(_flat, blocks):
        rows = list(zip(*map(_values, block, block.values()), strict=True))
        for cells in [tuple(block)] * (not start) + rows:
            for column, value in enumerate(map(_finite, cells)):
                if isinstance(value, int) and abs(value) >= 1e15:  # which Excel would round
                    value = str(value)
                if isinstance(value, str) and len(value) > _LONGEST_SHEET_CELL:
                    raise InputError(
                        f"Row {start - 1} (counting from 0) of {list(block)[column]!r} has over "
                        f"{_LONGEST_SHEET_CELL:,} characters, a workbook's limit: write .csv."
                    )
                (sheet.write_string if isinstance(value, str) else sheet.write)(
                    start, column, value
                )
            start += 1


def _write_workbook(url: str, blocks: Iterator[Block]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    scratch = TemporaryFolder()
    options = {"constant_memory": True, "tmpdir": scratch.folder.url, "use_zip64": True}
    try:
        with fsspec.open(url, "wb", expand=False) as file, Workbook(file, options) as book:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            _fill_sheet(sheet, blocks)
    except FileCreateError as error:
        raise error.args[0] from None
    finally:
        scratch.remove()


def _write_parquet(url: str, blocks: Iterator[Block]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    def array(name: str, values: np.ndarray | Kept) -> object:
        if isinstance(values, Kept):
            return values.cells
        if values.ndim > 1:
            return pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
        kind = pa.string() if values.dtype.kind in "OU" else None
        if values.dtype == object and not any(isinstance(cell, str) for cell in values):
            return pa.array(values, pa.list_(pa.string()))
        return pa.array(values, kind, mask=_is_blank(name, values))

    batches = (pa.table({n: array(n, v) for n, v in block.items()}) for block in blocks)
    first = next(batches)
    with fsspec.open(url, "wb", expand=False) as file, ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(batch.cast(first.schema))


WRITERS: dict[str, Callable[[str, Iterator[Block]], None]] = {
    "csv": partial(_write_text, sep=","),
    "tsv": partial(_write_text, sep="\t"),
    "xlsx": _write_workbook,
    "jsonl": _write_json_lines,
    "parquet": _write_parquet,
}
