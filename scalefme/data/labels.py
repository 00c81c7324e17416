"""What users pass as y, as class numbers in row shards."""

import numbers
import operator
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from scalefme.data.sources import Source, is_instance, is_path, spill
from scalefme.data.survey import checksum
from scalefme.engine.cluster import MOST_SHARD_ROWS, even_bounds
from scalefme.engine.execution import gather, map_reduce
from scalefme.engine.job import Job
from scalefme.engine.shards import Held, Mapped, Sharded, split_rows
from scalefme.engine.tables import Table

UNLABELLED = -1
MOST_CLASSES = 10_000


@dataclass(frozen=True, eq=False)
class Labels:
    table: Sharded  # the one column "code": an index into `classes`, or UNLABELLED
    classes: np.ndarray
    counts: np.ndarray
    fingerprint: str


def _is_blank(value: Any) -> bool:
    if value is None or is_instance(value, "pandas.api.typing", "NAType"):
        return True
    return value != value or value in (-1, "", "-1")


def _unbox(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    given = np.array([not _is_blank(value) for value in values], dtype=bool)
    labels = values[given].tolist()
    if not any(all(isinstance(v, kind) for v in labels) for kind in (str, numbers.Real)):
        kinds = sorted({type(value).__name__ for value in labels})
        raise ValueError(f"Unknown label type: y must hold text or numbers, and holds {kinds}.")
    return given, np.array(labels)


def plain_labels(values: np.ndarray) -> Table:
    """Which rows have a label ("given"), and the labels ("y") as plain text or numbers."""
    if values.dtype.kind in "OT":
        given, labels = _unbox(values.astype(object))
        values = np.zeros(len(values), labels.dtype)
        values[given] = labels
    elif values.dtype.kind in "US":
        values = values.astype(str)
        given = (values != "") & (values != "-1")
    elif values.dtype.kind in "biuf":
        given = (values != UNLABELLED) & (values == values)
    else:
        raise ValueError(f"Unknown label type: y holds {values.dtype}.")
    if (
        values.dtype.kind == "f"
        and (odd := given & ((values != values.round()) | np.isinf(values))).any()
    ):
        raise ValueError(f"Unknown label type: y is continuous (it holds {values[odd][0]}).")
    return {"given": given, "y": values}


def _plain_table(table: Table) -> Table:
    return plain_labels(table["y"])


def _spread(table: Table, count: int) -> Table:
    spread = {name: np.zeros(count, table[name].dtype) for name in ("given", "y")}
    for name, column in spread.items():
        column[table["row"]] = table[name]
    return spread


def _find_ids(table: Table, start: int, keys: np.ndarray) -> list[tuple[str, int]]:
    ids = table["ids"].astype(str)
    return [(str(ids[row]), start + int(row)) for row in np.flatnonzero(np.isin(ids, keys))]


def _rows_of(keys: list, source: Source, n_rows: int) -> np.ndarray:
    if source.ids is None:
        for key in keys:
            if not isinstance(key, numbers.Integral) or not 0 <= operator.index(key) < n_rows:
                raise ValueError(f"y has a label for {key!r}, not a row from 0 to {n_rows - 1}.")
        return np.array(keys, dtype=np.int64)
    names, ids = [str(key) for key in keys], source.ids.table
    rows: dict[str, int] = {}
    for found in gather(_find_ids, ids.blocks, ids.starts, np.array(names)):
        for name, row in found:
            if rows.setdefault(name, row) != row:
                raise ValueError(f"Rows {rows[name]} and {row} of X share the id {name!r}.")
    if unknown := [name for name in names if name not in rows]:
        raise ValueError(f"y has a label for {unknown[0]!r}, which is not among the ids of X.")
    return np.array([rows[name] for name in names], dtype=np.int64)


def _from_mapping(y: Mapping, source: Source, bounds: np.ndarray) -> Sharded:
    rows = _rows_of(list(y), source, int(bounds[-1]))
    order = np.argsort(rows)
    labels = plain_labels(np.array(list(y.values()), dtype=object)[order])
    cuts = np.searchsorted(rows[order], bounds)
    shards = []
    for index, local in enumerate(split_rows(rows[order], bounds)):
        part = {name: column[cuts[index] : cuts[index + 1]] for name, column in labels.items()}
        count = int(bounds[index + 1] - bounds[index])
        shards.append(Mapped(_spread, (Held(part | {"row": local}),), (count,)))
    return Sharded(bounds, shards)


def _check_flat(shape: tuple) -> None:
    if len(shape) != 1:
        raise ValueError(f"y should be a 1d array, with one label a row; its shape is {shape}.")


def _bounds(n_rows: int) -> np.ndarray:
    return even_bounds(n_rows, -(-n_rows // MOST_SHARD_ROWS))


def label_table(job: Job, y: Any) -> Sharded:
    """An array of labels, or its path, as shards of `plain_labels`."""
    if is_path(y) or is_instance(y, "zarr", "Array"):
        from scalefme.data.zarr_reading import open_store, stored_column

        node = open_store(y) if is_path(y) else y
        if not hasattr(node, "shape") and (node := node.get("y")) is None:
            raise ValueError(f"{y} has no array y.")
        _check_flat(node.shape)
        return stored_column(node, "y").table.map(_plain_table)
    if is_instance(y, "dask.dataframe", "Series"):
        y = y.to_dask_array()
    if is_instance(y, "dask.array", "Array"):
        _check_flat(y.shape)
        return spill(job, y, plain_labels, MOST_SHARD_ROWS)
    from sklearn.utils import column_or_1d

    if np.ma.is_masked(y):
        y = np.where(y.mask, np.array(None), y.data)
    # A list may mix text with None or -1, which NumPy would turn into text too.
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.shape[1:] == (1,):
        values = column_or_1d(values, warn=True)
    _check_flat(values.shape)
    return Sharded.of(plain_labels(values)).recut(_bounds(len(values)))


def _classes_in(table: Table) -> np.ndarray:
    return np.unique(table["y"][table["given"]])[: MOST_CLASSES + 1]


def _encode(table: Table, classes: np.ndarray) -> Table:
    codes = np.full(len(table["y"]), UNLABELLED, np.int32)
    if table["given"].any():
        codes[table["given"]] = np.searchsorted(classes, table["y"][table["given"]])
    return {"code": codes}


def _tally(table: Table, start: int, n_classes: int) -> tuple[np.ndarray, int]:
    shifted = table["code"] + 1
    return np.bincount(shifted, minlength=n_classes + 1)[1:], checksum(shifted, start)


def open_labels(job: Job, y: Any, source: Source, n_rows: int, least_classes: int = 2) -> Labels:
    """The labels of the `n_rows` rows of `source`. With no `least_classes`, there may be none."""
    y = source.y if y is None else y
    if y is None and not least_classes:
        y = {}
    if y is None:
        raise ValueError(
            "This method requires y to be passed, but the target y is None: give labels "
            "(--labels), or store them as the array y beside X."
        )
    if isinstance(y, Mapping):
        table = _from_mapping(y, source, _bounds(n_rows))
    else:
        table = label_table(job, y)
    if len(table) != n_rows:
        raise ValueError(f"X and y have different lengths: X has {n_rows} rows, y {len(table)}.")
    return encode_labels(job, table, least_classes)


def encode_labels(job: Job, table: Sharded, least_classes: int) -> Labels:
    """Find the classes in a `label_table`."""
    table = job.reachable(table)
    found = [classes for classes in gather(_classes_in, table.blocks) if len(classes)]
    if least_classes and not found:
        raise ValueError('y has no labels: every row is -1, NaN, None or "".')
    classes = np.unique(np.concatenate(found or [np.zeros(0, np.int64)]))
    if len(classes) < least_classes:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}: label at least two.")
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y has more than {MOST_CLASSES:,} classes, which is the limit.")
    if classes.dtype.kind == "U" and (odd := {"nan", "None", "<NA>"} & set(classes.tolist())):
        warnings.warn(
            f'y has a class named {min(odd)!r}. If that means unlabelled, use "".', stacklevel=2
        )
    table = table.map(_encode, classes)
    counts, total = map_reduce(_tally, table.blocks, table.starts, len(classes))
    return Labels(table, classes, counts, f"{total % 2**64:016x}{classes.tolist()}")


def class_names(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The classes of `codes`. UNLABELLED becomes -1, or "" among text."""
    if (codes != UNLABELLED).all():
        return classes[codes]
    return with_blank(classes)[codes]


def with_blank(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind == "U":
        return np.append(classes, "")
    return np.append(
        classes.astype(np.int64) if classes.dtype.kind in "bu" else classes, np.int8(-1)
    )


def one_hot(codes: np.ndarray, columns: range) -> np.ndarray:
    return (codes[:, None] == np.array(columns)).astype(np.float64)
