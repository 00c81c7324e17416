"""Why the labels cannot tell more, and what to label next, in sentences for the user."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from scalefme import constants
from scalefme.core.layout import PlacedLabels
from scalefme.data.items import ids_at
from scalefme.data.labels import with_blank
from scalefme.data.messages import listed
from scalefme.engine.progress import warn
from scalefme.fme.assess.accuracy import Accuracy
from scalefme.fme.assess.indicators import Indicators
from scalefme.fme.assess.selection_bias import SelectionBias
from scalefme.fme.combine.result import Combined
from scalefme.fme.training.context import Training
from scalefme.fme.training.offsets import find_batches

_COLLAPSE = 25  # times fewer rows than a class's share of the labels suggests
_WIDE, _FEW_LABELS = 0.2, 5


def _of_distant_rows(training: Training, n_unreached: int, bias: SelectionBias) -> Iterator[str]:
    """Rows that the labels do not speak for, with the likeliest cause."""
    if n_unreached:
        blank = with_blank(training.labels.classes)[-1].item()
        yield (
            f"No label reaches {n_unreached:,} of {training.problem.n_rows:,} rows, so they stay "
            f"unlabelled ({blank!r}). Label some of them, raise n_neighbors, or use FME with its "
            "default mu."
        )
        return
    apart = training.once(find_batches).apart
    is_unexplained = (
        bias.mean > constants.UNEXPLAINED_MEAN and bias.margin > constants.NARROWER_MARGINS
    )
    if apart >= constants.MANY_APART:
        cause = (
            f"About {apart:.0%} of the unlabelled rows lie apart from all labels. A class may be "
            "missing from the labels, the labels may have come from a search, or those rows may "
            "be another batch, which batch=... can name."
        )
    elif is_unexplained or bias.distance > constants.CLUMPED_LABELS:
        cause = (
            "Many rows lie far from every label. A class may be missing from the labels, or the "
            "labels may have come from a search."
        )
    else:
        return
    rows = ids_at(training.problem.source, np.array(bias.unexplained_rows, np.int64))
    examples = f", such as {listed(rows)}" if rows else ""
    yield f"{cause} Label some of those rows{examples}."


def _of_collapsed_classes(labels: PlacedLabels, sizes: np.ndarray) -> Iterator[str]:
    """The labels' shares are taken for a sign of the classes' sizes, and may have misled."""
    counts = labels.counts
    expected = counts / counts.sum() * (sizes.sum() - counts.sum())
    is_collapsed = (4 * counts <= counts.max()) & (sizes - counts + 1 < expected / _COLLAPSE)
    if is_collapsed.any():
        yield (
            f"Hardly any rows were given to {listed(labels.classes[is_collapsed].tolist())}, of "
            "which few are labelled. Unless those are rare, the accuracy is much lower than "
            "estimated: label more of them, or give class_prior."
        )


def _of_chance(correct: np.ndarray, codes: np.ndarray, n_classes: int) -> Iterator[str]:
    """If guessing could well have given the left-out labels' mean recall."""
    if not len(codes):
        return
    _, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
    recall = (np.bincount(places, correct) / counts).mean()
    chance = 1 / n_classes
    variance = chance * (1 - chance) * np.mean(1 / counts) / len(counts)
    if recall < (1 + chance) / 2 and ndtr((chance - recall) / np.sqrt(variance)) > 0.005:
        yield (
            f"Only {recall:.0%} of a class's left-out labels are predicted rightly, which is no "
            "better than chance could give. Add labels, or check that they belong to these rows."
        )


def _of_the_weights(training: Training) -> Iterator[str]:
    """The labels that count for less than others."""
    classes = training.labels.classes
    if training.sample.n_copies:
        yield "Many labelled rows are copies or near copies of each other, and count only once."
    if training.weights is not None:
        yield (
            f"{listed(classes[training.weights < 1].tolist())} got far more labels than the rows "
            "call for, so those count for less. Label the other classes next."
        )


def _of_the_width(training: Training, indicators: Indicators, width: float) -> Iterator[str]:
    """What else keeps the interval from being narrower."""
    classes = training.labels.classes
    if min(indicators.bias.margin, indicators.bias.distance) < -constants.SPREAD_LABELS:
        yield (
            "The labelled rows are harder or more spread out than the others, as suggested rows "
            "are, so leaving them out tells little. An audit of random rows narrows the interval."
        )
    if width > _WIDE and (is_scarce := training.counts < _FEW_LABELS).any():
        yield (
            f"The interval is wide because of classes with under {_FEW_LABELS} labels: "
            f"{listed(classes[is_scarce].tolist())}. Label more rows of those."
        )
    elif width > _WIDE:
        yield "The labels cannot tell the accuracy more closely. Label some more rows at random."


def _of_unlabelled_classes(training: Training) -> str:
    """The other signs would take the rows that stand in for those classes for labels."""
    sample, classes = training.sample, training.labels.classes
    if len(training.seeds) == len(classes):
        return (
            "With no trusted label, the accuracy is not known. An audit of random rows measures "
            "it: run `scalefme audit RESULT -o audit.csv`, or call model.audit."
        )
    names = classes[sample.label_codes[np.isin(sample.rows[sample.labelled], training.seeds)]]
    return (
        f"No label tells how well {listed(names.tolist())} are found, which widens the interval. "
        "Label some rows of those, or run an audit."
    )


def advise(
    training: Training, combined: Combined, indicators: Indicators, accuracy: Accuracy
) -> list[str]:
    """The gravest come first. Those that cast doubt on the labels themselves are also warnings."""
    sample = training.sample
    if len(training.seeds):
        return [_of_unlabelled_classes(training)]
    grave = [
        *_of_distant_rows(training, combined.n_unreached, indicators.bias),
        *_of_collapsed_classes(training.labels, indicators.sizes),
        *_of_chance(indicators.correct, sample.tested_codes, len(sample.classes)),
    ]
    for message in grave:
        warn(message)
    advice = grave + list(_of_the_weights(training))
    if not grave and indicators.n_unlabelled >= training.counts.sum():
        advice += _of_the_width(training, indicators, np.ptp(accuracy.interval))
    return advice
