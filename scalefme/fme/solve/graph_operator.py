"""K = M + diag(shift): the part of every operator that touches only the graph."""

from collections.abc import Callable

import numpy as np

from scalefme.engine.execution import gather
from scalefme.engine.resources import Resources
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, as_tuple, fuse_blocks, map_blocks
from scalefme.solvers.chebyshev import chebyshev
from scalefme.solvers.pcg import System
from scalefme.solvers.sparse.coarsening import float32_scale
from scalefme.solvers.sparse.matrix import GraphMatrix, edge_sums, product, scale_entries
from scalefme.solvers.sparse.multigrid import multigrid

_CHEBYSHEV_STEPS = 32  # LLE's matrix is conditioned like the square of a Laplacian


def _scaled(factor: np.ndarray | float, x: np.ndarray) -> np.ndarray:
    return np.multiply(factor, x, out=np.empty(x.shape, np.float32), casting="same_kind")


def _root_degree(part: Table) -> np.ndarray:
    return np.sqrt(np.where(part["degree"] > 0, part["degree"], 1))[:, None]


def _excess(part: Table, shift: np.ndarray | float, free: np.ndarray | bool) -> np.ndarray:
    return np.where(free, np.broadcast_to(shift, len(part["diagonal"])), np.inf)


def _normalized_excess(part: Table, shift: np.ndarray | float) -> np.ndarray:
    return np.where(part["degree"] > 0, shift * part["degree"], 1 + shift)


def _by_multigrid(
    matrix: GraphMatrix, shift: Blocks | float, free: Blocks | bool, resources: Resources
) -> Callable[[Blocks], Blocks]:
    if matrix.unnormalized is None:
        levels = multigrid(matrix, fuse_blocks(_excess, matrix.parts, shift, free), resources)
        return lambda r: levels.cycle(fuse_blocks(_scaled, 1 / float32_scale(matrix), r))
    # K is D^-1/2 (D - S + D shift) D^-1/2.
    plain = matrix.unnormalized
    levels = multigrid(plain, fuse_blocks(_normalized_excess, plain.parts, shift), resources)
    root = fuse_blocks(
        np.divide, fuse_blocks(_root_degree, plain.parts), float32_scale(plain) ** 0.5
    )
    return lambda r: fuse_blocks(_scaled, root, levels.cycle(fuse_blocks(_scaled, root, r)))


def _jacobi_form(part: Table, shift: np.ndarray | float) -> Table:
    diagonal = part["diagonal"] + shift
    inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
    scaled = {
        name: scale_entries(part[name], inverse).astype(np.float32) for name in ("inner", "outer")
    }
    return scaled | {"inverse": inverse[:, None]}


def _radius(scaled: Table) -> float:
    return float((abs(scaled["inner"]).sum(axis=1) + abs(scaled["outer"]).sum(axis=1)).max())


def _by_chebyshev(matrix: GraphMatrix, shift: Blocks | float) -> Callable[[Blocks], Blocks]:
    scaled = map_blocks(_jacobi_form, matrix.parts, shift).cached()
    high = 1.001 + max(gather(_radius, scaled))  # Gershgorin's bound
    return lambda r: chebyshev(
        lambda x: fuse_blocks(edge_sums, scaled, x, matrix.halo(x), np.float32),
        fuse_blocks(_scaled, scaled["inverse"], r),
        high / (2 * _CHEBYSHEV_STEPS) ** 2,
        high,
        _CHEBYSHEV_STEPS,
    )


def _multiply(
    part: Table, shift: np.ndarray | float, free: np.ndarray | bool, x: np.ndarray, halo: np.ndarray
) -> np.ndarray:
    result = product(part, part["diagonal"] + shift, x, halo)
    return result if isinstance(free, bool) else result * free[:, None]


class GraphOperator(System):
    """K, preconditioned by multigrid if M is a Laplacian, and otherwise by Chebyshev steps.

    With `free`, a mask for each partition, K acts only on those rows and leaves the others at 0.
    """

    def __init__(
        self,
        matrix: GraphMatrix,
        shift: Blocks | float,
        resources: Resources,
        free: Blocks | bool = True,
    ) -> None:
        self.matrix = matrix
        self._shift = shift
        self._free = free
        if matrix.kind == "general":
            self._invert = _by_chebyshev(matrix, shift)
        else:
            self._invert = _by_multigrid(matrix, shift, free, resources)

    def apply(self, x: Blocks) -> Blocks:
        """K x."""
        return fuse_blocks(
            _multiply, self.matrix.parts, self._shift, self._free, x, self.matrix.halo(x)
        )

    def smooth(self, residual: Blocks) -> Blocks:
        """About K^-1 `residual`, as float32."""
        return self._invert(residual).detached()

    def precondition(self, residual: Blocks) -> Blocks:
        """z, which is about K^-1 `residual`, and K z."""
        z = self.smooth(residual)
        return fuse_blocks(as_tuple, z, self.apply(z))
