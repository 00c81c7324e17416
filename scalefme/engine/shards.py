"""Shards: small descriptions of where some rows are, read inside the task that uses them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from scalefme.engine import tables
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, Inline


class Shard(ABC):
    @property
    def in_memory(self) -> bool:
        """Whether sending this description to a worker would send the data too."""
        return False

    @abstractmethod
    def read(self) -> Table: ...

    def view(self) -> Table:
        """The same, for a short look: the arrays may keep a file open."""
        return self.read()

    def stretches(self) -> list["Shard"]:
        """Its rows, cut where that lets each `view` do without a copy."""
        return [self]

    def cut(self, start: int, stop: int) -> "Shard":
        return Mapped(tables.take, (self,), (slice(start, stop),))


@dataclass(frozen=True, eq=False)
class Held(Shard):
    table: Table

    @property
    def in_memory(self) -> bool:
        return True

    def read(self) -> Table:
        return self.table


@dataclass(frozen=True, eq=False)
class Mapped(Shard):
    """`function(*tables of shards, *args)`."""

    function: Callable[..., Table]
    shards: tuple[Shard, ...]
    args: tuple = ()

    @property
    def in_memory(self) -> bool:
        return any(shard.in_memory for shard in self.shards)

    def read(self) -> Table:
        return self.function(*(shard.read() for shard in self.shards), *self.args)

    def view(self) -> Table:
        return self.function(*(shard.view() for shard in self.shards), *self.args)


@dataclass(frozen=True, eq=False)
class Joined(Shard):
    shards: tuple[Shard, ...]

    @property
    def in_memory(self) -> bool:
        return any(shard.in_memory for shard in self.shards)

    def read(self) -> Table:
        return tables.concatenate([shard.read() for shard in self.shards])


def read(shard: Shard) -> Table:
    return shard.read()


def reading(shards: Sequence[Shard]) -> Blocks:
    return Blocks(Inline(read, shard) for shard in shards)


def _select(table: Table, names: dict[str, str]) -> Table:
    return {new: table[old] for new, old in names.items()}


@dataclass(frozen=True, eq=False)
class Sharded:
    """A table cut by rows. Shard i holds rows `bounds[i]` to `bounds[i + 1]`."""

    bounds: np.ndarray
    shards: Sequence[Shard]
    owner: object = field(default=None, repr=False)  # keeps a temporary folder alive

    @classmethod
    def of(cls, table: Table) -> "Sharded":
        return cls(np.array([0, tables.length(table)]), [Held(table)])

    def __len__(self) -> int:
        return int(self.bounds[-1])

    @property
    def starts(self) -> Blocks:
        return Blocks(self.bounds[:-1].tolist())

    @property
    def blocks(self) -> Blocks:
        return reading(self.shards)

    def window(self, start: int, stop: int) -> Shard:
        first = int(np.searchsorted(self.bounds[1:-1], start, side="right"))
        last = max(first, int(np.searchsorted(self.bounds[1:-1], stop, side="left")))
        parts = []
        for index in range(first, last + 1):
            low, high = self.bounds[index : index + 2].tolist()
            shard = self.shards[index]
            if start > low or stop < high:
                shard = shard.cut(max(start, low) - low, min(stop, high) - low)
            parts.append(shard)
        return parts[0] if len(parts) == 1 else Joined(tuple(parts))

    def recut(self, bounds: np.ndarray) -> "Sharded":
        shards = [self.window(start, stop) for start, stop in pairwise(bounds.tolist())]
        return replace(self, bounds=bounds, shards=shards)

    def map(self, function: Callable[..., Table], *args: object) -> "Sharded":
        """Apply a row-wise function whenever a shard is read."""
        return replace(self, shards=[Mapped(function, (shard,), args) for shard in self.shards])

    def select(self, *names: str, **renamed: str) -> "Sharded":
        return self.map(_select, {name: name for name in names} | renamed)

    def read(self) -> Table:
        """Every row, in this process."""
        return Joined(tuple(self.shards)).read()


def _union(*parts: Table) -> Table:
    return {name: column for table in parts for name, column in table.items()}


def side_by_side(first: Sharded, *others: Sharded) -> Sharded:
    """The columns of several tables, in the first one's shards."""
    shards = zip(first.shards, *(other.recut(first.bounds).shards for other in others), strict=True)
    return replace(first, shards=[Mapped(_union, parts) for parts in shards])


def split_rows(rows: np.ndarray, bounds: np.ndarray) -> Blocks:
    """Sorted row numbers, as each shard's own."""
    cuts = np.searchsorted(rows, bounds)
    return Blocks(rows[a:b] - low for (a, b), low in zip(pairwise(cuts), bounds, strict=False))
