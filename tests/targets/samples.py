"""Rows whose labels and numbers follow from their features."""

import numpy as np
import pandas as pd

NAMES = ["blue", "large", "round"]


def tagged(n=300, known=60, seed=0):
    """X, a matrix with -1 for the unlabelled rows, and the true one."""
    random = np.random.default_rng(seed)
    truth = (random.random((n, 3)) < 0.4).astype(int)
    X = 4 * truth @ np.eye(3, 6) + random.normal(size=(n, 6))
    return X, np.where(np.arange(n)[:, None] < known, truth, -1), truth


def as_lists(Y):
    return [None if row[0] < 0 else [NAMES[at] for at in np.flatnonzero(row)] for row in Y]


def measured(n=300, known=80, seed=0):
    """X, y with NaN for the unknown, and the true values. They are noisier where X[:, 2] > 0."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 4))
    truth = 3 * X[:, 0] + X[:, 1] ** 2 + random.normal(size=n) * np.where(X[:, 2] > 0, 1.5, 0.1)
    return X, np.where(np.arange(n) < known, truth, np.nan), truth


def frame(X, **more):
    return pd.DataFrame(X.round(4)).add_prefix("x").assign(**more)
