"""How a classifier will score new rows, under each `out_of_sample`."""

import numpy as np

from scalefme.core.storable import share
from scalefme.data.statistics import random_keys
from scalefme.engine.execution import compute, gather
from scalefme.engine.tables import Table, concatenate, take
from scalefme.engine.tasks import fuse_blocks
from scalefme.fme import rules
from scalefme.fme.assess.calibration import calibrate
from scalefme.fme.combine.result import Average, Combined
from scalefme.fme.predictors.batches import BatchCorrection
from scalefme.fme.predictors.neighbors import NeighborIndex, NeighborScorer
from scalefme.fme.predictors.protocol import LinearPredictor, Predictor
from scalefme.fme.predictors.prototypes import PrototypePredictor
from scalefme.fme.predictors.softmax import Softmax
from scalefme.fme.problem import Solution
from scalefme.fme.results.embedding import kept_values
from scalefme.fme.rules import Moments, Rule
from scalefme.fme.training.context import Training
from scalefme.fme.training.sample import pick_rows

_PROTOTYPES = 4096
_LEAST_A_CLASS = 8


def _draw_prototypes(
    part: list,
    points: np.ndarray,
    scores: np.ndarray,
    numbers: np.ndarray,
    rates: np.ndarray,
    base: Predictor,
) -> Table:
    kept = np.flatnonzero(random_keys(numbers, 3) < rates[scores.argmax(axis=1)])
    residuals = scores[kept].astype(np.float32)
    if len(kept):
        residuals -= base(pick_rows(part, kept))
    return {"points": points[kept], "residuals": residuals, "numbers": numbers[kept]}


def by_prototypes(training: Training, combined: Average, sizes: np.ndarray) -> PrototypePredictor:
    """Keep about 4,000 rows, with some of each class. `sizes` are the classes'."""
    problem = training.problem
    rates = np.maximum(_PROTOTYPES / problem.n_rows, _LEAST_A_CLASS / np.maximum(sizes, 1))
    parts = gather(
        _draw_prototypes,
        problem.features.parts,
        problem.compact.rows,
        combined.rows,
        problem.layout.row_numbers,
        rates,
        share(training.job, combined.predictor),
    )
    found = concatenate(parts)
    found = take(found, np.argsort(found["numbers"]))
    projection = LinearPredictor(problem.statistics.mean, problem.compact.basis)
    return PrototypePredictor(combined.predictor, projection, found["points"], found["residuals"])


def by_neighbors(
    training: Training, combined: Average, index: NeighborIndex, in_memory: bool
) -> NeighborScorer:
    """Keep what the sources' predictors miss of every fitted row's scores."""
    residuals = fuse_blocks(np.subtract, combined.rows, training.scores_of(combined.predictor))
    kept = kept_values(training.job, residuals, training.labels.width, in_memory)
    return NeighborScorer(combined.predictor, index, kept)


def _indicator(batches: np.ndarray, batch: int) -> np.ndarray:
    return (batches == batch).astype(float)[:, None]


def batch_correction(training: Training, combined: Combined) -> BatchCorrection:
    """What moves a new batch onto the fitted one that has the most labels."""
    problem = training.problem
    reference = problem.statistics.mean
    if combined.batches:
        _, n_labels = combined.batches.sizes(training.labels.codes)
        members = fuse_blocks(_indicator, combined.batches.codes, int(n_labels.argmax()))
        (sums,) = compute(problem.features.reduce(members))
        reference = reference + sums[:-1, 0] / sums[-1, 0]
    names = problem.batches.classes.tolist() if problem.batches else []
    return BatchCorrection(reference, tuple(map(str, names)))


def _rule_for_map(linear: np.ndarray, classes: np.ndarray, own: Rule | None, auto: bool) -> Rule:
    """The rule under which a sample of the map's values agrees most with the fitted `classes`."""
    n_classes = linear.shape[1]
    shares = (np.bincount(classes, minlength=n_classes) + 1) / (len(classes) + n_classes)
    names = ["argmax", "rescaled"] * auto + ["centered"] * (own is None)
    others = [rules.named_rule(name, Moments.of(linear), shares) for name in names]
    candidates = others if own is None else [own, *others]
    return max(candidates, key=lambda rule: np.sum(rule(linear).argmax(axis=1) == classes))


def softmax_for_map(
    solution: Solution, combined: Combined, fitted: Softmax, decision: str
) -> tuple[Softmax, float]:
    """The linear map is right less often than the fitted classes, and so gets its own softmax.

    Also gives the share of the rows on which the two agree.
    """
    linear = combined.typical.sample(solution.linear)
    scores = combined.typical.sample(combined.rows)
    classes = scores.argmax(axis=1)
    rule = _rule_for_map(linear, classes, combined.rule, decision == "auto")
    predicted = rule(linear).argmax(axis=1)
    expected = fitted(scores)[np.arange(len(scores)), predicted].mean()
    return calibrate(rule, fitted.by_row, linear, expected), float(np.mean(predicted == classes))
