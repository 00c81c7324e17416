"""What users pass as y, in row shards, before anything is made of it."""

import json
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from scalefme.data.columns import Column
from scalefme.data.labels import UNLABELLED, Labels, Targets, label_bounds
from scalefme.data.sources import is_instance, spill
from scalefme.data.statistics import checksum, random_keys
from scalefme.engine.execution import gather
from scalefme.engine.job import Job
from scalefme.engine.resources import MOST_SHARD_ROWS
from scalefme.engine.shards import Held, Mapped, Sharded, split_rows
from scalefme.engine.tables import Table, dense
from scalefme.engine.tasks import add
from scalefme.errors import InputError

_SAMPLED_VALUES = 5000


def is_gap(value: object) -> bool:
    if value is None or is_instance(value, "pandas.api.typing", "NAType"):
        return True
    return not value.strip() if isinstance(value, str) else np.isscalar(value) and value != value


def _for_json(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else sorted(value, key=str)


def as_cell(value: object) -> str:
    """A value of Python's, as a file would hold it."""
    if is_gap(value):
        return ""
    if isinstance(value, Mapping | list | tuple | set | frozenset | np.ndarray):
        value = dict(value) if isinstance(value, Mapping) else value
        return json.dumps(value, default=_for_json, ensure_ascii=False)
    return str(value).strip()


def _plain(values: Any) -> Table:
    """Numbers stay as they are, and all else becomes text."""
    values = dense(values)
    if values.dtype.kind in "biuf":
        return {"y": values}
    cells = values.ravel().tolist()
    if all(isinstance(cell, numbers.Real) or is_gap(cell) for cell in cells):
        floats = [np.nan if is_gap(cell) else cell for cell in cells]
        return {"y": np.array(floats, float).reshape(values.shape)}
    return {"y": np.array(list(map(as_cell, cells)), object).reshape(values.shape)}


def _plain_table(table: Table, name: str) -> Table:
    return _plain(table[name])


def in_memory(y: Any) -> Any:
    """`y` as an array, with an object for each row unless it is a matrix."""
    if hasattr(y, "to_pylist") or is_instance(y, "polars", "Series"):
        y = y.to_pylist() if hasattr(y, "to_pylist") else y.to_list()
    if isinstance(y, list | tuple):
        return np.fromiter(y, object, len(y))
    if np.ma.is_masked(y):
        return np.where(y.mask, np.array(None), y.data)
    return sparse.csr_array(y) if sparse.issparse(y) else np.asarray(y)


def cells_of_array(job: Job, y: Any) -> Sharded:
    """The column "y": numbers, or text with "" for a blank."""
    if isinstance(y, Column):
        return y.table.map(_plain_table, y.name)
    if is_instance(y, "dask.array", "Array"):
        return spill(job, y, _plain, MOST_SHARD_ROWS)
    if np.ndim(y) not in (1, 2):
        raise InputError(f"y must have an entry for each row; its shape is {np.shape(y)}.")
    return Sharded.of({"y": y}).recut(label_bounds(y.shape[0])).map(_plain_table, "y")


def _scattered(table: Table, count: int) -> Table:
    values = table["y"]
    blank: Any = "" if values.dtype == object else np.nan
    cells = np.full((count, *values.shape[1:]), blank, object if blank == "" else float)
    cells[table["row"]] = values
    return {"y": cells}


def cells_at(rows: np.ndarray, values: np.ndarray, n_rows: int) -> Sharded:
    """Those `values` in those rows, and blanks in the others."""
    order, bounds = np.argsort(rows), label_bounds(n_rows)
    parts = zip(
        split_rows(rows[order], bounds),
        np.split(_plain(values)["y"][order], np.searchsorted(rows[order], bounds[1:-1])),
        np.diff(bounds).tolist(),
        strict=True,
    )
    held = ((Held({"row": own, "y": cells}), count) for own, cells, count in parts)
    return Sharded(bounds, [Mapped(_scattered, (own,), (count,)) for own, count in held])


def known_cells(Y: np.ndarray) -> np.ndarray:
    return Y == Y if Y.dtype.kind == "f" else Y != UNLABELLED


def known_rows(Y: np.ndarray) -> np.ndarray:
    return np.asarray(known_cells(Y).any(axis=1))


def _codes(table: Table) -> Table:
    return {"code": known_rows(table["Y"]).astype(np.int32) - 1}


def _keys(places: np.ndarray) -> np.ndarray:
    return (random_keys(places, 11) * 2.0**63).astype(np.uint64)


def _tally(table: Table, start: int) -> Table:
    rows = np.flatnonzero(_codes(table)["code"] != UNLABELLED)
    known = known_cells(Y := table["Y"][rows])
    values = np.where(known, Y, 0)
    hashes = np.zeros(len(table["Y"]), np.uint64)
    hashes[rows] = (values.astype(float).view(np.uint64) + known) @ _keys(np.arange(Y.shape[1]))
    keys = random_keys(start + rows, 12)
    kept = np.argsort(keys)[:_SAMPLED_VALUES]
    return {
        "n_rows": len(rows),
        "counts": known.sum(axis=0),
        "sums": values.sum(axis=0, dtype=float),
        "patterns": _keys(start + rows) @ known,
        "checksum": checksum(hashes, start),
        "sample": np.column_stack([keys[kept], values[kept, :1]]),
        "extremes": np.array([values.min(), values.max()] if values.size else []),
    }


def labels_of_targets(job: Job, table: Sharded, names: np.ndarray) -> Labels:
    """`table` has the column "Y". All rows with a known cell are of one class."""
    table = job.readable_by_workers(table)
    parts = gather(_tally, table.blocks, table.starts)
    n_rows, counts, sums, patterns, total = (
        add(*(part[name] for part in parts))
        for name in ("n_rows", "counts", "sums", "patterns", "checksum")
    )
    keyed, extremes = (np.concatenate([p[name] for p in parts]) for name in ("sample", "extremes"))
    sample = keyed[np.argsort(keyed[:, 0])[:_SAMPLED_VALUES], -1]
    starts = [0, *(1 + np.flatnonzero(np.diff(patterns))).tolist()]
    groups = tuple(map(range, starts, [*starts[1:], len(counts)]))
    span = (float(extremes.min()), float(extremes.max())) if n_rows else (0.0, 0.0)
    targets = Targets(table, names, counts, sums, groups, sample, span)
    classes = np.zeros(min(n_rows, 1), np.int64)
    fingerprint = f"{total % 2**64:016x}{names.tolist()}"
    return Labels(table.map(_codes), classes, classes + n_rows, fingerprint, targets)
