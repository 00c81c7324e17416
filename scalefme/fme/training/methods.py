"""FME and its special cases: how each is tuned, and what each solves.

Eliminating W and b from FME's objective leaves (U + M + beta (H - P)) F = U Y. Here
beta = mu gamma, H centres the columns, and P is the hat matrix of a regression on X with
ridge = 1 / gamma. The solvers take these in the units of the graph and of X. A tuner's `Setting`
holds them relative to the mean degree and to trace(Xc'Xc).
"""

import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, TypeAlias

from scalefme import constants
from scalefme.core.layout import PlacedLabels
from scalefme.data.parameters import Stopping
from scalefme.engine.job import Job
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.fme.embedding.projections import (
    BATCH_COLUMNS,
    on_labelled,
    plus,
    regularized_regression,
)
from scalefme.fme.problem import Problem, Solution, linear_values
from scalefme.fme.solve.propagation import propagate, propagate_clamped, weighted_targets
from scalefme.fme.training.leave_one_out import Setting, Trial
from scalefme.fme.training.search import Tuner

Parameters: TypeAlias = dict[str, float]  # by the names of their fitted attributes

_CLAMPED = 1e6  # a label weight, in mean degrees, that is as good as infinite


class Method(ABC):
    """A classifier's own parameters, checked. None stands for "auto"."""

    least_width: ClassVar[int] = 0  # of the solver's state, however few the classes
    everywhere: ClassVar[bool] = False  # whether U weighs the unlabelled rows too
    normalized: bool = False  # the Laplacian

    @abstractmethod
    def choose(self, tuner: Tuner, problem: Problem, n_labels: int) -> tuple[Parameters, Trial]:
        """The parameters in real units, and the sample's trial of them."""

    @abstractmethod
    def solve(
        self,
        job: Job,
        problem: Problem,
        labels: PlacedLabels,
        chosen: Parameters,
        stop: Stopping,
        start: Blocks | None = None,
    ) -> Solution:
        """F on all rows. `start` is a guess at it, which a method may ignore."""


@dataclass(frozen=True)
class Flexible(Method):
    """FME."""

    mu: float | None
    gamma: float | None
    label_weight: float | None
    normalized: bool = False

    def choose(self, tuner: Tuner, problem: Problem, n_labels: int) -> tuple[Parameters, Trial]:
        """Search for what the user left open."""
        mu, gamma = self.mu, self.gamma
        scatter = problem.scatter
        degree = self._degree(problem)

        def relative_ridge(beta: float) -> float:
            return 1 / (gamma * scatter) if gamma else (mu or 0) / (beta * degree * scatter)

        # What the user fixed, in relative units. The tuner chooses what is None.
        setting, trial = tuner.flexible(
            beta=0.0 if mu == 0 else mu * gamma / degree if mu and gamma else None,
            ridge=relative_ridge if gamma or mu else None,
            weight=self.relative_weight(problem),
        )
        return self.parameters(setting, problem), trial

    def _degree(self, problem: Problem) -> float:
        return 1.0 if self.normalized else problem.laplacian.mean_degree

    def relative_weight(self, problem: Problem) -> float | None:
        """The user's label weight in mean degrees, if there is one."""
        return self.label_weight and self.label_weight / self._degree(problem)

    def parameters(self, setting: Setting, problem: Problem) -> Parameters:
        """`setting` in real units, but for what the user fixed."""
        degree = self._degree(problem)
        gamma = self.gamma or 1 / (setting.ridge * problem.scatter)
        return {
            "mu_": setting.beta * degree / gamma if self.mu is None else self.mu,
            "gamma_": gamma,
            "label_weight_": self.label_weight or setting.label_weight * degree,
        }

    def solve(
        self,
        job: Job,
        problem: Problem,
        labels: PlacedLabels,
        chosen: Parameters,
        stop: Stopping,
        start: Blocks | None = None,
    ) -> Solution:
        """Solve (U + M + beta (H - P)) F = U Y."""
        return propagate(
            job,
            problem,
            labels,
            stop,
            start=start,
            label_weight=chosen["label_weight_"],
            beta=chosen["mu_"] * chosen["gamma_"],
            ridge=1 / chosen["gamma_"],
            normalized=self.normalized,
        )


