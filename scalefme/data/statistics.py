"""The first pass over X: it checks the values, and takes moments, a fingerprint and a sample."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from scalefme.data.sources import Rows
from scalefme.engine.execution import compute
from scalefme.engine.shards import split_rows
from scalefme.engine.tables import Matrix, Table, dense, stack
from scalefme.engine.tasks import map_blocks, tree_reduce
from scalefme.errors import InputError
from scalefme.kernels.moments import scan

_SAMPLE_BYTES = 2**26
_LEAST_SAMPLE, _MOST_SAMPLE = 8192, 65536


@dataclass(frozen=True, eq=False)
class Statistics:
    n_rows: int
    mean: np.ndarray
    squares: np.ndarray  # each column's sum of squares about its mean
    checksum: int
    sample: Matrix
    sample_rows: np.ndarray
    negative: tuple[int, int] | None  # the row and column of the first negative entry
    first: tuple[int, int] = (0, 0)  # some first rows, and their own checksum

    @property
    def fingerprint(self) -> str:
        """The same for the same values in the same order, whatever their type or chunks."""
        return f"{self.n_rows}x{len(self.mean)}-{self.checksum:016x}"

    @property
    def first_fingerprint(self) -> str:
        return replace(self, n_rows=self.first[0], checksum=self.first[1]).fingerprint


def check_finite(X: Matrix, first_row: int | None) -> None:
    if X.dtype.kind != "f":
        return
    values = X.data if sparse.issparse(X) else X
    if np.isfinite(values).all():
        return
    bad = np.argwhere(~np.isfinite(values))[0]
    row, column = bad if len(bad) == 2 else (X.tocoo().row[bad[0]], X.indices[bad[0]])
    value = "NaN" if np.isnan(values[tuple(bad)]) else "infinity"
    place = "" if first_row is None else f"row {first_row + row}, "
    raise InputError(f"X contains {value} in {place}column {column} (counting from 0).")


def _scramble(values: np.ndarray) -> np.ndarray:
    for _ in range(3):
        values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        values ^= values >> np.uint64(29)
    return values


def random_keys(rows: np.ndarray, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each row, so that a sample does not depend on the chunks."""
    return _scramble(rows.astype(np.uint64) ^ np.uint64(seed << 32)) / 2.0**64


def checksum(row_hashes: np.ndarray, first_row: int) -> int:
    """A sum over rows that depends on their order, and adds up over shards."""
    rows = np.arange(first_row, first_row + len(row_hashes), dtype=np.uint64)
    return int(_scramble(row_hashes.astype(np.uint64) ^ _scramble(rows)).sum())


def _scan_sparse(X: Matrix, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values = X.data.astype(np.float64) + 0.0  # no negative zero
    bits = values.view(np.uint64)
    running = np.zeros(X.nnz + 1, np.uint64)
    np.cumsum((bits ^ (bits >> np.uint64(32))) * keys[X.indices], out=running[1:])
    sums = np.bincount(X.indices, values, len(keys))
    return sums, np.bincount(X.indices, values**2, len(keys)), np.diff(running[X.indptr])


def row_hashes(X: Matrix) -> np.ndarray:
    keys = _column_keys(X)
    return (_scan_sparse(X, keys) if sparse.issparse(X) else scan(X, keys))[2]


def _column_keys(X: Matrix) -> np.ndarray:
    return _scramble(np.arange(X.shape[1], dtype=np.uint64)) | np.uint64(1)


def _first_negative(X: Matrix, start: int) -> tuple[int, int] | None:
    if X.dtype.kind == "u" or X.min() >= 0:
        return None
    row = int(np.argmax(dense(X.min(axis=1)) < 0))
    return start + row, int(np.argmax(dense(X[[row]]) < 0))


def _scan_shard(table: Table, start: int, sampled: np.ndarray, n_first: int) -> Statistics:
    X = table["X"]
    count = X.shape[0]
    if sparse.issparse(X):
        origin = 0.0
        sums, squares, hashes = _scan_sparse(X, _column_keys(X))
    else:
        origin = X[0]
        sums, squares, hashes = scan(X, _column_keys(X))
    if not np.isfinite(squares).all():
        check_finite(X, start)
        column = np.argmin(np.isfinite(squares))
        raise InputError(f"Column {column} of X is too large to square: scale it down.")
    squares = np.maximum(squares - sums**2 / count, 0)
    mean = origin + sums / count
    sample = (X[sampled], start + sampled)
    negative = _first_negative(X, start)
    first = n_first, checksum(hashes[: max(0, n_first - start)], start)
    return Statistics(count, mean, squares, checksum(hashes, start), *sample, negative, first)


def _merge(*parts: Statistics) -> Statistics:
    count = sum(part.n_rows for part in parts)
    origin = parts[0].mean
    mean = origin + sum(part.n_rows * (part.mean - origin) for part in parts) / count
    return Statistics(
        count,
        mean,
        np.sum([part.squares + part.n_rows * (part.mean - mean) ** 2 for part in parts], axis=0),
        sum(part.checksum for part in parts) % 2**64,
        stack([part.sample for part in parts]),
        np.concatenate([part.sample_rows for part in parts]),
        next((part.negative for part in parts if part.negative), None),
        (parts[0].first[0], sum(part.first[1] for part in parts) % 2**64),
    )


def scan_rows(rows: Rows, seed: int, n_first: int = 0) -> Statistics:
    size = np.clip(len(rows) // 8, _LEAST_SAMPLE, _MOST_SAMPLE)
    # Sized as float32, so that the type of X does not change the sample.
    row_bytes = rows.row_bytes if rows.sparse else 4 * rows.n_features
    size = min(len(rows), size, max(1024, int(_SAMPLE_BYTES / row_bytes)))
    sampled = np.sort(np.random.default_rng(seed).choice(len(rows), size, replace=False))
    table = rows.table
    parts = map_blocks(
        _scan_shard, table.blocks, table.starts, split_rows(sampled, table.bounds), n_first
    )
    return compute(tree_reduce(_merge, parts))[0]
