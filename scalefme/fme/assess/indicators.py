"""The measurements from which the accuracy is estimated."""

from dataclasses import dataclass

import numpy as np

from scalefme.engine.execution import map_reduce
from scalefme.engine.tables import Table
from scalefme.fme import rules
from scalefme.fme.assess.baselines import Baselines
from scalefme.fme.blockwise import Stage, measure_splits
from scalefme.fme.combine.result import Combined
from scalefme.fme.training.context import Training
from scalefme.fme.training.sample import effective_count


@dataclass(frozen=True, eq=False)
class Indicators:
    """What the left-out labels say, and what can be seen without labels."""

    correct: np.ndarray  # for each tested label, whether it was predicted when left out
    left_out: float  # their accuracy, with each class weighted by its size
    n_tested: float  # as an effective count
    n_unlabelled: int
    sizes: np.ndarray  # of the fitted classes
    scarcity: float  # the mean over rows of 1 / the labels of their class
    cut: float  # `rules.log_cut` of the fitted classes
    agreements: tuple[float, float]  # with logistic regression, and with the graph alone

    @property
    def chance(self) -> float:
        """That of two rows having the same fitted class."""
        return float(np.sum((self.sizes / self.sizes.sum()) ** 2))


def _classes(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return rules.clamped_classes(scores, codes)[:, None]


def _agreements(classes: np.ndarray, numbers: np.ndarray, baselines: Table) -> np.ndarray:
    _, ours, theirs = np.intersect1d(numbers, baselines["rows"], True, return_indices=True)
    return (classes[ours, 0] == baselines["classes"][:, theirs]).sum(axis=1)


def measure_indicators(training: Training, combined: Combined, baselines: Baselines) -> Indicators:
    """Two passes over the rows' classes."""
    problem = training.problem
    labels = training.labels
    with Stage() as stage:
        classes = stage.map(_classes, combined.rows, labels.codes)
        splits = measure_splits(problem.laplacian, classes, len(labels.classes))
        theirs = {"rows": baselines.rows, "classes": baselines.classes}
        agreeing = map_reduce(_agreements, classes, problem.layout.row_numbers, theirs)
    is_reached = combined.left_out.any(axis=1)
    correct = is_reached & (combined.left_out.argmax(axis=1) == training.sample.tested_codes)
    sizes = splits.sizes[0]
    weights = training.sample.tested_weights(sizes)
    return Indicators(
        correct=correct,
        left_out=float(weights @ correct),
        n_tested=effective_count(weights) * labels.are_typical,
        n_unlabelled=problem.n_rows - int(labels.counts.sum()),
        sizes=sizes,
        scarcity=float(sizes @ (1 / training.counts) / problem.n_rows),
        cut=float(splits.log_cuts()[0]),
        agreements=tuple((agreeing + 1) / (len(baselines.rows) + 1)),
    )
