"""Left-out scores for a problem with many more labels than its sample holds.

The sample would show only what a source makes of its few labels. So some of those are hidden, and
F is solved for once more, roughly, on all rows and with all other labels.
"""

from dataclasses import replace

import numpy as np

from scalefme.data.labels import UNLABELLED
from scalefme.fme.blockwise import Stage, at_rows, map_once
from scalefme.fme.sources.manifold import ManifoldScores, standard_scores
from scalefme.fme.training.context import Training

_MANY = 2  # times the sample's labels
_MOST_HIDDEN = 0.2  # of a class's labels
_TOL = 0.02


def is_needed(training: Training) -> bool:
    """Whether the labels are so many. A hidden label's copies would give it away."""
    sample = training.sample
    return training.labels.counts.sum() >= _MANY * len(sample.label_codes) and not sample.n_copies


def _hidden(training: Training) -> np.ndarray:
    """Places among the sample's labels: the first few of each class."""
    codes = training.sample.label_codes
    order = np.argsort(codes, kind="stable")
    ranks = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return order[ranks + 1 <= _MOST_HIDDEN * training.labels.counts[codes[order]]]


def _without(codes: np.ndarray, numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.where(np.isin(numbers, rows), UNLABELLED, codes)


def left_out_scores(training: Training, scores: ManifoldScores) -> np.ndarray:
    """`scores.left_out`, made anew for the labels that can be spared."""
    sample = training.sample
    labels = training.labels
    numbers = training.problem.layout.row_numbers
    hidden = _hidden(training)
    rows = sample.rows[sample.labelled][hidden]
    counts = labels.counts - np.bincount(sample.label_codes[hidden], minlength=len(labels.counts))
    codes = map_once(_without, labels.codes, numbers, rows)
    others = replace(labels, codes=codes, counts=counts, weights=training.weights)
    stopping = replace(training.stopping, tol=_TOL)
    job = training.job.part("hold-out")
    F = scores.method.solve(job, training.problem, others, scores.parameters, stopping).F
    with Stage(F, scores.rows):
        standard = standard_scores(at_rows(F, numbers, rows), training.typical.moments(F))
        mean, deviation = training.typical.moments(scores.rows)
    left_out = scores.left_out.copy()
    left_out[hidden] = mean + deviation * standard
    return left_out


def retested(training: Training, name: str, scores: ManifoldScores) -> ManifoldScores:
    """`scores` with those left-out scores, if they are needed."""
    if not is_needed(training) or not len(_hidden(training)):
        return scores
    left_out = training.job.step("test labels", left_out_scores, training, scores, variant=name)
    return replace(scores, left_out=left_out)
