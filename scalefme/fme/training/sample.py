"""The rows on which parameters are tuned: all of a small problem, or a sample of bounded size."""

from dataclasses import dataclass

import numpy as np

from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import UNLABELLED
from scalefme.data.partitions import matrices
from scalefme.data.statistics import random_keys
from scalefme.engine.execution import compute, gather
from scalefme.engine.shards import split_rows
from scalefme.engine.tables import Matrix, Table, concatenate, stack, take
from scalefme.engine.tasks import Blocks, map_blocks, tree_reduce
from scalefme.fme.problem import Problem
from scalefme.fme.rules import has_enough_unlabelled
from scalefme.fme.training.copies import repeated_labels
from scalefme.graph.search.copies import small_graph_lists
from scalefme.graph.search.metric import in_metric
from scalefme.graph.settings import GraphSettings
from scalefme.graph.weights import combine_directions, edge_weights, list_matrix

WHOLE_UP_TO = 2500
_ROWS, _LABELS = 1500, 1000
_LEAST_UNLABELLED = 750
_LEAST_LABELS_A_CLASS = 4


@dataclass(frozen=True, eq=False)
class Sample:
    """Unlabelled rows come first, then copies of labelled ones, and then those."""

    X: Matrix
    S: Matrix
    codes: np.ndarray  # into `classes`
    classes: np.ndarray  # the problem's classes that have labels here
    rows: np.ndarray  # in the input
    share: float  # of the problem's rows
    n_classes: int  # of the problem
    has_label: np.ndarray  # in the whole problem, which may have more labels than a sample takes
    copy_codes: np.ndarray  # the classes of the copies

    @property
    def unlabelled(self) -> np.ndarray:
        """The places of the rows that have no label in the whole problem either."""
        return np.flatnonzero(~self.has_label)

    @property
    def n_copies(self) -> int:
        """The labels that only repeat another one. The sample treats their rows as unlabelled."""
        return len(self.copy_codes)

    def distinct_counts(self, counts: np.ndarray) -> np.ndarray:
        """The `counts` of each class's labels in the whole problem, without the copies."""
        kept = np.bincount(self.label_codes, minlength=self.n_classes)
        copies = np.bincount(self.copy_codes, minlength=self.n_classes)
        return np.where(copies > 0, counts * kept / np.maximum(kept + copies, 1), counts)

    @property
    def labelled(self) -> slice:
        """The labelled rows."""
        return slice(int((self.codes == UNLABELLED).sum()), None)

    @property
    def label_codes(self) -> np.ndarray:
        """The labelled rows' classes, as indexes into all the problem's."""
        return self.classes[self.codes[self.labelled]]

    @property
    def tested(self) -> np.ndarray:
        """Which of the labelled rows can be left out: those whose class has another label."""
        codes = self.codes[self.labelled]
        return np.bincount(codes)[codes] > 1

    @property
    def tested_codes(self) -> np.ndarray:
        """The `label_codes` of those."""
        return self.label_codes[self.tested]

    @property
    def tested_rows(self) -> np.ndarray:
        """Their numbers in the input."""
        return self.rows[self.labelled][self.tested]

    def tested_weights(self, sizes: np.ndarray) -> np.ndarray:
        """Each of them stands for its share of its class's rows. They add up to 1."""
        codes = self.tested_codes
        weights = sizes[codes] / np.bincount(codes)[codes]
        return weights / (weights.sum() or 1)

    def widened(self, scores: np.ndarray) -> np.ndarray:
        """`scores` with a column for each of the problem's classes. Those not here get 0."""
        wide = np.zeros((len(scores), self.n_classes))
        wide[:, self.classes] = scores
        return wide

    @property
    def typical(self) -> slice:
        """The rows whose F describes a class: the unlabelled ones, unless those are very few."""
        count = self.labelled.start - self.n_copies
        return slice(count if has_enough_unlabelled(count, len(self.classes)) else None)


def effective_count(weights: np.ndarray) -> float:
    """How many equally weighted labels would tell as much."""
    return 1 / float(weights @ weights) if weights.any() else 0.0


