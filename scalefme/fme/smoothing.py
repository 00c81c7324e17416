"""K = M + diag(shift): the part of every operator that touches only the graph."""

import math

import numpy as np

from scalefme.engine.execution import gather
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks, map_blocks, pack
from scalefme.graph.matrix import GraphMatrix, scale_entries
from scalefme.graph.products import edge_sums
from scalefme.linalg.chebyshev import chebyshev
from scalefme.linalg.pcg import System

# More Chebyshev steps are wasted once they reduce every error this many times.
_ENOUGH = 20


def _prepare(part: Table, shift: np.ndarray | float, free: np.ndarray | bool, unit: float) -> Table:
    diagonal = part["diagonal"] + shift
    usable = (diagonal > 1e-30 * unit) & free  # the bound keeps float32 from overflowing
    inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=usable)
    scaled = {}
    for name in ("inner", "outer"):
        scaled[name] = scale_entries(part[name], inverse)
        scaled[name].data = scaled[name].data.astype(np.float32)
    return scaled | {"diagonal": diagonal, "inverse": inverse, "free": np.asarray(free)}


def _radius(scaled: Table) -> float:
    return float((abs(scaled["inner"]).sum(axis=1) + abs(scaled["outer"]).sum(axis=1)).max())


def _least_share(part: Table, scaled: Table) -> float:
    return float((1 - part["diagonal"] * scaled["inverse"]).min())


def _multiply(part: Table, scaled: Table, x: np.ndarray, halo: np.ndarray) -> np.ndarray:
    product = edge_sums(part, x, halo)
    np.subtract(scaled["diagonal"][:, None] * x, product, out=product)
    return product * scaled["free"][:, None] if scaled["free"].ndim else product


def _jacobi(scaled: Table, residual: np.ndarray) -> np.ndarray:
    return (scaled["inverse"][:, None] * residual).astype(np.float32)


def widen(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float64)


class Smoother(System):
    """K, preconditioned by Chebyshev steps on its Jacobi-scaled form.

    With `free`, a mask for each partition, K acts only on those rows and leaves the others at 0.
    """

    def __init__(
        self, matrix: GraphMatrix, shift: Blocks | float, steps: int, free: Blocks | bool = True
    ) -> None:
        self.matrix = matrix
        self._scaled = map_blocks(_prepare, matrix.parts, shift, free, matrix.unit).cached()
        share = min(gather(_least_share, matrix.parts, self._scaled))
        # A Laplacian's scaled spectrum ends at 2. Any other matrix needs Gershgorin's bound.
        radius = max(gather(_radius, self._scaled)) if matrix.kind == "general" else 1 - share
        self._high = 1.001 + radius
        self._low = min(max(share, self._high / (2 * steps) ** 2), self._high / 1.1)
        rate = math.acosh((self._high + self._low) / (self._high - self._low))
        self._steps = min(steps, math.ceil(math.acosh(_ENOUGH) / rate))

    def apply(self, x: Blocks) -> Blocks:
        return fuse_blocks(_multiply, self.matrix.parts, self._scaled, x, self.matrix.halo(x))

    def smooth(self, residual: Blocks) -> Blocks:
        """About K^-1 `residual`, as float32."""

        def off_diagonal(x: Blocks) -> Blocks:
            return fuse_blocks(edge_sums, self._scaled, x, self.matrix.halo(x))

        rhs = fuse_blocks(_jacobi, self._scaled, residual)
        return chebyshev(off_diagonal, rhs, self._low, self._high, self._steps)

    def search(self, residual: Blocks) -> Blocks:
        z = map_blocks(widen, self.smooth(residual))
        return map_blocks(pack, z, self.apply(z))
