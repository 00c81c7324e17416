"""The distributed search: rows go to their cells, cells are searched, and lists are merged.

Rows get a *position*: their place when sorted by home cell. Neighbours are then mostly near in
position, so a range of positions has few edges that leave it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from scalefme.data.sources import Rows
from scalefme.engine.execution import gather
from scalefme.engine.job import Job, materialize
from scalefme.engine.progress import logger
from scalefme.engine.shards import Joined, Sharded, reading
from scalefme.engine.shuffle import Routed, first_places, group, places_by_key, range_of, shuffle
from scalefme.engine.storage.scratch import Scratch
from scalefme.engine.tables import Matrix, Table, concatenate, take
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.graph.search.cells import (
    MOST_COPIES,
    Projection,
    count_members,
    rank_cells,
    within_reach,
)
from scalefme.graph.search.copies import lists_for_edges
from scalefme.graph.search.costs import SearchCosts
from scalefme.graph.search.descent import descent_neighbors, is_descent_compiled
from scalefme.graph.search.exact import exact_neighbors, squared_distances
from scalefme.graph.search.grid import line_sizes, lines_through
from scalefme.graph.search.metric import in_metric
from scalefme.graph.search.planning import CellPlan
from scalefme.graph.search.probes import count_hits
from scalefme.graph.search.quantized import can_quantize, quantized_candidates
from scalefme.graph.search.reduced import reduced_candidates
from scalefme.graph.settings import GraphSettings
from scalefme.kernels.neighbors import MISSING, merge_lists

TRUE, WEIGHED = 1, 2  # what a list is used for


def _assign(table: Table, plan: Table, metric: str, scratch: Scratch) -> tuple:
    if plan:
        points = Projection.from_table(plan, metric)(table["X"])
        cells = within_reach(*rank_cells(points, plan["centers"], MOST_COPIES), plan["reach"][0])
    else:
        cells = np.zeros((table["X"].shape[0], 1), np.int32)
    if "home" in table:  # of rows that are in a graph already, or else MISSING
        home = np.where(table["home"] == MISSING, cells[:, 0], table["home"])[:, None]
        cells = np.hstack([home, np.where(cells == home, cells[:, :1], cells)[:, 1:]]).astype(
            np.int32
        )
    n_cells = len(plan["centers"]) if plan else 1
    counts = count_members(cells[:, 0], n_cells), count_members(cells, n_cells)
    return scratch.write({"cells": cells}), *counts


def _position(table: Table, first_positions: np.ndarray) -> Table:
    return {"position": places_by_key(table["cells"][:, 0], first_positions)}


@dataclass(frozen=True, eq=False)
class Assignment:
    plan: CellPlan
    cells: Sharded  # by row: its "cells", the home cell first
    positions: Sharded  # by row: "position"
    sizes: np.ndarray  # of each cell, with the rows that overlap into it
    bounds: np.ndarray  # of the positions of each cell's home rows


def assign_cells(job: Job, scratch: Scratch, rows: Rows, plan: CellPlan, metric: str) -> Assignment:
    results = gather(_assign, rows.table.blocks, job.share(plan.cells or {}), metric, scratch)
    shards, homes, members = zip(*results, strict=True)
    cells, (bounds, first_positions) = Sharded(rows.table.bounds, shards), first_places(homes)
    positions = materialize(scratch, fuse_blocks(_position, cells.blocks, first_positions))
    return Assignment(plan, cells, positions, np.sum(members, axis=0), bounds)


class Schedule(NamedTuple):
    """Which task searches which cell, and how.

    A cell that is still too large holds duplicates, which no geometry can separate. It is dealt
    out into several parts, each searched as a cell.
    """

    parts: np.ndarray  # of each cell
    first_part: np.ndarray  # of each cell
    task: np.ndarray  # of each part
    descent: np.ndarray  # of each part
    grid_side: int
    waves: list[range]  # of tasks, whose copies of the rows are in scratch space at the same time

    @classmethod
    def of(cls, job: Job, rows: Rows, assignment: Assignment, costs: SearchCosts) -> Self:
        threads, most_rows, sizes = (
            job.resources.threads,
            assignment.plan.most_rows,
            assignment.sizes,
        )
        if side := assignment.plan.grid_side:
            sizes = line_sizes(len(rows), side)
        # The planner only estimates sizes, so a cell may pass its limit a little.
        parts = np.where(sizes > 1.5 * most_rows, -(-sizes // most_rows), 1)
        sizes = np.repeat(sizes // parts, parts)
        seconds = costs.cells(sizes, threads)
        task_rows = min(most_rows, 4 * job.resources.shard_rows(sizes.sum(), rows.row_bytes))
        task = np.zeros(len(sizes), np.int64)
        held, spent, share = 0, 0.0, max(seconds.sum() / (8 * threads), 0.05)
        for part in range(1, len(sizes)):
            held, spent = held + sizes[part - 1], spent + seconds[part - 1]
            full = held + sizes[part] > task_rows or spent > share
            task[part] = task[part - 1] + full
            held, spent = (0, 0.0) if full else (held, spent)
        wave_rows = max(len(rows), job.wave_bytes / rows.row_bytes)
        waves = np.cumsum(np.bincount(task, sizes)) // (wave_rows + 1)
        ranges = [range(tasks[0], tasks[-1] + 1) for tasks in group(waves.astype(int)).values()]
        return cls(
            parts, np.cumsum(parts) - parts, task, costs.by_descent(sizes, threads), side, ranges
        )

    def parts_of(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Every pair of a row of `table` and a part that it belongs to."""
        side = self.grid_side
        cells = lines_through(table["position"], side) if side else table["cells"]
        rows, slots = np.nonzero(cells != MISSING)
        cells = cells[rows, slots]
        return rows, self.first_part[cells] + table["position"][rows] % self.parts[cells]

    def cells_in(self, table: Table, task: int) -> list[tuple[int, np.ndarray]]:
        """The parts that `task` searches, each with its rows of `table`."""
        rows, parts = self.parts_of(table)
        rows, parts = rows[ours := self.task[parts] == task], parts[ours]
        return [(part, rows[members]) for part, members in group(parts).items()]


