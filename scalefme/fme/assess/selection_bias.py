"""Whether the labelled rows are like the others, as leaving them out assumes.

Labels that came from a search, from suggestions, or from only some of the classes are not. The
three measures here need no knowledge of how the rows were chosen, and are near 0 for random ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.stats import rankdata

from scalefme.evaluation.kmeans import cluster_sums
from scalefme.fme.combine.result import Combined
from scalefme.fme.sources.manifold import leave_one_out
from scalefme.fme.training.context import Training, compact_sample
from scalefme.fme.training.sample import effective_count

_FEW_LABELS = 10  # at which a comparison of ranks is half believed
_SMOOTHING_STEPS = 4
_RIDGE = 0.01  # of the variance, so that whitening does not raise the noise
_SHOWN_ROWS = 5


@dataclass(frozen=True, eq=False)
class SelectionBias:
    """Each measure is positive if the left-out labels are easier than the unlabelled rows."""

    distance: float = 0.0  # from -1 to 1: unlabelled rows lie farther from the nearest label
    margin: float = 0.0  # from -1 to 1: their best class has a narrower lead
    mean: float = 0.0  # asinh of a z-score: no mixture of the labelled classes has their mean
    unexplained_rows: tuple[int, ...] = ()  # those that pull that mean away most, by their numbers


def _rank_shift(unlabelled: np.ndarray, labelled: np.ndarray, weights: np.ndarray) -> float:
    """From -1 to 1, as the first values all lie below the second, or all above."""
    ordered = np.sort(unlabelled)
    below = np.searchsorted(ordered, labelled, "left") + np.searchsorted(ordered, labelled, "right")
    count = effective_count(weights)
    return float(weights @ (1 - below / len(ordered)) * count / (count + _FEW_LABELS))


def _smoothed_rows(training: Training) -> np.ndarray:
    """The sample, whitened, and averaged over neighbours, which keeps what a class shares."""
    variances = training.problem.compact.variances
    rows = training.once(compact_sample)["rows"]
    rows = rows / np.sqrt(variances + (_RIDGE * variances.sum() or 1))
    S = training.sample.S
    degrees = S.sum(axis=1)
    step = sparse.diags_array(0.5 / np.where(degrees > 0, degrees, np.inf)) @ S
    for _ in range(_SMOOTHING_STEPS):
        rows = np.where(degrees > 0, 0.5, 1)[:, None] * rows + step @ rows
    return rows


def _nearest_mixture(means: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The shares, which add up to 1, whose mixture of the `means` is nearest to `target`."""
    gaps = means - target
    shares = nnls(
        np.vstack([gaps.T, np.ones(len(means))]),
        np.append(np.zeros(len(target)), 1),
        maxiter=100 * len(means),
    )[0]
    return shares / shares.sum()


def mean_gap(
    labelled: np.ndarray, codes: np.ndarray, unlabelled: np.ndarray, classes: np.ndarray
) -> tuple[float, np.ndarray]:
    """How far the unlabelled mean lies from every mixture of the labels' class means.

    Gives a z-score, and each unlabelled row's place along that gap. The spread of the rows within
    their fitted `classes` says how far the means of so few labels would stray by chance.
    """
    sums, counts = cluster_sums(labelled, codes, codes.max() + 1)
    means = sums / counts[:, None]
    shares = _nearest_mixture(means, unlabelled.mean(axis=0))
    gap = unlabelled.mean(axis=0) - shares @ means

    sums, sizes = cluster_sums(unlabelled, classes, classes.max() + 1)
    spread = unlabelled - (sums / np.maximum(sizes, 1)[:, None])[classes]
    # Other shares would explain a gap along the lines between the means, so those do not count.
    used = means[shares > 1e-6]
    between = np.linalg.svd(used - used.mean(axis=0), full_matrices=False)[2][: len(used) - 1]
    spread -= spread @ between.T @ between
    covariance = spread.T @ spread / len(spread)
    noise = shares**2 @ (1 / counts) + 1 / len(unlabelled)
    deviation = np.sqrt(2 * np.sum(covariance**2)) + (1e-3 * unlabelled.var(axis=0).sum() or 1)
    return float((gap @ gap / noise - np.trace(covariance)) / deviation), unlabelled @ gap


def measure_selection_bias(
    training: Training,
    combined: Combined,
    free: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
) -> SelectionBias:
    """Compare the labels with the sample's rows `free`, which have those fitted `classes`.

    Each tested label has its weight in `weights`, so that a class with many does not dominate.
    """
    sample = training.sample
    if len(free) < _FEW_LABELS or len(sample.classes) < len(training.labels.classes):
        return SelectionBias()
    labelled = np.arange(len(sample.codes))[sample.labelled]
    squares = training.once(leave_one_out, False, False).squares(labelled)
    squares[np.arange(len(labelled)), labelled] = np.inf
    nearest = squares.min(axis=0).round(12)  # so that copies tie
    left_out_leads, leads = combined.margins
    rows = _smoothed_rows(training)
    score, places = mean_gap(rows[labelled], sample.label_codes, rows[free], classes)
    # Of the rows that lie far along the gap, those that no label is near.
    farthest = np.argsort(-rankdata(places) - rankdata(nearest[free]))[:_SHOWN_ROWS]
    return SelectionBias(
        distance=_rank_shift(nearest[free], nearest[labelled[sample.tested]], weights),
        margin=-_rank_shift(leads, left_out_leads, weights),
        mean=float(np.arcsinh(score)),
        unexplained_rows=tuple(sample.rows[free[farthest]].tolist()),
    )
