"""What is known of how good a set of scores is: from left-out labels, and from the graph."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from scalefme.engine.execution import map_reduce
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks
from scalefme.fme.decision import rules
from scalefme.kernels.csr import cut_weights
from scalefme.solvers.sparse.matrix import GraphMatrix


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Scores of labelled rows, each with its own label left out. Lone labels allow none."""

    rows: np.ndarray  # in the input
    codes: np.ndarray  # their given classes, as indexes into `classes`
    classes: np.ndarray  # those of the problem that the sample holds
    scores: np.ndarray  # several ways to score: ways x rows x classes
    on_whole_graph: float = 0.0  # the share of a class's labels that were tested there, on average

    def weights(self, sizes: np.ndarray) -> np.ndarray:
        """Each label stands for its share of its class's rows. They add up to 1."""
        weights = sizes[self.classes][self.codes] / np.bincount(self.codes)[self.codes]
        return weights / (weights.sum() or 1)


def effective_count(weights: np.ndarray) -> float:
    """How many equally weighted labels would tell as much."""
    return 1 / float(weights @ weights) if weights.any() else 0.0


@dataclass(frozen=True, eq=False)
class Splits:
    """Several assignments of all rows to classes, as the graph sees them."""

    cuts: np.ndarray  # the weight between classes
    sizes: np.ndarray  # assignments x classes
    total: float  # all the weight

    def log_cuts(self) -> np.ndarray:
        pairs = zip(self.cuts, self.sizes, strict=True)
        return np.array([rules.log_cut(cut, self.total, sizes) for cut, sizes in pairs])


def _cuts(part: Table, classes: np.ndarray, halo: np.ndarray, n_classes: int) -> tuple:
    cuts = cut_weights(part["inner"], classes, classes) + cut_weights(part["outer"], classes, halo)
    sizes = [np.bincount(own, minlength=n_classes) for own in classes.T]
    return cuts, np.array(sizes), part["diagonal"].sum()


def measure_splits(laplacian: GraphMatrix, classes: Blocks, n_classes: int) -> Splits:
    """`classes` has a column for each assignment. One pass over the graph serves them all."""
    return Splits(*map_reduce(_cuts, laplacian.parts, classes, laplacian.halo(classes), n_classes))


@dataclass(frozen=True, eq=False)
class Baselines:
    accuracies: dict[str, float]  # on left-out labels
    rows: np.ndarray  # the sample's unlabelled rows, by their numbers in the input
    classes: np.ndarray  # theirs by logistic regression, and by the graph alone


Parameters: TypeAlias = dict[str, float]  # by the names of their fitted attributes


@dataclass(frozen=True, eq=False)
class Tuning:
    settings: list[Parameters]  # one for each F to solve for
    left_out: LeftOut
    baselines: Baselines
    logistic: np.ndarray | None  # coefficients on Z, if it is a member of an ensemble
