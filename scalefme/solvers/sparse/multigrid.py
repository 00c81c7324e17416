"""A multigrid V-cycle: about (M + diag(excess))^-1 for a Laplacian M, in float32.

Each level makes a Gauss-Seidel sweep inside each partition, has a coarser level correct the result,
and sweeps back. Each partitioned level costs two exchanges, and the last only one. The number of
iterations that this leaves to PCG hardly grows with the rows.
"""

from dataclasses import dataclass
from itertools import pairwise
from operator import or_

import numpy as np

from scalefme.engine import tables
from scalefme.engine.execution import map_reduce
from scalefme.engine.resources import Resources, worker_count
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, Inline, Node, fuse_blocks, map_blocks
from scalefme.kernels.aggregates import DROPPED
from scalefme.kernels.csr import Edges, combine
from scalefme.solvers.sparse.aggregation import membership
from scalefme.solvers.sparse.coarsening import Level, finest, float32_scale, merged, number_groups
from scalefme.solvers.sparse.halo import Exchange
from scalefme.solvers.sparse.levels import (
    Hierarchy,
    coarse_excess,
    correct,
    finest_excess,
    restrict,
    shifted,
    sweep_down,
    sweep_up,
    whole_shifts,
)
from scalefme.solvers.sparse.matrix import GraphMatrix


def _count_members(shift: Table) -> int:
    return shift["restriction"].nnz


def _stack(*blocks: np.ndarray) -> np.ndarray:
    return tables.stack(blocks)


def _cut_out(block: np.ndarray, start: int, stop: int) -> np.ndarray:
    return block[start:stop]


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

    hierarchy: Inline

    def cycle(self, rhs: Blocks) -> Blocks:
        return fuse_blocks(Hierarchy.cycle, self.hierarchy, rhs)


@dataclass(frozen=True, eq=False)
class _Partitioned:
    levels: Blocks
    exchange: Exchange

    def cycle(self, rhs: Blocks) -> Blocks:
        swept = map_blocks(sweep_down, self.levels, rhs)
        x, halo = self._corrected(swept[1], self.exchange.halo(swept[1]))
        return fuse_blocks(sweep_up, self.levels, swept[0], x, halo)

    def _corrected(self, x: Blocks, halo: Blocks) -> tuple[Blocks, Blocks]:
        return x, halo  # for a level whose rows are all dropped


@dataclass(frozen=True, eq=False)
class _AboveJoined(_Partitioned):
    """One task finds the whole correction, by which a worker also corrects its halo."""

    firsts: np.ndarray  # each partition's first group
    links: Blocks
    joined: Inline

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
    firsts: np.ndarray
    coarse: _Partitioned
    cuts: np.ndarray  # the first partition of each coarse partition

    def _corrected(self, x: Blocks, halo: Blocks) -> tuple[Blocks, Blocks]:
        residual = fuse_blocks(restrict, self.levels, x, halo)
        solved = self.coarse.cycle(merged(_stack, residual, self.cuts)).detached()
        own = Blocks(
            Inline(_cut_out, block, *(self.firsts[index : index + 2] - self.firsts[first]))
            for block, (first, last) in zip(solved, pairwise(self.cuts), strict=True)
            for index in range(first, last)
        )
        x = map_blocks(correct, self.levels, x, own)
        return x, self.exchange.halo(x)


def _hierarchy(levels: Node, excess: Inline) -> Inline:
    return Inline(Hierarchy.of, levels, Node(whole_shifts, levels, excess).cached())


def _partitioned(level: Level, excess: Blocks, is_finest: bool = False) -> _Partitioned:
    """The cycle from this level down."""
    shifts = map_blocks(shifted, level.parts, excess).cached()
    levels, exchange = fuse_blocks(or_, level.parts, shifts), level.exchange
    if (is_finest and not map_reduce(_count_members, shifts)) or (step := level.step) is None:
        return _Partitioned(levels, exchange)
    excess = merged(_stack, fuse_blocks(coarse_excess, level.parts, excess), step.cuts)
    if isinstance(step.coarse, Level):
        coarse = _partitioned(step.coarse, excess.detached())
        return _AbovePartitioned(levels, exchange, step.firsts, coarse, step.cuts)
    ids = map_blocks(number_groups, shifts, Blocks(step.firsts[:-1].tolist()))
    links = map_blocks(_links, level.parts, exchange.halo(ids)).cached()
    return _AboveJoined(levels, exchange, step.firsts, links, _hierarchy(step.coarse, *excess))


def multigrid(
    laplacian: GraphMatrix, excess: Blocks, resources: Resources
) -> _Whole | _Partitioned:
    """For the matrix divided by its `float32_scale`. An infinite excess holds a row at 0.

    Its `cycle` takes float32, and is a fused computation.
    """
    level = finest(laplacian, resources)
    excess = fuse_blocks(finest_excess, level.parts, excess, float32_scale(laplacian))
    if len(excess) == 1:
        return _Whole(_hierarchy(level.whole, *excess))
    return _partitioned(level, excess, is_finest=True)
