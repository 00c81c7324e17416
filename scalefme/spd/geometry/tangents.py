"""Matrices as points E of a flat space, where neighbours, clusters and a start are cheap to find.

E is log(P'XP), or P'XP itself for the Frobenius metric.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from scalefme.data.sources import Rows
from scalefme.data.statistics import random_keys
from scalefme.engine.execution import gather, map_reduce
from scalefme.engine.job import materialize
from scalefme.engine.resources import setting
from scalefme.engine.shards import Sharded, split_rows
from scalefme.engine.shuffle import fetch_rows
from scalefme.engine.storage.scratch import Scratch
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks, map_blocks
from scalefme.kernels.packing import pack
from scalefme.spd.geometry.algebra import batches, logm
from scalefme.spd.geometry.stack import Stack, View, stack_batches

# Beyond this many numbers in all, points keep only their leading principal components.
_MOST_ENTRIES, _COMPONENTS = 2**24, 128
_SAMPLE_ROWS, _SAMPLE_ENTRIES = 2048, 2**23


class Flattener(NamedTuple):
    view: View
    logarithm: bool

    def of_viewed(self, Z: np.ndarray) -> np.ndarray:
        return logm(Z) if self.logarithm else Z

    def __call__(self, X: np.ndarray) -> np.ndarray:
        parts = (self.of_viewed(self.view(X[at])) for at in batches(len(X), X[0].size))
        return np.concatenate(list(parts))

    def table(self, table: Table) -> Table:
        return {"X": self(table["X"])}


def _sampled(table: Table, rows: np.ndarray, flatten: Flattener) -> list[np.ndarray]:
    return [pack(flatten(table["X"][rows]))] if len(rows) else []


def _points(table: Table, flatten: Flattener, frame: Table) -> Table:
    X = table["X"]
    points = []
    for at in batches(len(X), X[0].size):
        centered = (pack(flatten(X[at])) - frame["origin"]) / frame["unit"]
        points.append(
            (centered @ frame["axes"]).astype(np.float32) if "axes" in frame else centered
        )
    return {"X": np.concatenate(points)}


def flat_points(stack: Stack, scratch: Scratch, flatten: Flattener, seed: int) -> Rows:
    """Rows whose distances are in proportion to those of E, or near that on large data."""
    table = stack.rows.table
    side = stack.space.rank
    width = side * (side + 1) // 2
    reduced = width > _COMPONENTS and len(stack) * width > setting("flat-entries", _MOST_ENTRIES)
    size = np.clip(_SAMPLE_ENTRIES // width, _COMPONENTS, _SAMPLE_ROWS) if reduced else 32
    rows = np.sort(np.random.default_rng(seed).choice(len(stack), min(size, len(stack)), False))
    found = gather(_sampled, table.blocks, split_rows(rows, table.bounds), flatten)
    sample = np.concatenate([points for part in found for points in part])
    origin = sample.mean(axis=0)
    frame = {"origin": origin, "unit": np.array([np.abs(sample).max() or 1])}
    if reduced:
        from sklearn.utils.extmath import randomized_svd

        frame["axes"] = randomized_svd(sample - origin, _COMPONENTS, random_state=seed)[2].T
        width = frame["axes"].shape[1]
    points = materialize(
        scratch, fuse_blocks(_points, table.blocks, flatten, stack.job.share(frame))
    )
    dtype = np.dtype(np.float32 if reduced else np.float64)
    return Rows(points, width, dtype, False, width * dtype.itemsize)


def _sum_of_squares(gaps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    side = gaps.shape[-1]
    return (weights[:, None, None] * gaps).reshape(-1, side).T @ gaps.reshape(-1, side)


def _variance(part: list, flatten: Flattener, center: np.ndarray) -> np.ndarray:
    shares = (
        _sum_of_squares(flatten(X) - center, -np.ones(len(X))) for _, X in stack_batches(part)
    )
    return sum(shares, start=np.zeros_like(center))


def scatter_about(stack: Stack, flatten: Flattener, center: np.ndarray) -> np.ndarray:
    """-sum (E_i - `center`)^2."""
    return map_reduce(_variance, stack.parts, flatten, center)


def _count_edges(table: Table) -> int:
    return table["S"].nnz


def _sample_edges(table: Table, start: int, share: float, seed: int) -> Table:
    edges = sparse.triu(table["S"], k=start + 1, format="coo")
    ends = np.stack([edges.row + start, edges.col]).astype(np.int64)
    chosen = random_keys(ends[0] * edges.shape[1] + ends[1], seed) < share
    wanted = np.union1d(ends[:, chosen], [start])  # never empty
    return {
        "wanted": wanted,
        "ends": np.searchsorted(wanted, ends[:, chosen]),
        "weights": edges.data[chosen],
    }


def _edge_scatter(edges: Table, fetched: Table, flatten: Flattener) -> np.ndarray:
    E = flatten(fetched["X"])
    (first, second) = edges["ends"]
    shares = (
        _sum_of_squares(E[first[at]] - E[second[at]], edges["weights"][at])
        for at in batches(len(first), E[0].size)
    )
    return sum(shares, start=np.zeros_like(E[0]))


def scatter_along(stack: Stack, flatten: Flattener, affinities: Sharded, seed: int) -> np.ndarray:
    """sum a_ij (E_i - E_j)^2. On large data a sample of edges stands in: whole matrices travel."""
    most_rows = max(1000, 2 * setting("flat-entries", _MOST_ENTRIES) // stack.rows.n_features**2)
    share = 1.0
    if len(stack) > most_rows:
        share = most_rows / map_reduce(_count_edges, affinities.blocks)
    table = affinities.recut(stack.bounds)
    edges: Blocks = map_blocks(_sample_edges, table.blocks, table.starts, share, seed).cached()
    scratch = stack.job.scratch.child("ends")
    fetched = fetch_rows(scratch, stack.rows.table, edges["wanted"])
    total = map_reduce(_edge_scatter, edges, fetched, flatten)
    scratch.remove()
    return total
