"""How many of the unlabelled rows are right: an estimate, and a 90% interval.

Indicators that need no labels give a prior, which the left-out labels then outweigh as they grow in
number. Both are on the scale asin(sqrt(accuracy)), where a share's variance is 1 / (4 count). As
far as the labelled rows are unlike the others, the estimate moves and the interval widens.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from scalefme import fitted
from scalefme.fme.assess.indicators import Indicators

_Z_90 = 1.645
_LEAST_VARIANCE = 1e-4  # on large data, left-out scores are not exact


@dataclass(frozen=True)
class Accuracy:
    """The share of the unlabelled rows that are right."""

    estimate: float
    interval: tuple[float, float]


def angle(share: Any) -> Any:
    """A share on the scale where its variance does not depend on its size."""
    return np.arcsin(np.sqrt(np.clip(share, 0, 1)))


def accuracy_terms(indicators: Indicators) -> dict[str, float]:
    """The numbers that the estimate is made from."""
    counts = indicators.counts
    n_tested = indicators.n_tested
    # With no unlabelled row, the interval is that of many new rows.
    n_rows = indicators.n_unlabelled or np.inf
    return {
        "left out": angle((n_tested * indicators.left_out + 0.375) / (n_tested + 0.75)),
        "tested": n_tested,
        "rows": n_rows,
        "sampled": float(indicators.is_sampled),
        "logistic": angle(indicators.agreements[0]),
        "graph": angle(indicators.agreements[1]),
        "scarcity": indicators.scarcity,
        "unevenness": np.abs(counts / counts.sum() - 1 / len(counts)).sum() / 2,
        # Good and Turing's share of unseen classes, unless every class was given just one label.
        "singletons": np.sum(counts < 1.5) / counts.sum() * (np.ptp(counts) > 0),
        "distance": indicators.bias.distance,
        "mean": indicators.bias.mean,
        "hardness": max(0.0, -indicators.bias.margin),
    }


def on_angles(terms: Mapping[str, Any], c: Mapping[str, float]) -> tuple:
    """The interval's low end, the estimate and the high end, as angles. `c` are the constants."""
    scarcity = terms["scarcity"]
    prior = c["prior"] + sum(c[f"prior by {n}"] * terms[n] for n in ("logistic", "graph"))
    prior += c["prior by scarcity"] * scarcity
    worth = terms["tested"] + c["prior's count"]
    trust = terms["tested"] / worth
    # On large data, labels are tested with fewer rows or labels than the fit has, and do worse.
    left_out = terms["left out"] + c["gain of all rows"] * terms["sampled"]
    center = prior + trust * (left_out - prior)

    # The risk that the labels do not speak for a large part of the rows.
    signs = "mean", "distance", "singletons"
    risk = expit(c["risk"] + sum(c[f"risk by {name}"] * terms[name] for name in signs))
    at_stake = np.sin(np.clip(center, 0, np.pi / 2))
    center -= at_stake * c["loss by risk"] * risk
    # Suggested rows are the hardest, so they overstate what is wrong with the others.
    to_gain = np.cos(np.clip(center, 0, np.pi / 2))
    center += to_gain * c["gain by hardness"] * terms["hardness"]
    # Logistic regression favours a crowded class, and so agrees less than the accuracy deserves.
    lopsidedness = scarcity * terms["unevenness"]
    center += c["gain by unevenness"] * lopsidedness

    variance = (
        c["variance by count"] / worth
        + c["variance by prior"] * (1 - trust) ** 2
        + c["variance by risk"] * risk**2
        + c["variance by unevenness"] * lopsidedness
    )
    spread = _Z_90 * np.sqrt(variance + _LEAST_VARIANCE + 1 / (4 * terms["rows"]))
    return center - spread, center, center + spread


def estimate_accuracy(indicators: Indicators) -> Accuracy:
    """The estimate is the middle of the interval, on the scale of angles."""
    angles = np.clip(on_angles(accuracy_terms(indicators), fitted.ACCURACY), 0, np.pi / 2)
    low, middle, high = (np.sin(angles) ** 2).tolist()
    return Accuracy(middle, (low, high))
