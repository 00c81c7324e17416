"""The account of a fit: how many labels are right, how sure each is, and which to check."""

from dataclasses import dataclass

from scalefme.engine.tables import Table
from scalefme.fme import rules
from scalefme.fme.assess.accuracy import Accuracy, estimate_accuracy
from scalefme.fme.assess.advice import advise
from scalefme.fme.assess.baselines import try_baselines
from scalefme.fme.assess.calibration import calibrate
from scalefme.fme.assess.indicators import Indicators, measure_indicators
from scalefme.fme.assess.novelty import Novelty, measure_novelty
from scalefme.fme.assess.suspects import suspect_rows
from scalefme.fme.combine.result import Combined
from scalefme.fme.predictors.softmax import Softmax
from scalefme.fme.training.context import Training


@dataclass(frozen=True, eq=False)
class Assessment:
    """All that is known of how good the combined scores are."""

    accuracy: Accuracy
    indicators: Indicators  # from which that was estimated
    baselines: dict[str, float]
    softmax: Softmax
    suspects: Table
    novelty: Novelty
    advice: list[str]


def assess(training: Training, combined: Combined, scores_fade: bool) -> Assessment:
    """`scores_fade` says that a row's scores shrink with its distance from the labels."""
    baselines = training.once(try_baselines)
    indicators = measure_indicators(training, combined, baselines)
    accuracy = estimate_accuracy(indicators)
    identity = rules.identity(len(training.labels.classes))
    sample = combined.typical.sample(combined.rows)
    softmax = calibrate(identity, scores_fade, sample, accuracy.estimate)
    suspects = suspect_rows(training, combined)
    novelty = measure_novelty(training.job, training.problem, training.labels)
    advice = advise(training, combined, indicators, accuracy)
    return Assessment(
        accuracy, indicators, baselines.accuracies, softmax, suspects, novelty, advice
    )
