"""Probabilities: a softmax of the scores, on average as confident as the estimated accuracy."""

import numpy as np
from scipy.optimize import brentq

from scalefme.fme.predictors.softmax import Softmax
from scalefme.fme.rules import Rule

_CALIBRATED_ROWS = 4000
_LOG_RANGE = (-4.0, 9.0)


def calibrate(rule: Rule, by_row: bool, F: np.ndarray, accuracy: float) -> Softmax:
    """The softmax whose mean confidence over the rows F is `accuracy`, or as near as it can be."""
    logits = Softmax(rule, by_row, 1.0).logits(F[:_CALIBRATED_ROWS])
    gaps = logits - logits.max(axis=1, keepdims=True)
    scale = gaps.std() if gaps.std() > 1e-100 else 1.0

    def excess(log_factor: float) -> float:
        return np.mean(1 / np.exp(np.exp(log_factor) / scale * gaps).sum(axis=1)) - accuracy

    low, high = _LOG_RANGE
    if excess(low) >= 0 or excess(high) <= 0:
        log_factor = low if excess(low) >= 0 else high
    else:
        log_factor = brentq(excess, low, high, xtol=1e-9)
    return Softmax(rule, by_row, float(np.exp(log_factor) / scale))
