"""The step that works on a sample: it fills in parameters, and tries left-out labels."""

from typing import Protocol

import numpy as np

from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import UNLABELLED
from scalefme.data.parameters import Stopping
from scalefme.engine.job import Job
from scalefme.engine.threads import single_threaded
from scalefme.fme.decision import rules
from scalefme.fme.decision.evidence import LeftOut, Parameters, Tuning
from scalefme.fme.decision.rules import Moments
from scalefme.fme.options import DecisionOptions
from scalefme.fme.problem import Problem, Solution
from scalefme.fme.tuning.baselines import try_baselines
from scalefme.fme.tuning.leave_one_out import LeaveOneOut, Trial, moments_without
from scalefme.fme.tuning.logistic import Logistic, fit_logistic
from scalefme.fme.tuning.sample import Sample, draw_sample
from scalefme.fme.tuning.search import Tuner
from scalefme.graph.search.metric import Scaling, squared_norms


class Tunable(Protocol):
    def leave_one_out(self, sample: Sample) -> LeaveOneOut: ...

    def choose(
        self, tuner: Tuner, problem: Problem, n_labels: int
    ) -> list[tuple[Parameters, Trial]]: ...

    def solve(
        self, job: Job, problem: Problem, labels: PlacedLabels, chosen: Parameters, stop: Stopping
    ) -> Solution: ...


def member_scores(
    left_out: np.ndarray, without: Moments, F: np.ndarray, shares: np.ndarray
) -> list[np.ndarray]:
    """Under each of `member_rules`. `without` holds the moments of F without each label."""
    moments = Moments.of(F)
    rescaled, balanced = (
        (plain := rules.rescaled(moments, shares)),
        rules.balanced(plain, F, shares),
    )
    fair = rules.rescaled(without, shares)(left_out)
    scores = [left_out - without.mean, fair, fair + balanced.offset - rescaled.offset, left_out]
    every = rules.member_rules(moments, F, shares)
    return [s / rules.deviation_under(rule, moments) for s, rule in zip(scores, every, strict=True)]


def _ensemble_scores(
    sample: Sample, trials: list[Trial], logistic: Logistic, shares: np.ndarray
) -> np.ndarray:
    typical, found = sample.typical, []
    for trial in trials:
        without = moments_without(trial.F[typical], trial.influence()[typical], trial.errors)
        found += member_scores(trial.left_out, without, trial.F[typical], shares)
    without = Moments(logistic.left_out_mean, logistic.scores[typical].std(axis=0))
    return np.array(
        found + member_scores(logistic.left_out, without, logistic.scores[typical], shares)
    )


def _coefficients(sample: Sample, mixture: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The logistic regression as coefficients on Z."""
    X, scaling = sample.X, Scaling.around(sample.X)
    X = scaling.apply(X, np.float64)
    center = X.mean(axis=0)
    variance = squared_norms(X).mean() - center @ center
    W = X[-len(mixture) :].T @ mixture - np.outer(center, mixture.sum(axis=0))
    W /= variance if variance > 0 else 1
    at_mean = ((mean - scaling.origin) / scaling.scale - center) @ W + mixture.sum(axis=0)
    return np.vstack([W / scaling.scale, at_mean])


def _tune(
    sample: Sample,
    problem: Problem,
    labels: PlacedLabels,
    method: Tunable,
    decision: DecisionOptions,
) -> Tuning:
    solver, prior = method.leave_one_out(sample), decision.shares(labels.classes)
    tuner, labelled = Tuner(solver, labels.counts, prior), sample.codes != UNLABELLED
    settings, trials = zip(*method.choose(tuner, problem, int(labels.counts.sum())), strict=True)
    codes, coefficients = sample.codes[labelled], None
    logistic = fit_logistic(solver.products(), codes, sample.typical)
    if len(trials) == 1:
        scores = np.array(tuner.validate(trials[0], decision.rule))
    else:
        scores = _ensemble_scores(sample, list(trials), logistic, tuner.shares)
        if len(sample.classes) == len(labels.classes):
            coefficients = _coefficients(sample, logistic.mixture, problem.statistics.mean)
    tested = np.bincount(codes)[codes] > 1
    rows = sample.rows[labelled][tested]
    left_out = LeftOut(rows, codes[tested], sample.classes, scores[:, tested])
    return Tuning(list(settings), left_out, try_baselines(solver, logistic), coefficients)


def tune(
    job: Job, problem: Problem, labels: PlacedLabels, method: Tunable, decision: DecisionOptions
) -> Tuning:
    decision.shares(labels.classes)  # refuses a wrong prior before any work
    arguments = problem, labels, method, decision
    # NumPy's and SciPy's BLAS threads would take turns to spin in each other's way.
    return job.step(
        "tune", lambda: single_threaded(_tune, draw_sample(problem, labels), *arguments)
    )
