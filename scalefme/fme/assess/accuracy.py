"""How many of the unlabelled rows are right: an estimate, and a 90% interval.

Indicators that need no labels give a prior, which the left-out labels then outweigh as they grow in
number. Both are on the scale asin(sqrt(accuracy)), where a share's variance is 1 / (4 count).
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from scalefme import fitted
from scalefme.fme.assess.indicators import Indicators

_Z_90 = 1.645
_LEAST_VARIANCE = 0.0005  # 3 points either way: on large data, left-out scores are not exact


@dataclass(frozen=True)
class Accuracy:
    """The share of the unlabelled rows that are right."""

    estimate: float
    interval: tuple[float, float]


def angle(share: float) -> float:
    """A share on the scale where its variance does not depend on its size."""
    return np.arcsin(np.sqrt(np.clip(share, 0, 1)))


def on_angles(indicators: Indicators, constants: Mapping[str, float]) -> tuple[float, float]:
    """The mean and variance of the accuracy's `angle`."""
    scarcity = indicators.scarcity
    count = indicators.n_tested
    prior = (
        constants["prior"]
        + constants["prior by chance"] * angle(indicators.chance)
        + constants["prior by logistic"] * angle(indicators.agreements[0])
        + constants["prior by graph"] * angle(indicators.agreements[1])
        + constants["prior by cut"] * np.sqrt(min(1, np.exp(indicators.cut)))
        + constants["prior by scarcity"] * scarcity
    )
    seen = angle((count * indicators.left_out + 0.375) / (count + 0.75))
    # A left-out label's class is one label short, which costs more the fewer it has.
    seen += constants["shortfall"] * scarcity * np.sin(2 * seen)
    worth = count + constants["prior's count"]
    center = prior + count / worth * (seen - prior)
    variance = (
        constants["variance by count"] / worth
        + constants["variance by scarcity"] * scarcity * indicators.chance
    )
    return center, variance + _LEAST_VARIANCE + 1 / (4 * max(indicators.n_unlabelled, 1))


def estimate_accuracy(indicators: Indicators) -> Accuracy:
    """The middle of the interval is the estimate."""
    center, variance = on_angles(indicators, fitted.ACCURACY)
    angles = center + _Z_90 * np.sqrt(variance) * np.array([-1, 0, 1])
    low, middle, high = (np.sin(angles.clip(0, np.pi / 2)) ** 2).tolist()
    return Accuracy(middle, (low, high))
