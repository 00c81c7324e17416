"""From the evidence to each member's weight, and to the gains of the refinement.

Both are linear in a few terms. Their coefficients are in `fitted.py`, and are the same for every
source, so a new source needs none of its own.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from scalefme import constants, fitted
from scalefme.fme.combine.members import RULES, Evidence

_FEW_TESTED = 20  # left-out labels, at which a difference in merit is half believed


def linear(coefficients: Mapping[str, float], terms: Mapping[str, Any]) -> Any:
    """The sum of the terms, each times the coefficient of its name."""
    return sum(value * terms[name] for name, value in coefficients.items())


def member_terms(evidence: Evidence) -> dict[str, np.ndarray]:
    """What a member's log weight is linear in. Each term has the shape sources x rules."""
    separation = np.log(evidence.separation + 0.05)
    rule = np.broadcast_to(RULES, evidence.merit.shape)
    return {
        "merit": evidence.merit * np.sqrt(evidence.n_tested),
        "cut": evidence.cut,
        # The labels are tested on a sample, whose graph is poorer than that of all rows.
        "cut beyond the sample": evidence.cut * -np.log(evidence.sample_share),
        "cut by tested": evidence.cut * np.log1p(evidence.n_tested),
        "divergence": evidence.divergence,
        "separation": separation,
        "separation by classes": separation * np.log(evidence.n_classes),
        "balanced": 1.0 * (rule == "balanced"),
        "argmax": 1.0 * (rule == "argmax"),
    }


def _clean_cut_prior(evidence: Evidence) -> np.ndarray:
    """On large data, left-out labels underrate a member whose classes hardly cut the graph."""
    cleanness = np.interp(-evidence.cut, constants.CLEAN_CUTS, (0, 1))
    return evidence.is_large * constants.CLEAN_CUT_PRIOR * cleanness


def member_weights(evidence: Evidence) -> np.ndarray:
    """One softmax over all members. Its shape is sources x rules."""
    logits = linear(fitted.MEMBER_WEIGHTS, member_terms(evidence))
    return softmax(logits + _clean_cut_prior(evidence))


def gain_terms(evidence: Evidence, weights: np.ndarray) -> dict[str, Any]:
    """What the gains are linear in."""
    # Where the labels prefer members that cut the graph more, its neighbours are poor guides.
    lead = (weights * evidence.merit).sum() - evidence.merit.flat[evidence.cut.argmin()]
    return {
        "constant": 1.0,
        "least cut": evidence.cut.min(),
        "lead over the least cut": lead * evidence.n_tested / (evidence.n_tested + _FEW_TESTED),
        "labels a class": np.log(evidence.labels_a_class),
    }


class Gains(NamedTuple):
    """How much each kind of evidence adds to a row's scores."""

    average: float
    neighbors: float
    means: float
    estimated_shares: float
    expected_shares: float


def choose_gains(evidence: Evidence, weights: np.ndarray) -> Gains:
    """The first three are fitted as logarithms, so that they stay positive."""
    terms = gain_terms(evidence, weights)
    values = [linear(fitted.GAINS[name], terms) for name in Gains._fields]
    return Gains(*np.exp(values[:3]), *values[3:])
