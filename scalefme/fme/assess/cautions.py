"""Warnings of labels that cannot support the result."""

import numpy as np
from scipy.special import ndtr

from scalefme import constants
from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import with_blank
from scalefme.data.messages import listed
from scalefme.engine.progress import warn
from scalefme.fme.assess.indicators import Indicators
from scalefme.fme.combine.result import Combined
from scalefme.fme.training.context import Training
from scalefme.fme.training.offsets import find_batches

_COLLAPSE = 25  # times fewer rows than a class's share of the labels suggests


def _warn_of_distant_rows(training: Training, n_unreached: int) -> None:
    if n_unreached:
        blank = with_blank(training.labels.classes)[-1].item()
        warn(
            f"No label reaches {n_unreached:,} of {training.problem.n_rows:,} rows, so they stay "
            f"unlabelled ({blank!r}). Label some of them, raise n_neighbors, or use FME with its "
            "default mu."
        )
    elif (apart := training.once(find_batches).apart) >= constants.MANY_APART:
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


def _warn_if_like_chance(correct: np.ndarray, codes: np.ndarray, n_classes: int) -> None:
    """If guessing could well have given the left-out labels' mean recall."""
    if not len(codes):
        return
    _, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
    recall = (np.bincount(places, correct) / counts).mean()
    chance = 1 / n_classes
    variance = chance * (1 - chance) * np.mean(1 / counts) / len(counts)
    if recall < (1 + chance) / 2 and ndtr((chance - recall) / np.sqrt(variance)) > 0.005:
        warn(
            f"Only {recall:.0%} of a class's left-out labels are predicted rightly, which is no "
            "better than chance could give. Add labels, or check that they belong to these rows."
        )


def warn_of_weak_labels(training: Training, combined: Combined, indicators: Indicators) -> None:
    """Say where the labels fall short, and what to do about it."""
    sample = training.sample
    _warn_of_distant_rows(training, combined.n_unreached)
    _warn_of_collapsed_classes(training.labels, indicators.sizes)
    _warn_if_like_chance(indicators.correct, sample.tested_codes, len(sample.classes))
