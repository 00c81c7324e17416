"""Where tasks put their results: this process's memory, or files that every worker can read."""

import os
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import google_crc32c
import numpy as np
from fsspec import AbstractFileSystem

from scalefme.engine import tables
from scalefme.engine.shards import Held, Mapped, Shard
from scalefme.engine.storage.filesystems import filesystem, is_local, make_folder, writing_to
from scalefme.engine.tables import Table
from scalefme.errors import MissingFileError, StorageError

_MORE_ROOM = "Make room there, or set TMPDIR, or the workdir if you gave one, to a larger disk."


@dataclass(frozen=True, eq=False)
class Piece(Shard):
    """One encoded table: a byte range of a file."""

    url: str
    start: int
    stop: int
    checksum: int

    def _bytes(self, mapped: bool) -> np.ndarray:
        fs, path = filesystem(self.url)
        size = self.stop - self.start
        if not is_local(fs):  # in one request
            return np.frombuffer(fs.cat_file(path, start=self.start, end=self.stop), np.uint8)
        if mapped and os.path.getsize(path) >= self.stop:  # several times as fast as a copy
            return np.asarray(np.memmap(path, np.uint8, "r", self.start, size))
        # NumPy asks for huge pages. Filling fresh small ones took longer than the copy itself.
        return np.fromfile(path, np.uint8, size, offset=self.start)

    def view(self) -> Table:
        return self._decoded(mapped=True)

    def read(self) -> Table:
        return self._decoded(mapped=False)

    def _decoded(self, mapped: bool) -> Table:
        try:
            data = self._bytes(mapped)
        except FileNotFoundError:
            raise MissingFileError(
                f"{self.url} is gone. A lazy result lasts only as long as its work folder: "
                "call save() first to keep it."
            ) from None
        data.flags.writeable = False
        if len(data) != self.stop - self.start or google_crc32c.value(data) != self.checksum:
            raise StorageError(f"{self.url} is damaged: delete its work folder and run again.")
        return tables.decode(data)


class Scratch:
    """Scratch space in this process's memory."""

    def child(self, name: str) -> "Scratch":
        return self

    def write(self, table: Table) -> Shard:
        return Held(table)

    def write_groups(self, table: Table, groups: Sequence[np.ndarray]) -> list[Shard]:
        """One shard for each list of rows."""
        return [Mapped(tables.take, (Held(table),), (rows,)) for rows in groups]

    def remove(self) -> None:
        """Memory is freed with the last shard that refers to it."""


@dataclass(frozen=True)
class Folder(Scratch):
    """Scratch space in files. Each write makes a new file, so a repeated task harms nothing."""

    url: str

    @property
    def location(self) -> tuple[AbstractFileSystem, str]:
        return filesystem(self.url)

    def child(self, name: str) -> "Folder":
        # Made here rather than on writing, so that a late task cannot revive a removed folder.
        child = Folder(f"{self.url}/{name}")
        with writing_to(self.url, _MORE_ROOM):
            make_folder(*child.location)
        return child

    def write(self, table: Table) -> Shard:
        return self._write_all([table])[0]

    def write_groups(self, table: Table, groups: Sequence[np.ndarray]) -> list[Shard]:
        return self._write_all(tables.take(table, rows) for rows in groups)

    def _write_all(self, contents: Iterable[Table]) -> list[Shard]:
        fs, path = self.location
        name = uuid.uuid4().hex
        pieces: list[Shard] = []
        start = 0
        with writing_to(self.url, _MORE_ROOM), fs.open(f"{path}/{name}", "wb") as file:
            for table in contents:
                data = tables.encode(table)
                file.write(data.data)
                stop = start + len(data)
                pieces.append(Piece(f"{self.url}/{name}", start, stop, google_crc32c.value(data)))
                start = stop
        return pieces

    def remove(self) -> None:
        fs, path = self.location
        with suppress(FileNotFoundError):
            fs.rm(path, recursive=True)
