"""The measurements from which the accuracy is estimated."""

from dataclasses import dataclass

import numpy as np

from scalefme.engine.execution import map_reduce
from scalefme.fme import rules
from scalefme.fme.assess.baselines import Baselines
from scalefme.fme.assess.selection_bias import SelectionBias, measure_selection_bias
from scalefme.fme.blockwise import Stage, at_rows
from scalefme.fme.combine.result import Combined
from scalefme.fme.training.batches import named_batches
from scalefme.fme.training.context import Training
from scalefme.fme.training.sample import effective_count

_FEW_ROWS = 50


@dataclass(frozen=True, eq=False)
class Indicators:
    """What the left-out labels say, and what can be seen without labels."""

    correct: np.ndarray  # for each tested label, whether it was predicted when left out
    left_out: float  # their accuracy, with each class weighted by its size
    n_tested: float  # as an effective count
    is_sampled: bool  # whether they were tested on less than the whole problem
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


def _in_labelled_batches(training: Training) -> np.ndarray:
    """A mask of the sample. The baselines and the distances know nothing of a batch's offset."""
    batches = named_batches(training)
    if batches is None:
        return np.ones(len(training.sample.rows), bool)
    codes = at_rows(batches.codes, training.problem.layout.row_numbers, training.sample.rows)
    return np.isin(codes, codes[training.sample.labelled])


def _agreements(
    training: Training,
    combined: Combined,
    baselines: Baselines,
    classes: np.ndarray,
    is_comparable: np.ndarray,
) -> tuple[float, float]:
    """On the sample's rows without a label or, if those are few, on the left-out labels too."""
    sample = training.sample
    # Of very many classes, the baselines know only those in the sample.
    is_compared = is_comparable & np.isin(classes, sample.classes)
    is_compared[sample.labelled.start - sample.n_copies :] = False
    same = (baselines.classes == classes)[:, is_compared]
    if same.shape[1] < _FEW_ROWS:
        left_out = baselines.classes[:, sample.labelled][:, sample.tested]
        same = np.hstack([same, left_out == combined.left_out.argmax(axis=1)])
    with_logistic, with_graph = (same.sum(axis=1) + 1) / (same.shape[1] + 2)
    return with_logistic, with_graph


def measure_indicators(training: Training, combined: Combined, baselines: Baselines) -> Indicators:
    """Two passes over the rows' classes."""
    problem = training.problem
    labels = training.labels
    sample = training.sample
    with Stage() as stage:
        classes = stage.map(rules.clamped_classes, combined.rows, labels.codes)
        sizes = map_reduce(_sizes, classes, len(labels.classes))
        in_sample = at_rows(classes, problem.layout.row_numbers, sample.rows)
    is_comparable = _in_labelled_batches(training)
    free = sample.unlabelled[is_comparable[sample.unlabelled]]
    is_reached = combined.left_out.any(axis=1)
    correct = is_reached & (combined.left_out.argmax(axis=1) == sample.tested_codes)
    weights = sample.tested_weights(sizes)
    return Indicators(
        correct=correct,
        left_out=float(weights @ correct),
        n_tested=effective_count(weights),
        is_sampled=sample.share < 1,
        n_unlabelled=problem.n_rows - int(labels.counts.sum()),
        sizes=sizes,
        counts=training.counts,
        agreements=_agreements(training, combined, baselines, in_sample, is_comparable),
        bias=measure_selection_bias(training, combined, free, in_sample[free], weights),
    )
