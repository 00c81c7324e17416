"""What the sources that solve FME's equations share: tuning on the sample, and the solve."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from scalefme.data.parameters import Stopping
from scalefme.fme.predictors.protocol import LinearPredictor
from scalefme.fme.problem import Solution
from scalefme.fme.rules import Moments
from scalefme.fme.sources.protocol import SourceScores
from scalefme.fme.training.context import Training
from scalefme.fme.training.leave_one_out import LeaveOneOut, Trial, moments_without
from scalefme.fme.training.methods import Method, Parameters
from scalefme.fme.training.search import Tuner

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class ManifoldScores(SourceScores):
    """Scores that are an F, which a fit may report as its `embedding_`."""

    method: Method
    parameters: Parameters
    solution: Solution
    is_exact: bool  # whether it is the F of those parameters, to the digits that the user wants


@dataclass(frozen=True, eq=False)
class Tuned:
    """What the sample says of a source."""

    parameters: Parameters
    left_out: np.ndarray  # in deviations from the mean, for the sample's classes


def leave_one_out(training: Training, normalized: bool, everywhere: bool) -> LeaveOneOut:
    """The dense solver of the sample. Ask for it through `Training.once`."""
    if normalized or everywhere:
        return training.once(leave_one_out, False, False).with_graph(normalized, everywhere)
    return LeaveOneOut(training.sample)


def tuner_for(training: Training, method: Method) -> Tuner:
    """What tries the settings of `method` on the sample."""
    solver = training.once(leave_one_out, method.normalized, method.everywhere)
    return Tuner(solver, training.counts, training.shares, training.prior)


def standard_scores(left_out: np.ndarray, without: Moments) -> np.ndarray:
    """Each label's scores in deviations from the mean, where both are also made without it.

    With few labels F is nearly constant, so one label moves its mean more than its rows differ.
    """
    varies = without.deviation > 1e-14 * np.abs(without.mean)
    return (left_out - without.mean) / np.where(varies, without.deviation, np.inf)


def tuned(training: Training, parameters: Parameters, trial: Trial) -> Tuned:
    """`parameters`, with the left-out scores of their `trial`."""
    typical = training.sample.typical
    without = moments_without(trial.F[typical], trial.influence()[typical], trial.errors)
    return Tuned(parameters, standard_scores(trial.left_out, without))


def tune(training: Training, name: str, choose: Callable[[Training], T]) -> T:
    """`choose(training)`, as a step that a stopped job need not repeat."""
    return training.job.step("tune", choose, training, variant=name)


def solve(
    training: Training,
    name: str,
    method: Method,
    chosen: Tuned,
    stopping: Stopping,
    weights: np.ndarray | None = None,
) -> ManifoldScores:
    """F on all rows, with the sample's left-out scores brought to its scale."""
    problem = training.problem
    start = training.starts.get(name)
    labels = replace(training.labels, weights=weights)
    solution = method.solve(training.job, problem, labels, chosen.parameters, stopping, start)
    moments = training.typical.moments(solution.F)
    solution.F.release()  # until it is combined, since other solves may come first
    left_out = chosen.left_out if labels.targets else training.sample.widened(chosen.left_out)
    return ManifoldScores(
        rows=solution.F,
        left_out=moments.mean + moments.deviation * left_out,
        predictor=LinearPredictor(problem.statistics.mean, solution.coefficients),
        method=method,
        parameters=chosen.parameters,
        solution=solution,
        is_exact=stopping.tol <= training.stopping.tol and weights is None,
    )
