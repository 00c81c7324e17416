"""Chunks of a zarr array that were never written. They read as the fill value, without a word."""

import asyncio
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.core.sync import sync

from scalefme.engine.progress import warn
from scalefme.errors import InputError

_ABSENT = 2**64 - 1  # in a shard's index
_LEAST_LOST_ROWS = 10  # fewer may well be rows of zeros


def _grid(shape: tuple[int, ...], unit: tuple[int, ...]) -> list[int]:
    return [-(-size // step) for size, step in zip(shape, unit, strict=True)]


async def _inside_shard(array: zarr.Array, key: str, inner: list[int]) -> np.ndarray:
    """Which of a shard's chunks its index lists. That has an offset and a length for each."""
    metadata: Any = array.metadata.to_dict()
    codec = metadata["codecs"][0]["configuration"]
    size = 16 * int(np.prod(inner))
    whole = size + 4 * (len(codec["index_codecs"]) - 1)  # with its checksum
    is_first = "start" in str(codec.get("index_location")).lower()
    request = RangeByteRequest(0, whole) if is_first else SuffixByteRequest(whole)
    data = await (array.store_path / key).get(byte_range=request)
    if data is None or len(data) < whole:
        return np.zeros(inner, bool)
    return np.frombuffer(data.to_bytes()[:size], "<u8")[::2].reshape(inner) != _ABSENT


async def _written(array: zarr.Array) -> np.ndarray:
    """A Boolean for each chunk."""
    prefix = f"{array.path}/".lstrip("/")
    keys = {key.removeprefix(prefix) async for key in array.store.list_prefix(prefix)}
    outer = _grid(array.shape, array.shards or array.chunks)
    places = {array.metadata.encode_chunk_key(place): place for place in np.ndindex(*outer)}
    if not array.shards:
        return np.array([key in keys for key in places]).reshape(outer)
    inner = _grid(array.shards, array.chunks)
    present = [key for key in places if key in keys]
    parts = await asyncio.gather(*(_inside_shard(array, key, inner) for key in present))
    written = np.zeros(np.multiply(outer, inner), bool)
    for key, part in zip(present, parts, strict=True):
        pairs = zip(places[key], inner, strict=True)
        written[tuple(slice(at * size, (at + 1) * size) for at, size in pairs)] = part
    return written[tuple(map(slice, _grid(array.shape, array.chunks)))]


def check_written(array: zarr.Array, refuses: bool) -> None:
    """zarr leaves out a chunk that holds only the fill value, so a lost one looks just the same.

    That is usual for a few columns. If it `refuses`, several whole rows in a run are an error.
    """
    if "scalefme_write" in array.attrs or not array.size or "http" in str(array.store_path)[:4]:
        return
    if (written := sync(_written(array))).all():
        return
    by_row = written.reshape(len(written), -1)
    is_lost = ~by_row.any(axis=1)
    chunk = int(is_lost.argmax() if is_lost.any() else by_row.all(axis=1).argmin())
    lacks = (
        f"{array.store_path} lacks {np.sum(~written):,} of its {written.size:,} chunks, first at "
        f"{'row' if array.ndim > 1 else 'entry'} {chunk * array.chunks[0]:,}, which read as "
        f"{array.fill_value}."
    )
    if refuses and is_lost.sum() * array.chunks[0] >= _LEAST_LOST_ROWS:
        raise InputError(
            f"{lacks} They were lost or never written. If those rows do hold only that, use "
            "open_dataset(check=False)."
        )
    warn(f"{lacks} If they should not, they were lost.")
