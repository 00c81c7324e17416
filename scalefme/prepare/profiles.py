"""What the fitted values were like. New rows may have shifted, but not be in other units.

A shift moves a column's values, and keeps their spread. Other units multiply both.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from scalefme.engine.tables import Matrix
from scalefme.errors import InputError

Profile = dict[str, Any]  # plain values, as JSON holds them

_MOST_COLUMNS, _MOST_ENTRIES = 500, 200_000
_LEAST_FITTED, _LEAST_NEW, _LEAST_FOR_A_LOSS = 10, 5, 20
_LEAST_GENES, _MOST_FILLED_GENES, _LEAST_FILLED_MEAN = 20, 3000, 0.25
_LARGEST_LOG = 30
_CHANCE = 1e-6  # that rows like the fitted ones are refused, for each column
_FAR = 50  # times outside the fitted range, at which even one row is refused
_POOLED_RATIO = 8  # for all columns at once, as between pixels up to 1 and up to 255
_SCALES = {
    "whole": "raw counts",
    "unlogged": "counts that are corrected or normalised, but no logs",
    "logs": "logs of counts",
    "signed": "centred values",
}


class Sizes(NamedTuple):
    """Of a column's values that are neither 0 nor missing."""

    number: int
    low: float
    median: float
    high: float
    spread: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Sizes":
        if not len(values := _sizeable(values)):
            return cls(0, 0, 0, 0, 0)
        least, rare, median, most = np.quantile(abs(values), [0, 0.01, 0.5, 1]).tolist()
        quartiles = np.quantile(values, [0.25, 0.75])
        # Values that pass through 0 come as near to it as they like.
        low = least if 100 * least > median else rare
        return cls(len(values), low, median, most, float(quartiles[1] - quartiles[0]))


def _sizeable(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values) & (values != 0)].astype(float)


