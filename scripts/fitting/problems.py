"""The development problems, each with the labels that it is fitted on."""

import warnings
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from scalefme import FME
from scalefme.core.layout import place_labels
from scalefme.engine.execution import compute
from scalefme.fme.fit import Given, build_problem, prepare_input
from scalefme.fme.training.context import start_training
from scalefme.io.opening import open_labels
from scripts import labellings, suite
from scripts.datasets import draw_labels

_UNMOVED = 5000  # the first rows of the shifted images, which alone get labels
OPTIONS = FME()._options()
PLAN = FME()._plan()


def whole(blocks):
    """All rows, in the graph's order."""
    return np.concatenate(compute(*blocks.detached()))


def label_sets(name, truth):
    """A few labels a class, as many at random, and the hundreds that people give a table."""
    if name == "shifted-large":
        among = np.arange(len(truth)) < _UNMOVED
        return [draw_labels(truth, count, seed, among) for count in (3, 10) for seed in range(3)]
    n_classes = truth.max() + 1
    is_table = name in suite.FITTED_TABLES
    draws = {1: 1, 3: 2, 10: 2} if is_table or name in suite.LARGE else {1: 5, 3: 4, 10: 3}
    found = [draw_labels(truth, n, seed) for n, count in draws.items() for seed in range(count)]
    counts = [3 * n_classes, 10 * n_classes, 150, 500] + [40, 40, 150, 500] * is_table
    found += [labellings.at_random(truth, count, seed) for seed, count in enumerate(counts)]
    return found + [labellings.lopsided(truth, seed) for seed in range(2)]


@contextmanager
def opened(X, is_table=False):
    """Yield the problem, and a function that gives a job and the labels for a y."""
    with (
        warnings.catch_warnings(action="ignore"),
        prepare_input(Given(X, {}), OPTIONS, least_classes=0) as (job, data),
    ):

        def encode(y):
            return job.part("draw"), open_labels(job, y, data.source, len(y))

        problem = build_problem(job, data, None, OPTIONS, 10)
        yield replace(problem, is_table=is_table, is_prepared=is_table), encode


def training_of(job, problem, labels):
    placed = place_labels(job, problem.layout, labels)
    return start_training(job, problem, placed, None, OPTIONS.stopping, {}, ())
