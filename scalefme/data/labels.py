"""What users pass as y, as class numbers in row shards."""

import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scalefme.data.class_names import (
    USE_MULTILABEL,
    USE_REGRESSION,
    check_minus_one,
    refuse_measurements,
)
from scalefme.data.columns import Column
from scalefme.data.ids import rows_of
from scalefme.data.limits import MOST_CLASSES, check_classes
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
_COLLECTIONS = {"list", "tuple", "set", "ndarray"}


@dataclass(frozen=True, eq=False)
class Targets:
    """Columns that are learnt in place of classes: one for each of several labels, or a number."""

    table: Sharded  # the one column "Y": 1, 0 and UNLABELLED, or numbers and NaN
    names: np.ndarray  # of the labels, or a number's unit
    counts: np.ndarray  # of each column's known cells
    sums: np.ndarray
    groups: tuple[range, ...]  # of columns that are known in the same rows
    sample: np.ndarray  # of the first column's values
    span: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Labels:
    table: Sharded  # the one column "code": an index into `classes`, or UNLABELLED
    classes: np.ndarray
    counts: np.ndarray
    fingerprint: str
    targets: Targets | None = None  # with which all labelled rows are of one class

    @property
    def names(self) -> np.ndarray:
        """Of the columns of Y."""
        return self.targets.names if self.targets else self.classes

    @property
    def width(self) -> int:
        return len(self.names)


def targets_of(labels: Any) -> Targets:
    """Those of labels that are known to have some."""
    assert labels.targets
    return labels.targets


def is_blank(value: object) -> bool:
    if value is None or is_instance(value, "pandas.api.typing", "NAType"):
        return True
    if isinstance(value, str):
        return bool(_BLANK_TEXT.fullmatch(value))
    return value != value or value == UNLABELLED


def _unbox(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    given = np.array([not is_blank(value) for value in values], dtype=bool)
    labels = values[given].tolist()
    if not any(all(isinstance(v, kind) for v in labels) for kind in (str, numbers.Real)):
        kinds = sorted({type(value).__name__ for value in labels})
        hint = f" For several labels a row, {USE_MULTILABEL}." * bool({*kinds} & _COLLECTIONS)
        raise InputError(
            f"Unknown label type: y must hold text or numbers, and holds {kinds}.{hint}"
        )
    return given, np.array(labels)


def plain_labels(values: np.ndarray) -> Table:
    """Which rows have a label ("given"), and the labels ("y") as plain text or numbers."""
    if values.dtype.kind in "OT":
        given, labels = _unbox(values.astype(object))
        values = np.zeros(len(values), labels.dtype)
        values[given] = labels
    elif values.dtype.kind in "US":
        values = values.astype(str)
        given = ~np.isin(values, [text for text in set(values.tolist()) if is_blank(text)])
    elif values.dtype.kind in "biuf":
        given = (values != UNLABELLED) & (values == values)
    else:
        raise InputError(f"Unknown label type: y holds {values.dtype}.")
    if (
        values.dtype.kind == "f"
        and (odd := given & ((values != values.round()) | np.isinf(values))).any()
    ):
        raise InputError(
            f"Unknown label type: y is continuous (it holds {values[odd][0]}). To predict "
            f"numbers, {USE_REGRESSION}."
        )
    return {"given": given, "y": values}


def beside_minus_one(values: np.ndarray, given: np.ndarray) -> tuple[str, ...] | None:
    """The labels, if both blanks and -1 mark unlabelled rows. -1 may then be meant as a class."""
    blanks = values[~given]
    spellings = set(map(str, np.unique(blanks) if blanks.dtype != object else blanks))
    minus = {text for text in spellings if re.fullmatch(MINUS_ONE, text)}
    return tuple(map(str, set(values[given].tolist()))) if minus and spellings - minus else None


def check_blanks(values: np.ndarray, given: np.ndarray, where: str) -> None:
    if (labels := beside_minus_one(values, given)) is not None:
        check_minus_one(labels, where)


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


def table_of_mapping(y: Mapping, source: DataSource, n_rows: int, where: str) -> Sharded:
    rows = rows_of(list(y), source, n_rows, f"{where} has a label for")
    bounds = label_bounds(n_rows)
    order = np.argsort(rows)
    if len(twice := np.flatnonzero(np.diff(rows[order]) == 0)):
        first, second = (list(y)[at] for at in order[twice[0] : twice[0] + 2])
        if y[first] != y[second]:
            raise InputError(f"{where} labels one row twice, as {first!r} and as {second!r}.")
    labels = plain_labels(values := np.array(list(y.values()), dtype=object)[order])
    check_blanks(values, labels["given"], where)
    cuts = np.searchsorted(rows[order], bounds)
    shards = []
    for index, local in enumerate(split_rows(rows[order], bounds)):
        part = {name: column[cuts[index] : cuts[index + 1]] for name, column in labels.items()}
        count = int(bounds[index + 1] - bounds[index])
        shards.append(Mapped(_scattered, (Held(part | {"row": local}),), (count,)))
    return Sharded(bounds, shards)


def _check_flat(shape: tuple) -> None:
    if len(shape) != 1:
        raise InputError(
            f"y should be a 1d array, with one label a row; its shape is {shape}. For a column for "
            f"each label, {USE_MULTILABEL}."
        )


def label_bounds(n_rows: int) -> np.ndarray:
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
    check_blanks(values, (labels := plain_labels(values))["given"], "y")
    return Sharded.of(labels).recut(label_bounds(len(values)))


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
    if len(classes) > MOST_CLASSES:
        refuse_measurements(dict.fromkeys(classes.tolist(), 1), where)
    check_classes(len(classes))
    table = table.map(_encode, classes)
    counts, total = map_reduce(_tally, table.blocks, table.starts, len(classes))
    return Labels(table, classes, counts, f"{total % 2**64:016x}{classes.tolist()}")


def _respelled(table: Table, names: np.ndarray) -> Table:
    return plain_labels(names[table["code"]])


def with_names_changed(job: Job, labels: Labels, changes: Mapping, *args: Any) -> Labels:
    """`changes` gives some classes another's name, or None. `args` are those of `encode_labels`."""
    blank = with_blank(labels.classes)[-1].item()
    names = [changes.get(name, name) for name in labels.classes.tolist()]
    names = [blank if name is None else name for name in names] + [blank]
    return encode_labels(job, labels.table.map(_respelled, np.array(names)), *args)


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


def _recoded(table: Table, codes: np.ndarray) -> Table:
    return {"code": codes[table["code"]]}


def in_classes(labels: Labels, classes: np.ndarray, codes: np.ndarray) -> Labels:
    """`labels` among other `classes`, where `codes` gives its own a place, or UNLABELLED."""
    table = labels.table.map(_recoded, np.append(codes, UNLABELLED).astype(np.int32))
    counts = np.bincount(codes + 1, labels.counts, len(classes) + 1)[1:].astype(np.int64)
    return Labels(table, classes, counts, f"{labels.fingerprint}{classes.tolist()}")
