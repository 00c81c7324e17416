"""Cross-validation where most rows have no label."""

from collections.abc import Iterator

import numpy as np
from sklearn.model_selection import BaseCrossValidator, StratifiedKFold

from scalefme.data.aliases import Data, Seed
from scalefme.data.labels import plain_labels
from scalefme.errors import InputError


class LabelledKFold(BaseCrossValidator):
    """Stratified folds of the labelled rows. Every fit also gets all the unlabelled ones.

    As `cv=` of `cross_val_score` or `GridSearchCV`, it keeps any scorer from taking -1 for a class.

    Parameters
    ----------
    n_splits : int
    random_state : int, RandomState or None

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import cross_val_score
    >>> X, truth = load_iris(return_X_y=True)
    >>> y = np.where(np.arange(150) % 5 == 0, truth, -1)
    >>> folds = scalefme.evaluation.LabelledKFold(3)
    >>> print(cross_val_score(scalefme.FME(), X, y, cv=folds, scoring="f1_macro").mean() > 0.85)
    True
    """

    def __init__(self, n_splits: int = 5, *, random_state: Seed = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Data = None, y: Data = None, groups: Data = None) -> int:
        return self.n_splits

    def _iter_test_indices(
        self, X: Data = None, y: Data = None, groups: Data = None
    ) -> Iterator[np.ndarray]:
        if y is None:
            raise InputError("LabelledKFold needs y.")
        labels = plain_labels(np.asarray(y, dtype=object))
        rows = np.flatnonzero(labels["given"])
        folds = StratifiedKFold(self.n_splits, shuffle=True, random_state=self.random_state)
        return (rows[test] for _, test in folds.split(rows, labels["y"][rows]))
