"""The measurements from which the accuracy is estimated."""

from dataclasses import dataclass

import numpy as np

from scalefme.engine.execution import map_reduce
from scalefme.fme import rules
from scalefme.fme.assess.baselines import Baselines
from scalefme.fme.assess.selection_bias import SelectionBias, measure_selection_bias
from scalefme.fme.blockwise import Stage, at_rows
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
    counts: np.ndarray  # of their labels, with copies counted once
    agreements: tuple[float, float]  # with logistic regression, and with the graph alone
    bias: SelectionBias

    @property
    def shares(self) -> np.ndarray:
        """Those of the fitted classes."""
        return self.sizes / self.sizes.sum()

    @property
    def scarcity(self) -> float:
        """The mean over rows of 1 / the labels of their class."""
        return float(self.shares @ (1 / self.counts))


def _sizes(classes: np.ndarray, n_classes: int) -> np.ndarray:
    return np.bincount(classes, minlength=n_classes)


def measure_indicators(training: Training, combined: Combined, baselines: Baselines) -> Indicators:
    """Two passes over the rows' classes."""
    problem = training.problem
    labels = training.labels
    sample = training.sample
    with Stage() as stage:
        classes = stage.map(rules.clamped_classes, combined.rows, labels.codes)
        sizes = map_reduce(_sizes, classes, len(labels.classes))
        in_sample = at_rows(classes, problem.layout.row_numbers, sample.rows)
    # Of very many classes, the baselines know only those in the sample.
    compared = np.flatnonzero(np.isin(in_sample[: sample.labelled.start], sample.classes))
    agreeing = (baselines.classes == in_sample)[:, compared].sum(axis=1)
    is_reached = combined.left_out.any(axis=1)
    correct = is_reached & (combined.left_out.argmax(axis=1) == sample.tested_codes)
    weights = sample.tested_weights(sizes)
    return Indicators(
        correct=correct,
        left_out=float(weights @ correct),
        n_tested=effective_count(weights),
        n_unlabelled=problem.n_rows - int(labels.counts.sum()),
        sizes=sizes,
        counts=training.counts,
        agreements=tuple((agreeing + 1) / (len(compared) + 1)),
        bias=measure_selection_bias(training, combined, in_sample[sample.unlabelled]),
    )