def _route_to_cells(
    table: Table, cells: Table, positions: Table, start: int, schedule: Schedule, wave: range
) -> Routed:
    table = table | cells | positions
    table["row"] = np.arange(start, start + len(table["position"]), dtype=np.int32)
    rows, parts = schedule.parts_of(table)
    # A row goes once to a task, however many of that task's cells it is in.
    n_tasks = schedule.task[-1] + 1
    rows, tasks = np.divmod(np.unique(rows * n_tasks + schedule.task[parts]), n_tasks)
    is_due = (tasks >= wave.start) & (tasks < wave.stop)
    return Routed(table, tasks[is_due], rows[is_due])


def search_cell(
    X: Matrix,
    k: int,
    settings: GraphSettings,
    descent: bool,
    approximate: bool,
    ids: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's neighbours, and its squared distances to them. `ids` are candidates, if known."""
    if descent:
        ids = descent_neighbors(X, k, settings.seed)
    elif ids is None and approximate and settings.method == "auto" and can_quantize(X):
        ids = quantized_candidates(X, k, k + max(3, k // 4))
    ids = exact_neighbors(X, k) if ids is None else ids
    squares = squared_distances(X, X, ids)
    if ids.shape[1] == k:
        return ids, squares
    best = np.argsort(squares, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(ids, best, 1), np.take_along_axis(squares, best, 1)


def as_lists(
    position: np.ndarray,
    row: np.ndarray,
    ids: np.ndarray,
    squares: np.ndarray,
    use: int,
    owners: np.ndarray | slice = slice(None),
) -> Table:
    """Lists of indexes into a cell, in the form that is merged."""
    return {
        "position": position[owners],
        "row": row[owners],
        "neighbors": position[ids],
        "neighbor_rows": row[ids],
        "squares": squares,
        "use": np.full(len(ids), use, np.uint8),
    }


def _search_cells(
    table: Table,
    task: int,
    schedule: Schedule,
    settings: GraphSettings,
    k: int,
    bounds: np.ndarray,
    reduction: Table,
) -> Routed:
    lists = []
    if reduction:
        points, norms = Projection.from_table(reduction, settings.metric).with_norms(table["X"])
    for part, members in schedule.cells_in(table, task):
        X = in_metric(table["X"][members], settings.metric)
        position, row = table["position"][members], table["row"][members]
        search = partial(
            search_cell,
            k=k,
            settings=settings,
            descent=schedule.descent[part],
            approximate=len(schedule.task) > 1,
        )
        ids = None
        if reduction:
            count, share = int(reduction["candidates"][0]), reduction["share"][0]
            ids = reduced_candidates(points[members], norms[members], count, share)
        true = search(X, ids=ids)
        weighed = lists_for_edges(X, true, partial(search, descent=False))
        by_use = {TRUE | WEIGHED: true} if weighed is true else {TRUE: true, WEIGHED: weighed}
        lists += [as_lists(position, row, *found, use) for use, found in by_use.items()]
    found = concatenate(lists)
    return Routed(found, range_of(found["position"], bounds))


def _merge(lists: Table, start: int, count: int, plan: CellPlan) -> Table:
    def merged(use: int, column: str) -> tuple[np.ndarray, np.ndarray]:
        own = lists if (chosen := lists["use"] & use > 0).all() else take(lists, chosen)
        squares, places = merge_lists(
            own["neighbors"], own["squares"], own["position"] - start, count
        )
        return squares, np.where(places == MISSING, MISSING, own[column].ravel()[places])

    row, hits = np.empty(count, np.int32), np.zeros(count, np.int16)
    row[lists["position"] - start] = lists["row"]
    squares, neighbors = merged(WEIGHED, "neighbors")
    true_squares, neighbor_rows = merged(TRUE, "neighbor_rows")
    probed = np.isin(row, plan.probe_rows)
    farthest = plan.probe_squares[np.searchsorted(plan.probe_rows, row[probed])]
    hits[probed] = count_hits(true_squares[probed], farthest)
    return {
        "row": row,
        "squares": squares,
        "neighbors": neighbors,
        "neighbor_rows": neighbor_rows,
        "hits": hits,
    }


def search_neighbors(
    scratch: Scratch,
    job: Job,
    rows: Rows,
    assignment: Assignment,
    costs: SearchCosts,
    settings: GraphSettings,
) -> Sharded:
    """By position: each "row", and the "neighbors" and "squares" that its edges are made of.

    Those pass over most copies of a row. "neighbor_rows" are its true neighbours, and a probe's
    "hits" count how many of them are right.
    """
    schedule, plan = Schedule.of(job, rows, assignment, costs), assignment.plan
    if schedule.descent.any() and (rows.sparse or not is_descent_compiled()):
        logger.info("graph: compiling pynndescent first, which can take minutes")
    arguments = settings, plan.k, list_bounds(job, rows, plan), job.share(plan.reduction or {})
    found = search_in_waves(
        job, scratch, rows.table, assignment, schedule, _search_cells, *arguments
    )
    return merge_found(job, scratch, rows, [found], plan)


def list_bounds(job: Job, rows: Rows, plan: CellPlan) -> np.ndarray:
    return job.resources.shard_bounds(len(rows), 64 * plan.k)


def search_in_waves(
    job: Job,
    scratch: Scratch,
    table: Sharded,
    assignment: Assignment,
    schedule: Schedule,
    search: Callable[..., Routed],
    *args: object,
) -> dict[int, Joined]:
    """The lists of `search(rows, task, schedule, *args)`, by their range of positions."""
    cells, positions = (t.recut(table.bounds) for t in (assignment.cells, assignment.positions))
    found: dict[int, Joined] = {}
    for wave in schedule.waves:
        copies, sides = scratch.child("copies"), (cells.blocks, positions.blocks, table.starts)
        with job.progress.step("graph: rows to cells"):
            routed = fuse_blocks(_route_to_cells, table.blocks, *sides, schedule, wave)
            received = shuffle(copies, routed, wave.stop)
        with job.progress.step("graph: search"):
            routed = fuse_blocks(
                search, reading(list(received.values())), Blocks(received), schedule, *args
            )
            for target, lists in shuffle(scratch.child("lists"), routed, len(table.shards)).items():
                found[target] = Joined((*found.get(target, Joined(())).shards, *lists.shards))
            copies.remove()
    return found


def merge_found(
    job: Job, scratch: Scratch, rows: Rows, found: list[dict[int, Joined]], plan: CellPlan
) -> Sharded:
    """Keep the best of each row's lists."""
    bounds = list_bounds(job, rows, plan)
    shards = [
        Joined(tuple(each[at] for each in found if at in each)) for at in range(len(bounds) - 1)
    ]
    with job.progress.step("graph: merge"):
        lists, plan = Sharded(bounds, shards), replace(plan, cells=None, reduction=None)
        merged = materialize(
            scratch, fuse_blocks(_merge, lists.blocks, lists.starts, Blocks(np.diff(bounds)), plan)
        )
        scratch.child("lists").remove()
    return merged
