"""FME's operator A = U + M + beta (H - P), with its preconditioners.

With Z = [Xc, 1] and G = Z'Z + diag(1/gamma, ..., 1/gamma, 0), H - P = I - Z G^-1 Z'. So
A = K - beta Z G^-1 Z', where K = U + M + beta I touches only the graph.
"""

from functools import partial

import numpy as np

from scalefme import constants
from scalefme.data.partitions import matrices
from scalefme.engine.execution import compute, map_reduce
from scalefme.engine.job import Job
from scalefme.engine.tables import Table, add_multiple, hstack
from scalefme.engine.tasks import Blocks, Inline, Node, as_tuple, fuse_blocks, map_blocks
from scalefme.fme.features import scaling_of, scatter
from scalefme.fme.problem import Problem, remember
from scalefme.fme.solve.dirichlet import sampled_dirichlet_form
from scalefme.fme.solve.graph_operator import GraphOperator
from scalefme.fme.solve.ridge import cholesky, cholesky_solve, penalty, ridge_diagonal, ridge_factor
from scalefme.solvers.pcg import System
from scalefme.solvers.sparse.matrix import GraphMatrix

_WEAK_PULL, _COSTLY_FEATURES = 3e-4, 128


class GraphSystem(System):
    """The case beta = 0, and the interface of the others. The unknown starts with F's blocks."""

    def __init__(
        self, problem: Problem, graph_operator: GraphOperator, beta: float, ridge: float
    ) -> None:
        self.problem = problem
        self.graph_operator = graph_operator
        self.beta = beta
        self.ridge = ridge

    def unknown(self, F: Blocks, n_columns: int) -> Blocks:
        """`F`, with zeros for whatever else the unknown holds."""
        return F

    def weights(self, row_weights: Blocks) -> Blocks:
        """The weight of each block of the residual, from those of the rows."""
        return row_weights

    def constant(self) -> Blocks:
        """The unknown at which F is all ones, as something to broadcast."""
        return Blocks([1.0] * len(self.graph_operator.matrix.parts))

    def solved_coefficients(self, x: Blocks) -> np.ndarray | None:
        """G^-1 Z'F, if the unknown `x` holds that too."""
        return None

    def apply(self, x: Blocks) -> Blocks:
        """A x."""
        return self.graph_operator.apply(x)

    def precondition(self, residual: Blocks) -> Blocks:
        """z, which is about A^-1 `residual`, and A z."""
        return self.graph_operator.precondition(residual)


def _labelled_scatter(features: list, shared: Table, weights: np.ndarray) -> np.ndarray:
    """Z'UZ, for a few distinct weights."""
    scaling = scaling_of(shared)
    total = np.zeros((len(scaling.origin) + 1,) * 2)
    for rows, X in matrices(features):
        for weight in np.unique(weights[rows][weights[rows] > 0]):
            total += weight * scatter(
                X[np.flatnonzero(weights[rows] == weight)], scaling, np.float32
            )
    return total


def _two_term_coefficients(moments: np.ndarray, small: Table) -> np.ndarray:
    """From Z'[r, C r]: a, with z = C r + Z a, and beside it G^-1 Z'z."""
    of_residual, of_smoothed = np.hsplit(moments, 2)
    linear = cholesky_solve(small["flexible"], of_residual) - cholesky_solve(
        small["smooth"], of_residual
    )
    return np.hstack([linear, cholesky_solve(small["ridge"], of_smoothed + small["gram"] @ linear)])


def _add_linear_term(smoothed: np.ndarray, expanded: np.ndarray) -> tuple:
    linear, fitted = (half.copy() for half in np.hsplit(expanded, 2))
    linear += smoothed
    return linear, fitted


