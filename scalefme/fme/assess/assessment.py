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
class Estimate:
    """How many rows some scores get right, and the probabilities that agree with that."""

    accuracy: Accuracy
    indicators: Indicators  # from which that was estimated
    softmax: Softmax

    @classmethod
    def calibrated(
        cls, combined: Combined, accuracy: Accuracy, indicators: Indicators, scores_fade: bool
    ) -> "Estimate":
        """`scores_fade` says that a row's scores shrink with its distance from the labels."""
        sample = combined.typical.sample(combined.rows)
        identity = rules.identity(sample.shape[1])
        return cls(
            accuracy, indicators, calibrate(identity, scores_fade, sample, accuracy.estimate)
        )


def estimate(training: Training, combined: Combined, scores_fade: bool) -> Estimate:
    """From the left-out labels, and from what can be seen without labels."""
    indicators = measure_indicators(training, combined, training.once(try_baselines))
    return Estimate.calibrated(combined, estimate_accuracy(indicators), indicators, scores_fade)


@dataclass(frozen=True, eq=False)
class Assessment(Estimate):
    """All that is known of how good the combined scores are."""

    baselines: dict[str, float]
    suspects: Table
    novelty: Novelty
    advice: list[str]


def assess(training: Training, combined: Combined, found: Estimate) -> Assessment:
    """Add suspect labels, novelty and advice."""
    return Assessment(
        **vars(found),
        baselines=training.once(try_baselines).accuracies,
        suspects=suspect_rows(training, combined),
        novelty=measure_novelty(training.job, training.problem, training.labels),
        advice=advise(training, combined, found.indicators, found.accuracy),
    )
