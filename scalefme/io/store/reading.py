"""Reading zarr arrays, dense or CSR, by rows."""

import socket
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import zarr
from scipy import sparse
from zarr.core.sync import sync
from zarr.errors import NodeNotFoundError
from zarr.storage import FsspecStore, LocalStore, MemoryStore

from scalefme.data.aliases import PathLike
from scalefme.data.columns import Column
from scalefme.engine.resources import Resources
from scalefme.engine.shards import Shard, Sharded
from scalefme.engine.storage.filesystems import absolute_url
from scalefme.engine.tables import Matrix, Table
from scalefme.errors import InputError, MissingFileError, StorageError
from scalefme.io.store.holes import check_written
from scalefme.io.store.mapping import can_map, mapped_rows
from scalefme.io.store.replacing import ATTRIBUTE, locate, recovery_hint

FORMAT_VERSION = 3
_LONGEST_PADDED = 64  # longer text is held as objects, since each entry would be as long


def open_store(path: PathLike) -> Any:
    """The zarr array or group at a path or URL."""
    locate(path)
    try:
        # A cached listing would hide what has been written since.
        options = {"use_listings_cache": False} if "://" in (url := absolute_url(path)) else None
        return zarr.open(url, mode="r", storage_options=options)
    except (NodeNotFoundError, NotADirectoryError, FileNotFoundError):
        raise InputError(f"{path} is not a zarr array or group.") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged, or in a newer format of zarr: {error}") from None


def open_ours(path: PathLike, kind: str) -> tuple[zarr.Group, dict[str, Any]]:
    """A finished store of this library, and its description."""
    store = open_store(path)
    description = store.attrs.get(ATTRIBUTE)
    if not isinstance(description, dict) or description.get("kind") != kind:
        raise InputError(f"{path} is not a complete scalefme {kind}.{recovery_hint(path)}")
    if description["format"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {description['format']}, and this scalefme reads up to "
            f"{FORMAT_VERSION}: upgrade scalefme."
        )
    return store, description


def member(group: zarr.Group, name: str) -> Any:
    if name not in group:
        raise StorageError(f"{group.store_path} is damaged: its array {name} is missing.")
    return group[name]


def reopened(array: zarr.Array) -> zarr.Array:
    """`array` as this process finds it. zarr would read one that is not there as zeros."""
    # zarr's error must not become the context of ours: Dask could not send it to the client.
    with suppress(NodeNotFoundError, FileNotFoundError):
        return zarr.open_array(array.store, path=array.path, zarr_format=array.metadata.zarr_format)
    raise StorageError(
        f"The machine {socket.gethostname()} cannot see {array.store_path}. It was removed, or is "
        "not at that path for every worker."
    )


