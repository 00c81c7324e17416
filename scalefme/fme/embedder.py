"""The steps that FME/U and its special cases share."""

from typing import Any

import numpy as np

from scalefme.data.limits import check_shared
from scalefme.data.parameters import check_integer
from scalefme.engine.execution import compute
from scalefme.engine.tasks import Blocks, add_up, fuse_blocks, map_blocks
from scalefme.fme import projections
from scalefme.fme.base import RIDGE_SHARE, ManifoldEstimator
from scalefme.fme.problem import Problem
from scalefme.fme.projections import RowOperator, project, total_scatter
from scalefme.fme.ridge import regress
from scalefme.fme.spectral import MOST_COMPONENTS, block_size, embed, signs
from scalefme.fme.systems import flexible_system
from scalefme.graph.matrix import GraphMatrix

# SDA's defaults: the graph weighs as much as the labels, with a ridge of this share of both.
_SDA_SMOOTHNESS = 1.0
_SDA_RIDGE_SHARE = 1e-3


class Embedder(ManifoldEstimator):
    n_components: Any

    def _count_components(self, problem: Problem, most: int, limit: str, default: int = 2) -> int:
        wanted = default if self.n_components is None else self.n_components
        wanted = check_integer("n_components", wanted, 1, MOST_COMPONENTS)
        if wanted > most:
            raise ValueError(
                f"Too many components: n_components={wanted}, and {limit} allow {most}."
            )
        problem.n_columns = block_size(wanted)
        check_shared(f"{wanted:,} components", wanted, problem.rows.n_features)
        return wanted

    def _count_direct(self, problem: Problem) -> int:
        return self._count_components(problem, problem.n_rows - 1, f"{problem.n_rows} samples")

    def _count_linear(self, problem: Problem) -> int:
        n_rows, n_features = problem.n_rows, problem.rows.n_features
        limit = f"{n_rows} samples of {n_features} feature(s)"
        count = self._count_components(problem, min(n_rows - 1, n_features), limit)
        problem.n_columns = max(problem.n_columns, projections.BATCH_COLUMNS)
        return count

    def _embed(
        self,
        problem: Problem,
        matrix: GraphMatrix,
        count: int,
        *,
        beta: float = 0,
        ridge: float = 0,
        **mass: Any,
    ) -> tuple[Blocks, dict[str, Any]]:
        return embed(
            problem,
            lambda: flexible_system(problem, matrix, None, beta, ridge, self.tol),
            count,
            tol=self.tol,
            max_iter=self.max_iter,
            **mass,
        )

    def _store_direct(
        self, problem: Problem, F: Blocks, ridge: float | None, beta: float = 0, **fitted: Any
    ) -> None:
        ridge = RIDGE_SHARE * problem.spread if ridge is None else ridge
        self._store(problem, F, regress(problem, F, ridge, self.tol), beta, **fitted)

    def _store_linear(
        self,
        problem: Problem,
        coefficients: np.ndarray,
        weights: Blocks | None = None,
        **fitted: Any,
    ) -> None:
        """Fix the signs and, with `weights`, move the origin to the weighted mean of the rows."""
        F = problem.fitted_values(coefficients).detached().cached()
        if weights is not None:
            ((sums, total),) = compute(add_up(map_blocks(projections.weighted_sums, F, weights)))
            coefficients[-1] -= sums / (total or 1)
            F = map_blocks(np.add, F, coefficients[-1]).cached()
        flips = signs(F)
        self._store(problem, map_blocks(np.multiply, F, flips), coefficients * flips, **fitted)

    def _project(
        self,
        problem: Problem,
        A: RowOperator,
        V: RowOperator,
        count: int,
        ridge: float | None,
        unit: float,
        n_rows: int,
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """By default there is a ridge only if the `n_rows` that A sees cannot fix the weights."""
        if ridge is None:
            determined = n_rows > problem.rows.n_features and not problem.features.wide
            ridge = 0 if determined else RIDGE_SHARE * unit * problem.spread
        return project(
            problem, A, V, count, ridge=ridge, unit=unit, tol=self.tol, max_iter=self.max_iter
        )

    def _fit_linear_graph(
        self,
        problem: Problem,
        matrix: GraphMatrix,
        count: int,
        ridge: float | None,
        by_degree: bool,
    ) -> None:
        diagonal = matrix.parts["degree"]
        weights = diagonal if by_degree else fuse_blocks(np.ones_like, diagonal)
        values, coefficients, n_iter = self._project(
            problem,
            matrix.multiply,
            total_scatter(weights),
            count,
            ridge,
            matrix.unit,
            problem.n_rows,
        )
        self._store_linear(problem, coefficients, weights, eigenvalues_=values, n_iter_=n_iter)

    def _fit_discriminant(
        self, problem: Problem, ridge: float | None, smoothness: float | None
    ) -> None:
        """Between-class scatter, against total scatter + `smoothness` X'MX + `ridge`."""
        n_classes, n_labels = len(problem.labels.classes), int(problem.labels.counts.sum())
        most = min(n_classes - 1, problem.rows.n_features)
        limit = f"{n_classes} classes and {problem.rows.n_features} feature(s)"
        count = self._count_components(problem, most, limit, default=min(most, MOST_COMPONENTS))
        problem.n_columns = max(problem.n_columns, projections.BATCH_COLUMNS)
        problem.uses_graph = smoothness != 0
        labelled, unit = projections.labelled_weights(problem), n_labels / problem.n_rows
        A = total_scatter(labelled)
        if problem.uses_graph:
            M = problem.laplacian
            smoothness = _SDA_SMOOTHNESS * unit / M.unit if smoothness is None else smoothness
            A, unit = projections.plus(A, smoothness, M.multiply), unit + smoothness * M.unit
            ridge = _SDA_RIDGE_SHARE * unit * problem.spread if ridge is None else ridge
        V = projections.between_class_scatter(problem)
        values, coefficients, n_iter = self._project(problem, A, V, count, ridge, unit, n_labels)
        self._store_linear(
            problem,
            coefficients / np.sqrt(values),
            labelled,
            eigenvalues_=1 / values,
            n_iter_=n_iter,
            classes_=problem.labels.classes,
        )
