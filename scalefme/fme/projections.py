"""Linear embeddings: the lowest W of Z'AZ + ridge against Z'VZ, for operators A and V on rows."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from scalefme.data.labels import UNLABELLED
from scalefme.engine.execution import compute
from scalefme.engine.tables import Table, add_multiple, hstack
from scalefme.engine.tasks import Blocks, Inline, Node, add_up, fuse_blocks, map_blocks
from scalefme.fme.problem import Problem
from scalefme.fme.propagation import label_weights
from scalefme.fme.ridge import CoefficientSystem, factor, penalty, solve
from scalefme.fme.spectral import block_size, check_found, solve_pencil
from scalefme.linalg.convergence import warn_unless_converged
from scalefme.linalg.lobpcg import random_block
from scalefme.linalg.pencils import lowest_pairs

RowOperator: TypeAlias = Callable[[Blocks], Blocks]

BATCH_COLUMNS = 32


def weighted_sums(x: np.ndarray, weights: np.ndarray) -> tuple:
    return weights @ x, weights.sum()


def _about_mean(x: np.ndarray, weights: np.ndarray, sums: tuple) -> np.ndarray:
    return weights[:, None] * (x - sums[0] / (sums[1] or 1))


def total_scatter(weights: Blocks) -> RowOperator:
    """diag(w) - w w' / sum(w): its form is the weighted scatter about the weighted mean."""
    return lambda x: fuse_blocks(
        _about_mean, x, weights, add_up(map_blocks(weighted_sums, x, weights))
    )


def _class_sums(x: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    sums, labelled = np.zeros((n_classes, x.shape[1])), codes != UNLABELLED
    np.add.at(sums, codes[labelled], x[labelled])
    return sums


def _class_offsets(codes: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    offsets = sums / counts[:, None] - sums.sum(axis=0) / counts.sum()
    return offsets[codes] * (codes != UNLABELLED)[:, None]


def between_class_scatter(problem: Problem) -> RowOperator:
    codes, counts = problem.codes, problem.labels.counts
    return lambda x: fuse_blocks(
        _class_offsets, codes, add_up(map_blocks(_class_sums, x, codes, len(counts))), counts
    )


def labelled_weights(problem: Problem) -> Blocks:
    return fuse_blocks(label_weights, problem.codes, 1.0)


def _on_labelled(x: np.ndarray, codes: np.ndarray, weight: float) -> np.ndarray:
    return label_weights(codes, weight)[:, None] * x


def on_labelled(problem: Problem, weight: float) -> RowOperator:
    return lambda x: fuse_blocks(_on_labelled, x, problem.codes, weight)


def plus(first: RowOperator, factor: float, second: RowOperator) -> RowOperator:
    return lambda x: fuse_blocks(add_multiple, first(x), second(x), factor)


def dense_forms(problem: Problem, *operators: RowOperator) -> list[np.ndarray]:
    """Z'BZ for each operator B, exactly. Columns of Z go through it a batch at a time."""
    features, width = problem.features, problem.rows.n_features + 1

    def build(_: Any) -> list[np.ndarray]:
        batches = []
        with problem.job.progress.step("quadratic forms"):
            for start in range(0, width, BATCH_COLUMNS):
                picker = Node(np.eye, width, min(BATCH_COLUMNS, width - start), -start)
                columns = features.expand(picker).detached()
                products = fuse_blocks(hstack, *(operator(columns) for operator in operators))
                batches.append(np.hsplit(compute(features.reduce(products))[0], len(operators)))
        return [np.hstack(form) for form in zip(*batches, strict=True)]

    return problem.job.stage("forms", build)


def _three(x: np.ndarray, Ax: np.ndarray, Vx: np.ndarray) -> Table:
    return {"x": x, "Ax": Ax, "Vx": Vx}


class _CoefficientPencil:
    def __init__(self, A: CoefficientSystem, V: CoefficientSystem) -> None:
        self._A, self._V = A, V

    def apply(self, x: Blocks) -> Blocks:
        return map_blocks(_three, x, self._A.apply(x), self._V.apply(x))

    def search(self, residual: Blocks) -> Blocks:
        return self.apply(map_blocks(np.divide, residual, self._A.diagonal))

    def sharpen(self) -> bool:
        return False


def project(
    problem: Problem,
    A: RowOperator,
    V: RowOperator,
    n_components: int,
    *,
    ridge: float,
    unit: float,
    tol: float,
    max_iter: int,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Eigenvalues, coefficients with W'Z'VZW = I, and iterations. `unit` is the size of A."""
    n_features = problem.rows.n_features
    if problem.features.wide:
        pencil = _CoefficientPencil(
            CoefficientSystem(problem, ridge, A, unit), CoefficientSystem(problem, 0, V, 1)
        )
        start = Blocks(
            [Node(random_block, 0, n_features + 1, block_size(n_components), problem.settings.seed)]
        )
        pairs = solve_pencil(problem, pencil, start.pinned(), n_components, tol, max_iter)
        warn_unless_converged("LOBPCG", pairs.n_iter, pairs.residual * tol, tol)
        values, W, n_iter = pairs.values, compute(*pairs.vectors)[0][:-1], pairs.n_iter
    else:
        A_form, V_form = (form[:-1, :-1] for form in dense_forms(problem, A, V))
        values, W = lowest_pairs(A_form + ridge * np.eye(n_features), V_form, n_components)
        check_found(len(values), n_components)
        n_iter = 1
    return values, np.vstack([W, np.zeros(n_components)]), n_iter


def regularized_regression(
    problem: Problem, B: RowOperator, targets: Blocks, *, ridge: float, unit: float, tol: float
) -> tuple[np.ndarray, int]:
    """(Z'BZ + ridge)^-1 Z' targets, with no ridge on the constant, and the iterations."""
    features = problem.features
    if features.wide:
        with problem.job.progress.step("solve"):
            return CoefficientSystem(problem, ridge, B, unit).solve(features.reduce(targets), tol)
    (form,) = dense_forms(problem, B)
    lower = factor((form + form.T) / 2 + np.diag(penalty(len(form) - 1, ridge)))
    return solve(lower, *compute(features.reduce(targets))), 1


def principal_axes(
    problem: Problem, count: int, tol: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """PCA, as A = 0 with a ridge against V = H: variances, coefficients of length 1, iterations."""
    if problem.features.wide:
        inverses, axes, n_iter = project(
            problem,
            lambda x: fuse_blocks(np.zeros_like, x),
            total_scatter(Blocks(Inline(np.ones, size) for size in np.diff(problem.bounds))),
            count,
            ridge=1,
            unit=0,
            tol=tol,
            max_iter=max_iter,
        )
        return 1 / inverses / (problem.n_rows - 1), axes / np.sqrt(inverses), n_iter
    squares, axes = (
        part[..., ::-1][..., :count] for part in np.linalg.eigh(problem.gram[:-1, :-1])
    )
    return squares.clip(0) / (problem.n_rows - 1), np.vstack([axes, np.zeros(count)]), 1
