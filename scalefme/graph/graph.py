"""The graph that users build and hold, and its stored form."""

import uuid
from dataclasses import asdict, replace

import numpy as np
from scipy import sparse

from scalefme.data.aliases import Array, Data, PathLike, Seed
from scalefme.data.columns import Column
from scalefme.data.scales import warn_of_dominant_values
from scalefme.data.sources import DataSource
from scalefme.data.statistics import scan_rows
from scalefme.engine.job import Job, RunOptions
from scalefme.engine.shards import Sharded, side_by_side
from scalefme.engine.shuffle import permute
from scalefme.errors import InputError
from scalefme.graph.build import build_graph, extend_graph
from scalefme.graph.ordered import OrderedGraph
from scalefme.graph.settings import GraphSettings
from scalefme.prepare.encoders.objects import Encoder
from scalefme.prepare.recipe import Request
from scalefme.prepare.steps import graph_preparation, prepared_job

_INDEX, _FLOAT = np.dtype(np.int32), np.dtype(np.float64)


class Graph:
    """A k-nearest-neighbour graph, made by `knn_graph`. Pass it, or its saved path, as `graph=`.

    Attributes
    ----------
    neighbors : array of shape (n, k)
        Each row's neighbours as row numbers, nearest first. Lazy for out-of-core input.
    recall : float
        The share of true neighbours that the graph holds, measured on a sample of rows.

    Examples
    --------
    >>> import scalefme
    >>> graph = scalefme.knn_graph([[0], [1], [5], [7]], n_neighbors=1, weights="binary")
    >>> graph.to_scipy().toarray()[2]
    array([0., 0., 0., 1.])
    >>> graph.save("graph.zarr")
    >>> scalefme.load("graph.zarr")
    Graph(4 rows, recall=1.000)
    """

    def __init__(
        self,
        _ordered: OrderedGraph,
        _neighbors: Sharded,
        _lazy: bool,
        _preparation: dict | None = None,
    ) -> None:
        self._ordered, self._lazy = _ordered, _lazy
        self._preparation = _preparation  # of its rows, which a fit on it repeats
        self._neighbors = _neighbors  # by row
        self._memo: dict[tuple, object] = {}  # what a fit on this graph leaves for the next

    def __repr__(self) -> str:
        return f"Graph({len(self._neighbors):,} rows, recall={self.recall:.3f})"

    def __getstate__(self) -> dict:
        # The memo holds a reordered copy of X, which the next fit can make again.
        return vars(self) | {"_memo": {}}

    def _columns(self) -> dict[str, Column]:
        ordered = self._ordered
        assert ordered.settings is not None
        n_rows, k = len(ordered.weights), ordered.settings.n_neighbors
        return {
            "neighbors": Column(self._neighbors, "neighbors", _INDEX, (k,)),
            "position": Column(ordered.positions, "position", _INDEX),
            "ordered/row": Column(ordered.lists, "row", _INDEX),
            "ordered/neighbors": Column(ordered.lists, "neighbors", _INDEX, (k,)),
            "ordered/squares": Column(ordered.lists, "squares", _FLOAT, (k,)),
            "ordered/weights": Column(ordered.weights, "S", _FLOAT, (n_rows,), sparse=True),
        }

    @property
    def recall(self) -> float:
        return self._ordered.recall

    @property
    def neighbors(self) -> Array:
        column = self._columns()["neighbors"]
        return column.to_dask() if self._lazy else column.read()

    def to_scipy(self) -> sparse.csr_array:
        """The symmetric weights S in the input's row order. This gathers them in this process."""
        return self._ordered.to_scipy()

    def extend(self, X: Data, *, workdir: PathLike | None = None, verbose: bool = False) -> "Graph":
        """The graph of X, which holds this graph's rows followed by new ones. This one stays.

        Old rows get new neighbours too. `workdir` and `verbose` are as in `knn_graph`.
        """
        old = self._ordered
        with prepared_job(X, self, Request(), RunOptions(workdir, verbose)) as (job, source):
            with job.progress.step("read and check"):
                rows, n_old = source.rows(job), len(old.lists)
                statistics = scan_rows(rows, old.settings.seed if old.settings else 0, n_old)
            if len(rows) < n_old or statistics.first_fingerprint != old.fingerprint:
                raise InputError(
                    f"X must begin with the {n_old:,} rows that the graph was built from, but "
                    "their values or their order differ."
                )
            if len(rows) == n_old:
                return Graph(old, self._neighbors, self._lazy, self._preparation)
            by_row = job.readable_by_workers(self._neighbors)
            graph = extend_graph(job, rows, statistics, old.readable_by_workers(job), by_row)
            with job.progress.step("graph: keep"):
                return _persist(job, graph, source)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the graph as a zarr group, which `scalefme.load` and `graph=` read."""
        from scalefme.io.store.writing import new_store, write_array

        ordered = self._ordered
        assert ordered.settings is not None
        preparation = self._preparation or {}
        arrays = {name: value for name, value in preparation.items() if not isinstance(value, str)}
        description = {
            "preparation": {name: preparation[name] for name in preparation.keys() - arrays},
            "preparation_arrays": sorted(arrays),
            "recall": ordered.recall,
            "fingerprint": ordered.fingerprint,
            "settings": asdict(ordered.settings),
            "cells": sorted(ordered.cells or ()),
            "lazy": self._lazy,
            "token": ordered.token,
        }
        with new_store(path, overwrite, "graph", description) as group:
            for name, column in self._columns().items():
                write_array(group, name, column)
            for name, array in (ordered.cells or {}).items():
                write_array(group, f"cells/{name}", array)
            for name, array in arrays.items():
                write_array(group, name, array)


def load_graph(path: PathLike) -> Graph:
    from scalefme.io.store.reading import member, open_ours, read_range, stored_column

    group, description = open_ours(path, "graph")

    def table(name: str, column: str) -> Sharded:
        return stored_column(member(group, name), column).table

    cells = {name: read_range(member(group, f"cells/{name}")) for name in description["cells"]}
    ordered = OrderedGraph(
        table("position", "position"),
        side_by_side(*(table(f"ordered/{n}", n) for n in ("squares", "neighbors", "row"))),
        table("ordered/weights", "S"),
        description["fingerprint"],
        GraphSettings(**description["settings"]),
        description["recall"],
        cells or None,
        description["token"],
    )
    return Graph(
        ordered, table("neighbors", "neighbors"), description["lazy"], graph_preparation(path)
    )


def _persist(job: Job, graph: OrderedGraph, source: DataSource) -> Graph:
    lists = graph.lists
    neighbors = lists.select(neighbors="neighbor_rows").blocks
    by_row = permute(job.scratch, neighbors, lists.blocks["row"], lists.bounds)
    graph = replace(
        graph,
        positions=job.persist(graph.positions.blocks),
        lists=job.persist(lists.select("row", "neighbors", "squares").blocks),
        weights=job.persist(graph.weights.blocks),
        token=uuid.uuid4().hex,
    )
    return Graph(graph, job.persist(by_row.blocks), not source.in_memory, source.preparation)


def knn_graph(
    X: Data,
    *,
    n_neighbors: int = 10,
    metric: str = "euclidean",
    weights: str = "mutual",
    t: float | None = None,
    method: str = "auto",
    prepare: str = "auto",
    encoder: PathLike | Encoder | None = None,
    random_state: Seed = 0,
    workdir: PathLike | None = None,
    verbose: bool = False,
) -> Graph:
    """Build the k-nearest-neighbour graph of the rows of X. One graph serves many fits.

    Parameters
    ----------
    X : array, sparse matrix, DataFrame, Dask array, zarr array or path, of shape (n, d)
    n_neighbors : int
        Neighbours of each row, itself left out. With fewer rows, every other row.
    metric : {"euclidean", "cosine"}
        For "cosine", distances are the Euclidean ones between rows scaled to length 1.
    weights : {"mutual", "local", "heat", "binary"}
        "local" is exp(-4 d^2 / d_k^2), with d_k the row's distance to its last neighbour, made
        symmetric by the mean. "mutual" is sharper, favours rows that chose each other, and has mean
        degree 1. "heat" is exp(-d^2 / t) and "binary" is 1, both made symmetric by the maximum.
    t : float, optional
        The width of "heat". By default, the mean of d^2 over the edges.
    method : {"auto", "exact", "nndescent"}
        The search inside each cell. "auto" takes the faster one for the cell's size.
    prepare, encoder
        As in `FME`. A fit that is given the graph prepares its rows alike.
    random_state : int, RandomState or None
    workdir : path or URL, optional
        Scratch space that every worker can reach. It also makes a stopped build resumable.
    verbose : bool
        Show progress on stderr.

    Returns
    -------
    Graph

    Examples
    --------
    >>> import scalefme
    >>> scalefme.knn_graph([[0], [1], [5], [7]], n_neighbors=2).neighbors.tolist()
    [[1, 2], [0, 2], [3, 1], [2, 1]]
    """
    settings = GraphSettings.checked(n_neighbors, metric, weights, t, method, random_state)
    request = Request.checked(prepare, encoder)
    with prepared_job(X, None, request, RunOptions(workdir, verbose)) as (job, source):
        with job.progress.step("read and check"):
            rows = source.rows(job)
            statistics = scan_rows(rows, settings.seed)
        if not source.preparation:
            warn_of_dominant_values(rows, statistics, source.names)
        job.identify(statistics.fingerprint, settings)
        graph = build_graph(job, rows, statistics, settings)
        with job.progress.step("graph: keep"):
            return _persist(job, graph, source)
