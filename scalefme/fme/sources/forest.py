"""A random forest on the labelled rows. Its out-of-bag scores serve as the left-out ones.

scikit-learn grows the trees. They are kept as arrays, which a small kernel walks, so that neither
a worker nor a stored model needs scikit-learn's classes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar
from warnings import catch_warnings, filterwarnings

import numpy as np
from scipy import sparse

from scalefme.data.labels import UNLABELLED
from scalefme.data.statistics import random_keys
from scalefme.data.targets.cells import known_cells
from scalefme.engine.execution import gather
from scalefme.engine.tables import Matrix, Table, concatenate, dense, take
from scalefme.fme.predictors.protocol import Predictor
from scalefme.fme.sources.protocol import SourceScores
from scalefme.fme.training.context import ClassificationProblem, Training, sample_targets
from scalefme.fme.training.offsets import find_batches
from scalefme.fme.training.sample import pick_rows
from scalefme.kernels.paths import find_leaves

_TREES = 100
_MOST_LABELS, _MOST_LABEL_ENTRIES = 50_000, 2**24
_MOST_DRAWS = 4000  # of labels for one tree, which bounds the time and the model's size
_FEW_FEATURES, _MOST_FEATURES = 100, 4096
_TILE_ROWS = 1024


def _standardized(X: Matrix, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Trees compare in float32, where an offset or a tiny unit would hide all differences."""
    return ((dense(X[:, : len(mean)]) - mean) / scale).clip(-1e30, 1e30).astype(np.float32)


@dataclass(frozen=True, eq=False)
class ForestPredictor(Predictor):
    """The nodes of all trees in one numbering. A leaf is both of its own children."""

    mean: np.ndarray
    scale: np.ndarray
    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray  # where a row goes if it is at most the threshold, and if it is above
    shares: sparse.csr_array  # of the classes, in each leaf

    def votes(self, X: Matrix, voters: np.ndarray | None = None) -> np.ndarray:
        """The mean shares of each row's leaves. `voters` masks the trees, as trees x rows."""
        nodes = self.roots, self.columns, self.thresholds, self.children
        leaves = find_leaves(_standardized(X, self.mean, self.scale), *nodes).T
        weights = np.ones(leaves.shape, np.float32) if voters is None else voters.T
        starts = np.arange(0, leaves.size + 1, len(self.roots))
        shape = len(leaves), len(self.columns)
        reached = sparse.csr_array((weights.ravel(), leaves.ravel(), starts), shape, np.float32)
        if self.shares.shape[1] * len(self.columns) < leaves.size * 4:
            sums = reached @ self.shares.toarray()
        else:
            sums = (reached @ self.shares).toarray()
        return sums / np.maximum(weights.sum(axis=1, keepdims=True, dtype=float), 1)

    def __call__(self, X: Matrix) -> np.ndarray:
        starts = range(0, max(1, X.shape[0]), _TILE_ROWS)
        return np.concatenate([self.votes(X[start : start + _TILE_ROWS]) for start in starts])


def _as_arrays(trees: list[Any]) -> Table:
    roots = np.cumsum([0] + [tree.node_count for tree in trees])
    offsets = np.repeat(roots[:-1], np.diff(roots))[:, None]
    children = np.vstack([np.column_stack([t.children_left, t.children_right]) for t in trees])
    is_leaf = children[:, 0] < 0
    children = np.where(is_leaf[:, None], np.arange(roots[-1])[:, None], children + offsets)
    return {
        "roots": roots[:-1].astype(np.int32),
        "columns": np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int32),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "children": children.astype(np.int32),
    }


def _leaf_means(tree: Any, X: np.ndarray, counts: np.ndarray, Y: Matrix) -> sparse.csr_array:
    drawn = np.flatnonzero(counts)
    leaves = tree.apply(X[drawn])
    weights = counts[drawn] / tree.weighted_n_node_samples[leaves]
    members = sparse.csr_array((weights, (leaves, drawn)), (tree.node_count, len(X)))
    return sparse.csr_array(members @ Y, dtype=np.float32)


def grow_trees(
    kind: Callable, X: Matrix, y: np.ndarray, Y: Matrix, seed: int, odds: np.ndarray
) -> tuple[ForestPredictor, np.ndarray]:
    """Trees of a `kind` that split by y, and keep the means of Y.

    Each draws its rows by their `odds`. Also gives the rows that each did not see.
    """
    from sklearn import config_context

    X = dense(X)
    mean = X.mean(axis=0, dtype=np.float64)
    scale = X.std(axis=0, dtype=np.float64)
    scale[scale == 0] = 1
    standard = _standardized(X, mean, scale)
    random = np.random.RandomState(seed)
    size = min(round(odds.sum()), _MOST_DRAWS)
    draws = random.choice(len(X), (_TREES, size), p=odds / odds.sum())
    counts = np.array([np.bincount(own, minlength=len(X)) for own in draws], float)
    # A forest's own checks would take longer than growing small trees does.
    with config_context(skip_parameter_validation=True, assume_finite=True), catch_warnings():
        filterwarnings("ignore", "The number of unique classes")
        trees = [
            kind(random_state=random).fit(standard, y, own, check_input=False).tree_
            for own in counts
        ]
    means = [_leaf_means(tree, standard, own, Y) for tree, own in zip(trees, counts, strict=True)]
    shares = sparse.vstack(means, "csr")
    return ForestPredictor(mean, scale, **_as_arrays(trees), shares=shares), counts == 0