class NarrowSystem(GraphSystem):
    """Preconditioned by C(r) + Z ((Z'AZ)^-1 - (Z'KZ)^-1) Z'r, where C is about K^-1.

    The second term solves the linear model, less the part of that which C has solved already. An
    iteration makes two passes over X.
    """

    def __init__(
        self,
        job: Job,
        problem: Problem,
        graph_operator: GraphOperator,
        beta: float,
        ridge: float,
        U: Blocks | None,
        tol: float,
    ) -> None:
        super().__init__(problem, graph_operator, beta, ridge)
        strength = beta / graph_operator.matrix.mean_degree
        self._dtype: type = (
            np.float32 if constants.FLOAT32_RESIDUAL * max(strength, 0.01) < tol / 2 else np.float64
        )
        # What float32 would get wrong of the true residual is then a hundredth of tol.
        is_ample = constants.FLOAT32_RESIDUAL * max(strength, _WEAK_PULL) < tol / 100
        self._checked_in: type = np.float32 if is_ample else np.float64
        small: Table = {"ridge": ridge_factor(problem, ridge)}
        self._two_terms = strength >= constants.LINEAR_PRECONDITIONER_FROM
        if self._two_terms:
            small |= self._linear_factors(job, small["ridge"], U) | {"gram": problem.gram}
        self._small = job.share(small)
        # The pull toward the linear map is then weak, and would cost most of the work.
        self.is_rough = (
            U is not None and strength < _WEAK_PULL and problem.n_features >= _COSTLY_FEATURES
        )

    def _linear_factors(self, job: Job, ridge_lower: np.ndarray, U: Blocks | None) -> Table:
        problem = self.problem
        features = self.problem.features
        matrix = self.graph_operator.matrix
        estimate = partial(sampled_dirichlet_form, features, matrix)
        model = remember(job, problem.memo, "Dirichlet form", estimate, matrix.kind)
        if U is not None:
            model = model + map_reduce(_labelled_scatter, features.parts, features.shared, U)
        # Z'(I - Z G^-1 Z')Z = R - R G^-1 R, with R the penalty. This form does not cancel.
        R = penalty(len(features.mean), self.ridge)
        flexible = self.beta * (np.diag(R) - R[:, None] * cholesky_solve(ridge_lower, np.diag(R)))
        # The sample underrates rare directions, and this term would then overshoot in them.
        diagonal = np.diag(model + flexible).clip(0)
        floor = 1e-6 * matrix.mean_degree * problem.scatter / len(features.mean)
        padding = np.append(0.01 * diagonal[:-1] + floor, 0.01 * diagonal[-1])
        if U is None:
            padding[-1] += matrix.mean_degree * features.n_rows  # A 1 = 0: leave the constant alone
        model = model + np.diag(padding)
        return {
            "flexible": cholesky(model + flexible),
            "smooth": cholesky(model + self.beta * np.asarray(problem.gram)),
        }

    def _fit(self, x: Blocks, dtype: type) -> Blocks:
        features = self.problem.features
        return features.expand(
            Node(cholesky_solve, self._small["ridge"], features.reduce(x, dtype)).replicated(),
            dtype,
        )

    def apply(self, x: Blocks) -> Blocks:
        """K x, less beta times the regression of x on the features."""
        return fuse_blocks(
            add_multiple, self.graph_operator.apply(x), self._fit(x, self._checked_in), -self.beta
        )

    def precondition(self, residual: Blocks) -> Blocks:
        """z, which is about A^-1 `residual`, and A z."""
        if self.is_rough:
            return self.graph_operator.precondition(residual)
        features = self.problem.features
        smoothed = self.graph_operator.smooth(residual)
        if self._two_terms:
            moments = features.reduce(fuse_blocks(hstack, residual, smoothed), self._dtype)
            expanded = features.expand(
                Node(_two_term_coefficients, moments, self._small).replicated(), self._dtype
            )
            both = map_blocks(_add_linear_term, smoothed, expanded)
            z = both[0]
            fitted = both[1]
        else:
            z = smoothed
            fitted = self._fit(smoothed, self._dtype)
        return fuse_blocks(
            as_tuple, z, fuse_blocks(add_multiple, self.graph_operator.apply(z), fitted, -self.beta)
        )

    def raise_precision(self) -> bool:
        """Drop one shortcut of the products. False if none is left."""
        if self.is_rough:
            self.is_rough = False
            return True
        was_single = self._dtype is np.float32
        self._dtype = np.float64
        return was_single


def _coefficient_rows(moments: np.ndarray, w: np.ndarray, small: Table, beta: float) -> np.ndarray:
    return beta * small["scale"] * (small["penalty"] * w - moments)


def _schur_step(moments: np.ndarray, residual: np.ndarray, small: Table, beta: float) -> np.ndarray:
    return (residual / small["scale"] + beta * moments) / small["schur"]


