"""The share of all rows that each class is expected to have.

Unequal numbers of labels may mean unequal classes, or only that someone labelled one class more.
The unlabelled rows tell the two apart: their mean is the mean of the classes' means, weighted by
the true shares. So each candidate is judged by how well it predicts that mean.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from scalefme.evaluation.kmeans import cluster_sums
from scalefme.fme.rules import likely_shares

_EXPONENTS = np.array([0, 0.5, 1])  # of the labels' shares: from equal classes to those shares
_PRIOR = np.array([0.2, 0.1, 0.7])
_EXPLAINED = np.array([0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9])[:, None]
_TRUST = 0.7  # in the likelihood, since real components are neither normal nor independent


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
    candidates = likely_shares(counts) ** _EXPONENTS[:, None]
    candidates /= candidates.sum(axis=1, keepdims=True)
    deviations = np.vstack([labelled, unlabelled]).std(axis=0, dtype=np.float64)
    varies = deviations > 1e-3 * deviations.max()
    whitened = (labelled - unlabelled.mean(axis=0))[:, varies] / deviations[varies]
    sums, sizes = cluster_sums(whitened, codes, len(counts))
    means = sums / np.maximum(sizes, 1)[:, None]
    # Copies of a label say no more of its class's mean than it does.
    sizes = np.minimum(sizes, counts).clip(0.01)
    evidence = [log_likelihood(means, sizes, len(unlabelled), own) for own in candidates]
    return softmax(_TRUST * np.array(evidence) + np.log(_PRIOR)) @ candidates
