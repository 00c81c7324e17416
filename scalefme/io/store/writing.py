"""Writing zarr stores in parallel."""

import math
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from scalefme.data.aliases import PathLike
from scalefme.data.columns import Column, as_table, is_sparse
from scalefme.engine.shards import Mapped, Sharded
from scalefme.engine.shuffle import for_each_shard
from scalefme.engine.tables import Matrix, Table, n_bytes
from scalefme.io.store.reading import FORMAT_VERSION, reopened
from scalefme.io.store.replacing import ATTRIBUTE, replacing

_CHUNK_BYTES = 2**23
_MOST_CHUNK_ROWS = 2**17


@contextmanager
def new_store(
    path: PathLike, overwrite: bool, kind: str, description: dict
) -> Iterator[zarr.Group]:
    with replacing(path, overwrite) as url:
        group = zarr.create_group(url, zarr_format=3)
        yield group
        # Written last: only this shows that the store is complete.
        group.attrs[ATTRIBUTE] = {"kind": kind, "format": FORMAT_VERSION, **description}


def _write_chunk(table: Table, start: int, array: zarr.Array) -> None:
    values = np.ascontiguousarray(table["values"])  # zarr writes text in the order of its memory
    reopened(array)  # or a worker that cannot see the store would write to its own disk
    array.with_config({"write_empty_chunks": True})[start : start + len(values)] = values


def _write_dense(group: zarr.Group, name: str, table: Sharded, dtype: Any, shape: tuple) -> None:
    text = np.dtype(dtype).kind in "OUT"
    row_bytes = np.dtype(dtype).itemsize * max(1, math.prod(shape[1:]))
    if name == "texts":  # which may be whole documents, or pictures
        first = table.shards[0].read()["values"]
        row_bytes = max(512 * math.prod(shape[1:]), n_bytes(first) // max(1, len(first)))
    most_rows = _MOST_CHUNK_ROWS * (8 if name in ("data", "indices") else 1)
    rows = max(1, min(shape[0], most_rows, _CHUNK_BYTES // row_bytes))
    array = group.create_array(
        name,
        shape=shape,
        chunks=(rows, *(max(1, n) for n in shape[1:])),
        dtype=str if text else dtype,
        compressors=[ZstdCodec(level=1), Crc32cCodec()],
        attributes={"scalefme_write": uuid.uuid4().hex},
    )
    if math.prod(shape):
        # One writer a chunk: two would silently lose each other's rows.
        bounds = np.append(np.arange(0, shape[0], rows), shape[0])
        for_each_shard(_write_chunk, table.recut(bounds), array)


def _count_entries(table: Table, start: int) -> int:
    return table["values"].nnz


def _entries(table: Table, part: str) -> Table:
    return {"values": getattr(table["values"], part)}


def _row_starts(table: Table, offset: int, last: bool) -> Table:
    indptr = table["values"].indptr.astype(np.int64) + offset
    return {"values": indptr if last else indptr[:-1]}


def _write_sparse(group: zarr.Group, table: Sharded, dtype: object, shape: tuple) -> None:
    group.attrs.update({"encoding-type": "csr_matrix", "shape": [int(n) for n in shape]})
    offsets = np.cumsum([0, *for_each_shard(_count_entries, table)])
    entries = Sharded(offsets, table.shards)
    size = (len(entries),)
    _write_dense(group, "data", entries.map(_entries, "data"), dtype, size)
    _write_dense(group, "indices", entries.map(_entries, "indices"), np.int32, size)
    starts = [
        Mapped(_row_starts, (shard,), (offset, index == len(table.shards) - 1))
        for index, (shard, offset) in enumerate(zip(table.shards, offsets, strict=False))
    ]
    indptr = Sharded(np.append(table.bounds[:-1], shape[0] + 1), starts)
    _write_dense(group, "indptr", indptr, np.int64, (len(indptr),))


def write_array(group: zarr.Group, name: str, values: Column | Matrix) -> None:
    table = as_table(values, "values")
    if is_sparse(values):
        _write_sparse(group.create_group(name), table, values.dtype, values.shape)
    else:
        _write_dense(group, name, table, values.dtype, values.shape)