def _constant_coefficients(small: Table) -> np.ndarray:
    return np.eye(len(small["scale"]), 1, 1 - len(small["scale"])) / small["scale"]


class WideSystem(GraphSystem):
    """The same minimum with no d x d matrix: F and the coefficients w are solved for together.

        [  K        -beta Z ] [F]
        [ -beta Z'   beta G ] [w]

    w is one more block, divided by the root of G's diagonal so that its residual is in F's units.
    The preconditioner is the block factorisation, with a multigrid cycle for K^-1 and a diagonal
    for the Schur complement.
    """

    def __init__(
        self, job: Job, problem: Problem, graph_operator: GraphOperator, beta: float, ridge: float
    ) -> None:
        super().__init__(problem, graph_operator, beta, ridge)
        features = problem.features
        # A feature varies across edges by about half its variance, so K acts on it like this.
        stiffness = graph_operator.matrix.mean_degree / 2
        share = stiffness / (stiffness + beta)
        self._scale = ridge_diagonal(problem, ridge) ** -0.5
        self._small = job.share(
            {
                "scale": self._scale,
                "penalty": penalty(len(features.mean), ridge)[:, None],
                "schur": beta * ridge_diagonal(problem, ridge, share),
            }
        )

    def _append(self, rows: Blocks, block: Inline) -> Blocks:
        block.place = rows.items[-1].place
        return Blocks([*rows, block])

    def unknown(self, F: Blocks, n_columns: int) -> Blocks:
        """`F`, followed by zeros for w."""
        return self._append(F, Node(np.zeros, (len(self._scale), n_columns)))

    def weights(self, row_weights: Blocks) -> Blocks:
        """The rows' weights, and none for w."""
        return Blocks([*row_weights, None])

    def constant(self) -> Blocks:
        """F at all ones, and the w that gives it."""
        return Blocks([*super().constant(), Inline(_constant_coefficients, self._small)])

    def _coefficients(self, x: Blocks) -> Node:
        return Node(np.multiply, x.items[-1], self._small["scale"])

    def solved_coefficients(self, x: Blocks) -> np.ndarray:
        """w, in the units of X."""
        return compute(self._coefficients(x))[0]

    def _product(self, F: Blocks, w: Node, fitted: Blocks) -> Blocks:
        moments = self.problem.features.reduce(fuse_blocks(np.subtract, F, fitted))
        return self._append(
            fuse_blocks(add_multiple, self.graph_operator.apply(F), fitted, -self.beta),
            Node(_coefficient_rows, moments, w, self._small, self.beta),
        )

    def apply(self, x: Blocks) -> Blocks:
        """The block matrix times x."""
        w = self._coefficients(x)
        return self._product(Blocks(x.items[:-1]), w, self.problem.features.expand(w).detached())

    def precondition(self, residual: Blocks) -> Blocks:
        """z from the block factorisation, and the matrix times z."""
        features = self.problem.features
        smooth = self.graph_operator.smooth
        smoothed = smooth(Blocks(residual.items[:-1]))
        w = Node(
            _schur_step, features.reduce(smoothed), residual.items[-1], self._small, self.beta
        ).replicated()
        fitted = features.expand(w).detached()
        F = map_blocks(add_multiple, smoothed, smooth(fitted), self.beta)
        z = self._append(F, Inline(np.divide, w, self._small["scale"]))
        return fuse_blocks(as_tuple, z, self._product(F, w, fitted))


def flexible_system(
    job: Job,
    problem: Problem,
    matrix: GraphMatrix,
    U: Blocks | None,
    beta: float,
    ridge: float,
    tol: float,
) -> GraphSystem:
    """`U` holds its diagonal, and `ridge` is 1 / gamma."""
    shift = beta if U is None else fuse_blocks(np.add, U, beta)
    with job.progress.step("preconditioner"):
        graph_operator = GraphOperator(matrix, shift, job.resources)
    if beta == 0:
        return GraphSystem(problem, graph_operator, beta, ridge)
    if problem.features.wide:
        return WideSystem(job, problem, graph_operator, beta, ridge)
    return NarrowSystem(job, problem, graph_operator, beta, ridge, U, tol)
