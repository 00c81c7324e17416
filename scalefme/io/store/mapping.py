"""Uncompressed chunks on a local disk, as arrays that are not copied."""

import math
import mmap
import os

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
    """None if they are in several chunks, or its file is not as expected: then zarr must decide."""
    chunk, first = divmod(start, array.chunks[0])
    key = array.metadata.encode_chunk_key((chunk, *[0] * (array.ndim - 1)))
    path = array.store.root / array.path / key  # type: ignore[attr-defined]
    size, last = _chunk_bytes(array), first + stop - start
    if last > array.chunks[0] or not path.is_file() or path.stat().st_size != size:
        return None
    with path.open("rb") as file:
        flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
        data = mmap.mmap(file.fileno(), size, flags, mmap.PROT_READ)
    return np.frombuffer(data, array.dtype.newbyteorder("<")).reshape(array.chunks)[first:last]
