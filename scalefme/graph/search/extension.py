"""The lists of a graph's rows and of new ones. Only pairs with a new row are compared."""

from dataclasses import replace

import numpy as np

from scalefme.data.sources import Rows
from scalefme.data.statistics import Statistics
from scalefme.engine.job import Job, materialize
from scalefme.engine.shards import Sharded, side_by_side
from scalefme.engine.shuffle import Routed, permute, range_of, shuffle
from scalefme.engine.tables import Matrix, Table, concatenate
from scalefme.engine.tasks import fuse_blocks
from scalefme.graph.ordered import OrderedGraph
from scalefme.graph.search.cells import Projection
from scalefme.graph.search.costs import SearchCosts
from scalefme.graph.search.distributed import (
    TRUE,
    WEIGHED,
    Assignment,
    Schedule,
    as_lists,
    assign_cells,
    list_bounds,
    merge_found,
    search_in_waves,
)
from scalefme.graph.search.exact import multiplier_of, squared_distances
from scalefme.graph.search.metric import Scaling, in_metric, squared_norms
from scalefme.graph.search.planning import CellPlan, most_cell_rows
from scalefme.graph.search.probes import search_probes
from scalefme.kernels.neighbors import MISSING, nearest_columns

_PROBES, _TILE_ENTRIES, _SPARE = 48, 2**22, 2


def _old_marks(table: Table, bounds: np.ndarray) -> Table:
    home = range_of(table["position"], bounds).astype(np.int32)
    return {"home": home, "last": table["squares"][:, -1].astype(np.float64)}


def _reach(
    X: Matrix, new: np.ndarray, last: np.ndarray, k: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Rows and their candidates: for new rows among all, and for old ones among the new."""
    scaling = Scaling.around(X)
    scaled = scaling.apply(X)
    norms, found = squared_norms(scaled), []
    for tile in np.array_split(new, 1 + len(new) * len(norms) // _TILE_ENTRIES):
        products = multiplier_of(scaled[tile])(scaled, False)
        products[tile, np.arange(len(tile))] = -np.inf
        found.append((tile, nearest_columns(products.T.copy(), norms, k + _SPARE)[0]))
        nearest = 0.999 * norms - 2 * (products - norms[tile] / 2).max(axis=1)
        gained = np.flatnonzero(nearest < last / scaling.scale**2)
        ids, scores = nearest_columns(products[gained], norms[tile], k + _SPARE)
        is_near = scores + 0.999 * norms[gained, None] < last[gained, None] / scaling.scale**2
        found.append((gained, np.where(is_near, tile[ids], MISSING)))
    return found


def _search_cells(
    table: Table, task: int, schedule: Schedule, metric: str, k: int, bounds: np.ndarray
) -> Routed:
    none = np.zeros((0, k), np.int32)
    lists = [as_lists(none[:, 0], none[:, 0], none, np.zeros((0, k)), 0)]
    for _, members in schedule.cells_in(table, task):
        if not len(new := np.flatnonzero(table["home"][members] == MISSING)):
            continue
        X, names = (
            in_metric(table["X"][members], metric),
            (table[n][members] for n in ("position", "row")),
        )
        position, row = names
        for owners, ids in _reach(X, new, table["last"][members], k):
            squares, (at, slots) = np.full(ids.shape, np.inf), np.nonzero(ids != MISSING)
            squares[at, slots] = squared_distances(X[owners[at]], X, ids[at, slots, None])[:, 0]
            best = np.argsort(squares, axis=1, kind="stable")[:, :k]
            ids, squares = (np.take_along_axis(values, best, 1) for values in (ids, squares))
            lists.append(as_lists(position, row, ids, squares, TRUE | WEIGHED, owners))
    found = concatenate(lists)
    return Routed(found, range_of(found["position"], bounds))


def _route_old(
    table: Table, start: int, old_bounds: np.ndarray, cell_bounds: np.ndarray, bounds: np.ndarray
) -> Routed:
    """Old rows keep their order in each cell, and the new ones follow them."""

    def moved(positions: np.ndarray) -> np.ndarray:
        return (positions + (cell_bounds - old_bounds)[range_of(positions, old_bounds)]).astype(
            np.int32
        )

    count = len(position := moved(table["position"]))
    lists = {
        "position": position,
        "row": np.arange(start, start + count, dtype=np.int32),
        "neighbors": moved(table["neighbors"]),
        "neighbor_rows": table["neighbor_rows"],
        "squares": table["squares"],
        "use": np.full(count, TRUE | WEIGHED, np.uint8),
    }
    return Routed(lists, range_of(position, bounds))


def extend_lists(
    job: Job, rows: Rows, statistics: Statistics, old: OrderedGraph, by_row: Sharded
) -> tuple[Assignment, Sharded]:
    """As `search_neighbors` gives them. `by_row` holds the old rows' true "neighbors"."""
    settings, n_old, scratch = old.settings, len(old.lists), job.scratch
    assert settings and old.cells
    k, cells = (
        settings.n_neighbors,
        {name: old.cells[name] for name in old.cells if name != "bounds"},
    )
    with job.progress.step("graph: plan cells"):
        chosen = np.linspace(0, len(statistics.sample_rows) - 1, _PROBES).astype(int)
        probe_rows = statistics.sample_rows[chosen]
        projection = Projection.from_table(cells, settings.metric)
        nearest = search_probes(job, rows, statistics.sample[chosen], probe_rows, projection, k)
        plan = CellPlan(k, most_cell_rows(job, rows, k), probe_rows, nearest.squares[:, -1], cells)
    with job.progress.step("graph: assign cells"):
        lists = permute(
            scratch,
            old.lists.select("neighbors", "squares").blocks,
            old.lists.blocks["row"],
            old.lists.bounds,
        )
        known = side_by_side(lists, old.positions, by_row.select(neighbor_rows="neighbors"))
        known, count = materialize(scratch, known.blocks), len(rows) - n_old
        new = scratch.write(
            {"home": np.full(count, MISSING, np.int32), "last": np.full(count, -np.inf)}
        )
        marks = materialize(scratch, known.map(_old_marks, old.cells["bounds"]).blocks)
        table = side_by_side(
            rows.table, Sharded(np.append(marks.bounds, len(rows)), [*marks.shards, new])
        )
        assignment = assign_cells(job, scratch, replace(rows, table=table), plan, settings.metric)
    schedule = Schedule.of(job, rows, assignment, SearchCosts.of(statistics.sample, "exact", k))
    bounds = list_bounds(job, rows, plan)
    found = search_in_waves(
        job, scratch, table, assignment, schedule, _search_cells, settings.metric, k, bounds
    )
    routed = fuse_blocks(
        _route_old, known.blocks, known.starts, old.cells["bounds"], assignment.bounds, bounds
    )
    return assignment, merge_found(
        job, scratch, rows, [found, shuffle(scratch, routed, len(bounds))], plan
    )
