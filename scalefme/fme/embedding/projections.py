"""Linear embeddings: the lowest W of Z'AZ + ridge against Z'VZ, for operators A and V on rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import UNLABELLED
from scalefme.data.parameters import Stopping
from scalefme.engine.execution import compute
from scalefme.engine.job import Job
from scalefme.engine.tables import Table, add_multiple, hstack
from scalefme.engine.tasks import Blocks, Inline, Node, add_up, fuse_blocks, map_blocks
from scalefme.fme.embedding.spectral import block_size, check_found, solve_pencil
from scalefme.fme.features import Features
from scalefme.fme.problem import Problem
from scalefme.fme.solve.propagation import label_weights
from scalefme.fme.solve.ridge import CoefficientSystem, cholesky, cholesky_solve, penalty
from scalefme.solvers.convergence import warn_unless_converged
from scalefme.solvers.lobpcg import random_block
from scalefme.solvers.pencils import lowest_pairs

RowOperator: TypeAlias = Callable[[Blocks], Blocks]

BATCH_COLUMNS = 32


def weighted_sums(x: np.ndarray, weights: np.ndarray) -> tuple:
    """The weighted sum of the rows, and the sum of the weights."""
    return weights @ x, weights.sum()


def _about_mean(x: np.ndarray, weights: np.ndarray, sums: tuple) -> np.ndarray:
    return weights[:, None] * (x - sums[0] / (sums[1] or 1))


def total_scatter(weights: Blocks) -> RowOperator:
    """diag(w) - w w' / sum(w): its form is the weighted scatter about the weighted mean."""
    return lambda x: fuse_blocks(
        _about_mean, x, weights, add_up(map_blocks(weighted_sums, x, weights))
    )


def _class_sums(x: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    sums = np.zeros((n_classes, x.shape[1]))
    labelled = codes != UNLABELLED
    np.add.at(sums, codes[labelled], x[labelled])
    return sums


def _class_offsets(codes: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    offsets = sums / counts[:, None] - sums.sum(axis=0) / counts.sum()
    return offsets[codes] * (codes != UNLABELLED)[:, None]


def between_class_scatter(labels: PlacedLabels) -> RowOperator:
    """The operator whose form is the scatter of the labelled classes' means."""
    codes, counts = labels.codes, labels.counts
    return lambda x: fuse_blocks(
        _class_offsets, codes, add_up(map_blocks(_class_sums, x, codes, len(counts))), counts
    )


def _on_labelled(x: np.ndarray, codes: np.ndarray, weight: float) -> np.ndarray:
    return label_weights(codes, weight)[:, None] * x


def on_labelled(labels: PlacedLabels, weight: float) -> RowOperator:
    """The diagonal operator with `weight` on the labelled rows."""
    return lambda x: fuse_blocks(_on_labelled, x, labels.codes, weight)


def plus(first: RowOperator, factor: float, second: RowOperator) -> RowOperator:
    """`first` + `factor` `second`."""
    return lambda x: fuse_blocks(add_multiple, first(x), second(x), factor)


def _dense_forms(features: Features, operators: Sequence[RowOperator]) -> list[np.ndarray]:
    """Z'BZ for each operator B, exactly. Columns of Z go through it a batch at a time."""
    batches = []
    width = len(features.mean) + 1
    for start in range(0, width, BATCH_COLUMNS):
        picker = Node(np.eye, width, min(BATCH_COLUMNS, width - start), -start)
        columns = features.expand(picker).detached()
        products = fuse_blocks(hstack, *(operator(columns) for operator in operators))
        batches.append(np.hsplit(compute(features.reduce(products))[0], len(operators)))
    return [np.hstack(form) for form in zip(*batches, strict=True)]


def _three(x: np.ndarray, Ax: np.ndarray, Vx: np.ndarray) -> Table:
    return {"x": x, "Ax": Ax, "Vx": Vx}


class _CoefficientPencil:
    def __init__(self, A: CoefficientSystem, V: CoefficientSystem) -> None:
        self._A = A
        self._V = V

    def apply(self, x: Blocks) -> Blocks:
        return map_blocks(_three, x, self._A.apply(x), self._V.apply(x))

    def precondition(self, residual: Blocks) -> Blocks:
        return self.apply(map_blocks(np.divide, residual, self._A.diagonal))

    def raise_precision(self) -> bool:
        return False


def project(
    job: Job,
    problem: Problem,
    A: RowOperator,
    V: RowOperator,
    count: int,
    stopping: Stopping,
    *,
    ridge: float,
    size: float,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Eigenvalues, coefficients with W'Z'VZW = I, and iterations. `size` is A's mean eigenvalue."""
    if problem.features.wide:
        pencil = _CoefficientPencil(
            CoefficientSystem(job, problem, ridge, A, size),
            CoefficientSystem(job, problem, 0, V, 1),
        )
        start = Node(random_block, 0, problem.n_features + 1, block_size(count), problem.seed)
        vectors, spectrum = solve_pencil(
            job, problem, pencil, Blocks([start]).pinned(), count, stopping
        )
        warn_unless_converged(
            "LOBPCG", spectrum.n_iter, spectrum.residual * stopping.tol, stopping.tol
        )
        values = spectrum.values
        W = compute(*vectors)[0][:-1]
        n_iter = spectrum.n_iter
    else:
        forms = job.step("quadratic forms", _dense_forms, problem.features, [A, V])
        A_form, V_form = (form[:-1, :-1] for form in forms)
        values, W = lowest_pairs(A_form + ridge * np.eye(problem.n_features), V_form, count)
        check_found(len(values), count)
        n_iter = 1
    return values, np.vstack([W, np.zeros(count)]), n_iter


def regularized_regression(
    job: Job,
    problem: Problem,
    B: RowOperator,
    targets: Blocks,
    *,
    ridge: float,
    size: float,
    tol: float,
) -> tuple[np.ndarray, int]:
    """(Z'BZ + ridge)^-1 Z' targets, with no ridge on the constant, and the iterations."""
    features = problem.features
    if features.wide:
        with job.progress.step("solve"):
            return CoefficientSystem(job, problem, ridge, B, size).solve(
                features.reduce(targets), tol
            )
    (form,) = job.step("quadratic forms", _dense_forms, features, [B])
    lower = cholesky((form + form.T) / 2 + np.diag(penalty(len(form) - 1, ridge)))
    return cholesky_solve(lower, *compute(features.reduce(targets))), 1


def principal_axes(
    job: Job, problem: Problem, count: int, stopping: Stopping
) -> tuple[np.ndarray, np.ndarray, int]:
    """PCA, as A = 0 with a ridge against V = H: variances, coefficients of length 1, iterations."""
    if problem.gram is None:
        H = total_scatter(Blocks(Inline(np.ones, size) for size in np.diff(problem.layout.bounds)))
        zero = partial(fuse_blocks, np.zeros_like)
        inverses, axes, n_iter = project(job, problem, zero, H, count, stopping, ridge=1, size=0)
        return 1 / inverses / (problem.n_rows - 1), axes / np.sqrt(inverses), n_iter
    squares, axes = (
        part[..., ::-1][..., :count] for part in np.linalg.eigh(problem.gram[:-1, :-1])
    )
    return squares.clip(0) / (problem.n_rows - 1), np.vstack([axes, np.zeros(count)]), 1