def _quotas(counts: np.ndarray, seed: int) -> np.ndarray:
    """How many labels to take: all of each small class, and equally many of each other one."""
    counts = counts.copy()
    order = np.random.default_rng(seed).permutation(len(counts))
    # Of very many classes take only some: a class needs several labels for one to be left out.
    counts[order[np.minimum(counts[order], _LEAST_LABELS_A_CLASS).cumsum() > _LABELS]] = 0
    most = max(cap for cap in range(1, _LABELS + 1) if np.minimum(counts, cap).sum() <= _LABELS)
    return np.minimum(counts, most)


def _lowest_keys(*parts: Table) -> Table:
    """Each class's quota of rows, and then as many of the other rows as a sample can hold."""
    table = concatenate(parts)
    table = take(table, np.lexsort((table["key"], table["code"])))
    rank = np.arange(len(table["code"])) - np.searchsorted(table["code"], table["code"])
    table["labelled"] = rank < table["quota"]
    count = min(len(rank), WHOLE_UP_TO)
    return take(table, table["labelled"] | (table["key"] <= np.sort(table["key"])[count - 1]))


def _candidates(
    codes: np.ndarray, rows: np.ndarray, start: int, quotas: np.ndarray, seed: int
) -> Table:
    table = {"code": codes, "row": rows, "position": start + np.arange(len(rows))}
    return _lowest_keys(
        table | {"key": random_keys(rows, seed), "quota": np.append(quotas, 0)[codes]}
    )


def _choose(problem: Problem, labels: PlacedLabels) -> Table:
    """The same rows however the problem is partitioned, sorted by position."""
    whole = problem.n_rows <= WHOLE_UP_TO
    seed = problem.seed
    quotas = labels.counts if whole else _quotas(labels.counts, seed)
    starts = Blocks(problem.layout.bounds[:-1].tolist())
    parts = map_blocks(_candidates, labels.codes, problem.layout.row_numbers, starts, quotas, seed)
    (found,) = compute(tree_reduce(_lowest_keys, parts))
    size = WHOLE_UP_TO if whole else max(_ROWS, quotas.sum() + _LEAST_UNLABELLED)
    found = take(found, np.lexsort((found["key"], ~found["labelled"]))[:size])
    return take(found, np.argsort(found["position"]))


def pick_rows(part: list, wanted: np.ndarray) -> Matrix:
    """Some rows of a partition of X, by their sorted places in it."""
    return stack(
        [
            X[wanted[(wanted >= rows.start) & (wanted < rows.stop)] - rows.start]
            for rows, X in matrices(part)
        ]
    )


def _own_graph(X: Matrix, settings: GraphSettings) -> Matrix:
    k = min(settings.n_neighbors, X.shape[0] // 10)
    neighbors, squares = small_graph_lists(in_metric(X, settings.metric), k)
    # Neighbours are farther apart in a sample, so the whole graph's t would not suit it.
    weights = edge_weights(squares, settings.weights, squares[np.isfinite(squares)].mean())
    forward = list_matrix(neighbors, weights, X.shape[0])
    return combine_directions(forward, forward.T.tocsr(), settings.weights)


def draw_sample(problem: Problem, labels: PlacedLabels) -> Sample:
    """The sample, with its own graph unless it holds all rows."""
    found = _choose(problem, labels)
    wanted = split_rows(found["position"], problem.layout.bounds)
    order = np.lexsort((found["row"], found["labelled"]))
    X = stack(gather(pick_rows, problem.features.parts, wanted))[order]
    found = take(found, order)
    first = int((~found["labelled"]).sum())
    unlabelled = X[np.flatnonzero(found["code"] == UNLABELLED)]
    is_copy = np.append(
        np.zeros(first, bool), repeated_labels(X[first:], found["code"][first:], unlabelled)
    )
    copy_codes = found["code"][is_copy]
    if is_copy.any():
        found["labelled"] &= ~is_copy
        regrouped = np.lexsort((is_copy, found["labelled"]))
        X = X[regrouped]
        found = take(found, regrouped)
        order = order[regrouped]
    if len(order) == problem.n_rows:
        S = problem.graph.weights.read()["S"][order][:, order]
    else:
        S = _own_graph(X, problem.settings)
    classes = np.unique(found["code"][found["labelled"]])
    codes = np.where(found["labelled"], np.searchsorted(classes, found["code"]), UNLABELLED)
    share = len(order) / problem.n_rows
    has_label = found["code"] != UNLABELLED
    return Sample(
        X, S, codes, classes, found["row"], share, len(labels.classes), has_label, copy_codes
    )
