"""A checked stack of matrices in partitions, and passes over it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scalefme.core.results import State
from scalefme.data.aliases import Data
from scalefme.data.parameters import check_number
from scalefme.data.partitions import load_partitions, matrices, partition_rows
from scalefme.data.sources import DataSource, Rows
from scalefme.data.statistics import checksum, row_hashes
from scalefme.engine.execution import gather, map_reduce
from scalefme.engine.job import Job
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks
from scalefme.errors import InputError
from scalefme.io.opening import open_source
from scalefme.spd.geometry.algebra import batches, congruence
from scalefme.spd.geometry.space import Space, check_entries

MOST_CHANNELS = 2048
_LEAST_PARTITION_ENTRIES = 2**20


class View(NamedTuple):
    """The matrices P'XP, which are what the methods work on."""

    space: Space
    basis: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return congruence(self.space.clean(X), self.basis)

    def checked(self, X: np.ndarray, first: int, name: str = "X") -> Iterator[np.ndarray]:
        """New matrices, a batch at a time."""
        for at in batches(len(X), X[0].size):
            exact = check_entries(X[at], first + at.start, name)
            view = self._replace(space=self.space._replace(symmetrize=not exact))
            view.space.check_definite(X[at], first + at.start, name)
            yield view(X[at])

    def to_state(self) -> State:
        return self.space._asdict() | {"basis": self.basis}

    @classmethod
    def from_state(cls, state: State) -> "View":
        return cls(Space(state["scales"], state["null"], state["shrinkage"]), state["basis"])


def stack_batches(part: list) -> Iterator[tuple[slice, np.ndarray]]:
    """A partition's matrices, a few at a time, with their rows."""
    for rows, X in matrices(part):
        for at in batches(len(X), X[0].size):
            yield slice(rows.start + at.start, rows.start + at.stop), X[at]


def summarize(table: Table, start: int, name: str = "X") -> tuple[np.ndarray, int, int]:
    """The sum of the matrices, each at trace 1, how many batches are asymmetric, and a checksum."""
    X = table["X"]
    asymmetric = 0
    total = np.zeros(X.shape[1:])
    for at in batches(len(X), X[0].size):
        asymmetric += not check_entries(X[at], start + at.start, name)
        total += np.tensordot(1 / np.einsum("nii->n", X[at], dtype=np.float64), X[at], 1)
    return total, asymmetric, checksum(row_hashes(X.reshape(len(X), -1)), start)


def _check_definite(part: list, start: int, space: Space) -> None:
    for at, X in stack_batches(part):
        space.check_definite(X, start + at.start, "X")


def open_stack(X: Data) -> DataSource:
    source = open_source(X, ndim=3)
    if (side := source.shape[1]) > MOST_CHANNELS:
        raise InputError(f"The matrices have {side:,} rows; the limit is {MOST_CHANNELS:,}.")
    return source


def check_shrinkage(value: object) -> float:
    if (shrinkage := check_number("shrinkage", value, zero=True)) >= 1:
        raise InputError(f"shrinkage must be below 1; got {value}.")
    return shrinkage


@dataclass(frozen=True, eq=False)
class Stack:
    """Matrices that are known to be positive definite on their `space`."""

    job: Job
    rows: Rows
    parts: Blocks
    space: Space
    bounds: np.ndarray
    fingerprint: str

    @classmethod
    def read(cls, job: Job, rows: Rows, shrinkage: float, n_columns: int = 0) -> "Stack":
        """Two passes. A partition's tasks may hold `n_columns` numbers for each matrix."""
        with job.progress.step("read and check"):
            total, asymmetric, hashed = map_reduce(summarize, rows.table.blocks, rows.table.starts)
            space = Space.around(total, rows.dtype, float(shrinkage))._replace(
                symmetrize=asymmetric > 0
            )
            least_rows = max(1, _LEAST_PARTITION_ENTRIES // total.size)
            bounds = job.resources.partition_bounds(len(rows), max(n_columns, 64), least_rows)
            parts = partition_rows(job, rows, bounds)
            stack = cls(
                job, rows, parts, space, bounds, f"{len(total)}{rows.dtype}{hashed % 2**64}"
            )
            gather(_check_definite, stack.parts, stack.starts, space)
        return stack

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def starts(self) -> Blocks:
        return Blocks(self.bounds[:-1].tolist())

    def beside(self, table: Sharded, column: str) -> Blocks:
        """A column of another table, by this stack's partitions."""
        return load_partitions(table, column, self.bounds)
