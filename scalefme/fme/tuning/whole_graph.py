"""Left-out labels on the whole graph, for problems so large that a sample's graph misleads.

Leaving label i out changes F by a multiple of its misfit Y[i] - F[i]. About its new mean, row i
then scores (Y[i] - mean) - s[i] (Y[i] - F[i]), and the exact factors s would take a solve for each
label. So labels are dealt into a few folds, which are solved for as classes. A fold's column obeys
the same formula, and should score about as its other labels' classes do. That gives s.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import UNLABELLED, one_hot
from scalefme.data.parameters import Stopping
from scalefme.engine.execution import gather
from scalefme.engine.job import Job
from scalefme.engine.resources import setting
from scalefme.engine.tables import Table, concatenate
from scalefme.engine.tasks import Blocks, map_blocks
from scalefme.fme.decision import rules
from scalefme.fme.decision.evidence import LeftOut, Tuning
from scalefme.fme.decision.rules import Moments
from scalefme.fme.decision.typical import find_typical
from scalefme.fme.options import DecisionOptions
from scalefme.fme.problem import Problem
from scalefme.fme.tuning.tune import Tunable, member_scores

_LEAST_ROWS = 100_000  # the ensemble's weights allow for a sample only on smaller problems
_FOLDS = 8
TOL = 1e-3  # of both solves, at most
_MOST_INFLUENCE, _MOST_CHANGE = 0.5, 2  # of one label, which is never the only one of its class
_LEAST_MISFIT = 30 * TOL  # a label that the others hardly reach is fitted too well to tell


class _Columns(NamedTuple):
    """All that is needed here of a solution's columns."""

    at_labels: np.ndarray  # their values on the tested labels' rows
    sample: np.ndarray  # and on some typical rows


def _deal(left_out: LeftOut) -> np.ndarray:
    """Each label's fold. Those of a class go to the folds in turn."""
    folds = np.empty(len(left_out.rows), np.int32)
    folds[np.lexsort((left_out.rows, left_out.codes))] = np.arange(len(folds)) % _FOLDS
    return folds


def _fold_codes(
    codes: np.ndarray, numbers: np.ndarray, rows: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """The labels that are not tested keep their weight, in a fold that is not solved for."""
    _, own, theirs = np.intersect1d(numbers, rows, True, return_indices=True)
    dealt = np.where(codes == UNLABELLED, UNLABELLED, _FOLDS)
    dealt[own] = folds[theirs]
    return dealt


def _pick(values: np.ndarray, numbers: np.ndarray, rows: np.ndarray) -> Table:
    _, own, theirs = np.intersect1d(numbers, rows, True, return_indices=True)
    return {"values": values[own], "places": theirs}


def _factors(
    Y: np.ndarray, folds: np.ndarray, counts: np.ndarray, by_class: _Columns, by_fold: _Columns
) -> np.ndarray:
    """The factors s, or NaN where they cannot be told."""
    # Of each class's other labels, the share that is in the same fold.
    shares = ((one_hot(folds, range(_FOLDS)).T @ Y)[folds] - Y) / np.maximum(counts - Y, 1)

    def beyond_classes(of_classes: np.ndarray, of_fold: np.ndarray) -> np.ndarray:
        return 1 - of_fold - (shares * (Y - of_classes)).sum(axis=1)

    misfit = beyond_classes(by_class.at_labels, by_fold.at_labels[np.arange(len(Y)), folds])
    spread = beyond_classes(by_class.sample.mean(axis=0), by_fold.sample.mean(axis=0)[folds])
    return spread / np.where(misfit > _LEAST_MISFIT, misfit, np.nan)


def _scores(
    Y: np.ndarray, factors: np.ndarray, counts: np.ndarray, F: _Columns
) -> tuple[np.ndarray, Moments]:
    """Each label's left-out scores, and about the moments that F has without it.

    Its *influence* m is what it adds to its class's mean. Without it, the means fall by
    m / (1 - m) s (Y - F). The labels of a class share its mean in proportion to 1 / s.
    """
    (mean, deviation), misfits = Moments.of(F.sample), factors[:, None] * (Y - F.at_labels)
    pulls = Y / factors[:, None]
    totals = counts * pulls.sum(axis=0) / np.maximum(Y.sum(axis=0), 1)  # with the untested labels'
    influence = np.minimum(pulls @ (mean / np.where(totals > 0, totals, 1)), _MOST_INFLUENCE)
    means = mean - (influence / (1 - influence))[:, None] * misfits
    # A column's deviation grows and shrinks with its mean.
    change = np.clip(means / np.where(mean > 0, mean, 1), 1 / _MOST_CHANGE, _MOST_CHANGE)
    return Y - mean - misfits + means, Moments(means, deviation * change)


def _retest(
    job: Job,
    problem: Problem,
    labels: PlacedLabels,
    method: Tunable,
    tuning: Tuning,
    F: Blocks,
    prior: np.ndarray | None,
    stopping: Stopping,
) -> LeftOut:
    left_out, counts, numbers = tuning.left_out, labels.counts, problem.layout.row_numbers
    rows, classes, folds = left_out.rows, left_out.classes, _deal(left_out)
    typical = find_typical(problem, labels, F)

    def columns(values: Blocks) -> _Columns:
        found, sample = concatenate(gather(_pick, values, numbers, rows)), typical.sample(values)
        values.release()
        return _Columns(found["values"][np.argsort(found["places"])], sample)

    by_class = columns(F)
    codes = map_blocks(_fold_codes, labels.codes, numbers, rows, folds).cached()
    dealt = PlacedLabels(codes, np.arange(_FOLDS), np.bincount(folds, minlength=_FOLDS))
    rough = replace(stopping, tol=max(stopping.tol, TOL))
    by_fold = columns(method.solve(job.part("folds"), problem, dealt, tuning.settings[0], rough).F)
    Y = one_hot(classes[left_out.codes], range(len(counts)))
    factors = _factors(Y, folds, counts, by_class, by_fold)
    told = factors > 0
    at_told = by_class._replace(at_labels=by_class.at_labels[told])
    own, without = _scores(Y[told], factors[told], counts, at_told)
    # The sample may hold only some of the classes.
    without = Moments(without.mean[:, classes], without.deviation[:, classes])
    shares = rules.likely_shares(counts[classes]) if prior is None else prior[classes]
    scores = left_out.scores.copy()
    scores[: len(rules.MEMBERS), told] = member_scores(
        own[:, classes], without, by_class.sample[:, classes], shares / shares.sum()
    )
    of_classes = Y[told].sum(axis=0) / np.maximum(Y.sum(axis=0), 1)
    return replace(left_out, scores=scores, on_whole_graph=float(of_classes[classes].mean()))


def needs_whole_graph(problem: Problem) -> bool:
    return problem.n_rows > setting("retested-rows", _LEAST_ROWS)


def retest_on_whole_graph(
    job: Job,
    problem: Problem,
    labels: PlacedLabels,
    method: Tunable,
    tuning: Tuning,
    F: Blocks,
    rule: DecisionOptions,
    stopping: Stopping,
) -> Tuning:
    """An ensemble's `tuning`, in which the left-out scores of the first source, F, are its own."""
    if not (needs_whole_graph(problem) and len(tuning.settings) > 1 and len(tuning.left_out.rows)):
        return tuning
    arguments = job, problem, labels, method, tuning, F, rule.shares(labels.classes), stopping
    return replace(tuning, left_out=job.step("test labels", _retest, *arguments))
