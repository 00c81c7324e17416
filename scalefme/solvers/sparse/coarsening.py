"""Multigrid's levels over all partitions. They depend on the graph alone, so solves share them.

A worker's partitions merge as levels shrink, and the small levels are joined in one task.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from operator import or_

import numpy as np

from scalefme import constants
from scalefme.engine import tables
from scalefme.engine.execution import compute, gather, map_reduce
from scalefme.engine.resources import Resources, even_bounds, setting, worker_count
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, Inline, Node, fuse_blocks, map_blocks
from scalefme.kernels.aggregates import DROPPED
from scalefme.solvers.sparse.aggregation import coarsen
from scalefme.solvers.sparse.halo import Exchange
from scalefme.solvers.sparse.levels import (
    coarse_level,
    count_groups,
    finest_level,
    thinned,
    whole_levels,
)
from scalefme.solvers.sparse.matrix import GraphMatrix, split_partition

# Every worker solves for a level of so few rows, which costs less than two more exchanges. Below
# the first coarse level, a level is a small share of the work, and may be larger.
_JOINED_ROWS, _DEEPER = 64_000, 6
_MOST_PARTITION_ROWS = 130_000
_LEAST_SHRINKAGE = 0.95


def float32_scale(laplacian: GraphMatrix) -> float:
    """What the matrix is divided by to fit float32. At 1, its weights may need no copy."""
    return 1.0 if 1e-3 < laplacian.mean_degree < 1e3 else laplacian.mean_degree


def _count_edges(*levels: Table) -> int:
    return sum(level["inner"].nnz + level["outer"].nnz for level in levels)


def number_groups(level: Table, first: int) -> np.ndarray:
    return np.where(level["groups"] == DROPPED, DROPPED, level["groups"] + np.int32(first))


def _join(*blocks: Table) -> Table:
    return tables.concatenate(blocks)


def merged(join: Callable, blocks: Blocks, cuts: np.ndarray) -> Blocks:
    """The blocks between each two `cuts`, as one."""
    items = blocks.detached().items
    return Blocks(Inline(join, *items[first:last]) for first, last in pairwise(cuts))


def _merging_cuts(levels: Blocks, firsts: np.ndarray, resources: Resources) -> np.ndarray:
    """The first partition of each coarse partition. None spans two workers."""
    n_workers, cuts = worker_count(), [0]
    for _, own in groupby(levels, lambda level: level.site(n_workers)):
        first, count = cuts[-1], len(list(own))
        fitting = -(-(firsts[first + count] - firsts[first]) // _MOST_PARTITION_ROWS)
        cuts += (
            first + even_bounds(count, max(fitting, resources.threads // n_workers))[1:]
        ).tolist()
    return np.array(cuts)


def _joined_levels(*rows: Table) -> list[Table]:
    return whole_levels(coarse_level(split_partition(tables.concatenate(rows), 0, True)), True)


@dataclass(frozen=True, eq=False)
class Step:
    """From a partitioned level to the next."""

    firsts: np.ndarray  # each partition's first group
    coarse: "Level | Node"  # or all further levels, as `whole_levels`
    cuts: np.ndarray  # the first partition of each coarse partition


@dataclass(frozen=True, eq=False)
class Level:
    parts: Blocks
    n_rows: int
    exchange: Exchange
    resources: Resources
    full: Blocks | None = None  # a coarse level with all its edges, which only the next one needs

    @cached_property
    def whole(self) -> Node:
        """The `whole_levels` of a level that has one partition."""
        return Node(whole_levels, *self.parts).cached()

    @cached_property
    def step(self) -> Step | None:
        """Made at its first use, with all the steps below it. None if no rows can merge."""
        full = self.full or self.parts
        firsts = np.cumsum([0, *gather(count_groups, self.parts)])
        size = int(firsts[-1])
        is_small = size <= setting("coarse-rows", _JOINED_ROWS) * (_DEEPER if self.full else 1)
        # Groups stay inside partitions, so rows whose edges all lead to other workers never merge.
        is_stuck = self.full and not is_small and size > _LEAST_SHRINKAGE * self.n_rows
        if size == 0 or is_stuck:
            return None
        ids = map_blocks(number_groups, self.parts, Blocks(firsts[:-1].tolist()))
        rows = map_blocks(coarsen, full, ids, self.exchange.halo(ids), size)
        if is_small:
            joined = Node(_joined_levels, *rows).cached()
            compute(keep=[joined])
            return Step(firsts, joined, np.array([0, len(rows)]))
        cuts = _merging_cuts(self.parts, firsts, self.resources)
        starts = Blocks(firsts[cuts[:-1]].tolist())
        parts = fuse_blocks(split_partition, merged(_join, rows, cuts), starts, True)
        coarse_full = map_blocks(coarse_level, parts).cached()
        exchange = Exchange.plan(coarse_full, firsts[cuts])
        if self.full:
            self.full.release(for_good=True)
        held = map_blocks(thinned, coarse_full, exchange.halo(coarse_full["diagonal"])).cached()
        coarse = Level(held, size, replace(exchange, parts=held), self.resources, coarse_full)
        _ = coarse.step  # while it has all its edges
        coarse_full.release(for_good=True)
        return Step(firsts, coarse, cuts)

    def coarse_edges(self) -> int:
        """How many the levels below this one hold."""
        if self.step is None:
            return 0
        if isinstance(coarse := self.step.coarse, Node):
            return _count_edges(*compute(coarse)[0])
        return map_reduce(_count_edges, coarse.parts) + coarse.coarse_edges()


def finest(laplacian: GraphMatrix, resources: Resources) -> Level:
    """Of the matrix divided by its `float32_scale`. The matrix keeps it, if memory is ample."""
    if level := laplacian.memo.get(finest):
        return level
    extras = map_blocks(finest_level, laplacian.parts, float32_scale(laplacian)).cached()
    # Joined only inside tasks. Dask would count shared arrays twice, and spill them as copies.
    parts, n_rows = fuse_blocks(or_, laplacian.parts, extras), int(laplacian.bounds[-1])
    level = Level(parts, n_rows, laplacian.exchange, resources)
    if resources.holds(n_rows * constants.SOLVER_BYTES):
        laplacian.memo[finest] = level
    return level
