"""Direct embeddings: the lowest eigenvectors of M + beta (H - P) against V, beside the constant."""

from dataclasses import asdict

import numpy as np

from scalefme.data.parameters import Stopping
from scalefme.engine.checkpoints import Checkpoints
from scalefme.engine.execution import gather, map_reduce
from scalefme.engine.job import Job, materialize
from scalefme.engine.progress import warn
from scalefme.engine.shards import Sharded
from scalefme.engine.storage.scratch import Scratch
from scalefme.engine.tables import Table, named
from scalefme.engine.tasks import Blocks, add_up, as_tuple, fuse_blocks, map_blocks
from scalefme.errors import InputError
from scalefme.fme.problem import Problem
from scalefme.fme.solve.systems import GraphSystem, flexible_system
from scalefme.solvers.convergence import warn_unless_converged
from scalefme.solvers.lobpcg import Pencil, Spectrum, lobpcg, random_block
from scalefme.solvers.sparse.matrix import GraphMatrix


def block_size(n_components: int) -> int:
    """Spare vectors speed up the last wanted ones."""
    return n_components + max(3, n_components // 4)


def _recenter(pair: tuple, constant: np.ndarray, offset: np.ndarray) -> Table:
    x, Ax = pair
    return {"x": x - constant * offset, "Ax": Ax}


def _offset(x: np.ndarray, weights: np.ndarray, total: float) -> np.ndarray:
    return weights[:, 0] @ x / total


def _with_product(block: Table, Vx: np.ndarray) -> Table:
    return block | {"Vx": Vx}


class _RowPencil:
    """V is the Laplacian `constraint`, or else diag(w) - w w' / sum(w) for the row weights w."""

    def __init__(
        self, system: GraphSystem, weights: Blocks, constraint: GraphMatrix | None
    ) -> None:
        self._system = system
        self._constraint = constraint
        self._n_partitions = len(weights)
        self._total = map_reduce(np.sum, weights) or 1.0
        self._weights = system.unknown(weights, 1)
        self._constant = system.constant()

    def _complete(self, pairs: Blocks) -> Blocks:
        pairs = pairs.detached()
        # A 1 = V 1 = 0, so removing the constant changes neither product.
        offset = add_up(map_blocks(_offset, pairs[0], self._weights, self._total))
        centered = map_blocks(_recenter, pairs, self._constant, offset)
        Vx = fuse_blocks(np.multiply, centered["x"], self._weights)
        if self._constraint:
            rows = self._constraint.multiply(Blocks(centered["x"].items[: self._n_partitions]))
            Vx = Blocks([*rows, *Vx.items[self._n_partitions :]])
        return map_blocks(_with_product, centered, Vx)

    def apply(self, x: Blocks) -> Blocks:
        return self._complete(map_blocks(as_tuple, x, self._system.apply(x)))

    def precondition(self, residual: Blocks) -> Blocks:
        return self._complete(self._system.precondition(residual.detached()))

    def raise_precision(self) -> bool:
        return self._system.raise_precision()


def largest_entries(vectors: np.ndarray) -> np.ndarray:
    """Each column's entry of the largest magnitude."""
    return vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]


def signs(F: Blocks) -> np.ndarray:
    """The signs that make each column's largest entry positive, so that runs agree."""
    return np.where(largest_entries(np.array(gather(largest_entries, F))) < 0, -1.0, 1.0)


def check_found(found: int, wanted: int) -> None:
    """Refuse a fit that found fewer components than were wanted."""
    if found < wanted:
        raise InputError(
            f"Too many components: n_components={wanted}, and this problem has only {found}."
        )


def solve_pencil(
    job: Job, problem: Problem, pencil: Pencil, start: Blocks, count: int, stopping: Stopping
) -> tuple[Blocks, Spectrum]:
    """The `count` lowest eigenvectors, by LOBPCG with checkpoints."""
    with job.progress.step("solve"):
        checkpoints = Checkpoints(job, "solve", problem.layout.bounds)
        vectors, spectrum = lobpcg(
            pencil, start, count, block_size(count), checkpoints=checkpoints, **asdict(stopping)
        )
    check_found(len(spectrum.values), count)
    return vectors, spectrum


def _ones(part: Table) -> np.ndarray:
    return np.ones((len(part["diagonal"]), 1))


def _degrees(part: Table) -> np.ndarray:
    return part["degree"][:, None]


def lowest_eigenvectors(
    job: Job,
    problem: Problem,
    M: GraphMatrix,
    count: int,
    stopping: Stopping,
    *,
    beta: float = 0,
    ridge: float = 0,
    by_degree: bool = False,
    constraint: GraphMatrix | None = None,
) -> tuple[Blocks, dict[str, object]]:
    """F with F'VF = I, and its attributes. V is H, D centred, or the Laplacian `constraint`."""

    def solve(scratch: Scratch) -> tuple[Sharded, Spectrum]:
        system = flexible_system(job, problem, M, None, beta, ridge, stopping.tol)
        weights = fuse_blocks(_degrees if by_degree else _ones, M.parts)
        size = block_size(count)
        bounds = problem.layout.bounds.tolist()
        rows = map_blocks(random_block, Blocks(bounds[:-1]), Blocks(bounds[1:]), size, problem.seed)
        pencil = _RowPencil(system, weights, constraint)
        start = system.unknown(rows.pinned(), size)
        vectors, spectrum = solve_pencil(job, problem, pencil, start, count, stopping)
        F = Blocks(vectors.items[: len(M.parts)])
        F = fuse_blocks(named, "F", fuse_blocks(np.multiply, F, signs(F)))
        return materialize(scratch, F), spectrum

    F, spectrum = job.stage("solution", solve)
    warn_unless_converged("LOBPCG", spectrum.n_iter, spectrum.residual * stopping.tol, stopping.tol)
    if spectrum.n_null:
        warn(
            f"{spectrum.n_null} of the {count} components only tell apart pieces of the graph that "
            "are not joined. Raise n_neighbors, or use FMEU with its default mu."
        )
    attributes = {"eigenvalues_": np.array(spectrum.values), "n_iter_": spectrum.n_iter}
    return problem.layout.load(F, "F"), attributes
