"""One column of numbers, brought to a common scale."""

from typing import NamedTuple

import numpy as np

from scalefme import constants

_WIDTHS = 4.0 ** np.arange(-4, 3)  # to try, as multiples of a typical distance from the centre
_JUDGED_VALUES = 2000
_MOST_DEVIATIONS = 6  # stored models rely on this


class Scale(NamedTuple):
    """(f(x) - shift) / unit, where f is asinh((x - center) / width), or x itself at width 0."""

    fill: float  # for a gap
    center: float
    width: float
    shift: float
    unit: float


def _unlike_normal(values: np.ndarray) -> float:
    """Jarque and Bera's measure, for each value."""
    z = (values - values.mean()) / (values.std() or 1)
    return float(np.mean(z * z * z) ** 2 + max(0, np.mean((z * z) ** 2) - 3) ** 2 / 4)


def _best_bend(values: np.ndarray) -> tuple[float, float]:
    """The centre and width that make `values` most like a normal sample."""
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99], method="nearest")
    tried = []
    for center in dict.fromkeys([middle, low, high]):
        gaps = abs(values - center)
        if gaps.any():
            least, typical = np.quantile(gaps[gaps > 0], [constants.LEAST_BEND_QUANTILE, 0.5])
            tried += [(center, width) for width in np.unique(np.maximum(typical * _WIDTHS, least))]
    return min(tried, key=lambda bend: _unlike_normal(np.arcsinh((values - bend[0]) / bend[1])))


def learn_scale(sample: np.ndarray, low: float, high: float) -> Scale:
    """`low` and `high` are the extremes of all rows, which `sample` may lack."""
    values = sample[~np.isnan(sample)].astype(float)
    if not low < high:
        return Scale(0, 0, 0, 0, np.inf)
    values = values if len(values) and np.ptp(values) else np.append(values, [low, high])
    mean = values.mean()
    deviation = values.std()
    fill = float(np.median(values))
    is_wild = max(high - mean, mean - low) > constants.WILD_DEVIATIONS * deviation
    is_flag = np.isin(values, [low, high]).all()
    if is_flag or not (is_wild or _unlike_normal(values) > constants.SKEWED_FROM):
        return Scale(fill, 0, 0, mean, deviation)
    judged = values[:: -(-len(values) // _JUDGED_VALUES)]
    center, width = _best_bend(judged if np.ptp(judged) else values)
    bent = np.arcsinh((values - center) / width)
    # By the bulk, which one wild value would otherwise squeeze.
    bulk = bent.clip(*np.quantile(bent, [0.01, 0.99]))
    bulk = bulk if np.ptp(bulk) else bent
    return Scale(fill, center, width, bulk.mean(), bulk.std())


def apply_scale(values: np.ndarray, scale: Scale) -> np.ndarray:
    values = np.where(np.isnan(values), scale.fill, values.astype(float))
    if not scale.width:
        return (values - scale.shift) / scale.unit
    bent = (np.arcsinh((values - scale.center) / scale.width) - scale.shift) / scale.unit
    return bent.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
