"""A symmetric matrix on the graph, cut into partitions."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from scalefme.engine.execution import map_reduce
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Matrix, Table
from scalefme.engine.tasks import Blocks, fuse_blocks, map_blocks
from scalefme.kernels.csr import Edges, combine
from scalefme.solvers.sparse.halo import Exchange


def entry_rows(S: Matrix) -> np.ndarray:
    return np.repeat(np.arange(S.shape[0], dtype=np.int32), np.diff(S.indptr))


def select_entries(
    S: Matrix, chosen: np.ndarray, columns: np.ndarray | None = None, width: int = 0
) -> Matrix:
    """With their own columns, or with `columns` of that `width`."""
    at = np.flatnonzero(chosen)
    columns, width = (S.indices[at], S.shape[1]) if columns is None else (columns, width)
    parts = (S.data[at], columns.astype(np.int32), np.searchsorted(at, S.indptr).astype(np.int32))
    return sparse.csr_array(parts, shape=(S.shape[0], width))


def split_partition(table: Table, start: int, laplacian: bool) -> Table:
    """A partition of M = diag("diagonal") - ["inner", "outer"], where "outer" acts on the halo."""
    S = table["S"] if laplacian else -table["S"]
    S = S if S.has_sorted_indices else S.sorted_indices()
    count = S.shape[0]
    columns = S.indices - start
    outside = (columns < 0) | (columns >= count)
    inside = ~outside & (columns != entry_rows(S))
    halo, halo_columns = np.unique(S.indices[outside], return_inverse=True)
    inner = select_entries(S, inside, columns[inside], count)
    outer = select_entries(S, outside, halo_columns, len(halo))
    loops = S.diagonal(start)
    diagonal = inner.sum(axis=1) + outer.sum(axis=1) if laplacian else -loops
    with np.errstate(over="ignore"):
        if np.array_equal(S.data, S.data.astype(np.float32)):  # less to hold, and to stream
            inner, outer = inner.astype(np.float32), outer.astype(np.float32)
    return {name: table[name] for name in table if name != "S"} | {
        "inner": inner,
        "outer": outer,
        "diagonal": diagonal,
        "degree": diagonal + loops if loops.any() else diagonal,
        "halo": halo,
        "boundary": np.flatnonzero(np.diff(outer.indptr)),
    }


def edge_sums(part: Table, x: np.ndarray, halo: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """For each row of a partition, the weighted sum of its neighbours' rows, as a new array."""
    return combine(Edges.of(part["inner"]), x, Edges.of(part["outer"]), halo, dtype=dtype)


def product(part: Table, diagonal: np.ndarray, x: np.ndarray, halo: np.ndarray) -> np.ndarray:
    """A partition's rows of (diag(`diagonal`) - edges) x."""
    inner, outer = Edges.of(part["inner"]), Edges.of(part["outer"])
    return combine(inner, x, outer, halo, factors=(diagonal, -1), dtype=np.float64)


def _multiply(part: Table, x: np.ndarray, halo: np.ndarray) -> np.ndarray:
    return product(part, part["diagonal"], x, halo)


def scale_entries(matrix: Matrix, rows: np.ndarray, columns: np.ndarray | None = None) -> Matrix:
    """diag(rows) @ matrix @ diag(columns), in the type of `rows`, sharing the indices."""
    data = matrix.data * np.repeat(rows, np.diff(matrix.indptr))
    if columns is not None:
        data *= columns[matrix.indices]
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def _inverse_root(part: Table) -> np.ndarray:
    degree = part["degree"]
    return np.divide(1, np.sqrt(degree), out=np.zeros_like(degree), where=degree > 0)


def _normalize(part: Table, scale: np.ndarray, halo_scale: np.ndarray) -> Table:
    return part | {
        "inner": scale_entries(part["inner"], scale, scale),
        "outer": scale_entries(part["outer"], scale, halo_scale),
        "diagonal": np.where(scale > 0, part["diagonal"] * scale * scale, 1),
        "scale": scale,
    }


def _mean_diagonal(parts: Blocks, bounds: np.ndarray) -> float:
    return float(map_reduce(np.sum, parts["diagonal"]) / bounds[-1]) or 1.0


@dataclass(frozen=True, eq=False)
class GraphMatrix:
    """M = diag("diagonal") - ["inner", "outer"], with one table of those for each partition."""

    bounds: np.ndarray
    parts: Blocks
    kind: str  # "unnormalized" or "normalized" for a Laplacian, and otherwise "general"
    mean_degree: float  # the mean of the diagonal, or 1 if that is 0
    exchange: Exchange
    unnormalized: "GraphMatrix | None" = None
    memo: dict = field(default_factory=dict)  # what solvers keep from one solve to the next

    @classmethod
    def partition(cls, matrix: Sharded, bounds: np.ndarray, laplacian: bool) -> "GraphMatrix":
        """The Laplacian D - S of the symmetric `matrix` ("S") or, if not `laplacian`, S itself."""
        blocks = matrix.recut(bounds).blocks
        starts = Blocks(bounds[:-1].tolist())
        parts = map_blocks(split_partition, blocks, starts, laplacian).pinned().cached()
        kind = "unnormalized" if laplacian else "general"
        return cls(bounds, parts, kind, _mean_diagonal(parts, bounds), Exchange.plan(parts, bounds))

    def halo(self, x: Blocks) -> Blocks:
        """For each partition, the rows of `x` outside it that it has edges to."""
        return self.exchange.halo(x)

    def multiply(self, x: Blocks) -> Blocks:
        return fuse_blocks(_multiply, self.parts, x, self.halo(x))

    def normalized(self) -> "GraphMatrix":
        """I - D^-1/2 S D^-1/2."""
        scale = map_blocks(_inverse_root, self.parts)
        parts = map_blocks(_normalize, self.parts, scale, self.halo(scale)).cached()
        mean = _mean_diagonal(parts, self.bounds)
        return GraphMatrix(self.bounds, parts, "normalized", mean, self.exchange, self)
