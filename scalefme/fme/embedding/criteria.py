"""FME/U and its special cases: what each needs, and what each minimises."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy import sparse

from scalefme import constants
from scalefme.core.inputs import Input
from scalefme.core.layout import PlacedLabels
from scalefme.data.limits import MOST_COMPONENTS, check_task_memory
from scalefme.data.parameters import Stopping, check_integer
from scalefme.engine.execution import map_reduce
from scalefme.engine.job import Job
from scalefme.engine.shards import Sharded
from scalefme.engine.tasks import Blocks, fuse_blocks, map_blocks
from scalefme.errors import InputError
from scalefme.fme.embedding.geodesics import count_landmarks, isomap
from scalefme.fme.embedding.projections import (
    BATCH_COLUMNS,
    between_class_scatter,
    plus,
    principal_axes,
    project,
    total_scatter,
    weighted_sums,
)
from scalefme.fme.embedding.reconstruction import reconstruction_matrix
from scalefme.fme.embedding.spectral import block_size, lowest_eigenvectors, signs
from scalefme.fme.problem import Problem, Solution, linear_values
from scalefme.fme.solve.propagation import label_weights
from scalefme.fme.solve.ridge import regress
from scalefme.graph.given import check_size
from scalefme.solvers.sparse.matrix import GraphMatrix


class Criterion(ABC):
    """An embedder's own parameters, checked. None stands for "auto"."""

    supervised: ClassVar[bool] = False
    linear: bool = False  # whether F must be XW + 1b'

    @property
    def uses_graph(self) -> bool:
        """Whether the fit must build a graph."""
        return True

    def count(self, wanted: int | None, data: Input) -> int:
        """How many components to find."""
        n_rows = len(data.rows)
        n_features = data.rows.n_features
        if self.linear:
            limit = f"{n_rows} samples of {n_features} feature(s)"
            return _checked_count(wanted, 2, min(n_rows - 1, n_features), limit, data)
        return _checked_count(wanted, 2, n_rows - 1, f"{n_rows} samples", data)

    def width(self, count: int, n_rows: int) -> int:
        """The columns of the solver's state."""
        return max(block_size(count), BATCH_COLUMNS * self.linear)

    @abstractmethod
    def solve(
        self, job: Job, problem: Problem, labels: PlacedLabels, count: int, stop: Stopping
    ) -> Solution:
        """The embedding in `count` components, and its linear map."""


def _checked_count(wanted: int | None, default: int, most: int, limit: str, data: Input) -> int:
    count = check_integer("n_components", default if wanted is None else wanted, 1, MOST_COMPONENTS)
    if count > most:
        raise InputError(f"Too many components: n_components={count}, and {limit} allow {most}.")
    check_task_memory(f"{count:,} components", count, data.rows.n_features)
    return count


def _require_lists(problem: Problem, kind: str) -> None:
    if problem.graph.settings is None:
        raise InputError(f'kind="{kind}" needs a graph from knn_graph, not a matrix of weights.')


def _regress(job: Job, problem: Problem, F: Blocks, ridge: float | None, tol: float) -> np.ndarray:
    return regress(
        job, problem, F, constants.RIDGE * problem.scatter if ridge is None else ridge, tol
    )


def _least_ridge(problem: Problem, ridge: float | None, size: float, n_rows: int) -> float:
    """By default there is a ridge only if the `n_rows` that count cannot fix the weights."""
    determined = n_rows > problem.n_features and not problem.features.wide
    return constants.RIDGE * size * problem.scatter * (not determined) if ridge is None else ridge


def _linear_solution(
    job: Job,
    problem: Problem,
    coefficients: np.ndarray,
    attributes: dict[str, object],
    weights: Blocks | None = None,
) -> Solution:
    """Fix the signs and, with `weights`, move the origin to the weighted mean of the rows."""
    F = linear_values(job, problem, coefficients)
    if weights is not None:
        sums, total = map_reduce(weighted_sums, F, weights)
        coefficients[-1] -= sums / (total or 1)
        F = map_blocks(np.add, F, coefficients[-1]).cached()
    flips = signs(F)
    F = map_blocks(np.multiply, F, flips).cached()
    return Solution(F, coefficients * flips, F, attributes)


@dataclass(frozen=True)
class FlexibleEmbedding(Criterion):
    """FME/U."""

    mu: float | None
    gamma: float | None
    constraint_fingerprint: str = ""
    constraint: sparse.csr_array | None = field(default=None, repr=False)

    def _constraint_laplacian(self, job: Job, problem: Problem) -> GraphMatrix | None:
        if self.constraint is None:
            return None
        check_size(self.constraint.shape[0], "constraint", problem.n_rows)
        rows = problem.graph.lists.select("row").read()["row"]
        bounds = problem.layout.bounds
        ordered = Sharded.of({"S": self.constraint[rows][:, rows]}).recut(bounds)
        return GraphMatrix.partition(job.readable_by_workers(ordered), bounds, laplacian=True)

    def solve(
        self, job: Job, problem: Problem, labels: PlacedLabels, count: int, stop: Stopping
    ) -> Solution:
        """The lowest eigenvectors of M + beta (H - P), and their regression on X."""
        M = problem.laplacian
        V = self._constraint_laplacian(job, problem)
        gamma = self.gamma or 1 / (constants.RIDGE * problem.scatter)
        beta = constants.FMEU_BETA * M.mean_degree if self.mu is None else self.mu * gamma
        F, attributes = lowest_eigenvectors(
            job, problem, M, count, stop, beta=beta, ridge=1 / gamma, constraint=V
        )
        coefficients = regress(job, problem, F, 1 / gamma, stop.tol)
        attributes |= {"mu_": beta / gamma, "gamma_": gamma}
        return Solution(
            F, coefficients, linear_values(job, problem, coefficients), attributes, beta
        )


