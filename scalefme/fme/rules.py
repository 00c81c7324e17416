"""Rules that turn columns of scores into classes, and the measures by which one is judged."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import rel_entr

from scalefme import constants
from scalefme.core.storable import Storable
from scalefme.data.labels import UNLABELLED

_BALANCE_STEPS = 50
_LEAST_CUT = 1e-4
# Statistics of the unlabelled rows need this many of them a class.
_LEAST_ROWS_A_CLASS = 5


class Moments(NamedTuple):
    """The mean and the deviation of each column of scores."""

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of(cls, F: np.ndarray) -> Self:
        """Those of the rows F."""
        return cls(F.mean(axis=0), F.std(axis=0))


@dataclass(frozen=True, eq=False)
class Rule(Storable):
    """Scores are F * scale + offset, and a row's class is the one with the highest."""

    scale: np.ndarray
    offset: np.ndarray

    def __call__(self, F: np.ndarray) -> np.ndarray:
        return F * self.scale + self.offset


def identity(n_classes: int) -> Rule:
    """Leave the scores as they are."""
    return Rule(np.ones(n_classes), np.zeros(n_classes))


def rescaled(moments: Moments, shares: np.ndarray) -> Rule:
    """Give each column the mean and deviation that it would have were it a true indicator."""
    varies = moments.deviation > 1e-14 * np.abs(moments.mean)
    scale = np.sqrt(shares * (1 - shares)) / np.where(varies, moments.deviation, np.inf)
    return Rule(scale, shares - moments.mean * scale)


def named_rule(decision: str, moments: Moments, shares: np.ndarray) -> Rule:
    """The rule "argmax", "centered" or "rescaled"."""
    if decision == "rescaled":
        return rescaled(moments, shares)
    return Rule(np.ones(len(shares)), -moments.mean * (decision == "centered"))


def balanced(rule: Rule, F: np.ndarray, shares: np.ndarray) -> Rule:
    """`rule`, offset by Sinkhorn's iteration so that the classes get about these shares of F."""
    temperature = constants.SINKHORN_TEMPERATURE
    affinities = row_softmax(rule(F) / temperature) + 1e-100
    boosts = np.ones(len(shares))
    for _ in range(_BALANCE_STEPS):
        boosts = shares * len(F) / ((1 / (affinities @ boosts)) @ affinities)
        boosts = np.maximum(boosts / boosts.max(), 1e-100)
    return Rule(rule.scale, rule.offset + temperature * np.log(boosts))


def offset_for_shares(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What to add to `scores` so that the classes get about these shares of their rows."""
    scale = np.full(len(shares), 0.3 / (scores.std() or 1))  # as an indicator varies
    return balanced(Rule(scale, np.zeros(len(shares))), scores, shares).offset / scale


def candidates(
    moments: Moments, F: np.ndarray, shares: np.ndarray, counts: np.ndarray, n_rows: int
) -> list[Rule]:
    """Rules from the one that assumes least about the `shares` to two that trust them.

    F is a sample of the unlabelled rows, and `counts` are the labels of each class. Of rules that
    split the rows alike, the earlier leaves the wider margin for new rows.
    """
    plain = rescaled(moments, shares)
    found = [identity(len(shares))]
    for rule in (named_rule("centered", moments, shares), plain):
        predicted = np.bincount(rule(F).argmax(axis=1), minlength=len(counts))
        sizes = counts + predicted / len(F) * (n_rows - counts.sum())
        found.append(rescaled(moments, sizes / n_rows))
    return [*found, plain, balanced(plain, F, shares)]


def standardized(rule: Rule, moments: Moments) -> Rule:
    """`rule`, with scores of mean 0 and deviation 1 over all rows and classes together."""
    means = rule(moments.mean)
    variance = np.mean((rule.scale * moments.deviation) ** 2) + means.var()
    deviation = np.sqrt(variance) or 1.0
    return Rule(rule.scale / deviation, (rule.offset - means.mean()) / deviation)


def likely_shares(counts: np.ndarray) -> np.ndarray:
    """The labels' shares, shrunk toward equal ones by as much as chance could explain."""
    shares = counts / counts.sum()
    n_classes = len(counts)
    chi_square = counts.sum() * n_classes * np.sum((shares - 1 / n_classes) ** 2)
    trust = 1 - (n_classes - 1) / max(chi_square, n_classes - 1)
    return trust * shares + (1 - trust) / n_classes


def has_enough_unlabelled(n_unlabelled: int, n_classes: int) -> bool:
    """Labelled rows' F is peaked, so the others describe it better, unless they are very few."""
    return n_unlabelled >= _LEAST_ROWS_A_CLASS * n_classes


def clamped_classes(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each row's given class, or else the one with its highest score."""
    return np.where(codes == UNLABELLED, scores.argmax(axis=1), codes)


def log_cut(cut: float, total: float, counts: np.ndarray) -> float:
    """The log of the weight between classes, beside that of a random split of the same sizes."""
    shares = counts / counts.sum()
    return float(np.log((cut / (total or 1) + _LEAST_CUT) / (1 - shares @ shares)))


def divergence(shares: np.ndarray, sizes: np.ndarray) -> float:
    """How far the classes' sizes stray from the `shares`: the root of Kullback and Leibler's."""
    return float(np.sqrt(max(rel_entr(shares, sizes / sizes.sum()).sum(), 0)))


def split_loss(
    cut: float, total: float, sizes: np.ndarray, shares: np.ndarray, counts: np.ndarray
) -> float:
    """`log_cut`, plus a price for straying from the `shares`, since a lopsided split cuts little.

    The fewer the labels (`counts`), the less F can be trusted to stray.
    """
    price = constants.DIVERGENCE_PRICE * (1 + len(counts) / counts.sum())
    return log_cut(cut, total, sizes) + price * divergence(shares, sizes)


def leads(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each row's score for its class in `codes`, less its best other one."""
    own = np.arange(len(codes)), codes
    others = scores.copy()
    others[own] = -np.inf
    return scores[own] - others.max(axis=1)


def top_leads(scores: np.ndarray) -> np.ndarray:
    """Each row's highest score, less its second highest."""
    return leads(scores, scores.argmax(axis=1))


def margins(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The `leads`, once each row is centred and of length 1."""
    centered = scores - scores.mean(axis=1, keepdims=True)
    return leads(centered, codes) / np.maximum(np.linalg.norm(centered, axis=1), 1e-300)


def row_softmax(scores: np.ndarray) -> np.ndarray:
    """The softmax of each row. It is several times as fast as SciPy's on short rows."""
    values = np.exp(scores - scores[np.arange(len(scores)), scores.argmax(axis=1), None])
    values /= (values @ np.ones(values.shape[1], values.dtype))[:, None]
    return values
