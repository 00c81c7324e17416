"""Finding the rows that ids, or row numbers, name."""

import numbers
import re
import unicodedata
from collections.abc import Callable

import numpy as np

from scalefme.data.messages import listed
from scalefme.data.sources import DataSource
from scalefme.engine.shards import Sharded
from scalefme.engine.shuffle import for_each_shard
from scalefme.engine.tables import Table
from scalefme.errors import InputError

UNKNOWN = -1


def id_key(name: str) -> str:
    """The same on every system: macOS decomposes accents, and Windows has its own separator."""
    return unicodedata.normalize("NFC", name.strip()).replace("\\", "/").removeprefix("./")


def _matches(table: Table, start: int, wanted: set, key: Callable) -> list[tuple[str, int]]:
    keys = map(key, table["ids"].astype(str).tolist())
    return [(name, row) for row, name in enumerate(keys, start) if name in wanted]


def _look_up(ids: Sharded, names: list[str], key: Callable[[str], str]) -> np.ndarray:
    rows: dict[str, int] = {}
    for found in for_each_shard(_matches, ids, set(map(key, names)), key):
        for name, row in found:
            if rows.setdefault(name, row) != row:
                raise InputError(f"Rows {rows[name]} and {row} of X share the id {name!r}.")
    return np.array([rows.get(key(name), UNKNOWN) for name in names], np.int64)


def find_rows(names: list[str], ids: Sharded | None, n_rows: int) -> np.ndarray:
    """The row of each id, or UNKNOWN. Without `ids`, the names are row numbers."""
    if ids is None or not names:
        fits = re.compile("0|[1-9][0-9]*").fullmatch
        found = [int(name) if fits(name) and int(name) < n_rows else UNKNOWN for name in names]
        return np.array(found, np.int64)
    rows = _look_up(ids, names, str)
    if len(others := np.flatnonzero(rows == UNKNOWN)):
        rows[others] = _look_up(ids, [names[at] for at in others], id_key)
    return rows


def _are_row_numbers(keys: list, source: DataSource) -> bool:
    """A frame's rows may go by number even if its index names them."""
    is_named = source.index is not None and "ids" not in source.origin
    return is_named and all(isinstance(key, numbers.Integral) for key in keys)


def rows_of(keys: list, source: DataSource, n_rows: int, subject: str) -> np.ndarray:
    """The rows that `keys` name: by id, or else by number.

    An error about an unknown key begins with `subject`, such as "y has a label for".
    """
    names = [str(key) for key in keys]
    ids = source.ids.table if source.ids and not _are_row_numbers(keys, source) else None
    rows = find_rows(names, ids, n_rows)
    if not (unknown := [names[at] for at in np.flatnonzero(rows == UNKNOWN)]):
        return rows
    if ids is None:
        raise InputError(
            f"{subject} {listed(unknown)}. Without ids, that must be a row from "
            f"0 to {n_rows - 1}. To name a column of ids, use open_dataset(ids=...)."
        )
    example = str(ids.shards[0].read()["ids"][0])
    raise InputError(
        f"{subject} the unknown id {listed(unknown)} ({len(unknown):,} in all). "
        f"Ids must be typed as in X, whose first is {example!r}. If that is a header, write it as "
        "id,label."
    )
