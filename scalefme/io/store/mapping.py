"""Uncompressed chunks on a local disk, as arrays that are not copied."""

import math
import mmap
import os
from contextlib import suppress

import numpy as np
import zarr
from zarr.codecs import BytesCodec
from zarr.storage import LocalStore

_LEAST_CHUNK_BYTES = 2**20  # below which a file's work costs more than its copy
_PLAIN = (BytesCodec(endian="little"),), (BytesCodec(endian=None),)


def _chunk_bytes(array: zarr.Array) -> int:
    return math.prod(array.chunks) * array.dtype.itemsize


def can_map(array: zarr.Array) -> bool:
    """Whether each chunk's file holds whole rows, just as NumPy does."""
    return (
        os.name == "posix"
        and isinstance(array.store, LocalStore)
        and getattr(array.metadata, "codecs", None) in _PLAIN
        and array.dtype.kind in "iuf"
        and array.chunks[1:] == array.shape[1:]
        and _chunk_bytes(array) >= _LEAST_CHUNK_BYTES
    )


def mapped_rows(array: zarr.Array, start: int, stop: int) -> np.ndarray | None:
    """None if they are in several chunks, or the file is not as expected: then zarr must decide."""
    chunk, first = divmod(start, array.chunks[0])
    key = array.metadata.encode_chunk_key((chunk, *[0] * (array.ndim - 1)))
    path = array.store.root / array.path / key  # type: ignore[attr-defined]
    size = _chunk_bytes(array)
    begin, end = (row * (size // array.chunks[0]) for row in (first, first + stop - start))
    page = begin - begin % mmap.ALLOCATIONGRANULARITY
    with suppress(OSError), path.open("rb") as file:
        if begin < end <= size == os.fstat(file.fileno()).st_size:
            flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
            data = mmap.mmap(file.fileno(), end - page, flags, mmap.PROT_READ, offset=page)
            rows = np.frombuffer(data, array.dtype.newbyteorder("<"), offset=begin - page)
            return rows.reshape(-1, *array.shape[1:])
    return None
