"""Ways in which people label rows. Each gives y, with -1 for the rows that get no label."""

import numpy as np

from scripts.datasets import draw_labels


def at_random(truth, count, seed):
    """`count` rows whatever their classes, but at most half of all, and of two classes at least."""
    rows = np.random.default_rng(seed).permutation(len(truth))
    second_class = np.argmax(truth[rows] != truth[rows[0]])
    rows = rows[: max(min(count, len(truth) // 2), second_class + 1)]
    y = np.full(len(truth), -1)
    y[rows] = truth[rows]
    return y


def lopsided(truth, seed, many=60, few=3):
    """One class, drawn by its size, has `many` labels, and each other class `few`."""
    favoured = np.random.default_rng(seed).choice(truth)
    return np.where(
        truth == favoured, draw_labels(truth, many, seed), draw_labels(truth, few, seed)
    )