def _check_chunks(array: zarr.Array, rows: slice) -> None:
    """Our arrays hold every chunk. Asked beforehand, since each codec pipeline reads in its way."""
    start, stop, _ = rows.indices(array.shape[0])
    for chunk in range(start // array.chunks[0], -(-stop // array.chunks[0]) * (array.size > 0)):
        key = array.metadata.encode_chunk_key((chunk, *[0] * (array.ndim - 1)))
        if not sync((array.store_path / key).exists()):
            raise MissingFileError(f"chunk {key} is missing")


def read_range(array: zarr.Array, rows: slice = slice(None)) -> np.ndarray:
    stamp = array.attrs.get("scalefme_write")
    array = reopened(array)
    try:
        if array.attrs.get("scalefme_write") != stamp:
            raise InputError("it has been overwritten since it was opened")
        if stamp:
            _check_chunks(array, rows)
        values = np.asarray(array[rows])
    except (ValueError, RuntimeError, FileNotFoundError) as error:
        raise StorageError(f"Cannot read {array.store_path}: {error}") from error
    if values.dtype.kind != "T":
        return values
    is_short = np.strings.str_len(values).max(initial=0) <= _LONGEST_PADDED and values.ndim == 1
    return np.array(values.tolist(), dtype=str if is_short else object)


@dataclass(frozen=True, eq=False)
class StoredMatrix:
    """A zarr array, or a group in AnnData's CSR layout."""

    data: zarr.Array
    shape: tuple[int, ...]
    indices: zarr.Array | None = None
    indptr: zarr.Array | None = None

    @classmethod
    def of(cls, node: Any) -> "StoredMatrix":
        if isinstance(node, zarr.Array):
            return cls(node, node.shape)
        if node.attrs.get("encoding-type") != "csr_matrix":
            raise InputError(f"{node.store_path} is neither an array nor a CSR matrix.")
        return cls(node["data"], tuple(node.attrs["shape"]), node["indices"], node["indptr"])

    @property
    def _arrays(self) -> list[zarr.Array]:
        return [array for array in (self.data, self.indices, self.indptr) if array is not None]

    @property
    def urls(self) -> tuple[str, ...]:
        """Of its folders, where another process could change them."""
        store = self.data.store
        if isinstance(store, FsspecStore) and "s3" in store.fs.protocol:
            return tuple(f"s3://{store.path}/{array.path}".rstrip("/") for array in self._arrays)
        if isinstance(store, LocalStore):
            return tuple(str(store.root / array.path) for array in self._arrays)
        return ()

    def checked(self, refuses: bool = False) -> "StoredMatrix":
        """Warn of unwritten chunks. If it `refuses`, rows that have none are errors."""
        for array in self._arrays:
            check_written(array, refuses and (array.ndim > 1 or self.sparse))
        return self

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype if self.data.dtype.kind != "T" else np.dtype(object)

    @property
    def sparse(self) -> bool:
        return self.indptr is not None

    @property
    def size(self) -> int:
        return self.data.size

    @property
    def row_bytes(self) -> float:
        """A row's size once it is floating point."""
        entry = max(4, self.data.dtype.itemsize) + 4 * self.sparse
        return max(4, self.data.size * entry / max(self.shape[0], 1))

    def read(self, start: int, stop: int) -> Matrix:
        if self.indptr is None or self.indices is None:
            return read_range(self.data, slice(start, stop))
        indptr = read_range(self.indptr, slice(start, stop + 1))
        entries = slice(int(indptr[0]), int(indptr[-1]))
        indices = read_range(self.indices, entries)
        parts = (read_range(self.data, entries), indices, indptr - indptr[0])
        return sparse.csr_array(parts, shape=(stop - start, self.shape[1]))

    def column(self, name: str, resources: Resources) -> Column:
        """The matrix in shards that follow its chunks, unless those are far too large."""
        rows = resources.shard_rows(self.shape[0], self.row_bytes)
        chunk = self.data.chunks[0]
        if self.indptr is None and chunk * self.row_bytes <= resources.thread_memory / 8:
            rows = max(1, rows // chunk) * chunk
        bounds = np.append(np.arange(0, max(self.shape[0], 1), rows), self.shape[0])
        shards = [_StoredRows(self, name, *edges) for edges in pairwise(bounds.tolist())]
        return Column(Sharded(bounds, shards), name, self.dtype, self.shape[1:], self.sparse)


@dataclass(frozen=True, eq=False)
class _StoredRows(Shard):
    matrix: StoredMatrix
    name: str
    start: int
    stop: int

    @property
    def in_memory(self) -> bool:
        return isinstance(self.matrix.data.store, MemoryStore)

    def read(self) -> Table:
        return {self.name: self.matrix.read(self.start, self.stop)}

    @property
    def _can_map(self) -> bool:
        return not self.matrix.sparse and can_map(self.matrix.data)

    def view(self) -> Table:
        rows = mapped_rows(self.matrix.data, self.start, self.stop) if self._can_map else None
        return self.read() if rows is None else {self.name: rows}

    def stretches(self) -> list[Shard]:
        if not self._can_map:
            return [self]
        step = self.matrix.data.chunks[0]
        edges = [self.start, *range((self.start // step + 1) * step, self.stop, step), self.stop]
        return [_StoredRows(self.matrix, self.name, *pair) for pair in pairwise(edges)]

    def cut(self, start: int, stop: int) -> Shard:
        return _StoredRows(self.matrix, self.name, self.start + start, self.start + stop)


def stored_column(node: object, name: str) -> Column:
    return StoredMatrix.of(node).checked().column(name, Resources.available())
