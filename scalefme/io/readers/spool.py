"""A file that can only be read from start to end, as shards in a temporary folder."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalefme.data.columns import Column, column_of
from scalefme.engine import tables
from scalefme.engine.resources import MOST_SHARD_ROWS, setting
from scalefme.engine.shards import Shard, Sharded
from scalefme.engine.storage.temporary import TemporaryFolder
from scalefme.engine.tables import Table
from scalefme.errors import InputError

SHARD_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Local(Shard):
    """Rows on this machine's disk, which workers may not see. A job copies them for a cluster."""

    shard: Shard
    owner: TemporaryFolder

    @property
    def in_memory(self) -> bool:
        return True

    def read(self) -> Table:
        return self.shard.read()


_made: ContextVar[list[TemporaryFolder] | None] = ContextVar("made", default=None)


def spool_folder() -> TemporaryFolder:
    owner = TemporaryFolder()
    if (made := _made.get()) is not None:
        made.append(owner)
    return owner


@contextmanager
def removing_on_failure() -> Iterator[None]:
    """Remove what is spooled inside if the block fails. A traceback would keep it for long."""
    made: list[TemporaryFolder] = []
    token = _made.set(made)
    try:
        yield
    except BaseException:
        for owner in made:
            owner.remove()
        raise
    finally:
        _made.reset(token)
        if (outer := _made.get()) is not None:
            outer += made


def rows_at_once(row_bytes: float) -> int:
    return setting("shard-rows") or int(np.clip(SHARD_BYTES // row_bytes, 1, MOST_SHARD_ROWS))


def spool(batches: Iterable[Table]) -> dict[str, Column]:
    """The columns of all `batches`, or nothing if they have no rows."""
    owner = spool_folder()
    counts = [0]
    shards: dict[str, list[Shard]] = {}
    waiting: list[Table] = []
    layouts: dict[str, tuple] = {}

    def flush() -> None:
        table = tables.concatenate(waiting)
        for name, values in table.items():
            shards.setdefault(name, []).append(Local(owner.folder.write({name: values}), owner))
            dtype = np.dtype(object) if values.dtype.kind == "U" else values.dtype
            dtype = np.result_type(dtype, layouts.get(name, [dtype])[0])  # a later gap needs floats
            layouts[name] = dtype, values.shape[1:], sparse.issparse(values)
        counts.append(tables.length(table))
        waiting.clear()

    for batch in filter(tables.length, batches):
        waiting.append(batch)
        n_rows = sum(map(tables.length, waiting))
        size = sum(tables.n_bytes(values) for table in waiting for values in table.values())
        if 2 * n_rows > rows_at_once(max(1, size / n_rows)):
            flush()
    if waiting:
        flush()
    bounds = np.cumsum(counts)
    return {name: Column(Sharded(bounds, shards[name]), name, *layouts[name]) for name in shards}


def hold(batches: Iterable[Table]) -> dict[str, Column]:
    """Like `spool`, for rows that are in memory anyway."""
    table = tables.concatenate(list(batches))
    return {name: column_of(values, name) for name, values in table.items()}


def check_ids(ids: Column, place: Callable[[int], str]) -> None:
    """Refuse an id that two rows share. `place` says where a row is in its file."""

    def texts(shard: Shard) -> list[str]:
        return shard.read()[ids.name].astype(str).tolist()

    parts = (np.array([hash(text) for text in texts(shard)]) for shard in ids.table.shards)
    hashes = np.concatenate(list(parts))
    hashes.sort()
    suspects = set(hashes[1:][hashes[1:] == hashes[:-1]].tolist())
    seen = dict[str, int]()
    for shard, start in zip(ids.table.shards if suspects else (), ids.table.starts, strict=False):
        for row, text in enumerate(texts(shard), start):
            if hash(text) in suspects and seen.setdefault(text, row) != row:
                raise InputError(
                    f"{place(row)}: the id {text!r} is a duplicate of that at "
                    f"{place(seen[text])}. Make ids unique, or choose others with "
                    "open_dataset(ids=...)."
                )
