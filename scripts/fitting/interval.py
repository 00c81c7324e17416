"""Fit the constants of `accuracy_interval_`, by maximum likelihood."""

from collections import defaultdict

import numpy as np
from scipy.optimize import minimize

from scalefme.engine.execution import compute
from scalefme.fme.assess.accuracy import angle, on_angles
from scalefme.fme.fit import classify
from scalefme.fme.options import ClassPrior
from scalefme.fme.plans import Ensemble
from scalefme.fme.training.methods import Flexible
from scripts import suite
from scripts.fitting.problems import OPTIONS, label_sets, opened

START = {
    "prior": 0.8,
    "prior by chance": 0.0,
    "prior by logistic": 0.0,
    "prior by graph": 0.0,
    "prior by cut": 0.0,
    "prior by scarcity": 0.0,
    "shortfall": 0.0,
    "prior's count": 10.0,
    "variance by count": 0.3,
    "variance by scarcity": 0.05,
}
_POSITIVE = ("prior's count", "variance")


def observe(name):
    """For each fit: what the estimate is made from, and the true accuracy."""
    X, truth = suite.problem(name)
    plan = Ensemble(Flexible(None, None, None))
    seen = []
    with opened(X, name in suite.FITTED_TABLES) as (problem, encode):
        order = np.concatenate(compute(*problem.layout.row_numbers.detached()))
        for y in label_sets(name, truth):
            job, labels = encode(y)
            result = classify(job, problem, labels, plan, ClassPrior(), OPTIONS.stopping)
            codes = np.concatenate(compute(*result.combined.rows)).argmax(axis=1)
            right = (labels.classes[codes] == truth[order])[y[order] < 0]
            seen.append((result.assessment.indicators, right.mean()))
    return seen


def mean_error(constants, problems):
    """Twice the negative log likelihood of the true accuracies."""
    constants = defaultdict(lambda: 1e-9, constants)  # for a term that is left out
    fits = [fit for own in problems for fit in own]
    centers, variances = np.array([on_angles(seen, constants) for seen, _ in fits]).T
    errors = angle(np.array([right for _, right in fits])) - centers
    return np.mean(errors**2 / variances + np.log(variances))


def fit(problems, start=START):
    """With a slight ridge, since the fits of one problem are much alike."""
    is_positive = np.array([name.startswith(_POSITIVE) for name in start])

    def constants(values):
        return dict(zip(start, np.where(is_positive, np.exp(values), values).tolist(), strict=True))

    def loss(values):
        return mean_error(constants(values), problems) + 0.01 * np.sum(values[~is_positive] ** 2)

    first = [np.log(v) if name.startswith(_POSITIVE) else v for name, v in start.items()]
    return constants(minimize(loss, first, method="L-BFGS-B", tol=1e-7).x)
