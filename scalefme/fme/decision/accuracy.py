"""How many of the unlabelled rows are right: an estimate, and a 90% interval.

Signs that need no labels give a prior, which the left-out labels then outweigh as they grow in
number. Both are on the scale asin(sqrt(accuracy)), where a share's variance is 1 / (4 count).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from scalefme import constants
from scalefme.engine.progress import warn

_Z_90 = 1.645
_LEAST_VARIANCE = 0.0005  # 3 points either way: on large data, left-out scores are not exact


@dataclass(frozen=True)
class Signs:
    """What the estimate is made from."""

    left_out: float  # the accuracy, with each class weighted by its size
    n_tested: float  # as an effective count
    scarcity: float  # the mean over classes of 1 / labels
    chance: float  # of two rows having the same fitted class
    cut: float  # `rules.log_cut` of the fitted classes
    agreements: tuple[float, float]  # with logistic regression, and with the graph alone

    def terms(self) -> np.ndarray:
        rough = np.sqrt(min(1, np.exp(self.cut)))
        signs = np.array([1, *_angle(np.array([self.chance, *self.agreements])), rough])
        return np.concatenate([signs, self.scarcity * signs])


@dataclass(frozen=True)
class Accuracy:
    estimate: float
    interval: tuple[float, float]


def _angle(share: np.ndarray | float) -> np.ndarray:
    return np.arcsin(np.sqrt(np.clip(share, 0, 1)))


def on_angles(signs: Signs, n_unlabelled: int) -> tuple[float, float]:
    """The mean and variance of asin(sqrt(accuracy))."""
    prior, count = signs.terms() @ constants.ACCURACY_PRIOR, signs.n_tested
    shortfall = constants.LEFT_OUT_SHORTFALL * signs.scarcity  # its class is then one label short
    seen = _angle((count * signs.left_out + 0.375) / (count + 0.75))
    trust = count / (count + constants.PRIOR_COUNT)
    center = (1 - trust) * prior + trust * (seen + shortfall * np.sin(2 * seen))
    untested = 1 / (count + constants.PRIOR_COUNT)
    variance = constants.ACCURACY_VARIANCES @ [
        untested,
        signs.scarcity,
        signs.scarcity * signs.chance,
    ]
    return center, variance + _LEAST_VARIANCE + 1 / (4 * max(n_unlabelled, 1))


def estimate_accuracy(signs: Signs, n_unlabelled: int) -> Accuracy:
    center, variance = on_angles(signs, n_unlabelled)
    angles = center + _Z_90 * np.sqrt(variance) * np.array([-1, 0, 1])
    low, middle, high = (np.sin(angles.clip(0, np.pi / 2)) ** 2).tolist()
    return Accuracy(middle, (low, high))


def warn_if_like_chance(correct: np.ndarray, codes: np.ndarray, n_classes: int) -> None:
    """If guessing could well have given the left-out labels' mean recall."""
    if not len(codes):
        return
    counts, chance = np.bincount(codes), 1 / n_classes
    recall = (np.bincount(codes, correct)[counts > 0] / counts[counts > 0]).mean()
    variance = chance * (1 - chance) * np.mean(1 / counts[counts > 0]) / np.count_nonzero(counts)
    if recall < (1 + chance) / 2 and ndtr((chance - recall) / np.sqrt(variance)) > 0.005:
        warn(
            f"Only {recall:.0%} of a class's left-out labels are predicted rightly, which is no "
            "better than chance could give. Add labels, or check that they belong to these rows."
        )
