"""Simple methods on the user's own labels, to show what the graph gained."""

import math
from dataclasses import dataclass

import numpy as np

from scalefme import constants
from scalefme.data.labels import UNLABELLED
from scalefme.fme.sources.forest import fit_forest
from scalefme.fme.sources.logistic import fit_on_sample
from scalefme.fme.sources.manifold import leave_one_out
from scalefme.fme.training.context import Training
from scalefme.fme.training.leave_one_out import Setting

_CLAMPED = Setting(0, constants.RIDGE, 1e6)
_POISSON = Setting(0, constants.RIDGE, 0.01)  # labels act as in Poisson learning


@dataclass(frozen=True, eq=False)
class Baselines:
    """How the simple methods did on the sample."""

    accuracies: dict[str, float]  # on left-out labels
    # Of the sample's rows, by logistic regression and by the graph alone. Labels are left out.
    classes: np.ndarray


def try_baselines(training: Training) -> Baselines:
    """Leave out each of the sample's labels under each method. Ask through `Training.once`."""
    sample = training.sample
    solver = training.once(leave_one_out, False, False)
    logistic = training.once(fit_on_sample, False)
    clamped, poisson = solver.trials([_CLAMPED, _POISSON])
    codes = sample.codes[sample.labelled]
    products = solver.products()[sample.labelled]
    closeness = products - np.diag(products) / 2
    np.fill_diagonal(closeness, -np.inf)
    reached = abs(clamped.left_out).sum(axis=1) > 1e-6
    predictions = {
        "logistic regression": logistic.left_out.argmax(axis=1),
        "nearest label": codes[closeness.argmax(axis=1)],
        "label propagation": np.where(reached, clamped.left_out.argmax(axis=1), UNLABELLED),
        "largest class": np.bincount(codes).argmax(),
    }
    if grown := training.once(fit_forest, False):
        predictions["random forest"] = grown[1][:, sample.classes].argmax(axis=1)
    accuracies = {
        name: float((found == codes)[sample.tested].mean()) if sample.tested.any() else math.nan
        for name, found in predictions.items()
    }
    scores = np.stack([logistic.scores, poisson.F - poisson.F.mean(axis=0)])
    scores[0, sample.labelled] = logistic.left_out
    scores[1, sample.labelled] = poisson.left_out + poisson.drift - poisson.F.mean(axis=0)
    return Baselines(accuracies, sample.classes[scores.argmax(axis=2)])
