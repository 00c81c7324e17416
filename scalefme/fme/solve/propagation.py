"""Solving A F = right-hand side for every class, in batches of columns that fit memory."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, lru_cache, partial

import numpy as np

from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import UNLABELLED, one_hot
from scalefme.data.parameters import Stopping
from scalefme.data.targets.cells import known_cells
from scalefme.engine.checkpoints import Checkpoints
from scalefme.engine.job import Job, materialize
from scalefme.engine.resources import Resources, setting
from scalefme.engine.shards import Sharded, side_by_side
from scalefme.engine.storage.scratch import Scratch
from scalefme.engine.tables import Table, named
from scalefme.engine.tasks import Blocks, fuse_blocks, map_blocks
from scalefme.fme.problem import Problem, Solution, linear_values
from scalefme.fme.solve.graph_operator import GraphOperator
from scalefme.fme.solve.ridge import regress
from scalefme.fme.solve.systems import GraphSystem, flexible_system
from scalefme.solvers.convergence import warn_unless_converged
from scalefme.solvers.pcg import pcg

_VECTORS_IN_FLIGHT = 8
_LEAST_BATCH, _MOST_BATCH = 4, 128


@dataclass(frozen=True, eq=False)
class _Batch:
    F: Sharded
    coefficients: np.ndarray | None  # if the system solved for them too
    n_iter: int
    residual: float


@dataclass(frozen=True, eq=False)
class _Equations:
    """A x = rhs, where each function takes a range of classes. F is x, plus `known` if given."""

    name: tuple  # tells them from others of the same job
    groups: Sequence[range]  # of the columns that share a matrix A
    system: Callable[[range], tuple[GraphSystem, Blocks]]  # a group's, with its residual weights
    rhs: Callable[[range], Blocks]
    known: Callable[[range], Blocks] | None = None


def _class_ranges(resources: Resources, n_rows: int, group: range) -> list[range]:
    fitting = resources.threads * resources.thread_memory / 3 / (8 * _VECTORS_IN_FLIGHT * n_rows)
    size = setting("batch-columns") or int(np.clip(fitting, _LEAST_BATCH, _MOST_BATCH))
    parts = np.array_split(group, -(-len(group) // size))
    return [range(part[0], part[-1] + 1) for part in parts]


def _join_columns(table: Table) -> Table:
    return {"F": np.hstack(list(table.values()))}


def _solve_batch(
    scratch: Scratch,
    job: Job,
    equations: _Equations,
    group: range,
    columns: range,
    start: Blocks | None,
    stopping: Stopping,
) -> _Batch:
    system, weights = equations.system(group)
    with job.progress.step("solve"):
        solved = pcg(
            system,
            system.unknown(equations.rhs(columns), len(columns)),
            start=start and system.unknown(map_blocks(np.take, start, columns, 1), len(columns)),
            weights=system.weights(weights),
            checkpoints=Checkpoints(
                job, "solve", equations.name, columns, system.problem.layout.bounds
            ),
            **asdict(stopping),
        )
        F = Blocks(solved.x.items[: len(weights)])
        if equations.known:
            F = fuse_blocks(np.add, F, equations.known(columns))
        table = materialize(scratch, fuse_blocks(named, f"F{columns.start}", F))
        return _Batch(table, system.solved_coefficients(solved.x), solved.n_iter, solved.residual)


def _solve(
    job: Job,
    problem: Problem,
    equations: _Equations,
    ridge: float,
    start: Blocks | None,
    stopping: Stopping,
) -> Solution:
    batches = [
        job.stage(
            "solution",
            _solve_batch,
            job,
            equations,
            group,
            columns,
            start,
            stopping,
            variant=(equations.name, columns),
        )
        for group in equations.groups
        for columns in _class_ranges(job.resources, problem.n_rows, group)
    ]
    worst = max(batches, key=lambda batch: batch.residual)
    warn_unless_converged("PCG", worst.n_iter, worst.residual, stopping.tol)
    F = problem.layout.load(side_by_side(*(batch.F for batch in batches)).map(_join_columns), "F")
    solved = [batch.coefficients for batch in batches if batch.coefficients is not None]
    coefficients = np.hstack(solved) if solved else regress(job, problem, F, ridge, stopping.tol)
    F.release()  # until it is needed: another solve may come first
    n_iter = max(batch.n_iter for batch in batches)
    return Solution(F, coefficients, linear_values(job, problem, coefficients), {"n_iter_": n_iter})


def label_weights(
    codes: np.ndarray, weight: float | np.ndarray, everywhere: bool = False
) -> np.ndarray:
    """The diagonal of U, from one weight or from one for each class."""
    own = weight[codes] if isinstance(weight, np.ndarray) else weight
    return own * ((codes != UNLABELLED) | everywhere)


def weighted_targets(codes: np.ndarray, columns: range, weight: float | np.ndarray) -> np.ndarray:
    """Those columns of U Y."""
    return label_weights(codes, weight)[:, None] * one_hot(codes, columns)


def _weights_where_known(
    codes: np.ndarray, Y: np.ndarray, weight: float, at: int | None
) -> np.ndarray:
    """A column that no row knows, and so has no place `at`, is held to 0 by all labelled rows."""
    return label_weights(codes, weight) * (True if at is None else known_cells(Y[:, at]))


def _weighted_columns(
    codes: np.ndarray, Y: np.ndarray, columns: range, weight: float
) -> np.ndarray:
    Y = Y[:, columns.start : columns.stop]
    return label_weights(codes, weight)[:, None] * np.where(known_cells(Y), Y, 0.0)


def residual_weights(U: np.ndarray, mean_degree: float) -> np.ndarray:
    """Without them, a large label weight would meet the tolerance on the labelled rows alone."""
    return mean_degree / np.maximum(U, mean_degree)


def propagate(
    job: Job,
    problem: Problem,
    labels: PlacedLabels,
    stopping: Stopping,
    *,
    label_weight: float,
    beta: float,
    ridge: float,
    normalized: bool = False,
    everywhere: bool = False,
    start: Blocks | None = None,
) -> Solution:
    """(U + M + beta (H - P)) F = U Y. U is `label_weight` on labelled rows, or `everywhere`.

    `start` is a guess at F, such as that of a fit on nearly the same labels.
    """
    M = problem.laplacian.normalized() if normalized else problem.laplacian
    weight = label_weight if labels.weights is None else label_weight * labels.weights
    targets = labels.targets

    @lru_cache(1)
    def system(group: range) -> tuple[GraphSystem, Blocks]:
        U = fuse_blocks(label_weights, labels.codes, weight, everywhere)
        if targets:
            at = group.start if targets.counts[group.start] else None
            U = fuse_blocks(_weights_where_known, labels.codes, labels.Y, weight, at)
        weights = fuse_blocks(residual_weights, U, M.mean_degree)
        return flexible_system(job, problem, M, U, beta, ridge, stopping.tol), weights

    def rhs(columns: range) -> Blocks:
        if targets:
            return fuse_blocks(_weighted_columns, labels.codes, labels.Y, columns, weight)
        return fuse_blocks(weighted_targets, labels.codes, columns, weight)

    name = label_weight, beta, ridge, stopping.tol, labels.weights is None
    equations = _Equations(name, targets.groups if targets else [range(labels.width)], system, rhs)
    solution = _solve(job, problem, equations, ridge, start, stopping)
    return replace(solution, beta=beta)


def _pull(product: np.ndarray, free: np.ndarray) -> np.ndarray:
    return -product * free[:, None]


def propagate_clamped(
    job: Job, problem: Problem, labels: PlacedLabels, stopping: Stopping, ridge: float
) -> Solution:
    """M F = 0 on the unlabelled rows, and F = Y on the others."""
    M = problem.laplacian
    free = fuse_blocks(np.equal, labels.codes, UNLABELLED)
    targets = partial(map_blocks, one_hot, labels.codes)

    @cache
    def system(_: range) -> tuple[GraphSystem, Blocks]:
        operator = GraphOperator(M, 0.0, job.resources, free)
        return GraphSystem(problem, operator, 0, ridge), Blocks([None] * len(free))

    def rhs(columns: range) -> Blocks:
        return fuse_blocks(_pull, M.multiply(targets(columns)), free)

    equations = _Equations((), [range(labels.width)], system, rhs, known=targets)
    return _solve(job, problem, equations, ridge, None, stopping)
