"""A graph: its weights in an order that suits the solvers, and its stored form."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from scalefme.data.columns import Column
from scalefme.data.sources import is_path
from scalefme.data.survey import checksum, row_hashes
from scalefme.engine.job import Job
from scalefme.engine.shards import Sharded, side_by_side
from scalefme.engine.tables import Table
from scalefme.graph.settings import GraphSettings

_INDEX, _FLOAT = np.dtype(np.int32), np.dtype(np.float64)


@dataclass(eq=False, repr=False, kw_only=True)
class Graph:
    """A k-nearest-neighbour graph, made by `knn_graph`. Pass it, or its saved path, as `graph=`.

    Attributes
    ----------
    neighbors : array of shape (n, k)
        Each row's neighbours as row numbers, nearest first. Lazy for out-of-core input.
    recall : float
        The share of true neighbours that the graph holds, measured on a sample of rows.
    """

    recall: float
    _fingerprint: str  # of the rows, or of the weights when the user gave those
    _settings: GraphSettings | None  # None when the user gave the weights
    _positions: Sharded  # by row: "position"
    _lists: Sharded  # by position: "row" and, with settings, "neighbors" and "squares"
    _weights: Sharded  # by position: "S"
    _cells: Table | None = None
    _neighbors: Sharded | None = None  # by row: "neighbors"
    _lazy: bool = False
    _token: str = ""  # tells this build from another of the same rows
    _transient: bool = False  # opened for one fit, so no later fit can use the memo
    # What fits work out from this graph and its rows alone, for the next fit to reuse.
    _memo: dict[Any, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Graph({len(self._weights):,} rows, recall={self.recall:.3f})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_memo": {}}

    def _columns(self) -> dict[str, Column]:
        assert self._settings is not None and self._neighbors is not None
        n_rows, k = len(self._weights), self._settings.n_neighbors
        return {
            "neighbors": Column(self._neighbors, "neighbors", _INDEX, (k,)),
            "position": Column(self._positions, "position", _INDEX),
            "ordered/row": Column(self._lists, "row", _INDEX),
            "ordered/neighbors": Column(self._lists, "neighbors", _INDEX, (k,)),
            "ordered/squares": Column(self._lists, "squares", _FLOAT, (k,)),
            "ordered/weights": Column(self._weights, "S", _FLOAT, (n_rows,), sparse=True),
        }

    @property
    def neighbors(self) -> Any:
        column = self._columns()["neighbors"]
        return column.to_dask() if self._lazy else column.read()

    def to_scipy(self) -> sparse.csr_array:
        """The symmetric weights S in the input's row order. This gathers them in this process."""
        positions = self._positions.read()["position"]
        weights = self._weights.read()["S"][positions][:, positions]
        weights.sort_indices()
        return weights

    def save(self, path: Any, *, overwrite: bool = False) -> None:
        """Write the graph as a zarr group, which `scalefme.load` and `graph=` read."""
        from scalefme.data.zarr_writing import new_store, write_array

        assert self._settings is not None
        description = {
            "recall": self.recall,
            "fingerprint": self._fingerprint,
            "settings": asdict(self._settings),
            "cells": sorted(self._cells or ()),
            "lazy": self._lazy,
            "token": self._token,
        }
        with new_store(path, overwrite, "graph", description) as group:
            for name, column in self._columns().items():
                write_array(group, name, column)
            for name, array in (self._cells or {}).items():
                write_array(group, f"cells/{name}", array)


def load_graph(path: Any) -> Graph:
    from scalefme.data.zarr_reading import member, open_ours, read_range, stored_column

    group, description = open_ours(path, "graph")

    def table(name: str, column: str) -> Sharded:
        return stored_column(member(group, name), column).table

    cells = {name: read_range(member(group, f"cells/{name}")) for name in description["cells"]}
    return Graph(
        recall=description["recall"],
        _fingerprint=description["fingerprint"],
        _settings=GraphSettings(**description["settings"]),
        _positions=table("position", "position"),
        _lists=side_by_side(*(table(f"ordered/{n}", n) for n in ("squares", "neighbors", "row"))),
        _weights=table("ordered/weights", "S"),
        _cells=cells or None,
        _neighbors=table("neighbors", "neighbors"),
        _lazy=description["lazy"],
        _token=description["token"],
    )


def check_size(size: int, name: str, n_rows: int) -> None:
    if size != n_rows:
        raise ValueError(f"{name} has the wrong size: {size} rows, and X has {n_rows}.")


def weights_of(matrix: Any, name: str) -> sparse.csr_array:
    """A user's graph as a float64 CSR matrix, or an error that names an entry at fault."""
    if is_path(matrix):
        matrix = load_graph(matrix)
    if isinstance(matrix, Graph):
        return matrix.to_scipy()
    if not sparse.issparse(matrix):
        raise ValueError(
            f"{name} must be a Graph, the path of a saved one, or a SciPy sparse matrix of "
            f"weights; got {type(matrix).__name__}."
        )
    if matrix.shape != (matrix.shape[0],) * 2:
        raise ValueError(f"{name} has the wrong size: its shape is {matrix.shape}, not square.")
    matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    matrix.sum_duplicates()

    def refuse(entries: Any, bad: np.ndarray, fault: str) -> None:
        if bad.any():
            row, column = (axis[np.argmax(bad)] for axis in entries.tocoo().coords)
            raise ValueError(f"{name} {fault}: entry ({row}, {column}) is {matrix[row, column]}.")

    refuse(matrix, ~np.isfinite(matrix.data), "has a weight that is not finite")
    refuse(matrix, matrix.data < 0, "has a negative weight")
    gaps = matrix - matrix.T
    limit = 1e-6 * np.abs(matrix.data).max(initial=0)
    refuse(gaps, np.abs(gaps.data) > limit, "is not symmetric (use (S + S.T) / 2)")
    return (matrix + matrix.T) / 2  # drops rounding noise, and changes nothing else


def fingerprint_of_matrix(matrix: sparse.csr_array) -> str:
    return f"{checksum(row_hashes(matrix), 0):016x}"


def _graph_of_matrix(matrix: sparse.csr_array, bounds: np.ndarray) -> Graph:
    """A user's weights, in an order that keeps most edges inside a partition."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    rows = reverse_cuthill_mckee(matrix, symmetric_mode=True).astype(np.int32)
    return Graph(
        recall=np.nan,
        _fingerprint=fingerprint_of_matrix(matrix),
        _settings=None,
        _transient=True,
        _positions=Sharded.of({"position": np.argsort(rows).astype(np.int32)}).recut(bounds),
        _lists=Sharded.of({"row": rows}).recut(bounds),
        _weights=Sharded.of({"S": matrix[rows][:, rows]}).recut(bounds),
    )


def open_graph(job: Job, graph: Any, n_rows: int) -> Graph:
    """What users pass as `graph=`, checked for its size, and readable by the job's workers."""
    if is_path(graph):
        graph = replace(load_graph(graph), _transient=True)
    elif not isinstance(graph, Graph):
        matrix = weights_of(graph, "graph")
        check_size(matrix.shape[0], "graph", n_rows)
        graph = _graph_of_matrix(
            matrix, job.resources.shard_bounds(n_rows, 8 + 12 * matrix.nnz / n_rows)
        )
    check_size(len(graph._weights), "graph", n_rows)
    return replace(
        graph,
        _positions=job.reachable(graph._positions),
        _lists=job.reachable(graph._lists),
        _weights=job.reachable(graph._weights),
    )
