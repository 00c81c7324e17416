"""A file of labels may repeat its rows' texts or fields. Those show which rows it means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from scalefme.data.columns import values_at
from scalefme.data.ids import UNKNOWN, find_rows, id_key
from scalefme.data.items import ids_at
from scalefme.data.sources import DataSource
from scalefme.engine.resources import Resources
from scalefme.engine.shuffle import for_each_shard
from scalefme.engine.tables import Table
from scalefme.errors import InputError
from scalefme.io.readers.tables.table_file import TableFile
from scalefme.schema.numbers import NumberFormat
from scalefme.schema.texts import INLINE_PICTURE, folded
from scalefme.schema.types import ColumnType

_COMPARED_CHARACTERS = 1500  # of a text, since a sheet holds only its first 2,000
_MOST_COMPARED_NUMBERS = 50
_UPLOADED = re.compile(r"^.*/upload/\d+/[0-9a-f]{8}-|^.*[?&]d=")  # by Label Studio


class Entries(NamedTuple):
    """The labelled rows of a file of labels."""

    rows: list[int]  # in that file
    ids: list[str]
    labels: list[str]
    cells: dict[int, list[str]]  # of the columns that it shares with the data


def _text_key(text: str) -> str:
    """The same after a spreadsheet or a tool has changed spaces, quotes or leading zeros."""
    text = unicodedata.normalize("NFKC", " ".join(text.split())[:_COMPARED_CHARACTERS]).casefold()
    return re.sub(r"[\W_]", "", text.removesuffix(".0")).lstrip("0") or text.strip("0")


def _path(text: str) -> str:
    return id_key(unquote(_UPLOADED.sub("", text))).replace(" ", "_")


def _file_name(text: str) -> str:
    return _path(text).rpartition("/")[2]


def _key_of(name: str, source: DataSource) -> Callable[[str], str]:
    return _file_name if source.raw.schema[name].kind == "picture" else _text_key


def carried_columns(file: TableFile, free: list[int], source: DataSource) -> dict[int, str]:
    """Those of the file's `free` columns that the data has too, with their names there."""
    raw = source.raw
    numbers = (raw.original or source).names
    names = [*raw.names, *(() if numbers is None else numbers)]
    by_name = {folded(prefix + name): name for prefix in ("data ", "") for name in names}
    carried = {at: by_name[key] for at in free if (key := folded(file.fields[at].name)) in by_name}
    # A tool may call the text or the picture by a name of its own.
    for kind in ("text", "picture"):
        own = [name for name in raw.names if raw.schema[name].kind == kind]
        alike = [
            at
            for at in free
            if file.fields[at].kind == kind
            and (kind == "picture" or folded(file.fields[at].name) in ("text", "data"))
        ]
        if len(own) == len(alike) == 1 and own[0] not in carried.values():
            carried.setdefault(alike[0], own[0])
    return carried


def _differing_numbers(cells: list[str], values: np.ndarray, column: ColumnType) -> np.ndarray:
    """A spreadsheet may have rounded them, and may write another decimal mark."""
    decimals = [len(m[1]) if (m := re.search(r"[.,](\d+)\D*$", cell)) else 0 for cell in cells]
    slack = 0.51 * 10.0 ** -np.array(decimals) + 1e-5 * np.abs(values)
    differs = np.ones(len(cells), bool)
    for mark in ".,":
        written = NumberFormat.of(column, cells, mark, lambda: None, ",", "")
        found = written.read(pa.array(cells, pa.string()))[0]
        differs &= (np.abs(found - values) > slack) | (np.isnan(found) & np.any(found == found))
    return differs & ~np.isnan(values)


def _differences(
    entries: Entries, carried: dict[int, str], source: DataSource, rows: np.ndarray
) -> dict[int, tuple[int, str]]:
    """For each entry that is not as its row: one column of the file, and the data's cell there."""
    raw = source.raw
    table = raw.original or source
    known = np.flatnonzero(rows != UNKNOWN)
    found: dict[int, tuple[int, str]] = {}
    if not len(known):
        return found
    texts = values_at(raw.texts.table, "texts", rows[known]) if raw.texts else np.zeros(0)
    numeric = [at for at, name in carried.items() if name not in raw.names]
    if numeric:
        numbers = values_at(table.shards(Resources.available()), "X", rows[known])
    for at, name in carried.items():
        cells = [entries.cells[at][entry].strip() for entry in known]
        column = raw.schema.get(name, ColumnType("number"))
        if at in numeric[:_MOST_COMPARED_NUMBERS]:
            own = numbers[:, list(np.asarray(table.names)).index(name)]
            differs = _differing_numbers(cells, own.astype(float), column).tolist()
        elif at in numeric or column.kind == "date" or not column.is_text:  # spelled anew by now
            continue
        else:
            own = texts[:, raw.names.index(name)]
            key = _key_of(name, source)
            pairs = zip(cells, own, strict=True)
            differs = [key(a) != key(b) and not b.startswith(INLINE_PICTURE) for a, b in pairs]
        for entry, cell, value, is_other in zip(known, cells, own, differs, strict=True):
            if cell and is_other:
                found.setdefault(int(entry), (at, str(value)))
    return found


