"""What each term gains on problems that it was not fitted on.

The development problems are dealt into two halves by their data set. Each half is scored with
coefficients that were fitted on the other, once with all terms and once without each.
"""

from functools import partial
from multiprocessing import get_context

import numpy as np

from scripts import suite
from scripts.benchmarks.common import header, row
from scripts.fitting import combination, interval

_STEPS = 100  # of a refit, which starts from the coefficients of all problems
_problems = []  # which forked processes inherit


def _halves(names):
    data_sets = [name.partition("-")[0] for name in names]
    sides = np.unique(data_sets, return_inverse=True)[1] % 2
    return [[own for own, at in zip(_problems, sides, strict=True) if at == s] for s in (0, 1)]


def _unseen_error(names, fit, mean_error, start):
    first, second = _halves(names)
    return (mean_error(fit(first, start), second) + mean_error(fit(second, start), first)) / 2


def _show(title, unit, names, problems, fit, mean_error, starts):
    _problems[:] = problems
    unseen_error = partial(_unseen_error, names, fit, mean_error)
    with get_context("fork").Pool() as pool:
        errors = pool.map(unseen_error, starts.values(), chunksize=1)
    header("Without", title)
    for name, error in zip(list(starts)[1:], errors[1:], strict=True):
        row(name, f"{unit * (error - errors[0]):+.3f}")


def of_combination(coefficients, problems):
    """Print the rise in the smoothed error."""
    starts = {"all": coefficients}
    for part, own in coefficients.items():
        for name in own:
            others = {other: value for other, value in own.items() if other != name}
            starts[f"{part}: {name}"] = coefficients | {part: others}
    fit = partial(combination.fit, steps=_STEPS)
    _show(
        "Smoothed error, points",
        100,
        suite.DEVELOPMENT,
        problems,
        fit,
        combination.mean_error,
        starts,
    )


def of_interval(problems):
    """Print the rise in the interval score."""
    starts = {"all": interval.START}
    for name in interval.START:
        starts[name] = {other: value for other, value in interval.START.items() if other != name}
    _show(
        "Interval score", 1, suite.FOR_INTERVAL, problems, interval.fit, interval.mean_error, starts
    )
