"""From F to what users ask for. Apart from the estimators, so workers need no scikit-learn."""

import numpy as np

from scalefme.data.labels import UNLABELLED, with_blank
from scalefme.engine.tables import Table
from scalefme.fme.calibration import Softmax
from scalefme.fme.decision import is_reached
from scalefme.fme.rules import Rule


def decide(softmax: Softmax, classes: np.ndarray, blanks: bool, F: np.ndarray) -> Table:
    codes = softmax.logits(F).argmax(axis=1)
    if blanks:
        # Every block must get the type that can hold a blank, even one that has none.
        labels = with_blank(classes)[np.where(is_reached(F), codes, UNLABELLED)]
        return {"labels": labels, "confidence": softmax.confidence(F)}
    return {"labels": classes[codes], "confidence": softmax(F).max(axis=1)}


def probabilities(softmax: Softmax, F: np.ndarray) -> Table:
    return {"values": softmax(F)}


def scores(rule: Rule, F: np.ndarray) -> Table:
    values = rule(F)
    return {"values": values[:, 1] - values[:, 0] if values.shape[1] == 2 else values}


def count_right(softmax: Softmax, F: np.ndarray, codes: np.ndarray, known: np.ndarray) -> int:
    """`known` gives the model's code for each of the codes of y."""
    return int((softmax.logits(F).argmax(axis=1) == np.append(known, UNLABELLED)[codes]).sum())
