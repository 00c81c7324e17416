"""The share of all rows that each class is expected to have.

Unequal numbers of labels may mean unequal classes, or only that someone labelled one class more.
The unlabelled rows tell the two apart: their mean is the mean of the classes' means, weighted by
the true shares. So each of the two is judged by how well it predicts that mean.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from scalefme.evaluation.kmeans import cluster_sums
from scalefme.fme.rules import likely_shares

_PRIOR = np.array([0.3, 0.7])  # of equal classes, and of classes as unequal as the labels
_COMPONENTS = 24  # the later ones hold little of the classes, and have heavy tails
_EXPLAINED = np.array([0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9])[:, None]
_TRUST = 0.7  # in the likelihood, since real components are neither normal nor independent
_USUAL_QUANTILE = 0.4  # under a half, so that of two classes the one with fewer labels counts
_MOST_EXCESS, _KEPT_EXCESS = 2.5, 1.5


def log_likelihood(
    means: np.ndarray, counts: np.ndarray, n_unlabelled: int, shares: np.ndarray
) -> float:
    """That of the labels' class `means`, taken about the unlabelled mean in whitened components.

    In each component the true means are normal about a common level, and explain an unknown part
    of the variance. Both are integrated out, the second over `_EXPLAINED`.
    """
    between = _EXPLAINED / (1 - shares @ shares)
    noise = (1 - _EXPLAINED) / counts
    precision = 1 / (between + noise)
    total = precision.sum(axis=1, keepdims=True)
    level = precision @ means / total
    spread = precision @ means**2 - total * level**2
    of_means = spread + np.log(total) - np.log(precision).sum(axis=1, keepdims=True)

    # A class with few labels is shrunk toward the level. The prediction should be 0.
    kept = between * precision
    shrunk = 1 - kept @ shares[:, None]
    predicted = (kept * shares) @ means + shrunk * level
    variance = (kept * noise) @ shares[:, None] ** 2 + shrunk**2 / total + 1 / n_unlabelled
    of_mean = predicted**2 / variance + np.log(variance)
    return float(logsumexp(-(of_means + of_mean) / 2, axis=0).sum())


def expected_shares(
    counts: np.ndarray, labelled: np.ndarray, codes: np.ndarray, unlabelled: np.ndarray
) -> np.ndarray:
    """The posterior mean, from compact rows. `labelled` holds some rows of every class."""
    candidates = np.array([np.full(len(counts), 1 / len(counts)), likely_shares(counts)])
    deviations = np.vstack([labelled, unlabelled]).std(axis=0, dtype=np.float64)
    varies = deviations > 1e-3 * deviations.max()
    varies[_COMPONENTS:] = False
    whitened = (labelled - unlabelled.mean(axis=0))[:, varies] / deviations[varies]
    sums, sizes = cluster_sums(whitened, codes, len(counts))
    means = sums / np.maximum(sizes, 1)[:, None]
    # Copies of a label say no more of its class's mean than it does.
    sizes = np.minimum(sizes, counts).clip(0.01)
    evidence = [log_likelihood(means, sizes, len(unlabelled), own) for own in candidates]
    return softmax(_TRUST * np.array(evidence) + np.log(_PRIOR)) @ candidates


def class_weights(counts: np.ndarray, shares: np.ndarray) -> np.ndarray | None:
    """The weight of a label of each class, or None if all weigh 1.

    A class with far more labels for its share than is usual would otherwise claim others' rows.
    """
    rates = counts / shares
    usual = np.quantile(rates, _USUAL_QUANTILE, weights=shares, method="inverted_cdf")
    is_crowded = counts > _MOST_EXCESS * (usual * shares + 1)
    return np.where(is_crowded, _KEPT_EXCESS * usual / rates, 1.0) if is_crowded.any() else None
