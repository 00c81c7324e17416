"""Per-row arrays that stay where they are until someone reads them."""

import uuid
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array, issparse

from scalefme.data.aliases import Array
from scalefme.engine.resources import Resources
from scalefme.engine.shards import Shard, Sharded, split_rows
from scalefme.engine.tables import Matrix, dense, n_bytes

Results: TypeAlias = "dict[str, Column | np.ndarray]"  # per-row arrays, in the input's order


def _read_block(shard: Shard, name: str, dtype: np.dtype, owner: object) -> np.ndarray:
    # `owner` is an argument so that the Dask graph keeps a temporary folder alive.
    return shard.read()[name].astype(dtype)


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a sharded table."""

    table: Sharded
    name: str
    dtype: np.dtype
    row_shape: tuple[int, ...] = ()
    sparse: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.table), *self.row_shape)

    def read(self) -> Matrix:
        return self.table.select(self.name).read()[self.name].astype(self.dtype)

    def to_dask(self) -> Any:
        import dask.array as da
        from dask.task_spec import Task

        name = f"{self.name}-{uuid.uuid4().hex}"
        graph = {}
        for index, shard in enumerate(self.table.shards):
            key = (name, index, *(0 for _ in self.row_shape))
            graph[key] = Task(key, _read_block, shard, self.name, self.dtype, self.table.owner)
        chunks = (tuple(np.diff(self.table.bounds).tolist()), *((n,) for n in self.row_shape))
        meta = np.empty((0,) * len(chunks), self.dtype)
        return da.Array(graph, name, chunks, meta=csr_array(meta) if self.sparse else meta)


def column_of(values: Matrix, name: str) -> Column:
    """An array in memory, cut into shards."""
    n_rows = values.shape[0]
    bounds = Resources.available().shard_bounds(n_rows, max(4, n_bytes(values) / max(1, n_rows)))
    table = Sharded.of({name: values}).recut(bounds)
    return Column(table, name, values.dtype, values.shape[1:], issparse(values))


def as_array(values: Column | np.ndarray) -> Array:
    """What users get: a NumPy array if it is in memory, and otherwise a lazy Dask array."""
    return values.to_dask() if isinstance(values, Column) else values


def is_sparse(values: Column | Matrix) -> bool:
    return values.sparse if isinstance(values, Column) else issparse(values)


def as_table(values: Column | Matrix, name: str) -> Sharded:
    if isinstance(values, Column):
        return values.table.select(**{name: values.name})
    return Sharded.of({name: values})


def renamed(column: Column, name: str) -> Column:
    return replace(column, table=as_table(column, name), name=name)


def values_at(table: Sharded, name: str, rows: np.ndarray) -> np.ndarray:
    """A few rows of a column, in the order given. Only their shards are read, in this process."""
    order = np.argsort(rows)
    pairs = zip(table.shards, split_rows(rows[order], table.bounds), strict=True)
    parts = [dense(shard.read()[name][at]) for shard, at in pairs if len(at)]
    return np.concatenate(parts)[np.argsort(order)] if parts else np.zeros(0)
