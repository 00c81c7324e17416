"""Direct embeddings: the lowest eigenvectors of M + beta (H - P) against V, beside the constant."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from scalefme.engine.checkpoints import Checkpoints
from scalefme.engine.execution import gather, map_reduce
from scalefme.engine.job import keep
from scalefme.engine.scratch import Scratch
from scalefme.engine.tables import Table, named
from scalefme.engine.tasks import Blocks, add_up, fuse_blocks, map_blocks, pack
from scalefme.fme.problem import Problem
from scalefme.fme.systems import FlexibleSystem
from scalefme.graph.matrix import GraphMatrix
from scalefme.linalg.convergence import warn_unless_converged
from scalefme.linalg.lobpcg import Eigenpairs, Pencil, lobpcg, random_block

MOST_COMPONENTS = 1000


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
        self, system: FlexibleSystem, weights: Blocks, constraint: GraphMatrix | None
    ) -> None:
        self._system, self._constraint = system, constraint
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
        return self._complete(map_blocks(pack, x, self._system.apply(x)))

    def search(self, residual: Blocks) -> Blocks:
        return self._complete(self._system.search(residual.detached()))

    def sharpen(self) -> bool:
        return self._system.sharpen()


def largest_entries(vectors: np.ndarray) -> np.ndarray:
    return vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]


def signs(F: Blocks) -> np.ndarray:
    """The signs that make each column's largest entry positive, so that runs agree."""
    return np.where(largest_entries(np.array(gather(largest_entries, F))) < 0, -1.0, 1.0)


def check_found(found: int, wanted: int) -> None:
    if found < wanted:
        raise ValueError(
            f"Too many components: n_components={wanted}, and this problem has only {found}."
        )


def solve_pencil(
    problem: Problem, pencil: Pencil, start: Blocks, n_components: int, tol: float, max_iter: int
) -> Eigenpairs:
    with problem.job.progress.step("solve"):
        pairs = lobpcg(
            pencil,
            start,
            n_components,
            block_size(n_components),
            tol=tol,
            max_iter=max_iter,
            checkpoints=Checkpoints(problem.job, "solve", problem.bounds),
        )
    check_found(len(pairs.values), n_components)
    return pairs


def _ones(part: Table) -> np.ndarray:
    return np.ones((len(part["diagonal"]), 1))


def _degrees(part: Table) -> np.ndarray:
    return part["degree"][:, None]


def embed(
    problem: Problem,
    make_system: Callable[[], FlexibleSystem],
    n_components: int,
    *,
    tol: float,
    max_iter: int,
    by_degree: bool = False,
    constraint: GraphMatrix | None = None,
) -> tuple[Blocks, dict[str, Any]]:
    """F with F'VF = I, and its attributes. V is H, D centred, or the Laplacian `constraint`."""

    def solve(scratch: Scratch) -> dict[str, Any]:
        system, size = make_system(), block_size(n_components)
        parts, bounds = system.smoother.matrix.parts, problem.bounds.tolist()
        pencil = _RowPencil(
            system, fuse_blocks(_degrees if by_degree else _ones, parts), constraint
        )
        rows = map_blocks(
            random_block, Blocks(bounds[:-1]), Blocks(bounds[1:]), size, problem.settings.seed
        )
        pairs = solve_pencil(
            problem, pencil, system.unknown(rows.pinned(), size), n_components, tol, max_iter
        )
        F = Blocks(pairs.vectors.items[: len(parts)])
        F = fuse_blocks(named, "F", fuse_blocks(np.multiply, F, signs(F)))
        return {
            "F": keep(scratch, F),
            "values": pairs.values,
            "n_iter": pairs.n_iter,
            "error": pairs.residual,
            "n_null": pairs.n_null,
        }

    solved = problem.job.stage("solution", solve)
    warn_unless_converged("LOBPCG", solved["n_iter"], solved["error"] * tol, tol)
    if solved["n_null"]:
        warnings.warn(
            f"{solved['n_null']} of the {n_components} components only tell apart pieces of the "
            "graph that are not joined. Raise n_neighbors, or use FMEU with its default mu.",
            stacklevel=2,
        )
    return problem.load(solved["F"], "F"), {
        "eigenvalues_": np.array(solved["values"]),
        "n_iter_": solved["n_iter"],
    }
