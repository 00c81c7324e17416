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
from scalefme.engine.tasks import Blocks
from scalefme.fme.blockwise import Stage, at_rows, map_once
from scalefme.fme.rules import Moments
from scalefme.fme.sources.manifold import ManifoldScores, standard_scores
from scalefme.fme.training.context import Training

_FOLDS = 8
TOL = 1e-3  # of both solves, at most
_MOST_INFLUENCE, _MOST_CHANGE = 0.5, 2  # of one label, which is never the only one of its class
_LEAST_MISFIT = 30 * TOL  # a label that the others hardly reach is fitted too well to tell


class _Columns(NamedTuple):
    """All that is needed here of a solution's columns."""

    at_labels: np.ndarray  # their values on the tested labels' rows
    sample: np.ndarray  # and on some typical rows


def _deal(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each label's fold. Those of a class go to the folds in turn."""
    folds = np.empty(len(rows), np.int32)
    folds[np.lexsort((rows, codes))] = np.arange(len(folds)) % _FOLDS
    return folds


def _fold_codes(
    codes: np.ndarray, numbers: np.ndarray, rows: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """The labels that are not tested keep their weight, in a fold that is not solved for."""
    _, own, theirs = np.intersect1d(numbers, rows, True, return_indices=True)
    dealt = np.where(codes == UNLABELLED, UNLABELLED, _FOLDS)
    dealt[own] = folds[theirs]
    return dealt


def _factors(
    Y: np.ndarray, folds: np.ndarray, counts: np.ndarray, by_class: _Columns, by_fold: _Columns
) -> np.ndarray:
    """The factors s, or NaN where the solves are too rough to give them."""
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
    mean, deviation = Moments.of(F.sample)
    misfits = factors[:, None] * (Y - F.at_labels)
    pulls = Y / factors[:, None]
    totals = counts * pulls.sum(axis=0) / np.maximum(Y.sum(axis=0), 1)  # with the untested labels'
    influence = np.minimum(pulls @ (mean / np.where(totals > 0, totals, 1)), _MOST_INFLUENCE)
    means = mean - (influence / (1 - influence))[:, None] * misfits
    # A column's deviation grows and shrinks with its mean.
    change = np.clip(means / np.where(mean > 0, mean, 1), 1 / _MOST_CHANGE, _MOST_CHANGE)
    return Y - mean - misfits + means, Moments(means, deviation * change)


def _columns(training: Training, values: Blocks, rows: np.ndarray) -> _Columns:
    with Stage(values):
        at_labels = at_rows(values, training.problem.layout.row_numbers, rows)
        return _Columns(at_labels, training.typical.sample(values))


def _solve_for_folds(
    training: Training, scores: ManifoldScores, rows: np.ndarray, folds: np.ndarray
) -> Blocks:
    problem = training.problem
    codes = map_once(_fold_codes, training.labels.codes, problem.layout.row_numbers, rows, folds)
    labels = PlacedLabels(codes, np.arange(_FOLDS), np.bincount(folds, minlength=_FOLDS))
    stopping = replace(training.stopping, tol=TOL)
    job = training.job.part("folds")
    return scores.method.solve(job, problem, labels, scores.parameters, stopping).F


def is_needed(training: Training) -> bool:
    """Whether the problem is large, and has labels that can be left out."""
    # A label's copies would stay and give it away, and a fold's labels must weigh the same.
    is_plain = not training.sample.n_copies and training.weights is None
    return training.is_large and is_plain and bool(training.sample.tested.any())


def left_out_scores(training: Training, scores: ManifoldScores) -> np.ndarray:
    """`scores.left_out`, made anew on all rows for each label that the others reach."""
    sample = training.sample
    counts = training.labels.counts
    tested = np.flatnonzero(sample.tested)
    rows = sample.tested_rows
    codes = sample.tested_codes
    folds = _deal(rows, codes)
    by_class = _columns(training, scores.rows, rows)
    by_fold = _columns(training, _solve_for_folds(training, scores, rows, folds), rows)

    Y = one_hot(codes, range(len(counts)))
    factors = _factors(Y, folds, counts, by_class, by_fold)
    known = factors > 0
    at_known = by_class._replace(at_labels=by_class.at_labels[known])
    standard = standard_scores(*_scores(Y[known], factors[known], counts, at_known))
    mean, deviation = Moments.of(by_class.sample)
    left_out = scores.left_out.copy()
    left_out[tested[known]] = mean + deviation * standard
    return left_out
