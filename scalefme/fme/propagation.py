"""Solving A F = right-hand side for every class, in batches of columns that fit memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from scalefme.data.labels import UNLABELLED, one_hot
from scalefme.engine.checkpoints import Checkpoints
from scalefme.engine.cluster import setting
from scalefme.engine.job import keep
from scalefme.engine.scratch import Scratch
from scalefme.engine.shards import side_by_side
from scalefme.engine.tables import Table, named
from scalefme.engine.tasks import Blocks, fuse_blocks, map_blocks
from scalefme.fme.problem import Problem
from scalefme.fme.ridge import regress
from scalefme.fme.smoothing import Smoother
from scalefme.fme.systems import FlexibleSystem, flexible_system
from scalefme.graph.matrix import GraphMatrix
from scalefme.linalg.convergence import warn_unless_converged
from scalefme.linalg.pcg import pcg

_VECTORS_IN_FLIGHT = 12
_LEAST_BATCH, _MOST_BATCH = 4, 128


@dataclass(frozen=True)
class Propagated:
    F: Blocks
    coefficients: np.ndarray
    n_iter: int


def _batches(problem: Problem) -> list[range]:
    resources, n_classes = problem.job.resources, len(problem.labels.classes)
    fitting = (
        resources.threads * resources.thread_memory / 3 / (8 * _VECTORS_IN_FLIGHT * problem.n_rows)
    )
    size = setting("batch-columns") or int(np.clip(fitting, _LEAST_BATCH, _MOST_BATCH))
    parts = np.array_split(np.arange(n_classes), -(-n_classes // size))
    return [range(part[0], part[-1] + 1) for part in parts]


def _join_columns(table: Table) -> Table:
    return {"F": np.hstack(list(table.values()))}


def _solve(
    problem: Problem,
    make_system: Callable[[], FlexibleSystem],
    rhs: Callable[[range], Blocks],
    weights: Blocks,
    tol: float,
    max_iter: int,
    finish: Callable[[Blocks, range], Blocks] = lambda x, columns: x,
) -> tuple[Blocks, list[dict[str, Any]]]:
    job, make_system = problem.job, cache(make_system)  # a resumed job may need no system

    def solve_batch(columns: range, scratch: Scratch) -> dict[str, Any]:
        system = make_system()
        with job.progress.step("solve"):
            solution = pcg(
                system,
                system.unknown(rhs(columns), len(columns)),
                tol=tol,
                max_iter=max_iter,
                weights=system.weights(weights),
                checkpoints=Checkpoints(job, "solve", columns, problem.bounds),
            )
            F = finish(Blocks(solution.x.items[: len(weights)]), columns)
            return {
                "F": keep(scratch, fuse_blocks(named, f"F{columns.start}", F)),
                "coefficients": system.solved_coefficients(solution.x),
                "n_iter": solution.n_iter,
                "residual": solution.residual,
            }

    batches = [
        job.stage("solution", partial(solve_batch, columns), columns)
        for columns in _batches(problem)
    ]
    worst = max(batches, key=lambda batch: batch["residual"])
    warn_unless_converged("PCG", worst["n_iter"], worst["residual"], tol)
    table = side_by_side(*(batch["F"] for batch in batches)).map(_join_columns)
    return problem.load(table, "F"), batches


def _with_map(
    problem: Problem, F: Blocks, batches: list[dict], ridge: float, tol: float
) -> Propagated:
    if batches[0]["coefficients"] is None:
        coefficients = regress(problem, F, ridge, tol)
    else:
        coefficients = np.hstack([batch["coefficients"] for batch in batches])
    return Propagated(F, coefficients, max(batch["n_iter"] for batch in batches))


def label_weights(codes: np.ndarray, weight: float, everywhere: bool = False) -> np.ndarray:
    return weight * ((codes != UNLABELLED) | everywhere)


def weighted_targets(codes: np.ndarray, columns: range, weight: float) -> np.ndarray:
    return weight * one_hot(codes, columns)


def _residual_weights(U: np.ndarray, unit: float) -> np.ndarray:
    # Or a large label weight would meet the tolerance by fitting the labelled rows alone.
    return unit / np.maximum(U, unit)


def propagate(
    problem: Problem,
    matrix: GraphMatrix,
    *,
    label_weight: float,
    beta: float,
    ridge: float,
    tol: float,
    max_iter: int,
    everywhere: bool = False,
) -> Propagated:
    """(U + M + beta (H - P)) F = U Y. U is `label_weight` on labelled rows, or `everywhere`."""
    U = fuse_blocks(label_weights, problem.codes, label_weight, everywhere)
    F, batches = _solve(
        problem,
        lambda: flexible_system(problem, matrix, U, beta, ridge, tol),
        lambda columns: fuse_blocks(weighted_targets, problem.codes, columns, label_weight),
        fuse_blocks(_residual_weights, U, matrix.unit),
        tol,
        max_iter,
    )
    return _with_map(problem, F, batches, ridge, tol)


def _pull(product: np.ndarray, free: np.ndarray) -> np.ndarray:
    return -product * free[:, None]


def propagate_clamped(
    problem: Problem, matrix: GraphMatrix, *, ridge: float, tol: float, max_iter: int
) -> Propagated:
    """M F = 0 on the unlabelled rows, and F = Y on the others."""
    free = fuse_blocks(np.equal, problem.codes, UNLABELLED)

    def targets(columns: range) -> Blocks:
        return map_blocks(one_hot, problem.codes, columns)

    F, batches = _solve(
        problem,
        lambda: FlexibleSystem(
            problem, Smoother(matrix, 0.0, problem.job.resources, free), 0.0, ridge
        ),
        lambda columns: fuse_blocks(_pull, matrix.multiply(targets(columns)), free),
        Blocks([None] * len(free)),
        tol,
        max_iter,
        finish=lambda x, columns: fuse_blocks(np.add, x, targets(columns)),
    )
    return _with_map(problem, F, batches, ridge, tol)
