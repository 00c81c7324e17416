"""A multigrid V-cycle: about (M + diag(excess))^-1 for a Laplacian M, in float32.

Each level makes a Gauss-Seidel sweep inside each partition, has a coarser level correct the result,
and sweeps back. A worker's partitions merge as levels shrink, and the small levels are joined in
one task. Each partitioned level costs two exchanges, and the last only one. The number of
iterations that this leaves to PCG hardly grows with the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from operator import or_

import numpy as np

from scalefme.engine import tables
from scalefme.engine.execution import compute, gather, map_reduce
from scalefme.engine.resources import Resources, even_bounds, setting, worker_count
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, Inline, Node, fuse_blocks, map_blocks
from scalefme.kernels.aggregates import DROPPED
from scalefme.kernels.csr import Edges, combine
from scalefme.solvers.sparse.aggregation import coarsen, membership
from scalefme.solvers.sparse.halo import Exchange
from scalefme.solvers.sparse.levels import (
    Hierarchy,
    coarse_level,
    correct,
    finest_level,
    restrict,
    sweep_down,
    sweep_up,
    thinned,
)
from scalefme.solvers.sparse.matrix import GraphMatrix, split_partition

# Every worker solves for a level of so few rows, which costs less than two more exchanges. Below
# the first coarse level, a level is a small share of the work, and may be larger.
_JOINED_ROWS, _DEEPER = 64_000, 6
_MOST_PARTITION_ROWS = 130_000


def float32_scale(laplacian: GraphMatrix) -> float:
    """What the matrix is divided by to fit float32. At 1, its weights may need no copy."""
    return 1.0 if 1e-3 < laplacian.mean_degree < 1e3 else laplacian.mean_degree


def _count_groups(level: Table) -> int:
    return level["restriction"].shape[0]


def _count_edges(*levels: Table) -> int:
    return sum(level["inner"].nnz + level["outer"].nnz for level in levels)


def _number_groups(level: Table, first: int) -> np.ndarray:
    return np.where(level["groups"] == DROPPED, DROPPED, level["groups"] + np.int32(first))


def _stack(*blocks: np.ndarray) -> np.ndarray:
    return tables.stack(blocks)


def _join(*blocks: Table) -> Table:
    return tables.concatenate(blocks)


def _merged(join: Callable, blocks: Blocks, cuts: np.ndarray) -> Blocks:
    items = blocks.detached().items
    return Blocks(Inline(join, *items[first:last]) for first, last in pairwise(cuts))


def _cut_out(block: np.ndarray, start: int, stop: int) -> np.ndarray:
    return block[start:stop]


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


def _joined_hierarchy(*rows: Table) -> Hierarchy:
    return Hierarchy.of(coarse_level(split_partition(tables.concatenate(rows), 0, True)), True)


def _links(level: Table, halo_ids: np.ndarray) -> Table:
    """Between a partition and the groups of its halo, which are the joined level's "targets"."""
    used, local = np.unique(np.append(halo_ids, DROPPED), return_inverse=True)
    targets, members = used[1:].astype(np.int32), membership(local[:-1].astype(np.int32) - 1)
    return {"targets": targets, "members": members, "edges": (level["outer"] @ members).T.tocsr()}


def _residual_shares(level: Table, links: Table, x: np.ndarray) -> tuple:
    """What x adds to its own groups' residual and, by symmetry, to that of its halo's."""
    return restrict(level, x), links["targets"], combine(Edges.of(links["edges"]), x)


def _joined_cycle(hierarchy: Hierarchy, *shares: tuple) -> np.ndarray:
    rhs = np.concatenate([own for own, _, _ in shares])
    for _, targets, values in shares:
        rhs[targets] += values
    return hierarchy.cycle(rhs)


def _parts_of(correction: np.ndarray, share: tuple, start: int, stop: int) -> tuple:
    """What a partition needs of it: for its own groups, and for those of its halo."""
    return correction[start:stop], correction[share[1]]


def _corrected_halo(links: Table, halo: np.ndarray, correction: np.ndarray) -> np.ndarray:
    return combine(Edges.of(links["members"]), correction, base=halo, factors=(1, 1))


@dataclass(frozen=True, eq=False)
class _Whole:
    """All levels in one task."""

    hierarchy: Node

    def cycle(self, rhs: Blocks) -> Blocks:
        return fuse_blocks(Hierarchy.cycle, self.hierarchy, rhs)


@dataclass(frozen=True, eq=False)
class _Partitioned:
    levels: Blocks
    exchange: Exchange
    firsts: np.ndarray  # each partition's first group

    def cycle(self, rhs: Blocks) -> Blocks:
        swept = map_blocks(sweep_down, self.levels, rhs)
        x, halo = self._corrected(swept[1], self.exchange.halo(swept[1]))
        return fuse_blocks(sweep_up, self.levels, swept[0], x, halo)

    def coarse_edges(self) -> int:
        """How many the levels below this one hold."""
        return 0

    def _corrected(self, x: Blocks, halo: Blocks) -> tuple[Blocks, Blocks]:
        return x, halo  # for a level whose rows are all dropped


