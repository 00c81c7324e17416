"""Logistic regression on the labelled rows alone, with its cross-validation in the same sweep.

The weights are a mixture of the labelled rows, so the work does not depend on the features. All
folds take their steps together, which is many times faster than a fit for each.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg
from scipy.special import softmax

from scalefme.data.labels import one_hot
from scalefme.fme.predictors.protocol import LinearPredictor
from scalefme.fme.sources.manifold import leave_one_out
from scalefme.fme.sources.protocol import SourceScores
from scalefme.fme.training.context import Training
from scalefme.fme.training.sample import Sample
from scalefme.graph.search.metric import Scaling, squared_norms

_FOLDS = 10
_INVERSE_PENALTY = 10  # scikit-learn's C, for rows of mean squared length 1


@dataclass(frozen=True, eq=False)
class Logistic:
    """A fit on the sample."""

    mixture: np.ndarray  # of the labelled rows: a row's scores are its kernel times this
    scores: np.ndarray  # of every row of the sample
    left_out: np.ndarray  # each labelled row's, from the fit without its fold
    drift: np.ndarray  # how far that fit's mean score over the `typical` rows is below this one's


def _mixtures(kernel: np.ndarray, Y: np.ndarray, included: np.ndarray) -> np.ndarray:
    """For each column of weights in `included`, by Nesterov's method in the kernel's metric."""
    top = linalg.eigvalsh(kernel, subset_by_index=[len(kernel) - 1] * 2)[0]
    condition = float(_INVERSE_PENALTY * top / 2 + 1)
    momentum = (condition**0.5 - 1) / (condition**0.5 + 1)
    kernel = kernel.astype(np.float32)
    Y = Y[:, None].astype(np.float32)
    weights = np.float32(_INVERSE_PENALTY) * included[:, :, None].astype(np.float32)
    now = ahead = np.zeros((*included.shape, Y.shape[2]), np.float32)
    for _ in range(int(4 * condition**0.5) + 5):
        scores = (kernel @ ahead.reshape(len(Y), -1)).reshape(ahead.shape)
        new = ahead - (ahead + weights * (softmax(scores, axis=2) - Y)) / condition
        ahead = new + momentum * (new - now)
        now = new
    return now.astype(np.float64)


def fit_logistic(
    products: np.ndarray, codes: np.ndarray, typical: slice, weights: np.ndarray | float = 1.0
) -> Logistic:
    """`products` are those of all rows with the labelled ones, which come last."""
    count = len(codes)
    n_folds = min(count, _FOLDS)
    folds = np.argsort(np.argsort(codes, kind="stable")) % n_folds  # each class is dealt out
    kernel = products + 1  # for the intercept
    included = (folds[:, None] != np.arange(n_folds + 1)) * np.reshape(weights, (-1, 1))
    if np.bincount(codes).max() == 1:  # no label can be left out, so the folds would be wasted
        folds = np.zeros(count, int)
        included = included[:, -1:]
    mixtures = _mixtures(kernel[-count:], one_hot(codes, range(codes.max() + 1)), included)
    of_labelled = np.tensordot(kernel[-count:], mixtures, 1)[np.arange(count), folds]
    means = np.tensordot(kernel[typical].mean(axis=0), mixtures, 1)
    mixture = mixtures[:, -1]
    return Logistic(mixture, kernel @ mixture, of_labelled, means[-1] - means[folds])


def fit_on_sample(training: Training, is_weighted: bool) -> Logistic:
    """The source's fit or, unweighted, the baseline's. Ask for it through `Training.once`."""
    sample = training.sample
    products = training.once(leave_one_out, False, False).products()
    weights = training.weights[sample.label_codes] if is_weighted else 1.0  # type: ignore[index]
    return fit_logistic(products, sample.codes[sample.labelled], sample.typical, weights)


def _predictor(sample: Sample, mixture: np.ndarray) -> LinearPredictor:
    """The weights on the features, from the mixture of rows."""
    scaling = Scaling.around(sample.X)
    X = scaling.apply(sample.X, np.float64)
    center = X.mean(axis=0)
    variance = squared_norms(X).mean() - center @ center
    W = X[sample.labelled].T @ mixture - np.outer(center, mixture.sum(axis=0))
    W /= scaling.scale * (variance if variance > 0 else 1)
    mean = scaling.origin + scaling.scale * center
    return LinearPredictor(mean, np.vstack([W, mixture.sum(axis=0)]))


@dataclass(frozen=True)
class LogisticSource:
    """It wins where the classes cut across the clusters, as sentiments do across topics."""

    name: ClassVar[str] = "logistic"

    def fit(self, training: Training) -> SourceScores | None:
        """None if the classes are so many that the sample holds only some of them."""
        if len(training.sample.classes) < len(training.labels.classes):
            return None
        with training.job.progress.step("tune"):
            logistic = training.once(fit_on_sample, training.weights is not None)
            predictor = _predictor(training.sample, logistic.mixture)
        left_out = logistic.left_out + logistic.drift
        return SourceScores(training.scores_of(predictor), left_out, predictor)
