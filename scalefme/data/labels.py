"""What users pass as y, as class numbers in row shards."""

import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scalefme.data.columns import Column
from scalefme.data.limits import MOST_CLASSES, check_classes
from scalefme.data.messages import listed
from scalefme.data.sources import DataSource, is_instance, spill
from scalefme.data.statistics import checksum
from scalefme.engine.execution import gather, map_reduce
from scalefme.engine.job import Job
from scalefme.engine.progress import warn
from scalefme.engine.resources import MOST_SHARD_ROWS, even_bounds
from scalefme.engine.shards import Held, Mapped, Sharded, split_rows
from scalefme.engine.tables import Table
from scalefme.errors import InputError

UNLABELLED = -1
MINUS_ONE = "\\s*[-\u2212]1([.,]0*)?([eE]\\+?0+)?\\s*"  # as text
_BLANK_TEXT = re.compile(rf"\s*|{MINUS_ONE}")


@dataclass(frozen=True, eq=False)
class Labels:
    table: Sharded  # the one column "code": an index into `classes`, or UNLABELLED
    classes: np.ndarray
    counts: np.ndarray
    fingerprint: str


def _is_blank(value: object) -> bool:
    if value is None or is_instance(value, "pandas.api.typing", "NAType"):
        return True
    if isinstance(value, str):
        return bool(_BLANK_TEXT.fullmatch(value))
    return value != value or value == UNLABELLED