@dataclass(frozen=True, eq=False)
class _AboveJoined(_Partitioned):
    """One task finds the whole correction, by which a worker also corrects its halo."""

    links: Blocks
    joined: Node

    def coarse_edges(self) -> int:
        return _count_edges(*compute(self.joined)[0].levels)

    def _corrected(self, x: Blocks, halo: Blocks) -> tuple[Blocks, Blocks]:
        shares = map_blocks(_residual_shares, self.levels, self.links, x)
        solved = Node(_joined_cycle, self.joined, *shares).replicated()
        ranges = Blocks(self.firsts[:-1]), Blocks(self.firsts[1:])
        parts = map_blocks(_parts_of, solved, shares, *ranges)
        for part in parts:  # which is cut out wherever the level is solved
            part.replicated().channel = 1 + part.site(worker_count())
        return (
            fuse_blocks(correct, self.levels, x, parts[0]),
            fuse_blocks(_corrected_halo, self.links, halo, parts[1]),
        )


@dataclass(frozen=True, eq=False)
class _AbovePartitioned(_Partitioned):
    coarse: _Partitioned
    cuts: np.ndarray  # the first partition of each coarse partition

    def coarse_edges(self) -> int:
        return map_reduce(_count_edges, self.coarse.levels) + self.coarse.coarse_edges()

    def _corrected(self, x: Blocks, halo: Blocks) -> tuple[Blocks, Blocks]:
        residual = fuse_blocks(restrict, self.levels, x, halo)
        solved = self.coarse.cycle(_merged(_stack, residual, self.cuts)).detached()
        own = Blocks(
            Inline(_cut_out, block, *(self.firsts[index : index + 2] - self.firsts[first]))
            for block, (first, last) in zip(solved, pairwise(self.cuts), strict=True)
            for index in range(first, last)
        )
        x = map_blocks(correct, self.levels, x, own)
        return x, self.exchange.halo(x)


def _partitioned(
    full: Blocks, held: Blocks, exchange: Exchange, resources: Resources, depth: int
) -> _Partitioned:
    """The levels from here down. `full` has all edges, which only the next level needs."""
    firsts = np.cumsum([0, *gather(_count_groups, held)])
    if (size := int(firsts[-1])) == 0:
        return _Partitioned(held, exchange, firsts)
    ids = map_blocks(_number_groups, held, Blocks(firsts[:-1].tolist()))
    halo_ids = exchange.halo(ids).detached()
    rows = map_blocks(coarsen, full, ids, halo_ids, size)
    if size <= setting("coarse-rows", _JOINED_ROWS) * (1 if depth == 1 else _DEEPER):
        links = map_blocks(_links, held, halo_ids).cached()
        joined = Node(_joined_hierarchy, *rows).cached()
        compute(keep=[joined, *links])
        return _AboveJoined(held, exchange, firsts, links, joined)
    cuts = _merging_cuts(held, firsts, resources)
    starts = Blocks(firsts[cuts[:-1]].tolist())
    parts = fuse_blocks(split_partition, _merged(_join, rows, cuts), starts, True)
    coarse_full = map_blocks(coarse_level, parts).cached()
    coarse_exchange = Exchange.plan(coarse_full, firsts[cuts])
    full.release(for_good=True)
    halo_inverse = coarse_exchange.halo(coarse_full["inverse"])
    coarse_held = map_blocks(thinned, coarse_full, halo_inverse).cached()
    coarse_exchange = replace(coarse_exchange, parts=coarse_held)
    coarse = _partitioned(coarse_full, coarse_held, coarse_exchange, resources, depth + 1)
    coarse_full.release(for_good=True)
    return _AbovePartitioned(held, exchange, firsts, coarse, cuts)


def multigrid(
    laplacian: GraphMatrix, excess: Blocks, resources: Resources
) -> _Whole | _Partitioned:
    """For the matrix divided by its `float32_scale`. An infinite excess holds a row at 0.

    Its `cycle` takes float32, and is a fused computation.
    """
    extras = fuse_blocks(finest_level, laplacian.parts, excess, float32_scale(laplacian))
    if len(extras) == 1:
        return _Whole(Node(Hierarchy.of, *fuse_blocks(or_, laplacian.parts, extras)).cached())
    # Joined only inside tasks. Dask would count shared arrays twice, and spill them as copies.
    levels = fuse_blocks(or_, laplacian.parts, extras.detached().cached())
    return _partitioned(levels, levels, laplacian.exchange, resources, 1)
