"""Ridge regression onto the features: G = Z'Z + diag(ridge, ..., ridge, 0), and G^-1 Z'F."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from scalefme.engine.execution import compute
from scalefme.engine.job import Job
from scalefme.engine.tasks import Blocks, Inline, Node, as_tuple, map_blocks
from scalefme.fme.problem import Problem
from scalefme.solvers.convergence import warn_unless_converged
from scalefme.solvers.pcg import System, pcg

_WIDE_ITERATIONS = 5000


def penalty(n_features: int, ridge: float) -> np.ndarray:
    """The diagonal that the ridge adds to Z'Z. The constant gets none."""
    return np.append(np.full(n_features, ridge), 0)


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """A Cholesky factor. A singular matrix gets the least jitter that makes one possible."""
    diagonal = np.diag(matrix)
    diagonal = np.where(diagonal > 0, diagonal, diagonal[:-1].max(initial=0) or 1)
    for jitter in (0, 1e-13, 1e-10):
        try:
            return linalg.cholesky((matrix + np.diag(jitter * diagonal)).T, check_finite=False).T
        except np.linalg.LinAlgError:
            continue
    return np.linalg.cholesky(matrix + np.diag(1e-7 * diagonal))


def cholesky_solve(lower: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    """Solve a system from its lower Cholesky factor."""
    # The transpose is in LAPACK's order, and so is not copied.
    return linalg.cho_solve((lower.T, False), rhs, check_finite=False)


def ridge_factor(problem: Problem, ridge: float) -> np.ndarray:
    """The lower Cholesky factor of G."""
    assert problem.gram is not None
    return cholesky(problem.gram + np.diag(penalty(problem.n_features, ridge)))


def ridge_diagonal(problem: Problem, ridge: float, size: float = 1.0) -> np.ndarray:
    """The diagonal of G as a column, with Z'Z weighted by `size`."""
    squares = size * problem.statistics.squares + ridge
    squares = np.where(squares > 0, squares, problem.scatter)
    return np.append(squares, (size or 1) * problem.n_rows)[:, None]


def _add_penalty(moments: np.ndarray, coefficients: np.ndarray, ridge: float) -> np.ndarray:
    return moments + penalty(len(moments) - 1, ridge)[:, None] * coefficients


class CoefficientSystem(System):
    """Z' B Z + ridge, for an operator B on rows, without a d x d matrix. Vectors are one block."""

    def __init__(
        self,
        job: Job,
        problem: Problem,
        ridge: float,
        between: Callable[[Blocks], Blocks],
        size: float,
    ) -> None:
        """`size` is a typical eigenvalue of B."""
        self._features = problem.features
        self._ridge = ridge
        self._between = between
        diagonal = ridge_diagonal(problem, ridge, size)
        self.diagonal: Inline = job.share({"diagonal": diagonal})["diagonal"]

    def apply(self, x: Blocks) -> Blocks:
        """The product, in two passes over X."""
        (coefficients,) = x.detached()
        rows = self._between(self._features.expand(coefficients).detached())
        return Blocks([Node(_add_penalty, self._features.reduce(rows), coefficients, self._ridge)])

    def precondition(self, residual: Blocks) -> Blocks:
        """z, the residual over the diagonal, and its product."""
        z = map_blocks(np.divide, residual, self.diagonal)
        return map_blocks(as_tuple, z, self.apply(z))

    def solve(self, moments: Node, tol: float) -> tuple[np.ndarray, int]:
        """The coefficients for the right-hand side `moments`, and PCG's iterations."""
        weights = Blocks([Inline(_inverse_root, self.diagonal)])
        rhs = Blocks([moments]).pinned().cached()
        solution = pcg(self, rhs, tol=tol, max_iter=_WIDE_ITERATIONS, weights=weights)
        warn_unless_converged("The regression", solution.n_iter, solution.residual, tol)
        return compute(*solution.x.detached())[0], solution.n_iter


def _inverse_root(diagonal: np.ndarray) -> np.ndarray:
    return diagonal[:, 0] ** -0.5


def regress(job: Job, problem: Problem, F: Blocks, ridge: float, tol: float) -> np.ndarray:
    """The coefficients that minimise |Z coefficients - F|^2 + ridge |weights|^2."""
    features = problem.features
    lower = None if features.wide else ridge_factor(problem, ridge)
    with job.progress.step("linear map"):
        if lower is None:
            system = CoefficientSystem(job, problem, ridge, lambda rows: rows, 1.0)
            return system.solve(features.reduce(F), tol)[0]
        return cholesky_solve(
            lower, *compute(features.reduce(F, np.float32 if tol > 1e-3 else np.float64))
        )