@dataclass(frozen=True)
class Eigenmap(Criterion):
    """The lowest eigenvectors of the Laplacian or of LLE's matrix, or their best linear form."""

    ridge: float | None
    linear: bool = False
    by_degree: bool = False  # whether V is D centred, or H
    lle: bool = False

    def solve(
        self, job: Job, problem: Problem, labels: PlacedLabels, count: int, stop: Stopping
    ) -> Solution:
        """The eigenvectors themselves or, if `linear`, the best ones among maps of X."""
        M = problem.laplacian
        if self.lle:
            _require_lists(problem, "lle")
            M = reconstruction_matrix(job, problem)
        if not self.linear:
            F, attributes = lowest_eigenvectors(
                job, problem, M, count, stop, by_degree=self.by_degree
            )
            coefficients = _regress(job, problem, F, self.ridge, stop.tol)
            return Solution(F, coefficients, linear_values(job, problem, coefficients), attributes)
        degrees = M.parts["degree"]
        size = M.mean_degree
        weights = degrees if self.by_degree else fuse_blocks(np.ones_like, degrees)
        ridge = _least_ridge(problem, self.ridge, size, problem.n_rows)
        values, coefficients, n_iter = project(
            job, problem, M.multiply, total_scatter(weights), count, stop, ridge=ridge, size=size
        )
        attributes = {"eigenvalues_": values, "n_iter_": n_iter}
        return _linear_solution(job, problem, coefficients, attributes, weights)


@dataclass(frozen=True)
class Isomap(Criterion):
    """Classical scaling of path lengths to landmarks."""

    ridge: float | None
    linear: bool = False

    def width(self, count: int, n_rows: int) -> int:
        """One column of path lengths for each landmark."""
        return count_landmarks(n_rows, count)

    def solve(
        self, job: Job, problem: Problem, labels: PlacedLabels, count: int, stop: Stopping
    ) -> Solution:
        """The scaling itself or, if `linear`, its regression on X."""
        _require_lists(problem, "isomap")
        F, attributes = isomap(job, problem, count)
        coefficients = _regress(job, problem, F, self.ridge, stop.tol)
        if self.linear:
            return _linear_solution(job, problem, coefficients, attributes)
        return Solution(F, coefficients, linear_values(job, problem, coefficients), attributes)


@dataclass(frozen=True)
class PrincipalComponents(Criterion):
    """PCA."""

    linear = True

    @property
    def uses_graph(self) -> bool:
        """PCA needs none."""
        return False

    def solve(
        self, job: Job, problem: Problem, labels: PlacedLabels, count: int, stop: Stopping
    ) -> Solution:
        """The axes of the largest variance."""
        values, axes, n_iter = principal_axes(job, problem, count, stop)
        return _linear_solution(job, problem, axes, {"eigenvalues_": values, "n_iter_": n_iter})


@dataclass(frozen=True)
class Discriminant(Criterion):
    """SDA: between-class scatter, against total scatter + smoothness X'MX + ridge. LDA at 0."""

    ridge: float | None
    smoothness: float | None

    supervised = True
    linear = True

    @property
    def uses_graph(self) -> bool:
        """LDA needs none."""
        return self.smoothness != 0

    def count(self, wanted: int | None, data: Input) -> int:
        """By default, as many components as the classes' means span."""
        n_classes = len(data.labels.classes)
        n_features = data.rows.n_features
        most = min(n_classes - 1, n_features)
        limit = f"{n_classes} classes and {n_features} feature(s)"
        return _checked_count(wanted, min(most, MOST_COMPONENTS), most, limit, data)

    def solve(
        self, job: Job, problem: Problem, labels: PlacedLabels, count: int, stop: Stopping
    ) -> Solution:
        """The maps that part the classes' means most."""
        n_labels = int(labels.counts.sum())
        ridge = self.ridge
        smoothness = self.smoothness
        labelled = fuse_blocks(label_weights, labels.codes, 1.0)
        size = n_labels / problem.n_rows
        A = total_scatter(labelled)
        V = between_class_scatter(labels)
        if self.uses_graph:
            M = problem.laplacian
            smoothness = smoothness or constants.SDA_SMOOTHNESS * size / M.mean_degree
            A = plus(A, smoothness, M.multiply)
            size = size + smoothness * M.mean_degree
            ridge = constants.SDA_RIDGE * size * problem.scatter if ridge is None else ridge
        ridge = _least_ridge(problem, ridge, size, n_labels)
        values, W, n_iter = project(job, problem, A, V, count, stop, ridge=ridge, size=size)
        attributes = {"eigenvalues_": 1 / values, "n_iter_": n_iter, "classes_": labels.classes}
        return _linear_solution(job, problem, W / np.sqrt(values), attributes, labelled)