@dataclass(frozen=True)
class Consistency(Method):
    """LGC."""

    label_weight: float

    normalized = True
    everywhere = True

    def choose(self, tuner: Tuner, problem: Problem, n_labels: int) -> tuple[Parameters, Trial]:
        """Nothing is left to choose, so the sample only tests the labels."""
        trial = tuner.given(Setting(0, constants.RIDGE, self.label_weight))
        return {"label_weight_": self.label_weight}, trial

    def solve(
        self,
        job: Job,
        problem: Problem,
        labels: PlacedLabels,
        chosen: Parameters,
        stop: Stopping,
        start: Blocks | None = None,
    ) -> Solution:
        """Solve (lambda I + M) F = lambda Y."""
        return propagate(
            job,
            problem,
            labels,
            stop,
            label_weight=self.label_weight,
            beta=0,
            ridge=constants.RIDGE * problem.scatter,
            normalized=True,
            everywhere=True,
        )


@dataclass(frozen=True)
class Harmonic(Method):
    """GFHF."""

    def choose(self, tuner: Tuner, problem: Problem, n_labels: int) -> tuple[Parameters, Trial]:
        """Nothing is left to choose, so the sample only tests the labels."""
        return {}, tuner.given(Setting(0, constants.RIDGE, _CLAMPED))

    def solve(
        self,
        job: Job,
        problem: Problem,
        labels: PlacedLabels,
        chosen: Parameters,
        stop: Stopping,
        start: Blocks | None = None,
    ) -> Solution:
        """Solve M F = 0 on the unlabelled rows."""
        return propagate_clamped(job, problem, labels, stop, constants.RIDGE * problem.scatter)


@dataclass(frozen=True)
class LeastSquares(Method):
    """LapRLS. In FME's terms, smoothness is 1 / (label_weight n_labels), and ridge mu times it."""

    ridge: float | None
    smoothness: float | None

    least_width = BATCH_COLUMNS

    def choose(self, tuner: Tuner, problem: Problem, n_labels: int) -> tuple[Parameters, Trial]:
        """Search for what the user left open."""
        ridge, smoothness = self.ridge, self.smoothness
        scale = problem.laplacian.mean_degree * n_labels
        (mu, weight), trial = tuner.linear(
            None if ridge is None else partial(operator.mul, ridge * n_labels / problem.scatter),
            None if smoothness is None else 1 / max(smoothness * scale, 1 / _CLAMPED),
        )
        chosen = {
            "ridge_": mu * problem.scatter / (weight * n_labels) if ridge is None else ridge,
            "smoothness_": 1 / (weight * scale) if smoothness is None else smoothness,
        }
        return chosen, trial

    def solve(
        self,
        job: Job,
        problem: Problem,
        labels: PlacedLabels,
        chosen: Parameters,
        stop: Stopping,
        start: Blocks | None = None,
    ) -> Solution:
        """Solve for the linear map, whose values are F."""
        M = problem.laplacian
        weight = 1 / labels.counts.sum()
        smoothness = chosen["smoothness_"]
        coefficients, n_iter = regularized_regression(
            job,
            problem,
            plus(on_labelled(labels, weight), smoothness, M.multiply),
            fuse_blocks(weighted_targets, labels.codes, range(len(labels.classes)), weight),
            ridge=chosen["ridge_"],
            size=1 / problem.n_rows + smoothness * M.mean_degree,
            tol=stop.tol,
        )
        F = linear_values(job, problem, coefficients)
        return Solution(F, coefficients, F, {"n_iter_": n_iter})
