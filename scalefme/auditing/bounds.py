"""The statistics of an audit. Nothing here knows what a row is."""

import math

import numpy as np
from scipy.special import betaincinv, ndtri
from scipy.stats import hypergeom

_FIRST_RISKS = (0.9, 0.06)  # shares of the whole risk; each later sitting gets half of the rest
_SMALLEST_SHARE, _SMALLEST_COUNT = 0.3, 100  # of the audited rows, in the first set that is tested
_MOST_ROWS = 10**6


def risk_of(sitting: int, confidence: float) -> float:
    """However many sittings there are, their risks add up to no more than 1 - `confidence`."""
    later = (1 - sum(_FIRST_RISKS)) / 2 ** (sitting + 1 - len(_FIRST_RISKS))
    return (1 - confidence) * (_FIRST_RISKS[sitting] if sitting < len(_FIRST_RISKS) else later)


def exact_interval(right: int, wrong: int, unknown: int, confidence: float) -> tuple[float, float]:
    """Clopper and Pearson's. The `unknown` are wrong for its low end, and right for the high."""
    tail = (1 - confidence) / 2
    low = betaincinv(right, wrong + unknown + 1, tail) if right else 0.0
    high = betaincinv(right + unknown + 1, wrong, 1 - tail) if wrong else 1.0
    return float(low), float(high)


def _first_tested(sizes: np.ndarray, n_audited: int, precision: float, risk: float) -> int:
    """A smaller set would fail by chance, and so stop the tests of all larger ones."""
    flawless = math.log(risk) / math.log(precision)
    wanted = max(2 * flawless, min(_SMALLEST_SHARE * n_audited, _SMALLEST_COUNT))
    return int(np.searchsorted(sizes[:-1], wanted / n_audited * sizes[-1]))


def last_certified(
    sizes: np.ndarray,
    seen: np.ndarray,
    wrong: np.ndarray,
    precision: float,
    risk: float,
    lot: float = 1.0,
) -> int | None:
    """The largest of nested sets of rows whose precision is certain but for that `risk`.

    Each has one of the `sizes`, and `wrong` of its `seen` rows were wrong. They are tested in a
    fixed order until one fails, so that their number costs no risk. Errors come in whole
    numbers, so a test would leave some of its risk unspent: a `lot` from 0 to 1, drawn before any
    answer, decides a count that is just on the border.
    """
    first = _first_tested(sizes, int(seen[-1]), precision, risk)
    too_many = np.floor(sizes * (1 - precision) + 1e-9) + 1
    fewer, as_few = hypergeom.cdf([wrong - 1, wrong], sizes, too_many, seen)[:, first:]
    passes = (fewer + lot * (as_few - fewer) <= risk) & (as_few <= 2 * risk)
    count = int(np.append(passes, False).argmin())
    return first + count - 1 if count else None


def rows_needed(
    sizes: np.ndarray, seen: np.ndarray, wrong: np.ndarray, precision: float, risk: float
) -> int | None:
    """How many more would certify some rows if the errors kept their rates. None if none would."""
    count, rates = int(seen[-1]), (wrong + (1 - precision) / 2) / (seen + 1)
    while count < min(sizes[-1], _MOST_ROWS):
        count = min(int(sizes[-1]), math.ceil(1.2 * count) + 10)
        expected = np.round(count * sizes / sizes[-1])
        if last_certified(sizes, expected, np.round(rates * expected), precision, risk) is not None:
            return count - int(seen[-1])
    return None


def mean_intervals(
    answers: np.ndarray,
    estimates: np.ndarray,
    means: np.ndarray,
    doubts: np.ndarray | None,
    n_rows: int,
    confidence: float,
) -> np.ndarray:
    """Prediction-powered intervals: the `means` of all rows' estimates, less their error.

    `answers` and `estimates` are those of the audited rows. A rare class may show no error there,
    so the variance is averaged with the `doubts`, which are those that the model itself expects.
    """
    count = len(answers)
    centered = estimates - estimates.mean(axis=0)
    # One factor for all columns: the estimates count as far as they follow the answers.
    factor = np.clip(np.sum(centered * answers) / (np.sum(centered**2) + 1e-12), 0, 1)
    errors = answers - factor * estimates
    variances = errors.var(axis=0) * count / max(1, count - 1)
    if doubts is not None:
        expected = doubts * max(1.0, variances.sum() / (doubts.sum() + 1e-12))
        variances = (variances + expected) / 2 + 0.2 / count
    spread = ndtri((1 + confidence) / 2) * np.sqrt(variances / count * (1 - count / n_rows))
    return (factor * means + errors.mean(axis=0))[:, None] + np.outer(spread, [-1, 1])
