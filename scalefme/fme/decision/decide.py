"""The step from F to classes, their probabilities, and an account of how good they are."""

from dataclasses import dataclass

import numpy as np

from scalefme import constants
from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import with_blank
from scalefme.data.messages import listed
from scalefme.engine.execution import map_reduce
from scalefme.engine.job import Job
from scalefme.engine.progress import warn
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks, map_blocks
from scalefme.fme.compact import Compact
from scalefme.fme.decision import rules
from scalefme.fme.decision.accuracy import Signs, estimate_accuracy, warn_if_like_chance
from scalefme.fme.decision.batches import Batches, find_batches
from scalefme.fme.decision.calibration import CALIBRATED_ROWS, Softmax, calibrate
from scalefme.fme.decision.evidence import Tuning, effective_count, measure_splits
from scalefme.fme.decision.novelty import Novelty, measure_novelty
from scalefme.fme.decision.outputs import label_rows
from scalefme.fme.decision.scoring import Scores, score_by_ensemble, score_by_rule
from scalefme.fme.decision.suspects import suspect_rows
from scalefme.fme.decision.typical import Typical, find_typical
from scalefme.fme.options import DecisionOptions
from scalefme.fme.problem import Problem, Solution

_COLLAPSE = 25  # times fewer rows than a class's share of the labels suggests


@dataclass(frozen=True, eq=False)
class Decision:
    scores: Scores
    softmax: Softmax
    typical: Typical
    sizes: np.ndarray  # of the classes
    novelty: Novelty
    suspects: Table
    rows: Blocks  # the fitted rows' "labels", "confidence" and "novelty"
    attributes: dict[str, object]


def _classes(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return rules.clamped_classes(scores, codes)[:, None]


def _agreements(classes: np.ndarray, numbers: np.ndarray, baselines: Table) -> np.ndarray:
    _, ours, theirs = np.intersect1d(numbers, baselines["rows"], True, return_indices=True)
    return (classes[ours, 0] == baselines["classes"][:, theirs]).sum(axis=1)


def _read_signs(
    problem: Problem, labels: PlacedLabels, scores: Scores, tuning: Tuning
) -> tuple[Signs, np.ndarray, np.ndarray]:
    """Also which left-out labels were right, and the classes' sizes."""
    classes, left_out, baselines = (
        map_blocks(_classes, scores.values, labels.codes).cached(),
        tuning.left_out,
        tuning.baselines,
    )
    splits = measure_splits(problem.laplacian, classes, len(labels.classes))
    theirs = {"rows": baselines.rows, "classes": baselines.classes}
    agreeing = map_reduce(_agreements, classes, problem.layout.row_numbers, theirs)
    correct = (scores.left_out.argmax(axis=1) == left_out.codes) & scores.left_out.any(axis=1)
    sizes, weights = splits.sizes[0], left_out.weights(splits.sizes[0])
    signs = Signs(
        left_out=float(weights @ correct),
        n_tested=effective_count(weights) * labels.are_typical,
        scarcity=float(sizes @ (1 / labels.counts) / problem.n_rows),
        chance=float(np.sum((sizes / problem.n_rows) ** 2)),
        cut=float(splits.log_cuts()[0]),
        agreements=tuple((agreeing + 1) / (len(baselines.rows) + 1)),
    )
    return signs, correct, sizes


def _warn(problem: Problem, labels: PlacedLabels, typical: Typical, apart: float) -> None:
    if typical.n_unreached:
        warn(
            f"No label reaches {typical.n_unreached:,} of {problem.n_rows:,} rows, so they stay "
            f"unlabelled ({with_blank(labels.classes)[-1].item()!r}). Label some of them, raise "
            "n_neighbors, or use FME with its default mu."
        )
    elif apart >= constants.MANY_APART:
        warn(
            f"About {apart:.0%} of the unlabelled rows lie apart from all labels, as another batch "
            "or an unlabelled class would, so the accuracy may be lower than estimated. Label some "
            "of them, or name the batches with batch=..."
        )


def _warn_of_collapsed_classes(labels: PlacedLabels, sizes: np.ndarray) -> None:
    """The labels' shares are taken for a sign of the classes' sizes, and may have misled."""
    counts = labels.counts
    expected = counts / counts.sum() * (sizes.sum() - counts.sum())
    is_collapsed = (4 * counts <= counts.max()) & (sizes - counts + 1 < expected / _COLLAPSE)
    if is_collapsed.any():
        warn(
            f"Hardly any rows were given to {listed(labels.classes[is_collapsed].tolist())}, of "
            "which few are labelled. Unless those are rare, the accuracy is much lower than "
            "estimated: label more of them, or give class_prior."
        )


def _with_novelty(table: Table, novelty: np.ndarray) -> Table:
    return table | {"novelty": novelty}


def decide(
    job: Job,
    problem: Problem,
    compact: Compact,
    batches: Batches | None,
    labels: PlacedLabels,
    tuning: Tuning,
    solutions: list[Solution],
    options: DecisionOptions,
) -> Decision:
    left_out, classes = tuning.left_out, labels.classes
    with job.progress.step("decide"):
        typical = find_typical(problem, labels, solutions[0].F)
        found, apart = (
            (batches, 0.0) if batches else find_batches(problem, labels, compact, typical)
        )
        if len(solutions) == 1:
            if batches:
                warn('batch has no effect unless mu, gamma and decision are all "auto".')
            scores = score_by_rule(problem, labels, solutions[0], typical, left_out, options)
        else:
            prior = options.shares(classes)
            scores = score_by_ensemble(
                job, problem, labels, solutions, tuning, compact, found, typical, prior
            )
        signs, correct, sizes = _read_signs(problem, labels, scores, tuning)
        accuracy = estimate_accuracy(signs, problem.n_rows - labels.counts.sum())
        sample = typical.sample(scores.values)[:CALIBRATED_ROWS]
        softmax = calibrate(
            rules.identity(len(classes)), options.rule == "argmax", sample, accuracy.estimate
        )
        suspects = suspect_rows(problem, labels, scores, left_out)
        novelty = measure_novelty(job, problem, labels, compact)
    _warn(problem, labels, typical, apart)
    if labels.are_typical:
        _warn_of_collapsed_classes(labels, sizes)
        warn_if_like_chance(correct, left_out.codes, len(left_out.classes))
    attributes = {
        "classes_": classes,
        "accuracy_interval_": accuracy.interval,
        "loo_accuracy_": float(correct.mean()) if len(correct) else np.nan,
        "baselines_": tuning.baselines.accuracies,
        "label_issues_": suspects["rows"].astype(np.int64),
    }
    unreached = solutions[0].F if typical.n_unreached else None
    rows = fuse_blocks(label_rows, softmax, classes, scores.values, unreached)
    rows = fuse_blocks(_with_novelty, rows, novelty.values)
    return Decision(scores, softmax, typical, sizes, novelty, suspects, rows, attributes)
