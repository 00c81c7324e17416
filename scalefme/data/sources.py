"""What users pass as X, opened quickly and then cut into row shards."""

import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard

import numpy as np
from scipy import sparse

from scalefme.data.aliases import PathLike
from scalefme.data.class_names import check_minus_one
from scalefme.data.columns import Column
from scalefme.data.limits import check_features
from scalefme.data.messages import listed
from scalefme.engine import tables
from scalefme.engine.job import Job, write_shard
from scalefme.engine.progress import warn
from scalefme.engine.resources import Resources, is_in_task
from scalefme.engine.shards import Sharded
from scalefme.engine.storage.scratch import Scratch
from scalefme.engine.tables import Matrix, Table
from scalefme.errors import InputError
from scalefme.schema.types import Schema

# Row numbers are 32-bit.
MOST_ROWS = 2**31 - 1


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` without importing a slow module, which the value's maker would have done."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def working_dtype(dtype: np.dtype) -> np.dtype:
    """The type in which features are held. Integers stay integers: they are smaller."""
    if dtype.name == "bfloat16":
        return np.dtype(np.float32)
    if dtype == "V2":
        raise InputError(
            "X holds pairs of bytes of no known type, which is how NumPy saves bfloat16: save it "
            "as float32."
        )
    if dtype.kind not in "biuf":
        raise InputError(f"X must hold real numbers, and holds {dtype}.")
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


def _tidy(table: Table, dtype: np.dtype) -> Table:
    if not sparse.issparse(table["X"]):
        return {"X": np.asarray(table["X"], dtype=dtype)}
    X = sparse.csr_array(table["X"], dtype=dtype)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return {"X": X}


def _write_dask_block(scratch: Scratch, block: Matrix, prepare: Callable, rows: int) -> list[tuple]:
    table = prepare(block)
    return [
        write_shard(scratch, tables.take(table, slice(start, start + rows)))
        for start in range(0, tables.length(table), rows)
    ]


def spill(job: Job, array: Any, prepare: Any, rows: int) -> Sharded:
    """Compute a Dask array once, into scratch space. `prepare` turns a block into a table.

    Left lazy, its blocks would be recomputed on every pass, or stay in memory between passes.
    """
    import dask

    blocks = array.rechunk(dict.fromkeys(range(1, array.ndim), -1)).to_delayed().ravel()
    write = dask.delayed(_write_dask_block, pure=False)
    tasks = [write(job.scratch, block, prepare, rows) for block in blocks]
    written = dask.compute(*tasks, scheduler="synchronous" if is_in_task() else None)
    shards = [shard for block in written for shard, _ in block]
    return Sharded(np.cumsum([0, *(count for block in written for _, count in block)]), shards)


@dataclass(frozen=True, eq=False)
class Rows:
    """Features in row shards: a table with the one column "X"."""

    table: Sharded
    n_features: int
    dtype: np.dtype
    sparse: bool
    row_bytes: float

    def __len__(self) -> int:
        return len(self.table)

    @property
    def stored_row_bytes(self) -> float:
        """Of a row in scratch space. `row_bytes` counts it as floating point."""
        return self.row_bytes * (1 if self.sparse else min(1, self.dtype.itemsize / 4))

    def column(self) -> Column:
        return Column(self.table, "X", self.dtype, (self.n_features,), self.sparse)


@dataclass(frozen=True, eq=False)
class Raw:
    """What a file or a frame holds beside its numbers, for `prepare` and for showing rows."""

    kind: str = "array"  # or "table" with named columns, "cells" of AnnData, or "images"
    texts: Column | None = None  # "texts": a column of objects for each name
    names: tuple[str, ...] = ()
    usable: tuple[str, ...] = ()  # those that may be features. The others only show the rows.
    left_out: dict[str, list[str]] = field(default_factory=dict)  # other columns, by reason
    flaw: str = ""  # why the numbers cannot be used as they are
    original: "DataSource | None" = None  # what prepared rows came from
    folder: str = ""  # to which paths among the texts are relative
    schema: Schema = field(default_factory=dict)  # the columns that it lacks are plain numbers
    doubt: tuple[int, str] | None = None  # from which row on its numbers are ambiguous, and why
    order: tuple[str, ...] = ()  # of the columns in the file, if it has texts beside numbers
    tags: tuple[str, ...] = ()  # the names of the labels, if each has a column
    notation: tuple[str | None, str] = (None, ",")  # the file's decimal mark, and its separator
    beside_minus_one: tuple[str, ...] | None = None  # some labels, if blanks and -1 both occur

    def text(self, name: str) -> Sharded:
        """One column, as "text"."""
        assert self.texts
        return self.texts.table.map(_one_text, self.names.index(name))


def _one_text(table: Table, at: int) -> Table:
    return {"text": table["texts"][:, at]}


@dataclass(frozen=True, eq=False)
class DataSource:
    """X, with what can be known without reading it. The rest comes from its file."""

    data: Any
    shape: tuple
    dtype: np.dtype
    sparse: bool
    row_bytes: float
    in_memory: bool  # and so are the results
    y: Column | None = None
    ids: Column | None = None
    names: np.ndarray | None = None  # of the features
    graph: Matrix | None = None
    origin: dict[str, str] = field(default_factory=dict)  # the keys of features, labels and ids
    batch: Column | None = None
    answers: Column | None = None  # "y" as it was typed, where -1 is a number like any other
    titles: int = 0  # the rows left out above a table
    label_hint: str = "store them as the array y beside X"
    choices: dict[str, Any] = field(default_factory=dict)  # what `open_dataset` was told
    path: str = ""  # as the user gave it
    stamp: str | None = None  # of that file, when it was opened
    read_in_place: tuple[str, ...] = ()  # files that must not change during a job
    index: Any = None  # of a pandas frame
    raw: Raw = Raw()
    preparation: dict[str, Any] | None = None  # what made these rows of raw ones

    @property
    def unlabelled(self) -> tuple[str, ...]:
        """Labels that mean none, here or in a file of labels."""
        return tuple(self.choices.get("unlabelled", ()))

    def class_column(self) -> Column | None:
        """`y`, for those who take it for classes."""
        if self.raw.beside_minus_one is not None and "-1" not in self.unlabelled:
            check_minus_one(self.raw.beside_minus_one, self.path or "X")
        return self.y

    @property
    def n_bytes(self) -> float:
        return math.inf if math.isnan(self.shape[0]) else self.shape[0] * self.row_bytes

    def tidy(self, block: Matrix) -> Table:
        return _tidy({"X": block}, self.dtype)

    def unprepared(self) -> "DataSource":
        """The numbers alone, as they are."""
        if self.raw.flaw:
            raise InputError(self.raw.flaw)
        if self.raw.usable and not self.preparation:
            warn(
                f"{self.path or 'X'}: not features: {listed(self.raw.usable)}, since the rows "
                "are not prepared. Choose the columns with open_dataset(features=...)."
            )
        return self

    def rows(self, job: Job) -> Rows:
        """Shards that the job's workers can read."""
        for url in self.read_in_place:
            job.watch(url)
        if is_instance(self.data, "dask.array", "Array"):
            rows = job.resources.shard_rows(MOST_ROWS, self.row_bytes)
            table = spill(job, self.data, replace(self, data=None).tidy, rows)
        else:
            table = job.readable_by_workers(self.shards(job.resources))
        check_shape((len(table), *self.shape[1:]), len(self.shape), bool(self.raw.flaw))
        return Rows(table, self.shape[1], self.dtype, self.sparse, self.row_bytes)

    def shards(self, resources: Resources) -> Sharded:
        if self.in_memory and not isinstance(self.data, Column):
            bounds = resources.shard_bounds(self.shape[0], self.row_bytes)
            return Sharded.of({"X": self.data}).recut(bounds).map(_tidy, self.dtype)
        column = self.data if isinstance(self.data, Column) else self.data.column("X", resources)
        # Stored rows that need no change keep their own shards, which can be viewed in place.
        is_tidy = not self.sparse and column is not self.data and column.dtype == self.dtype
        return column.table if is_tidy else column.table.map(_tidy, self.dtype)


def check_shape(shape: tuple, ndim: int, may_lack_features: bool = False) -> None:
    if ndim == 3 and (len(shape) != 3 or shape[1] != shape[2]):
        raise InputError(f"X must be a stack of square matrices, (n, D, D); its shape is {shape}.")
    if len(shape) != ndim:
        raise InputError(f"X must have one row a sample, in two dimensions; its shape is {shape}.")
    if 0 in shape[: 1 if may_lack_features else None]:
        raise InputError(f"X is empty: its shape is {shape}.")
    check_features(shape[1])
    if shape[0] > MOST_ROWS:
        raise InputError(f"X has {shape[0]:,} rows; the limit is {MOST_ROWS:,}.")


def _as_text(table: Table) -> Table:
    return {name: np.strings.decode(values) for name, values in table.items()}


def _readable(column: Column | None) -> Column | None:
    if column is None or column.dtype.kind != "S":
        return column
    return replace(column, table=column.table.map(_as_text), dtype=np.dtype(object))


def source_of(
    X: Any,
    n_entries: int | None = None,
    y: Column | None = None,
    ids: Column | None = None,
    **more: Any,
) -> DataSource:
    """Rows in a file: a `Column` or a `StoredMatrix`. `n_entries` counts those that X stores."""
    check_shape(X.shape, 3 if len(X.shape) == 3 else 2, bool(more.get("raw", Raw()).flaw))
    if ids is not None and ids.shape != X.shape[:1]:
        raise InputError(f"X has {X.shape[0]} rows, and ids has shape {ids.shape}.")
    dtype = working_dtype(X.dtype)
    entries = max(1, (n_entries or getattr(X, "size", math.prod(X.shape))) / X.shape[0])
    row_bytes = entries * (max(4, dtype.itemsize) + 4 * X.sparse)
    sides = _readable(y), _readable(ids)
    source = DataSource(X, X.shape, dtype, X.sparse, row_bytes, False, *sides, **more)
    return replace(source, read_in_place=getattr(X, "urls", source.read_in_place))