def _entries(X: Matrix) -> np.ndarray:
    step = -(-X.size // _MOST_ENTRIES) or 1
    return X[::step].data if sparse.issparse(X) else X[::step].ravel()


def refusal(problem: str) -> InputError:
    return InputError(f"X {problem} If these rows are right, use open_dataset(check=False).")


def _scale(entries: np.ndarray) -> str:
    if (entries < 0).any():
        return "signed"
    if not (entries % 1).any():
        return "whole"
    return "unlogged" if entries.max() > _LARGEST_LOG else "logs"


def _totals(X: Matrix) -> list[float]:
    """The quartiles of the rows' totals, before the logs were taken."""
    counts = X[:500].expm1() if sparse.issparse(X) else np.expm1(X[:500])
    return np.quantile(counts.sum(axis=1), [0.25, 0.5, 0.75]).tolist()


def _usual_genes(X: Matrix) -> list[list]:
    """Places and means of the genes for which 0 would be a poor stand-in."""
    means = np.asarray(X.mean(axis=0), float)
    genes = np.argsort(-abs(means))[:_MOST_FILLED_GENES]
    genes = genes[abs(means[genes]) >= _LEAST_FILLED_MEAN]
    return [genes.tolist(), means[genes].round(4).tolist()]


def profile_of(X: Matrix, is_named: bool, are_genes: bool) -> Profile:
    """From a sample of the fitted rows, before any preparation."""
    if is_named and not (are_genes or sparse.issparse(X)) and X.shape[1] <= _MOST_COLUMNS:
        columns = np.ascontiguousarray(X[:: -(-X.size // (5 * _MOST_ENTRIES)) or 1].T)
        shares = np.mean(columns == columns, axis=1).tolist()
        return {"columns": list(map(Sizes.of, columns)), "filled": shares}
    entries = _entries(X)
    profile: Profile = {"pooled": Sizes.of(entries), "scale": _scale(_sizeable(entries))}
    if are_genes:
        profile["genes"] = _usual_genes(X)
        profile["totals"] = _totals(X) if profile["scale"] == "logs" else None
    return profile


def _unit_ratio(values: np.ndarray, fitted: Sizes, few_suffice: bool) -> float | None:
    """How many times the fitted values these are, if no shift explains them."""
    sizes = abs(_sizeable(values))
    if fitted.number < _LEAST_FITTED or not len(sizes):
        return None
    if fitted.low <= sizes.min() and sizes.max() <= fitted.high:
        return None
    ratio = float(np.median(sizes)) / fitted.median
    if len(sizes) < _LEAST_NEW:
        is_tiny = _FAR * sizes.max() < fitted.low and 20 * fitted.low > fitted.median
        return ratio if few_suffice and (is_tiny or sizes.min() > _FAR * fitted.high) else None
    n_outside = int(np.sum(sizes > fitted.high if ratio > 1 else sizes < fitted.low))
    if n_outside < 0.25 * len(sizes):
        return None
    new = Sizes.of(values)
    ways = math.lgamma(new.number + 1) - math.lgamma(n_outside + 1)
    ways -= math.lgamma(new.number - n_outside + 1)
    if ways + n_outside * math.log(0.01 + 3 / fitted.number) > math.log(_CHANCE):
        return None
    if fitted.spread and not new.spread:
        return None
    widening = new.spread / fitted.spread if fitted.spread else ratio
    level, width = (value if ratio > 1 else 1 / value for value in (ratio, widening))
    is_multiple = level >= 2 and 0.5 < width / level < 2
    is_apart = min(level, width) >= 1.6 and n_outside >= 0.8 * new.number
    return ratio if is_multiple or is_apart else None


def _check_scale(X: Matrix, entries: np.ndarray, profile: Profile) -> None:
    """Counts and their logs overlap, so that their sizes alone do not tell them apart."""
    fitted, new = profile["scale"], _scale(entries)
    growth = abs(entries).max() / (Sizes(*profile["pooled"]).high or 1)
    is_other = (fitted, new) == ("logs", "whole") and growth > 1.5
    if "genes" in profile and fitted != new and {fitted, new} != {"whole", "unlogged"}:
        is_other = {fitted, new} != {"logs", "unlogged"} or not 0.5 < growth < 2
    if is_other:
        raise refusal(
            f"holds {_SCALES[new]}, and the model was fitted on {_SCALES[fitted]}. Give the same "
            "kind of values, or fit on raw counts, which the model then normalises itself."
        )
    totals = profile.get("totals")
    is_normalised = totals and new == "logs" and totals[2] < 1.05 * totals[0]
    if totals and is_normalised and not 1 / 3 < (total := _totals(X)[1]) / totals[1] < 3:
        raise refusal(
            f"holds logs of counts that add up to {total:,.0f} a row, and the fitted ones to "
            f"{totals[1]:,.0f}. Normalise them alike."
        )


def _sizes_message(what: str, values: np.ndarray, fitted: Sizes) -> str:
    return (
        f"has values of about {Sizes.of(values).median:.3g} in {what}, where the fit had about "
        f"{fitted.median:.3g} (from {fitted.low:.3g} to {fitted.high:.3g}). They seem to be in "
        "other units: convert them."
    )


def check_filled(name: str, is_filled: np.ndarray, fitted_share: float) -> None:
    if len(is_filled) >= _LEAST_FOR_A_LOSS and fitted_share > 0.8 and not is_filled.any():
        raise refusal(f"has no value at all in the column {name!r}, which the fit had filled.")


def check_numbers(X: Matrix, names: list[str], profile: Profile) -> None:
    """Refuse a sample of new rows whose numbers cannot mean what the fitted ones did."""
    if "pooled" in profile:
        fitted = Sizes(*profile["pooled"])
        if len(entries := _sizeable(_entries(X))) and X.shape[1] >= _LEAST_GENES:
            _check_scale(X, entries, profile)
        is_normalised = "genes" in profile and profile["scale"] in ("whole", "unlogged")
        ratio = None if is_normalised else _unit_ratio(entries, fitted, False)
        if ratio and max(ratio, 1 / ratio) > _POOLED_RATIO:
            raise refusal(_sizes_message("its columns", entries, fitted))
        return
    columns = (X.toarray() if sparse.issparse(X) else X).T
    parts = zip(names, columns, profile["columns"], profile["filled"], strict=True)
    for name, values, sizes, share in parts:
        check_filled(name, values == values, share)
        if _unit_ratio(values, fitted := Sizes(*sizes), True):
            raise refusal(_sizes_message(f"the column {name!r}", values, fitted))