def _unbox(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    given = np.array([not _is_blank(value) for value in values], dtype=bool)
    labels = values[given].tolist()
    if not any(all(isinstance(v, kind) for v in labels) for kind in (str, numbers.Real)):
        kinds = sorted({type(value).__name__ for value in labels})
        raise InputError(f"Unknown label type: y must hold text or numbers, and holds {kinds}.")
    return given, np.array(labels)


def plain_labels(values: np.ndarray) -> Table:
    """Which rows have a label ("given"), and the labels ("y") as plain text or numbers."""
    if values.dtype.kind in "OT":
        given, labels = _unbox(values.astype(object))
        values = np.zeros(len(values), labels.dtype)
        values[given] = labels
    elif values.dtype.kind in "US":
        values = values.astype(str)
        given = ~np.isin(values, [text for text in set(values.tolist()) if _is_blank(text)])
    elif values.dtype.kind in "biuf":
        given = (values != UNLABELLED) & (values == values)
    else:
        raise InputError(f"Unknown label type: y holds {values.dtype}.")
    if (
        values.dtype.kind == "f"
        and (odd := given & ((values != values.round()) | np.isinf(values))).any()
    ):
        raise InputError(f"Unknown label type: y is continuous (it holds {values[odd][0]}).")
    return {"given": given, "y": values}


def warn_of_minus_one(where: str) -> None:
    warn(
        f"{where} has both blanks and -1 as labels, and both mean unlabelled. If -1 is a class, "
        "rename it."
    )


def warn_if_minus_one_is_ambiguous(
    values: np.ndarray, given: np.ndarray, where: str, gaps: bool = False
) -> None:
    """Where blanks mark the unlabelled rows, -1 was probably meant as a class."""
    blanks = values[~given]
    spellings = set(map(str, np.unique(blanks) if blanks.dtype != object else blanks))
    minus = {text for text in spellings if re.fullmatch(MINUS_ONE, text)}
    if minus and (gaps or spellings - minus):
        warn_of_minus_one(where)


def _plain_table(table: Table) -> Table:
    return plain_labels(table["y"])


def _blanked(table: Table, words: tuple[str, ...]) -> Table:
    values = table["y"]
    if values.dtype.kind in "OU":
        return {"y": np.where(np.isin(values.astype(str), words), "", values)}
    values = values.astype(np.int64) if values.dtype.kind in "bu" else values
    numbers = [float(word) for word in words if re.fullmatch(r"-?\d+(\.\d*)?", word)]
    return {"y": np.where(np.isin(values, numbers), np.int8(UNLABELLED), values)}


def without_labels(y: Column, words: tuple[str, ...]) -> Column:
    """`y`, with the rows whose label is one of `words` unlabelled."""
    dtype = np.dtype(np.int64) if y.dtype.kind in "bu" else y.dtype
    return replace(y, table=y.table.map(_blanked, words), dtype=dtype)


def _scattered(table: Table, count: int) -> Table:
    columns = {name: np.zeros(count, table[name].dtype) for name in ("given", "y")}
    for name, column in columns.items():
        column[table["row"]] = table[name]
    return columns


def _find_ids(table: Table, start: int, keys: np.ndarray) -> list[tuple[str, int]]:
    ids = table["ids"].astype(str)
    return [(str(ids[row]), start + int(row)) for row in np.flatnonzero(np.isin(ids, keys))]


def rows_of(job: Job, keys: list, source: DataSource, n_rows: int, subject: str) -> np.ndarray:
    """The rows that `keys` name: by id, or else by number.

    An error about an unknown key begins with `subject`, such as "y has a label for".
    """
    names = [str(key) for key in keys]
    if source.ids is None or not keys or _are_row_numbers(keys, source):
        fits = re.compile("0|[1-9][0-9]*").fullmatch
        if unknown := [name for name in names if not fits(name) or int(name) >= n_rows]:
            raise InputError(
                f"{subject} {listed(unknown)}. Without ids, that must be a row from "
                f"0 to {n_rows - 1}. To name a column of ids, use open_dataset(ids=...)."
            )
        return np.array(names, dtype=np.int64)
    ids = job.readable_by_workers(source.ids.table)
    rows: dict[str, int] = {}
    for found in gather(_find_ids, ids.blocks, ids.starts, np.array(names)):
        for name, row in found:
            if rows.setdefault(name, row) != row:
                raise InputError(f"Rows {rows[name]} and {row} of X share the id {name!r}.")
    if unknown := [name for name in names if name not in rows]:
        example = str(ids.shards[0].read()["ids"][0])
        raise InputError(
            f"{subject} the unknown id {listed(unknown)} ({len(unknown):,} in all). "
            f"Ids must be typed as in X, whose first is {example!r}; a header as id,label."
        )
    return np.array([rows[name] for name in names], dtype=np.int64)


def _are_row_numbers(keys: list, source: DataSource) -> bool:
    """A frame's rows may go by number even if its index names them."""
    is_named = source.index is not None and "ids" not in source.origin
    return is_named and all(isinstance(key, numbers.Integral) for key in keys)


def table_of_mapping(job: Job, y: Mapping, source: DataSource, n_rows: int, where: str) -> Sharded:
    rows = rows_of(job, list(y), source, n_rows, f"{where} has a label for")
    bounds = _bounds(n_rows)
    order = np.argsort(rows)
    labels = plain_labels(values := np.array(list(y.values()), dtype=object)[order])
    warn_if_minus_one_is_ambiguous(values, labels["given"], where, gaps=len(y) < n_rows)
    cuts = np.searchsorted(rows[order], bounds)
    shards = []
    for index, local in enumerate(split_rows(rows[order], bounds)):
        part = {name: column[cuts[index] : cuts[index + 1]] for name, column in labels.items()}
        count = int(bounds[index + 1] - bounds[index])
        shards.append(Mapped(_scattered, (Held(part | {"row": local}),), (count,)))
    return Sharded(bounds, shards)


def _check_flat(shape: tuple) -> None:
    if len(shape) != 1:
        raise InputError(f"y should be a 1d array, with one label a row; its shape is {shape}.")


def _bounds(n_rows: int) -> np.ndarray:
    return even_bounds(n_rows, -(-n_rows // MOST_SHARD_ROWS))


def table_of_array(job: Job, y: Any) -> Sharded:
    """An array of labels, as shards of `plain_labels`."""
    if isinstance(y, Column):
        _check_flat(y.shape)
        return y.table.map(_plain_table)
    if is_instance(y, "dask.dataframe", "Series"):
        y = y.to_dask_array()
    if is_instance(y, "dask.array", "Array"):
        _check_flat(y.shape)
        return spill(job, y, plain_labels, MOST_SHARD_ROWS)
    from sklearn.utils import column_or_1d

    if np.ma.is_masked(y):
        y = np.where(y.mask, np.array(None), y.data)
    if type(y).__module__.startswith("pandas") and not isinstance(
        getattr(y, "dtype", ""), np.dtype
    ):
        y = y.astype(object)  # NumPy would make floats of whole numbers beside gaps
    elif hasattr(y, "to_pylist") or is_instance(y, "polars", "Series"):
        y = y.to_pylist() if hasattr(y, "to_pylist") else y.to_list()
    # A list may mix text with None or -1, which NumPy would turn into text too.
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.shape[1:] == (1,):
        values = column_or_1d(values, warn=True)
    _check_flat(values.shape)
    warn_if_minus_one_is_ambiguous(values, (labels := plain_labels(values))["given"], "y")
    return Sharded.of(labels).recut(_bounds(len(values)))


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


def _without(table: Table, label: np.generic) -> Table:
    return table | {"given": table["given"] & (table["y"] != label)}


def _is_wrapped(classes: np.ndarray) -> bool:
    """Whether the last class is what an unsigned type made of -1."""
    if classes.dtype.kind != "u" or len(classes) < 3:
        return False
    return bool(classes[-1] == np.iinfo(classes.dtype).max > classes[-2] + 1)


def encode_labels(job: Job, table: Sharded, least_classes: int, where: str = "y") -> Labels:
    """Find the classes in a `label_table`."""
    table = job.readable_by_workers(table)
    found = [classes for classes in gather(_classes_in, table.blocks) if len(classes)]
    if least_classes and not found:
        raise InputError(f'{where} has no labels: every row is -1, NaN, None or "".')
    classes = np.unique(np.concatenate(found or [np.zeros(0, np.int64)]))
    if _is_wrapped(classes):
        warn(f"{where} holds {classes[-1]}, which is -1 as {classes.dtype}: it means unlabelled.")
        table = table.map(_without, classes[-1])
        classes = classes[:-1]
    if len(classes) < least_classes:
        raise InputError(
            f"{where} has only one class, {classes.tolist()[0]!r}: label at least two. -1 means "
            "unlabelled."
        )
    check_classes(len(classes))
    table = table.map(_encode, classes)
    counts, total = map_reduce(_tally, table.blocks, table.starts, len(classes))
    return Labels(table, classes, counts, f"{total % 2**64:016x}{classes.tolist()}")


def with_blank(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind == "U":
        return np.append(classes, "")
    return np.append(
        classes.astype(np.int64) if classes.dtype.kind in "bu" else classes, np.int8(-1)
    )


def given_labels(table: Table, classes: np.ndarray) -> Table:
    return {"given": with_blank(classes)[table["code"]]}


def one_hot(codes: np.ndarray, columns: range) -> np.ndarray:
    return (codes[:, None] == np.array(columns)).astype(np.float64)