def grow_forest(
    X: Matrix, codes: np.ndarray, n_classes: int, seed: int, weights: np.ndarray | None = None
) -> tuple[ForestPredictor, np.ndarray]:
    """With scikit-learn's defaults. With `weights`, a class's rows are drawn so much less often."""
    from sklearn.tree import DecisionTreeClassifier

    Y = sparse.eye_array(n_classes, format="csr")[codes]
    odds = np.ones(len(codes)) if weights is None else weights[codes]
    return grow_trees(partial(DecisionTreeClassifier, max_features="sqrt"), X, codes, Y, seed, odds)


def _other_labels(
    part: list,
    codes: np.ndarray,
    Y: np.ndarray | None,
    numbers: np.ndarray,
    rate: float,
    taken: np.ndarray,
) -> Table:
    kept = np.flatnonzero(codes != UNLABELLED)
    kept = kept[(random_keys(numbers[kept], 7) < rate) & ~np.isin(numbers[kept], taken)]
    y = codes[kept] if Y is None else np.where(known_cells(Y[kept]), Y[kept], np.nan)
    return {"X": pick_rows(part, kept), "y": y, "numbers": numbers[kept]}


def labelled_rows(training: Training) -> Table:
    """The sample's labels, followed by a bounded number of the others. "y" are codes or targets."""
    sample, problem, labels = training.sample, training.problem, training.labels
    numbers = sample.rows[sample.labelled]
    y = training.once(sample_targets) if labels.targets else sample.label_codes
    own = {"X": sample.X[sample.labelled], "y": y, "numbers": numbers}
    n_labels = labels.counts.sum()
    if n_labels == len(numbers) or sample.n_copies:  # a copy would give a left-out label away
        return own
    width = problem.n_features + labels.width * bool(labels.targets)
    rate = min(_MOST_LABELS, _MOST_LABEL_ENTRIES / width) / n_labels
    arguments = problem.features.parts, labels.codes, labels.Y, problem.layout.row_numbers
    others = concatenate(gather(_other_labels, *arguments, rate, numbers))
    return concatenate([own, take(others, np.argsort(others["numbers"]))])


def split_columns(problem: ClassificationProblem) -> int:
    """How many of the first features the trees may split."""
    return problem.n_features if problem.n_features <= _FEW_FEATURES else problem.n_columns


def suits_trees(training: Training) -> bool:
    """Trees gain nothing on pixels, words or embeddings, where no column means much alone."""
    problem = training.problem
    if not training.sample.tested.any() or problem.n_columns > _MOST_FEATURES:
        return False
    if problem.n_features <= _FEW_FEATURES or problem.is_prepared:
        return True
    if not problem.is_table:
        return False
    values = np.sort(dense(training.sample.X), axis=0)
    repeats = (values[1:] == values[:-1]).mean(axis=0)
    return bool(np.median(repeats) > 0.9)


def fit_forest(training: Training, is_weighted: bool) -> tuple[ForestPredictor, np.ndarray] | None:
    """The forest and its out-of-bag scores, if it suits. Ask for it through `Training.once`."""
    if not suits_trees(training):
        return None
    labels = labelled_rows(training)
    n_classes = len(training.labels.classes)
    weights = training.weights if is_weighted else None
    problem = training.problem
    forest, unseen = grow_forest(
        labels["X"][:, : split_columns(problem)], labels["y"], n_classes, problem.seed, weights
    )
    count = len(training.sample.label_codes)
    return forest, forest.votes(labels["X"][:count], unseen[:, :count])


@dataclass(frozen=True)
class ForestSource:
    """It wins on tables, whose idle columns blur the graph and whose effects are not linear."""

    name: ClassVar[str] = "forest"

    def fit(self, training: Training) -> SourceScores | None:
        """None beside a batch without labels, whose offset would send its rows to wrong leaves."""
        with training.job.progress.step("grow trees"):
            grown = training.once(fit_forest, training.weights is not None)
        if grown is None or training.once(find_batches).has_unlabelled:
            return None
        forest, left_out = grown
        return SourceScores(training.scores_of(forest), left_out, forest)
