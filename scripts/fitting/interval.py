"""Fit the constants of `accuracy_interval_`, under every kind of labelling."""

from collections import defaultdict
from contextlib import nullcontext

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from scalefme.fme.assess.accuracy import accuracy_terms, angle, on_angles
from scalefme.fme.fit import learn
from scalefme.fme.guidance.knowledge import Known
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
    ("suggested", 30): 1,
    ("copies", 3): 1,
}
START = {
    "prior": 0.0,
    "prior by logistic": 0.3,
    "prior by graph": 0.6,
    "prior by scarcity": 0.0,
    "prior's count": 20.0,
    "gain of all rows": 0.0,
    "risk": -3.0,
    "risk by mean": 1.0,
    "risk by distance": 1.0,
    "risk by singletons": 1.0,
    "loss by risk": 0.1,
    "gain by hardness": 0.3,
    "gain by unevenness": 0.0,
    "variance by count": 0.3,
    "variance by prior": 0.02,
    "variance by risk": 0.02,
    "variance by unevenness": 0.02,
}
_POSITIVE = ("prior's count", "variance")
# The price of missing by a radian, beside that of a radian of width. At 20 the best interval covers
# 90%. Labels that may leave no trace get less, or their risk would widen every fit's interval.
_MISS_PRICES = defaultdict(lambda: 12, even=20, random=20, suggested=20)
_WEIGHTS = defaultdict(lambda: 1, even=2.5)  # most people's labels are of the plainer kinds


def _label_sets(name, X, truth):
    """For `_CASES` and for plain numbers of random labels: the kind, X, the truth and y."""
    is_large = name.endswith("-large")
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
    result = learn(job, problem, Known(labels), PLAN, ClassPrior(), OPTIONS.stopping)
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


def _as_arrays(problems):
    kinds, indicators, right = zip(*(fit for own in problems for fit in own), strict=True)
    terms = pd.DataFrame(map(accuracy_terms, indicators))
    prices, weights = (np.array([by[kind] for kind in kinds]) for by in (_MISS_PRICES, _WEIGHTS))
    return {name: terms[name].to_numpy() for name in terms}, angle(right), prices, weights


def _score(constants, terms, truth, prices, weights):
    """The interval score of Gneiting and Raftery, with soft corners, plus the estimate's error."""
    constants = defaultdict(lambda: 1e-9, constants)  # for a term that is left out
    low, center, high = on_angles(terms, constants)
    missed = np.logaddexp(0, 100 * (low - truth)) + np.logaddexp(0, 100 * (truth - high))
    error = np.sqrt((center - truth) ** 2 + 1e-4)
    return np.average(high - low + prices * missed / 100 + 2 * error, weights=weights)


def mean_error(constants, problems):
    """The score that `fit` minimises."""
    return _score(constants, *_as_arrays(problems))


def fit(problems, start=START):
    """With a slight ridge, since the fits of one problem are much alike."""
    arrays = _as_arrays(problems)
    is_positive = np.array([name.startswith(_POSITIVE) for name in start])

    def constants(values):
        return dict(zip(start, np.where(is_positive, np.exp(values), values).tolist(), strict=True))

    def loss(values):
        return _score(constants(values), *arrays) + 2e-5 * values @ values

    first = [np.log(v) if name.startswith(_POSITIVE) else v for name, v in start.items()]
    return constants(minimize(loss, first, method="BFGS").x)
