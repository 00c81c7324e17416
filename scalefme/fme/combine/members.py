"""A *member* of the ensemble is one source under one rule. This file gathers the evidence on each.

Every source is treated alike: nothing here knows which method made the scores.
"""

from dataclasses import dataclass

import numpy as np

from scalefme.engine.execution import map_reduce
from scalefme.errors import InputError
from scalefme.evaluation.kmeans import cluster_sums
from scalefme.fme import rules
from scalefme.fme.blockwise import Stage, measure_splits
from scalefme.fme.compact import Compact
from scalefme.fme.rules import Moments, Rule
from scalefme.fme.sources.protocol import SourceScores
from scalefme.fme.training.context import Training
from scalefme.fme.training.sample import effective_count

RULES = ("rescaled", "balanced", "argmax")
_MARGIN_SHARPNESS = 1.5  # a lead of one deviation counts as nearly right


@dataclass(frozen=True, eq=False)
class Evidence:
    """How good each member seems. The first four arrays are sources x `RULES`."""

    merit: np.ndarray  # a smooth form of the left-out accuracy, from -1 to 1
    cut: np.ndarray  # `rules.log_cut` of a member's classes
    divergence: np.ndarray  # of their sizes from the expected shares
    separation: np.ndarray  # the share of whitened variance that their means explain
    n_tested: float  # left-out labels, as an effective count
    labels_a_class: float  # their harmonic mean, with each class weighted by its share
    n_classes: int
    sample_share: float  # of the rows
    is_large: bool


def member_rules(training: Training, moments: Moments, sample: np.ndarray) -> list[Rule]:
    """A source's `RULES`. They are scaled alike, so that a weight means the same for each."""
    if not np.isfinite(moments).all():
        raise InputError("A source of scores gave NaN or infinity for some rows.")
    rescaled = rules.rescaled(moments, training.shares)
    balanced = rules.balanced(rescaled, sample, training.shares)
    found = rescaled, balanced, rules.identity(len(training.shares))
    return [rules.standardized(rule, moments) for rule in found]


def _member_classes(
    codes: np.ndarray, members: list[list[Rule]], *sources: np.ndarray
) -> np.ndarray:
    pairs = zip(sources, members, strict=True)
    classes = [rules.clamped_classes(rule(F), codes) for F, own in pairs for rule in own]
    return np.column_stack(classes).astype(np.int32)


def _class_sums(classes: np.ndarray, rows: np.ndarray, n_classes: int) -> np.ndarray:
    rows = rows.astype(np.float64)
    return np.array([cluster_sums(rows, own, n_classes)[0] for own in classes.T])


def _separations(sums: np.ndarray, sizes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """From each member's class sums. The means can explain at most classes - 1 directions."""
    between = (sums**2 / sizes[:, :, None]).sum(axis=1) / sizes[0].sum()
    n_directions = min(sizes.shape[1] - 1, len(variances))
    return (between @ (1 / (variances + 1e-4)) / n_directions).clip(0, 1)


def gather_evidence(
    training: Training, sources: list[SourceScores], members: list[list[Rule]], compact: Compact
) -> Evidence:
    """Test each member on the left-out labels, and see how its classes lie among all rows."""
    sample = training.sample
    shares = training.shares
    with Stage() as stage:
        rows = [source.rows for source in sources]
        classes = stage.map(_member_classes, training.labels.codes, members, *rows)
        splits = measure_splits(training.problem.laplacian, classes, len(shares))
        sums = map_reduce(_class_sums, classes, compact.rows, len(shares))
    weights = sample.tested_weights(shares)
    leads = [
        rules.leads(rule(source.left_out[sample.tested]), sample.tested_codes)
        for source, own in zip(sources, members, strict=True)
        for rule in own
    ]
    shape = len(sources), len(RULES)
    return Evidence(
        merit=np.reshape(np.tanh(_MARGIN_SHARPNESS * np.array(leads)) @ weights, shape),
        cut=splits.log_cuts().reshape(shape),
        divergence=np.reshape([rules.divergence(shares, own) for own in splits.sizes], shape),
        separation=_separations(sums, splits.sizes, compact.variances).reshape(shape),
        n_tested=effective_count(weights),
        labels_a_class=1 / float(shares @ (1 / training.counts)),
        n_classes=len(shares),
        sample_share=sample.share,
        is_large=training.is_large,
    )
