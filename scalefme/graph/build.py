"""Building a k-NN graph, stage by stage."""

import uuid
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scalefme.data.sources import Rows, open_source
from scalefme.data.survey import Survey, survey
from scalefme.engine.execution import map_reduce
from scalefme.engine.job import Job
from scalefme.engine.scratch import Scratch
from scalefme.engine.shuffle import permute
from scalefme.engine.tables import Table
from scalefme.graph.costs import SearchCosts
from scalefme.graph.graph import Graph
from scalefme.graph.planning import plan_cells
from scalefme.graph.probes import count_hits
from scalefme.graph.search import assign_cells, search_neighbors
from scalefme.graph.settings import GraphSettings
from scalefme.graph.weights import edge_weights, symmetrize

_LOW_RECALL = 0.9


def _measure(lists: Table, probe_rows: np.ndarray, probe_squares: np.ndarray) -> tuple:
    probed = np.isin(lists["row"], probe_rows)
    farthest = probe_squares[np.searchsorted(probe_rows, lists["row"][probed])]
    found = lists["squares"][np.isfinite(lists["squares"])]
    return count_hits(lists["squares"][probed], farthest), found.sum(), found.size


def _scaled(table: Table, scale: float, kind: str) -> Table:
    S = table["S"] * scale
    if kind != "heat":  # whose weights can be too small for float32
        S.data[:] = S.data.astype(np.float32)  # so that solvers can hold them in half the memory
    return {"S": S}


def build_graph(job: Job, rows: Rows, overview: Survey, settings: GraphSettings) -> Graph:
    """The graph of `rows`. It lives in the job's scratch space."""
    if len(rows) < 2:
        raise ValueError("A graph needs at least 2 rows, and X has 1 sample.")

    def cut(scratch: Scratch) -> dict[str, Any]:
        with job.progress.step("graph: plan cells"):
            plan = plan_cells(job, rows, overview, settings)
        with job.progress.step("graph: assign cells"):
            return {
                "plan": plan,
                "assigned": assign_cells(job, scratch, rows, plan, settings.metric),
            }

    cells = job.stage("cells", cut)
    plan, assigned = cells["plan"], cells["assigned"]
    costs = SearchCosts.of(overview.sample, settings.method, plan["k"])
    lists = job.stage(
        "neighbors",
        lambda scratch: search_neighbors(job, scratch, rows, assigned, plan, costs, settings),
    )

    def weigh(scratch: Scratch) -> dict[str, Any]:
        with job.progress.step("graph: weights"):
            probes = plan["probe_rows"], plan["probe_squares"]
            hits, total, n_edges = map_reduce(_measure, lists.blocks, *probes)
            t = settings.t or float(total / n_edges)
            weights = partial(edge_weights, kind=settings.weights, t=t)
            S = symmetrize(scratch, lists, weights, settings.weights)
            unit_degree = settings.weights == "mutual"
            return {
                "scale": len(S) / float(map_reduce(np.sum, S.blocks["S"])) if unit_degree else 1.0,
                "recall": hits / (len(probes[0]) * plan["k"]) if len(probes[0]) else 1.0,
                "t": t,
                "S": S,
            }

    weighted = job.stage("weights", weigh)
    if weighted["recall"] < _LOW_RECALL:
        warnings.warn(
            f"The graph holds only about {weighted['recall']:.0%} of the true neighbours. The data "
            'has little local structure: reduce its dimension, or use method="exact".',
            stacklevel=3,
        )
    return Graph(
        recall=weighted["recall"],
        _fingerprint=overview.fingerprint,
        _settings=replace(
            settings, n_neighbors=plan["k"], t=weighted["t"], scale=weighted["scale"]
        ),
        _positions=assigned["positions"],
        _lists=lists,
        _weights=weighted["S"].map(_scaled, weighted["scale"], settings.weights),
        _cells=plan["cells"] and plan["cells"] | {"bounds": assigned["cell_bounds"]},
    )


def knn_graph(
    X: Any,
    *,
    n_neighbors: int = 10,
    metric: str = "euclidean",
    weights: str = "mutual",
    t: float | None = None,
    method: str = "auto",
    random_state: int | None = 0,
    workdir: Any = None,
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
    random_state : int, RandomState or None
    workdir : path or URL, optional
        Scratch space that every worker can reach. It also makes a stopped build resumable.
    verbose : bool
        Show progress on stderr.

    Returns
    -------
    Graph
    """
    settings = GraphSettings.checked(n_neighbors, metric, weights, t, method, random_state)
    source = open_source(X)
    with Job(source.n_bytes, workdir, verbose) as job:
        with job.progress.step("read and check"):
            rows = source.rows(job)
            overview = survey(rows, settings.seed)
        job.identify(overview.fingerprint, settings)
        graph = build_graph(job, rows, overview, settings)
        with job.progress.step("graph: keep"):
            lists = graph._lists
            by_row = permute(
                job.scratch,
                lists.select(neighbors="neighbor_rows").blocks,
                lists.blocks["row"],
                lists.bounds,
            )
            return replace(
                graph,
                _positions=job.lasting(graph._positions.blocks),
                _lists=job.lasting(lists.select("row", "neighbors", "squares").blocks),
                _weights=job.lasting(graph._weights.blocks),
                _neighbors=job.lasting(by_row.blocks),
                _lazy=not source.in_memory,
                _token=uuid.uuid4().hex,
            )
