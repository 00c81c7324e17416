"""One partition of a multigrid level: what it holds, and its part in a cycle.

Its edges and groups depend on the graph alone. `shifted` adds what depends on a solve's diagonal.
"""

from operator import or_
from typing import NamedTuple

import numpy as np
from scipy import sparse

from scalefme import constants
from scalefme.engine.tables import Matrix, Table
from scalefme.kernels.aggregates import DROPPED
from scalefme.kernels.csr import Edges, combine
from scalefme.solvers.sparse.aggregation import coarsen, find_groups, membership
from scalefme.solvers.sparse.matrix import entry_rows, select_entries, split_partition

_DENSE_ROWS = 128
_MOST_LEVELS = 24
# Of each degree. It keeps a singular or barely regular matrix definite in float32.
_LEAST_EXCESS = 1e-6


def _middles(inner: Matrix) -> np.ndarray:
    """Where each row's edges to earlier rows end."""
    rows = entry_rows(inner)
    below = np.bincount(rows[inner.indices < rows], minlength=inner.shape[0])
    return (inner.indptr[:-1] + below).astype(np.int32)


def _inverse(diagonal: np.ndarray) -> np.ndarray:
    return np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 1e-30)


def _extras(part: Table) -> Table:
    """What a level needs beyond its partition."""
    groups = find_groups(part, _inverse(part["diagonal"]))
    return {"middle": _middles(part["inner"]), "groups": groups}


def finest_level(part: Table, scale: float) -> Table:
    """Only what differs from `part`, for the matrix divided by `scale`."""
    changed = {} if scale == 1 else {"diagonal": part["diagonal"] / scale}
    for name in ("inner", "outer"):
        edges = part[name]
        if scale != 1 or edges.dtype != np.float32:
            weights = (edges.data / np.float64(scale)).astype(np.float32)
            changed[name] = sparse.csr_array((weights, edges.indices, edges.indptr), edges.shape)
    return changed | _extras(part | changed)


def finest_excess(level: Table, excess: np.ndarray, scale: float) -> np.ndarray:
    return excess / scale + _LEAST_EXCESS * level["diagonal"]


def coarse_level(part: Table) -> Table:
    return part | _extras(part)


def count_groups(level: Table) -> int:
    return int(level["groups"].max(initial=DROPPED)) + 1


def thinned(level: Table, halo_diagonal: np.ndarray) -> Table:
    """With its weak edges as loops: a sweep takes their two ends to be equal."""
    diagonal, strong = level["diagonal"], {}
    loops = np.zeros(len(diagonal))
    for name, ends in (("inner", diagonal), ("outer", halo_diagonal)):
        edges, rows = level[name], entry_rows(level[name])
        least = constants.LEAST_HELD_STRENGTH * np.minimum(diagonal[rows], ends[edges.indices])
        is_strong = edges.data >= least
        strong[name] = select_entries(edges, is_strong)
        loops += np.bincount(rows, edges.data * ~is_strong, len(diagonal))
    inner = sparse.csr_array(strong["inner"] + sparse.diags_array(loops.astype(np.float32)))
    return level | strong | {"inner": inner, "middle": _middles(inner)}


def shifted(level: Table, excess: np.ndarray) -> Table:
    """Only what differs from `level`, once its diagonal has that `excess` over the degree.

    A row whose excess dominates leaves its group, since smoothing alone solves for it.
    """
    groups = np.where(excess < level["diagonal"], level["groups"], DROPPED)
    return {
        "inverse": _inverse(level["diagonal"] + excess).astype(np.float32),
        "groups": groups,
        "restriction": membership(groups, count_groups(level)).T.tocsr(),
    }


def coarse_excess(level: Table, excess: np.ndarray) -> np.ndarray:
    """Of the groups. A row that leaves its group is nearly 0, and holds it back by its edges."""
    return np.bincount(level["groups"] + 1, np.minimum(excess, level["diagonal"]))[1:]


def sweep_down(level: Table, rhs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From x = 0, so that only the edges to earlier rows count."""
    earlier = Edges.of(level["inner"])._replace(stops=level["middle"])
    x, factors = np.empty_like(rhs, order="C"), (level["inverse"],) * 2
    return rhs, combine(earlier, x, base=rhs, factors=factors, in_place="forward")


def restrict(level: Table, x: np.ndarray, halo: np.ndarray | None = None) -> np.ndarray:
    """The groups' residual. After the sweep down, only the edges that it left out add to that."""
    later = Edges.of(level["inner"])._replace(starts=level["middle"])
    return combine(
        Edges.of(level["restriction"]), combine(later, x, Edges.of(level["outer"]), halo)
    )


def correct(level: Table, x: np.ndarray, correction: np.ndarray) -> np.ndarray:
    padded = np.concatenate([correction, np.zeros((1, x.shape[1]), x.dtype)])  # for DROPPED
    corrected = padded.take(level["groups"], axis=0)
    corrected += x
    return corrected


def sweep_up(
    level: Table, rhs: np.ndarray, x: np.ndarray, halo: np.ndarray | None = None
) -> np.ndarray:
    inner, outer, factors = (
        Edges.of(level["inner"]),
        Edges.of(level["outer"]),
        (level["inverse"],) * 2,
    )
    return combine(inner, x.copy(), outer, halo, base=rhs, factors=factors, in_place="backward")


def whole_levels(level: Table, is_coarse: bool = False) -> list[Table]:
    """A level that one task holds whole, and those below it. The last has all its edges."""
    levels: list[Table] = []
    while len(level["groups"]) > _DENSE_ROWS and len(levels) < _MOST_LEVELS:
        if not (size := count_groups(level)):
            break
        levels.append(thinned(level, level["diagonal"][:0]) if is_coarse or levels else level)
        groups = level["groups"]
        level = coarse_level(split_partition(coarsen(level, groups, groups[:0], size), 0, True))
    return [*levels, level]


def whole_shifts(levels: list[Table], excess: np.ndarray) -> tuple[list[Table], Matrix]:
    """`shifted` of those that a cycle sweeps, and the next one's inverse, or zeros."""
    shifts: list[Table] = []
    for level in levels:
        shift = shifted(level, excess)
        if len(excess) <= _DENSE_ROWS:
            root = np.sqrt(shift["inverse"][:, None].astype(np.float64))
            scaled = np.eye(len(root)) - root * level["inner"].toarray() * root.T
            return shifts, root * np.linalg.inv(scaled) * root.T
        shifts.append(shift)
        excess = coarse_excess(level, excess)
        if not shift["restriction"].nnz:
            break
    return shifts, sparse.csr_array((len(excess), len(excess)))


class Hierarchy(NamedTuple):
    """`whole_levels`, joined with their `whole_shifts`."""

    levels: list[Table]
    inverse: Matrix

    @classmethod
    def of(cls, levels: list[Table], shifts: tuple[list[Table], Matrix]) -> "Hierarchy":
        return cls(list(map(or_, levels, shifts[0])), shifts[1])

    def cycle(self, rhs: np.ndarray, depth: int = 0) -> np.ndarray:
        if depth == len(self.levels):
            return (self.inverse @ rhs).astype(np.float32)
        level = self.levels[depth]
        _, x = sweep_down(level, rhs)
        return sweep_up(level, rhs, correct(level, x, self.cycle(restrict(level, x), depth + 1)))