def _rows_with(table: Table, start: int, wanted: set, key: Callable) -> list[tuple]:
    keys = map(key, table["text"])
    pairs = enumerate(zip(keys, table["text"], strict=True), start)
    return [(name, row, text) for row, (name, text) in pairs if name in wanted]


def _search(cells: list[str], name: str, source: DataSource) -> np.ndarray:
    """The rows whose column `name` has these texts or pictures, or UNKNOWN."""
    key = _key_of(name, source)
    candidates = defaultdict(list)
    for part in for_each_shard(_rows_with, source.raw.text(name), set(map(key, cells)), key):
        for found, row, text in part:
            candidates[found].append((row, text))
    rows = []
    for cell in cells:
        own = candidates[key(cell)]
        if key is _file_name and len(own) > 1:  # the same name in several folders
            path = "/" + _path(cell)
            own = [pair for pair in own if path.endswith("/" + _path(pair[1]))]
        own.sort(key=lambda pair: pair[1].strip() != cell.strip())
        rows.append(own[0][0] if own else UNKNOWN)
        if len(own) > 1 and own[1][1] == own[0][1]:  # the next such entry means the next copy
            del own[0]
    return np.array(rows, np.int64)


def _by_content(
    entries: Entries, carried: dict[int, str], source: DataSource, rows: np.ndarray
) -> np.ndarray:
    """Other rows for the entries: those that have their text, or else those of ids from 1."""
    schema = source.raw.schema
    for at, name in carried.items():
        if name in schema and schema[name].kind in ("text", "picture"):
            return _search(entries.cells[at], name, source)
    if source.ids:
        return rows
    earlier = [str(int(name) - 1) if name.isdecimal() else name for name in entries.ids]
    return find_rows(earlier, None, source.shape[0])


def meant_ids(
    file: TableFile, entries: Entries, carried: dict[int, str], source: DataSource, may_search: bool
) -> list[str]:
    """The data's id of each entry. Entries that do not agree with the data are refused."""
    has_ids = all(entries.ids)
    if not carried or (has_ids and not source.choices.get("check", True)):
        return entries.ids
    rows = find_rows(entries.ids, source.ids.table if source.ids else None, source.shape[0])
    wrong = _differences(entries, carried, source, rows)
    if not wrong and (rows != UNKNOWN).all():
        return list(map(str, ids_at(source, rows)))
    data = source.path or "X"
    if may_search:
        found = _by_content(entries, carried, source, rows)
        lost = [*np.flatnonzero(found == UNKNOWN), *_differences(entries, carried, source, found)]
        if not lost:
            return list(map(str, ids_at(source, found)))
        if len(lost) < max(len(wrong), np.sum(rows == UNKNOWN)) or not has_ids:
            at = next(iter(carried))
            raise InputError(
                f"{file.place(entries.rows[min(lost)])}: no one row of {data} has the "
                f"{file.fields[at].name!r} {entries.cells[at][min(lost)][:80]!r} and the line's "
                f"other cells ({len(lost):,} such lines in all). Remove the line, or give the data "
                "that was labelled."
            )
    if not wrong:
        return entries.ids  # of which some are unknown, as the caller will say
    entry = min(wrong)
    at, value = wrong[entry]
    raise InputError(
        f"{file.place(entries.rows[entry])}: its {file.fields[at].name!r} is "
        f"{entries.cells[at][entry][:60]!r}, but {'the id' if source.ids else 'row number'} "
        f"{entries.ids[entry]} of {data} has {value[:60]!r} ({len(wrong):,} of "
        f"{len(entries.ids):,} labels differ so). The data has changed since, or the ids count "
        "otherwise. Give the data that was labelled, or if the ids are right, use "
        "open_dataset(check=False)."
    )
