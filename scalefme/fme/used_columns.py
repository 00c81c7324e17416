"""Sparse rows without the columns that are empty in all of them, as most of hashed text's are."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from scalefme.core.inputs import Input
from scalefme.core.storable import Storable
from scalefme.data.sources import Rows
from scalefme.data.statistics import check_finite
from scalefme.engine.shards import Mapped
from scalefme.engine.tables import Matrix, Table

_LEAST_FEATURES = 4096
_MOST_USED = 0.5


def _narrowed(X: Matrix, used: np.ndarray) -> Matrix:
    entries = sparse.coo_array(X)
    places = np.searchsorted(used, entries.col).clip(max=len(used) - 1)
    is_used = used[places] == entries.col
    others = np.bincount(entries.row[~is_used], entries.data[~is_used] ** 2.0, X.shape[0])
    coordinates = entries.row[is_used].astype(np.int32), places[is_used].astype(np.int32)
    kept = sparse.csr_array((entries.data[is_used], coordinates), (X.shape[0], len(used)))
    dtype = np.result_type(X.dtype, np.float32)
    return sparse.hstack([kept, sparse.csr_array(np.sqrt(others)[:, None])], "csr", dtype)


def _narrow_shard(table: Table, used: np.ndarray, start: int) -> Table:
    check_finite(table["X"], start)  # while its columns have the user's numbers
    return {"X": _narrowed(table["X"], used)}


@dataclass(frozen=True, eq=False)
class UsedColumns(Storable):
    """A last column holds a new row's length in the others, so that its distances stay true."""

    used: np.ndarray
    n_features: int

    @classmethod
    def of(cls, data: Input) -> Self | None:
        """Those of the fit, or None if too few are empty to matter."""
        statistics, n_features = data.statistics, data.rows.n_features
        if not data.rows.sparse or n_features <= _LEAST_FEATURES:
            return None
        used = np.flatnonzero((statistics.squares > 0) | (statistics.mean != 0))
        return cls(used, n_features) if 0 < len(used) <= _MOST_USED * n_features else None

    def narrow(self, rows: Rows) -> Rows:
        """`rows` in these columns."""
        pairs = zip(rows.table.shards, rows.table.starts, strict=True)
        shards = [Mapped(_narrow_shard, (shard,), (self.used, start)) for shard, start in pairs]
        dtype = np.result_type(rows.dtype, np.float32)
        table = replace(rows.table, shards=shards)
        return Rows(table, len(self.used) + 1, dtype, True, rows.row_bytes)

    def narrow_input(self, data: Input) -> Input:
        """With what was measured of its rows."""
        whole = data.statistics
        statistics = replace(
            whole,
            mean=np.append(whole.mean[self.used], 0),
            squares=np.append(whole.squares[self.used], 0),
            sample=_narrowed(whole.sample, self.used),
        )
        memo = None if data.memo is None else data.memo.setdefault("used columns", {})
        return replace(data, rows=self.narrow(data.rows), statistics=statistics, memo=memo)

    def select(self, directions: np.ndarray) -> np.ndarray:
        """Rows of coefficients, in these columns."""
        return np.pad(directions[:, self.used], ((0, 0), (0, 1)))

    def widen(self, coefficients: np.ndarray) -> np.ndarray:
        """Rows of coefficients, with 0 for the other columns."""
        wide = np.zeros((len(coefficients), self.n_features))
        wide[:, self.used] = coefficients[:, :-1]
        return wide
