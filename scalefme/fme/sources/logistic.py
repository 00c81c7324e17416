"""Logistic regression on the labelled rows alone, with its cross-validation in the same sweep.

The weights are a mixture of the labelled rows, so the work does not depend on the features. All
folds take their steps together, which is many times faster than a fit for each.
"""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np
from scipy import linalg

from scalefme.data.labels import one_hot
from scalefme.fme.predictors.protocol import LinearPredictor
from scalefme.fme.rules import row_softmax
from scalefme.fme.sources.manifold import leave_one_out
from scalefme.fme.sources.protocol import SourceScores
from scalefme.fme.training.context import Training
from scalefme.fme.training.sample import Sample
from scalefme.graph.search.metric import Scaling, squared_norms

_FOLDS = 10
_MOST_STEPS, _LEAST_STEP = 300, 2e-3
_INVERSE_PENALTY = 10  # scikit-learn's C, for rows of mean squared length 1


@dataclass(frozen=True, eq=False)
class Logistic:
    """A fit on the sample."""

    mixture: np.ndarray  # of the labelled rows: a row's scores are its kernel times this
    scores: np.ndarray  # of every row of the sample
    left_out: np.ndarray  # each labelled row's, from the fit without its fold
    drift: np.ndarray  # how far that fit's mean score over the `typical` rows is below this one's


def _smoother(kernel: np.ndarray, bound: float) -> list[np.ndarray]:
    """Factors of K (I + bound K)^-1: two thin ones, if K is of low rank."""
    lower, pivots, rank, _ = linalg.lapack.dpstrf(kernel, lower=True, tol=1e-9)
    root = np.tril(lower[:, :rank])[np.argsort(pivots)]
    inner = np.linalg.cholesky(np.eye(rank) + bound * root.T @ root)
    thin = linalg.solve_triangular(inner, root.T, lower=True)
    return [thin, thin.T] if 2 * rank < len(kernel) else [thin.T @ thin]


def _product(factors: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    flat = reduce(lambda right, left: left @ right, factors, values.reshape(len(values), -1))
    return flat.reshape(values.shape)


def _mixtures(kernel: np.ndarray, Y: np.ndarray, included: np.ndarray) -> np.ndarray:
    """For each column of weights in `included`, by Böhning's bound with restarted momentum."""
    bound = float(_INVERSE_PENALTY * included.max() / 2)  # on the curvature of the loss
    exact = _smoother(kernel, bound)
    smoother = [factor.astype(np.float32) for factor in exact]
    Y = Y[:, None].astype(np.float32)
    weights = np.float32(_INVERSE_PENALTY) * included[:, :, None].astype(np.float32)
    scores = ahead = np.zeros((*included.shape, Y.shape[2]), np.float32)
    run, least_step = 0, min(_LEAST_STEP, 1 / len(Y))  # more labels make the bound looser
    for _ in range(_MOST_STEPS):
        probabilities = row_softmax(ahead.reshape(-1, Y.shape[2])).reshape(ahead.shape)
        pull = bound * ahead - weights * (probabilities - Y)
        new = _product(smoother, pull)
        if abs(descent := new - ahead).max() < least_step:
            break
        step, scores = new - scores, new
        run = run + 1 if np.vdot(descent, step) > 0 else 0
        ahead = new + np.float32(run / (run + 3)) * step
    return pull - bound * _product(exact, pull.astype(np.float64))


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
