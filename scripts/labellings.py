"""Ways in which people label rows. Each gives y, with -1 for the rows that get no label."""

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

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
    more, fewer = (draw_labels(truth, count, seed) for count in (many, few))
    return np.where(truth == favoured, more, fewer)


def missing_classes(truth, per_class, seed):
    """A third of the classes have no label."""
    classes = np.random.default_rng(seed).permutation(truth.max() + 1)
    is_missing = np.isin(truth, classes[: len(classes) // 3])
    return np.where(is_missing, -1, draw_labels(truth, per_class, seed))


def searched(X, truth, per_class, seed):
    """Each class's labels are its rows nearest to one of them, as after a search."""
    rng, y = np.random.default_rng(seed), np.full(len(truth), -1)
    for label in range(truth.max() + 1):
        rows = np.flatnonzero(truth == label)
        distances = euclidean_distances(X[rows], X[rng.choice(rows, 1)])[:, 0]
        y[rows[np.argsort(distances)[: min(per_class, max(1, len(rows) // 2))]]] = label
    return y


def suggested(X, truth, per_class, seed):
    """The rows that `Labeller` asks for: in four rounds, or in eight if they are many."""
    from scalefme import Labeller

    loop, y = Labeller(X, random_state=seed), np.full(len(truth), -1)
    rounds = 4 if per_class <= 10 else 8
    count = -(-min(per_class * (truth.max() + 1), len(truth) // 3) // rounds)
    for done in range(len(truth)):
        rows = loop.suggest(count)
        y[rows] = truth[rows]
        if done + 1 >= rounds and len(np.unique(y)) > 2:
            break
        loop.teach({row: truth[row] for row in rows})
    return y


def with_copies(X, truth, per_class, seed):
    """X, the truth and y for five copies of a fifth of the rows. Copies share their label."""
    rows = np.random.default_rng(seed).permutation(len(truth))[: max(300, len(truth) // 5)]
    own = np.unique(truth[rows], return_inverse=True)[1]
    copies = np.repeat(np.arange(len(rows)), 5)
    return X[rows][copies], own[copies], draw_labels(own, per_class, seed)[copies]


KINDS = ("random", "lopsided", "missing", "searched", "copies", "suggested")


def labelled(kind, X, truth, seed, per_class=10):
    """X, the truth and y for one of `KINDS`, or for "even" labels."""
    if kind == "copies":
        return with_copies(X, truth, per_class, seed)
    draw = {
        "even": lambda: draw_labels(truth, per_class, seed),
        "random": lambda: at_random(truth, per_class * (truth.max() + 1), seed),
        "lopsided": lambda: lopsided(truth, seed),
        "missing": lambda: missing_classes(truth, per_class, seed),
        "searched": lambda: searched(X, truth, per_class, seed),
        "suggested": lambda: suggested(X, truth, per_class, seed),
    }
    return X, truth, draw[kind]()
