"""Fit the constants of `accuracy_interval_`, by maximum likelihood."""

from collections import defaultdict
from contextlib import nullcontext

import numpy as np
from scipy.optimize import minimize

from scalefme.fme.assess.accuracy import angle, on_angles
from scalefme.fme.fit import classify
from scalefme.fme.options import ClassPrior
from scripts import labellings, suite
from scripts.fitting.problems import OPTIONS, PLAN, opened, whole

# The draws for each kind of labelling, and its labels a class.
_CASES = {
    ("even", 1): 2,
    ("even", 3): 2,
    ("even", 10): 2,
    ("random", 1): 1,
    ("random", 3): 1,
    ("random", 10): 1,
    ("lopsided", 3): 2,
    ("missing", 10): 2,
    ("searched", 10): 2,
    ("suggested", 8): 1,
    ("copies", 3): 1,
}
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


def _label_sets(name, X, truth):
    """For `_CASES` and for plain numbers of random labels: the kind, X, the truth and y."""
    is_large = name in suite.LARGE
    for (kind, per_class), draws in _CASES.items():
        if kind == "missing" and truth.max() < 2:
            continue
        if is_large and kind in ("suggested", "copies"):
            continue
        for seed in range(1 if is_large else draws):
            yield kind, *labellings.labelled(kind, X, truth, 100 + per_class + seed, per_class)
    for count in (40, 150, 500) if name in suite.FITTED_TABLES else (2500 if is_large else 300,):
        yield "random", X, truth, labellings.at_random(truth, count, count)


def _observe_fit(problem, encode, truth, y):
    job, labels = encode(y)
    result = classify(job, problem, labels, PLAN, ClassPrior(), OPTIONS.stopping)
    order = whole(problem.layout.row_numbers)
    right = labels.classes[whole(result.combined.rows).argmax(axis=1)] == truth[order]
    return result.assessment.indicators, right[y[order] < 0].mean()


def observe(name):
    """For each fit: the kind of labelling, what the estimate is made from, and the accuracy."""
    if name == "shifted-large":  # which would take as long as a dozen others
        return []
    X, truth = suite.problem(name)
    is_table = name in suite.FITTED_TABLES
    seen = []
    with opened(X, is_table) as shared:
        for kind, rows, classes, y in _label_sets(name, X, truth):
            with nullcontext(shared) if rows is X else opened(rows, is_table) as (problem, encode):
                seen.append((kind, *_observe_fit(problem, encode, classes, y)))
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
