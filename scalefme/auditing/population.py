"""The rows that an audit speaks for: those of a fit that have no label. They stay in shards."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from scalefme.data.columns import Column, Results, as_table, values_at
from scalefme.data.statistics import checksum, random_keys
from scalefme.engine.shards import Mapped, Sharded, side_by_side
from scalefme.engine.shuffle import for_each_shard
from scalefme.engine.tables import Table, concatenate, length, take
from scalefme.engine.tasks import add

_TIE_SEED = 2**32 - 1  # which no audit's own seed is
_RANKED_ROWS, _LEVELS = 50_000, 200


class Judge(ABC):
    """What an answer is for one kind of target, and when a prediction counts as right."""

    columns: ClassVar[tuple[str, ...]]  # of the results that it reads, if they have them
    counts_shares: ClassVar[bool] = True  # or else `estimates` are measurements

    @abstractmethod
    def is_given(self, table: Table) -> np.ndarray:
        """Which rows the fit was told of."""

    def confidence(self, table: Table) -> np.ndarray:
        """By which rows are accepted."""
        return table["confidence"]

    @abstractmethod
    def predictions(self, table: Table) -> list:
        """As a person would answer."""

    @abstractmethod
    def answer(self, value: object) -> object:
        """A person's answer in the form of a prediction, or None if it is blank."""

    def is_right(self, prediction: Any, answer: Any) -> bool:
        """Whether they agree."""
        return bool(prediction == answer)

    @abstractmethod
    def remark(self, answers: Sequence[Any]) -> str:
        """What a reader of the certificate should know of these answers, if anything."""

    @abstractmethod
    def estimates(self, table: Table) -> np.ndarray:
        """For each row, what the model expects `indicators` to be."""

    @abstractmethod
    def indicators(self, answers: Sequence[object]) -> np.ndarray:
        """A row for each answer or prediction, with a column for each class."""

    @abstractmethod
    def given(self, table: Table) -> np.ndarray:
        """The `indicators` of the given labels."""


def _ranks(table: Table, start: int, judge: Judge) -> np.ndarray:
    """Complex numbers sort by their real part first, so that a random key breaks every tie."""
    ties = random_keys(start + np.arange(length(table)), _TIE_SEED)
    return judge.confidence(table).astype(float) + 1j * ties


def _lowest_keys(table: Table, start: int, judge: Judge, seed: int, count: int) -> Table:
    rows = start + np.flatnonzero(~judge.is_given(table))
    keys = random_keys(rows, seed)
    return take({"rows": rows, "keys": keys}, np.argsort(keys)[:count])


def _some_ranks(table: Table, start: int, judge: Judge, rate: float) -> np.ndarray:
    ranks = _ranks(table, start, judge)[~judge.is_given(table)]
    return ranks[ranks.imag < rate]


def _totals(table: Table, start: int, judge: Judge, thresholds: np.ndarray) -> Table:
    is_given = judge.is_given(table)
    ranks = np.sort(_ranks(table, start, judge)[~is_given])
    estimates = judge.estimates(take(table, ~is_given))
    return {
        "counts": len(ranks) - np.searchsorted(ranks, thresholds),
        "estimates": estimates.sum(axis=0, dtype=float),
        "doubts": (estimates * (1 - estimates)).sum(axis=0, dtype=float),
        "given": judge.given(take(table, is_given)).sum(axis=0, dtype=float),
    }


def _checksum(table: Table, start: int, judge: Judge) -> int:
    hashes = judge.confidence(table).astype(np.float32).view(np.uint32) + judge.is_given(table)
    return checksum(hashes, start)


def _accepted(table: Table, start: int, judge: Judge, least: complex, wrong: list[int]) -> Table:
    is_sure = (_ranks(table, start, judge) >= least) & ~judge.is_given(table)
    return {"accepted": is_sure & ~np.isin(start + np.arange(len(is_sure)), wrong)}


@dataclass(frozen=True, eq=False)
class Population:
    """The per-row `results` of one fit."""

    results: Results
    judge: Judge

    @cached_property
    def _table(self) -> Sharded:
        names = [name for name in self.judge.columns if name in self.results]
        return side_by_side(*(as_table(self.results[name], name) for name in names))

    def _each(self, function: Callable, *args: object) -> list:
        return for_each_shard(function, self._table, self.judge, *args)

    def __len__(self) -> int:
        return len(self._table)

    def draw(self, count: int, seed: int) -> list[int]:
        """Random rows. A larger `count` gives the same rows first."""
        found = concatenate(self._each(_lowest_keys, seed, count))
        return found["rows"][np.argsort(found["keys"])[:count]].tolist()

    def at(self, rows: Sequence[int]) -> Table:
        """A few rows, with their "rank". Only their shards are read."""
        numbers = np.array(rows, np.int64)
        names = [name for name in self.judge.columns if name in self.results]
        table = {n: values_at(as_table(self.results[n], n), n, numbers) for n in names}
        return table | {"rank": self.judge.confidence(table) + 1j * random_keys(numbers, _TIE_SEED)}

    def ids(self, rows: Sequence[int]) -> list:
        """Or the rows' numbers, if they have no ids."""
        if "ids" not in self.results:
            return list(rows)
        return values_at(as_table(self.results["ids"], "ids"), "ids", np.array(rows, int)).tolist()

    @cached_property
    def thresholds(self) -> np.ndarray:
        """The ranks that accept ever more rows, and in the end all. No answer moves them."""
        ranks = np.sort(np.concatenate(self._each(_some_ranks, _RANKED_ROWS / len(self))))[::-1]
        places = np.unique(np.arange(1, _LEVELS) * len(ranks) // _LEVELS)
        return np.append(ranks[places[places > 0] - 1], -np.inf)

    @cached_property
    def totals(self) -> Table:
        """The "counts" of rows at each threshold, and sums for the shares."""
        return add(*self._each(_totals, self.thresholds))

    @cached_property
    def mark(self) -> str:
        """A short name that another fit does not have."""
        return f"{zlib.crc32(str(sum(self._each(_checksum)) % 2**64).encode()):08x}"

    def accepted(self, least: complex, wrong: list[int]) -> Column | np.ndarray:
        """Which rows have at least that rank, and are not known to be `wrong`."""
        pairs = zip(self._table.shards, self._table.starts, strict=True)
        shards = [Mapped(_accepted, (own,), (at, self.judge, least, wrong)) for own, at in pairs]
        table = Sharded(self._table.bounds, shards, self._table.owner)
        column = Column(table, "accepted", np.dtype(bool))
        is_lazy = isinstance(self.results[self.judge.columns[0]], Column)
        return column if is_lazy else column.read()
